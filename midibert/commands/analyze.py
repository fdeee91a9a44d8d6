"""`midibert analyze`."""

import textwrap
from argparse import Namespace
from bisect import bisect_right
from itertools import groupby
from typing import cast

from hub_cards import load_pipeline
from tokenization.editing.measure_map import Analysis
from tokenization.editing.retiming import write_analysis
from tokenization.harmony.chord_symbols import chord_symbol

from ..files.csv_table import CsvTable
from ..files.jobs import FileJob
from ..files.report import Answer

_EARLY = 0.1  # seconds by which a chord may come before its bar
_BARS_TO_A_LINE = 8
_COLUMNS = ("key", "bpm", "metre", "bars", "file_bars", "chords")


def run(args: Namespace) -> int:
    """Find the key, chords, beats and bars of each file, and write them into it if asked."""
    job = FileJob(args)
    pipeline = load_pipeline(args.model, args.device, "midi-analysis")
    describe = CsvTable(_COLUMNS, _cells) if args.csv else summary if len(job.inputs) > 1 else _chord_chart
    return job.run(pipeline, describe, edit=lambda data, answer: write_analysis(data, cast(Analysis, answer)))


def summary(answer: Answer, name: str) -> str:
    """Return one line with the key, the tempo and the metre."""
    pulse = f"{answer['bpm']:g} bpm in {answer['metre']}, {len(answer['downbeats'])} bars" if answer["bpm"] else None
    bars = " (not the file's own)" * bool(pulse and not answer["file_bars"])
    return f"{name}: {answer['key'] or 'no clear key'}, {pulse or 'no clear pulse'}{bars}"


def _cells(answer: Answer) -> Answer:
    chords = " ".join(chord_symbol(chord["label"]) for chord in answer["chords"])
    return answer | {"bars": len(answer["downbeats"]) or None, "chords": chords}


def _chord_chart(answer: Answer, name: str) -> str:
    """Return the summary, any changes of key, and the chords bar by bar, with `%` where one goes on."""
    lines = [summary(answer, name)]
    if len(answer["keys"]) > 1:
        changes = (
            "{}:{:02}\xa0".format(*divmod(int(key["start"]), 60)) + key["label"].replace(" ", "\xa0")
            for key in answer["keys"]
        )
        lines += [line.replace("\xa0", " ") for line in textwrap.wrap(f"Keys: {', '.join(changes)}", 100)]
    by_bar = groupby(
        answer["chords"], lambda chord: max(bisect_right(answer["downbeats"], chord["start"] + _EARLY) - 1, 0)
    )
    symbols = {bar: " ".join(chord_symbol(chord["label"]) for chord in chords) for bar, chords in by_bar}
    if not answer["downbeats"]:
        return "\n".join([*lines, *textwrap.wrap(symbols.get(0, ""), 100)])
    opening = min(symbols, default=0)
    bars = [symbols.get(bar, "%" if bar > opening else "") for bar in range(len(answer["downbeats"])) if symbols]
    for first in range(0, len(bars), _BARS_TO_A_LINE):
        lines.append(f"{first + 1:>4} | {' | '.join(bars[first : first + _BARS_TO_A_LINE])} |")
    return "\n".join(lines)

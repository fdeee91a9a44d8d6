"""Melody F1 through the command line, beside skyline: `python benchmarks/melody_accuracy.py --data data`."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import symusic

from tokenization.notes import Ints
from training.baselines import skyline
from training.melody_labels import MELODY, Song, read_lakh, read_pop909
from training.metrics import count_hits, f1, f1_interval


def merge_and_flatten(song: Song, folder: Path) -> Song:
    """Write a POP909 song as one unnamed track with one velocity, its timing untouched."""
    score = symusic.Score(song.path)
    merged = symusic.Track()
    for track in score.tracks:
        merged.notes.extend(track.notes)
    for note in merged.notes:
        note.velocity = 80
    merged.notes.sort()
    score.tracks = [merged]
    path = folder / song.path.name
    score.dump_midi(path)
    return replace(song, path=path)


def run_command(songs: list[Song], model: str) -> Iterator[list[dict[str, Any]]]:
    """Yield what `midibert melody --json` says of each song."""
    command = [
        sys.executable,
        "-m",
        "midibert",
        "melody",
        "--json",
        "--model",
        model,
    ]
    command += [str(song.path) for song in songs]
    for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines():
        yield json.loads(line)["notes"]


def count_song(song: Song, answer: list[dict[str, Any]], merged: bool) -> Ints:
    """Count the hits. Merged notes have no track, so they are matched on start and pitch, and then by end."""
    found = np.array([note["label"] == "melody" for note in answer])
    if not merged:
        return count_hits(found, np.isin([note["track"] for note in answer], song.notes.track[song.part == MELODY]))
    notes = song.notes
    order = np.lexsort((notes.end, notes.pitch, notes.onset))
    if not np.array_equal(notes.pitch[order], [note["pitch"] for note in answer]):
        raise ValueError(f"{song.path}: the command's notes are not the song's")
    return count_hits(found, song.part[order] == MELODY)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="melody")
    args = parser.parse_args()

    print("| Corpus | Pieces | Method | F1 | 95% interval | Precision | Recall |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        corpora = {
            "POP909": [merge_and_flatten(song, Path(folder)) for song in read_pop909(args.data / "pop909", args.split)],
            "Lakh": list(read_lakh(args.data / "lakh", args.split)),
        }
        for corpus, songs in corpora.items():
            counts = defaultdict(list)
            for song, answer in zip(songs, run_command(songs, args.model), strict=True):
                counts["MidiBERT"].append(count_song(song, answer, merged=corpus == "POP909"))
                counts["Skyline"].append(count_hits(skyline(song.notes), song.part == MELODY))
            for method, rows in counts.items():
                total = np.sum(rows, axis=0)
                low, high = f1_interval(np.array(rows), [song.group for song in songs])
                figures = (
                    f"{f1(total):.3f} | {low:.3f}-{high:.3f} | {total[0] / total[1]:.3f} | {total[0] / total[2]:.3f}"
                )
                print(f"| {corpus} | {len(songs)} | {method} | {figures} |")


if __name__ == "__main__":
    main()

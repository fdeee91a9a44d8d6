"""`midibert classify`."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from hub_cards import load_pipeline
from modeling_midibert.pipelines.pipeline_classification import RESERVED_KEYS

from ..files.csv_table import CsvTable
from ..files.jobs import FileJob
from ..files.report import Answer, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TOP_K = 3  # labels that are printed
_FAMILIES = (
    "piano,tuned percussion,organ,guitar,bass,strings,ensemble,brass,reed,pipe,"
    "synth lead,synth pad,synth effect,folk instrument,percussion,sound effect"
)


def run(args: Namespace) -> int:
    """Classify each file."""
    job = FileJob(args)
    pipeline = load_pipeline(args.model, args.device, "midi-classification")
    pipeline.check_tasks(args.task or ())
    answer = partial(
        pipeline, tasks=args.task, timeline=args.timeline or bool(args.plot), by_instrument=args.by_instrument
    )
    columns = [
        f"{task}{suffix}" for task in dict.fromkeys(args.task or pipeline.model.tasks) for suffix in ("", "_score")
    ]
    return job.run(answer, CsvTable([*columns, "doubts"], _cells) if args.csv else _describe, _draw)


def _cells(result: Answer) -> Answer:
    cells = {"doubts": "; ".join(f"{task}: {doubt}" for task, doubt in result["doubts"].items())}
    for task in result.keys() - RESERVED_KEYS:
        cells |= {task: result[task][0]["label"], f"{task}_score": result[task][0]["score"]}
    return cells


def _draw(result: Answer, title: str) -> Figure:
    from ..plots.charts import draw_timeline  # noqa: PLC0415  (matplotlib takes a while to import)

    return draw_timeline(result["timeline"], title)


def _describe(result: Answer, name: str) -> str:
    return "\n".join([name, *map(printable, _lines(result))])


def _lines(result: Answer) -> Iterator[str]:
    for task in (key for key in result if key not in RESERVED_KEYS):
        ranking = ", ".join(f"{answer['label']} {answer['score']:.0%}" for answer in result[task][:_TOP_K])
        yield f"  {task:<12} {ranking}" + (f" (but {result['doubts'][task]})" if task in result["doubts"] else "")
        for label, passages in groupby(result.get("timeline", {}).get(task, ()), lambda p: p["labels"][0]["label"]):
            minutes, seconds = divmod(int(next(passages)["start"]), 60)
            yield f"{minutes:>17}:{seconds:02} {label}"
        for row in result.get("instruments", {}).get(task, ()):
            program = row["program"]
            instrument = "drums" if program is None else f"{_FAMILIES.split(',')[program // 8]} {program}"
            without = "" if row["without"] is None else f", without it {row['without']:.0%}"
            yield f"{'':15}{instrument}: alone {row['alone']:.0%}{without}"
    for task, reason in result["skipped"].items():
        yield f"  {task:<12} left out: {reason}"

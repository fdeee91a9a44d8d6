"""`midibert finetune`."""

import sys
from argparse import Namespace

from hub_cards.results import beside, headline
from training.data.metadata import LabelOptions
from training.data.sources import files_left_out
from training.data.user_labels import count_labels, labelled_sources
from training.user_model import finetune

from ..files.report import list_left_out, printable


def run(args: Namespace) -> int:
    """Train a model on the user's files, and say how good it is and how to use it."""
    sources = labelled_sources(args.folder, LabelOptions.of(args.labels, args.label_column))
    for source in sources.values():
        list_left_out(files_left_out(source))
    results = finetune(
        args.folder,
        args.output,
        task=args.task,
        tracks=args.tracks,
        start=args.start,
        steps=args.steps,
        force=args.force,
        labels=args.labels,
        label_column=args.label_column,
        other=args.other,
    )
    command = {"notes": "melody", "next note": "generate"}.get(results[0].task, "classify")
    if command == "classify" and (unlabelled := count_labels(sources)[""]):
        print(f"Left out {unlabelled:,} file(s) with no label", file=sys.stderr)
    for result in results:
        if result.labels:
            print(printable(f"Labels: {', '.join(result.labels)}"))
        figures = [headline(result), beside(result)]
        if result.labels and result.headline != "accuracy":
            figures.append(f"accuracy {result.metrics['accuracy']['value']:.3f}")
        print(printable(f"On {result.pieces} held-out pieces ({result.measure}): {', '.join(filter(None, figures))}"))
    print(printable(f"Wrote {args.output}. Try it: midibert {command} song.mid --model {args.output}"))
    return 0

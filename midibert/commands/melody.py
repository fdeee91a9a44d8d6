"""What each subcommand does. Importing this module imports torch."""

import io
import os
import warnings
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from hub_cards import export_model, load_pipeline
from modeling_midibert.pipeline_melody import PARTS
from tokenization import MidiBertTokenizer
from tokenization.reading import read_bytes

from .files import MIDI_SUFFIXES, PICTURE_SUFFIXES, Input, Outputs, find_inputs
from .parts import split_parts
from .report import Result, printable, report

_PLAIN_MIDI = [suffix for suffix in MIDI_SUFFIXES if suffix != ".rmi"]  # Output has no RIFF wrapper.


def melody(args: Namespace) -> int:
    """Label the notes of each file, and write its parts and its piano roll if asked."""
    inputs = find_inputs(args.files, skip=args.output)
    outputs = Outputs(inputs, several=len(args.files) > 1 or os.path.isdir(args.files[0]), force=args.force)
    for target in (args.output, args.plot):
        if outputs.several and isinstance(target, str) and os.path.isfile(target):
            raise ValueError(f"{target} is a file, but several inputs need a folder")
    pipeline = load_pipeline(args.model, args.device)

    def job(source: Input) -> Result:
        paths = _melody_paths(args, outputs, source)
        for path in paths.values():
            outputs.check(path)
        data = read_bytes(source.path)
        notes = pipeline(data)
        if "output" in paths:
            outputs.write(paths["output"], split_parts(data, notes, args.only))
        if "plot" in paths:
            outputs.write(paths["plot"], _picture(notes, source.relative.name, paths["plot"].suffix[1:]))
        return {"notes": notes, **{kind: str(path) for kind, path in paths.items()}}

    def summarise(result: Result) -> list[int]:
        counts = Counter(note["label"] for note in result["notes"])
        return [counts.total(), *(counts[part] for part in PARTS)]

    return report(inputs, job, ["notes", *PARTS], summarise, args.json)


def _melody_paths(args: Namespace, outputs: Outputs, source: Input) -> dict[str, Path]:
    paths = {}
    if args.output:
        paths["output"] = outputs.place(args.output, source, _PLAIN_MIDI)
    if args.plot is True:
        paths["plot"] = paths["output"].with_suffix(".png") if paths else outputs.place(".", source, PICTURE_SUFFIXES)
    elif args.plot:
        paths["plot"] = outputs.place(args.plot, source, PICTURE_SUFFIXES)
        if paths["plot"].suffix.lower() not in PICTURE_SUFFIXES:
            raise ValueError(f"the picture's name must end in one of {', '.join(PICTURE_SUFFIXES)}")
    if len(set(paths.values())) < len(paths):
        raise ValueError("the parts and the picture need different names")
    return paths


def _picture(notes: list[dict[str, Any]], title: str, kind: str) -> bytes:
    from .piano_roll import draw_piano_roll  # noqa: PLC0415  (matplotlib takes a while to import)

    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw_piano_roll(notes, printable(title)).savefig(picture, format=kind)
    return picture.getvalue()


def tokenize(args: Namespace) -> int:
    """Show each file's tokens."""
    tokenizer = MidiBertTokenizer()

    def job(source: Input) -> Result:
        return {"input_ids": tokenizer.encode(read_bytes(source.path)).tolist()}

    def summarise(result: Result) -> list[Any]:
        return [len(result["input_ids"]), *result["input_ids"][0]]

    return report(find_inputs(args.files), job, ["tokens", *tokenizer.fields], summarise, args.json)


def export(args: Namespace) -> int:
    """Write a Hub repository."""
    print(f"Wrote {export_model(args.name, args.folder, args.force)}")
    return 0

"""The `midibert` command: its arguments, and how it ends."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.metadata import version

from .report import printable


def build_parser() -> ArgumentParser:
    """Describe the command line."""
    parser = ArgumentParser(prog="midibert", description="Understand MIDI music with small, fast models.")
    parser.add_argument("--version", action="version", version=f"midibert {version('midibert')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    reading = ArgumentParser(add_help=False)
    reading.add_argument("files", nargs="+", metavar="FILE", help="a MIDI file, or a folder of them")
    reading.add_argument("--json", action="store_true", help="print one line of JSON per file")
    writing = ArgumentParser(add_help=False)
    writing.add_argument("--force", action="store_true", help="replace files that exist")

    about = "split a piece into melody, countermelody and accompaniment"
    melody = commands.add_parser("melody", parents=[reading, writing], help=about, description=about)
    melody.add_argument("-o", "--output", metavar="PATH", help="the MIDI file to write, or a folder for several")
    melody.add_argument(
        "--only",
        choices=["melody", "lead", "countermelody", "accompaniment"],
        help="write one part alone; lead is the melody with its gaps filled from the countermelody",
    )
    melody.add_argument(
        "--plot",
        nargs="?",
        const=True,
        metavar="PICTURE",
        help="save a piano roll (.png, .svg, .pdf or .jpg; a folder for several), by default beside the output",
    )
    melody.add_argument("--model", default="melody", help="a shipped name, a folder or a Hub id (default: melody)")
    melody.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if it is there)")

    about = "show the tokens of a piece: their number and the first, or all with --json"
    tokenize = commands.add_parser("tokenize", parents=[reading], help=about, description=about)
    tokenize.add_argument("--scheme", choices=["note"], default="note", help="the kind of tokens (default: note)")

    about = "write a model and its code as a Hugging Face repository"
    export = commands.add_parser("export", parents=[writing], help=about, description=about)
    export.add_argument("name", metavar="NAME", help="a shipped name, a folder or a Hub id")
    export.add_argument("folder", metavar="DIR", help="where to write it")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    parser = build_parser()
    args = parser.parse_args(argv)
    if getattr(args, "only", None) and not args.output:
        parser.error("--only chooses what to write, so it needs -o")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        from . import commands  # noqa: PLC0415  (torch takes seconds to import)

        return int(getattr(commands, args.command)(args))
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, ValueError) as error:
        print(f"midibert: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("midibert: interrupted", file=sys.stderr)
        return 130

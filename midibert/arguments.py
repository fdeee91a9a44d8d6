"""The arguments of the `midibert` command. Nothing here imports torch, so `--help` answers at once.

To add a command, declare its arguments here under `@_command`, and write `run(args)` in `commands/NAME.py`.
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple

from .times import read_time

AddArguments = Callable[[ArgumentParser], None]


class _Command(NamedTuple):
    name: str
    summary: str
    module: str  # in `midibert.commands`
    add_arguments: AddArguments


_COMMANDS: list[_Command] = []


def build_parser() -> ArgumentParser:
    """Describe the command line."""
    parser = ArgumentParser(prog="midibert", description="Understand and write MIDI music with small, fast models.")
    parser.add_argument("--version", action="version", version=f"midibert {version('midibert')}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in _COMMANDS:
        subparser = subparsers.add_parser(command.name, help=command.summary, description=command.summary)
        subparser.set_defaults(module=command.module, usage_errors={})
        command.add_arguments(subparser)
    return parser


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    """Parse a command line, and exit with status 2 if its options do not go together."""
    parser = build_parser()
    args = parser.parse_args(argv)
    for message, applies in args.usage_errors.items():
        if applies(args):
            parser.error(message)
    return args


def _command(name: str, summary: str, module: str | None = None) -> Callable[[AddArguments], AddArguments]:
    def register(add_arguments: AddArguments) -> AddArguments:
        _COMMANDS.append(_Command(name, summary, module or name, add_arguments))
        return add_arguments

    return register


def _refuse(parser: ArgumentParser, message: str, when: Callable[[Namespace], object]) -> None:
    parser.get_default("usage_errors")[message] = when


def _add_files(parser: ArgumentParser, csv: bool = False) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a MIDI file, or a folder of them")
    _add_formats(parser, "print one line of JSON per file", csv)


def _add_formats(parser: ArgumentParser, about_json: str, csv: bool) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help=about_json)
    if csv:
        add("--csv", action="store_true", help="print a table for a spreadsheet, with one row per file")


def _add_output(parser: ArgumentParser, about: str = "the MIDI file to write, or a folder for several") -> None:
    parser.add_argument("-o", "--output", metavar="PATH", help=about)


def _add_plot(parser: ArgumentParser, picture: str, formats: str = ".png, .svg, .pdf or .jpg") -> None:
    about = f"save {picture} ({formats}, or a folder for several; by default beside the output, or here)"
    parser.add_argument("--plot", nargs="?", const=True, metavar="PICTURE", help=about)


def _add_force(parser: ArgumentParser, about: str = "replace files that exist") -> None:
    parser.add_argument("--force", action="store_true", help=about)


def _add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if it is there)")


def _add_model(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--model", default=default, help=f"a shipped name, a folder or a Hub id (default: {default})")
    _add_device(parser)


def _add_label_table(parser: ArgumentParser) -> None:
    parser.add_argument("--labels", metavar="FILE", help="a table of labels (default: the folder's metadata.csv)")
    parser.add_argument("--label-column", metavar="NAME", help="the table's column of labels (default: label)")


def _add_track_order(parser: ArgumentParser) -> None:
    about = "list the notes of one onset track by track, as Chou et al. do, and not by pitch"
    parser.add_argument("--track-order", action="store_true", help=about)


def _time(text: str) -> float:
    try:
        return read_time(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)) <= 1:
            return share
    raise ArgumentTypeError(f"{text} is not a number from 0 to 1, or a percentage")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


@_command("melody", "split a piece into melody, countermelody and accompaniment")
def _melody(parser: ArgumentParser) -> None:
    _add_files(parser)
    _add_output(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    about = "write only these, such as melody or melody,countermelody; lead is the melody with its gaps filled in"
    add("--only", metavar="PARTS", help=about)
    add("--without", metavar="PARTS", help="write all but these: --without melody is a backing track")
    _add_plot(parser, "a piano roll")
    _add_force(parser)
    _add_model(parser, "melody")
    _refuse(
        parser,
        "--only and --without choose what to write, so they need -o",
        lambda args: (args.only, args.without) != (None, None) and not args.output,
    )


@_command("dynamics", "give every note a velocity, as a player would")
def _dynamics(parser: ArgumentParser) -> None:
    _add_files(parser)
    _add_output(parser)
    about = "from 0, the file's own velocities, to 1, the new ones alone (default: 1); 50%% is 0.5"
    parser.add_argument("--amount", type=_share, default=1.0, metavar="X", help=about)
    _add_plot(parser, "a piano roll")
    _add_force(parser)
    _add_model(parser, "dynamics")


@_command("analyze", "find a piece's key, chords, beats and bars")
def _analyze(parser: ArgumentParser) -> None:
    _add_files(parser, csv=True)
    _add_output(parser, "write them into this MIDI file, or a folder for several")
    _add_force(parser)
    _add_model(parser, "encoder")


@_command("hands", "split a piano part into left and right hand")
def _hands(parser: ArgumentParser) -> None:
    _add_files(parser)
    _add_output(parser)
    _add_plot(parser, "a piano roll")
    _add_force(parser)
    _add_model(parser, "hands")


@_command("sheet", "write a lead sheet: the tune, chord symbols and lyrics")
def _sheet(parser: ArgumentParser) -> None:
    _add_files(parser)
    _add_output(parser, "the MusicXML file to write, or a folder for several")
    parser.add_argument("--title", help="(default: the file's name)")
    _add_plot(parser, "the engraved sheet")
    _add_force(parser)
    _add_model(parser, "encoder")
    _refuse(parser, "a sheet needs -o, --plot or both", lambda args: not (args.output or args.plot))


@_command("classify", "name a piece's genre, emotion, style, composer, rock artist or game genre")
def _classify(parser: ArgumentParser) -> None:
    _add_files(parser, csv=True)
    add = parser.add_argument
    add("--task", action="append", help="answer this task, even if it does not apply; repeatable")
    add("--timeline", action="store_true", help="show how the answers change along the piece")
    add("--by-instrument", action="store_true", help="show which instruments carry the answers")
    _add_plot(parser, "the timeline")
    _add_force(parser)
    _add_model(parser, "classifier")
    _refuse(
        parser,
        "--timeline and --by-instrument do not fit in a row of --csv; use --json",
        lambda args: args.csv and (args.timeline or args.by_instrument),
    )


@_command("similar", "find the closest pieces in a folder, or its duplicates")
def _similar(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="a MIDI file to find matches for, or a folder of them")
    add("--in", dest="library", action="append", default=[], metavar="FOLDER", help="where to search")
    add("--top", type=_positive, default=10, metavar="N", help="how many to list (default: 10)")
    add("--duplicates", action="store_true", help="group the copies and versions in the folder")
    _add_formats(parser, "print one line of JSON per file, or per group", csv=True)
    _add_model(parser, "similarity")
    _refuse(
        parser,
        "name a FILE and --in FOLDER, or --duplicates FOLDER",
        lambda args: not (any if args.duplicates else all)([args.files, args.library]),
    )


@_command("embed", "give each piece one vector, for your own search or clustering")
def _embed(parser: ArgumentParser) -> None:
    _add_files(parser)
    _add_output(parser, "the Parquet file to write, with one row per piece")
    _add_force(parser)
    _add_model(parser, "similarity")
    _refuse(parser, "vectors need -o, --json or both", lambda args: not (args.output or args.json))


@_command("generate", "continue a piece, add parts to it, write some of its bars again, or compose from nothing")
def _generate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="PROMPT", help="a MIDI file, or a folder of them; without one it composes")
    _add_output(parser, "the MIDI file to write, or a folder; variations are numbered")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--seconds", type=_time, metavar="S", help="how much to write (default: 30, or the whole accompaniment)")
    length("--bars", type=_positive, metavar="N", help="how many bars to write")
    length(
        "--replace", metavar="BARS", help="write these bars again, such as 9-12; with --instruments, only those parts"
    )
    add("--from", dest="start", type=_time, metavar="TIME", help="go on from here, such as 45 or 1:30, not the end")
    add("--accompany", action="store_true", help="add parts to a melody or a band; over chords alone, a melody")
    add("--melody", action="store_true", default=None, help="write a melody: over the prompt, or alone")
    add("--chords", metavar="CHORDS", help='one for each bar, such as "C Am F G7", or with bar lines: "C | Am F | G7"')
    add("--key", help='such as Bb or "F# minor"')
    add("--loop", action="store_true", help="write bars that lead back to their start (default: 8)")
    add("--no-ending", dest="ending", action="store_false", help="leave the music open")
    add("--novelty", type=_share, metavar="X", help="from 0, going on as before, to 1, new material")
    add("--only-new", action="store_true", help="write the new notes alone, in place")
    add("--genre", help="such as pop, rock, jazz, classical, pop-piano or nes (8-bit game music)")
    add("--instruments", action="append", metavar="NAMES", help="such as piano,bass,drums, or programs")
    add("--bpm", type=float, help="quarter notes a minute, without a prompt")
    add("--metre", "--meter", help="such as 3/4 or 6/8, without a prompt")
    add("--variations", type=_positive, default=1, metavar="N", help="how many to write (default: 1)")
    add("--seed", type=int, metavar="N", help="the same seed gives the same file (default: a new one)")
    add("--temperature", type=float, metavar="T", help="lower is tamer, higher is wilder")
    add("--top-p", type=float, metavar="P", help="sample from the likeliest values that hold this much probability")
    add("--top-k", type=int, metavar="K", help="sample from so many of the likeliest values")
    add("--json", action="store_true", help="print one line of JSON per prompt")
    _add_plot(parser, "a piano roll")
    _add_force(parser)
    _add_model(parser, "generator")
    _refuse(
        parser,
        "--bpm and --metre are for composing from nothing: a prompt has its own",
        lambda args: args.files and (args.bpm is not None or args.metre),
    )
    _refuse(
        parser,
        "--replace does not go with --from, --accompany or --loop",
        lambda args: args.replace is not None and (args.start is not None or args.accompany or args.loop),
    )


@_command("dataset", "turn a folder of MIDI files into a Hub dataset")
def _dataset(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="with a metadata.csv, class subfolders or no labels")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="where to write it")
    _add_label_table(parser)
    _add_force(parser, "replace an earlier build; other files are never replaced")


@_command("finetune", "train a model on your own files")
def _finetune(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="a folder of MIDI files, a dataset or a Hub dataset id")
    add("-o", "--output", required=True, metavar="DIR", help="where to write the model")
    add("--task", default="label", help="what a classifier's answer is called (default: label)")
    add("--tracks", nargs="*", metavar="NAME", help="label notes by these track names, or the usual ones")
    about = "the model to start from (default: trunk), or generator to adapt that"
    add("--start", default="trunk", metavar="MODEL", help=about)
    add("--steps", type=_positive, metavar="N", help="train a model of notes or a generator for so many steps")
    add("--no-other", dest="other", action="store_false", help="the labels cover all music, so add no label other")
    _add_label_table(parser)
    _add_force(parser, "replace an earlier model; other files are never replaced")


@_command("evaluate", "measure a model on held-out pieces")
def _evaluate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="a shipped name, a folder, a Hub id, or a baseline such as svm")
    add("--data", nargs="+", default=["data"], help="corpora, or a folder of them (default: data)")
    add("--split", choices=["test", "validation"], default="test", help="validation scores no test piece")
    add("--task", action="append", help="measure only this task of a classifier or generator; repeatable")
    add("--ratings", metavar="FILE", help="sum up what the demo's listeners said of this generator")
    add("-o", "--output", metavar="DIR", help="write figures, tables and confusion matrices here")
    _add_force(parser, "replace earlier results; other files are never replaced")
    _add_device(parser)


@_command("tokenize", "show the tokens of a piece: their number and the first, or all with --json")
def _tokenize(parser: ArgumentParser) -> None:
    _add_files(parser)
    about = "note (the default), beat, cp-score, cp-performance, remi-score, remi-performance or melody-chord"
    parser.add_argument("--scheme", default="note", help=about)
    _add_track_order(parser)


@_command("import", "convert a CP checkpoint of Chou et al. into a Hugging Face repository", module="importing")
def _import(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="such as model_best.ckpt")
    parser.add_argument("folder", metavar="DIR", help="where to write it")
    parser.add_argument("--labels", nargs="+", metavar="NAME", help="its classes, if it is not for the paper's tasks")
    _add_track_order(parser)
    _add_force(parser, "replace an earlier model; other files are never replaced")


@_command("export", "write a model and its code as a Hugging Face repository")
def _export(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a shipped name, a folder or a Hub id")
    parser.add_argument("folder", metavar="DIR", help="where to write it")
    _add_force(parser, "replace an earlier model; other files are never replaced")


@_command("publish", "upload the models, the demo and any datasets to the Hugging Face Hub")
def _publish(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("namespace", metavar="NAMESPACE", help="your user or organisation")
    add("--model", action="append", metavar="NAME", help="this model, not all shipped; repeatable")
    add("--dataset", action="append", default=[], metavar="DIR", help="a dataset too; repeatable")
    add("--no-space", dest="space", action="store_false", help="leave out the demo, which needs a paid plan")
    add("--public", action="store_true", help="let everyone see them (default: private)")
    add("--dry-run", action="store_true", help="list what would be uploaded, and contact no one")
    _add_force(parser, "update repositories that hold something else")

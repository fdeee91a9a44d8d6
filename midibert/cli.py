"""The `midibert` command: runs a subcommand, and turns its errors into one line and an exit status."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from .arguments import parse_arguments

_GC_THRESHOLD = 1_000_000  # Importing torch makes about so many objects, and none is garbage.


def run_program() -> None:
    """Run `main` as the whole process, and skip the second that Python takes to unload torch."""
    statuses: list[int] = []

    @atexit.register  # The first handler to be registered runs last.
    def leave() -> None:
        if statuses:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])

    gc.set_threshold(_GC_THRESHOLD)
    statuses.append(main())
    sys.exit(statuses[0])


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    args = parse_arguments(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it has a code page that lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        return int(import_module(f"midibert.commands.{args.module}").run(args))  # torch takes seconds to import
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, ValueError, ModuleNotFoundError) as error:
        from .files.report import printable  # noqa: PLC0415  (It imports transformers, which `--help` must not.)

        print(f"midibert: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("midibert: interrupted", file=sys.stderr)
        return 130

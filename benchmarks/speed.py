"""Time every job through every interface, beside its peer: `python benchmarks/speed.py FOLDER`, on an idle machine."""

import argparse
import os
import sys
import tempfile
import warnings
from contextlib import ExitStack
from pathlib import Path

PARTS = ("tokens", "files", "folders", "busy", "search", "dataset", "generate", "space", "training")


def main() -> None:
    """Print Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="FOLDER", help="MIDI files to draw from; the first gives the song")
    add("--files", nargs="+", type=int, default=[200, 2000], help="how many to draw from each (default: 200 2000)")
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="some of the tables")
    add("--jobs", nargs="+", help="some of melody, analyze, dynamics, classify and similar")
    add("--no-space", action="store_true", help="leave the Space out of the tables of files and folders")
    add("--seed", type=int, default=0, help="of the draw")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ |= {"HF_HOME": str(scratch), "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
        sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for starting the Space and the browser
        from tables import print_tables  # noqa: PLC0415  (The libraries read their variables when they are imported.)

        print_tables(args, scratch, stack)


if __name__ == "__main__":
    main()

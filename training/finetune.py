"""Train a model for a task by a recipe: `accelerate launch training/finetune.py --recipe dynamics`."""

from collections.abc import Sequence
from pathlib import Path

from training.ending import one_line
from training.recipe import read_recipe
from training.running import run_recipe, script_parser
from training.sources import name_sources


def main(argv: Sequence[str] | None = None) -> None:
    """Run the script."""
    parser = script_parser("Train a MidiBERT model for a task.", recipe="melody")
    args = parser.parse_args(argv)
    with one_line(parser):
        recipe = read_recipe(args.recipe, args.set, args.start)
        output = args.output or Path("runs") / Path(args.recipe).stem
        run_recipe(recipe, name_sources(args.data or ["data"]), output, args.tracker)


if __name__ == "__main__":
    main()

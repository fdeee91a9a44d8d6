"""Train a model for a task by a recipe: `accelerate launch training/finetune.py --recipe encoder`."""

from collections.abc import Sequence
from pathlib import Path

from training.data.sources import name_sources
from training.engine.recipe import read_recipe
from training.running import run_recipe, script_parser
from training.script_errors import exit_on_error


def main(argv: Sequence[str] | None = None) -> None:
    """Run the script."""
    parser = script_parser("Train a MidiBERT model for a task.", recipe="multitask")
    args = parser.parse_args(argv)
    with exit_on_error(parser):
        recipe = read_recipe(args.recipe, args.set, args.start)
        output = args.output or Path("runs") / Path(args.recipe).stem
        run_recipe(recipe, name_sources(args.data or ["data"]), output, args.tracker)


if __name__ == "__main__":
    main()

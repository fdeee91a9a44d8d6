"""Pre-train on unlabelled MIDI: `accelerate launch training/pretrain.py --data my_folder`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from accelerate import Accelerator

from training.data.sources import name_sources
from training.engine.recipe import read_recipe
from training.engine.sizes import resize
from training.running import run_recipe, script_parser
from training.script_errors import exit_on_error

_EXAMPLES = Path(__file__).parents[1] / "examples"
_TRIAL = ["train.steps=30", "train.batch_size=8", "train.warmup_steps=5"]


def main(argv: Sequence[str] | None = None) -> None:
    """Run the script."""
    parser = script_parser(
        "Pre-train a trunk on masked notes, or with `--recipe generator` a generator.", recipe="pretrain"
    )
    parser.add_argument("--size", type=int, metavar="WIDTH", help="from 96, the default, to 768, which is BERT-base")
    parser.add_argument("--stream", action="store_true", help="read the corpora as they are needed, and store nothing")
    args = parser.parse_args(argv)
    trial = not args.data and not Path("data").is_dir() and _EXAMPLES.is_dir()
    if trial:
        Accelerator().print("There is no folder `data`, so this is a short trial on the examples. See --data.")
    with exit_on_error(parser):
        recipe = read_recipe(args.recipe, args.set, args.start, defaults=_TRIAL if trial else ())
        recipe = resize(recipe, args.size) if args.size is not None else recipe
        recipe = replace(recipe, data=recipe.data | {"streaming": True}) if args.stream else recipe
        output = args.output or Path("runs") / (Path(args.recipe).stem + "-trial" * trial)
        run_recipe(recipe, name_sources(args.data or [str(_EXAMPLES) if trial else "data"]), output, args.tracker)


if __name__ == "__main__":
    main()

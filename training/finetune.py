"""Train a model by a recipe: `accelerate launch training/finetune.py --data data`."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from accelerate import Accelerator
from accelerate.utils import set_seed

from hub_cards import find_model, save_model
from modeling_midibert.configuration_midibert import MidiBertConfig
from tokenization.tokenization_midibert import MidiBertTokenizer
from training.loop import train
from training.melody import MelodyTask
from training.recipe import Recipe, read_recipe
from training.task import Task

TASKS: dict[str, Callable[..., Task]] = {"melody": MelodyTask}


def finetune(recipe: Recipe, data: Path, output: Path, start: str | None = None) -> None:
    """Train from scratch, or from the weights of the model `start`, and save the result in `output / "model"`."""
    accelerator = Accelerator()
    tokenizer = MidiBertTokenizer()
    task = TASKS[recipe.task](data, tokenizer, **recipe.data)
    config = MidiBertConfig(
        **tokenizer.layout,
        **recipe.model,
        id2label=dict(enumerate(task.labels)),
        label2id={label: index for index, label in enumerate(task.labels)},
    )
    with accelerator.main_process_first():
        _claim(output, recipe)
    set_seed(recipe.train.seed)
    model = (
        task.model_class.from_pretrained(find_model(start), config=config, dtype="float32")
        if start
        else task.model_class(config)
    )
    accelerator.print(f"Training {model.num_parameters():,} parameters on {recipe.task}, in {output}")
    train(model, task, partial(tokenizer.pad, return_tensors="pt"), recipe.train, output, accelerator)
    if accelerator.is_main_process:
        save_model(model, tokenizer, output / "model")
    accelerator.end_training()


def _claim(output: Path, recipe: Recipe) -> None:
    """Make sure that a checkpoint in `output` comes from this recipe."""
    record, text = output / "recipe.json", json.dumps(asdict(recipe), indent=2)
    if (output / "checkpoint.pt").exists() and record.read_text(encoding="utf-8") != text:
        raise ValueError(f"{output} holds a run of another recipe; choose another --output")
    output.mkdir(parents=True, exist_ok=True)
    record.write_text(text, encoding="utf-8")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the script."""
    parser = argparse.ArgumentParser(description="Train a MidiBERT model. Run it again to resume.")
    parser.add_argument("--recipe", default="melody", help="a shipped recipe or a .toml file (default: melody)")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of corpora (default: data)")
    parser.add_argument("--output", type=Path, help="the folder for checkpoint, log and model (default: runs/RECIPE)")
    parser.add_argument("--start", metavar="MODEL", help="start from this model: a shipped name, folder or Hub id")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as train.steps=200")
    args = parser.parse_args(argv)
    try:
        recipe = read_recipe(args.recipe, args.set)
        if recipe.task not in TASKS:
            raise ValueError(f"unknown task {recipe.task!r}; choose from {', '.join(TASKS)}")
        finetune(recipe, args.data, args.output or Path("runs") / Path(args.recipe).stem, args.start)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()

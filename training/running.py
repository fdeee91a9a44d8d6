"""Run a recipe from its data to a saved model."""

from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from inspect import signature
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import set_seed
from transformers import PreTrainedModel

from hub_cards import find_model, save_model
from hub_cards.loading import read_config
from modeling_midibert.configuration_midibert import MidiBertConfig, label_maps
from modeling_midibert.modeling_midibert import MidiBertModel
from tokenization.tokenization_midibert import MidiBertTokenizer

from .data.sources import Sources
from .engine.distributed import main_processes_first
from .engine.loop import train
from .engine.recipe import Recipe
from .engine.run_record import claim_output
from .papers.tasks import MaskedTokensTask, NextTokensTask, WindowLabelsTask
from .probes.classifier import train_classifier
from .probes.similarity import train_pooler
from .task import Task
from .tasks.dynamics import DynamicsTask
from .tasks.masked_notes import MaskedNotesTask
from .tasks.melody import MelodyTask
from .tasks.multitask import MultiTask
from .tasks.next_notes import NextNotesTask
from .tasks.track_labels import TrackLabelsTask

TASKS: dict[str, Callable[..., Task]] = {
    "masked-notes": MaskedNotesTask,
    "next-notes": NextNotesTask,
    "multitask": MultiTask,
    "melody": MelodyTask,
    "dynamics": DynamicsTask,
    "track-labels": TrackLabelsTask,
    "masked-tokens": MaskedTokensTask,
    "next-tokens": NextTokensTask,
    "window-labels": WindowLabelsTask,
}
ON_FROZEN_TRUNK: dict[str, Callable[..., PreTrainedModel]] = {"pieces": train_classifier, "similarity": train_pooler}


def script_parser(description: str, recipe: str) -> ArgumentParser:
    """Describe the options that the training scripts share."""
    parser = ArgumentParser(description=f"{description} Run it again to resume.")
    parser.add_argument(
        "--recipe", default=recipe, help=f"shipped recipes or .toml files, joined by + (default: {recipe})"
    )
    parser.add_argument("--data", nargs="+", help="corpora, as folders or Hub ids, or a folder of them (default: data)")
    parser.add_argument("--output", type=Path, help="the folder for checkpoint, log and model (default: runs/RECIPE)")
    parser.add_argument("--start", metavar="MODEL", help="start from a shipped name, folder or Hub id, or from none")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as train.steps=200")
    parser.add_argument("--tracker", action="append", help="an Accelerate tracker, such as tensorboard or wandb")
    return parser


def run_recipe(recipe: Recipe, sources: Sources, output: Path, trackers: list[str] | None = None) -> None:
    """Train, and save the result in `output / "model"`."""
    if recipe.task not in (*TASKS, *ON_FROZEN_TRUNK):
        raise ValueError(f"unknown task {recipe.task!r}; choose from {', '.join([*TASKS, *ON_FROZEN_TRUNK])}")
    accelerator = Accelerator(log_with=trackers, project_dir=output)
    if len(accelerator.log_with) < len(trackers or ()):
        raise ValueError(f"a tracker is not installed: pip install {' '.join(trackers or ())}")
    with main_processes_first(accelerator):
        recipe = claim_output(output, recipe, sources)
    set_seed(recipe.train.seed)
    if recipe.task in TASKS:
        model, tokenizer = _train_end_to_end(recipe, sources, output, accelerator)
    else:
        trunk, tokenizer = start_model(MidiBertModel, (), recipe), Task.tokenizer
        model = _call_with_data(ON_FROZEN_TRUNK[recipe.task], recipe, trunk, sources, accelerator)
    if accelerator.is_main_process:
        save_model(model, tokenizer, output / "model")
    accelerator.print(f"Wrote {output / 'model'}")
    accelerator.end_training()


def _call_with_data[T](make: Callable[..., T], recipe: Recipe, *arguments: object) -> T:
    """Call `make` with the recipe's `[data]` table as its keyword arguments."""
    try:
        signature(make).bind(*arguments, **recipe.data)
    except TypeError as error:
        raise ValueError(f"the recipe's [data] does not fit its task: {error}") from None
    return make(*arguments, **recipe.data)


def _train_end_to_end(
    recipe: Recipe, sources: Sources, output: Path, accelerator: Accelerator
) -> tuple[PreTrainedModel, MidiBertTokenizer]:
    with main_processes_first(accelerator):
        task = _call_with_data(TASKS[recipe.task], recipe, sources)
        model = start_model(task.model_class, task.labels, replace(recipe, model=task.settings() | recipe.model))
        task.adopt(model.config)
    corpora = [name for name in recipe.data.get("corpora") or sources if recipe.data.get("shares", {}).get(name) != 0]
    steps = recipe.train.for_examples(task.examples).steps
    accelerator.print(
        f"Training {model.num_parameters():,} parameters on {recipe.task} from {recipe.start or 'scratch'}: "
        f"{steps:,} steps of {recipe.train.batch_size} examples from {', '.join(corpora)}, on "
        f"{accelerator.num_processes} {accelerator.device.type} process(es). The run is kept in {output}",
        flush=True,
    )
    accelerator.init_trackers("midibert", asdict(recipe.train))
    train(model, task, recipe.train, output, accelerator)
    return model, task.tokenizer


def start_model(model_class: Any, labels: Sequence[str], recipe: Recipe) -> Any:
    """Return a new model for a task, or the recipe's starting model, whose shape it keeps, under the task's head."""
    config_class = model_class.config_class
    if unknown := recipe.model.keys() - config_class().to_dict().keys():
        raise ValueError(f"the recipe's [model] has no setting {unknown.pop()}")
    plain = {"embedding_size": 0, "correlation_weight": 0.0} if config_class is MidiBertConfig else {}
    settings: dict[str, Any] = plain | recipe.model | (label_maps(labels) if labels else {})
    if not recipe.start:
        tokenizer = MidiBertTokenizer(scheme=settings.get("scheme", getattr(config_class, "scheme", "note")))
        return model_class(config_class(**tokenizer.layout, **settings))
    folder = find_model(recipe.start)
    if not isinstance(saved := read_config(folder), config_class):
        raise ValueError(f"{recipe.start} is not the kind of model that the task {recipe.task} starts from")
    if "scheme" in settings and settings["scheme"] != saved.scheme:
        raise ValueError(f"{recipe.start} reads {saved.scheme}, not {settings['scheme']}")
    config = config_class.from_pretrained(folder, **settings)
    model, report = model_class.from_pretrained(
        folder, config=config, dtype="float32", ignore_mismatched_sizes=True, output_loading_info=True
    )
    if any(name.startswith("midibert.") for name, *_ in report["mismatched_keys"]):
        raise ValueError(f"the recipe's [model] does not fit the shape of {recipe.start}")
    return model

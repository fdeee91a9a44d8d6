"""Fine-tune a model on a user's files in minutes, and score it on held-out songs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from accelerate import Accelerator

from hub_cards import find_model, load_pipeline, save_model
from hub_cards.loading import CARD, EXTRA_FILES, MODEL_FILES, Name, pipeline_name, read_config
from hub_cards.markdown import escape
from hub_cards.results import RESULTS, Measurement, classes_table, dump_results, results_table
from hub_cards.staging import replacing
from modeling_midibert import MidiBertPaperConfig

from .data.metadata import LabelOptions
from .data.sources import Sources, open_dataset
from .data.user_labels import count_labels, labelled_sources, refuse_unread_labels
from .engine.loop import train
from .engine.recipe import read_recipe
from .probes.classifier import train_classifier
from .probes.trunk import load_trunk
from .running import start_model
from .scoring.generation.loss import score_loss
from .scoring.note_scores import score_tracks
from .scoring.piece_scores import PieceScores
from .task import Task
from .tasks.next_notes import NextNotesTask
from .tasks.track_labels import TrackLabelsTask

_WRITTEN = (*MODEL_FILES, *EXTRA_FILES, RESULTS)


def finetune(
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    task: str = "label",
    tracks: Sequence[str] | None = None,
    start: Name = "trunk",
    steps: int | None = None,
    force: bool = False,
    labels: str | os.PathLike[str] | None = None,
    label_column: str | None = None,
    other: bool = True,
) -> list[Measurement]:
    """Write a model for a folder or a dataset to `output`, and return its scores on pieces that it did not learn.

    Labelled pieces give a classifier, with a further label for `other` music unless that is false. With `tracks`, or
    with no such labels, track names label the notes.
    If `start` is a generator, it is adapted to the pieces. `labels` is a table to read in place of the folder's
    `metadata.csv`, and `label_column` its column of labels. `force` replaces an earlier model, and no other files.
    """
    data, output, options = os.fspath(data), Path(output), LabelOptions.of(labels, label_column)
    for folder in (Path(data), find_model(start)):
        if output.exists() and folder.exists() and output.samefile(folder):
            raise ValueError(f"{output} is an input; choose another folder for the model")
    if isinstance(config := read_config(start), MidiBertPaperConfig):
        raise ValueError(f"{start} is one of the papers' models, which training/finetune.py trains by their recipes")
    generates = pipeline_name(config) == "midi-generation"
    if label_column and (generates or tracks is not None):
        raise ValueError(
            "--label-column trains a classifier of pieces, so it goes with neither --tracks nor a generator"
        )
    sources = labelled_sources(data, options)
    classifies = not generates and tracks is None and _has_labels(data, sources, options)
    with replacing(output, "model", _WRITTEN, force, only=_WRITTEN) as staged:
        if generates:
            results = _adapt_generator(sources, staged, start, steps)
        elif classifies:
            results = _classify_pieces(sources, staged, task, start, other)
        else:
            results = _label_notes(sources, staged, tracks or (), start, steps)
        (staged / RESULTS).write_text(dump_results(results), encoding="utf-8")
        (staged / CARD).write_text(_card(results, Path(start).name, list(sources)), encoding="utf-8")
    return results


def _has_labels(data: str, sources: Sources, options: LabelOptions) -> bool:
    """Tell whether the pieces have labels. Stop if they have none, but seem meant to."""
    if any(count_labels(sources)):
        return True
    if options.column:
        raise ValueError(f"the column {options.column} is empty")
    refuse_unread_labels(data, sources)
    if options.table:
        raise ValueError(f"{options.table} has no labels; name their column with --label-column")
    return False


def _classify_pieces(sources: Sources, folder: Path, name: str, start: Name, other: bool) -> list[Measurement]:
    settings = {"stranger_bank": other, "covers_all": not other}
    model = train_classifier(load_trunk(start), sources, Accelerator(), {name: settings})
    save_model(model, Task.tokenizer, folder)
    return list(PieceScores(model, name, sources).cross_validated())


def _label_notes(
    sources: Sources, folder: Path, tracks: Sequence[str], start: Name, steps: int | None
) -> list[Measurement]:
    _train(partial(TrackLabelsTask, sources, tracks), "track-labels", sources, folder, start, steps)
    return list(score_tracks(load_pipeline(folder), sources, "test"))


def _adapt_generator(sources: Sources, folder: Path, start: Name, steps: int | None) -> list[Measurement]:
    _train(partial(NextNotesTask, sources), "repertoire", sources, folder, start, steps)
    before, after = (score_loss(load_pipeline(name).model, sources, "test") for name in (start, folder))
    return [replace(after, beside={"before": before.metrics["loss"]["value"]})]


def _train(
    make: Callable[..., Task], name: str, sources: Sources, folder: Path, start: Name, steps: int | None
) -> None:
    # A short run does not repay starting worker processes, which would also import the caller's script again.
    settings = ["train.gpu_workers=0", *([] if steps is None else [f"train.steps={steps}"])]
    recipe = read_recipe(name, settings, os.fspath(start))
    if any("test" not in open_dataset(source) for source in sources.values()):
        raise ValueError("an honest score needs a test split, and so at least three different songs")
    task = make(**recipe.data)
    model = start_model(task.model_class, task.labels, recipe)
    task.adopt(model.config)
    train(model, task, recipe.train, folder, Accelerator())
    save_model(model, task.tokenizer, folder)


def _card(results: Sequence[Measurement], start: str, corpora: Sequence[str]) -> str:
    return f"""---
license: cc-by-nc-sa-4.0
library_name: transformers
tags: [midi, music, midibert]
---

# A fine-tuned MidiBERT

Trained by `midibert finetune` on {escape(", ".join(corpora))}, from the model {escape(start)}. MidiBERT's weights
are under CC BY-NC-SA 4.0, and so is a model made from them. Every figure is for songs that were held out.

{results_table(results)}

{classes_table(results)}
"""

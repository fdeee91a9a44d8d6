"""Train a model on a user's own files in minutes, and say honestly how good it is."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from accelerate import Accelerator

from hub_cards import find_model, load_pipeline, save_model
from hub_cards.loading import CARD, MODEL_FILES, Name
from hub_cards.markdown import escape
from hub_cards.results import RESULTS, Result, classes_table, dump_results, results_table
from modeling_midibert.modeling_midibert import MidiBertModel

from .loop import train
from .note_scores import score_tracks
from .piece_scores import PieceScores
from .pieces import train_classifier
from .recipe import read_recipe
from .running import start_model
from .sources import Sources, name_sources, open_dataset
from .task import Task
from .track_labels import TrackLabelsTask

_WRITTEN = (*MODEL_FILES, CARD, RESULTS)


def finetune(
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    task: str = "label",
    tracks: Sequence[str] | None = None,
    start: Name = "trunk",
    steps: int | None = None,
    force: bool = False,
) -> list[Result]:
    """Write a model for a folder or a dataset to `output`, and return its scores on pieces that it did not learn.

    Labelled pieces give a classifier. With `tracks`, or with no such labels, track names label the notes.
    """
    output = Path(output)
    if not force and (taken := [name for name in _WRITTEN if os.path.lexists(output / name)]):
        raise FileExistsError(f"{output / taken[0]} exists; use --force to replace it")
    for folder in (Path(data), find_model(start)):
        if output.exists() and folder.exists() and output.samefile(folder):
            raise ValueError(f"{output} is an input; choose another folder for the model")
    sources = name_sources([os.fspath(data)])
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output, prefix=".training-") as temporary:
        staged = Path(temporary)
        if tracks is None and _has_labels(sources):
            results = _classify_pieces(sources, staged, task, start, steps)
        else:
            results = _label_notes(sources, staged, tracks or (), start, steps)
        (staged / RESULTS).write_text(dump_results(results), encoding="utf-8")
        (staged / CARD).write_text(_card(results, Path(start).name, list(sources)), encoding="utf-8")
        for name in _WRITTEN:
            (staged / name).replace(output / name)
    return results


def _has_labels(sources: Sources) -> bool:
    splits = (split for source in sources.values() for split in open_dataset(source).values())
    return any("label" in split.column_names and set(split.unique("label")) - {None, ""} for split in splits)


def _classify_pieces(sources: Sources, folder: Path, name: str, start: Name, steps: int | None) -> list[Result]:
    trunk = MidiBertModel.from_pretrained(find_model(start), dtype="float32", embedding_size=0)
    model = train_classifier(trunk, sources, Accelerator(), {name: {} if steps is None else {"steps": steps}})
    save_model(model, Task.tokenizer, folder)
    return list(PieceScores(model, name, sources).cross_validated())


def _label_notes(sources: Sources, folder: Path, tracks: Sequence[str], start: Name, steps: int | None) -> list[Result]:
    recipe = read_recipe("track-labels", [] if steps is None else [f"train.steps={steps}"], os.fspath(start))
    if any("test" not in open_dataset(source) for source in sources.values()):
        raise ValueError("an honest score needs a test split, and so at least three different songs")
    task = TrackLabelsTask(sources, tracks, **recipe.data)
    model = start_model(task.model_class, task.labels, recipe)
    train(model, task, recipe.train, folder, Accelerator())
    save_model(model, task.tokenizer, folder)
    return list(score_tracks(load_pipeline(folder), sources, "test"))


def _card(results: Sequence[Result], start: str, corpora: Sequence[str]) -> str:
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

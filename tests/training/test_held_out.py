"""No recipe for shipped weights reads a test split."""

from dataclasses import replace
from inspect import signature

import datasets
import numpy as np
import pytest
from songs import MOODS, make_song

from training.data.building import build_dataset
from training.data.corpora import Corpus, stream_head
from training.engine.recipe import RECIPES, read_recipe
from training.running import ON_FROZEN_TRUNK, TASKS, run_recipe

PATHS = sorted(RECIPES.glob("*.toml"))
SPLITS = ["train"] * 4 + ["validation", "test"]
SHORT = {"steps": 1, "notes": 128, "most_pieces": 4, "validation_pieces": 1}
OWN_LABELS = {"labels": [], "labelled_by": "label", "most_pieces": 4}


class HeldOutError(Exception):
    pass


def corpora_named(table):
    for key, value in table.items():
        if key in ("corpora", "shares", "versions"):
            yield from value
        elif isinstance(value, dict):
            yield from corpora_named(value)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Songs that serve every task: they have labels, POP909's tracks, a melody track and beats."""
    folder, rows = tmp_path_factory.mktemp("songs"), ["file_name,label,split,fold,melody_track,beats"]
    np.savetxt(folder / "beats.txt", [(0.5 * beat, beat % 4 + 1) for beat in range(180)])
    for seed, split in enumerate(SPLITS):
        song = make_song(seed, mood := list(MOODS)[seed % 2], bars=20)
        song.tracks[0].name, song.tracks[1].name = "MELODY", "PIANO"
        song.dump_midi(folder / f"{seed}.mid")
        rows.append(f"{seed}.mid,{mood},{split},{seed // 2 % 2},0,beats.txt")
    (folder / "metadata.csv").write_text("\n".join(rows))
    build_dataset(folder, built := tmp_path_factory.mktemp("built"))
    return str(built)


class Forbidden:
    """Stands in for a test split: it shows its columns, and any other use raises."""

    def __init__(self, split):
        self.features = split.features

    def refuse(self, *_):
        raise HeldOutError

    __getattr__ = __getitem__ = __iter__ = __len__ = refuse


@pytest.fixture(scope="module")
def guarded(dataset):
    """Every corpus is opened through `load_dataset`, which here gives the tiny dataset with a forbidden test split."""
    opened = {streaming: datasets.load_dataset(dataset, streaming=streaming) for streaming in (False, True)}
    for splits in opened.values():
        splits["test"] = Forbidden(splits["test"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets, "load_dataset", lambda _, streaming=False, cache_dir=None: opened[streaming])
        yield dataset


def test_the_guard_notices_a_read(guarded):
    with pytest.raises(HeldOutError):
        Corpus(guarded, ["train", "test"])
    with pytest.raises(HeldOutError):
        stream_head(guarded, "test", 1)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_recipe_trains_and_validates_without_the_test_split(path, guarded, tmp_path):
    recipe = read_recipe(path.stem, ["train.steps=1", "train.batch_size=2"])
    accepted = signature((TASKS | ON_FROZEN_TRUNK)[recipe.task]).parameters
    data = recipe.data | {name: value for name, value in SHORT.items() if name in accepted}
    if recipe.task == "pieces":
        data["tasks"] = {name: task | OWN_LABELS for name, task in data["tasks"].items()}
    sources = dict.fromkeys(["pop909", "lakh", *corpora_named(data)], guarded)
    run_recipe(replace(recipe, data=data), sources, tmp_path)
    assert (tmp_path / "model" / "model.safetensors").exists()

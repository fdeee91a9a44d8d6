import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from support import ROOT

import midibert
from training.data.metadata import LabelOptions
from training.data.user_labels import count_labels, labelled_sources
from training.engine.batches import Steps

TINY = ROOT / "tests" / "stored" / "model-1"


@pytest.fixture
def flat(classes, tmp_path):
    """The songs of both moods in one folder, and a function that writes a table of them there."""
    (folder := tmp_path / "in").mkdir()
    paths = sorted(classes.glob("*/song [0-5].mid"))
    for number, path in enumerate(paths):
        shutil.copy(path, folder / f"{number}.mid")

    def write(name, header, row):
        rows = (row.format(file=f"{n}.mid", mood=path.parent.name, year=n % 3) for n, path in enumerate(paths))
        (folder / name).write_text("\n".join([header, *rows]), encoding="utf-8")

    return write


def test_a_users_own_table_and_column(flat, run, tmp_path):
    flat("tags.csv", "File;Mood;Year", "{file};{mood};{year}")
    (tmp_path / "in" / "tags.csv").write_text((tmp_path / "in" / "tags.csv").read_text().replace("dark", "#N/A", 1))
    status, _, errors = run("finetune", "in", "-o", "mine")
    assert (status, "tags.csv, pass it as --labels" in errors[-1]) == (1, True)
    status, _, [error] = run("finetune", "in", "-o", "mine", "--labels", "in/tags.csv")
    assert (status, "choose mood or year with --label-column" in error) == (1, True)
    assert not (tmp_path / "mine").exists()

    options = ["--labels", "in/tags.csv", "--label-column", "Mood"]
    status, lines, errors = run("finetune", "in", "-o", "mine", "--no-other", "--start", TINY, *options)
    assert (status, lines[0], errors) == (0, "Labels: bright, dark", ["Left out 1 file(s) with no label"])
    assert run("dataset", "in", "-o", "built", *options)[0] == 0
    assert count_labels({"": "built"}) == {"bright": 6, "dark": 5, "": 1}
    for _ in range(2):
        assert count_labels(labelled_sources("built", LabelOptions(column="year"))) == {"0": 4, "1": 4, "2": 4}
    assert "is a dataset" in run("finetune", "built", "-o", "other", *options)[2][0]
    assert "neither --tracks" in run("finetune", "in", "-o", "other", *options, "--tracks")[2][0]


@pytest.mark.parametrize("tables", [["."], ["bright", "dark"]])
def test_class_folders_under_tables_without_labels_are_not_ignored(classes, tmp_path, tables):
    folder = shutil.copytree(classes, tmp_path / "in")
    for name in tables:
        names = [path.relative_to(folder / name).as_posix() for path in (folder / name).rglob("*.mid")]
        (folder / name / "metadata.csv").write_text("\n".join(["file_name", *names]))
    with pytest.raises(ValueError, match="may be classes"):
        midibert.finetune(folder, tmp_path / "mine")


@pytest.mark.parametrize("name", ["README.md", "config.json", "results.json"])
def test_force_replaces_no_file_of_the_users(classes, tmp_path, name):
    (tmp_path / name).write_text(json.dumps("mine"))
    with pytest.raises(FileExistsError, match="was not written by MidiBERT"):
        midibert.finetune(classes, tmp_path, force=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '"mine"')]


def test_notes_then_a_table_of_classes_in_one_folder_and_no_workers_even_on_a_gpu(flat, tmp_path, monkeypatch):
    def on_gpu_too(self, task, schedule, accelerator):
        build(self, task, schedule, SimpleNamespace(process_index=0, num_processes=1, device=torch.device("mps")))
        workers.append(self.workers)
        build(self, task, schedule, accelerator)

    build, workers = Steps.__init__, []
    monkeypatch.setattr(Steps, "__init__", on_gpu_too)
    [by_track] = midibert.finetune(tmp_path / "in", tmp_path / "mine", start=TINY, steps=1)
    flat("metadata.csv", "file_name,genre", "{file},{mood}")
    [by_piece] = midibert.finetune(tmp_path / "in", tmp_path / "mine", start=TINY, steps=1, force=True)
    assert (by_track.labels, by_piece.labels) == (["left hand", "tune"], ["bright", "dark", "other"])
    assert midibert.load(tmp_path / "mine").task == "midi-classification"
    assert set(workers) == {0}

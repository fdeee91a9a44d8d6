import json
import shutil
from collections import Counter

import numpy as np
import pytest
from support import CLEAN, EXAMPLES

import midibert
from modeling_midibert.generator.conditioning import NO_ENDING
from modeling_midibert.generator.context import nearest_sixteenth
from modeling_midibert.generator.controls import CHORD, CONTROLS
from tokenization import read_notes
from tokenization.notes import DRUMS
from tokenization.schemes.beat_scheme import MetricalNotes, onset_steps
from tokenization.vocabulary import FIRST_VALUE
from training.label import label_corpus
from training.pretrain import main as pretrain
from training.tasks.next_notes import NextNotesTask
from training.tasks.next_notes.note_table import NoteTable
from training.tasks.next_notes.passages import Passage


def test_the_recipe_trains_a_generator_that_writes(run, classes, tmp_path):
    short = ["train.steps=12", "train.batch_size=2", "train.warmup_steps=2", "train.validate_every=6", "data.notes=64"]
    pretrain(
        [
            "--recipe",
            "generator",
            "--size",
            "64",
            "--data",
            str(classes),
            "--output",
            "run",
            *(f"--set={s}" for s in short),
        ]
    )
    first, last = map(json.loads, (tmp_path / "run" / "log.jsonl").read_text().splitlines())
    assert last["note_loss"] < first["note_loss"]
    assert run("generate", CLEAN, "--seconds", 3, "--model", "run/model", "-o", "out.mid")[0] == 0
    assert len(read_notes(tmp_path / "out.mid")) > 298


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """The examples, with the encoder's chords and keys."""
    folder = tmp_path_factory.mktemp("generator")
    (songs := folder / "songs").mkdir()
    names = [shutil.copy(path, songs) and path.name for path in sorted(EXAMPLES.glob("*.mid"))]
    (songs / "metadata.csv").write_text("file_name,split\n" + "".join(f"{name},train\n" for name in names))
    label_corpus(str(songs), midibert.load("encoder", "cpu"), folder / "labels" / "songs")
    return NextNotesTask({"songs": str(songs)}, notes=256, analyses=str(folder / "labels"))


def test_examples_describe_their_own_notes(task):
    seen, chord_tones = Counter(), []
    for index in range(250):
        example = task.example(index, np.random.default_rng(index))
        ids, controls = example["input_ids"], example["control_ids"]
        steps = onset_steps(ids)
        assert 0 < len(ids) == len(example["matches"]) == len(example["labels"]) <= 256
        if has_ending := example["last_onset"] != NO_ENDING:
            assert steps[-1] <= example["last_onset"]
        chord = controls[nearest_sixteenth(steps), CHORD][pitched := ids[:, 1] < FIRST_VALUE + DRUMS]
        above_root = (ids[pitched, 0] - FIRST_VALUE - (chord - 1)) % 12
        chord_tones += np.isin(above_root[chord > 0], (0, 3, 4, 7)).tolist()
        seen.update(name for name, column in zip(CONTROLS, controls.T, strict=True) if column.any())
        seen.update(["ending"] * bool(has_ending) + ["given"] * bool(len(example["melody_ids"])))
    assert seen.keys() >= {"chord", "bass", "key", "novelty", "beats_to_resume", "ending", "given"}
    assert np.mean(chord_tones) > 0.8  # By chance it is a third.


def test_every_weight_gets_a_gradient_at_every_step_as_several_processes_need(task):
    model = midibert.load("generator", "cpu").model.train()
    task.adopt(model.config)
    for index in range(4):
        model.zero_grad()
        model(**task.collate([task.example(index, np.random.default_rng(index))])).loss.backward()
        assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


def test_a_passage_far_into_a_long_piece_has_the_matches_of_an_early_one(task):
    notes = read_notes(EXAMPLES / "ode-to-joy.mid")
    table = NoteTable.of(MetricalNotes.of(notes), notes.onset, np.zeros(len(notes), bool))
    early, late = (
        task._inputs(Passage.infilling(shifted, shifted[:0], 256, np.random.default_rng(0)))["matches"]
        for shifted in (table.shifted(64 * 24), table.shifted(64 * 24 * 100))
    )
    assert np.array_equal(early, late)

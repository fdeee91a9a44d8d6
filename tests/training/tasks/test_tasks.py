import json

import arrange
import numpy as np
import pytest
import symusic
import torch
from support import CLEAN, ROOT, rows

import midibert
from tokenization import Notes, read_notes
from tokenization.midi.writing import write_notes
from tokenization.vocabulary import FIRST_VALUE, UNKNOWN
from training.data import augment
from training.data.sources import name_sources
from training.engine.recipe import RECIPES, read_recipe
from training.finetune import main
from training.scoring.baselines import skyline
from training.tasks.joint_model import COLUMNS
from training.tasks.markings import marking, marking_probabilities
from training.tasks.masking import VELOCITY, corrupt
from training.tasks.melody_labels import ACCOMPANIMENT, COUNTERMELODY, MELODY, read_lakh, read_pop909
from training.tasks.multitask import MultiTask


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Our examples, laid out as POP909 and Lakh are, in another key in each split."""
    folder = tmp_path_factory.mktemp("data")
    song, piano = arrange.amazing_grace(), None
    for name, part in [("MELODY", "melody"), ("BRIDGE", "countermelody"), ("PIANO", "accompaniment")]:
        single = arrange.to_score(arrange.Arrangement([note for note in song.notes if note.part == part], 120, (4, 4)))
        single.tracks[0].name = name
        piano = single if piano is None else (piano.tracks.append(single.tracks[0]) or piano)
    band = symusic.Score(ROOT / "examples" / "ode-to-joy.mid")
    flute = [track.program for track in band.tracks].index(73)
    for corpus, score in {"pop909": piano, "lakh": band}.items():
        table = ["file_name,group,split,melody_track"]
        for shift, split in enumerate(["train", "validation", "test"]):
            (folder / corpus / split).mkdir(parents=True)
            score.shift_pitch(shift).dump_midi(folder / corpus / split / f"{split}.mid")
            np.savetxt(folder / corpus / split / "beat_audio.txt", [(0.7 * n, n % 3 + 1) for n in range(1, 54)])
            table.append(f"{split}/{split}.mid,{split},{split}," + f"{flute}.0" * (corpus == "lakh"))
        (folder / corpus / "metadata.csv").write_text("\r\n".join(table), encoding="utf-8-sig")
    return folder


def test_the_script_teaches_the_trunk_a_task(data, tmp_path):
    settings = [
        "--set=train.steps=30",
        "--set=train.warmup_steps=3",
        "--set=train.batch_size=4",
        "--set=data.notes=256",
        "--set=train.learning_rate=1e-3",
    ]
    main([f"--data={data}", f"--output={tmp_path}", "--start=trunk", *settings])
    record = json.loads((tmp_path / "log.jsonl").read_text())
    assert min(record["pop909/melody"], record["lakh/melody"]) > 0.7
    assert len(midibert.load(tmp_path / "model", task="midi-melody")(CLEAN)) == 298
    assert {weight.dtype for weight in torch.load(tmp_path / "checkpoint.pt")["model"].values()} == {torch.float32}
    with pytest.raises(SystemExit):  # Another start must not go on from this checkpoint.
        main([f"--data={data}", f"--output={tmp_path}", "--start=melody", *settings])


def test_evaluating_writes_figures_tables_and_pictures(data, run, tmp_path):
    assert run("evaluate", "melody", "--data", data, "-o", "out")[0] == 0
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    tasks = [("melody", "grouped")] * 2 + [("parts", "paper"), ("two classes", "paper")]
    assert [(r["task"], r["protocol"]) for r in results] == tasks
    assert results[1]["metrics"]["f1"]["value"] > 0.9 > results[1]["beside"]["skyline"]
    assert np.sum(results[1]["confusion"]) == len(read_notes(ROOT / "examples" / "ode-to-joy.mid"))
    assert len(list(tmp_path.glob("out/*.png"))) == 4
    assert "ROC-AUC" in (tmp_path / "out" / "results.md").read_text()
    assert "--force" in run("evaluate", "melody", "--data", data, "-o", "out")[2][0]
    lines = run("evaluate", "dynamics", "--data", data / "pop909")[1]
    assert [line.split(",")[0] for line in lines] == ["dynamics", "velocity", "velocity"]
    assert run("evaluate", "trunk", "--data", data)[1][0].startswith("cloze, grouped protocol, pitch")


def test_velocities_are_targets_only_where_they_are_hidden(data):
    task = MultiTask(name_sources([str(data / "pop909")]), notes=100, masked_share=0)
    played, asked = set(read_notes(data / "pop909" / "train" / "train.mid").velocity // 4), 0
    for index in range(60):
        example = task.example(index, np.random.default_rng(index))
        if targets := set(example["labels"][:, COLUMNS.index("velocity")]) - {-100}:
            assert np.ptp(example["input_ids"][:, VELOCITY]) == 0
            assert targets <= played
            asked += 1
    assert asked > 20


def test_markings():
    assert marking(np.array([1, 31, 32, 63, 64, 95, 96, 127])).tolist() == [0, 0, 1, 2, 3, 4, 5, 5]
    assert marking_probabilities(np.eye(32)).argmax(1).tolist() == marking(np.arange(0, 128, 4)).tolist()


def test_an_exercise_asks_only_for_true_values_and_changes_nothing_unasked_but_to_hide_it(tokenizer):
    ids = tokenizer.encode(ROOT / "examples" / "ode-to-joy.mid")
    for seed in range(100):
        shown, labels = corrupt(ids, np.random.default_rng(seed))
        asked = labels != -100
        assert asked.any()
        assert (labels[asked] == ids[asked]).all()
        assert ((shown == ids) | (shown == UNKNOWN) | asked).all()


def test_writing_down_finds_the_pulse():
    rng = np.random.default_rng(0)
    counts = np.repeat(rng.choice([1, 1, 2, 4], 100).cumsum(), 2)
    onset = counts * 0.15 + rng.normal(0, 0.005, 200)
    written = augment.write_down(Notes.in_free_time(onset, onset + 0.3, *rng.integers(40, 90, (3, 200))), rng)
    np.testing.assert_allclose(written.onset / written.onset[-1], (counts - counts[0]) / np.ptp(counts))
    assert np.ptp(written.velocity) == 0


def test_examples_are_valid_tokens_whose_labels_follow_their_notes(data, tokenizer):
    task = MultiTask(name_sources([str(data)]), notes=200, masked_share=0)
    lead = 0
    for index in range(400):
        example = task.example(index, np.random.default_rng(index))
        ids, tune = example["input_ids"], example["labels"][:, COLUMNS.index("part")] == MELODY
        assert 0 < len(ids) == len(example["labels"]) <= 200
        assert (np.delete(ids[:, :6], VELOCITY, 1) >= FIRST_VALUE).all()
        assert (ids < tokenizer.layout["field_sizes"]).all()
        assert len(set(ids[tune, 1])) <= 1
        lead += tune.any() and (tune.all() or ids[tune, 0].mean() > ids[~tune, 0].mean())
    assert lead > 360  # In these two songs the tune lies on top.


def test_no_score_sees_the_parts_that_are_its_labels(data):
    [song], [band] = read_pop909(str(data / "pop909"), "test"), read_lakh(str(data / "lakh"), "test")
    assert len(set(song.notes.part)) == 3
    for scored in (song.on_one_track(), song.as_score(), band):
        assert (scored.notes.part == scored.notes.instrument).all()


def test_band_tracks_beside_the_lead_are_labelled_by_rule(data):
    [song] = read_lakh(str(data / "lakh"), "train")
    parts = dict(zip(song.notes.instrument.tolist(), song.label.tolist(), strict=True))
    assert [parts[program] for program in (73, 71, 32, 48, 128)] == [MELODY, COUNTERMELODY, *[ACCOMPANIMENT] * 3]


def test_excerpts_close_the_gaps_between_their_passages():
    onset = np.arange(1000) / 4
    notes = Notes.in_free_time(onset, onset + 0.2, *np.full((3, 1000), 60))
    for seed in range(20):
        taken, chosen = augment.excerpt(notes, 90, 3, np.random.default_rng(seed))
        assert len(set(chosen)) == 90
        assert np.diff(taken.onset).min() > 0.24
        assert np.diff(taken.onset).max() < 0.51
        np.testing.assert_allclose(taken.end - taken.onset, 0.2)


def test_merging_tracks_pairs_notes_as_a_one_track_file_does():
    rng = np.random.default_rng(0)
    onset = rng.permutation(60) / 8
    notes = Notes.in_free_time(
        onset, onset + rng.integers(1, 20, 60) / 8, rng.integers(60, 64, 60), *np.full((2, 60), 64)
    )
    assert rows(augment.merge_tracks(notes)) == rows(read_notes(write_notes(notes))) != rows(notes)


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_recipes_can_be_overridden_and_refuse_a_slip(path):
    assert read_recipe(path.stem, ["train.steps=7"]).train.steps == 7
    assert read_recipe(path.stem, start="none").start is None
    for slip, cause in [("train.stpes=7", "stpes"), ("train.steps=0", "above 0")]:
        with pytest.raises(ValueError, match=cause):
            read_recipe(path.stem, [slip])


def test_skyline():
    onset, end, pitch = np.array([[0, 0, 1, 2, 2], [2, 1, 2, 3, 3], [72, 60, 64, 62, 90]])
    notes = Notes.in_free_time(onset, end, pitch, pitch, np.array([0, 0, 0, 0, 128]))
    assert skyline(notes).tolist() == [True, False, False, True, False]

import json
import os
import shutil
import subprocess
import sys
from functools import partial

import arrange
import numpy as np
import pytest
import symusic
import torch
from accelerate import Accelerator
from support import CLEAN, ROOT, rows

import midibert
from modeling_midibert import MidiBertConfig
from tokenization import Notes, read_notes
from tokenization.note_scheme import FIRST_VALUE
from tokenization.writing import write_notes
from training import augment
from training.baselines import skyline
from training.finetune import main
from training.loop import train
from training.melody import MelodyTask
from training.melody_labels import ACCOMPANIMENT, COUNTERMELODY, MELODY, read_lakh
from training.metrics import count_hits, f1, f1_interval
from training.recipe import Schedule, read_recipe

TINY = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
SETTINGS = [f"--set=model.{key}={value}" for key, value in TINY.items()] + ["--set=data.notes=256"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Our examples, laid out as the two corpora are. The test rows name no real file, so reading one would fail."""
    folder = tmp_path_factory.mktemp("data")
    piano, band = folder / "pop909", folder / "lakh"
    piano.mkdir()
    band.mkdir()
    song, score = arrange.amazing_grace(), None
    for name, part in [("MELODY", "melody"), ("BRIDGE", "countermelody"), ("PIANO", "accompaniment")]:
        own = arrange.to_score(arrange.Arrangement([note for note in song.notes if note.part == part], 120, (4, 4)))
        own.tracks[0].name = name
        score = own if score is None else (score.tracks.append(own.tracks[0]) or score)
    score.dump_midi(piano / "song.mid")
    np.savetxt(piano / "beat_midi.txt", 0.7 * np.arange(1, 54))
    shutil.copy(ROOT / "examples" / "ode-to-joy.mid", band / "song.mid")
    flute = [track.program for track in symusic.Score(band / "song.mid").tracks].index(73)
    table = f"song.mid,a,train,{flute}\r\nsong.mid,b,validation,{flute}\r\nunseen.mid,c,test,0\r\n"
    for corpus in (piano, band):
        (corpus / "metadata.csv").write_text(f"file_name,group,split,melody_track\r\n{table}", encoding="utf-8-sig")
    return folder


def launch(data, output, *options, steps):
    accelerate = [sys.executable, "-m", "accelerate.commands.launch", *options]
    script = ["training/finetune.py", f"--data={data}", f"--output={output}", f"--set=train.steps={steps}", *SETTINGS]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    exact = ["--set=model.ensemble_dropout=0.0", "--set=train.warmup_steps=2", "--set=train.batch_size=4"]
    done = subprocess.run([*accelerate, *script, *exact], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((output / "log.jsonl").read_text().splitlines()[-1])


def test_the_script_trains_a_model_that_loads(data, tmp_path):
    record = launch(data, tmp_path, "--cpu", "--num_processes=1", steps=80)
    assert min(record["pop909"], record["lakh"]) > 0.7
    assert len(midibert.load(tmp_path / "model")(CLEAN)) == 298
    with pytest.raises(SystemExit):  # Another recipe must not go on from this checkpoint.
        main([f"--data={data}", f"--output={tmp_path}"])


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_as_one_does(data, tmp_path):
    one = launch(data, tmp_path / "one", "--cpu", "--num_processes=1", steps=4)
    two = launch(data, tmp_path / "two", "--multi_gpu", "--num_processes=2", "--main_process_port=29671", steps=4)
    assert two["loss"] == pytest.approx(one["loss"], abs=2e-4)
    weights = [torch.load(tmp_path / name / "checkpoint.pt")["model"] for name in ("one", "two")]
    torch.testing.assert_close(*weights, atol=5e-4, rtol=0)


def test_a_resumed_run_ends_where_an_unbroken_one_does(data, tokenizer, tmp_path):
    task = MelodyTask(data, tokenizer, notes=128)

    def run(folder, stop_at=None):
        def collate(examples):
            if next(calls) == stop_at:
                raise KeyboardInterrupt
            return tokenizer.pad(examples, return_tensors="pt")

        calls = iter(range(99))
        folder.mkdir(exist_ok=True)
        torch.manual_seed(0)
        model = task.model_class(MidiBertConfig(**tokenizer.layout, **TINY, num_labels=3))
        train(model, task, collate, Schedule(steps=6, batch_size=2, save_every=2), folder, Accelerator())
        return model.state_dict(), next(calls)

    broken = partial(run, tmp_path / "broken")
    with pytest.raises(KeyboardInterrupt):
        broken(stop_at=5)
    resumed, steps_run = broken()
    assert steps_run == 2
    torch.testing.assert_close(resumed, run(tmp_path / "unbroken")[0], atol=0, rtol=0)


def test_examples_are_valid_tokens_whose_labels_follow_their_notes(data, tokenizer):
    task = MelodyTask(data, tokenizer, notes=200)
    lead = 0
    for index in range(400):
        example = task.example(index, np.random.default_rng(index))
        ids, tune = example["input_ids"], example["labels"][:, MELODY] == 1
        assert 0 < len(ids) == len(example["labels"]) <= 200
        assert (ids[:, :6] >= FIRST_VALUE).all()
        assert (ids < tokenizer.layout["field_sizes"]).all()
        assert len(set(ids[tune, 1])) <= 1
        lead += tune.any() and (tune.all() or ids[tune, 0].mean() > ids[~tune, 0].mean())
    assert lead > 360  # In these two songs the tune lies on top.


def test_band_tracks_beside_the_lead_are_labelled_by_rule(data):
    [song] = read_lakh(data / "lakh", "train")
    parts = dict(zip(song.notes.instrument.tolist(), song.part.tolist(), strict=True))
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


def test_a_run_can_start_from_a_trained_model(data, tmp_path):
    main([f"--data={data}", f"--output={tmp_path}", "--recipe=melody-merged", "--start=melody", "--set=train.steps=1"])
    assert json.loads((tmp_path / "log.jsonl").read_text())["score"] > 0.9
    assert {weight.dtype for weight in torch.load(tmp_path / "checkpoint.pt")["model"].values()} == {torch.float32}


@pytest.mark.parametrize("name", ["melody", "melody-merged"])
def test_recipes(name):
    recipe = read_recipe(name, ["train.steps=7"])
    assert recipe.train.steps == 7
    shipped = json.loads((ROOT / "hub_cards" / "melody" / "config.json").read_text())
    assert recipe.model.items() <= shipped.items()
    with pytest.raises(ValueError, match="stpes"):
        read_recipe("melody", ["train.stpes=7"])


def test_skyline_and_f1():
    onset, end, pitch = np.array([[0, 0, 1, 2, 2], [2, 1, 2, 3, 3], [72, 60, 64, 62, 90]])
    notes = Notes.in_free_time(onset, end, pitch, pitch, np.array([0, 0, 0, 0, 128]))
    assert skyline(notes).tolist() == [True, False, False, True, False]
    counts = count_hits(skyline(notes), np.array([True, True, True, False, False]))
    assert f1(counts) == pytest.approx(0.4)
    assert f1_interval(np.array([[1, 1, 1], [0, 1, 1]]), ["a", "b"]) == (0, 1)
    assert f1_interval(np.array([[1, 1, 1], [0, 1, 1]]), ["a", "a"]) == (0.5, 0.5)

import json

import numpy as np
import pytest
import symusic
import torch

from training.scoring.generation import generation_scores, loss
from training.scoring.generation.cases import Case, generate
from training.scoring.generation.passage import note_f1
from training.scoring.generation.songs import held_out_songs

PICKUP = 3  # quarter notes


def band_song(seed):
    """A bass, a guitar and a flute play one cycle of four bars ten times, after a bar of three clicks."""
    rng, score = np.random.default_rng(seed), symusic.Score(480)
    score.tempos.append(symusic.Tempo(0, 60))
    score.time_signatures.extend([symusic.TimeSignature(0, PICKUP, 4), symusic.TimeSignature(480 * PICKUP, 4, 4)])
    roots, tune = rng.permutation([0, 5, 7, 2]) + seed % 5, rng.choice([0, 4, 7], 8)
    for program, pitches in {33: 36 + roots, 25: 55 + roots, 73: 72 + roots.repeat(2) + tune}.items():
        score.tracks.append(track := symusic.Track(program=program))
        length = 4 * 1920 // len(pitches)
        for index, pitch in enumerate(np.tile(pitches, 10).tolist()):
            track.notes.append(symusic.Note(480 * PICKUP + index * length, length, pitch, 80))
    score.tracks.append(drums := symusic.Track(is_drum=True))
    drums.notes.append(symusic.Note(0, 60, 37, 80))
    return score


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora") / "lakh"
    folder.mkdir()
    for seed in range(4):
        band_song(seed).dump_midi(folder / f"{seed}.mid")
    (folder / "metadata.csv").write_text("file_name,split\n0.mid,train\n1.mid,validation\n2.mid,test\n3.mid,test\n")
    return folder


@pytest.fixture(scope="module")
def songs(corpus):
    return list(held_out_songs([str(corpus)], "test"))


def test_a_song_begins_with_its_first_bar_of_pitched_notes(songs):
    assert [(song.bar_length, song.bar_count, song.notes.onset[0]) for song in songs] == [(96, 40, 0)] * 2


def test_a_batch_writes_in_each_case_s_own_bars_what_it_would_write_alone(generator, songs):
    def write(cases):
        known = [{"input_ids": case.song.notes.bar < case.bars.start} for case in cases]
        return generate(generator.model, cases, known, do_sample=False, ending=False)

    cases = [Case(songs[0], range(12, 14), 0), Case(songs[1], range(21, 23), 1)]
    for case, take in zip(cases, write(cases), strict=True):
        assert note_f1(take, write([case])[0]) > 0.7  # A delayed song has a silence before its first note.


def test_the_loss_in_chunks_is_that_of_the_whole_piece(generator, songs, monkeypatch):
    monkeypatch.setattr(loss, "_CHUNK_NOTES", 50)
    ids = torch.from_numpy(songs[0].ids)[None]
    whole = generator.model(ids, labels=ids).loss.item()
    assert loss.piece_loss(generator.model, songs[0].ids) == pytest.approx(whole, rel=1e-3)


def test_evaluate_puts_each_figure_beside_its_baselines(run, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(generation_scores, "PIECES", 2)
    tasks = [f"--task={task}" for task in generation_scores.TASKS if task not in ("compose", "chords")]
    assert run("evaluate", "generator", "--data", corpus, *tasks, "-o", "scores")[0] == 0
    stored = json.loads((tmp_path / "scores" / "results.json").read_bytes())
    beside = {(result["task"], result["measure"].removeprefix("band: ")): result["beside"] for result in stored}
    assert beside["continue", "pitched notes of the next 4 bars"] == {"last four bars": 1, "best match": 1}
    assert beside["replace", "pitched notes of 4 bars written again"] == {"last four bars": 1, "best match": 1}
    assert beside["after-8-bars", "of 32 bars, those that repeat an earlier bar"]["real"] == 1
    assert beside["after-the-end", "takes of 30 seconds that lose most of the band"]["last four bars"] == 0
    assert beside["add-bass", "half bars that start on the original's pitch class"]["the band's lowest note"] == 0
    assert beside["next note", "whole pieces"]["adaptive n-grams"] > 0
    assert "| band: pitched notes of the next 4 bars | 2 | F1 " in (tmp_path / "scores" / "results.md").read_text()


def test_an_unknown_task_is_refused_with_the_choices(run, corpus):
    status, _, errors = run("evaluate", "generator", "--data", corpus, "--task", "genre")
    assert status
    assert "choose from continue, " in errors[-1]

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import symusic
from songs import make_song
from support import CASES, CLEAN, EXAMPLES, cases

import midibert
from tokenization import Notes, read_notes
from tokenization.midi.writing import write_notes
from training.data.augment import flatten

BAND = EXAMPLES / "ode-to-joy.mid"
TASKS = ["genre", "emotion", "style", "composer", "rock-artist", "game-genre", "family"]


def best(answer, task):
    return answer[task][0]["label"]


def test_a_named_task_always_ranks_its_labels(run):
    status, lines, _ = run("classify", BAND, CASES / "one-note.mid", "--json", "--task", "style", "--task", "emotion")
    for answer in map(json.loads, lines):
        assert answer.keys() == {"file", "style", "emotion", "skipped", "doubts"}
        assert sorted(row["label"] for row in answer["emotion"]) == ["Q1 happy", "Q2 tense", "Q3 sad", "Q4 calm"]
        scores = [row["score"] for row in answer["style"]]
        assert (len(scores), scores, sum(scores)) == (9, sorted(scores, reverse=True), pytest.approx(1, abs=1e-3))
        assert "style" in answer["doubts"]
    assert (status, len(lines)) == (0, 2)
    assert "no task mood" in run("classify", BAND, "--task", "mood")[2][0]


def test_tasks_that_do_not_apply_are_left_out_with_the_reason(classifier, run):
    notes = read_notes(BAND)
    drums = classifier(notes[notes.instrument == 128])
    assert drums["skipped"]["style"] == drums["skipped"]["emotion"] == "the piece is drums alone"
    band = classifier(BAND)
    assert band["skipped"]["style"] == "the piece is not for solo piano"
    assert sorted([*band.keys() & TASKS, *band["skipped"]]) == sorted(TASKS)
    assert len(band.keys() & {"composer", "rock-artist"}) <= 1
    assert band["skipped"]["family"] == band["skipped"]["game-genre"] == "it answers only when it is asked for"
    assert "  style        left out: the piece is not for solo piano" in run("classify", BAND)[1]


def test_noise_is_an_outlier(classifier):
    rng = np.random.default_rng(0)
    onset = np.sort(rng.uniform(0, 60, 600))
    for instrument in (np.zeros(600, int), rng.integers(128, size=600)):
        noise = Notes.in_free_time(
            onset, onset + rng.uniform(0.05, 2, 600), *rng.integers(1, 128, (2, 600)), instrument
        )
        answer = classifier(noise)
        assert answer["doubts"]["genre"] == "the piece is unlike any music that this task learned from"
        assert answer["genre"][0]["score"] < 0.5
        assert all(best(answer, task) == "other" for task in answer.keys() & TASKS[2:])


def test_our_own_examples_are_by_nobody_that_it_knows(classifier, run):
    for answer in classifier(EXAMPLES, tasks=["style", "rock-artist"]):
        assert best(answer, "style") == best(answer, "rock-artist") == "other"
    assert not any("Q1" in line or "family" in line for line in run("classify", BAND)[1])


def test_a_band_is_read_once(classifier):
    passes = []
    with classifier.model.midibert.embeddings.register_forward_hook(lambda *_: passes.append(1)):
        answer = classifier(BAND)
    assert (len(passes), "emotion" in answer) == (1 + ("composer" in answer), True)


def test_emotion_follows_mode_and_pace_in_flat_scores_and_along_a_piece(classifier, run, tmp_path):
    bright, dark = (read_notes(make_song(1, mood, bars=40)) for mood in ("bright", "dark"))
    bright = replace(bright, onset=bright.onset / 2, end=bright.end / 2)
    answers = classifier([flatten(bright, 80), flatten(dark, 80)], tasks="emotion", batch_size=2)
    assert [best(answer, "emotion") for answer in answers] == ["Q1 happy", "Q3 sad"]

    dark = replace(dark, onset=dark.onset + bright.end.max(), end=dark.end + bright.end.max())
    both = Notes(*(np.concatenate(pair) for pair in zip(vars(bright).values(), vars(dark).values(), strict=True)))
    (tmp_path / "both.mid").write_bytes(write_notes(both))
    line = run("classify", "both.mid", "--task", "emotion", "--timeline", "--json", "--plot")[1][0]
    passages = json.loads(line)["timeline"]["emotion"]
    assert [passages[at]["labels"][0]["label"] for at in (0, -1)] == ["Q1 happy", "Q3 sad"]
    assert [p["start"] for p in passages[1:]] == [p["end"] for p in passages[:-1]]
    assert passages[-1]["end"] == pytest.approx(both.end.max(), abs=0.05)
    assert (tmp_path / "both.png").stat().st_size > 10_000


def test_by_instrument(classifier, run):
    notes = read_notes(BAND)
    answer = classifier(BAND, tasks="genre", by_instrument=True)
    rows = answer["instruments"]["genre"]
    assert sum(row["notes"] for row in rows) == len(notes)
    [drums] = [row for row in rows if row["program"] is None]
    for key, part in {"alone": notes.instrument == 128, "without": notes.instrument != 128}.items():
        assert {"label": best(answer, "genre"), "score": drums[key]} in classifier(notes[part], tasks="genre")["genre"]
    assert any("drums: alone" in line for line in run("classify", BAND, "--by-instrument")[1])


def test_how_a_file_is_saved_changes_no_answer(classifier):
    def scores(path):
        answer = classifier(path, tasks=TASKS)
        return {(task, row["label"]): row["score"] for task in TASKS for row in answer[task]}

    expected = scores(CLEAN)
    for case in cases("same"):
        assert scores(CASES / case["file_name"]) == pytest.approx(expected, abs=1e-3), case


@pytest.mark.parametrize(("name", "task", "least"), [("pianist8", "style", 0.8), ("emopia", "emotion", 0.55)])
def test_held_out_pieces(classifier, corpus, name, task, least):
    rows = [line.split(",") for line in (corpus(name) / "metadata.csv").read_text().splitlines() if ",test,0," in line]
    rows = [row for row in rows if len(row) == 6][::4]
    answers = classifier([corpus(name) / row[0] for row in rows], tasks=task)
    assert np.mean([best(answer, task).startswith(row[1]) for answer, row in zip(answers, rows, strict=True)]) > least


def test_finetuning_on_class_folders(classes, run, tmp_path):
    folder = shutil.copytree(classes, tmp_path / "moods")
    shutil.copy(CASES / "cut-off.mid", folder / "dark")
    status, lines, errors = run("finetune", "moods", "-o", "mine", "--task", "mood")
    assert (status, lines[0], len(errors)) == (0, "Labels: bright, dark, other", 1)
    assert lines[1].startswith("On 24 held-out pieces (5 folds, per piece): macro F1 1.000")
    make_song(999, "dark").dump_midi("new.mid")
    assert best(json.loads(run("classify", "new.mid", "--model", "mine", "--json")[1][0]), "mood") == "dark"
    assert [best(answer, "mood") for answer in midibert.load("mine")(EXAMPLES)] == ["other"] * 3
    assert "macro F1" in (tmp_path / "mine" / "README.md").read_text()
    assert "--force" in run("finetune", "moods", "-o", "mine")[2][-1]
    assert run("export", "mine", "repository")[0] == 0


def test_the_score_is_honest_when_the_labels_mean_nothing(tmp_path):
    for seed, label in enumerate(np.random.default_rng(0).permutation(30) % 2):
        (tmp_path / "in" / str(label)).mkdir(parents=True, exist_ok=True)
        for shift in range(2):  # A version in another key would give its twin's label away.
            make_song(seed).shift_pitch(shift).dump_midi(tmp_path / "in" / str(label) / f"{seed}-{shift}.mid")
    [result] = midibert.finetune(tmp_path / "in", tmp_path / "out")
    assert result.metrics["accuracy"]["value"] < 0.7
    assert midibert.load(tmp_path / "out")(make_song(99))["label"][0]["score"] < 0.7


def test_a_task_named_emotion_may_have_labels_of_its_own(classes, tmp_path):
    [result] = midibert.finetune(classes, tmp_path, task="emotion", other=False)
    assert (result.task, result.labels) == ("emotion", ["bright", "dark"])


def test_finetuning_on_track_names(classes, run):
    status, lines, _ = run("finetune", classes / "bright", "-o", "mine", "--steps", 25)
    assert (status, lines[0]) == (0, "Labels: left hand, tune")
    assert float(lines[1].split("accuracy ")[1].split()[0]) > 0.9
    make_song(999).dump_midi("new.mid")
    assert run("melody", "new.mid", "--model", "mine", "-o", "tune.mid", "--only", "tune", "--plot")[0] == 0
    [track] = symusic.Score("tune.mid").tracks[:1]
    assert track.name == "tune (Tune)"
    assert (
        "no training file has a track named bass"
        in run("finetune", classes, "-o", "other", "--tracks", "tune", "bass")[2][0]
    )


def test_a_class_with_too_few_songs_is_named(classes, run, tmp_path):
    (shutil.copytree(classes, tmp_path / "moods") / "rare").mkdir()
    shutil.copy(CLEAN, tmp_path / "moods" / "rare")
    assert run("finetune", "moods", "-o", "mine")[2] == ["midibert: the label rare needs at least 3 different songs"]

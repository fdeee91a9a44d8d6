import arrange
import numpy as np
import pytest
import symusic
import torch
import transformers
from sklearn.metrics import f1_score
from support import CASES, CLEAN, END, EXAMPLES, RESAVINGS, cases, random_midi, smf

import midibert
from hub_cards import find_model
from tokenization import Notes


def labels(notes):
    return [(note["pitch"], note["label"]) for note in notes]


def is_melody(notes):
    return np.array([note["label"] == "melody" for note in notes])


@pytest.mark.parametrize("case", cases("same", "read"), ids=lambda case: case["file_name"])
def test_cases(melody, case):
    notes = melody(CASES / case["file_name"])
    assert len(notes) == int(case["notes"])
    assert is_melody(notes).any()
    if case["outcome"].startswith("same"):
        assert labels(notes) == labels(melody(CLEAN))


def test_the_tune_of_the_cases_is_found(melody):
    notes = melody(CASES / "melody-track-first.mid")
    assert f1_score(is_melody(notes), [note["track"] == 0 for note in notes]) > 0.9


@pytest.mark.parametrize("title", arrange.ARRANGEMENTS)
def test_the_tune_of_each_example_is_found(melody, title):
    """A flat score in 6/8, a waltz in free time, and a band with unnamed tracks."""
    arrangement = arrange.ARRANGEMENTS[title]()
    path = EXAMPLES / f"{title}.mid"
    assert arrange.to_score(arrangement).dumps_midi() == path.read_bytes()
    written = sorted(arrangement.notes, key=lambda note: (round(note.start * arrange.TICKS), note.pitch, note.length))
    assert f1_score(is_melody(melody(path)), [note.part == "melody" for note in written]) > 0.9


@pytest.mark.parametrize("title", arrange.ARRANGEMENTS)
def test_a_tune_alone_is_all_melody(melody, title):
    arrangement = arrange.ARRANGEMENTS[title]()
    arrangement.notes[:] = [note for note in arrangement.notes if note.part == "melody"]
    assert is_melody(melody(arrange.to_score(arrangement))).all()


@pytest.mark.parametrize(
    ("chord_every", "length", "expected"), [(100, 0.5, "melody"), (100, 1 / 60, "melody"), (4, 0.5, "countermelody")]
)
def test_a_single_line_that_is_mostly_melody_has_no_holes(melody, chord_every, length, expected):
    onset = np.cumsum(np.arange(1, 61) % chord_every != 0) * length
    notes = Notes.in_free_time(onset, onset + length, 60 + np.arange(60) % 12, np.full(60, 80), np.zeros(60, np.int64))
    probabilities = np.where((np.arange(60) < 10)[:, None], [0.2, 0.7, 0.1], [0.9, 0.05, 0.05])
    assert [melody.labels[label] for label in melody.choose(notes, probabilities)] == 10 * [expected] + 50 * ["melody"]


def test_a_note_record(melody):
    [note] = melody(smf(f"8360 904850 8360 4800 {END}"))
    assert 0 < note.pop("score") <= 1
    assert note == {"track": 0, "start": 0.5, "end": 1.0, "pitch": 72, "velocity": 80, "label": "melody"}


def test_drums_accompany(melody):
    assert labels(melody(smf(f"00 992450 10 2400 00 2650 10 2600 {END}"))) == [
        (36, "accompaniment"),
        (38, "accompaniment"),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_how_a_file_is_saved_changes_no_label(melody, seed):
    data = random_midi(seed)
    expected = labels(melody(data))
    assert all(labels(melody(resave(data))) == expected for resave in RESAVINGS)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_lists_of_any_source(melody, batch_size):
    band, waltz = EXAMPLES / "ode-to-joy.mid", CASES / "waltz.mid"
    answers = melody([str(band), CLEAN.read_bytes(), symusic.Score(waltz), CLEAN], batch_size=batch_size)
    assert [labels(answer) for answer in answers] == [labels(melody(path)) for path in (band, CLEAN, waltz, CLEAN)]
    assert melody([]) == []


def test_transformers_knows_the_task(melody):
    pipeline = transformers.pipeline("midi-melody", model=str(find_model("melody")), device="cpu")
    assert pipeline(CLEAN) == melody(CLEAN)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees(melody):
    assert labels(midibert.load("melody", device="cuda")(CLEAN)) == labels(melody(CLEAN))

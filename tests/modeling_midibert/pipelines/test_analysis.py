from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import symusic
from analyses import true_analysis
from arrange import ARRANGEMENTS
from support import CASES, CLEAN, END, EXAMPLES, RESAVINGS, cases, random_midi, smf

import midibert
from tokenization import Notes, read_notes
from tokenization.harmony.chord_symbols import key_name, parse_chord
from training.data import augment
from training.scoring.analysis_scores import beat_f_measure, chord_accuracy, spans_of
from training.tasks.score_arrangements import drift

REPORTS = CASES / "reports"


def check_form(analysis):
    for spans in (analysis["keys"], analysis["chords"]):
        assert all(0 <= span["start"] <= span["end"] for span in spans)
        assert all(a["end"] == b["start"] and a["label"] != b["label"] for a, b in pairwise(spans))
    for chord in analysis["chords"]:
        parse_chord(chord["label"])
    assert (np.diff(analysis["beats"]) > 0).all()
    assert set(analysis["downbeats"]) <= set(analysis["beats"])
    assert bool(analysis["downbeats"]) == bool(analysis["bpm"]) == bool(analysis["metre"])
    assert analysis["key"] in [span["label"] for span in analysis["keys"]] or not (analysis["keys"] or analysis["key"])


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_each_example_is_analysed_as_it_was_arranged(analyze, name):
    found, true = analyze(EXAMPLES / f"{name}.mid"), true_analysis(name)
    assert [found[key] for key in ("key", "metre", "file_bars")] == [true[key] for key in ("key", "metre", "file_bars")]
    assert found["bpm"] == pytest.approx(true["bpm"], rel=0.05)
    for times in ("beats", "downbeats"):
        assert beat_f_measure(np.array(true[times]), found[times]) > 0.9
    assert chord_accuracy(spans_of(true["chords"]), spans_of(found["chords"])) > 0.85


@pytest.mark.parametrize("semitones", [-5, -2, 1, 6])
def test_the_key_moves_with_the_music(analyze, semitones):
    notes = augment.transpose(read_notes(EXAMPLES / "ode-to-joy.mid"), semitones)
    assert analyze(notes)["key"] == key_name((2 + semitones) % 12, minor=False)


def test_a_change_of_key_is_found(analyze):
    notes = read_notes(EXAMPLES / "ode-to-joy.mid")
    rows, later = np.tile(np.arange(len(notes)), 2), np.arange(2 * len(notes)) >= len(notes)
    twice = augment.transpose(notes[rows], 4 * later)
    keys = analyze(replace(twice, onset=twice.onset + 40 * later, end=twice.end + 40 * later))["keys"]
    assert [key["label"] for key in keys] == ["D major", "Gb major"]
    assert keys[1]["start"] == pytest.approx(40, abs=2.5)


@pytest.mark.parametrize("seed", range(3))
def test_beats_are_followed_through_drifting_time(analyze, seed):
    notes = read_notes(EXAMPLES / "ode-to-joy.mid")
    exact, loose = (drift(notes, np.random.default_rng(seed), 0.05, jitter) for jitter in (0, 0.012))
    found = analyze(loose)
    for times, true in (("beats", notes.beat % 1 == 0), ("downbeats", notes.beat == 0)):
        assert beat_f_measure(np.unique(exact.onset[true]), found[times]) > 0.9


@pytest.mark.parametrize("name", ["pickup", "pickup-tune"])
def test_a_pickup_at_tick_0_gets_the_bars_of_its_clean_twin(analyze, name):
    paths = [REPORTS / f"{name}{twin}.mid" for twin in ("", "-clean")]
    (shifted, clean), (early, late) = analyze(paths), (read_notes(path).onset.min() for path in paths)
    assert (shifted["file_bars"], clean["file_bars"]) == (False, True)
    assert shifted["metre"] == clean["metre"]
    assert beat_f_measure(np.array(clean["downbeats"]), np.array(shifted["downbeats"]) + late - early) > 0.9


@pytest.mark.parametrize("quarters", [0.5, 1, 1.5, 2, 2.5, 3])
def test_misplaced_bar_lines_move_and_keep_the_files_tempo(analyze, quarters):
    score = symusic.Score(EXAMPLES / "ode-to-joy.mid")
    clean = analyze(score.dumps_midi())
    for track in score.tracks:
        track.shift_time(round(quarters * score.tpq), inplace=True)
    found = analyze(score.dumps_midi())
    assert (found["file_bars"], found["metre"], found["bpm"]) == (False, "4/4", 108)
    assert found["downbeats"][:17] == pytest.approx(np.array(clean["downbeats"][:17]) + quarters * 60 / 108, abs=0.002)


@pytest.mark.parametrize("case", cases("same", "read"), ids=lambda case: case["file_name"])
def test_cases(analyze, case):
    check_form(found := analyze(CASES / case["file_name"]))
    assert len(found["beats"]) < 3000  # Days of silence are not counted through.
    if case["outcome"].startswith("same"):
        assert [chord["label"] for chord in found["chords"]] == [chord["label"] for chord in analyze(CLEAN)["chords"]]


@pytest.mark.parametrize("seed", range(12))
def test_any_file_gets_a_well_formed_analysis_that_can_be_written(analyze, seed):
    check_form(found := analyze(data := random_midi(seed)))
    assert len(read_notes(midibert.write_analysis(data, found))) == len(read_notes(data))
    assert analyze(RESAVINGS[seed % len(RESAVINGS)](data))["key"] == found["key"]


@pytest.mark.parametrize("seed", range(4))
def test_random_notes_have_no_clear_key_or_pulse(analyze, seed):
    rng = np.random.default_rng(seed)
    onset = np.cumsum(rng.exponential(0.25, 400))
    found = analyze(Notes.in_free_time(onset, onset + 0.3, *rng.integers(40, 90, (2, 400)), np.zeros(400, np.int64)))
    assert (found["key"], found["bpm"], found["metre"], found["keys"], found["beats"]) == (None, None, None, [], [])


def test_drums_alone_have_a_pulse_and_no_harmony(analyze):
    found = analyze(smf("00 992450 8360 2400 00 2650 8360 2600" * 16 + END))
    assert (found["key"], found["chords"], found["bpm"]) == (None, [], 120)


def test_a_long_silence_has_no_chord(analyze):
    notes = read_notes(CLEAN)
    pause = 30 * (notes.onset >= np.median(notes.onset))
    chords = analyze(replace(notes, onset=notes.onset + pause, end=notes.end + pause))["chords"]
    [silence] = [chord["end"] - chord["start"] for chord in chords if chord["label"] == "N"]
    assert silence == pytest.approx(30, abs=2)


def test_a_batch_gives_the_answers_of_single_pieces(analyze):
    paths = sorted(EXAMPLES.glob("*.mid"))
    for batched, single in zip(analyze(paths, batch_size=3), map(analyze, paths), strict=True):
        assert batched["beats"] == pytest.approx(single["beats"], abs=1e-3)
        assert [chord["label"] for chord in batched["chords"]] == [chord["label"] for chord in single["chords"]]


def test_a_model_without_the_heads_is_refused():
    with pytest.raises(ValueError, match="a model for dynamics, not analysis"):
        midibert.load("dynamics", task="midi-analysis")

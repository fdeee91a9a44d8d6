import numpy as np
import pytest
import torch
from support import EXAMPLES

from modeling_midibert.generator.context import GAP, INSTRUMENT, ONSET, PITCH, read_columns
from modeling_midibert.generator.lag_tracking import MAX_LAG
from modeling_midibert.generator.retrieval import MATCH_SIZES, NO_NOTES, Retriever
from modeling_midibert.generator.self_similarity import BY_INTERVAL, BY_PITCH, NoteBag, count_common_notes
from tokenization.notes import Notes
from training.tasks.next_notes import NextNotesTask

FIRST_INSTRUMENT, FIRST_PITCH = MATCH_SIZES[0], MATCH_SIZES[0] + MATCH_SIZES[1] + 3


def columns(piece):
    return read_columns(torch.from_numpy(NextNotesTask.tokenizer.encode(piece))[None], NextNotesTask.config)[
        :, 0
    ].numpy()


def tune(pitches):
    """Eighth notes in 4/4 at 120."""
    onset, count = np.arange(len(pitches)) / 4, len(pitches)
    notes = Notes.in_free_time(onset, onset + 0.25, np.array(pitches), np.full(count, 80), np.zeros(count, np.int64))
    return columns(Notes(**vars(notes) | {"beat": 2 * onset % 4, "metre": np.full((count, 2), 4)}))


def matches(notes, first, stop=None, **others):
    retriever = Retriever(notes[:, :first], **others)
    retriever.add(notes[:, first:stop])
    return retriever.match(notes[:, first:stop], notes[:, first - 1 : first])


@pytest.fixture(scope="module")
def band():
    return columns(EXAMPLES / "ode-to-joy.mid")


def test_common_notes_are_counted_for_every_beat_and_lag(band):
    bag, beats, lags = NoteBag.of(band), range(20, 26), range(24, -6, -1)
    counts = count_common_notes(bag, bag, beats, lags)
    for (row, column), _ in np.ndenumerate(counts[:, 0]):
        here, there = (bag.during(beat, beat + 1) for beat in (beats[row], beats[row] - lags[column]))
        for kind in (BY_PITCH, BY_INTERVAL):
            expected = here.weight @ (here.keys[kind, :, None] == there.keys[kind]).sum(1)
            assert counts[row, kind, column] == pytest.approx(expected)


@pytest.mark.parametrize("mode", ["continuing", "accompanying", "infilling"])
def test_a_passage_gets_the_matches_of_writing_it_note_by_note(band, mode):
    first, stop = band.shape[1] // 2, band.shape[1] // 2 + 150
    resume = int(band[ONSET, stop]) + 1
    others = {
        "given": band[:, ::3] if mode == "accompanying" else NO_NOTES,
        "following": band[:, band[ONSET] >= resume] if mode == "infilling" else NO_NOTES,
        "resume": resume,
    }
    retriever, stepwise = Retriever(band[:, :first], **others), []
    for row in range(first, stop):
        previous, known = band[:, row - 1 : row], np.zeros_like(band[:, :1])
        known[[ONSET, INSTRUMENT], 0] = band[[ONSET, INSTRUMENT], row]
        lookups = retriever.gaps(previous), retriever.instruments(previous, known[ONSET]), retriever.chords(known)
        stepwise.append(np.hstack(lookups)[0])
        retriever.add(band[:, row : row + 1])
    np.testing.assert_allclose(np.array(stepwise, int), matches(band, first, stop, **others), atol=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_theme_is_found_far_back_despite_a_wrong_note(seed):
    rng = np.random.default_rng(seed)
    theme, between = rng.integers(48, 84, 64), rng.integers(48, 84, 2 * MAX_LAG - 128)
    again = theme.copy()
    again[20] += 1
    notes = tune([*theme, *between, *again])
    found = matches(notes, notes.shape[1] - 40)
    assert np.array_equal(found[:, 0], notes[GAP, -40:])
    assert np.array_equal(found[:, FIRST_INSTRUMENT], notes[INSTRUMENT, -40:])
    assert np.array_equal(found[:, FIRST_PITCH], notes[PITCH, -40:])


def test_a_gap_is_matched_with_what_follows_it():
    rng = np.random.default_rng(0)
    theme = rng.integers(48, 84, 96)
    notes = tune([*theme, *rng.integers(48, 84, 32), *theme])
    found = matches(notes, 32, 64, following=notes[:, 64:], resume=int(notes[ONSET, 64]))
    assert np.array_equal(found[:, FIRST_PITCH], notes[PITCH, 32:64])

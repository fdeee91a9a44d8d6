from dataclasses import replace

import numpy as np
import pytest

from tokenization.notes import DRUMS
from training.scoring.generation import measures
from training.scoring.generation.copying import copying_baselines
from training.scoring.generation.discriminator import discriminator_auc, passage_features
from training.scoring.generation.ngrams import ngram_loss
from training.scoring.generation.passage import Passage, bar_f1, note_f1

BAR = 96


def passage(rows):
    """Notes from rows of onset, duration, pitch and instrument."""
    onset, duration, pitch, instrument = np.array(sorted(rows), np.int64).reshape(-1, 4).T
    return Passage(onset, duration, pitch, np.full(len(onset), 80), instrument, BAR, 120.0)


def form(letters, instruments=(0,), seed=0):
    """A bar of random eighths for each letter. Equal letters are equal bars."""
    tunes = {letter: np.random.default_rng([seed, ord(letter)]).integers(40, 90, 8) for letter in letters}
    return passage(
        (BAR * bar + 12 * eighth, 12, pitch, instrument)
        for bar, letter in enumerate(letters)
        for eighth, pitch in enumerate(tunes[letter])
        for instrument in instruments
    )


def test_notes_match_by_twelfth_of_a_beat_pitch_and_program():
    real = passage([(0, 12, 60, 0), (24, 12, 62, 0), (48, 12, 64, 0), (72, 12, 65, 0)])
    written = passage([(0, 40, 60, 0), (23, 12, 62, 0), (48, 12, 64, 1), (74, 12, 65, 0), (72 + BAR, 12, 65, 0)])
    assert note_f1(written, real) == pytest.approx(2 * 2 / 9)
    assert note_f1(passage([]), real) == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_self_similarity_matrix_holds_the_f1_of_each_pair_of_bars(seed):
    notes = passage(np.random.default_rng(seed).integers((0, 1, 60, 0), (4 * BAR, 9, 62, 2), (150, 4)).tolist())
    bars = [notes.during(range(bar, bar + 1)).shifted(-bar) for bar in range(4)]
    np.testing.assert_allclose(bar_f1(notes, 4), [[note_f1(first, second) for second in bars] for first in bars])


def test_the_copying_rules_go_on_with_the_last_bars_and_with_what_followed_them_before():
    bars = range(13, 24)
    rules = copying_baselines(form("xabcdefghabcd"), bars)
    assert note_f1(rules["last four bars"], form("xabcdefghabcd" + "abcdabcdabc").during(bars)) == 1
    assert note_f1(rules["best match"], form("xabcdefghabcd" + "efghabcdefg").during(bars)) == 1


def test_the_best_match_for_a_gap_can_come_after_it():
    song, gap = form("stuvabcdefghijklwxyzabcdefghijkl"), range(8, 12)
    known = song[~np.isin(song.bar, gap)]
    assert note_f1(copying_baselines(known, gap)["best match"], song.during(gap)) == 1


def test_bars_repeat_the_prompt_or_each_other():
    song, bars = form("abcd" + "aeefbghi"), range(4, 12)
    assert measures.repeated_share(song.during(range(4)), song.during(bars), bars) == 3 / 8
    assert measures.repeated_share(song.during(range(4)), passage([]), bars) == 0


@pytest.mark.parametrize(("left", "lost"), [((DRUMS,), True), ((33, DRUMS), True), ((0, 33), False)])
def test_a_band_is_lost_with_over_half_of_its_pitched_instruments(left, lost):
    band, bars = form("abcdefgh", (0, 25, 33, 48, DRUMS)), range(4, 8)
    take = band.during(range(4, 6)).joined([form("abcdefgh", left).during(range(6, 8))])
    assert measures.loses_the_band(band.during(range(4)), take, bars) is lost


def test_a_held_note_keeps_its_instrument_in_the_band():
    assert measures.instruments_by_bar(passage([(0, 2 * BAR, 60, 48)]), range(3)).tolist() == [1, 1, 0]


def test_a_half_bar_starts_with_the_note_that_sounds_or_else_the_next():
    original = passage([(0, 94, 36, 33), (95, 20, 41, 33), (156, 12, 43, 33), (168, 12, 38, 33)])
    assert measures.half_bar_basses(original, range(3)).tolist() == [0, 0, 5, 7, -1, -1]
    assert measures.bass_agreement(passage([(0, 3 * BAR, 48, 33)]), original, range(3)) == 0.5


def test_the_encoder_hears_the_chords_that_are_played_and_no_others(analyze):
    triads = (48, 60, 64, 67), (45, 60, 64, 69), (41, 60, 65, 69), (43, 59, 62, 67)
    notes = passage((24 * beat, 24, pitch, 0) for beat in range(16) for pitch in triads[beat // 4]).shifted(5)
    assert measures.chord_agreement(analyze, notes, range(5, 9), ["C:maj", "A:min", "F:maj", "G:maj"]) == 1
    assert measures.chord_agreement(analyze, notes, range(5, 9), ["C:maj", "A:maj", "D:min", "G:maj"]) == 0.5


def test_the_discriminator_tells_a_drone_from_tunes_and_not_tunes_from_tunes():
    def features(seed, drone=False):
        song, bars = form("abcdefghijklmnop", seed=seed), range(8, 16)
        take = song.during(bars)
        return passage_features(song.during(range(8)), replace(take, pitch=take.pitch * (not drone)), bars)

    real, groups = np.array([features(seed) for seed in range(30)]), [*map(str, range(30))]
    assert discriminator_auc(np.array([features(seed, True) for seed in range(30)]), real, groups)["value"] == 1
    assert 0.3 < discriminator_auc(np.array([features(seed) for seed in range(30, 60)]), real, groups)["value"] < 0.7


def test_adaptive_ngrams_learn_a_repeat_and_not_noise():
    noise = np.random.default_rng(0).integers(2, 258, (2000, 2))
    assert ngram_loss(noise) >= 2 * np.log(256)
    assert ngram_loss(np.tile(noise[:100], (20, 1))) < 1.5

"""What a songwriter hears from the shipped weights."""

import numpy as np
import pytest
from support import EXAMPLES

from modeling_midibert.decoding.chord_planning import draw_key, draw_progression
from modeling_midibert.generator.controls import chord_ids
from tokenization import read_notes

BAND, BAR = EXAMPLES / "ode-to-joy.mid", 240 / 108


def pitched(variation, start=0):
    """Each new note's sixteenth since `start`, its pitch and its program."""
    notes = (note for note in variation["notes"] if note["program"] is not None)
    return {(round((note["start"] - start) / BAR * 16), note["pitch"], note["program"]) for note in notes}


def share_of_the_original(variations):
    notes = read_notes(BAND)
    original = set(zip((notes.onset / BAR * 16).round(), notes.pitch, notes.instrument, strict=True))
    return np.mean([len(new & original) / len(new) for new in map(pitched, variations)])


def test_a_theme_comes_back_in_a_gap_unless_new_material_is_asked_for(generator):
    # These bars change chord. Over the tonic alone, new material would share most notes with the old.
    same, new = (generator(BAND, replace=(7, 8), variations=4, seed=0, novelty=novelty) for novelty in (None, 1))
    assert share_of_the_original(same) > max(0.7, share_of_the_original(new) + 0.2)


def test_asked_chords_outweigh_the_pieces_own(generator):
    triads = [{11, 2, 6}, {7, 11, 2}, {4, 7, 11}, {9, 1, 4}]
    variations = generator(BAND, replace=(9, 12), chords="Bm G Em A", variations=2, seed=0)
    notes = [note for variation in variations for note in pitched(variation, 8 * BAR)]
    assert np.mean([pitch % 12 in triads[sixteenth // 16] for sixteenth, pitch, _ in notes]) > 0.85


def test_music_from_nothing_keeps_its_key_moves_in_harmony_and_closes(generator):
    [written] = generator(genre="pop-piano", key="Eb major", bpm=108, bars=9, seed=0)
    notes = np.array(sorted(pitched(written)))
    in_bars = [notes[notes[:, 0] // 16 == bar, 1] for bar in range(9)]
    assert np.isin((notes[:, 1] - 3) % 12, (0, 2, 4, 5, 7, 9, 11)).mean() > 0.95
    assert len({np.bincount(pitches % 12).argmax() for pitches in in_bars}) >= 3
    assert in_bars[-1].min() % 12 == 3


def test_music_from_nothing_brings_its_theme_back_after_a_bridge(generator):
    def likeness(notes, bar):
        theme, later = ({(at % 64, *rest) for at, *rest in notes if at // 64 == phrase} for phrase in (0, bar // 4))
        return 2 * len(theme & later) / (len(theme) + len(later))

    takes = generator(genre="classical", bpm=108, metre="4/4", bars=16, ending=False, variations=4, seed=0)
    again, bridge, return_ = (np.mean([likeness(pitched(take), bar) for take in takes]) for bar in (4, 8, 12))
    assert min(again, return_) > bridge + 0.25


@pytest.mark.parametrize("seed", range(8))
def test_a_drawn_progression_has_a_bridge_and_begins_on_the_tonic(seed):
    rng = np.random.default_rng(seed)
    chords = draw_progression(key := draw_key(rng), rng)
    tonic, mode = key.split()
    assert chords[0] == f"{tonic}:{mode[:3]}"
    assert chords[:4] == chords[4:8] == chords[12:] != chords[8:12]
    assert all(chord_ids(chord)[0] for chord in chords)


def test_guidance_has_limits(generator):
    with pytest.raises(ValueError, match="from 1 to 20"):
        generator(chords="C", guidance_scale=0.5)

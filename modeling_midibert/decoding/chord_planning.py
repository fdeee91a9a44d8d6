"""Chords that `generate` asks for by itself: a progression for music from nothing, and the final cadence."""

from itertools import cycle

import numpy as np

from ..analysis.analysis_labels import CHORDS, KEYS, PITCH_CLASSES
from ..generator.context import FOUR_BEATS
from ..generator.controls import key_id
from .generation_spec import GenerationSpec

Chords = list[tuple[int, str]]  # each a step, and a label in Harte's syntax

PHRASE_BARS = 4
_MINOR_SHARE = 0.3
# By mode: phrases of four bars, as semitones above the tonic, and which of those roots have minor triads.
_PHRASES = (
    ((0, 7, 9, 5), (0, 9, 5, 7), (0, 5, 0, 7), (0, 4, 5, 7), (0, 9, 2, 7), (0, 5, 9, 7), (0, 2, 5, 0), (0, 7, 5, 7)),
    ((0, 8, 3, 10), (0, 10, 8, 7), (0, 5, 0, 7), (0, 8, 5, 7), (0, 3, 10, 5), (0, 5, 10, 3)),
)
_BRIDGES = (((5, 7, 4, 9), (9, 5, 2, 7), (5, 0, 2, 7), (9, 4, 5, 7)), ((8, 10, 3, 7), (5, 0, 8, 7), (3, 10, 5, 7)))
_MINOR_ROOTS = ((2, 4, 9), (0, 5))


def draw_key(rng: np.random.Generator) -> str:
    """Return a key at random."""
    return KEYS[len(PITCH_CLASSES) * (rng.random() < _MINOR_SHARE) + int(rng.integers(len(PITCH_CLASSES)))]


def draw_progression(key: str, rng: np.random.Generator) -> list[str]:
    """Return a chord for each of 16 bars, in the form A A B A."""
    mode = (key_id(key) - 1) // len(PITCH_CLASSES)
    verse, bridge = (rng.choice(phrases[mode]).tolist() for phrases in (_PHRASES, _BRIDGES))
    return [_triad(key, root) for root in (*verse, *verse, *bridge, *verse)]


def bar_by_bar(progression: list[str], spec: GenerationSpec, last_step: int) -> Chords:
    """Repeat a progression from the start of a piece up to a step."""
    position, length = spec.bars.locate(spec.start)
    return list(zip(range(spec.start - position, last_step, length), cycle(progression), strict=False))


def with_cadence(chords: Chords, key: str, spec: GenerationSpec) -> Chords:
    """End on the tonic, after the dominant in the bar before, or in the second half of a long bar."""
    _, length = spec.bars.locate(spec.last_onset - 1)
    dominant = max(spec.last_onset - (length // 2 if length >= FOUR_BEATS else length), spec.start)
    before = [chord for chord in chords if chord[0] < dominant]
    return [*before, (dominant, _triad(key, 7)), (spec.last_onset, _triad(key, 0))]


def _triad(key: str, root: int) -> str:
    mode, tonic = divmod(key_id(key) - 1, len(PITCH_CLASSES))
    return CHORDS[len(PITCH_CLASSES) * (root in _MINOR_ROOTS[mode]) + (tonic + root) % len(PITCH_CLASSES)]

"""Leanings towards what a piece usually does. Left alone, a small model drifts in pace, touch, key and register."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .chords import Chords
from .configuration_midibert import FIRST_VALUE
from .frame import Frame
from .history import BEAT, DURATION, GAP, INSTRUMENT, LONGEST_GAP, PITCH
from .views import DRUMS

Leaning = NDArray[np.floating[Any]]  # in nats, by id

_GAPS = np.arange(-FIRST_VALUE, LONGEST_GAP + 1).clip(0)
_PITCHES = np.arange(-FIRST_VALUE, 128)
_CLASSES, _ONE_CLASS = _PITCHES % 12, np.eye(12)
_SETTLED = 48  # notes, before which a piece has no habits, and which count as "lately"
_PULL, _FREE = 6.0, 0.15  # how hard a level is restored, once its logarithm is so far off
_KEY, _RARE = 0.7, 0.05  # how hard a pitch class is shunned, below what share
_VARIETY = 2.0  # how hard one is shunned that has lately sounded far more than usual
_REGISTER, _FREE_REGISTER, _NEW_DRUM = 0.4, 2, 3.0  # for a semitone, past so many; for a drum not yet heard
_MOTIF, _MOTIF_NOTES = 0.4, (2, 4)  # for each run of an instrument's last pitches that has come before
_PASSING, _CHROMATIC = 4.0, 7.0  # how hard a note outside an accompaniment's chord is shunned: in the key, and not
_ROOT, _BASS = 1.5, 53  # for the chord's root, below what pitch
_SUNG, _STALE = 1.0, 1.5  # for the melody's pitch class; against each late stroke of the same pitch
_LEGATO = 1.5  # how hard its notes are drawn out to a beat


class Level:
    """The usual and the late mean of something. The usual one is the prompt's, or with none the whole piece's."""

    def __init__(self, given: NDArray[Any]) -> None:
        self.count, self.fixed = len(given), len(given) >= _SETTLED
        self.usual = self.late = given.sum(0) / max(len(given), 1)

    def hear(self, value: Any) -> None:
        """Take in one more."""
        self.count += 1
        self.late = self.late + (value - self.late) / min(self.count, _SETTLED)
        if not self.fixed:
            self.usual = self.usual + (value - self.usual) / self.count

    def leaning(self, values: NDArray[np.int64]) -> Leaning | float:
        """Lean to high values after low ones, and the other way round."""
        short = math.log((self.usual + 0.1) / (self.late + 0.1))
        if self.count < _SETTLED or abs(short) <= _FREE:
            return 0.0
        return _PULL * (short - math.copysign(_FREE, short)) * values / (values + 2 * self.usual + 1)


class Habits:
    """What one piece leans to. It is told values, not ids."""

    def __init__(self, frame: Frame, duration_steps: list[int]) -> None:
        instruments, pitches, gaps, durations = frame.prompt[[INSTRUMENT, PITCH, GAP, DURATION]] - FIRST_VALUE
        self.lengths, pitched = np.array([0] * FIRST_VALUE + duration_steps).clip(max=2 * BEAT), instruments != DRUMS
        self.pace, self.length = (
            Level(gaps[1:].clip(max=2 * BEAT)),
            Level(self.lengths[FIRST_VALUE + durations[pitched]]),
        )
        self.classes = Level(_ONE_CLASS[pitches[pitched] % 12])
        self.registers = {own: _register(own, pitches[instruments == own]) for own in frame.instruments}
        self.chords = Chords.under(frame.melody, frame.ruler) if frame.melody.size else None
        self.tune_at, self.lately = frame.tune_at, np.zeros(len(_PITCHES))
        self.lines: dict[int, tuple[int, ...]] = defaultdict(tuple)
        self.sequels: dict[tuple[int, ...], int] = {}
        for instrument, pitch in zip(instruments.tolist(), pitches.tolist(), strict=True):
            self._remember(instrument, pitch)

    def hear(self, instrument: int, pitch: int, gap: int, duration: int) -> None:
        """Take in a note."""
        self.pace.hear(min(gap, 2 * BEAT))
        self._remember(instrument, pitch)
        self.lately *= 0.5 ** (gap / BEAT)
        if instrument != DRUMS:
            self.lately[FIRST_VALUE + pitch] += 1
            self.length.hear(self.lengths[FIRST_VALUE + duration])
            self.classes.hear(_ONE_CLASS[pitch % 12])

    def gaps(self) -> Leaning | float:
        """Lean to the usual pace."""
        return self.pace.leaning(_GAPS)

    def durations(self, instrument: int) -> Leaning | float:
        """Lean to the usual length, or under a melody to notes that carry it."""
        if instrument == DRUMS:
            return 0.0
        if self.chords:
            return _LEGATO * np.log(self.lengths.clip(1, BEAT) / BEAT)
        return self.length.leaning(self.lengths)

    def pitches(self, instrument: int, onset: int) -> Leaning:
        """Lean to the instrument's register and its motifs, and to the key, but not to one chord of it.

        Under a melody, lean to the chord that it implies.
        """
        leaning, classes = self.registers[instrument].copy(), self.classes
        if instrument != DRUMS and self.chords:
            sung = _SUNG * ((self.tune_at(onset) or 0) % 12 == _CLASSES)
            return leaning + _to_chord(*self.chords.at(onset)) + sung - _STALE * self.lately
        if instrument != DRUMS and classes.count >= _SETTLED:
            worn = np.log(np.maximum(classes.late / (1.3 * classes.usual + 0.03), 1))
            leaning += (_shun_rare(classes.usual) - _VARIETY * worn)[_CLASSES]
        for size in _MOTIF_NOTES:
            if (sequel := self.sequels.get((instrument, *self.lines[instrument][-size:]))) is not None:
                leaning[FIRST_VALUE + sequel] += _MOTIF
        return leaning

    def _remember(self, instrument: int, pitch: int) -> None:
        line = self.lines[instrument]
        for size in _MOTIF_NOTES:
            self.sequels[instrument, *line[-size:]] = pitch
        self.lines[instrument] = (*line, pitch)[-_MOTIF_NOTES[-1] :]


def _to_chord(triad: list[int], scale: NDArray[np.bool_]) -> Leaning:
    classes = np.where(scale, -_PASSING, -_CHROMATIC)
    classes[triad] = 0
    leaning: Leaning = classes[_CLASSES] + _ROOT * ((triad[0] == _CLASSES) & (_PITCHES < _BASS))
    return leaning


def _shun_rare(shares: NDArray[np.float64]) -> Leaning:
    return _KEY * np.log(np.minimum(shares / _RARE + 0.05, 1))


def _register(instrument: int, played: NDArray[np.int64]) -> Leaning:
    if not played.size:
        return np.zeros(len(_PITCHES))
    if instrument == DRUMS:
        return -_NEW_DRUM * ~np.isin(_PITCHES, played)
    return -_REGISTER * (np.maximum(played.min() - _PITCHES, _PITCHES - played.max()) - _FREE_REGISTER).clip(0)

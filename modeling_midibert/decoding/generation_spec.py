"""The fixed limits of a piece to be generated: its bars, its time span, its onset grid and its instruments."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import DRUMS, Ints
from tokenization.vocabulary import FIELD_VALUES, FIRST_VALUE, FREE_TEMPO, STEPS_PER_BEAT, UNKNOWN

from ..generator.conditioning import NO_ENDING, STYLE_NOTES
from ..generator.context import INSTRUMENT, MAX_GAP, METRE, ONSET, PITCH, POSITION, TEMPO, VELOCITY, bar_length
from .instrument_limits import max_chord_size, pitch_range

Mask = NDArray[np.bool_]

ONSET_TOLERANCE = 2  # steps by which a note may be early and still count as on time
# The value of each id.
GAPS, PITCHES, _VELOCITIES = (np.arange(-FIRST_VALUE, count) for count in (MAX_GAP + 1, 128, 128))
# Masks over the steps of a beat.
_STEPS = np.arange(STEPS_PER_BEAT)
_SIXTEENTHS, _TRIPLETS = _STEPS % 6 == 0, _STEPS % 8 == 0
_MIN_STEP_SHARE, _MIN_QUANTISED_SHARE = 0.002, 0.6  # of the known notes
_MIN_NOTES_FOR_CHORD_SIZE = 8
_MIN_AUDIBLE_VELOCITY = 28
_UNDER_A_TUNE, _IN_A_BAND = (0.4, 0.9), (0.6, 1.35)  # velocities, as multiples of the given notes' median


class GridPoint(NamedTuple):
    """A step, and the ids of the position, the metre and the tempo there."""

    step: int
    position_id: int
    metre_id: int
    tempo_id: int


@dataclass(frozen=True)
class BarGrid:
    """The bar position and the tempo at any step, extrapolated from the latest of some known points."""

    points: list[GridPoint]

    @classmethod
    def from_notes(cls, notes: Ints) -> BarGrid:
        """Follow the bars of some notes, (columns, notes)."""
        return cls([*map(GridPoint._make, notes[[ONSET, POSITION, METRE, TEMPO]].T.tolist())])

    @classmethod
    def from_tempo(cls, bpm: float, metre: tuple[int, int]) -> BarGrid:
        """Keep one tempo and metre, with a bar line at step 0."""
        numerator, denominator = metre
        metre_id = FIRST_VALUE + 32 * (denominator.bit_length() - 1) + numerator - 1
        return cls([GridPoint(0, FIRST_VALUE, metre_id, FIRST_VALUE + round(bpm))])

    def locate(self, step: int) -> tuple[int, int]:
        """Return the steps since the bar line, and the length of the bar. Music with no metre counts as 4/4."""
        known_step, position_id, metre_id, _ = self._point(step)
        length = bar_length(metre_id)
        return (max(position_id - FIRST_VALUE, 0) + step - known_step) % length, length

    def ids(self, step: int) -> tuple[int, int, int]:
        """Return the ids of position, metre and tempo."""
        point, (position, _) = self._point(step), self.locate(step)
        has_id = point.tempo_id != UNKNOWN and position < FIELD_VALUES["position"]
        return FIRST_VALUE + position if has_id else UNKNOWN, point.metre_id, point.tempo_id

    def to_steps(self, seconds: float) -> int:
        """Convert a length in seconds to steps, at the last tempo."""
        tempo = self.points[-1].tempo_id - FIRST_VALUE
        return round(seconds * STEPS_PER_BEAT * (tempo if tempo > 0 else FREE_TEMPO) / 60)

    def _point(self, step: int) -> GridPoint:
        return self.points[max(bisect_right(self.points, (step + 1,)) - 1, 0)]


@dataclass(frozen=True)
class GenerationSpec:
    """Times are in steps. Notes are (columns, notes), and there may be none of any kind."""

    prompt: Ints  # the written parts, before `start`
    given: Ints  # the parts that sound alongside
    following: Ints  # the written parts, from `end` on
    bars: BarGrid
    instruments: Sequence[int]  # in ascending order
    all_must_play: bool
    start: int
    end: int  # NO_ENDING for a piece that goes on until it is stopped
    has_ending: bool
    is_lead: bool

    @cached_property
    def own_notes(self) -> Ints:
        """The known notes of the written parts."""
        return np.hstack([self.prompt, self.following])

    @cached_property
    def expected_instruments(self) -> Sequence[int]:
        """The instruments that the network is told of: those that must play, or else those near the span."""
        if self.all_must_play:
            return self.instruments
        near = np.append(self.prompt[INSTRUMENT, -STYLE_NOTES:], self.following[INSTRUMENT, : STYLE_NOTES // 4])
        return list(np.unique(near) - FIRST_VALUE)

    @cached_property
    def onset_grid(self) -> Mask:
        """Which steps of a beat may have an onset: sixteenths, and those of the known notes if they are quantised."""
        position = np.append(self.own_notes[POSITION], self.given[POSITION]) - FIRST_VALUE
        if not position.size:
            return _SIXTEENTHS | _TRIPLETS
        shares = np.bincount(position[position >= 0] % STEPS_PER_BEAT, minlength=STEPS_PER_BEAT) / len(position)
        is_quantised = shares[_SIXTEENTHS | _TRIPLETS].sum() >= _MIN_QUANTISED_SHARE
        grid: Mask = _SIXTEENTHS | (shares >= _MIN_STEP_SHARE * is_quantised)
        return grid

    @cached_property
    def first_onset(self) -> int:
        """The earliest step of the onset grid at which a note may come."""
        steps = range(self.start, NO_ENDING)
        return next(step for step in steps if self.onset_grid[self.bars.locate(step)[0] % STEPS_PER_BEAT])

    @cached_property
    def last_onset(self) -> int:
        """The step of the final chord: with the last given note, or on the bar line about a bar from the end."""
        if self.end == NO_ENDING or not self.has_ending:
            return NO_ENDING
        if self.given.size and self.start <= (given_onset := int(self.given[ONSET, -1])) < self.end:
            return max(given_onset, self.first_onset)
        _, length = self.bars.locate(self.end)
        latest = self.end - min(max(length // 2, STEPS_PER_BEAT), 2 * STEPS_PER_BEAT)
        position, _ = self.bars.locate(latest)
        return max(latest - position, self.first_onset)

    @cached_property
    def pitch_masks(self) -> dict[int, Mask]:
        """The allowed pitch ids of each instrument: its range, widened to cover its known notes."""
        masks = {}
        for instrument in self.instruments:
            low, high = pitch_range(instrument)
            played = self._notes_of(instrument)[PITCH] - FIRST_VALUE
            low, high = played.min(initial=low), played.max(initial=high)
            if instrument == DRUMS and played.size and played.max() < pitch_range(DRUMS)[0]:  # a chip's noise channel
                high = played.max()
            masks[instrument] = (max(low, 0) <= PITCHES) & (high >= PITCHES)
        return masks

    @cached_property
    def max_chord_sizes(self) -> dict[int, int]:
        """The most notes that each instrument may play at one onset: as in its known notes, if they are enough."""
        sizes = {}
        for instrument in self.instruments:
            _, counts = np.unique(self._notes_of(instrument)[ONSET], return_counts=True)
            is_evident = counts.sum() >= _MIN_NOTES_FOR_CHORD_SIZE
            sizes[instrument] = int(counts.max()) if is_evident else max_chord_size(instrument)
        return sizes

    @cached_property
    def velocity_mask(self) -> Mask:
        """The allowed velocity ids: audible or as soft as the known notes, and in balance with given parts.

        The network does not see how loud those are. A tune is accompanied more softly.
        """
        if self.given.size and not self.own_notes.size:
            is_tune = not self.is_lead and len(np.unique(self.given[ONSET])) > 0.9 * self.given.shape[1]
            low, high = _UNDER_A_TUNE if is_tune and np.ptp(self.given[INSTRUMENT]) == 0 else _IN_A_BAND
            median = max(np.median(self.given[VELOCITY]) - FIRST_VALUE, 1)
            return (math.ceil(low * median) <= _VELOCITIES) & (math.ceil(high * median) >= _VELOCITIES)
        return max((self.own_notes[VELOCITY] - FIRST_VALUE).min(initial=_MIN_AUDIBLE_VELOCITY), 1) <= _VELOCITIES

    def _notes_of(self, instrument: int) -> Ints:
        return self.own_notes[:, self.own_notes[INSTRUMENT] == instrument + FIRST_VALUE]

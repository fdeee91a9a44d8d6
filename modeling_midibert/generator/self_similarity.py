"""A piece's self-similarity by beat and lag (a time-lag matrix), from the notes that two passages have in common."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tokenization.notes import DRUMS, Floats, Ints
from tokenization.vocabulary import FIRST_VALUE

from .context import INSTRUMENT, ONSET, PITCH, SIXTEENTHS_PER_BEAT, nearest_sixteenth

Counts = NDArray[np.float32]

BY_PITCH, BY_INTERVAL, TOTAL = range(3)  # the rows of `count_common_notes`
_DRUM_WEIGHT = 0.3  # Drums repeat everywhere, so they tell little about the place in a song.


@dataclass(frozen=True)
class NoteBag:
    """Notes as keys that are equal for the same instrument, sixteenth of the beat, and pitch or melodic interval."""

    keys: Ints  # (2, notes): by pitch, and by interval from the instrument's previous note
    beat: Ints
    weight: Floats

    @classmethod
    def of(cls, notes: Ints) -> Self:
        """Index columns, (columns, notes), that are in order of time."""
        instrument, pitch = notes[INSTRUMENT], notes[PITCH]
        order, interval = instrument.astype(np.uint8).argsort(kind="stable"), np.zeros_like(pitch)
        interval[order[1:]] = np.diff(pitch[order]) * (np.diff(instrument[order]) == 0)
        is_drum = instrument == FIRST_VALUE + DRUMS
        beat, sixteenth = np.divmod(nearest_sixteenth(notes[ONSET]), SIXTEENTHS_PER_BEAT)
        values = np.stack([pitch, 512 + np.where(is_drum, pitch, interval)])
        return cls(instrument << 12 | values << 2 | sixteenth, beat, np.where(is_drum, _DRUM_WEIGHT, 1.0))

    def during(self, first: int, stop: int) -> Self:
        """Return the notes of some beats."""
        rows = slice(*self.beat.searchsorted((first, stop)))
        return type(self)(self.keys[:, rows], self.beat[rows], self.weight[rows])

    def weight_by_beat(self, first: int, stop: int) -> Floats:
        """Return the total weight of each of some beats."""
        notes = self.during(first, stop)
        return np.bincount(notes.beat - first, notes.weight, stop - first).astype(np.float64)


def count_common_notes(queries: NoteBag, sources: NoteBag, beats: range, lags: range) -> Counts:
    """Compare each of `beats` with the beat of `sources` that lies each of `lags`, which descend, before it.

    The result is (beats, 3, lags): the weight of the notes in common by pitch and by interval, and of all notes of
    both. Their F1 is twice the first over the last, also after summing over beats.
    """
    first, stop = beats.start - lags[0], beats.stop - lags[-1]
    queries, sources = queries.during(beats.start, beats.stop), sources.during(first, stop)
    order = queries.keys.argsort(None)
    keys, source_keys = queries.keys.ravel()[order], sources.keys.ravel()
    kind, query = np.divmod(order, max(len(queries.beat), 1))

    # Join on the keys: each source note pairs with a run of the sorted queries.
    run = keys.searchsorted(source_keys)
    size = keys.searchsorted(source_keys, "right") - run
    pair = np.arange(size.sum()) + (run + size - size.cumsum()).repeat(size)

    # Count by pair of beats. Reading the rows as one longer than they were written turns source beats into lags.
    width = stop - first
    row_start = ((kind * len(beats) + queries.beat[query] - beats.start) * width) + kind * len(beats)
    cell = row_start[pair] + np.concatenate([sources.beat - first] * 2).repeat(size)
    weight = np.concatenate([sources.weight] * 2).repeat(size)
    by_lag = np.bincount(cell, weight, 2 * len(beats) * (width + 1)).reshape(2, len(beats), -1)[..., : len(lags)]

    counts = np.empty((len(beats), 3, len(lags)), np.float32)
    counts[:, :TOTAL] = by_lag.swapaxes(0, 1)
    counts[:, TOTAL] = sliding_window_view(sources.weight_by_beat(first, stop), len(lags))
    counts[:, TOTAL] += queries.weight_by_beat(beats.start, beats.stop)[:, None].astype(np.float32)
    return counts

"""The record in which notes travel, and the limits on what is read."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

MAX_BYTES = 16_000_000
MAX_NOTES = 500_000
MAX_PARTS = 127
CHORD_SPREAD = 0.04  # seconds. Onsets this close together are one chord.
DRUMS = 128  # The instrument after the 128 General MIDI programs.


class MidiError(ValueError):
    """A file that cannot be read whole. The message gives the cause in a musician's words."""


def check_note_count(count: int) -> None:
    """Refuse a piece that is past the limit."""
    if count > MAX_NOTES:
        raise MidiError(f"the file has more than {MAX_NOTES:,} notes, which is the limit")


@dataclass(frozen=True)
class Notes:
    """One column per property, one row per note."""

    onset: Floats  # seconds
    end: Floats  # seconds
    pitch: Ints
    velocity: Ints
    instrument: Ints  # General MIDI program, or DRUMS
    track: Ints  # index in `symusic.Score.tracks`; never shown to a model
    part: Ints  # equal for the notes of one player, whatever programs it goes through; see `number_parts`
    beat: Floats  # quarter notes since the bar line
    metre: Ints  # (notes, 2): numerator and denominator; zeros where the file has no bars
    tempo: Floats  # quarter notes per minute

    @classmethod
    def in_free_time(cls, onset: Floats, end: Floats, pitch: Ints, velocity: Ints, instrument: Ints) -> Self:
        """Make notes that have no tracks and no bars."""
        count = len(onset)
        return cls(
            onset,
            end,
            pitch,
            velocity,
            instrument,
            track=np.zeros(count, np.int64),
            part=instrument,
            beat=np.zeros(count),
            metre=np.zeros((count, 2), np.int64),
            tempo=np.full(count, 120.0),
        )

    def listing(self) -> Ints:
        """Return the rows in the order in which answers list notes: by onset, pitch, end, velocity and track."""
        return np.lexsort((self.track, self.velocity, self.end, self.pitch, self.onset))

    def with_numbered_parts(self) -> Self:
        """Return the notes with `part` numbered as the reader numbers it, so that its values carry no label."""
        milliseconds = (np.rint(1000 * seconds).astype(np.int64) for seconds in (self.onset, self.end))
        return replace(self, part=number_parts(self.part, self.instrument, self.pitch, *milliseconds, self.velocity))

    def __len__(self) -> int:
        return len(self.onset)

    def __getitem__(self, rows: Ints | NDArray[np.bool_] | slice) -> Self:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})


def number_parts(group: Ints, instrument: Ints, pitch: Ints, *tie_breakers: Ints) -> Ints:
    """Rank groups of notes by their music alone: by main instrument, mean pitch, then sums of other columns.

    All drums form the last part. Beyond `MAX_PARTS`, the last pitched groups share a number.
    """
    drums = int(group.max()) + 1
    if drums == 1 and instrument.max() < DRUMS:
        return group
    if drums > 2 * MAX_PARTS:
        values, group = np.unique(group, return_inverse=True)
        drums = len(values)
    group = np.where(instrument == DRUMS, drums, group)
    counts = np.bincount(group * (DRUMS + 1) + instrument, minlength=(drums + 1) * (DRUMS + 1)).reshape(drums + 1, -1)
    sizes = counts.sum(1)
    used = sizes.nonzero()[0]
    main_instrument = counts[used].argmax(1)
    keys: list[NDArray[Any]] = [main_instrument]
    if len(set(main_instrument.tolist())) < len(used):
        keys.append(np.bincount(group, pitch)[used] / sizes[used])
        if len(set(keys[1].tolist())) < len(used):
            keys += [np.bincount(group, column)[used] for column in tie_breakers]
    order = np.lexsort(keys[::-1])
    number = np.zeros(drums + 1, np.int64)
    number[used[order]] = np.minimum(np.arange(len(used)), MAX_PARTS - 2)
    number[drums] = min(len(used), MAX_PARTS) - 1
    return number[group]


def find_chords(onset: Floats, pitch: Ints) -> tuple[Ints, Ints]:
    """Group notes into chords. Return the row at which each chord begins, and its top pitch.

    The notes are given in order of onset, or as several such lines one after another.
    """
    first = np.flatnonzero(np.abs(np.diff(onset, prepend=-np.inf)) > CHORD_SPREAD + 1e-5)
    return first, np.maximum.reduceat(pitch, first)


def end_at_next_onset(key: Ints, onset: NDArray[Any], end: NDArray[Any]) -> NDArray[Any]:
    """Return the ends of notes, each no later than the next onset of its key."""
    order = np.lexsort((onset, key))
    again = key[order[1:]] == key[order[:-1]]
    end, first, second = end.copy(), order[:-1][again], order[1:][again]
    end[first] = np.minimum(end[first], onset[second])
    return end

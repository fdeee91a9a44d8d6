"""Notes on the generator's grid of steps, in bars of one length, and the F1 between such passages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tokenization.notes import DRUMS, Floats, Ints, Notes
from tokenization.schemes.beat_scheme import onset_steps
from tokenization.vocabulary import DURATIONS, FIELD_VALUES, FIRST_VALUE, STEPS_PER_BEAT

_COLUMNS = ("onset", "duration", "pitch", "velocity", "instrument")
_STEPS_PER_TWELFTH = STEPS_PER_BEAT // 12


@dataclass(frozen=True)
class Passage:
    """One column per property. Times are in steps, with a bar line at step 0."""

    onset: Ints
    duration: Ints
    pitch: Ints
    velocity: Ints
    instrument: Ints
    bar_length: int
    bpm: float

    @classmethod
    def from_ids(cls, ids: Ints, bar_length: int) -> Self:
        """Read tokens of the `beat` scheme, which may end in padding."""
        ids = ids[ids[:, 0] >= FIRST_VALUE]
        value = dict(zip(FIELD_VALUES, ids.T - FIRST_VALUE, strict=True))
        sound = DURATIONS[value["duration"]], value["pitch"], value["velocity"], value["instrument"]
        return cls(onset_steps(ids), *sound, bar_length, float(np.median(value["tempo"])) if len(ids) else 120.0)

    @classmethod
    def from_records(cls, notes: Sequence[Mapping[str, Any]], bar_length: int, bpm: float) -> Self:
        """Read the generation pipeline's notes, with the first at step 0."""
        start, end, pitch, velocity, program = (
            np.array([DRUMS if note[name] is None else note[name] for note in notes], float)
            for name in ("start", "end", "pitch", "velocity", "program")
        )
        times = np.array([start - start.min(initial=np.inf), end - start]) * (STEPS_PER_BEAT * bpm / 60)
        columns = np.rint([*times, pitch, velocity, program]).astype(np.int64)
        return cls(**dict(zip(_COLUMNS, columns, strict=True)), bar_length=bar_length, bpm=bpm)

    def __len__(self) -> int:
        return len(self.onset)

    def __getitem__(self, rows: Ints | NDArray[np.bool_]) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    @property
    def bar(self) -> Ints:
        """The bar in which each note begins."""
        return self.onset // self.bar_length

    @property
    def pitched(self) -> Self:
        """All notes but the drums."""
        return self[self.instrument != DRUMS]

    def during(self, bars: range) -> Self:
        """Return the notes that begin in some bars."""
        return self[(self.bar >= bars.start) & (self.bar < bars.stop)]

    def shifted(self, bars: int) -> Self:
        """Return the notes so many bars later."""
        return replace(self, onset=self.onset + bars * self.bar_length)

    def joined(self, others: Sequence[Self]) -> Self:
        """Return these notes and then those of other passages."""
        parts = [self, *others]
        columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        return replace(self, **columns)

    def sounding(self, steps: Ints) -> NDArray[np.bool_]:
        """Tell which notes sound at each of some steps: (steps, notes)."""
        return (self.onset <= steps[:, None]) & (steps[:, None] < self.onset + self.duration)

    def seconds(self, steps: Ints) -> Floats:
        """Convert steps to seconds."""
        return steps.astype(np.float64) * (60 / STEPS_PER_BEAT / self.bpm)

    def to_notes(self) -> Notes:
        """Return the notes in seconds, at a steady tempo."""
        onset, end = self.seconds(self.onset), self.seconds(self.onset + self.duration)
        notes = Notes.in_free_time(onset, end, self.pitch, self.velocity.clip(1), self.instrument)
        eighths = 2 * self.bar_length // STEPS_PER_BEAT
        metre = np.tile((eighths, 8) if eighths % 2 else (eighths // 2, 4), (len(self), 1))
        beat = self.onset % self.bar_length / STEPS_PER_BEAT
        return replace(notes, beat=beat, metre=metre, tempo=np.full(len(self), self.bpm))

    def keys(self) -> Ints:
        """Return numbers that are equal for notes with the same twelfth of a beat in the bar, program and pitch."""
        twelfth = (self.onset % self.bar_length + 1) // _STEPS_PER_TWELFTH
        return twelfth << 15 | self.instrument << 7 | self.pitch


def note_f1(estimate: Passage, reference: Passage) -> float:
    """Return the F1 of the notes, which match if they have the same twelfth of a beat, program and pitch."""
    found, true = (np.unique(passage.bar << 32 | passage.keys()) for passage in (estimate, reference))
    return 2 * len(np.intersect1d(found, true, assume_unique=True)) / max(len(found) + len(true), 1)


def count_common_notes(passage: Passage, bars: int) -> tuple[Floats, Floats]:
    """For each pair of the first `bars` bars, count the notes that match and the notes of both: (bars, bars) each."""
    passage = passage.during(range(bars))
    keys, column = np.unique(passage.keys(), return_inverse=True)
    has_note = csr_array((np.ones(len(passage)), (passage.bar, column)), shape=(bars, len(keys))).sign()
    common = (has_note @ has_note.T).toarray()
    return common, common.diagonal()[:, None] + common.diagonal()


def bar_f1(passage: Passage, bars: int) -> Floats:
    """Return the F1 between each pair of the first `bars` bars, a self-similarity matrix."""
    common, total = count_common_notes(passage, bars)
    return 2 * common / total.clip(1)

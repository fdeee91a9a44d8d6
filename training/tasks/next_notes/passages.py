"""Which notes of a piece an example writes, and which it is given."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from modeling_midibert.generator.context import FOUR_BEATS, SIXTEENTH
from modeling_midibert.generator.given_roll import LOOKAHEAD
from tokenization.notes import DRUMS
from tokenization.vocabulary import STEPS_PER_BEAT

from .augmentation import random_bar
from .note_table import Mask, NoteTable

_MIN_NOTES = 24  # of the written parts, and of the given ones
_MAX_STEPS = 512 * STEPS_PER_BEAT  # of a passage
_MAX_GIVEN_NOTES = 4000
_BASSES = range(32, 40)
_GAP_BARS = (1, 2, 2, 4, 4, 4, 4, 8, 8, 16)


@dataclass(frozen=True)
class Passage:
    """The `written` notes from step `first` up to `stop`, with all that the network may know of the rest."""

    written: NoteTable  # the whole piece's notes of the written parts
    given: NoteTable  # those of the parts that sound alongside
    first: int
    stop: int
    gap: range | None = None  # for infilling: the steps that are missing. The written parts go on after them.

    @classmethod
    def up_to(cls, written: NoteTable, given: NoteTable, last_row: int, size: int) -> Self:
        """Take `size` notes that end with a row, or the opening if that is shorter."""
        first = int(written.step[max(last_row - size, 0)]) + (last_row >= size)
        stop = int(written.step[size]) if last_row < size < len(written) else int(written.step[last_row]) + 1
        stop = int(written.step[-1]) + 1 if len(written) <= size else stop
        passage = cls(written, given, first, stop)
        if len(alongside := given.during(first, stop)) > _MAX_GIVEN_NOTES:
            edge = int(alongside.step[-_MAX_GIVEN_NOTES if last_row >= size else _MAX_GIVEN_NOTES])
            passage = replace(passage, first=edge) if last_row >= size else replace(passage, stop=edge)
        return replace(passage, first=max(passage.first, passage.stop - _MAX_STEPS))

    @classmethod
    def infilling(cls, written: NoteTable, given: NoteTable, size: int, rng: Generator) -> Self:
        """Take notes that end in a gap of some bars, with the first note after it."""
        resume = random_bar(written, rng)
        row = min(int(written.step.searchsorted(resume)), len(written) - 1)
        first = cls.up_to(written[: row + 1], given, row, size).first
        gap = range(resume - int(rng.choice(_GAP_BARS)) * FOUR_BEATS, resume)
        return cls(written, given, first, int(written.step[row]) + 1, gap)

    @property
    def rows(self) -> slice:
        """The rows of `written` that are the example's input."""
        first, stop = self.written.step.searchsorted((self.first, self.gap.stop if self.gap else self.stop)).tolist()
        return slice(first, stop + bool(self.gap))

    @property
    def origin(self) -> int:
        """The beat from which the example counts its time."""
        return max(self.first // STEPS_PER_BEAT - 1, 0) * STEPS_PER_BEAT

    @property
    def following(self) -> NoteTable:
        """The written parts' notes after the gap."""
        return self.written.during(self.gap.stop) if self.gap else self.written[:0]

    @property
    def heard(self) -> NoteTable:
        """The given and the following notes that the network sees in their piano roll."""
        notes = self.given + self.following if self.gap else self.given
        return notes.during(self.origin, self.stop + LOOKAHEAD * SIXTEENTH + 2 * FOUR_BEATS)


def split_parts(table: NoteTable, rng: Generator) -> tuple[NoteTable, NoteTable]:
    """Divide a piece into parts to write and parts that are given. One that cannot be divided is all written."""
    instrument, is_lead, choice = table.instrument, table.is_lead, rng.random()
    is_band = np.ptp(instrument) > 0

    def some_instruments(share: float) -> Mask:
        return (rng.random(DRUMS + 1) < share)[instrument]

    if is_lead.any() and choice < (0.2 if is_band else 0.4):
        is_written = is_lead
    elif is_lead.any() and (choice < 0.42 or not is_band):
        is_written = ~is_lead & some_instruments(rng.uniform(0.4, 1.5) if is_band else 1)
        return _if_enough(table, is_written, is_lead)
    elif choice < 0.7 and (is_bass := np.isin(instrument, _BASSES)).any():
        is_written = is_bass
    else:
        is_written = (instrument == rng.choice(instrument)) | some_instruments(rng.uniform(-0.4, 0.5))
    is_given = ~is_written & (some_instruments(0.5) if is_band and rng.random() < 0.3 else True)
    return _if_enough(table, is_written, is_given)


def _if_enough(table: NoteTable, is_written: Mask, is_given: Mask) -> tuple[NoteTable, NoteTable]:
    if min(is_written.sum(), is_given.sum()) < _MIN_NOTES:
        return table, table[:0]
    return table[is_written], table[is_given]

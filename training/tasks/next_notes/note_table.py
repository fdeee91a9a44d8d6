"""A piece in the generator's tokens, with times that stay put when notes are selected or moved."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modeling_midibert.generator.context import FOUR_BEATS
from tokenization.notes import DRUMS, Floats, Ints
from tokenization.schemes.beat_scheme import MetricalNotes, encode_metrical, onset_steps
from tokenization.schemes.note_scheme import gap_ids
from tokenization.vocabulary import DURATIONS, FIELD_VALUES, FIRST_VALUE

Mask = NDArray[np.bool_]

PITCH, INSTRUMENT, DURATION, WAIT, GAP, POSITION, TEMPO = map(
    [*FIELD_VALUES].index, ("pitch", "instrument", "duration", "wait", "gap", "position", "tempo")
)


@dataclass(frozen=True)
class NoteTable:
    """A row for each token, in order."""

    ids: Ints  # (notes, fields). The gaps are filled in by `tokens`.
    step: Ints
    seconds: Floats  # of the onset in the file
    is_lead: Mask
    is_target: Mask  # false for a note that is there only as context

    @classmethod
    def of(cls, metrical: MetricalNotes, seconds: Floats, is_lead: Mask) -> Self:
        """Tokenize notes. The other arguments have a value for each."""
        ids, rows = encode_metrical(metrical)
        return cls(ids, onset_steps(ids), seconds[rows], is_lead[rows], np.ones(len(rows), bool))

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: Ints | Mask | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        """Merge two tables into the tokens' order. A note that doubles another is left out."""
        merged = type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        return merged[np.unique(merged.order_keys, return_index=True)[1]]

    @property
    def order_keys(self) -> Ints:
        """Numbers that ascend with the tokens' order."""
        keys: Ints = self.step << 16 | self.ids[:, INSTRUMENT] << 8 | self.ids[:, PITCH]
        return keys

    @property
    def instrument(self) -> Ints:
        """The General MIDI programs."""
        return self.ids[:, INSTRUMENT] - FIRST_VALUE

    @property
    def is_pitched(self) -> Mask:
        """Which notes are no drums."""
        return self.instrument < DRUMS

    @property
    def end(self) -> Ints:
        """The step at which each note ends."""
        return self.step + DURATIONS[self.ids[:, DURATION] - FIRST_VALUE]

    @property
    def bar_start(self) -> Ints:
        """The step of each note's bar line. Music with no metre counts as 4/4."""
        position = self.ids[:, POSITION] - FIRST_VALUE
        return self.step - np.where(position >= 0, position, self.step % FOUR_BEATS)

    def during(self, first: int, stop: int | None = None) -> Self:
        """Return the notes that begin from one step up to another."""
        return self[self.step.searchsorted(first) : None if stop is None else self.step.searchsorted(stop)]

    def shifted(self, steps: int) -> Self:
        """Move all notes in time."""
        return replace(self, step=self.step + steps)

    def tokens(self, origin: int = 0) -> Ints:
        """Return `input_ids` whose time counts from a step."""
        ids = self.ids.copy()
        ids[:, WAIT], ids[:, GAP] = gap_ids(np.diff(self.step, prepend=origin))
        return ids

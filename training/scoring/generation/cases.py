"""The bars that a generator is asked for, and the call of `generate` that writes several such cases at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from tokenization.schemes.beat_scheme import select_rows
from tokenization.vocabulary import FIELD_VALUES, STEPS_PER_BEAT

from .passage import Passage
from .songs import Song

KnownNotes = Mapping[str, NDArray[np.bool_]]  # the rows of a song for each of `generate`'s arguments that hold ids


@dataclass(frozen=True)
class Case:
    """Some bars to write, in a song or, with an empty one, from nothing."""

    song: Song
    bars: range
    seed: int
    genre: str | None = None

    @classmethod
    def from_nothing(cls, bar_count: int, seed: int, genre: str | None) -> Self:
        """Ask for bars of 4/4."""
        no_ids = np.zeros((0, len(FIELD_VALUES)), np.int64)
        return cls(Song(str(genre), str(seed), b"", no_ids, 4 * STEPS_PER_BEAT), range(bar_count), seed, genre)

    @property
    def prompt(self) -> Passage:
        """The song's notes before the bars."""
        return self.song.notes.during(range(self.bars.start))

    @property
    def real(self) -> Passage:
        """The song's own notes in the bars."""
        return self.song.notes.during(self.bars)


def make_batches(cases: Sequence[Case], size: int) -> list[list[Case]]:
    """Group cases that have as many bars of one length, and about as many notes in them."""
    by_shape: dict[tuple[int, int], list[Case]] = {}
    for case in sorted(cases, key=lambda case: -len(case.real)):
        by_shape.setdefault((len(case.bars), case.song.bar_length), []).append(case)
    return [alike[first : first + size] for alike in by_shape.values() for first in range(0, len(alike), size)]


def generate(model: Any, batch: Sequence[Case], known: Sequence[KnownNotes], **arguments: Any) -> list[Passage]:
    """Write the bars of a batch. It has one span, so each song is delayed until its bars fall there."""
    first, bar_length = batch[0], batch[0].song.bar_length
    start = max(case.bars.start for case in batch)
    delays = [start - case.bars.start for case in batch]
    for name in known[0] if len(first.song.ids) else ():
        pieces = [
            torch.from_numpy(select_rows(case.song.ids, np.flatnonzero(rows[name]), -delay * bar_length))
            for case, rows, delay in zip(batch, known, delays, strict=True)
        ]
        arguments[name] = pad_sequence(
            pieces, batch_first=True, padding_side="left" if name == "input_ids" else "right"
        )
    if not len(first.song.ids):
        arguments |= {"genre": first.genre, "metre": "4/4"}
    span = start * bar_length, (start + len(first.bars)) * bar_length
    written = model.generate(span=span, seed=first.seed, **arguments).cpu().numpy()
    return [
        Passage.from_ids(ids, bar_length).shifted(-delay).during(case.bars)
        for ids, case, delay in zip(written, batch, delays, strict=True)
    ]

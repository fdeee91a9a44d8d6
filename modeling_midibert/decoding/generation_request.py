"""What a call of `generate` asks for, and the limits that follow from it for each piece."""

from dataclasses import dataclass

import numpy as np

from tokenization.notes import Ints
from tokenization.vocabulary import FIRST_VALUE

from ..generator.conditioning import NO_ENDING
from ..generator.context import END, INSTRUMENT, ONSET
from .generation_spec import BarGrid, GenerationSpec

_MAX_OVERLAP = 3  # steps by which the prompt's last note may reach into the continuation


@dataclass(frozen=True)
class Request:
    """`bars` and `band` are for a piece of which no notes are known. A `span` of steps overrides `seconds`."""

    bars: BarGrid
    instruments: list[int] | None
    band: list[int]
    span: tuple[int, int] | None
    has_ending: bool
    is_lead: bool
    seconds: float | None = None

    def spec(self, prompt: Ints, given: Ints, following: Ints) -> GenerationSpec:
        """Work out the limits of a piece from its known notes, each (columns, notes)."""
        known, own = np.hstack([prompt[:, -1:], given, following]), np.append(prompt[INSTRUMENT], following[INSTRUMENT])
        bars = BarGrid.from_notes(known[:, known[ONSET].argsort(kind="stable")]) if known.size else self.bars
        start, end = 0, NO_ENDING
        if prompt.size:
            start = int(max(prompt[ONSET, -1] + 1, prompt[END].max() - _MAX_OVERLAP))
        if given.size:
            end = int(max(given[END].max(), given[ONSET, -1] + 1, start + 1))
        if given.size and not own.size:
            position, length = bars.locate(first_onset := int(given[ONSET, 0]))
            start = first_onset - position
            if 2 * position >= length and start + length < end:  # An upbeat is not accompanied.
                start += length
        if self.span:
            start, end = self.span if own.size else (max(start, self.span[0]), min(end, self.span[1]))
        elif self.seconds is not None:
            end = min(end, start + bars.to_steps(self.seconds))

        instruments = self.instruments or (np.unique(own) - FIRST_VALUE).tolist() or self.band
        all_must_play, has_ending = bool(self.instruments) or not own.size, self.has_ending and not following.size
        return GenerationSpec(
            prompt, given, following, bars, instruments, all_must_play, max(start, 0), end, has_ending, self.is_lead
        )

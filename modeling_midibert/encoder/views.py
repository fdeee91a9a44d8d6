"""The notes behind a batch of ids, and the orders and groups in which the encoder's layers read them."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor

from tokenization.notes import DRUMS
from tokenization.vocabulary import FIRST_VALUE, UNKNOWN

from ..configuration_midibert import MidiBertConfig

MAX_PARTS = DRUMS + 1
PADDING_SEGMENT = -1
MAX_SEGMENTS = 256  # more than any view has


@cache
def constant(values: tuple[int, ...], device: torch.device) -> Tensor:
    """Return integers on a device. They are copied once, since each copy waits for a GPU."""
    return torch.tensor(values, device=device)


@dataclass(frozen=True)
class NoteValues:
    """The values that the ids stand for. Every tensor is (batch, notes), padded on the right."""

    note_mask: Tensor  # False for padding
    onset: Tensor  # centiseconds after the first note
    duration: Tensor  # centiseconds
    pitch: Tensor
    velocity: Tensor
    instrument: Tensor
    part: Tensor
    pitch_known: Tensor  # False where the pitch is masked

    @classmethod
    def from_ids(cls, ids: Tensor, note_mask: Tensor, config: MidiBertConfig, part_ids: Tensor | None = None) -> Self:
        """Decode ids of shape (batch, notes, fields). Without `part_ids`, each instrument is one part.

        A masked pitch, duration or velocity is imputed with its instrument's mean, a masked instrument is a piano,
        and a masked time is zero, so that no derived feature leaks a masked value.
        """
        value = dict(zip(config.field_names, (ids - FIRST_VALUE).clamp(min=0).unbind(-1), strict=True))
        known = dict(zip(config.field_names, (ids != UNKNOWN).unbind(-1), strict=True))
        imputed = ("pitch", "duration", "velocity")
        for name, complete in zip(imputed, torch.stack([known[name].all() for name in imputed]).tolist(), strict=True):
            if not complete:
                value[name] = _impute(value[name], known[name] & note_mask, value["instrument"])
        steps = (value["wait"] * config.steps_per_second + value["gap"]).cumsum(1)
        durations = constant(tuple(config.duration_steps), ids.device)
        return cls(
            note_mask,
            onset=(steps - steps[:, :1]) * 100 // config.steps_per_second,
            duration=durations[value["duration"]] * 100 // config.steps_per_second,
            pitch=value["pitch"],
            velocity=value["velocity"],
            instrument=value["instrument"],
            part=value["instrument"] if part_ids is None else part_ids.clamp(0, MAX_PARTS - 1),
            pitch_known=known["pitch"],
        )


def _impute(values: Tensor, known: Tensor, instrument: Tensor) -> Tensor:
    total, count = (
        values.new_zeros(len(values), DRUMS + 1).scatter_add(1, instrument, column).gather(1, instrument)
        for column in (values * known, known.long())
    )
    return torch.where(known, values, total // count.clamp(min=1))


class View:
    """The notes sorted by segment, and by time within each. Attention never crosses from one segment to another."""

    def __init__(self, notes: NoteValues, segment: Tensor) -> None:
        _, order = segment.masked_fill(~notes.note_mask, MAX_SEGMENTS).sort(dim=1, stable=True)
        batch, length = order.shape
        self.order = (order + length * torch.arange(batch, device=order.device)[:, None]).flatten()
        self.inverse = torch.empty_like(self.order)
        self.inverse[self.order] = torch.arange(batch * length, device=order.device)

        self.segment = self.sort(segment.masked_fill(~notes.note_mask, PADDING_SEGMENT))
        self.onset = self.sort(notes.onset)
        self.duration = self.sort(notes.duration)
        self.pitch = self.sort(notes.pitch)
        self.velocity = self.sort(notes.velocity)
        self.pitch_known = self.sort(notes.pitch_known)

    def sort(self, values: Tensor) -> Tensor:
        """Permute values of shape (batch, notes, ...) from token order into this view's."""
        return values.flatten(0, 1).index_select(0, self.order).view(values.shape)

    def unsort(self, values: Tensor) -> Tensor:
        """Permute them back into token order."""
        return values.flatten(0, 1).index_select(0, self.inverse).view(values.shape)


class PartPooling:
    """Pools notes by part, and broadcasts the result back. Each piece's parts are renumbered from 0."""

    def __init__(self, notes: NoteValues) -> None:
        batch = len(notes.note_mask)
        part = notes.part.masked_fill(~notes.note_mask, MAX_PARTS)  # Padding is a last part.
        used = part.new_zeros(batch, MAX_PARTS + 1).scatter_(1, part, 1)
        parts = int(used.sum(1).max())
        self.shape = (batch, parts)
        offset = parts * torch.arange(batch, device=used.device)[:, None]
        self.index = ((used.cumsum(1) - 1).gather(1, part) + offset).flatten()
        self.counts = self.sum(notes.note_mask[..., None].float())  # (batch, parts, 1)
        self.part_mask = self.counts[..., 0] > 0

    def sum(self, values: Tensor) -> Tensor:
        """Sum (batch, notes, width) to (batch, parts, width)."""
        sums = values.new_zeros(self.shape[0] * self.shape[1], values.shape[-1], dtype=torch.float32)
        return sums.index_add(0, self.index, values.flatten(0, 1).float()).unflatten(0, self.shape)

    def mean(self, values: Tensor) -> Tensor:
        """Average (batch, notes, width) to (batch, parts, width)."""
        return (self.sum(values) / self.counts.clamp(min=1)).to(values.dtype) * self.part_mask[..., None]

    def broadcast(self, values: Tensor) -> Tensor:
        """Give each note its part's row of (batch, parts, width)."""
        return values.flatten(0, 1).index_select(0, self.index).unflatten(0, (self.shape[0], -1))

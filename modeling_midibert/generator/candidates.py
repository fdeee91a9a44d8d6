"""The retrieved candidates for each field of a note, as tensors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from .context import PITCH_IDS, ContextFeatures, cached_tensor
from .lag_tracking import MATCHES
from .retrieval import CHORD_FIELDS, CHORD_SIZES, CHORD_SLOTS

# The numbers of candidates and of features.
PITCH_SIZES = (2 + CHORD_SLOTS - 1) * MATCHES, CHORD_SIZES[1] + (3 + len(CHORD_FIELDS)) * MATCHES + CHORD_SLOTS - 1
NOTE_VALUE_SIZES = MATCHES, 3 * MATCHES


class Candidates(NamedTuple):
    """Ids that a field may copy, and features that tell how far to trust them."""

    ids: Tensor  # (batch, notes, candidates), with 0 for none. The best match's is first.
    features: Tensor  # (batch, notes, features)

    @classmethod
    def unpack(cls, lookup: Tensor, count: int) -> Self:
        """Split a lookup of `Retriever`, (batch, notes, bytes), that begins with `count` ids."""
        return cls(lookup[..., :count].long(), lookup[..., count:] / 255)


@dataclass(frozen=True)
class MatchedChords:
    """What a note's instrument plays at the same point of each match, and which of those notes is due."""

    notes: Tensor  # (batch, notes, matches, slots, fields)
    due_slot: Tensor  # (batch, notes, 1)
    pitches: Candidates

    @classmethod
    def unpack(cls, lookup: Tensor, context: ContextFeatures) -> Self:
        """Read `Retriever.chords`. The candidate pitches are the due one, that one transposed, and all of the chord."""
        ids, features = Candidates.unpack(lookup, CHORD_SIZES[0])
        notes = ids.unflatten(-1, (MATCHES, CHORD_SLOTS, len(CHORD_FIELDS)))
        played = context.notes_on_sixteenth.clamp(max=CHORD_SLOTS - 2)
        one_hot, pair, fields = _constants(lookup.device)
        slots = played[..., None] + pair
        before, due = notes.gather(3, slots[:, :, None, :, None].expand(-1, -1, MATCHES, -1, len(fields))).unbind(3)
        last = context.last_note.index_select(0, fields).permute(1, 2, 0)[:, :, None]
        pitch, pitch_before, last_pitch = due[..., 0], before[..., 0], last[..., 0]
        transposed = (pitch + last_pitch - pitch_before).clamp(0, PITCH_IDS - 1) * (pitch * pitch_before > 0)
        flags = [pitch > 0, pitch == pitch[..., :1], transposed == transposed[..., :1], (before == last).flatten(2)]
        pitches = Candidates(
            torch.cat([pitch, transposed, notes[..., 1:, 0].flatten(2)], -1),
            torch.cat([features, *flags, F.embedding(played, one_hot)], -1),
        )
        return cls(notes, slots[..., 1:], pitches)

    def durations_and_velocities(self, pitch: Tensor) -> tuple[Candidates, Candidates]:
        """Return those of each match's note with the chosen `pitch`, or else of its due note."""
        has_pitch, slot = (self.notes[..., 1:, 0] == pitch[..., None, None]).max(-1)
        slot = torch.where(has_pitch, slot + 1, self.due_slot)
        values = self.notes.gather(3, slot[..., None, None].expand(-1, -1, -1, 1, len(CHORD_FIELDS)))[:, :, :, 0]
        is_valid, agrees = values[..., 0] > 0, values == values[:, :, :1]
        durations, velocities = (
            Candidates(values[..., field], torch.cat([has_pitch, is_valid, agrees[..., field]], -1)) for field in (1, 2)
        )
        return durations, velocities


@cached_tensor
def _constants(device: torch.device) -> tuple[Tensor, ...]:
    fields = torch.tensor(CHORD_FIELDS, device=device)
    return torch.eye(CHORD_SLOTS - 1, device=device), torch.arange(2, device=device), fields

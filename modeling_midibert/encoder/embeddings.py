"""The encoder's input embeddings."""

from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tokenization.notes import DRUMS
from tokenization.vocabulary import FIRST_VALUE

from ..configuration_midibert import DERIVED_FIELDS, DerivedField, MidiBertConfig
from .context_features import CONTEXT_FEATURES, context_features
from .features import BINS, NEIGHBOUR_FEATURES, PIECE_FEATURES
from .views import NoteValues, constant

_FAMILY = 8  # General MIDI groups its programs in eights.


def derive_ids(ids: Tensor, derived: DerivedField) -> Tensor:
    """Turn one field's ids into those of a derived field: from 1 to its size, or 0 where the field is unknown."""
    return ((ids - FIRST_VALUE) // derived.step % derived.size + 1) * (ids >= FIRST_VALUE)


class SummedEmbedding(nn.Embedding):
    """An embedding table that sums the rows of several ids without materialising them."""

    def forward(self, input: Tensor) -> Tensor:
        """Map (batch, notes, ids) to (batch, notes, width)."""
        return F.embedding_bag(input.flatten(0, 1), self.weight, mode="sum").unflatten(0, input.shape[:2])


class ContextProjection(nn.Linear):
    """Starts at zero, so that an encoder that was trained without it can go on training with it."""


class MidiBertEmbeddings(nn.Module):
    """The sum of the embeddings of a note's fields and neighbour features, and projections of its other features."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.columns = [config.field_names.index(name) for name in config.embedded_fields]
        sizes = [config.field_sizes[column] for column in self.columns]
        sizes += [DRUMS // _FAMILY + 1] + [BINS] * (2 * NEIGHBOUR_FEATURES)
        *self.offsets, rows = accumulate(sizes, initial=0)
        self.table = SummedEmbedding(rows, width)
        self.derived = [DERIVED_FIELDS[name] for name in config.traits]
        self.derived_columns = [config.field_names.index(derived.field) for derived in self.derived]
        self.trait_tables = nn.ModuleList(nn.Embedding(derived.size + 1, width) for derived in self.derived)
        self.piece = nn.Linear(PIECE_FEATURES, width)
        self.context = ContextProjection(CONTEXT_FEATURES, width, bias=False) if config.context_features else None
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: Tensor, notes: NoteValues, neighbour_bins: Tensor, piece_features: Tensor) -> Tensor:
        """Return (batch, notes, width)."""
        rows = torch.cat([ids[..., self.columns], notes.instrument[..., None] // _FAMILY, neighbour_bins], -1)
        hidden = self.table(rows + constant(tuple(self.offsets), rows.device))
        for derived, column, table in zip(self.derived, self.derived_columns, self.trait_tables, strict=True):
            hidden = hidden + table(derive_ids(ids[..., column], derived))
        if self.context is not None:
            hidden = hidden + self.context(context_features(notes).to(hidden.dtype))
        return self.norm(hidden + self.piece(piece_features.to(hidden.dtype)))

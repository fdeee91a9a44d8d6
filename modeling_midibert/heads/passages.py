"""Features for whole pieces: histograms and mean hidden states over passages of a few bars."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import prod

import torch
import torch.nn.functional as F
from torch import Tensor

from ..encoder.features import BINS, NEIGHBOUR_FEATURES
from ..encoder.views import NoteValues, constant
from .analysis_histograms import ANALYSIS_HISTOGRAMS, analysis_bins
from .harmony import find_harmony
from .histograms import HISTOGRAMS, MEASURES, histogram_bins

PASSAGE = 64  # notes
# A passage's features, in order: by kind, the size of each section. The encoder's states follow them.
SECTIONS = {
    "histograms": [prod(shape) + 1 for shape in HISTOGRAMS.values()],
    "relations": [BINS] * (2 * NEIGHBOUR_FEATURES),
    "measures": [MEASURES],
    "extent": [2],
}
ANALYSIS_SECTIONS = [prod(shape) + 1 for shape in ANALYSIS_HISTOGRAMS.values()]  # last, with `config.pooled_tasks`
_COUNTED_SECTIONS = [*SECTIONS["histograms"], *SECTIONS["relations"]]
COUNTED = sum(_COUNTED_SECTIONS)  # how many of the features are shares of the notes
FIXED = sum(map(sum, SECTIONS.values()))  # how many need no weights


def passage_features(
    notes: NoteValues, neighbour_bins: Tensor, states: Sequence[Tensor], logits: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """Return each passage's averages, (batch, passages, features), and its number of notes, (batch, passages).

    The extent is the whole piece's, in notes and in time. Each state gives its mean and its mean magnitude. `logits`
    are those of `ANALYSIS_TASKS`, or none.
    """
    note_mask = notes.note_mask.unflatten(1, (-1, PASSAGE)).float()
    counts = note_mask.sum(-1)
    share = note_mask / counts.clamp(min=1)[..., None]

    def average(values: Tensor) -> Tensor:
        return (values.unflatten(1, (-1, PASSAGE)) * share[..., None]).sum(2)

    def histograms(bins: Tensor, sizes: Sequence[int]) -> Tensor:
        *offsets, total = accumulate(sizes, initial=0)
        bins = (bins + constant(tuple(offsets), bins.device)).unflatten(1, (-1, PASSAGE))
        weights = share[..., None].expand_as(bins).flatten(2)
        return share.new_zeros(*counts.shape, total).scatter_add_(2, bins.flatten(2), weights)

    measures, bins = histogram_bins(notes, find_harmony(notes), neighbour_bins)
    shares = histograms(torch.cat([bins, neighbour_bins], -1), _COUNTED_SECTIONS)
    extent = torch.stack([counts.sum(1) / 2000, (notes.onset[:, -1] + 100) / 12_000], -1).log()[:, None]
    normed = (F.layer_norm(state.float(), state.shape[-1:]) for state in states)
    learned = [average(moment) for state in normed for moment in (state, state.abs())]
    if logits:
        learned.append(histograms(analysis_bins(notes, logits), ANALYSIS_SECTIONS).sqrt())
    return torch.cat([shares, average(measures), extent.expand(*counts.shape, -1), *learned], -1), counts

"""Standardise the pooled features of pieces, and weigh each kind of them."""

from collections.abc import Mapping

import torch
from torch import Tensor

from hub_cards.cache import Float16Array
from modeling_midibert.heads.passages import ANALYSIS_SECTIONS, SECTIONS
from modeling_midibert.heads.piece_head import PassagePool
from modeling_midibert.modeling_midibert import MidiBertModel

# Each kind of feature's share of the variance. A piece's extent says more of how a corpus was cut than of its music.
WEIGHTS = {"histograms": 4.0, "relations": 1.0, "measures": 0.5, "extent": 0.0, "trunk": 1.5, "analysis": 1.5}
_TOTAL_VARIANCE = 1000

Sections = Mapping[str, list[int]]  # by kind of feature, in order: the size of each section


def feature_sections(trunk: MidiBertModel) -> Sections:
    """Return the layout of an encoder's passage features."""
    return SECTIONS | {"trunk": [trunk.state_features]} | ({"analysis": ANALYSIS_SECTIONS} if trunk.note_heads else {})


@torch.no_grad()
def pool_features(pool: PassagePool, means: Float16Array) -> Tensor:
    """Return the pool's output for pieces whose passages have these means, (pieces, features)."""
    features = torch.tensor(means).to(pool.gain)[:, None]
    return pool(features, features.new_ones(len(features), 1))


def standardise(pool: PassagePool, means: Float16Array, sections: Sections, weights: Mapping[str, float]) -> None:
    """Set a new pool to uniform attention, and scale each kind of feature to its weight's share of the variance."""
    torch.nn.init.zeros_(pool.attention.weight)
    pooled = pool_features(pool, means)
    pool.centre.copy_(pooled.mean(0))
    weights, std, start = {**WEIGHTS, **weights}, pooled.std(0, correction=0), 0
    for kind, sizes in sections.items():
        target = _TOTAL_VARIANCE * weights[kind] / sum(weights[name] for name in sections) / len(sizes)
        for size in sizes:
            section, start = slice(start, start + size), start + size
            # The section's mean deviation keeps a feature that hardly varies small.
            pool.gain[section] = 1 / (std[section] + 0.3 * std[section].mean() + 1e-3)
            pool.emphasis[section] = (target / ((std[section] * pool.gain[section]).square().sum() + 1)).sqrt()

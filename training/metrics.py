"""Note-level F1, with an interval from resampling whole groups."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import Floats, Ints


def count_hits(predicted: NDArray[np.bool_], true: NDArray[np.bool_]) -> Ints:
    """Count a piece's notes that are rightly found, that are predicted, and that are true."""
    return np.array([(predicted & true).sum(), predicted.sum(), true.sum()])


def f1(counts: Ints | Floats) -> Floats:
    """Return F1 for counts from `count_hits`, or for sums of them, along the last axis."""
    return 2 * counts[..., 0] / np.maximum(counts[..., 1] + counts[..., 2], 1)


def f1_interval(counts: Ints, groups: Sequence[str], draws: int = 2000) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the pooled F1 of pieces, drawing groups and not notes."""
    names, group = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(names), 3))
    np.add.at(totals, group, counts)
    drawn = np.random.default_rng(0).integers(len(names), size=(draws, len(names)))
    low, high = np.quantile(f1(totals[drawn].sum(1)), [0.025, 0.975])
    return float(low), float(high)

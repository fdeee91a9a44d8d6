"""Chou et al.'s six classes of velocity."""

import numpy as np

from modeling_midibert.pipelines.pipeline_dynamics import MARKING_EDGES, VELOCITY_STEP
from tokenization.notes import Floats, Ints

MARKINGS = ("pp", "p", "mp", "mf", "f", "ff")
_LOWEST = np.array(MARKING_EDGES[:-1])  # the lowest velocity of each


def marking(velocity: Ints) -> Ints:
    """Return the index in `MARKINGS` of each velocity."""
    return _LOWEST.searchsorted(velocity, side="right") - 1


def marking_probabilities(probabilities: Floats) -> Floats:
    """Sum the probabilities of `VELOCITY_LABELS` by marking."""
    return np.add.reduceat(probabilities, _LOWEST // VELOCITY_STEP, axis=1)

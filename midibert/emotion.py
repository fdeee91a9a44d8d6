"""The four emotions as a point on a plane."""

from collections.abc import Mapping, Sequence
from typing import Any

CORNERS = {"Q1 happy": (1, 1), "Q2 tense": (-1, 1), "Q3 sad": (-1, -1), "Q4 calm": (1, -1)}


def valence_and_arousal(ranking: Sequence[Mapping[str, Any]]) -> tuple[float, float]:
    """Return both from -1 to 1, for a classifier's answer to `emotion` or for a passage of its timeline."""
    if {answer["label"] for answer in ranking} != CORNERS.keys():
        raise ValueError(f"valence and arousal need the labels {', '.join(CORNERS)}")
    valence, arousal = (sum(answer["score"] * CORNERS[answer["label"]][axis] for answer in ranking) for axis in (0, 1))
    return round(valence, 4), round(arousal, 4)

"""Collect a model's predictions, and score them as a `Measurement`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from hub_cards.results import Measurement
from tokenization.notes import Floats, Ints

from ..metrics import Classification, Dynamics


@dataclass
class Predictions:
    """A model's predictions for some pieces, or for all their notes or windows, beside the true labels."""

    labels: Sequence[str]
    probabilities: list[Floats] = field(default_factory=list)
    choices: list[Ints] = field(default_factory=list)
    truth: list[Ints] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)

    def add(self, probabilities: ArrayLike, truth: ArrayLike, group: str, choices: ArrayLike | None = None) -> None:
        """Add one piece: (items, labels), and one true label or one per item. `choices` default to the argmax."""
        rows = np.atleast_2d(np.asarray(probabilities, dtype=np.float64))
        self.probabilities.append(rows)
        self.choices.append(rows.argmax(1) if choices is None else np.asarray(choices, dtype=np.int64))
        self.truth.append(np.broadcast_to(truth, len(rows)).astype(np.int64))
        self.groups += [group] * len(rows)

    def merged(self, labels: Sequence[str], mapping: Sequence[int]) -> Predictions:
        """Return the predictions over coarser `labels`. `mapping` has the new index of each present label."""
        new = np.array(mapping, np.int64)
        return Predictions(
            labels,
            [rows @ np.eye(len(labels))[new] for rows in self.probabilities],
            [new[choices] for choices in self.choices],
            [new[truth] for truth in self.truth],
            self.groups,
        )

    def score(
        self,
        task: str,
        protocol: str,
        measure: str,
        headline: str = "accuracy",
        beside: Mapping[str, float] | None = None,
    ) -> Measurement:
        """Return the result. `headline` names a metric, or a label whose F1 it is."""
        scores = Classification(keep_in_memory=True, experiment_id=uuid4().hex).compute(
            predictions=list(np.concatenate(self.probabilities).astype(np.float32)),
            references=np.concatenate(self.truth),
            groups=self.groups,
            choices=np.concatenate(self.choices),
        )
        if headline not in scores["metrics"]:
            scores["metrics"]["f1"], headline = scores["f1"][self.labels.index(headline)], "f1"
        scores |= {"labels": list(self.labels), "beside": dict(beside or {})}
        return Measurement(task, protocol, measure, len(self.truth), headline, **scores)


def score_dynamics(
    measure: str,
    predicted: Sequence[ArrayLike],
    played: Sequence[ArrayLike],
    groups: Sequence[str],
    beside: Mapping[str, float] | None = None,
) -> Measurement:
    """Return the result for the velocities of some pieces."""
    metric = Dynamics(keep_in_memory=True, experiment_id=uuid4().hex)
    scores = metric.compute(predictions=predicted, references=played, groups=groups)
    return Measurement("dynamics", "grouped", measure, len(groups), "correlation", **scores, beside=dict(beside or {}))

"""The metrics, as `evaluate` modules that need no network. 95% intervals come from a bootstrap over groups."""

from collections.abc import Iterable
from typing import Any

import evaluate
import numpy as np
from datasets import Features, List, Value
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import roc_auc_score

from hub_cards.results import Estimate
from tokenization.notes import Floats, Ints

_BOOTSTRAP_SAMPLES = 2000
_SCORE_BINS = 200  # for the interval of ROC-AUC
_CONFIDENCE_BINS = 10


class Classification(evaluate.Metric):
    """Accuracy, F1, ROC-AUC and calibration. `predictions` has a probability for each label.

    `choices` are the predicted labels, if not the argmax. A class that no reference has is left out
    of the averages over classes.
    """

    def _info(self) -> evaluate.MetricInfo:
        features = {"predictions": List(Value("float32")), "references": Value("int32"), "groups": Value("string")}
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=Features(features))

    def _compute(
        self,
        predictions: Iterable[ArrayLike],
        references: Iterable[int],
        groups: Iterable[str],
        choices: ArrayLike | None = None,
    ) -> dict[str, Any]:
        probabilities, truth = np.array(list(predictions)), np.array(list(references))
        chosen = probabilities.argmax(1) if choices is None else np.asarray(choices)
        group, samples = _bootstrap(groups)
        labels = probabilities.shape[1]
        by_group = np.zeros((samples.shape[1], labels, labels))
        np.add.at(by_group, (group, truth, chosen), 1)
        confusion = by_group.sum(0)
        counts = np.stack([by_group.diagonal(axis1=1, axis2=2), by_group.sum(2), by_group.sum(1)], 1)
        figures, resampled = _from_counts(counts.sum(0)), _from_counts(np.tensordot(samples, counts, 1))
        result = {name: _figure(figures[name], resampled[name]) for name in figures if name != "f1"}
        result["ece"] = {"value": calibration_error(probabilities[np.arange(len(truth)), chosen], chosen == truth)}
        if len(present := np.unique(truth)) > 1:
            areas = [roc_auc_score(truth == label, probabilities[:, label]) for label in present]
            resampled_areas = [
                _bootstrap_auc(truth == label, probabilities[:, label], group, samples) for label in present
            ]
            result["roc_auc"] = _figure(np.mean(areas), np.ma.masked_invalid(resampled_areas).mean(0).filled(np.nan))
        per_class = [_figure(figures["f1"][label], resampled["f1"][:, label]) for label in range(labels)]
        return {"metrics": result, "f1": per_class, "confusion": confusion.astype(int).tolist()}


class Dynamics(evaluate.Metric):
    """Per piece, the correlation of predicted with played velocities and the ratio of their spreads, averaged."""

    def _info(self) -> evaluate.MetricInfo:
        features = {
            "predictions": List(Value("float32")),
            "references": List(Value("float32")),
            "groups": Value("string"),
        }
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=Features(features))

    def _compute(
        self, predictions: Iterable[ArrayLike], references: Iterable[ArrayLike], groups: Iterable[str]
    ) -> dict[str, Any]:
        pairs = [np.array(pair) for pair in zip(predictions, references, strict=True)]
        values = {
            "correlation": [np.corrcoef(pair)[0, 1] if pair[0].std() else 0 for pair in pairs],
            "spread": [pair[0].std() / pair[1].std() for pair in pairs],
        }
        return {"metrics": {name: mean_by_group(np.array(by_piece), groups) for name, by_piece in values.items()}}


def mean_by_group(values: Floats, groups: Iterable[str]) -> Estimate:
    """Return the mean of `values` with its interval."""
    group, samples = _bootstrap(groups)
    return _figure(values.mean(), samples @ np.bincount(group, values) / (samples @ np.bincount(group)))


def _bootstrap(groups: Iterable[str]) -> tuple[Ints, Floats]:
    """Return each item's group, and how often each bootstrap sample holds each group: (samples, groups)."""
    names, group = np.unique(list(groups), return_inverse=True)
    uniform = np.full(len(names), 1 / len(names))
    return group, np.random.default_rng(0).multinomial(len(names), uniform, _BOOTSTRAP_SAMPLES).astype(np.float64)


def _figure(value: float | Floats, resampled: Floats) -> Estimate:
    if np.isnan(value):
        return {}
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return {"value": round(float(value), 4), "low": round(float(low), 4), "high": round(float(high), 4)}


def _from_counts(counts: Floats) -> dict[str, Floats]:
    """Score (..., 3, labels): each label's true positives, support and predictions."""
    correct, support, predicted = np.moveaxis(counts, -2, 0)
    support_or_nan = np.where(support > 0, support, np.nan)
    f1 = 2 * correct / (support_or_nan + predicted)
    return {
        "accuracy": correct.sum(-1) / support.sum(-1),
        "balanced_accuracy": np.nanmean(correct / support_or_nan, -1),
        "macro_f1": np.nanmean(f1, -1),
        "weighted_f1": np.nansum(f1 * support, -1) / support.sum(-1),
        "f1": f1,
    }


def _bootstrap_auc(positive: NDArray[np.bool_], scores: Floats, group: Ints, samples: Floats) -> Floats:
    """Return ROC-AUC for each bootstrap sample, from each group's histograms of scores."""
    rank = np.unique(np.quantile(scores, np.linspace(0, 1, _SCORE_BINS))).searchsorted(scores).clip(max=_SCORE_BINS - 1)
    histograms = np.zeros((2, samples.shape[1], _SCORE_BINS))
    np.add.at(histograms, (positive.astype(int), group, rank), 1)
    negatives, positives = samples @ histograms
    pairs = positives.sum(1) * negatives.sum(1)
    return (positives * (negatives.cumsum(1) - negatives / 2)).sum(1) / np.where(pairs > 0, pairs, np.nan)


def calibration_error(confidence: Floats, correct: NDArray[np.bool_]) -> float:
    """Return the expected calibration error."""
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    return round(float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct)), 4)

"""The metrics, as `evaluate` modules that need no network. Intervals come from resampling whole groups."""

from typing import Any

import evaluate
import numpy as np
from datasets import Features, List, Value
from sklearn.metrics import roc_auc_score

from tokenization.notes import Floats, Ints

_DRAWS = 2000
_SCORE_BINS = 200  # for the interval of ROC-AUC
_CONFIDENCE_BINS = 10


class Classification(evaluate.Metric):
    """Accuracy, F1, ROC-AUC and calibration. `predictions` has a probability for each label.

    `choices` are the labels that were answered, if not the likeliest. A class that no reference has is left out
    of the averages over classes.
    """

    def _info(self) -> evaluate.MetricInfo:
        features = {"predictions": List(Value("float32")), "references": Value("int32"), "groups": Value("string")}
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=Features(features))

    def _compute(self, predictions: Any, references: Any, groups: Any, choices: Any = None) -> dict[str, Any]:
        chances, truth = np.array(list(predictions)), np.array(list(references))
        chosen = chances.argmax(1) if choices is None else np.asarray(choices)
        group, draws = _resample(groups)
        labels = chances.shape[1]
        by_group = np.zeros((draws.shape[1], labels, labels))
        np.add.at(by_group, (group, truth, chosen), 1)
        confusion = by_group.sum(0)
        counts = np.stack([by_group.diagonal(axis1=1, axis2=2), by_group.sum(2), by_group.sum(1)], 1)
        figures, drawn = _from_counts(counts.sum(0)), _from_counts(np.tensordot(draws, counts, 1))
        result = {name: _figure(figures[name], drawn[name]) for name in figures if name != "f1"}
        result["ece"] = {"value": _calibration_error(chances[np.arange(len(truth)), chosen], chosen == truth)}
        if len(present := np.unique(truth)) > 1:
            areas = [roc_auc_score(truth == label, chances[:, label]) for label in present]
            drawn_areas = [_drawn_area(truth == label, chances[:, label], group, draws) for label in present]
            result["roc_auc"] = _figure(np.mean(areas), np.ma.masked_invalid(drawn_areas).mean(0).filled(np.nan))
        per_class = [_figure(figures["f1"][label], drawn["f1"][:, label]) for label in range(labels)]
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

    def _compute(self, predictions: Any, references: Any, groups: Any) -> dict[str, Any]:
        pairs = [np.array(pair) for pair in zip(predictions, references, strict=True)]
        values = {
            "correlation": [np.corrcoef(pair)[0, 1] if pair[0].std() else 0 for pair in pairs],
            "spread": [pair[0].std() / pair[1].std() for pair in pairs],
        }
        return {"metrics": {name: mean_by_group(np.array(own), groups) for name, own in values.items()}}


def mean_by_group(values: Floats, groups: Any) -> dict[str, float]:
    """Return the mean of `values` with its interval."""
    group, draws = _resample(groups)
    return _figure(values.mean(), draws @ np.bincount(group, values) / (draws @ np.bincount(group)))


def _resample(groups: Any) -> tuple[Any, Any]:
    """Return each item's group, and how often each of `_DRAWS` samples holds each group."""
    names, group = np.unique(list(groups), return_inverse=True)
    return group, np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _DRAWS) * 1.0


def _figure(value: Any, drawn: Any) -> dict[str, float]:
    if np.isnan(value):
        return {}
    low, high = np.nanquantile(drawn, [0.025, 0.975])
    return {"value": round(float(value), 4), "low": round(float(low), 4), "high": round(float(high), 4)}


def _from_counts(counts: Floats) -> dict[str, Floats]:
    """Score (..., 3, labels): how many of each label are right, are true and are answered."""
    right, true, answered = np.moveaxis(counts, -2, 0)
    true_or_none = np.where(true > 0, true, np.nan)
    f1 = 2 * right / (true_or_none + answered)
    return {
        "accuracy": right.sum(-1) / true.sum(-1),
        "balanced_accuracy": np.nanmean(right / true_or_none, -1),
        "macro_f1": np.nanmean(f1, -1),
        "weighted_f1": np.nansum(f1 * true, -1) / true.sum(-1),
        "f1": f1,
    }


def _drawn_area(true: Any, scores: Floats, group: Ints, draws: Floats) -> Floats:
    """Return ROC-AUC for each draw, from each group's histograms of scores."""
    rank = np.unique(np.quantile(scores, np.linspace(0, 1, _SCORE_BINS))).searchsorted(scores).clip(max=_SCORE_BINS - 1)
    histograms = np.zeros((2, draws.shape[1], _SCORE_BINS))
    np.add.at(histograms, (true.astype(int), group, rank), 1)
    others, own = draws @ histograms
    pairs = own.sum(1) * others.sum(1)
    return (own * (others.cumsum(1) - others / 2)).sum(1) / np.where(pairs > 0, pairs, np.nan)


def _calibration_error(confidence: Floats, right: Any) -> float:
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    return round(float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right)), 4)

"""Measurements as they are stored, and the tables that cards and the results page make of them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .markdown import table

RESULTS = "results.json"
METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "f1": "F1",
    "correlation": "correlation",
    "ece": "calibration error",
    "first": "ranked first",
    "mean": "mean",
    "share": "share",
    "roc_auc": "ROC-AUC",
    "loss": "nats per note",
    "catchiness": "mean catchiness",
}
_COLUMNS = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "roc_auc": "ROC-AUC",
    "ece": "ECE",
    "spread": "Spread",
}

Estimate = dict[str, float]  # `value`, and its 95% interval from `low` to `high`


@dataclass(frozen=True)
class Measurement:
    """One measurement. `protocol` is "grouped" or "paper", and `headline` names the metric that counts."""

    task: str
    protocol: str
    measure: str
    pieces: int
    headline: str
    metrics: dict[str, Estimate]
    labels: list[str] = field(default_factory=list)
    f1: list[Estimate] = field(default_factory=list)  # by label
    confusion: list[list[int]] = field(default_factory=list)  # a row for each true label
    beside: dict[str, float] = field(default_factory=dict)  # the headline metric of papers and baselines


def dump_results(results: Sequence[Measurement]) -> str:
    """Return the text of `results.json`, with a line for each result."""
    return "[\n" + ",\n".join(json.dumps(asdict(result)) for result in results) + "\n]\n"


def read_results(path: Path) -> list[Measurement]:
    """Read a `results.json`."""
    return [Measurement(**result) for result in json.loads(path.read_bytes())]


def headline(result: Measurement) -> str:
    """Return the figure that counts, with its name and its interval."""
    figure = result.metrics[result.headline]
    interval = f" ({figure['low']:.3f}-{figure['high']:.3f})" if "low" in figure else ""
    return f"{METRIC_NAMES[result.headline]} {_value(figure)}{interval}"


def beside(result: Measurement) -> str:
    """Return the figures that a result is compared with."""
    return ", ".join(f"{name} {value:.3f}" for name, value in result.beside.items())


def results_table(results: Sequence[Measurement], detailed: bool = True) -> str:
    """Return a Markdown table with a row for each result."""
    metrics = [name for name in _COLUMNS if detailed and any(name in result.metrics for result in results)]
    header = ["Task", "Protocol", "Measure", "Pieces", "Result (95% interval)", *(_COLUMNS[name] for name in metrics)]
    rows = [
        [
            r.task,
            r.protocol,
            r.measure,
            f"{r.pieces:,}",
            headline(r),
            *(_value(r.metrics.get(name)) for name in metrics),
        ]
        for r in results
    ]
    if any(result.beside for result in results):
        header.append("Beside")
        for row, result in zip(rows, results, strict=True):
            row.append(beside(result))
    return table(header, rows)


def classes_table(results: Sequence[Measurement]) -> str:
    """Return a Markdown table of each label's F1, in the first result of each task that has labels."""
    firsts = {result.task: result for result in reversed(results) if result.labels}
    rows = [
        [task, ", ".join(f"{label} {_value(f1)}" for label, f1 in zip(result.labels, result.f1, strict=True) if f1)]
        for task, result in reversed(firsts.items())
    ]
    return table(["Task", "F1 by class, in the task's first row"], rows) if rows else ""


def _value(figure: Estimate | None) -> str:
    return f"{figure['value']:.3f}" if figure else ""

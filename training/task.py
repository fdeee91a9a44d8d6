"""What the training loop needs to know about a task."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.random import Generator
from transformers import PreTrainedModel


class Task(Protocol):
    """A task is data: its labels, its head, its examples and its metric."""

    labels: Sequence[str]
    model_class: type[PreTrainedModel]

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Return training example `index`, tokenized and augmented. All chance must come from `rng`."""
        ...

    def validate(self, model: PreTrainedModel) -> dict[str, float]:
        """Measure a model on the validation split. Higher is better, and "score" sums it up."""
        ...

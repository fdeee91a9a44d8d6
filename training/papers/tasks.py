"""The papers' tasks, on fixed windows without augmentation, shuffled each epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from numpy.random import Generator
from torch import Tensor
from transformers import PreTrainedModel

from modeling_midibert.papers.configuration_papers import MidiBertPaperConfig
from modeling_midibert.papers.modeling_papers import (
    MidiBertPaperForCausalLM,
    MidiBertPaperForMaskedLM,
    MidiBertPaperForSequenceClassification,
    MidiBertPaperForTokenClassification,
)
from tokenization.notes import Ints
from tokenization.tokenization_midibert import MidiBertTokenizer
from tokenization.vocabulary import NO_LABEL

from ..data.sources import Sources
from ..task import MetricSums, Task
from .windows import NOTE_LABELS, PaperDataConfig, Window

_SELECTED, _MASKED, _RANDOM = 0.15, 0.8, 0.1
_EVALUATION_BATCH = 8  # windows


class WindowsTask(Task):
    """Its arguments are those of a `PaperDataConfig`. The scheme and the window's length are the model's."""

    def __init__(self, sources: Sources, **settings: Any) -> None:
        try:
            self.sources, self.data = sources, PaperDataConfig(**settings)
        except TypeError as error:
            raise ValueError(f"the recipe's [data] does not fit its task: {error}") from None
        self.labels = self.data.labels(sources)

    def adopt(self, config: MidiBertPaperConfig) -> None:
        """Cut the windows, and record in the configuration what the model learns from."""
        self.config, self.tokenizer = config, MidiBertTokenizer(scheme=config.scheme, track_order=config.track_order)
        config.study, config.task = asdict(self.data), self.data.target or config.task
        config.pipeline_task = "midi-dynamics" if self.data.target == "velocity" else None
        self.windows = self.data.windows(
            self.sources, self.tokenizer, config.window, config.label_names() if self.labels else ()
        )
        self.examples, self.validation = len(self.windows["train"]), batched(self.windows["validation"])

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Return the next window of the epoch."""
        epoch, position = divmod(index, self.examples)
        return self.inputs(self.windows["train"][_shuffled(epoch, self.examples)[position]], rng)

    def inputs(self, window: Window, rng: Generator) -> dict[str, Any]:
        """Return the model's arguments for a window."""
        return {"input_ids": window.ids.astype(np.int64), "labels": window.labels}

    @torch.no_grad()
    def run(self, model: PreTrainedModel, windows: Sequence[Window]) -> tuple[Any, Tensor]:
        """Return the model's output for some windows, and their labels. Any masking is the same on every call."""
        rng = np.random.default_rng(0)
        batch = send_to_device(self.collate([self.inputs(window, rng) for window in windows]), model.device)
        return model(**batch), batch["labels"]

    def measure(self, model: PreTrainedModel, item: Sequence[Window]) -> MetricSums:
        """Return the accuracy and the loss."""
        output, labels = self.run(model, item)
        targets = int((labels >= 0).sum())
        return {
            "accuracy": (int((self.predictions(output.logits) == labels).sum()), targets),
            "held_out_loss": (float(output.loss) * targets, targets),
        }

    def predictions(self, logits: Tensor) -> Tensor:
        """Return the argmax, aligned with the labels."""
        return logits.argmax(-1)

    def score(self, metrics: Mapping[str, float]) -> float:
        """Judge a classifier by its accuracy, and any other model by its loss."""
        return float(metrics["accuracy"] if self.labels else -metrics["held_out_loss"])


class WindowLabelsTask(WindowsTask):
    """Label each note, or each window with its piece's class."""

    def __init__(self, sources: Sources, **settings: Any) -> None:
        super().__init__(sources, **settings)
        if not self.labels:
            raise ValueError("the recipe's [data] needs a target")
        by_note = self.data.target in NOTE_LABELS
        self.model_class = MidiBertPaperForTokenClassification if by_note else MidiBertPaperForSequenceClassification

    def adopt(self, config: MidiBertPaperConfig) -> None:
        """Refuse tokens that hold the answer."""
        if self.data.target == "velocity" and not config.scheme.endswith("score"):
            raise ValueError(f"{config.scheme} tokens hold the velocities; predict them from a score")
        super().adopt(config)


class MaskedTokensTask(WindowsTask):
    """Masked language modelling: 15% of the tokens are selected, of which 80% are masked and 10% randomised."""

    model_class = MidiBertPaperForMaskedLM

    def inputs(self, window: Window, rng: Generator) -> dict[str, Any]:
        """Mask whole tokens, with all their fields."""
        if not self.config.mask_ids:
            raise ValueError(f"{self.config.scheme} tokens have no mask")
        ids, draw = window.ids.astype(np.int64), rng.random(len(window.ids)) / _SELECTED
        labels = ids.copy()
        labels[draw >= 1] = NO_LABEL
        ids[draw < _MASKED] = self.config.mask_ids
        swapped = (draw >= _MASKED) & (draw < _MASKED + _RANDOM)
        ids[swapped] = rng.integers(self.config.pad_ids, size=ids[swapped].shape)
        return {"input_ids": ids, "labels": labels}


class NextTokensTask(WindowsTask):
    """Causal language modelling."""

    model_class = MidiBertPaperForCausalLM

    def inputs(self, window: Window, rng: Generator) -> dict[str, Any]:
        """Make every token but the first a target."""
        return {
            "input_ids": window.ids.astype(np.int64),
            "labels": np.concatenate([[NO_LABEL], window.ids[1:]], dtype=np.int64),
        }

    def predictions(self, logits: Tensor) -> Tensor:
        """Shift each prediction to the token that it predicts."""
        return logits.argmax(-1).roll(1, 1)


def batched(windows: Sequence[Window]) -> list[Sequence[Window]]:
    """Group windows for measuring."""
    return [windows[at : at + _EVALUATION_BATCH] for at in range(0, len(windows), _EVALUATION_BATCH)]


@lru_cache(2)
def _shuffled(epoch: int, count: int) -> Ints:
    return np.random.default_rng(epoch).permutation(count)

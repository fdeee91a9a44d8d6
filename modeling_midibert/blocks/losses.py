"""Losses and output activations, for notes and for whole pieces."""

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedConfig

from tokenization.vocabulary import NO_LABEL

REGRESSION, MULTI_LABEL = "regression", "multi_label_classification"  # values of `config.problem_type`


def is_single_label(config: PreTrainedConfig) -> bool:
    """Tell whether a model chooses one of several labels, and is no regression or multi-label classifier."""
    return config.num_labels != 1 and config.problem_type not in (REGRESSION, MULTI_LABEL)


def output_scores(config: PreTrainedConfig, logits: Tensor) -> Tensor:
    """Apply the activation that fits `config.problem_type`: softmax, sigmoid, or none for regression."""
    if is_single_label(config):
        return logits.float().softmax(-1)
    return logits.float().sigmoid() if config.problem_type == MULTI_LABEL else logits.float()


def sequence_loss(config: PreTrainedConfig, logits: Tensor, labels: Tensor) -> Tensor:
    """Return the loss that `config.problem_type` names for logits (batch, labels).

    As in `transformers`, a missing type is inferred from the first batch and recorded in the configuration.
    """
    if config.problem_type is None and (logits.shape[-1] == 1 or labels.ndim > 1):
        config.problem_type = REGRESSION if logits.shape[-1] == 1 else MULTI_LABEL  # type: ignore[assignment]
    if config.problem_type == REGRESSION:
        return F.mse_loss(logits.float(), labels.float().view_as(logits))
    if config.problem_type == MULTI_LABEL:
        return F.binary_cross_entropy_with_logits(logits.float(), labels.float().view_as(logits))
    return F.cross_entropy(logits.float(), labels.long())


def token_classification_loss(config: PreTrainedConfig, logits: Tensor, labels: Tensor) -> Tensor:
    """Return `token_loss`, or for regression and multi-label targets `sequence_loss` over the labelled notes."""
    if is_single_label(config):
        return token_loss(logits.float(), labels)
    labels = labels.view_as(logits)
    mask = (labels != NO_LABEL).all(-1)
    return sequence_loss(config, logits[mask], labels[mask]) if mask.any() else logits.sum() * 0


def token_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy over the labelled notes.

    `labels` is (batch, notes) with -100 for none, or (batch, notes, labels) with a 1 for each label that counts as
    right, whose probabilities then add up (partial-label learning).
    """
    mask = label_mask(labels)
    if labels.ndim == 2:
        total = F.cross_entropy(logits.flatten(0, 1), labels.long().where(mask, NO_LABEL).flatten(), reduction="sum")
    else:  # A note with no label accepts all, and so has no loss.
        wrong = (labels <= 0) & mask[..., None]
        total = -logits.log_softmax(-1).masked_fill(wrong, -torch.inf).logsumexp(-1).where(mask, 0).sum()
    return total / mask.sum().clamp(min=1)


def correlation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return 1 less Pearson's r of expected and true ordinal labels in each piece, weighted by its labelled notes."""
    mask = label_mask(labels)
    count = mask.sum(1)
    expected = (logits.softmax(-1) * torch.arange(logits.shape[-1], device=logits.device)).sum(-1)
    predicted, true = (
        (values - (values * mask).sum(1, True) / count.clamp(min=1)[:, None]) * mask for values in (expected, labels)
    )
    return ((1 - F.cosine_similarity(predicted, true, dim=1, eps=1.0)) * count).sum() / count.sum().clamp(min=1)


def label_mask(labels: Tensor) -> Tensor:
    """Return which notes have a label: (batch, notes)."""
    return labels >= 0 if labels.ndim == 2 else (labels > 0).any(-1)


def stack_fields(field_logits: list[Tensor]) -> Tensor:
    """Stack the fields' logits as (..., fields, most ids). An id that a field does not have gets minus infinity."""
    most = max(logits.shape[-1] for logits in field_logits)
    return torch.stack([F.pad(logits, (0, most - logits.shape[-1]), value=-torch.inf) for logits in field_logits], -2)

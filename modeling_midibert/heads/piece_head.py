"""The heads for whole pieces, on pooled passage features."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

from ..configuration_midibert import PieceTask
from .passages import COUNTED

_LIMIT = 6  # standard deviations; nothing is learned about what lies beyond
DROPOUT = 0.3


class PassagePool(nn.Module):
    """Attention pooling over passages. The buffers, set from training pieces, standardise and weigh the result."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.attention = nn.Linear(features - COUNTED, 1, bias=False)
        self.centre = nn.Buffer(torch.zeros(features))
        self.gain = nn.Buffer(torch.ones(features))
        self.emphasis = nn.Buffer(torch.ones(features))

    def forward(self, passages: Tensor, notes: Tensor) -> Tensor:
        """Return (batch, features) for (batch, passages, features) with so many `notes` each."""
        dtype = self.attention.weight.dtype
        # A passage counts by its notes, times a bounded factor: no single one can speak for a long piece.
        weights = (notes.log() + self.attention(passages[..., COUNTED:].to(dtype))[..., 0].tanh()).softmax(-1)
        pooled = (weights[:, None] @ passages)[:, 0].float()
        # Square roots give rare and common bins about the same noise.
        pooled = torch.cat([(pooled[:, :COUNTED] + 1e-4).sqrt(), pooled[:, COUNTED:]], -1)
        return (((pooled - self.centre) * self.gain).clamp(-_LIMIT, _LIMIT) * self.emphasis).to(dtype)


class PieceHead(nn.Module):
    """A linear probe on pooled passages, or several `members` whose logits are averaged."""

    def __init__(self, features: int, labels: int, members: int = 1) -> None:
        super().__init__()
        self.members = members
        self.pool = PassagePool(features)
        self.dropout = nn.Dropout(DROPOUT)
        self.out = nn.Linear(features, members * labels)
        # Where each class's training pieces lie after pooling.
        self.class_centres = nn.Buffer(torch.zeros(labels, features))
        self.class_reach = nn.Buffer(torch.full((labels,), torch.inf))

    @staticmethod
    def count_targets(labels: Tensor) -> Tensor:
        """Return how many terms the loss averages."""
        return torch.tensor(len(labels))

    def vote(self, pooled: Tensor) -> Tensor:
        """Return each member's logits, (batch, members, labels)."""
        return self.out(self.dropout(pooled)).unflatten(-1, (self.members, -1))

    def distances(self, pooled: Tensor) -> Tensor:
        """Return how far each piece lies from each class, (batch, labels). Past `class_reach` it is an outlier."""
        return torch.cdist(pooled.float(), self.class_centres.float(), p=1) / pooled.shape[1]

    def forward(self, passages: Tensor, notes: Tensor, labels: Tensor | None = None) -> SequenceClassifierOutput:
        """Classify the pieces."""
        logits = self.vote(self.pool(passages, notes)).mean(1)
        loss = None if labels is None else F.cross_entropy(logits.float(), labels)
        return SequenceClassifierOutput(loss=loss, logits=logits)


class PieceHeads(nn.Module):
    """A head for each task. Their logits are concatenated in the order of the tasks."""

    def __init__(self, features: int, tasks: Iterable[PieceTask]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(PieceHead(features, len(task.labels), task.members) for task in tasks)

    def forward(self, passages: Tensor, notes: Tensor) -> Tensor:
        """Return (batch, labels of all tasks)."""
        return torch.cat([head(passages, notes).logits for head in self.heads], -1)

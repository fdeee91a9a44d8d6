"""The heads of a multi-task encoder: one softmax over each task's labels, for every note."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from tokenization.vocabulary import NO_LABEL

from ..blocks.losses import correlation_loss, label_mask, token_loss
from ..configuration_midibert import NoteTask


class PitchClassHead(nn.Module):
    """An MLP for labels that come in twelves, one for each pitch class, such as chords and keys.

    It scores them twice, by absolute pitch class and by interval from the note's own, and adds the two. What the
    second learns in one key holds in all.
    """

    def __init__(self, width: int, task: NoteTask) -> None:
        super().__init__()
        self.mlp = mlp_head(width, task.hidden_size, 2 * len(task.labels))

    def forward(self, hidden: Tensor, pitch: Tensor) -> Tensor:
        """Return (batch, notes, labels)."""
        absolute, relative = self.mlp(hidden).unflatten(-1, (2, -1, 12)).unbind(-3)
        intervals = (torch.arange(12, device=pitch.device) - pitch[..., None, None]) % 12
        return (absolute + relative.gather(-1, intervals.expand_as(relative))).flatten(-2)


class NoteHeads(nn.Module):
    """A head for each task. Their logits are concatenated in the order of the tasks."""

    def __init__(self, width: int, tasks: Mapping[str, NoteTask]) -> None:
        super().__init__()
        self.tasks = list(tasks.values())
        self.heads = nn.ModuleDict(
            {
                name: PitchClassHead(width, task)
                if task.pitch_classes
                else mlp_head(width, task.hidden_size, len(task.labels))
                for name, task in tasks.items()
            }
        )

    def forward(self, hidden: Tensor, pitch: Tensor) -> Tensor:
        """Return (batch, notes, labels of all tasks)."""
        logits = [
            head(hidden, pitch) if task.pitch_classes else head(hidden)
            for task, head in zip(self.tasks, self.heads.values(), strict=True)
        ]
        return torch.cat(logits, -1)


def multitask_loss(tasks: Mapping[str, NoteTask], logits: Tensor, labels: Tensor) -> Tensor:
    """Return the weighted sum of the tasks' losses per labelled note.

    `labels` has the shape of `logits`, with a 1 for each label that counts as right. A task with none is skipped.
    """
    sizes, total = [len(task.labels) for task in tasks.values()], logits.new_zeros(())
    for task, task_logits, targets in zip(
        tasks.values(), logits.split(sizes, -1), labels.split(sizes, -1), strict=True
    ):
        mask = label_mask(targets)
        loss = token_loss(task_logits, targets)
        if task.correlation_weight:
            ordinal = targets.argmax(-1).masked_fill(~mask, NO_LABEL)
            loss = loss + task.correlation_weight * correlation_loss(task_logits, ordinal)
        total = total + task.weight * loss * mask.sum()
    return total / label_mask(labels).sum().clamp(min=1)


def mlp_head(width: int, hidden_size: int, labels: int) -> nn.Module:
    """Return an MLP with one hidden layer or, if its size is 0, a linear head."""
    if not hidden_size:
        return nn.Linear(width, labels)
    return nn.Sequential(nn.Linear(width, hidden_size), nn.ReLU(), nn.Linear(hidden_size, labels))

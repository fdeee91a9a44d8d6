"""The encoder with all the heads that train it, and the table of labels that they share."""

from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.modeling_outputs import TokenClassifierOutput

from modeling_midibert.analysis import analysis_labels as vocabulary
from modeling_midibert.configuration_midibert import MidiBertConfig, NoteTask
from modeling_midibert.heads.masked_lm_head import MaskedLMHead
from modeling_midibert.heads.note_heads import multitask_loss
from modeling_midibert.modeling_midibert import MidiBertForTokenClassification
from modeling_midibert.pipelines.pipeline_dynamics import VELOCITY_LABELS
from modeling_midibert.pipelines.pipeline_melody import PARTS
from tokenization.vocabulary import FIELD_VALUES, FIRST_VALUE

from .masking import PITCH
from .melody_labels import ALLOWED_PARTS
from .note_targets import SIMPLE_OR_COMPOUND
from .piece_targets import GENRES, MOODS

NOTE_TASKS = (
    NoteTask("part", PARTS, weight=3.5),
    NoteTask("hand", vocabulary.HANDS, weight=3.0),
    NoteTask("velocity", VELOCITY_LABELS, 128, weight=0.35, correlation_weight=7.0),
    NoteTask("chord", vocabulary.CHORDS, 192, pitch_classes=True, weight=0.8),
    NoteTask("bass", vocabulary.PITCH_CLASSES, 64, pitch_classes=True, weight=0.3),
    NoteTask("chord_change", vocabulary.CHORD_CHANGES, weight=0.5),
    NoteTask("key", vocabulary.KEYS, 96, pitch_classes=True, weight=0.6),
    NoteTask("beat_phase", vocabulary.BEAT_PHASES, 96, weight=0.7),
    NoteTask("beat_period", [f"{period:.3f}" for period in vocabulary.BEAT_PERIODS], 96, weight=0.2),
    NoteTask("beat_number", vocabulary.BEAT_NUMBERS, 96, weight=0.5),
    NoteTask("metre", [*vocabulary.METRES, vocabulary.OTHER_METRE], weight=0.15),
)
# These only shape the hidden states, which the probes for whole pieces read. Each is given with its weight.
PIECE_TASKS = {"genre": (GENRES, 0.2), "mood": (MOODS, 0.1)}
_MASKED_LM_WEIGHT, _PIECE_DROPOUT = 0.5, 0.2
# The columns of `labels`: the note tasks' targets, the piece tasks' for every note, and the masked fields' ids.
COLUMNS = (*(task.name for task in NOTE_TASKS), *PIECE_TASKS, *(f"masked {field}" for field in FIELD_VALUES))
_PIECE_COLUMN, _MASKED_COLUMN = accumulate([len(NOTE_TASKS), len(PIECE_TASKS)])

# By task: for each target, the labels that count as right.
ACCEPTED = {task.name: np.eye(len(task.labels), dtype=np.int8) for task in NOTE_TASKS} | {"part": ALLOWED_PARTS}
ACCEPTED["metre"] = np.vstack(
    [ACCEPTED["metre"], *(np.array([*vocabulary.METRES.values(), 0]) == beats for beats in SIMPLE_OR_COMPOUND)]
)


class JointModel(MidiBertForTokenClassification):
    """A multi-task token classifier that also trains a masked-LM head and heads for whole pieces."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__(config)
        self.cloze = MaskedLMHead(config)
        self.heads = nn.ModuleDict(
            {name: nn.Linear(config.hidden_size, len(labels)) for name, (labels, _) in PIECE_TASKS.items()}
        )
        self.accepted: list[Tensor] = []  # `ACCEPTED` on the model's device, each with a first row for no target
        self.post_init()

    @staticmethod
    def count_targets(labels: Tensor) -> Tensor:
        """Return how many notes have any label."""
        return (labels >= 0).any(-1).sum()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, part_ids: Tensor, labels: Tensor | None = None
    ) -> TokenClassifierOutput:
        """Return the note tasks' logits or, given `labels` of shape (batch, notes, `COLUMNS`), the loss."""
        input_ids = input_ids.long()
        if labels is None:
            return super().forward(input_ids, attention_mask, part_ids=part_ids)
        if not self.accepted:
            tables = (np.pad(ACCEPTED[name], ((1, 0), (0, 0))) for name in self.tasks)
            self.accepted = [torch.tensor(table, device=labels.device) for table in tables]
        labels = labels.long()
        masked_ids = labels[..., _MASKED_COLUMN:].flatten(0, 1)
        masked = (masked_ids >= 0).any(-1).nonzero()[:, 0]  # This waits for a GPU, so it comes before the layers.
        hidden = self.midibert(input_ids, attention_mask, part_ids).last_hidden_state

        rows = (labels[..., :_PIECE_COLUMN] + 1).clamp(min=0).unbind(-1)
        accepted = torch.cat([table[row] for table, row in zip(self.accepted, rows, strict=True)], -1)
        logits = self.classifier(hidden, input_ids[..., PITCH] - FIRST_VALUE).float()
        total = multitask_loss(self.tasks, logits, accepted) * super().count_targets(accepted)

        notes = attention_mask.sum(1, keepdim=True)
        pooled = F.dropout((hidden * attention_mask[..., None]).sum(1) / notes, _PIECE_DROPOUT, self.training)
        for column, (name, (_, weight)) in enumerate(PIECE_TASKS.items(), _PIECE_COLUMN):
            losses = F.cross_entropy(self.heads[name](pooled).float(), labels[:, 0, column], reduction="none")
            total = total + weight * (losses * notes[:, 0]).sum()

        field_logits = self.cloze(hidden.flatten(0, 1).index_select(0, masked)).flatten(0, 1).float()
        cloze = F.cross_entropy(field_logits, masked_ids[masked].flatten(), reduction="sum")
        return TokenClassifierOutput(loss=(total + _MASKED_LM_WEIGHT * cloze) / self.count_targets(labels).clamp(min=1))

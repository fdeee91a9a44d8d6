"""The MidiBERT encoder and its task models."""

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.conversion_mapping import register_checkpoint_conversion_mapping
from transformers.core_model_loading import WeightRenaming
from transformers.modeling_outputs import (
    BaseModelOutputWithPooling,
    MaskedLMOutput,
    SequenceClassifierOutput,
    TokenClassifierOutput,
)
from transformers.utils import can_return_tuple

from tokenization.notes import DRUMS
from tokenization.vocabulary import FIRST_VALUE

from .blocks.arguments import check_arguments
from .blocks.losses import correlation_loss, label_mask, sequence_loss, token_classification_loss
from .blocks.parallel import map_chunks
from .configuration_midibert import MidiBertConfig, NoteTask
from .encoder.embeddings import ContextProjection, MidiBertEmbeddings
from .encoder.features import neighbour_features, piece_features
from .encoder.layers import EnsembleLayer, NoteLayer, note_rope_phases
from .encoder.views import NoteValues, PartPooling, View
from .heads.masked_lm_head import MaskedLMHead
from .heads.note_heads import NoteHeads, mlp_head, multitask_loss
from .heads.passages import ANALYSIS_SECTIONS, FIXED, PASSAGE, passage_features
from .heads.piece_head import PassagePool, PieceHead, PieceHeads
from .heads.pooler import Pooler
from .pipelines.pipeline_registry import PIPELINES  # noqa: F401  (`save_pretrained` keeps only imported files)

# PEFT trains and saves a head only if it is named `classifier`. Checkpoints store the piece heads as `heads`.
register_checkpoint_conversion_mapping(
    "MidiBertForSequenceClassification", [WeightRenaming(r"^heads\.", "classifier.heads.")], overwrite=True
)


@dataclass(frozen=True)
class EncoderOutput:
    """The encoder's internals for a batch, padded on the right to a whole number of passages."""

    notes: NoteValues
    neighbour_bins: Tensor  # (batch, notes, features): `neighbour_features` in the score view, then the part view
    states: dict[int, Tensor]  # by the number of layers passed: (batch, notes, width)
    positions: Tensor  # (batch, tokens): the row of each input token

    def token_states(self, depth: int) -> Tensor:
        """Return a hidden state in the order and length of the input."""
        state = self.states[depth]
        return state.gather(1, self.positions[..., None].expand(-1, -1, state.shape[-1]))


class MidiBertPreTrainedModel(PreTrainedModel):
    """Weight initialisation and loading for the encoder's models."""

    config: MidiBertConfig
    config_class = MidiBertConfig
    base_model_prefix = "midibert"
    supports_gradient_checkpointing = True
    # An encoder loads from the checkpoint of any task, whose head is then left out on purpose.
    _keys_to_ignore_on_load_unexpected = [r"^(cloze|classifier|heads|pooler)\."]  # noqa: RUF012

    def get_input_embeddings(self) -> nn.Module:
        """Return the table that embeds pitch, instrument and the neighbour features."""
        return self.base_model.get_submodule("embeddings.table")

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, ContextProjection):
            initialization.zeros_(module.weight)
        elif isinstance(module, PassagePool):
            initialization.zeros_(module.centre)
            initialization.ones_(module.gain)
            initialization.ones_(module.emphasis)
        elif isinstance(module, Pooler):
            for name, buffer in module.named_buffers(recurse=False):
                initialization.constant_(buffer, float(name != "tune_centre"))
        elif isinstance(module, PieceHead):
            initialization.zeros_(module.class_centres)
            initialization.constant_(module.class_reach, math.inf)


class MidiBertModel(MidiBertPreTrainedModel):
    """The encoder: one hidden state per note, for pieces of any length."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__(config)
        if not config.field_names:
            raise ValueError("the configuration does not describe the tokens: use MidiBertConfig(**tokenizer.layout)")
        windows = {"score": config.score_window, "part": config.part_window}
        self.embeddings = MidiBertEmbeddings(config)
        # Each view's layers alternate between plain and shifted windows. The two views start out of step.
        shifts = {"score": cycle([True, False]), "part": cycle([False, True])}
        self.layers = nn.ModuleList(
            EnsembleLayer(config) if view == "ensemble" else NoteLayer(config, windows[view], next(shifts[view]))
            for view in config.layer_views
        )
        self.norm = nn.LayerNorm(config.hidden_size)
        self.pooled_depths = [*(depth for depth in config.pooled_depths if depth < len(self.layers)), len(self.layers)]
        tasks = {settings["name"]: NoteTask(**settings) for settings in config.pooled_tasks}
        self.note_heads = NoteHeads(config.hidden_size, tasks) if tasks else None
        self.state_features = 2 * len(self.pooled_depths) * config.hidden_size
        self.passage_features = FIXED + self.state_features + sum(ANALYSIS_SECTIONS) * bool(tasks)
        size = config.embedding_size
        self.pooler = Pooler(self.passage_features, size, analyses=bool(tasks)) if size else None
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        part_ids: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
    ) -> BaseModelOutputWithPooling:
        """Encode `input_ids`, (batch, notes, fields), padded on either side.

        `part_ids`, (batch, notes), tells which notes belong to one player. By default each instrument is a part.
        """
        check_arguments(output_attentions, inputs_embeds)
        depths = self.output_depths(output_hidden_states)
        encoded = self.encode(
            input_ids, attention_mask, part_ids, {*depths, *(self.pooled_depths if self.pooler else ())}
        )
        return BaseModelOutputWithPooling(
            last_hidden_state=encoded.token_states(len(self.layers)),
            pooler_output=self.pooler(*self.pool_passages(encoded)) if self.pooler else None,
            hidden_states=tuple(map(encoded.token_states, depths)) or None,
        )

    def output_depths(self, output_hidden_states: bool | None) -> range:
        """Return the depths whose states a call asks for: all or none."""
        wanted = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        return range(len(self.layers) + 1 if wanted else 0)

    def passages(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the input of the heads for whole pieces: see `passage_features`."""
        return self.pool_passages(self.encode(input_ids, attention_mask, None, self.pooled_depths))

    def pool_passages(self, encoded: EncoderOutput) -> tuple[Tensor, Tensor]:
        """Return `passage_features` of an output that has the states at `pooled_depths`."""
        states = [encoded.states[depth] for depth in self.pooled_depths]
        logits = self.note_logits(states[-1], encoded.notes.pitch)
        return passage_features(encoded.notes, encoded.neighbour_bins, states, logits)

    def note_logits(self, hidden: Tensor, pitch: Tensor) -> dict[str, Tensor]:
        """Return the logits of each of `config.pooled_tasks`, given the last hidden state and the MIDI pitches."""
        if self.note_heads is None:
            return {}
        sizes = {task.name: len(task.labels) for task in self.note_heads.tasks}
        return dict(zip(sizes, self.note_heads(hidden, pitch).split([*sizes.values()], -1), strict=True))

    def prepare(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, part_ids: Tensor | None = None
    ) -> tuple[Tensor, dict[str, View], EncoderOutput]:
        """Do what needs no weights. Return the ids padded on the right, the views, and an output with no states."""
        config = self.config
        mask = input_ids[..., 0] != config.pad_token_id
        if attention_mask is not None:
            mask &= attention_mask.bool()
        # Move the padding to the right, and add some to fill the last passage.
        positions = torch.where(mask, mask.cumsum(1) - 1, mask.sum(1, keepdim=True) + (~mask).cumsum(1) - 1)
        batch, length, fields = input_ids.shape
        length += -length % PASSAGE
        ids = input_ids.new_zeros(batch, length, fields)
        ids.scatter_(1, positions[..., None].expand_as(input_ids), input_ids * mask[..., None])
        if part_ids is not None:
            part_ids = ids.new_zeros(batch, length).scatter_(1, positions, part_ids.long())

        notes = NoteValues.from_ids(ids, ids[..., 0] != 0, config, part_ids)
        # In the score view, the drums are a segment of their own.
        views = {"score": View(notes, notes.instrument // DRUMS), "part": View(notes, notes.part)}
        neighbour_bins = torch.cat(map_chunks(neighbour_features, [*views.values()]), -1)
        return ids, views, EncoderOutput(notes, neighbour_bins, {}, positions)

    def encode(
        self, input_ids: Tensor, attention_mask: Tensor | None, part_ids: Tensor | None, depths: Container[int]
    ) -> EncoderOutput:
        """Run the layers. Keep the state after each of `depths` layers, and the last."""
        ids, views, output = self.prepare(input_ids, attention_mask, part_ids)
        config, notes, neighbour_bins = self.config, output.notes, output.neighbour_bins
        parts, head_size = PartPooling(notes), config.hidden_size // config.num_attention_heads
        phases = {name: note_rope_phases(view, head_size) for name, view in views.items()}
        hidden, states = self.embeddings(ids, notes, neighbour_bins, piece_features(notes, parts, views["part"])), {}
        for depth, (layer, name) in enumerate(zip(self.layers, config.layer_views, strict=True)):
            if depth in depths:
                states[depth] = hidden
            hidden = layer(hidden, parts) if name == "ensemble" else layer(hidden, views[name], phases[name])
        return replace(output, states=states | {len(self.layers): self.norm(hidden)})


class MidiBertForMaskedLM(MidiBertPreTrainedModel):
    """Predicts the fields that are set to the tokenizer's `mask_token_id`."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__(config)
        self.midibert = MidiBertModel(config)
        self.cloze = MaskedLMHead(config)
        self.post_init()

    @staticmethod
    def count_targets(labels: Tensor) -> Tensor:
        """Return how many terms the loss averages."""
        return (labels >= FIRST_VALUE).sum()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
        part_ids: Tensor | None = None,
    ) -> MaskedLMOutput:
        """Return logits for every value of every field: `logits.argmax(-1)` has the shape of `input_ids`.

        `labels` has that shape too, with -100 where there is none. A training step gives the loss and no logits.
        """
        check_arguments(output_attentions, inputs_embeds)
        encoded = self.midibert(input_ids, attention_mask, part_ids, output_hidden_states, return_dict=True)
        hidden, loss = encoded.last_hidden_state, None
        if labels is not None:
            loss = self.cloze.total_loss(hidden, labels) / self.count_targets(labels).clamp(min=1)
        logits = None if self.training and labels is not None else self.cloze(hidden)
        return MaskedLMOutput(loss=loss, logits=logits, hidden_states=encoded.hidden_states)


class MidiBertForSequenceClassification(MidiBertPreTrainedModel):
    """Classification or regression of whole pieces of any length, for one task or for several at once."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__(config)
        self.midibert = MidiBertModel(config)
        self.tasks = config.piece_tasks()
        self.classifier = PieceHeads(self.midibert.passage_features, self.tasks.values())
        self.post_init()

    @property
    def heads(self) -> nn.ModuleList:
        """The head of each task."""
        return self.classifier.heads

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
        part_ids: Tensor | None = None,
    ) -> SequenceClassifierOutput:
        """Return logits, (batch, labels). The loss follows `config.problem_type`.

        With several tasks, `labels` is (batch,), and each label competes only with those of its own task.
        Piece heads take each instrument as one part, so `part_ids` changes nothing.
        """
        check_arguments(output_attentions, inputs_embeds)
        depths = self.midibert.output_depths(output_hidden_states)
        encoded = self.midibert.encode(input_ids, attention_mask, None, {*depths, *self.midibert.pooled_depths})
        logits, loss = self.classifier(*self.midibert.pool_passages(encoded)), None
        if labels is not None and len(self.tasks) == 1:
            loss = sequence_loss(self.config, logits, labels)
        elif labels is not None:
            by_task = logits.float().split([len(task.labels) for task in self.tasks.values()], -1)
            loss = F.nll_loss(torch.cat([task_logits.log_softmax(-1) for task_logits in by_task], -1), labels)
        hidden_states = tuple(map(encoded.token_states, depths)) or None
        return SequenceClassifierOutput(loss=loss, logits=logits, hidden_states=hidden_states)


class MidiBertForTokenClassification(MidiBertPreTrainedModel):
    """A label for every note, for one task or, with `config.note_tasks`, for several in one pass."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__(config)
        self.midibert = MidiBertModel(config)
        self.tasks, width = config.token_tasks(), config.hidden_size
        self.classifier = (
            NoteHeads(width, self.tasks)
            if self.tasks
            else mlp_head(width, config.classifier_hidden_size, len(config.label_names()))
        )
        self.post_init()

    @staticmethod
    def count_targets(labels: Tensor) -> Tensor:
        """Return how many terms the loss averages."""
        return label_mask(labels).sum()

    def get_output_embeddings(self) -> nn.Module:
        """Return the head, which PEFT then leaves out of `target_modules="all-linear"` and trains whole."""
        return self.classifier

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
        part_ids: Tensor | None = None,
    ) -> TokenClassifierOutput:
        """Return logits, (batch, notes, labels). With several tasks they are those of each in turn.

        `labels` is (batch, notes), with -100 where there is none. With several tasks, or where several labels are
        right, it has the shape of the logits, with a 1 for each. Regression and multi-label targets follow
        `config.problem_type`.
        """
        check_arguments(output_attentions, inputs_embeds)
        encoded = self.midibert(input_ids, attention_mask, part_ids, output_hidden_states, return_dict=True)
        hidden, loss = encoded.last_hidden_state, None
        if self.tasks:
            logits = self.classifier(hidden, input_ids[..., self.config.field_names.index("pitch")] - FIRST_VALUE)
            loss = None if labels is None else multitask_loss(self.tasks, logits.float(), labels)
        else:
            logits = self.classifier(hidden)
            if labels is not None:
                loss = token_classification_loss(self.config, logits, labels)
                if self.config.correlation_weight:
                    loss = loss + self.config.correlation_weight * correlation_loss(logits.float(), labels)
        return TokenClassifierOutput(loss=loss, logits=logits, hidden_states=encoded.hidden_states)

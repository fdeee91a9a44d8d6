"""The generator: a causal language model over notes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from tokenization.vocabulary import FIRST_VALUE, NO_LABEL, PAD

from .blocks.arguments import check_arguments
from .blocks.losses import stack_fields
from .blocks.zero_layers import ZeroEmbedding, ZeroLinear
from .configuration_midibert import MidiBertGeneratorConfig
from .decoding.generation import NoteGenerationMixin
from .generator.context import INSTRUMENT, PITCH, read_columns
from .generator.decoder import Decoder, DecoderCache
from .generator.next_note_head import PREDICTED_FIELDS, NextNoteHead
from .generator.retrieval import MATCH_SIZES
from .pipelines.pipeline_registry import PIPELINES  # noqa: F401  (`save_pretrained` keeps only imported files)


class MidiBertForCausalLM(PreTrainedModel, NoteGenerationMixin):
    """Generates pieces of any length, a note at a time. Its tokenizer has `scheme="beat"`."""

    config: MidiBertGeneratorConfig
    config_class = MidiBertGeneratorConfig
    base_model_prefix = "midibert"
    supports_gradient_checkpointing = True

    def __init__(self, config: MidiBertGeneratorConfig) -> None:
        super().__init__(config)
        self.midibert = Decoder(config)
        self.head = NextNoteHead(config)
        self.generation_config.do_sample = True
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, ZeroLinear | ZeroEmbedding):
            initialization.zeros_(module.weight)

    def get_input_embeddings(self) -> nn.Module:
        """Return the table that holds the embeddings of all fields."""
        return self.midibert.table

    @staticmethod
    def count_targets(labels: Tensor) -> Tensor:
        """Return how many terms the loss averages."""
        return (labels[..., 0] >= FIRST_VALUE).sum()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: DecoderCache | None = None,
        use_cache: bool | None = None,
        control_vector: Tensor | None = None,
        last_onset: Tensor | None = None,
        melody_ids: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
        control_ids: Tensor | None = None,
        matches: Tensor | None = None,
    ) -> CausalLMOutputWithPast:
        """Return logits for each note's gap, instrument, pitch, duration and velocity: (batch, notes, 5, ids).

        Each is conditioned on the earlier notes and on the note's earlier fields, so logits and labels are not shifted.
        `labels` is `input_ids`, with -100 in the rows that do not count, and the loss is in nats per note. A training
        step gives no logits. With a cache, pad on the left. The conditioning is optional: `control_vector` from
        `make_control_vector`, the step of each piece's `last_onset`, the `melody_ids` to accompany, and `control_ids`.
        `matches` from `Retriever.match` can come from more of the piece than `input_ids`, which are the default.
        """
        check_arguments(output_attentions, inputs_embeds)
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        if attention_mask is not None:
            input_ids = input_ids * attention_mask[:, -input_ids.shape[1] :, None]
        cache = cache or self.midibert.new_cache(len(input_ids), keep_keys=bool(use_cache))
        notes, cached_hidden = read_columns(input_ids, self.config, cache.notes), cache.last_hidden
        given = None if melody_ids is None else read_columns(melody_ids.long(), self.config)
        conditioning = self.midibert.conditioning(len(input_ids), control_vector, last_onset, given, control_ids)
        gaps = instruments = chord_lookup = None
        if self.config.extended_inputs:
            gaps, instruments, chord_lookup = (cache.match(notes) if matches is None else matches).split(
                MATCH_SIZES, -1
            )
        decoded = self.midibert.prefill(notes, chord_lookup, conditioning, cache, bool(output_hidden_states))

        hidden, note_mask, chords = decoded.last_hidden_state, notes[INSTRUMENT] != PAD, decoded.chords
        previous_hidden = torch.cat([cached_hidden, hidden[:, :-1] * note_mask[:, :-1, None]], 1)
        durations, velocities = chords.durations_and_velocities(notes[PITCH]) if chords else (None, None)
        field_logits = [
            self.head.gap(previous_hidden, decoded.history[..., -1], gaps),
            self.head.instrument(previous_hidden, decoded.history, notes, instruments),
            self.head.pitch(hidden, decoded.context, chords, decoded.timed),
            self.head.duration(hidden, decoded.context, notes, durations),
            self.head.velocity(hidden, decoded.context, notes, velocities),
        ]
        return CausalLMOutputWithPast(
            loss=None if labels is None else self._loss(field_logits, notes, labels),
            logits=None if self.training and labels is not None else stack_fields(field_logits),
            cache=cache if cache.layers else None,  # type: ignore[arg-type]
            hidden_states=decoded.hidden_states,
        )

    def _loss(self, field_logits: list[Tensor], notes: Tensor, labels: Tensor) -> Tensor:
        """Sum the fields' cross-entropies, and average over the labelled notes."""
        field_targets = notes[list(PREDICTED_FIELDS.values())]
        is_target = (labels[..., 0] >= FIRST_VALUE) & (field_targets >= FIRST_VALUE)
        losses = [
            F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="sum")
            for logits, targets in zip(field_logits, field_targets.where(is_target, NO_LABEL), strict=True)
        ]
        return torch.stack(losses).sum() / self.count_targets(labels).clamp(min=1)

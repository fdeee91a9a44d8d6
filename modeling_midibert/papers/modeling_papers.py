"""The papers' models and their neural baselines: one base model and four task models."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Cache, DynamicCache, GenerationMixin, PreTrainedModel, initialization
from transformers.conversion_mapping import register_checkpoint_conversion_mapping
from transformers.core_model_loading import WeightRenaming
from transformers.modeling_outputs import (
    BaseModelOutput,
    CausalLMOutputWithPast,
    MaskedLMOutput,
    SequenceClassifierOutput,
    TokenClassifierOutput,
)
from transformers.utils import can_return_tuple

from ..blocks.arguments import check_arguments
from ..blocks.block import Block, BlockOptions
from ..blocks.losses import sequence_loss, stack_fields, token_classification_loss, token_loss
from ..configuration_midibert import PieceTask
from ..pipelines.pipeline_registry import PIPELINES  # noqa: F401  (`save_pretrained` keeps only imported files)
from .configuration_papers import MidiBertPaperConfig
from .relative_attention import RelativeAttention

_POOLING_SIZE, _POOLING_HEADS = 128, 4  # of self-attentive pooling (Lin et al., 2017)
_KERNEL_SIZES = (3, 4, 5)
_INFERENCE_WINDOWS = 4  # at once, which bounds the memory that a long piece takes

# PEFT trains and saves only modules with a classifier's usual names. Checkpoints store the pooling as `attention`.
register_checkpoint_conversion_mapping(
    "MidiBertPaperForSequenceClassification", [WeightRenaming(r"^attention\.", "pre_classifier.")], overwrite=True
)


@dataclass(frozen=True)
class WindowedOutput:
    """Hidden states of a batch that was padded on the right and cut into windows."""

    states: list[Tensor]  # each (batch, windows, tokens, width); the last is the model's output
    token_mask: Tensor  # (batch, windows, tokens)
    positions: Tensor  # (batch, input tokens): where each went, counted through all windows

    def token_states(self) -> tuple[Tensor, ...]:
        """Return the states in the order and length of the input: each (batch, input tokens, width)."""
        index = self.positions[..., None].expand(-1, -1, self.states[-1].shape[-1])
        return tuple(state.flatten(1, 2).gather(1, index) for state in self.states)


class FieldEmbeddings(nn.ModuleList):
    """An embedding table for each field of a token."""

    def forward(self, ids: Tensor) -> Tensor:
        """Concatenate the embeddings of `ids`, (windows, tokens, fields)."""
        return torch.cat([table(field_ids) for table, field_ids in zip(self, ids.unbind(-1), strict=True)], -1)


class MidiBertPaperPreTrainedModel(PreTrainedModel):
    """Weight initialisation and loading for the papers' models."""

    config: MidiBertPaperConfig
    config_class = MidiBertPaperConfig
    base_model_prefix = "midibert"
    supports_gradient_checkpointing = True

    def get_input_embeddings(self) -> nn.Module:
        """Return the embedding table or, for compound tokens, the module that holds one for each field."""
        return self.base_model.get_submodule("tables.0" if len(self.config.field_sizes) == 1 else "tables")

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.LSTM):
            for weight in module.parameters():
                initialization.uniform_(weight, -(module.hidden_size**-0.5), module.hidden_size**-0.5)
        else:
            super()._init_weights(module)

    def _wants_hidden_states(self, output_hidden_states: bool | None) -> bool:
        return bool(self.config.output_hidden_states if output_hidden_states is None else output_hidden_states)


class MidiBertPaperModel(MidiBertPaperPreTrainedModel):
    """One hidden state per token. Each window of `config.window` tokens is encoded separately."""

    pooler = None
    gradient_checkpointing = False

    def __init__(self, config: MidiBertPaperConfig) -> None:
        super().__init__(config)
        if not config.pad_ids:
            raise ValueError("the configuration does not describe a paper's tokens: give it `**tokenizer.layout`")
        width, depth = config.hidden_size, config.num_hidden_layers
        self.tables = FieldEmbeddings(nn.Embedding(size, config.embedding_size or width) for size in config.field_sizes)
        self.project = nn.Linear(len(self.tables) * config.embedding_size, width) if config.embedding_size else None
        self.positions = nn.Embedding(config.window, width) if config.learned_positions else None
        self.norm = nn.LayerNorm(width, config.layer_norm_eps)
        if config.mixer == "transformer":
            options = BlockOptions(
                config.norm_first,
                bias=True,
                activation=config.activation,
                eps=config.layer_norm_eps,
                attention_size=config.attention_size,
            )
            self.layers = nn.ModuleList(Block(config, config.dropout, options) for _ in range(depth))
            self.attentions = nn.ModuleList(RelativeAttention(config, index) for index in range(depth))
        elif config.mixer == "lstm":
            self.lstm = nn.LSTM(width, width // 2, depth, batch_first=True, bidirectional=True)
        else:
            channels = width // len(_KERNEL_SIZES)
            self.convolutions = nn.ModuleList(nn.Conv1d(width, channels, size) for size in _KERNEL_SIZES)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
    ) -> BaseModelOutput:
        """Encode `input_ids`, (batch, tokens) or (batch, tokens, fields), padded on either side."""
        check_arguments(output_attentions, inputs_embeds)
        all_states = self._wants_hidden_states(output_hidden_states)
        states = self.encode_pieces(input_ids, attention_mask, all_states).token_states()
        return BaseModelOutput(last_hidden_state=states[-1], hidden_states=states if all_states else None)

    def encode_pieces(self, input_ids: Tensor, attention_mask: Tensor | None, all_states: bool) -> WindowedOutput:
        """Move the padding to the right, cut the pieces into windows, and encode those."""
        ids, token_mask = self.prepare_ids(input_ids, attention_mask)
        order, window = (~token_mask).argsort(dim=1, stable=True), self.config.window
        padding = -ids.shape[1] % window
        token_mask = F.pad(token_mask.gather(1, order), (0, padding))
        ids = F.pad(ids.gather(1, order[..., None].expand_as(ids)), (0, 0, 0, padding))
        ids = ids.where(token_mask[..., None], ids.new_tensor(self.config.pad_ids)).view(-1, window, ids.shape[-1])
        at_once = len(ids) if self.training else _INFERENCE_WINDOWS
        chunks = [
            self.encode_windows(chunk_ids, chunk_mask, all_states)
            for chunk_ids, chunk_mask in zip(
                ids.split(at_once), token_mask.view(-1, window).split(at_once), strict=True
            )
        ]
        states = [torch.cat(parts).unflatten(0, (len(token_mask), -1)) for parts in zip(*chunks, strict=True)]
        return WindowedOutput(states, token_mask.unflatten(1, (-1, window)), order.argsort(1))

    def prepare_ids(self, input_ids: Tensor, attention_mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the ids as (batch, tokens, fields), and the mask of those that are no padding."""
        ids = input_ids if input_ids.ndim == 3 else input_ids[..., None]
        if attention_mask is not None:
            return ids, attention_mask.bool()
        # The melody-chord scheme, which has no mask id, has no id reserved for padding either.
        return ids, (ids[..., 0] != self.config.pad_ids[0]) | (not self.config.mask_ids)

    def encode_windows(
        self, ids: Tensor, token_mask: Tensor, all_states: bool, cache: Cache | None = None
    ) -> tuple[Tensor, ...]:
        """Return the output, (windows, tokens, width), preceded with `all_states` by each layer's input.

        With a cache, `token_mask` covers the cached tokens too. A Bi-LSTM or a CNN counts as one layer.
        """
        config, length = self.config, ids.shape[1]
        hidden = self.tables(ids)
        if self.project is not None:
            hidden = self.project(hidden * config.embedding_size**0.5)
        if self.positions is not None:
            hidden = hidden + self.positions((token_mask.cumsum(1) - 1).clamp(min=0)[:, -length:])
        hidden = F.dropout(hidden if config.norm_first else self.norm(hidden), config.dropout, self.training)
        # Recomputing a layer would write its keys to the cache a second time.
        recompute = self.gradient_checkpointing and self.training and cache is None
        layer_inputs = []
        for layer in self._layer_functions(token_mask, length, cache):
            if all_states:
                layer_inputs.append(hidden)
            hidden = self._gradient_checkpointing_func(layer, hidden) if recompute else layer(hidden)
        return (*layer_inputs, self.norm(hidden) if config.norm_first and config.mixer == "transformer" else hidden)

    def _layer_functions(
        self, token_mask: Tensor, length: int, cache: Cache | None
    ) -> list[Callable[[Tensor], Tensor]]:
        if self.config.mixer == "lstm":
            return [lambda hidden: self.lstm(hidden)[0]]
        if self.config.mixer == "cnn":
            return [self._convolve]
        mask = token_mask[:, None, None]
        if self.config.causal:
            mask = mask & token_mask.new_ones(length, token_mask.shape[1]).tril(token_mask.shape[1] - length)
        return [
            partial(layer, attention=partial(attention, mask=mask, cache=cache))
            for layer, attention in zip(self.layers, self.attentions, strict=True)
        ]

    def _convolve(self, hidden: Tensor) -> Tensor:
        outputs = [
            convolution(F.pad(hidden.mT, ((size - 1) // 2, size // 2)))
            for convolution, size in zip(self.convolutions, _KERNEL_SIZES, strict=True)
        ]
        return torch.cat(outputs, 1).relu().mT


class _TaskModel(MidiBertPaperPreTrainedModel):
    def __init__(self, config: MidiBertPaperConfig) -> None:
        super().__init__(config)
        self.midibert = MidiBertPaperModel(config)

    @staticmethod
    def count_targets(labels: Tensor) -> Tensor:
        """Return how many terms the loss averages."""
        return (labels >= 0).sum()


class MidiBertPaperForMaskedLM(_TaskModel):
    """Predicts masked tokens. The loss weights each by the vocabulary size of its field or token type."""

    def __init__(self, config: MidiBertPaperConfig) -> None:
        super().__init__(config)
        self.fields = nn.ModuleList(nn.Linear(config.hidden_size, size) for size in config.field_sizes)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
    ) -> MaskedLMOutput:
        """Return logits for every id. `logits.argmax(-1)` and `labels`, with -100 for none, are like `input_ids`."""
        check_arguments(output_attentions, inputs_embeds)
        encoded = self.midibert(input_ids, attention_mask, output_hidden_states, return_dict=True)
        logits, loss = stack_fields([field(encoded.last_hidden_state) for field in self.fields]), None
        logits = logits if input_ids.ndim == 3 else logits[:, :, 0]
        if labels is not None:
            mask, sizes = labels >= 0, labels.new_tensor(self.config.kind_sizes)
            weights = (
                sizes.expand_as(labels)[mask] if labels.ndim == 3 else sizes.repeat_interleave(sizes)[labels[mask]]
            )
            losses = F.cross_entropy(logits[mask].float(), labels[mask], reduction="none")
            loss = (losses * weights).sum() / weights.sum().clamp(min=1)
        return MaskedLMOutput(loss=loss, logits=logits, hidden_states=encoded.hidden_states)


class MidiBertPaperForTokenClassification(_TaskModel):
    """A label for every token. Where a note has several tokens, its pitch token carries the label."""

    def __init__(self, config: MidiBertPaperConfig) -> None:
        super().__init__(config)
        self.classifier = nn.Sequential(nn.Dropout(config.dropout), *_mlp_layers(config.hidden_size, config))
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
    ) -> TokenClassifierOutput:
        """Return logits, (batch, tokens, labels). `labels` has -100 for none, and follows `config.problem_type`."""
        check_arguments(output_attentions, inputs_embeds)
        encoded = self.midibert(input_ids, attention_mask, output_hidden_states, return_dict=True)
        logits = self.classifier(encoded.last_hidden_state)
        loss = None if labels is None else token_classification_loss(self.config, logits, labels)
        return TokenClassifierOutput(loss=loss, logits=logits, hidden_states=encoded.hidden_states)


class MidiBertPaperForSequenceClassification(_TaskModel):
    """Classification or regression of each window. A piece's logits are their mean, weighted by their tokens."""

    def __init__(self, config: MidiBertPaperConfig) -> None:
        super().__init__(config)
        self.tasks = {config.task: PieceTask(config.label_names(), config.task)}
        width = config.hidden_size
        if config.pooling == "attention":
            self.pre_classifier = nn.Sequential(  # the scores of self-attentive pooling
                nn.Linear(width, _POOLING_SIZE), nn.Tanh(), nn.Linear(_POOLING_SIZE, _POOLING_HEADS, bias=False)
            )
            width *= _POOLING_HEADS
        self.classifier = nn.Sequential(*_mlp_layers(width, config))
        self.post_init()

    def window_logits(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each window's logits, (batch, windows, labels), and its share of the piece's tokens, in float32."""
        return self._classify_windows(self.midibert.encode_pieces(input_ids, attention_mask, all_states=False))

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
    ) -> SequenceClassifierOutput:
        """Return logits, (batch, labels). The loss follows `config.problem_type`."""
        check_arguments(output_attentions, inputs_embeds)
        all_states = self._wants_hidden_states(output_hidden_states)
        encoded = self.midibert.encode_pieces(input_ids, attention_mask, all_states)
        window_logits, shares = self._classify_windows(encoded)
        logits = (window_logits * shares[..., None]).sum(1)
        return SequenceClassifierOutput(
            loss=None if labels is None else sequence_loss(self.config, logits, labels),
            logits=logits,
            hidden_states=encoded.token_states() if all_states else None,
        )

    def _classify_windows(self, encoded: WindowedOutput) -> tuple[Tensor, Tensor]:
        """Pool and classify each window. As in the papers, its padding is pooled too."""
        hidden, token_counts = encoded.states[-1], encoded.token_mask.sum(2)
        if self.config.pooling == "attention":
            pooled = (self.pre_classifier(hidden).softmax(2).mT @ hidden).flatten(2)
        else:
            pooled = hidden.mean(2) if self.config.pooling == "mean" else hidden.amax(2)
            pooled = F.dropout(pooled, self.config.dropout, self.training)
        return self.classifier(pooled).float(), token_counts / token_counts.sum(1, keepdim=True)


class MidiBertPaperForCausalLM(_TaskModel, GenerationMixin):
    """Predicts the next token. It works with the library's own `generate`, for up to one window."""

    def __init__(self, config: MidiBertPaperConfig) -> None:
        super().__init__(config)
        if not config.causal or config.mixer != "transformer" or len(config.field_sizes) > 1:
            raise ValueError("a language model must be a causal transformer, on REMI or melody chords")
        self.head = nn.Linear(config.hidden_size, config.field_sizes[0], bias=False)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache | None = None,
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        inputs_embeds: None = None,
    ) -> CausalLMOutputWithPast:
        """Return logits for the token after each. `labels` is `input_ids`, with -100 where a token does not count."""
        check_arguments(output_attentions, inputs_embeds)
        all_states = self._wants_hidden_states(output_hidden_states)
        cache = DynamicCache() if use_cache and cache is None else cache
        ids, token_mask = self.midibert.prepare_ids(input_ids, attention_mask)
        length = ids.shape[1] + (0 if cache is None else cache.get_seq_length())
        if length > self.config.window:
            raise ValueError(f"this model reads at most {self.config.window:,} tokens")
        token_mask = F.pad(token_mask, (length - token_mask.shape[1], 0), value=True)
        states = self.midibert.encode_windows(ids, token_mask, all_states, cache)
        logits = self.head(states[-1])
        loss = None if labels is None else token_loss(logits[:, :-1].float(), labels[:, 1:])
        return CausalLMOutputWithPast(
            loss=loss, logits=logits, cache=cache, hidden_states=states if all_states else None
        )


def _mlp_layers(width: int, config: MidiBertPaperConfig) -> list[nn.Module]:
    return [nn.Linear(width, config.head_size), nn.ReLU(), nn.Linear(config.head_size, len(config.label_names()))]

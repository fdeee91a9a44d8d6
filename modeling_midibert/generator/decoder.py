"""The generator's causal transformer.

A note's input is the notes before it, with its own onset and instrument. RoPE rotates its query by that onset and its
key by the previous note's, so a single layer can retrieve what the instrument played at this point a bar ago.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from ..blocks.attention import rope_phases
from ..blocks.block import Block
from ..blocks.causal_attention import CausalAttention, LayerCache, SlidingKVCache, causal_chunks
from ..blocks.zero_layers import ZeroEmbedding, ZeroLinear
from ..configuration_midibert import MidiBertGeneratorConfig
from .candidates import PITCH_SIZES, MatchedChords
from .conditioning import NO_ENDING, Conditioning, NoteConditioning, control_vector_size
from .context import (
    COLUMNS,
    HISTORY_SIZE,
    INSTRUMENT,
    NOTE_COUNT,
    ONSET,
    PITCH_IDS,
    ContextFeatures,
    cached_tensor,
    history_windows,
)
from .controls import CONTROL_FEATURES
from .given_roll import BAND_FEATURES, MELODY_FEATURES, roll_prefix_sums
from .note_embedding import NoteEmbedding, embedding_inputs
from .retrieval import MATCH_SIZES, Retriever

# RoPE periods. A head too small for all of them uses the first.
_TIME_PERIODS = (96, 24, 384, 1536, 48, 192, 12, 72, 768, 6144, 144, 288, 6, 8)  # steps
_COUNT_PERIODS = (8, 32, 256, 2048)  # notes


@dataclass
class DecoderCache:
    """The KV cache, with the earlier notes that features and matches come from. Its size is bounded."""

    notes: Tensor  # (columns, batch, HISTORY_SIZE)
    last_hidden: Tensor  # (batch, 1, width)
    note_mask: SlidingKVCache  # (batch, notes, 1): which cached keys are no padding
    layers: list[LayerCache]  # empty where keys and values are not kept
    retrievers: list[Retriever]  # one for each piece

    def match(self, notes: Tensor) -> Tensor:
        """Add notes, (columns, batch, notes), to the retrievers, and return their lookups: (batch, notes, bytes)."""
        matches = np.zeros((*notes.shape[1:], sum(MATCH_SIZES)), np.uint8)
        pieces, latest = (columns.numpy(force=True).swapaxes(0, 1) for columns in (notes, self.notes[..., -1:]))
        for retriever, columns, before, lookups in zip(self.retrievers, pieces, latest, matches, strict=True):
            if (note_mask := columns[NOTE_COUNT] > 0).any():
                retriever.add(columns[:, note_mask])
                lookups[note_mask] = retriever.match(columns[:, note_mask], before)
        return torch.from_numpy(matches).to(notes.device)

    def append(self, notes: Tensor, hidden: Tensor) -> None:
        """Record the columns and the final hidden states of further notes."""
        self.notes = torch.cat([self.notes, notes], -1)[..., -HISTORY_SIZE:]
        self.last_hidden = hidden[:, -1:]

    def batch_repeat_interleave(self, repeats: int) -> None:
        """Repeat each piece of the batch."""
        self.notes = self.notes.repeat_interleave(repeats, 1)
        self.last_hidden = self.last_hidden.repeat_interleave(repeats, 0)
        self.retrievers = [retriever.fork() for retriever in self.retrievers for _ in range(repeats)]
        for cache in (self.note_mask, *chain.from_iterable(self.layers)):
            cache.batch_repeat_interleave(repeats)


@dataclass(frozen=True)
class DecoderOutput:
    """The decoder's result for complete notes, with the features that the head needs too."""

    last_hidden_state: Tensor  # (batch, notes, width)
    hidden_states: tuple[Tensor, ...] | None  # the input of each layer, then `last_hidden_state`
    history: Tensor  # from `history_windows`
    context: ContextFeatures
    chords: MatchedChords | None
    timed: NoteConditioning


class Decoder(nn.Module):
    """Embeddings and pre-norm blocks with sliding-window attention."""

    gradient_checkpointing = False
    _gradient_checkpointing_func: Callable[..., Tensor]

    def __init__(self, config: MidiBertGeneratorConfig) -> None:
        super().__init__()
        self.config, width = config, config.hidden_size
        self.context_size, self.head_size = config.context_size, width // config.num_attention_heads
        self.table = NoteEmbedding(config)
        self.chroma = nn.Linear(2 * 12, width, bias=False)
        self.melody = nn.Linear(MELODY_FEATURES, width, bias=False)
        self.plan = nn.Linear(control_vector_size(config), width)  # projects the control vector
        if config.extended_inputs:
            self.band = ZeroLinear(BAND_FEATURES, width)
            self.controls = ZeroLinear(CONTROL_FEATURES, width)
            self.match_features = ZeroLinear(PITCH_SIZES[1], width)
            self.match_pitch = ZeroEmbedding(PITCH_IDS, width)
        self.embedding_norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(Block(config) for _ in range(config.num_hidden_layers))
        self.norm = nn.LayerNorm(width)

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return self.norm.weight.device

    def new_cache(self, batch_size: int, keep_keys: bool = True) -> DecoderCache:
        """Return an empty cache."""
        weight, size = self.norm.weight, self.context_size - 1
        notes = torch.zeros(len(COLUMNS), batch_size, HISTORY_SIZE, dtype=torch.long, device=self.device)
        layers = [LayerCache(SlidingKVCache(size), SlidingKVCache(size)) for _ in self.layers if keep_keys]
        retrievers = [Retriever() for _ in range(batch_size)]
        return DecoderCache(
            notes, weight.new_zeros(batch_size, 1, len(weight)), SlidingKVCache(size), layers, retrievers
        )

    def conditioning(
        self,
        batch_size: int,
        control_vector: Tensor | None,
        last_onset: Tensor | None,
        given: Tensor | None,
        control_ids: Tensor | None,
    ) -> Conditioning:
        """Prepare the conditioning of a batch, once for all its notes. `given` are columns, in any order."""
        weight = self.norm.weight
        if control_vector is None:
            control_vector = weight.new_zeros(batch_size, control_vector_size(self.config))
        if last_onset is None:
            last_onset = torch.full((batch_size,), NO_ENDING, device=self.device)
        roll = None if given is None else roll_prefix_sums(given)
        return Conditioning(self.plan(control_vector.to(weight))[:, None], last_onset[:, None], roll, control_ids)

    def prefill(
        self,
        notes: Tensor,
        chord_lookup: Tensor | None,
        conditioning: Conditioning,
        cache: DecoderCache,
        output_hidden_states: bool = False,
    ) -> DecoderOutput:
        """Run complete notes, (columns, batch, notes), through the decoder in parallel, and add them to the cache."""
        history = history_windows(cache.notes, notes)
        context = ContextFeatures.from_history(history, notes[ONSET], notes[INSTRUMENT])
        chords = None if chord_lookup is None else MatchedChords.unpack(chord_lookup, context)
        timed = conditioning.at(notes[ONSET])
        states = self(notes, history, context, chords, conditioning, timed, cache, output_hidden_states)
        cache.append(notes, states[-1].detach())
        return DecoderOutput(states[-1], states if output_hidden_states else None, history, context, chords, timed)

    def forward(
        self,
        notes: Tensor,
        history: Tensor,
        context: ContextFeatures,
        chords: MatchedChords | None,
        conditioning: Conditioning,
        timed: NoteConditioning,
        cache: DecoderCache,
        output_hidden_states: bool = False,
    ) -> tuple[Tensor, ...]:
        """Return the final hidden states, (batch, notes, width), after each layer's input if that is asked for.

        The pitch, duration and velocity of `notes` are not read, since the head predicts them from the result.
        """
        hidden = self._embed(notes, history, context, chords, conditioning, timed)
        note_mask = cache.note_mask.update((notes[NOTE_COUNT] > 0)[..., None])[..., 0]
        chunks = causal_chunks(note_mask, hidden.shape[1], self.context_size)
        rope_columns, periods = _rope_layout(self.head_size, notes.device)
        positions = torch.cat([notes, history[..., -1]], 1).permute(1, 2, 0).index_select(2, rope_columns)
        query_phases, key_phases = rope_phases(positions, periods).chunk(2)
        # Recomputing a layer would write its keys to the cache a second time.
        recompute = self.gradient_checkpointing and self.training and not cache.layers
        layer_inputs = []
        for depth, layer in enumerate(self.layers):
            if output_hidden_states:
                layer_inputs.append(hidden)
            attention = CausalAttention(chunks, query_phases, key_phases, cache.layers[depth] if cache.layers else None)
            if recompute:
                hidden = self._gradient_checkpointing_func(layer, hidden, attention)
            else:
                hidden = layer(hidden, attention)
        return (*layer_inputs, self.norm(hidden))

    def _embed(
        self,
        notes: Tensor,
        history: Tensor,
        context: ContextFeatures,
        chords: MatchedChords | None,
        conditioning: Conditioning,
        timed: NoteConditioning,
    ) -> Tensor:
        hidden = self.table(embedding_inputs(notes, history, context, conditioning.last_onset))
        projected = [(self.chroma, context.chroma), (self.melody, timed.melody)]
        if chords:
            hidden = hidden + self.match_pitch(chords.pitches.ids[..., 0])
            projected += [(self.match_features, chords.pitches.features), (self.band, timed.band)]
            projected.append((self.controls, timed.controls))
        for projection, features in projected:
            if features is not None:
                hidden = hidden + projection(features.to(hidden.dtype))
        normed: Tensor = self.embedding_norm(hidden + conditioning.control_embedding)
        return normed


@cached_tensor
def _rope_layout(head_size: int, device: torch.device) -> tuple[Tensor, ...]:
    """Return the column that rotates each pair of a head's dimensions, and its period."""
    pairs = head_size // 2
    by_time, by_count = _TIME_PERIODS[: pairs * 7 // 12], _COUNT_PERIODS[: pairs // 6]
    columns = [ONSET] * len(by_time) + [NOTE_COUNT] * (pairs - len(by_time))
    periods = [*by_time, *by_count, *[1] * (pairs - len(by_time) - len(by_count))]  # A period of 1 is no rotation.
    return torch.tensor([columns, periods], device=device).unbind()

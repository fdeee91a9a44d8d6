"""Causal sliding-window attention, and its KV cache."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .attention import apply_rope, attend

_CHUNK_SIZE, _GPU_CHUNK_SIZE = 128, 1024  # queries at once, so that the work is linear in the sequence length


class SlidingKVCache:
    """A preallocated buffer for the last `size` entries of a sequence, which runs along axis -2."""

    def __init__(self, size: int) -> None:
        self.size, self.end = size, 0
        self.buffer: Tensor | None = None

    def update(self, new: Tensor) -> Tensor:
        """Append entries, and return them after up to `size` earlier ones."""
        count, start = new.shape[-2], max(self.end - self.size, 0)
        if self.buffer is not None and self.end + count <= self.buffer.shape[-2]:
            self.buffer.narrow(-2, self.end, count).copy_(new)
            self.end += count
            return self.buffer.narrow(-2, start, self.end - start)
        joined = new if self.buffer is None else torch.cat([self.buffer[..., start : self.end, :], new], -2)
        kept = joined[..., -self.size :, :].detach()
        self.end = kept.shape[-2]
        self.buffer = F.pad(kept, (0, 0, 0, self.size + _CHUNK_SIZE - self.end)).contiguous()
        return joined

    def batch_repeat_interleave(self, repeats: int) -> None:
        """Repeat each sequence of the batch."""
        if self.buffer is not None:
            self.buffer = self.buffer.repeat_interleave(repeats, 0)


class LayerCache(NamedTuple):
    """One layer's keys, after RoPE, and its values. Both are (batch, heads, notes, head size)."""

    keys: SlidingKVCache
    values: SlidingKVCache


class AttentionChunk(NamedTuple):
    """A run of queries, and the run of keys that their windows cover."""

    queries: slice
    keys: slice
    mask: Tensor | None  # (batch, 1, queries, keys), or None where every query sees every key


def causal_chunks(note_mask: Tensor, query_count: int, window: int) -> list[AttentionChunk]:
    """Split causal attention into chunks. `note_mask` is (batch, keys), and the last `query_count` keys are queries."""
    if query_count == 1:
        return [AttentionChunk(slice(None), slice(None), None if note_mask.all() else note_mask[:, None, None])]
    chunks, size = [], _CHUNK_SIZE if note_mask.is_cpu else _GPU_CHUNK_SIZE
    cached = note_mask.shape[1] - query_count
    position = torch.arange(note_mask.shape[1], device=note_mask.device)
    for start in range(0, query_count, size):
        keys = slice(max(cached + start - window + 1, 0), cached + start + size)
        distance = position[cached + start : keys.stop, None] - position[keys]
        # Padding attends to itself, so that no row of the softmax is empty.
        mask = (distance == 0) | ((distance > 0) & (distance < window) & note_mask[:, None, None, keys])
        chunks.append(AttentionChunk(slice(start, start + size), keys, mask))
    return chunks


@dataclass(frozen=True)
class CausalAttention:
    """The attention function of a causal block. Queries and keys have separate RoPE phases."""

    chunks: list[AttentionChunk]
    query_phases: Tensor  # (batch, notes, 1, head size / 2), complex
    key_phases: Tensor
    cache: LayerCache | None

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attend. All shapes are (batch, notes, heads, head size)."""
        query = apply_rope(query, self.query_phases).transpose(1, 2)
        key, value = apply_rope(key, self.key_phases).transpose(1, 2), value.transpose(1, 2)
        if self.cache:
            key, value = self.cache.keys.update(key), self.cache.values.update(value)
        if query.shape[2] == 1:
            return attend(query, key, value, self.chunks[0].mask).transpose(1, 2)
        outputs = [
            attend(query[:, :, queries], key[:, :, keys], value[:, :, keys], mask).transpose(1, 2)
            for queries, keys, mask in self.chunks
        ]
        return torch.cat(outputs, 1)

"""Self-attention with learned relative position embeddings (Shaw et al., 2018; Huang et al., 2020)."""

import torch
from torch import Tensor, nn
from transformers import Cache

from ..blocks.attention import attend
from .configuration_papers import MidiBertPaperConfig


class RelativeAttention(nn.Module):
    """The attention function of a block in the papers' models."""

    def __init__(self, config: MidiBertPaperConfig, layer_index: int) -> None:
        super().__init__()
        self.kind, self.layer_index, self.dropout = config.relative, layer_index, config.attention_dropout
        self.max_distance = config.window - 1
        if self.kind != "none":
            self.distances = nn.Embedding(
                2 * self.max_distance + 1, config.attention_size // config.num_attention_heads
            )

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, cache: Cache | None = None) -> Tensor:
        """Attend. Shapes are (windows, tokens, heads, head size). `mask` broadcasts to (windows, 1, queries, keys)."""
        query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
        if cache is not None:
            key, value = cache.update(key, value, self.layer_index)
        bias = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, torch.finfo(query.dtype).min)
        if self.kind != "none":
            distances = torch.arange(key.shape[2] - 1, -query.shape[2], -1, device=query.device)
            rows = distances.clamp(-self.max_distance, self.max_distance) + self.max_distance
            embeddings = self.distances(rows) / query.shape[-1] ** 0.5
            bias = bias + _skew(query @ embeddings.T)
            if self.kind == "key_query":
                bias = bias + _skew(key @ embeddings.flip(0).T).mT
        return attend(query, key, value, bias, self.dropout * self.training).transpose(1, 2)


def _skew(scores: Tensor) -> Tensor:
    """Re-index scores by distance, (..., rows, rows + columns - 1), as (..., rows, columns)."""
    rows, distances = scores.shape[-2:]
    if rows == 1:
        return scores
    shifted = scores.flatten(-2)[..., rows - 1 : rows - 1 + rows * (distances - 1)]
    return shifted.unflatten(-1, (rows, distances - 1))[..., : distances - rows + 1]

"""The transformer block that every model is made of."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..configuration_midibert import BaseConfig
from .attention import AttentionFunction


@dataclass(frozen=True)
class BlockOptions:
    """The details in which one family's block differs from another's."""

    norm_first: bool = True  # else each sum is normalised, as in BERT
    bias: bool = False
    activation: str = "relu"
    eps: float = 1e-5
    attention_size: int | None = None  # of all heads together; by default the model's width


class Block(nn.Module):
    """Attention, then a feed-forward network, each with a residual connection."""

    def __init__(self, config: BaseConfig, dropout: float = 0.0, style: BlockOptions = BlockOptions()) -> None:
        super().__init__()
        width, attention_size = config.hidden_size, style.attention_size or config.hidden_size
        self.heads, self.dropout, self.norm_first = config.num_attention_heads, dropout, style.norm_first
        self.attention_norm = nn.LayerNorm(width, style.eps)
        self.query_key_value = nn.Linear(width, 3 * attention_size, style.bias)
        self.attention_out = nn.Linear(attention_size, width, style.bias)
        self.feed_norm = nn.LayerNorm(width, style.eps)
        self.feed_in = nn.Linear(width, config.intermediate_size, style.bias)
        self.activation: Callable[[Tensor], Tensor] = torch.relu_ if style.activation == "relu" else F.gelu
        self.feed_out = nn.Linear(config.intermediate_size, width, style.bias)

    def forward(self, hidden: Tensor, attention: AttentionFunction) -> Tensor:
        """Update `hidden`, of shape (windows, notes, width)."""
        if self.norm_first:
            hidden = hidden + self._attend(self.attention_norm(hidden), attention)
            return hidden + self._feed(self.feed_norm(hidden))
        hidden = self.attention_norm(hidden + self._attend(hidden, attention))
        return self.feed_norm(hidden + self._feed(hidden))

    def _attend(self, hidden: Tensor, attention: AttentionFunction) -> Tensor:
        projected = self.query_key_value(hidden).view(*hidden.shape[:2], 3, self.heads, -1)
        return self._drop(self.attention_out(attention(*projected.unbind(2)).flatten(2)))

    def _feed(self, hidden: Tensor) -> Tensor:
        return self._drop(self.feed_out(self.activation(self.feed_in(hidden))))

    def _drop(self, values: Tensor) -> Tensor:
        return F.dropout(values, self.dropout) if self.training and self.dropout else values

"""Layers that start at zero, so that a model that was trained without them can go on training with them."""

from torch import nn


class ZeroLinear(nn.Linear):
    """A projection without a bias."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features, bias=False)


class ZeroEmbedding(nn.Embedding):
    """A table."""

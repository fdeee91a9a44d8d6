"""The configuration of the papers' models, which read a plain sequence of tokens in windows."""

from dataclasses import field
from typing import Any

from ..configuration_midibert import BaseConfig, PieceTask

_CHOICES = {
    "mixer": ("transformer", "lstm", "cnn"),
    "relative": ("none", "key", "key_query"),
    "activation": ("gelu", "relu"),
    "pooling": ("attention", "mean", "max"),
}


class MidiBertPaperConfig(BaseConfig):
    """By default Chou et al.'s BERT-base: `MidiBertPaperConfig(**MidiBertTokenizer(scheme="cp-score").layout)`.

    Attributes:
        scheme: The tokenizer's setting of that name, as is `track_order`.
        window: How many tokens are read at once. A longer piece is cut, with no overlap.
        embedding_size: The width of each field's table, before a linear projection to `hidden_size`; or 0 for
            one table as wide as the model.
        mixer: The sequence model: transformer blocks, a Bi-LSTM, or convolutions over 3, 4 and 5 tokens.
        head_dim: The width of each attention head. By default the heads divide `hidden_size`.
        relative: The relative position embeddings: "none", or as BERT's `relative_key` or `relative_key_query`.
        pooling: How a window becomes one vector.
        task: The key under which the pipeline returns a sequence classifier's labels.
        study: The `PaperDataConfig` that it was trained with, which evaluation reuses.
        kind_sizes: The vocabulary size of each token type, which weights it in the masked-LM loss.

    """

    model_type = "midibert-paper"

    scheme: str = "cp-score"
    track_order: bool = False
    window: int = 512
    embedding_size: int = 256
    mixer: str = "transformer"
    hidden_size: int = 768
    intermediate_size: int = 3072
    num_attention_heads: int = 12
    head_dim: int | None = None
    num_hidden_layers: int = 12
    relative: str = "key_query"
    learned_positions: bool = False
    causal: bool = False
    norm_first: bool = False
    activation: str = "gelu"
    layer_norm_eps: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    pooling: str = "attention"
    head_size: int = 256
    task: str = PieceTask.name
    study: dict[str, Any] = field(default_factory=dict)

    pad_ids: list[int] = field(default_factory=list)
    mask_ids: list[int] = field(default_factory=list)
    kind_sizes: list[int] = field(default_factory=list)
    pad_token_id: int | None = None  # type: ignore[assignment]

    def __post_init__(self, **kwargs: Any) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}")
        super().__post_init__(**kwargs)

    @property
    def attention_size(self) -> int:
        """The width of all attention heads together."""
        return self.head_dim * self.num_attention_heads if self.head_dim else self.hidden_size

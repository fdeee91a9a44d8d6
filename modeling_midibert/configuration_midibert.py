"""The configuration of a MidiBERT model."""

from dataclasses import field
from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 1
FIRST_VALUE = 2  # In every field of a token, id 0 is padding and id 1 is unknown.


class MidiBertConfig(PreTrainedConfig):
    """The trunk's shape, and what it must know about the tokens: `MidiBertConfig(**tokenizer.layout)`.

    Attributes:
        layer_views: What each layer reads. "score" is all notes in order of time, "part" is each
            instrument's own notes, and "ensemble" is one summary per instrument of the whole piece.
        score_window: How many notes attend to one another in a "score" layer.
        part_window: The same for a "part" layer.
        embedded_fields: Fields with a table of their own. Times, durations and relative velocities
            always reach the model through its derived features.
        duration_steps: The length, in steps, of each value of the duration field.

    """

    model_type = "midibert"

    hidden_size: int = 96
    intermediate_size: int = 288
    num_attention_heads: int = 3
    layer_views: list[str] = field(
        default_factory=lambda: ["part", "ensemble", *["score", "part"] * 3, "ensemble", "score", "part"]
    )
    score_window: int = 256
    part_window: int = 64
    conv_kernel: int = 7
    ensemble_dropout: float = 0.1
    initializer_range: float = 0.02
    embedded_fields: list[str] = field(default_factory=lambda: ["pitch", "instrument"])

    field_names: list[str] = field(default_factory=list)
    field_sizes: list[int] = field(default_factory=list)
    steps_per_second: int = 100
    duration_steps: list[int] = field(default_factory=list)
    pad_token_id: int = 0
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"this model has format {self.format_version}; upgrade MidiBERT to open it")
        super().__post_init__(**kwargs)

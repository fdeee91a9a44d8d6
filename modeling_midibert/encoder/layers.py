"""The encoder's layers, which apply the transformer block to windows of notes and to parts."""

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from ..blocks.attention import WindowAttention, rope_phases
from ..blocks.block import Block
from ..blocks.parallel import map_chunks
from ..configuration_midibert import MidiBertConfig
from .views import MAX_SEGMENTS, PADDING_SEGMENT, PartPooling, View, constant

_CPU_CHUNK = 1024  # notes at once, to stay in the processor's cache
_SHORTEST_PERIOD, _LONGEST_PERIOD = 16, 12_000  # centiseconds
_PITCH_PERIODS = (12, 7, 24, 48, 144)  # semitones


def note_rope_phases(view: View, head_size: int) -> Tensor:
    """Return RoPE phases, (batch, notes, 1, head size / 2): most pairs rotate with the onset, the rest with pitch."""
    pitch_periods = _PITCH_PERIODS[: head_size // 4]
    count = head_size // 2 - len(pitch_periods)
    ratio = _LONGEST_PERIOD / _SHORTEST_PERIOD
    time_periods = [round(_SHORTEST_PERIOD * ratio ** (index / (count - 1))) for index in range(count)]
    periods = constant((*time_periods, *pitch_periods), view.onset.device)
    return rope_phases(torch.stack([view.onset] * count + [view.pitch] * len(pitch_periods), -1), periods)


class NoteLayer(GradientCheckpointingLayer):
    """A depthwise convolution over neighbouring notes, then shifted-window attention as in Swin (Liu et al., 2021).

    Windows are counted from the piece's first note, so padding never moves them. A `shifted` layer starts half a
    window later.
    """

    def __init__(self, config: MidiBertConfig, window: int, shifted: bool) -> None:
        super().__init__()
        width, kernel = config.hidden_size, config.conv_kernel
        self.window, self.shift = window, shifted * window // 2
        self.conv_norm = nn.LayerNorm(width)
        self.conv = nn.Conv2d(width, width, (1, kernel), padding=(0, kernel // 2), groups=width, bias=False)
        self.block = Block(config, config.hidden_dropout)

    def forward(self, hidden: Tensor, view: View, phases: Tensor) -> Tensor:
        """Update `hidden`, (batch, notes, width)."""
        hidden, segment = view.sort(hidden), view.segment
        normed = self.conv_norm(hidden) * (segment != PADDING_SEGMENT)[..., None]
        # As an image with its channels last, the stream is convolved in place, with no copy.
        hidden = hidden + self.conv(normed[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]

        # Cyclic shift: the notes after the last whole window join those before the first, in segments of their own.
        batch, length, width = hidden.shape
        tail = max(length - self.shift, 0) % self.window
        wrapped = torch.arange(length, 0, -1, device=hidden.device) <= tail
        inputs = (hidden, segment + MAX_SEGMENTS * wrapped, phases)
        rolled = [values.roll(tail, 1) if tail else values for values in inputs]

        def attend(chunk: tuple[slice, int]) -> Tensor:
            span, size = chunk
            windows, *positions = (values[:, span].unflatten(1, (-1, size)).flatten(0, 1) for values in rolled)
            attended: Tensor = self.block(windows, WindowAttention(*positions))
            return attended.view(batch, -1, width)

        chunk_size = _CPU_CHUNK // batch if hidden.is_cpu and not self.training else length
        hidden = torch.cat(map_chunks(attend, self._spans(length, tail, chunk_size)), 1)
        return view.unsort(hidden.roll(-tail, 1) if tail else hidden)

    def _spans(self, length: int, tail: int, chunk: int) -> list[tuple[slice, int]]:
        """Return spans of about `chunk` notes, each with the size of its windows. The first may be irregular."""
        irregular = min(tail + self.shift, length) * (tail + self.shift != self.window)
        step = max(chunk // self.window, 1) * self.window
        regular = [(slice(start, start + step), self.window) for start in range(irregular, length, step)]
        return [(slice(irregular), irregular), *regular] if irregular else regular


class EnsembleLayer(GradientCheckpointingLayer):
    """Mean-pools each part over the whole piece, lets the parts attend to one another, and broadcasts the result."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__()
        self.note_norm = nn.LayerNorm(config.hidden_size)
        self.block = Block(config, config.ensemble_dropout)
        self.norm = nn.LayerNorm(config.hidden_size)
        self.out = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        self.dropout = nn.Dropout(config.ensemble_dropout)

    def forward(self, hidden: Tensor, parts: PartPooling) -> Tensor:
        """Update `hidden`, (batch, notes, width)."""
        pooled = self.block(self.dropout(parts.mean(self.note_norm(hidden))), WindowAttention(parts.part_mask))
        return hidden + parts.broadcast(self.out(self.norm(pooled)))

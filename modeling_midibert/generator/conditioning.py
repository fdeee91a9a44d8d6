"""Conditioning for a whole piece: the control vector, the last onset, notes to accompany, and timed controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import DRUMS
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT

from ..configuration_midibert import MidiBertGeneratorConfig
from .context import DURATION, GAP, PITCH, PITCH_CLASS, PITCH_CLASS_IDS, VELOCITY, read_columns
from .controls import BASS, CHORD, HARMONY_FEATURES, KEY, NOVELTY, control_features
from .given_roll import ROLL_PITCH_CLASS_FEATURES, roll_features

NO_ENDING = 2**40  # the last onset, in steps, of a piece whose end is not known
STYLE_NOTES = 640  # how many of a prompt's last notes the control vector describes
_STYLE_FEATURES = 12 + 6  # a pitch-class histogram, and the texture
PITCH_CLASS_SETS = 2 + (HARMONY_FEATURES + ROLL_PITCH_CLASS_FEATURES) // 12


@dataclass(frozen=True)
class NoteConditioning:
    """What the conditioning says at some onsets, each as (batch, notes, features), or None where it is silent."""

    melody: Tensor | None
    band: Tensor | None
    given_pitch_classes: Tensor | None
    controls: Tensor | None

    def pitch_class_sets(self, chroma: Tensor) -> Tensor:
        """Join the written notes' `chroma`, the asked harmony and the given notes': (batch, notes, sets, 12)."""
        parts = [chroma]
        if self.controls is not None:
            parts.append(self.controls[..., :HARMONY_FEATURES])
        if self.given_pitch_classes is not None:
            parts.append(F.pad(self.given_pitch_classes, (HARMONY_FEATURES * (self.controls is None), 0)))
        return torch.cat(parts, -1).unflatten(-1, (-1, 12))


@dataclass(frozen=True)
class Conditioning:
    """The conditioning of a batch, as the decoder reads it at every note."""

    control_embedding: Tensor  # (batch, 1, width)
    last_onset: Tensor  # (batch, 1), in steps
    given_roll: Tensor | None  # from `roll_prefix_sums`
    control_ids: Tensor | None  # (batch, sixteenths, controls)

    def at(self, onset: Tensor) -> NoteConditioning:
        """Read the parts that change with time."""
        melody, band, pitch_classes = (None,) * 3 if self.given_roll is None else roll_features(self.given_roll, onset)
        controls = None if self.control_ids is None else control_features(self.control_ids, onset)
        return NoteConditioning(melody, band, pitch_classes, controls)

    def with_unguided_copies(self) -> Conditioning:
        """Follow each piece of the batch by a copy that is told no chords, key, novelty or given notes."""
        doubled = self.batch_repeat_interleave(2)
        if doubled.control_ids is not None:
            doubled.control_ids[1::2, :, [CHORD, BASS, KEY, NOVELTY]] = 0
        if doubled.given_roll is not None:
            doubled.given_roll[1::2] = 0
        return doubled

    def batch_repeat_interleave(self, repeats: int) -> Conditioning:
        """Repeat each piece of the batch."""
        tensors: list[Any] = [v if v is None else v.repeat_interleave(repeats, 0) for v in vars(self).values()]
        return Conditioning(*tensors)


def control_vector_size(config: MidiBertGeneratorConfig) -> int:
    """Return the length of a control vector."""
    return len(config.genres) + DRUMS + 1 + _STYLE_FEATURES


def make_control_vector(
    config: MidiBertGeneratorConfig,
    genre: str | None = None,
    instruments: Sequence[int] = (),
    reference_ids: Tensor | None = None,
) -> Tensor:
    """Join a one-hot genre, multi-hot instruments, and the key and texture of `reference_ids`, (notes, fields).

    A part that is not given is zeros.
    """
    genre_features = torch.tensor([float(name == genre) for name in config.genres])
    instrument_features = torch.zeros(DRUMS + 1)
    instrument_features[list(instruments)] = 0.5
    style = torch.zeros(_STYLE_FEATURES) if reference_ids is None else _style_features(reference_ids.cpu(), config)
    return torch.cat([genre_features, instrument_features, style])


def _style_features(ids: Tensor, config: MidiBertGeneratorConfig) -> Tensor:
    """Return the pitch-class histogram and the texture, each roughly standardised."""
    notes = read_columns(ids[None], config)[:, 0]
    histogram = notes[PITCH_CLASS].bincount(minlength=PITCH_CLASS_IDS)[1:]
    mean = notes.float().mean(1)
    beats = (notes[GAP, 1:] - FIRST_VALUE).sum() / STEPS_PER_BEAT + 1
    texture = [
        torch.ones(()),  # marks that there is a reference
        (len(ids) / beats / 5).log(),  # note density
        (notes[GAP] == FIRST_VALUE).float().mean() * 3 - 1.5,  # the share of notes that sound with the previous one
        (mean[PITCH] - 62) / 8,
        (mean[VELOCITY] - 75) / 25,
        (mean[DURATION] - 18) / 12,
    ]
    return torch.cat([(12 * histogram / histogram.sum().clamp(min=1)).sqrt() - 0.85, torch.stack(texture)])

"""Histograms of a piece in its own key and beats, as the multi-task encoder's heads predict them."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import DRUMS

from ..analysis.analysis_labels import BEAT_PERIODS, METRES, QUALITIES
from ..encoder.features import time_bin
from ..encoder.views import NoteValues, constant
from .histograms import Axes, joint_bin

ANALYSIS_TASKS = ("part", "chord", "key", "beat_phase", "beat_period", "beat_number", "metre")
MELODY = 0  # among the labels of `part`
# General MIDI's bass drums, snares, closed hi-hats, open hi-hats, rides, and toms with crashes. The rest is percussion.
_KIT = ((35, 36), (37, 38, 39, 40), (42, 44), (46,), (51, 53, 59), (41, 43, 45, 47, 48, 49, 50, 52, 55, 57))
_DRUM_ROLES = tuple(next((role for role, keys in enumerate(_KIT) if key in keys), len(_KIT)) for key in range(128))
_MELODY_ROLE, _BASS_ROLE, _OTHER_ROLE = range(len(_KIT) + 1, len(_KIT) + 4)
_HIGHEST_BASS = 47
ANALYSIS_HISTOGRAMS = {
    "role by beat phase": (_OTHER_ROLE + 1, 12),
    "role by eighth of the bar": (_OTHER_ROLE + 1, 8),
    "beat period": (len(BEAT_PERIODS) // 2,),
    "metre": (len(METRES) + 1,),
    "chord in key": (2, 12, len(QUALITIES)),
    "role by chord tone": (3, 12),
    "melody degree": (2, 12),
    "melody interval": (25,),
    "melody duration": (16,),
    "melody instrument": (32,),
}


def analysis_bins(notes: NoteValues, logits: Mapping[str, Tensor]) -> Tensor:
    """Return each note's bin in each histogram, given the logits of `ANALYSIS_TASKS`."""
    label = {task: values.argmax(-1) for task, values in logits.items()}
    pitched = notes.instrument != DRUMS
    melody = pitched & (label["part"] == MELODY)
    role = torch.where(melody, _MELODY_ROLE, torch.where(notes.pitch <= _HIGHEST_BASS, _BASS_ROLE, _OTHER_ROLE))
    role = torch.where(pitched, role, constant(_DRUM_ROLES, role.device)[notes.pitch])
    mode, tonic, root, phase = label["key"] // 12, label["key"] % 12, label["chord"] % 12, label["beat_phase"]

    # Sorting brings the melody's notes next to one another.
    order = (~(melody & notes.note_mask)).long().argsort(dim=1, stable=True)
    line = notes.pitch.gather(1, order)
    interval = torch.zeros_like(line).scatter(1, order, F.pad(line.diff(dim=1), (1, 0)))
    counted: list[tuple[Tensor, Axes]] = [
        (notes.note_mask, (role, phase)),
        (notes.note_mask, (role, label["beat_number"] % 4 * 2 + phase // 6)),
        (notes.note_mask, (label["beat_period"] // 2,)),
        (notes.note_mask, (label["metre"],)),
        (pitched, (mode, (root - tonic) % 12, label["chord"] // 12)),
        (pitched, (role - _MELODY_ROLE, (notes.pitch - root) % 12)),
        (melody, (mode, (notes.pitch - tonic) % 12)),
        (melody, (interval + 12,)),
        (melody, (time_bin(notes.duration) / 1.5,)),
        (melody, (notes.instrument // 4,)),
    ]
    shapes = ANALYSIS_HISTOGRAMS.values()
    return torch.stack([joint_bin(axes, shape, at) for (at, axes), shape in zip(counted, shapes, strict=True)], -1)

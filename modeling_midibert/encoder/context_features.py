"""Chroma and tempogram features around each note, from running sums: linear in a piece's length."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import DRUMS

from ..blocks.parallel import map_chunks
from .features import CHORD_STEPS
from .views import NoteValues

_CHROMA_REACHES = (30, 100, 400, 2000)  # centiseconds before and after the onset
_BASS_REACH = 100
_CHROMAS = 2 * len(_CHROMA_REACHES) + 5
_OCTAVES, _PERIODS_PER_OCTAVE, _SHORTEST_PERIOD = 5, 7, 12.0  # from 0.12 s to 3.5 s
_CYCLES = 4  # to each side, of an octave's shortest period
_ACCENTS = 2
_TICKS = 16  # to a centisecond. Periods are whole ticks, which keeps phases exact after hours of music.
_FIXED_POINT = 4096  # Sums of integers are exact, and Apple GPUs have no float64.
CONTEXT_FEATURES = 2 * 12 * _CHROMAS + 2 * _ACCENTS * _OCTAVES * _PERIODS_PER_OCTAVE


def context_features(notes: NoteValues) -> Tensor:
    """Return floats of shape (batch, notes, CONTEXT_FEATURES)."""
    chroma, tempogram = map_chunks(lambda features: features(notes), [chroma_features, tempogram_features])
    degrees = (notes.pitch[..., None, None] + torch.arange(12, device=chroma.device)) % 12
    relative = chroma.gather(-1, degrees.expand_as(chroma))  # counted from the note's own pitch class
    return torch.cat([chroma.flatten(2), relative.flatten(2), tempogram], -1)


def chroma_features(notes: NoteValues) -> Tensor:
    """Return pitch-class profiles, (batch, notes, profiles, 12), each scaled to a maximum of 1.

    They cover the notes before and after the onset at several reaches, those that begin with it, the whole piece, and,
    weighted towards the bass, the notes just before, with and just after it.
    """
    pitched = notes.note_mask & notes.pitch_known & (notes.instrument != DRUMS)
    length = (notes.duration.clamp(max=100) + 20) * pitched
    lowness = 1 << ((84 - notes.pitch).clamp(0, 54) // 3)  # doubles with every three semitones down
    pitch_class = F.one_hot(notes.pitch % 12, 12)
    # Integers keep the running sums exact, however long the piece.
    sums, bass_sums = (_running_sums(pitch_class * weight[..., None]) for weight in (length, length * lowness))

    start, stop = _sums_at(sums, notes, -CHORD_STEPS), _sums_at(sums, notes, CHORD_STEPS + 1)
    past, future = ([_sums_at(sums, notes, sign * reach) for reach in _CHROMA_REACHES] for sign in (-1, 1))
    bass = [_sums_at(bass_sums, notes, edge) for edge in (-_BASS_REACH, -CHORD_STEPS, CHORD_STEPS + 1, _BASS_REACH)]
    profiles = [
        *(start - earlier for earlier in past),
        *(later - start for later in future),
        stop - start,
        sums[:, -1:].expand_as(start),
        *(later - earlier for earlier, later in pairwise(bass)),
    ]
    chroma = torch.stack(profiles, 2).float()
    return (chroma / chroma.amax(-1, keepdim=True).clamp(min=1)).sqrt()


def tempogram_features(notes: NoteValues) -> Tensor:
    """Return a Fourier tempogram around each note (Grosche and Müller, 2011), with phases counted from its onset.

    The real part at a period is large if the note lies on a pulse of that period. Onsets are weighted in two ways:
    by velocity, and by length and depth, as the notes that mark beats and bars are long, low or a bass drum's.
    """
    drums = notes.instrument == DRUMS
    level = ((notes.velocity + 16) * notes.note_mask).sum(1, True) / notes.note_mask.sum(1, True).clamp(min=1)
    loudness = ((notes.velocity + 16) / level.clamp(min=1)) ** 2  # So one velocity for all is as good as none.
    depth = (notes.duration.clamp(max=150) + 5) / 50 * ((90 - notes.pitch).clamp(6, 60) / 30) ** 2
    accents = torch.stack([loudness, torch.where(drums, 2.0 * (notes.pitch <= 36), depth)], -1)
    accents = accents * notes.note_mask[..., None]
    steps = torch.arange(_PERIODS_PER_OCTAVE, device=accents.device) / _PERIODS_PER_OCTAVE
    features = []
    for octave in range(_OCTAVES):
        shortest = _SHORTEST_PERIOD * 2**octave
        periods = (_TICKS * shortest * 2**steps).round().long()
        angle = (notes.onset[..., None] * _TICKS % periods) * (2 * math.pi / periods)
        cos, sin = angle.cos()[:, :, None], angle.sin()[:, :, None]
        terms = torch.cat([cos, sin, torch.ones_like(cos[..., :1])], -1) * accents[..., None]
        sums, reach = _running_sums((terms.flatten(2) * _FIXED_POINT).long()), round(_CYCLES * shortest)
        window = (_sums_at(sums, notes, reach) - _sums_at(sums, notes, -reach)).float().view_as(terms)
        real, imaginary = (window[..., :-1] / (window[..., -1:] + _FIXED_POINT)).chunk(2, -1)
        features += [real * cos + imaginary * sin, real * sin - imaginary * cos]
    return 3 * torch.cat(features, -1).flatten(2)


def _running_sums(values: Tensor) -> Tensor:
    return F.pad(values.cumsum(1), (0, 0, 1, 0))


def _sums_at(sums: Tensor, notes: NoteValues, offset: int) -> Tensor:
    """Return the sum over the notes that begin before each onset plus `offset`."""
    index = torch.searchsorted(notes.onset, notes.onset + offset)
    index = index + sums.shape[1] * torch.arange(len(sums), device=sums.device)[:, None]
    return sums.flatten(0, 1).index_select(0, index.flatten()).unflatten(0, index.shape)

"""Hand-crafted features of a piece: a few scalar measures, and histograms of harmony, touch, rhythm and voicing."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import DRUMS

from ..encoder.features import CHORD_STEPS, NOTES_ABOVE, NOTES_BELOW, time_bin
from ..encoder.views import NoteValues
from .harmony import Harmony

MEASURES = 12
# Each histogram has one or two axes, of so many bins. One more bin takes the notes that it does not count.
HISTOGRAMS = {
    "scale degree": (2, 12),
    "top degree": (2, 12),
    "bass degree": (2, 12),
    "chord in key": (2, 12),
    "chord quality": (2, 8),
    "note in chord": (2, 12),
    "pitch": (96,),
    "drum": (48,),
    "instrument": (DRUMS + 1,),
    "register by family": (17, 8),
    "duration by family": (17, 9),
    "velocity": (64,),
    "velocity by register": (16, 8),
    "duration by register": (16, 8),
    "velocity by duration": (12, 12),
    "accent by register": (12, 8),
    "accent by interval": (12, 10),
    "lag by direction": (12, 3),
    "lag by accent": (8, 8),
    "release": (25,),
    "density": (32,),
    "pace": (32,),
    "rhythm": (49,),
    "unevenness": (21,),
    "step by gap": (17, 10),
    "two steps": (12, 12),
    "voicing": (251,),
    "size by span": (8, 9),
}
_AROUND, _NEAR = 24, 8  # notes to each side, for the pace and for an accent

Axes = tuple[Tensor, ...]


def histogram_bins(notes: NoteValues, harmony: Harmony, neighbour_bins: Tensor) -> tuple[Tensor, Tensor]:
    """Return each note's measures, (batch, notes, MEASURES), and its bin in each histogram."""
    gap = notes.onset.diff(dim=1, prepend=notes.onset[:, :1] - 50)
    time = _moving_average(gap.clamp(max=200), notes.note_mask, _AROUND) + 0.5
    density, pace = (
        torch.log2(100 / time) - 2,
        torch.log2(100 * _moving_average(gap > CHORD_STEPS, notes.note_mask, _AROUND) / time + 0.1) - 2,
    )
    measures = [
        density,
        pace,
        notes.velocity / 16 - 4,
        notes.pitch / 12 - 5,
        (notes.pitch / 12 - 5).abs(),
        torch.log2((notes.duration + 3) / 30),
        harmony.brightness * 8,
        harmony.minor_key,
        harmony.key_fit * 4 - 3,
        harmony.minor_chord,
        harmony.quality == 0,
        harmony.chord_fit * 4 - 3,
    ]
    every, pitched = notes.note_mask, notes.instrument != DRUMS
    degree = harmony.minor_key, (notes.pitch - harmony.tonic) % 12
    counted: list[tuple[Tensor, dict[str, Axes]]] = [
        (pitched, _tonal(notes, harmony) | {"scale degree": degree}),
        (pitched & (neighbour_bins[..., NOTES_ABOVE] == 0), {"top degree": degree}),
        (pitched & (neighbour_bins[..., NOTES_BELOW] == 0), {"bass degree": degree}),
        (~pitched, {"drum": (notes.pitch - 35,)}),
        (every, _touch(notes, gap) | {"density": (density * 4 + 8,), "pace": (pace * 5 + 12,)}),
        (gap > CHORD_STEPS, _chords(notes, gap > CHORD_STEPS)),
    ]
    bins = {name: joint_bin(axes, HISTOGRAMS[name], at) for at, group in counted for name, axes in group.items()}
    return torch.stack([measure.float() for measure in measures], -1), torch.stack(
        [bins[name] for name in HISTOGRAMS], -1
    )


def joint_bin(axes: Axes, shape: tuple[int, ...], where: Tensor) -> Tensor:
    """Return each note's bin in a histogram, counted from 1, or 0 outside `where`."""
    index = torch.zeros_like(where, dtype=torch.long)
    for values, size in zip(axes, shape, strict=True):
        index = index * size + values.long().clamp(0, size - 1)
    return (index + 1) * where


def _moving_average(values: Tensor, note_mask: Tensor, reach: int) -> Tensor:
    running = F.pad(torch.stack([values * note_mask, note_mask]).long(), (reach + 1, reach)).cumsum(-1)
    total, count = running[..., 2 * reach + 1 :] - running[..., : -2 * reach - 1]
    return total / count.clamp(min=1)


def _diff(values: Tensor) -> Tensor:
    return values.diff(dim=1, prepend=values[:, :1])


def _tonal(notes: NoteValues, harmony: Harmony) -> dict[str, Axes]:
    return {
        "chord in key": (harmony.minor_chord, (harmony.root - harmony.tonic + 9 * harmony.minor_key) % 12),
        "chord quality": (harmony.minor_key, harmony.quality),
        "note in chord": (harmony.minor_chord, (notes.pitch - harmony.root) % 12),
        "pitch": (notes.pitch - 18,),
    }


def _touch(notes: NoteValues, gap: Tensor) -> dict[str, Axes]:
    """Describe how each note is attacked and released."""
    velocity, length = notes.velocity, time_bin(notes.duration)
    register, family = (notes.pitch - 24) // 10, notes.instrument // 8
    interval, louder = _diff(notes.pitch), _diff(velocity)
    end = notes.onset + notes.duration
    after = torch.searchsorted(notes.onset, end).clamp(1, end.shape[1] - 1)
    early, late = end - notes.onset.gather(1, after), end - notes.onset.gather(1, after - 1)
    return {
        "instrument": (notes.instrument,),
        "register by family": (family, register),
        "duration by family": (family, length / 3.4),
        "velocity": (velocity // 2,),
        "velocity by register": (velocity // 8, register),
        "duration by register": (length / 2, register),
        "velocity by duration": (velocity // 10, length / 2.4),
        "accent by register": ((velocity - _moving_average(velocity, notes.note_mask, _NEAR)) / 5 + 6.5, register),
        "accent by interval": ((louder + 3) // 6 + 6, interval // 5 + 5),
        "lag by direction": (gap, interval.sign() + 1),
        "lag by accent": (gap, (louder + 4) // 8 + 4),
        "release": (torch.where(early.abs() < late, early, late) + 12,),
    }


def _chords(notes: NoteValues, starts: Tensor) -> dict[str, Axes]:
    """Describe each note's chord, and how the top line comes to it."""
    chord = (starts.cumsum(1) - 1).masked_fill(~notes.note_mask, starts.shape[1] - 1)

    def reduce(values: Tensor, how: str) -> Tensor:
        index = chord.view(*chord.shape, *[1] * (values.ndim - 2)).expand_as(values)
        return torch.zeros_like(values).scatter_reduce(1, index, values, how, include_self=False)

    top, bass, onset = reduce(notes.pitch, "amax"), reduce(notes.pitch, "amin"), reduce(notes.onset, "amin")
    tones = reduce(F.one_hot((notes.pitch - bass.gather(1, chord)) % 12, 12), "amax")
    step, gap = _diff(top), _diff(onset).clamp(min=0)
    by_chord = {
        "rhythm": (8 * _diff(torch.log2(gap + 1)) + 24.501,),
        "unevenness": (_diff(gap) + 10,),
        "step by gap": (step // 2 + 8, time_bin(gap) / 2.3),
        "two steps": (step % 12, (step - _diff(step)) % 12),
        "voicing": ((tones << torch.arange(12, device=tones.device)).sum(-1) % HISTOGRAMS["voicing"][0],),
        "size by span": (reduce(torch.ones_like(top), "sum") - 1, (top - bass) // 6),
    }
    return {name: tuple(values.gather(1, chord) for values in axes) for name, axes in by_chord.items()}

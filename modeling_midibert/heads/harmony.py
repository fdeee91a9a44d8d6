"""The key and the chord around each note, by matching templates."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import DRUMS

from ..encoder.views import NoteValues

# How well each scale degree fits a major and a minor key (Krumhansl and Kessler, 1982).
_KEYS = (
    (6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88),
    (6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17),
)
# Major, minor, diminished, suspended, augmented, and the dominant, major and minor sevenths.
_CHORDS = ((0, 4, 7), (0, 3, 7), (0, 3, 6), (0, 5, 7), (0, 4, 8), (0, 4, 7, 10), (0, 4, 7, 11), (0, 3, 7, 10))
_MINOR_CHORDS = (1, 2, 7)
_KEY_REACH, _CHORD_REACH = 1500, 50  # centiseconds to each side
_LONGEST = 100  # A note weighs by its duration, up to a second.


@dataclass(frozen=True)
class Harmony:
    """Every tensor is (batch, notes). Tonic and root are pitch classes."""

    tonic: Tensor
    minor_key: Tensor
    brightness: Tensor  # how much better the best major key fits than the best minor one
    key_fit: Tensor
    root: Tensor
    quality: Tensor  # an index into _CHORDS
    minor_chord: Tensor
    chord_fit: Tensor


def find_harmony(notes: NoteValues) -> Harmony:
    """Name the key over half a minute and the chord over a second. Low notes count more."""
    device = notes.pitch.device
    weight = (notes.duration.clamp(max=_LONGEST) + 20) * (2 + (notes.pitch < 55))
    weight = weight * (notes.note_mask & (notes.instrument != DRUMS))
    # Whole numbers keep the running totals exact, however long the piece.
    totals = F.pad((F.one_hot(notes.pitch % 12, 12) * weight[..., None]).cumsum(1), (0, 0, 1, 0))

    def fit(templates: Tensor, reach: int) -> Tensor:
        """Correlate what sounds near each note with each template in each transposition: (batch, notes, kinds, 12)."""
        first, last = (
            totals.gather(1, torch.searchsorted(notes.onset, notes.onset + shift)[..., None].expand(-1, -1, 12))
            for shift in (-reach, reach)
        )
        transposed = torch.stack([templates.roll(step, 1) for step in range(12)], 1)
        with torch.autocast(device.type, enabled=False):
            return torch.einsum("bnp,ktp->bnkt", _centre((last - first).float()), _centre(transposed))

    keys = fit(torch.tensor(_KEYS, device=device), _KEY_REACH)
    tones = [[(1.2 if step == 0 else 1.0) * (step in chord) for step in range(12)] for chord in _CHORDS]
    chords = fit(torch.tensor(tones, device=device), _CHORD_REACH)
    # Rounding lets the first of equally good matches win on every machine.
    key_fit, key = keys.flatten(2).round(decimals=3).max(-1)
    chord_fit, chord = chords.flatten(2).round(decimals=3).max(-1)
    major, minor = keys.amax(-1).unbind(-1)
    minor_chord = torch.isin(chord // 12, torch.tensor(_MINOR_CHORDS, device=device))
    return Harmony(key % 12, key // 12, major - minor, key_fit, chord % 12, chord // 12, minor_chord, chord_fit)


def _centre(values: Tensor) -> Tensor:
    return F.normalize(values - values.mean(-1, keepdim=True), dim=-1)

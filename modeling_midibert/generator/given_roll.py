"""Features of the notes that are given ahead of time, such as a melody to accompany: their piano roll, pooled."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import DRUMS
from tokenization.vocabulary import FIRST_VALUE

from .context import END, INSTRUMENT, ONSET, PITCH, PITCH_CLASS, PITCH_CLASS_IDS, cached_tensor, nearest_sixteenth

_SPAN_EDGES = (-4, 0, 1, 2, 4, 6, 8, 12, 16, 24, 32)  # sixteenths from an onset; the roll is averaged between them
LOOKAHEAD = _SPAN_EDGES[-1]
MELODY_CHANNELS = 12 + 3  # pitch classes, then pitch height, onsets, and whether the notes still go on
_BAND_CHANNELS = 2 * (12 + 1) + 4  # pitch class and height of the bass and of the top; polyphony, kick, snare, drums
MELODY_FEATURES, BAND_FEATURES = ((len(_SPAN_EDGES) - 1) * count for count in (MELODY_CHANNELS, _BAND_CHANNELS))
_NEAR_SPANS = 6  # those up to two beats ahead
ROLL_PITCH_CLASS_FEATURES = _NEAR_SPANS * 2 * 12
_KICK_BELOW, _SNARE_BELOW = FIRST_VALUE + 37, FIRST_VALUE + 41


def roll_prefix_sums(notes: Tensor) -> Tensor:
    """Convert columns, in any order, to the prefix sums of their piano roll: (batch, sixteenths + 1, channels).

    Every term is a multiple of 1/16 and at most 2 in size, so float32 sums are exact for 2**19 sixteenths.
    """
    pitch, pitched, is_drum = notes[PITCH], notes[PITCH_CLASS] > 0, notes[INSTRUMENT] == FIRST_VALUE + DRUMS
    start = nearest_sixteenth(notes[ONSET])
    stop = torch.maximum(nearest_sixteenth(notes[END]), start + 1) * (pitched | is_drum)
    length = int(stop.max()) + 1

    def sounding(weights: Tensor) -> Tensor:
        """Sum integer weights by sixteenth and pitch class."""
        changes = weights.new_zeros(len(weights), length * PITCH_CLASS_IDS)
        changes.scatter_add_(1, start * PITCH_CLASS_IDS + notes[PITCH_CLASS], weights)
        changes.scatter_add_(1, stop * PITCH_CLASS_IDS + notes[PITCH_CLASS], -weights)
        return changes.unflatten(1, (length, -1)).cumsum(1)[..., 1:].float()

    def onsets(mask: Tensor) -> Tensor:
        return start.new_zeros(len(mask), length).scatter_add_(1, start, mask.long())[..., None].clamp(max=1)

    def outer_voice(semitones: Tensor) -> list[Tensor]:
        """Return the pitch class and the height of the note with the most `semitones`, by a soft maximum."""
        weights = sounding(1 << (semitones.clamp(0, 90) // 2))
        most = weights.amax(-1, keepdim=True).clamp(min=1)
        return [weights / most, most.log2() / 24]

    counts = sounding(pitched.long())
    ongoing = torch.arange(length, device=notes.device)[:, None] < stop.amax(1)[:, None, None]
    height = sounding(pitch - 72).sum(-1, keepdim=True) / 16
    melody = [counts.clamp(max=1), height.clamp(-2, 1), onsets(pitched), ongoing]
    drums = [is_drum & (pitch < _KICK_BELOW), is_drum & (pitch >= _KICK_BELOW) & (pitch < _SNARE_BELOW), is_drum]
    polyphony = (counts.sum(-1, keepdim=True) / 8).clamp(max=2)
    roll = torch.cat([*melody, *outer_voice(110 - pitch), *outer_voice(pitch - 20), polyphony, *map(onsets, drums)], -1)
    return F.pad(((16 * roll).round() / 16).cumsum(1), (0, 0, 1, 0))


def roll_features(prefix_sums: Tensor, onset: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Average the roll over spans from a beat before each onset to eight beats after.

    Return the channels that describe a melody, the further ones for a band, and the pitch classes of all notes and of
    the bass in the nearest spans, each as (batch, notes, features).
    """
    offsets, widths = _spans(onset.device)
    edges = (nearest_sixteenth(onset)[..., None] + offsets).clamp(0, prefix_sums.shape[1] - 1)
    at_edges = prefix_sums[torch.arange(len(prefix_sums), device=prefix_sums.device)[:, None, None], edges]
    means = at_edges.diff(dim=2) / widths
    melody, band = means[..., :MELODY_CHANNELS], means[..., MELODY_CHANNELS:]
    pitch_classes = torch.cat([melody[:, :, :_NEAR_SPANS, :12], band[:, :, :_NEAR_SPANS, :12]], -1)
    return melody.flatten(2), band.flatten(2), pitch_classes.flatten(2)


@cached_tensor
def _spans(device: torch.device) -> tuple[Tensor, ...]:
    edges = torch.tensor(_SPAN_EDGES, device=device)
    return edges, edges.diff()[:, None]

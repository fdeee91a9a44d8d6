"""Controls that change with time: chord, key, novelty, whether the melody is written, and the end of a gap."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import Ints

from ..analysis.analysis_labels import CHORDS, KEYS, PITCH_CLASSES, QUALITIES
from .context import SIXTEENTHS_PER_BEAT, cached_tensor, nearest_sixteenth

# `control_ids` has a row for each sixteenth, with these columns. Each holds 1 more than its value, or 0 for not given.
CONTROLS = ("chord", "bass", "key", "novelty", "lead", "beats_to_resume")
CHORD, BASS, KEY, NOVELTY, LEAD, BEATS_TO_RESUME = range(len(CONTROLS))
NOVELTY_EDGES = (0.08, 0.3, 0.55)  # between the levels, in 1 less the F1 of a bar and the most similar earlier one
_WIDTH = 24  # features of each control, and the most values of any but the chord
_CHORD_OFFSETS = (0, 2, 4, 8, 16)  # sixteenths ahead
_READS = (*((CHORD, offset) for offset in _CHORD_OFFSETS), *((column, 0) for column in range(BASS, len(CONTROLS))))
CONTROL_FEATURES = len(_READS) * _WIDTH
HARMONY_FEATURES = _READS.index((NOVELTY, 0)) * _WIDTH  # the first ones, which come in twelves of pitch classes
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10))  # major and minor


def blank_controls(last_step: int, lead: bool = False, resume: int | None = None) -> Ints:
    """Return `control_ids` up to a step, with no harmony and no novelty. The last row holds from there on."""
    ids = np.zeros((nearest_sixteenth(last_step) + 2, len(CONTROLS)), np.int64)
    ids[:, LEAD] = lead
    if resume is not None:
        beats = -((np.arange(len(ids)) - nearest_sixteenth(resume)) // SIXTEENTHS_PER_BEAT)
        ids[:, BEATS_TO_RESUME] = 1 + beats.clip(0, _WIDTH - 1)
    return ids


def set_chords(ids: Ints, chords: Sequence[tuple[int, str]]) -> None:
    """Fill in chords, each a step and a label in Harte's syntax. `N` leaves the harmony open."""
    if chords:
        values = np.array([(0, 0), *(chord_ids(label) for _, label in chords)])
        starts = nearest_sixteenth(np.array([step for step, _ in chords]))
        ids[:-1, [CHORD, BASS]] = values[starts.searchsorted(np.arange(len(ids) - 1), "right")]


def chord_ids(label: str) -> tuple[int, int]:
    """Return the ids of a chord in Harte's syntax and of its bass."""
    if label == "N":
        return 0, 0
    chord, _, degree = label.partition("/")
    root, _, quality = chord.partition(":")
    if quality not in QUALITIES or degree.lstrip("#b") not in ("", *"1234567"):
        raise ValueError(f"the chord must be such as D:min7/b3, with one of {', '.join(QUALITIES)}, not {label!r}")
    semitone = _pitch_class(root)
    bass = semitone + _pitch_class("CDEFGAB"[int(degree[-1:] or 1) - 1] + degree[:-1])
    return 1 + CHORDS.index(f"{PITCH_CLASSES[semitone]}:{quality}"), 1 + bass % 12


def key_id(key: str) -> int:
    """Return the id of a key such as `F# minor`."""
    tonic, _, mode = key.partition(" ")
    if (name := f"{PITCH_CLASSES[_pitch_class(tonic)]} {mode}") not in KEYS:
        raise ValueError(f"the key must be such as C major or F# minor, not {key!r}")
    return 1 + KEYS.index(name)


def novelty_ids(novelty: float, bars: Ints, rng: np.random.Generator) -> Ints:
    """Return a level for each row, given its bar. A novelty between two levels draws one of them for each bar."""
    if not 0 <= novelty <= 1:
        raise ValueError("the novelty must be from 0 to 1")
    return 1 + (novelty * len(NOVELTY_EDGES) + rng.random(bars.max() + 1)).astype(np.int64)[bars]


def control_features(control_ids: Tensor, onset: Tensor) -> Tensor:
    """Return the controls at each onset and the chords after it: (batch, notes, CONTROL_FEATURES)."""
    columns, offsets, first_rows, table = _constants(onset.device)
    rows = (nearest_sixteenth(onset)[..., None] + offsets).clamp(max=control_ids.shape[1] - 1)
    ids = control_ids.flatten(1).gather(1, (rows * len(CONTROLS) + columns).flatten(1)).view_as(rows)
    return F.embedding(ids + first_rows, table).flatten(2)


def _pitch_class(name: str) -> int:
    if name[:1] not in PITCH_CLASSES or name[1:].strip("#b"):
        raise ValueError(f"{name!r} is not the name of a note")
    return (PITCH_CLASSES.index(name[0]) + name.count("#") - name.count("b")) % 12


@cached_tensor
def _constants(device: torch.device) -> tuple[Tensor, ...]:
    """Return what is read, and the features of each id: a chord's or a key's notes and its root, or else one-hot."""
    one_hot = torch.eye(12)

    def on_each_root(sets: Iterable[Iterable[int]]) -> Tensor:
        notes = [one_hot[[*semitones]].sum(0) for semitones in sets]
        return torch.stack([torch.cat([row.roll(root), one_hot[root]]) for row in notes for root in range(12)])

    chords = on_each_root((0, *degrees.values()) for degrees in QUALITIES.values())
    table = torch.cat([F.pad(rows, (0, 0, 1, 0)) for rows in (chords, torch.eye(_WIDTH), on_each_root(_SCALES))])
    columns, offsets = torch.tensor(_READS, device=device).T
    first_rows = (columns != CHORD) * (1 + len(CHORDS)) + (columns == KEY) * (1 + _WIDTH)
    return columns, offsets, first_rows, table.to(device)

"""The augmentations of whole pieces, by their names in `PieceTask.takes`."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from modeling_midibert.configuration_midibert import PieceTask
from modeling_midibert.pipelines.task_inputs import task_input
from tokenization.notes import DRUMS, Notes
from tokenization.schemes.note_scheme import follows_bars

from ..data import augment
from ..data.corpora import Piece

_EXCERPT, _CLIP = 1024, 180  # notes
_CHIP_VOLUMES = 16
_UPPER_PARTS = 3  # of a band's piano reduction


def _varied(piece: Piece, rng: Generator) -> Notes:
    return augment.vary(piece.notes, rng, semitones=2.5, tempo=0.05)


def _flatten(notes: Notes, rng: Generator) -> Notes:
    return augment.flatten(notes, int(rng.integers(50, 120)))


def _bare(piece: Piece, rng: Generator) -> Notes:
    """Hide instruments and velocities. Drums are dropped, or become piano notes too."""
    pitched = piece.notes.instrument != DRUMS
    notes = piece.notes[pitched] if pitched.any() and rng.random() < 0.5 else piece.notes
    return _flatten(replace(notes, instrument=np.zeros_like(notes.instrument)), rng)


def _piano_reduction(piece: Piece, rng: Generator) -> Notes:
    """Play a band's lowest track, its melody if that is known, and a few more of its tracks on one piano."""
    notes = piece.notes[piece.notes.instrument != DRUMS]
    tracks, track, counts = np.unique(notes.track, return_inverse=True, return_counts=True)
    busy = counts >= counts.max() / 8
    bass = tracks[np.where(busy, np.bincount(track, notes.pitch) / counts, np.inf).argmin()]
    upper = rng.choice(tracks, min(_UPPER_PARTS, len(tracks)), replace=False, p=counts / counts.sum())
    melody = [] if (cell := piece.row.get("melody_track")) in (None, "") else [int(str(cell))]
    notes = task_input(notes[np.isin(notes.track, np.r_[bass, upper, melody])], PieceTask(as_piano=True))
    return replace(notes, metre=np.zeros_like(notes.metre))


def _restyled(piece: Piece, rng: Generator) -> Notes:
    """Put the music into another medium, so that a head cannot tell its corpus by its velocities and timing.

    A sound chip becomes a General MIDI band, a band a piano, a performance a score, and a score a performance.
    """
    notes = piece.notes
    if notes.velocity.max() < _CHIP_VOLUMES:
        return augment.for_general_midi(notes)
    if np.ptp(notes.instrument) and (notes.instrument != DRUMS).any():
        notes = _piano_reduction(piece, rng)
    elif not follows_bars(notes):
        return _written(piece, rng)
    notes = augment.vary(notes, rng, semitones=2.5, tempo=0.05)
    if rng.random() < 0.5:
        return _flatten(notes, rng)
    velocity = rng.normal(rng.uniform(55, 85), 9, len(notes)) + 0.5 * (notes.pitch - notes.pitch.mean())
    return augment.perform(replace(notes, velocity=velocity.clip(1, 127).astype(np.int64)), rng)


def _written(piece: Piece, rng: Generator) -> Notes:
    return _varied(replace(piece, notes=augment.write_down(piece.notes, rng)), rng)


_AUGMENTATIONS: dict[str, Callable[[Piece, Generator], Notes]] = {
    "excerpt": lambda piece, _: piece.notes,
    "clip": lambda piece, rng: augment.excerpt(piece.notes, _CLIP, 1, rng)[0],
    "varied": _varied,
    "flat": lambda piece, rng: _flatten(_varied(piece, rng), rng),
    "written": _written,
    "bare": _bare,
    "restyled": _restyled,
}


def augmented(piece: Piece, name: str, repeat: int = 0, whole: bool = False) -> Notes:
    """Return an excerpt, or the `whole` piece, under an augmentation. The one named "whole" changes nothing."""
    if name == "whole":
        return piece.notes
    rng = np.random.default_rng([zlib.crc32(f"{piece.name} {name}".encode()), repeat, whole])
    if not whole:
        piece = replace(piece, notes=augment.excerpt(piece.notes, _EXCERPT, 2, rng)[0])
    return _AUGMENTATIONS[name](piece, rng)

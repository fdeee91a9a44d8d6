"""Which part each note of POP909 and Lakh belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import Ints, Notes

from .augment import flatten, merge_tracks
from .beats import Beats, quantise
from .corpora import Corpus

MELODY, COUNTERMELODY, ACCOMPANIMENT = range(3)  # as in `PARTS`
NOT_MELODY = 3  # one of the other two, but the data does not say which
_POP909_TRACKS = {"MELODY": MELODY, "BRIDGE": COUNTERMELODY, "PIANO": ACCOMPANIMENT}


@dataclass(frozen=True)
class Song:
    """A piece with a part for each note."""

    notes: Notes
    part: Ints
    group: str
    beats: Beats | None = None

    def __getitem__(self, rows: Ints | NDArray[np.bool_]) -> Self:
        return replace(self, notes=self.notes[rows], part=self.part[rows])

    def on_one_track(self) -> Self:
        """Return the song as users bring it: merged into one track, with one velocity."""
        return replace(self, notes=flatten(merge_tracks(self.notes), 80))

    def as_score(self) -> Self:
        """Return the song as Chou et al. score it: in sixteenths on its true beats, and with one velocity."""
        if self.beats is None:
            raise ValueError(f"{self.group} has no beat file")
        notes, kept = quantise(self.notes, self.beats)
        return replace(self, notes=flatten(notes, 80))[kept]


def read_pop909(source: str, split: str) -> Iterator[Song]:
    """Yield pop piano songs, whose three tracks are the three parts."""
    for piece in Corpus(source, [split]):
        if not set(piece.track_names) <= _POP909_TRACKS.keys():
            raise ValueError(f"{piece.name} has tracks other than {', '.join(_POP909_TRACKS)}")
        parts = np.array([_POP909_TRACKS[name] for name in piece.track_names])
        yield Song(piece.notes, parts[piece.notes.track], piece.group, piece.beats)


def read_lakh(source: str, split: str) -> Iterator[Song]:
    """Yield band arrangements whose lead track is known. The other tracks' parts come from `_guess_part`."""
    for piece in Corpus(source, [split], having="melody_track"):
        notes = piece.notes
        lead = notes.track == int(piece.row["melody_track"])
        if not lead.any():
            raise ValueError(f"{piece.name} has no notes in its melody_track, {piece.row['melody_track']}")
        part, span = np.full(len(notes), MELODY), float(np.ptp(notes.onset))
        for track in np.unique(notes.track[~lead]):
            own = notes.track == track
            part[own] = _guess_part(notes[own], span)
        yield Song(notes, part, piece.group)


def _guess_part(notes: Notes, span: float) -> int:
    """Label the clear cases by rule: drums, bass lines and chords accompany; a high, occasional line answers."""
    if notes.instrument[0] >= 112 or np.median(notes.pitch) < 52:
        return ACCOMPANIMENT  # Instruments from 112 on are percussion, sound effects and the drums.
    notes = notes[np.argsort(notes.onset)]
    gaps, steps = np.diff(notes.onset), np.abs(np.diff(notes.pitch))
    if len(notes) < 12:
        return NOT_MELODY
    overlapped = np.mean((gaps < 0.04) | (notes.end[:-1] - notes.onset[1:] > np.maximum(gaps / 2, 0.1)))
    if overlapped > 0.55 or np.mean(steps == 0) > 0.7:
        return ACCOMPANIMENT
    occasional = np.minimum(gaps, 2).sum() < 0.7 * span
    tuneful = np.mean((steps > 0) & (steps <= 4)) > 0.45
    return COUNTERMELODY if overlapped < 0.25 and occasional and tuneful else NOT_MELODY

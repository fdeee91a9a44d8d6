"""Which part each note belongs to, in the corpora that say so."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import DRUMS, Ints, Notes
from tokenization.vocabulary import NO_LABEL

from ..beats import Beats, quantise
from ..data.augment import as_one_track, flatten, merge_parts
from ..data.corpora import Corpus, Piece
from ..scoring.baselines import skyline

MELODY, COUNTERMELODY, ACCOMPANIMENT = range(3)  # as in `PARTS`
NOT_MELODY = 3  # one of the other two, but the data does not say which
ALLOWED_PARTS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1]], np.int8)  # the parts that each label accepts
_POP909_TRACKS = {"MELODY": MELODY, "BRIDGE": COUNTERMELODY, "PIANO": ACCOMPANIMENT}
_SHORTEST_TUNE = 40  # notes; a lead track with fewer is a cue or a leftover


@dataclass(frozen=True)
class LabelledSong:
    """A piece, or an arrangement of it, with a label for each note."""

    notes: Notes
    label: Ints
    rows: Ints  # of the corpus's piece, from which each note comes, or -1
    group: str
    beats: Beats | None = None

    @classmethod
    def of(cls, piece: Piece, label: Ints) -> Self:
        """Label all of a piece's notes."""
        return cls(piece.notes, label, np.arange(len(label)), piece.group, piece.beats)

    def __getitem__(self, rows: Ints | NDArray[np.bool_]) -> Self:
        return replace(self, notes=self.notes[rows], label=self.label[rows], rows=self.rows[rows])

    @property
    def is_band(self) -> bool:
        """Whether it has several instruments."""
        return bool(np.ptp(self.notes.instrument))

    def with_unlabelled(self, more: Notes, rows: Ints | None = None) -> Self:
        """Add notes that are not the piece's. With `rows`, each shares the harmony and the beat of that note."""
        columns = {name: np.concatenate([column, getattr(more, name)]) for name, column in vars(self.notes).items()}
        label = np.append(self.label, np.full(len(more), NO_LABEL))
        rows = np.append(self.rows, np.full(len(more), -1) if rows is None else self.rows[rows])
        return replace(self, notes=Notes(**columns), label=label, rows=rows)

    def on_one_track(self) -> Self:
        """Return the song as users bring it: merged into one track, with one velocity."""
        return replace(self, notes=as_one_track(self.notes))

    def as_score(self) -> Self:
        """Return the song as Chou et al. score it: in sixteenths on its true beats, and with one velocity."""
        if self.beats is None:
            raise ValueError(f"{self.group} has no beat file")
        notes, kept = quantise(self.notes, self.beats)
        return replace(self, notes=flatten(merge_parts(notes), 80))[kept]


def read_pop909(source: str, split: str) -> Iterator[LabelledSong]:
    """Yield pop piano songs, whose three tracks are the three parts."""
    for piece in Corpus(source, [split]):
        yield LabelledSong.of(piece, pop909_parts(piece))


def pop909_parts(piece: Piece) -> Ints:
    """Return each note's part, by the name of its track."""
    if not set(piece.track_names) <= _POP909_TRACKS.keys():
        raise ValueError(f"{piece.name} has tracks other than {', '.join(_POP909_TRACKS)}")
    return np.array([_POP909_TRACKS[name] for name in piece.track_names])[piece.notes.track]


def read_lakh(source: str, split: str) -> Iterator[LabelledSong]:
    """Yield band arrangements whose lead track is known."""
    for piece in Corpus(source, [split], having="melody_track"):
        yield replace(LabelledSong.of(piece, _band_parts(piece)), notes=merge_parts(piece.notes))


def label_song(piece: Piece, guesses: bool = True) -> LabelledSong:
    """Label a piece of any corpus as far as it allows. With `guesses`, a score's clear cases are labelled by rule."""
    notes, names = piece.notes, np.array(piece.track_names)[piece.notes.track]
    if piece.row.get("melody_track") not in (None, ""):
        label = _band_parts(piece)
    elif set(piece.track_names) == _POP909_TRACKS.keys():
        label = pop909_parts(piece)
    elif np.ptp(notes.instrument) == 0 and (tune := names == "melody").any():
        # Under the tune the rest accompanies. In its rests, such as a song's interludes, it may answer.
        onsets, ends = np.sort(notes.onset[tune]), np.sort(notes.end[tune])
        under = onsets.searchsorted(notes.onset + 1) > ends.searchsorted(notes.onset - 1)
        label = np.select([tune, under], [MELODY, ACCOMPANIMENT], NOT_MELODY)
    elif guesses and set(piece.track_names) == {"upper", "lower"}:
        top = skyline(notes)
        label = np.select([top & (names == "upper"), ~top & (names == "lower")], [MELODY, ACCOMPANIMENT], NO_LABEL)
    else:
        label = np.full(len(notes), NO_LABEL)
    return LabelledSong.of(piece, label)


def has_tune(song: LabelledSong) -> bool:
    """Tell whether a song has a labelled melody that is long enough to learn from."""
    return int(np.count_nonzero((song.label == MELODY) & (song.notes.instrument != DRUMS))) >= _SHORTEST_TUNE


def _band_parts(piece: Piece) -> Ints:
    """Return each note's label, given the lead track. Those of the other tracks come from `_guess_part`."""
    notes, lead = piece.notes, named_melody(piece)
    if not lead.any():
        raise ValueError(f"{piece.name} has no notes in its melody_track, {piece.row['melody_track']}")
    label, span = np.full(len(notes), MELODY), float(np.ptp(notes.onset))
    for track in np.unique(notes.track[~lead]):
        in_track = notes.track == track
        label[in_track] = _guess_part(notes[in_track], span)
    return label


def named_melody(piece: Piece) -> NDArray[np.bool_]:
    """Tell which notes are in the track that the corpus gives as the melody, if it gives one."""
    if piece.row.get("melody_track") not in (None, ""):
        return piece.notes.track == int(piece.row["melody_track"])
    return np.array([name in ("MELODY", "melody") for name in piece.track_names])[piece.notes.track]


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

"""Which augmentations each kind of piece gets in multi-task training."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tokenization.notes import DRUMS, Ints, Notes
from tokenization.vocabulary import NO_LABEL

from ..data import augment
from ..data.corpora import Piece
from .melody_arrangements import arrange_band, arrange_piano
from .melody_labels import MELODY, LabelledSong, has_tune
from .score_arrangements import drift, drum_beat, orchestrate, rhythm_guitar, rubato

_LEAD_PROGRAMS = np.array(
    [0, 4, 11, 16, 22, 25, 26, 40, 48, 52, 53, 53, 54, 56, 64, 65, 65, 66, 68, 71, 73, 73, 75, 80]
)


def arrange(song: LabelledSong, piece: Piece, chords: Ints | None, rng: Generator) -> LabelledSong:
    """Vary a piece in the ways that suit its kind. `chords` are the targets of its notes, if it has any."""
    if has_tune(song) and rng.random() < 0.03:  # A plain tune is all melody.
        song = song[song.label == MELODY]
        return _sometimes_flat(song, song.notes, 0.6, rng)
    if song.is_band:
        return _arrange_band(song, rng)
    if "BRIDGE" in piece.track_names:
        return arrange_piano(song, _LEAD_PROGRAMS, rng)
    if chords is not None and rng.random() < (0.08 if len(piece.track_names) > 1 else 0.35):
        song = _deal_to_band(song, chords, rng)
    elif "melody" in piece.track_names and (choice := rng.random()) < 0.35:
        tune = song.label == MELODY
        if choice < 0.15:  # The tune on an instrument of its own.
            song = replace(song, notes=replace(song.notes, instrument=np.where(tune, rng.choice(_LEAD_PROGRAMS), 0)))
        elif "lower" in piece.track_names and not tune.all():  # A song's accompaniment is a piano piece.
            song = replace(song, label=np.full(len(tune), NO_LABEL))[~tune]

    notes, style = song.notes, rng.random()
    if piece.row.get("kind") == "score":
        notes = rubato(notes, rng) if style < 0.75 else notes
    elif song.beats:
        if style < 0.08:
            notes = augment.engrave(notes, song.beats, rng)
        elif style < 0.4:
            notes = drift(notes, rng, rng.uniform(0.02, 0.12), rng.uniform(0, 0.008))
    elif not notes.metre.any():  # A recording whose beats are not known.
        notes = augment.write_down(notes, rng) if style < 0.08 and len(notes) > 64 else notes
    elif style < 0.1:
        notes = augment.perform(notes, rng)
    elif style < 0.2 or (song.is_band and style < 0.4):
        notes = drift(notes, rng, rng.uniform(0.03, 0.15), rng.uniform(0.003, 0.02))
    elif style < (0.55 if len(piece.track_names) > 1 else 0.3):
        return _sometimes_flat(song, rubato(notes, rng), 0.3, rng)
    return _sometimes_flat(song, notes, 0.55 if song.beats else 0.75, rng)


def _sometimes_flat(song: LabelledSong, notes: Notes, share: float, rng: Generator) -> LabelledSong:
    return replace(song, notes=augment.flatten(notes, 80) if rng.random() < share else notes)


def _arrange_band(song: LabelledSong, rng: Generator) -> LabelledSong:
    if has_tune(song):
        song = arrange_band(song, _LEAD_PROGRAMS, rng, drum_share=0.55)
    elif rng.random() < 0.15:
        song = song[song.notes.instrument != DRUMS]
    notes = augment.for_general_midi(song.notes) if rng.random() < 0.4 else song.notes
    if notes.metre.any() and rng.random() < 0.45:
        notes = drift(notes, rng, rng.uniform(0, 0.08), rng.uniform(0.003, 0.022))
    return _sometimes_flat(song, notes, 0.35 if has_tune(song) else 0.7, rng)


def _deal_to_band(song: LabelledSong, chords: Ints, rng: Generator) -> LabelledSong:
    """Turn a piano piece into a band's, since no band has chord labels."""
    song = replace(song, notes=orchestrate(song.notes, rng), label=np.full(len(song.label), NO_LABEL))
    if rng.random() < 0.6:
        song = song.with_unlabelled(*rhythm_guitar(song.notes, chords[song.rows], rng))
        song = song[song.notes.track != rng.integers(2, 4)] if song.is_band and rng.random() < 0.5 else song
    return song.with_unlabelled(drum_beat(song.notes, rng)) if rng.random() < 0.6 else song


def assign_parts(notes: Notes, rng: Generator) -> Notes:
    """Save a solo on one track, and a band by instrument, by track, or as a DAW does: in tracks with no programs."""
    style, solo = rng.random(), np.ptp(notes.instrument) == 0
    if solo and style < 0.95:
        notes = augment.merge_tracks(notes) if rng.random() < 0.7 else notes
        return replace(notes, part=np.zeros_like(notes.part))
    drums = notes.instrument == DRUMS
    track = np.where(drums | (style < 0.45), 0, rng.permutation(notes.track.max() + 1)[notes.track])
    if not solo and style > 0.94:
        notes = replace(notes, instrument=DRUMS * drums)
    return replace(notes, part=notes.instrument << 16 | track)

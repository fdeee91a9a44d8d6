"""Random arrangements of a labelled song, towards the files that users bring."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tokenization.notes import DRUMS, Ints, end_at_next_onset, find_chords

from ..beats import put_on_grid, quantise
from ..data import augment
from .melody_labels import ACCOMPANIMENT, COUNTERMELODY, MELODY, LabelledSong
from .score_arrangements import CHORD_PROGRAMS


def arrange_piano(song: LabelledSong, lead_programs: Ints, rng: Generator) -> LabelledSong:
    """Vary a POP909 song: written down or played, thinner, in another register, on other instruments."""
    if rng.random() < 0.15:
        song = song[song.label != COUNTERMELODY]
    if rng.random() < 0.08:
        song = _thin_accompaniment(song, rng)
    if rng.random() < 0.1:  # Piano covers lift the tune above the voice's range.
        song = replace(song, notes=augment.transpose(song.notes, 12 * (song.label == MELODY)))
    if rng.random() < 0.06:
        song = _harmonise(song, rng)
    notes, beats = song.notes, song.beats
    style = rng.random()
    if style < 0.1:
        notes = augment.perform(augment.legato(notes, rng.uniform(0, 0.3)), rng)
    elif beats is None:
        notes = augment.hide_bars(notes)
    elif style < 0.2:
        notes = augment.engrave(notes, beats, rng)
    elif style < 0.42:
        notes, kept = quantise(notes, beats)
        song, notes = song[kept], notes[kept]
    elif style < 0.5:
        notes = put_on_grid(notes, beats)
    if rng.random() < 0.06:
        programs = np.array([*rng.choice(lead_programs, 2), rng.choice(CHORD_PROGRAMS)])
        notes = replace(notes, instrument=programs[song.label])
    elif rng.random() < 0.08:
        notes = replace(notes, instrument=np.full(len(notes), rng.choice(CHORD_PROGRAMS)))
    notes = augment.flatten(notes, int(rng.integers(50, 110))) if rng.random() < 0.7 else augment.rebalance(notes, rng)
    return replace(song, notes=notes)


def arrange_band(song: LabelledSong, lead_programs: Ints, rng: Generator, drum_share: float = 0.05) -> LabelledSong:
    """Vary a band song: fewer players, other instruments, or all of it on one piano."""
    notes = song.notes
    tracks = notes.track.max() + 1
    stays = rng.random(tracks) > rng.choice([0, 0, 0.15, 0.5])
    # The melody pipeline leaves drums out, but a model called directly must not be thrown by them.
    song = song[
        (song.label == MELODY) | (stays[notes.track] & ((notes.instrument != DRUMS) | (rng.random() < drum_share)))
    ]
    if (reduction := rng.random()) < 0.2:
        return _reduce_to_piano(song, rng)
    if reduction < 0.25:
        return _reduce_to_chip(song, rng)

    notes = song.notes
    programs = np.arange(DRUMS + 1)
    for program in np.unique(notes.instrument[notes.instrument < 96]):
        other = program // 8 * 8 + rng.integers(8)
        if rng.random() < 0.25 and other not in programs[notes.instrument]:
            programs[program] = other
    instrument = programs[notes.instrument]
    if rng.random() < 0.6 and (lead := rng.choice(lead_programs)) not in instrument:
        instrument[song.label == MELODY] = lead
    notes = replace(notes, instrument=instrument)
    if rng.random() < 0.2:  # towards the middle of the keyboard
        octave = 12 if np.median(notes.pitch[song.label == MELODY]) < rng.normal(69, 3) else -12
        notes = augment.transpose(notes, octave * (song.label == MELODY))
    if rng.random() < 0.1:
        notes = augment.legato(notes, rng.uniform(0.1, 0.6))
    dynamics = rng.random()
    if dynamics < 0.5:
        notes = augment.flatten(notes, int(rng.integers(50, 110))) if dynamics < 0.2 else augment.rebalance(notes, rng)
    return replace(song, notes=notes)


def _thin_accompaniment(song: LabelledSong, rng: Generator) -> LabelledSong:
    """Keep the left hand: mostly what lies under the tune, and sometimes the bass alone."""
    notes = song.notes
    ceiling = np.quantile(notes.pitch[song.label == ACCOMPANIMENT], rng.uniform(0.2, 0.8))
    return song[(song.label != ACCOMPANIMENT) | (notes.pitch <= ceiling)]


def _harmonise(song: LabelledSong, rng: Generator) -> LabelledSong:
    """Put chord notes under the tune in its own rhythm: a full right hand or, with nothing else, a hymn."""
    hymn = rng.random() < 0.4
    tune, backing = np.flatnonzero(song.label == MELODY), song.notes[song.label == ACCOMPANIMENT]
    length = (song.notes.end - song.notes.onset)[tune]
    tune = tune[length * rng.uniform(0.7, 1.4, len(tune)) > np.quantile(length, rng.uniform(0, 0.3 if hymn else 0.7))]
    onset = song.notes.onset[tune, None]
    near = (backing.onset < onset + 0.3) & (backing.end > onset - 0.1)
    harmony = near.astype(np.float32) @ np.eye(12, dtype=np.float32)[backing.pitch % 12] > 0  # (tune, pitch class)

    right_hands = [[(3, 9)], [(3, 5), (7, 10)], [(12, 12)], [(4, 9), (12, 12)]]
    voices = [(3, 8), (9, 16), (17, 28)] if hymn else right_hands[rng.integers(len(right_hands))]
    kept = np.flatnonzero((song.label == MELODY) | (not hymn))
    rows, drops = [kept], [np.zeros(len(kept), np.int64)]
    for nearest, farthest in voices:  # semitones under the tune
        choices = np.arange(nearest, farthest + 1)
        fits = np.take_along_axis(harmony, (song.notes.pitch[tune, None] - choices) % 12, 1) | (choices == 12)
        rows.append(tune[fits.any(1)])
        drops.append(choices[(fits * rng.random(fits.shape)).argmax(1)][fits.any(1)])
    song, drop = song[np.concatenate(rows)], np.concatenate(drops)
    notes = augment.transpose(song.notes, -drop)
    notes = replace(notes, track=np.where(drop > 0, notes.track.max() + 1, notes.track))
    if hymn:
        notes = augment.stretch(augment.legato(notes, 0.6), rng.uniform(1, 2.2))
    return replace(
        song, notes=notes, label=np.where(drop > 0, ACCOMPANIMENT, song.label), beats=None if hymn else song.beats
    )


def _top_line(song: LabelledSong) -> LabelledSong:
    """Count the lower notes of a lead track's chords as accompaniment."""
    notes, label = song.notes, song.label.copy()
    tune = np.flatnonzero(label == MELODY)
    tune = tune[np.argsort(notes.onset[tune])]
    first, top = find_chords(notes.onset[tune], notes.pitch[tune])
    label[tune[notes.pitch[tune] < top.repeat(np.diff(first, append=len(tune)))]] = ACCOMPANIMENT
    return replace(song, label=label)


def _reduce_to_chip(song: LabelledSong, rng: Generator) -> LabelledSong:
    """Deal the tune, the lowest track and one other to the three voices of a game console, one note at a time."""
    notes, voice = song.notes, np.where(song.label == MELODY, 0, -1)
    if (backing := (song.label != MELODY) & (notes.instrument < 112)).any():
        voice[backing & (notes.track == rng.choice(notes.track[backing]))] = 1
        voice[backing & (notes.track == notes.track[backing][notes.pitch[backing].argmin()])] = 2
    programs = np.array([*rng.permutation([80, 81]), 38])
    notes = augment.transpose(replace(notes, instrument=programs[voice], track=voice), 12 * int(rng.integers(2)))
    rows = np.flatnonzero(voice >= 0)[np.argsort(-notes.pitch[voice >= 0], kind="stable")]
    rows = rows[np.unique((notes.onset[rows] * 20).round() * 3 + voice[rows], return_index=True)[1]]
    song = replace(song, notes=augment.stretch(augment.flatten(notes, 80), rng.uniform(0.65, 1)))[rows]
    end = end_at_next_onset(song.notes.track, song.notes.onset, song.notes.end)
    return replace(song, notes=replace(song.notes, end=end))


def _reduce_to_piano(song: LabelledSong, rng: Generator) -> LabelledSong:
    """Put the tune, the bass and a track or two of chords on one piano, each key struck once."""
    notes = song.notes
    backing = (song.label == ACCOMPANIMENT) & (notes.instrument < 112)
    if backing.any():
        bass = notes.track[backing][notes.pitch[backing].argmin()]
        backing &= np.isin(notes.track, [bass, *rng.choice(notes.track[backing], rng.integers(3))])
    song = song[backing | (song.label == MELODY)]
    notes, tune = song.notes, song.label == MELODY
    if rng.random() < 0.75:
        centre = np.median(notes.pitch[tune])
        lift = 12 * round((rng.uniform(68, 78) - centre) / 12)
        too_high = (notes.pitch - (centre + lift - rng.uniform(-2, 8))).clip(0)
        notes = augment.transpose(notes, np.where(tune, lift, -12 * np.ceil(too_high / 12).astype(np.int64)))
    song = _top_line(replace(song, notes=notes))
    if rng.random() < 0.25:
        song = _harmonise(song, rng)
    notes = song.notes
    if rng.random() < 0.5:
        notes = augment.legato(notes, rng.uniform(0.1, 0.6))
    if rng.random() < 0.3:
        notes = augment.perform(notes, rng)
    notes = augment.flatten(notes, 80) if rng.random() < 0.6 else augment.rebalance(notes, rng)
    song = replace(song, notes=replace(notes, instrument=np.zeros(len(notes), np.int64)))[np.argsort(song.label)]
    return song[np.unique((song.notes.onset * 25).astype(np.int64) * 128 + song.notes.pitch, return_index=True)[1]]

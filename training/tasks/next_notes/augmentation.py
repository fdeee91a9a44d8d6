"""Augmentations for the generator: of a piece's sound, of its form, and errors to recover from."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from modeling_midibert.generator.context import FOUR_BEATS, SIXTEENTH
from tokenization.notes import Notes
from tokenization.schemes.beat_scheme import MetricalNotes
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT

from ...beats import Beats
from ...data import augment
from ...data.corpora import Piece
from .note_table import PITCH, POSITION, TEMPO, Mask, NoteTable

_EARLY = SIXTEENTH // 2  # steps by which a note may come before the bar line that it belongs to
_MIN_FINAL_NOTES = 3


def varied_table(piece: Piece, is_lead: Mask, semitones: int, rng: Generator) -> NoteTable:
    """Tokenize a piece in another key, and often with tidier timing."""
    notes = augment.transpose(piece.notes, semitones)
    if rng.random() < 0.5:
        notes = augment.for_general_midi(notes)
    if rng.random() < 0.05:
        notes = augment.flatten(notes, int(rng.integers(60, 110)))
    style, beats = rng.random(), piece.beats
    if beats and style < (0.6 if is_lead.any() else 0.4):
        metrical = MetricalNotes.of(augment.engrave(notes, beats, rng))
    elif beats and piece.row.get("kind") == "performance" and style < 0.8:
        metrical = _as_played(notes, beats)
    else:
        metrical = MetricalNotes.of(augment.tidy(notes) if rng.random() < 0.5 else notes)
    table = NoteTable.of(metrical, piece.notes.onset, is_lead)
    if rng.random() < 0.7:  # Generation keeps a steady tempo.
        table.ids[:, TEMPO] = np.median(table.ids[:, TEMPO])
    return table


def _as_played(notes: Notes, beats: Beats) -> MetricalNotes:
    """Measure a performance's time in its known beats, without quantising."""
    onset, end = beats.count(notes.onset), beats.count(notes.end)
    beat, metre = beats.bars(onset)
    origin, tempo = np.floor(onset.min()), np.full(len(notes), 60 / beats.period)
    onset, end = ((count - origin) * STEPS_PER_BEAT for count in (onset, end))
    return MetricalNotes(replace(notes, beat=beat, metre=metre, tempo=tempo), onset, end, uses_file_bars=False)


def random_bar(table: NoteTable, rng: Generator) -> int:
    """Return the bar line before a random note."""
    return int(table[rng.integers(len(table), size=1)].bar_start[0])


def from_bar(table: NoteTable, bar: int) -> NoteTable:
    """Cut off what precedes a bar line."""
    return table.during(bar - _EARLY)


def jump(table: NoteTable, source: int, target: int) -> NoteTable:
    """Play up to one bar line, and go on from another. Beats stay on multiples of their length."""
    shift = -((target - source) // STEPS_PER_BEAT) * STEPS_PER_BEAT
    return table.during(0, source - _EARLY) + table.during(max(target - _EARLY, -shift)).shifted(shift)


def play_again(table: NoteTable, rng: Generator) -> tuple[NoteTable, int]:
    """Go on after the end from a random bar, as in an encore. Also return the bar line of the join."""
    last_bar = int(table.bar_start[-1])
    ring = min(int(table.end[-64:].max()) - last_bar - SIXTEENTH, 4 * FOUR_BEATS)
    join = last_bar + FOUR_BEATS * (1 + max(ring, int(table.step[-1]) - last_bar + _EARLY) // FOUR_BEATS)
    return jump(table, join, random_bar(table, rng)), join


def end_on_final_chord(table: NoteTable, tonic: int | None) -> NoteTable | None:
    """Return the piece with its final chord struck at once and nothing after it.

    Return None for one that fades out, breaks off, or does not end over a known `tonic`.
    """
    if not table.is_pitched.any():
        return None
    last = table.step[table.is_pitched][-1]
    is_held = table.is_pitched & (table.step >= last - 2 * FOUR_BEATS) & (table.end > last + 0.75 * STEPS_PER_BEAT)
    if len(chord := table[is_held]) < _MIN_FINAL_NOTES or len(np.unique(chord.ids[:, PITCH] % 12)) < 2:
        return None
    bass = chord.ids[:, PITCH].argmin()
    if tonic not in (None, (chord.ids[bass, PITCH] - FIRST_VALUE) % 12):
        return None
    onset = int(chord.step[bass])
    chord = table[is_held | (np.abs(table.step - onset) <= _EARLY)]
    chord.ids[:, POSITION] = table.ids[table.step.searchsorted(onset), POSITION]
    chord = chord[chord.step >= onset - _EARLY]
    return table.during(0, onset - _EARLY) + replace(chord, step=np.full(len(chord), onset))


def damage(table: NoteTable, around: NoteTable, rng: Generator) -> NoteTable:
    """Change some pitches, and silence some instruments for a while during `around`. Neither is a target."""
    ids, keys = table.ids.copy(), table.order_keys
    change = rng.choice([-5, -4, -3, -2, -2, -1, 1, 2, 2, 3, 4, 5], len(table))
    keeps_order = (keys + change > np.roll(keys, 1)) & (keys + change < np.roll(keys, -1))
    is_wrong = table.is_pitched & keeps_order & (np.abs(ids[:, PITCH] - 66) < 50)
    is_wrong &= rng.random(len(table)) < rng.uniform(0, 0.1)
    is_wrong &= ~np.roll(is_wrong, 1)
    ids[:, PITCH] += change * is_wrong

    first = rng.choice(around.step)
    is_thin = (table.step >= first) & (table.step < first + rng.integers(2, 10) * STEPS_PER_BEAT)
    is_silent = is_thin & (rng.random(129) < rng.random())[table.instrument] & table.is_pitched
    is_silent[0] = False
    is_context = is_wrong | (is_thin & is_silent.any())
    return replace(table, ids=ids, is_target=table.is_target & ~is_context)[~is_silent]

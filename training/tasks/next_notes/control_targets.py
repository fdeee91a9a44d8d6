"""The controls that describe a real passage: its chords, its key, and how new each bar is."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from modeling_midibert.generator.context import PITCH_CLASS, SIXTEENTH, SIXTEENTHS_PER_BEAT, nearest_sixteenth
from modeling_midibert.generator.controls import BASS, CHORD, KEY, NOVELTY, NOVELTY_EDGES, chord_ids, key_id
from modeling_midibert.generator.lag_tracking import PAST_LAGS
from modeling_midibert.generator.self_similarity import BY_PITCH, TOTAL, NoteBag, count_common_notes
from tokenization.notes import Floats, Ints
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT

from ...data.corpora import Piece
from ..note_targets import Spans, transpose_targets
from .augmentation import random_bar
from .note_table import PITCH, POSITION, NoteTable

_SPAN_NAMES = ("chords", "keys")
_KEEP_CHORDS, _KEEP_KEY, _KEEP_NOVELTY = 0.4, 0.45, 0.28  # probabilities


Labels = tuple[Floats, list[str]]  # the second at which each span begins, and its label


class Timeline(NamedTuple):
    """The ids of a control that changes with time."""

    starts: Ints  # in sixteenths
    ids: Ints  # one more than `starts`, since the first holds before them

    @classmethod
    def of(cls, seconds: Floats, ids: Ints, table: NoteTable, semitones: int) -> Self:
        """Place spans among the notes of a transposed piece. They begin on beats, as users' chords do."""
        grid = SIXTEENTHS_PER_BEAT if table.ids[0, POSITION] >= FIRST_VALUE else 1
        steps = np.interp(seconds, np.maximum.accumulate(table.seconds), table.step)
        return cls((steps / (grid * SIXTEENTH)).round().astype(np.int64) * grid, ids).transposed(semitones)

    def transposed(self, semitones: Any) -> Self:
        """Transpose all ids, or each by its own interval."""
        return self._replace(ids=1 + transpose_targets(self.ids - 1, semitones))

    def at(self, sixteenths: Ints) -> Ints:
        """Return the ids at some times."""
        return self.ids[self.starts.searchsorted(sixteenths, "right")]


@dataclass(frozen=True)
class Harmony:
    """A piece's chords, each with its bass, and its keys."""

    chords: Timeline
    keys: Timeline
    changed_from: int | None = None  # the step from which the chords are no longer the composer's

    @classmethod
    def of(cls, chords: Labels, keys: Labels, table: NoteTable, semitones: int) -> Self:
        """Convert labels for the notes of a transposed piece."""
        chord_ids, key_ids = np.array([(0, 0), *map(_chord_ids, chords[1])]), np.array([0, *map(_key_id, keys[1])])
        return cls(Timeline.of(chords[0], chord_ids, table, semitones), Timeline.of(keys[0], key_ids, table, semitones))

    @property
    def last_tonic(self) -> int | None:
        """The pitch class of the last key, if that is known."""
        return (last - 1) % 12 if (last := int(self.keys.ids[-1])) else None

    def reharmonise(self, table: NoteTable, first_step: int, rng: Generator) -> tuple[Self, NoteTable]:
        """Transpose chords at random from a step on, with their notes, so that only the control predicts them."""
        starts, ids = self.chords
        is_changed = np.append(False, starts * SIXTEENTH >= first_step) & (ids[:, 0] > 0) & (rng.random(len(ids)) < 0.7)
        semitones = is_changed * rng.choice([-7, -5, -5, -4, -3, -2, -2, -1, 1, 2, 2, 3, 4, 5, 5, 6], len(ids))
        tokens = table.ids.copy()
        tokens[:, PITCH] += Timeline(starts, semitones).at(nearest_sixteenth(table.step)) * table.is_pitched
        tokens[:, PITCH] = tokens[:, PITCH].clip(FIRST_VALUE, FIRST_VALUE + 127)
        harmony = replace(self, chords=self.chords.transposed(semitones[:, None]), changed_from=first_step)
        return harmony, replace(table, ids=tokens)


class Analyses:
    """The encoder's chords and keys for the train split of a corpus, as `training/label.py` writes them."""

    def __init__(self, folder: Path | None) -> None:
        paths = folder.glob("data/train-*.parquet") if folder else ()
        tables = [pq.read_table(path, columns=["file_name", "answer"]) for path in paths]
        table = pa.concat_tables(tables).flatten() if tables else None
        self.rows = {name: row for row, name in enumerate(table["file_name"].to_pylist())} if table else {}
        self.spans = [table[f"answer.{name}"].combine_chunks() for name in _SPAN_NAMES] if table else []

    def labels(self, piece: Piece) -> list[Labels]:
        """Return a piece's chords and keys: its corpus's own, or else the encoder's, or else nothing."""
        if all(texts := [piece.row.get(f"{name}_lab") for name in _SPAN_NAMES]):
            return [(spans.intervals[:, 0], spans.labels) for spans in map(Spans.parse, map(str, texts))]
        if (row := self.rows.get(piece.name)) is None or not self.spans[0][row].is_valid:
            return []
        columns = (column[row].values for column in self.spans)
        return [(spans.field("start").to_numpy(), spans.field("label").to_pylist()) for spans in columns]


def add_controls(
    control_ids: Ints, origin: int, notes: NoteTable, known: Ints, harmony: Harmony | None, rng: Generator
) -> None:
    """Fill in some of the controls of `notes`, often from a random bar on. `known` are the columns up to their end."""
    first_step = random_bar(notes, rng) if rng.random() < 0.4 else origin
    is_changed = False
    if harmony and harmony.changed_from is not None:
        first_step, is_changed = harmony.changed_from, True
    rows = control_ids[max(first_step - origin, 0) // SIXTEENTH :]
    sixteenths = origin // SIXTEENTH + np.arange(len(control_ids) - len(rows), len(control_ids))
    if harmony and (is_changed or rng.random() < _KEEP_CHORDS):
        rows[:, [CHORD, BASS]] = harmony.chords.at(sixteenths)
    if harmony and not is_changed and rng.random() < _KEEP_KEY:
        rows[:, KEY] = harmony.keys.at(sixteenths)
    complete = sixteenths[sixteenths * SIXTEENTH < notes.bar_start[-1]]
    if rng.random() < _KEEP_NOVELTY and complete.size and (pitched := known[:, known[PITCH_CLASS] > 0]).size:
        rows[: len(complete), NOVELTY] = _novelty_levels(pitched, notes.bar_start, complete)


@cache
def _chord_ids(label: str) -> tuple[int, int]:
    with suppress(ValueError):
        return chord_ids(label)
    return 0, 0


@cache
def _key_id(label: str) -> int:
    with suppress(ValueError):
        return key_id(label)
    return 0


def _novelty_levels(notes: Ints, bar_starts: Ints, sixteenths: Ints) -> Ints:
    """Return the control at some sixteenths: how far their bar is from the most similar earlier passage.

    `notes` are the piece's columns, and `bar_starts` the steps of the bar lines among the sixteenths.
    """
    beats = range(sixteenths[0] // SIXTEENTHS_PER_BEAT, sixteenths[-1] // SIXTEENTHS_PER_BEAT + 1)
    first_beats = np.unique(np.append(0, bar_starts / STEPS_PER_BEAT - beats.start).round().clip(0))
    first_beats = first_beats[first_beats < len(beats)]
    bag = NoteBag.of(notes)
    counts = np.add.reduceat(count_common_notes(bag, bag, beats, PAST_LAGS[:-1]), first_beats.astype(np.int64))
    novelty = 1 - (2 * counts[:, BY_PITCH] / counts[:, TOTAL].clip(1e-3)).max(1)
    bar = first_beats.searchsorted(sixteenths // SIXTEENTHS_PER_BEAT - beats.start, "right") - 1
    return 1 + np.digitize(novelty, NOVELTY_EDGES)[bar]

"""The controls that describe a real passage: its chords, its key, and how new each bar is."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from modeling_midibert.generator.context import SIXTEENTH, SIXTEENTHS_PER_BEAT
from modeling_midibert.generator.controls import NOVELTY_EDGES, chord_ids, key_id
from modeling_midibert.generator.lag_tracking import PAST_LAGS
from modeling_midibert.generator.self_similarity import BY_PITCH, TOTAL, NoteBag, count_common_notes
from tokenization.notes import Floats, Ints
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT

from ...data.corpora import Piece
from ..note_targets import Spans, transpose_targets
from .note_table import POSITION, NoteTable

_SPAN_NAMES = ("chords", "keys")


@dataclass(frozen=True)
class Harmony:
    """A piece's chords and keys: the second at which each begins, and its label."""

    chords: tuple[Floats, list[str]]
    keys: tuple[Floats, list[str]]
    semitones: int = 0  # by which the piece has been transposed

    @classmethod
    def annotated(cls, piece: Piece) -> Self | None:
        """Read a corpus's own labels."""
        if not all(texts := [piece.row.get(f"{name}_lab") for name in _SPAN_NAMES]):
            return None
        chords, keys = ((spans.intervals[:, 0], spans.labels) for spans in map(Spans.parse, map(str, texts)))
        return cls(chords, keys)

    @property
    def last_tonic(self) -> int | None:
        """The pitch class of the last key, if that is known."""
        last = _key_id(self.keys[1][-1]) if self.keys[1] else 0
        return (last - 1 + self.semitones) % 12 if last else None

    def chord_and_bass_ids(self, table: NoteTable, sixteenths: Ints) -> Ints:
        """Return the controls at some sixteenths of the piece's notes: (sixteenths, 2)."""
        starts, labels = self.chords
        return self._at(table, sixteenths, starts, np.array([(0, 0), *map(_chord_ids, labels)]))

    def key_ids(self, table: NoteTable, sixteenths: Ints) -> Ints:
        """Return the control at some sixteenths."""
        starts, labels = self.keys
        return self._at(table, sixteenths, starts, np.array([0, *map(_key_id, labels)]))

    def _at(self, table: NoteTable, sixteenths: Ints, starts: Floats, ids: Ints) -> Ints:
        grid = SIXTEENTHS_PER_BEAT if table.ids[0, POSITION] >= FIRST_VALUE else 1  # Users give chords on beats.
        steps = np.interp(starts, np.maximum.accumulate(table.seconds), table.step)
        span = ((steps / (grid * SIXTEENTH)).round() * grid).searchsorted(sixteenths, "right")
        return 1 + transpose_targets(ids[span] - 1, self.semitones)


class Analyses:
    """The encoder's chords and keys for the train split of a corpus, as `training/label.py` writes them."""

    def __init__(self, folder: Path) -> None:
        tables = [pq.read_table(path, columns=["file_name", "answer"]) for path in folder.glob("data/train-*.parquet")]
        table = pa.concat_tables(tables).flatten() if tables else None
        self.rows = {name: row for row, name in enumerate(table["file_name"].to_pylist())} if table else {}
        self.spans = [table[f"answer.{name}"].combine_chunks() for name in _SPAN_NAMES] if table else []

    def harmony(self, piece: Piece) -> Harmony | None:
        """Return a piece's labels, if it has any."""
        if (row := self.rows.get(piece.name)) is None or not self.spans[0][row].is_valid:
            return None
        spans = (column[row].values for column in self.spans)
        chords, keys = ((one.field("start").to_numpy(), one.field("label").to_pylist()) for one in spans)
        return Harmony(chords, keys)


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


def novelty_levels(notes: Ints, bar_starts: Ints, sixteenths: Ints) -> Ints:
    """Return the control at some sixteenths: how far their bar is from the most similar earlier passage.

    `notes` are the piece's columns, and `bar_starts` the steps of the bar lines among the sixteenths.
    """
    beats = range(sixteenths[0] // SIXTEENTHS_PER_BEAT, sixteenths[-1] // SIXTEENTHS_PER_BEAT + 1)
    first_beats = np.unique(np.append(0, bar_starts / STEPS_PER_BEAT - beats.start).round().clip(0, len(beats) - 1))
    bag = NoteBag.of(notes)
    counts = np.add.reduceat(count_common_notes(bag, bag, beats, PAST_LAGS[:-1]), first_beats.astype(np.int64))
    novelty = 1 - (2 * counts[:, BY_PITCH] / counts[:, TOTAL].clip(1e-3)).max(1)
    bar = first_beats.searchsorted(sixteenths // SIXTEENTHS_PER_BEAT - beats.start, "right") - 1
    return 1 + np.digitize(novelty, NOVELTY_EDGES)[bar]

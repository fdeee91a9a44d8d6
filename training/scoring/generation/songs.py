"""The held-out pieces on which a generator is measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np

from tokenization.notes import DRUMS, Ints
from tokenization.schemes.beat_scheme import MetricalNotes, encode_metrical, onset_steps, select_rows
from tokenization.vocabulary import FIELD_VALUES, FIRST_VALUE, STEPS_PER_BEAT

from ...data.corpora import Corpus, Piece
from ...data.sources import Sources, open_dataset
from .passage import Passage

BAND, PIANO = "band", "piano"
_CORPORA = {BAND: ("lakh", "lakh_more"), PIANO: ("pop909_cl", "pop1k7", "dcml", "piano_midi_de")}
_POSITION, _TEMPO = (list(FIELD_VALUES).index(name) for name in ("position", "tempo"))
_MIN_REGULAR_SHARE = 0.99  # of the notes, in bars of one length
_BAR_LENGTHS = range(2 * STEPS_PER_BEAT, 6 * STEPS_PER_BEAT + 1, STEPS_PER_BEAT // 2)


@dataclass(frozen=True)
class Song:
    """A piece in bars of one length and at one tempo. Bar 0 is the first with a pitched note."""

    name: str
    group: str
    midi: bytes
    ids: Ints
    bar_length: int

    @cached_property
    def notes(self) -> Passage:
        """The notes, a row for each row of `ids`."""
        return Passage.from_ids(self.ids, self.bar_length)

    @property
    def bar_count(self) -> int:
        """The number of bars, up to the last onset."""
        return int(self.notes.bar[-1]) + 1


def corpora_by_kind(sources: Sources) -> dict[str, list[str]]:
    """Return the corpora of band songs and of piano pieces or, if there are none, each corpus under its own name."""
    known = {kind: [sources[name] for name in names if name in sources] for kind, names in _CORPORA.items()}
    return {kind: found for kind, found in known.items() if found} or {name: [sources[name]] for name in sources}


def held_out_pieces(corpora: Sequence[str], split: str) -> Iterator[tuple[Piece, bytes]]:
    """Yield pieces with their files in a fixed random order, round-robin by corpus and by group."""

    def shuffled(source: str) -> Iterator[tuple[Piece, bytes]]:
        corpus, files = Corpus(source, [split]), open_dataset(source)[split]
        order = np.random.default_rng(0).permutation(len(corpus))
        groups = np.array(corpus.table["group"][:])[corpus.rows[order]]
        rank_in_group = [np.count_nonzero(groups[:index] == group) for index, group in enumerate(groups)]
        for index in order[np.argsort(rank_in_group, kind="stable")].tolist():
            yield corpus[index], files[int(corpus.rows[index])]["midi"]

    held_out = [source for source in corpora if split in open_dataset(source)]
    return filter(None, chain.from_iterable(zip_longest(*map(shuffled, held_out))))


def held_out_songs(corpora: Sequence[str], split: str) -> Iterator[Song]:
    """Yield the pieces that keep to their file's bar lines, in one metre."""
    return filter(None, (_as_song(piece, midi) for piece, midi in held_out_pieces(corpora, split)))


def _as_song(piece: Piece, midi: bytes) -> Song | None:
    metrical = MetricalNotes.of(piece.notes)
    numerator, denominator = piece.notes.metre[np.argsort(piece.notes.onset)[len(piece.notes) // 2]].tolist()
    bar_length = 4 * STEPS_PER_BEAT * numerator // max(denominator, 1)
    if not metrical.uses_file_bars or bar_length not in _BAR_LENGTHS or (piece.notes.instrument == DRUMS).all():
        return None
    ids, rows = encode_metrical(metrical)
    steps = onset_steps(ids)
    bar_lines = steps - (ids[:, _POSITION] - FIRST_VALUE)
    phase = np.bincount(bar_lines % bar_length).argmax()
    regular = (bar_lines % bar_length == phase) & (piece.notes.metre[rows] == (numerator, denominator)).all(1)
    is_start = regular & (piece.notes.instrument[rows] != DRUMS)
    if regular.mean() < _MIN_REGULAR_SHARE or not is_start.any():
        return None
    origin = int(bar_lines[is_start][0])
    ids = select_rows(ids, np.flatnonzero(steps >= origin), origin)
    ids[:, _TEMPO] = np.median(ids[:, _TEMPO])
    return Song(piece.name, piece.group, midi, ids, bar_length)

"""Melodic similarity by Smith-Waterman alignment of the top line's intervals."""

from collections.abc import Iterable

import numpy as np

from tokenization.matching.fingerprint import hash_ngrams, ngrams
from tokenization.notes import DRUMS, Ints, Notes, find_chords

from .passage import Passage

_MATCH, _MISMATCH, _GAP = 1, -1, -2
_SEED_LENGTH = 5  # intervals that two passages must share to be compared
_MOST_HITS, _CANDIDATES, _BAND = 3000, 300, 16
_SEPARATOR = 999  # between two pieces; no interval is so large


def top_intervals(notes: Notes) -> Ints:
    """Return the intervals between the top notes of successive chords, without drums and repeated notes."""
    pitched = np.flatnonzero(notes.instrument != DRUMS)
    rows = pitched[np.argsort(notes.onset[pitched], kind="stable")]
    _, top_pitches = find_chords(notes.onset[rows], notes.pitch[rows])
    intervals = np.diff(top_pitches)
    return intervals[intervals != 0]


def top_line(passage: Passage) -> Ints:
    """Return the `top_intervals` of a passage, which may be silent."""
    return top_intervals(passage.to_notes()) if len(passage.pitched) else np.zeros(0, np.int64)


def local_scores(line: Ints, others: Ints) -> Ints:
    """Return the score of the best local alignment of `line` with each row of `others`."""
    gap_costs = -_GAP * np.arange(others.shape[1] + 1)
    row = np.zeros((len(others), others.shape[1] + 1), np.int64)
    best = row[:, 0].copy()
    for interval in line:
        diagonal = row[:, :-1] + np.where(others == interval, _MATCH, _MISMATCH)
        row[:, 1:] = np.maximum(diagonal, row[:, 1:] + _GAP).clip(0)
        row = np.maximum.accumulate(row + gap_costs, 1) - gap_costs  # gaps along the row
        best = np.maximum(best, row.max(1))
    return best


class MelodyIndex:
    """The top lines of many pieces, searched by seed and extend: shared n-grams choose the passages to align."""

    def __init__(self, pieces: Iterable[Notes]) -> None:
        self.intervals = np.concatenate([np.append(top_intervals(notes), _SEPARATOR) for notes in pieces])
        hashes = hash_ngrams(ngrams(self.intervals, _SEED_LENGTH))
        self.positions = np.argsort(hashes)
        self.hashes = hashes[self.positions]

    def nearest(self, line: Ints) -> float:
        """Return the best alignment's score over the line's length."""
        seeds = hash_ngrams(ngrams(line, _SEED_LENGTH))
        found = zip(self.hashes.searchsorted(seeds), self.hashes.searchsorted(seeds, "right"), strict=True)
        hits = [
            np.unique((self.positions[low : min(high, low + _MOST_HITS)] - at) // _BAND)
            for at, (low, high) in enumerate(found)
        ]
        if not sum(map(len, hits)):
            return 0.0
        bands, votes = np.unique(np.concatenate(hits), return_counts=True)
        starts = bands[np.argsort(-votes)[:_CANDIDATES]] * _BAND
        passages = self.intervals.take(starts[:, None] + np.arange(-_BAND, len(line) + 2 * _BAND), mode="clip")
        return float(local_scores(line, passages).max() / len(line))

"""Measures of a passage that fills some bars of a piece."""

from collections.abc import Sequence
from typing import Any

import mir_eval
import numpy as np

from tokenization.notes import DRUMS, Floats, Ints

from ..analysis_scores import spans_of
from .passage import Passage, bar_f1

REPEAT_F1 = 0.8  # with an earlier bar, from which a bar counts as a repeat
_EARLY = 2  # steps by which a note may miss a line of the grid
_SAMPLES_PER_BAR = 16


def best_earlier_f1(prompt: Passage, passage: Passage, bars: range) -> Floats:
    """Return the F1 of each bar's pitched notes with the most similar earlier bar. Bars with none are left out."""
    similarity = bar_f1(prompt.joined([passage]).pitched, bars.stop)[bars.start :]
    return np.tril(similarity, bars.start - 1).max(1)[similarity.diagonal(bars.start) > 0]


def repeated_share(prompt: Passage, passage: Passage, bars: range) -> float:
    """Return the share of bars that repeat an earlier bar, of the prompt or of the passage."""
    return np.count_nonzero(best_earlier_f1(prompt, passage, bars) >= REPEAT_F1) / len(bars)


def instruments_by_bar(passage: Passage, bars: range) -> Ints:
    """Return how many pitched instruments sound in each bar."""
    notes = passage.pitched
    last_bar = (notes.onset + (notes.duration - _EARLY).clip(1) - 1) // notes.bar_length
    changes = np.zeros((len(bars) + 1, DRUMS), np.int64)
    for bar, change in ((notes.bar, 1), (last_bar + 1, -1)):
        np.add.at(changes, ((bar - bars.start).clip(0, len(bars)), notes.instrument), change)
    return (changes.cumsum(0)[:-1] > 0).sum(1)


def band_size(prompt: Passage) -> float:
    """Return the median number of pitched instruments in the bars that have any."""
    counts = instruments_by_bar(prompt, range(prompt.bar.max(initial=0) + 1))
    return float(np.median(counts[counts > 0])) if counts.any() else 0.0


def loses_the_band(prompt: Passage, passage: Passage, bars: range) -> bool:
    """Tell whether the bars of the second half have, on average, under half of the prompt's pitched instruments."""
    return bool(instruments_by_bar(passage, bars)[len(bars) // 2 :].mean() < band_size(prompt) / 2)


def half_bar_basses(passage: Passage, bars: range) -> Ints:
    """Return the pitch class of the lowest note as each half bar starts, or else of its first note, or else -1."""
    notes, half = passage.pitched, passage.bar_length // 2
    starts = np.arange(2 * bars.start, 2 * bars.stop) * notes.bar_length // 2 + _EARLY
    wait = (notes.onset - starts[:, None]).clip(0)
    is_heard = (notes.onset + notes.duration > starts[:, None]) & (wait < half - 2 * _EARLY)
    nothing = half << 7
    first = np.where(is_heard, wait << 7 | notes.pitch, nothing).min(1, initial=nothing)
    return np.where(first < nothing, first % 128 % 12, -1)


def bass_agreement(passage: Passage, original: Passage, bars: range) -> float:
    """Return the share of the original's half bars that the passage starts on the same pitch class."""
    found, true = half_bar_basses(passage, bars), half_bar_basses(original, bars)
    return float((found == true)[true >= 0].mean())


def chord_agreement(analyse: Any, passage: Passage, bars: range, chords: Sequence[str]) -> float:
    """Return the share of time in which the analysis pipeline hears the root and the mode of each bar's chord."""
    if not len(passage.pitched):
        return 0.0
    heard = spans_of(analyse(passage.shifted(-bars.start).to_notes())["chords"])
    steps = (2 * np.arange(len(bars) * _SAMPLES_PER_BAR) + 1) * passage.bar_length // (2 * _SAMPLES_PER_BAR)
    labels = [label or "N" for label in heard.labels_at(passage.seconds(steps))]
    return float(mir_eval.chord.majmin(np.repeat(chords, _SAMPLES_PER_BAR).tolist(), labels).mean())

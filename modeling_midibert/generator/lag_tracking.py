"""For each beat, the few lags at which the piece most resembles the music around that beat."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import Ints
from tokenization.vocabulary import STEPS_PER_BEAT

from .context import bar_length
from .self_similarity import BY_INTERVAL, BY_PITCH, TOTAL, Counts, NoteBag, count_common_notes

MAX_LAG, _MIN_LAG = 512, 2  # beats
PAST_LAGS, _FUTURE_LAGS = range(MAX_LAG, _MIN_LAG - 1, -1), range(_MIN_LAG - 1, -MAX_LAG - 1, -1)
_DECAYS = 0.5 ** (1 / np.array([8, 2], np.float32))  # by beat: half-lives of two bars, and of half a bar
_LONG, _SHORT, _TRANSPOSED = range(3)  # the similarities
_CHOSEN_BY = (_LONG, _LONG, _SHORT, _TRANSPOSED)  # Each match has the best lag that those before it left.
MATCHES, MATCH_FEATURES = len(_CHOSEN_BY), 6
REACH = 32  # beats, past which the decay leaves little
_BLOCK = 64  # beats at once
_SMOOTHING = 2.0  # notes added to the denominator of F1, so that one note is no perfect match


class Lags(NamedTuple):
    """The matches of some beats."""

    beats: Ints  # (beats, MATCHES): how far back each match lies. It is negative for one ahead, and 0 for none.
    features: Counts  # (beats, MATCHES, MATCH_FEATURES), from 0 to 1


class LagTracker:
    """Scores every lag by the F1 of notes, over a window that decays exponentially with the distance from the beat.

    The written notes count up to the beat. The `given` parts, which sound alongside, count on both sides of it. So do
    the written parts' `following` notes, which resume at `resume_beat` and can be matches themselves.
    """

    def __init__(self, prompt: NoteBag, given: NoteBag, following: NoteBag, resume_beat: int, first_beat: int) -> None:
        self.given, self.following, self.resume_beat = given, following, resume_beat
        self.lags = range(MAX_LAG, -MAX_LAG - 1, -1) if len(following.beat) else PAST_LAGS
        self.next_beat = max(first_beat - REACH, 0)
        self.sums: Counts = np.zeros((len(_DECAYS), 3, len(self.lags)), np.float32)  # over the beats before `next_beat`
        self.following_sums: NDArray[Any] = self.sums
        self.given_block, self.given_sums = -1, self.sums[:, None]
        if len(following.beat):
            beats = range(resume_beat, resume_beat + REACH)
            counts = sum(count_common_notes(following, source, beats, self.lags) for source in (prompt, following))
            self.following_sums = np.tensordot(_DECAYS[:, None] ** np.arange(REACH, dtype=np.float32), counts, 1)

    def advance(self, written: NoteBag, metre_ids: Ints) -> Lags:
        """Return the matches of the next beats, one for each of `metre_ids`. Only earlier written notes are read."""
        first, stop, blocks = self.next_beat, self.next_beat + len(metre_ids), []
        while (start := self.next_beat) < stop:
            self.next_beat = min(stop, (start // _BLOCK + 1) * _BLOCK)
            beats = range(start, self.next_beat)
            blocks.append(self._choose(written, beats, metre_ids[start - first : beats.stop - first]))
        return Lags(*map(np.concatenate, zip(*blocks, strict=True)))

    def _choose(self, written: NoteBag, beats: range, metre_ids: Ints) -> Lags:
        sums = self._window_sums(written, beats)
        by_pitch, total = sums[:, :, BY_PITCH], sums[:, :, TOTAL] + _SMOOTHING
        similarity = 2 * np.concatenate([by_pitch / total, sums[:1, :, BY_INTERVAL] / total[:1]])
        lags, rows = np.array(self.lags), np.arange(len(beats))
        source = np.array(beats)[:, None] - lags
        is_known = (lags >= _MIN_LAG) & (source >= written.beat[:1].min(initial=beats.stop))
        if len(self.following.beat):
            is_known |= (lags < 0) & (source >= self.resume_beat) & (source <= self.following.beat[-1])
        priors = np.array([_lag_prior(metre_id, self.lags) for metre_id in metre_ids.tolist()])
        bonus, columns, is_found = np.where(is_known, priors, -np.inf), [], []
        for kind in _CHOSEN_BY:
            columns.append(best := (similarity[kind] + bonus).argmax(1))
            is_found.append(bonus[rows, best] > -np.inf)
            bonus[rows, best] = -np.inf

        chosen = rows[:, None], np.array(columns).T
        lag = lags[chosen[1]] * np.array(is_found).T
        features = [*similarity[:, *chosen], np.log2(1 + np.abs(lag)) / 10, lag < 0, 8 * priors[chosen]]
        return Lags(lag, (np.stack(features, -1).clip(0, 1) * (lag != 0)[..., None]).astype(np.float32))

    def _window_sums(self, written: NoteBag, beats: range) -> Counts:
        """Return the decayed sums of `count_common_notes` around each beat: (decays, beats, 3, lags)."""
        # The sums trail by a beat, so that a beat is compared only once it is complete.
        complete = range(beats.start - 1, beats.stop - 1)
        counts = count_common_notes(written, written, complete, PAST_LAGS)
        if len(self.following.beat):
            counts = np.concatenate([counts, count_common_notes(written, self.following, complete, _FUTURE_LAGS)], -1)
        kernel = np.tril(_decay_kernel()[:, : len(beats), : len(beats)])
        sums: NDArray[Any] = _weigh(kernel, counts)
        sums += (kernel[:, :, 0] * _DECAYS[:, None])[..., None, None] * self.sums[:, None]
        self.sums = sums[:, -1]
        if len(self.following.beat):
            distance = np.abs(self.resume_beat - np.array(beats)).astype(np.float32)
            sums = sums + (_DECAYS[:, None] ** distance).round(6)[..., None, None] * self.following_sums[:, None]
        if len(self.given.beat):
            block, offset = divmod(beats.start, _BLOCK)
            if block != self.given_block:
                around = range(block * _BLOCK - REACH, (block + 1) * _BLOCK + REACH)
                counts = count_common_notes(self.given, self.given, around, self.lags)
                self.given_block, self.given_sums = block, _weigh(_decay_kernel()[:, REACH:-REACH], counts)
            sums = sums + self.given_sums[:, offset : offset + len(beats)]
        self.sums = np.where(self.sums > 1e-6, self.sums, 0)  # Subnormal numbers are slow.
        return sums


def _weigh(kernel: Counts, counts: Counts) -> Counts:
    """Sum `counts`, (sources, 3, lags), with the weights `kernel`, (decays, beats, sources)."""
    sums: Counts = kernel.reshape(-1, len(counts)) @ counts.reshape(len(counts), -1)
    return sums.reshape(*kernel.shape[:2], *counts.shape[1:])


@cache
def _decay_kernel() -> Counts:
    beats = np.arange(_BLOCK + 2 * REACH, dtype=np.float32)
    kernel: Counts = _DECAYS[:, None, None] ** np.abs(beats[:, None] - beats)
    return kernel


@cache
def _lag_prior(metre_id: int, lags: range) -> Counts:
    """Break near ties in favour of whole bars, then of phrases of 2, 4 and 8 bars, then of short lags."""
    beats = np.array(lags)
    bars = beats * STEPS_PER_BEAT / bar_length(metre_id)
    phrases = 0.06 * (bars % 1 == 0) + 0.015 * sum(bars % length == 0 for length in (2, 4, 8))
    prior: Counts = (phrases - 0.004 * np.log2(1 + np.abs(beats - 0.25))).astype(np.float32)
    return prior

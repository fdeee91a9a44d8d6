"""From ticks to seconds and bars."""

from typing import Any

import numpy as np

from ..notes import Floats, Ints

_DEFAULT_TEMPO = 500_000  # microseconds per quarter note


class Timeline:
    """The tempo map and the bar lines of a file, whichever tracks they are written in. `later` adds tempi by tick."""

    def __init__(self, division: int, scores: list[Any], later: dict[int, int] | None = None) -> None:
        # By tick. Of several changes at one tick the last holds, and a zero is no value.
        tempi, metres = {0: _DEFAULT_TEMPO}, {0: (4, 4)}
        self.division, self.scores = division, scores
        self.quarter: float = division
        self.has_bars = not division & 0x8000
        if self.has_bars:
            tempi |= {change.time: change.mspq for score in scores for change in score.tempos if change.mspq}
            signatures = (change for score in scores for change in score.time_signatures)
            metres |= {s.time: (s.numerator, s.denominator) for s in signatures if s.numerator and s.denominator}
        else:  # SMPTE: ticks count real time, whatever the tempo events say.
            frames = 256 - (division >> 8)
            self.quarter = (30_000 / 1001 if frames == 29 else frames) * (division & 0xFF) * _DEFAULT_TEMPO / 1e6

        self.tempo_tick, micros = _in_order(tempi | (later or {}))
        self.bpm = 6e7 / micros
        self.tick_seconds = micros / (1e6 * self.quarter)
        self.tempo_second = np.zeros(len(micros))
        if len(micros) > 1:
            self.tempo_second[1:] = ((self.tempo_tick[1:] - self.tempo_tick[:-1]) * self.tick_seconds[:-1]).cumsum()
        self.metre_tick, self.metres = _in_order(metres)

    def seconds(self, tick: Ints) -> tuple[Floats, Floats]:
        """Return each tick's time in seconds, and the tempo there."""
        span = _span(self.tempo_tick, tick)
        seconds = self.tempo_second[span] + (tick - self.tempo_tick[span]) * self.tick_seconds[span]
        return seconds, np.full(len(tick), self.bpm[span])

    def ticks(self, seconds: Floats) -> Floats:
        """Return each time in ticks, unrounded."""
        span = _span(self.tempo_second, seconds)
        return self.tempo_tick[span] + (seconds - self.tempo_second[span]) / self.tick_seconds[span]

    def with_tempo(self, tick: int, micros: int) -> Timeline:
        """Return the timeline with one more tempo, in microseconds per quarter note."""
        return Timeline(self.division, self.scores, {tick: micros})

    def bars(self, tick: Ints) -> tuple[Floats, Ints]:
        """Return each tick's distance from the bar line in quarter notes, and the metre there."""
        span = _span(self.metre_tick, tick)
        numerator, denominator = self.metres[span].T
        bar = 4 * numerator / denominator
        quarters = (tick - self.metre_tick[span]) / self.quarter
        metre = np.zeros((2, len(tick)), np.int64)
        if self.has_bars:
            metre[0], metre[1] = numerator, denominator
        return quarters - np.floor(quarters / bar) * bar, metre.T


def _in_order(changes: dict[int, Any]) -> tuple[Ints, Ints]:
    ticks = sorted(changes)
    return np.array(ticks), np.array([changes[tick] for tick in ticks])


def _span(changes: Ints | Floats, tick: Ints | Floats) -> Ints | int:
    return changes[1:].searchsorted(tick, side="right") if len(changes) > 1 else 0

"""Where the generator's steps, 24 to a quarter note, and its bars fall in a file's ticks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..midi.timing import Timeline
from ..notes import Floats, Ints, Notes
from ..schemes.beat_scheme import MetricalNotes
from ..schemes.note_scheme import follows_bars, round_to_step
from ..schemes.pulse import SNAP, fit_pulse
from ..schemes.quarter_notes import interpolate
from ..vocabulary import FREE_TEMPO, STEPS_PER_BEAT
from .measure_map import Analysis, Measure, MeasureMap, Metre, is_usable_metre

_COMMON_TIME = Metre(4, 4)
_ON_THE_BEAT = 0.07  # seconds
_LONGEST_PULSE = 4 * 3600  # seconds. A longer file is mostly silence, whose beats are not worth listing.
_PLAYED_TO_A_CLICK = 0.8  # the share of downbeats that lie on the file's bar lines
_RECENT_BEATS, _STEADY = 32, 0.1  # whose tempo goes on after the last, but for those that differ by more than this
_SUBDIVISIONS = (STEPS_PER_BEAT // 3, STEPS_PER_BEAT // 4)  # the last takes precedence


@dataclass(frozen=True)
class StepClock:
    """A piecewise linear map between steps and ticks. Bars are counted from 0."""

    timeline: Timeline
    knot_steps: Floats
    knot_ticks: Floats
    rate: float  # ticks to a step beyond the knots
    metres: list[Measure]  # the first measure of each metre, from bar 0 on. The first also holds before that.
    has_bars: bool = True  # whether the music has a pulse. If not, tokens carry no metre.
    follows_tempo_map: bool = True  # whether the music keeps to the file's beats, wherever its bars begin

    @classmethod
    def of(cls, notes: Notes, timeline: Timeline, analysis: Analysis | None) -> Self:
        """Follow the file's bars, or else the analysis's, or else the clock. After the last note, beats are steady.

        Where there is no analysis, a steady pulse in the onsets takes its place.
        """
        on_grid, until = follows_bars(notes), float(notes.onset.max()) + _ON_THE_BEAT
        if analysis is None and not on_grid:
            analysis = _steady_analysis(notes)
        if not analysis or not analysis["downbeats"]:
            return cls.of_file(timeline) if on_grid else cls._in_free_time(timeline)
        if analysis["file_bars"] or (not on_grid and _is_played_to_a_click(analysis, timeline, until)):
            return cls.of_file(timeline)
        return cls._of_beats(analysis, timeline, until, on_grid)

    @classmethod
    def steady(cls, timeline: Timeline, metre: tuple[int, int]) -> Self:
        """Keep one metre from tick 0."""
        return replace(cls.of_file(timeline), metres=[Measure(0, Metre(*metre))])

    @classmethod
    def of_file(cls, timeline: Timeline) -> Self:
        """Follow the time signatures from tick 0, as a DAW does. Each begins on a whole step."""
        rate, ticks = timeline.quarter / STEPS_PER_BEAT, timeline.metre_tick
        lengths = np.rint(np.diff(ticks) / rate).astype(np.int64).clip(1)
        starts = np.append(0, lengths.cumsum())
        metres = [Metre(*pair) if is_usable_metre(*pair) else _COMMON_TIME for pair in timeline.metres.tolist()]
        steps, first = np.unique(np.append(starts, starts[1:] - 1), return_index=True)
        knots = np.append(ticks, ticks[:-1] + (lengths - 1) * rate)[first]
        return cls(
            timeline, steps.astype(np.float64), knots, rate, [*map(Measure, starts.tolist(), metres, strict=True)]
        )

    @classmethod
    def _of_beats(cls, analysis: Analysis, timeline: Timeline, until: float, on_grid: bool) -> Self:
        measures = MeasureMap.from_beats(analysis)
        count = max(int(measures.seconds.searchsorted(until)), 2)
        seconds, steps = measures.seconds[:count], measures.steps[:count]
        ticks = timeline.ticks(seconds)
        if on_grid:
            whole = ticks.round()
            ticks = whole if (np.diff(whole) > 0).all() else ticks
            rate = _usual_rate(ticks, steps)
        else:
            rate = (
                _usual_rate(seconds, steps)
                * timeline.seconds(ticks[-1:].astype(np.int64))[1][0]
                * timeline.quarter
                / 60
            )
        metres = [measures.metres[0], *(measure for measure in measures.metres[1:] if measure.start <= steps[-1])]
        while metres[-1].metre != metres[0].metre:  # An odd bar at the end does not go on.
            metres.pop()
        return cls(timeline, steps, ticks, float(rate), metres, follows_tempo_map=on_grid)

    @classmethod
    def _in_free_time(cls, timeline: Timeline) -> Self:
        per_second = FREE_TEMPO * STEPS_PER_BEAT / 60
        steps, rate = timeline.tempo_second * per_second, 1 / (per_second * timeline.tick_seconds[-1])
        ticks = timeline.tempo_tick.astype(np.float64)
        return cls(timeline, steps, ticks, rate, [Measure(0, _COMMON_TIME)], False, False)

    def counted_from(self, origin: int) -> Self:
        """Return the clock whose step 0 is this one's step `origin`. Bars keep their numbers."""
        metres = [Measure(start - origin, metre) for start, metre in self.metres]
        return replace(self, knot_steps=self.knot_steps - origin, metres=metres)

    def ticks(self, steps: Any) -> Any:
        """Return the tick of a step, or of each."""
        return np.rint(interpolate(steps, self.knot_steps, self.knot_ticks, self.rate)).astype(np.int64).clip(0)

    def seconds(self, steps: Any) -> Floats:
        """Return the time of each step."""
        return self.timeline.seconds(self.ticks(np.asarray(steps)))[0]

    def steps_at_ticks(self, ticks: Any) -> Any:
        """Return the step at a tick, or at each, unrounded."""
        return interpolate(ticks, self.knot_ticks, self.knot_steps, 1 / self.rate)

    def step(self, second: float) -> float:
        """Return the step at a time, unrounded."""
        return float(self.steps_at_ticks(self.timeline.ticks(np.array([second])))[0])

    def bar_at(self, steps: Any) -> Any:
        """Return the bar that holds a step, or each."""
        starts, lengths, first_bars = self._metre_table
        metre = starts[1:].searchsorted(steps, "right")
        return first_bars[metre] + ((steps - starts[metre]) // lengths[metre]).astype(np.int64)

    def bar_line(self, bars: Any) -> Any:
        """Return the first step of a bar, or of each."""
        starts, lengths, first_bars = self._metre_table
        metre = first_bars[1:].searchsorted(bars, "right")
        return starts[metre] + (bars - first_bars[metre]) * lengths[metre]

    def metre_at(self, step: int) -> Metre:
        """Return the metre at a step."""
        return self.metres[self._metre_table[0][1:].searchsorted(step, "right")].metre

    def tempo(self, first: int, end: int) -> float:
        """Return the median tempo of the beats from one step to another, in quarter notes a minute."""
        steps = first + STEPS_PER_BEAT * np.arange(max((end - first) // STEPS_PER_BEAT, 1) + 1)
        ticks = interpolate(steps, self.knot_steps, self.knot_ticks, self.rate)
        return float(60 / np.median(np.diff(self.timeline.seconds(ticks)[0])))  # type: ignore[arg-type]

    def onsets(self, notes: Notes) -> Floats:
        """Return the notes' onsets in steps. Where the beats were found, one that is all but on the grid is on it."""
        steps = exact = self.steps_at_ticks(self.timeline.ticks(notes.onset))
        if self.has_bars and not self.follows_tempo_map:
            for size in _SUBDIVISIONS:
                on_grid = (exact / size).round() * size
                steps = np.where(np.abs(self.seconds(on_grid) - notes.onset) < SNAP, on_grid, steps)
        return steps

    def count(self, notes: Notes, onset: Floats, tempo: float) -> MetricalNotes:
        """Return notes that begin at the steps `onset`, with their places in the bars, and all at one tempo."""
        end = self.steps_at_ticks(self.timeline.ticks(notes.end))
        step = round_to_step(onset)
        metres = np.array([metre for _, metre in self.metres])[self._metre_table[0][1:].searchsorted(step, "right")]
        beat = (step - self.bar_line(self.bar_at(step))) / STEPS_PER_BEAT
        notes = replace(notes, beat=beat, metre=metres * self.has_bars, tempo=np.full(len(notes), tempo))
        return MetricalNotes(notes, onset, end, self.follows_tempo_map)

    @cached_property
    def _metre_table(self) -> tuple[Ints, Ints, Ints]:
        """Each metre's first step, the length of its bars, and its first bar. A new metre may cut a bar short."""
        starts, lengths = np.array([(start, metre.steps) for start, metre in self.metres]).T
        return starts, lengths, np.append(0, (-(-np.diff(starts) // lengths[:-1])).cumsum())


def _usual_rate(times: Floats, steps: Floats) -> float:
    """Return the time to a step over the last beats, leaving out a ritardando or a pause."""
    rates = (np.diff(times) / np.diff(steps))[-_RECENT_BEATS:]
    return float(rates[np.abs(rates / np.quantile(rates, 0.5, method="lower") - 1) <= _STEADY].mean())


def _is_played_to_a_click(analysis: Analysis, timeline: Timeline, until: float) -> bool:
    """Tell whether the downbeats are the file's bar lines, though the notes are too loose for its grid."""
    downbeats, clock = np.array([time for time in analysis["downbeats"] if time < until]), StepClock.of_file(timeline)
    bars = clock.bar_at(clock.steps_at_ticks(timeline.ticks(downbeats + _ON_THE_BEAT)))
    on_bar_line = np.abs(clock.seconds(clock.bar_line(bars)) - downbeats) < _ON_THE_BEAT
    return timeline.has_bars and len(downbeats) > 1 and bool(on_bar_line.mean() >= _PLAYED_TO_A_CLICK)


def _steady_analysis(notes: Notes) -> Analysis | None:
    """Return the beats of a steady pulse in the onsets, if there is one."""
    if np.ptp(notes.onset) > _LONGEST_PULSE or (found := fit_pulse(notes)) is None:
        return None
    first, bpm, per_bar = found.onset.argmin(), float(found.tempo[0]), int(found.metre[0, 0])
    bar_line = found.onset[first] - found.beat[first] * 60 / bpm
    count = np.arange(int(found.beat[first] + 1e-6), int((found.onset.max() - bar_line) * bpm / 60) + per_bar + 2)
    beats = bar_line + count * 60 / bpm
    return Analysis(
        key=None,
        bpm=bpm,
        metre=f"{per_bar}/4",
        keys=[],
        chords=[],
        beats=beats.tolist(),
        downbeats=beats[count % per_bar == 0].tolist(),
        file_bars=False,
    )

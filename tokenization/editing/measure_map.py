"""An analysis's beats as a map from seconds to steps, 24 to a quarter note, and to measures."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from operator import attrgetter
from typing import NamedTuple, Self, TypedDict

import numpy as np

from ..midi.timing import Timeline
from ..notes import Floats, Ints
from ..vocabulary import STEPS_PER_BEAT

QUARTER = STEPS_PER_BEAT
THIRTY_SECOND = QUARTER // 8
_CLOSEST_BEATS = 0.03  # seconds
_SLOWEST_QUARTER = 8.0  # seconds; a MIDI tempo ends at 16.7
_LONGEST_PAUSE = 64  # measures that fill a gap between two beats at the usual tempo; a longer gap gets slower ones
_MOST_BEATS = 32  # in a measure
_EDGE_BEATS = 4  # whose median tempo continues before the first beat and after the last


class Span(TypedDict):
    """A key or a chord, in seconds."""

    start: float
    end: float
    label: str


class Analysis(TypedDict):
    """A piece's keys, chords, beats and bars. Times are seconds of its file."""

    key: str | None
    bpm: float | None  # quarter notes
    metre: str | None
    keys: list[Span]
    chords: list[Span]
    beats: list[float]
    downbeats: list[float]
    file_bars: bool  # whether the beats and bars are those that the file states


class Metre(NamedTuple):
    """A time signature."""

    numerator: int
    denominator: int

    @property
    def steps(self) -> int:
        """The length of a measure."""
        return 4 * QUARTER * self.numerator // self.denominator

    @property
    def beat(self) -> int:
        """The length of a beat: a dotted quarter in 6/8, 9/8 and 12/8, and otherwise the denominator's note."""
        compound = self.denominator == 8 and self.numerator in (6, 9, 12)
        return 4 * QUARTER // self.denominator * (3 if compound else 1)


class Measure(NamedTuple):
    """A measure that starts at a step."""

    start: int
    metre: Metre

    @property
    def end(self) -> int:
        """The step at which the next measure starts."""
        return self.start + self.metre.steps


@dataclass(frozen=True)
class MeasureMap:
    """A piecewise linear map from seconds to steps, with step 0 on the first downbeat. It continues past both ends."""

    seconds: Floats
    steps: Floats
    metres: list[Measure]  # The first measure of each metre. The first entry also holds before step 0.

    @classmethod
    def from_beats(cls, analysis: Analysis) -> Self:
        """Give every beat the length that it has in the prevailing metre. The analysis must have a beat."""
        metre = _parse_metre(analysis["metre"] or "4/4")
        usual_count = metre.steps // metre.beat
        beats = np.unique(analysis["beats"]).astype(np.float64)
        beats = beats[np.diff(beats, prepend=-np.inf) >= _CLOSEST_BEATS]
        if len(beats) == 1:
            beats = np.append(beats, beats[0] + 60 / (analysis["bpm"] or 120) * metre.beat / QUARTER)
        beats = _fill_pauses(beats, usual_count, _SLOWEST_QUARTER * metre.beat / QUARTER)
        downbeats = np.unique(nearest(beats, np.array(analysis["downbeats"] or beats[:1]))).tolist()

        measures = [Measure(0, metre)]
        for first, following in pairwise(downbeats):
            # Twice the usual beats or more means missed downbeats. The last measure takes the remainder.
            count = following - first
            count = count if count < 2 * usual_count else usual_count + count % usual_count
            last = Metre(count * metre.numerator // usual_count, metre.denominator)
            end = (following - downbeats[0]) * metre.beat
            measures += [Measure(end - last.steps, last), Measure(end, metre)]
        steps = (np.arange(len(beats), dtype=np.float64) - downbeats[0]) * metre.beat
        return cls(beats, steps, _metre_changes(measures))

    @classmethod
    def from_file(cls, analysis: Analysis, timeline: Timeline) -> Self:
        """Follow the file's own tempo map and time signatures, in which the length of a beat may change."""
        ticks = timeline.ticks(np.array(analysis["downbeats"] or analysis["beats"][:1], np.float64))
        steps = (ticks - ticks[0]) * QUARTER / timeline.quarter
        starts, rows = np.unique(np.rint(steps / THIRTY_SECOND).astype(np.int64) * THIRTY_SECOND, return_index=True)
        stated = timeline.bars(np.ceil(ticks[rows] + timeline.quarter / 16).astype(np.int64))[1].tolist()

        prevailing = _parse_metre(analysis["metre"] or "4/4")
        metres = [Metre(*pair) if is_usable_metre(*pair) else prevailing for pair in stated]
        measures = [Measure(0, metres[0])]
        for (start, end), metre in zip(pairwise(starts.tolist()), metres, strict=False):
            measures.append(Measure(start, metre))
            if rest := (end - start) % metre.steps:  # A new time signature cuts a measure short.
                denominator = next(d for d in (4, 8, 16, 32) if rest % (4 * QUARTER // d) == 0)
                measures.append(Measure(end - rest, Metre(rest * denominator // (4 * QUARTER), denominator)))
        measures.append(Measure(int(starts[-1]), metres[-1]))

        changes = timeline.tempo_second
        seconds = np.append(changes, changes[-1] + 1 + np.arange(_EDGE_BEATS))
        return cls(seconds, (timeline.ticks(seconds) - ticks[0]) * QUARTER / timeline.quarter, _metre_changes(measures))

    def position(self, seconds: Floats) -> Floats:
        """Return each time in steps, unrounded."""
        rates = np.diff(self.steps) / np.diff(self.seconds)
        before = (seconds - self.seconds[0]).clip(max=0) * np.median(rates[:_EDGE_BEATS])
        after = (seconds - self.seconds[-1]).clip(min=0) * np.median(rates[-_EDGE_BEATS:])
        return np.interp(seconds, self.seconds, self.steps) + before + after

    def measure_at(self, step: float) -> Measure:
        """Return the measure that holds a step."""
        first = self.metres[max(bisect_right(self.metres, step, key=attrgetter("start")) - 1, 0)]
        length = first.metre.steps
        return Measure(first.start + int((step - first.start) // length) * length, first.metre)


def nearest(values: Floats, targets: Floats) -> Ints:
    """Return the index of the nearest of some sorted values to each target."""
    return ((values[1:] + values[:-1]) / 2).searchsorted(targets)


def _parse_metre(text: str) -> Metre:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not is_usable_metre(int(match[1]), int(match[2])):
        raise ValueError(f"{text!r} is not a metre such as 3/4")
    return Metre(int(match[1]), int(match[2]))


def is_usable_metre(numerator: int, denominator: int) -> bool:
    """Tell whether bars of a time signature can be counted in steps."""
    return 1 <= numerator <= _MOST_BEATS and denominator in (1, 2, 4, 8, 16, 32)


def _fill_pauses(beats: Floats, beats_per_measure: int, slowest: float) -> Floats:
    """Add whole measures of beats to each gap that is longer than the slowest beat."""
    gaps = np.diff(beats)
    usual = float(np.median(gaps))
    filled = [beats]
    for index in np.flatnonzero(gaps > slowest):
        at_tempo = min(round((gaps[index] / usual - 1) / beats_per_measure), _LONGEST_PAUSE)
        measures = max(at_tempo, ceil(gaps[index] / slowest / beats_per_measure))
        filled.append(np.linspace(beats[index], beats[index + 1], measures * beats_per_measure + 2)[1:-1])
    return np.sort(np.concatenate(filled))


def _metre_changes(measures: Sequence[Measure]) -> list[Measure]:
    """Keep the measures that change the metre. Of several at one step the last holds, but the first entry stays."""
    changes = [measures[0]]
    for start, metre in dict(measures).items():
        if metre != changes[-1].metre:
            changes.append(Measure(start, metre))
    return changes

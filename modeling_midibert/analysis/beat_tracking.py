"""From each note's beat probabilities to beats, bars, tempo and metre.

Three searches follow one another: for the tempo path, for the onsets that are beats (dynamic programming as in Ellis,
2007), and for the beats' numbers in their bars.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tokenization.midi.bar_lines import FileBeats, file_beats
from tokenization.midi.timing import Timeline
from tokenization.notes import Floats, Ints, Notes
from tokenization.schemes.note_scheme import follows_bars

from .analysis_labels import BEAT_NUMBERS, BEAT_PERIODS, METRES
from .viterbi import Scores, pool, viterbi

BEAT_TASKS = ("beat_phase", "beat_period", "beat_number", "metre")
_TEMPO_FRAME, _TEMPO_STEP_COST, _TEMPO_JUMP_COST = 1.0, 1.0, 12.0  # seconds; nats for a step of 6%, and at most
_TOGETHER, _LEAST_PROBABILITY, _PREDECESSORS = 0.035, 0.02, 32
_BEAT_BONUS, _TIMING_COST, _SILENT_BEAT_COST, _RESTART_COST = 1.5, 12.0, 0.5, 12.0
_LONGEST_SILENCE = 32  # beats that are counted through
_FEWEST_BEATS, _LEAST_CLARITY = 6, 0.42
_TOLERANCE, _LEAST_AGREEMENT = 0.07, 0.6  # seconds; the share of downbeats on which a file and the music agree
_DEFAULT_METRE = "4/4"  # of a file in which nobody set one
_FILE_ODDS = 1.5  # by which another place in the bar must be a likelier downbeat than the file's own
_LEAST_FIT = 0.35  # the share of the downbeats' probability at one place in the bar, from which a metre fits
_STEPS = 12  # of a beat, by which bars may be shifted
# A state is a bar's number of beats, and one of them.
_BAR_BEATS, _NUMBER = np.array([(beats, number) for beats in (2, 3, 4, 5, 7) for number in range(beats)]).T
_METRE_WEIGHT, _METRE_CHANGE_COST, _ODD_BAR_COST = 0.1, 6.0, 6.0
_BEATS_OF_METRE = np.array([*METRES.values(), 0])


@dataclass(frozen=True)
class RhythmicAnalysis:
    """Beats in seconds. With no clear pulse there are none, and no tempo or metre."""

    beats: Floats
    is_downbeat: NDArray[np.bool_]
    bpm: float | None = None
    metre: str | None = None
    file_bars: bool = False


_NO_PULSE = RhythmicAnalysis(np.zeros(0), np.zeros(0, bool))


def track_beats(notes: Notes, scores: Mapping[str, Scores], timeline: Timeline | None) -> RhythmicAnalysis:
    """Decode notes in order of onset, given each one's log probabilities by task.

    A file's own bars are kept when its notes keep to its grid, and most downbeats agree with those that are found.
    Otherwise they are shifted, as a pickup at tick 0 needs. Only the default metre may be replaced.
    """
    if np.count_nonzero(np.diff(notes.onset) > _TOGETHER) < _FEWEST_BEATS:
        return _NO_PULSE
    times, probability = _candidates(notes.onset, np.exp(scores["beat_phase"][:, 0]))
    period = _tempo_path(notes.onset, scores["beat_period"], times)
    chosen = _best_chain(times, probability, period)
    beats = _fill_in(times[chosen], period[chosen], notes)
    grid = file_beats(timeline, notes) if timeline and follows_bars(notes) else None
    clear = len(chosen) >= _FEWEST_BEATS and probability[chosen].sum() >= _LEAST_CLARITY * len(beats)
    is_downbeat = _number_beats(beats, notes.onset, scores) == 0 if clear else np.zeros(0, bool)

    found = beats[is_downbeat] if clear else np.zeros(0)
    if grid:
        numerator, denominator = divmod(int(np.bincount(notes.metre @ (256, 1)).argmax()), 256)
        bpm, metre = _bpm(np.median(notes.tempo)), f"{numerator}/{denominator}"
        if _agree(found, grid.times[grid.is_downbeat]):
            return RhythmicAnalysis(grid.times, grid.is_downbeat, bpm, metre, file_bars=True)
        on_downbeat = np.exp(scores["beat_phase"][:, 0] + scores["beat_number"][:, 0])
        shifted, is_first, fit = _shift_bars(grid, *_candidates(notes.onset, on_downbeat))
        if is_first.any() and (metre != _DEFAULT_METRE or fit >= _LEAST_FIT or _agree(found, shifted[is_first])):
            unmoved = np.array_equal(shifted[is_first], grid.times[grid.is_downbeat])
            return RhythmicAnalysis(shifted, is_first, bpm, metre, file_bars=unmoved)
    if not len(found):
        return _NO_PULSE
    if grid:  # The metre is wrong, but the file's steady time is better than that of single notes.
        beats = _snap(beats, np.sort(np.append(grid.times, grid.times[:-1] + np.diff(grid.times) / 2)))
    lengths = np.diff(np.flatnonzero(is_downbeat))
    per_bar = int(np.bincount(lengths, lengths).argmax()) if len(lengths) else 4
    fitting = {
        name: score for name, score in zip(METRES, scores["metre"].mean(0), strict=False) if METRES[name] == per_bar
    }
    metre = max(fitting, key=fitting.__getitem__, default=f"{per_bar}/4")
    quarters = 1.5 if metre.endswith("/8") else 1
    return RhythmicAnalysis(beats, is_downbeat, _bpm(60 * quarters / np.median(np.diff(beats))), metre)


def _candidates(onset: Floats, on_beat: Scores) -> tuple[Floats, Floats]:
    """Return the times that may be beats, each the weighted mean of the onsets around it, and their probabilities."""
    low, high = onset.searchsorted(onset - _TOGETHER), onset.searchsorted(onset + _TOGETHER, "right")
    weight = on_beat.astype(np.float64) + 1e-6
    mass, moment = (np.append(0, np.cumsum(values)) for values in (weight, weight * (onset - onset[0])))
    total = mass[high] - mass[low]
    times, probability = onset[0] + (moment[high] - moment[low]) / total, total / (high - low)
    first = np.flatnonzero(np.diff(low, prepend=-1) | np.diff(high, prepend=-1))
    kept = first[probability[first] >= min(_LEAST_PROBABILITY, probability.max())]
    return np.maximum.accumulate(times[kept]), probability[kept].clip(1e-3, 1 - 1e-3)


def _tempo_path(onset: Floats, scores: Scores, times: Floats) -> Floats:
    """Return the beat's period at some times."""
    first = np.flatnonzero(np.diff((onset - onset[0]) // _TEMPO_FRAME, prepend=-1))
    probabilities, steps = pool(np.exp(scores), first), np.arange(len(BEAT_PERIODS))
    distance = np.abs(steps - steps[:, None])
    path = viterbi(np.log(probabilities + 1e-4), -np.minimum(_TEMPO_STEP_COST * distance, _TEMPO_JUMP_COST))
    near = probabilities * (distance[path] <= 2) + 1e-9 * (distance[path] == 0)
    return np.exp(np.interp(times, pool(onset[:, None], first)[:, 0], near @ np.log(BEAT_PERIODS) / near.sum(1)))


def _best_chain(times: Floats, probability: Floats, period: Floats) -> Ints:
    """Choose the candidates that are beats: likely ones, a whole number of periods apart."""
    earlier = sliding_window_view(np.append(np.full(_PREDECESSORS, -1e9), times[:-1]), _PREDECESSORS)
    periods = (times[:, None] - earlier).clip(1e-3) / period[:, None]
    count = periods.round().clip(1)
    costs = _TIMING_COST * count * np.log(periods / count) ** 2 + _SILENT_BEAT_COST * (count - 1)
    costs = np.where(periods < 0.5, np.inf, np.minimum(costs, _RESTART_COST))
    rewards = np.log(probability / (1 - probability)) + _BEAT_BONUS

    best, origins = np.full(_PREDECESSORS + len(times), -np.inf), []
    leader, leading = -1, 0.0  # the best chain that ends before the predecessors, or the empty one
    for index, (cost, reward) in enumerate(zip(costs, rewards.tolist(), strict=True)):
        if index and best[index - 1] - _RESTART_COST > leading:
            leader, leading = index - 1 - _PREDECESSORS, best[index - 1] - _RESTART_COST
        chains = best[index : index + _PREDECESSORS] - cost
        origin = int(chains.argmax())
        origins.append(index - _PREDECESSORS + origin if chains[origin] > leading else leader)
        best[_PREDECESSORS + index] = max(chains[origin], leading) + reward
    chain = [int(best.argmax()) - _PREDECESSORS]
    while origins[chain[-1]] >= 0:
        chain.append(origins[chain[-1]])
    return np.array(chain[::-1])


def _fill_in(times: Floats, period: Floats, notes: Notes) -> Floats:
    """Add the beats that fall in rests, and those that cover the first and the last notes."""
    gaps = np.diff(times)
    counts = (gaps / np.sqrt(period[1:] * period[:-1])).round().clip(1).astype(np.int64)
    steps, counts = gaps / counts, np.minimum(counts, _LONGEST_SILENCE)
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    before = min(int((times[0] - notes.onset[0] + _TOLERANCE) / period[0]), _LONGEST_SILENCE)
    after = min(int(max(notes.end.max() - times[-1], 0) / period[-1] - 0.25), _LONGEST_SILENCE)
    opening = times[0] - period[0] * np.arange(before, 0, -1)
    middle = times[:-1].repeat(counts) + steps.repeat(counts) * within
    return np.concatenate([opening, middle, times[-1] + period[-1] * np.arange(max(after, 0) + 1)]).clip(0)


def _number_beats(beats: Floats, onset: Floats, scores: Mapping[str, Scores]) -> Ints:
    """Return each beat's place in its bar, from 0. All the notes of a beat have a say."""
    beat = beats.searchsorted(onset + _TOGETHER, "right") - 1
    first = np.flatnonzero(np.diff(beat, prepend=-2))
    number, metre = (pool(scores[task], first)[beat[first] >= 0] for task in ("beat_number", "metre"))
    bar_lengths = np.where(_BAR_BEATS > 4, 0, _BAR_BEATS)[:, None] == _BEATS_OF_METRE
    emissions = np.zeros((len(beats), len(_NUMBER)))
    emissions[beat[first][beat[first] >= 0]] = number[:, np.minimum(_NUMBER, len(BEAT_NUMBERS) - 1)] + (
        _METRE_WEIGHT * np.log(np.exp(metre) @ bar_lengths.T + 1e-6)
    )
    same_metre, last = _BAR_BEATS[:, None] == _BAR_BEATS, (_NUMBER == _BAR_BEATS - 1)[:, None]
    transitions = np.select(
        [same_metre & (_NUMBER[:, None] == (_NUMBER + 1) % _BAR_BEATS).T, last & (_NUMBER == 0), same_metre],
        [0, -_METRE_CHANGE_COST, -_ODD_BAR_COST],
        -np.inf,
    )
    return _NUMBER[viterbi(emissions, transitions)]


def _nearest(times: Floats, grid: Floats) -> Floats:
    return grid[((grid[1:] + grid[:-1]) / 2).searchsorted(times)]


def _agree(found: Floats, written: Floats) -> bool:
    """Tell whether most downbeats of either kind are among the others. Bars may be twice or half as long."""
    if not len(found) or not len(written):
        return True
    shares = (np.mean(np.abs(_nearest(a, b) - a) < _TOLERANCE) for a, b in ((found, written), (written, found)))
    return bool(max(shares) >= _LEAST_AGREEMENT)


def _shift_bars(grid: FileBeats, times: Floats, probability: Floats) -> tuple[Floats, NDArray[np.bool_], float]:
    """Delay a file's beats and bars to the place in the bar where downbeats are likeliest. Also return its share."""
    index, first = np.arange(len(grid.times)), np.flatnonzero(grid.is_downbeat)
    steps = (np.interp(times, grid.times, index) * _STEPS).round().astype(np.int64)
    in_bar = steps - _STEPS * np.append(0, first)[first.searchsorted(steps // _STEPS, "right")]
    shares = np.bincount(in_bar, probability) / probability.sum()
    place = int(shares.argmax()) if shares.max() > _FILE_ODDS * shares[0] else 0
    whole, fraction = divmod(place, _STEPS)
    kept = index[:-1] if fraction else index
    return np.interp(kept + fraction / _STEPS, index, grid.times), np.isin(kept - whole, first), shares[place]


def _snap(beats: Floats, grid: Floats) -> Floats:
    snapped = _nearest(beats, grid)
    near = np.abs(snapped - beats) < _TOLERANCE
    return np.where(near, snapped, beats) if near.mean() >= 0.8 else beats


def _bpm(tempo: float) -> float:
    return round(float(tempo), 1)

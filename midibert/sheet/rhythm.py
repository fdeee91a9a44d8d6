"""Rhythm quantisation: Viterbi decoding of the simplest rhythm that explains a line's onsets."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tokenization.editing.measure_map import QUARTER, THIRTY_SECOND, MeasureMap, Metre
from tokenization.notes import Floats, Notes

EIGHTH, SIXTEENTH = QUARTER // 2, QUARTER // 4
_TRIPLET_EIGHTH, _TRIPLET_SIXTEENTH = QUARTER // 3, QUARTER // 6
_LONGEST_NOTE = 32 * QUARTER
_RUBATO = 1.8  # steps by which onsets may spread at a slow tempo
_NEIGHBOURS = 8  # notes on each side from which a note's timing error is estimated

# Costs are negative log probabilities. An onset pays for the finest note value that its place in the beat needs.
_DUPLE_COSTS = {EIGHTH: 0.6, SIXTEENTH: 1.8, THIRTY_SECOND: 7.0}
_TRIPLET_COSTS = {_TRIPLET_EIGHTH: 0.8, _TRIPLET_SIXTEENTH: 3.5}
_TRIPLET_BEAT_COST = 3.3  # once for a beat that is divided in three
_LONE_TRIPLET_COST = 1.5  # for a triplet note with no neighbour a triplet away
_LONG_OFFBEAT_COST = 4.0  # for a 32nd or a triplet 16th off the beat that is held on
_ORNAMENT_COST, _MERGE_COST = 1.5, 9.0  # for leaving out a grace note, and any other note
_SHARED_ERROR = 0.25  # the weight of the error in an interval, against that in an onset
# In seconds:
_EXACT = 0.002
_ORNAMENT = 0.08  # A note that the next one follows sooner is a grace note.
_SMALLEST_SPREAD, _LARGEST_SPREAD = 0.012, 0.04  # of onsets around their places


class WrittenNote(NamedTuple):
    """A note of the tune in steps, with its row in the tune."""

    start: int
    end: int
    row: int


class Rhythm(NamedTuple):
    """The notes, and the note value that is swung, or 0."""

    notes: list[WrittenNote]
    swing: int


class _Slot(NamedTuple):
    """A step on which an onset may be written."""

    step: int
    beat: int  # the step at which its beat starts
    triplet: bool
    cost: float


def written_beat(metre: Metre) -> int:
    """Return the steps in the unit that is beamed and subdivided: at most a quarter note, or a compound beat."""
    if metre.denominator >= 8 and metre.numerator % 3 == 0:
        return 3 * 4 * QUARTER // metre.denominator
    return min(metre.beat, QUARTER)


def beat_at(measures: MeasureMap, step: float) -> tuple[int, int]:
    """Return the start and the length of the written beat that holds a step."""
    measure = measures.measure_at(step)
    length = written_beat(measure.metre)
    return measure.start + int((step - measure.start) // length) * length, length


def quantise(tune: Notes, measures: MeasureMap) -> Rhythm:
    """Write a single line on the beats. Each beat is duple or triplet, swing is straightened, and grace notes go."""
    kept = np.flatnonzero(~_is_grace_note(tune.onset))
    tune = tune[kept]
    onset, end = measures.position(tune.onset), measures.position(tune.end)
    step_seconds = 0.1 / (measures.position(tune.onset + 0.05) - measures.position(tune.onset - 0.05))
    beats = np.array([beat_at(measures, step) for step in onset.tolist()])

    lag = _lag(onset - beats[:, 0], beats[:, 1], step_seconds)
    onset, end = onset - lag, end - lag
    swing = 0
    for value in (EIGHTH, SIXTEENTH):
        if not swing and (straight := _straighten(onset, beats, value)) is not None:
            onset, swing = straight, value

    spread = _spread(onset - beats[:, 0], step_seconds)
    slots = _decode(onset.tolist(), spread.tolist(), np.diff(tune.onset, prepend=-inf).tolist(), measures)

    # Of the notes on one step, the one that lasts longest before its successor is written.
    lasts = np.minimum(end, np.append(onset[1:], inf)) - onset
    rows: dict[int, int] = {}
    for row, slot in enumerate(slots):
        rows[slot.step] = max(row, rows.get(slot.step, row), key=lasts.__getitem__)
    triplet_beats = {slot.beat for slot in slots if slot.triplet}
    notes = []
    for (start, row), following in zip(rows.items(), [*list(rows)[1:], inf], strict=True):
        released = min(float(end[row]), start + _LONGEST_NOTE)
        last = _choose_end(start, released, following, triplet_beats, measures)
        notes.append(WrittenNote(start, last, int(kept[row])))
    return Rhythm(notes, swing)


def _is_grace_note(onset: Floats) -> NDArray[np.bool_]:
    """Find each very short note between two much longer ones."""
    intervals = np.diff(onset, prepend=-inf, append=inf)
    before, length, after = intervals[:-1], intervals[1:], np.append(intervals[2:], inf)
    return (length < _ORNAMENT) & (np.minimum(before, after) > 2 * length)


def _spread(offset: Floats, step_seconds: Floats) -> Floats:
    """Estimate, in steps, the timing error around each note: a sequenced tune may have a loosely played solo."""
    coarse, fine = (
        np.minimum(np.abs(_wrap(offset, duple)), np.abs(_wrap(offset, triple))) * step_seconds
        for duple, triple in ((SIXTEENTH, _TRIPLET_EIGHTH), (THIRTY_SECOND, _TRIPLET_SIXTEENTH))
    )
    miss = np.where(fine < _EXACT, 0.0, coarse)
    nearby = np.quantile(sliding_window_view(np.pad(miss, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1), 0.75, axis=1)
    spread = np.maximum(1.6 * nearby, 0.6 * miss).clip(min=_SMALLEST_SPREAD) / step_seconds
    return np.minimum(spread, np.maximum(_LARGEST_SPREAD / step_seconds, _RUBATO))


def _wrap(offset: Floats, period: Floats | int) -> Floats:
    """Return the signed distance from the nearest multiple of a period."""
    return (offset + period / 2) % period - period / 2


def _lag(offset: Floats, beat: Floats, step_seconds: Floats) -> Floats:
    """Return, in steps, how far the whole line lies behind the beats, judged by the notes near them."""
    error = _wrap(offset, beat)
    near = np.abs(error) < 0.7 * SIXTEENTH
    if near.sum() < max(4, 0.15 * len(offset)):
        return np.zeros(len(offset))
    return np.median((error * step_seconds)[near]) / step_seconds


def _straighten(onset: Floats, beats: Floats, value: int) -> Floats | None:
    """If pairs of a note value are mostly played long-short, move each second note to the middle of its pair."""
    pair = 2 * value
    phase = (onset - beats[:, 0]) % pair / pair
    pair_start = np.rint(onset - phase * pair)
    inner = (beats[:, 1] == QUARTER) & (phase > 0.17) & (phase < 0.86)
    starts, counts = np.unique(pair_start[inner], return_counts=True)
    alone = inner & np.isin(pair_start, starts[counts == 1])
    late = alone & (phase > 0.57) & (phase < 0.8)
    if late.sum() < np.max([6, 0.12 * len(onset), 2 * (alone & ~late).sum(), (counts > 1).sum()]):
        return None
    if not 0.6 < np.median(phase[late]) < 0.72:  # At 0.75 the rhythm is dotted.
        return None
    return np.where(alone & (phase > 0.45), pair_start + value, onset)


def _slots(onset: float, measures: MeasureMap) -> Iterator[_Slot]:
    """Yield the steps within a sixteenth note of an onset."""
    for step in range(round(onset) - SIXTEENTH, round(onset) + SIXTEENTH + 1):
        beat, length = beat_at(measures, step)
        offset = step - beat
        if offset == 0:
            yield _Slot(step, beat, False, 0.0)
            continue
        for triplet, costs in ((False, _DUPLE_COSTS), (True, _TRIPLET_COSTS if length in (EIGHTH, QUARTER) else {})):
            if value := next((value for value in costs if offset % value == 0), 0):
                yield _Slot(step, beat, triplet, costs[value])


def _decode(onsets: list[float], spreads: list[float], waits: list[float], measures: MeasureMap) -> list[_Slot]:
    """Return the cheapest path of slots. `spreads` are in steps, and `waits` are the seconds since the last onset."""
    previous: list[tuple[_Slot, float, float]] = [(_Slot(-(2**62), -(2**62), False, 0.0), 0.0, 0.0)]  # cost and error
    lattice: list[list[tuple[_Slot, int]]] = []
    for onset, spread, wait in zip(onsets, spreads, waits, strict=True):
        current, links = [], []
        for slot in _slots(onset, measures):
            error = (onset - slot.step) / spread
            best, link = inf, 0
            for index, (before, total, earlier_error) in enumerate(previous):
                if total < best and (step_cost := _transition(before, slot, wait)) < inf:
                    # Neighbouring notes tend to be early or late together.
                    shared = earlier_error if slot.step - before.step <= QUARTER else 0.0
                    misfit = (1 - _SHARED_ERROR) * error**2 + _SHARED_ERROR * (error - shared) ** 2
                    cost = total + step_cost + misfit / 2
                    if cost < best:
                        best, link = cost, index
            if best < inf:
                current.append((slot, best, error))
                links.append((slot, link))
        previous = current
        lattice.append(links)

    index = min(range(len(previous)), key=lambda index: previous[index][1])
    path = []
    for links in reversed(lattice):
        slot, index = links[index]
        path.append(slot)
    return path[::-1]


def _transition(before: _Slot, slot: _Slot, wait: float) -> float:
    interval = slot.step - before.step
    same_division = slot.beat == before.beat and before.step != before.beat
    if interval < 0 or (same_division and slot.triplet != before.triplet):
        return inf
    if interval == 0:
        return _ORNAMENT_COST if wait < _ORNAMENT else _MERGE_COST
    cost = slot.cost + (_MERGE_COST if wait < _ORNAMENT * 0.7 else 0.0)
    offset = before.step - before.beat
    if offset % (_TRIPLET_EIGHTH if before.triplet else SIXTEENTH) and interval > _TRIPLET_SIXTEENTH:
        cost += _LONG_OFFBEAT_COST
    if slot.triplet and not same_division:
        cost += _TRIPLET_BEAT_COST * (0.15 if before.triplet and interval <= QUARTER else 1.0)
        cost += _LONE_TRIPLET_COST * (interval not in (_TRIPLET_SIXTEENTH, _TRIPLET_EIGHTH, 2 * _TRIPLET_EIGHTH))
    return cost


def _choose_end(start: int, released: float, following: float, triplet_beats: set[int], measures: MeasureMap) -> int:
    """Hold a note until the next, unless the silence is more than articulation. Rests prefer to start on beats."""
    interval, silence = following - start, following - released
    first, length = beat_at(measures, start)
    within_beat = following <= first + length
    if within_beat or interval < QUARTER or silence < min(max(0.9 * EIGHTH, 0.22 * interval), 0.9 * QUARTER):
        return int(following)

    if start == first:  # However short, a note on the beat gets that beat, or two thirds of a compound one.
        released = max(released, start + min(length, QUARTER))
    costs: dict[int, float] = {}
    beat, length = beat_at(measures, max(released, start))
    held = released - start
    for end in (*range(beat, beat + length, EIGHTH if length % EIGHTH == 0 else length), beat + length):
        on_beat = end in (beat, beat + length)
        if start < end <= following - EIGHTH and (on_beat or beat not in triplet_beats):
            # Notes are more often released early than late, and the end of a long one is vague.
            distance = (released - end) if end < released else 0.5 * (end - released)
            costs[end] = distance + (0 if on_beat else 5 + held / 8)
    return min(costs, key=costs.__getitem__) if costs else int(following)

"""Write an analysis into its file: key signatures, chord markers, and a tempo map whose bars are the music's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from math import ceil, floor, inf
from operator import itemgetter

import numpy as np

from ..harmony.chord_symbols import NO_CHORD, chord_symbol, key_signature
from ..midi.events import CONTROL_CHANGE, META, Event, is_note_on, meta_event, read_events, write_events
from ..midi.reading import Source, read_bytes, read_chunks, read_timed_notes
from ..midi.timing import Timeline
from ..notes import Floats, Ints, MidiError
from .measure_map import QUARTER, Analysis, MeasureMap, Metre, nearest

_LYRIC, _MARKER, _CUE = b"\xff\x05", b"\xff\x06", b"\xff\x07"
_TEMPO, _TIME_SIGNATURE, _KEY_SIGNATURE = b"\xff\x51", b"\xff\x58", b"\xff\x59"
# Follows each chord marker, to tell it from a user's "A" or "C". Sequencer-specific, under the non-commercial ID.
_CHORD_TAG = b"\xff\x7f\x06\x7dchord"

_DIVISIONS = [480 << doublings for doublings in range(7)]  # ticks per quarter note; the header holds 15 bits
_LAST_TICK = 2**31 - 1
# In seconds:
_LONGEST_TICK, _SHORTEST_TICK = 0.002, 0.0005
_BEAT_TOLERANCE = 0.001  # so that a steady pulse with rounded times gets one tempo
_TRIMMED_SILENCE = 0.05  # The most that is cut before the first downbeat, to spare an empty measure.
_ON_THE_BEAT = 0.07


@dataclass(frozen=True)
class _TempoMap:
    """Each tempo with its first step and that step's time in the source. The first also holds before its step."""

    steps: Floats
    seconds: Floats
    micros: Ints  # per quarter note

    def position(self, seconds: Floats) -> Floats:
        span = self.seconds[1:].searchsorted(seconds, side="right")
        return self.steps[span] + (seconds - self.seconds[span]) * 1e6 * QUARTER / self.micros[span]


def write_analysis(source: Source, analysis: Analysis) -> bytes:
    """Return `source` as MIDI bytes with the analysis's key signatures and a marker for each chord.

    Unless the analysis has the file's own bars or no pulse, the tempo map and time signatures are replaced too,
    so that bar lines fall on the downbeats. Every event then keeps its time to within 2 ms, apart from one
    shift that pads the pickup to a whole measure. The setup at tick 0 stays there.
    """
    data = read_bytes(source)
    timeline = read_timed_notes(data, name=source)[1]
    chunks = read_chunks(data)
    retimed = bool(analysis["beats"]) and not analysis["file_bars"]
    replaced = (_TEMPO, _TIME_SIGNATURE) * retimed + (_KEY_SIGNATURE,) * bool(analysis["key"])
    tracks = [_without_chord_markers(list(read_events(track))) for track in chunks.tracks]
    tracks = [[event for event in events if not event[1].startswith(replaced)] for events in tracks]

    division = chunks.division
    to_ticks: Callable[[Floats], Floats] = timeline.ticks
    if retimed:
        tracks, division, to_ticks = _retime(tracks, timeline, analysis)
    existing = {event for events in tracks for event in events if event[1].startswith(_MARKER)}
    added = _key_signatures(analysis, to_ticks)
    for marker in _chord_markers(analysis, to_ticks):
        if marker not in existing:  # A sequencer may have saved the file without the tags.
            added += marker, (marker[0], _CHORD_TAG)
    tracks[0] = sorted(tracks[0] + added, key=itemgetter(0))
    return bytes(replace(chunks, division=division, tracks=[write_events(events) for events in tracks]))


def _without_chord_markers(events: list[Event]) -> list[Event]:
    kept: list[Event] = []
    for tick, message in events:
        if message != _CHORD_TAG:
            kept.append((tick, message))
        elif kept and kept[-1][0] == tick and kept[-1][1].startswith(_MARKER):
            kept.pop()
    return kept


def _retime(
    tracks: list[list[Event]], timeline: Timeline, analysis: Analysis
) -> tuple[list[list[Event]], int, Callable[[Floats], Floats]]:
    """Return the moved tracks, with the tempo map in the first, their division, and the map from seconds to ticks."""
    measures = MeasureMap.from_beats(analysis)
    # A beat within the tolerance of a tick lies on it, so that a quantised file stays quantised.
    on_tick = timeline.seconds(np.rint(timeline.ticks(measures.seconds)).astype(np.int64))[0]
    beats = np.where(np.abs(on_tick - measures.seconds) < _BEAT_TOLERANCE, on_tick, measures.seconds)
    tempo_map = _fit_tempo_map(beats, measures.steps)

    setups = _find_setups(tracks)
    moving = [events[len(setup) :] for events, setup in zip(tracks, setups, strict=True)]
    times = [timeline.seconds(np.array([tick for tick, _ in events], np.int64))[0] for events in moving]
    distinct = np.unique(np.concatenate(times))
    division = _choose_division(timeline.division, int(tempo_map.micros.max()), distinct)
    first_step = tempo_map.position(np.array([min(distinct[0], _TRIMMED_SILENCE)]))[0]
    origin = measures.measure_at(min(first_step + 0.49 * QUARTER / division, 0)).start

    def ticks_of(steps: Floats) -> Floats:
        return (steps - origin) * division / QUARTER

    def to_ticks(seconds: Floats) -> Floats:
        return ticks_of(tempo_map.position(seconds))

    if to_ticks(distinct[-1:])[0] > _LAST_TICK:
        raise MidiError("the piece is too long to be given a new tempo map; remove its long silences first")
    tracks = [
        setup + [(tick, message) for tick, (_, message) in zip(_rounded(to_ticks(seconds)), events, strict=True)]
        for setup, events, seconds in zip(setups, moving, times, strict=True)
    ]
    metre_ticks = _rounded(ticks_of(np.array([origin, *(measure.start for measure in measures.metres[1:])], float)))
    signatures = {tick: _time_signature(metre) for tick, (_, metre) in zip(metre_ticks, measures.metres, strict=True)}
    tempo_ticks = [0, *_rounded(ticks_of(tempo_map.steps[1:]))]
    tempi = dict(zip(tempo_ticks, tempo_map.micros.tolist(), strict=True))
    conductor = [
        *signatures.items(),
        *((tick, meta_event(_TEMPO, micros.to_bytes(3))) for tick, micros in tempi.items()),
    ]
    tracks[0] = sorted(setups[0] + conductor + tracks[0][len(setups[0]) :], key=itemgetter(0))
    return tracks, division, to_ticks


def _find_setups(tracks: list[list[Event]]) -> list[list[Event]]:
    """Return the events with which each track prepares the piece at tick 0: names, resets, programs and the like."""
    setups = []
    overtaken = False  # A later track's program must not get ahead of a reset that moves with the music.
    for events in tracks:
        opening = [message for _, message in takewhile(lambda event: event[0] == 0, events)]
        size = 0
        for message in opening:
            if is_note_on(message) or message.startswith((_LYRIC, _MARKER, _CUE)) or (overtaken and message[0] != META):
                break
            size += 1
        overtaken |= any(CONTROL_CHANGE <= message[0] < META for message in opening[size:])
        setups.append(events[:size])
    return setups


def _fit_tempo_map(seconds: Floats, steps: Floats) -> _TempoMap:
    """Hold each tempo for as long as it keeps every beat within the tolerance (swinging-door compression)."""
    times, quarters = seconds.tolist(), (steps / QUARTER).tolist()
    changes = []
    first, start = 0, times[0]
    while first < len(times) - 1:
        last, low, high = first, 0.0, inf
        while last < len(times) - 1:
            elapsed, length = times[last + 1] - start, quarters[last + 1] - quarters[first]
            lower = max(low, ceil((elapsed - _BEAT_TOLERANCE) * 1e6 / length))
            upper = min(high, floor((elapsed + _BEAT_TOLERANCE) * 1e6 / length))
            if lower > upper:
                break
            last, low, high = last + 1, lower, upper
        length = quarters[last] - quarters[first]
        micros = int(min(max(round((times[last] - start) * 1e6 / length), low), high))
        changes.append((steps[first], start, micros))
        first, start = last, start + micros * length / 1e6
    return _TempoMap(*map(np.array, zip(*changes, strict=True)))


def _choose_division(division: int, slowest_micros: int, times: Floats) -> int:
    """Keep the resolution if it places events closely enough and keeps neighbours apart, or else raise it."""
    tick = min(max(np.diff(times).min(initial=inf), _SHORTEST_TICK), _LONGEST_TICK)
    needed = slowest_micros / 1e6 / tick * (1 - 1e-4)
    if needed <= division < 0x8000:
        return division
    return next(finer for finer in _DIVISIONS if finer >= needed)


def _key_signatures(analysis: Analysis, to_ticks: Callable[[Floats], Floats]) -> list[Event]:
    if not analysis["key"]:
        return []
    spans = sorted(analysis["keys"], key=itemgetter("start"))
    ticks = [0, *_place([span["start"] for span in spans[1:]], analysis, to_ticks)]
    signatures = [key_signature(key) for key in [span["label"] for span in spans] or [analysis["key"]]]
    messages = [meta_event(_KEY_SIGNATURE, bytes((fifths % 256, minor))) for fifths, minor in signatures]
    return _changes(ticks, messages, b"")


def _chord_markers(analysis: Analysis, to_ticks: Callable[[Floats], Floats]) -> list[Event]:
    spans = sorted(analysis["chords"], key=itemgetter("start"))
    ticks = _place([span["start"] for span in spans], analysis, to_ticks)
    messages = [meta_event(_MARKER, chord_symbol(span["label"]).encode()) for span in spans]
    return _changes(ticks, messages, meta_event(_MARKER, NO_CHORD.encode()))


def _place(times: list[float], analysis: Analysis, to_ticks: Callable[[Floats], Floats]) -> list[int]:
    """Return each time's tick, or its beat's if it is close to one: a chord played early belongs to the next bar."""
    seconds = np.array(times, np.float64)
    if analysis["beats"]:
        beats = np.sort(analysis["beats"])
        closest = beats[nearest(beats, seconds)]
        seconds = np.where(np.abs(closest - seconds) <= _ON_THE_BEAT, closest, seconds)
    return _rounded(to_ticks(seconds))


def _changes(ticks: list[int], messages: list[bytes], current: bytes) -> list[Event]:
    """Keep the last message of each tick, if it differs from the one before."""
    events = []
    for tick, message in dict(zip(ticks, messages, strict=True)).items():
        if message != current:
            events.append((tick, current := message))
    return events


def _time_signature(metre: Metre) -> bytes:
    """Encode a metre with a metronome click on each beat. MIDI clocks are steps, 24 to a quarter note."""
    return meta_event(_TIME_SIGNATURE, bytes((metre.numerator, metre.denominator.bit_length() - 1, metre.beat, 8)))


def _rounded(ticks: Floats) -> list[int]:
    return np.rint(ticks).clip(0).astype(np.int64).tolist()

"""Open a file for the generator: to continue it, to add parts to it, or to write some of its bars again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..harmony.chord_symbols import key_signature
from ..instruments import INSTRUMENT_NAMES, MAX_PITCHED_INSTRUMENTS
from ..midi.events import meta_event
from ..midi.reading import Source, read_bytes, read_chunks, read_timed_notes
from ..midi.timing import Timeline
from ..notes import DRUMS, Floats, Ints, MidiError, Notes, find_chords
from ..schemes.beat_scheme import encode_metrical, onset_steps
from ..vocabulary import STEPS_PER_BEAT
from .cutting import end_of_music, remove_closing_events, truncate, undo_master_fade, usual_tempo
from .event_file import EventFile, TrackEvent
from .measure_map import Analysis
from .note_inserter import RECENT_NOTES, NoteInserter
from .note_replacer import NoteReplacer
from .prompt_file import EARLY, PromptFile, no_ids
from .step_clock import StepClock

_BLANK_QUARTER = 480  # ticks
_TEMPO, _TIME_SIGNATURE, _KEY_SIGNATURE = b"\xff\x51", b"\xff\x58", b"\xff\x59"
_LEGATO = 3  # steps by which the last note may reach into what follows
_REACH = 1200 * STEPS_PER_BEAT  # how far from the new notes the file is read. A token's gap holds twice as much.
_NO_END = 2**40  # a step
_MOST_BARS = 100_000
_FAMILY = 8  # General MIDI programs
_PIANO, _BASS, _STRINGS = 0, 33, 48
_IN_CHORDS, _CHORD_BEATS = 0.9, 1.9  # of block chords: the share of the notes, and the least time between top notes


class _Piece(NamedTuple):
    file: EventFile
    notes: Notes  # in the order of the file's
    timeline: Timeline
    analysis: Analysis | None

    def numbered_bars(self) -> StepClock:
        """Return the clock by which users count. With no clear pulse, they can only mean the file's bar lines."""
        clock = StepClock.of(self.notes, self.timeline, self.analysis)
        return clock if clock.has_bars else replace(StepClock.of_file(self.timeline), has_bars=False)

    def key_at(self, second: float) -> str | None:
        spans = self.analysis["keys"] if self.analysis else []
        return next((span["label"] for span in spans if second < span["end"] or span is spans[-1]), None)


@dataclass(frozen=True)
class PromptReader:
    """Reads up to `max_notes` before and after the new ones. `analyzer` finds the bars, given a file's bytes."""

    max_notes: int
    analyzer: Callable[[bytes], Analysis] | None = None

    def blank(self, bpm: float, metre: tuple[int, int], key: str | None = None) -> PromptFile:
        """Begin a file."""
        signature = meta_event(_TIME_SIGNATURE, bytes((metre[0], metre[1].bit_length() - 1, 24, 8)))
        events = [(0, _tempo_event(bpm)), (0, signature)]
        if key:
            fifths, minor = key_signature(key)
            events.append((0, meta_event(_KEY_SIGNATURE, bytes((fifths % 256, minor)))))
        clock = StepClock.steady(Timeline(_BLANK_QUARTER, [], {0: round(6e7 / bpm)}), metre)
        inserter = NoteInserter(EventFile.without_notes(_BLANK_QUARTER, events), new_tracks=True)
        return PromptFile(inserter, clock, 0, _NO_END, 0.0)

    def to_continue(self, source: Source, start: float | None = None) -> PromptFile:
        """Open a piece, to go on from its end or from the second `start`."""
        original, notes, timeline, analysis = piece = self._open(source, start)
        file, from_the_end = original, start is None
        if start is None:
            start = end_of_music(notes)
        elif notes.onset.min() < start <= notes.end.max() + 10:
            cut = max(np.ceil(_tick(timeline, start) - 1e-6), file.notes.onset.min() + 1)
            file = EventFile.read(truncate(file, int(cut)))
        else:
            length = f"{notes.onset.min():.1f} to {notes.end.max():.1f}"
            raise MidiError(f"cannot go on from {start:g} seconds: the notes run from {length}")
        start_tick, end_tick = round(_tick(timeline, start)), int(file.notes.end.max())
        file, closing = remove_closing_events(file, start_tick)
        closing = [event._replace(tick=max(event.tick - end_tick, 0)) for event in closing]
        if file is not original:
            notes, timeline = read_timed_notes(bytes(file.chunks))

        clock, opening = StepClock.of(notes, timeline, analysis), undo_master_fade(file, start_tick)
        onset = clock.onsets(notes)
        if clock.follows_tempo_map and (tempo := usual_tempo(onset, notes.tempo, timeline.bpm[-1])):
            tick = max(start_tick, int(timeline.tempo_tick[-1]) + 1)
            clock = replace(clock, timeline=timeline.with_tempo(tick, round(6e7 / tempo)))
            opening.insert(0, TrackEvent(tick, 0, _tempo_event(tempo)))
        first, last_onset = int(np.ceil(clock.step(start) - 1e-3)), int(onset.max() + 0.6)
        if from_the_end:  # A last note that rings into the next bar does not hold it up.
            bar_line = int(clock.bar_line(clock.bar_at(first)))
            first = min(first - _LEGATO, bar_line if last_onset < bar_line > first - STEPS_PER_BEAT else first)
        first = max(first, last_onset + 1)

        inserter = NoteInserter(file, new_tracks=False)
        latest_first = notes.instrument[np.argsort(-onset, kind="stable")]
        playable = inserter.playable(latest_first[np.sort(np.unique(latest_first, return_index=True)[1])].tolist())
        rows = self._last(onset, first, np.isin(notes.instrument, playable) | (not playable))
        encoder = _Encoder.of(clock, notes, onset, rows, first, clock.tempo(first + _REACH, first + _REACH))
        return PromptFile(
            inserter,
            encoder.clock,
            first - encoder.origin,
            _NO_END,
            start,
            encoder.encode(rows),
            key=piece.key_at(start),
            opening=opening,
            closing=closing,
        )

    def to_accompany(self, source: Source, start: float | None = None) -> PromptFile:
        """Open a piece, to add tracks to it from its first bar or from the second `start`. A pickup is left alone."""
        file, notes, timeline, analysis = piece = self._open(source, start)
        if start and start >= notes.end.max():
            raise MidiError(f"the piece ends before {start:g} seconds")
        clock = StepClock.of(notes, timeline, analysis)
        onset, end = clock.onsets(notes), clock.step(notes.end.max())
        bar_line, next_line = clock.bar_line(clock.bar_at(onset.min()) + np.arange(2)).tolist()
        first = next_line if bar_line + next_line <= 2 * onset.min() and next_line < end else bar_line
        first = max(first, int(np.ceil(clock.step(start or 0) - 1e-3)))
        end = max(round(end), int(onset.max() + 0.6) + 1, first + 1)
        rows = self._last(onset, first, onset < first) | (onset >= first)
        encoder = _Encoder.of(clock, notes, onset, rows, first, clock.tempo(first, min(end, first + _REACH)))
        start = max(start or 0, float(clock.seconds([first])[0]))
        return PromptFile(
            NoteInserter(file, new_tracks=True),
            encoder.clock,
            first - encoder.origin,
            end - encoder.origin,
            start,
            given_ids=encoder.encode(rows),
            instruments=[_missing_part(notes.instrument)],
            key=piece.key_at(start),
            chords_alone=_is_chords_alone(notes, onset),
        )

    def to_replace(self, source: Source, bars: tuple[int, int], parts: Sequence[int] | None = None) -> PromptFile:
        """Open a piece, to write again its bars from one number to another, of all instruments or of some `parts`."""
        file, notes, *_ = piece = self._open(source)
        clock = piece.numbered_bars()
        onset = clock.onsets(notes)
        if bars[1] > (count := _count_bars(clock, notes, onset)):
            raise MidiError(f"there is no bar {bars[1]}: the piece has {count}")
        first, end = int(clock.bar_line(bars[0] - 1)), int(clock.bar_line(bars[1]))
        if end - first > _REACH:
            raise MidiError(f"the bars are longer than {_REACH // STEPS_PER_BEAT:,} quarter notes, which is the limit")

        before, after = onset < first - EARLY, onset >= end - EARLY
        distance = np.where(before, first - onset, np.where(after, onset - end + STEPS_PER_BEAT, 0))
        groups = [np.unique(notes.instrument)] if parts is None else [_find_part(part, notes) for part in parts]
        instruments = _limited([_playing(group, notes.instrument, distance) for group in groups])
        is_written = np.isin(notes.instrument, np.concatenate(groups))
        first_tick, end_tick = int(clock.ticks(first)), int(clock.ticks(end))
        file = file.with_explicit_ends(~after, after=first_tick)
        erased = np.isin(file.notes.instrument, np.concatenate(groups)) & ~before & ~after

        onset = np.where(after, np.maximum(onset, end), np.where(before, np.minimum(onset, first - 1), onset))
        earlier = self._last(onset, first, before & is_written)
        following = self._last(-onset, -end, after & is_written)
        given = ~is_written & (onset >= first - _REACH) & (onset < end + _REACH)
        encoder = _Encoder.of(clock, notes, onset, earlier | given, first, clock.tempo(first, end))
        start = float(clock.seconds([first])[0])
        return PromptFile(
            NoteReplacer(file, erased, first_tick, end_tick),
            encoder.clock,
            first - encoder.origin,
            end - encoder.origin,
            start,
            encoder.encode(earlier),
            encoder.encode(given),
            encoder.encode(following),
            instruments=instruments,
            key=piece.key_at(start + 0.1),
        )

    def bar_lines(self, source: Source) -> list[float]:
        """Return the second at which each bar begins, from bar 1 on, and at which the last ends."""
        piece = self._open(source)
        clock, notes = piece.numbered_bars(), piece.notes
        bars = np.arange(min(_count_bars(clock, notes, clock.onsets(notes)), _MOST_BARS) + 1)
        return clock.seconds(clock.bar_line(bars)).round(6).tolist()

    def _open(self, source: Source, start: float | None = None) -> _Piece:
        if start is not None and not 0 <= start < np.inf:
            raise ValueError("the time to go on from must be 0 seconds or more")
        data = read_bytes(source)
        notes, timeline = read_timed_notes(data, source)
        analysis = self.analyzer(data) if self.analyzer else None
        return _Piece(EventFile.read(read_chunks(data)), notes[notes.listing()], timeline, analysis)

    def _last(self, onset: Floats, step: int, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Keep those of the chosen notes that are within reach of a later step, up to the limit."""
        chosen = chosen & (onset >= step - _REACH)
        beyond = np.sort(onset[chosen])[: -self.max_notes]
        return chosen & (onset > beyond[-1]) if len(beyond) else chosen


@dataclass(frozen=True)
class _Encoder:
    """Tokenizes selections of a piece's notes, all with one origin."""

    clock: StepClock
    notes: Notes
    onset: Floats
    origin: int
    tempo: float

    @classmethod
    def of(
        cls, clock: StepClock, notes: Notes, onset: Floats, rows: NDArray[np.bool_], first: int, tempo: float
    ) -> _Encoder:
        """Count from the bar line before the step `first`, and before the notes in `rows`."""
        origin = int(clock.bar_line(clock.bar_at(onset[rows].min(initial=first) + 0.5)))
        return cls(clock.counted_from(origin), notes, (onset - origin).clip(0), origin, tempo)

    def encode(self, rows: NDArray[np.bool_]) -> Ints:
        """Return the ids of some notes, up to any rest that is too long for a token."""
        if not rows.any():
            return no_ids()
        metrical = self.clock.count(self.notes[rows], self.onset[rows], self.tempo)
        ids, order = encode_metrical(metrical)
        return ids[np.abs(onset_steps(ids) - metrical.onset[order]) < 1]


def _count_bars(clock: StepClock, notes: Notes, onset: Floats) -> int:
    return int(clock.bar_at(max(onset.max() + EARLY, clock.step(end_of_music(notes)) - STEPS_PER_BEAT))) + 1


def _find_part(instrument: int, notes: Notes) -> Ints:
    """Return the piece's programs for an instrument: its own, or else those of its family, such as any bass."""
    programs = np.unique(notes.instrument)
    for found in (programs == instrument, programs // _FAMILY == instrument // _FAMILY):
        if found.any():
            return programs[found]
    names = ", ".join(INSTRUMENT_NAMES[program] for program in programs)
    raise MidiError(f"the piece has no {INSTRUMENT_NAMES[instrument]} to write again; it has {names}")


def _playing(programs: Ints, instrument: Ints, distance: Floats) -> Ints:
    """Return the instrument of each note that some programs play at no distance, or else of their nearest notes."""
    rows = np.flatnonzero(np.isin(instrument, programs))
    inside = rows[distance[rows] == 0]
    return instrument[inside if len(inside) else rows[distance[rows].argsort(kind="stable")[:RECENT_NOTES]]]


def _limited(instruments: Sequence[Ints]) -> list[int]:
    """Return the busiest of the notes' instruments, as many as the generator writes for."""
    programs, counts = np.unique(np.concatenate(instruments), return_counts=True)
    busiest = programs[np.argsort(-counts, kind="stable")]
    return sorted([*busiest[busiest < DRUMS][:MAX_PITCHED_INSTRUMENTS].tolist(), *busiest[busiest == DRUMS].tolist()])


def _missing_part(instrument: Ints) -> int:
    """Return a piano for a solo, and for a band the first of bass, piano and strings that it lacks."""
    programs = np.unique(instrument)
    if len(programs) == 1 and programs[0] != DRUMS:
        return _PIANO
    return next((part for part in (_BASS, _PIANO) if part // _FAMILY not in programs // _FAMILY), _STRINGS)


def _is_chords_alone(notes: Notes, onset: Floats) -> bool:
    """Tell whether all but bass and drums play chords of three notes or more, whose top note moves slowly."""
    rows = np.flatnonzero((notes.instrument != DRUMS) & (notes.instrument // _FAMILY != _BASS // _FAMILY))
    if not len(rows):
        return False
    first, top = find_chords(notes.onset[rows], notes.pitch[rows])
    sizes = np.diff(first, append=len(rows))
    is_slow = np.count_nonzero(np.diff(top)) * _CHORD_BEATS * STEPS_PER_BEAT <= np.ptp(onset[rows])
    return bool(is_slow and sizes[sizes >= 3].sum() >= _IN_CHORDS * len(rows))


def _tick(timeline: Timeline, second: float) -> float:
    return float(timeline.ticks(np.array([second]))[0])


def _tempo_event(bpm: float) -> bytes:
    return meta_event(_TEMPO, min(round(6e7 / bpm), 2**24 - 1).to_bytes(3))

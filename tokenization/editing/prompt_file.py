"""A file that the generator writes in: the ids that it reads, the steps that it may fill, and the file that results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Self, TypedDict

import numpy as np

from ..midi.chunks import END_OF_TRACK
from ..notes import DRUMS, Ints
from ..schemes.beat_scheme import onset_steps, select_rows
from ..vocabulary import DURATIONS, FIELD_VALUES, FIRST_VALUE, STEPS_PER_BEAT
from .event_file import TrackEvent
from .note_inserter import NewNotes, NoteInserter
from .step_clock import StepClock

EARLY = 2.5  # steps by which a note may come before its bar line
_LOOKAHEAD = 64 * STEPS_PER_BEAT  # how much of the given notes is read after the end


class NoteRecord(TypedDict):
    """A new note, with times in seconds. Drums have no program."""

    start: float
    end: float
    pitch: int
    velocity: int
    program: int | None


def no_ids() -> Ints:
    """Return the ids of no notes."""
    return np.zeros((0, len(FIELD_VALUES)), np.int64)


@dataclass(frozen=True)
class PromptFile:
    """New notes may sound from the step `first` up to the step `end`. All ids count their steps from 0 on `clock`."""

    inserter: NoteInserter
    clock: StepClock
    first: int
    end: int
    start: float  # the second from which a length is measured
    ids: Ints = field(default_factory=no_ids)  # the written parts' notes before `first`
    given_ids: Ints = field(default_factory=no_ids)  # the notes of other parts
    following_ids: Ints = field(default_factory=no_ids)  # the written parts' notes from `end` on
    instruments: Sequence[int] = ()  # that suit the file, if the generator cannot tell from `ids`
    key: str | None = None  # at `first`, if there is an analysis
    chords_alone: bool = False  # whether the given notes are block chords, with no tune
    opening: Sequence[TrackEvent] = ()  # events that come with the new notes
    closing: Sequence[TrackEvent] = ()  # events that follow them, by so many ticks

    @property
    def first_bar(self) -> int:
        """The bar from which bars and chords are counted: the next, unless one has just begun."""
        return int(self.clock.bar_at(self.first - STEPS_PER_BEAT // 2)) + 1

    @property
    def music_follows(self) -> bool:
        """Whether the file goes on after the new notes."""
        return bool(len(self.following_ids) or (onset_steps(self.given_ids) >= self.end - EARLY).any())

    @property
    def time(self) -> tuple[float, tuple[int, int]]:
        """The tempo and the metre at the start."""
        return round(self.clock.tempo(self.first, self.first), 2), self.clock.metre_at(self.first)

    def bar_line(self, bars: int) -> int:
        """Return the step after so many whole bars."""
        return int(self.clock.bar_line(self.first_bar + bars))

    def bars_until(self, step: float) -> int:
        """Return how many bars have begun before a step."""
        return int(self.clock.bar_at(step - 1)) + 1 - self.first_bar

    def step_after(self, seconds: float) -> int:
        """Return the step so many seconds after the start."""
        return round(self.clock.step(self.start + seconds))

    def seconds(self, step: int) -> float:
        """Return the time of a step in the file."""
        return round(float(self.clock.seconds([step])[0]), 6)

    def until(self, step: int) -> Self:
        """Return the prompt with an earlier end, which is also the earliest end of the file."""
        end = min(max(step, self.first + 1), self.end)
        given = self.given_ids[: onset_steps(self.given_ids).searchsorted(end + _LOOKAHEAD) + 1]
        end_of_track = TrackEvent(int(self.clock.ticks(end)), 0, END_OF_TRACK)
        return replace(self, end=end, given_ids=given, opening=[*self.opening, end_of_track])

    def place_chords(self, chart: Sequence[Sequence[str]]) -> list[tuple[int, str]]:
        """Return the step and the label of each chord, with the chart repeated up to the end.

        A bar's chords share it evenly. Where that would miss the beats, the earlier ones last a beat longer.
        """
        lines = self.clock.bar_line(self.first_bar + np.arange(self.bars_until(self.end) + 1)).tolist()
        chords: list[tuple[int, str]] = []
        for start, end, labels in zip(lines, lines[1:], cycle(chart), strict=False):
            beat = self.clock.metre_at(start).beat
            unit = beat if len(labels) * beat <= end - start else 1
            offsets = np.ceil(np.arange(len(labels)) * (end - start) / (len(labels) * unit)).astype(np.int64) * unit
            chords += zip((start + offsets).tolist(), labels, strict=True)
        return [chord for chord in chords if chord[0] < self.end]

    def repeated(self, new_ids: Ints) -> Ints:
        """Return the whole bars among some new notes once more, from the end on."""
        ids, bar_line = np.concatenate([self.ids, new_ids]), self.bar_line(0)
        return select_rows(ids, np.flatnonzero(onset_steps(ids) >= bar_line), bar_line - self.end)

    def write(self, new_ids: Ints, only_new: bool = False) -> tuple[bytes, list[NoteRecord]]:
        """Return the file with the notes that follow `ids`, or with those alone, and a record of each."""
        new = self._new_notes(new_ids, int(onset_steps(self.ids).max(initial=0)))
        midi, written = self.inserter.add(new, self.opening, self.closing, only_new)
        return midi, self._records(written)

    def previewer(self) -> Callable[[Ints], list[NoteRecord]]:
        """Return a function that turns each further stretch of new ids into records, which is quick.

        Writing may yet shorten or drop a note whose key is held.
        """
        step = int(onset_steps(self.ids).max(initial=0))

        def preview(new_ids: Ints) -> list[NoteRecord]:
            nonlocal step
            before, step = step, step + int(onset_steps(new_ids).max(initial=0))
            return self._records(self._new_notes(new_ids, before))

        return preview

    def _new_notes(self, ids: Ints, previous_step: int) -> NewNotes:
        step = previous_step + onset_steps(ids)
        # Just before the music resumes, a note would be its downbeat played early.
        rows = (ids[:, 0] >= FIRST_VALUE) & (step < self.end - EARLY * bool(len(self.following_ids)))
        value, step = dict(zip(FIELD_VALUES, ids[rows].T - FIRST_VALUE, strict=True)), step[rows]
        onset, end = map(self.clock.ticks, (step, np.minimum(step + DURATIONS[value["duration"]], self.end)))
        return NewNotes(onset, end, value["pitch"], value["velocity"], value["instrument"])

    def _records(self, new: NewNotes) -> list[NoteRecord]:
        times = [self.clock.timeline.seconds(ticks)[0].round(6).tolist() for ticks in (new.onset, new.end)]
        programs = [None if instrument == DRUMS else instrument for instrument in new.instrument.tolist()]
        rows = zip(*times, new.pitch.tolist(), new.velocity.tolist(), programs, strict=True)
        return [
            NoteRecord(start=start, end=end, pitch=pitch, velocity=velocity, program=program)
            for start, end, pitch, velocity, program in rows
        ]

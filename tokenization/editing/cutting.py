"""Prepare a file for a continuation: cut it off at a tick, and set aside the events that close it."""

import re
from operator import itemgetter

import numpy as np

from ..midi.chunks import END_OF_TRACK, Chunks
from ..midi.events import ALL_NOTES_OFF, KEY_PRESSURE, SYSTEM, Event
from ..notes import Floats, Notes
from ..vocabulary import STEPS_PER_BEAT
from .controllers import PEDAL_DOWN, SUSTAIN, settings
from .event_file import EventFile, TrackEvent

# Bank select, Reset All Controllers, All Notes Off, programs and system-exclusive messages.
_CHANGES_SOUND = re.compile(rb"[\xb0-\xbf][\x00\x20\x79%s]|[\xc0-\xcf\xf0\xf7]" % re.escape(bytes(ALL_NOTES_OFF)))
# The universal, GS and XG messages for the master volume, up to its coarse value.
_MASTER_VOLUME = re.compile(rb"\xf0.(?:\x7f.\x04\x01.|\x41.\x42\x12\x40\x00\x04|\x43.\x4c\x00\x00\x04)(.)", re.DOTALL)
_FULL_VOLUME = b"\xf0\x07\x7f\x7f\x04\x01\x7f\x7f\xf7"
_TEMPO_AND_METRE = (b"\xff\x51", b"\xff\x58")
_LAST_NOTE_SECONDS, _LAST_NOTE_BEATS, _LAST_CHORD_SECONDS = 4, 8, 12  # the longest that a continuation waits for
_SETTLED, _TEMPO_WINDOW = 8 * STEPS_PER_BEAT, 48 * STEPS_PER_BEAT  # for a tempo to count as the piece's


def truncate(file: EventFile, tick: int) -> Chunks:
    """Drop every event from `tick` on, except those that release a note or a pedal from before it."""
    file = file.with_explicit_ends(file.notes.onset < tick, after=tick - 1)
    begun = file.notes.onset < tick
    releases = set(zip(file.notes.track[begun].tolist(), file.note_off[begun].tolist(), strict=True))
    tracks = []
    for track, events in enumerate(file.tracks):
        lifts = _pedal_lifts(events, tick)
        kept = (e for index, e in enumerate(events) if e[0] < tick or index in lifts or (track, index) in releases)
        tracks.append([event for event in kept if event[1] != END_OF_TRACK])
    return file.with_tracks(tracks)


def remove_closing_events(file: EventFile, start: int) -> tuple[EventFile, list[TrackEvent]]:
    """Return the file without the events that would disturb a continuation from the tick `start`, and those events.

    They are the resets and changes of sound after the last onset, and the tempi and time signatures from `start` on.
    """
    last_onset = int(file.notes.onset.max())
    file = file.with_explicit_ends(file.notes.onset >= 0, after=last_onset)

    def closes(tick: int, message: bytes) -> bool:
        return bool(_CHANGES_SOUND.match(message)) or (tick >= start and message.startswith(_TEMPO_AND_METRE))

    closing = [
        TrackEvent(tick, track, message)
        for track, events in enumerate(file.tracks)
        for tick, message in events
        if tick > last_onset and closes(tick, message)
    ]
    if not closing:
        return file, []
    tracks = [[event for event in events if event[0] <= last_onset or not closes(*event)] for events in file.tracks]
    return EventFile.read(file.with_tracks(tracks)), sorted(closing, key=itemgetter(0))


def undo_master_fade(file: EventFile, start: int) -> list[TrackEvent]:
    """Return the event that restores, at the tick `start`, a master volume that has fallen since most of the notes."""
    changes = sorted(
        (tick, track, match[1][0], message)
        for track, events in enumerate(file.tracks)
        for tick, message in events
        if message[0] == SYSTEM and (match := _MASTER_VOLUME.match(message))
    )
    middle = np.median(file.notes.onset)
    usual, message = [(127, _FULL_VOLUME), *(change[2:] for change in changes if change[0] <= middle)][-1]
    return [TrackEvent(start, changes[-1][1], message)] if changes and changes[-1][2] < 0.7 * usual else []


def end_of_music(notes: Notes) -> float:
    """Return when the last notes end, leaving out any that is held far longer than a closing note or chord."""
    last = notes.onset.argmax()
    beat, held = 60 / notes.tempo[last], notes.end[notes.end >= notes.onset[last]] - notes.onset[last]
    chord = 1.5 * np.median(held) if len(held) >= 3 else 0
    limit = max(min(max(_LAST_NOTE_BEATS * beat, chord), _LAST_CHORD_SECONDS), _LAST_NOTE_SECONDS)
    if held.max() <= limit:
        return float(notes.end.max())
    return float(notes.onset[last] + (held[held <= limit].max(initial=0) or min(2 * beat, limit)))


def usual_tempo(steps: Floats, tempo: Floats, last: float) -> float | None:
    """Return the tempo of some notes if the `last` one has just left it, as in a closing ritardando."""
    age = steps.max() - steps
    usual = float(np.median(tempo[age <= _TEMPO_WINDOW]))
    settled = np.allclose(tempo[age <= _SETTLED], last, rtol=0.01)
    return None if settled or abs(np.log(last / usual)) < 0.05 else usual


def _pedal_lifts(events: list[Event], tick: int) -> set[int]:
    """Return the indices of the events that lift a pedal pressed before `tick`."""
    lifts, down = set(), set()
    for index, (time, message) in enumerate(events):
        if KEY_PRESSURE < message[0] < SYSTEM and (value := settings(message).get(SUSTAIN)) is not None:
            if value >= PEDAL_DOWN and time < tick:
                down.add(message[0])
            elif value < PEDAL_DOWN and message[0] in down:
                down.remove(message[0])
                lifts.add(index)
    return lifts

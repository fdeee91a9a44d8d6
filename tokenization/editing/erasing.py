"""Take notes out of a file's tracks, with the events that belong to them alone."""

from collections import defaultdict
from collections.abc import Collection
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from ..midi.chunks import END_OF_TRACK
from ..midi.events import CONTROL_CHANGE, DEVICE_NAME, META, PITCH_BEND, PORT, SYSTEM, TRACK_NAME, Event
from .controllers import BEND, ControllerHistory, control_message, settings
from .event_file import EventFile, TrackEvent

_CONDUCTOR = (b"\xff\x06", b"\xff\x51", b"\xff\x54", b"\xff\x58", b"\xff\x59")  # markers, tempo, offset, metre, key
_TRACK_SETUP = (TRACK_NAME, DEVICE_NAME, PORT, END_OF_TRACK)


def without_notes(file: EventFile, erased: NDArray[np.bool_], others: Collection[TrackEvent] = ()) -> list[list[Event]]:
    """Return the tracks without some notes, and without the `others` among their events."""
    indices: dict[int, set[int]] = defaultdict(set)
    for track in np.unique(file.notes.track[erased]).tolist():
        rows = erased & (file.notes.track == track)
        indices[track] = {*file.note_on[rows].tolist(), *file.note_off[rows].tolist()}
    return [
        [e for index, e in enumerate(events) if index not in indices[track] and (e[0], track, e[1]) not in others]
        for track, events in enumerate(file.tracks)
    ]


def find_bends(
    file: EventFile, erased: NDArray[np.bool_], start: int, end: int
) -> tuple[set[TrackEvent], list[TrackEvent]]:
    """Return the pitch bends of erased notes between two ticks, and the events that take their place.

    Those are the channel's usual bend, and then the value with which its next note is to begin.
    """
    bends, replacements = set[TrackEvent](), list[TrackEvent]()
    for destination in np.unique(file.destination[erased]).tolist():
        played = file.destination == destination
        kept = file.notes[np.flatnonzero(played & ~erased)]
        earlier = kept.onset <= file.notes.onset[played & erased].max()
        first = int(kept.end[earlier].max(initial=file.notes.onset[played & erased].min(initial=start)))
        last = kept.onset[~earlier].min(initial=end) - 1
        events = file.controls[destination]
        found = [event for event in events if first <= event.tick <= last and event.message[0] & 0xF0 == PITCH_BEND]
        history = ControllerHistory(destination, events if found else ())
        usual = history.usual(BEND, file.notes.onset[played])
        if any(settings(event.message)[BEND] != usual for event in found):
            bends |= {*found}
            centred = control_message(found[0].message[0], BEND, usual)
            replacements += TrackEvent(first, found[0].track, centred), found[-1]._replace(tick=int(last))
    return bends, replacements


def only_for(file: EventFile, tracks: list[list[Event]], used: set[int], destinations: set[int]) -> list[list[Event]]:
    """Keep of a file's `tracks` what the notes in the tracks `used` need: the conductor's events, and their sound."""
    destinations = destinations | {file.channels.managers.get(channel, channel) for channel in destinations}
    isolated, had_notes = {*file.notes.track[file.destination < 0].tolist()}, {*file.notes.track.tolist()}

    def is_needed(track: int, message: bytes) -> bool:
        if message[0] >= SYSTEM:
            return message[0] != META
        if message[0] < CONTROL_CHANGE:
            return track in used
        offset = 16 * file.channels.ports[track]
        return (~track if track in isolated else offset + (message[0] & 0x0F)) in destinations

    result = []
    for track, events in enumerate(tracks):
        if any(is_needed(track, message) for _, message in events) or (not track and track not in had_notes):
            result.append([e for e in events if is_needed(track, e[1]) or e[1].startswith(_TRACK_SETUP)])
        elif not track:
            result.append([])
    conductor = dict.fromkeys(event for events in tracks for event in events if event[1].startswith(_CONDUCTOR))
    result[0] = sorted([*conductor, *result[0]], key=itemgetter(0))
    return result

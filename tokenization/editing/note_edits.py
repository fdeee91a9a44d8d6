"""Edit a user's file and keep every other event: move notes into named tracks, or change their velocities."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..midi.chunks import END_OF_TRACK, split_chunks
from ..midi.events import (
    ALL_NOTES_OFF,
    CONTROL_CHANGE,
    DEVICE_NAME,
    KEY_PRESSURE,
    PORT,
    SYSTEM,
    TRACK_NAME,
    Event,
    meta_event,
    read_events,
    track_name,
)
from ..midi.reading import Source, read_bytes, read_chunks
from .controllers import ControllerHistory
from .event_file import EventFile
from .event_order import OrderRepairs

_TEXT, _LYRIC, _CHANNEL_PREFIX = b"\xff\x01", b"\xff\x05", b"\xff\x20"
_ROUTING = (DEVICE_NAME, _CHANNEL_PREFIX, PORT, END_OF_TRACK)  # These go with every new track.
_NOT_COPIED = {96, 97, *ALL_NOTES_OFF}  # Data increments and these act again each time they are sent.


class _NewTrack(NamedTuple):
    group: int
    channel: int  # in MPE, the manager channel


def regroup_notes(source: Source, groups: Sequence[int | None], names: Sequence[str]) -> bytes:
    """Split each track by channel and by group, and name the new tracks after their group.

    `groups` has an index into `names` for every note in the order of `Notes.listing`, or None to leave the note out.
    The tracks of a group with an empty name keep their old one.
    """
    file = _open(source, len(groups))
    # Such a track obeys only its own All Notes Off, and only one of its new tracks will have it.
    file = file.with_explicit_ends(file.notes.by_name > 0)
    splitter = _Splitter(file, groups, names)
    tracks = [events for track in range(len(file.tracks)) for events in splitter.split(track)]
    return bytes(replace(file.with_tracks(tracks), kind=1))


def replace_velocities(source: Source, velocities: Sequence[int]) -> bytes:
    """Change one byte for each note, in the order of `Notes.listing`, and no other byte of any track."""
    if wrong := [velocity for velocity in velocities if velocity not in range(1, 128)]:
        raise ValueError(f"a velocity must be a whole number from 1 to 127, not {wrong[0]}")
    data = read_bytes(source)
    file = _open(data, len(velocities))
    in_file_order = (velocities[row] for row in np.lexsort((file.note_on, file.notes.track)).tolist())
    chunks, tracks = split_chunks(data), []
    for track in chunks.tracks:
        offsets: list[int] = []
        deque(read_events(track, offsets), maxlen=0)
        edited = bytearray(track)
        for offset, velocity in zip(offsets, in_file_order, strict=False):
            edited[offset] = int(velocity)
        tracks.append(bytes(edited))
    return bytes(replace(chunks, tracks=tracks))


def _open(source: Source, expected: int) -> EventFile:
    file = EventFile.read(read_chunks(source))
    if len(file.notes) != expected:
        raise ValueError(f"the file has {len(file.notes):,} notes, but {expected:,} are labelled")
    return file


class _Splitter:
    """Gives each new track its channel's controllers, so that it sounds the same when played or imported alone."""

    def __init__(self, file: EventFile, groups: Sequence[int | None], names: Sequence[str]) -> None:
        self.file, self.names, notes = file, names, file.notes
        self.histories: dict[int, ControllerHistory] = {}
        # By track: the indices of each new track's events, the note-on of each note-off, and the notes' channels.
        self.new_tracks: dict[int, dict[_NewTrack, list[int]]] = defaultdict(lambda: defaultdict(list))
        self.note_on: dict[int, dict[int, int]] = defaultdict(dict)
        self.channels: dict[int, set[int]] = defaultdict(set)
        columns = (column.tolist() for column in (notes.track, notes.manager, file.note_on, file.note_off))
        for group, track, channel, on, off in zip(groups, *columns, strict=True):
            self.note_on[track][off] = on
            self.channels[track].add(channel)
            if group is not None:
                self.new_tracks[track][_NewTrack(group, channel)] += on, off
        kept = np.array([group is not None for group in groups])
        destination = np.where(file.destination < 0, file.destination, notes.manager)
        self.silenced = set(destination.tolist()) - set(destination[kept].tolist())

    def split(self, track: int) -> list[list[Event]]:
        """Return the tracks that replace one."""
        events, offset = self.file.tracks[track], 16 * self.file.channels.ports[track]
        if track not in self.note_on:
            return [events]
        keys = sorted(self.new_tracks[track])
        members = [self.new_tracks[track][key] for key in keys]
        managers = [self.file.channels.managers.get(offset + channel, offset + channel) for channel in range(16)]
        positions = {c: [n for n, key in enumerate(keys) if key.channel == managers[c]] for c in range(16)}
        repairs = OrderRepairs(
            events,
            {index: position for position, indices in enumerate(members) for index in indices},
            self.note_on[track],
            lambda channel, number, tick: self._history(track, offset + channel).before(number, tick, track),
        )
        repairs.find(positions)

        titles, routing, rest = [], [], []
        notes = {*self.note_on[track], *self.note_on[track].values()}
        for index, (_, message) in enumerate(events):
            if index in notes:
                continue
            if message[0] < SYSTEM and (receivers := positions[message[0] & 0x0F]):
                once = message[0] < KEY_PRESSURE or (message[0] & 0xF0 == CONTROL_CHANGE and message[1] in _NOT_COPIED)
                for position in receivers[:1] if once else receivers:
                    members[position].append(index)
            elif message[0] < SYSTEM and not self.silenced.isdisjoint((managers[message[0] & 0x0F], ~track)):
                continue
            elif message.startswith(_LYRIC) and keys:
                members[0].append(index)
            elif message.startswith(_ROUTING):
                routing.append(index)
            elif message.startswith(TRACK_NAME):
                titles.append(index)
            else:
                rest.append(index)

        # A name describes the notes when they have one channel. Over several, it is the title of the piece.
        describes_notes = len(self.channels[track]) == 1 and bool(keys)
        tracks = []
        if describes_notes and track:
            members[0] += rest + titles[1:]
        elif rest or (titles and (keys or not track)):
            tracks.append(repairs.apply(titles + routing + rest))
        old_name = track_name(events) if describes_notes else b""
        for key, indices in zip(keys, members, strict=True):
            name = meta_event(TRACK_NAME, self._new_name(self.names[key.group], old_name))
            tracks.append([(0, name), *map(_name_as_text, repairs.apply(indices + routing))])
        return tracks

    def _history(self, track: int, channel: int) -> ControllerHistory:
        destination = ~track if ~track in self.file.controls else channel
        if destination not in self.histories:
            events = self.file.controls[destination] + self.file.resets[channel // 16]
            self.histories[destination] = ControllerHistory(channel, events)
        return self.histories[destination]

    def _new_name(self, group: str, old_name: bytes) -> bytes:
        """Keep the old name's bytes in brackets, whatever their encoding, without nesting an earlier split's."""
        groups = "|".join(map(re.escape, self.names)).encode()
        earlier = re.fullmatch(rb"(?:%s)(?: \((.*)\))?" % groups, old_name, re.DOTALL)
        old_name = (earlier[1] or b"") if earlier else old_name
        return group.encode() + (b" (%s)" % old_name if old_name else b"") if group else old_name


def _name_as_text(event: Event) -> Event:
    tick, message = event
    return (tick, _TEXT + message[2:]) if message.startswith(TRACK_NAME) else event

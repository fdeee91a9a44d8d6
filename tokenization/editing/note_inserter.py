"""Add notes to a file, in the tracks and channels of its instruments or in new ones. Its events stay."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..instruments import INSTRUMENT_NAMES
from ..midi.channels import port_message
from ..midi.chunks import END_OF_TRACK
from ..midi.events import BANK_SELECT, NOTE_OFF, NOTE_ON, PORT, TRACK_NAME, Event, meta_event
from ..notes import DRUMS, Ints, MidiError, end_at_next_onset
from .controllers import DEFAULTS, PROGRAM, ControllerHistory, control_message, settings
from .erasing import only_for, without_notes
from .event_file import EventFile, TrackEvent

RECENT_NOTES = 256  # notes of an instrument or a channel
_NEUTRAL = DEFAULTS | {BANK_SELECT: 0, 32: 0}


class NewNotes(NamedTuple):
    """Columns of notes in order of onset, with times in ticks."""

    onset: Ints
    end: Ints
    pitch: Ints
    velocity: Ints
    instrument: Ints

    def select(self, rows: NDArray[np.bool_]) -> NewNotes:
        """Return some of the notes."""
        return NewNotes(*(column[rows] for column in self))


class Placement(NamedTuple):
    """Where each new note goes."""

    track: Ints
    channel: Ints
    destination: Ints  # as in `EventFile`
    model: Ints  # the row of a note of the file that is played there, or -1 in a new track


class NoteInserter:
    """Knows where each instrument of a file plays. With `new_tracks`, all notes go in new tracks instead."""

    def __init__(self, file: EventFile, new_tracks: bool, erased: NDArray[np.bool_] | None = None) -> None:
        self.file, self.new_tracks = file, new_tracks
        self.erased = np.zeros(len(file.notes), bool) if erased is None else erased  # notes that make way
        self.erased_events: set[TrackEvent] = set()
        routes = zip(file.channels.ports, map(port_message, file.tracks), strict=False)
        self.routing = {port: message for port, message in routes if message}  # the meta event that selects a port
        self.free, self.drum_channel = self._find_free_channels()
        # By instrument: the rows of the notes whose tracks and channels its new notes join.
        self.models: dict[int, Ints] = {} if new_tracks else self._find_models()

    def playable(self, instruments: Sequence[int]) -> list[int]:
        """Return as many of `instruments` as there are channels for."""
        new = [instrument for instrument in instruments if instrument not in (*self.models, DRUMS)]
        left_out = new[len(self.free) :] + [DRUMS] * (self.drum_channel is None and DRUMS not in self.models)
        return [instrument for instrument in instruments if instrument not in left_out]

    def check_room(self, instruments: Sequence[int]) -> None:
        """Refuse more new instruments than the file has channels for."""
        if len(self.playable(instruments)) < len(instruments):
            raise MidiError(f"the file has {len(self.free)} free channels, too few for these instruments")

    def add(
        self, new: NewNotes, before: Iterable[TrackEvent], after: Iterable[TrackEvent], only_new: bool = False
    ) -> tuple[bytes, NewNotes]:
        """Return the file with the notes, or with `only_new` without its own, and the notes as written.

        The events `before` keep their ticks. The ticks of those `after` count from the end of the new notes.
        """
        placement = self._place(new)
        new, kept = self._resolve_keys(new, placement)
        new, placement = new.select(kept), Placement(*(column[kept] for column in placement))
        added = [*before]
        if len(new.onset) and not self.new_tracks:
            added += self._controller_events(new, placement)
        for track in np.unique(placement.track[placement.track >= len(self.file.tracks)]).tolist():
            rows = placement.track == track
            added += (
                TrackEvent(t, track, m) for t, m in self._set_up(new.select(rows), int(placement.channel[rows][0]))
            )
        for status, ticks, velocity in (NOTE_OFF, new.end, 0 * new.velocity), (NOTE_ON, new.onset, new.velocity):
            messages = map(bytes, np.stack([status | placement.channel % 16, new.pitch, velocity], 1).tolist())
            added += map(TrackEvent, ticks.tolist(), placement.track.tolist(), messages, strict=True)
        end = int(max(new.end.max(initial=0), self.file.notes.end.max(initial=0)))
        added += (event._replace(tick=end + event.tick) for event in after)

        by_track: dict[int, list[Event]] = defaultdict(list)
        for tick, track, message in added:
            by_track[track].append((tick, message))
        tracks = without_notes(self.file, self.erased | only_new, self.erased_events)
        tracks = [_merge(events, by_track.pop(track, [])) for track, events in enumerate(tracks)]
        if only_new:
            tracks = only_for(self.file, tracks, {*placement.track.tolist()}, {*placement.destination.tolist()})
        tracks += [_merge([], by_track[track]) for track in sorted(by_track)]
        return bytes(replace(self.file.with_tracks(tracks), kind=max(self.file.chunks.kind, len(tracks) > 1))), new

    def _find_free_channels(self) -> tuple[list[int], int | None]:
        """Return the channels for new pitched instruments, best first, and a channel for drums."""
        channels, notes = self.file.channels, self.file.notes
        ports = max(channels.ports, default=0) + 1
        if channels.managers:  # An MPE zone may take all channels, so further instruments get a port of their own.
            self.routing[ports] = meta_event(PORT, bytes((self._unused_port_number(),)))
            ports += 1
        in_zone = {*channels.managers, *channels.managers.values()}
        candidates = [channel for channel in range(16 * ports) if channel not in in_zone]
        used = set(notes.channel.tolist()) | in_zone
        on_any_port = {channel % 16 for channel in used}  # A player that ignores ports merges these.
        free = [channel for channel in candidates if channel not in used and channels.drum_states(channel) == {False}]
        free.sort(key=lambda channel: (channel % 16 in on_any_port, channel // 16, bool(self.file.controls[channel])))
        return free, next((channel for channel in candidates if channels.drum_states(channel) == {True}), None)

    def _unused_port_number(self) -> int:
        stated = {port_message(events) for events in self.file.tracks}
        return next((n for n in range(1, 128) if meta_event(PORT, bytes((n,))) not in stated), 127)

    def _find_models(self) -> dict[int, Ints]:
        """Take each instrument's latest notes on channels that still have its sound."""
        notes = self.file.notes
        _, first, voice = np.unique(notes.voice, return_index=True, return_inverse=True)
        final = [self.file.channels.final_instrument(int(notes.manager[row]), int(notes.track[row])) for row in first]
        usable = (notes.by_name > 0) | (notes.instrument == np.array(final)[voice])
        return {
            instrument: np.flatnonzero(usable & (notes.instrument == instrument))[-RECENT_NOTES:]
            for instrument in np.unique(notes.instrument[usable]).tolist()
        }

    def _place(self, new: NewNotes) -> Placement:
        """Put each note with the voice of its instrument that has played most near its pitch, or in a new track."""
        instruments, notes = np.unique(new.instrument).tolist(), self.file.notes
        self.check_room(instruments)
        track, channel, destination, models = (np.full_like(new.pitch, -1) for _ in Placement._fields)
        free, tracks = iter(self.free), len(self.file.tracks)
        for instrument in instruments:
            rows = np.flatnonzero(new.instrument == instrument)
            if (latest := self.models.get(instrument)) is None:
                channel[rows] = destination[rows] = (self.drum_channel or 0) if instrument == DRUMS else next(free)
                track[rows], tracks = tracks, tracks + 1
                continue
            voices = notes.track[latest] << 32 | notes.manager[latest]
            _, first, voice = np.unique(voices, return_index=True, return_inverse=True)
            nearness = np.exp(-np.abs(np.arange(128)[:, None] - notes.pitch[latest]) / 0.7)
            chosen = (nearness @ (voice[:, None] == np.arange(len(first)))).argmax(1)[new.pitch[rows]]
            model = latest[first[chosen]]
            for number in np.unique(chosen).tolist():  # In MPE, notes take the member channels in turn.
                members = latest[voice == number]
                members = members[np.unique(notes.channel[members], return_index=True)[1]]
                model[chosen == number] = np.resize(members, np.count_nonzero(chosen == number))
            track[rows], channel[rows] = notes.track[model], notes.channel[model]
            destination[rows], models[rows] = self.file.destination[model], model
        return Placement(track, channel, destination, models)

    def _resolve_keys(self, new: NewNotes, placement: Placement) -> tuple[NewNotes, NDArray[np.bool_]]:
        """End each note before its key is used again. Return the notes, and which of them can sound."""
        key, notes = placement.destination * 128 + new.pitch, self.file.notes
        new = new._replace(end=end_at_next_onset(key, new.onset, np.maximum(new.end, new.onset + 1)))
        kept = new.end > new.onset
        if not self.new_tracks and len(key):
            old_key = self.file.destination * 128 + notes.pitch
            overlaps = (np.maximum(notes.end, notes.onset + 1) >= new.onset[0]) & (notes.onset <= new.end.max())
            for row in np.flatnonzero(overlaps & ~self.erased & np.isin(old_key, key)).tolist():
                same = np.flatnonzero(key == old_key[row])
                # A tick early, the note-off comes before the file's next note-on in any order of tracks.
                is_earlier = new.onset[same] < notes.onset[row] - 1
                earlier, same = same[is_earlier], same[~is_earlier]
                new.end[earlier] = np.minimum(new.end[earlier], notes.onset[row] - 1)
                # Playing a key that the prompt still holds would cut that note short.
                kept[same] &= new.onset[same] >= max(notes.end[row], notes.onset[row] + 1)
                # Within a tick, the note-on must follow the prompt's note-off.
                if (new.onset[same] == notes.end[row]).any():
                    placement.track[same] = np.maximum(placement.track[same], notes.track[row])
        return new, kept

    def _controller_events(self, new: NewNotes, placement: Placement) -> list[TrackEvent]:
        """Give the file's channels their usual levels and pedalling, and lift every pedal that is left down."""
        file, events = self.file, []
        managers = set(file.channels.managers.values())
        for destination in sorted({*file.destination.tolist(), *managers}):
            played = np.flatnonzero(file.destination == destination)[-RECENT_NOTES:]
            channel = int(file.notes.channel[played[-1]]) if len(played) else destination
            resets = file.resets[channel // 16]
            history = ControllerHistory(channel, file.controls[destination] + resets)
            rows = placement.destination == destination
            start = int(new.onset[rows.argmax()])
            events += history.lift_pedal(start)
            if rows.any() and len(played):
                onsets, tracks = file.notes.onset[played], placement.track[rows]
                if destination >= 0 and any(reset.tick > onsets[-1] for reset in resets):
                    program = control_message(channel, PROGRAM, int(new.instrument[rows][0]) % DRUMS)
                    events.append(TrackEvent(start, int(tracks.min()), program))
                events += history.restore_levels(onsets, start, int(tracks.min()))
                pedalling = history.continue_pedalling(
                    onsets, new.onset[rows], new.pitch[rows], int(new.end[rows].max())
                )
                events += (TrackEvent(tick, int(np.bincount(tracks).argmax()), message) for tick, message in pedalling)
        return events

    def _set_up(self, notes: NewNotes, channel: int) -> list[Event]:
        """Return a new track's name, port and program, and undo all that the file sends its channel meanwhile."""
        instrument, end = int(notes.instrument[0]), int(notes.end.max())
        events = [(0, meta_event(TRACK_NAME, INSTRUMENT_NAMES[instrument].capitalize().encode()))]
        if routing := self.routing.get(channel // 16):
            events.append((0, routing))
        wanted = _NEUTRAL | {PROGRAM: instrument}
        if instrument == DRUMS:
            wanted = {number: value for number, value in DEFAULTS.items() if number != PROGRAM}
        if channel not in self.file.notes.channel:  # Drums may share a channel with the file's.
            events += [
                (tick, control_message(channel, number, wanted[number]))
                for tick, _, message in self.file.controls[channel]
                for number, value in settings(message).items()
                if tick < end and wanted.get(number, value) != value
            ]
        if instrument != DRUMS:
            # A synthesizer needs a moment after a reset, so the program waits for the next note.
            next_notes = notes.onset.searchsorted([reset.tick for reset in self.file.resets[channel // 16]])
            ticks = {0, *notes.onset[next_notes[next_notes < len(notes.onset)]].tolist()}
            events += [(tick, control_message(channel, PROGRAM, instrument)) for tick in sorted(ticks)]
        return events


def _merge(events: list[Event], added: list[Event]) -> list[Event]:
    merged = sorted([event for event in events if event[1] != END_OF_TRACK] + added, key=itemgetter(0))
    return [*merged, (max((tick for tick, _ in events[-1:] + merged[-1:]), default=0), END_OF_TRACK)]

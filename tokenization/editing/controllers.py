"""A channel's controllers over time, and the events that give new notes the channel's usual sound."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..midi.events import CHANNEL_PRESSURE, CONTROL_CHANGE, PITCH_BEND, PROGRAM_CHANGE, SYSTEM, Event
from ..notes import Ints
from .event_file import TrackEvent

MODULATION, VOLUME, PAN, EXPRESSION, SUSTAIN, RESET_CONTROLLERS = 1, 7, 10, 11, 64, 121
BEND, PRESSURE, PROGRAM = 128, 129, 130  # treated as further controllers
PEDAL_DOWN = 64  # the lowest such value
DEFAULTS = {MODULATION: 0, VOLUME: 100, PAN: 64, EXPRESSION: 127, SUSTAIN: 0, BEND: 8192, PRESSURE: 0, PROGRAM: 0}
_AFTER_RESET_CONTROLLERS = {number: DEFAULTS[number] for number in (MODULATION, EXPRESSION, SUSTAIN, BEND, PRESSURE)}
_FADED = 0.7  # of the usual volume


def settings(message: bytes) -> dict[int, int]:
    """Return the controllers that a channel message sets, with their values."""
    kind = message[0] & 0xF0
    if kind == CONTROL_CHANGE:
        return _AFTER_RESET_CONTROLLERS if message[1] == RESET_CONTROLLERS else {message[1]: message[2]}
    if kind == PITCH_BEND:
        return {BEND: message[2] << 7 | message[1]}
    if kind in (PROGRAM_CHANGE, CHANNEL_PRESSURE):
        return {PROGRAM if kind == PROGRAM_CHANGE else PRESSURE: message[1]}
    return {}


def control_message(channel: int, number: int, value: int) -> bytes:
    """Return the message that sets a controller."""
    channel %= 16
    if number == BEND:
        return bytes((PITCH_BEND | channel, value & 0x7F, value >> 7))
    if number in (PROGRAM, PRESSURE):
        return bytes(((PROGRAM_CHANGE if number == PROGRAM else CHANNEL_PRESSURE) | channel, value))
    return bytes((CONTROL_CHANGE | channel, number, value))


class Change(NamedTuple):
    """A controller's new value."""

    tick: int
    track: int
    value: int


class ControllerHistory:
    """The changes of one channel's controllers, from its messages and its synthesizer's resets."""

    def __init__(self, channel: int, events: Iterable[TrackEvent]) -> None:
        self.channel = channel
        self.changes: dict[int, list[Change]] = defaultdict(list)
        for tick, track, message in sorted(
            events, key=lambda event: (event.tick, event.track, event.message[0] < SYSTEM)
        ):
            for number, value in (DEFAULTS if message[0] == SYSTEM else settings(message)).items():
                self.changes[number].append(Change(tick, track, value))

    def before(self, number: int, tick: int, track: int = 0) -> int | None:
        """Return a controller's value before a track's events at a tick, or None if it has no standard default."""
        count = bisect_left(self.changes[number], (tick, track), key=lambda change: (change.tick, change.track))
        return self.changes[number][count - 1].value if count else DEFAULTS.get(number)

    def at(self, number: int, ticks: Ints) -> Ints:
        """Return a controller's value after the events of each tick."""
        change_ticks, values = self._table(number)
        return values[change_ticks.searchsorted(ticks, "right") - 1]

    def usual(self, number: int, onsets: Ints) -> int:
        """Return the bend, or the level without fades, with which some notes begin."""
        return int(np.quantile(self.at(number, onsets), 0.5 if number == BEND else 0.75, method="higher"))

    def restore_levels(self, onsets: Ints, start: int, track: int) -> list[TrackEvent]:
        """Undo a fade or a bend from the tick `start` on, given the `onsets` of the channel's latest notes.

        What is left standing is undone in `track`, and a later change right after itself.
        """
        events = []
        for number in (VOLUME, EXPRESSION, BEND):
            usual = self.usual(number, onsets)
            standing = Change(start, track, self.before(number, start) or 0)
            events += [
                TrackEvent(change.tick, change.track, control_message(self.channel, number, usual))
                for change in [standing, *(change for change in self.changes[number] if change.tick >= start)]
                if (change.value != usual if number == BEND else change.value < _FADED * usual)
            ]
        return events

    def lift_pedal(self, start: int) -> list[TrackEvent]:
        """Lift a pedal that the file leaves down, no earlier than the tick `start`."""
        if not self.changes[SUSTAIN] or (last := self.changes[SUSTAIN][-1]).value < PEDAL_DOWN:
            return []
        return [TrackEvent(max(start, last.tick + 1), last.track, control_message(self.channel, SUSTAIN, 0))]

    def continue_pedalling(self, onsets: Ints, new_onset: Ints, new_pitch: Ints, end: int) -> list[Event]:
        """Pedal new notes, given in order, as often as the earlier `onsets`, and where possible on a new bass note."""
        ticks, values = self._table(SUSTAIN)
        down = values >= PEDAL_DOWN
        presses = ticks[1:][down[1:] & ~down[:-1] & (ticks[1:] >= onsets[0])]
        used = self.at(SUSTAIN, np.linspace(onsets[0], onsets[-1], 200).astype(np.int64)) >= PEDAL_DOWN
        if len(presses) < 2 or used.mean() < 0.5:
            return []
        earliest = max(ticks[-1], onsets[-1]) + 1  # The prompt's pedalling comes first.
        period, changes = float(np.median(np.diff(presses))), [-np.inf]
        for tick, pitch in zip(new_onset.tolist(), new_pitch.tolist(), strict=True):
            if tick >= earliest and (held := tick - changes[-1]) >= 0.6 * period:
                near = slice(*new_onset.searchsorted([tick - period / 3, tick + period / 2]))
                if held >= 1.4 * period or pitch <= new_pitch[near].min(initial=pitch) or tick == new_onset[-1]:
                    changes.append(tick)
        events = []
        for press, lift in zip(changes[1:], [*changes[2:], end], strict=False):
            events.append((int(press + min(period, lift - press) // 10), control_message(self.channel, SUSTAIN, 127)))
            events.append((int(lift), control_message(self.channel, SUSTAIN, 0)))
        return events

    def _table(self, number: int) -> Ints:
        return np.array([(-1, DEFAULTS[number]), *((change.tick, change.value) for change in self.changes[number])]).T

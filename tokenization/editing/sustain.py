"""Write the sustain pedal into the lengths of notes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from symusic import Score

from ..midi.chunks import Chunks
from ..midi.reading import Source, read_bytes, read_chunks, read_timed_notes
from ..notes import DRUMS, Floats, Ints, Notes, end_at_next_onset
from .controllers import PEDAL_DOWN, SUSTAIN, settings
from .event_file import EventFile

# Controller 64, after its status byte or in running status. Decoding a file's events is slow, and most have no pedal.
_PEDAL_EVENT = re.compile(rb"[\xb0-\xbf](?:[\x00-\x7f]{2}[\x80-\xff]{0,3}+[\x00-\x7f])*?\x40[\x40-\xff]")

_Pedal = tuple[Ints, Ints, Ints]  # the rows of the notes that it holds, and the ticks and values of its changes


def read_sustained(source: Source) -> tuple[Notes, Notes]:
    """Return the notes of `read_notes`, and the same with each end where its channel's pedal lets it stop.

    A pedal that is left down lifts with the last release.
    """
    data = source if isinstance(source, Score) else read_bytes(source)
    notes, timeline = read_timed_notes(data, name=source)
    pedals = (
        _score_pedals(timeline.scores[0], notes) if isinstance(data, Score) else _file_pedals(read_chunks(data), notes)
    )
    end, last = notes.end.copy(), notes.end.max()
    for its_notes, ticks, values in pedals:
        times = np.append(timeline.seconds(ticks)[0], last).clip(max=last)
        moves = np.diff((values >= PEDAL_DOWN).astype(np.int64), prepend=0, append=0)
        rows = its_notes[notes.instrument[its_notes] != DRUMS]
        end[rows] = hold_pedal(notes[rows], times[moves > 0], times[moves < 0]).end
    return notes, replace(notes, end=end)


def hold_pedal(notes: Notes, down: Floats, up: Floats) -> Notes:
    """Let each note that is released under the pedal sound until it lifts, or until its key is struck again.

    The pedal goes `down` and `up` at these seconds, which are in order.
    """
    lift = np.append(up, -np.inf)[down.searchsorted(notes.end) - 1]
    held = end_at_next_onset(notes.instrument * 128 + notes.pitch, notes.onset, np.maximum(notes.end, lift))
    return replace(notes, end=np.maximum(notes.end, held))


def _file_pedals(chunks: Chunks, notes: Notes) -> Iterator[_Pedal]:
    if not any(map(_PEDAL_EVENT.search, chunks.tracks)):
        return
    file, rows = EventFile.read(chunks), notes.listing()
    destination = np.where(file.notes.channel == file.notes.manager, file.destination, file.notes.manager)
    for place, events in file.controls.items():
        if changes := [(tick, new[SUSTAIN]) for tick, _, message in events if SUSTAIN in (new := settings(message))]:
            ticks, values = np.array(changes).T
            yield rows[destination == place], ticks, values


def _score_pedals(score: Any, notes: Notes) -> Iterator[_Pedal]:
    for number, track in enumerate(score.tracks):
        controls = track.controls.numpy()
        order = np.argsort(controls["time"], kind="stable")
        if len(pedal := order[controls["number"][order] == SUSTAIN]):
            yield np.flatnonzero(notes.track == number), controls["time"][pedal], controls["value"][pedal]

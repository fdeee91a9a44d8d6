"""Write new notes in place of some in the middle of a file."""

import numpy as np
from numpy.typing import NDArray

from ..notes import DRUMS, Ints
from .controllers import PROGRAM, ControllerHistory
from .erasing import find_bends
from .event_file import EventFile, TrackEvent
from .note_inserter import RECENT_NOTES, NewNotes, NoteInserter, Placement


class NoteReplacer(NoteInserter):
    """Takes out the `erased` notes, which lie between two ticks, and their pitch bends. All other events stay."""

    def __init__(self, file: EventFile, erased: NDArray[np.bool_], start: int, end: int) -> None:
        self.start, self.end = start, end
        self.program_channel = np.where(file.destination < 0, file.destination, file.notes.manager)  # of each note
        self.histories = {
            channel: ControllerHistory(channel, file.controls[channel])
            for channel in np.unique(self.program_channel).tolist()
        }
        super().__init__(file, new_tracks=False, erased=erased)
        self.erased_events, self.bends = find_bends(file, erased, start, end)

    def _find_models(self) -> dict[int, Ints]:
        """Take each instrument's erased notes, or else its nearest on channels that have its sound at the start."""
        notes, models = self.file.notes, {}
        usable = self._has_same_sound(np.arange(len(notes)), np.full(len(notes), self.start))
        for instrument in np.unique(notes.instrument[usable | self.erased]).tolist():
            if not len(rows := np.flatnonzero(self.erased & (notes.instrument == instrument))):
                rows = np.flatnonzero(usable & (notes.instrument == instrument))
                rows = rows[np.abs(notes.onset[rows] - self.start).argsort(kind="stable")[:RECENT_NOTES]]
            models[instrument] = rows
        return models

    def _resolve_keys(self, new: NewNotes, placement: Placement) -> tuple[NewNotes, NDArray[np.bool_]]:
        """Also leave out a note whose channel plays another instrument at that time."""
        new, kept = super()._resolve_keys(new, placement)
        rows = placement.model >= 0
        kept[rows] &= self._has_same_sound(placement.model[rows], new.onset[rows])
        return new, kept

    def _controller_events(self, new: NewNotes, placement: Placement) -> list[TrackEvent]:
        return self.bends

    def _has_same_sound(self, rows: Ints, ticks: Ints) -> NDArray[np.bool_]:
        """Tell, for some of the file's notes, whether their channels have the same program at other ticks."""
        same, onsets = self.file.notes.instrument[rows] == DRUMS, self.file.notes.onset[rows]
        for channel, history in self.histories.items():
            chosen = self.program_channel[rows] == channel
            same[chosen] |= history.at(PROGRAM, ticks[chosen]) == history.at(PROGRAM, onsets[chosen])
        return same

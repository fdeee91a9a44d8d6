"""The `midi-melody` pipeline."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import CHORD_SPREAD, DRUMS, Floats, Ints, Notes

from .pipeline_base import NotePipeline, Record

PARTS = ("melody", "countermelody", "accompaniment")
_SHORTEST_TUNE = 24  # notes
_MOST_CHORD_NOTES = 0.05  # of a part that counts as a single line
_LEAST_OVERLAP = 0.005  # seconds


class MidiMelodyPipeline(NotePipeline):
    """Labels every note as melody, countermelody or accompaniment, or with the labels of a user's own model.

    A piece gives a list of notes in order of start and pitch, each with `track`, `start` and `end` (seconds),
    `pitch`, `velocity`, `label` and `score`.
    """

    note_task = "part"

    @property
    def finds_parts(self) -> bool:
        """Whether the labels are the parts, or the two main ones. Drums and tuneless pieces then have rules."""
        return {"melody", "accompaniment"} <= set(self.labels) <= set(PARTS)

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        """Read a piece. Drums are always accompaniment, so the model is not given them."""
        notes = self.tokenizer.read(input_)
        rows = np.flatnonzero((notes.instrument != DRUMS) | (not self.finds_parts))
        rows = rows if len(rows) else np.arange(1)
        return self._tokenize(notes, notes[rows], rows)

    def postprocess(self, model_outputs: Any, **parameters: Any) -> list[Record]:
        """Turn the logits into one record per note."""
        notes, probabilities = self._probabilities(model_outputs)
        return self._labelled_records(notes, probabilities, self.choose(notes, probabilities), self.labels)

    def choose(self, notes: Notes, probabilities: Floats) -> Ints:
        """Return each note's likeliest label.

        In a piece with no clear tune, the likeliest notes are the melody. A single line that is mostly melody has no
        countermelody.
        """
        if not self.finds_parts:
            return probabilities.argmax(1)
        probabilities[notes.instrument == DRUMS] = np.array(self.labels) == "accompaniment"
        column = self.labels.index("melody")
        melody = probabilities[:, column]
        rank = min(_SHORTEST_TUNE, int(np.count_nonzero(melody)) // 10 + 1)
        chosen = np.where(melody > np.partition(melody, -rank)[-rank] / 2, column, probabilities.argmax(1))
        if "countermelody" in self.labels:
            holes = (chosen == self.labels.index("countermelody")) & _in_lead_line(notes, chosen == column)
            chosen[holes] = column
        return chosen


def _in_lead_line(notes: Notes, is_melody: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tell which notes are in a part that plays one note at a time, and mostly melody."""
    _, part, counts = np.unique(notes.part, return_inverse=True, return_counts=True)
    order = np.lexsort((notes.onset, part))
    onset, end = notes.onset[order], notes.end[order]
    # A sound chip's runs are faster than a chord is rolled, but their notes do not overlap.
    in_chord = (np.diff(onset) <= CHORD_SPREAD) & (end[:-1] > onset[1:] + _LEAST_OVERLAP) & (np.diff(part[order]) == 0)
    single = np.bincount(part[order[1:]], in_chord, len(counts)) <= _MOST_CHORD_NOTES * counts
    return (single & (np.bincount(part, is_melody) >= counts / 2))[part]

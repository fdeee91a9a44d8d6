"""The sustain pedal, written into the lengths of notes."""

from dataclasses import replace

import numpy as np

from .notes import Floats, Notes, end_at_next_onset


def hold(notes: Notes, down: Floats, up: Floats) -> Notes:
    """Let each note that is released under the pedal sound until it lifts, or until its key is struck again.

    The pedal goes `down` and `up` at these seconds, which are in order.
    """
    lift = np.append(up, -np.inf)[down.searchsorted(notes.end) - 1]
    held = end_at_next_onset(notes.instrument * 128 + notes.pitch, notes.onset, np.maximum(notes.end, lift))
    return replace(notes, end=np.maximum(notes.end, held))

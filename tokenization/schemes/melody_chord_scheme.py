"""Angioni et al.'s melody chords: four ids for a note, each from its own quarter of 512."""

from dataclasses import replace

import numpy as np

from ..notes import DRUMS, Ints, Notes
from .note_scheme import round_to_step

_GROUPS = (
    *(range(8), range(24, 31), range(32, 40), range(40, 42), range(42, 44), range(46, 47)),  # piano to harp
    *(range(56, 61), range(71, 73), range(73, 76), range(DRUMS, DRUMS + 1), range(52, 54), range(16, 21)),  # to organ
)
_GROUP_OF = np.array(
    [next((n for n, programs in enumerate(_GROUPS) if program in programs), 0) for program in range(DRUMS + 1)]
)
_GAP_MS, _DURATION_MS, _QUARTER = 16, 32, 128
TOKENS_PER_NOTE, GAP_SECONDS = 4, _GAP_MS / 1000
VALUES = TOKENS_PER_NOTE * _QUARTER


def encode_melody_chords(notes: Notes) -> tuple[Ints, Ints]:
    """Return the ids, and for each the row of `notes` whose pitch it is, or -1."""
    start = round_to_step(notes.onset * 1000)
    duration = np.minimum((round_to_step(notes.end * 1000) - start) // _DURATION_MS, _QUARTER - 1)
    voice = _GROUP_OF[notes.instrument] * 10 + (notes.velocity >> 4)
    order = np.argsort(np.minimum(start, 2**41) << 21 | notes.pitch << 14 | voice << 7 | duration, kind="stable")
    time = start[order] // _GAP_MS
    ids, rows = np.zeros((len(notes), 4), np.int64), np.full((len(notes), 4), -1)
    ids[1:, 1] = np.minimum(time[1:] - time[:-1], _QUARTER - 1)
    ids[:, 0], ids[:, 2], ids[:, 3], rows[:, 3] = voice[order], duration[order], notes.pitch[order], order
    return (ids + np.arange(0, VALUES, _QUARTER)).ravel(), rows.ravel()


def decode_melody_chords(ids: Ints) -> Notes:
    """Return a note for every four ids that come in the right order, at the middle of each step."""
    kind, value = np.divmod(ids, _QUARTER)
    padded = np.append(kind, [0, 0, 0])
    starts = np.flatnonzero(np.all([padded[at : at + len(ids)] == at for at in range(4)], 0))
    voice, gap, duration, pitch = (value[starts + at] for at in range(4))
    onset = np.cumsum(gap) * _GAP_MS / 1000
    instrument = np.array([programs[0] for programs in _GROUPS]).take(voice // 10, mode="clip")
    velocity = np.minimum(voice % 10 * 16 + 8, 127)
    return Notes.in_free_time(onset, onset + (duration + 0.5) * _DURATION_MS / 1000, pitch, velocity, instrument)


def with_programs_of(notes: Notes, known: Notes) -> Notes:
    """Give each note the commonest program of its group among the `known` notes, where they have that group."""
    counts = np.bincount(known.instrument, minlength=DRUMS + 1) * (_GROUP_OF[notes.instrument, None] == _GROUP_OF)
    return replace(notes, instrument=np.where(counts.any(1), counts.argmax(1), notes.instrument))

"""From notes to a new MIDI file."""

import numpy as np
import symusic

from .notes import DRUMS, Notes

_TICKS_PER_QUARTER = 960


def write_notes(notes: Notes) -> bytes:
    """Write one track per `track` value, keeping every time in seconds, at the first note's tempo and metre."""
    score = symusic.Score(_TICKS_PER_QUARTER)
    tempo = float(np.clip(notes.tempo[0], 30, 600)) if len(notes) else 120.0
    score.tempos.append(symusic.Tempo(0, tempo))
    if len(notes) and notes.metre[0].all():
        score.time_signatures.append(symusic.TimeSignature(0, *notes.metre[0].tolist()))
    ticks_per_second = _TICKS_PER_QUARTER * 1e6 / score.tempos[0].mspq
    for voice in np.unique(notes.track * (DRUMS + 1) + notes.instrument):
        track, instrument = divmod(int(voice), DRUMS + 1)
        own = notes[(notes.track == track) & (notes.instrument == instrument)]
        start, end = (np.rint(seconds * ticks_per_second).astype(np.int32) for seconds in (own.onset, own.end))
        columns = symusic.Note.from_numpy(start, end - start, own.pitch.astype(np.int8), own.velocity.astype(np.int8))
        score.tracks.append(symusic.Track(program=instrument % DRUMS, is_drum=instrument == DRUMS, notes=columns))
    return score.dumps_midi()

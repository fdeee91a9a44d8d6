"""Rules to compare the models against."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from modeling_midibert.analysis.analysis_labels import PITCH_CLASSES, QUALITIES
from tokenization.notes import DRUMS, Floats, Notes

from ..tasks.note_targets import Spans

MIDDLE_C = 60


def skyline(notes: Notes) -> NDArray[np.bool_]:
    """Call a note melody if, when it starts, no higher note starts with it or still sounds. Drums are left out."""
    melody = np.zeros(len(notes), dtype=bool)
    pitched = np.flatnonzero(notes.instrument != DRUMS)
    sounds_until = np.full(128, -np.inf)
    for row in pitched[np.lexsort((-notes.pitch[pitched], notes.onset[pitched]))]:
        pitch = notes.pitch[row]
        melody[row] = (sounds_until[pitch + 1 :] <= notes.onset[row]).all()
        sounds_until[pitch] = max(sounds_until[pitch], notes.end[row])
    return melody


def template_chords(notes: Notes) -> Spans:
    """Match chord templates to the chroma of each half bar, with its lowest chord tone as the bass."""
    frame = float(np.median(120 * notes.metre[:, 0] / notes.metre[:, 1].clip(1) / notes.tempo)) or 1.0
    edges = np.arange(notes.onset[0] - notes.beat[0] * 60 / notes.tempo[0], notes.end.max() + frame, frame)
    chords = [(root, quality, {"": 0, **tones}) for quality, tones in QUALITIES.items() for root in range(12)]
    has_tone = np.array([np.isin((np.arange(12) - root) % 12, [*tones.values()]) for root, _, tones in chords])
    templates = has_tone / np.linalg.norm(has_tone, axis=1, keepdims=True)
    labels = []
    for start, end in pairwise(edges):
        held = (np.minimum(notes.end, end) - np.maximum(notes.onset, start)).clip(0)
        root, quality, tones = chords[(templates @ np.bincount(notes.pitch % 12, held, 12)).argmax()]
        bass = (notes.pitch[held > 0.02].min(initial=120 + root) - root) % 12
        degree = next((f"/{name}" for name, semitones in tones.items() if name and semitones == bass), "")
        labels.append(f"{PITCH_CLASSES[root]}:{quality}{degree}")
    return Spans(np.stack([edges[:-1], edges[1:]], 1), labels)


def music21_key(notes: Notes) -> str:
    """Return the key that music21's default finder gives the whole piece. It reads only each pitch class's duration."""
    from music21 import note, stream  # noqa: PLC0415  (an optional dependency, which takes a while to import)

    durations = np.bincount(notes.pitch % 12, notes.end - notes.onset, 12).round().tolist()
    key = stream.Stream([note.Note(60 + n, quarterLength=length) for n, length in enumerate(durations)]).analyze("key")
    return f"{PITCH_CLASSES[key.tonic.pitchClass]} {key.mode}"


def steady_pulse(notes: Notes) -> tuple[Floats, Floats]:
    """Return the beats and downbeats of the one tempo, from 60 to 160, and phase that fit the onsets best, in 4/4."""
    periods, weight = np.geomspace(60 / 160, 1, 1000), np.minimum(notes.end - notes.onset, 1)
    fits = np.array([weight @ np.exp(2j * np.pi * notes.onset / period) for period in periods])
    period, fit = periods[np.abs(fits).argmax()], fits[np.abs(fits).argmax()]
    beats = np.arange(np.angle(fit) / (2 * np.pi) % 1 * period, notes.onset.max(), period)
    accents = np.bincount(np.rint((notes.onset - beats[0]) / period).astype(np.int64) % 4, weight, 4)
    return beats, beats[accents.argmax() :: 4]

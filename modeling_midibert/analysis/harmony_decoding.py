"""From each note's chord and key probabilities to spans of chords and keys."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenization.harmony.chord_symbols import key_name, spell_pitch_class
from tokenization.notes import CHORD_SPREAD, Floats, Ints, Notes

from .analysis_labels import QUALITIES
from .viterbi import Scores, pool, segment

HARMONY_TASKS = ("chord", "bass", "chord_change", "key")
NO_CHORD = "N"
# A state is a chord with one of its tones in the bass: its index in `CHORDS`, and the bass's pitch class and degree.
_CHORD, _BASS, _DEGREE = zip(
    *(
        (12 * quality + root, (root + semitones) % 12, degree)
        for quality, tones in enumerate(QUALITIES.values())
        for root in range(12)
        for degree, semitones in {"": 0, **tones}.items()
    ),
    strict=True,
)
_BASS_WEIGHT, _CHANGE_WEIGHT, _CHORD_COST = 0.6, 1.0, 1.5
_KEY_FRAME, _KEY_COST = 1.0, 14.0  # seconds; nats
_LEAST_KEY_PROBABILITY, _FEWEST_PITCH_CLASSES = 0.2, 3  # for a key to be clear
_LONGEST_REST = 4.0  # seconds of silence, after which there is no chord
_BLOCK = 1024  # frames whose states are scored at once

Span = dict[str, Any]


@dataclass(frozen=True)
class HarmonicAnalysis:
    """The key that lasts longest, and the spans of keys and chords."""

    key: str | None
    keys: list[Span]
    chords: list[Span]


def decode_harmony(notes: Notes, scores: Mapping[str, Scores], beats: Floats) -> HarmonicAnalysis:
    """Decode pitched notes in order of onset, given each one's log probabilities by task."""
    if not len(notes):
        return HarmonicAnalysis(None, [], [])
    rows, chords = _decode_chords(notes, scores)
    sounded = np.maximum.accumulate(notes.end)
    starts = notes.onset[rows]
    # A chord whose first note comes just after a silent beat begins on that beat.
    beat = np.append(-np.inf, beats)[beats.searchsorted(starts + CHORD_SPREAD, "right")]
    starts = np.where((rows > 0) & (beat > notes.onset[rows - 1] + 2 * CHORD_SPREAD), beat, starts)
    ends = np.append(starts[1:], sounded[-1])
    silent_from = sounded[np.append(rows[1:], len(notes)) - 1]

    key_rows, keys = _decode_keys(notes, scores["key"])
    key_chords, first = np.unique(np.abs(rows - key_rows[:, None]).argmin(1), return_index=True)
    keys = keys[np.append(first[1:], len(keys)) - 1]  # Keys change with a chord. Of several, the last holds.
    chord_keys = keys.repeat(np.diff(key_chords, append=len(rows)))
    names = [key_name(key % 12, key >= 12) for key in chord_keys.tolist()]

    spans: list[Span] = []
    for state, start, end, silent, key in zip(chords.tolist(), starts, ends, silent_from, names, strict=True):
        rests = end - silent > _LONGEST_REST
        _extend(spans, start, silent if rests else end, _chord_label(state, key))
        if rests:
            _extend(spans, silent, end, NO_CHORD)
    if not _is_tonal(notes, scores["key"], chord_keys.repeat(np.diff(rows, append=len(notes)))):
        return HarmonicAnalysis(None, [], spans)
    key_spans: list[Span] = []
    for start, end, name in zip(starts, ends, names, strict=True):
        _extend(key_spans, start, end, name)
    main = int(np.bincount(chord_keys, np.minimum(ends, silent_from + _LONGEST_REST) - starts + 1e-3).argmax())
    return HarmonicAnalysis(key_name(main % 12, main >= 12), key_spans, spans)


def _decode_chords(notes: Notes, scores: Mapping[str, Scores]) -> tuple[Ints, Ints]:
    """Return the first note and the state of each chord. A frame is the notes that begin together."""
    first = np.flatnonzero(np.diff(notes.onset, prepend=-np.inf) > CHORD_SPREAD)
    chord, bass, change = (pool(scores[task], first) for task in ("chord", "bass", "chord_change"))
    weight = np.sqrt(np.diff(notes.onset[first], append=notes.end.max()).clip(0.05, 2) / 0.25).astype(np.float32)

    def emissions() -> Iterator[Scores]:
        for start in range(0, len(first), _BLOCK):
            block = slice(start, start + _BLOCK)
            yield from (chord[block].take(_CHORD, 1) + _BASS_WEIGHT * bass[block].take(_BASS, 1)) * weight[block, None]

    costs = (_CHORD_COST + _CHANGE_WEIGHT * (change[:, 0] - change[:, 1])).clip(0.1).astype(np.float64)
    after_rest = notes.onset[first] - np.maximum.accumulate(notes.end)[first - 1] > _LONGEST_REST
    frames, states = segment(emissions(), np.where(after_rest, -1e-3, costs))  # A new run starts after each rest.
    return first[frames], states


def _decode_keys(notes: Notes, scores: Scores) -> tuple[Ints, Ints]:
    """Return the first note and the index in `KEYS` of each key."""
    first = np.flatnonzero(np.diff((notes.onset - notes.onset[0]) // _KEY_FRAME, prepend=-1))
    frames, keys = segment(pool(scores, first), np.full(len(first), _KEY_COST))
    return first[frames], keys


def _is_tonal(notes: Notes, scores: Scores, key: Ints) -> bool:
    """Tell whether the model is surer of the notes' keys than it is with random notes."""
    probability = np.exp(scores[np.arange(len(key)), key]).mean()
    return bool(len(np.unique(notes.pitch % 12)) >= _FEWEST_PITCH_CLASSES and probability >= _LEAST_KEY_PROBABILITY)


def _chord_label(state: int, key: str) -> str:
    quality, degree = list(QUALITIES)[_CHORD[state] // 12], _DEGREE[state]
    return f"{spell_pitch_class(_CHORD[state] % 12, key, quality)}:{quality}" + (degree and f"/{degree}")


def _extend(spans: list[Span], start: float, end: float, label: str) -> None:
    if spans and spans[-1]["label"] == label:
        spans[-1]["end"] = round(float(end), 4)
    else:
        spans.append({"start": round(float(start), 4), "end": round(float(end), 4), "label": label})

"""Retrieval from the whole piece: what its most similar passages play at the point that is being written.

The candidates for each field are inputs of the network, which learns when to copy them. They are looked up outside
attention, so the cost of a note does not grow with the piece.
"""

import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import Ints
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT

from .context import (
    COLUMNS,
    DURATION,
    END,
    INSTRUMENT,
    METRE,
    ONSET,
    PITCH,
    PITCH_CLASS,
    PITCH_CLASS_IDS,
    SIXTEENTH,
    SIXTEENTHS_PER_BEAT,
    VELOCITY,
    nearest_sixteenth,
)
from .lag_tracking import MATCH_FEATURES, MATCHES, MAX_LAG, REACH, LagTracker
from .self_similarity import NoteBag

Bytes = NDArray[np.uint8]  # candidate ids, with 0 for none, and then features, with 255 for 1

NO_NOTES = np.zeros((len(COLUMNS), 0), np.int64)
CHORD_SLOTS, CHORD_FIELDS = 8, [PITCH, DURATION, VELOCITY]  # the note before a matching chord, and up to 7 of it
# What a search skips of the previous note's key: nothing, the instrument's other notes, and all at that onset.
_GAP_SKIPS, _INSTRUMENT_SKIPS = np.array([0, 0xFF, 0xFFFF]), np.array([0, 0xFF])
_SLOTS, _TOLERANCE = np.arange(-1, CHORD_SLOTS - 1), 2  # steps by which a match may be late
_SCORES, _CHROMA_BEATS = MATCHES * MATCH_FEATURES, np.arange(2)
_FOLLOWING, _LAST_KEY = 256, 2**62  # added to the instruments of the following notes; a sentinel

# The numbers of candidates and of features.
GAP_SIZES = len(_GAP_SKIPS) * MATCHES, _SCORES + (3 * len(_GAP_SKIPS) + 2) * MATCHES
INSTRUMENT_SIZES = len(_INSTRUMENT_SKIPS) * MATCHES, _SCORES + 4 * len(_INSTRUMENT_SKIPS) * MATCHES
CHORD_SIZES = MATCHES * CHORD_SLOTS * len(CHORD_FIELDS), _SCORES + MATCHES * len(_CHROMA_BEATS) * 12
MATCH_SIZES = [sum(sizes) for sizes in (GAP_SIZES, INSTRUMENT_SIZES, CHORD_SIZES)]


def beat_of(onset: Ints) -> Ints:
    """Return the beat in which each step's nearest sixteenth lies."""
    return (onset + SIXTEENTH // 2) // STEPS_PER_BEAT


class Retriever:
    """The notes of one piece, as columns, and their matches. Beats must be asked for in order.

    `prompt` are the written parts' first notes, `given` sound alongside, and `following` are the written parts' notes
    from the step `resume` on. A lookup reads no written note of its own beat or later, whatever has been added.
    """

    def __init__(
        self, prompt: Ints = NO_NOTES, given: Ints = NO_NOTES, following: Ints = NO_NOTES, resume: int = 0
    ) -> None:
        self.prompt, self.given, self.following, self.resume = prompt, given, following, resume
        self.chunks = [prompt]  # of the written notes
        self.tracker: LagTracker | None = None
        self.first_beat = self.next_beat = 0  # the range of the tables below
        self.lags = np.zeros((0, MATCHES), np.int64)
        self.features = np.zeros((0, CHORD_SIZES[1]), np.uint8)

    def fork(self) -> Self:
        """Return a copy that can go on differently."""
        fork = copy.copy(self)
        fork.chunks, fork.tracker = [*self.chunks], copy.copy(self.tracker)
        return fork

    def add(self, notes: Ints) -> None:
        """Append written notes."""
        self.chunks.append(notes)

    def match(self, notes: Ints, before: Ints) -> Bytes:
        """Return all three lookups for notes that have been added. `before`, (columns, 1), precedes them, or is 0."""
        previous = np.hstack([before, notes[:, :-1]])
        if not before.any():
            previous[ONSET, 0] = notes[ONSET, 0]
        self._rows(beat_of(np.append(previous[ONSET, 0], notes[ONSET])))
        return np.hstack([self.gaps(previous), self.instruments(previous, notes[ONSET]), self.chords(notes)])

    def gaps(self, previous: Ints) -> Bytes:
        """Return the gaps that come after the place of each `previous` note in its matches."""
        if not previous[INSTRUMENT, -1]:
            return np.zeros((previous.shape[1], MATCH_SIZES[0]), np.uint8)
        rows, lags, limit = self._locate(previous[ONSET])
        key = _time_keys(previous)[:, None] - (lags * STEPS_PER_BEAT << 16)
        index = self.time_keys.searchsorted(key[..., None] | _GAP_SKIPS, "right")
        onset = self.time_keys[index] >> 16
        gap = onset - (key >> 16)[..., None]
        is_valid = (onset < limit) & (gap < 250)
        miss = self.time_keys[index[..., :1] - 1] ^ key[..., None]  # 0 if the previous note is in the match too
        flags = [gap == 0, miss == 0, miss < 0x100]
        return self._pack(rows, gap + FIRST_VALUE, is_valid, flags) * (previous[INSTRUMENT, :, None] > 0)

    def instruments(self, previous: Ints, onset: Ints) -> Bytes:
        """Return the instruments that play next in the matches, at `onset`."""
        rows, lags, limit = self._locate(onset)
        key = np.maximum(_time_keys(previous), onset << 16)[:, None] - (lags * STEPS_PER_BEAT << 16)
        found = self.time_keys[self.time_keys.searchsorted(key[..., None] | _INSTRUMENT_SKIPS, "right")]
        delay = (found >> 16) - (key >> 16)[..., None]
        is_valid = (found >> 16 < limit) & (delay <= _TOLERANCE)
        instrument = found >> 8 & 0xFF
        return self._pack(rows, instrument, is_valid, [delay == 0, instrument == previous[INSTRUMENT, :, None, None]])

    def chords(self, notes: Ints) -> Bytes:
        """Return what each note's instrument plays on its sixteenth in the matches. Other fields are not read."""
        if not notes.size:
            return np.zeros((0, MATCH_SIZES[2]), np.uint8)
        rows = self._rows(beat_of(notes[ONSET]))
        lags = self.lags[rows]
        part = notes[INSTRUMENT, :, None] + _FOLLOWING * (lags < 0)
        key = (part << 40) + nearest_sixteenth(notes[ONSET, :, None]) - lags * SIXTEENTHS_PER_BEAT
        index = self.part_keys.searchsorted(key)[..., None] + _SLOTS
        found = self.part_keys.take(index, mode="clip")
        is_valid = found == key[..., None]
        is_valid[..., 0] = found[..., 0] >> 40 == part
        values = self.part_values.take(index * (is_valid & (lags != 0)[..., None]), 0)
        return np.concatenate([values.reshape(len(rows), -1), self.features[rows]], 1)

    def _locate(self, onset: Ints) -> tuple[Ints, Ints, Ints]:
        """Return each onset's row in the tables, its lags, and for each lag the step up to which notes are known."""
        rows = self._rows(beat_of(onset))
        return rows, self.lags[rows], self.limits[rows]

    def _pack(self, rows: Ints, ids: Ints, is_valid: NDArray[np.bool_], flags: list[NDArray[np.bool_]]) -> Bytes:
        """Join candidates, (notes, matches, searches), with flags, among them whether each agrees with the first."""
        ids = ids * is_valid
        all_flags = np.concatenate([is_valid, ids == ids[:, :1], *flags], -1) & is_valid[..., :1]
        ids, flag_bytes = ids.reshape(len(ids), -1), all_flags.reshape(len(ids), -1) * np.uint8(255)
        return np.concatenate([ids.astype(np.uint8), self.features[rows, :_SCORES], flag_bytes], 1)

    def _rows(self, beats: Ints) -> Ints:
        if beats[-1] >= self.next_beat:
            self._advance(int(beats[0]), int(beats[-1]) + 1)
        return beats - self.first_beat

    def _advance(self, first: int, stop: int) -> None:
        """Index the notes added so far, and find the matches of the beats from `first` up to `stop`."""
        if self.tracker is None:
            prompt, given, following = map(NoteBag.of, (self.prompt, self.given, self.following))
            self.tracker = LagTracker(prompt, given, following, int(beat_of(np.array(self.resume))), first)
        beats = np.arange(self.tracker.next_beat, stop)
        written = np.hstack(self.chunks)
        span = (beats[0] - MAX_LAG - REACH) * STEPS_PER_BEAT, self.resume if self.following.size else _LAST_KEY
        self.chunks = [written := written[:, slice(*written[ONSET].searchsorted(span))]]
        bag = NoteBag.of(written)
        lags, scores = self.tracker.advance(bag, np.append(0, written[METRE])[bag.beat.searchsorted(beats)])

        reached = self.following[ONSET].searchsorted((stop + MAX_LAG + REACH) * STEPS_PER_BEAT)
        known = np.hstack([written, self.following[:, :reached]]) if reached else written
        self._index(known, written.shape[1])
        chroma = _chroma(known, beats[:, None, None] - lags[..., None] + _CHROMA_BEATS) * (lags != 0)[..., None, None]
        features = np.hstack([scores.reshape(len(beats), -1), chroma.reshape(len(beats), -1)])
        kept = slice(len(self.lags) - max(self.next_beat - first, 0), None)
        self.lags = np.vstack([self.lags[kept], lags])
        self.features = np.vstack([self.features[kept], (255 * features).round().astype(np.uint8)])
        self.first_beat, self.next_beat = stop - len(self.lags), stop
        beat_start = np.arange(self.first_beat, stop)[:, None] * STEPS_PER_BEAT - SIXTEENTH // 2
        self.limits = np.where(self.lags > 0, beat_start, np.where(self.lags < 0, _LAST_KEY >> 16, -1))[..., None]

    def _index(self, known: Ints, written_count: int) -> None:
        """Sort the notes for searching, by time and by instrument, between sentinels."""
        self.time_keys = np.append(_time_keys(known), _LAST_KEY)
        part = known[INSTRUMENT].astype(np.uint16)
        part[written_count:] += _FOLLOWING
        order = part.argsort(kind="stable")
        keys = part.astype(np.int64) << 40 | nearest_sixteenth(known[ONSET])
        self.part_keys = np.concatenate([[-1], keys[order], [_LAST_KEY]])
        self.part_values = np.zeros((len(order) + 1, len(CHORD_FIELDS)), np.uint8)
        self.part_values[1:] = np.minimum(known[CHORD_FIELDS], 255).astype(np.uint8).take(order, 1).T


def _time_keys(notes: Ints) -> Ints:
    keys: Ints = notes[ONSET] << 16 | notes[INSTRUMENT] << 8 | notes[PITCH]
    return keys


def _chroma(notes: Ints, beats: Ints) -> NDArray[np.float64]:
    """Return the pitch classes that begin in each of `beats`, by length, with a maximum of 1."""
    first, count = int(beats.min()), int(np.ptp(beats)) + 1
    beat = beat_of(notes[ONSET]) - first
    rows = slice(*beat.searchsorted((0, count)))
    length = (notes[END, rows] - notes[ONSET, rows]).clip(SIXTEENTH, STEPS_PER_BEAT)
    table = np.bincount(beat[rows] * PITCH_CLASS_IDS + notes[PITCH_CLASS, rows], length, count * PITCH_CLASS_IDS)
    chroma = table.reshape(count, -1)[beats - first, 1:]
    scaled: NDArray[np.float64] = np.sqrt(chroma / chroma.max(-1, keepdims=True).clip(1))
    return scaled

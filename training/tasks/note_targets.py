"""What the corpora say of each note's hand, velocity, chord, key and place in the bar. -100 stands for unknown."""

from dataclasses import dataclass, replace

import numpy as np
from mir_eval.chord import pitch_class_to_semitone, scale_degree_to_semitone
from numpy.typing import NDArray

from modeling_midibert.analysis.analysis_labels import (
    BEAT_NUMBERS,
    BEAT_PERIODS,
    BEAT_PHASES,
    HANDS,
    METRES,
    MODES,
    QUALITIES,
)
from modeling_midibert.pipelines.pipeline_dynamics import VELOCITY_STEP
from tokenization.midi.bar_lines import beats_of_metre
from tokenization.notes import DRUMS, Floats, Ints, Notes
from tokenization.schemes.note_scheme import follows_bars
from tokenization.schemes.quarter_notes import interpolate
from tokenization.vocabulary import NO_LABEL

from ..data.corpora import Piece

_STAFF_NAMES = {"lower": "left", "piano left": "left", "upper": "right", "piano right": "right"}
_FEWEST_LEVELS, _FEWEST_CHIP_LEVELS = 12, 3  # An instrument with fewer different velocities was typed in, not played.
_CHIP_VOLUME, _CHIP_STEP, _BAND_LEVEL = 15, 5, 80  # a sound chip's highest volume, and the velocities to one of them
_EARLY = 0.03  # seconds by which a note may come before its chord or key
_ON_BEAT_SECONDS, _ON_BEAT_SHARE = 0.05, 0.15  # A note this near to a beat is on it.
_TEMPO_REACH = 1.5  # seconds to each side, over which a change of tempo is measured
OTHER_METRE_INDEX = len(METRES)
# Beat files give the beats of a bar, but not how they divide. These stand for either metre with 2, 3 or 4 beats.
SIMPLE_OR_COMPOUND = {beats: OTHER_METRE_INDEX + beats - 1 for beats in (2, 3, 4)}


@dataclass(frozen=True)
class Spans:
    """The lines of a `.lab` file: start and end in seconds, and a label."""

    intervals: Floats  # (spans, 2)
    labels: list[str]

    @classmethod
    def parse(cls, text: str) -> Spans:
        """Read a file's text."""
        rows = [line.split(maxsplit=2) for line in text.splitlines() if line.strip()]
        return cls(np.array([row[:2] for row in rows], float).reshape(-1, 2), [row[2].strip() for row in rows])

    def labels_at(self, times: Floats) -> list[str]:
        """Return the label at each time, or "" outside all spans."""
        labels = [*self.labels, ""]
        return [labels[span] for span in self._index(times).tolist()]

    def _index(self, times: Floats) -> Ints:
        span = self.intervals[:, 0].searchsorted(times, "right") - 1
        return np.where(times < np.append(self.intervals[:, 1], -np.inf)[span], span, -1)

    def at(self, onset: Floats, values: list[int]) -> Ints:
        """Return the value of the span in which each note begins."""
        return np.array([*values, NO_LABEL])[self._index(onset + _EARLY)]


def hand_targets(piece: Piece) -> Ints:
    """Return the index in `HANDS` of each note's staff."""
    hands = [_STAFF_NAMES.get(name.casefold()) for name in piece.track_names]
    if piece.row.get("kind") == "score" and len(hands) == 2:  # ASAP's staves have no names.
        hands = ["right", "left"]
    return np.array([HANDS.index(hand) if hand else NO_LABEL for hand in hands])[piece.notes.track]


def is_played(notes: Notes) -> NDArray[np.bool_]:
    """Tell for each note whether its instrument has real dynamics."""
    levels = np.bincount(np.unique(notes.instrument * 128 + notes.velocity) // 128)
    return levels[notes.instrument] >= (_FEWEST_LEVELS if notes.velocity.max() > _CHIP_VOLUME else _FEWEST_CHIP_LEVELS)


def within_instruments(values: Ints, notes: Notes) -> Floats:
    """Subtract each instrument's mean. The dynamics pipeline keeps those, and predicts only the rest."""
    return values - (np.bincount(notes.instrument, values) / np.bincount(notes.instrument).clip(1))[notes.instrument]


def velocity_targets(piece: Piece) -> Ints:
    """Return the index in `VELOCITY_LABELS` of each played note. A band's instruments are brought to one level."""
    notes, velocity = piece.notes, piece.notes.velocity
    if (is_chip := velocity.max() <= _CHIP_VOLUME) or np.ptp(notes.instrument):
        spread = within_instruments(velocity, notes) * (_CHIP_STEP if is_chip else 1)
        velocity = (_BAND_LEVEL + spread).clip(1, 127).astype(np.int64)
    return np.where(is_played(notes) & (piece.row.get("kind") != "score"), velocity // VELOCITY_STEP, NO_LABEL)


def harmony_targets(piece: Piece) -> dict[str, Ints]:
    """Return the targets `chord`, `bass`, `chord_change` and `key`, as far as the piece has them."""
    onset, targets = piece.notes.onset, {}
    if text := piece.row.get("chords_lab"):
        spans = Spans.parse(text)
        chords, basses = zip(*map(_chord_and_bass, spans.labels), strict=True)
        changes = [int(label != before) for before, label in zip(["", *spans.labels], spans.labels, strict=False)]
        change = spans.at(onset, changes)
        # The first notes of a span mark its beginning, even if they come after a rest.
        span = spans.intervals[:, 0].searchsorted(onset + _EARLY, "right")
        first = np.full(len(changes) + 1, np.inf)
        np.minimum.at(first, span, onset)
        targets["chord_change"] = np.where(change > 0, onset <= first[span] + _EARLY, change)
        targets |= {"chord": spans.at(onset, [*chords]), "bass": spans.at(onset, [*basses])}
    if text := piece.row.get("keys_lab"):
        spans = Spans.parse(text)
        keys = [12 * MODES.index(mode) + pitch_class_to_semitone(tonic) for tonic, mode in map(str.split, spans.labels)]
        targets["key"] = spans.at(onset, keys)
    return {name: np.where(piece.notes.instrument == DRUMS, NO_LABEL, target) for name, target in targets.items()}


def _chord_and_bass(label: str) -> tuple[int, int]:
    chord, _, degree = label.partition("/")
    root, _, quality = chord.partition(":")
    if quality not in QUALITIES:
        return NO_LABEL, NO_LABEL
    semitone = pitch_class_to_semitone(root)
    return 12 * list(QUALITIES).index(quality) + semitone, (semitone + scale_degree_to_semitone(degree or "1")) % 12


def transpose_targets(targets: Ints, semitones: int) -> Ints:
    """Transpose labels that come in twelves."""
    return np.where(targets < 0, targets, targets // 12 * 12 + (targets + semitones) % 12)


def _align(beats: Floats, onsets: Floats) -> Floats:
    """Move beats onto the notes that play them. POP909's come from the audio, about 55 ms before the MIDI's."""

    def offsets(times: Floats) -> Floats:
        return onsets[((onsets[1:] + onsets[:-1]) / 2).searchsorted(times)] - times

    near = np.abs(offset := offsets(beats)) < 2.5 * _ON_BEAT_SECONDS
    beats = beats + (np.median(offset[near]) if near.any() else 0)
    return np.maximum.accumulate(beats + np.where(np.abs(offset := offsets(beats)) < _ON_BEAT_SECONDS, offset, 0))


@dataclass(frozen=True)
class MetricalPlaces:
    """Where each note of a piece lies among its true beats."""

    onset: Floats  # seconds
    place: Floats  # beats since the bar line
    beats_per_bar: Ints
    period: Floats  # seconds
    metre: Ints  # an index into `METRES`, `OTHER_METRE_INDEX` or a value of `SIMPLE_OR_COMPOUND`

    @classmethod
    def of(cls, piece: Piece) -> MetricalPlaces | None:
        """Follow a piece's beat file, or else the bars of its MIDI file if the notes keep to them."""
        notes = piece.notes
        if piece.beats:
            beats = replace(piece.beats, times=_align(piece.beats.times, np.sort(notes.onset)))
            count = beats.count(notes.onset)
            place, signature = beats.bars(count)
            middles = np.arange(len(beats.times) - 1) + 0.5
            period, per_bar = np.interp(count, middles, np.diff(beats.times).clip(0.05)), signature[:, 0]
            metre = np.select([per_bar == n for n in SIMPLE_OR_COMPOUND], [*SIMPLE_OR_COMPOUND.values()], len(METRES))
            return cls(notes.onset, place, per_bar, period, metre)
        if not follows_bars(notes):
            return None
        numerator, denominator = notes.metre.T
        per_bar, quarters = beats_of_metre(numerator, denominator)
        compound = per_bar < numerator
        metre = np.where((per_bar >= 2) & (per_bar <= 4), per_bar - 2 + 3 * compound, OTHER_METRE_INDEX)
        return cls(notes.onset, notes.beat / quarters, per_bar, quarters * 60 / notes.tempo, metre)

    def targets(self, rows: Ints, played: Notes) -> dict[str, Ints]:
        """Return the rhythm targets of `played`, which are the piece's `rows` in any other timing."""
        onset, place, period = self.onset[rows], self.place[rows], self.period[rows]
        near = np.abs(place - place.round()) <= np.minimum(_ON_BEAT_SECONDS / period, _ON_BEAT_SHARE)
        twelfths = np.rint(np.where(near, place.round(), place) * len(BEAT_PHASES)).astype(np.int64)
        number, phase = np.divmod(twelfths, len(BEAT_PHASES))

        times, first = np.unique(onset, return_index=True)
        edges = (onset + np.array([[-_TEMPO_REACH], [_TEMPO_REACH]])).clip(times[0], times[-1])
        stretch = (np.diff(np.interp(edges, times, played.onset[first]), axis=0) + 0.1) / (np.diff(edges, axis=0) + 0.1)
        steps = np.log(period * stretch[0].clip(0.1) / BEAT_PERIODS[0]) / np.log(BEAT_PERIODS[1] / BEAT_PERIODS[0])
        return {
            "beat_phase": phase,
            "beat_period": np.rint(steps).clip(0, len(BEAT_PERIODS) - 1).astype(np.int64),
            "beat_number": np.minimum(number % self.beats_per_bar[rows], len(BEAT_NUMBERS) - 1),
            "metre": self.metre[rows],
        }

    def in_three(self, notes: Notes) -> tuple[Notes, MetricalPlaces, NDArray[np.bool_]]:
        """Cut the fourth beat out of each bar of a piece in 4/4. Return its notes, their places, and which remain.

        Nearly all pop is in 4/4, so without this a model tells the metre from the style.
        """
        times, first, which = np.unique(self.onset, return_index=True, return_inverse=True)
        moved, elapsed = np.diff(self.place[first]), np.diff(times) / self.period[first[:-1]]
        count = np.cumsum(np.append(self.place[first[0]], moved + 4 * np.rint((elapsed - moved) / 4)))
        period = float(np.median(self.period))
        bar, place = np.divmod(
            np.stack([count[which], interpolate(notes.end, times, count, 1 / period)]) + _ON_BEAT_SHARE, 4
        )
        onset, end = (3 * bar + place.clip(max=3) - _ON_BEAT_SHARE + 3) * period
        beat, three = (place[0] - _ON_BEAT_SHARE).round(6) % 3, np.full(len(notes), 3)
        metre, tempo = np.full_like(notes.metre, (3, 4)), np.full(len(notes), 60 / period)
        waltz = replace(notes, onset=onset, end=np.maximum(end, onset), beat=beat, metre=metre, tempo=tempo)
        places = MetricalPlaces(onset, beat, three, 60 / tempo, np.full_like(three, list(METRES).index("3/4")))
        return waltz, places, place[0] < 3

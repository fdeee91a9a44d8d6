"""The `midi-dynamics` pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import DRUMS, Floats, Ints, Notes

from ..configuration_midibert import VELOCITY_RANGE
from .pipeline_base import NotePipeline, Record

VELOCITY_STEP = 4  # velocities to a label
VELOCITY_LABELS = tuple(f"velocity {low}-{low + VELOCITY_STEP - 1}" for low in range(0, 128, VELOCITY_STEP))
MARKING_EDGES = (0, 32, 48, 64, 80, 96, 128)  # of Chou et al.'s six classes, from pp to ff
MARKING_LABELS = tuple(f"velocity {low}-{high - 1}" for low, high in pairwise(MARKING_EDGES))
_RESTORED_VARIANCE, _MOST_GAIN = 0.5, 1.6
_SOFTEST = 8  # Below this, many instruments do not sound.
_LOUDEST_MEAN = 116  # Above this there is no room for accents.
_GHOST_SECONDS, _GHOST_LEVEL = 0.06, 0.5  # A ghost note is shorter, and softer against its instrument's median.


class MidiDynamicsPipeline(NotePipeline):
    """Gives every note a velocity as a player would, and keeps each instrument's mean velocity.

    A piece gives a list of notes in order of start and pitch, each with `track`, `start` and `end` (seconds),
    `pitch` and the new `velocity`. `amount`, from 0 to 1, blends the piece's own velocities into the new ones.
    """

    note_task = "velocity"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not all(map(VELOCITY_RANGE.fullmatch, self.labels)):
            raise ValueError("this is not a dynamics model: its labels are not velocities")

    def _sanitize_parameters(
        self, amount: float | None = None, **others: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if amount is not None and not 0 <= amount <= 1:
            raise ValueError(f"the amount must be from 0 to 1, not {amount:g}")
        return {}, {}, {} if amount is None else {"amount": amount}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        """Read a piece and mask its velocities. Ghost notes are left out, and keep theirs.

        The model is given how long each note sounds, whether a key or the pedal holds it. The papers' models were
        trained without the pedal.
        """
        notes, sustained = self.tokenizer.read_sustained(input_)
        rows, is_ours = np.flatnonzero(~ghost_notes(notes)), self.tokenizer.scheme == "note"
        given = replace((sustained if is_ours else notes)[rows], velocity=np.ones_like(rows))
        tokens = self._tokenize(notes, given, rows)
        if is_ours:
            tokens["input_ids"][..., self.tokenizer.fields.index("velocity")] = self.tokenizer.mask_token_id
        return tokens

    def postprocess(self, model_outputs: Any, amount: Any = 1.0, **parameters: Any) -> list[Record]:
        """Turn the logits into one record per note."""
        notes, probabilities = self._probabilities(model_outputs)
        return self._records(notes, velocity=self.choose(notes, probabilities, amount))

    def choose(self, notes: Notes, probabilities: Floats, amount: float = 1.0) -> Ints:
        """Return each note's velocity. One that has no probabilities keeps its own."""
        velocity, predicted = notes.velocity.astype(np.float64), np.flatnonzero(probabilities.any(1))
        shaped = keep_levels(decode_velocities(probabilities[predicted], self.labels), notes[predicted])
        velocity[predicted] += amount * (shaped - velocity[predicted])
        return velocity.round().astype(np.int64)


def ghost_notes(notes: Notes) -> NDArray[np.bool_]:
    """Tell which notes are both very short and very soft, like the spurious ones in a transcription."""
    ghost = (notes.end - notes.onset < _GHOST_SECONDS) & (notes.instrument != DRUMS)
    for instrument in np.unique(notes.instrument[ghost]):
        played = notes.instrument == instrument
        ghost &= ~played | (notes.velocity < _GHOST_LEVEL * np.median(notes.velocity[played]))
    return ghost


def decode_velocities(probabilities: Floats, labels: Sequence[str] = VELOCITY_LABELS) -> Floats:
    """Return the expected velocities, widened by a share of the variance that an expectation leaves out."""
    middles = np.array([VELOCITY_RANGE.findall(label)[0] for label in labels], float).mean(1)
    expected = probabilities @ middles
    unexplained = np.mean(probabilities @ middles**2 - expected**2)
    gain = min(np.sqrt(1 + _RESTORED_VARIANCE * unexplained / (expected.var() + 1e-6)), _MOST_GAIN)
    return expected.mean() + gain * (expected - expected.mean())


def keep_levels(velocity: Floats, notes: Notes) -> Floats:
    """Shift each instrument's new velocities to the mean of its old ones. A soft one's spread shrinks with it."""
    _, instrument, counts = np.unique(notes.instrument, return_inverse=True, return_counts=True)

    def mean(values: Any) -> Floats:
        return (np.bincount(instrument, values) / counts)[instrument]

    level = mean(notes.velocity)
    level *= min(_LOUDEST_MEAN / notes.velocity.mean(), 1)  # All give way alike, which keeps the balance.
    velocity = (velocity - mean(velocity)) * np.minimum(level / mean(velocity).clip(1), 1)
    for _ in range(8):  # Clipping moves the mean, a little less each time.
        velocity = (velocity + level - mean(velocity)).clip(np.minimum(_SOFTEST, level / 2).clip(1), 127)
    return velocity

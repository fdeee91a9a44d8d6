"""The dynamics task: give each note the velocity that it was played with."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from modeling_midibert.modeling_midibert import MidiBertForTokenClassification
from modeling_midibert.pipelines.pipeline_dynamics import (
    VELOCITY_LABELS,
    VELOCITY_STEP,
    MidiDynamicsPipeline,
    decode_velocities,
)
from tokenization.notes import Notes
from tokenization.vocabulary import NO_LABEL, UNKNOWN

from ..beats import put_on_grid, quantise
from ..data import augment
from ..data.corpora import Corpus
from ..data.mixing import Mixture, choose_shares
from ..data.pedals import Pedals
from ..data.sources import Sources
from ..task import MetricSums, Task
from .masking import VELOCITY
from .note_targets import is_played

_TRIES = 50
_QUANTISED_SHARE = 0.22  # of the examples: in sixteenths, and with no pedal
_PEDAL_SHARE = 0.75  # The pipeline writes the pedal into the lengths, but not every file has one.


class DynamicsTask(Task):
    """Examples are excerpts of `notes` notes. `shares` weighs the corpora by name."""

    labels = VELOCITY_LABELS
    model_class = MidiBertForTokenClassification

    def __init__(
        self, sources: Sources, notes: int = 768, shares: Mapping[str, float] | None = None, validation_pieces: int = 24
    ) -> None:
        self.size = notes
        chosen = choose_shares(sources, shares or {})
        self.mixture = Mixture(sources, chosen)
        self.pedals, self.validation = [], []
        for name, corpus in zip(chosen, self.mixture.corpora, strict=True):
            self.pedals.append(Pedals(sources[name], "train", corpus))
            pedals = Pedals(sources[name], "validation", pieces := Corpus(sources[name], ["validation"]))
            first = (pedals.hold(piece, at).notes for at, piece in enumerate(islice(pieces, validation_pieces)))
            self.validation += [
                (name, notes[np.argsort(notes.onset)[:3000]]) for notes in first if is_played(notes).all()
            ]

    def settings(self) -> dict[str, Any]:
        """Name the task."""
        return {"pipeline_task": "midi-dynamics"}

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Join passages of a piece with dynamics, and leave it as played or write it down."""
        for _ in range(_TRIES):
            which, number = self.mixture.place_of(index, rng)
            piece = self.mixture.corpora[which][number]
            if (played := is_played(piece.notes)).mean() > 0.4:
                break
        if (style := rng.random()) > _QUANTISED_SHARE and rng.random() < _PEDAL_SHARE:
            piece = self.pedals[which].hold(piece, number)
        notes, rows = augment.excerpt(piece.notes, self.size, int(rng.integers(1, 4)), rng)
        labels = np.where(played[rows], notes.velocity // VELOCITY_STEP, NO_LABEL)
        if piece.beats and style < 0.35:
            notes = (
                quantise(notes, piece.beats)[0]
                if style < _QUANTISED_SHARE
                else augment.engrave(notes, piece.beats, rng)
            )
        elif piece.beats and style < 0.42:
            notes = put_on_grid(notes, piece.beats)
        elif style > 0.94 and np.ptp(notes.instrument) == 0:
            notes = augment.write_down(notes, rng)
        if rng.random() < 0.2:
            notes = augment.hide_bars(notes)
        if np.ptp(notes.instrument) == 0 and rng.random() < 0.5:
            notes = augment.merge_tracks(notes)
        notes = augment.flatten(augment.vary(notes, rng, semitones=2, tempo=0.06), 1)
        tokens = self.tokenizer(notes, return_note_index=True)
        tokens["input_ids"][:, VELOCITY] = UNKNOWN
        return {"input_ids": tokens["input_ids"], "labels": labels[tokens["note_index"]]}

    def measure(self, model: Any, item: tuple[str, Notes]) -> MetricSums:
        """Return the correlation with the played velocities, by corpus."""
        name, notes = item
        pipeline = MidiDynamicsPipeline(model, self.tokenizer, device=model.device)
        predicted = decode_velocities(pipeline.probabilities(augment.flatten(augment.merge_parts(notes), 80)))
        return {name: (np.corrcoef(predicted, notes.velocity)[0, 1], 1)}

"""The task of labelling notes as a user's track names do."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from modeling_midibert.modeling_midibert import MidiBertForTokenClassification
from modeling_midibert.pipelines.pipeline_melody import MidiMelodyPipeline
from tokenization.notes import Ints
from tokenization.vocabulary import NO_LABEL

from ..data import augment
from ..data.corpora import Corpus, Piece
from ..data.mixing import Mixture, choose_shares
from ..data.sources import Sources
from ..task import MetricSums, Task

_USUAL_SHARE, _MOST_LABELS = 0.25, 16
_LONGEST_VALIDATED = 2000  # notes


class TrackLabelsTask(Task):
    """`labels` are track names, by default those that a quarter of the pieces have. Other tracks are context."""

    model_class = MidiBertForTokenClassification

    def __init__(
        self, sources: Sources, labels: Sequence[str] = (), notes: int = 512, validation_pieces: int = 20
    ) -> None:
        self.size, self.mixture = notes, Mixture(sources, choose_shares(sources, {}))
        named = [{*map(_normalise, piece.track_names)} - {""} for corpus in self.mixture.corpora for piece in corpus]
        counts = Counter(name for names in named for name in sorted(names))
        usual = [name for name, count in counts.most_common(_MOST_LABELS) if count >= _USUAL_SHARE * len(named)]
        self.labels = sorted({*map(_normalise, labels or usual)})
        if missing := [label for label in self.labels if label not in counts]:
            raise ValueError(f"no training file has a track named {missing[0]}")
        if len(self.labels) < 2:
            raise ValueError("labels for notes need at least two track names that many files share")
        corpora = [Corpus(source, ["validation"]) for source in sources.values()]
        self.validation = [piece for corpus in corpora for piece in islice(corpus, validation_pieces)]

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Cut an excerpt. Half of them lose their dynamics, so that the model does not depend on those."""
        piece = self.mixture.draw(index, rng)
        notes, rows = augment.excerpt(piece.notes, self.size, int(rng.integers(1, 3)), rng)
        if rng.random() < 0.5:
            notes = augment.flatten(notes, int(rng.integers(50, 110)))
        if np.ptp(notes.instrument) == 0 and rng.random() < 0.5:
            notes = augment.merge_tracks(notes)
        elif index % 2:
            notes = augment.merge_parts(notes)
        tokens = self.tokenizer(augment.vary(notes, rng, semitones=2, tempo=0.1), return_note_index=True)
        order = tokens.pop("note_index")
        return {**tokens, "labels": label_notes(piece, self.labels)[rows][order]}

    def measure(self, model: Any, item: Piece) -> MetricSums:
        """Return the accuracy over the labelled notes of a piece's opening."""
        rows = np.argsort(item.notes.onset)[:_LONGEST_VALIDATED]
        notes, targets = augment.merge_parts(item.notes[rows]), label_notes(item, self.labels)[rows]
        pipeline = MidiMelodyPipeline(model, self.tokenizer, device=model.device)
        predicted = pipeline.choose(notes, pipeline.probabilities(notes))
        return {"accuracy": (int(np.sum(predicted == targets)), int(np.sum(targets >= 0)))}


def label_notes(piece: Piece, labels: Sequence[str]) -> Ints:
    """Return the index in `labels` of each note's track name, or `NO_LABEL`."""
    names = map(_normalise, piece.track_names)
    return np.array([labels.index(name) if name in labels else NO_LABEL for name in names])[piece.notes.track]


def _normalise(name: str) -> str:
    """Read `Melody (Flute)`, as `midibert melody` names a track, like `melody`."""
    return " ".join(name.partition(" (")[0].casefold().split())

"""Measure a classifier's recipe with throw-away heads: by cross-validation, and on the split of Chou et al."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from hub_cards.cache import Float16Array
from hub_cards.results import Measurement
from modeling_midibert.configuration_midibert import OTHER, PieceTask
from modeling_midibert.heads.piece_head import PieceHead
from modeling_midibert.modeling_midibert import MidiBertForSequenceClassification
from modeling_midibert.pipelines.pipeline_classification import class_probabilities
from tokenization.notes import Floats, Notes

from ..data.metadata import SPLITS
from ..data.sources import Sources
from ..probes.feature_extractor import EncodedPiece, FeatureExtractor
from ..probes.labelled_pieces import FITTED_SPLITS, LabelledPiece, TaskPieces
from ..probes.linear_probe import fit_head
from ..probes.pooling import feature_sections, pool_features
from .predictions import Predictions


class Subset(NamedTuple):
    """Some of a shipped task's pieces, which get a figure of their own."""

    name: str
    holds: Callable[[LabelledPiece], bool]
    headline: str = "macro_f1"
    labels: Sequence[str] = ()  # the only ones to choose among. By default they are all.


class _ChouProtocol(NamedTuple):
    corpus: str
    window: int | None  # notes
    published: float  # accuracy


LAKH = ("lakh", "lakh_more")
_SCORES = ("asap", "dcml", "lieder", "classical", "piano_midi_de")
_PAPERS_COMPOSERS = ("Albeniz", "Beethoven", "Mozart")
_CHOU = {"style": _ChouProtocol("pianist8", 512, 0.818), "emotion": _ChouProtocol("emopia", None, 0.706)}


def subsets(task: PieceTask) -> list[Subset]:
    """Return what a task is measured on. The first is what the papers' page shows."""
    names = [label for label in task.labels if label != OTHER]

    def is_played(piece: LabelledPiece) -> bool:
        return piece.row.get("kind") == "performance"

    shipped = {
        "emotion": [Subset("EMOPIA", lambda piece: piece.corpus == "emopia", "accuracy")],
        "style": [Subset("among the 8 names", lambda piece: piece.corpus == "pianist8", "accuracy", names)],
        "rock-artist": [Subset("among the 4 names", lambda piece: piece.corpus == "rock", labels=names)],
        "composer": [
            Subset("among the paper's 3 names", lambda piece: piece.corpus == "classical", labels=_PAPERS_COMPOSERS),
            Subset("scores and sequences", lambda piece: piece.corpus in _SCORES and not is_played(piece)),
            Subset("performances", is_played),
        ],
    }
    return shipped.get(task.name if task.corpora else "", [Subset("per piece", lambda _: True)])


def score_subset(
    task: PieceTask, subset: Subset, answers: Sequence[tuple[LabelledPiece, Floats]], measure: str
) -> Iterator[Measurement]:
    """Score the probabilities of the pieces in a subset, if it has any. Any of a piece's labels counts as right."""
    labels = subset.labels or task.labels
    predictions, commonest = Predictions(labels), Predictions(labels)
    answers = [(piece, row) for piece, row in answers if subset.holds(piece) and piece.labels[0] in labels]
    if not answers:
        return
    counts = np.array([sum(label in piece.labels for piece, _ in answers) for label in labels])
    for piece, row in answers:
        own = row[[task.labels.index(label) for label in labels]] + 1e-9
        for kept, scores in ((predictions, own / own.sum()), (commonest, counts / counts.sum())):
            best = labels[int(scores.argmax())]
            kept.add(scores, labels.index(best if best in piece.labels else piece.labels[0]), piece.group)
    beside = {"always the commonest": commonest.score("", "", "").metrics[subset.headline]["value"]}
    yield predictions.score(task.name, "grouped", f"{measure}, {subset.name}", subset.headline, beside)


class PieceScores:
    """The measurements of one task's recipe. With `split` "validation", no test piece is scored."""

    def __init__(
        self, model: MidiBertForSequenceClassification, name: str, sources: Sources, split: str = "test"
    ) -> None:
        self.task: PieceTask = model.tasks[name]
        self.extractor, self.sections = FeatureExtractor(model.midibert, self.task), feature_sections(model.midibert)
        self.pieces = TaskPieces(sources, self.task, SPLITS if split == "test" else FITTED_SPLITS)

    def cross_validated(self) -> Iterator[Measurement]:
        """Score each fold with a head that is fitted to the other folds by the model's recipe."""
        pieces = self.pieces.fitted(SPLITS)
        encoded, answers = self.extractor.encode_for_training(pieces), []
        for fold in (folds := sorted({piece.fold for piece in pieces})):
            head = fit_head([piece for piece in encoded if piece.fold != fold], self.task, self.sections)
            held_out = [at for at, piece in enumerate(pieces) if piece.fold == fold]
            rows = head_probabilities(head, self.task, np.stack([encoded[at].features[0] for at in held_out]))
            answers += [(pieces[at], row) for at, row in zip(held_out, rows, strict=True)]
        for subset in subsets(self.task):
            yield from score_subset(self.task, subset, answers, f"{len(folds)} folds")

    def on_chous_split(self) -> Iterator[Measurement]:
        """Fit a head to the `paper_split` of Chou et al., with their corpus and labels alone. Score it as they do."""
        if not (protocol := _CHOU.get(self.task.name)):
            return
        pieces = [
            piece for piece in self.pieces.all if piece.corpus == protocol.corpus and piece.row.get("paper_split")
        ]
        if not pieces:
            return
        task = replace(self.task, labels=[label for label in self.task.labels if label != OTHER], covers_all=True)
        fitted: list[EncodedPiece] = self.extractor.encode_for_training(
            [piece for piece in pieces if piece.row["paper_split"] != "test"]
        )
        head, predictions, window = fit_head(fitted, task, self.sections), Predictions(task.labels), protocol.window
        for piece in pieces:
            if piece.row["paper_split"] == "test":
                notes = piece.read().notes
                windows = (cut_windows(notes, window, window // 2) if window else []) or [notes]
                rows = head_probabilities(head, task, self.extractor.encode((notes, None) for notes in windows))
                predictions.add(rows, task.labels.index(piece.labels[0]), piece.group)
        measure = f"their split, per window of {window} notes" if window else "their split, which shares songs"
        yield predictions.score(task.name, "paper", measure, beside={"Chou et al.": protocol.published})


@torch.no_grad()
def head_probabilities(head: PieceHead, task: PieceTask, features: Float16Array) -> Floats:
    """Return (pieces, labels), as the pipeline would give them."""
    return class_probabilities(head, pool_features(head.pool, features), task)[0].cpu().double().numpy()


def cut_windows(notes: Notes, size: int, shortest: int) -> list[Notes]:
    """Cut a piece into windows of `size` notes. The last is dropped if it is under `shortest`."""
    order = np.lexsort((notes.pitch, notes.onset))
    return [notes[order[at : at + size]] for at in range(0, len(notes) - shortest + 1, size)]

"""Measure a classifier's own answers, through its pipeline: on test pieces, on strangers and on a mixed library."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from hub_cards.results import Measurement
from modeling_midibert.configuration_midibert import OTHER, PieceTask
from modeling_midibert.pipelines.pipeline_classification import EncodedNotes, MidiClassificationPipeline, Passages
from tokenization.notes import Floats, Notes

from ..data.metadata import SPLITS
from ..data.sources import Sources
from ..metrics import calibration_error, mean_by_group
from ..probes.feature_extractor import FeatureExtractor
from ..probes.labelled_pieces import LabelledPiece, TaskPieces
from ..probes.linear_probe import fit_head
from ..probes.piece_augmentations import augmented
from ..probes.pooling import feature_sections
from .piece_scores import LAKH, Subset, head_probabilities, score_subset, subsets
from .predictions import Predictions

_SAMPLE, _BY_STRANGER = 60, 25  # pieces of a corpus, and of a person, where not all are scored
_SURE = 0.8
_PIANOS = ("pop909", "pop1k7", "asap", "dcml", "piano_midi_de")
_BANDS = Subset("Lakh's bands, model-labelled", lambda piece: piece.corpus in LAKH)


class _EmotionAxis(NamedTuple):
    labels: tuple[str, str]
    by_quadrant: tuple[int, int, int, int]


_AXES = {
    "valence": _EmotionAxis(("negative", "positive"), (1, 0, 0, 1)),
    "arousal": _EmotionAxis(("low", "high"), (1, 1, 0, 0)),
}


class _CachedNotes(EncodedNotes):
    """A piece as one passage with its mean features, which is the same to a head with uniform attention."""

    def __init__(self, notes: Notes, pipeline: _CachedPipeline) -> None:
        super().__init__(notes, pipeline)
        self.extractor = pipeline.extractor

    def _passages(self, notes: Notes) -> Passages:
        features = torch.tensor(self.extractor.encode([(notes, None)]), device=self.model.device).float()[None]
        return Passages(features, features.new_ones(1, 1), [])


class _CachedPipeline(MidiClassificationPipeline):
    """Encodes no piece twice, however many measurements it is in."""

    extractor: FeatureExtractor

    def _encode(self, notes: Notes) -> EncodedNotes:
        return _CachedNotes(notes, self)


class LibraryScores:
    """The measurements of a classifier itself."""

    def __init__(self, pipeline: MidiClassificationPipeline, sources: Sources) -> None:
        self.model, self.tasks = pipeline.model, pipeline.model.tasks
        self.pipeline = _CachedPipeline(self.model, pipeline.tokenizer, device=pipeline.device)
        self.pipeline.extractor = FeatureExtractor(self.model.midibert, PieceTask())
        self.pieces = {name: TaskPieces(sources, task, SPLITS) for name, task in self.tasks.items()}

    def held_out(self, name: str) -> Iterator[Measurement]:
        """Score a task, asked for by name, on the test split."""
        task, measure = self.tasks[name], "this model on the test split"
        pieces = self.pieces[name].held_out()
        if task.labelled_by == "genre":
            yield from self._score_genres(task, pieces, measure)
            return
        if "bare" in task.takes:
            pieces = _sample(pieces, 2 * _SAMPLE)
        answers = self._probabilities(task, pieces)
        for subset in subsets(task):
            yield from score_subset(task, subset, answers, measure)
        if "bare" in task.takes:
            hidden = Subset("instruments and velocities hidden", lambda _: True)
            yield from score_subset(task, hidden, self._probabilities(task, pieces, "bare"), measure)
        if task.labelled_by == "mood":
            yield from self._score_bands(task, _BANDS._replace(headline="balanced_accuracy"), answers, measure)
            clips = self._probabilities(task, [piece for piece in pieces if piece.corpus not in LAKH], "written")
            yield from _score_axes(task, clips, "EMOPIA's test clips, quantised, with one velocity")

    def strangers(self, name: str) -> Iterator[Measurement]:
        """Score a task of people as it answers unasked: how many strangers get a name, and how many keep theirs."""
        if self.tasks[name].labelled_by != "person":
            return
        strangers = _sample(self.pieces[name].unseen_strangers(), _BY_STRANGER, lambda piece: piece.group)
        for measure, pieces, counts in (
            ("unseen strangers' pieces that get a name", strangers, lambda _, label: label not in (None, OTHER)),
            ("test pieces that keep their name", self.pieces[name].held_out(), lambda own, label: label in own),
        ):
            answers = (self.pipeline(piece.read().notes).get(name, [{"label": None}]) for piece in pieces)
            hits = [counts(piece.labels, answer[0]["label"]) for piece, answer in zip(pieces, answers, strict=True)]
            if hits:
                metrics = {"share": mean_by_group(np.array(hits, float), [piece.group for piece in pieces])}
                yield Measurement(name, "grouped", measure, len(hits), "share", metrics)

    def mixed_library(self) -> Iterator[Measurement]:
        """Score all unasked answers whose truth is known, on Lakh's test split and a sample of each other corpus's."""
        tasks = {name: task for name, task in self.tasks.items() if not task.on_request}
        labelled = {name: {_key(p): p for p in self.pieces[name].all if p.row["split"] == "test"} for name in tasks}
        everything = {key: piece for pieces in reversed(labelled.values()) for key, piece in pieces.items()}
        library = [piece for piece in everything.values() if piece.corpus in LAKH]
        library += _sample((piece for piece in everything.values() if piece.corpus not in LAKH), _SAMPLE)
        rows = []
        for piece in library:
            answer = self.pipeline(piece.read().notes)
            for name in tasks.keys() & answer.keys():
                if (known := labelled[name].get(_key(piece))) or tasks[name].knows_strangers:
                    best = answer[name][0]
                    rows.append(
                        (name, best["score"], best["label"] in (known.labels if known else [OTHER]), piece.group)
                    )
        names, scores, right, groups = map(np.array, zip(*rows, strict=True))
        sure, by_task = scores >= _SURE, {name: names == name for name in tasks if name in names}
        errors = {name: calibration_error(scores[own], right[own]) for name, own in by_task.items()}
        measure = f"{len(rows):,} unasked answers on a mixed library"
        metrics = {"ece": {"value": calibration_error(scores, right)}}
        yield Measurement("all", "grouped", measure, len(library), "ece", metrics, beside=errors)
        accuracies = {name: round(right[own & sure].mean(), 4) for name, own in by_task.items() if any(own & sure)}
        measure = f"the {sure.sum():,} of them with a score of {_SURE} or more"
        metrics = {"accuracy": mean_by_group(right[sure].astype(float), groups[sure])}
        yield Measurement("all", "grouped", measure, len(library), "accuracy", metrics, beside=accuracies)

    def _probabilities(
        self, task: PieceTask, pieces: Sequence[LabelledPiece], augmentation: str = "whole"
    ) -> list[tuple[LabelledPiece, Floats]]:
        def in_order(answer: dict[str, Any]) -> Floats:
            scores = {row["label"]: row["score"] for row in answer[task.name]}
            return np.array([scores[label] for label in task.labels])

        notes = (augmented(piece.read(), augmentation, whole=True) for piece in pieces)
        return [
            (piece, in_order(self.pipeline(own, tasks=task.name))) for piece, own in zip(pieces, notes, strict=True)
        ]

    def _score_genres(self, task: PieceTask, pieces: Sequence[LabelledPiece], measure: str) -> Iterator[Measurement]:
        songs = [piece for piece in pieces if piece.corpus in LAKH]
        yield from self._score_bands(
            task, _BANDS._replace(headline="accuracy"), self._probabilities(task, songs), measure
        )
        reduced = Subset("some of those songs reduced to one piano", lambda _: True, "accuracy")
        yield from score_subset(task, reduced, self._probabilities(task, _sample(songs, _SAMPLE), "restyled"), measure)
        pianos = self._probabilities(task, _sample([piece for piece in pieces if piece.corpus in _PIANOS], _SAMPLE))
        yield from score_subset(task, Subset("pop and classical piano", lambda _: True, "accuracy"), pianos, measure)

    def _score_bands(
        self, task: PieceTask, subset: Subset, answers: Sequence[tuple[LabelledPiece, Floats]], measure: str
    ) -> Iterator[Measurement]:
        """Score Lakh's songs, beside a head that has nothing from the encoder."""
        answers = [(piece, row) for piece, row in answers if subset.holds(piece)]
        for result in score_subset(task, subset, answers, measure):
            pieces, rows = zip(*answers, strict=True)
            plain = replace(task, weights={**task.weights, "trunk": 0, "analysis": 0})
            extractor = FeatureExtractor(self.model.midibert, plain)
            encoded = extractor.encode_for_training(self.pieces[task.name].fitted())
            head = fit_head(encoded, plain, feature_sections(self.model.midibert))
            others = head_probabilities(head, plain, extractor.encode((piece.read().notes, None) for piece in pieces))
            [baseline] = score_subset(task, subset, list(zip(pieces, others, strict=True)), measure)
            # A song counts towards the area of each of its labels.
            truth = np.array([[label in piece.labels for label in task.labels] for piece in pieces])
            present = truth.any(0) & ~truth.all(0)
            area = {"value": round(float(roc_auc_score(truth[:, present], np.array(rows)[:, present])), 4)}
            beside = result.beside | {"hand-crafted features alone": baseline.metrics[subset.headline]["value"]}
            yield replace(result, metrics=result.metrics | {"roc_auc": area}, beside=beside)


def _key(piece: LabelledPiece) -> tuple[str, str]:
    return piece.corpus, piece.row["file_name"]


def _sample(
    pieces: Iterable[LabelledPiece], most: int, kind: Callable[[LabelledPiece], str] = lambda piece: piece.corpus
) -> list[LabelledPiece]:
    """Keep the first few of each kind."""
    counts, kept = Counter[str](), []
    for piece in pieces:
        counts[kind(piece)] += 1
        if counts[kind(piece)] <= most:
            kept.append(piece)
    return kept


def _score_axes(
    task: PieceTask, answers: Sequence[tuple[LabelledPiece, Floats]], measure: str
) -> Iterator[Measurement]:
    """Score predictions of the four quadrants of emotion as valence and as arousal."""
    quadrants = Predictions(task.labels)
    for piece, row in answers:
        quadrants.add(row, task.labels.index(piece.labels[0]), piece.group)
    for name, axis in _AXES.items() if answers else ():
        yield quadrants.merged(axis.labels, axis.by_quadrant).score(name, "grouped", measure, "balanced_accuracy")

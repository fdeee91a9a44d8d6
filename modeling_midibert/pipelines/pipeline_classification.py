"""The `midi-classification` pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tokenization.notes import DRUMS, Notes

from ..blocks.losses import is_single_label, output_scores
from ..heads.passages import PASSAGE
from .pipeline_base import MidiPipeline, PassThrough
from .task_inputs import reason_to_skip, task_input

OUTLIER = "the piece is similar to none of the {} labels that this task knows"
RESERVED_KEYS = ("file", "error", "plot", "skipped", "doubts", "timeline", "instruments")  # keys that are no task
_OUTLIER_CONFIDENCE = 0.3  # The rest of the probability is spread evenly.
_CONTEXT = 2  # passages to each side, in a timeline
_MOST_INSTRUMENTS = 16

Ranking = list[dict[str, Any]]


@dataclass(frozen=True)
class _Passages:
    """The encoder's passage features for some notes."""

    passages: Tensor  # (1, passages, features)
    counts: Tensor  # (1, passages)
    bounds: list[float]  # when each passage begins, and the last one ends


class _EncodedPiece:
    """A piece that is encoded at most twice: as it is, and reduced to one piano."""

    def __init__(self, notes: Notes, pipeline: MidiClassificationPipeline) -> None:
        self.notes, self.model, self.tokenizer = notes, pipeline.model, pipeline.tokenizer
        self.encoded: dict[bool, _Passages] = {}

    def encode(self, name: str) -> _Passages:
        """Run the encoder for a task. A piano piece is the same input to all tasks, so it takes a single pass."""
        task = self.model.tasks[name]
        reduced = task.as_piano and bool(self.notes.instrument.any())
        if reduced not in self.encoded:
            notes = task_input(self.notes, task)
            passages, counts = self.model.midibert.passages(
                self.tokenizer.encode(notes, return_tensors="pt").to(self.model.device)
            )
            bounds = np.append(np.sort(notes.onset)[::PASSAGE], notes.end.max()).round(3).tolist()
            self.encoded[reduced] = _Passages(passages[:, : len(bounds) - 1], counts[:, : len(bounds) - 1], bounds)
        return self.encoded[reduced]

    def bounds(self, name: str) -> list[float]:
        """Return when each passage begins, and the last one ends."""
        return self.encode(name).bounds

    def classify(self, name: str, timeline: bool = False) -> tuple[Tensor, Tensor]:
        """Return the probabilities, (answers, labels), and which answers are for outliers."""
        head, encoded = self.model.heads[list(self.model.tasks).index(name)], self.encode(name)
        passages, counts = encoded.passages, encoded.counts
        if timeline:
            passages = F.pad(passages[0], (0, 0, _CONTEXT, _CONTEXT)).unfold(0, 2 * _CONTEXT + 1, 1).transpose(1, 2)
            counts = F.pad(counts[0], (_CONTEXT, _CONTEXT)).unfold(0, 2 * _CONTEXT + 1, 1)
        pooled = head.pool(passages, counts)
        if not is_single_label(self.model.config):
            return output_scores(self.model.config, head.vote(pooled).mean(1)), torch.zeros(
                len(pooled), dtype=torch.bool
            )
        return class_probabilities(head, pooled)


class _WindowedPiece:
    """The same, for the papers' models, which have one task and an answer for each window."""

    def __init__(self, notes: Notes, pipeline: MidiClassificationPipeline) -> None:
        model, tokens = pipeline.model, pipeline.tokenizer(notes, return_tensors="pt", return_note_index=True)
        self.config = model.config
        index = tokens.pop("note_index")[0].numpy()
        [self.logits], [self.shares] = model.window_logits(**tokens.to(model.device))
        starts = notes.onset[index[index >= 0]]
        first = np.flatnonzero(index >= 0).searchsorted(np.arange(0, len(index), model.config.window))
        self.times = np.append(starts.take(first, mode="clip"), notes.end.max()).round(3).tolist()

    def bounds(self, name: str) -> list[float]:
        """Return when each window begins, and the last one ends."""
        return list(self.times)

    def classify(self, name: str, timeline: bool = False) -> tuple[Tensor, Tensor]:
        """Return the probabilities, (answers, labels). None is for an outlier."""
        logits = self.logits if timeline else (self.shares @ self.logits)[None]
        return output_scores(self.config, logits), torch.zeros(len(logits), dtype=torch.bool)


def class_probabilities(head: Any, pooled: Tensor) -> tuple[Tensor, Tensor]:
    """Return a head's probabilities, and which pieces are outliers of their likeliest class. Theirs are smoothed."""
    probabilities = head.vote(pooled).mean(1).float().softmax(-1)
    outlier = (head.distances(pooled) > head.class_reach).gather(1, probabilities.argmax(1, keepdim=True))[:, 0]
    smoothed = _OUTLIER_CONFIDENCE * probabilities + (1 - _OUTLIER_CONFIDENCE) / probabilities.shape[1]
    return torch.where(outlier[:, None], smoothed, probabilities), outlier


class MidiClassificationPipeline(MidiPipeline):
    """Classifies whole pieces. Each gives a dictionary: by task, the labels with their scores, best first.

    With no `tasks`, those that do not apply are left out, and `"skipped"` says why. A task that is named always
    answers, and `"doubts"` says why it may not apply. `timeline=True` and `by_instrument=True` add more.
    """

    def _sanitize_parameters(
        self,
        tasks: str | Sequence[str] | None = None,
        timeline: bool | None = None,
        by_instrument: bool | None = None,
        **others: Any,
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        tasks = [tasks] if isinstance(tasks, str) else tasks
        self.check_tasks(tasks or ())
        given = {"tasks": tasks, "timeline": timeline, "by_instrument": by_instrument}
        return {}, {name: value for name, value in given.items() if value is not None}, {}

    def check_tasks(self, tasks: Sequence[str]) -> None:
        """Refuse the name of a task that the model does not have."""
        if unknown := [name for name in tasks if name not in self.model.tasks]:
            raise ValueError(f"this model has no task {unknown[0]}; choose from {', '.join(self.model.tasks)}")

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        """Read a piece. What the model is given of it depends on the tasks."""
        return {"notes": PassThrough(self.tokenizer.read(input_))}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        if isinstance(batch := input_tensors["notes"], list):
            return {"answer": [PassThrough(self._answer(notes.value, **parameters)) for notes in batch]}
        return {"answer": PassThrough(self._answer(batch.value, **parameters))}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> dict[str, Any]:
        """Hand the answer over."""
        return dict(model_outputs["answer"].value)

    def _answer(
        self, notes: Notes, tasks: Sequence[str] = (), timeline: bool = False, by_instrument: bool = False
    ) -> dict[str, Any]:
        piece = self._encode(notes)
        rankings: dict[str, Ranking] = {}
        skipped, doubts = {}, {}
        # A model for one task is asked for that task, and the genre is the first answer to any piece.
        named = {*tasks} or ({*self.model.tasks} if len(self.model.tasks) == 1 else {"genre"})
        for name in sorted(dict.fromkeys(tasks or self.model.tasks), key=lambda name: name != "genre"):
            doubt = reason_to_skip(notes, self.model.tasks[name]) or self._wrong_genre(piece, name)
            if name in named or not doubt:
                [probabilities], [outlier] = piece.classify(name)
                doubt = doubt or (OUTLIER.format(len(probabilities)) if outlier else None)
            if doubt and name not in named:
                skipped[name] = doubt
                continue
            rankings[name] = self._rank(name, probabilities)
            if doubt:
                doubts[name] = doubt
        answer: dict[str, Any] = {**rankings, "skipped": skipped, "doubts": doubts}
        if timeline:
            answer["timeline"] = {name: self._timeline(piece, name) for name in rankings}
        if by_instrument:
            answer["instruments"] = self._by_instrument(notes, rankings)
        return answer

    def _encode(self, notes: Notes) -> _EncodedPiece | _WindowedPiece:
        return (_EncodedPiece if self.tokenizer.scheme == "note" else _WindowedPiece)(notes, self)

    def _wrong_genre(self, piece: _EncodedPiece | _WindowedPiece, name: str) -> str | None:
        genres = self.model.tasks[name].genres
        if not genres or "genre" not in self.model.tasks:
            return None
        [probabilities], [outlier] = piece.classify("genre")
        if outlier:
            return f"the piece is similar to none of the {len(probabilities)} genres that the model knows"
        genre = self.model.tasks["genre"].labels[probabilities.argmax()]
        return None if genre in genres else f"the genre is {genre}, not {' or '.join(genres)}"

    def _rank(self, name: str, probabilities: Tensor) -> Ranking:
        scored = sorted(
            zip(self.model.tasks[name].labels, probabilities.tolist(), strict=True), key=lambda pair: -pair[1]
        )
        return [{"label": label, "score": round(score, 4)} for label, score in scored]

    def _timeline(self, piece: _EncodedPiece | _WindowedPiece, name: str) -> list[dict[str, Any]]:
        bounds = piece.bounds(name)
        return [
            {"start": start, "end": end, "labels": self._rank(name, probabilities)}
            for start, end, probabilities in zip(
                bounds, bounds[1:], piece.classify(name, timeline=True)[0], strict=False
            )
        ]

    def _by_instrument(self, notes: Notes, rankings: dict[str, Ranking]) -> dict[str, list[dict[str, Any]]]:
        """Score each task's answer on each of the busiest instruments alone, and on the piece without it."""
        if self.tokenizer.scheme.startswith(("cp", "remi")):  # These tokens have no drums.
            notes = notes[notes.instrument != DRUMS]
        programs, counts = np.unique(notes.instrument, return_counts=True)
        found: dict[str, list[dict[str, Any]]] = {name: [] for name in rankings}
        for index in np.argsort(-counts, kind="stable")[:_MOST_INSTRUMENTS]:
            playing = notes.instrument == programs[index]
            alone, without = self._encode(notes[playing]), None if playing.all() else self._encode(notes[~playing])
            about = {"program": None if programs[index] == DRUMS else int(programs[index]), "notes": int(counts[index])}
            for name, ranking in rankings.items():
                column = self.model.tasks[name].labels.index(ranking[0]["label"])
                scores = [piece and round(float(piece.classify(name)[0][0, column]), 4) for piece in (alone, without)]
                found[name].append(about | dict(zip(("alone", "without"), scores, strict=True)))
        return {name: sorted(rows, key=lambda row: -row["alone"]) for name, rows in found.items()}

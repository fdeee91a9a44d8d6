"""What the pipelines share."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import Pipeline

from tokenization.midi.finding import find_inputs
from tokenization.notes import Floats, Ints, Notes

from ..blocks.losses import output_scores
from ..blocks.parallel import parallel_chunks, parallel_map

Record = dict[str, Any]


@dataclass(frozen=True)
class PassThrough[Value]:
    """Carries a value from `preprocess` to `postprocess`. Batching leaves an object of an unknown class untouched."""

    value: Value


@dataclass(frozen=True)
class TokenizedNotes:
    """A piece's notes, and which of them the tokens stand for."""

    notes: Notes
    rows: Ints  # of `notes`, for each token that is a note
    is_note: NDArray[np.bool_]  # for each token; REMI has others too


class MidiPipeline(Pipeline):
    """Takes a piece: a path, bytes, a `symusic.Score`, or a dataset's row with a column `midi`.

    A folder, a list, a dataset or any other collection of pieces gives a list of answers, and an iterator gives an
    iterator. A folder's files come in sorted order, those of its subfolders last.
    """

    _load_tokenizer: Any = True
    _load_processor: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False
    model: Any
    tokenizer: Any
    parallel_pieces = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Once glibc has freed a block this large, it keeps the smaller ones and stops mapping each tensor anew.
        torch.empty(31 << 20, dtype=torch.uint8, device="cpu")

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Answer for one piece or several."""
        answer: Any = partial(super().__call__, **kwargs)
        if (pieces := _several(inputs)) is None:
            return answer(_unwrap(inputs), *args)
        answers: Iterator[Any]
        if (kwargs.get("batch_size") or self._batch_size or 1) > 1:
            answers = answer(_unwrap(piece) for piece in pieces)
        elif self.parallel_pieces:
            answers = (future.result() for future in parallel_map(lambda piece: answer(_unwrap(piece)), pieces))
        else:
            answers = (answer(_unwrap(piece)) for piece in pieces)
        self.call_count = 0  # The base class would advise a dataset after ten calls on a GPU.
        return iter(answers) if isinstance(inputs, Iterator) else list(answers)

    def run_single(self, *args: Any, **kwargs: Any) -> Any:
        """Answer for one piece. The papers' models have operations that are large enough to share among cores."""
        is_small = self.device.type == "cpu" and self.model.config.model_type != "midibert-paper"
        with parallel_chunks() if is_small else nullcontext():
            return super().run_single(*args, **kwargs)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {}, {}


def _several(inputs: Any) -> Iterable[Any] | None:
    """Return the pieces of a folder or a collection, or None for a single piece."""
    if isinstance(inputs, str | os.PathLike) and os.path.isdir(inputs):
        files = find_inputs([os.fspath(inputs)])
        if broken := next((file for file in files if file.problem), None):
            raise ValueError(f"{broken.path}: {broken.problem}")
        return [file.path for file in files]
    if isinstance(inputs, torch.utils.data.Dataset) and not isinstance(inputs, Iterable):
        return (inputs[index] for index in range(len(inputs)))  # type: ignore[arg-type]
    single = isinstance(inputs, str | bytes | bytearray | memoryview | Mapping) or not isinstance(inputs, Iterable)
    return None if single else inputs


def _unwrap(piece: Any) -> Any:
    return piece["midi"] if isinstance(piece, Mapping) and "midi" in piece else piece


class NotePipeline(MidiPipeline):
    """A pipeline on a token classifier. Of a multi-task model it uses the head that `note_task` names."""

    note_task = ""

    @property
    def labels(self) -> list[str]:
        """The labels, in the order of `probabilities`."""
        tasks = self.model.config.token_tasks()
        return list(tasks[self.note_task].labels if self.note_task in tasks else self.model.config.label_names())

    def probabilities(self, piece: Any) -> Floats:
        """Return the probability of each label for each note of `tokenizer.read(piece)`."""
        return self._probabilities(self.forward(self.preprocess(piece)))[1]

    def _tokenize(self, notes: Notes, model_notes: Notes, rows: Ints) -> dict[str, Any]:
        """Tokenize `model_notes`, which stand for `rows` of `notes`."""
        tokens = self.tokenizer(model_notes, return_tensors="pt", return_note_index=True)
        index = tokens.pop("note_index")[0].numpy()
        return {**tokens, "piece": PassThrough(TokenizedNotes(notes, rows[index[index >= 0]], index >= 0))}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        inputs = {name: tensor for name, tensor in input_tensors.items() if isinstance(tensor, torch.Tensor)}
        return {**input_tensors, "logits": self.model(**inputs).logits}

    def _logits(self, model_outputs: Any) -> tuple[TokenizedNotes, dict[str, torch.Tensor]]:
        """Return the piece and, by task, the logits of its notes' tokens. A single task is named `note_task`."""
        piece, tasks = model_outputs["piece"].value, self.model.config.token_tasks()
        logits = model_outputs["logits"][model_outputs["attention_mask"].bool()].float()
        logits = logits if piece.is_note.all() else logits[torch.from_numpy(piece.is_note)]
        sizes = {name: len(task.labels) for name, task in tasks.items()} or {self.note_task: logits.shape[-1]}
        return piece, dict(zip(sizes, logits.split([*sizes.values()], -1), strict=True))

    def _probabilities(self, model_outputs: Any) -> tuple[Notes, Floats]:
        """Return the notes, and each one's probabilities. A note that the model was not given has zeros."""
        piece, logits = self._logits(model_outputs)
        probabilities = np.zeros((len(piece.notes), len(self.labels)))
        probabilities[piece.rows] = output_scores(self.model.config, logits[self.note_task]).numpy()
        return piece.notes, probabilities

    def _records(self, notes: Notes, **answers: NDArray[Any]) -> list[Record]:
        """Return a record for every note, in order of start and pitch."""
        start, end, order = notes.onset.round(6), notes.end.round(6), notes.listing()
        fields = {"track": notes.track, "start": start, "end": end, "pitch": notes.pitch, "velocity": notes.velocity}
        columns = {name: column[order].tolist() for name, column in (fields | answers).items()}
        return [dict(zip(columns, row, strict=False)) for row in zip(*columns.values(), strict=True)]

    def _labelled_records(self, notes: Notes, probabilities: Floats, chosen: Ints, labels: list[str]) -> list[Record]:
        scores = probabilities[np.arange(len(chosen)), chosen].round(4)
        return self._records(notes, label=np.array(labels, dtype=object)[chosen], score=scores)

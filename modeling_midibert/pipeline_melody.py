"""The `midi-melody` pipeline."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import Pipeline

from .views import DRUMS

PARTS = ("melody", "countermelody", "accompaniment")
_SHORTEST_TUNE = 24  # notes


class MidiMelodyPipeline(Pipeline):
    """Labels every note of a path, bytes or `symusic.Score` as melody, countermelody or accompaniment.

    A piece gives a list of notes in order of start and pitch, each with `track`, `start` and `end` (seconds),
    `pitch`, `velocity`, `label` and `score`. A list of pieces gives a list of such lists.
    """

    _load_tokenizer: Any = True
    _load_processor: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False
    tokenizer: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        columns = {label: index for index, label in (self.model.config.id2label or {}).items()}
        if set(columns) != set(PARTS):
            raise ValueError(f"this is not a melody model: its labels are not {', '.join(PARTS)}")
        self._columns = [int(columns[part]) for part in PARTS]

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Label one piece or several."""
        inputs = list(inputs) if isinstance(inputs, tuple) else inputs
        return [] if isinstance(inputs, list) and not inputs else super().__call__(inputs, *args, **kwargs)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {}, {}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        """Read a piece. Drums always accompany, so the model is spared them."""
        notes = self.tokenizer.read(input_)
        heard = np.flatnonzero(notes.instrument != DRUMS)
        heard = heard if len(heard) else np.arange(1)
        tokens = self.tokenizer(notes[heard], return_tensors="pt", return_note_index=True)
        rows = heard[tokens.pop("note_index")[0].numpy()]
        return {**tokens, "piece": _Piece(notes, rows)}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        logits = self.model(input_tensors["input_ids"], input_tensors["attention_mask"]).logits
        return {**input_tensors, "logits": logits}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> list[dict[str, Any]]:
        """Turn the logits into one record per note."""
        notes, rows = model_outputs["piece"].notes, model_outputs["piece"].rows
        logits = model_outputs["logits"][model_outputs["attention_mask"].bool()]
        chances = np.empty((len(notes), len(PARTS)))
        chances[rows] = logits.float().softmax(-1)[:, self._columns].numpy()
        chances[notes.instrument == DRUMS] = 0, 0, 1
        parts = _choose_parts(chances)
        scores = chances[np.arange(len(parts)), parts].round(4)

        start, end = notes.onset.round(6), notes.end.round(6)
        order = np.lexsort((notes.track, notes.velocity, end, notes.pitch, start))
        columns = (notes.track, start, end, notes.pitch, notes.velocity, parts, scores)
        return [
            {
                "track": track,
                "start": start,
                "end": end,
                "pitch": pitch,
                "velocity": velocity,
                "label": PARTS[part],
                "score": score,
            }
            for track, start, end, pitch, velocity, part, score in zip(
                *(c[order].tolist() for c in columns), strict=True
            )
        ]


def _choose_parts(chances: NDArray[np.float64]) -> NDArray[np.int64]:
    """Take each note's likeliest part. In a piece with no clear tune, its most tuneful notes are the melody."""
    melody = chances[:, 0]
    rank = min(_SHORTEST_TUNE, int(np.count_nonzero(melody)) // 10 + 1)
    return np.where(melody > np.partition(melody, -rank)[-rank] / 2, 0, chances.argmax(1))


class _Piece:
    """The notes, and the row of each token among them. Batching leaves an object of its own class untouched."""

    def __init__(self, notes: Any, rows: Any) -> None:
        self.notes, self.rows = notes, rows

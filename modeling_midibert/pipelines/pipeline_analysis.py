"""The `midi-analysis` pipeline."""

from dataclasses import replace
from typing import Any

import numpy as np

from tokenization.notes import DRUMS

from ..analysis.beat_tracking import BEAT_TASKS, track_beats
from ..analysis.harmony_decoding import HARMONY_TASKS, decode_harmony
from .pipeline_base import NotePipeline, PassThrough


class MidiAnalysisPipeline(NotePipeline):
    """Finds a piece's keys, chords, beats and bars, from one pass of a multi-task encoder.

    A piece gives a dictionary. `key`, `bpm` (quarter notes) and `metre` are the prevailing ones, or None if there is
    no clear key or pulse. `keys` and `chords` are spans with `start`, `end` and `label`, `beats` and `downbeats` are
    lists of seconds, and `file_bars` tells whether these are the file's own.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not {*BEAT_TASKS, *HARMONY_TASKS} <= self.model.config.token_tasks().keys():
            raise ValueError("this is not an analysis model: it has no heads for chords, keys and beats")

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        """Read a piece, with its tempo map. The model is not shown the file's bar lines, which it is to check."""
        notes, timeline = self.tokenizer.read_timed(input_)
        without_bars = replace(notes, metre=np.zeros_like(notes.metre))
        return self._tokenize(notes, without_bars, np.arange(len(notes))) | {"timeline": PassThrough(timeline)}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> dict[str, Any]:
        """Decode the notes' probabilities into spans and times."""
        piece, logits = self._logits(model_outputs)
        order = np.argsort(piece.notes.onset[piece.rows], kind="stable")
        notes = piece.notes[piece.rows[order]]
        scores = {task: logits[task].log_softmax(-1).numpy()[order] for task in (*BEAT_TASKS, *HARMONY_TASKS)}
        rhythm = track_beats(notes, scores, model_outputs["timeline"].value)
        pitched = notes.instrument != DRUMS
        harmony = decode_harmony(notes[pitched], {task: scores[task][pitched] for task in HARMONY_TASKS}, rhythm.beats)
        return {
            "key": harmony.key,
            "bpm": rhythm.bpm,
            "metre": rhythm.metre,
            "keys": harmony.keys,
            "chords": harmony.chords,
            "beats": rhythm.beats.round(4).tolist(),
            "downbeats": rhythm.beats[rhythm.is_downbeat].round(4).tolist(),
            "file_bars": rhythm.file_bars,
        }

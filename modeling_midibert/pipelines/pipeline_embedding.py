"""The `midi-embedding` pipeline."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from tokenization.notes import Ints
from tokenization.schemes.note_scheme import decode_notes

from ..configuration_midibert import PieceTask
from ..heads.pooler import VERDICTS, VERSION_PROBABILITY
from ..heads.song_ngrams import note_analysis
from .pipeline_base import MidiPipeline, PassThrough
from .task_inputs import task_input

_BLOCK_SIZE = 1024  # pieces compared at once


class MidiEmbeddingPipeline(MidiPipeline):
    """Gives a piece one vector of length 1, so that the dot product of two is their similarity.

    With `per_note=True` it gives the encoder's hidden state for every note, in the order of `tokenizer.read(piece)`.
    A model with no trained pooler gives the direction of the notes' average.
    """

    def _sanitize_parameters(
        self, per_note: bool | None = None, **others: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        given = {} if per_note is None else {"per_note": per_note}
        return given, {}, given

    def preprocess(self, input_: Any, per_note: Any = False, **parameters: Any) -> dict[str, Any]:
        """Read a piece."""
        notes = self.tokenizer.read(input_)
        model_notes = notes if per_note or self.tokenizer.scheme != "note" else task_input(notes, PieceTask())
        tokens = self.tokenizer(model_notes, return_tensors="pt", return_note_index=True)
        order = tokens.pop("note_index")[0]
        tokens.pop("part_ids", None)  # The pooler was trained with each instrument as one part.
        return {**tokens, "piece": PassThrough((notes, order))}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        return {**input_tensors, **self.model(input_tensors["input_ids"], input_tensors["attention_mask"])}

    @torch.no_grad()
    def postprocess(self, model_outputs: Any, per_note: Any = False, **parameters: Any) -> NDArray[np.float32]:
        """Return the notes' vectors, or join the piece's sound and its tune."""
        (notes, order), note_mask = model_outputs["piece"].value, model_outputs["attention_mask"].bool()
        hidden, analysis = model_outputs["last_hidden_state"][note_mask].float(), None
        if per_note:
            vectors = hidden.new_zeros(len(notes), hidden.shape[1])  # for the drums too, which some schemes leave out
            vectors[order[order >= 0]] = hidden[order >= 0]
            return vectors.numpy()
        if self.model.pooler is None:
            return F.normalize(hidden.mean(0), dim=0).numpy()
        if self.model.pooler.analyses:
            notes = decode_notes(model_outputs["input_ids"][note_mask].numpy())
            hidden, pitch = hidden.to(self.model.device, self.model.dtype), torch.from_numpy(notes.pitch)
            analysis = note_analysis(self.model.note_logits(hidden, pitch.to(self.model.device)))
        return self.model.pooler.join(model_outputs["pooler_output"][0], notes, analysis).numpy()

    def compare(self, query: ArrayLike, vectors: ArrayLike, count: int | None = None) -> list[dict[str, Any]]:
        """Rank `vectors` by their similarity to the vector `query`, and return the first `count`.

        Each match has its `index`, its `score`, the probability that it is the `same_song`, and a `verdict`: "copy",
        "version", "sounds alike" or "different". The last two are None if the model is not calibrated.
        """
        queries, vectors = torch.tensor(np.asarray(query)).float()[None], torch.from_numpy(np.asarray(vectors))
        scores = torch.cat([block.float() @ queries[0] for block in vectors.split(_BLOCK_SIZE)])
        best = scores.argsort(descending=True, stable=True)[:count]
        matches = [
            {"index": index, "score": min(round(score, 3), 1.0), "same_song": None, "verdict": None}
            for index, score in zip(best.tolist(), scores[best].tolist(), strict=True)
        ]
        if self._is_calibrated:
            _, [same_song], [verdicts] = self.model.pooler.compare(queries, vectors[best].float(), len(vectors))
            for match, probability, verdict in zip(matches, same_song.tolist(), verdicts.tolist(), strict=True):
                match |= {"same_song": round(probability, 3), "verdict": VERDICTS[verdict]}
        return matches

    def group_versions(self, vectors: Tensor, groups: Ints) -> Ints:
        """Return a number for each piece's song: its `groups`, merged where two pieces are probably one song."""
        if not self._is_calibrated:
            return groups
        songs, starts = groups.copy(), range(0, len(vectors), _BLOCK_SIZE)
        for start, other in combinations_with_replacement(starts, 2):
            blocks = (vectors[at : at + _BLOCK_SIZE].float() for at in (start, other))
            linked = self.model.pooler.compare(*blocks, len(vectors)).same_song >= VERSION_PROBABILITY
            for first, second in linked.nonzero().tolist():
                if (kept := songs[start + first]) != (merged := songs[other + second]):
                    songs[songs == merged] = kept
        return songs

    @property
    def _is_calibrated(self) -> bool:
        return self.model.pooler is not None and self.model.pooler.analyses

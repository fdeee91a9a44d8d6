"""Run the frozen encoder once over each labelled piece and its augmentations, so that heads train in seconds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm

from hub_cards.cache import ArrayCache, Float16Array
from modeling_midibert.configuration_midibert import PieceTask
from modeling_midibert.heads.passages import FIXED, passage_features
from modeling_midibert.modeling_midibert import MidiBertModel
from modeling_midibert.pipelines.task_inputs import task_input
from tokenization.notes import Notes
from tokenization.schemes.note_scheme import encode_notes

from ..data import augment
from .labelled_pieces import LabelledPiece
from .piece_augmentations import augmented

_EXCERPT_PASSAGE = 256  # notes
_VALIDATION_FACTOR = 2  # Validation pieces calibrate a head, so more of them is encoded.
_BLOCK, _BATCH_NOTES = 64, 4096  # pieces that are sorted by length, and notes that are encoded at once

EncoderInput = tuple[Notes, int | None]  # a piece, and the most notes of it that the encoder reads


@dataclass(frozen=True)
class EncodedPiece:
    """A labelled piece after the encoder."""

    labels: tuple[int, ...]
    group: str
    fold: int
    features: Float16Array  # (augmentations, features), each the mean of its passages
    corpus: str = ""
    validates: bool = False


class FeatureExtractor:
    """Encodes pieces as the input of one task, and caches the features on disk."""

    def __init__(self, trunk: MidiBertModel, task: PieceTask) -> None:
        self.model, self.task = trunk.eval(), task
        encoder = nn.ModuleList(module for name, module in trunk.named_children() if name != "pooler")
        self.learned, self.hand_crafted = ArrayCache("halves", encoder), ArrayCache("histograms", nn.Identity())

    def halves(self, inputs: Sequence[EncoderInput]) -> Float16Array:
        """Return the mean features of each half of each piece, (pieces, 2, features)."""
        whole = [task_input(notes, self.task) for notes, _ in inputs]
        excerpts = [_spread_excerpt(notes, most) for notes, (_, most) in zip(whole, inputs, strict=True)]
        features = np.stack(self._cached(self.learned, self.model.passages, excerpts))
        if cut := [at for at, notes in enumerate(whole) if len(notes) > len(excerpts[at])]:
            features[cut, :, :FIXED] = self._cached(self.hand_crafted, self._histograms, [whole[at] for at in cut])
        return features

    def encode(self, inputs: Iterable[EncoderInput]) -> Float16Array:
        """Return the mean of each piece's passage features, (pieces, features)."""
        return np.concatenate([self.halves(block).mean(1) for block in batched(inputs, _BLOCK, strict=False)])

    def encode_for_training(self, pieces: Sequence[LabelledPiece], show_progress: bool = True) -> list[EncodedPiece]:
        """Encode pieces under the task's augmentations."""
        labels = [self.label_indices(piece) for piece in pieces]
        bar = tqdm(pieces, f"Encoding for {self.task.name}", leave=False, disable=None if show_progress else True)
        rows = self.encode(taken for piece in bar for taken in self._takes(piece))
        features = np.split(rows, np.cumsum([len(self.task.takes) if piece.augmented else 1 for piece in pieces]))
        return [
            EncodedPiece(indices, piece.group, piece.fold, own, piece.corpus, piece.row["split"] == "validation")
            for piece, indices, own in zip(pieces, labels, features, strict=False)
        ]

    def label_indices(self, piece: LabelledPiece) -> tuple[int, ...]:
        """Return the places of a piece's labels among the task's."""
        if unknown := set(piece.labels) - set(self.task.labels):
            name = piece.row["file_name"]
            raise ValueError(f"{name} has the label {unknown.pop()}, which the task {self.task.name} does not")
        return tuple(map(self.task.labels.index, piece.labels))

    def notes_to_encode(self, piece: LabelledPiece) -> int | None:
        """Return how much of a piece the encoder reads in training."""
        factor = _VALIDATION_FACTOR if piece.row["split"] == "validation" else 1
        return self.task.encoded_notes and self.task.encoded_notes * factor

    def _takes(self, labelled: LabelledPiece) -> Iterator[EncoderInput]:
        piece, names = labelled.read(), self.task.takes[: None if labelled.augmented else 1]
        for at, name in enumerate(names):
            most = self.task.encoded_notes if at else self.notes_to_encode(labelled)
            yield augmented(piece, name, names[:at].count(name)), most

    def _histograms(self, input_ids: Tensor) -> tuple[Tensor, Tensor]:
        *_, output = self.model.prepare(input_ids)
        return passage_features(output.notes, output.neighbour_bins, (), {})

    @torch.no_grad()
    def _cached(
        self, cache: ArrayCache, describe: Callable[[Tensor], tuple[Tensor, Tensor]], pieces: Sequence[Notes]
    ) -> list[Float16Array]:
        """Return each piece's halves. Those that the cache lacks are described in batches of similar length."""
        ids = [np.ascontiguousarray(encode_notes(notes)[0], np.int16) for notes in pieces]
        found = {at: row for at, own in enumerate(ids) if (row := cache.get(own.tobytes())) is not None}
        missing = sorted(set(range(len(ids))) - found.keys(), key=lambda at: -len(ids[at]))
        while missing:
            size = max(_BATCH_NOTES // len(ids[missing[0]]), 1)
            batch, missing = missing[:size], missing[size:]
            padded = pad_sequence([torch.from_numpy(ids[at]) for at in batch], batch_first=True)
            passages, counts = describe(padded.long().to(self.model.device))
            half = counts.sum(1, keepdim=True) / 2
            in_first = (half - counts.cumsum(1) + counts).clamp(min=0).minimum(counts)
            halves = torch.stack([in_first, counts - in_first], 1) @ passages / half[..., None]
            for at, features in zip(batch, halves.half().cpu().numpy(), strict=True):
                cache.put(ids[at].tobytes(), features)
                found[at] = features
        return [found[at].reshape(2, -1) for at in range(len(ids))]


def _spread_excerpt(notes: Notes, size: int | None) -> Notes:
    """Join evenly spaced passages into about `size` notes."""
    if not size or len(notes) <= max(size, _EXCERPT_PASSAGE):
        return notes
    passages = max(size // _EXCERPT_PASSAGE, 1)
    starts = ((np.arange(passages) + 0.5) * len(notes) / passages - _EXCERPT_PASSAGE / 2).astype(np.int64)
    rows = np.argsort(notes.onset, kind="stable")[(starts[:, None] + np.arange(_EXCERPT_PASSAGE)).ravel()]
    return augment.close_gaps(notes[rows], _EXCERPT_PASSAGE)

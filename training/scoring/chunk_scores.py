"""The protocol of Angioni et al.: five folds over shuffled chunks, so that one song lies on both sides."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from hub_cards.results import Measurement
from modeling_midibert.configuration_midibert import PieceTask
from modeling_midibert.modeling_midibert import MidiBertForSequenceClassification

from ..data.metadata import SPLITS
from ..data.sources import Sources
from ..data.splitting import FOLDS
from ..probes.feature_extractor import EncodedPiece, FeatureExtractor
from ..probes.labelled_pieces import TaskPieces
from ..probes.linear_probe import fit_head
from ..probes.pooling import feature_sections
from .piece_scores import cut_windows, head_probabilities
from .predictions import Predictions


class _Protocol(NamedTuple):
    corpora: dict[str, str]
    most_chunks: int
    published: float  # macro F1


PROTOCOLS = {
    "family": _Protocol({name: name for name in ("nes", "rock", "classical")}, 3000, 0.92),
    "composer": _Protocol({"classical": ""}, 2630, 0.84),
    "rock-artist": _Protocol({"rock": ""}, 7000, 0.93),
    "game-genre": _Protocol({"nes": ""}, 13_473, 0.70),
}
_CHUNK = 128  # notes


def score_chunks(model: MidiBertForSequenceClassification, name: str, sources: Sources) -> Iterator[Measurement]:
    """Score throw-away heads on chunks that are each encoded without their context."""
    protocol = PROTOCOLS[name]
    task = PieceTask(corpora=protocol.corpora, as_piano=model.tasks[name].as_piano, covers_all=True, shortest=_CHUNK)
    # Whole groups are sampled, which leaves each chunk as many others of its song as the corpus has.
    pieces = sorted(TaskPieces(sources, task, SPLITS).all, key=lambda piece: zlib.crc32(piece.group.encode()))
    owners = [piece for piece in pieces for _ in range(piece.size // _CHUNK)][: protocol.most_chunks]
    task = replace(task, labels=sorted({piece.labels[0] for piece in owners}))
    chunks = ((chunk, None) for piece in pieces for chunk in cut_windows(piece.read().notes, _CHUNK, _CHUNK))
    features = FeatureExtractor(model.midibert, task).encode(islice(chunks, len(owners)))

    predictions, labels = Predictions(task.labels), np.array([task.labels.index(piece.labels[0]) for piece in owners])
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(labels, labels):
        encoded = [EncodedPiece((int(labels[at]),), str(at), 0, features[at, None]) for at in train]
        head = fit_head(encoded, task, feature_sections(model.midibert))
        for at, row in zip(test, head_probabilities(head, task, features[test]), strict=True):
            predictions.add(row, labels[at], owners[at].group)
    measure = f"{FOLDS} folds over shuffled chunks of {_CHUNK} notes" + ", three classes" * (name == "family")
    yield predictions.score(name, "paper", measure, "macro_f1", beside={"Angioni et al.": protocol.published})

"""Measure an embedding by retrieval of other arrangements, and the detection of duplicates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from torch import Tensor

from hub_cards.results import Measurement
from modeling_midibert.configuration_midibert import PieceTask
from modeling_midibert.heads.pooler import VERDICTS
from modeling_midibert.pipelines.pipeline_embedding import MidiEmbeddingPipeline
from tokenization.matching.fingerprint import melody_fingerprint
from tokenization.matching.versions import link_versions, notes_digest, phrase_hashes
from tokenization.notes import Floats, Notes

from ..data import augment
from ..data.corpora import Corpus, Piece
from ..data.sources import Sources
from ..metrics import mean_by_group
from ..probes.feature_extractor import FeatureExtractor
from ..probes.labelled_pieces import TaskPieces
from ..probes.similarity import embed_sound
from ..tasks.piece_targets import GENRES
from .piece_scores import LAKH
from .predictions import Predictions

CANDIDATES = 50
_BASELINE = "the fingerprint alone"
_SAME_ARRANGEMENT = 0.7  # the share of long phrases that two files of one arrangement have in common
_TRANSPOSITIONS, _STRETCHES = (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6), (0.8, 0.9, 1.1, 1.25)


def score_similarity(pipeline: MidiEmbeddingPipeline, sources: Sources, split: str) -> Iterator[Measurement]:
    """Yield how often another arrangement of a song ranks first among `CANDIDATES`. A group must be one song."""
    rng = np.random.default_rng(0)
    for name in ["rock"] if "rock" in sources else sources:
        pieces = list(Corpus(sources[name], [split]))
        if not (positives := _other_arrangements(pieces)):
            continue
        groups = np.array([piece.group for piece in pieces])
        vectors = np.array([pipeline(piece.notes) for piece in pieces])
        transposed = (augment.transpose(pieces[query].notes, rng.choice(_TRANSPOSITIONS)) for query in positives)
        moved = [augment.stretch(notes, rng.choice(_STRETCHES)) for notes in transposed]
        baseline = _fingerprints([*(piece.notes for piece in pieces), *moved], len(pieces))
        conditions = {
            "as it is": (vectors[[*positives]], baseline[[*positives]]),
            "in another key and tempo": (np.array([pipeline(notes) for notes in moved]), baseline[len(pieces) :]),
        }
        for condition, (queries, plain_queries) in conditions.items():
            firsts = _firsts(queries @ vectors.T, positives, groups)
            plain = _firsts(plain_queries @ baseline[: len(pieces)].T, positives, groups).mean()
            metrics, beside = (
                {"first": mean_by_group(firsts, groups[[*positives]])},
                {_BASELINE: round(float(plain), 4)},
            )
            measure = f"{name} {split}, one other arrangement among {CANDIDATES}, the query {condition}"
            yield Measurement("similarity", "grouped", measure, len(firsts), "first", metrics, beside=beside)
        yield from _score_pairs(pipeline, pieces, torch.from_numpy(vectors), f"{name} {split}, every pair of files")
    if (pooler := pipeline.model.pooler) is not None and pooler.analyses and sources.keys() >= {*LAKH}:
        yield _score_sounds_alike(pipeline, sources, split)


def _firsts(scores: Floats, positives: dict[int, list[int]], groups: NDArray[np.str_]) -> Floats:
    rows = zip(positives.items(), scores, strict=True)
    return np.array([top_1_probability(row[own], row[groups != groups[query]]) for (query, own), row in rows])


def _fingerprints(pieces: Sequence[Notes], library: int) -> Floats:
    """Return melody fingerprints, which need no model, standardised over the first `library` of them."""
    vectors = normalize([melody_fingerprint(notes) for notes in pieces])
    return np.asarray(normalize((vectors - vectors[:library].mean(0)) / (vectors[:library].std(0) + 1e-3)))


def top_1_probability(positives: Floats, negatives: Floats) -> float:
    """Return the probability that a random positive score beats `CANDIDATES - 1` random negative ones."""
    drawn = np.arange(min(CANDIDATES - 1, len(negatives)))
    beaten = np.sort(negatives).searchsorted(positives)[:, None]
    return float(((beaten - drawn).clip(0) / (len(negatives) - drawn)).prod(1).mean())


def _other_arrangements(pieces: Sequence[Piece]) -> dict[int, list[int]]:
    """Return, for each piece that has any, the pieces of its group that are not near copies of it."""
    groups = np.array([piece.group for piece in pieces])
    phrases = [set(phrase_hashes(piece.notes)) for piece in pieces]

    def differ(a: int, b: int) -> bool:
        return a != b and len(phrases[a] & phrases[b]) < _SAME_ARRANGEMENT * min(len(phrases[a]), len(phrases[b]))

    others = ([b for b in np.flatnonzero(groups == group).tolist() if differ(a, b)] for a, group in enumerate(groups))
    return {index: found for index, found in enumerate(others) if found}


def _score_pairs(
    pipeline: MidiEmbeddingPipeline, pieces: Sequence[Piece], vectors: Tensor, measure: str
) -> Iterator[Measurement]:
    """Score the groups of `--duplicates`, and the verdicts of a search."""
    groups = np.array([piece.group for piece in pieces])

    def score(task: str, same_song: Floats) -> Measurement:
        predictions = Predictions(["two songs", "one song"])
        for at in range(1, len(pieces)):
            predictions.add(np.c_[1 - same_song[at, :at], same_song[at, :at]], groups[:at] == groups[at], groups[at])
        return predictions.score(task, "grouped", measure, "one song")

    linked = link_versions([phrase_hashes(p.notes) for p in pieces], [notes_digest(p.notes) for p in pieces])
    ours, plain = (
        score("duplicates", 1.0 * (songs[:, None] == songs))
        for songs in (pipeline.group_versions(vectors, linked), linked)
    )
    yield replace(ours, beside={"shared phrases alone": plain.metrics["f1"]["value"]})
    if (pooler := pipeline.model.pooler) is not None and pooler.analyses:
        yield score("version", pooler.compare(vectors, vectors, len(vectors)).same_song.double().numpy())


@torch.no_grad()
def _score_sounds_alike(pipeline: MidiEmbeddingPipeline, sources: Sources, split: str) -> Measurement:
    """Return how often two songs by different artists that are said to sound alike have a genre in common."""
    task, pooler = PieceTask(GENRES, corpora=dict.fromkeys(LAKH, ""), labelled_by="genre"), pipeline.model.pooler
    pieces = TaskPieces(sources, task, [split]).all
    features = FeatureExtractor(pipeline.model, task).encode((piece.read().notes, None) for piece in pieces)
    sounds = embed_sound(pooler, torch.tensor(features, device=pipeline.model.device))
    genres, artists = np.array([np.isin(GENRES, p.labels) for p in pieces]), np.array([p.group for p in pieces])
    in_common, apart = genres @ genres.T, np.triu(artists[:, None] != artists)
    alike = apart & (sounds @ sounds.T >= pooler.alike_cosine).cpu().numpy()
    measure = f"Lakh {split}: of such pairs by two artists, those with a model-labelled genre in common"
    metrics = {"share": mean_by_group(1.0 * in_common[alike], artists[alike.nonzero()[0]])}
    beside = {"of all pairs": round(in_common[apart].mean(), 4)}
    return Measurement(VERDICTS[1], "grouped", measure, len(pieces), "share", metrics, beside=beside)

"""Fit the pooler that embeds a piece on a frozen encoder, and calibrate its verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

from hub_cards.cache import ArrayCache, Float16Array
from modeling_midibert.configuration_midibert import MidiBertConfig, PieceTask
from modeling_midibert.heads.pooler import Pooler, song_evidence
from modeling_midibert.heads.song_ngrams import IDF_BUCKETS, Counts, idf_bucket, note_analysis, song_ngrams, song_vector
from modeling_midibert.modeling_midibert import MidiBertModel
from modeling_midibert.pipelines.task_inputs import task_input
from tokenization.notes import Ints, Notes
from tokenization.schemes.note_scheme import decode_notes, encode_notes
from tokenization.vocabulary import FIRST_VALUE

from ..data.draws import draw_by_weight
from ..data.sources import Sources
from ..engine.distributed import main_processes_first
from ..engine.loop import train
from ..engine.recipe import Schedule
from ..task import Task
from .feature_extractor import FeatureExtractor
from .labelled_pieces import FITTED_SPLITS, LabelledPiece, TaskPieces
from .pooling import feature_sections, standardise

_TEMPERATURE = 0.1
_PAIRS_PER_PROCESS = 128
_ALIKE_QUANTILE, _ALIKE_SAMPLE = 0.97, 2000  # of the pairs of different songs, among so many pieces
_OPENING = 1536  # notes that are analysed of a piece outside the corpora of versions


class _Tune(NamedTuple):
    song: tuple[str, str]
    fold: int
    notes: Notes
    kinds: list[Counts]


class PairsTask(Task):
    """An example is a positive pair: two halves of one song, from two of its versions where it has several."""

    def __init__(self, songs: Sequence[Float16Array]) -> None:
        self.songs = songs  # each (halves, features)
        self.totals = np.sqrt([len(halves) for halves in songs]).cumsum()

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Draw a song by the square root of its number of versions, and two of its halves."""
        song = draw_by_weight(self.totals, rng)
        return {"halves": self.songs[song][rng.permutation(len(self.songs[song]))[:2]], "labels": song}

    def collate(self, examples: list[dict[str, Any]]) -> Mapping[str, Any]:
        """Stack the examples."""
        return torch.utils.data.default_collate(examples)


class ContrastiveModel(nn.Module):
    """A pooler under the InfoNCE loss, with the batch's other songs as negatives."""

    def __init__(self, pooler: Pooler) -> None:
        super().__init__()
        self.pooler = pooler

    @staticmethod
    def count_targets(labels: Tensor) -> Tensor:
        """Return how many terms the loss averages."""
        return torch.tensor(len(labels))

    def forward(self, halves: Tensor, labels: Tensor) -> SequenceClassifierOutput:
        """Score `halves`, (pairs, 2, features). `labels` numbers the songs."""
        first, second = embed_sound(self.pooler, halves.flatten(0, 1)).unflatten(0, (-1, 2)).unbind(1)
        logits, positive = first @ second.T / _TEMPERATURE, (labels[:, None] == labels).float()
        return SequenceClassifierOutput(F.cross_entropy(logits, positive / positive.sum(1, keepdim=True)), logits)


def embed_sound(pooler: Pooler, means: Tensor) -> Tensor:
    """Return the sound's embedding for pieces whose passages have these means, (pieces, features)."""
    return pooler(means.float()[:, None], torch.ones(len(means), 1, device=means.device))


def train_pooler(
    trunk: MidiBertModel,
    sources: Sources,
    accelerator: Accelerator,
    corpora: Sequence[str],
    versions: Sequence[str],
    most_pieces: int | Mapping[str, int] | None = None,
    most_tunes: int = 50,
    encoded_notes: int | None = None,
    size: int = 128,
    steps: int = 300,
) -> MidiBertModel:
    """Return a copy of `trunk` with a pooler. In the corpora `versions`, which are used whole, a group is one song.

    Of each other corpus, `most_pieces` train the sound's embedding, and `most_tunes` of those count the n-grams.
    """
    model = MidiBertModel(MidiBertConfig.from_dict(trunk.config.to_dict() | {"embedding_size": size}))
    if (pooler := model.pooler) is None or not pooler.analyses:
        raise ValueError("this needs a size above 0, and to start from a multi-task model such as encoder")
    model.load_state_dict(trunk.state_dict(), strict=False)
    trunk.to(accelerator.device)
    songs, tunes = defaultdict(list), list[_Tune]()
    with main_processes_first(accelerator):
        for name in (*versions, *corpora):
            limit = None if name in versions else most_pieces
            task = PieceTask(corpora={name: name}, most_pieces=limit, encoded_notes=encoded_notes)
            extractor, pieces = FeatureExtractor(trunk, task), TaskPieces(sources, task).fitted(FITTED_SPLITS)
            trained = [piece for piece in pieces if piece.row["split"] == "train"]
            for block in batched(trained, _PAIRS_PER_PROCESS, strict=False):
                halves = extractor.halves([(piece.read().notes, encoded_notes) for piece in block])
                for piece, own in zip(block, halves, strict=True):
                    songs[name, piece.group if name in versions else piece.row["file_name"]].append(own)
            one_each = [*{piece.group: piece for piece in reversed(pieces)}.values()][-most_tunes:]
            tunes += _read_tunes(trunk, pieces, None) if name in versions else _read_tunes(trunk, one_each, _OPENING)

    _fit_sound(pooler, [np.vstack(halves) for halves in songs.values()], model, steps, accelerator)
    pooler.idf.copy_(torch.from_numpy(_inverse_frequencies(tunes)))
    pooler.song_odds.copy_(torch.tensor(_fit_song_odds(tunes)))
    return model.cpu().eval()


def _fit_sound(
    pooler: Pooler, songs: Sequence[Float16Array], model: MidiBertModel, steps: int, accelerator: Accelerator
) -> None:
    standardise(pooler.pool, np.vstack(songs), feature_sections(model), {})
    pooler.pool.requires_grad_(False)
    batch = _PAIRS_PER_PROCESS * accelerator.num_processes
    # Examples are rows of arrays in memory: a worker process would take longer to start than they take to make.
    schedule = Schedule(
        steps=steps,
        batch_size=batch,
        micro_batch_size=batch,
        learning_rate=1e-3,
        weight_decay=0.1,
        warmup_steps=10,
        decay_share=0.9,
        gpu_workers=0,
    )
    train(ContrastiveModel(pooler), PairsTask(songs), schedule, None, accelerator)
    sample = np.random.default_rng(0).permutation(len(songs))[:_ALIKE_SAMPLE].tolist()
    with torch.no_grad():
        sounds = embed_sound(pooler.cpu().eval(), torch.tensor(np.stack([songs[at][:2].mean(0) for at in sample])))
    pooler.alike_cosine.copy_(
        (sounds @ sounds.T)[*torch.triu_indices(len(sample), len(sample), 1)].quantile(_ALIKE_QUANTILE)
    )


@torch.no_grad()
def _read_tunes(trunk: MidiBertModel, pieces: Sequence[LabelledPiece], most_notes: int | None) -> Iterator[_Tune]:
    cache, pitch_field = ArrayCache("analyses", trunk), trunk.config.field_names.index("pitch")
    for piece in pieces:
        ids = np.ascontiguousarray(encode_notes(task_input(piece.read().notes, PieceTask()))[0][:most_notes], np.int16)
        notes = decode_notes(ids.astype(np.int64))
        if (analysis := cache.get(ids.tobytes())) is None:
            tokens = torch.from_numpy(ids).long().to(trunk.device)
            pitch = tokens[:, pitch_field] - FIRST_VALUE
            analysis = note_analysis(trunk.note_logits(trunk(tokens[None]).last_hidden_state[0], pitch))
            cache.put(ids.tobytes(), analysis)
        yield _Tune((piece.corpus, piece.group), piece.fold, notes, song_ngrams(notes, analysis.reshape(len(ids), -1)))


def _inverse_frequencies(tunes: Sequence[_Tune]) -> NDArray[np.float32]:
    """Return each bucket's inverse document frequency, with a song as a document."""
    songs = defaultdict[tuple[str, str], list[Ints]](list)
    for tune in tunes:
        songs[tune.song] += [kind.hashes for kind in tune.kinds]
    each = [np.unique(np.concatenate(own)) for own in songs.values()]
    hashes, counts = np.unique(np.concatenate([np.zeros(0, np.int64), *each]), return_counts=True)
    # A bucket stands for its commonest n-gram. The many that only one song has would fill every bucket.
    frequency = np.ones(IDF_BUCKETS)
    np.maximum.at(frequency, idf_bucket(hashes), counts)
    return np.log((len(songs) + 1) / frequency).astype(np.float32)


def _fit_song_odds(tunes: Sequence[_Tune]) -> tuple[float, float]:
    """Fit Platt scaling to the pairs within each fold and corpus, weighted by frequencies in the other folds."""
    cosines, same = [], []
    for fold in {tune.fold for tune in tunes}:
        idf, held_out = _inverse_frequencies([t for t in tunes if t.fold != fold]), [t for t in tunes if t.fold == fold]
        vectors = np.stack([song_vector(tune.notes, tune.kinds, idf) for tune in held_out])
        songs, (first, second) = np.array([tune.song for tune in held_out]), np.triu_indices(len(held_out), 1)
        within = songs[first, 0] == songs[second, 0]
        cosines.append((vectors @ vectors.T)[first, second][within])
        same.append((songs[first, 1] == songs[second, 1])[within])
    # One made-up pair at each end keeps the fit defined on any data.
    evidence = song_evidence(torch.tensor(np.concatenate([*cosines, [0, 1]])))[:, None]
    is_same = np.concatenate([*same, [False, True]])
    fit = LogisticRegression().fit(evidence.numpy(), is_same)
    return float(fit.coef_[0, 0]), float(fit.intercept_[0] - np.log(is_same.mean() / (1 - is_same.mean())))

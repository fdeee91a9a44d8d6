"""The head that embeds a piece, and judges how two embeddings are related."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from tokenization.matching.fingerprint import FINGERPRINT_SIZE, melody_fingerprint
from tokenization.notes import Notes

from .piece_head import DROPOUT, PassagePool
from .song_ngrams import IDF_BUCKETS, song_ngrams, song_vector

VERDICTS = ("different", "sounds alike", "version", "copy")
VERSION_PROBABILITY = 0.5  # from which two pieces count as one song
_SOUND_SHARE, _SOUND_SHARE_BY_FINGERPRINT = 0.1, 0.2  # of the similarity of two pieces; their tunes decide the rest
_COPY = 0.999  # This allows for vectors that were stored in fp16.
_EXPECTED_VERSIONS, _HIGHEST_PRIOR = 2, 0.03  # of a piece in a library, and of any one file being among them
_LEAST_COSINE = 0.01


class Comparison(NamedTuple):
    """Every tensor is (queries, pieces)."""

    score: Tensor  # cosine similarity
    same_song: Tensor  # a probability
    verdict: Tensor  # an index into VERDICTS


class Pooler(nn.Module):
    """A piece's vector has a contrastive embedding of its sound, and then the n-grams of its tune.

    On an encoder that `analyses` melody, chords and key, those are `song_ngrams`, and similarities are calibrated.
    On any other they are the `melody_fingerprint`.
    """

    def __init__(self, features: int, size: int, analyses: bool) -> None:
        super().__init__()
        self.analyses = analyses
        self.pool = PassagePool(features)
        self.dropout = nn.Dropout(DROPOUT)
        self.out = nn.Linear(features, size)
        if analyses:
            self.idf = nn.Buffer(torch.ones(IDF_BUCKETS))
            # The log likelihood ratio of one song against two is linear in `song_evidence`: its slope and intercept.
            self.song_odds = nn.Buffer(torch.ones(2))
            self.alike_cosine = nn.Buffer(torch.ones(()))
        else:  # These whiten the fingerprint, because phrases that most pieces have make no two of them alike.
            self.tune_centre = nn.Buffer(torch.zeros(FINGERPRINT_SIZE))
            self.tune_gain = nn.Buffer(torch.ones(FINGERPRINT_SIZE))

    def forward(self, passages: Tensor, notes: Tensor) -> Tensor:
        """Return the sound's embedding, (batch, size), of length 1."""
        return F.normalize(self.out(self.dropout(self.pool(passages, notes))).float(), dim=-1)

    def join(self, sound: Tensor, notes: Notes, analysis: NDArray[np.float16] | None) -> Tensor:
        """Return a piece's vector, of length 1, given its `sound` from this module and any `note_analysis`."""
        if analysis is not None:
            tune = torch.tensor(
                song_vector(notes, song_ngrams(notes, analysis), self.idf.float().cpu().numpy())
            ).float()
        else:
            fingerprint = F.normalize(torch.tensor(melody_fingerprint(notes)).float(), dim=0)
            tune = F.normalize((fingerprint - self.tune_centre.cpu()) * self.tune_gain.cpu() * fingerprint.any(), dim=0)
        share = _SOUND_SHARE if self.analyses else _SOUND_SHARE_BY_FINGERPRINT
        return F.normalize(torch.cat([sound * share**0.5, tune * (1 - share) ** 0.5]), dim=0)

    def compare(self, queries: Tensor, vectors: Tensor, library_size: int) -> Comparison:
        """Compare vectors from `join`. The larger the library, the more it takes for a piece to be a version."""
        size, (slope, intercept) = self.out.out_features, self.song_odds.tolist()
        sound, tune = queries[:, :size] @ vectors[:, :size].T, queries[:, size:] @ vectors[:, size:].T
        prior = min(_EXPECTED_VERSIONS / library_size, _HIGHEST_PRIOR)
        odds = slope * song_evidence(tune / (1 - _SOUND_SHARE)) + intercept + math.log(prior / (1 - prior))
        is_copy = sound + tune >= _COPY
        same_song = odds.sigmoid().masked_fill(is_copy, 1)
        verdict = (sound / _SOUND_SHARE >= float(self.alike_cosine)).long()
        verdict = verdict.masked_fill(same_song >= VERSION_PROBABILITY, VERDICTS.index("version"))
        return Comparison(sound + tune, same_song, verdict.masked_fill(is_copy, VERDICTS.index("copy")))


def song_evidence(cosines: Tensor) -> Tensor:
    """Return the logarithms of two tunes' cosines, whose tail among different songs is long."""
    return cosines.clamp(min=_LEAST_COSINE).log()

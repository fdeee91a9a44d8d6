"""What stays the same between arrangements of a song: n-grams of its lines, its melody and its chords.

They are counted in the piece's own key and in ratios of durations, so neither key nor tempo changes them.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tokenization.matching.fingerprint import hash_ngrams, ngrams
from tokenization.notes import CHORD_SPREAD, DRUMS, Floats, Ints, Notes

from ..analysis.analysis_labels import BEAT_PERIODS, QUALITIES
from .analysis_histograms import MELODY

SONG_SIZE, IDF_BUCKETS = 8192, 1 << 17
# Each kind of n-gram's share of the similarity of two songs.
SHARES = {
    "lines": 0.17,
    "short phrases": 0.13,
    "phrases": 0.27,
    "melody": 0.08,
    "melody on chords": 0.1,
    "chords": 0.25,
}
_MINOR = tuple("b3" in tones for tones in QUALITIES.values())
_MELODY_PROBABILITY = 0.3
_ACCOMPANIMENT_WEIGHT = 0.3  # of a line's n-gram, to which its probability of being melody is added
_KEY_REACH = 300  # notes to each side
_SHORTEST_CHORD = 0.7  # beats
# Each kind also has a few n-grams that only a copy shares, so that two short pieces are not alike by chance.
_OWN_NGRAMS, _OWN_WEIGHT = 8, 4.0


class Counts(NamedTuple):
    """The distinct n-grams of one kind."""

    hashes: Ints
    weights: Floats  # the logarithms of their counts


def note_analysis(logits: Mapping[str, Tensor]) -> NDArray[np.float16]:
    """Return (notes, 4): the probability of melody, the triad, the tonic of the relative major, and the beat period."""
    chords = logits["chord"].float().softmax(-1).unflatten(-1, (-1, 12))
    minor = torch.tensor(_MINOR, device=chords.device)
    triad = torch.cat([chords[:, ~minor].sum(1), chords[:, minor].sum(1)], -1).argmax(-1)
    keys = logits["key"].float().softmax(-1)
    tonic = (keys[:, :12] + keys[:, 12:].roll(3, -1)).argmax(-1)
    columns = logits["part"].float().softmax(-1)[:, MELODY], triad, tonic, logits["beat_period"].argmax(-1)
    return torch.stack([column.half() for column in columns], -1).cpu().numpy()


def song_ngrams(notes: Notes, analysis: NDArray[np.float16]) -> list[Counts]:
    """Return the n-grams of each kind in `SHARES`, given notes in order of onset and their `note_analysis`."""
    pitched = notes.instrument != DRUMS
    notes, melody = notes[pitched], analysis[pitched, 0].astype(np.float64)
    triad, tonic, period = analysis[pitched, 1:].astype(np.int64).T
    place = np.arange(len(notes))
    tonic = _commonest(tonic, 12, (place - _KEY_REACH).clip(0), (place + _KEY_REACH).clip(max=len(notes)))

    def steps(rows: Ints, length: int) -> Ints:
        return ngrams((np.diff(notes.pitch[rows]) + 6) % 12, length - 1)

    def phrases(rows: Ints, length: int) -> Ints:
        return np.hstack([steps(rows, length), ngrams(_duration_ratios(notes.onset[rows], 1.2, 2), length - 2)])

    def weights(rows: Ints, length: int) -> Floats:
        return melody[ngrams(rows, length)].mean(1) + _ACCOMPANIMENT_WEIGHT

    lines = _top_lines(notes, place)
    moving = _without_repeats(notes, lines)
    tune = _without_repeats(notes, _top_lines(notes, place[melody > _MELODY_PROBABILITY]))
    over_root = ngrams((notes.pitch[tune] - triad[tune]) % 12, 3)[:, [0, -1]]
    beat = float(np.median(BEAT_PERIODS[period])) if len(notes) else 1.0
    kinds = [
        (steps(lines, 5), weights(lines, 5)),
        (phrases(moving, 4), weights(moving, 4)),
        (phrases(moving, 5), weights(moving, 5)),
        (ngrams((notes.pitch[tune] - tonic[tune]) % 12, 4), None),
        (np.hstack([steps(tune, 3), over_root]), None),
        (_progressions(notes.onset, triad, beat), None),
    ]
    return [_count(np.insert(rows, 0, kind, 1), weight) for kind, (rows, weight) in enumerate(kinds)]


def song_vector(notes: Notes, kinds: list[Counts], idf: NDArray[np.float32]) -> Floats:
    """Return a vector of `SONG_SIZE` and length 1: the n-grams under TF-IDF weights, feature-hashed."""
    content = np.stack([notes.pitch, notes.instrument, notes.velocity, np.rint(100 * (notes.onset - notes.onset[0]))])
    own = np.random.default_rng(zlib.crc32(content.astype(np.int64).tobytes()))
    vector = np.zeros(SONG_SIZE)
    for (hashes, weights), share in zip(kinds, SHARES.values(), strict=True):
        values = np.append(weights * idf[idf_bucket(hashes)], np.full(_OWN_NGRAMS, _OWN_WEIGHT))
        keys = np.append(hashes, own.integers(-(2**62), 2**62, _OWN_NGRAMS))
        vector += np.bincount(keys % SONG_SIZE, values * np.sign(keys) * share**0.5 / np.linalg.norm(values), SONG_SIZE)
    return vector / np.linalg.norm(vector)


def idf_bucket(hashes: Ints) -> Ints:
    """Return where the n-grams' inverse document frequencies are kept."""
    return hashes // SONG_SIZE % IDF_BUCKETS


def _count(rows: Ints, weights: Floats | None) -> Counts:
    hashes, index = np.unique(hash_ngrams(rows), return_inverse=True)
    return Counts(hashes, np.log1p(np.bincount(index, weights, len(hashes))))


def _top_lines(notes: Notes, rows: Ints) -> Ints:
    """Return the highest note of each chord among `rows`, for one instrument after another."""
    rows = rows[np.argsort(notes.instrument[rows], kind="stable")]
    first = np.abs(np.diff(notes.onset[rows], prepend=-np.inf)) > CHORD_SPREAD + 1e-5
    return rows[np.lexsort((-notes.pitch[rows], first.cumsum()))][first]


def _without_repeats(notes: Notes, line: Ints) -> Ints:
    return line[np.diff(notes.pitch[line] % 12, prepend=-1) != 0]


def _duration_ratios(onsets: Floats, octaves: float, most: int) -> Ints:
    """Tell whether each gap is about as long as the last, shorter or longer, in up to `most` steps of `octaves`."""
    return np.rint(np.diff(np.log2(np.abs(np.diff(onsets)) + 1e-3)) / octaves).clip(-most, most).astype(np.int64)


def _commonest(labels: Ints, size: int, starts: Ints, stops: Ints) -> Ints:
    totals = np.pad(np.eye(size, dtype=np.int32)[labels].cumsum(0, np.int32), ((1, 0), (0, 0)))
    return np.asarray((totals[stops] - totals[starts]).argmax(1))


def _progressions(onset: Floats, triad: Ints, beat: float) -> Ints:
    """Return every four chords in a row: their roots counted from the first, their modes and their harmonic rhythm."""
    triad = _commonest(
        triad, 24, onset.searchsorted(onset - beat / 10), onset.searchsorted(onset + _SHORTEST_CHORD * beat)
    )
    changes = np.flatnonzero(np.diff(triad, prepend=-1))
    changes = changes[np.diff(onset[changes], append=np.inf) > _SHORTEST_CHORD * beat]
    changes = changes[np.diff(triad[changes], prepend=-1) != 0]
    chords = ngrams(triad[changes], 4)
    return np.hstack([(chords - chords[:, :1]) % 12, chords // 12, ngrams(_duration_ratios(onset[changes], 1, 1), 2)])

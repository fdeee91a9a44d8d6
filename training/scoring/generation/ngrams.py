"""The baseline for the generator's loss: an adaptive n-gram model, which learns from the piece as it goes."""

import numpy as np

from tokenization.matching.fingerprint import hash_ngrams, ngrams
from tokenization.notes import Floats, Ints

_CONTEXT_LENGTHS = (0, 1, 2, 3, 5, 10, 20)  # symbols, of which a note has five
_VOCABULARY = 258
_DISCOUNT = 0.85


def ngram_loss(fields: Ints) -> float:
    """Return the nats per note of a piece, (notes, fields), with interpolated absolute discounting."""
    symbols, field = fields.ravel(), np.tile(np.arange(fields.shape[1]), len(fields))
    probabilities = np.full(len(symbols), 1 / _VOCABULARY)
    for length in _CONTEXT_LENGTHS:
        windows = np.column_stack([field, ngrams(np.pad(symbols, (length, 0)), length + 1)])
        context, ones = hash_ngrams(windows[:, :-1]), np.ones(len(symbols))
        count, total = _earlier_sums(hash_ngrams(windows), ones), _earlier_sums(context, ones)
        backoff = _DISCOUNT * _earlier_sums(context, ones * (count == 0)) * probabilities
        probabilities = np.where(total > 0, ((count - _DISCOUNT).clip(0) + backoff) / total.clip(1), probabilities)
    return float(-np.log(probabilities).sum() / len(fields))


def _earlier_sums(keys: Ints, values: Floats) -> Floats:
    """Return for each position the sum of the values at earlier positions with the same key."""
    order = np.argsort(keys, kind="stable")
    before, sums = np.cumsum(values[order]) - values[order], np.empty_like(values)
    sums[order] = before - before[keys[order].searchsorted(keys[order])]
    return sums

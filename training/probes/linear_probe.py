"""Fit a piece head: a ridge classifier, tuned and calibrated by cross-validation."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from modeling_midibert.configuration_midibert import OTHER, PieceTask
from modeling_midibert.heads.passages import FIXED
from modeling_midibert.heads.piece_head import PieceHead

from .calibration import DEFAULT_SCALE, calibrate, top_label_scale
from .feature_extractor import EncodedPiece
from .pooling import Sections, pool_features, standardise
from .ridge import fit_ridge, predict
from .stranger_bank import bank_pieces

_PENALTIES = (0.15, 0.8, 4)
_DEFAULT_PENALTY = 0.2  # with no folds to choose by
_OUTLIER_QUANTILE = 0.99
_FEWEST_TO_VALIDATE = 200  # pieces


class _Samples(NamedTuple):
    """A row for each augmentation of each piece."""

    features: Tensor  # (rows, features), pooled
    accepted: Tensor  # (rows, labels): which count as right
    label: Tensor  # the main one
    fold: Tensor
    weight: Tensor  # in the regression
    share: Tensor  # of its piece
    validates: Tensor  # whether it is a validation piece as it is

    def rows(self, mask: Tensor) -> _Samples:
        return _Samples(*(column[mask] for column in self))


@torch.no_grad()
def fit_head(pieces: Sequence[EncodedPiece], task: PieceTask, sections: Sections) -> PieceHead:
    """Return a head. It is calibrated if the pieces lie in several folds."""
    head = PieceHead(pieces[0].features.shape[1], len(task.labels)).eval()
    other = task.labels.index(OTHER) if task.knows_strangers else None
    bank = bank_pieces(task.labels.index(OTHER), len(head.pool.gain)) if task.stranger_bank else []
    standardise(head.pool, np.vstack([piece.features for piece in pieces]), sections, task.weights)
    if bank:  # What the user's pieces never have must still count, so the bank sets the hand-crafted features' scale.
        wider = PieceHead(len(head.pool.gain), 1).pool
        standardise(wider, np.vstack([piece.features for piece in (*pieces, *bank)]), sections, task.weights)
        for name in ("gain", "emphasis"):
            head.pool.get_buffer(name)[:FIXED] = wider.get_buffer(name)[:FIXED]
    samples = _make_samples([*pieces, *bank], head, task)
    samples.features[len(samples.label) - len(bank) :, FIXED:] = 0

    if len({piece.fold for piece in pieces}) == 1:
        fit = DEFAULT_SCALE * _regress(samples, [_DEFAULT_PENALTY])[0]
    else:
        groups = len({piece.group for piece in pieces if piece.labels[0] != other})
        fit = _fit_calibrated(samples, task, other, groups)
    head.out.weight.copy_(fit[:, :-1])
    head.out.bias.copy_(fit[:, -1])

    for label, count in Counter(piece.labels[0] for piece in pieces).items():
        in_class = samples.features[samples.label == label]
        head.class_centres[label] = in_class.mean(0)
        if not task.covers_all and label != other:
            radius = head.distances(in_class)[:, label].quantile(_OUTLIER_QUANTILE)
            # The centre is the mean of these very pieces, so a new one lies farther from it.
            head.class_reach[label] = radius * (count + 1) / max(count - 1, 1)
    return head


def _make_samples(pieces: Sequence[EncodedPiece], head: PieceHead, task: PieceTask) -> _Samples:
    repeats = torch.tensor([len(piece.features) for piece in pieces])
    labels = range(len(head.class_centres))

    def by_row(values: Sequence[object]) -> Tensor:
        return torch.tensor(values).repeat_interleave(repeats, 0)

    share = (1 / repeats).repeat_interleave(repeats)
    return _Samples(
        pool_features(head.pool, np.vstack([piece.features for piece in pieces])),
        accepted=by_row([[label in piece.labels for label in labels] for piece in pieces]),
        label=by_row([piece.labels[0] for piece in pieces]),
        fold=by_row([piece.fold for piece in pieces]),
        weight=by_row(_piece_weights(pieces, task)) * share,
        share=share,
        validates=torch.tensor([piece.validates and not at for piece in pieces for at in range(len(piece.features))]),
    )


def _piece_weights(pieces: Sequence[EncodedPiece], task: PieceTask) -> list[float]:
    """Weigh a group by the square root of its size, and a corpus as the task says."""
    sizes = Counter(piece.group for piece in pieces)
    return [sizes[piece.group] ** -0.5 * task.corpus_weights.get(piece.corpus, 1) for piece in pieces]


def _regress(samples: _Samples, penalties: Sequence[float], balance: float = 1) -> Tensor:
    """Regress the accepted labels, with the classes' sizes evened out."""
    weights = samples.weight * samples.label.bincount(samples.weight)[samples.label] ** -balance
    return fit_ridge(samples.features, F.normalize(samples.accepted.float(), p=1), weights, penalties)


def _cross_validate(samples: _Samples, fitted: Tensor, balance: float) -> Tensor:
    """Return the out-of-fold scores of all rows, (penalties, rows, labels), from regressions on the `fitted` ones."""
    scores = torch.zeros(len(_PENALTIES), *samples.accepted.shape)
    for fold in samples.fold.unique():
        if (rest := fitted & ~(held_out := samples.fold == fold)).any():
            scores[:, held_out] = predict(_regress(samples.rows(rest), _PENALTIES, balance), samples.features[held_out])
    return scores


def _fit_calibrated(samples: _Samples, task: PieceTask, other: int | None, groups: int) -> Tensor:
    """Return the output layer, (labels, features + 1).

    One regression tells the known labels apart. With a label for strangers, a second one also learns from those.
    """
    labels = len(task.labels)
    is_known = samples.label != (-1 if other is None else other)
    weights = samples.share * samples.label.bincount(samples.share)[samples.label] ** -task.class_balance
    known = torch.arange(labels) != (-1 if other is None else other)
    among_known = torch.diag(known.float()) - torch.outer(known, known) / known.sum()  # centres their scores

    def tuned(scores: Tensor, rows: Tensor) -> int:
        fits = (calibrate(own[rows, :, None], samples.accepted[rows], weights[rows], groups) for own in scores)
        return int(np.argmin([fit.loss for fit in fits]))

    scores = _cross_validate(samples, is_known, 1) @ among_known
    best = tuned(scores, is_known)
    kinds, fits = [scores[best]], [among_known @ _regress(samples.rows(is_known), [_PENALTIES[best]])[0]]
    if other is not None:
        weights[is_known] *= (1 - task.stranger_prior) / weights[is_known].sum()
        weights[~is_known] *= task.stranger_prior / weights[~is_known].sum()
        width = FIXED if task.stranger_bank else samples.features.shape[1]
        everyone, every_row = samples._replace(features=samples.features[:, :width]), torch.ones_like(is_known)
        scores = _cross_validate(everyone, every_row, 0.5)
        fit = _regress(everyone, [_PENALTIES[best := tuned(scores, every_row)]], 0.5)[0]
        fit = torch.hstack([F.pad(fit[:, :-1], (0, samples.features.shape[1] - width)), fit[:, -1:]])
        for projection in (among_known, torch.diag((~known).float())):
            kinds.append(scores[best] @ projection)
            fits.append(projection @ fit)

    scales, bias, _ = calibrate(stacked := torch.stack(kinds, -1), samples.accepted, weights, groups)
    fit = torch.stack(fits, -1) @ scales
    fit[:, -1] += bias
    # The encoder may have learned the labels of training pieces, so only validation pieces show how sure to be.
    if other is None and samples.validates.sum() >= _FEWEST_TO_VALIDATE:
        fit *= top_label_scale((stacked @ scales + bias)[samples.validates], samples.accepted[samples.validates])
    return fit

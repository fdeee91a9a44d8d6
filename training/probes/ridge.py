"""Ridge regression for several penalties at once, which share one Gram matrix."""

from collections.abc import Sequence

import torch
from torch import Tensor


def fit_ridge(features: Tensor, targets: Tensor, weights: Tensor, penalties: Sequence[float]) -> Tensor:
    """Return (penalties, targets, features + 1): the coefficients, and last the intercept.

    A penalty is relative to the features' total variance, with the weights scaled to a mean of 1.
    """
    shares = weights / weights.sum()
    feature_mean, target_mean, root = shares @ features, shares @ targets, (shares * len(shares)).sqrt()[:, None]
    x, y = (features - feature_mean).mul_(root), (targets - target_mean) * root
    is_dual = len(x) < x.shape[1]  # The smaller of the two Gram matrices gives the same solution.
    gram, right = (x @ x.T, y) if is_dual else (x.T @ x, x.T @ y)
    diagonal, fits = gram.diagonal().clone(), []
    for penalty in penalties:
        gram.diagonal().copy_(diagonal + penalty * (diagonal.sum() / len(x) + 1))
        solution = torch.cholesky_solve(right, torch.linalg.cholesky(gram))
        coefficients = x.T @ solution if is_dual else solution
        fits.append(torch.vstack([coefficients, target_mean - feature_mean @ coefficients]).T)
    return torch.stack(fits)


def predict(fit: Tensor, features: Tensor) -> Tensor:
    """Return (..., rows, targets) for fits of shape (..., targets, features + 1)."""
    return (fit[..., :-1] @ features.T + fit[..., -1:]).mT

"""Turn a probe's out-of-fold scores into calibrated logits."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

DEFAULT_SCALE = 5.0  # the inverse temperature that turns ridge scores into logits
_SMALLEST_FACTOR = 0.02


class Calibration(NamedTuple):
    """Logits are the sum of several kinds of scores, each times its scale, plus a bias."""

    scales: Tensor  # (kinds,)
    bias: Tensor  # (labels,)
    loss: float


def calibrate(scores: Tensor, accepted: Tensor, weights: Tensor, groups: int) -> Calibration:
    """Fit temperature scaling with a bias for each class to `scores`, (rows, labels, kinds), under a Gaussian prior.

    `accepted`, (rows, labels), marks the labels that count as right. scikit-learn's temperature scaling has no bias,
    which classes of uneven size need. The prior keeps the probabilities of a few `groups`, which can agree by chance,
    from becoming sharp.
    """
    factors, bias = torch.ones(scores.shape[2]), torch.zeros(scores.shape[1])

    def loss() -> Tensor:
        log_p = (scores @ factors * DEFAULT_SCALE + bias).log_softmax(-1)
        losses = -log_p.masked_fill(~accepted, -torch.inf).logsumexp(-1)
        return losses @ weights / weights.sum() + (factors.square().sum() + bias.square().sum()) / (2 * groups)

    final = _minimise(loss, factors, bias)
    return Calibration(factors.detach().clamp(min=_SMALLEST_FACTOR) * DEFAULT_SCALE, bias.detach(), final)


def top_label_scale(logits: Tensor, accepted: Tensor) -> Tensor:
    """Return the inverse temperature under which the best label's probability says how often it is right."""
    log_scale, is_right = torch.zeros(()), accepted.gather(1, logits.argmax(1, keepdim=True))[:, 0].float()

    def loss() -> Tensor:
        confidence = (logits * log_scale.exp()).softmax(-1).amax(-1).clamp(max=1 - 1e-6)
        return F.binary_cross_entropy(confidence, is_right) + log_scale**2 / len(logits)

    _minimise(loss, log_scale)
    return log_scale.detach().exp()


@torch.enable_grad()
def _minimise(loss: Callable[[], Tensor], *parameters: Tensor) -> float:
    optimizer = torch.optim.LBFGS([p.requires_grad_() for p in parameters], max_iter=60, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        (total := loss()).backward()
        return total.detach()

    optimizer.step(step)
    return float(step())

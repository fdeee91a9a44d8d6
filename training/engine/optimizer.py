"""Muon for the blocks' matrices and AdamW for the rest, as one optimizer.

`torch.optim.Muon` always orthogonalises in bf16, which is ten times slower than fp32 on a CPU without it.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al., 2024
_MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """AdamW, except that the blocks' matrices move along their orthogonalised momentum. `plain` is AdamW alone."""

    def __init__(self, model: nn.Module, learning_rate: float, weight_decay: float, plain: bool = False) -> None:
        named = dict(model.named_parameters())
        matrices = {name for name, weight in named.items() if ".layers." in f".{name}" and weight.ndim == 2}
        matrices = set() if plain else matrices
        rest = [weight for name, weight in named.items() if name not in matrices]
        groups: list[dict[str, Any]] = [
            {"params": [named[name] for name in sorted(matrices)]},
            {"params": [weight for weight in rest if weight.ndim > 1]},
            {"params": [weight for weight in rest if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        super().__init__(
            groups, lr=learning_rate, betas=(0.9, 0.999 if plain else 0.98), weight_decay=weight_decay, foreach=True
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update the matrices, and drop their gradients so that AdamW skips them."""
        group = self.param_groups[0]
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
                if not self.state[weight]:  # AdamW expects a `step` when loading.
                    self.state[weight].update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        for shape, weights in by_shape.items():  # Small matrices are faster in batches.
            gradients, momenta = [weight.grad for weight in weights], [self.state[w]["momentum"] for w in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            updates = _orthogonalise(torch.stack(gradients).lerp(torch.stack(momenta), _MOMENTUM)).to(weights[0].dtype)
            # This scale gives the update the size of AdamW's, so one learning rate serves both.
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.contiguous().unbind(), alpha=group["lr"] * 0.2 * max(shape) ** 0.5)
            for weight in weights:
                weight.grad = None
        super().step()


def _orthogonalise(matrices: Tensor) -> Tensor:
    tall = matrices.shape[1] > matrices.shape[2]
    result = (matrices.mT if tall else matrices) / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(5):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), result, beta=linear)
    return result.mT if tall else result

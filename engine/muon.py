"""Muon: momentum, with each filter bank's update made nearly orthogonal.

Every direction of a layer then learns at about the same speed, which in short trainings is worth several times the
steps. `torch.optim.Muon` takes only two-dimensional weights, and computes in bf16, which many CPUs emulate.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # an odd polynomial that drives singular values from near 0 to near 1
ITERATIONS = 5


def orthogonalised(matrices: Tensor) -> Tensor:
    """(count, rows, columns), with their singular values moved to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    """For convolution filters. A group's `lr` may be a tensor on the device, as a CUDA graph needs."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            updates, alike = self._directions(weights), defaultdict(list)
            for update in updates:  # filters of one shape share their matrix products
                # The order of a row's values does not matter, so they are taken as they lie in memory.
                rows = update.as_strided((len(update), length := update[0].numel()), (length, 1))
                alike[rows.shape].append(rows)
            for matrices in alike.values():
                moved = orthogonalised(torch.stack(matrices).to(self.dtype)).to(matrices[0].dtype).contiguous()
                torch._foreach_copy_(matrices, moved.unbind())
            torch._foreach_add_(updates, weights, alpha=group["weight_decay"])
            torch._foreach_mul_(updates, group["lr"])
            torch._foreach_sub_(weights, updates)

    def _directions(self, weights: list[Any]) -> list[Tensor]:
        """Nesterov's momentum."""
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients, momenta = [weight.grad for weight in weights], [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return list(torch._foreach_lerp(gradients, momenta, MOMENTUM))

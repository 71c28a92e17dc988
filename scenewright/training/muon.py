"""The Muon optimizer (Jordan et al. 2024): momentum with all singular values set to about 1.

A few singular directions dominate a GAN's gradients, and therefore Adam's updates. Muon weights all
directions equally. torch.optim.Muon rejects convolutions, and uses bf16 even where it is emulated.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.6
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
MIN_MATRIX_DIM = 16


def is_muon_parameter(parameter: Tensor) -> bool:
    """Whether Muon should update `parameter`. Biases, gains and narrow heads use AdamW."""
    return parameter.dim() in (2, 4) and min(len(parameter), parameter[0].numel()) >= MIN_MATRIX_DIM


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Approximate the nearest semi-orthogonal `matrices` (N, H, W) by Newton-Schulz iteration.

    Each step multiplies by a polynomial of the Gram matrix (H, H). Those factors are accumulated
    and applied once, so the iteration's cost is independent of W. It needs fp32.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(
        min=1e-12
    )

    def compute_factor(gram: Tensor) -> Tensor:
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        return factor

    gram = matrices @ matrices.mT
    product = factor = compute_factor(gram)
    for _ in range(NEWTON_SCHULZ_STEPS - 1):
        gram = factor @ gram @ factor
        factor = compute_factor(gram)
        product = factor @ product
    return product @ matrices


class Muon(torch.optim.Optimizer):
    """Updates are scaled to an RMS of about `lr`, like Adam's."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(parameters)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        parameters_by_shape = defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                parameters_by_shape[parameter.shape].append(parameter)
                if not (state := self.state[parameter]):
                    state["momentum"] = torch.zeros_like(parameter)
        for parameters in parameters_by_shape.values():
            self._update_parameters(parameters, group["lr"], group["weight_decay"])

    def _update_parameters(self, parameters: list[Any], lr: float, weight_decay: float) -> None:
        """Update `parameters` of one shape, with as many kernel launches as for one of them."""
        gradients = [parameter.grad for parameter in parameters]
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        directions = torch._foreach_lerp(gradients, momenta, MOMENTUM)  # Nesterov's.
        # Channels-last order matches the parameters' memory format.
        stacked = torch.stack([direction.movedim(1, -1) for direction in directions])
        matrices = orthogonalize_matrices(stacked.flatten(2))
        # A foreach operation is one kernel only if its operands agree in dtype and strides.
        updates = matrices.contiguous().view_as(stacked).movedim(-1, 2).unbind()
        if weight_decay:
            torch._foreach_mul_(parameters, 1 - lr * weight_decay)
        torch._foreach_sub_(parameters, updates, alpha=lr * max(matrices.shape[1:]) ** 0.5)

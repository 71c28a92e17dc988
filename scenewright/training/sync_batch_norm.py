"""Batch normalization over the batches of all ranks.

torch.nn.SyncBatchNorm runs only on GPUs, and makes the host wait for them in every forward pass.
"""

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        return _SumOverRanks.forward(ctx, grad_output)


class SynchronizedBatchNorm(_BatchNorm):
    """Takes over the parameters and buffers of `norm`, under the same names."""

    def __init__(self, norm: _BatchNorm) -> None:
        super().__init__(
            norm.num_features, norm.eps, norm.momentum, norm.affine, norm.track_running_stats
        )
        for name, tensor in (*norm.named_parameters(), *norm.named_buffers()):
            setattr(self, name, tensor)

    def _check_input_dim(self, _: Tensor) -> None:
        """Any number of dimensions may follow the channels."""

    def forward(self, features: Tensor) -> Tensor:
        """`features` is (B, C, ...)."""
        if not self.training:
            return super().forward(features)
        channels_last = features.movedim(1, -1).float()
        samples = channels_last.flatten(0, -2)
        # In fp64, since the variance is a difference of the two moments.
        variance, mean = (moment.double() for moment in torch.var_mean(samples, 0, correction=0))
        moments = torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
        count, total, square_total = _SumOverRanks.apply(len(samples) * moments)
        mean = total / count
        variance = square_total / count - mean.square()
        self._update_running_statistics(mean, variance * count / (count - 1))

        normalized: Tensor = (channels_last - mean.float()) * (variance + self.eps).rsqrt().float()
        if self.affine:
            normalized = normalized * self.weight + self.bias
        return normalized.movedim(-1, 1).to(features.dtype)

    @torch.no_grad()
    def _update_running_statistics(self, mean: Tensor, unbiased_variance: Tensor) -> None:
        if self.num_batches_tracked is None:
            return
        assert self.running_mean is not None
        assert self.running_var is not None
        self.num_batches_tracked.add_(1)
        weight = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean.float(), weight)
        self.running_var.lerp_(unbiased_variance.float(), weight)


def synchronize_batch_norms(module: nn.Module) -> None:
    """Replace, in place, each of torch's batch norms in `module` that is in training mode."""
    for name, child in module.named_children():
        if child.training and type(child) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d):
            assert isinstance(child, _BatchNorm)
            setattr(module, name, SynchronizedBatchNorm(child))
        else:
            synchronize_batch_norms(child)

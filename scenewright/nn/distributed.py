"""The global batch of a data-parallel step, for losses with in-batch negatives."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def _is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def get_rank() -> int:
    return dist.get_rank() if _is_distributed() else 0


class _AllGather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, tensor)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        total = grad_output.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.chunk(dist.get_world_size())[dist.get_rank()]


def gather_across_ranks(tensor: Tensor) -> Tensor:
    """Concatenate every rank's `tensor` (B, ...), in rank order. All must have the same shape.

    The backward pass sums the ranks' gradients, and DDP then averages those of the parameters. A
    loss of the result therefore has the gradient that it has in one process with the global batch.
    """
    return _AllGather.apply(tensor.contiguous()) if _is_distributed() else tensor

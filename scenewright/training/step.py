"""One whole training step, as the loop, the tests and the benchmarks run it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from scenewright.core.device import autocast, get_module_device
from scenewright.core.seeds import derive_seed
from scenewright.training.config import TrainingConfig
from scenewright.training.module import BatchDataset, LossDict, TrainingModule, VariableShapeDataset
from scenewright.training.state import TrainingState
from scenewright.training.sync_batch_norm import synchronize_batch_norms

Compiler = Callable[[Any], Any]


def compile_with_cuda_graphs(module: Any) -> Any:
    """The compiler of `--compile`. On other devices than CUDA it only generates kernels."""
    return torch.compile(module, mode="reduce-overhead", dynamic=False)


class StepRunner:
    """Trains `module`, which is already on its device, one batch at a time.

    `dataset` pads the batches to static shapes, if there is an accelerator or a `compiler`.
    In an initialized process group, gradients and batch norms are synchronized across the ranks.
    """

    def __init__(
        self,
        module: TrainingModule,
        config: TrainingConfig,
        dataset: BatchDataset | None = None,
        seed: int = 0,
        compiler: Compiler | None = None,
    ) -> None:
        self.device = get_module_device(module.model)
        module.train().cast_frozen_networks()
        self._forward: Callable[[Any], LossDict] = module
        self._seed, self._rank, self._is_compiled = seed, 0, compiler is not None
        if distributed.is_initialized():
            synchronize_batch_norms(module)
            self._forward = DistributedDataParallel(module, find_unused_parameters=True)
            self._rank = distributed.get_rank()
        if compiler:
            self._forward = compiler(self._forward)
        self._pad_batch: Callable[[Any], Any] | None = None
        if isinstance(dataset, VariableShapeDataset) and (compiler or self.device.type != "cpu"):
            self._pad_batch = dataset.pad_batch
        self.state = TrainingState(module, config)

    def run_step(self, batch: Any) -> None:
        """Compute the losses of `batch`, and update the weights and their EMA.

        `batch` is on the device, and the host never waits for it: the losses stay in
        `state.loss_buffer`.
        """
        state = self.state
        torch.manual_seed(derive_seed(self._seed, "step", state.step, self._rank))
        if self._pad_batch:
            batch = self._pad_batch(batch)
        if self._is_compiled:
            torch.compiler.cudagraph_mark_step_begin()
        with autocast(self.device):
            losses = self._forward(batch)
        values = torch.stack([loss.float().reshape(()) for loss in losses.values()])
        values.sum().backward()
        state.step_optimizers()
        state.loss_buffer.append(state.step, list(losses), values)

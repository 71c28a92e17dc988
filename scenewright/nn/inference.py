"""Sampling from trained generators: per-sample noise, batch sizes and inference optimizations."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from scenewright.core.device import cast_frozen_layers
from scenewright.core.seeds import derive_seed
from scenewright.nn.fusion import fuse_batch_norms
from scenewright.nn.layers import UpsampleConv2d

MAX_CPU_BATCH_SIZE, MAX_CPU_BATCH_PIXELS = 16, 2**16
MAX_ACCELERATOR_BATCH_SIZE, MAX_ACCELERATOR_BATCH_PIXELS = 256, 2**22

ModuleT = TypeVar("ModuleT", bound=nn.Module)


class HasId(Protocol):
    @property
    def id(self) -> str: ...


def sample_noise(samples: Sequence[HasId], seed: int, purpose: str, *shape: int) -> Tensor:
    """Sample standard normal noise (B, *shape), with one random generator per sample.

    A row depends only on `seed`, `purpose` and its sample's id, not on the rest of the batch.
    """
    seeds = (derive_seed(seed, purpose, sample.id) for sample in samples)
    generators = (torch.Generator().manual_seed(sample_seed) for sample_seed in seeds)
    return torch.stack([torch.randn(shape, generator=generator) for generator in generators])


def get_inference_batch_size(device: torch.device, cpu_batch_size: int, image_size: int = 1) -> int:
    """Return `cpu_batch_size` for a CPU, and a batch size that saturates any other `device`.

    `image_size` is that of the network's largest feature maps. Omit it for a network of texts.
    """
    if device.type == "cpu":
        return cpu_batch_size
    return min(max(MAX_ACCELERATOR_BATCH_PIXELS // image_size**2, 1), MAX_ACCELERATOR_BATCH_SIZE)


def get_sampling_batch_size(device: torch.device, image_size: int) -> int:
    """Return a generator's batch size. A CPU is fastest if the feature maps fit its cache."""
    cpu_batch_size = min(max(MAX_CPU_BATCH_PIXELS // image_size**2, 1), MAX_CPU_BATCH_SIZE)
    return get_inference_batch_size(device, cpu_batch_size, image_size)


def optimize_for_inference(model: ModuleT) -> ModuleT:
    """Fuse the batch norms of `model`, cast its weights and cache its kernels, in place.

    Afterwards `model` runs only under `autocast`, and can be neither trained nor saved.
    """
    fuse_batch_norms(model.requires_grad_(False))
    cast_frozen_layers(model)
    for layer in model.modules():
        if isinstance(layer, UpsampleConv2d):
            layer.cache_kernels = True
    return model

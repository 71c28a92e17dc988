"""Conversion between stored arrays and torch tensors."""

from pathlib import Path

import torch
from torch import Tensor

from scenewright.storage.images import Pixels
from scenewright.storage.shards import Shards, write_shards


def to_tensor(pixels: Pixels) -> Tensor:
    """uint8 (B, S, S, 3) -> (B, 3, S, S) in [-1, 1], in channels-last memory format."""
    return normalize_pixels(torch.from_numpy(pixels))


def normalize_pixels(pixels: Tensor) -> Tensor:
    """`to_tensor` for a uint8 tensor on any device."""
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1


def pad_to_length(tensor: Tensor, length: int, value: float = 0, dim: int = 1) -> Tensor:
    """Append `value` to `tensor` along `dim`, up to `length`."""
    shape = list(tensor.shape)
    shape[dim] = length - shape[dim]
    return torch.cat([tensor, tensor.new_full(shape, value)], dim)


def to_pixels(images: Tensor) -> Pixels:
    """(B, 3, S, S) in [-1, 1] -> uint8 (B, S, S, 3)."""
    intensities = ((images.float() + 1) * 127.5).round().clamp(0, 255)
    return intensities.byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()


def write_tensors(directory: Path, **tensors: Tensor) -> None:
    """Write each tensor as shards, in the subdirectory of `directory` that its keyword names."""
    for name, tensor in tensors.items():
        write_shards(directory / name, [tensor.numpy()])


def read_tensors(directory: Path, *names: str) -> list[Tensor]:
    return [torch.from_numpy(Shards(directory / name).read_all()) for name in names]

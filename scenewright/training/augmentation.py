"""Training augmentations: differentiable ones for discriminators, and horizontal flips."""

import re

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scenewright.data.split import Split

MAX_TRANSLATION_FRACTION = 0.1
MAX_BRIGHTNESS_OFFSET = 0.15
HORIZONTAL_DIRECTION = re.compile(
    r"\b(left|right)(most|wards?|hand(ed)?)?\b|clockwise\b", re.IGNORECASE
)


class DiffAugment:
    """Differentiable augmentation (Zhao et al. 2020), which reduces discriminator overfitting.

    The constructor samples a translation and a brightness offset for each of `images`. Every call
    reuses them, so a sample's real image, fake image and layout stay aligned.
    """

    def __init__(self, images: Tensor) -> None:
        batch_size, image_size, device = len(images), images.shape[-1], images.device
        max_index = image_size - 1
        max_offset = round(max_index * MAX_TRANSLATION_FRACTION)
        offsets = torch.randint(-max_offset, max_offset + 1, (2, batch_size, 1), device=device)
        coordinates = offsets + torch.arange(image_size, device=device)
        rows, columns = max_index - (max_index - coordinates.abs()).abs()  # Reflection padding.
        source_indices = rows[:, :, None] * image_size + columns[:, None]
        self.source_indices = source_indices.view(batch_size, 1, -1)
        noise = torch.empty_like(images[:, :1, :1, :1]).uniform_(-1, 1)
        self.brightness = noise * MAX_BRIGHTNESS_OFFSET

    def translate(self, maps: Tensor) -> Tensor:
        """Apply only the translation to `maps` (B, C, S, S)."""
        indices = self.source_indices.expand(-1, maps.shape[1], -1)
        return maps.flatten(2).gather(2, indices).view_as(maps)

    def __call__(self, images: Tensor) -> Tensor:
        return self.translate(images) + self.brightness


def find_flippable_scenes(split: Split) -> NDArray[np.bool_]:
    """Return a mask (scenes,) that is false where any caption names a horizontal direction."""
    is_directional = [bool(HORIZONTAL_DIRECTION.search(caption)) for caption in split.captions]
    flippable = np.ones(len(split.ids), bool)
    flippable[split.caption_scene_indices[is_directional]] = False
    return flippable


def flip_randomly(images: Tensor, flippable_mask: Tensor) -> Tensor:
    """Mirror each of `images` (B, C, H, W) with probability 0.5, where `flippable_mask` (B,)."""
    is_flipped = flippable_mask & (torch.rand(len(images), device=images.device) < 0.5)
    return images.flip(-1).where(is_flipped[:, None, None, None], images)

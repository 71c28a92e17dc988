"""TMGAN's training data: captioned images, estimated foreground masks, and augmentations."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.core.batching import Indices
from scenewright.data.split import Split, read_class_indices
from scenewright.models.tmgan.layers import apply_box_blur
from scenewright.nn.text_encoder import CaptionEmbeddings, TextEncoderOutput
from scenewright.storage.tensors import to_tensor
from scenewright.training.augmentation import find_flippable_scenes

CANVAS_XYWH = (0.0, 0.0, 1.0, 1.0)
DEFAULT_XYWH = (0.1, 0.1, 0.8, 0.8)  # Where the foreground of an image without a box is assumed.

# Foreground estimation.
FOREGROUND_BATCH_SIZE = 32
FOREGROUND_ITERATIONS = 4
HISTOGRAM_BINS = 12  # Per color channel.
HISTOGRAM_SMOOTHING = 2e-4  # Added to every frequency, so that rare colors are weak evidence.
IN_BOX_BACKGROUND_WEIGHT = 0.05  # In the background histogram. A pixel outside the box weighs 1.
COLOR_WEIGHT = 1.5  # Of the color log-likelihood ratio.
SMOOTHNESS_WEIGHT = 4.0  # Of the neighboring pixels' mean foreground probability.
CENTER_PRIOR_WEIGHT = 1.5  # Of the squared distance from the box center, which is 1 at an edge.

# Augmentation. Color distances are for channels in [-1, 1].
MIN_CROP_SCALE = 0.92
COLOR_MERGE_DISTANCE = 0.35  # Closer palette colors count as one.
COLOR_DISTANCE_EPSILON = 0.1  # Bounds the inverse-distance weight of a palette color.


class EditorBatch(NamedTuple):
    """uint8 `pixels` (B, S, S, 3), object boxes `xywh` (B, 4), and the captions' `text`.

    The box of an image without one is the canvas. `foreground_masks` are uint8 (B, 1, S, S), if the
    dataset estimates them. A caption is a mismatch for the images with other `class_ids` (B,).
    """

    pixels: Tensor
    xywh: Tensor
    foreground_masks: Tensor | None
    class_ids: Tensor
    text: TextEncoderOutput
    flippable_mask: Tensor


class EditorDataset:
    """One example per caption that has an image."""

    def __init__(
        self, split: Split, embeddings: CaptionEmbeddings, with_foreground_masks: bool
    ) -> None:
        self.split, self.embeddings = split, embeddings
        self.caption_indices = split.find_captions_with_images()
        self.xywh, self.has_box = compute_enclosing_boxes(split)
        self.xywh[~self.has_box] = torch.tensor(CANVAS_XYWH)
        self.class_ids = torch.from_numpy(read_class_indices(split))
        self.flippable_mask = torch.from_numpy(find_flippable_scenes(split))
        self.foreground_masks = self._estimate_masks() if with_foreground_masks else None

    def __len__(self) -> int:
        return len(self.caption_indices)

    def __getitem__(self, indices: Indices) -> EditorBatch:
        caption_indices = self.caption_indices[indices]
        scene_indices = self.split.caption_scene_indices[caption_indices]
        image_indices = self.split.image_indices[scene_indices]
        return EditorBatch(
            torch.from_numpy(self.split.images[image_indices]),
            self.xywh[scene_indices],
            None if self.foreground_masks is None else self.foreground_masks[image_indices],
            self.class_ids[scene_indices],
            self.embeddings[caption_indices],
            self.flippable_mask[scene_indices],
        )

    def pad_batch(self, batch: EditorBatch) -> EditorBatch:
        return batch._replace(text=batch.text.pad_tokens(self.embeddings.max_token_count))

    def _estimate_masks(self) -> Tensor:
        """Return every image's foreground mask, (N, 1, S, S) in uint8."""
        xywh = self.xywh.where(self.has_box[:, None], torch.tensor(DEFAULT_XYWH))
        batches = (
            estimate_foreground(to_tensor(pixels), boxes)
            for pixels, boxes in zip(
                self.split.images.iterate_batches(FOREGROUND_BATCH_SIZE),
                xywh[torch.from_numpy(self.split.image_indices >= 0)].split(FOREGROUND_BATCH_SIZE),
                strict=True,
            )
        )
        return torch.cat([(255 * masks).round().byte() for masks in batches])


def compute_enclosing_boxes(split: Split) -> tuple[Tensor, Tensor]:
    """Return the xywh box (N, 4) around each scene's objects, and whether it has an area (N,)."""
    xywh = torch.tensor(split.xywh).float()
    scene_indices = torch.tensor(split.object_scene_indices).long()[:, None].expand(-1, 2)
    zeros = torch.zeros(len(split.ids), 2)
    top_left = zeros.scatter_reduce(0, scene_indices, xywh[:, :2], "amin", include_self=False)
    bottom_right = zeros.scatter_reduce(
        0, scene_indices, xywh[:, :2] + xywh[:, 2:], "amax", include_self=False
    )
    return torch.cat([top_left, bottom_right - top_left], 1), (bottom_right > top_left).all(1)


def _compute_box_coordinates(xywh: Tensor, image_size: int) -> tuple[Tensor, Tensor]:
    """Return pixel centers' x (B, 1, 1, S) and y (B, 1, S, 1), where each box spans [-1, 1]."""
    centers = (torch.arange(image_size, device=xywh.device) + 0.5) / image_size
    coordinates = 2 * (centers - xywh[:, :2, None]) / xywh[:, 2:, None].clamp(min=1e-6) - 1
    return coordinates[:, 0, None, None, :], coordinates[:, 1, None, :, None]


def rasterize_boxes(xywh: Tensor, image_size: int) -> Tensor:
    """(B, 4) -> (B, 1, S, S), true for the pixels whose centers are inside the box."""
    x, y = _compute_box_coordinates(xywh, image_size)
    return (x.abs() <= 1) & (y.abs() <= 1)


def _compute_color_likelihoods(bin_indices: Tensor, weights: Tensor) -> Tensor:
    """Look each pixel up in its image's weighted color histogram. All shapes are (B, 1, S, S)."""
    counts = weights.new_zeros(len(bin_indices), HISTOGRAM_BINS**3)
    counts.scatter_add_(1, bin_indices.flatten(1), weights.flatten(1))
    histograms = counts.view(-1, HISTOGRAM_BINS, HISTOGRAM_BINS, HISTOGRAM_BINS)
    levels = torch.arange(HISTOGRAM_BINS, device=bin_indices.device)
    gaussian_kernel = 0.25 ** (levels - levels[:, None]).square()
    for _ in range(3):
        histograms = (histograms @ gaussian_kernel).permute(0, 3, 1, 2)
    frequencies = F.normalize(histograms.flatten(1), 1)
    return frequencies.gather(1, bin_indices.flatten(1)).view_as(weights) + HISTOGRAM_SMOOTHING


def estimate_foreground(images: Tensor, xywh: Tensor) -> Tensor:
    """Return foreground probabilities (B, 1, S, S) for `images` (B, 3, S, S) and boxes (B, 4).

    Like GrabCut (Rother et al. 2004), it alternates between color models and the segmentation.
    """
    levels = ((images + 1) / 2 * HISTOGRAM_BINS).long().clamp(0, HISTOGRAM_BINS - 1)
    red, green, blue = levels.split(1, 1)
    bin_indices = (red * HISTOGRAM_BINS + green) * HISTOGRAM_BINS + blue
    x, y = _compute_box_coordinates(xywh, images.shape[-1])
    box_masks = rasterize_boxes(xywh, images.shape[-1])
    log_prior = -CENTER_PRIOR_WEIGHT * (x.square() + y.square())
    foreground = log_prior.exp() * box_masks
    for _ in range(FOREGROUND_ITERATIONS):
        background = torch.where(box_masks, IN_BOX_BACKGROUND_WEIGHT * (1 - foreground) ** 4, 1)
        log_ratio = (
            _compute_color_likelihoods(bin_indices, foreground)
            / _compute_color_likelihoods(bin_indices, background)
        ).log()
        smoothness = apply_box_blur(foreground, 2) - 0.5
        logits = COLOR_WEIGHT * log_ratio + log_prior + SMOOTHNESS_WEIGHT * smoothness
        foreground = logits.sigmoid() * box_masks
    return foreground


def apply_random_affine(images: Tensor, max_degrees: float, max_scale: float) -> Tensor:
    """Rotate and crop each of `images` (B, C, S, S) independently, and all its channels alike.

    A `max_scale` above 1 allows non-square crops of up to that multiple of the image size, with
    border padding. These match the object sizes and aspect ratios of uncropped images.
    """
    angle_noise, scale_noise, *axis_noises = torch.rand(4, len(images), device=images.device)
    angle = (2 * angle_noise - 1) * math.radians(max_degrees)
    width, height = (
        MIN_CROP_SCALE * (max_scale / MIN_CROP_SCALE) ** (scale_noise * axis_noise)
        for axis_noise in axis_noises
    )
    x, y = ((2 * torch.rand_like(scale) - 1) * (1 - scale).abs() for scale in (width, height))
    cos, sin = angle.cos(), angle.sin()
    matrices = torch.stack([cos * width, -sin * height, x, sin * width, cos * height, y], 1)
    grid = F.affine_grid(matrices.view(-1, 2, 3), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _compute_squared_distances(colors: Tensor, images: Tensor) -> Tensor:
    """From `colors` (B, K, 3) to each pixel of `images` (B, 3, S, S): (B, K, S S)."""
    return (colors[..., None] - images.flatten(2)[:, None]).square().sum(2)


def _sample_palettes(images: Tensor, foreground_masks: Tensor, color_count: int) -> Tensor:
    """Sample (B, color_count, 3) foreground colors by area, each distinct from the earlier ones.

    Edge pixels mix two colors, so they get a low weight.
    """
    edges = (images - apply_box_blur(images, 1)).square().sum(1, keepdim=True)
    weights, colors = (foreground_masks**2 / (1e-3 + edges)).flatten(1), []
    for _ in range(color_count):
        cumulative = (weights + 1e-12).cumsum(1)
        thresholds = torch.rand_like(cumulative[:, :1]) * cumulative[:, -1:]
        pixel_indices = torch.searchsorted(cumulative, thresholds)
        colors.append(images.flatten(2).mT.take_along_dim(pixel_indices[..., None], 1))
        distances = _compute_squared_distances(colors[-1], images)[:, 0] / COLOR_MERGE_DISTANCE**2
        weights = weights * (distances**3).clamp(max=1)
    return torch.cat(colors, 1)


def recolor_foreground(images: Tensor, foreground_masks: Tensor, color_count: int) -> Tensor:
    """Shift each foreground's palette to that of the previous image in the batch, keeping shading.

    This makes paired data: an image's caption describes how to restore it from its recolored copy.
    """
    palettes = _sample_palettes(images, foreground_masks, color_count)
    # Near-duplicate palette colors all take the shift of the first.
    first_indices = (torch.cdist(palettes, palettes) < COLOR_MERGE_DISTANCE).byte().argmax(-1)
    color_shifts = (palettes.roll(1, 0) - palettes).take_along_dim(first_indices[..., None], 1)
    distances = _compute_squared_distances(palettes, images)
    weights = (distances + COLOR_DISTANCE_EPSILON**2).reciprocal()
    pixel_shifts = color_shifts.mT @ (weights / weights.sum(1, keepdim=True))
    return (images + pixel_shifts.reshape(images.shape) * foreground_masks).clamp(-1, 1)

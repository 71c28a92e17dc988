"""Edit images of any size with a trained model, and select the edits that are evaluated."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from scenewright.core.device import autocast, get_module_device
from scenewright.core.seeds import derive_seed
from scenewright.data.samples import select_scenes
from scenewright.data.split import Split, read_class_indices
from scenewright.models.tmgan.layers import apply_box_blur
from scenewright.models.tmgan.model import (
    Editor,
    EditorModelConfig,
    blend_overlay,
    extract_feature_maps,
    load_backbone,
)
from scenewright.nn.inference import optimize_for_inference
from scenewright.nn.text_encoder import load_text_encoder
from scenewright.storage.images import Pixels, composite_on_white
from scenewright.storage.models import load_model
from scenewright.storage.panels import Panel, overlay_attention
from scenewright.storage.records import read_table, write_table
from scenewright.storage.tensors import to_pixels, to_tensor

VISUALIZED_WORD_COUNT = 5
MAX_ASPECT_DISTORTION = 1.5
GUIDED_FILTER_EPSILON = 15.0**2  # Color variation below 15 of 255 levels does not guide the filter.
EDIT_CASE_COLUMNS = ("scene", "own", "new")  # The stored names of the fields of `EditCase`.


class EditorPipeline:
    """A trained editor. It runs on one image at a time, so no result depends on the batch."""

    def __init__(self, model_directory: Path) -> None:
        self.model = load_model(model_directory, Editor, EditorModelConfig)
        optimize_for_inference(self.model.generator)
        model_config = self.model.model_config
        self.image_size, self.device = model_config.image_size, get_module_device(self.model)
        self.text_encoder = load_text_encoder(model_config.text_model)
        backbone = load_backbone(model_config.config)
        self.backbone = backbone.to(self.device) if backbone else None

    @torch.no_grad()
    def __call__(self, pixels: Pixels, caption: str, mask_logit_bias: float) -> Pixels:
        """Edit `pixels` (S, S, 3) to fit `caption`. A higher `mask_logit_bias` edits more area."""
        images, feature_maps = self._extract_features(pixels)
        text = self.text_encoder([caption])
        with autocast(self.device):
            _, overlay, mask_logits = self.model.generator(images, feature_maps, text)
        edited: Pixels = to_pixels(blend_overlay(images, overlay, mask_logits + mask_logit_bias))[0]
        return edited

    def edit_image(self, image: Image.Image, caption: str, mask_logit_bias: float) -> Image.Image:
        """Edit an RGB or RGBA `image` of any size."""
        return edit_at_full_resolution(
            image, self.image_size, lambda pixels: self(pixels, caption, mask_logit_bias)
        )

    @torch.no_grad()
    def visualize_attention(self, pixels: Pixels, caption: str) -> list[Panel]:
        """Return the word-level discriminator's attention maps for its most important words."""
        discriminator = self.model.word_discriminator
        classifiers = discriminator.predict_classifiers(self.text_encoder([caption]))
        grids = discriminator(*self._extract_features(pixels))
        attention = discriminator.compute_attention(grids, classifiers)[0].cpu()
        word_spans = self.text_encoder.find_word_spans(caption)
        word_spans.sort(key=lambda word_span: -float(classifiers.importance[0, word_span[1]].sum()))
        image = Image.fromarray(pixels)
        return [
            Panel("attention", word, overlay_attention(image, attention[span].mean(0).numpy()))
            for word, span in word_spans[:VISUALIZED_WORD_COUNT]
        ]

    def _extract_features(self, pixels: Pixels) -> tuple[Tensor, list[Tensor]]:
        images = to_tensor(pixels[None]).to(self.device)
        return images, extract_feature_maps(self.backbone, images)


def edit_at_full_resolution(
    image: Image.Image, model_size: int, edit_pixels: Callable[[Pixels], Pixels]
) -> Image.Image:
    """Apply `edit_pixels`, which takes (model_size, model_size, 3), to an RGB or RGBA `image`.

    A crop could remove the object, so the image is resized with an aspect distortion of at most
    MAX_ASPECT_DISTORTION, and edge-padded to a square. Only the residual of the edit is upsampled,
    which preserves the image's detail and alpha channel.
    """
    rgb_image = composite_on_white(image)
    width, height = (
        max(1, round(model_size * min(1, MAX_ASPECT_DISTORTION * length / max(image.size))))
        for length in image.size
    )
    left, top = (model_size - width) // 2, (model_size - height) // 2
    padding = (top, model_size - height - top), (left, model_size - width - left), (0, 0)
    pixels = np.pad(np.array(rgb_image.resize((width, height))), padding, "edge")
    coefficients = _fit_guided_filter(pixels, edit_pixels(pixels))
    coefficients = coefficients[..., top : top + height, left : left + width]

    guides, bands = [np.asarray(band) for band in rgb_image.split()], list(image.split())
    for channel, (*slopes, offset) in enumerate(coefficients):
        values = _resize_bilinear(offset, image.size) + np.asarray(bands[channel])
        for slope, guide in zip(slopes, guides, strict=True):
            values += _resize_bilinear(slope, image.size) * guide
        bands[channel] = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    edited = Image.merge(image.mode, bands)
    edited.info = {key: image.info[key] for key in ("icc_profile",) if key in image.info}
    return edited


def _fit_guided_filter(source: Pixels, edited: Pixels) -> NDArray[np.float32]:
    """Return (3, 4, S, S): each channel's residual as a local affine function of `source`'s color.

    Upsampling these coefficients instead of the residual aligns it with the full-resolution edges
    (He and Sun 2015, the fast guided filter). Each fit is exact at its center pixel.
    """
    colors, edited_colors = (
        torch.tensor(pixels).permute(2, 0, 1).float() for pixels in (source, edited)
    )
    residual = edited_colors - colors
    stacked = torch.cat([colors, residual])
    means = apply_box_blur(stacked, 1)
    moments = apply_box_blur(colors[:, None] * stacked, 1) - means[:3, None] * means
    variance, covariance = moments.permute(2, 3, 0, 1).chunk(2, -1)
    slopes = torch.linalg.solve(variance + GUIDED_FILTER_EPSILON * torch.eye(3), covariance)
    slopes = slopes.permute(3, 2, 0, 1)
    offsets = residual - (slopes * colors).sum(1)
    return torch.cat([slopes, offsets[:, None]], 1).numpy()


def _resize_bilinear(values: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR))


class EditCase(NamedTuple):
    """An image to evaluate on, with its own caption and the caption to edit it with."""

    scene_index: int
    source_caption: str
    target_caption: str


def select_edit_cases(split: Split, count: int) -> list[EditCase]:
    """Pair up to `count` scenes with a caption of another class, as a function of scene ids only.

    In a split with one class, the target caption comes from any other scene.
    """
    scene_indices, class_ids = (
        np.array(select_scenes(split, len(split.ids))),
        read_class_indices(split),
    )
    cases = []
    for scene_index in scene_indices[:count].tolist():
        candidates = scene_indices[class_ids[scene_indices] != class_ids[scene_index]]
        if not len(candidates):
            candidates = scene_indices[scene_indices != scene_index]
        target_index = candidates[derive_seed("edit", split.ids[scene_index]) % len(candidates)]
        captions = (split.get_captions(index)[0] for index in (scene_index, target_index))
        cases.append(EditCase(scene_index, *captions))
    return cases


def write_edit_cases(path: Path, cases: list[EditCase]) -> None:
    write_table(path, dict(zip(EDIT_CASE_COLUMNS, zip(*cases, strict=True), strict=True)))


def read_edit_cases(path: Path) -> list[EditCase]:
    rows = read_table(path).to_pylist()
    return [EditCase(*(row[column] for column in EDIT_CASE_COLUMNS)) for row in rows]

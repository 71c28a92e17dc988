"""TMGAN's image discriminator and training losses."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.models.tmgan.config import EditorConfig
from scenewright.models.tmgan.dataset import (
    EditorBatch,
    apply_random_affine,
    rasterize_boxes,
    recolor_foreground,
)
from scenewright.models.tmgan.layers import PatchEmbedding, TransformerBlock
from scenewright.models.tmgan.model import (
    Editor,
    EditOutput,
    WordClassifiers,
    extract_feature_maps,
    load_backbone,
)
from scenewright.nn.distributed import gather_across_ranks, get_rank
from scenewright.nn.text_encoder import TextEncoderOutput
from scenewright.storage.tensors import normalize_pixels
from scenewright.training.augmentation import flip_randomly
from scenewright.training.gan import (
    GanModule,
    call_frozen,
    compute_discriminator_loss,
    compute_generator_loss,
)
from scenewright.training.module import LossDict

RESTORATION_MASK_WEIGHT = 0.5  # Of the mask's loss, relative to the overlay's.


class ImageDiscriminator(nn.Module):
    """A multi-scale Transformer (Jiang et al. 2021, TransGAN) with a logit per patch and scale.

    Each stage pools the previous stage's tokens and adds them to patches of twice the size. The
    last stage has the patch size of the generator's encoder.
    """

    def __init__(
        self, config: EditorConfig, image_size: int, backbone_channels: Sequence[int]
    ) -> None:
        super().__init__()
        stage_channels = config.discriminator_channels
        min_patch_size = config.patch >> len(stage_channels) - 1
        self.patch_embeddings = nn.ModuleList(
            PatchEmbedding(image_size, min_patch_size << stage, channels, backbone_channels)
            for stage, channels in enumerate(stage_channels)
        )
        self.projections = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(stage_channels))
        self.blocks = nn.ModuleList(
            TransformerBlock(channels, config.window) for channels in stage_channels
        )
        self.heads = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 1))
            for channels in stage_channels
        )

    def forward(self, images: Tensor, feature_maps: Sequence[Tensor]) -> list[Tensor]:
        """(B, 3, S, S) -> logits (B, H, W, 1) per scale."""
        grids: list[Tensor] = []
        for patch_embedding, block in zip(self.patch_embeddings, self.blocks, strict=True):
            grid = patch_embedding(images, feature_maps)
            if grids:
                pooled = F.avg_pool2d(grids[-1].permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
                grid = grid + self.projections[len(grids) - 1](pooled)
            grids.append(block(grid))
        return [head(grid) for head, grid in zip(self.heads, grids, strict=True)]


class ImageFeatures(NamedTuple):
    """`images` (B, 3, S, S) and their backbone `feature_maps`."""

    images: Tensor
    feature_maps: list[Tensor]

    def select_images(self, indices: Tensor) -> "ImageFeatures":
        return ImageFeatures(
            self.images[indices], [features[indices] for features in self.feature_maps]
        )


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    mask = mask.expand_as(values)
    return (values * mask).sum() / mask.sum().clamp(min=1)


def _compute_log_complement(log_probs: Tensor) -> Tensor:
    """log(p) -> log(1 - p)."""
    return (-log_probs.clamp(max=-1e-6).expm1()).log()


def _compute_restoration_loss(
    restored: EditOutput, real_images: Tensor, foreground_masks: Tensor, tolerance: float
) -> Tensor:
    """L1 loss of the overlay on the foreground, plus cross-entropy of the mask.

    The mask's target is the foreground where the overlay is accurate. It therefore learns to
    exclude the parts whose color the caption does not determine.
    """
    errors = (restored.overlay - real_images).abs().mean(1, keepdim=True)
    target_masks = foreground_masks * (errors < 2 * tolerance)
    mask_loss = F.binary_cross_entropy_with_logits(restored.mask_logits, target_masks)
    return (foreground_masks * errors).mean() + RESTORATION_MASK_WEIGHT * mask_loss


class EditorTrainingModule(GanModule):
    """The paper's adversarial, word and reconstruction losses, and four auxiliary losses.

    An image is edited with a mismatched caption, and reconstructed with its own. The generator's
    loss NAME is weighted by the param `NAME_weight`. The auxiliary losses are:

    - `outside`: the edit leaves the pixels outside the object box unchanged.
    - `source_caption`: the edited image no longer matches its own caption.
    - `mask_coverage`: the edit's mask equals the estimated foreground.
    - `repaint`: an image with a recolored foreground is restored from its own caption.
    """

    model: Editor

    def __init__(self, model: Editor) -> None:
        super().__init__()
        self.model, self.config = model, model.model_config.config
        self.backbone = load_backbone(self.config)
        self.discriminator = ImageDiscriminator(
            self.config, model.model_config.image_size, model.model_config.backbone_channels
        )

    def forward(self, batch: EditorBatch) -> LossDict:
        config, device, text = self.config, batch.pixels.device, batch.text.to_float()
        word_discriminator = self.model.word_discriminator
        real_images, outside_masks, foreground_masks, recolored_images = self._augment_batch(batch)
        is_mismatch = batch.class_ids != batch.class_ids[:, None]
        mismatch_indices = (is_mismatch * torch.rand(is_mismatch.shape, device=device)).argmax(1)
        indices = torch.arange(len(real_images), device=device)
        edit_indices = indices[: math.ceil(config.edit_fraction * len(indices))]
        restore_indices = indices[: len(recolored_images)]
        target_indices = mismatch_indices[edit_indices]

        inputs = self._extract_features(torch.cat([real_images, recolored_images]))
        edited, reconstructed, restored = self._run_generator(
            inputs,
            text,
            image_indices=(edit_indices, edit_indices, len(real_images) + restore_indices),
            text_indices=(target_indices, edit_indices, restore_indices),
        )

        fake = self._extract_features(edited.images)
        classifiers = word_discriminator.predict_classifiers(text)
        fake_logits = call_frozen(self.discriminator, *fake)
        target_log_probs, source_log_probs = word_discriminator.compute_log_probs(
            call_frozen(word_discriminator, *fake),
            WordClassifiers(*(tensor.detach() for tensor in classifiers)),
            torch.stack([target_indices, edit_indices], 1),
        ).T
        source_images = real_images[edit_indices]
        losses = {
            "adversarial": compute_generator_loss(fake_logits, config.gan_loss),
            "word": -target_log_probs.mean(),
            "reconstruction": F.l1_loss(reconstructed.images, source_images),
            "outside": _compute_masked_mean(
                (edited.images - source_images).abs(), outside_masks[edit_indices]
            ),
            "source_caption": -_compute_log_complement(source_log_probs).mean(),
            "mask_coverage": F.binary_cross_entropy_with_logits(
                edited.mask_logits, foreground_masks[edit_indices]
            ),
            "repaint": _compute_restoration_loss(
                restored,
                real_images[restore_indices],
                foreground_masks[restore_indices],
                config.repaint_tolerance,
            ),
        }
        weights = {name: getattr(config, f"{name}_weight") for name in losses}
        return {
            **{name: weight * losses[name] for name, weight in weights.items() if weight},
            "discriminator": self._compute_image_discriminator_loss(
                inputs.select_images(edit_indices), fake
            ),
            "critic_words": self._compute_word_discriminator_loss(
                inputs.select_images(indices), classifiers, batch.class_ids, mismatch_indices
            ),
        }

    def sample_images(self, model: Editor, batch: EditorBatch) -> tuple[Tensor, Tensor]:
        """Edit each image with the caption of the previous one."""
        images = normalize_pixels(batch.pixels)
        text = TextEncoderOutput(*(tensor.roll(1, 0) for tensor in batch.text.to_float()))
        return model.generator(*self._extract_features(images), text).images, images

    def _augment_batch(self, batch: EditorBatch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return transformed images, outside and foreground masks, and any recolored images."""
        config, images = self.config, normalize_pixels(batch.pixels)
        outside_masks = (~rasterize_boxes(batch.xywh, images.shape[-1])).float()
        foreground_masks = torch.zeros_like(outside_masks)
        if batch.foreground_masks is not None:
            foreground_masks = batch.foreground_masks / 255
        with torch.autocast(images.device.type, enabled=False):
            stacked = torch.cat([images, outside_masks, foreground_masks], 1)
            stacked = flip_randomly(stacked, batch.flippable_mask)
            stacked = apply_random_affine(stacked, config.rotation, config.zoom)
            images, outside_masks, foreground_masks = stacked.split([3, 1, 1], 1)
            recolored = images[:0]
            if config.repaint_weight:
                recolored = recolor_foreground(images, foreground_masks, config.repaint_colours)
        return images, outside_masks, foreground_masks, recolored

    def _extract_features(self, images: Tensor) -> ImageFeatures:
        return ImageFeatures(images, extract_feature_maps(self.backbone, images))

    def _run_generator(
        self,
        inputs: ImageFeatures,
        text: TextEncoderOutput,
        image_indices: tuple[Tensor, ...],
        text_indices: tuple[Tensor, ...],
    ) -> list[EditOutput]:
        """Return an output for each group of `image_indices` and `text_indices`, from one pass."""
        text = TextEncoderOutput(*(tensor[torch.cat(text_indices)] for tensor in text))
        output = self.model.generator(*inputs.select_images(torch.cat(image_indices)), text)
        group_sizes = [len(indices) for indices in image_indices]
        return list(map(EditOutput, *(tensor.split(group_sizes) for tensor in output)))

    def _compute_image_discriminator_loss(self, real: ImageFeatures, fake: ImageFeatures) -> Tensor:
        fake_logits = self.discriminator(
            fake.images.detach(), [features.detach() for features in fake.feature_maps]
        )
        real_loss = compute_discriminator_loss(
            self.discriminator(*real), True, self.config.gan_loss
        )
        return real_loss + compute_discriminator_loss(fake_logits, False, self.config.gan_loss)

    def _compute_word_discriminator_loss(
        self,
        real: ImageFeatures,
        classifiers: WordClassifiers,
        class_ids: Tensor,
        mismatch_indices: Tensor,
    ) -> Tensor:
        """Binary cross-entropy, with each image's own caption as the positive.

        The negative is the caption at `mismatch_indices` (B,). With `all_pairs`, this rank's
        captions are negatives for the images of all ranks that have other `class_ids` (B,).
        """
        word_discriminator = self.model.word_discriminator
        grids = word_discriminator(*real)
        indices = torch.arange(len(class_ids), device=class_ids.device)
        if self.config.all_pairs:
            grids = [gather_across_ranks(grid) for grid in grids]
            image_class_ids = gather_across_ranks(class_ids)
            text_indices = indices.expand(len(image_class_ids), -1)
            log_probs = word_discriminator.compute_log_probs(grids, classifiers, text_indices)
            positive_log_probs = log_probs.diagonal(-get_rank() * len(indices))
        else:
            image_class_ids, text_indices = class_ids, torch.stack([indices, mismatch_indices], 1)
            log_probs = word_discriminator.compute_log_probs(grids, classifiers, text_indices)
            positive_log_probs = log_probs[:, 0]
        negative_mask = image_class_ids[:, None] != class_ids[text_indices]
        negative_loss = -_compute_masked_mean(_compute_log_complement(log_probs), negative_mask)
        return negative_loss - positive_log_probs.mean()

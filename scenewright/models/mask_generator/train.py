"""The shape generator's dataset, discriminators and losses (Hong et al. 2018, section 4.2)."""

from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.core.batching import Indices
from scenewright.data.split import PaddedObjects, Split
from scenewright.models.mask_generator.model import MaskGenerator, MaskModelConfig
from scenewright.nn.backbones import Backbone
from scenewright.storage.tensors import pad_to_length
from scenewright.structures.instances import Instances
from scenewright.structures.masks import paste_masks, rasterize_boxes
from scenewright.training.feature_losses import compute_perceptual_loss
from scenewright.training.gan import (
    GanModule,
    build_discriminator_block,
    call_frozen,
    compute_discriminator_loss,
    compute_generator_loss,
)
from scenewright.training.module import LossDict

GLOBAL_CLASS_CHANNELS = 7
POSTERIOR_DIM = 256


class MaskBatch(NamedTuple):
    """`masks` is uint8 (K, M, M), in the order of `instances.pack_objects`."""

    instances: Instances
    masks: Tensor

    def pad_objects(self, object_count: int) -> Self:
        """Pad N to `object_count`, and K to B * N."""
        instances = self.instances.pad_objects(object_count)
        return type(self)(instances, pad_to_length(self.masks, instances.labels.numel(), dim=0))


class MaskDataset:
    """The scenes that have a non-crowd instance with a mask."""

    def __init__(self, split: Split, max_objects: int) -> None:
        self.instances = PaddedObjects(
            split, (split.mask_indices >= 0) & ~split.is_crowd, max_objects
        )
        self.scene_indices = np.flatnonzero(self.instances.counts)

    def __len__(self) -> int:
        return len(self.scene_indices)

    def __getitem__(self, indices: Indices) -> MaskBatch:
        scene_indices = self.scene_indices[indices]
        instances = self.instances[scene_indices]
        return MaskBatch(instances, self.instances.read_masks(scene_indices)[instances.valid_mask])

    def pad_batch(self, batch: MaskBatch) -> MaskBatch:
        return batch.pad_objects(self.instances.max_count)


class ConcatMaskDataset:
    """The examples of `first`, then those of `second`. A batch has them in that order too."""

    def __init__(self, first: MaskDataset, second: MaskDataset) -> None:
        self.first, self.second = first, second

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, indices: Indices) -> MaskBatch:
        is_first = indices < len(self.first)
        batches = self.first[indices[is_first]], self.second[indices[~is_first] - len(self.first)]
        object_count = max(instances.labels.shape[1] for instances, _ in batches)
        padded = (instances.pad_objects(object_count) for instances, _ in batches)
        instances = Instances(*map(torch.cat, zip(*padded, strict=True)))
        return MaskBatch(instances, torch.cat([masks for _, masks in batches]))

    def pad_batch(self, batch: MaskBatch) -> MaskBatch:
        return batch.pad_objects(
            max(part.instances.max_count for part in (self.first, self.second))
        )


def find_unmasked_categories(split: Split) -> tuple[str, ...]:
    """Return the categories that are annotated with boxes alone: all, if `split` has no mask."""
    masked_labels = split.labels[(split.mask_indices >= 0) & ~split.is_crowd]
    if not len(masked_labels):
        return split.summary.categories
    labels = np.setdiff1d(split.labels[~split.is_crowd], masked_labels)
    return tuple(split.summary.categories[label] for label in labels)


def _build_encoder(in_channels: int, channels: int) -> nn.Sequential:
    return nn.Sequential(
        build_discriminator_block(in_channels, channels),
        build_discriminator_block(channels, 2 * channels),
        build_discriminator_block(2 * channels, 4 * channels),
    )


class MaskDiscriminator(nn.Module):
    """The instance discriminator of (box, mask) pairs, and the global one of their sums."""

    def __init__(self, model_config: MaskModelConfig) -> None:
        super().__init__()
        channels, class_count = model_config.config.width, len(model_config.categories)
        self.instance_encoder = _build_encoder(1, channels)
        self.instance_class_embedding = nn.Embedding(class_count, 4 * channels)
        self.instance_box_projection = nn.Linear(4, 4 * channels)
        nn.init.zeros_(self.instance_class_embedding.weight)
        self.global_class_embedding = nn.Embedding(class_count, GLOBAL_CLASS_CHANNELS)
        self.global_discriminator = nn.Sequential(
            _build_encoder(GLOBAL_CLASS_CHANNELS + 1, channels), nn.Conv2d(4 * channels, 1, 1)
        )

    def forward(
        self, instances: Instances, masks: Tensor, global_masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Packed `masks` (K, M, M) and `global_masks` (B, 1, S, S) -> logits of both."""
        labels, xywh, valid_mask = instances
        objects, _ = instances.pack_objects(len(masks))
        condition = self.instance_class_embedding(objects.labels)
        condition = condition + self.instance_box_projection(objects.xywh)
        features = self.instance_encoder(2 * masks[:, None] - 1)
        instance_logits = (features * condition[..., None, None]).sum(1)

        class_embeddings = self.global_class_embedding(labels) * valid_mask[..., None]
        box_masks = rasterize_boxes(xywh, global_masks.shape[-1])
        global_boxes = torch.einsum("bnc,bnhw->bchw", class_embeddings, box_masks)
        global_logits = self.global_discriminator(torch.cat([global_boxes, global_masks], 1))
        return instance_logits, global_logits


class MaskPosterior(nn.Module):
    """Infers the generator's noise from a true mask, as a conditional VAE (Sohn et al. 2015).

    With independent noise, a reconstruction loss is lowest for the category's mean shape.
    """

    def __init__(self, model_config: MaskModelConfig) -> None:
        super().__init__()
        self.mask_projection = nn.Linear(model_config.mask_size**2, POSTERIOR_DIM)
        self.class_embedding = nn.Embedding(len(model_config.categories), POSTERIOR_DIM)
        self.head = nn.Sequential(
            nn.SiLU(),
            nn.Linear(POSTERIOR_DIM, POSTERIOR_DIM),
            nn.LayerNorm(POSTERIOR_DIM),
            nn.SiLU(),
            nn.Linear(POSTERIOR_DIM, 2 * model_config.config.noise_dim),
        )

    def forward(self, masks: Tensor, labels: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return a posterior sample (K, Z), and each KL divergence from the prior (K,).

        `masks` is (K, M, M), `labels` (K,), and `noise` (K, Z) is standard normal.
        """
        hidden = self.mask_projection(2 * masks.flatten(1) - 1) + self.class_embedding(labels)
        mean, log_std = self.head(hidden).float().chunk(2, 1)
        divergence = (mean.square() + (2 * log_std).exp() - 1) / 2 - log_std
        return mean + log_std.exp() * noise, divergence.sum(1)


class MaskTrainingModule(GanModule):
    """The paper's instance, global and perceptual losses, and an auxiliary cross-entropy."""

    model: MaskGenerator

    def __init__(self, model: MaskGenerator) -> None:
        super().__init__()
        self.model, self.config = model, model.config
        self.discriminator = MaskDiscriminator(model.model_config)
        self.backbone = Backbone(self.config.perceptual)
        self.posterior = MaskPosterior(model.model_config) if self.config.posterior_weight else None

    def forward(self, batch: MaskBatch) -> LossDict:
        config, instances, real = self.config, batch.instances, batch.masks / 255
        gan_loss, losses = config.gan_loss, {}
        objects, _ = instances.pack_objects(len(real))
        # Scaled so that a mean over all objects equals the mean over the valid ones.
        weights = (objects.valid_mask / objects.valid_mask.float().mean())[:, None, None]
        # A fixed shape makes the random stream independent of the padding.
        noise_shape = len(instances.labels) * config.max_objects, config.noise_dim
        noise = torch.randn(noise_shape, device=real.device)[: len(real)]
        if self.posterior:
            noise, divergences = self.posterior(real, objects.labels, noise)
            losses["posterior"] = config.posterior_weight * (weights.flatten() * divergences).mean()
        mask_logits = self.model(instances, noise)
        fake = mask_logits.sigmoid()
        fake_global = self._aggregate_masks(instances, fake)
        real_global = self._aggregate_masks(instances, real)

        def compute_loss(masks: Tensor, global_masks: Tensor, is_real: bool) -> Tensor:
            instance_logits, global_logits = self.discriminator(instances, masks, global_masks)
            instance_loss = compute_discriminator_loss(
                [instance_logits], is_real, gan_loss, weights
            )
            return instance_loss + compute_discriminator_loss([global_logits], is_real, gan_loss)

        real_loss = compute_loss(real, real_global, is_real=True)
        fake_loss = compute_loss(fake.detach(), fake_global.detach(), is_real=False)
        logits = call_frozen(self.discriminator, instances, fake, fake_global)
        instance_loss = compute_generator_loss(logits[:1], gan_loss, weights)
        global_loss = compute_generator_loss(logits[1:], gan_loss)
        fake_features = self.backbone(2 * fake_global.expand(-1, 3, -1, -1) - 1)
        real_features = self.backbone(2 * real_global.expand(-1, 3, -1, -1) - 1)
        perceptual = compute_perceptual_loss(fake_features, real_features)
        cross_entropy = F.binary_cross_entropy_with_logits(mask_logits, real, weights)
        return losses | {
            "instance": config.instance_weight * instance_loss,
            "global": config.global_weight * global_loss,
            "perceptual": config.perceptual_weight * perceptual,
            "pixel": config.pixel_weight * cross_entropy,
            "discriminator": real_loss + fake_loss,
        }

    def _aggregate_masks(self, instances: Instances, masks: Tensor) -> Tensor:
        """Sum packed `masks` (K, M, M) on each scene's canvas: (B, 1, S, S)."""
        (_, xywh, valid_mask), indices = instances.pack_objects(len(masks))
        size, (batch_size, object_count) = self.config.perceptual.size, instances.labels.shape
        canvas_masks = paste_masks(masks * valid_mask[:, None, None], xywh, size, size).float()
        canvas = canvas_masks.new_zeros(batch_size, size, size)
        return canvas.index_add(0, indices // object_count, canvas_masks)[:, None]

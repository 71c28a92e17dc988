"""The image generator's dataset and losses (Hong et al. 2018, section 4.3)."""

from itertools import product
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.core.batching import Indices
from scenewright.data.split import PaddedObjects, Split, compute_mean_masks
from scenewright.models.layout_to_image.config import LayoutConfig
from scenewright.models.layout_to_image.discriminators import (
    LayoutDiscriminator,
    ObjectDiscriminator,
)
from scenewright.models.layout_to_image.model import LayoutToImageGenerator, SemanticMap
from scenewright.models.layout_to_image.segmentation_loss import SegmentationLoss
from scenewright.nn.backbones import Backbone
from scenewright.nn.text_encoder import CaptionEmbeddings, TextEncoderOutput
from scenewright.storage.tensors import normalize_pixels, pad_to_length
from scenewright.structures.instances import Instances
from scenewright.structures.masks import crop_to_boxes, paste_masks
from scenewright.training.augmentation import DiffAugment, find_flippable_scenes
from scenewright.training.feature_losses import (
    DensityRatioLoss,
    TextContrastiveLoss,
    compute_perceptual_loss,
)
from scenewright.training.gan import (
    GanModule,
    call_frozen,
    compute_discriminator_loss,
    compute_generator_loss,
    compute_matching_aware_loss,
)
from scenewright.training.module import LossDict

MAX_CROP_PRIORITY_SIZE = 0.3  # Boxes whose shorter side reaches this are cropped equally often.
SEMANTIC_STAGES = slice(-3, None)  # The feature maps that the segmentation loss takes.


class LayoutBatch(NamedTuple):
    """uint8 `pixels` (B, S, S, 3) and box-frame `masks` (K, M, M), as they are stored.

    `masks` are in the order of `instances.pack_objects`. `is_flipped` (B,) selects the examples
    that `rasterize` mirrors.
    """

    pixels: Tensor
    instances: Instances
    masks: Tensor
    text: TextEncoderOutput
    is_flipped: Tensor

    def rasterize(self) -> tuple[Tensor, Instances, SemanticMap]:
        """Return the images (B, 3, S, S), their objects and their semantic map, after flipping."""
        _, indices = self.instances.pack_objects(len(self.masks))
        images = normalize_pixels(self.pixels)
        masks = self.instances.unpack_objects(self.masks, indices) / 255
        is_flipped = self.is_flipped[:, None, None, None]
        images, masks = (maps.flip(-1).where(is_flipped, maps) for maps in (images, masks))
        x, y, w, h = self.instances.xywh.unbind(-1)
        xywh = torch.stack([(1 - x - w).where(self.is_flipped[:, None], x), y, w, h], -1)
        instances = self.instances._replace(xywh=xywh)
        with torch.autocast(images.device.type, enabled=False):
            canvas_masks = paste_masks(masks, xywh, *images.shape[2:]) >= 0.5
        return images, instances, SemanticMap.from_masks(instances, canvas_masks)


class LayoutDataset:
    """Each caption with its image and ground-truth layout, once per augmentation variant.

    `flip` adds mirrored variants, except of scenes whose captions name a horizontal direction.
    `mean_mask_augmentation` adds variants with each category's mean mask, which resemble
    generated masks.
    """

    def __init__(
        self, split: Split, text_embeddings: CaptionEmbeddings, config: LayoutConfig
    ) -> None:
        self.split, self.text_embeddings = split, text_embeddings
        self.caption_indices = split.find_captions_with_images()
        self.instances = PaddedObjects(split, np.ones_like(split.is_crowd), config.max_objects)
        options = (range(1 + enabled) for enabled in (config.flip, config.mean_mask_augmentation))
        self.variants = torch.tensor(list(product(*options)), dtype=torch.bool)
        self.is_flippable = torch.from_numpy(find_flippable_scenes(split))
        self.mean_masks = None
        if config.mean_mask_augmentation:
            self.mean_masks = (255 * compute_mean_masks(split)).round().byte()

    def __len__(self) -> int:
        return len(self.variants) * len(self.caption_indices)

    def __getitem__(self, indices: Indices) -> LayoutBatch:
        variant_indices, indices = np.divmod(indices, len(self.caption_indices))
        is_flipped, uses_mean_masks = self.variants[variant_indices].T
        caption_indices = self.caption_indices[indices]
        scene_indices = self.split.caption_scene_indices[caption_indices]
        instances, masks = self.instances[scene_indices], self.instances.read_masks(scene_indices)
        if self.mean_masks is not None:
            is_replaced = uses_mean_masks[:, None] & instances.valid_mask
            masks[is_replaced] = self.mean_masks[instances.labels[is_replaced]]
        return LayoutBatch(
            torch.from_numpy(self.split.images[self.split.image_indices[scene_indices]]),
            instances,
            masks[instances.valid_mask],
            self.text_embeddings[caption_indices],
            is_flipped & self.is_flippable[scene_indices],
        )

    def pad_batch(self, batch: LayoutBatch) -> LayoutBatch:
        instances = batch.instances.pad_objects(self.instances.max_count)
        return batch._replace(
            instances=instances,
            masks=pad_to_length(batch.masks, instances.labels.numel(), dim=0),
            text=batch.text.pad_tokens(self.text_embeddings.max_token_count),
        )


class LayoutTrainingModule(GanModule):
    """The paper's adversarial and perceptual losses, and six auxiliary losses.

    Those are pixel L1, mean color, density ratio, text contrastive, segmentation, and adversarial
    on box crops.
    """

    model: LayoutToImageGenerator
    class_specific_networks = (
        "discriminator",
        "object_discriminator",
        "segmentation_loss",
        "text_contrastive_loss",
    )

    def __init__(self, model: LayoutToImageGenerator) -> None:
        super().__init__()
        self.model, model_config = model, model.model_config
        config = self.config = model.config
        self.backbone = Backbone(config.perceptual)
        self.second_backbone = Backbone(config.second_backbone) if config.second_backbone else None
        backbones = filter(None, (self.backbone, self.second_backbone))
        channels = [count for backbone in backbones for count in backbone.channels]
        self.discriminator = LayoutDiscriminator(model_config, channels)
        self.color_head = nn.Linear(config.class_channels, 3)
        dims = channels, model_config.text_dim, config.batch_size
        self.density_ratio_loss = DensityRatioLoss(*dims) if config.density_ratio_weight else None
        self.text_contrastive_loss = (
            TextContrastiveLoss(*dims) if config.text_contrastive_weight else None
        )
        self.object_discriminator = (
            ObjectDiscriminator(model_config, channels) if config.object_weight else None
        )
        self.segmentation_loss = (
            SegmentationLoss(channels[SEMANTIC_STAGES], len(model_config.categories) + 1)
            if config.segmentation_weight
            else None
        )

    def sample_images(
        self, model: LayoutToImageGenerator, batch: LayoutBatch
    ) -> tuple[Tensor, Tensor]:
        real, _, semantic_map = batch.rasterize()
        return _generate_images(model, semantic_map, batch.text.to_float())[0], real

    def forward(self, batch: LayoutBatch) -> LossDict:
        config, gan_loss, text = self.config, self.config.gan_loss, batch.text.to_float()
        real, instances, semantic_map = batch.rasterize()
        fake, object_embeddings = _generate_images(self.model, semantic_map, text)
        losses = {"pixel": config.pixel_weight * F.l1_loss(fake, real)}
        if config.colour_weight:
            color_loss = self._compute_color_loss(object_embeddings, real, semantic_map)
            losses["color"] = config.colour_weight * color_loss
        losses |= self._compute_object_losses(fake, real, instances)
        if config.augment:
            augmentation = DiffAugment(real)
            real, fake = augmentation(real), augmentation(fake)
            visibility = augmentation.translate(semantic_map.visibility)
            semantic_map = semantic_map._replace(visibility=visibility)
        real_features, fake_features = self.extract_features(real), self.extract_features(fake)
        losses |= self._compute_feature_losses(
            fake_features, real_features, F.normalize(text.sentence)
        )
        semantic_map = semantic_map.downsample(real.shape[-1] // 4)
        if self.segmentation_loss:
            segmentation, losses["segmentation_probe"] = self.segmentation_loss(
                fake_features[SEMANTIC_STAGES], real_features[SEMANTIC_STAGES], semantic_map
            )
            losses["segmentation"] = config.segmentation_weight * segmentation

        conditions = semantic_map, text.sentence
        real_output = self.discriminator(real, real_features, *conditions)
        detached_features = [features.detach() for features in fake_features]
        detached_output = self.discriminator(fake.detach(), detached_features, *conditions)
        fake_output = call_frozen(self.discriminator, fake, fake_features, *conditions)
        adversarial = compute_generator_loss([*fake_output.patches, fake_output.matched], gan_loss)
        perceptual = compute_perceptual_loss(fake_features, real_features)
        real_loss = compute_discriminator_loss(real_output.patches, True, gan_loss)
        fake_loss = compute_discriminator_loss(detached_output.patches, False, gan_loss)
        matching_loss = compute_matching_aware_loss(real_output, detached_output, gan_loss)
        return {
            "adversarial": config.adversarial_weight * adversarial,
            "perceptual": config.perceptual_weight * perceptual,
            **losses,
            "discriminator": real_loss + fake_loss,
            "discriminator_text": matching_loss,
        }

    def extract_features(self, images: Tensor) -> list[Tensor]:
        """(B, 3, S, S) -> one map (B, C, H, W) per stage of each backbone."""
        feature_maps: list[Tensor] = self.backbone(images)
        # A ViT's activations are a tenth of a ResNet's, and spectral norm limits the heads' gain.
        for features in self.second_backbone(images) if self.second_backbone else ():
            normalized = F.layer_norm(features.movedim(1, -1), features.shape[1:2])
            feature_maps.append(normalized.movedim(-1, 1))
        return feature_maps

    def _compute_color_loss(
        self, object_embeddings: Tensor, images: Tensor, semantic_map: SemanticMap
    ) -> Tensor:
        """Regress each layer's mean color from its embedding, which supervises the attention."""
        visibility = semantic_map.visibility.flatten(2)
        areas = visibility.sum(-1, keepdim=True)
        mean_colors = visibility / areas.clamp(min=1) @ images.flatten(2).mT
        predicted_colors: Tensor = self.color_head(object_embeddings)
        errors = (predicted_colors.float() - mean_colors.float()).square()
        return (errors * (areas > 0)).mean(-1).sum() / (areas > 0).sum()

    def _compute_object_losses(self, fake: Tensor, real: Tensor, instances: Instances) -> LossDict:
        """Adversarial losses on the crop of one random box per image, if `object_weight` is set."""
        if not self.object_discriminator:
            return {}
        sizes = instances.xywh[..., 2:].amin(-1).clamp(max=MAX_CROP_PRIORITY_SIZE)
        cumulative_weights = (sizes.pow(3) * instances.valid_mask).cumsum(1)
        thresholds = torch.rand_like(sizes[:, :1]) * cumulative_weights[:, -1:]
        indices = (cumulative_weights < thresholds).sum(1, keepdim=True)
        labels = instances.labels.gather(1, indices)[:, 0]
        xywh = instances.xywh.take_along_dim(indices[..., None], 1)[:, 0]
        weights = instances.valid_mask[:, :1, None].float()  # 0 for an image without objects.

        fake_features, real_features = (
            self.extract_features(crop_to_boxes(images, xywh, images.shape[-1]))
            for images in (fake, real)
        )
        gan_loss, detached_features = self.config.gan_loss, [f.detach() for f in fake_features]
        real_logits = self.object_discriminator(real_features, labels)
        detached_logits = self.object_discriminator(detached_features, labels)
        fake_logits = call_frozen(self.object_discriminator, fake_features, labels)
        adversarial = compute_generator_loss(fake_logits, gan_loss, weights)
        real_loss = compute_discriminator_loss(real_logits, True, gan_loss, weights)
        fake_loss = compute_discriminator_loss(detached_logits, False, gan_loss, weights)
        return {
            "object": self.config.object_weight * adversarial,
            "discriminator_object": real_loss + fake_loss,
        }

    def _compute_feature_losses(
        self, fake_features: list[Tensor], real_features: list[Tensor], unit_sentence: Tensor
    ) -> LossDict:
        """The density-ratio and text-contrastive losses, where their weights are nonzero."""
        losses, inputs = {}, (fake_features, real_features, unit_sentence)
        if self.density_ratio_loss:
            density_ratio = self.density_ratio_loss(*inputs)
            losses["density_ratio"] = self.config.density_ratio_weight * density_ratio
        if self.text_contrastive_loss:
            text_contrastive, losses["text_projection"] = self.text_contrastive_loss(*inputs)
            losses["text_contrastive"] = self.config.text_contrastive_weight * text_contrastive
        return losses


def _generate_images(
    model: LayoutToImageGenerator, semantic_map: SemanticMap, text: TextEncoderOutput
) -> tuple[Tensor, Tensor]:
    """Return images (B, 3, S, S) from random noise, and the object embeddings (B, N + 1, C)."""
    object_embeddings = model.embed_objects(semantic_map.labels, text)
    noise = torch.randn(len(text.sentence), model.noise_size, device=text.sentence.device)
    return model(semantic_map, object_embeddings, text.sentence, noise), object_embeddings

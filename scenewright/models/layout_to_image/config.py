"""The `layout` section of params.yaml."""

from typing import Annotated

from msgspec import Meta

from scenewright.core.config import BackboneConfig, NonNegativeFloat, NonNegativeInt, PositiveInt
from scenewright.training.config import GanLoss, TrainingConfig


class LayoutConfig(TrainingConfig, frozen=True):
    widths: Annotated[tuple[PositiveInt, ...], Meta(min_length=2)]
    residual_blocks: NonNegativeInt
    class_channels: PositiveInt
    noise_dim: PositiveInt
    word_attention: bool
    max_objects: PositiveInt
    discriminator_channels: PositiveInt
    pretrained_discriminator: bool
    gan_loss: GanLoss
    augment: bool
    perceptual: BackboneConfig
    second_backbone: BackboneConfig | None
    adversarial_weight: NonNegativeFloat
    object_weight: NonNegativeFloat
    perceptual_weight: NonNegativeFloat
    pixel_weight: NonNegativeFloat
    colour_weight: NonNegativeFloat
    density_ratio_weight: NonNegativeFloat
    text_contrastive_weight: NonNegativeFloat
    segmentation_weight: NonNegativeFloat
    flip: bool
    mean_mask_augmentation: bool

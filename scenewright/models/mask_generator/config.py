"""The `masks` section of params.yaml."""

from scenewright.core.config import BackboneConfig, NonNegativeFloat, NonNegativeInt, PositiveInt
from scenewright.training.config import GanLoss, TrainingConfig


class MaskConfig(TrainingConfig, frozen=True):
    width: PositiveInt
    grid: PositiveInt
    noise_dim: PositiveInt
    shape_mapping_dim: NonNegativeInt
    max_objects: PositiveInt
    gan_loss: GanLoss
    perceptual: BackboneConfig
    instance_weight: NonNegativeFloat
    global_weight: NonNegativeFloat
    perceptual_weight: NonNegativeFloat
    pixel_weight: NonNegativeFloat
    posterior_weight: NonNegativeFloat

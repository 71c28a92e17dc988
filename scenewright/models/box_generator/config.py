"""The `boxes`, `extra_layouts` and `sampling` sections of params.yaml."""

from scenewright.core.config import Config, Fraction, NonNegativeFloat, PositiveInt
from scenewright.training.config import TrainingConfig

MIN_BOX_SIZE = 0.02  # The minimum width and height of a sampled box, as a fraction of the canvas.


class BoxConfig(TrainingConfig, frozen=True):
    width: PositiveInt
    mixture_components: PositiveInt
    dropout: Fraction
    max_objects: PositiveInt
    label_weight: NonNegativeFloat
    box_weight: NonNegativeFloat
    count_weight: NonNegativeFloat
    plan_conditioning_probability: Fraction


class ExtraLayoutsConfig(Config, frozen=True):
    path: str | None
    split: str
    captions: PositiveInt


class SamplingConfig(Config, frozen=True):
    guided: bool
    implied_object_threshold: Fraction
    max_overlap: Fraction
    label_temperature: NonNegativeFloat
    box_temperature: NonNegativeFloat
    open_vocabulary: bool = False

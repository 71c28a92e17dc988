"""The twelve trained models at a preset's sizes, over synthetic data in a temporary directory."""

import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from model_cases import CASE_BUILDERS, IMAGE_GENERATORS
from synthetic_data import DataSizes, SyntheticData, use_random_backbones
from toys import load_preset

__all__ = ["IMAGE_GENERATORS", "PRESETS", "build_case", "load_data", "use_random_backbones"]

MODEL_GROUPS = (
    ("boxes", "masks", "layout", "captioner", "terms", "stylist"),
    ("teacher", "matcher", "mirror", "editor"),
    ("recipe_matcher", "cook"),
)
# Each model's preset, by scale.
PRESETS = {
    scale: {
        name: preset for preset, names in zip(presets, MODEL_GROUPS, strict=True) for name in names
    }
    for scale, presets in {
        "paper": ("coco", "cub", "recipe1m"),
        "small": ("coco-small", "cub-small", "recipes-small"),
        "demo": ("scenes-demo", "objects-demo", "dishes-demo"),
    }.items()
}
DATA_SIZES = {
    "paper": DataSizes(),
    "small": DataSizes(vocabulary_size=2000, text_dim=384),
    "demo": DataSizes(
        category_count=12, vocabulary_size=100, text_dim=384, object_counts=(1, 3, 8)
    ),
}
_temporary_directory = TemporaryDirectory()


@cache
def load_data(preset, scale):
    params = load_preset(preset, **({} if scale == "demo" else {"dataset.path": "unused"}))
    return SyntheticData(params, DATA_SIZES[scale], Path(_temporary_directory.name, preset))


@cache
def build_case(name, scale="paper"):
    return CASE_BUILDERS[name](load_data(PRESETS[scale][name], scale))

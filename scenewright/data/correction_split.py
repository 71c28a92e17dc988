"""Prepare corrections as a split that is added, with a weight, to a model's training data."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from scenewright.core.batching import Indices
from scenewright.data.corrected_layouts import CorrectedLayout
from scenewright.data.holdout import filter_extra_scenes
from scenewright.data.prepare import write_split
from scenewright.data.samples import REPEAT_SEPARATOR
from scenewright.data.scene import Instance, Scene
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary
from scenewright.storage.images import Pixels
from scenewright.storage.records import write_json
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.rle import decode_mask


class CorrectionSplit(NamedTuple):
    """`split` has one scene and one caption for each of `corrections`."""

    split: Split
    corrections: list[CorrectedLayout]
    weight: float

    def repeat_indices(self, indices: Indices) -> Indices:
        """Repeat each of `indices` `weight` times on average, and return at least one."""
        count = max(round(self.weight * len(indices)), 1)
        return indices[np.arange(count) * len(indices) // count]


def prepare_correction_split(
    corrections: Sequence[CorrectedLayout],
    weight: float,
    dataset_directory: Path,
    output_directory: Path,
    drop_counts: Counter[str],
) -> CorrectionSplit | None:
    """Write the `corrections` that may be trained on, or return None if there are none.

    One that shares an id or a caption with a validation or held-out scene is left out, and so is
    one with a label that the dataset lacks. `drop_counts` is incremented by reason.
    """
    train, val = Split(dataset_directory, "train"), Split(dataset_directory, "val")
    categories, mask_size = train.summary.categories, train.summary.mask_size
    usable = [
        correction
        for correction in corrections
        if all(instance.label in categories for instance in correction.layout.things)
    ]
    drop_counts["scenes with a label that the dataset lacks"] += len(corrections) - len(usable)
    scenes = [_to_scene(correction.layout, mask_size) for correction in usable]
    scenes = list(filter_extra_scenes(scenes, train, val, drop_counts))
    if not scenes:
        return None
    counts = write_split(output_directory / "train", scenes, categories)
    summary = DatasetSummary(categories, train.summary.image_size, mask_size, {"train": counts}, {})
    write_json(output_directory / "dataset.json", summary)
    kept_keys = {(scene.id, scene.captions[0]) for scene in scenes}
    kept_corrections = [
        correction
        for correction in usable
        if (_get_scene_id(correction.layout), correction.layout.caption) in kept_keys
    ]
    return CorrectionSplit(Split(output_directory, "train"), kept_corrections, weight)


def _get_scene_id(layout: Layout) -> str:
    """A repeat of a validation scene gets that scene's id, so that it is recognized."""
    return layout.id.partition(REPEAT_SEPARATOR)[0]


def _to_scene(layout: Layout, mask_size: int) -> Scene:
    instances = [
        Instance(instance.label, instance.xywh, False, _crop_mask(layout, instance, mask_size))
        for instance in layout.things
    ]
    return Scene(_get_scene_id(layout), [layout.caption], instances=instances)


def _crop_mask(layout: Layout, instance: LayoutObject, mask_size: int) -> Pixels | None:
    """Return the mask (M, M) inside the box of `instance`, or None if it has none there."""
    if not (instance.mask_rle and mask_size):
        return None
    image = Image.fromarray(
        decode_mask(instance.mask_rle, layout.height, layout.width) * np.uint8(255)
    )
    x, y, w, h = layout.get_pixel_box(instance)
    xyxy = max(x, 0), max(y, 0), min(x + w, layout.width), min(y + h, layout.height)
    mask = np.asarray(image.resize((mask_size, mask_size), Image.Resampling.BILINEAR, xyxy))
    return mask if mask.any() else None

"""Select the scenes that are used for evaluation, and map samples back to them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from scenewright.core.errors import InputError
from scenewright.core.seeds import derive_seed
from scenewright.data.split import PaddedObjects, Split
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.masks import encode_pasted_masks

REPEAT_SEPARATOR = "//"  # No id that derives from a file path contains it.


def select_scenes(split: Split, count: int) -> list[int]:
    """Return the indices of up to `count` captioned scenes, ordered by the hashes of their ids.

    If `split` has any images, scenes without an image are excluded.
    """
    scene_indices = np.unique(split.caption_scene_indices)
    if len(split.images):
        scene_indices = scene_indices[split.image_indices[scene_indices] >= 0]
    if len(scene_indices) < 2:
        raise InputError(f"The {split.name} split needs at least two usable, captioned images.")
    return sorted(scene_indices.tolist(), key=lambda index: derive_seed(split.ids[index]))[:count]


def find_scenes(split: Split, samples: Iterable[Layout]) -> list[int]:
    """Return the index in `split` of each sample's scene."""
    indices = {scene_id: index for index, scene_id in enumerate(split.ids)}
    return [
        indices[sample.id if sample.id in indices else sample.id.rpartition(REPEAT_SEPARATOR)[0]]
        for sample in samples
    ]


def find_distinct_scenes(split: Split, samples: Iterable[Layout]) -> list[int]:
    """Return the scene indices of the leading samples: all scenes occur once before any repeats.

    Caption metrics use only these, since repeats of a real image would narrow their intervals.
    """
    return list(dict.fromkeys(find_scenes(split, samples)))


def build_ground_truth_layouts(
    split: Split, scene_indices: list[int], with_masks: bool
) -> list[Layout]:
    """Return a layout per scene, with its first caption and its annotated objects.

    Crowd annotations are included only `with_masks`. Repeat N of a scene takes the next caption
    and the id `SCENE//N`, which gives it a different seed.
    """
    image_size, layouts = split.summary.image_size, []
    occurrence_counts: Counter[int] = Counter()
    annotations = PaddedObjects(split, ~split.is_crowd | with_masks, len(split.labels))
    for scene_index in scene_indices:
        batch_indices = np.array([scene_index])
        labels, xywh, valid_mask = annotations[batch_indices]
        names = [split.summary.categories[label] for label in labels[valid_mask]]
        mask_rles: list[str] | list[None] = [None] * len(names)
        if with_masks and names:
            masks = annotations.read_masks(batch_indices)[0] / 255
            mask_rles = encode_pasted_masks(masks, xywh[0], image_size, image_size)
        objects = tuple(map(LayoutObject, names, map(tuple, xywh[valid_mask].tolist()), mask_rles))
        captions, repeat = split.get_captions(scene_index), occurrence_counts[scene_index]
        occurrence_counts[scene_index] += 1
        sample_id = split.ids[scene_index] + (f"{REPEAT_SEPARATOR}{repeat}" if repeat else "")
        caption = captions[repeat % len(captions)]
        layouts.append(Layout(sample_id, caption, image_size, image_size, objects))
    return layouts

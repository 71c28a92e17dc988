"""Read one split of a prepared dataset."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scenewright.core.batching import Indices, iterate_batches
from scenewright.core.errors import InputError
from scenewright.data.summary import read_summary
from scenewright.storage.records import read_table
from scenewright.storage.shards import Shards
from scenewright.structures.instances import Instances

MASK_BATCH_SIZE = 4096


class Split:
    """The columns of a split's tables of scenes, captions and objects.

    `image_indices` (per scene) and `mask_indices` (per object) index `images` and `masks`. They
    are -1 where there is no image or no mask.
    """

    def __init__(self, dataset_directory: Path, name: str) -> None:
        self.directory = directory = dataset_directory / name
        self.name = name
        self.summary = read_summary(dataset_directory)
        self.images, self.masks = Shards(directory / "photos"), Shards(directory / "masks")

        scenes = read_table(directory / "scenes.parquet")
        self.ids: list[str] = scenes["id"].to_pylist()
        self.image_indices: Indices = scenes["photo"].to_numpy()

        captions = read_table(directory / "captions.parquet")
        self.captions: list[str] = captions["text"].to_pylist()
        self.caption_scene_indices: Indices = captions["scene"].to_numpy()

        objects = read_table(directory / "things.parquet")
        self.object_scene_indices: Indices = objects["scene"].to_numpy()
        self.labels: Indices = objects["label"].to_numpy()
        self.xywh = np.stack([objects[axis].to_numpy() for axis in "xywh"], axis=1)
        self.is_crowd: NDArray[np.bool_] = objects["crowd"].to_numpy()
        self.mask_indices: Indices = objects["mask"].to_numpy()

    def get_captions(self, scene_index: int) -> list[str]:
        start, end = np.searchsorted(self.caption_scene_indices, [scene_index, scene_index + 1])
        return self.captions[start:end]

    def find_captions_with_images(self) -> Indices:
        """Return the indices of the captions whose scene has an image."""
        caption_indices = np.flatnonzero(self.image_indices[self.caption_scene_indices] >= 0)
        if not len(caption_indices):
            raise InputError(
                f"The {self.name} split has no captioned image. To train on boxes alone, "
                "set branches.layout=[] and branches.captions=[]."
            )
        return caption_indices


class PaddedObjects:
    """Padded batches of the `max_objects` largest objects per scene for which `is_selected`."""

    def __init__(self, split: Split, is_selected: NDArray[np.bool_], max_objects: int) -> None:
        self.split = split
        self._object_indices = np.flatnonzero(is_selected)
        scene_indices = split.object_scene_indices[self._object_indices]
        counts = np.bincount(scene_indices, minlength=len(split.ids))
        self._offsets = counts.cumsum() - counts
        self.counts = np.minimum(counts, max_objects)
        self.max_count = int(self.counts.max(initial=1))

    def __getitem__(self, scene_indices: Indices) -> Instances:
        object_indices, valid_mask = self._select_objects(scene_indices)
        labels = np.zeros(valid_mask.shape, np.int64)
        xywh = np.tile(np.array([0, 0, 1, 1], np.float32), (*valid_mask.shape, 1))
        labels[valid_mask] = self.split.labels[object_indices]
        xywh[valid_mask] = self.split.xywh[object_indices]
        return Instances(*map(torch.from_numpy, (labels, xywh, valid_mask)))

    def read_masks(self, scene_indices: Indices) -> Tensor:
        """Return uint8 masks (B, N, M, M) from 0 to 255. An object without one fills its box."""
        object_indices, valid_mask = self._select_objects(scene_indices)
        mask_size = self.split.summary.mask_size
        mask_indices = self.split.mask_indices[object_indices]
        masks = np.full((len(object_indices), mask_size, mask_size), 255, np.uint8)
        if (has_mask := mask_indices >= 0).any():
            masks[has_mask] = self.split.masks[mask_indices[has_mask]]
        padded_masks = np.zeros((*valid_mask.shape, mask_size, mask_size), np.uint8)
        padded_masks[valid_mask] = masks
        return torch.from_numpy(padded_masks)

    def _select_objects(self, scene_indices: Indices) -> tuple[Indices, NDArray[np.bool_]]:
        """Return flat object indices, and the mask (B, N) of their positions in the batch."""
        counts = self.counts[scene_indices, None]
        positions = np.arange(counts.max(initial=1))
        valid_mask = positions < counts
        selected = (self._offsets[scene_indices, None] + positions)[valid_mask]
        return self._object_indices[selected], valid_mask


def read_class_indices(split: Split) -> Indices:
    """Return each scene's species or recipe index, or its own index if the split has no classes.

    Matching losses don't use scenes of one class as each other's negatives.
    """
    scenes = read_table(split.directory / "scenes.parquet")
    if "class" not in scenes.column_names:
        return np.arange(len(split.ids))
    return np.unique(scenes["class"].to_numpy(), return_inverse=True)[1]


def compute_mean_masks(split: Split) -> Tensor:
    """Return the mean mask of each category (L, M, M) without crowds, or ones if it has none."""
    mask_size = split.summary.mask_size
    mean_masks = np.zeros((len(split.summary.categories), mask_size, mask_size))
    is_usable = (split.mask_indices >= 0) & ~split.is_crowd
    for label, mean_mask in enumerate(mean_masks):
        mask_indices = split.mask_indices[(split.labels == label) & is_usable]
        mean_mask += not len(mask_indices)
        for batch_indices in iterate_batches(mask_indices, MASK_BATCH_SIZE):
            mean_mask += split.masks[batch_indices].sum(0) / (255 * len(mask_indices))
    return torch.from_numpy(mean_masks)

"""The box generator's datasets: sentence embeddings paired with labeled boxes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.core.batching import Indices, select_evenly_spaced
from scenewright.data.split import PaddedObjects, Split
from scenewright.nn.padding import find_valid_indices
from scenewright.nn.text_encoder import CaptionEmbeddings
from scenewright.structures.instances import Instances

MAX_VALIDATION_CAPTIONS = 2048


def compute_step_mask(valid_mask: Tensor) -> Tensor:
    """(B, N) -> (B, N + 1): the decoder takes one step per object, and one for the end token."""
    return F.pad(valid_mask, (1, 0), value=True)


class BoxBatch(NamedTuple):
    """`step_indices` are the valid indices of the step mask (see `scenewright.nn.padding`)."""

    sentence_embeddings: Tensor
    objects: Instances
    step_indices: Tensor | None = None

    @classmethod
    def from_objects(cls, sentence_embeddings: Tensor, objects: Instances) -> Self:
        step_indices = find_valid_indices(compute_step_mask(objects.valid_mask))
        return cls(sentence_embeddings, objects, step_indices)

    def pad_objects(self, object_count: int) -> Self:
        return type(self)(self.sentence_embeddings, self.objects.pad_objects(object_count))


class BoxDataset:
    """Each caption with its scene's objects, sorted left to right, without crowd annotations.

    If `embeddings` has fewer entries than `split` has captions, they belong to the captions that
    `select_evenly_spaced` selects. `embedding_indices` restricts the dataset to a subset of them.
    """

    def __init__(
        self,
        split: Split,
        embeddings: CaptionEmbeddings,
        max_objects: int,
        embedding_indices: Indices | None = None,
    ) -> None:
        if embedding_indices is None:
            embedding_indices = np.arange(len(embeddings))
        caption_indices = select_evenly_spaced(len(split.captions), len(embeddings))
        self.embeddings, self.embedding_indices = embeddings, embedding_indices
        self.scene_indices = split.caption_scene_indices[caption_indices[embedding_indices]]
        self.objects = PaddedObjects(split, ~split.is_crowd, max_objects)

    def __len__(self) -> int:
        return len(self.scene_indices)

    def __getitem__(self, indices: Indices) -> BoxBatch:
        labels, xywh, valid_mask = self.objects[self.scene_indices[indices]]
        order = xywh[..., 0].where(valid_mask, torch.inf).argsort(dim=1, stable=True)
        labels, xywh = labels.gather(1, order), xywh.take_along_dim(order[..., None], dim=1)
        sentence_embeddings = self.embeddings[self.embedding_indices[indices]].sentence
        return BoxBatch.from_objects(sentence_embeddings, Instances(labels, xywh, valid_mask))

    def pad_batch(self, batch: BoxBatch) -> BoxBatch:
        return batch.pad_objects(self.objects.max_count)

    def get_validation_batch(self) -> BoxBatch:
        """Return a fixed batch of at most `MAX_VALIDATION_CAPTIONS` evenly spaced samples."""
        return self[select_evenly_spaced(len(self), MAX_VALIDATION_CAPTIONS)]


class ConcatBoxDataset:
    """The concatenation of `datasets`, indexed by batch."""

    def __init__(self, datasets: Sequence[BoxDataset]) -> None:
        self.datasets, self.offsets = datasets, np.cumsum([0, *map(len, datasets)])

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __getitem__(self, indices: Indices) -> BoxBatch:
        dataset_indices = np.searchsorted(self.offsets, indices, side="right") - 1
        batches = [
            self.datasets[index][indices[dataset_indices == index] - self.offsets[index]]
            for index in np.unique(dataset_indices)
        ]
        max_length = max(batch.objects.labels.shape[1] for batch in batches)
        padded_batches = [
            (batch.sentence_embeddings, *batch.objects.pad_objects(max_length)) for batch in batches
        ]
        inverse_order = torch.from_numpy(dataset_indices.argsort(kind="stable").argsort())
        embeddings, *objects = (
            torch.cat(tensors)[inverse_order] for tensors in zip(*padded_batches, strict=True)
        )
        return BoxBatch.from_objects(embeddings, Instances(*objects))

    def pad_batch(self, batch: BoxBatch) -> BoxBatch:
        return batch.pad_objects(max(dataset.objects.max_count for dataset in self.datasets))

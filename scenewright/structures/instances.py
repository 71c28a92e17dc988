"""The objects of a batch of layouts, as padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.core.errors import create_unknown_name_error
from scenewright.structures.layout import Layout


class Instances(NamedTuple):
    """`labels` (B, N), `xywh` (B, N, 4), and `valid_mask` (B, N), false on trailing padding."""

    labels: Tensor
    xywh: Tensor
    valid_mask: Tensor

    @classmethod
    def from_layouts(cls, layouts: Sequence[Layout], categories: Sequence[str]) -> Self:
        """`labels` index into `categories`. Padding has label 0 and a box that fills the canvas."""
        category_ids = {name: index for index, name in enumerate(categories)}
        object_counts = torch.tensor([len(layout.things) for layout in layouts])
        valid_mask = torch.arange(max(int(object_counts.max()), 1)) < object_counts[:, None]
        instances = [instance for layout in layouts for instance in layout.things]
        for instance in instances:
            if instance.category not in category_ids:
                raise create_unknown_name_error("category", instance.category, categories)
        labels = torch.zeros(valid_mask.shape, dtype=torch.long)
        labels[valid_mask] = torch.tensor(
            [category_ids[instance.category] for instance in instances], dtype=torch.long
        )
        xywh = torch.tensor([0.0, 0.0, 1.0, 1.0]).repeat(*valid_mask.shape, 1)
        boxes = torch.tensor([instance.xywh for instance in instances])
        xywh[valid_mask] = boxes.float().view(-1, 4)
        return cls(labels, xywh, valid_mask)

    def pack_objects(self, count: int) -> tuple[Self, Tensor]:
        """Flatten to `count` objects: all valid ones in order, then padding.

        Also return their indices (`count`,) in the flattened (B * N) axis. Unlike boolean
        indexing, this doesn't synchronize with the device.
        """
        indices = (~self.valid_mask).flatten().byte().argsort(stable=True)[:count]
        return type(self)(*(tensor.flatten(0, 1)[indices] for tensor in self)), indices

    def unpack_objects(self, values: Tensor, indices: Tensor) -> Tensor:
        """Scatter `values` (K, ...) to the `indices` of `pack_objects`, in zeros (B, N, ...)."""
        padded = values.new_zeros(self.labels.numel(), *values.shape[1:])
        unpacked: Tensor = padded.index_copy(0, indices, values).unflatten(0, self.labels.shape)
        return unpacked

    def pad_objects(self, object_count: int) -> Self:
        """Pad N to `object_count`."""
        padding = object_count - self.labels.shape[1]
        canvas_xywh = F.pad(self.xywh.new_ones(len(self.xywh), padding, 2), (2, 0))
        labels, valid_mask = (F.pad(part, (0, padding)) for part in (self.labels, self.valid_mask))
        return type(self)(labels, torch.cat([self.xywh, canvas_xywh], 1), valid_mask)

    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device) for tensor in self))

"""The interfaces that a model implements to be trained by `fit`."""

from typing import Any, ClassVar, Protocol, runtime_checkable

from torch import Tensor, nn

from scenewright.core.batching import Indices
from scenewright.core.device import cast_frozen_layers

LossDict = dict[str, Tensor]


class BatchDataset(Protocol):
    """A dataset that returns a collated batch. The same `indices` always give the same batch."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Indices, /) -> Any: ...


@runtime_checkable
class VariableShapeDataset(BatchDataset, Protocol):
    """A dataset that pads each batch only to its longest example, to transfer fewer bytes."""

    def pad_batch(self, batch: Any, /) -> Any:
        """Pad `batch`, on its own device, to shapes that all batches share. No loss changes."""


class TrainingModule(nn.Module):
    """`forward(batch)` returns weighted loss terms by name, and `fit` minimizes their sum.

    `model` is the submodule that is saved after training. The others exist only for training.
    """

    model: nn.Module
    # The auxiliary networks that fine-tuning doesn't restore if most classes are new.
    class_specific_networks: ClassVar[tuple[str, ...]] = ()

    def sample_images(self, model: Any, batch: Any) -> tuple[Tensor, Tensor] | None:
        """Return the images that `model` generates for `batch`, and the batch's real images.

        Both are (B, 3, S, S) in [-1, 1]. `model` is a copy of `self.model`, such as its EMA.
        A module whose model generates no images returns None.
        """
        return None

    def get_auxiliary_networks(self) -> dict[str, nn.Module]:
        """Return the children that are trained beside `model`, such as a discriminator."""
        return {
            name: child
            for name, child in self.named_children()
            if child is not self.model
            and any(weight.requires_grad for weight in child.parameters())
        }

    def cast_frozen_networks(self) -> None:
        """Apply `cast_frozen_layers` to all children but `model`, which is saved in fp32."""
        for child in self.children():
            if child is not self.model:
                cast_frozen_layers(child)

"""Which examples each training step gets, and how their batch reaches the device."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from lightning_fabric.utilities import move_data_to_device
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor
from torch.utils.data import DataLoader

from scenewright.core.batching import Indices, select_evenly_spaced
from scenewright.core.seeds import derive_seed
from scenewright.data.holdout import partition_captions
from scenewright.data.split import Split
from scenewright.training.module import BatchDataset

GPU_LOADER_WORKER_COUNT = 4
HELD_OUT_IMAGE_FRACTION = 0.02
MIN_HELD_OUT_IMAGES, MAX_HELD_OUT_IMAGES = 16, 256


class ExamplePartition(NamedTuple):
    """Indices into a dataset: the examples that train a model, and those that monitor it."""

    train: Indices
    held_out: Indices

    @classmethod
    def from_dataset(cls, dataset: BatchDataset) -> Self:
        """Train on all examples."""
        return cls(np.arange(len(dataset)), np.empty(0, np.int64))

    @classmethod
    def from_scenes(cls, dataset: BatchDataset, split: Split, scene_indices: Indices) -> Self:
        """Hold out a few of the scenes that `partition_captions` does, with one example each.

        `scene_indices` has each example's scene. `dataset` may consist of several augmented copies
        of those examples. Nothing is held out if the count would be too low for a KID.
        """
        count = min(
            int(HELD_OUT_IMAGE_FRACTION * len(np.unique(scene_indices))), MAX_HELD_OUT_IMAGES
        )
        if count < MIN_HELD_OUT_IMAGES:
            return cls.from_dataset(dataset)
        captions = partition_captions(split, split.find_captions_with_images()).held_out
        candidates = np.intersect1d(split.caption_scene_indices[captions], scene_indices)
        scenes = select_evenly(candidates, count)
        is_held_out = np.resize(np.isin(scene_indices, scenes), len(dataset))
        first_examples = [np.argmax(scene_indices == scene) for scene in scenes]
        return cls(np.flatnonzero(~is_held_out), np.array(first_examples, np.int64))


def select_evenly(indices: Indices, max_count: int) -> Indices:
    """Return up to `max_count` evenly spaced `indices`, since a dataset may be sorted by class."""
    return indices[select_evenly_spaced(len(indices), max_count)]


def iterate_batch_indices(
    example_count: int, batch_size: int, seed: int, steps: range
) -> Iterator[Indices]:
    """Yield each step's indices from consecutive shuffled epochs. `steps` may start anywhere."""
    epoch, offset = divmod(steps.start * batch_size, example_count)
    pending = np.empty(0, np.int64)
    for _ in steps:
        while len(pending) < batch_size:
            generator = np.random.default_rng(derive_seed(seed, "epoch", epoch))
            pending = np.concatenate([pending, generator.permutation(example_count)[offset:]])
            epoch, offset = epoch + 1, 0
        yield pending[:batch_size]
        pending = pending[batch_size:]


def load_batches(
    dataset: BatchDataset,
    batch_indices: Iterable[Indices],
    device: torch.device,
    initialize_worker: Callable[[int], Any] | None = None,
) -> Iterator[Any]:
    """Yield the batch of each of `batch_indices` on `device`, without waiting for the device.

    For CUDA, worker processes prepare the batches ahead, and pinned memory is copied on a stream
    of its own, which overlaps the previous step.
    """
    is_cuda = device.type == "cuda"
    loader = DataLoader(
        dataset,  # type: ignore[arg-type, var-annotated]
        batch_size=None,
        sampler=batch_indices,
        num_workers=GPU_LOADER_WORKER_COUNT if is_cuda else 0,
        pin_memory=is_cuda,
        worker_init_fn=initialize_worker,
    )
    copy_stream = torch.cuda.Stream(device) if is_cuda else None
    for batch in loader:
        if copy_stream is not None:
            batch = _copy_on_stream(batch, copy_stream)
        yield move_data_to_device(batch, device)


def _copy_on_stream(batch: Any, copy_stream: torch.cuda.Stream) -> Any:
    compute_stream = torch.cuda.current_stream(copy_stream.device)

    def copy_tensor(tensor: Tensor) -> Tensor:
        tensor = tensor.to(copy_stream.device, non_blocking=True)
        tensor.record_stream(compute_stream)  # Its memory isn't reused while the step reads it.
        return tensor

    with torch.cuda.stream(copy_stream):
        batch = apply_to_collection(batch, Tensor, copy_tensor)
    compute_stream.wait_stream(copy_stream)
    return batch

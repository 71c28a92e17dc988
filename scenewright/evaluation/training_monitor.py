"""Log a run's losses, learning rate, throughput, samples and KID while it trains.

The flow hands a monitor to the stage, and no stage imports this module. Editing it therefore
retrains nothing.
"""

import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning_fabric.utilities import move_data_to_device
from torch import Tensor

from scenewright.core.device import autocast, get_module_device
from scenewright.evaluation.loggers import create_logger
from scenewright.storage.images import Pixels
from scenewright.storage.records import write_loss_curves
from scenewright.storage.tensors import to_pixels
from scenewright.training.batches import ExamplePartition, select_evenly
from scenewright.training.history import is_due, is_validation_step
from scenewright.training.module import BatchDataset, TrainingModule
from scenewright.training.state import TrainingState

FLUSH_SECONDS = 2
KID_INTERVALS = (100, 200, 500)
TRAINING_SAMPLE_COUNT = 64  # The examples that are sampled if none are held out.
SAMPLE_BATCH_SIZE = 16
GRID_COLUMN_COUNT = 4
FEATURE_IMAGE_SIZE = 64
FEATURE_CHANNELS = (3, 32, 64, 128)


def extract_random_features(images: Tensor) -> Tensor:
    """(B, 3, S, S) -> (B, C): the mean activations of a fixed, untrained convolutional network.

    It needs no download, and no loss optimizes its features, unlike those of a frozen backbone.
    """
    generator = torch.Generator().manual_seed(0)
    features = F.adaptive_avg_pool2d(images.float(), min(images.shape[-1], FEATURE_IMAGE_SIZE))
    means = []
    for in_channels, out_channels in pairwise(FEATURE_CHANNELS):
        kernel = torch.randn(out_channels, in_channels, 3, 3, generator=generator)
        kernel *= (2 / kernel[0].numel()) ** 0.5
        features = F.conv2d(features, kernel.to(images.device), stride=2, padding=1).relu()
        means.append(features.mean((2, 3)))
    return torch.cat(means, 1)


def compute_paired_kid(generated: Tensor, real: Tensor) -> float:
    """Return the KID of images (B, 3, S, S), in random features that are standardized on `real`.

    `generated[i]` is conditioned on `real[i]`'s layout or text. The usual estimator would count
    their similarity and be biased below 0, so this one omits all terms with equal indices.
    """
    generated, real = (
        extract_random_features(images).cpu().double() for images in (generated, real)
    )
    deviation, mean = torch.std_mean(real, 0)
    scale = deviation + 0.1 * deviation.mean() + 1e-6  # A channel may be constant.
    features = (torch.cat([generated, real]) - mean) / scale
    count = len(real)
    kernel = ((features @ features.T / features.shape[1] + 1) ** 3).view(2, count, 2, count)
    terms = kernel[0, :, 0] + kernel[1, :, 1] - kernel[0, :, 1] - kernel[1, :, 0]
    return float(terms.fill_diagonal_(0).sum()) / (count * (count - 1))


def _arrange_grid(images: Tensor) -> Pixels:
    """Tile evenly spaced `images` (B, 3, S, S) into a square grid (H, W, 3)."""
    from torchvision.utils import make_grid

    count = GRID_COLUMN_COUNT**2
    selected = images[:: max(len(images) // count, 1)][:count]
    pixels: Pixels = to_pixels(make_grid(selected, GRID_COLUMN_COUNT, pad_value=1)[None])[0]
    return pixels


class TrainingMonitor:
    """Writes `directory`/losses.csv, and logs through each of `logger_names`."""

    def __init__(
        self,
        state: TrainingState,
        dataset: BatchDataset,
        partition: ExamplePartition,
        *,
        directory: Path,
        logger_names: Sequence[str],
        project: str,
        params: Mapping[str, Any],
    ) -> None:
        self._state, self._dataset, self._csv_path = state, dataset, directory / "losses.csv"
        if len(partition.held_out):
            self._sample_indices, self._kid_tag = partition.held_out, "kid/held_out"
        else:
            self._sample_indices = select_evenly(partition.train, TRAINING_SAMPLE_COUNT)
            self._kid_tag = "kid/training"
        generates_images = type(state.module).sample_images is not TrainingModule.sample_images
        self._logs_images = generates_images and bool(logger_names)
        self._has_logged_real_images = False

        is_new_run = not directory.exists()
        directory.mkdir(parents=True, exist_ok=True)
        first_step = 0 if is_new_run else state.step + 1
        self._runs = [create_logger(name, directory, project, first_step) for name in logger_names]
        for run in self._runs:
            run.logger.log_hyperparams(dict(params))
        for point in state.history if is_new_run else ():  # Those of the run that it extends.
            self._log_history_point(point)
        self._previous_step = state.step
        self._previous_time = self._flush_time = time.monotonic()

    def log_point(self) -> None:
        step, config = self._state.step, self._state.config
        self._log_history_point(self._state.history[-1])
        step_rate = (step - self._previous_step) / (time.monotonic() - self._previous_time)
        self._log_scalars({"samples_per_second": step_rate * config.batch_size}, step)
        is_last_step = step == config.steps
        if self._logs_images and (is_last_step or is_due(step, KID_INTERVALS)):
            self._log_samples(with_grid=is_last_step or is_validation_step(step))
        if time.monotonic() - self._flush_time >= FLUSH_SECONDS:
            self._flush()
        self._previous_step, self._previous_time = step, time.monotonic()

    def close(self) -> None:
        self._flush()
        status = "success" if self._state.step == self._state.config.steps else "failed"
        for run in self._runs:
            run.finalize(status)

    def _log_history_point(self, point: Mapping[str, float]) -> None:
        step = int(point["step"])
        losses = {f"loss/{name}": value for name, value in point.items() if name != "step"}
        self._log_scalars(losses | {"lr": self._state.config.compute_lr(step - 1)}, step)

    def _log_scalars(self, scalars: dict[str, float], step: int) -> None:
        for run in self._runs:
            run.logger.log_metrics(scalars, step)

    def _log_samples(self, with_grid: bool) -> None:
        if (images := self._sample_images()) is None:
            self._logs_images = False
            return
        (generated, real), step = images, self._state.step
        if len(real) > 1:
            self._log_scalars({self._kid_tag: compute_paired_kid(generated, real)}, step)
        grids = {"samples/generated": generated} if with_grid else {}
        if not self._has_logged_real_images:
            grids["samples/real"], self._has_logged_real_images = real, True
        for tag, grid_images in grids.items():
            for run in self._runs:
                run.log_image(tag, _arrange_grid(grid_images), step)

    @torch.no_grad()
    def _sample_images(self) -> tuple[Tensor, Tensor] | None:
        """Return the EMA's images and the real ones, for the same examples and noise each time."""
        model, indices = self._state.ema_model, self._sample_indices
        device, pairs = get_module_device(model), []
        torch.manual_seed(0)  # Each training step sets its own seed.
        for start in range(0, len(indices), SAMPLE_BATCH_SIZE):
            batch = self._dataset[indices[start : start + SAMPLE_BATCH_SIZE]]
            with autocast(device):
                pair = self._state.module.sample_images(model, move_data_to_device(batch, device))
            if pair is None:
                return None
            pairs.append(pair)
        generated, real = (torch.cat(images).float() for images in zip(*pairs, strict=True))
        return generated, real

    def _flush(self) -> None:
        temporary_path = self._csv_path.with_suffix(".partial")
        write_loss_curves(temporary_path, self._state.history)
        temporary_path.replace(self._csv_path)
        for run in self._runs:
            run.logger.save()
        self._flush_time = time.monotonic()

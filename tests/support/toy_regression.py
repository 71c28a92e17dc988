"""A regression task, in a separate module so that spawned processes can import it."""

import os

import torch
from torch import nn

from scenewright.training.config import TrainingConfig
from scenewright.training.module import TrainingModule
from scenewright.training.trainer import TrainerOptions, fit


class RandomImageDataset:
    """Raises RuntimeError after `fail_after` batches, unless that is None."""

    def __init__(self, fail_after=None):
        self.inputs = torch.randn(37, 3, 4, 4, generator=torch.Generator().manual_seed(0))
        self.remaining_batches = fail_after

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, indices):
        if self.remaining_batches is not None:
            if not self.remaining_batches:
                raise RuntimeError("simulated loader failure")
            self.remaining_batches -= 1
        return self.inputs[indices.copy()]


class SignalingDataset(RandomImageDataset):
    """Sends `signal_number` to `pid`, by default its own, while loading batch `batch_count`."""

    def __init__(self, signal_number, batch_count, pid=None):
        super().__init__()
        self.signal_number, self.batch_count, self.pid = signal_number, batch_count, pid

    def __getitem__(self, indices):
        self.batch_count -= 1
        if self.batch_count == 0:
            os.kill(self.pid or os.getpid(), self.signal_number)
        return super().__getitem__(indices)


class RegressionModule(TrainingModule):
    def __init__(self, dropout=0.1):
        super().__init__()
        convolution = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        layers = convolution, nn.BatchNorm2d(16), nn.Dropout(dropout), nn.Conv2d(16, 3, 1)
        self.model = nn.Sequential(*layers).to(memory_format=torch.channels_last)

    def forward(self, batch):
        with torch.autocast("cpu", enabled=False):
            return {"error": (self.model(batch) - batch).square().mean()}


def create_config(**overrides):
    defaults = {
        "steps": 30,
        "batch_size": 8,
        "lr": 0.02,
        "betas": (0.9, 0.99),
        "weight_decay": 0,
        "lr_decay_fraction": 0.5,
        "ema_decay": 0.9,
        "muon_lr_scale": 0,
    }
    return TrainingConfig(**defaults | overrides)


def flatten_weights(model):
    return torch.cat([tensor.flatten() for tensor in model.state_dict().values()])


def train_model(
    directory,
    dataset=None,
    process_count=1,
    dropout=0.1,
    checkpoint_seconds=0,
    related_directories=(),
    validate=None,
    **overrides,
):
    """Return the flattened weights and the loss history."""
    torch.manual_seed(0)
    module = RegressionModule(dropout)
    path, *related_paths = (d / "checkpoint.safetensors" for d in (directory, *related_directories))
    options = TrainerOptions(0, path, process_count, checkpoint_seconds, tuple(related_paths))
    history = fit(
        module, dataset or RandomImageDataset(), create_config(**overrides), options, validate
    )
    return flatten_weights(module.model), history

"""The training loop: data order, resuming, signals, several processes and Muon."""

import os
import signal
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from toy_regression import (
    RandomImageDataset,
    RegressionModule,
    SignalingDataset,
    create_config,
    flatten_weights,
    train_model,
)

from scenewright.core.errors import InputError
from scenewright.training import batches, history, trainer
from scenewright.training.batches import iterate_batch_indices
from scenewright.training.muon import MOMENTUM, Muon
from scenewright.training.trainer import TrainerOptions, fit


def test_each_epoch_is_a_permutation_from_any_start_step():
    indices = np.concatenate(list(iterate_batch_indices(10, 4, 0, range(10))))
    assert [sorted(epoch) for epoch in indices.reshape(4, 10)] == [list(range(10))] * 4
    assert not np.array_equal(indices[:10], indices[10:20])
    assert np.array_equal(
        np.concatenate(list(iterate_batch_indices(10, 4, 0, range(3, 10)))), indices[12:]
    )


@pytest.mark.parametrize("muon_lr_scale", [0, 1])
def test_loss_decreases(tmp_path, muon_lr_scale):
    _, points = train_model(tmp_path, steps=100, muon_lr_scale=muon_lr_scale)
    assert points[-1]["error"] < points[0]["error"] / 3


@pytest.mark.parametrize("process_count", [1, 2])
def test_resumed_run_matches_uninterrupted_run(tmp_path, process_count, capfd):
    expected, expected_history = train_model(
        tmp_path / "uninterrupted", process_count=process_count, muon_lr_scale=1
    )
    with pytest.raises(Exception, match="simulated loader failure"):
        train_model(
            tmp_path / "interrupted",
            RandomImageDataset(fail_after=17),
            process_count,
            muon_lr_scale=1,
        )
    resumed, resumed_history = train_model(
        tmp_path / "interrupted", RandomImageDataset(fail_after=14), process_count, muon_lr_scale=1
    )
    assert "Resuming from step 1" in capfd.readouterr().out
    assert torch.equal(resumed, expected)
    assert resumed_history == expected_history


def read_saved_step(directory):
    with safe_open(directory / "checkpoint.safetensors", "pt") as checkpoint:
        return int(checkpoint.metadata()["step"])


def test_periodic_checkpoint_is_saved_between_history_points(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "LOG_INTERVALS", (100,))
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=count().__next__))
    with pytest.raises(RuntimeError, match="simulated loader failure"):
        train_model(
            tmp_path, RandomImageDataset(fail_after=12), checkpoint_seconds=5, steps=300_000
        )
    assert read_saved_step(tmp_path) == 10


@pytest.fixture
def original_handler():
    """A handler that fails the test. The default handler would terminate pytest."""

    def handle_signal(*_):
        pytest.fail("The trainer did not handle the signal")

    previous = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    yield handle_signal
    for signal_number, previous_handler in previous.items():
        signal.signal(signal_number, previous_handler)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_current_step_and_resuming_reproduces_weights_and_history(
    tmp_path, monkeypatch, original_handler, signal_number
):
    monkeypatch.setattr(history, "LOG_INTERVALS", (10,))
    expected_weights, expected_history = train_model(
        tmp_path / "uninterrupted", checkpoint_seconds=3600
    )
    with pytest.raises(KeyboardInterrupt):
        train_model(tmp_path, SignalingDataset(signal_number, 17), checkpoint_seconds=3600)
    assert read_saved_step(tmp_path) == 17
    assert signal.getsignal(signal_number) is original_handler
    resumed_weights, resumed_history = train_model(tmp_path, checkpoint_seconds=3600)
    assert torch.equal(resumed_weights, expected_weights)
    assert resumed_history == expected_history


def test_signal_to_launcher_stops_all_ranks_and_saves(tmp_path, original_handler):
    dataset = SignalingDataset(signal.SIGTERM, 7, os.getpid())
    with pytest.raises(KeyboardInterrupt):
        train_model(tmp_path, dataset, process_count=2, checkpoint_seconds=3600, steps=3000)
    assert 7 <= read_saved_step(tmp_path) < 3000


def test_signal_to_loader_process_stops_training_and_saves(tmp_path, monkeypatch, original_handler):
    def create_loader(*arguments, **options):
        return torch.utils.data.DataLoader(*arguments, **options | {"num_workers": 1})

    monkeypatch.setattr(batches, "DataLoader", create_loader)  # As on a GPU.
    with pytest.raises(KeyboardInterrupt):
        train_model(tmp_path, SignalingDataset(signal.SIGTERM, 7), checkpoint_seconds=3600)
    assert 1 <= read_saved_step(tmp_path) <= 7


def test_two_processes_match_single_process_with_batch_norm(tmp_path):
    options = {"dropout": 0, "steps": 8}
    one_process, _ = train_model(tmp_path / "one", **options)
    two_processes, _ = train_model(tmp_path / "two", process_count=2, **options)
    assert torch.allclose(one_process, two_processes, atol=1e-4)


def test_weights_with_lowest_validation_loss_are_restored(tmp_path):
    module, snapshots, losses = RegressionModule(), [], iter([2.0, 1.0, 3.0])

    def validate(model):
        snapshots.append(flatten_weights(model))
        return next(losses)

    fit(
        module,
        RandomImageDataset(),
        create_config(steps=120),
        TrainerOptions(0, tmp_path / "checkpoint"),
        validate,
    )
    assert [torch.equal(flatten_weights(module.model), weights) for weights in snapshots] == [
        False,
        True,
        False,
    ]


def test_non_finite_loss_raises_error_with_its_name(tmp_path):
    with pytest.raises(InputError, match=r"'error' is non-finite .* at step \d+. Lower"):
        train_model(tmp_path, lr=1e30)


def test_divergence_between_log_steps_is_reported_with_its_step_and_never_saved(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(history, "LOG_INTERVALS", (100,))
    with pytest.raises(InputError, match="at step 2"):
        train_model(tmp_path, lr=1e30, checkpoint_seconds=3600)
    assert not list(tmp_path.iterdir())


def test_batch_size_must_be_divisible_by_process_count(tmp_path):
    with pytest.raises(InputError, match="can't be split among 3"):
        train_model(tmp_path, process_count=3)


def test_muon_on_convolution_matches_torch_muon_on_flattened_kernel():
    torch.manual_seed(0)
    kernel = torch.zeros(16, 4, 3, 3).to(memory_format=torch.channels_last)
    matrix = torch.zeros(16, 36)
    muon = Muon([kernel], weight_decay=0.1)
    muon.param_groups[0]["lr"] = 0.2 * 0.01  # torch scales its steps by a fifth.
    reference = torch.optim.Muon([matrix], 0.01, 0.02, MOMENTUM, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1)
        muon.step()
        reference.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * matrix.norm()


def test_muon_updates_parameters_of_one_shape_independently():
    shapes = [(16, 4, 3, 3), (40, 16), (16, 4, 3, 3), (40, 16)]
    together, separate = ([torch.ones(shape) for shape in shapes] for _ in range(2))
    for index, (first, second) in enumerate(zip(together, separate, strict=True)):
        first.grad = second.grad = 10**index * torch.randn_like(first)
    for parameters in (together, *([parameter] for parameter in separate)):
        muon = Muon(parameters, weight_decay=0.1)
        muon.param_groups[0]["lr"] = 0.1
        muon.step()
    torch.testing.assert_close(together, separate, atol=0.01, rtol=0)

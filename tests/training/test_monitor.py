"""What a run logs, that logging changes no weights, and which images it holds out."""

from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_regression import RandomImageDataset, RegressionModule, create_config, flatten_weights

from scenewright.core.errors import InputError
from scenewright.evaluation import training_monitor
from scenewright.flows.environment import LOGGER_MODULES, TrainingFlags
from scenewright.storage.records import read_loss_curves
from scenewright.training.batches import ExamplePartition
from scenewright.training.trainer import TrainerOptions, fit

PARTITION = ExamplePartition(np.arange(30), np.arange(30, 37))


class ImageModule(RegressionModule):
    def sample_images(self, model, batch):
        return model(batch + torch.randn_like(batch)).tanh(), batch.tanh()


def train_with_monitor(directory, logger_names=("tensorboard",), dataset=None, module=None):
    torch.manual_seed(0)
    module = module or ImageModule()
    create_monitor = partial(
        training_monitor.TrainingMonitor,
        directory=directory / "run",
        logger_names=logger_names,
        project="study",
        params={"toy.lr": 0.02},
    )
    options = TrainerOptions(
        0, directory / "checkpoint", create_monitor=create_monitor if logger_names else None
    )
    config = create_config(steps=12)
    history = fit(module, dataset or RandomImageDataset(), config, options, partition=PARTITION)
    return flatten_weights(module.model), history


def test_events_hold_curves_and_samples_once_after_resuming_and_no_weight_changes(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(training_monitor, "KID_INTERVALS", (5,))
    with suppress(RuntimeError):
        train_with_monitor(tmp_path, dataset=RandomImageDataset(fail_after=8))
    weights, history = train_with_monitor(tmp_path)
    assert "error=" in capfd.readouterr().err
    assert torch.equal(weights, train_with_monitor(tmp_path / "silent", ())[0])

    events = EventAccumulator(str(tmp_path / "run")).Reload()
    losses, rates = ([event.value for event in events.Scalars(tag)] for tag in ("loss/error", "lr"))
    assert losses == pytest.approx([point["error"] for point in history])
    assert rates == pytest.approx(list(map(create_config(steps=12).compute_lr, range(12))))
    assert all(event.value > 0 for event in events.Scalars("samples_per_second"))
    assert [event.step for event in events.Scalars("kid/held_out")] == [5, 10, 12]
    assert [event.step for event in events.Images("samples/generated")] == [12]


def test_loss_csv_grows_and_held_out_examples_are_never_trained_on(tmp_path, monkeypatch):
    monkeypatch.setattr(training_monitor, "FLUSH_SECONDS", 0)
    module, path, row_counts, batches = ImageModule(), tmp_path / "run/losses.csv", [], []

    def record_step(_, inputs):
        row_counts.append(len(read_loss_curves(path)["error"]) if path.exists() else 0)
        batches.append(inputs[0])

    module.register_forward_pre_hook(record_step)
    train_with_monitor(tmp_path, module=module)
    assert row_counts == list(range(12))
    is_trained = torch.isin(RandomImageDataset().inputs[:, 0, 0, 0], torch.cat(batches))
    assert is_trained.tolist() == [True] * 30 + [False] * 7


def test_kid_is_zero_for_reconstructions_and_exposes_a_collapse():
    first, second = torch.nn.functional.interpolate(torch.randn(64, 3, 4, 4).tanh(), 16).chunk(2)
    compute_kid = training_monitor.compute_paired_kid
    assert compute_kid(second, second) == pytest.approx(0, abs=1e-9)
    assert 0 < compute_kid(0.9 * second, second) < compute_kid(0.5 * second, second)
    assert abs(compute_kid(first, second)) < 0.3
    assert compute_kid(first[:1].expand_as(first), second) > 1


@pytest.mark.parametrize(("scene_count", "expected_count"), [(799, 0), (3000, 60), (20_000, 256)])
def test_few_whole_scenes_are_held_out_from_every_augmented_copy(scene_count, expected_count):
    scene_indices = np.arange(scene_count).repeat(2)
    split = SimpleNamespace(
        ids=list(map(str, range(scene_count))),
        caption_scene_indices=scene_indices,
        find_captions_with_images=lambda: np.arange(len(scene_indices)),
    )
    example_scenes = np.tile(scene_indices, 2)
    train, held_out = ExamplePartition.from_scenes(example_scenes, split, scene_indices)
    assert len(set(example_scenes[held_out])) == len(held_out) == expected_count
    assert not set(example_scenes[held_out]) & set(example_scenes[train])
    assert len(train) == 4 * (scene_count - expected_count)


def test_logger_names_are_validated(monkeypatch):
    def parse_loggers(text):
        monkeypatch.setenv("SCENEWRIGHT_LOGGER", text)
        return TrainingFlags.from_environment().logger_names

    assert parse_loggers("") == parse_loggers("TensorBoard, none") == ("tensorboard",)
    assert parse_loggers("none") == ()
    with pytest.raises(InputError, match="tensorboard"):
        parse_loggers("tensorbord")
    monkeypatch.setitem(LOGGER_MODULES, "wandb", ("uninstalled_module",))
    with pytest.raises(InputError, match="install the extra named wandb"):
        parse_loggers("wandb")

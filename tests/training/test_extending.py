"""Raising `steps` continues an earlier run, and gives the result of a direct one."""

import os
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from toy_regression import RandomImageDataset, create_config, flatten_weights, train_model
from workspaces import hash_artefacts

from scenewright.flows import checkpoints, params
from scenewright.flows.dag import ResourceRequest, Stage, StageRequest
from scenewright.flows.run import run_for_dvc
from scenewright.training import history
from scenewright.training.checkpoints import CHECKPOINT_FILE, get_decay_checkpoint_path

BATCH_LIMIT = 10_000


def compute_erratic_loss(model):
    """Its minimum may lie at any validation step, so it exposes a difference in their schedule."""
    return float((1000 * flatten_weights(model).sum()).sin())


@pytest.mark.parametrize(
    ("lr_decay_fraction", "completed_steps", "new_steps", "expected_cost"),
    [
        (0.4, 25, 50, 35),
        (0.4, 20, 50, 35),  # Interrupted during the decay.
        (0.4, 7, 50, 43),  # Interrupted before it.
        (0.0, 25, 50, 26),
        (1.0, 25, 30, 30),
        (0.4, 25, 20, 20),  # The shorter run decays before the stored step.
    ],
)
def test_extended_run_equals_direct_run(
    tmp_path, monkeypatch, lr_decay_fraction, completed_steps, new_steps, expected_cost
):
    monkeypatch.setattr(history, "LOG_INTERVALS", (2,))
    monkeypatch.setattr(history, "VALIDATION_INTERVALS", (4,))
    options = {
        "lr_decay_fraction": lr_decay_fraction,
        "muon_lr_scale": 1,
        "validate": compute_erratic_loss,
    }
    if completed_steps < 25:
        with pytest.raises(RuntimeError, match="simulated loader failure"):
            train_model(tmp_path / "a", RandomImageDataset(completed_steps), steps=25, **options)
    options["checkpoint_seconds"] = 3600
    if completed_steps == 25:
        train_model(tmp_path / "a", steps=25, **options)

    dataset = RandomImageDataset(BATCH_LIMIT)
    weights, points = train_model(
        tmp_path / "b", dataset, related_directories=[tmp_path / "a"], steps=new_steps, **options
    )
    expected_weights, expected_points = train_model(tmp_path / "c", steps=new_steps, **options)
    assert BATCH_LIMIT - dataset.remaining_batches == expected_cost
    assert torch.equal(weights, expected_weights)
    assert points == expected_points


@pytest.mark.parametrize("fraction", [0, 0.3, 0.4, 0.5, 0.77])
def test_learning_rate_is_exactly_constant_until_its_decay(fraction):
    config = create_config(steps=333, lr=0.003, lr_decay_fraction=fraction)
    rates = [config.compute_lr(step) for step in range(config.steps)]
    assert set(rates[: config.decay_start_step]) == {0.003}
    assert rates == pytest.approx(
        [0.003 * (1 - step / 333) / max(1 - step / 333, fraction) for step in range(333)]
    )


def test_every_validation_step_is_a_log_step_and_survives_subsampling():
    steps = range(1, 60_001)
    points = [
        {"step": step} | ({"validation": 0} if history.is_validation_step(step) else {})
        for step in filter(history.is_log_step, steps)
    ]
    stored = history.subsample_history(points)
    assert len(stored) < 1.1 * history.MAX_STORED_POINTS < len(points)
    validated = [point["step"] for point in stored if "validation" in point]
    assert validated == list(filter(history.is_validation_step, steps))


def make_request(root, key, **section):
    stage = Stage("train_x", (), ".", (), (), (), (), ResourceRequest())
    return StageRequest(stage, root, {"x": section}, {}, key)


def test_only_the_training_step_count_is_ignored_by_the_family_key(tmp_path):
    def compute_key(**section):
        return checkpoints.compute_family_key(make_request(tmp_path, "", **section))

    assert compute_key(steps=1, lr=1) == compute_key(steps=2, lr=1) != compute_key(steps=1, lr=2)
    assert compute_key(lr=1) == compute_key(lr=1, training={"steps": 5})
    assert compute_key(config={"steps": 1}) != compute_key(config={"steps": 2})


def test_finished_runs_keep_one_file_and_their_number_is_bounded(tmp_path):
    def finish_run(key, steps, lr):
        request = make_request(tmp_path, key, steps=steps, lr=lr)
        checkpoints.prune_checkpoints(request)
        path = checkpoints.find_scratch_directories(request, 1, 1)[0] / CHECKPOINT_FILE
        path.parent.mkdir(parents=True)
        for file, step in (path, steps), (get_decay_checkpoint_path(path), steps * 6 // 10):
            save_file({"weight": np.zeros(1)}, file, {"step": str(step)})
        checkpoints.remove_checkpoints(request)
        files = request.checkpoint_directory.glob("*/*")
        return sorted(file.parent.name.partition("-")[0] for file in files)

    assert finish_run("a", 100, lr=1) == ["a"]
    assert finish_run("b", 200, lr=1) == ["b"]
    assert finish_run("c", 10, lr=2) == ["b", "c"]
    assert finish_run("d", 10, lr=3) == ["b", "d"]


def test_a_workspace_extends_its_model_to_the_bytes_of_a_direct_run(workspace, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(workspace)
    thread_count = torch.get_num_threads()
    params.update(workspace, {"captioner.steps": 8})

    def train_captioner():
        run_for_dvc(workspace, "train_captioner@judge", 1)
        torch.set_num_threads(thread_count)
        return hash_artefacts(workspace, "data/models") | hash_artefacts(workspace, "data/losses")

    extended = train_captioner()
    assert "continuing from step 2" in capsys.readouterr().out
    assert list(workspace.glob(".scenewright/runs/train_captioner@judge/*/events.out.tfevents.*"))
    shutil.rmtree(workspace / ".scenewright/resume")
    os.environ["SCENEWRIGHT_LOGGER"] = "none"
    assert train_captioner() == extended
    assert "from step" not in capsys.readouterr().out

"""Nothing is lost, and nothing half done counts as done."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from running import LONG_TRAINING_ARGS, find_checkpoints, find_stage_process, start_training
from workspaces import (
    get_status,
    hash_artefacts,
    run_expecting_error,
    run_scenewright,
    run_workspace,
)

from scenewright.flows import params


def read_log(workspace):
    return (workspace / ".scenewright/logs/train_boxes@boxes.log").read_text()


@pytest.mark.parametrize(("how", "exit_status"), [("ctrl-c", 130), ("stage", 1), ("flow", -9)])
def test_training_resumes_to_the_same_weights(workspace, uninterrupted, how, exit_status):
    before = hash_artefacts(workspace, "data/models")
    with start_training(workspace) as process:
        if how == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        elif how == "stage":
            find_stage_process(process.family(), workspace, "train_boxes@boxes").kill()
        else:
            process.kill()
        _, output = process.communicate()
    assert process.returncode == exit_status, output
    assert not re.search("Traceback|Warning", output)
    assert hash_artefacts(workspace, "data/models") == before
    assert run_workspace(workspace, *LONG_TRAINING_ARGS) == {"train_boxes@boxes": "ran"}
    assert "Resuming from step" in read_log(workspace)
    assert hash_artefacts(workspace, "data/models") == uninterrupted
    assert not find_checkpoints(workspace)


def test_a_second_run_is_told_so_and_other_inputs_start_afresh(workspace):
    with start_training(workspace) as process:
        find_stage_process(process.family(), workspace, "train_boxes@boxes").suspend()
        assert "Another run" in run_expecting_error(workspace, "run", "--set", "seed=5")
        assert params.load(workspace).seed == 0
        assert "train_boxes@boxes" in get_status(workspace)
        find_stage_process(process.family(), workspace, "train_boxes@boxes").resume()
        process.kill()
    run_workspace(workspace, "train_boxes", "--set", "boxes.steps=399", "--set", "seed=1")
    assert "from step" not in read_log(workspace)
    run_workspace(workspace, *LONG_TRAINING_ARGS, "--set", "seed=0")
    assert "Resuming from step" in read_log(workspace)


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        (("scenewright", "run"), "The param boxes"),
        (("dvc", "repro"), "The param boxes"),
        (("scenewright", "run"), "data/text"),
    ],
)
def test_an_edit_during_the_run_is_not_recorded_as_done(workspace, command, edited):
    before = hash_artefacts(workspace, "data/models")
    params.update(workspace, {"boxes.steps": 400})
    with start_training(workspace, *command, "train_boxes") as process:
        if edited == "data/text":
            (workspace / "data/text/note").touch()
        else:
            params.update(workspace, {"boxes.steps": 401})
        _, output = process.communicate()
    assert process.returncode
    assert f"{edited} changed during the run" in output
    assert hash_artefacts(workspace, "data/models") == before
    assert "train_boxes@boxes" in get_status(workspace)
    assert bool(find_checkpoints(workspace)) == (edited != "data/text")


def test_a_failed_stage_stops_only_its_dependants_and_names_its_log(workspace):
    changes = "--set", "masks.lr=1e30", "--set", "describing.beams=1"
    result = run_scenewright(workspace, "run", "--json", *changes, status=2)
    for stage, outcome in {
        "train_masks@layout": "failed",
        "synthesize@layout-predicted": "skipped",
        "report": "skipped",
        "describe_photos@judge": "ran",
    }.items():
        assert f'"{stage}": "{outcome}"' in result.stdout
    assert re.search(r"non-finite.* Log: .*train_masks@layout.log$", result.stderr)
    output_directory = workspace.with_name("out")
    result = run_scenewright(
        workspace, "generate", "a cat", "--until=masks", "--out", output_directory
    )
    assert "the masks model predates params.yaml: masks.lr was 0.004 and is 1e30" in result.stderr
    assert "boxes model" not in result.stderr


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("filling a disk needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


def test_a_full_disk_loses_nothing(trained, small_disk, uninterrupted):
    workspace = shutil.copytree(trained, small_disk / "study")
    with start_training(workspace) as process:
        worker = find_stage_process(process.family(), workspace, "train_boxes@boxes")
        worker.suspend()
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(2**26))
        worker.resume()
        _, output = process.communicate()
    assert process.returncode == 1
    assert "The disk is full" in output
    assert "Traceback" not in output
    (small_disk / "filler").unlink()
    assert run_workspace(workspace, *LONG_TRAINING_ARGS) == {"train_boxes@boxes": "ran"}
    assert hash_artefacts(workspace, "data/models") == uninterrupted

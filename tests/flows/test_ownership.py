"""Scenewright never deletes or replaces a file that it didn't write."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from workspaces import hash_artefacts, run_command, run_expecting_error, run_workspace

from scenewright.core.errors import InputError
from scenewright.data.datasets.scenes_demo import write_coco_split
from scenewright.flows import params, scaffold
from scenewright.flows.checkpoints import prune_checkpoints, remove_checkpoints
from scenewright.flows.dag import ResourceRequest, Stage, StageRequest
from scenewright.flows.inputs import resolve_changes
from scenewright.flows.ownership import protect_outputs, record_written_files
from scenewright.flows.repository import DvcRepository
from scenewright.flows.run import run_pipeline as run_flow


@pytest.fixture(autouse=True)
def _restore_current_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def write_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("It was dark.")
    return path


def protect_all_outputs(root):
    repository = DvcRepository(root)
    protect_outputs(repository, repository.stages)


@pytest.mark.parametrize("data", ["data/dataset", "data/dataset/coco", "data"])
def test_init_refuses_data_that_overlaps_an_output(tmp_path, data):
    for split in ("train", "val"):
        write_coco_split(tmp_path / "w" / data, split, 2)
    before = hash_artefacts(tmp_path, "w")
    with pytest.raises(InputError, match=r"dataset\.path .* overlaps data/"):
        scaffold.create(tmp_path / "w", "coco-small", tmp_path / "w" / data, {})
    assert hash_artefacts(tmp_path, "w") == before


@pytest.mark.parametrize("name", ["data/versions/v1.txt", "data/losses/boxes.csv", "dvc.lock"])
def test_init_refuses_existing_files_at_output_paths(tmp_path, name):
    write_file(tmp_path / "w" / name)
    with pytest.raises(InputError, match="already has"):
        scaffold.create(tmp_path / "w", "tiny", None, {})
    assert list(hash_artefacts(tmp_path, "w")) == [f"w/{name}"]


def test_init_leaves_existing_files_visible_to_git(tmp_path):
    names = ["data/notes.txt", "data/raw [v*] /a.csv", "data/.env", "data/models/mine.pt"]
    for name in names:
        write_file(tmp_path / name)
    scaffold.create(tmp_path, "tiny", None, {})
    write_file(tmp_path / "data/dataset/dataset.json")
    visible = run_command(
        "git", "ls-files", "-oz", "--exclude-standard", cwd=tmp_path
    ).stdout.split("\0")
    assert set(names) <= set(visible)
    assert "data/dataset/dataset.json" not in visible


def test_paper_presets_do_not_link_outputs_to_the_cache(tmp_path):
    scaffold.create(tmp_path, "coco", None, {})
    assert "link" not in (tmp_path / ".dvc/config").read_text()


@pytest.mark.parametrize(
    ("key", "directory"),
    [
        ("styles.story", "data/styles/story"),
        ("extra_layouts.path", "data/extra_layouts"),
        ("text.model", "data/text/bert"),
    ],
)
def test_set_refuses_an_input_at_an_output_path(tmp_path, key, directory):
    scaffold.create(tmp_path, "tiny", None, {})
    file = write_file(tmp_path / directory / "book.txt")
    before = (tmp_path / "params.yaml").read_bytes()
    with pytest.raises(InputError, match=f"{key} .* overlaps"):
        run_flow(tmp_path, (), resolve_changes({key: directory}, tmp_path), False)
    assert file.exists()
    assert (tmp_path / "params.yaml").read_bytes() == before


@pytest.mark.parametrize(
    ("stages", "changes"), [(["nonesuch"], {"seed": 1}), ([], {"extra_layouts.path": "missing"})]
)
def test_a_refused_run_restores_params(tmp_path, stages, changes):
    scaffold.create(tmp_path, "tiny", None, {})
    before = (tmp_path / "params.yaml").read_bytes()
    with pytest.raises(InputError, match=r"nonesuch|missing"):
        run_flow(tmp_path, stages, changes, False)
    assert (tmp_path / "params.yaml").read_bytes() == before


def test_set_resolves_every_path_from_the_current_directory(tmp_path):
    write_file(tmp_path / "w/extra/a.txt")
    write_file(tmp_path / "bert/config.json")
    changes = {"extra_layouts.path": "w/extra", "dataset.path": "coco", "text.model": "bert"}
    assert resolve_changes(changes | {"judge.model": "timm/x"}, Path("w")) == {
        "extra_layouts.path": "extra",
        "dataset.path": str(tmp_path / "coco"),
        "text.model": str(tmp_path / "bert"),
        "judge.model": "timm/x",
    }


def test_run_and_dvc_repro_refuse_a_foreign_file_in_an_output(workspace):
    file = write_file(workspace / "data/models/masks/.notes")
    before = hash_artefacts(workspace, ".")
    assert f"{file} wasn't written by Scenewright" in run_expecting_error(
        workspace, "run", "--set", "seed=1"
    )
    assert params.load(workspace).seed == 0
    assert str(file) in run_command("dvc", "repro", cwd=workspace, status=255).stderr
    assert hash_artefacts(workspace).items() <= before.items()
    assert file.exists()


@pytest.mark.parametrize("name", ["data/versions/mine.json", "data/models/captioner/notes.txt"])
def test_cleanup_refuses_a_foreign_file(workspace, name):
    params.update(workspace, {"branches.captions": []})
    write_file(workspace / name)
    with pytest.raises(InputError, match=f"{name} wasn't written"):
        protect_all_outputs(workspace)


def test_own_outputs_are_recognized_without_the_cache_the_lock_or_the_journal(workspace):
    shutil.rmtree(workspace / ".scenewright")
    (workspace / ".dvc/cache").rename(workspace / "cache")
    protect_all_outputs(workspace)
    (workspace / "cache").rename(workspace / ".dvc/cache")
    (workspace / "dvc.lock").unlink()
    protect_all_outputs(workspace)
    write_file(workspace / "data/text/unrecorded.npy")
    record_written_files(workspace, "data/text", workspace / "data/text")
    protect_all_outputs(workspace)
    assert not list(workspace.glob(".scenewright/backups/*"))


def test_a_users_own_stage_backs_up_an_unrecorded_output(tmp_path):
    scaffold.create(tmp_path, "tiny", None, {})
    with (tmp_path / "dvc.yaml").open("a") as pipeline:
        pipeline.write(
            "  mine: {cmd: echo new > table.txt, deps: [params.yaml], outs: [table.txt]}\n"
        )
    write_file(tmp_path / "table.txt")
    assert run_workspace(tmp_path, "mine") == {"mine": "ran"}
    (backup,) = tmp_path.glob(".scenewright/backups/*/table.txt")
    assert backup.read_text() == "It was dark."


def test_the_longest_and_the_newest_interrupted_trainings_keep_their_checkpoints(tmp_path):
    order = StageRequest(
        Stage("train_x", (), ".", (), (), (), (), ResourceRequest()), tmp_path, {}, {}, "own"
    )
    for age, (key, step) in enumerate({"newest": 5, "short": 7, "longest": 900, "own": 1}.items()):
        checkpoint = order.checkpoint_directory / f"{key}-1x1" / "checkpoint.safetensors"
        checkpoint.parent.mkdir(parents=True)
        save_file({"weight": np.zeros(1)}, checkpoint, {"step": str(step)})
        os.utime(checkpoint, (100 - age, 100 - age))
    prune_checkpoints(order)
    assert len(list(order.checkpoint_directory.iterdir())) == 3
    remove_checkpoints(order)
    assert {path.name for path in order.checkpoint_directory.iterdir()} == {
        "newest-1x1",
        "longest-1x1",
    }

"""DVC's own commands, colleagues' clones, and the places where a workspace may live."""

import json
import re
import shutil
import sys

import pytest
from workspaces import (
    CHECKOUT,
    get_status,
    hash_artefacts,
    run_command,
    run_expecting_error,
    run_scenewright,
    run_workspace,
)

from scenewright.data.datasets.scenes_demo import write_coco_split

IDENTITY = {
    f"GIT_{who}_{what}": "test@example.org"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}


def commit_all(directory):
    run_command("git", "add", "-A", cwd=directory)
    run_command("git", "commit", "-m", "Record the experiment", cwd=directory, **IDENTITY)


@pytest.fixture
def data(tmp_path):
    for split in ("train", "val"):
        write_coco_split(tmp_path / "my data", split, 8)
    return tmp_path / "my data"


def init_workspace(directory, data):
    run_command(
        "scenewright", "init", directory, "--preset=tiny", "--set=dataset.name=coco", "--data", data
    )
    return directory


def test_dvc_can_generate_compare_and_experiment(workspace):
    commit_all(workspace)
    assert "train_boxes" in run_command("dvc", "dag", "--dot", cwd=workspace).stdout
    run_command("dvc", "plots", "show", cwd=workspace)
    assert "data/losses/boxes.csv" in (workspace / "dvc_plots/index.html").read_text()
    run_command("dvc", "exp", "run", "-S", "branches.captions=[]", cwd=workspace, **IDENTITY)
    difference = json.loads(run_command("dvc", "metrics", "diff", "--json", cwd=workspace).stdout)
    assert difference["data/metrics.json"]["real.cider.value"]["new"] is None
    assert get_status(workspace) == {}

    experiment = run_command("dvc", "exp", "list", "--name-only", cwd=workspace).stdout.strip()
    page = workspace.with_name("compared.html")
    result = run_scenewright(workspace, "compare", "HEAD", experiment, "--out", page, "--json")
    assert json.loads(result.stdout)["params"] == {"branches.captions": [["judge"], []]}
    assert page.read_text().count("<img") == 2 * 8
    assert "no revision" in run_expecting_error(workspace, "compare", "HEAD", "nonesuch")


def test_a_clone_inside_a_larger_repository_needs_only_a_pull(tmp_path, data):
    run_command("git", "init", tmp_path / "lab")
    original = init_workspace(tmp_path / "lab" / "my study", data)
    assert not (original / ".git").exists()
    run_workspace(original)
    run_command("dvc", "remote", "add", "-d", "store", tmp_path / "store", cwd=original)
    run_command("dvc", "push", cwd=original)
    commit_all(original)

    page = (original / "data/report.html").read_text()
    assert str(tmp_path) not in page
    assert not re.search('alt="(nearest training|real) image"', page)

    shutil.rmtree(data)
    run_command("git", "clone", tmp_path / "lab", tmp_path / "colleague")
    clone = tmp_path / "colleague" / "my study"
    run_command("dvc", "pull", cwd=clone)
    assert run_workspace(clone) == {}
    assert "Running stage 'dataset'" not in run_command("dvc", "repro", cwd=clone).stdout
    assert hash_artefacts(clone) == hash_artefacts(original)
    assert (
        "No param differs"
        in run_scenewright(clone, "compare", "HEAD", original, cwd=tmp_path).stdout
    )

    assert run_workspace(clone, "--set", "report.dataset_images=true") == {"report": "ran"}
    page = (clone / "data/report.html").read_text()
    assert 'alt="nearest training image"' in page
    assert 'alt="real image"' in page
    assert "not recorded" not in page


def test_a_temporary_experiment_reads_untracked_data_inside_the_workspace(tmp_path):
    workspace = tmp_path / "study"
    for split in ("train", "val"):
        write_coco_split(workspace / "images", split, 8)
    (workspace / ".gitignore").write_text("/images\n")
    commit_all(init_workspace(workspace, workspace / "images"))
    run_command("dvc", "exp", "run", "--temp", "--name=trial", "dataset", cwd=workspace, **IDENTITY)
    run_command("dvc", "exp", "branch", "trial", "result", cwd=workspace, **IDENTITY)
    assert (
        "path: data/dataset" in run_command("git", "show", "result:dvc.lock", cwd=workspace).stdout
    )


def test_a_changed_image_is_noticed_and_a_touched_one_is_not(tmp_path, data):
    workspace, image_file = init_workspace(tmp_path / "study", data), data / "val" / "000001.jpg"
    shutil.rmtree(workspace / ".git")  # As in a source archive.
    run_workspace(workspace, "dataset")
    image_file.touch()
    assert "dataset" not in get_status(workspace)
    image_file.write_bytes(b"no photo")
    assert get_status(workspace)["dataset"] == ["the data changed: val"]
    assert (
        "1 x unreadable photo, first val/000001.jpg"
        in run_command("scenewright", "-C", workspace, "run", "dataset").stderr
    )


def test_data_without_images_trains_the_box_model_alone(tmp_path, data):
    for split in ("train", "val"):
        shutil.rmtree(data / split)
    workspace = init_workspace(tmp_path / "study", data)
    assert [name for name in run_workspace(workspace) if name.startswith("train_")] == [
        "train_boxes@boxes"
    ]
    assert "box_nll" in json.loads((workspace / "data/metrics.json").read_text())["boxes"]


def test_the_wheel_makes_the_same_workspace_and_accepts_the_checkouts_results(trained, tmp_path):
    site = tmp_path / "site"
    run_command(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, CHECKOUT)
    run_command("scenewright", "init", tmp_path / "study", "--preset", "tiny", PYTHONPATH=str(site))
    for name in ("dvc.yaml", "params.yaml", ".dvc/config", "data/.gitignore"):
        assert (tmp_path / "study" / name).read_text() == (trained / name).read_text()
    assert hash_artefacts(site / "scenewright", "flows/released") == hash_artefacts(
        CHECKOUT, "flows/released"
    )
    assert hash_artefacts(site, "scenewright/bundled") == hash_artefacts(
        CHECKOUT, "scenewright/bundled"
    )
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "scenewright"}
    assert get_status(trained, PYTHONPATH=str(site)) == {}

"""Exactly what changed runs again, and plain `dvc repro` decides the same."""

import json
import re
import shutil

import pytest
from workspaces import (
    CHECKOUT,
    get_status,
    hash_artefacts,
    run_command,
    run_scenewright,
    run_workspace,
)

from scenewright.flows import params


def run_dvc_repro(workspace, *targets, **env):
    output = run_command("dvc", "repro", *targets, cwd=workspace, **env).stdout
    outcomes = dict.fromkeys(re.findall(r"Running stage '(.+)'", output), "ran")
    outcomes |= dict.fromkeys(re.findall(r"Stage '(.+)' is cached", output), "restored")
    del outcomes["versions"]
    return outcomes


def run_with_both_tools(workspace, *targets, **env):
    """What `scenewright run` does, once `dvc repro` has done the very same in a copy."""
    workspace_copy = shutil.copytree(workspace, workspace.with_name("twin"))
    outcomes = run_workspace(workspace, *targets, **env)
    assert run_dvc_repro(workspace_copy, *targets, **env) == outcomes
    assert hash_artefacts(workspace_copy) == hash_artefacts(workspace)
    assert get_status(workspace_copy, **env) == get_status(workspace, **env)
    shutil.rmtree(workspace_copy)
    return outcomes


@pytest.fixture
def code(tmp_path):
    """A copy of the source, as an upgraded install would be."""
    package = shutil.copytree(CHECKOUT / "scenewright", tmp_path / "code" / "scenewright")
    for name in ("flows", "stages"):
        shutil.copytree(CHECKOUT / name, package / name)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(CHECKOUT / name, package)
    return tmp_path / "code"


def append_text(path, text):
    path.write_text(path.read_text() + text)


def test_comments_and_docstrings_change_nothing(workspace, code):
    model = code / "scenewright/models/mask_generator/model.py"
    model.write_text(model.read_text().replace('"""The shape', '# A remark.\n"""Our shape'))
    append_text(workspace / "params.yaml", "# A remark.\n")
    assert get_status(workspace, PYTHONPATH=str(code)) == {}
    assert run_with_both_tools(workspace, PYTHONPATH=str(code)) == {}


def test_having_nothing_to_do_starts_neither_torch_nor_prefect(trained):
    for command in ("run", "status", "--help"):
        output = run_scenewright(trained, command, PYTHONPROFILEIMPORTTIME="1").stderr
        imported = set(re.findall(r"\| +(\w+)$", output, re.MULTILINE))
        assert "click" in imported
        assert not imported & {"torch", "prefect"}


def test_indirectly_imported_code_reruns_its_stage_alone(workspace, code):
    append_text(code / "scenewright/models/mask_generator/train.py", "\nEDITED = True\n")
    reasons = get_status(workspace, PYTHONPATH=str(code))
    assert reasons["train_masks@layout"] == [
        "its code changed: scenewright/models/mask_generator/train.py"
    ]
    assert "train_boxes@boxes" not in reasons
    expected = {"train_masks@layout": "ran", "evaluate_masks@layout": "ran"}
    assert run_with_both_tools(workspace, PYTHONPATH=str(code)) == expected


def test_a_param_reruns_what_follows_and_is_restored_when_changed_back(workspace):
    before = hash_artefacts(workspace)
    params.update(workspace, {"masks.steps": 5})
    reasons = get_status(workspace)
    assert reasons["train_masks@layout"] == ["masks.steps: 4 -> 5"]
    assert reasons["evaluate_masks@layout"] == ["it follows train_masks@layout"]
    assert [name for name in reasons if name.startswith("train_")] == ["train_masks@layout"]

    changed = {"train_masks@layout", "evaluate_masks@layout"}
    assert run_with_both_tools(workspace, "evaluate_masks") == dict.fromkeys(changed, "ran")
    params.update(workspace, {"masks.steps": 4})
    assert run_with_both_tools(workspace) == dict.fromkeys(changed, "restored")
    assert hash_artefacts(workspace) == before


def test_new_prompts_train_and_score_nothing_and_leave_the_old_images(workspace):
    before = hash_artefacts(workspace, "data/drawn/prompts/pictures")
    (workspace / "data/prompts/more.csv").write_text("id,text\nmine,a blue cat at night\n")
    outcomes = run_with_both_tools(workspace)
    assert {
        "generate_boxes@boxes-prompts",
        "synthesize@layout-prompts",
        "report",
    } <= outcomes.keys()
    assert not [name for name in outcomes if name.startswith(("train_", "evaluate", "encode"))]
    after = hash_artefacts(workspace, "data/drawn/prompts/pictures")
    assert after.keys() - before.keys() == {"data/drawn/prompts/pictures/mine.png"}
    assert all(after[name] == digest for name, digest in before.items() if name.endswith(".png"))


def test_a_branch_that_is_switched_off_leaves_the_results_and_can_come_back(workspace):
    before = hash_artefacts(workspace)
    params.update(workspace, {"branches.captions": []})
    assert run_with_both_tools(workspace) == {"evaluate": "ran", "report": "ran"}
    metrics = json.loads((workspace / "data/metrics.json").read_text())
    assert metrics["predicted"].keys() == {
        "kid",
        "is",
        "precision",
        "recall",
        "diversity",
        "object_accuracy",
        "scene_kid",
    }
    assert "CIDEr" not in (workspace / "data/report.html").read_text()
    assert set(run_workspace(workspace, "--set", "branches.captions=[judge]").values()) == {
        "restored"
    }
    assert hash_artefacts(workspace) == before


def test_an_altered_output_is_restored_and_force_runs_only_what_it_names(workspace):
    before = hash_artefacts(workspace)
    append_text(workspace / "data/metrics.json", " ")
    assert get_status(workspace)["evaluate"] == ["its output data/metrics.json was altered"]
    assert run_workspace(workspace, "report", "--force") == {
        "evaluate": "restored",
        "report": "ran",
    }
    assert hash_artefacts(workspace) == before
    (backup,) = workspace.glob(".scenewright/backups/*/data/metrics.json")
    assert backup.read_text() == (workspace / "data/metrics.json").read_text() + " "


def test_a_fresh_workspace_with_one_worker_gives_the_same_bytes(trained, tmp_path):
    run_command("scenewright", "init", tmp_path, "--preset", "tiny")
    run_workspace(tmp_path, "--workers", "1")
    assert hash_artefacts(tmp_path) == hash_artefacts(trained)

"""Further captions and boxes reach the box model and no other."""

import json
import shutil

from workspaces import get_status, run_workspace

from scenewright.data.datasets.scenes_demo import write_coco_split


def test_they_retrain_the_box_model_alone_and_their_directory_may_then_go(workspace, tmp_path):
    extra = tmp_path / "more layouts"
    write_coco_split(extra, "train", 60)
    assignment = f"extra_layouts.path={extra.name}"
    outcomes = run_workspace(workspace, "train_boxes", "--set", assignment, cwd=tmp_path)
    remaining = get_status(workspace)
    learned = [name for name in outcomes | remaining if name.startswith(("train_", "encode"))]
    assert learned == ["train_boxes@boxes"]
    summary = json.loads((workspace / "data/extra_layouts/dataset.json").read_text())
    assert 0 < summary["counts"]["train"]["scenes"] <= 60 - 24  # The workspace has the first 24.

    (extra / "annotations" / "notes.txt").write_text("changed")
    assert get_status(workspace)["read_extra_layouts@boxes"] == ["the data changed: annotations"]
    shutil.rmtree(extra)
    assert get_status(workspace) == remaining

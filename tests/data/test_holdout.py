"""Models select their best step on held-out training scenes, and never read the scored split."""

import shutil

import msgspec
import numpy as np
import pytest
from toys import load_preset
from workspaces import CHECKOUT, import_stage

from scenewright.core.config import read_yaml
from scenewright.core.context import StageContext
from scenewright.data.holdout import partition_captions
from scenewright.data.prepare import write_split
from scenewright.data.scene import Scene
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary
from scenewright.flows.yaml_text import get_value
from scenewright.stages import training
from scenewright.storage.records import write_json

STAGES = {
    name: stage.get("do", stage)
    for name, stage in read_yaml(CHECKOUT / "dvc.yaml")["stages"].items()
}
RECIPE_STAGES = ("train_recipe_matcher", "train_cook")
PLUGIN_STAGES = ("train_synthesizer", "train_layout_generator")
SCENE_STAGES = tuple(
    name
    for name in STAGES
    if name.startswith("train_") and name not in RECIPE_STAGES + PLUGIN_STAGES
)


def find_held_out_ids(directory, scene_ids):
    scenes = (Scene(scene_id, ["a cat", "a pet", "an animal"]) for scene_id in scene_ids)
    write_split(directory / "train", scenes, [])
    write_json(directory / "dataset.json", DatasetSummary((), 32, 16, {}, {}))
    split = Split(directory, "train")
    partition = partition_captions(split)
    assert sorted([*partition.train, *partition.held_out]) == list(range(len(split.captions)))
    train_ids, held_out_ids = (
        {split.ids[index] for index in split.caption_scene_indices[subset]} for subset in partition
    )
    assert not train_ids & held_out_ids
    return held_out_ids


@pytest.mark.parametrize(
    ("scene_count", "expected_count"), [(1, 0), (19, 0), (20, 4), (400, 20), (21_000, 1000)]
)
def test_whole_scenes_are_held_out_by_their_ids(tmp_path, scene_count, expected_count):
    scene_ids = list(map(str, range(scene_count)))
    held_out_ids = find_held_out_ids(tmp_path, scene_ids)
    assert len(held_out_ids) == expected_count
    assert find_held_out_ids(tmp_path, reversed(scene_ids)) == held_out_ids


def run_stage(root, params, name):
    """Run a stage in this process, on the paths and params that dvc.yaml declares for it."""
    stage = STAGES[name]

    def list_declared(key):
        entries = (
            next(iter(entry)) if isinstance(entry, dict) else entry for entry in stage.get(key, ())
        )
        return tuple(entry.replace("${item.style}", "story") for entry in entries)

    values = {key: get_value(params, key) for key in list_declared("params")}
    inputs, outputs = list_declared("deps"), list_declared("outs") + list_declared("plots")
    module = import_stage(stage.get("meta", {}).get("module", name))
    scratch, variables = root / "scratch" / name, {"style": "story"}
    module.run(StageContext(name, root, values, inputs, outputs, root, scratch, 1, variables))


def prepare_without_scored_split(root, params, stage_names):
    for name in ("dataset", *stage_names):
        run_stage(root, params, name)
    for directory in list(root.glob("data/**/val")):
        shutil.rmtree(directory)
    for file in list(root.glob("data/**/val.*")):
        file.unlink()


@pytest.fixture
def fit_calls(monkeypatch):
    """The dataset and the validation loss of each call to `fit`, which trains no step here."""
    calls = []

    def record_call(module, dataset, _config, _options, validate, _partition):
        dataset[np.array([0, len(dataset) - 1])]
        calls.append((dataset, validate and validate(module.model.eval())))
        return [{"step": 0}]

    monkeypatch.setattr(training, "fit", record_call)
    return calls


def test_no_model_of_scenes_reads_the_scored_split_or_trains_on_held_out_scenes(
    tmp_path, fit_calls
):
    params = msgspec.to_builtins(load_preset("tiny"))
    params["mirror"] |= {"widths": [16, 8, 8, 8], "flip": True}
    encoders = ("encode_text", "encode_images", "encode_teacher")
    readers = ("read_extra_layouts", "extract_terms", "read_style")
    prepare_without_scored_split(tmp_path, params, encoders + readers)
    for name in SCENE_STAGES:
        run_stage(tmp_path, params, name)

    calls = dict(zip(SCENE_STAGES, fit_calls, strict=True))
    selecting = {name for name, (_, loss) in calls.items() if loss is not None}
    assert selecting == {"train_boxes", "train_captioner", "train_terms", "train_stylist"}
    split = Split(tmp_path / "data/dataset", "train")
    train_indices = partition_captions(split).train
    assert len(train_indices) < len(split.captions)
    scenes = split.caption_scene_indices[train_indices]
    assert np.array_equal(calls["train_boxes"][0].datasets[0].scene_indices, scenes)
    assert np.array_equal(calls["train_captioner"][0].caption_indices, train_indices)
    assert len(calls["train_terms"][0]) == len(train_indices)


def test_no_model_of_recipes_reads_the_scored_split(tmp_path, fit_calls):
    changes = {"dataset.demo_scenes": [4, 2], "cook.flip": True}
    params = msgspec.to_builtins(load_preset("dishes-demo", **changes))
    prepare_without_scored_split(tmp_path, params, ("encode_recipes", "encode_dishes"))
    for name in RECIPE_STAGES:
        run_stage(tmp_path, params, name)
    assert [loss for _, loss in fit_calls] == [None, None]

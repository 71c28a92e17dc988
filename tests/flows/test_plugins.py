"""A class in a user's own module gets everything that a built-in model gets."""

import json
import shutil
import sys

import pytest
from PIL import Image
from workspaces import CHECKOUT, run_expecting_error, run_scenewright, run_workspace

from scenewright import load
from scenewright.core.errors import InputError
from scenewright.core.plugin_config import PluginConfig
from scenewright.models.plugins.config import PluginModelConfig
from scenewright.models.plugins.sample import PluginLayoutGenerator, PluginSynthesizer
from scenewright.storage.model_config import write_model_config
from scenewright.structures.layout import Layout, LayoutObject

MY_MODELS = """
from PIL import Image

import scenewright
from stages.tint import OFFSET


class FlatColor:
    def __init__(self, gray_level=128):
        self.gray_level = gray_level + OFFSET

    def generate_images(self, layouts, seed):
        return [Image.new("RGB", (2 * l.width, l.height), (self.gray_level,) * 3) for l in layouts]
"""
MY_LAYOUTS = """
from msgspec.structs import replace

from scenewright import LayoutObject


class OneCat:
    def generate_layouts(self, layouts, seed):
        cat = LayoutObject("cat", (0.25, 0.25, 0.5, 0.5))
        return [replace(layout, things=(cat,)) for layout in layouts]
"""


def test_plugins_are_trained_scored_reported_and_rerun_alone(trained, workspace, tmp_path):
    (workspace / "stages").mkdir()  # The user's own package of that name.
    (workspace / "stages/__init__.py").touch()
    (workspace / "stages/tint.py").write_text("OFFSET = 0\n")
    (workspace / "my_models.py").write_text(MY_MODELS)
    (workspace / "my_layouts.py").write_text(MY_LAYOUTS)
    shutil.copy(CHECKOUT / "examples/conv_renderer.py", workspace)
    outcomes = run_workspace(
        workspace,
        "--set=synthesizers.mine.class=my_models:FlatColor",
        "--set=synthesizers.conv={class: 'conv_renderer:ConvRenderer', training: {steps: 30}}",
        "--set=layout_generators.cats.class=my_layouts:OneCat",
    )
    assert {name for name in outcomes if "@" not in name} == {"evaluate", "report"}

    metrics = json.loads((workspace / "data/metrics.json").read_text())
    for row in ("mine", "mine_true_masks", "conv", "cats"):
        assert metrics[row].keys() >= metrics["predicted"].keys() - {"object_accuracy", "scene_kid"}
    assert "object_accuracy" in metrics["mine_true_boxes"]
    assert {"object_precision", "counting_accuracy"} <= metrics["cats_boxes"].keys()
    losses = (workspace / "data/losses/conv.csv").read_text().split()
    assert float(losses[-1].split(",")[1]) < float(losses[1].split(",")[1])
    page = (workspace / "data/report.html").read_text()
    for title in ("Layout-to-image, predicted layouts", "mine, true boxes", "layouts by cats"):
        assert title in page

    output_directory = tmp_path / "out"
    options = "--synthesizer=mine", "--layout-generator=cats", "--out", output_directory
    run_scenewright(workspace, "generate", "a boat", *options)
    assert Image.open(next(output_directory.glob("a-boat*.png"))).getpixel((0, 0)) == (128,) * 3
    assert len(json.loads((output_directory / "layouts.json").read_text())["annotations"]) == 1
    with pytest.raises(InputError, match="Did you mean 'mine'"):
        load(workspace).generate("a boat", synthesizer="mien")
    output = run_scenewright(workspace, "compare", trained, workspace, cwd=tmp_path).stdout
    assert "mine, predicted layouts" in output

    (workspace / "stages/tint.py").write_text("OFFSET = 100\n")
    outcomes = run_workspace(workspace)
    assert "synthesize_plugin@mine-predicted" in outcomes
    assert {name for name in outcomes if "mine" not in name} == {"evaluate", "report"}

    run_workspace(workspace, "--set=synthesizers.mine=null")
    assert "mine" not in json.loads((workspace / "data/metrics.json").read_text())


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("synthesizers.mine.class=missing:Model", "missing is neither in"),
        ("synthesizers.mine.class=Model", "module:Class"),
        ("synthesizers.layout.class=json:Model", "in use"),
    ],
)
def test_a_wrong_plugin_is_refused_before_any_stage_runs(workspace, assignment, cause):
    before = (workspace / "params.yaml").read_bytes()
    assert cause in run_expecting_error(workspace, "run", "--set", assignment)
    assert (workspace / "params.yaml").read_bytes() == before


@pytest.fixture
def load_plugin(tmp_path, monkeypatch):
    """Loads a plugin whose two methods return `expression`."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_model_config(tmp_path, PluginModelConfig(("cat",), 8))

    def create(plugin_type, expression, **config):
        (tmp_path / "trial_plugin.py").write_text(
            "from msgspec.structs import replace\nfrom PIL import Image\n"
            "from scenewright import LayoutObject\nclass Trial:\n"
            f"    def generate_images(self, layouts, seed): return {expression}\n"
            "    generate_layouts = generate_images\n"
        )
        return plugin_type(tmp_path, PluginConfig("trial_plugin:Trial", config), tmp_path)

    yield create
    sys.modules.pop("trial_plugin", None)


PROMPTS = [Layout(name, "a cat", 8, 8) for name in "ab"]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("[Image.new('L', (8, 8))]", "too few"),
        ("[Image.new('L', (8, 8))] * 3", "too many"),
        ("[0, 0]", "returned a int"),
    ],
)
def test_wrong_images_are_refused(load_plugin, expression, cause):
    with pytest.raises(InputError, match=cause):
        list(load_plugin(PluginSynthesizer, expression).generate_images(PROMPTS, 0))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("layouts[::-1]", "ids and order"),
        ("[replace(l, things=[LayoutObject('cot', (0, 0, 1, 1))]) for l in layouts]", "mean 'cat'"),
        ("[replace(l, things=[LayoutObject('cat', (0, 0, 8, 8))]) for l in layouts]", "fractions"),
    ],
)
def test_wrong_layouts_are_refused(load_plugin, expression, cause):
    with pytest.raises(InputError, match=cause):
        list(load_plugin(PluginLayoutGenerator, expression).generate_layouts(PROMPTS, 0))


def test_boxes_are_clipped_and_an_unknown_config_key_is_named(load_plugin):
    expression = "[replace(l, things=[LayoutObject('cat', (0.5, 0, 1, 1))]) for l in layouts]"
    first, _ = load_plugin(PluginLayoutGenerator, expression).generate_layouts(PROMPTS, 0)
    assert first.things == (LayoutObject("cat", (0.5, 0, 0.5, 1)),)
    with pytest.raises(InputError, match="gray"):
        load_plugin(PluginLayoutGenerator, expression, gray=1)

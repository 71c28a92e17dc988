"""The mirror, the editor and the cook, from `init` to the report and the commands."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from workspaces import (
    CHECKOUT,
    get_status,
    run_command,
    run_expecting_error,
    run_scenewright,
    run_workspace,
)

import scenewright as api
from scenewright.core.errors import InputError
from scenewright.evaluation.directories import DINOV2
from scenewright.flows.composition import read_preset
from scenewright.structures.text import Recipe

SMALL_DATASET = {
    "dataset.size": 32,
    "dataset.demo_scenes": [12, 6],
    "validation.samples": 6,
    "judge.size": 75,
}
STACK = {"steps": 2, "batch_size": 4, "widths": [16, 8, 8, 8], "discriminator_channels": 4}
MIRROR = {
    "mirror": STACK,
    "matcher": {"steps": 2, "batch_size": 4},
    "teacher": {"regions": {"size": 32}, "captioner": {"steps": 2, "batch_size": 4}},
}
EGGS = "Eggs\n\nIngredients\n- 2 eggs\n- ketchup\n\nSteps\n1. Boil them.\n2. Add the ketchup.\n"


def format_assignments(values):
    return [f"--set={key}={json.dumps(value)}" for key, value in values.items()]


def read_metrics(root):
    return json.loads((root / "data/metrics.json").read_text())


def read_pixels(image):
    return np.asarray(image if isinstance(image, Image.Image) else Image.open(image), int)


@pytest.fixture(scope="module")
def small_siglip(tmp_path_factory):
    """SigLIP's architecture and tokenizer, with a few random weights instead of 800 MB."""
    from transformers import AutoTokenizer, SiglipConfig, SiglipModel

    from scenewright.core.hub import load_pretrained

    directory = tmp_path_factory.mktemp("siglip")
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    config = SiglipConfig(text_config=sizes, vision_config=sizes | {"image_size": 32})
    SiglipModel(config).save_pretrained(directory)
    name = read_preset(CHECKOUT / "flows/presets/dishes-demo.yaml")["text_judge"]["model"]
    load_pretrained(AutoTokenizer, name).save_pretrained(directory)
    return {"text_judge.model": str(directory)}


def train_preset(preset, root, settings):
    run_command(
        "scenewright",
        "init",
        root,
        "--preset",
        preset,
        *format_assignments(SMALL_DATASET | settings),
    )
    assert set(run_workspace(root).values()) == {"ran"}
    return root


@pytest.fixture(scope="module")
def objects(tmp_path_factory, small_siglip):
    settings = MIRROR | small_siglip | {"captioner": {"steps": 2, "batch_size": 4}}
    settings |= {"editor": {"steps": 2, "batch_size": 4}, "edits.samples": 4}
    return train_preset("objects-demo", tmp_path_factory.mktemp("objects") / "study", settings)


@pytest.fixture(scope="module")
def dishes(tmp_path_factory, small_siglip):
    matcher = {"steps": 2, "batch_size": 4, "regions": {"size": 32}}
    second = {"model": DINOV2.model, "size": 28}
    settings = {"cook": STACK, "recipe_matcher": matcher, "second_judge": second} | small_siglip
    return train_preset("dishes-demo", tmp_path_factory.mktemp("dishes") / "study", settings)


@pytest.mark.xdist_group("objects")
class TestObjects:
    def test_the_mirror_is_scored_beside_real_images_and_shows_its_workings(self, objects):
        for row in ("mirror", "real"):
            assert {"kid", "cider", "r_precision"} <= read_metrics(objects)[row].keys()
            assert "matcher" in read_metrics(objects)[row]["matcher_r_precision"]["judge"]
        page = (objects / "data/report.html").read_text()
        for label in ("8 px", "16 px", "32 px", "bird"):
            assert f"<figcaption>{label}</figcaption>" in page

    def test_generate_with_the_mirror_reproduces_the_run(self, objects, tmp_path):
        run_scenewright(
            objects, "generate", "--prompts", objects / "data/prompts", "--out", tmp_path
        )
        written = json.loads((tmp_path / "layouts.json").read_text())
        assert written["images"]
        assert not written["annotations"]
        for name in (image["file_name"] for image in written["images"]):
            ran = objects / "data/drawn/prompts/mirror/pictures" / name
            assert np.abs(read_pixels(tmp_path / name) - read_pixels(ran)).max() <= 1

    def test_the_editor_is_scored_beside_its_input_and_edits_an_image(self, objects, tmp_path):
        assert read_metrics(objects)["input_unchanged"]["change"]["value"] == 0
        assert {"edit_success", "mp", "change_outside", "kid"} <= read_metrics(objects)[
            "edited"
        ].keys()
        image_file, out = tmp_path / "photo.jpg", tmp_path / "new.png"
        Image.new("L", (90, 50), 128).save(image_file)
        run_scenewright(objects, "edit", image_file, "a red bird", "--out", out)
        assert read_pixels(out).shape == (50, 90, 3)
        assert "photo.jpg" in run_expecting_error(
            objects, "edit", image_file, "a red bird", "--out", image_file
        )

    def test_the_mirror_has_no_layouts_to_offer(self, objects):
        with pytest.raises(InputError, match="no boxes to stop at"):
            api.load(objects).generate("a bird", until="boxes", synthesizer="mirror")
        with pytest.raises(InputError, match="no trained cook model"):
            api.load(objects).cook(Recipe("a", "", ("egg",), ("Boil.",)))

    def test_an_ablation_retrains_the_mirror_alone(self, objects, tmp_path):
        root = shutil.copytree(objects, tmp_path / "ablated")
        text = (root / "params.yaml").read_text()
        off = text.replace("sentence_attention: true", "sentence_attention: false")
        (root / "params.yaml").write_text(off)
        stale = [
            name for name in get_status(root) if name.startswith(("train_", "match_", "encode_"))
        ]
        assert stale == ["train_mirror@mirror"]


def test_on_scenes_the_mirror_joins_the_layouts_table(workspace, small_siglip):
    outcomes = run_workspace(
        workspace, *format_assignments(MIRROR | small_siglip | {"branches.mirror": ["mirror"]})
    )
    assert [n for n in outcomes if "layout" in n or "boxes" in n] == ["evaluate_pictures@layout"]
    mirror, layout = (read_metrics(workspace)[row].keys() for row in ("mirror", "predicted"))
    assert "r_precision" in layout
    assert layout - mirror == {"object_accuracy", "scene_kid"}
    tables = (workspace / "data/report.html").read_text().split("<table")
    assert any(
        "MirrorGAN++" in item and "Layout-to-image, predicted layouts" in item for item in tables
    )
    (mirrored,) = api.load(workspace).generate("a red car", synthesizer="mirror")
    assert not mirrored.layout.things
    assert api.load(workspace).generate("a red car")[0].layout.things


@pytest.mark.xdist_group("dishes")
class TestDishes:
    def test_the_cook_is_scored_on_the_papers_three_tasks(self, dishes):
        tasks = {"ingredient_auc", "recipe_median_rank", "recipe_recall_10"}
        assert tasks <= read_metrics(dishes)["real"].keys()
        assert (
            tasks | {"kid", "second_kid", "r_precision", "photo_median_rank"}
            <= read_metrics(dishes)["cook"].keys()
        )
        page = (dishes / "data/report.html").read_text()
        for text in ("After each step", "Recognized ingredients", "retrieved image 3"):
            assert text in page

    def test_cook_names_each_dish_after_its_file_and_can_share_the_noise(self, dishes, tmp_path):
        files, out = [tmp_path / "my eggs.md", tmp_path / "same.txt"], tmp_path / "out"
        for file in files:
            file.write_text(EGGS)
        run_scenewright(dishes, "cook", *files, "--steps", "--compare", "--out", out)
        dish = read_pixels(out / "my eggs.png")
        assert np.abs(read_pixels(out / "same.png") - dish).max() <= 1
        assert np.abs(read_pixels(out / "same-steps/step-2.png") - dish).max() <= 1
        assert read_pixels(out / "same-steps/step-1.png").shape == dish.shape
        first, second = map(read_pixels, api.load(dishes).cook(files))
        assert np.abs(first - dish).max() <= 1 < np.abs(second - dish).max()

    def test_user_errors_are_named_before_anything_is_written(self, dishes, tmp_path):
        for name in ("eggs.md", "Eggs.txt"):
            (tmp_path / name).write_text(EGGS)
        out = tmp_path / "out"
        assert "saved as eggs.png" in run_expecting_error(
            dishes, "cook", *tmp_path.iterdir(), "--out", out
        )
        assert "scenewright cook" in run_expecting_error(dishes, "generate", "an egg", "--out", out)
        assert not out.exists()
        with pytest.raises(InputError, match="The recipe a has no steps"):
            api.load(dishes).cook(Recipe("a", "", ("egg",), ()))

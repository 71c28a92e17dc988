"""init, generate, describe and the report, as users meet them."""

import itertools
import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from pycocotools.coco import COCO
from workspaces import (
    hash_artefacts,
    run_command,
    run_expecting_error,
    run_scenewright,
    run_workspace,
)

import scenewright as api
from scenewright.core.errors import InputError
from scenewright.flows import params
from scenewright.flows.cli.main import cli
from scenewright.model_loader import ModelLoader

INCEPTION = "timm/inception_v3.tv_in1k"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--set", "masks.step=9"], "Did you mean 'masks.steps'?"),
        (["run", "--set", "masks.steps=many"], "masks.steps can't be 'many'"),
        (["run", "--set", "masks.steps"], "KEY=VALUE"),
        (["run", "train_mask"], "Did you mean 'train_masks'?"),
        (["generate", "a cat"], "--out"),
        (["generate", "--out", "out", "a cat", " "], "Prompt 2: the prompt is empty"),
        (["generate", "--out", "out", "a cat", "--synthesizer", "layou"], "Did you mean 'layout'"),
        (["describe", "params.yaml"], "params.yaml isn't a readable picture"),
        (["describe", "params.yaml", "--style", "stroy"], "Did you mean 'story'?"),
        (["init", "."], "already has"),
        (["init", "new", "--preset", "coco-smal"], "Did you mean 'coco-small'?"),
        (["init", "new", "--preset", "coco-small"], "--data PATH"),
        (["init", "new", "--preset", "coco-small", "--data", "data/prompts"], "in COCO's"),
    ],
)
def test_a_user_error_gets_one_line_and_changes_nothing(workspace, arguments, message):
    before = (workspace / "params.yaml").read_text(), sorted(workspace.iterdir())
    assert message in run_expecting_error(workspace, *arguments, cwd=workspace)
    assert ((workspace / "params.yaml").read_text(), sorted(workspace.iterdir())) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset.size": 48}, "power of two"),
        ({"boxes.steps": 0}, "boxes.steps can't be 0"),
        ({"layout.widths": [8, "x"]}, r"layout.widths can't be \[8, 'x'\]"),
        ({"masks": 3}, "masks can't be 3"),
        ({"text.keep_words": False}, "needs text.keep_words"),
        ({"branches.boxes": []}, "branches.layout needs branches.boxes"),
        ({"mirror.batch_size": 1}, "at least 2"),
        ({"branches.cook": ["cook"]}, "needs recipes"),
        ({"dataset.name": "objects-demo"}, "has no layouts"),
        ({"branches.mirror": ["mirror"], "teacher.regions.model": INCEPTION}, "can't judge fairly"),
        ({"judge.model": "timm/resnet18.a1_in1k"}, "can't judge fairly"),
    ],
)
def test_params_that_cannot_work_are_refused(trained, changes, message):
    with pytest.raises(InputError, match=message):
        params.render_changes(trained / "params.yaml", changes)


def test_set_changes_one_line_and_keeps_its_comment(trained):
    path = trained / "params.yaml"
    edited = params.render_changes(path, params.parse_assignments(["boxes.mixture_components=7"]))
    (line,) = set(edited.splitlines()) - set(path.read_text().splitlines())
    assert line.split()[:4] == ["mixture_components:", "7", "#", "Gaussians"]


def test_generate_writes_coco_and_the_images_that_the_pipeline_generates(trained, tmp_path):
    prompts = trained / "data/prompts/examples.txt"
    run_scenewright(trained, "generate", "--prompts", prompts, "--out", "out", cwd=tmp_path)
    coco = COCO(tmp_path / "out/layouts.json")
    assert [image["caption"] for image in coco.imgs.values()] == prompts.read_text().splitlines()
    assert coco.anns
    assert all(coco.annToMask(item).sum() == item["area"] > 0 for item in coco.anns.values())
    for image in coco.imgs.values():
        ours, theirs = (
            np.asarray(Image.open(directory / image["file_name"]), int)
            for directory in (tmp_path / "out", trained / "data/drawn/prompts/pictures")
        )
        assert ours.shape == (image["height"], image["width"], 3)
        assert np.abs(ours - theirs).mean() < 1


def invoke_generate(root, *arguments):
    """Run in this process, which has already imported torch."""
    command = ["-C", root, "generate", *arguments]
    return CliRunner().invoke(cli, list(map(str, command)), catch_exceptions=False)


def test_score_counts_only_the_images_of_a_forced_generate(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    out = tmp_path / "out"
    invoke_generate(trained, "a cat", "a dog", "a car", "--out", out)
    (out / "notes.txt").write_text("mine")
    invoke_generate(trained, "a boat", "--samples=2", "--out", out, "--force")
    assert (out / "notes.txt").read_text() == "mine"
    assert api.score(out, out)["kid"].samples == 2


def test_generate_refuses_conflicts_before_loading_a_model(trained, tmp_path, monkeypatch):
    invoke_generate(trained, "a cat", "--samples=2", "--out", tmp_path)
    second_image = json.loads((tmp_path / "layouts.json").read_text())["images"][1]["file_name"]
    Image.new("RGB", (8, 8)).save(tmp_path / second_image)
    expected = hash_artefacts(tmp_path, ".")
    for name in "boxes", "masks":
        monkeypatch.setattr(
            ModelLoader, name, property(lambda _: pytest.fail("A model was loaded."))
        )
    for arguments, message in (
        (["a dog"], "not empty"),
        (["a cat", "--samples=2", "--force"], f"{second_image} was modified"),
        (["--layouts", tmp_path / "layouts.json", "--force"], "overwrite the input"),
    ):
        with pytest.raises(InputError, match=message):
            invoke_generate(trained, *arguments, "--out", tmp_path)
    assert hash_artefacts(tmp_path, ".") == expected


def test_save_needs_force_and_keeps_earlier_output_on_failure(trained, tmp_path):
    models = api.load(trained)
    first, second = models.generate(["a cat", "a dog"])
    models.save([first], tmp_path)
    expected = hash_artefacts(tmp_path, ".")

    def yield_and_interrupt():
        yield second
        raise KeyboardInterrupt

    with pytest.raises(InputError, match="not empty"):
        models.save([second], tmp_path)
    with pytest.raises(KeyboardInterrupt):
        models.save(yield_and_interrupt(), tmp_path, force=True)
    assert hash_artefacts(tmp_path, ".") == expected
    models.save([second], tmp_path, force=True)
    assert [path.name for path in tmp_path.glob("[!_]*.png")] == [second.layout.file_name]


def test_a_sample_depends_on_its_prompt_and_seed_alone(trained):
    models = api.load(trained)

    def boxes(sample):
        return [value for thing in sample.layout.things for value in thing.xywh]

    (alone,) = models.generate("two red cats")
    *_, first, second = models.generate(
        ["a much longer prompt about a dog", "two red cats"], samples=2
    )
    (reseeded,) = models.generate("two red cats", seed=1, until="boxes")
    assert boxes(first) == pytest.approx(boxes(alone), abs=1e-4)
    assert np.abs(np.asarray(first.picture, int) - np.asarray(alone.picture)).mean() < 1
    assert boxes(second) != boxes(first) != boxes(reseeded)
    assert reseeded.picture is None


def test_describe_takes_any_image(trained, tmp_path):
    paths = [str(tmp_path / "wide.jpg"), str(tmp_path / "clear.png")]
    Image.new("L", (300, 40), 128).save(paths[0])
    Image.new("RGBA", (9, 9)).save(paths[1])
    captions = json.loads(run_scenewright(trained, "describe", *paths, "--json").stdout)
    assert captions == dict(zip(paths, api.load(trained).describe(paths), strict=True))
    assert all(captions.values())


def test_an_untrained_workspace_says_what_to_do(tmp_path):
    run_command("scenewright", "init", tmp_path)
    assert "scenewright run" in run_expecting_error(
        tmp_path, "generate", "a cat", "--out", tmp_path / "out"
    )


def test_a_missing_input_is_named_and_costs_no_output(workspace):
    shutil.rmtree(workspace / "data/prompts")
    output = run_scenewright(workspace, "run", "read_prompts", status=2).stderr
    assert "Its input data/prompts is missing" in output
    assert (workspace / "data/drawn/prompts/prompts.parquet").exists()


def test_the_report_stands_alone_and_keeps_text_as_text(workspace):
    (workspace / "data/prompts/examples.txt").write_text("a cat </script><b>bold\n")
    run_workspace(workspace)
    page = (workspace / "data/report.html").read_text()
    assert "a cat &lt;/script&gt;&lt;b&gt;bold" in page
    assert "<b>bold" not in page
    assert page.count('alt="nearest training image"') == 1 + 3 * 8
    assert page.count('src="') == page.count('src="data:image/png') > 0


def test_each_source_has_each_score_with_its_interval_judge_and_sample_count(trained):
    metrics = json.loads((trained / "data/metrics.json").read_text())
    for source in ("predicted", "true_boxes", "true_masks", "real"):
        for name in ("kid", "is", "bleu4", "meteor_nltk", "cider"):
            assert metrics[source][name]["samples"] == 8
        assert "FID is left out" in metrics[source]["kid"]["note"]
        assert "32 px" in metrics[source]["object_accuracy"]["judge"]
    del metrics["format"]
    for score in (score for group in metrics.values() for score in group.values()):
        assert score["judge"]
        assert score["low"] <= score["value"] <= score["high"]
    assert metrics["masks"].keys() == {"true_mask_accuracy"} | {
        prefix + name
        for prefix in ("", "mean_shape_")
        for name in ("iou", "mask_accuracy", "mask_kid")
    }


def test_a_new_style_retrains_the_language_generator_alone(workspace, tmp_path):
    lines = (
        f"The {age} {thing} {verb} beside the {other}."
        for age in ("old", "tired", "lonely", "little")
        for thing in ("dog", "cat", "car", "boat")
        for verb in ("slept", "waited", "stood")
        for other in ("tree", "house", "horse")
    )
    (tmp_path / "book.txt").write_text(" ".join(lines))
    outcomes = run_workspace(workspace, "--set", "styles.sleepy=book.txt", cwd=tmp_path)
    assert [name for name in outcomes if name.startswith("train_")] == ["train_stylist@stylist"]
    Image.new("RGB", (40, 30), "red").save(tmp_path / "a.jpg")
    said = run_scenewright(workspace, "describe", "a.jpg", "--style=sleepy", "--json", cwd=tmp_path)
    assert json.loads(said.stdout)["a.jpg"]
    assert "classed_as_sleepy" in (workspace / "data/metrics.json").read_text()


def test_a_stage_of_the_users_own_runs_too(workspace):
    stage = "{cmd: cp data/metrics.json data/mine, deps: [data/metrics.json], outs: [data/mine]}"
    with (workspace / "dvc.yaml").open("a") as dag:
        dag.write(f"  mine: {stage}\n")
    assert run_workspace(workspace) == {"mine": "ran"}
    assert (workspace / "data/mine").read_text() == (workspace / "data/metrics.json").read_text()


def test_the_papers_sizes_take_a_step_of_each_model(tmp_path):
    small = ["dataset.name=scenes-demo", "dataset.demo_scenes=[4, 2]", "captioner.min_count=1"]
    for model in ("boxes", "masks", "layout", "captioner"):
        small += [f"{model}.steps=1", f"{model}.batch_size=2"]
    run_command(
        "scenewright", "init", tmp_path, "--preset", "coco", *(f"--set={item}" for item in small)
    )
    run_workspace(tmp_path, "train_boxes", "train_masks", "train_layout", "train_captioner")
    assert api.load(tmp_path).generate("a red car")[0].picture.size == (128, 128)


def test_generate_says_what_it_could_not_draw(trained, tmp_path):
    result = run_scenewright(
        trained, "generate", "two cats and a guitar", "--until=boxes", "--out", tmp_path
    )
    written = json.loads((tmp_path / "layouts.json").read_text())
    (complaint,) = written["images"][0]["unmet"]
    assert "a guitar" in complaint
    assert complaint in result.stderr
    assert [box["words"] for box in written["annotations"]] == ["two cats"] * 2


def test_an_endless_stream_of_prompts_is_generated_as_it_is_read(trained):
    endless = (f"{number} cats" for number in itertools.cycle(range(1, 4)))
    assert next(api.load(trained).stream(endless)).picture.size == (32, 32)

"""Images and layouts that were generated elsewhere are matched with their samples, and scored."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from PIL import Image
from workspaces import get_status, run_workspace

from scenewright.core.errors import InputError
from scenewright.evaluation.scores import read_scores
from scenewright.flows import params
from scenewright.flows.cli.main import cli
from scenewright.models.box_generator.probes import build_empty_layouts, build_probes
from scenewright.models.box_generator.sample import BoxSampler
from scenewright.models.plugins.external import ExternalImages, ExternalLayouts, get_exported_layout
from scenewright.storage.export import build_coco_document
from scenewright.storage.image_sets import ImageSet, build_resampled_inputs
from scenewright.storage.layouts import read_layouts
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.rle import decode_mask

CAT = LayoutObject("cat", (0.25, 0.25, 0.5, 0.5))
SAMPLES = [Layout(sample_id, f"cat {sample_id}", 8, 8, (CAT,)) for sample_id in ("b", "a", "139")]
NAMES = [sample.file_name for sample in SAMPLES]
PROBES = [Layout("probe-0", "two cats", 1, 1), Layout("probe-0", "a cat above a dog", 1, 1)]


def run_external(root, *arguments):
    """Run the command in this process, where an InputError propagates."""
    arguments = ["-C", root, "external", *arguments]
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).output


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def test_own_results_as_external_ones_get_the_built_in_scores(workspace, tmp_path):
    run_external(workspace, "export", "--out", tmp_path / "prompts")
    exported = json.loads((tmp_path / "prompts/prompts.json").read_text())
    categories = [category["name"] for category in exported["categories"]]
    own = ImageSet(workspace / "data/drawn/predicted")
    (directory := tmp_path / "their images").mkdir()
    entries = [
        image for image in exported["images"] if image["type"] in ("validation", "resampled")
    ]
    for entry, pixels in zip(entries, [*own.images, *own.resampled], strict=True):
        Image.fromarray(pixels).save(directory / entry["file_name"])
    write_json(directory / "layouts.json", build_coco_document(own.layouts, categories))

    sampler, config = BoxSampler.load(workspace / "data/models/boxes"), params.load(workspace)
    targets, layouts = read_layouts(workspace / "data/drawn/true_boxes/boxes.parquet"), own.layouts
    for probes in map(build_empty_layouts, build_probes(targets, categories)):
        layouts = layouts + [
            replace(get_exported_layout(layout), width=32, height=32)
            for layout in sampler(probes, config.sampling, config.seed)
        ]
    image_ids = {image["sample_id"]: image["id"] for image in exported["images"]}
    results = [
        annotation | {"image_id": image_ids[layouts[annotation["image_id"] - 1].id], "score": 1}
        for annotation in build_coco_document(layouts, categories)["annotations"]
    ]
    options = "--annotations", tmp_path / "prompts/prompts.json", "--allow-missing"
    results_path = write_json(workspace / "results.json", results)
    assert "Note" not in run_external(workspace, "add-images", "theirs", directory)
    assert "Note" not in run_external(workspace, "add-layouts", "llm", results_path, *options)
    outcomes = run_workspace(workspace)
    assert {name for name in outcomes if "theirs" not in name and "llm" not in name} == {
        "evaluate",
        "report",
    }

    scores = read_scores(workspace / "data/metrics.json")
    assert {"kid", "precision", "diversity", "scene_kid", "cider"} <= scores["theirs"].keys()
    assert "theirs_true_boxes" not in scores
    assert scores["boxes"].keys() - scores["llm_boxes"].keys() == {"label_nll", "box_nll"}
    assert scores["llm"].keys() == scores["theirs"].keys() == scores["predicted"].keys()
    # A COCO file holds boxes to a thousandth of a pixel, which can move an intensity by one. That
    # affects the crops, and the images that are generated from the boxes.
    for key in scores["predicted"].keys() - {"scene_kid"}:
        assert scores["theirs"][key] == scores["predicted"][key]
    for row, built_in_row, tolerance in (
        ("theirs", "predicted", 1e-3),
        ("llm", "predicted", 1e-2),
        ("llm_boxes", "boxes", 1e-4),
    ):
        for key, score in scores[row].items():
            expected = scores[built_in_row][key]
            assert score.value == pytest.approx(expected.value, tolerance, tolerance), key
            assert (score.samples, score.judge) == (expected.samples, expected.judge)
    page = (workspace / "data/report.html").read_text()
    assert "theirs, predicted layouts" in page
    assert "Boxes by llm" in page
    assert str(tmp_path) not in page

    Image.new("RGB", (32, 32)).save(directory / entries[0]["file_name"])
    results_path.unlink()  # As in a clone, which has the scores but not the files.
    stale_stages = get_status(workspace)
    assert "synthesize_plugin@theirs-predicted" in stale_stages
    assert not [name for name in stale_stages if "llm" in name]


def test_invalid_commands_change_nothing(workspace, tmp_path):
    run_external(workspace, "export", "--out", tmp_path / "prompts")
    path = tmp_path / "prompts/true_boxes.json"
    document, before = json.loads(path.read_text()), (workspace / "params.yaml").read_bytes()
    document["categories"] = [
        item | {"name": item["name"] + "s"} for item in document["categories"]
    ]
    for arguments, message in (
        (("add-layouts", "real", path), "name 'real' is in use"),
        (("add-layouts", "a.b", path), "can't name a plugin"),
        (
            ("add-layouts", "x", write_json(tmp_path / "x.json", document)),
            "Unknown category from x",
        ),
        (("add-images", "x", tmp_path / "prompts"), "no image for 8 of 8 samples"),
        (("add-images", "x", path), "isn't a directory"),
        (("add-images", "x", tmp_path), "contains the workspace's outputs"),
    ):
        with pytest.raises(InputError, match=message):
            run_external(workspace, *arguments)
    assert (workspace / "params.yaml").read_bytes() == before

    assert "metrics are left out" in run_external(
        workspace, "add-layouts", "x", path, "--allow-extra"
    )
    run_external(workspace, "add-layouts", "x", path)
    assert params.load(workspace).layout_generators["x"].config == {"path": str(path)}
    params.update(workspace, {"validation.samples": 4})
    with pytest.raises(InputError, match="samples was 8 and is 4"):
        run_external(workspace, "export", "--out", tmp_path / "outdated")


def create_images(directory, file_names, **config):
    """A plugin of one image per name, whose intensity is its index."""
    for index, name in enumerate(file_names):
        (directory / name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4), index).save(directory / name, "PNG")
    return ExternalImages(directory.parent, directory.name, **config)


def test_images_are_matched_by_name_in_any_directory_case_and_format(tmp_path):
    names = [
        "B.JPG",
        "more/a.webp",
        "COCO_val2014_000000000139.jpg",
        "_contact_sheet.png",
        ".a.png",
    ]
    plugin = create_images(tmp_path, names)
    layouts = plugin.select_layouts(SAMPLES, "predicted")
    assert layouts == [replace(sample, things=()) for sample in SAMPLES]
    assert [image.getpixel((0, 0))[0] for image in plugin.generate_images(layouts, 0)] == [0, 1, 2]
    assert not plugin.select_layouts(SAMPLES, "true_boxes")
    assert not plugin.select_layouts(build_resampled_inputs(SAMPLES), "resampled")
    plugin = create_images(tmp_path, ["other.png"], inputs="true_boxes", allow_extra=True)
    assert plugin.select_layouts(SAMPLES, "true_boxes") == SAMPLES
    assert not plugin.select_layouts(SAMPLES, "predicted")


@pytest.mark.parametrize(
    ("file_names", "message"),
    [
        (NAMES[1:], "no image for 1 of 3 samples: b. "),
        ([*NAMES[:2], "139.png"], "If 139.png is one of them, rename it"),
        ([*NAMES, "c.png"], "images of no validation sample: c.png. "),
        ([*NAMES, "copy/a.jpg"], "two images of one sample: a.png and copy/a.jpg"),
    ],
)
def test_missing_misnamed_extra_and_duplicate_images_are_named(tmp_path, file_names, message):
    with pytest.raises(InputError, match=message):
        create_images(tmp_path, file_names).select_layouts(SAMPLES, "predicted")


def test_resampled_images_must_be_complete(tmp_path):
    resampled = build_resampled_inputs(SAMPLES)
    plugin = create_images(tmp_path, [*NAMES, resampled[0].file_name])
    assert plugin.select_layouts(SAMPLES, "predicted")
    with pytest.raises(InputError, match="no image for 2 of 3 samples: a-resampled"):
        plugin.select_layouts(resampled, "resampled")


def read_layouts_of(directory, document, **config):
    plugin = ExternalLayouts(directory, write_json(directory / "x.json", document).name, **config)
    return list(plugin.generate_layouts(plugin.select_layouts(SAMPLES, "predicted"), 0))


@pytest.fixture
def document():
    """The samples in another order, at another size."""
    layouts = [replace(sample, width=80, height=40) for sample in reversed(SAMPLES)]
    return build_coco_document(layouts, ["dog", "cat"])


def test_layouts_are_scaled_to_the_canvas_with_their_masks(tmp_path, document):
    assert read_layouts_of(tmp_path, document) == SAMPLES
    for image in document["images"]:
        del image["sample_id"]
    document["annotations"][0]["segmentation"] = [[20, 10, 60, 10, 60, 30, 20, 30]]
    mask = decode_mask(read_layouts_of(tmp_path, document)[-1].things[0].mask_rle, 8, 8)
    assert np.array_equal(mask, np.pad(np.ones((4, 4), bool), 2))


def test_a_results_list_needs_its_coco_file_and_omits_no_sample(tmp_path, document):
    results, annotations = document["annotations"], write_json(tmp_path / "a.json", document).name
    with pytest.raises(InputError, match="is a results list"):
        read_layouts_of(tmp_path, results)
    assert read_layouts_of(tmp_path, results, annotations=annotations) == SAMPLES
    with pytest.raises(InputError, match=r"no layout for 1 of 3 samples: b\. .*allow_missing"):
        read_layouts_of(tmp_path, results[:2], annotations=annotations)
    layouts = read_layouts_of(tmp_path, results[:2], annotations=annotations, allow_missing=True)
    assert layouts == [replace(SAMPLES[0], things=()), *SAMPLES[1:]]


def test_probes_that_share_an_id_keep_their_own_layouts(tmp_path):
    expected = [replace(probe, things=(CAT,) * count) for count, probe in enumerate(PROBES, 1)]
    exported = [replace(get_exported_layout(probe), width=8, height=8) for probe in expected]
    write_json(tmp_path / "x.json", build_coco_document([*SAMPLES, *exported], ["cat"]))
    plugin = ExternalLayouts(tmp_path, "x.json")
    assert plugin.select_layouts(SAMPLES, "predicted") == SAMPLES
    assert list(plugin.generate_layouts(plugin.select_layouts(PROBES, "probes"), 0)) == expected
    with pytest.raises(InputError, match="no layout for 1 of 2 samples"):
        plugin.select_layouts([PROBES[0], replace(PROBES[1], caption="changed")], "probes")


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("annotations", {"bbox": [0.25, 0.25, 0.5, 0.5]}, "larger than a pixel"),
        ("annotations", {"bbox": [40, 20, 60, 30]}, "3 of the 3 boxes .* extend beyond"),
        ("annotations", {"bbox": [1, 1, -5, 5]}, r"has the bbox \[1"),
        ("annotations", {"bbox": []}, r"invalid COCO annotation.*\[0\].bbox"),
        ("annotations", {"category_id": 17}, "category_id 17"),
        ("annotations", {"image_id": 9}, "image_id 9"),
        ("annotations", {"segmentation": {"size": [40, 80], "counts": "05"}}, "invalid mask"),
        ("images", {"caption": "a dog"}, "its caption is 'cat b'"),
        ("images", {"sample_id": "", "file_name": ""}, "neither a sample_id nor a file_name"),
        ("images", {"id": 1}, "3 images in .* have the id 1"),
        ("images", {"width": 10**6}, "isn't a COCO file"),
    ],
)
def test_invalid_layouts_are_refused(tmp_path, document, section, changes, message):
    for entry in document[section]:
        entry.update(changes)
    with pytest.raises(InputError, match=message):
        read_layouts_of(tmp_path, document)

"""What a dataset lacks is supplied, and labelled as such."""

import json

import dataset_formats as formats
import msgspec
import numpy as np
import pytest
from workspaces import run_command, run_scenewright, run_workspace

import scenewright as api
from scenewright.core.errors import InputError
from scenewright.data.captions import generate_captions
from scenewright.data.prepare import write_split
from scenewright.data.scene import Instance, Scene
from scenewright.data.split import Split, compute_mean_masks
from scenewright.data.summary import DatasetSummary
from scenewright.data.synonyms import resolve_synonyms
from scenewright.flows import params, scaffold
from scenewright.flows.composition import read_template_params
from scenewright.flows.run import run_pipeline
from scenewright.models.layout_to_image.model import SemanticMap
from scenewright.models.mask_generator.config import MaskConfig
from scenewright.models.mask_generator.model import MaskGenerator, MaskModelConfig
from scenewright.models.mask_generator.sample import generate_masks
from scenewright.models.mask_generator.train import find_unmasked_categories
from scenewright.storage.records import write_json
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.text.phrases import build_noun_phrases, pluralize

CLASSES = ["Hard_hat", "007.ForkLift", "strawberry"]


def test_class_names_become_noun_phrases():
    names = ["017.Blue_Jay", "TrafficLight", "mouse_(pet)", "bow_(weapon)", "bow_(ribbon)", "7"]
    expected = ["blue jay", "traffic light", "mouse", "bow weapon", "bow ribbon", "7"]
    assert list(build_noun_phrases(names).values()) == expected
    nouns = ["lorry", "bus", "skis", "knife", "shelf", "fireman", "human", "old person", "sheep"]
    plurals = "lorries, buses, skis, knives, shelves, firemen, humans, old people, sheep"
    assert ", ".join(map(pluralize, nouns)) == plurals


def test_generated_captions_are_true_varied_and_seeded():
    instances = [
        Instance("owl", (0.0, 0.0, 0.2, 0.2), False, None),
        Instance("cat", (0.7, 0.1, 0.2, 0.2), False, None),
        *[Instance("fox", (0.4, 0.5, 0.3, 0.3), False, None)] * 3,
    ]
    phrases = build_noun_phrases(["owl", "cat", "fox"])
    scenes = [generate_captions(str(index), instances, phrases) for index in range(50)]
    assert scenes[0] == generate_captions("0", instances, phrases)
    assert all("three foxes" in first or "3 foxes" in first for first, *_ in scenes)
    captions = {caption for captions in scenes for caption in captions}
    assert len(captions) > 60
    assert {caption for caption in captions if " to the " in caption} == {
        "an owl to the left of a cat",
        "a cat to the right of an owl",
    }
    assert not any("bottom" in caption or "above" in caption for caption in captions)


def test_a_synonym_has_one_known_class():
    terms = resolve_synonyms(CLASSES, {"hard hat": "Helmet, lid", "strawberry": ["berry"]})
    assert (terms["helmet"], terms["fork lift"], terms["berry"]) == tuple(CLASSES)
    with pytest.raises(InputError, match="Did you mean 'strawberry'"):
        resolve_synonyms(CLASSES, {"strawbery": "berry"})
    with pytest.raises(InputError, match="'lid' means both"):
        resolve_synonyms(CLASSES, {"hard hat": "lid", "strawberry": "lid"})


def test_a_class_without_masks_keeps_its_box(tmp_path):
    categories, box = ("masked", "unmasked"), (0.25, 0.25, 0.5, 0.5)
    mask = np.tri(16, dtype=np.uint8) * 255
    instances = [Instance("unmasked", box, False, None), Instance("masked", box, False, mask)]
    write_split(tmp_path / "train", [Scene("a", ["text"], None, instances)], categories)
    write_json(tmp_path / "dataset.json", DatasetSummary(categories, 16, 16, {}, {}))
    split = Split(tmp_path, "train")
    assert compute_mean_masks(split).sum((1, 2)).tolist() == [136, 256]

    config = msgspec.convert(read_template_params()["masks"], MaskConfig)
    model = MaskGenerator(MaskModelConfig(config, categories, 16, find_unmasked_categories(split)))
    objects = tuple(LayoutObject(name, box) for name in reversed(categories))
    inputs = [Layout("both", "text", 16, 16, objects), Layout("one", "text", 16, 16, objects[:1])]
    both, one = generate_masks(model, inputs, 0)
    assert [item.mask_rle is None for item in (*both.things, *one.things)] == [True, False, True]
    visibility = SemanticMap.from_layouts([one], categories, 16).visibility
    assert sorted(visibility[0].sum((1, 2)).tolist()) == [64, 192]


@pytest.mark.parametrize(
    ("writer", "preset", "expected"),
    [
        (formats.write_voc, None, ("detection-small", "voc", ("layout",))),
        (formats.write_karpathy, None, ("cub-small", "karpathy", ())),
        (formats.write_karpathy, "tiny", ("tiny", "karpathy", ())),
    ],
)
def test_init_fits_the_preset_to_the_data(tmp_path, splits, writer, preset, expected):
    writer(tmp_path / "source", splits, CLASSES)
    result = scaffold.create(tmp_path / "study", preset, tmp_path / "source", {})
    config = params.load(tmp_path / "study")
    assert (result.preset, config.dataset.name, config.branches.layout) == expected


def test_what_cannot_work_is_refused_before_any_stage_runs(tmp_path, splits):
    formats.write_karpathy(tmp_path / "captions", splits, CLASSES)
    with pytest.raises(InputError, match="coco-small trains on boxes"):
        scaffold.create(tmp_path / "study", "coco-small", tmp_path / "captions", {})
    formats.write_yolo(tmp_path / "boxes", splits | {"val": splits["val"][:1]}, CLASSES)
    scaffold.create(tmp_path / "study", "tiny", tmp_path / "boxes", {})
    with pytest.raises(InputError, match="val split needs at least 2 images"):
        run_pipeline(tmp_path / "study", [], {}, False)


def test_boxes_alone_reach_a_report_and_generate_images(tmp_path, splits):
    formats.write_yolo(tmp_path / "source", splits, CLASSES)
    root, data = tmp_path / "study", tmp_path / "source/data.yaml"
    options = "--preset=tiny", "--set=synonyms.strawberry=[lorry]", "--set=branches.styles=[]"
    output = run_command("scenewright", "init", root, "--data", data, *options).stdout
    assert "Format: YOLO\nSplit train: 12 images, 25 boxes, 0 masks, generated captions" in output
    assert "fork lift" in (root / "data/prompts/examples.txt").read_text()
    run_workspace(root)

    metrics = json.loads((root / "data/metrics.json").read_text())
    assert "masks" not in metrics
    assert "generated captions" in metrics["predicted"]["cider"]["judge"]
    assert "generated" not in metrics["predicted"]["kid"]["judge"]
    assert "captions were generated" in (root / "data/report.html").read_text()
    (sample,) = api.load(root).generate("three lorries and two fork lifts")
    labels = [instance.label for instance in sample.layout.things]
    assert (labels.count("strawberry"), labels.count("007.ForkLift")) == (3, 2)
    assert sample.picture.size == (32, 32)
    assert not any(instance.mask_rle for instance in sample.layout.things)
    run_scenewright(root, "annotate", "export", "--tool", "cvat", "--out", tmp_path / "round")
    assert "<box " in next((tmp_path / "round").rglob("annotations.xml")).read_text()

"""Which images are scored, against which reference, and under which metric name."""

import shutil

import msgspec
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_isc import isc_features_to_metric
from toys import load_preset, replace_fields
from workspaces import CHECKOUT, import_stage

from scenewright import score
from scenewright.core.config import read_yaml
from scenewright.core.context import StageContext
from scenewright.data.originals import OriginalImages
from scenewright.data.prepare import write_split
from scenewright.data.recipes.table import read_recipe_table
from scenewright.data.scene import ImageSource, Instance, Scene
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary
from scenewright.evaluation import directories, distributions, feature_extractors
from scenewright.evaluation.config import FeatureExtractorConfig
from scenewright.evaluation.scores import Score, read_scores, write_scores
from scenewright.flows.yaml_text import get_value
from scenewright.models.box_generator.model import BoxGenerator, BoxModelConfig
from scenewright.models.box_generator.parser.lexicon_learning import learn_lexicon
from scenewright.models.box_generator.sample import BoxSampler
from scenewright.models.tmgan.sample import select_edit_cases, write_edit_cases
from scenewright.nn.text_encoder import encode_captions
from scenewright.report.sections import read_dish_figure
from scenewright.stages.evaluation import evaluate_boxes, evaluate_editor
from scenewright.storage.image_sets import ImageSet, Manifest, write_image_set
from scenewright.storage.layouts import read_layouts
from scenewright.storage.records import write_json, write_table
from scenewright.storage.shards import Shards, write_shards
from scenewright.structures.text import Recipe

STAGES = read_yaml(CHECKOUT / "dvc.yaml")["stages"]
SCENE_COUNT = 6


class RecordingNetwork(torch.nn.Module):
    """Features are an image's mean and standard deviation. The latter falls with resolution."""

    def __init__(self):
        super().__init__()
        self.images = []

    def forward(self, images):
        self.images += images
        return torch.tensor([[image.mean(), image.std()] for image in images]) / 64

    def compute_logits(self, features):
        return features


class ConstantTextScorer:
    name = "constant"

    def encode_images(self, inputs):
        return torch.ones(len(list(inputs)), 1)

    encode_texts = encode_images


@pytest.fixture
def network(monkeypatch, tmp_path):
    network = RecordingNetwork()
    monkeypatch.setattr(feature_extractors, "load_network", lambda _: network)
    monkeypatch.setattr(directories, "user_cache_path", lambda _: tmp_path / "cache")
    return network


def load_params(name, **changes):
    return load_preset(name, **{"dataset.path": "source", "second_judge": None} | changes)


def run_stage(name, root, params):
    """Run a stage in this process, with only the params and paths that dvc.yaml declares."""
    stage, values = STAGES[name].get("do", STAGES[name]), msgspec.to_builtins(params)
    declared = {key: get_value(values, key) for key in stage.get("params", ())}
    paths = tuple(stage["deps"]), tuple(stage["outs"])
    import_stage(name).run(StageContext(name, root, declared, *paths, root, root / "tmp", 1))


def make_noise(seed, height, width):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype="u1")


@pytest.fixture
def root(tmp_path):
    """A workspace with a prepared dataset, in which all images differ. A scene has 3 captions."""
    dataset = tmp_path / "data/dataset"
    for seed, split in enumerate(("train", "val")):
        scenes = [
            Scene(
                f"{split}/{index}",
                [f"caption {letter} of {index}" for letter in "abc"],
                make_noise([seed, index], 32, 32),
                [Instance("cat", (0.25, 0.25, 0.5, 0.5), False, None)],
                recipe=Recipe(
                    f"{split}/{index}",
                    f"dish {index}",
                    ("egg", "rice")[: 1 + index % 2],
                    ("Boil.",),
                ),
            )
            for index in range(SCENE_COUNT)
        ]
        write_split(dataset / split, scenes, ["cat"])
    write_json(dataset / "dataset.json", DatasetSummary(("cat",), 32, 16, {}, {}))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("coco", {"dataset.name": "scenes-demo", "dataset.train": "train", "dataset.val": "val"}),
        ("cub", {"dataset.name": "objects-demo"}),
        ("recipe1m", {"dataset.name": "dishes-demo"}),
    ],
)
def test_paper_reference_is_the_whole_split_at_original_resolution(
    tmp_path, network, name, changes
):
    small = {"dataset.size": 16, "dataset.demo_scenes": [4, 5], "validation.samples": 3}
    widths = {"layout.widths": [8, 8], "mirror.widths": [8] * 4, "cook.widths": [8] * 4}
    params = load_params(name, **changes | small | widths | {"dataset.path": None})
    run_stage("dataset", tmp_path, params)
    shutil.rmtree(tmp_path / "tmp")  # The source files, which a clone lacks.
    for stage in ("select_samples", "evaluate_photos"):
        run_stage(stage, tmp_path, params)

    reference, training = network.images[:5], network.images[5:]
    assert [image.shape for image in training] == [(16, 16, 3)] * 3
    assert min(len(image) for image in reference) > 16
    resized = {Image.fromarray(image).resize((16, 16)).tobytes() for image in reference}
    assert resized == {image.tobytes() for image in Split(tmp_path / "data/dataset", "val").images}
    kid = read_scores(tmp_path / "data/scores/photos.json")["real"]["kid"]
    assert "against 5 photos at their original resolution" in kid.judge


def test_original_images_keep_their_orientation_and_crop(tmp_path):
    pixels, exif = make_noise(0, 40, 60), Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(pixels).save(path := tmp_path / "rotated.png", exif=exif)
    sources = ImageSource(path), ImageSource(path, (10.5, 0, 30, 30), exif_transposed=False)
    scenes = [Scene("", ["text"], pixels[:16, :16], source=source) for source in sources]
    write_split(tmp_path / "val", [Scene("no image", ["text"]), *scenes], [], keep_originals=True)
    cropped, rotated = OriginalImages(tmp_path / "val", [1, 0])
    assert np.array_equal(cropped, pixels[:30, 10:40])
    assert np.array_equal(rotated, pixels[::-1, ::-1])


def test_small_preset_reference_is_the_sampled_images_at_dataset_size(root, network):
    params = load_params("coco-small", **{"validation.samples": 4, "dataset.size": 32})
    for stage in ("select_samples", "evaluate_photos"):
        run_stage(stage, root, params)
    assert np.array_equal(network.images[:4], Shards(root / "data/drawn/real/pictures").read_all())
    scores = read_scores(root / "data/scores/photos.json")["real"]
    assert scores.keys() == {"kid", "is", "precision", "recall"}
    assert scores["kid"].judge.endswith("against 4 photos, on pictures of 32 px")


def test_cub_repeats_scenes_to_reach_its_sample_count(root, network):
    params = load_params("cub", **{"validation.samples": 20, "dataset.originals": []})
    for stage in ("select_samples", "select_recipes", "evaluate_photos"):
        run_stage(stage, root, params)
    samples = read_layouts(root / "data/drawn/predicted/prompts.parquet")
    assert len({sample.id for sample in samples}) == len(samples) == 20
    assert len({sample.caption for sample in samples}) == 3 * SCENE_COUNT

    scenes = [int(sample.caption[-1]) for sample in samples]
    images = Split(root / "data/dataset", "val").images[scenes]
    assert np.array_equal(Shards(root / "data/drawn/real/pictures").read_all(), images)
    recipes = read_recipe_table(root / "data/drawn/predicted/recipes.parquet")
    assert [recipe.id for recipe in recipes] == [sample.id for sample in samples]
    assert [recipe.title for recipe in recipes] == [f"dish {scene}" for scene in scenes]
    scores = read_scores(root / "data/scores/photos.json")["real"]
    assert f"against {SCENE_COUNT} photos" in scores["kid"].judge

    captions = [sample.caption for sample in samples]
    caption_columns = {"caption": captions, "nearest_photo": scenes, "nearest_distance": [0.0] * 20}
    write_table(root / "data/drawn/real/captions.parquet", caption_columns)
    run_stage("evaluate_captions", root, params)
    bleu = read_scores(root / "data/scores/captions.json")["real"]["bleu4"]
    assert (bleu.value, bleu.samples) == (1, SCENE_COUNT)


def test_scene_fid_compares_the_box_crops_with_the_real_crops(root, network, monkeypatch):
    monkeypatch.setattr(feature_extractors, "MIN_FID_SAMPLES", 2)
    params = load_params("coco-small", **{"dataset.size": 32})
    run_stage("select_samples", root, params)
    real = ImageSet(root / "data/drawn/real")
    changed_outside, changed_inside = real.images.read_all(), real.images.read_all()
    changed_outside[:, :4] = 0
    changed_inside[:, 12:20, 12:20] = 0
    for source, images in (("predicted", changed_inside), ("true_boxes", changed_outside)):
        manifest = Manifest("layout", "", source, source)
        write_image_set(root / f"data/drawn/{source}/pictures", manifest, real.layouts, images)
    run_stage("evaluate_objects", root, params)
    scores = read_scores(root / "data/scores/objects.json")

    def compute_statistics(images):
        crops = (Image.fromarray(image).resize((56, 56), box=(8, 8, 24, 24)) for image in images)
        return fid_features_to_statistics(network([np.array(crop) for crop in crops]).double())

    expected = fid_statistics_to_metric(
        compute_statistics(changed_inside), compute_statistics(real.images), False
    )["frechet_inception_distance"]
    assert scores["predicted"]["scene_fid"].value == pytest.approx(expected, rel=1e-4)
    assert scores["true_boxes"]["scene_fid"].value == pytest.approx(0, abs=1e-9)
    assert 0 < scores["real"]["scene_fid"].value < expected
    assert f"against {SCENE_COUNT} real crops" in scores["predicted"]["scene_kid"].judge


class PixelScorer(ConstantTextScorer):
    """An image's embedding is its normalized first pixels, so it is nearest to itself."""

    def encode_images(self, images):
        pixels = torch.tensor(np.stack([image[0, :4].ravel() for image in images])).float()
        return torch.nn.functional.normalize(pixels - 128)

    def encode_texts(self, texts):
        return torch.nn.functional.normalize(torch.randn(len(texts), 12))


def test_cook_is_scored_for_diversity_and_records_its_retrievals(root, network, monkeypatch):
    for name in ("match_captions", "match_recipes", "evaluate_cook"):
        monkeypatch.setattr(import_stage(name), "load_text_scorer", lambda _: PixelScorer())
    params = load_params("recipes-small")
    for stage in ("select_samples", "select_recipes", "evaluate_photos"):
        run_stage(stage, root, params)
    real, directory = (
        ImageSet(root / "data/drawn/real"),
        root / "data/drawn/predicted/cook/pictures",
    )
    write_image_set(directory, Manifest("cook", "", "predicted", "cook"), real.layouts, real.images)
    write_shards(directory / "resampled", [real.images[[0, 1]]])
    for stage in ("match_captions", "match_recipes", "evaluate_cook"):
        run_stage(stage, root, params)

    scores = read_scores(root / "data/scores/cook.json")["cook"]
    assert (scores["diversity"].value, scores["diversity"].samples) == (pytest.approx(0), 2)
    assert (
        scores["siglip_score"]
        == read_scores(root / "data/scores/matches.json")["real"]["siglip_score"]
    )
    dishes = read_dish_figure(root / "data/drawn").recognitions.dishes
    assert [dish.image_indices[0] for dish in dishes] == list(range(SCENE_COUNT))
    has_rice = [int(layout.id[-1]) % 2 == 1 for layout in real.layouts]
    assert [dish.ingredients for dish in dishes] == [{"rice": value} for value in has_rice]


def test_fewer_samples_than_requested_are_reported(root, capsys):
    run_stage("select_samples", root, load_params("coco-small"))
    assert "Note: validation.samples is 1000, but only 6 images" in capsys.readouterr().out


def test_cub_inception_score_is_named_for_its_classifier(root, network):
    for stage in ("select_samples", "evaluate_photos"):
        run_stage(stage, root, load_params("cub-small"))
    assert read_scores(root / "data/scores/photos.json")["real"].keys() == {
        "kid",
        "imagenet_is",
        "precision",
        "recall",
    }


@pytest.mark.parametrize(("edit_count", "split", "count"), [(2, "val", 4), (5, "train", 6)])
def test_editor_reference_excludes_its_inputs(root, network, monkeypatch, edit_count, split, count):
    monkeypatch.setattr(evaluate_editor, "load_text_scorer", lambda _: ConstantTextScorer())
    val, edits = Split(root / "data/dataset", "val"), root / "data/drawn/edits"
    cases = select_edit_cases(val, edit_count)
    inputs = val.images[[case.scene_index for case in cases]]
    write_shards(edits / "pictures", [255 - inputs])
    write_edit_cases(edits / "trials.parquet", cases)
    run_stage("evaluate_editor", root, load_params("cub-small", **{"edits.samples": edit_count}))

    candidates = {image.tobytes() for image in Split(root / "data/dataset", split).images}
    expected = candidates - {image.tobytes() for image in inputs}
    assert {image.tobytes() for image in network.images[:count]} == expected
    kid = read_scores(root / "data/scores/editor.json")["edited"]["kid"]
    assert f"against {count} {'training ' * (split == 'train')}photos" in kid.judge


def test_coco_scores_no_guided_samples_of_its_untrained_count_head(root, monkeypatch):
    text = replace_fields(load_preset("tiny").text, keep_words=False)
    params = load_params("coco", **{"validation.samples": 2, "boxes.width": 16})
    val = Split(root / "data/dataset", "val")
    encode_captions(root / "data/text/val", val.captions, text)
    model = BoxGenerator(BoxModelConfig(params.boxes, ("cat",), text.model, 384, 32)).eval()
    sampler = BoxSampler(model, learn_lexicon([val], text.model))
    monkeypatch.setattr(evaluate_boxes.BoxSampler, "load", lambda _: sampler)
    for stage in ("select_samples", "evaluate_boxes"):
        run_stage(stage, root, params)
    scores = read_scores(root / "data/scores/boxes.json")
    assert scores["boxes"].keys() == {"label_nll", "box_nll"}
    assert "object_recall" in scores["unguided_boxes"]


def test_inception_score_of_many_samples_is_the_mean_over_ten_splits(network):
    classes = torch.arange(10_000) // 20  # Sorted by class, as files in a directory can be.
    logits = 20.0 * torch.nn.functional.one_hot(classes)
    extractor = feature_extractors.ImageFeatureExtractor(
        FeatureExtractorConfig(model="stub", size=75)
    )
    actual = extractor.compute_scores(logits[:, :2], logits[:2, :2])
    assert "over 10 splits" in actual["is"].judge
    expected = isc_features_to_metric(logits, splits=10)["inception_score_mean"]
    assert distributions.compute_inception_score(logits, 10).value == pytest.approx(
        expected, rel=0.02
    )
    assert expected < 0.8 * distributions.compute_inception_score(logits).value


def test_score_compares_at_the_lower_resolution_by_default(tmp_path, network):
    generated, real = tmp_path / "generated", tmp_path / "real"
    for directory in (generated, real):
        directory.mkdir()
    for index in range(4):
        image = Image.fromarray(make_noise(index, 200, 200 + 20 * index))
        image.save(real / f"{index}.png")
        image.resize((64, 64)).save(generated / f"{index}.png")

    kid = score(generated, real)["kid"]
    assert kid.value == pytest.approx(score(generated, generated)["kid"].value)
    assert kid.judge.endswith("on pictures of 64 px")
    assert score(real, generated)["kid"].judge == kid.judge
    unresized = score(generated, real, size=0)["kid"]
    assert unresized.low > kid.high
    assert unresized.judge.endswith("on pictures of 64 px and photos of 200 to 260 px")


def test_stored_meteor_is_read_as_meteor_nltk_only_if_nltk_computed_it(tmp_path):
    nltk, other = Score(0.3, 9, "nltk, exact and Porter-stem matches"), Score(0.2, 9, "Meteor 1.5")
    write_scores(tmp_path / "metrics.json", {"real": {"meteor": nltk}, "custom": {"meteor": other}})
    expected = {"real": {"meteor_nltk": nltk}, "custom": {"meteor": other}}
    assert read_scores(tmp_path / "metrics.json") == expected

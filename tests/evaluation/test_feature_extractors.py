"""The feature extractors, and `score` on directories of images."""

import json
import pickle

import numpy as np
import pytest
import torch
import torch_fidelity
from PIL import Image
from torch_fidelity import feature_extractor_inceptionv3 as reference
from workspaces import CHECKOUT, run_expecting_error, run_scenewright

from scenewright import score
from scenewright.core import device
from scenewright.core.config import read_yaml
from scenewright.core.errors import InputError
from scenewright.evaluation import directories, feature_extractors
from scenewright.evaluation.config import FeatureExtractorConfig
from scenewright.evaluation.objects import (
    compute_object_accuracy,
    extract_crop_features,
    fit_linear_probe,
)
from scenewright.flows.composition import read_preset
from scenewright.report.page import find_nearest_images
from scenewright.storage.shards import Shards, write_shards
from scenewright.structures.layout import Layout, LayoutObject

SMALL_CONFIG = FeatureExtractorConfig(model=directories.INCEPTION, size=75)


@pytest.fixture(autouse=True)
def _isolated_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(directories, "user_cache_path", lambda _: tmp_path / "cache")


def make_images(count, seed, grid_size=4):
    cells = np.random.default_rng(seed).integers(
        256, size=(count, grid_size, grid_size, 3), dtype="u1"
    )
    return np.stack([Image.fromarray(grid).resize((32, 32)) for grid in cells])


def write_images(path, images):
    path.mkdir(parents=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(path / f"{index}.png")
    return path


@pytest.fixture
def generated(tmp_path):
    return write_images(tmp_path / "fake", make_images(4, 0, grid_size=16))


@pytest.fixture
def real(tmp_path):
    return write_images(tmp_path / "real", make_images(4, 1))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A weights file of the standard Inception, with random values."""
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reference, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(reference.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        network = reference.FeatureExtractorInceptionV3("inception", ["2048"])
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.8, 1.2)
    path = tmp_path_factory.mktemp("weights") / "inception.pth"
    torch.save(network.state_dict(), path)
    return str(path)


def test_standard_inception_matches_torch_fidelity(generated, real, weights, monkeypatch):
    monkeypatch.setattr(device, "has_bf16", lambda _: False)
    expected = torch_fidelity.calculate_metrics(
        input1=str(generated),
        input2=str(real),
        feature_extractor_weights_path=weights,
        cuda=False,
        verbose=False,
        save_cpu_ram=True,
        kid=True,
        kid_subsets=1,
        kid_subset_size=4,
        isc=True,
        isc_splits=1,
    )
    scores = score(generated, real, judge=weights)
    assert scores["kid"].value == pytest.approx(expected["kernel_inception_distance_mean"], 1e-3)
    assert scores["is"].value - 1 == pytest.approx(expected["inception_score_mean"] - 1, 1e-2)


def test_bf16_features_are_close_to_fp32(monkeypatch):
    inception, images = (
        feature_extractors.ImageFeatureExtractor(
            FeatureExtractorConfig(model=directories.INCEPTION, size=299)
        ),
        make_images(2, 0),
    )
    bf16_features = inception.extract_features(images)
    monkeypatch.setattr(device, "has_bf16", lambda _: False)
    fp32_features = inception.extract_features(images)
    assert (bf16_features - fp32_features).norm() < 0.03 * fp32_features.norm()


def test_invalid_or_executable_weights_file_is_rejected(generated, real, tmp_path):
    class ExecutablePickle:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "code.pth").write_bytes(pickle.dumps(ExecutablePickle(), protocol=2))
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    for name in ("code.pth", "other.pth", "missing.pth"):
        with pytest.raises(InputError, match=name):
            score(generated, real, judge=str(tmp_path / name))
    assert not (tmp_path / "ran").exists()


def test_fid_is_omitted_with_a_note_below_the_minimum_sample_count(monkeypatch):
    extractor, features = (
        feature_extractors.ImageFeatureExtractor(SMALL_CONFIG),
        torch.rand(9, 2048),
    )
    assert (
        "FID is left out: on 4 samples"
        in extractor.compute_scores(features[:5], features[5:])["kid"].note
    )
    monkeypatch.setattr(feature_extractors, "MIN_FID_SAMPLES", 4)
    scores = extractor.compute_scores(features[:5], features[5:])
    assert scores["fid"].low < scores["fid"].value < scores["fid"].high
    assert not scores["kid"].note


def test_real_features_are_cached_until_an_image_changes(generated, real, monkeypatch):
    read_directories, read_image = [], directories.read_rgb_image
    monkeypatch.setattr(
        directories, "read_rgb_image", lambda p: read_directories.append(p.parent) or read_image(p)
    )
    first = score(generated, real)
    assert score(generated, real) == first
    assert (read_directories.count(real), read_directories.count(generated)) == (4, 8)
    Image.new("RGB", (32, 32), "red").save(real / "0.png")
    assert score(generated, real)["kid"].value != first["kid"].value


def test_score_reads_nested_mixed_directories_and_prints_json(generated, real, tmp_path):
    Image.new("RGB", (900, 700)).save(generated / "_contact_sheet.png")
    (generated / "layouts.json").write_text("{}")
    (real / "._0.png").write_bytes(b"resource fork")
    (real / "more").mkdir()
    Image.new("L", (400, 20)).save(real / "more" / "grey.JPG")
    environment = {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": get_hub_home()}
    result = run_scenewright(
        tmp_path, "score", generated, real, "--json", "--dinov2", **environment
    )
    scores = json.loads(result.stdout)
    fractions = {"precision", "recall", "second_precision", "second_recall"}
    assert scores.keys() == {"kid", "is", "second_kid"} | fractions
    assert "FID is left out" in result.stderr
    for key, fields in scores.items():
        assert fields.keys() == {"value", "low", "high", "judge", "samples"}
        assert fields["low"] < fields["high"]
        assert fields["low"] <= fields["value"] <= fields["high"]
        assert key in fractions or fields["value"] not in (fields["low"], fields["high"])
        assert fields["samples"] == (5 if key.endswith("recall") else 4)
    assert scores["kid"]["judge"].endswith("5 photos, on pictures of 32 px")


def get_hub_home():
    from huggingface_hub.constants import HF_HOME

    return HF_HOME


def test_invalid_directories_are_reported(generated, real, tmp_path):
    assert "isn't a directory" in run_expecting_error(
        tmp_path, "score", generated, tmp_path / "none"
    )
    assert "holds 1" in run_expecting_error(
        tmp_path, "score", generated, write_images(tmp_path / "one", make_images(1, 0))
    )
    (tmp_path / "one/broken.png").write_text("no picture")
    assert "broken.png isn't a readable picture" in run_expecting_error(
        tmp_path, "score", generated, tmp_path / "one"
    )


def test_score_uses_the_feature_extractors_of_the_presets():
    assert read_yaml(CHECKOUT / "params.yaml")["judge"]["model"] == directories.INCEPTION
    second = read_preset(CHECKOUT / "flows/presets/coco-small.yaml")["second_judge"]
    assert FeatureExtractorConfig(**second) == directories.DINOV2


def test_object_accuracy_requires_the_label_of_the_box():
    def make_scenes(labels, seed):
        """Stripes on the left, and smooth noise on the right."""
        images = make_images(6, seed)
        images[:, ::4, :16] = 0
        boxes = (0, 0, 0.5, 1), (0.5, 0, 0.5, 1), (0, 0, 0.1, 0.1)
        return [Layout("", "", 32, 32, tuple(map(LayoutObject, labels, boxes)))] * 6, images

    probe = fit_linear_probe(
        feature_extractors.ImageFeatureExtractor(SMALL_CONFIG),
        *make_scenes(("zebra", "cloud", "tiny"), 0),
        12,
    )
    layouts, images = make_scenes(("zebra", "cloud", "tiny"), 1)
    swapped_layouts, _ = make_scenes(("cloud", "zebra", "tiny"), 1)
    features = extract_crop_features(probe.extractor, layouts, images)
    correct = compute_object_accuracy(probe, layouts, features)["object_accuracy"]
    swapped = compute_object_accuracy(probe, swapped_layouts, features)["object_accuracy"]
    assert (correct.value, swapped.value, correct.samples) == (1, 0, 12)


def test_nearest_image_search_is_invariant_to_flips_and_brightness(tmp_path):
    images = make_images(300, 0)
    write_shards(tmp_path, [images])
    copies = [Image.fromarray(images[7] // 2), Image.fromarray(images[290, :, ::-1])]
    nearest = find_nearest_images(copies, Shards(tmp_path))
    assert np.array_equal([nearest[copy.tobytes()] for copy in copies], images[[7, 290]])

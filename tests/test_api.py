"""The Python API: the pipeline, networks, devices, and images in memory."""

import json
import sys
from importlib.metadata import version
from pkgutil import resolve_name

import msgspec
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from workspaces import run_command

import scenewright
from scenewright.core import device
from scenewright.core.errors import InputError
from scenewright.flows import params
from scenewright.flows.cli.main import cli
from scenewright.model_loader import NETWORKS
from scenewright.storage.image_inputs import iterate_rgb_images, open_image_directory
from scenewright.structures.rle import encode_mask

PIXELS = np.random.default_rng(0).integers(256, size=(2, 5, 7, 3), dtype=np.uint8)
TENSOR = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)


def test_run_changes_params_and_status_lists_what_it_left_stale(workspace, capsys):
    study = scenewright.load(workspace)
    (workspace / "data/prompts/examples.txt").write_text("a cat\n")
    earlier_lr = study.params["masks"]["lr"]
    outcomes = study.run("read_prompts", params={"masks": {"lr": np.float64(1e-5)}})
    assert outcomes["read_prompts"] == "ran"
    assert "read_prompts" in capsys.readouterr().err
    assert study.params["masks"]["lr"] == 1e-5
    assert f"masks.lr: {earlier_lr} -> 1e-05" in study.status()["train_masks@layout"]
    with pytest.raises(InputError, match=r"^Unknown param 'masks.step'"):
        study.run(params={"masks.step": 1})


def test_metrics_has_one_row_per_score(trained):
    expected = json.loads((trained / "data/metrics.json").read_text())
    del expected["format"]
    frame = scenewright.load(trained).metrics.set_index(["group", "metric"])
    assert frame["value"].to_dict() == {
        (group, key): score["value"] for group in expected for key, score in expected[group].items()
    }
    assert frame.loc["predicted", "kid"]["direction"] == "lower"


def test_a_loaded_network_is_a_trainable_copy(trained):
    study = scenewright.load(trained)
    (expected,) = study.generate("a cat")
    for name in study.model_names:
        for parameter in study.load_network(name).parameters():
            assert parameter.requires_grad
            assert parameter.dtype == torch.float32
            parameter.data.zero_()
    assert study.generate("a cat") == [expected]
    for module, network, config in NETWORKS.values():
        assert issubclass(resolve_name(f"scenewright.models.{module}:{network}"), torch.nn.Module)
        assert issubclass(resolve_name(f"scenewright.models.{module}:{config}"), msgspec.Struct)


def test_device_replaces_the_default_for_its_workspace_only(trained):
    with device.use_default_device(torch.device("meta")):  # No result can be computed on it.
        study = scenewright.load(trained, device="cpu")
        sample = next(study.stream(["a cat", "a dog"]))
        assert study.describe(sample) != [""]
        assert device.get_default_device().type == "meta"
    network = scenewright.load(trained, device="meta").load_network("masks")
    assert next(network.parameters()).is_meta
    for name in ("gpu", "cuda:99"):
        with pytest.raises(InputError, match=f"Can't use the device '{name}'"):
            scenewright.load(trained, device=name)


def test_an_object_has_its_box_and_a_mask_of_its_canvas():
    mask = np.zeros((9, 16), bool)  # 144 pixels, like a square canvas.
    mask[1:3, 4:12] = True
    instance = scenewright.LayoutObject("cat", (0.25, 0.1, 0.5, 0.3), encode_mask(mask))
    layout = scenewright.Layout("a", "a cat", 16, 9, (instance,))
    decoded = msgspec.json.decode(msgspec.json.encode(layout), type=scenewright.Layout)
    assert decoded == layout
    assert decoded.things[0].box == (0.25, 0.1, 0.5, 0.3)
    np.testing.assert_array_equal(decoded.things[0].mask, mask)
    assert scenewright.LayoutObject("cat", instance.box).mask is None


@pytest.mark.parametrize(
    "images",
    [
        PIXELS,
        PIXELS / 255,
        TENSOR,
        (TENSOR / 255).requires_grad_(),
        list(TENSOR),
        list(map(Image.fromarray, PIXELS)),
    ],
)
def test_each_form_of_a_batch_gives_the_same_pixels(images):
    assert torch.equal(scenewright.to_tensor(images), TENSOR / 255)
    assert torch.equal(scenewright.to_tensor(images[1]), TENSOR[1] / 255)
    with open_image_directory(images, "fake") as directory:
        assert torch.equal(scenewright.to_tensor(sorted(directory.iterdir())), TENSOR / 255)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (TENSOR / 127.5 - 1, r"Scale them to \[0, 1\]"),
        (TENSOR.float(), r"Scale them to \[0, 1\]"),
        (torch.full((3, 4, 4), torch.nan), r"Scale them to \[0, 1\]"),
        (torch.from_numpy(PIXELS), r"Expected \(C, H, W\)"),
        (TENSOR.long(), "dtype int64"),
        (None, "not NoneType"),
    ],
)
def test_an_ambiguous_image_is_refused(images, message):
    with pytest.raises(InputError, match=message):
        list(iterate_rgb_images(images))


def test_describe_and_score_take_samples_and_tensors(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    study = scenewright.load(trained)
    samples = study.generate(["a cat", "a dog"])
    batch = scenewright.to_tensor(samples)
    assert study.describe(batch) == study.describe([sample.picture for sample in samples])
    study.save(samples, tmp_path / "out")
    judge = study.params["masks"]["perceptual"]["model"]
    expected = scenewright.score(tmp_path / "out", TENSOR, judge=judge)
    assert scenewright.score(batch, PIXELS, judge=judge)["kid"] == expected["kid"]


def test_python_m_prints_the_version_and_imports_nothing_from_the_current_directory(tmp_path):
    (tmp_path / "click.py").write_text("raise SystemExit(3)")
    output = run_command(sys.executable, "-m", "scenewright", "--version", cwd=tmp_path).stdout
    assert output.split()[-1] == scenewright.__version__ == version("scenewright")


@pytest.mark.parametrize(
    ("command", "expected"),
    [([], ["coco-small", "train_boxes"]), (["init"], ["coco-small"]), (["run"], ["train_boxes"])],
)
def test_help_lists_presets_and_stages(command, expected):
    output = CliRunner().invoke(cli, [*command, "--help"]).output
    assert [name for name in ("coco-small", "train_boxes") if name in output] == expected


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("layout.learning_rate", "Did you mean 'layout.lr'?"),
        ("layout.learningrate", "Did you mean 'layout.lr'?"),
        ("layuot.lr", "Did you mean 'layout.lr'?"),
        ("boxes.epochs", "Did you mean 'boxes.steps'?"),
        ("masks.max_steps", "Did you mean 'masks.steps'?"),
        ("dataset.image_size", "Did you mean 'dataset.size'?"),
        ("layout.seed", "Did you mean 'seed'?"),
        ("captioner.beam_size", "'describing.beams'"),
        ("learning_rate", "'boxes.lr' or "),
        ("describing.xyz", "describing has: beams"),
    ],
)
def test_an_unknown_param_gets_a_useful_suggestion(key, expected):
    with pytest.raises(InputError) as error:
        params.validate({key: 1})
    assert expected in str(error.value)

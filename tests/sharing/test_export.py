"""Export models, and open them from a directory, the hub's cache or the package."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from huggingface_hub import constants
from model_directories import add_plugin, copy_models, update_params
from safetensors.numpy import load_file
from workspaces import hash_artefacts, run_command

import scenewright
from scenewright.core.errors import InputError
from scenewright.flows.cli.main import cli
from scenewright.storage import model_sources
from scenewright.storage.models import read_auxiliary_weights, save_auxiliary_networks
from scenewright.training.feature_losses import TextContrastiveLoss


def invoke_cli(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    invoke_cli("-C", trained, "export", "--out", directory)
    return directory


@pytest.fixture
def study(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield copy_models(trained, tmp_path / "study")
    sys.modules.pop("shared_plugin", None)


def test_an_export_generates_and_scores_as_its_workspace(trained, exported):
    original, copy = scenewright.load(trained), scenewright.load(exported)
    samples = original.generate("two red cats")
    assert copy.generate("two red cats") == samples
    assert copy.describe(samples) == original.describe(samples)
    assert copy.metrics.equals(original.metrics)
    card = (exported / "README.md").read_text()
    assert "| train | 24 |" in card
    assert "| 6 | 8 | 48 |" in card
    assert f"| {original.metrics.set_index('metric').value['iou']:.3f} |" in card
    with pytest.raises(InputError, match="no pipeline"):
        copy.run()
    with pytest.raises(InputError, match="is an export"):
        invoke_cli("-C", exported, "status")


def test_opening_an_export_imports_neither_dvc_nor_prefect(exported, tmp_path):
    command = "scenewright", "-C", exported, "generate", "a cat", "--synthesizer=none", "--out=out"
    imports = run_command(*command, cwd=tmp_path, status=2, PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "scenewright.model_loader" in modules
    assert not modules & {"dvc", "prefect"}


def test_fp16_rounds_the_matrices_and_hardly_changes_the_image(trained, tmp_path):
    invoke_cli("-C", trained, "export", "--out", tmp_path, "--fp16")
    weights = load_file(tmp_path / "data/models/layout/weights.safetensors")
    assert {array.dtype.name for array in weights.values() if array.ndim > 1} == {"float16"}
    (expected,) = scenewright.load(trained).generate("a cat")
    (sample,) = scenewright.load(tmp_path).draw([expected.layout])
    assert np.abs(np.asarray(sample.picture, int) - np.asarray(expected.picture)).mean() < 1


def test_an_export_has_no_private_path_config_or_code(study, tmp_path):
    add_plugin(study, "shared_plugin")
    dataset = scenewright.load(study).params["dataset"] | {"path": "/home/private/my data"}
    update_params(study, custom={"key": "private"}, dataset=dataset | {"name": "<b>a|b"})
    config_path = study / "data/models/boxes/model.json"
    config = json.loads(config_path.read_text()) | {"text_model": "/home/private/bert"}
    config_path.write_text(json.dumps(config))
    result = invoke_cli("-C", study, "export", "--out", tmp_path / "out")
    assert "local network …/bert" in result.stderr
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        assert path.suffix in (".json", ".parquet", ".safetensors", ".yaml", ".md", ".manifest")
        assert b"private" not in path.read_bytes()
        assert b"shared_plugin" not in path.read_bytes()
    assert r"\<b\>a\|b" in (tmp_path / "out/README.md").read_text()


def test_an_export_has_no_embedding_of_a_training_sample(study, tmp_path):
    loss = TextContrastiveLoss([4], text_dim=3, batch_size=2)
    feature_maps = [torch.rand(2, 4, 1, 1)]
    loss(feature_maps, feature_maps, torch.rand(2, 3))
    save_auxiliary_networks(study / "data/models/layout", {"loss": loss})
    invoke_cli("-C", study, "export", "--out", tmp_path / "out")
    weights = read_auxiliary_weights(tmp_path / "out/data/models/layout")
    assert weights.keys() == {f"loss.{name}" for name in loss.state_dict()}
    nonzero_names = {name for name, tensor in weights.items() if tensor.any()}
    assert nonzero_names == {f"loss.{name}" for name, _ in loss.named_parameters()}


def test_an_export_without_a_synthesizer_names_the_option_that_needs_none(trained, tmp_path):
    invoke_cli("-C", trained, "export", "--out", tmp_path, "--model=boxes", "--model=masks")
    with pytest.raises(InputError, match="--until masks"):
        scenewright.load(tmp_path).generate("a cat")


def test_the_card_has_the_params_of_the_training_and_no_outdated_score(study, tmp_path):
    update_params(study, masks=scenewright.load(study).params["masks"] | {"steps": 999})
    records = {
        "train_masks": {
            "params": {"params.yaml": {"masks.steps": 4}},
            "outs": [{"path": "data/models/masks", "md5": "new"}],
        },
        "evaluate": {
            "deps": [{"path": "data/models/masks", "md5": "old"}],
            "outs": [{"path": "data/metrics.json", "md5": "scores"}],
        },
    }
    (study / "dvc.lock").write_text(json.dumps({"stages": records}))
    assert "predate" in invoke_cli("-C", study, "export", "--out", tmp_path / "out").stderr
    assert scenewright.load(tmp_path / "out").params["masks"]["steps"] == 4
    assert "## Scores" not in (tmp_path / "out/README.md").read_text()


def test_export_replaces_no_file_of_the_workspace(study):
    expected = hash_artefacts(study, ".")
    for directory in (study, study / "data/models"):
        with pytest.raises(InputError, match="--out"):
            invoke_cli("-C", study, "export", "--out", directory, "--force")
    assert hash_artefacts(study, ".") == expected


def test_an_exported_plugin_runs_only_when_trusted(study, tmp_path):
    add_plugin(study, "shared_plugin")
    out = tmp_path / "out"
    invoke_cli("-C", study, "export", "--out", out, "--model=boxes", "--model=flat")
    shutil.copy(study / "dvc.yaml", out)
    assert scenewright.load(out).synthesizers == ()
    with pytest.raises(InputError, match="--trust-remote-code"):
        scenewright.load(out).generate("a cat", synthesizer="flat")
    assert "shared_plugin" not in sys.modules
    (sample,) = scenewright.load(out, trust_remote_code=True).generate("a cat", synthesizer="flat")
    assert sample.picture.getpixel((0, 0)) == (0, 128, 128)


def test_a_plugin_cannot_replace_the_default_synthesizer(study):
    add_plugin(study, "shared_plugin", name="layout")
    with pytest.raises(InputError, match="'layout' is in use"):
        scenewright.load(study).generate("a cat")
    assert "shared_plugin" not in sys.modules


def test_a_repository_opens_from_the_hubs_cache(exported, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--lab--scenes", "a" * 40
    shutil.copytree(exported, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for name in ("lab/scenes", f"lab/scenes@{commit}"):
        assert scenewright.load(name).categories == scenewright.load(exported).categories
    with pytest.raises(InputError, match="neither a directory nor a Hugging Face repository"):
        scenewright.load("lab/other")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab").mkdir()
    with pytest.raises(InputError, match="lab/scenes is no directory"):
        scenewright.load("lab/scenes")


def test_the_bundled_models_are_the_default_outside_a_workspace(
    trained, exported, tmp_path, monkeypatch
):
    monkeypatch.setattr(model_sources, "BUNDLED_DIRECTORY", exported)
    monkeypatch.chdir(trained / "data")
    assert scenewright.load().root == trained
    assert scenewright.load("bundled").root == exported
    monkeypatch.chdir(tmp_path)
    for name in ("params.yaml", "dvc.yaml"):  # Another tool's DVC project.
        (tmp_path / name).write_text("stages: {}")
    assert scenewright.load().root == exported
    assert "with the bundled models" in invoke_cli("generate", "a cat", "--out=out").output
    (tmp_path / "params.yaml").unlink()
    with pytest.raises(InputError, match="is no workspace"):
        invoke_cli("-C", ".", "generate", "a cat", "--out=other")

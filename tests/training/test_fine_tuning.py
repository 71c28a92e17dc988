"""`init_from`: finding the model, matching its classes and words, and tracking it."""

import shutil
from copy import deepcopy
from fnmatch import fnmatchcase

import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import load_file, save_file
from toys import TEXT_WIDTH, load_preset, replace_fields
from workspaces import run_command

from scenewright.core.errors import InputError
from scenewright.flows import params, versions
from scenewright.flows.dag import ResourceRequest, Stage
from scenewright.flows.inputs import resolve_changes
from scenewright.models.box_generator.model import BoxGenerator, BoxModelConfig
from scenewright.models.box_generator.train import BoxTrainingModule
from scenewright.models.layout_to_image.model import LayoutModelConfig, LayoutToImageGenerator
from scenewright.models.layout_to_image.train import LayoutTrainingModule
from scenewright.models.mask_generator.model import MaskGenerator, MaskModelConfig
from scenewright.models.mask_generator.train import MaskTrainingModule
from scenewright.models.semstyle import model as semstyle
from scenewright.models.semstyle.train import CrossEntropyModule
from scenewright.models.semstyle.vocabulary import SPECIAL_TOKENS, Token, Vocabulary
from scenewright.models.updown.model import Captioner, CaptionerModelConfig
from scenewright.models.updown.train import CaptionTrainingModule
from scenewright.nn.layers import STYLE_DIM, ModulatedConvBlock
from scenewright.storage import initial_models
from scenewright.storage.models import save_auxiliary_networks, save_model
from scenewright.structures.text import Term
from scenewright.training.fine_tuning import initialize_from_model

TINY = load_preset("tiny")
MODELS = ("boxes", "masks", "layout", "captioner", "terms", "stylist")
NAMES = ("cat", "dog", "teddy bear")


def build_module(model, names=NAMES, text_model="owner/encoder", **changes):
    """A training module whose classes or words are `names`."""
    config = replace_fields(getattr(TINY, model), **changes)
    if model == "boxes":
        model_config = BoxModelConfig(config, names, text_model, TEXT_WIDTH, 32)
        return BoxTrainingModule(BoxGenerator(model_config))
    if model == "masks":
        return MaskTrainingModule(MaskGenerator(MaskModelConfig(config, names, 16)))
    if model == "layout":
        config = replace_fields(config, segmentation_weight=1)
        model_config = LayoutModelConfig(config, names, text_model, TEXT_WIDTH, 32)
        return LayoutTrainingModule(LayoutToImageGenerator(model_config))
    if model == "captioner":
        model_config = CaptionerModelConfig(config, names, TINY.regions, 4, 8, 32)
        return CaptionTrainingModule(Captioner(model_config))
    if model == "terms":
        terms = tuple(Term(name, "noun") for name in names)
        model_config = semstyle.TermModelConfig(config, terms, TINY.regions, 8, 32)
        return CrossEntropyModule(semstyle.TermGenerator(model_config), None)
    tokens = (*SPECIAL_TOKENS, *(Token(name, name, name, "") for name in names))
    model_config = semstyle.LanguageModelConfig(config, Vocabulary(tokens, names, ("plain",)))
    return CrossEntropyModule(semstyle.LanguageGenerator(model_config), None)


def save_module(directory, module):
    for weight in module.parameters():  # Some are initialized to zero.
        if weight.requires_grad:
            torch.nn.init.normal_(weight)
    save_model(directory, module.model, module.model.model_config)
    save_auxiliary_networks(directory, module.get_auxiliary_networks())
    return module


def initialize_module(module, directory, model):
    return initialize_from_model(module, module.model.model_config, directory, f"{model}.init_from")


@pytest.mark.parametrize("model", MODELS)
def test_every_tensor_is_restored_with_its_entries_matched_by_name(tmp_path, model):
    """The source has one more name, so an undeclared axis would have the wrong length."""
    source = save_module(tmp_path, build_module(model, (*NAMES, "unused")))
    target = build_module(model, NAMES[::-1])
    (note,) = initialize_module(target, tmp_path, model)
    assert "; 0 of" in note
    source_axes, target_axes = (m.model.model_config.get_named_axes() for m in (source, target))
    source_weights = source.state_dict()
    for key, tensor in target.state_dict().items():
        expected = source_weights[key]
        for pattern, (dim, names) in target_axes.items():
            if fnmatchcase(key, pattern):
                indices = [source_axes[pattern][1].index(name) for name in names]
                expected = expected.index_select(dim, torch.tensor(indices))
        assert torch.equal(tensor, expected), key


@pytest.mark.parametrize("model", MODELS)
def test_every_param_that_changes_a_shape_is_an_architecture_key_or_a_named_axis(model):
    network = build_module(model).model
    model_config = network.model_config

    def list_shapes(network):
        return {
            key: tensor.shape
            for key, tensor in network.state_dict(prefix="model.").items()
            if not any(fnmatchcase(key, pattern) for pattern in model_config.get_named_axes())
        }

    changes = {
        name: not value if isinstance(value, bool) else value + 1
        for name in set(model_config.config.__struct_fields__) - initial_models.ARCHITECTURE_KEYS
        if isinstance(value := getattr(model_config.config, name), int)
    }
    changed = replace(model_config, config=replace_fields(model_config.config, **changes))
    assert list_shapes(type(network)(changed)) == list_shapes(network)


def test_known_classes_predict_as_before_and_a_new_one_is_their_mean(tmp_path):
    source = save_module(tmp_path, build_module("boxes")).model
    target = build_module("boxes", ("Teddy_Bear", "zebra", "cat"), max_objects=12)
    assert "1 of 4 embeddings are new" in initialize_module(target, tmp_path, "boxes")[0]
    context = torch.randn(1, TINY.boxes.width) / 10
    logits = source.label_head(context)[0]
    expected = torch.stack([logits[2], logits.mean(), logits[0], logits[3]])
    torch.testing.assert_close(target.model.label_head(context)[0], expected)
    counts = target.model.count_head(context).view(3, -1)[[2, 0], :9]
    torch.testing.assert_close(counts, source.count_head(context).view(3, -1)[[0, 2]])


def test_with_mostly_new_classes_the_discriminator_and_the_kernels_scale_are_reset(tmp_path):
    source = save_module(tmp_path, build_module("layout"))
    target = build_module("layout", ("finch", "wren", "gull"))
    initial_weights = deepcopy(target.discriminator.state_dict())
    assert "untrained: discriminator" in initialize_module(target, tmp_path, "layout")[1]
    torch.testing.assert_close(target.discriminator.state_dict(), initial_weights)
    torch.testing.assert_close(target.color_head.weight, source.color_head.weight)
    source_block, block, untrained_block = (
        module.model.decoder[0].second for module in (source, target, build_module("layout"))
    )
    expected_std = untrained_block.convolution.weight.std().item()
    assert block.convolution.weight.std().item() == pytest.approx(expected_std, rel=0.1)
    assert source_block.convolution.weight.std() > 10 * expected_std


def test_resetting_a_kernels_scale_keeps_the_output():
    block = ModulatedConvBlock(8, 8)
    torch.nn.init.normal_(block.convolution.weight, std=0.5)
    inputs = torch.randn(4, 8, 6, 6) + 1, torch.randn(4, STYLE_DIM)
    block(*inputs)  # Updates the running statistics.
    expected = block.eval()(*inputs)
    block.reset_weight_scale()
    assert block.convolution.weight.std() < 0.1
    torch.testing.assert_close(block(*inputs), expected, atol=1e-2, rtol=1e-3)


def test_half_precision_weights_without_a_discriminator_are_accepted(tmp_path):
    source = save_module(tmp_path, build_module("masks"))
    (tmp_path / "auxiliary.safetensors").unlink()
    path = tmp_path / "weights.safetensors"
    save_file({key: tensor.half() for key, tensor in load_file(path).items()}, path)
    target = build_module("masks")
    assert "discriminator, which start untrained" in initialize_module(target, tmp_path, "masks")[1]
    torch.testing.assert_close(
        target.model.state_dict(), source.model.state_dict(), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("boxes", {"width": 16}, "add --set boxes.width=32"),
        ("boxes", {"text_model": "owner/other"}, "add --set text.model=owner/encoder"),
        ("captioner", {}, "another type of model"),
    ],
)
def test_a_mismatch_is_refused_with_its_fix(tmp_path, model, changes, message):
    save_module(tmp_path, build_module("boxes"))
    with pytest.raises(InputError, match=message):
        initialize_module(build_module(model, **changes), tmp_path, model)


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A workspace with a box model, which is also the bundled one."""
    source = tmp_path / "source"
    save_module(source / "data/models/boxes", build_module("boxes", width=24))
    monkeypatch.setattr(initial_models, "BUNDLED_DIRECTORY", source)
    monkeypatch.chdir(tmp_path)
    return source


@pytest.mark.parametrize("value", ["bundled", "source", "source/data/models/boxes"])
def test_setting_init_from_sets_the_architecture(source, tmp_path, value):
    changes = {"boxes.init_from": value, "boxes.mixture_components": 7}
    resolved = resolve_changes(changes, tmp_path / "study")
    assert resolved.pop("boxes.init_from") in ("bundled", str(tmp_path / value))
    assert resolved == {"boxes.width": 24, "boxes.mixture_components": 7}


def test_a_missing_model_and_the_workspaces_own_are_refused(source, tmp_path):
    with pytest.raises(InputError, match="has no trained masks model"):
        resolve_changes({"masks.init_from": "source"}, tmp_path / "study")
    with pytest.raises(InputError, match="an output of this workspace"):
        resolve_changes({"boxes.init_from": "source"}, source)


def test_the_initial_weights_are_fingerprinted_and_a_clone_needs_no_copy(source, tmp_path):
    root = tmp_path / "study"
    run_command("scenewright", "init", root, "--preset", "tiny")
    params.update(root, resolve_changes({"boxes.init_from": "source"}, root))
    path, command = "data/versions/train_boxes.json", "scenewright stage train_boxes"
    arguments = "train_boxes", (command,), ".", (path,), (), (), (), ResourceRequest()
    stages = [Stage(*arguments, param_keys=("boxes",))]

    def find_outdated_files():
        return versions.find_outdated_files(root, versions.compute_fingerprints(root, stages))

    versions.write_fingerprints(root, stages, ())
    assert find_outdated_files() == []
    save_module(source / "data/models/boxes", build_module("boxes", width=24))
    assert find_outdated_files() == [path]
    shutil.rmtree(source)
    assert find_outdated_files() == []

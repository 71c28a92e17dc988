"""Every trained model's step suits an accelerator: it is asynchronous and has static shapes."""

from copy import deepcopy
from functools import cache

import pytest
import torch
from host_synchronization import record_host_synchronizations
from model_cases import CASE_BUILDERS, IMAGE_GENERATORS
from synthetic_data import DataSizes, SyntheticData, use_random_backbones
from torch.utils._pytree import tree_leaves
from toys import load_preset

from scenewright.core.config import flatten_mapping

BATCH_SIZE, BATCH_COUNT, IMAGE_SIZE = 3, 20, 16
SIZES = DataSizes(
    scene_count=24,
    captions_per_scene=1,
    category_count=3,
    vocabulary_size=20,
    text_dim=12,
    word_counts=(1, 2, 5),
    object_counts=(1, 2, 4),
    recipe_line_counts=(1, 2, 3),
)
BACKBONE = {"model": "timm/test_resnet.r160_in1k", "size": IMAGE_SIZE, "stages": [0]}
STACK = {"widths": [8, 8, 8, 8], "residual_blocks": 0, "flip": True}
# Dropout is off, since its random numbers depend on the padded shapes.
OVERRIDES = {
    "dataset": {"size": IMAGE_SIZE, "mask_size": 16},
    "regions": BACKBONE | {"model": "timm/test_efficientnet.r160_in1k"},
    "masks": {"perceptual": BACKBONE, "posterior_weight": 0.1, "shape_mapping_dim": 8},
    "layout": {
        "perceptual": BACKBONE,
        "widths": [8, 8],
        "augment": True,
        "flip": True,
        "mean_mask_augmentation": True,
        "density_ratio_weight": 1.0,
        "text_contrastive_weight": 1.0,
        "object_weight": 1.0,
        "segmentation_weight": 1.0,
    },
    "captioner": {"boxes": 2, "max_words": 4, "dropout": 0.0},
    "stylist": {"term_dropout": 0.0},
    "teacher": {"regions": BACKBONE, "captioner": {"max_words": 4}},
    "mirror": STACK | {"augment": True},
    "recipe_matcher": {"regions": BACKBONE},
    "cook": STACK | {"pretrained_discriminator": False},
    "editor": {
        "widths": [16],
        "discriminator_channels": [16],
        "repaint_colours": 2,
        "source_caption_weight": 1.0,
        "mask_coverage_weight": 1.0,
    },
}
all_models = pytest.mark.parametrize("name", CASE_BUILDERS)


@pytest.fixture(scope="module")
def load_case(tmp_path_factory):
    """Returns a model's case and its training module, which the tests share."""
    params = load_preset("tiny", **flatten_mapping(OVERRIDES))
    data = SyntheticData(params, SIZES, tmp_path_factory.mktemp("data"))

    @cache
    def build_case(name):
        case = CASE_BUILDERS[name](data)
        with use_random_backbones():
            return case, case.build_module().train()

    return build_case


def get_shapes(batch):
    return tuple(getattr(leaf, "shape", leaf) for leaf in tree_leaves(batch))


def run_step(module, batch):
    torch.manual_seed(0)
    module.zero_grad()
    losses = module(batch)
    sum(losses.values()).backward()
    return losses


@pytest.mark.parametrize(
    "operation",
    [
        lambda values: values.sum().item(),
        lambda values: values.tolist(),
        lambda values: values[values > 0],
        lambda values: values.nonzero(),
        lambda values: values[[0, 1]],
        lambda values: values + torch.tensor([1.0, 2.0], device=values.device),
        lambda values: values + torch.arange(2).to(values),
    ],
)
def test_recorder_detects_a_synchronization(operation):
    values = torch.ones(2)
    with record_host_synchronizations([values]) as causes:
        operation(values)
    assert causes


@all_models
def test_step_has_no_host_synchronization(name, load_case):
    case, module = load_case(name)
    batch = case.sample_batch(0, BATCH_SIZE)
    with record_host_synchronizations([batch, *module.parameters(), *module.buffers()]) as causes:
        run_step(module, batch)
        run_step(module, case.dataset.pad_batch(batch))
    assert causes == []


@all_models
def test_padding_changes_no_loss_and_no_gradient(name, load_case):
    case, module = load_case(name)
    batches = (case.sample_batch(seed, BATCH_SIZE) for seed in range(BATCH_COUNT))
    batch = min(
        batches,
        key=lambda batch: sum(map(torch.numel, filter(torch.is_tensor, tree_leaves(batch)))),
    )
    padded_batch = case.dataset.pad_batch(batch)
    assert get_shapes(padded_batch) != get_shapes(batch)
    initial_state, results = deepcopy(module.state_dict()), []
    for inputs in batch, padded_batch:
        module.load_state_dict(initial_state)
        losses = run_step(module, inputs)
        results.append((losses, {key: weight.grad for key, weight in module.named_parameters()}))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@all_models
def test_losses_compile_to_one_graph_for_different_batches(name, load_case):
    case, module = load_case(name)
    batches = [case.sample_batch(seed, BATCH_SIZE) for seed in range(BATCH_COUNT)]
    assert len(set(map(get_shapes, batches))) > 1
    graphs = []

    def count_graph(graph, example_inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    compiled_module = torch.compile(module, backend=count_graph, fullgraph=True)
    for batch in batches:
        losses = compiled_module(case.dataset.pad_batch(batch))
        assert all(loss.isfinite() for loss in losses.values())
    assert len(graphs) == 1


@pytest.mark.parametrize("name", IMAGE_GENERATORS)
def test_sample_images_uses_the_given_model(name, load_case):
    case, module = load_case(name)
    batch, model = case.sample_batch(0, BATCH_SIZE), deepcopy(module.model).eval()
    module.zero_grad()
    generated, real = module.sample_images(model, batch)
    assert generated.shape == real.shape == (BATCH_SIZE, 3, IMAGE_SIZE, IMAGE_SIZE)
    assert generated.abs().max() <= 1
    assert -1 <= real.min() < -0.9 < 0.9 < real.max() <= 1
    generated.sum().backward()
    assert all(weight.grad is None for weight in module.model.parameters())

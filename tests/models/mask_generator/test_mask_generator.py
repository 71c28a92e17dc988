import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from toys import (
    CATEGORIES,
    has_gradient,
    load_preset,
    make_instances,
    overfit_batch,
    replace_fields,
)

from scenewright.core.errors import InputError
from scenewright.models.mask_generator.classifier import train_mask_classifier
from scenewright.models.mask_generator.evaluate import compute_paired_mask_iou
from scenewright.models.mask_generator.model import MaskGenerator, MaskModelConfig
from scenewright.models.mask_generator.sample import generate_masks
from scenewright.models.mask_generator.train import MaskBatch, MaskTrainingModule
from scenewright.structures import rle
from scenewright.structures.instances import Instances
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.masks import (
    crop_to_boxes,
    encode_pasted_masks,
    paste_masks,
    rasterize_boxes,
)


@pytest.fixture
def model():
    return MaskGenerator(MaskModelConfig(load_preset("tiny").masks, CATEGORIES, 16))


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=20)))
def test_rle_round_trip_is_lossless(mask):
    assert np.array_equal(rle.decode_mask(rle.encode_mask(mask), *mask.shape), mask)


def test_pasting_fills_the_box_and_cropping_inverts_it():
    mask, xywh = (torch.rand(1, 8, 8) > 0.5).float(), torch.tensor([[0.25, 0.5, 0.25, 0.25]])
    canvas = paste_masks(mask, xywh, 32, 32)
    assert torch.allclose(canvas[0, 16:24, 8:16], mask[0], atol=1e-5)
    assert canvas.sum() == pytest.approx(float(mask.sum()), abs=1e-3)
    assert torch.allclose(crop_to_boxes(canvas[None], xywh, 8)[0], mask, atol=1e-5)


def test_rasterized_box_has_the_area_of_the_box():
    assert rasterize_boxes(torch.tensor([0.13, 0.21, 0.4, 0.33]), 16).mean() == pytest.approx(
        0.4 * 0.33
    )


def test_subpixel_object_covers_one_pixel():
    xywh = torch.tensor([[0.51, 0.51, 0.01, 0.01]])
    (mask_rle,) = encode_pasted_masks(torch.ones(1, 8, 8), xywh, 16, 16)
    assert np.argwhere(rle.decode_mask(mask_rle, 16, 16)).tolist() == [[8, 8]]


def test_masks_are_invariant_to_padding(model):
    instances, noise = make_instances([2, 5]), torch.randn(7, 8)
    unpadded = Instances(*(tensor[:1, :2] for tensor in instances))
    assert torch.allclose(model(instances, noise)[:2], model(unpadded, noise[:2]), atol=1e-5)


@pytest.mark.parametrize("moved_index", [0, 2])
def test_mask_depends_on_preceding_and_following_objects(model, moved_index):
    instances, noise = make_instances([3]), torch.randn(3, 8)
    moved = instances._replace(xywh=instances.xywh.clone())
    moved.xywh[0, moved_index] = instances.xywh[0, 1]
    assert not torch.allclose(model(instances, noise)[1], model(moved, noise)[1], atol=1e-5)


def test_each_loss_updates_only_its_own_network(model):
    module = MaskTrainingModule(model)
    losses = module(MaskBatch(make_instances([2, 3]), 255 * torch.rand(5, 16, 16).round().byte()))
    assert {name: has_gradient(module, loss) for name, loss in losses.items()} == {
        "instance": {"model"},
        "global": {"model"},
        "perceptual": {"model"},
        "pixel": {"model"},
        "discriminator": {"discriminator"},
    }


def test_generator_overfits_one_batch():
    config = replace_fields(load_preset("tiny").masks, instance_weight=0.0, global_weight=0.0)
    instances = make_instances([3])._replace(labels=torch.tensor([[0, 1, 2]]))
    target = torch.stack([torch.ones(16, 16).tril(), torch.ones(16, 16).triu(), torch.ones(16, 16)])
    module = MaskTrainingModule(MaskGenerator(MaskModelConfig(config, CATEGORIES, 16)))
    overfit_batch(module, MaskBatch(instances, 255 * target.byte()), 50, 1e-2)
    predicted = module.model(instances, torch.randn(3, 8)).sigmoid()
    assert compute_paired_mask_iou(predicted, target).min() > 0.85


def test_only_missing_masks_are_generated(model):
    existing_rle = rle.encode_mask(np.eye(20, 30, dtype=bool))
    layout_objects = (
        LayoutObject("cat", (0, 0, 1, 1), existing_rle),
        LayoutObject("dog", (0.5, 0.5, 0.5, 0.5)),
    )
    layouts = [Layout("empty", "", 30, 20), Layout("a", "", 30, 20, layout_objects)]
    empty_layout, layout = generate_masks(model, layouts, seed=0)
    assert (empty_layout.things, layout.things[0].mask_rle) == ((), existing_rle)
    generated_mask = rle.decode_mask(layout.things[1].mask_rle, 20, 30)
    assert generated_mask.sum() == generated_mask[10:, 15:].sum() > 0


def test_unknown_label_raises_with_the_closest_category(model):
    with pytest.raises(InputError, match="Did you mean 'kite'"):
        list(
            generate_masks(
                model, [Layout("a", "", 8, 8, (LayoutObject("kites", (0, 0, 1, 1)),))], 0
            )
        )


def test_posterior_makes_the_noise_select_between_two_shapes():
    config = replace_fields(load_preset("tiny").masks, posterior_weight=0.05, shape_mapping_dim=32)
    model = MaskGenerator(MaskModelConfig(config, CATEGORIES, 16))
    instances = Instances(*(part.repeat_interleave(32, 0) for part in make_instances([1])))
    left_half = (torch.arange(16) < 8).byte().expand(16, 16)
    masks = torch.stack([left_half, 1 - left_half] * 4)
    batch = MaskBatch(Instances(*(part[:8] for part in instances)), 255 * masks)
    overfit_batch(MaskTrainingModule(model), batch, 60, 3e-3)
    samples = model(instances, torch.randn(32, config.noise_dim)).sigmoid()
    errors = (samples[:, None] - masks[:2]).abs().mean((2, 3))  # The mean shape's are 0.5.
    assert ((errors < 0.2).sum(0) >= 6).all()


def test_classifier_recognizes_noisy_silhouettes_and_keeps_the_random_state():
    top_half = (torch.arange(16) < 8)[:, None].expand(16, 16)
    labels = torch.arange(200) % 2
    masks = torch.stack([top_half, ~top_half])[labels] ^ (torch.rand(200, 16, 16) < 0.2)
    random_state = torch.get_rng_state()
    classifier = train_mask_classifier(masks[:150], labels[:150], 2, seed=0)
    assert torch.equal(classifier(masks[150:])[1].argmax(1), labels[150:])
    assert torch.equal(torch.get_rng_state(), random_state)

import pickle

import pytest
import torch
from toys import TEXT_WIDTH, load_preset, make_text_features, overfit_batch, replace_fields

from scenewright.core.errors import InputError
from scenewright.models.tmgan import train
from scenewright.models.tmgan.dataset import (
    EditorBatch,
    apply_random_affine,
    estimate_foreground,
    rasterize_boxes,
    recolor_foreground,
)
from scenewright.models.tmgan.layers import (
    Attention,
    PatchEmbedding,
    TransformerBlock,
    upsample_bilateral,
)
from scenewright.models.tmgan.model import (
    Editor,
    EditorModelConfig,
    WordDiscriminator,
    load_backbone,
)
from scenewright.models.tmgan.train import EditorTrainingModule, ImageDiscriminator
from scenewright.nn.text_encoder import TextEncoderOutput
from scenewright.storage.tensors import normalize_pixels, to_pixels

NO_AUXILIARY_LOSSES = {
    "outside_weight": 0,
    "mask_coverage_weight": 0,
    "repaint_weight": 0,
    "all_pairs": False,
}


@pytest.fixture(scope="module")
def paper_params():
    return load_preset("cub", **{"dataset.path": "birds"})


def build_editor(config, image_size=32, backbone_channels=(), **overrides):
    config = replace_fields(config, **overrides)
    return Editor(EditorModelConfig(config, "unused", TEXT_WIDTH, image_size, backbone_channels))


def create_batch(image_size=32):
    """A red square and a blue square, on gray."""
    xywh = torch.tensor([[0.25, 0.25, 0.5, 0.5]] * 2)
    masks = rasterize_boxes(xywh, image_size)
    colors = torch.tensor([[0.8, -0.8, -0.8], [-0.8, -0.8, 0.8]])[..., None, None]
    pixels, text = torch.from_numpy(to_pixels(masks * colors)), make_text_features([3, 6])
    flippable_mask = torch.zeros(2, dtype=torch.bool)
    return EditorBatch(pixels, xywh, 255 * masks.byte(), torch.arange(2), text, flippable_mask)


def get_images(batch):
    return normalize_pixels(batch.pixels)


def swap_captions(captions):
    return TextEncoderOutput(*(tensor.flip(0) for tensor in captions))


def find_networks_with_gradients(module, loss):
    module.zero_grad()
    loss.backward(retain_graph=True)
    networks = {"image_discriminator": module.discriminator, **dict(module.model.named_children())}
    return {
        name
        for name, network in networks.items()
        if any(weight.grad is not None and weight.grad.any() for weight in network.parameters())
    }


def test_attention_equals_torch_multihead_attention():
    attention, reference = Attention(32, 32), torch.nn.MultiheadAttention(32, 2, batch_first=True)
    reference.in_proj_weight.data = torch.cat([attention.query.weight, attention.key_value.weight])
    reference.in_proj_bias.data = torch.cat([attention.query.bias, attention.key_value.bias])
    reference.out_proj.load_state_dict(attention.out.state_dict())
    tokens, context, mask = (
        torch.randn(2, 5, 32),
        torch.randn(2, 4, 32),
        make_text_features([2, 4]).attention_mask,
    )
    expected, _ = reference(tokens, context, context, key_padding_mask=~mask)
    torch.testing.assert_close(attention(tokens, context, mask), expected)


@pytest.mark.parametrize("window_size", [4, 8])
def test_patch_attends_to_exactly_its_window(window_size):
    grid = torch.randn(1, 8, 8, 16, requires_grad=True)
    TransformerBlock(16, window_size)(grid)[0, 1, 6].square().sum().backward()
    expected = torch.zeros(8, 8, dtype=torch.bool)
    expected[:window_size, -window_size:] = True
    assert torch.equal(grid.grad[0].any(-1), expected)


def test_transformer_block_is_pre_norm_and_residual():
    block, grid = TransformerBlock(16, 4), torch.randn(1, 4, 4, 16)
    torch.testing.assert_close(block(grid + 3), block(grid) + 3, atol=1e-4, rtol=0)


def test_position_embedding_distinguishes_identical_patches():
    tokens = PatchEmbedding(32, 8, 16)(torch.zeros(1, 3, 32, 32), []).flatten(0, 2)
    assert torch.pdist(tokens).min() > 0.1


def test_training_step_at_paper_size_updates_every_parameter(paper_params):
    assert paper_params.branches.editor
    model = build_editor(paper_params.editor, paper_params.dataset.size, edit_fraction=0.5)
    module, grid_shapes, losses = EditorTrainingModule(model), [], {}
    for layer in (model.generator.encoder, *model.generator.upsamplers):
        layer.register_forward_hook(lambda _, __, grid: grid_shapes.append(tuple(grid.shape[1:])))
    module.register_forward_hook(lambda _, __, output: losses.update(output))
    initial = {name: weight.clone() for name, weight in module.named_parameters()}
    overfit_batch(module, create_batch(256), steps=1, lr=paper_params.editor.lr)

    assert grid_shapes == [(16, 16, 256), (32, 32, 128), (64, 64, 64), (128, 128, 32)]
    assert set(losses) == {"adversarial", "word", "reconstruction", "discriminator", "critic_words"}
    assert all(loss.isfinite() for loss in losses.values())
    updated = dict(module.named_parameters())
    assert [name for name in initial if torch.equal(initial[name], updated[name])] == []


def test_paper_learning_rate_is_halved_after_100_epochs(paper_params):
    steps_per_epoch = 8855 / paper_params.editor.batch_size
    steps = [round(steps_per_epoch * epoch) for epoch in (0, 99, 101, 199)]
    learning_rates = [paper_params.editor.compute_lr(step) for step in steps]
    assert learning_rates == pytest.approx([2e-4, 2e-4, 1e-4, 1e-4])


def test_edit_depends_on_its_words_but_not_on_padding_or_batch(demo_params):
    generator, batch = build_editor(demo_params.editor).generator, create_batch()
    images, captions = get_images(batch), batch.text
    batched = generator(images, [], captions).images
    unpadded = TextEncoderOutput(
        captions.sentence[:1], captions.words[:1, :3], captions.attention_mask[:1, :3]
    )
    torch.testing.assert_close(generator(images[:1], [], unpadded).images, batched[:1])
    swapped = generator(images, [], swap_captions(captions)).images
    assert (swapped - batched).abs().mean() > 1e-3


def test_image_discriminator_scores_each_scale_and_coarse_depends_on_fine(demo_params):
    discriminator = ImageDiscriminator(demo_params.editor, 32, ())
    fine_logits, coarse_logits = discriminator(get_images(create_batch()), [])
    assert (fine_logits.shape[1], coarse_logits.shape[1]) == (8, 4)
    coarse_logits.sum().backward()
    assert all(layer.projection.weight.grad.any() for layer in discriminator.patch_embeddings)


def test_match_probability_is_the_weighted_geometric_mean_over_words():
    discriminator, batch = WordDiscriminator(8, 32, TEXT_WIDTH, ()), create_batch()
    grids = discriminator(get_images(batch), [])
    classifiers = discriminator.predict_classifiers(batch.text)
    assert len({grid.shape[1] for grid in grids}) == 3
    expected = 1
    for word_index in range(3):
        weight, bias, log_scale_weights, importance = (
            tensor[0, word_index] for tensor in classifiers
        )
        probability = 0
        for grid, scale_weight in zip(grids, log_scale_weights.exp(), strict=True):
            logits = grid[1].flatten(0, 1) @ weight
            probability += scale_weight * (logits.softmax(0) @ logits + bias).sigmoid()
        expected *= probability**importance
    log_probs = discriminator.compute_log_probs(grids, classifiers, torch.tensor([[0, 1], [1, 0]]))
    torch.testing.assert_close(log_probs[1, 1].exp(), expected)


def test_word_attention_peaks_at_the_highest_classifier_logit():
    discriminator = WordDiscriminator(8, 32, TEXT_WIDTH, ())
    classifiers = discriminator.predict_classifiers(make_text_features([1]))
    grids = [torch.zeros(1, size, size, 8) for size in (16, 8, 4)]
    grids[0][0, 3, 12] = 1000 * classifiers.weights[0, 0]
    attention = discriminator.compute_attention(grids, classifiers)[0, 0]
    assert divmod(int(attention.argmax()), 16) == (3, 12)
    torch.testing.assert_close(attention.sum(), torch.tensor(1.0))


def test_each_loss_trains_only_its_own_network_with_a_frozen_backbone(demo_params):
    config = replace_fields(
        demo_params.editor,
        backbone=replace_fields(demo_params.layout.perceptual, size=32),
        mask_coverage_weight=1,
        source_caption_weight=1,
    )
    backbone_channels = tuple(load_backbone(config).channels)
    module = EditorTrainingModule(build_editor(config, backbone_channels=backbone_channels))
    losses = module(create_batch())
    assert {name: find_networks_with_gradients(module, loss) for name, loss in losses.items()} == {
        "adversarial": {"generator"},
        "word": {"generator"},
        "reconstruction": {"generator"},
        "outside": {"generator"},
        "source_caption": {"generator"},
        "mask_coverage": {"generator"},
        "repaint": {"generator"},
        "discriminator": {"image_discriminator"},
        "critic_words": {"word_discriminator"},
    }


def test_word_losses_train_caption_matching_and_editing_toward_the_target(demo_params):
    config = replace_fields(
        demo_params.editor,
        **NO_AUXILIARY_LOSSES,
        word_weight=2,
        reconstruction_weight=0,
        edit_fraction=1,
    )
    batch = create_batch(16)
    model = overfit_batch(EditorTrainingModule(build_editor(config, 16)), batch, steps=40).model
    edited = model.generator(get_images(batch), [], swap_captions(batch.text))
    discriminator, text_indices = model.word_discriminator, torch.tensor([[0, 1], [0, 1]])
    classifiers = discriminator.predict_classifiers(batch.text)
    for images, expected_indices in (get_images(batch), [0, 1]), (edited.images, [1, 0]):
        grids = discriminator(images, [])
        log_probs = discriminator.compute_log_probs(grids, classifiers, text_indices)
        assert log_probs.argmax(1).tolist() == expected_indices


def test_image_is_reconstructed_with_its_caption_and_edited_with_another(demo_params, monkeypatch):
    monkeypatch.setattr(train, "apply_random_affine", lambda images, *_: images)
    model = build_editor(
        demo_params.editor, edit_fraction=1, reconstruction_weight=1, outside_weight=1
    )
    batch = create_batch()
    losses = EditorTrainingModule(model)(batch)
    reconstruction_errors, edit_differences = (
        (model.generator(get_images(batch), [], captions).images - get_images(batch)).abs()
        for captions in (batch.text, swap_captions(batch.text))
    )
    torch.testing.assert_close(losses["reconstruction"], reconstruction_errors.mean())
    outside_differences = edit_differences.masked_select(batch.foreground_masks == 0)
    torch.testing.assert_close(losses["outside"], outside_differences.mean())


def test_captions_of_the_same_class_are_not_negatives(demo_params):
    module, batch = EditorTrainingModule(build_editor(demo_params.editor)), create_batch()
    losses = []
    for class_ids in ([0, 1], [0, 0]):
        torch.manual_seed(0)
        losses.append(module(batch._replace(class_ids=torch.tensor(class_ids)))["critic_words"])
    assert losses[1] < losses[0] - 0.1


def test_image_is_flipped_with_its_masks(demo_params, monkeypatch):
    monkeypatch.setattr(train, "apply_random_affine", lambda images, *_: images)
    module, xywh = EditorTrainingModule(build_editor(demo_params.editor)), torch.zeros(32, 4)
    xywh[:, 2:] = 0.5
    masks = 255 * rasterize_boxes(xywh, 8).byte()
    pixels, flippable_mask = masks[:, 0, ..., None].expand(-1, -1, -1, 3), torch.arange(32) < 16
    batch = EditorBatch(pixels, xywh, masks, None, None, flippable_mask)
    images, outside_masks, foreground_masks, _ = module._augment_batch(batch)
    assert torch.equal(images[:, :1] > 0, foreground_masks > 0)
    assert torch.equal(outside_masks, 1 - foreground_masks)
    is_flipped = foreground_masks[:, 0, 0, -1] > 0
    assert 0 < is_flipped[:16].sum() == is_flipped.sum() < 16


def test_training_module_is_picklable(demo_params):
    module = EditorTrainingModule(build_editor(demo_params.editor))
    restored = pickle.loads(pickle.dumps(module))
    torch.testing.assert_close(restored.state_dict(), module.state_dict())


def test_random_affine_crops_and_rotates_but_does_not_flip():
    ramps = torch.linspace(-1, 1, 32).expand(200, 1, 32, 32)
    rotated = apply_random_affine(ramps, max_degrees=20, max_scale=1)[:, 0]
    x_gradients = rotated[:, 16, 20] - rotated[:, 16, 12]
    y_gradients = rotated[:, 20, 16] - rotated[:, 12, 16]
    assert (x_gradients > 0).all()
    assert 15 < (y_gradients / x_gradients).atan().rad2deg().abs().max() < 22
    cropped = apply_random_affine(ramps, max_degrees=0, max_scale=1)[:, 0, 16]
    assert (cropped.amax(1) - cropped.amin(1)).min() < 1.9


def test_foreground_is_segmented_within_a_loose_box_and_only_it_is_recolored():
    batch = create_batch()
    images, masks = get_images(batch), batch.foreground_masks / 255
    probabilities = estimate_foreground(images, torch.tensor([[0.1, 0.1, 0.8, 0.8]] * 2))
    assert torch.equal(probabilities > 0.5, masks.bool())
    recolored = recolor_foreground(images, masks, 3)
    torch.testing.assert_close(recolored, images.flip(0), atol=0.02, rtol=0)


def test_bilateral_upsampling_follows_image_edges():
    images = torch.full((1, 3, 16, 16), -1.0)
    images[..., 7:] = 1
    grid = torch.tensor([0.0, 0, 1, 1]).view(1, 1, 4, 1).expand(1, 4, 4, 1)
    assert torch.equal(upsample_bilateral(grid, images)[..., 0].round(), (images[:, 0] > 0).float())


@pytest.mark.parametrize(
    ("overrides", "param_name"),
    [
        ({"editor.patch": 6}, "editor.patch"),
        ({"editor.window": 5}, "editor.window"),
        ({"editor.widths": [40]}, "editor.widths"),
        ({"editor.batch_size": 1}, "batch_size"),
        ({"text.keep_words": False, "branches.mirror": []}, "branches.editor"),
    ],
)
def test_invalid_params_are_rejected_by_name(overrides, param_name):
    with pytest.raises(InputError, match=param_name):
        load_preset("objects-demo", **overrides)

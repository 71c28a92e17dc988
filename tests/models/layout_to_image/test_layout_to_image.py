import numpy as np
import pytest
import torch
from toys import (
    CATEGORIES,
    TEXT_WIDTH,
    has_gradient,
    load_preset,
    make_instances,
    make_text_features,
    overfit_batch,
    replace_fields,
)

from scenewright.models.layout_to_image.model import (
    LayoutModelConfig,
    LayoutToImageGenerator,
    SemanticMap,
)
from scenewright.models.layout_to_image.train import LayoutBatch, LayoutTrainingModule
from scenewright.nn.text_encoder import TextEncoderOutput
from scenewright.storage.tensors import to_pixels
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.rle import encode_mask
from scenewright.training.augmentation import DiffAugment
from scenewright.training.feature_losses import KernelDensity, TextContrastiveLoss


def build_generator(**overrides):
    config = replace_fields(load_preset("tiny").layout, **overrides)
    return LayoutToImageGenerator(LayoutModelConfig(config, CATEGORIES, "unused", TEXT_WIDTH, 32))


def make_batch():
    """Two scenes of rectangles, with one color per category."""
    instances = make_instances([1, 3])
    masks = torch.full((4, 8, 8), 255, dtype=torch.uint8)
    pixels, is_flipped = torch.zeros(2, 32, 32, 3).byte(), torch.zeros(2).bool()
    batch = LayoutBatch(pixels, instances, masks, make_text_features([3, 7]), is_flipped)
    _, _, semantic_map = batch.rasterize()
    colors = torch.rand(len(CATEGORIES) + 1, 3) * 1.6 - 0.8
    images = semantic_map.render(colors[semantic_map.labels])
    return batch._replace(pixels=torch.from_numpy(to_pixels(images)))


def unpack_batch(batch):
    images, _, semantic_map = batch.rasterize()
    return images, semantic_map, batch.text


def run_generator(model, semantic_map, captions, noise):
    object_embeddings = model.embed_objects(semantic_map.labels, captions)
    return model(semantic_map, object_embeddings, captions.sentence, noise)


def test_later_objects_occlude_earlier_ones_on_a_non_square_canvas():
    full_mask, right_mask = np.ones((40, 64), bool), np.arange(64)[None].repeat(40, 0) >= 32
    layout_objects = (
        LayoutObject("dog", (0, 0, 1, 1), encode_mask(full_mask)),
        LayoutObject("cat", (0.5, 0, 0.5, 1), encode_mask(right_mask)),
    )
    layout = Layout("a", "", 64, 40, layout_objects)
    labels, visibility, _ = SemanticMap.from_layouts([layout], CATEGORIES, 8)
    assert labels[0, visibility[0].argmax(0)].tolist() == [[2] * 4 + [1] * 4] * 8


def test_image_is_invariant_to_caption_and_object_padding():
    model, (_, semantic_map, captions) = build_generator().eval(), unpack_batch(make_batch())
    noise = torch.randn(2, model.noise_size)
    labels, visibility, geometry = semantic_map
    unpadded_map = SemanticMap(labels[:1, :2], visibility[:1, :2], geometry[:1])
    sentence, words, attention_mask = captions
    unpadded_caption = TextEncoderOutput(sentence[:1], words[:1, :3], attention_mask[:1, :3])
    padded = run_generator(model, semantic_map, captions, noise)
    unpadded = run_generator(model, unpadded_map, unpadded_caption, noise[:1])
    assert torch.allclose(padded[:1], unpadded, atol=1e-5)


def test_every_generator_parameter_receives_a_gradient():
    model, (_, semantic_map, captions) = build_generator(), unpack_batch(make_batch())
    images = run_generator(model, semantic_map, captions, torch.randn(2, model.noise_size))
    images.square().sum().backward()
    # The modulation weights are initialized to zero, which blocks the style's first gradient.
    unused = {name for name, parameter in model.named_parameters() if not parameter.grad.any()}
    assert unused <= {"style_mapping.0.weight", "style_mapping.0.bias", "attention.key.bias"}


@pytest.mark.parametrize("follows_paper", [False, True])
def test_each_loss_updates_only_its_own_network(follows_paper):
    model = build_generator(
        pretrained_discriminator=not follows_paper,
        gan_loss="logistic" if follows_paper else "hinge",
        augment=follows_paper,
        density_ratio_weight=1,
        text_contrastive_weight=1,
        object_weight=1,
        segmentation_weight=1,
    )
    module = LayoutTrainingModule(model)
    assert {name: has_gradient(module, loss) for name, loss in module(make_batch()).items()} == {
        "adversarial": {"model"},
        "perceptual": {"model"},
        "pixel": {"model"},
        "color": {"model", "color_head"},
        "object": {"model"},
        "discriminator_object": {"object_discriminator"},
        "density_ratio": {"model"},
        "text_contrastive": {"model"},
        "text_projection": {"text_contrastive_loss"},
        "segmentation": {"model"},
        "segmentation_probe": {"segmentation_loss"},
        "discriminator": {"discriminator"},
        "discriminator_text": {"discriminator"},
    }


def test_generator_overfits_one_batch_and_discriminator_detects_mismatched_text():
    batch = make_batch()
    module = overfit_batch(LayoutTrainingModule(build_generator()), batch, 80, 1e-2)
    real, semantic_map, captions = unpack_batch(batch)
    noise = torch.randn(2, module.model.noise_size)
    assert (run_generator(module.model, semantic_map, captions, noise) - real).abs().mean() < 0.12
    output = module.discriminator(real, module.backbone(real), semantic_map, captions.sentence)
    assert (output.matched > output.mismatched).all()


def test_augmentation_translates_the_image_and_its_layout_together():
    images, semantic_map, _ = unpack_batch(make_batch())
    augmentation, colors = DiffAugment(images), torch.rand(2, 4, 3)
    translated = semantic_map._replace(visibility=augmentation.translate(semantic_map.visibility))
    augmented = augmentation(semantic_map.render(colors))
    assert torch.allclose(augmented - augmentation.brightness, translated.render(colors), atol=1e-6)
    assert not torch.equal(translated.visibility, semantic_map.visibility)


def test_text_contrastive_loss_is_lower_for_matched_than_for_mismatched_images():
    criterion, features, texts = (
        TextContrastiveLoss([32], 8, batch_size=8),
        torch.randn(8, 32, 1, 1),
        torch.eye(8),
    )
    optimizer = torch.optim.Adam(criterion.parameters(), 0.03)
    for _ in range(30):
        optimizer.zero_grad()
        criterion([features], [features + 0.3 * torch.randn_like(features)], texts)[1].backward()
        optimizer.step()
    matched_loss, _ = criterion([features], [features], texts)
    mismatched_loss, _ = criterion([features.roll(1, 0)], [features], texts)
    assert mismatched_loss > matched_loss + 4


def test_second_backbone_adds_a_head_on_normalized_features():
    module = LayoutTrainingModule(
        build_generator(second_backbone=load_preset("tiny").masks.perceptual)
    )
    _, second_head = module.discriminator.heads
    inputs = []
    second_head.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    losses = module(make_batch())
    assert inputs[0].std(1).mean() == pytest.approx(1, abs=0.05)
    assert torch.autograd.grad(losses["adversarial"], inputs[-1])[0].any()


def test_object_discriminator_never_receives_the_label_of_padding():
    module, batch = LayoutTrainingModule(build_generator(object_weight=1)), make_batch()
    labels = torch.tensor([[1, 0, 0], [2, 2, 2]])
    batch = batch._replace(instances=batch.instances._replace(labels=labels))
    received = set()
    module.object_discriminator.register_forward_pre_hook(
        lambda _, arguments: received.add(tuple(arguments[1].tolist()))
    )
    for _ in range(4):
        module(batch)
    assert received == {(1, 2)}


def test_kernel_density_ignores_the_unfilled_rows_of_its_queue():
    features, texts = torch.eye(4), torch.randn(4, 2)
    short, long = (KernelDensity(capacity, 4, 2, batch_size=1) for capacity in (4, 64))
    assert torch.allclose(short(features, texts, features), long(features, texts, features))

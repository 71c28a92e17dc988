import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Normal, kl_divergence
from toys import TEXT_WIDTH, has_gradient, load_preset, make_pixels, replace_fields

from scenewright.models.stackgan.model import StackedGenerator, sample_gaussian
from scenewright.models.stackgan.train import MinibatchDeviation, StackTrainingModule
from scenewright.nn.layers import UpsampleConv2d
from scenewright.storage.tensors import normalize_pixels
from scenewright.training.feature_losses import LogDensityRatio

PARAMS = load_preset("dishes-demo")


def build_training_module(**overrides):
    config = replace_fields(
        PARAMS.cook, widths=(16, 8, 8, 8), discriminator_channels=4, **overrides
    )
    stack = StackedGenerator(config, 32, TEXT_WIDTH, None)
    module = StackTrainingModule(stack, replace_fields(PARAMS.recipe_matcher.regions, size=32))
    module.model = stack
    return module


def compute_losses(module):
    images, text_embedding = torch.rand(4, 3, 32, 32), torch.randn(4, TEXT_WIDTH)
    return module.compute_shared_losses(module.model, images, text_embedding, None).losses


def test_upsample_conv_equals_nearest_upsampling_followed_by_convolution():
    layer, features = UpsampleConv2d(3, 5, 3, padding=1), torch.randn(2, 3, 4, 4)
    upsampled = F.interpolate(features, scale_factor=2)
    expected = F.conv2d(upsampled, layer.weight, layer.bias, padding=1)
    torch.testing.assert_close(layer(features), expected)


def test_kl_divergence_matches_torch_distributions():
    moments = torch.randn(3, 8)
    expected = kl_divergence(Normal(moments[:, :4], moments[:, 4:].exp()), Normal(0, 1))
    torch.testing.assert_close(sample_gaussian(moments, torch.zeros(3, 4))[1], expected)


def test_each_of_three_stages_doubles_the_resolution():
    stack = build_training_module().model
    output = stack(torch.randn(2, TEXT_WIDTH), None, torch.randn(2, stack.noise_size))
    expected = [(2, 3, size, size) for size in (8, 16, 32)]
    assert [images.shape for images in output.images] == expected


@pytest.mark.parametrize("enabled", [True, False])
def test_conditioning_augmentation_varies_the_condition_only_if_enabled(enabled):
    module = build_training_module(conditioning_augmentation=enabled)
    stack, config = module.model.eval(), module.config
    torch.nn.init.normal_(stack.first_stage[0].modulation.weight)
    noise = torch.randn(1, stack.noise_size).repeat(2, 1)
    noise[1, config.noise_dim : config.noise_dim + config.condition_dim] += 1
    first_image, second_image = stack(torch.ones(2, TEXT_WIDTH), None, noise).images[-1]
    assert torch.allclose(first_image, second_image, atol=1e-6) != enabled
    assert ("kl" in compute_losses(module)) == enabled


@pytest.mark.parametrize("flip", [True, False])
def test_only_flippable_images_are_flipped_and_only_if_enabled(flip):
    pixels, flippable_mask = make_pixels(64, 4), torch.arange(64) < 32
    images = build_training_module(flip=flip).prepare_images(pixels, flippable_mask)
    is_flipped, is_unchanged = (
        (images == normalize_pixels(expected)).flatten(1).all(1)
        for expected in (pixels.flip(2), pixels)
    )
    assert torch.equal(is_flipped, ~is_unchanged)
    assert not is_flipped[~flippable_mask].any()
    assert is_flipped.sum() in (range(8, 25) if flip else [0])


@pytest.mark.parametrize("pretrained_discriminator", [True, False])
def test_each_adversarial_loss_updates_only_its_own_network(pretrained_discriminator):
    module = build_training_module(
        pretrained_discriminator=pretrained_discriminator,
        reconstruction_fraction=0.0,
        augment=True,
        initial_features="noise",
    )
    text_weights = [discriminator.text_projection.weight for discriminator in module.discriminators]
    for weight in text_weights:
        torch.nn.init.normal_(weight)
    losses = compute_losses(module)
    for stage in (1, 2, 3):
        assert has_gradient(module, losses[f"unconditional_{stage}"]) == {"model"}
        assert has_gradient(module, losses[f"conditional_{stage}"]) == {"model"}
        assert has_gradient(module, losses[f"critic_{stage}"]) == {"discriminators"}
        assert [weight.grad is not None for weight in text_weights].index(True) == stage - 1
    assert not {"pixel", "perceptual", "posterior"} & losses.keys()


def test_reconstruction_updates_the_generator_and_the_posterior():
    module = build_training_module(reconstruction_fraction=0.5)
    losses = compute_losses(module)
    assert has_gradient(module, losses["pixel"]) == {"model", "posterior"}
    assert has_gradient(module, losses["posterior"]) == {"posterior"}


def test_density_ratio_loss_updates_only_the_generator():
    module = build_training_module(density_ratio_weight=1.0, reconstruction_fraction=0.0)
    assert has_gradient(module, compute_losses(module)["density_ratio"]) == {"model"}


def test_density_ratio_is_near_zero_for_equal_distributions_and_high_under_mode_collapse():
    def estimate_divergence(sample_fake):
        estimator, texts = LogDensityRatio(128, 1, 64), torch.ones(64, 1)
        return [estimator(sample_fake(), torch.randn(64, 128), texts) for _ in range(8)][-1]

    mode = torch.randn(128)
    assert abs(estimate_divergence(lambda: torch.randn(64, 128))) < 0.3
    assert estimate_divergence(lambda: mode + 0.3 * torch.randn(64, 128)) > 5


def test_density_ratio_is_conditioned_on_text_similarity():
    class_means, one_hot = torch.randn(2, 128), torch.eye(2).repeat(32, 1)

    def estimate_divergence(fake_one_hot):
        estimator = LogDensityRatio(128, 2, 64)
        for _ in range(8):
            fake = fake_one_hot @ class_means + torch.randn(64, 128)
            real = one_hot @ class_means + torch.randn(64, 128)
            divergence = estimator(fake, real, one_hot)
        return divergence

    assert estimate_divergence(1 - one_hot) > estimate_divergence(one_hot) + 3


def test_minibatch_deviation_distinguishes_a_batch_of_identical_samples():
    diverse = torch.randn(4, 3, 2, 2)
    identical = diverse[:1].expand_as(diverse)
    assert (MinibatchDeviation(3)(diverse)[0] > MinibatchDeviation(3)(identical)[0]).all()

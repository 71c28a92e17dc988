"""The three-stage generator of StackGAN++ (Zhang et al. 2018). Each stage doubles the resolution.

A refiner precedes the second and the third stage: attention in MirrorGAN++, the cooking simulator
in CookGAN.

Departures. The condition and the noise also modulate every channel. Each later stage adds per-pixel
noise to its features, and predicts a residual to the previous stage's image.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.models.stackgan.config import STAGE_COUNT, StackConfig
from scenewright.nn.layers import STYLE_DIM, ModulatedConvBlock, UpsampleConv2d

BOTTLENECK_DIM = 32
INITIAL_LOG_STD = -2


class Refiner(nn.Module):
    """`forward(features, condition, text)` returns context maps and attention maps (B, T, H, W).

    The context maps have the resolution of `features`, and `context_channels` channels in total.
    """

    context_channels: int


class GeneratorOutput(NamedTuple):
    """Each stage's `images` (B, 3, S, S), each refiner's `attention_maps`, and the KL term."""

    images: list[Tensor]
    attention_maps: list[Tensor]
    kl: Tensor


def sample_gaussian(moments: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A reparameterized sample, and the KL divergence from N(0, 1) per dimension.

    `moments` (B, 2 * C) holds the means, then the log standard deviations.
    """
    mean, log_std = moments.float().chunk(2, 1)
    kl = (mean.square() + (2 * log_std).exp() - 1) / 2 - log_std
    return mean + log_std.exp() * noise, kl


def build_gaussian_head(in_features: int, out_features: int) -> nn.Linear:
    """A layer that predicts `moments`. A small initial variance reduces early gradient noise."""
    head = nn.Linear(in_features, 2 * out_features)
    with torch.no_grad():
        head.weight[out_features:], head.bias[out_features:] = 0, INITIAL_LOG_STD
    return head


class InputLayer(nn.Module):
    """The flattened first feature map, from the inputs that `config.initial_features` selects."""

    renamed_attributes: ClassVar = {
        "fixed": "constant",
        "noise": "latent_mapping",
        "text": "condition_projection",
    }

    def __init__(self, config: StackConfig, out_features: int) -> None:
        super().__init__()
        is_constant = config.initial_features == "nothing"
        self.constant = nn.Parameter(torch.randn(out_features)) if is_constant else None
        if is_constant:
            return
        # A low-rank mapping learns coherent spatial structure sooner than one wide layer does.
        self.latent_mapping = nn.Sequential(
            nn.Linear(config.noise_dim, STYLE_DIM),
            nn.LeakyReLU(0.2),
            nn.Linear(STYLE_DIM, BOTTLENECK_DIM),
            nn.Linear(BOTTLENECK_DIM, out_features, bias=False),
        )
        self.condition_projection = (
            nn.Linear(config.condition_dim, out_features, bias=False)
            if config.initial_features == "both"
            else None
        )
        # Normalizing each position separately prevents one spatial pattern from dominating.
        self.norm = nn.BatchNorm1d(out_features)

    def forward(self, latent: Tensor, condition: Tensor) -> Tensor:
        if self.constant is not None:
            return self.constant.repeat(len(latent), 1)
        features = self.latent_mapping(latent)
        if self.condition_projection:
            features = features + self.condition_projection(condition)
        output: Tensor = self.norm(features)
        return output


class RefinementStage(nn.Module):
    """Fuses the features with their contexts, then applies residual blocks and upsamples by 2."""

    renamed_attributes: ClassVar = {
        "join": "fusion",
        "grain": "noise_scale",
        "residuals": "residual_blocks",
        "doubling": "upsample",
    }

    def __init__(
        self, in_channels: int, out_channels: int, context_channels: int, block_count: int
    ) -> None:
        super().__init__()
        self.fusion = nn.Conv2d(in_channels + context_channels, in_channels, 1)
        self.noise_scale = nn.Parameter(torch.zeros(in_channels))
        self.residual_blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(in_channels, in_channels, 3, padding=1),
                nn.LeakyReLU(0.2, inplace=True),
                nn.Conv2d(in_channels, in_channels, 3, padding=1),
            )
            for _ in range(block_count)
        )
        self.upsample = ModulatedConvBlock(in_channels, out_channels, UpsampleConv2d)

    def forward(self, features: Tensor, style: Tensor, pixel_noise: Tensor) -> Tensor:
        features = self.fusion(features)
        size = features.shape[-1]
        noise_map = pixel_noise[:, : size**2].reshape(-1, size, size, 1) @ self.noise_scale[None]
        features = features + noise_map.permute(0, 3, 1, 2)
        for block in self.residual_blocks:
            features = features + block(features)
        output: Tensor = self.upsample(features, style)
        return output


class StackedGenerator(nn.Module):
    renamed_attributes: ClassVar = {
        "style": "style_mapping",
        "start": "input_layer",
        "first": "first_stage",
        "later": "refinement_stages",
    }

    def __init__(
        self,
        config: StackConfig,
        image_size: int,
        text_dim: int,
        build_refiner: Callable[[int], Refiner] | None,
    ) -> None:
        """`build_refiner` takes the channel count of the features to refine."""
        super().__init__()
        self.config, self.image_size, self.text_dim = config, image_size, text_dim
        first_channels = config.widths[: 1 - STAGE_COUNT]
        stage_channels = config.widths[-STAGE_COUNT:]
        input_size = image_size >> (len(config.widths) - 1)
        self.input_shape = input_size, input_size, first_channels[0]
        # One sample's noise holds the latent, the conditioning noise and the pixel noise.
        self.noise_sections = [config.noise_dim, config.condition_dim, (image_size // 2) ** 2]
        self.noise_size = sum(self.noise_sections)

        self.conditioning = build_gaussian_head(text_dim, config.condition_dim)
        self.style_mapping = nn.Sequential(
            nn.Linear(config.condition_dim + config.noise_dim, STYLE_DIM),
            nn.LeakyReLU(0.2),
            nn.Linear(STYLE_DIM, STYLE_DIM),
            nn.LeakyReLU(0.2),
        )
        self.input_layer = InputLayer(config, math.prod(self.input_shape))
        self.first_stage = nn.ModuleList(
            ModulatedConvBlock(*pair, UpsampleConv2d) for pair in pairwise(first_channels)
        )
        refiners = list(map(build_refiner, stage_channels[:-1])) if build_refiner else []
        self.refiners = nn.ModuleList(refiners)
        self.refinement_stages = nn.ModuleList(
            RefinementStage(
                *pair, refiners[index].context_channels if refiners else 0, config.residual_blocks
            )
            for index, pair in enumerate(pairwise(stage_channels))
        )
        self.to_rgb = nn.ModuleList(nn.Conv2d(channels, 3, 1) for channels in stage_channels)
        self.to(memory_format=torch.channels_last)

    def sample_noise(self, batch_size: int) -> Tensor:
        """(B, noise_size), from the global random generator of the model's device."""
        return torch.randn(batch_size, self.noise_size, device=self.conditioning.weight.device)

    def forward(self, text_embedding: Tensor, text: Any, noise: Tensor) -> GeneratorOutput:
        """Generate from a unit `text_embedding` (B, D) and `noise` (B, noise_size).

        `text` is passed to the refiners.
        """
        latent, condition_noise, pixel_noise = noise.split(self.noise_sections, 1)
        condition_noise = condition_noise * self.config.conditioning_augmentation
        moments = self.conditioning(text_embedding * self.text_dim**0.5)
        condition, kl = sample_gaussian(moments, condition_noise)
        style = self.style_mapping(torch.cat([condition, latent], 1))

        features = F.leaky_relu(self.input_layer(latent, condition), 0.2)
        features = features.view(-1, *self.input_shape).permute(0, 3, 1, 2)
        for block in self.first_stage:
            features = block(features, style)
        rgb_outputs, attention_maps = [self.to_rgb[0](features).float()], []
        for index, stage in enumerate(self.refinement_stages):
            if self.refiners:
                contexts, attention = self.refiners[index](features, condition, text)
                contexts = [context.to(features.dtype) for context in contexts]
                features = torch.cat([features, *contexts], 1)
                attention_maps.append(attention)
            features = stage(features, style, pixel_noise)
            upsampled_rgb = F.interpolate(rgb_outputs[-1], scale_factor=2, mode="bilinear")
            rgb_outputs.append(upsampled_rgb + self.to_rgb[index + 1](features))
        return GeneratorOutput([rgb.tanh() for rgb in rgb_outputs], attention_maps, kl.mean())

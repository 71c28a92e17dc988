"""The stacked generator's discriminators, and its adversarial, KL and auxiliary losses.

Departure: the discriminators are conditioned on the text by projection (Miyato and Koyama 2018), so
a mismatched text needs no second forward pass.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.core.config import BackboneConfig
from scenewright.models.stackgan.config import STAGE_COUNT
from scenewright.models.stackgan.model import StackedGenerator, build_gaussian_head, sample_gaussian
from scenewright.nn.backbones import Backbone
from scenewright.storage.tensors import normalize_pixels
from scenewright.training.augmentation import DiffAugment, flip_randomly
from scenewright.training.feature_losses import DensityRatioLoss, compute_perceptual_loss
from scenewright.training.gan import (
    DiscriminatorOutput,
    GanModule,
    build_discriminator_block,
    call_frozen,
    compute_discriminator_loss,
    compute_generator_loss,
    compute_matching_aware_loss,
)
from scenewright.training.module import LossDict

DISCRIMINATOR_OUTPUT_SIZE = 4
MAX_CHANNEL_MULTIPLIER = 16
POSTERIOR_IMAGE_SIZE = 16
POSTERIOR_HIDDEN_DIM = 256


class MinibatchDeviation(nn.Module):
    """Adds each feature's deviation over the batch, to expose collapse (Karras et al. 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        deviation = (features - features.mean(0, keepdim=True)).abs().mean(0, keepdim=True)
        return features + (self.gain * deviation).to(features.dtype)


class StageDiscriminator(nn.Module):
    """One stage's unconditional patch logits and conditional logits, with one encoder per input."""

    def __init__(self, encoders: Sequence[nn.Module], channels: int, text_dim: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.patch_heads = nn.ModuleList(nn.Conv2d(channels, 1, 1) for _ in encoders)
        self.text_projection = nn.Linear(text_dim, channels * len(encoders))
        nn.init.zeros_(self.text_projection.weight)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_image_size(cls, image_size: int, channels: int, text_dim: int) -> Self:
        """A discriminator of pixels, which downsamples to `DISCRIMINATOR_OUTPUT_SIZE`."""
        block_count = max((image_size // DISCRIMINATOR_OUTPUT_SIZE).bit_length() - 1, 1)
        multipliers = (min(2**level, MAX_CHANNEL_MULTIPLIER) for level in range(block_count))
        block_channels = [3, *(channels // 2 * multiplier for multiplier in multipliers)]
        out_channels = block_channels[-1]
        encoder = nn.Sequential(
            *(build_discriminator_block(*pair) for pair in pairwise(block_channels)),
            MinibatchDeviation(out_channels),
            build_discriminator_block(out_channels, out_channels, 1),
        )
        return cls([encoder], out_channels, text_dim)

    @classmethod
    def from_backbone(cls, backbone: Backbone, channels: int, text_dim: int) -> Self:
        """A discriminator of the feature maps of `backbone` (Sauer et al. 2021)."""
        encoders = [
            nn.Sequential(
                build_discriminator_block(in_channels, channels, 1),
                MinibatchDeviation(channels),
                build_discriminator_block(channels, channels),
            )
            for in_channels in backbone.channels
        ]
        return cls(encoders, channels, text_dim)

    def forward(self, inputs: Sequence[Tensor], text_embedding: Tensor) -> DiscriminatorOutput:
        """`inputs` has one (B, C, H, W) per encoder. `text_embedding` (B, D) has unit norm."""
        feature_maps = [encoder(maps) for encoder, maps in zip(self.encoders, inputs, strict=True)]
        logits = [head(maps) for head, maps in zip(self.patch_heads, feature_maps, strict=True)]
        pooled_features = torch.cat([maps.mean((2, 3)) for maps in feature_maps], 1)
        return DiscriminatorOutput.from_features(
            logits, pooled_features, self.text_projection(text_embedding)
        )


class SharedLosses(NamedTuple):
    """`fake_features` are the backbone features of the last stage's images, or empty if unused."""

    losses: LossDict
    fake_features: list[Tensor]


class StackTrainingModule(GanModule):
    """A subclass's `forward` calls `compute_shared_losses`, and adds its teachers' losses."""

    def __init__(
        self, stack: StackedGenerator, backbone_config: BackboneConfig, *teachers: nn.Module
    ) -> None:
        super().__init__()
        config = self.config = stack.config
        image_size, text_dim = stack.image_size, stack.text_dim
        self.backbone = Backbone(backbone_config)
        self.teachers: Any = nn.ModuleList(teachers).requires_grad_(False).eval()
        self.discriminators = nn.ModuleList(
            StageDiscriminator.from_image_size(
                image_size >> level, config.low_resolution_discriminator_channels, text_dim
            )
            for level in range(STAGE_COUNT - 1, 0, -1)
        )
        channels = config.discriminator_channels
        self.discriminators.append(
            StageDiscriminator.from_backbone(self.backbone, channels, text_dim)
            if config.pretrained_discriminator
            else StageDiscriminator.from_image_size(image_size, channels, text_dim)
        )
        self.density_ratio_loss = (
            DensityRatioLoss(self.backbone.channels, text_dim, config.batch_size)
            if config.density_ratio_weight
            else None
        )
        if config.reconstruction_fraction:
            self.posterior = nn.Sequential(
                nn.Linear(3 * POSTERIOR_IMAGE_SIZE**2 + text_dim, POSTERIOR_HIDDEN_DIM),
                nn.SiLU(),
                build_gaussian_head(POSTERIOR_HIDDEN_DIM, config.noise_dim),
            )

    @property
    def constructor_args(self) -> tuple[Any, ...]:
        return self.model, *self.teachers

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teachers.eval()
        return self

    def prepare_images(self, pixels: Tensor, flippable_mask: Tensor) -> Tensor:
        """uint8 (B, S, S, 3) -> (B, 3, S, S) in [-1, 1], mirrored at random if `config.flip`."""
        images = normalize_pixels(pixels)
        return flip_randomly(images, flippable_mask) if self.config.flip else images

    def compute_shared_losses(
        self,
        stack: StackedGenerator,
        images: Tensor,
        text_embedding: Tensor,
        text: Any,
        return_features: bool = False,
    ) -> SharedLosses:
        """Run `stack` and compute its losses. `return_features` forces `fake_features`.

        The first `reconstruction_fraction` of the batch is autoencoded (Larsen et al. 2016), which
        supervises shapes before the discriminators give a useful gradient.
        """
        config, noise = self.config, stack.sample_noise(len(images))
        losses: LossDict = {}
        if reconstruction_count := round(config.reconstruction_fraction * len(images)):
            latent = noise[:reconstruction_count, : config.noise_dim]
            latent[:], kl = self._sample_posterior(images, text_embedding, latent.clone())
            losses["posterior"] = config.posterior_weight * kl.sum(1).mean()
        output = stack(text_embedding, text, noise)
        if config.conditioning_augmentation:
            losses["kl"] = config.kl_weight * output.kl

        fakes = output.images
        reals = [F.adaptive_avg_pool2d(images, fake.shape[-1]) for fake in fakes]
        if reconstruction_count:
            errors = [
                F.mse_loss(fake[:reconstruction_count], real[:reconstruction_count])
                for fake, real in zip(fakes, reals, strict=True)
            ]
            losses["pixel"] = config.pixel_weight * torch.stack(errors).mean()
        if config.augment:
            augmentations = [DiffAugment(real) for real in reals]
            reals = [augment(real) for augment, real in zip(augmentations, reals, strict=True)]
            fakes = [augment(fake) for augment, fake in zip(augmentations, fakes, strict=True)]

        compares_features = (
            reconstruction_count or self.density_ratio_loss or config.pretrained_discriminator
        )
        real_features = self.backbone(reals[-1]) if compares_features else []
        fake_features = self.backbone(fakes[-1]) if compares_features or return_features else []
        if reconstruction_count:
            losses["perceptual"] = config.perceptual_weight * compute_perceptual_loss(
                [features[:reconstruction_count] for features in fake_features],
                [features[:reconstruction_count] for features in real_features],
            )
        if self.density_ratio_loss:
            density_ratio = self.density_ratio_loss(fake_features, real_features, text_embedding)
            losses["density_ratio"] = config.density_ratio_weight * density_ratio

        stage_inputs = [([real], [fake]) for real, fake in zip(reals, fakes, strict=True)]
        if config.pretrained_discriminator:
            stage_inputs[-1] = real_features, fake_features
        for stage, (real, fake) in enumerate(stage_inputs, 1):
            losses |= self._compute_adversarial_losses(stage, real, fake, text_embedding)
        return SharedLosses(losses, fake_features)

    def _sample_posterior(
        self, images: Tensor, text_embedding: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Latents and their KL divergences, for the first `len(noise)` samples.

        The posterior is conditioned on the text, so a latent encodes only what the text omits.
        """
        thumbnails = F.adaptive_avg_pool2d(images, POSTERIOR_IMAGE_SIZE).flatten(1)
        inputs = torch.cat([thumbnails, text_embedding * text_embedding.shape[1] ** 0.5], 1)
        return sample_gaussian(self.posterior(inputs[: len(noise)]), noise)

    def _compute_adversarial_losses(
        self, stage: int, real: list[Tensor], fake: list[Tensor], text_embedding: Tensor
    ) -> LossDict:
        """The generator's two losses and the discriminator's, at `stage` (counted from 1)."""
        config, discriminator = self.config, self.discriminators[stage - 1]
        gan_loss = config.gan_loss
        weight = config.low_resolution_weight if stage < STAGE_COUNT else 1
        real_output = discriminator(real, text_embedding)
        detached_output = discriminator([maps.detach() for maps in fake], text_embedding)
        fake_output = call_frozen(discriminator, fake, text_embedding)
        unconditional = compute_generator_loss(fake_output.patches, gan_loss)
        conditional = compute_generator_loss([fake_output.matched], gan_loss)
        discriminator_loss = (
            compute_discriminator_loss(real_output.patches, True, gan_loss)
            + compute_discriminator_loss(detached_output.patches, False, gan_loss)
            + compute_matching_aware_loss(real_output, detached_output, gan_loss)
        )
        return {
            f"unconditional_{stage}": weight * config.unconditional_weight * unconditional,
            f"conditional_{stage}": weight * config.conditional_weight * conditional,
            f"critic_{stage}": discriminator_loss,  # dvc.yaml plots this column by name.
        }

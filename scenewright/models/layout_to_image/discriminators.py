"""The image generator's discriminators (Hong et al. 2018, section 4.3).

Departures. The discriminator is conditioned on the layout and the text by projection (Miyato and
Koyama 2018), so a mismatched text needs no second forward pass. With `pretrained_discriminator`,
its heads take the features of a frozen backbone (Sauer et al. 2021). The object discriminator
follows Johnson et al. (2018).
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from scenewright.models.layout_to_image.model import LayoutModelConfig, SemanticMap
from scenewright.training.gan import DiscriminatorOutput, build_discriminator_block


class DiscriminatorHead(nn.Module):
    """Patch logits at one scale: an unconditional term, plus a projection on the class map."""

    def __init__(self, in_channels: int, channels: int, label_count: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            build_discriminator_block(in_channels, channels, 1),
            build_discriminator_block(channels, channels, 2),
        )
        self.class_embedding = nn.Embedding(label_count, channels)
        self.unconditional_head = nn.Conv2d(channels, 1, 1)
        nn.init.zeros_(self.class_embedding.weight)

    def forward(self, features: Tensor, classes: SemanticMap | Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, H, W) -> logits (B, H / 2, W / 2), and pooled, class-modulated features (B, C).

        `classes` gives the class of each pixel, or as labels (B,) that of each whole image.
        """
        hidden = self.encoder(features)
        if isinstance(classes, SemanticMap):
            semantic_map = classes.downsample(hidden.shape[-1])
            class_map = semantic_map.render(self.class_embedding(semantic_map.labels))
        else:
            class_map = self.class_embedding(classes)[..., None, None]
        logits = self.unconditional_head(hidden)[:, 0] + (hidden * class_map).sum(1)
        return logits, (hidden * (1 + class_map)).mean((2, 3))


class LayoutDiscriminator(nn.Module):
    """The matching-aware discriminator, with one head per feature scale."""

    def __init__(self, model_config: LayoutModelConfig, feature_channels: Sequence[int]) -> None:
        super().__init__()
        channels = model_config.config.discriminator_channels
        self.encoder = nn.ModuleList()
        if not model_config.config.pretrained_discriminator:
            encoder_channels = [3, channels // 2, channels, 2 * channels, 4 * channels]
            self.encoder.extend(
                build_discriminator_block(*pair) for pair in pairwise(encoder_channels)
            )
            feature_channels = encoder_channels[2:]
        label_count = len(model_config.categories) + 1
        self.heads = nn.ModuleList(
            DiscriminatorHead(in_channels, channels, label_count)
            for in_channels in feature_channels
        )
        self.text_projection = nn.Linear(model_config.text_dim, channels * len(self.heads))
        nn.init.zeros_(self.text_projection.weight)
        self.to(memory_format=torch.channels_last)

    def forward(
        self,
        images: Tensor,
        feature_maps: Sequence[Tensor],
        semantic_map: SemanticMap,
        sentence: Tensor,
    ) -> DiscriminatorOutput:
        """Score `images` (B, 3, S, S), or with `pretrained_discriminator` their `feature_maps`."""
        if self.encoder:
            activations = [images]
            for block in self.encoder:
                activations.append(block(activations[-1]))
            feature_maps = activations[2:]
        outputs = [
            head(features, semantic_map)
            for head, features in zip(self.heads, feature_maps, strict=True)
        ]
        pooled_features = torch.cat([pooled for _, pooled in outputs], 1)
        text_features = self.text_projection(sentence / sentence.shape[-1] ** 0.5)
        return DiscriminatorOutput.from_features(
            [logits for logits, _ in outputs], pooled_features, text_features
        )


class ObjectDiscriminator(nn.Module):
    """Scores the backbone features of box crops, given each box's class."""

    def __init__(self, model_config: LayoutModelConfig, feature_channels: Sequence[int]) -> None:
        super().__init__()
        channels = model_config.config.discriminator_channels
        label_count = len(model_config.categories) + 1  # Indexed like a semantic map's labels.
        self.heads = nn.ModuleList(
            DiscriminatorHead(in_channels, channels, label_count)
            for in_channels in feature_channels
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, feature_maps: Sequence[Tensor], labels: Tensor) -> list[Tensor]:
        """One map (B, C, H, W) per scale and `labels` (B,) -> logits (B, H / 2, W / 2) of each."""
        scales = zip(self.heads, feature_maps, strict=True)
        return [head(features, labels + 1)[0] for head, features in scales]

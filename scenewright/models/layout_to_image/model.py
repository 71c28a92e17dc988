"""The image generator of Hong et al. (2018), section 4.3, and the semantic map that it reads.

Departures. The class map is embedded before the first convolution, and is concatenated with each
pixel's coordinates in its box. The sentence and the noise also modulate every channel. With
`word_attention`, each object attends to the caption's words, which binds attributes to objects.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from msgspec import Struct, field
from torch import Tensor, nn

from scenewright.models.layout_to_image.config import LayoutConfig
from scenewright.nn.layers import STYLE_DIM, ModulatedConvBlock, UpsampleConv2d
from scenewright.nn.text_encoder import TextEncoderOutput
from scenewright.structures.instances import Instances
from scenewright.structures.layout import Layout
from scenewright.structures.masks import rasterize_boxes
from scenewright.structures.rle import decode_mask
from scenewright.training.config import NamedAxes

ATTENTION_DIM = 64
GEOMETRY_CHANNELS = 3


class LayoutModelConfig(Struct, frozen=True):
    config: LayoutConfig
    categories: tuple[str, ...]
    text_model: str
    text_dim: int = field(name="text_width")
    image_size: int = field(name="size")

    def get_named_axes(self) -> NamedAxes:
        labels = (0, (None, *self.categories))  # None is the background.
        patterns = "*.class_embedding.weight", "model.attention.query.weight", "segmentation_loss.*"
        return dict.fromkeys(patterns, labels)


class SemanticMap(NamedTuple):
    """Rasterized layouts. Layer 0 is the background, and later objects occlude earlier ones.

    `labels` (B, N + 1) are category indices plus 1, with 0 for the background.
    `visibility` (B, N + 1, S, S) sums to 1 over the layers.
    `geometry` (B, GEOMETRY_CHANNELS, S, S) is a pixel's x and y in its box, and an edge map.
    """

    labels: Tensor
    visibility: Tensor
    geometry: Tensor

    @classmethod
    def from_masks(cls, instances: Instances, masks: Tensor) -> Self:
        """Composite binary canvas `masks` (B, N, S, S), which are ordered from back to front."""
        batch_size, object_count, size, _ = masks.shape
        layers = torch.arange(object_count + 1, device=masks.device, dtype=torch.int16)
        layers = layers[:, None, None]
        top_layer = (masks * layers[1:]).amax(1, keepdim=True)

        canvas_xywh = F.pad(instances.xywh.new_ones(batch_size, 1, 2), (2, 0))
        layer_xywh = torch.cat([canvas_xywh, instances.xywh], 1)
        pixel_xywh = layer_xywh.take_along_dim(top_layer.long().view(batch_size, -1, 1), dim=1)
        x, y, w, h = pixel_xywh.view(batch_size, 1, size, size, 4).unbind(-1)
        centers = (torch.arange(size, device=masks.device) + 0.5) / size
        coordinates = torch.cat([(centers - x) / w, (centers[:, None] - y) / h], 1).clamp(0, 1)
        horizontal_edges = F.pad(top_layer.diff(dim=2) != 0, (0, 0, 0, 1))
        vertical_edges = F.pad(top_layer.diff(dim=3) != 0, (0, 1))
        geometry = torch.cat([4 * coordinates - 2, 2.0 * (horizontal_edges | vertical_edges)], 1)
        return cls(F.pad(instances.labels + 1, (1, 0)), (top_layer == layers).float(), geometry)

    @classmethod
    def from_layouts(cls, layouts: Sequence[Layout], categories: Sequence[str], size: int) -> Self:
        """Rasterize `layouts` of any canvas size at `size`. An unmasked object fills its box."""
        instances = Instances.from_layouts(layouts, categories)
        masks = torch.zeros(*instances.labels.shape, size, size, dtype=torch.bool)
        for layout_index, layout in enumerate(layouts):
            for object_index, layout_object in enumerate(layout.things):
                if layout_object.mask_rle is None:
                    coverage = rasterize_boxes(torch.tensor(layout_object.xywh).float(), size)
                else:
                    mask = decode_mask(layout_object.mask_rle, layout.height, layout.width)
                    mask = mask.astype(np.float32)
                    coverage = F.adaptive_avg_pool2d(torch.from_numpy(mask)[None], size)[0]
                # An object that covers less than half of every pixel keeps its best pixel.
                masks[layout_index, object_index] = coverage >= coverage.max().clamp(1e-12, 0.5)
        return cls.from_masks(instances, masks)

    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device) for tensor in self))

    def downsample(self, size: int) -> Self:
        """Average-pool the maps to (`size`, `size`)."""
        if size == self.visibility.shape[-1]:
            return self
        return type(self)(self.labels, *(F.adaptive_avg_pool2d(maps, size) for maps in self[1:]))

    def render(self, embeddings: Tensor) -> Tensor:
        """Fill each layer's visible pixels with its embedding: (B, N + 1, C) -> (B, C, S, S)."""
        size = self.visibility.shape[-1]
        features = self.visibility.flatten(2).mT @ embeddings
        return features.view(len(embeddings), size, size, -1).permute(0, 3, 1, 2)


class SynthesisBlock(nn.Module):
    """Two modulated convolutions. The first is a `conv_type`, and receives `layout_features`."""

    def __init__(
        self, in_channels: int, out_channels: int, conv_type: type[nn.Conv2d] = nn.Conv2d
    ) -> None:
        super().__init__()
        self.first = ModulatedConvBlock(in_channels, out_channels, conv_type)
        self.second = ModulatedConvBlock(out_channels, out_channels)

    def forward(self, features: Tensor, style: Tensor, *layout_features: Tensor) -> Tensor:
        output: Tensor = self.second(self.first(features, style, *layout_features), style)
        return output


class WordAttention(nn.Module):
    """Attention from categories to words. A value covers its word and the two preceding ones."""

    def __init__(self, label_count: int, text_dim: int, channels: int) -> None:
        super().__init__()
        self.query = nn.Embedding(label_count, ATTENTION_DIM)
        self.key = nn.Linear(text_dim, ATTENTION_DIM)
        self.value = nn.Conv1d(text_dim, ATTENTION_DIM, 3)
        self.output = nn.Sequential(nn.SiLU(), nn.Linear(ATTENTION_DIM, channels))
        nn.init.normal_(self.query.weight, std=0.3)

    def forward(self, labels: Tensor, text: TextEncoderOutput) -> Tensor:
        """`labels` (B, N + 1) -> (B, N + 1, C)."""
        values = self.value(F.pad(text.words.mT, (2, 0))).mT
        scores = self.query(labels) @ self.key(text.words).mT / ATTENTION_DIM**0.5
        weights = scores.masked_fill(~text.attention_mask[:, None], -torch.inf).softmax(-1)
        output: Tensor = self.output(weights @ values)
        return output


class LayoutToImageGenerator(nn.Module):
    renamed_attributes: ClassVar = {
        "classes": "class_embedding",
        "background": "background_projection",
        "style": "style_mapping",
        "join": "fusion",
        "residuals": "residual_blocks",
    }

    def __init__(self, model_config: LayoutModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        config = self.config = model_config.config
        channels, text_dim = config.widths, model_config.text_dim
        label_count = len(model_config.categories) + 1
        layout_channels = config.class_channels + GEOMETRY_CHANNELS + 1
        latent_dim = STYLE_DIM + config.noise_dim
        self.decoder_sizes = [
            model_config.image_size >> level for level in reversed(range(len(channels) - 1))
        ]

        self.class_embedding = nn.Embedding(label_count, config.class_channels)
        self.attention = (
            WordAttention(label_count, text_dim, config.class_channels)
            if config.word_attention
            else None
        )
        self.encoder = nn.Sequential(
            nn.Conv2d(layout_channels, channels[1], 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(channels[1], channels[0], 4, 2, 1),
            nn.LeakyReLU(0.2),
        )
        self.gate = nn.Linear(text_dim, channels[0])
        self.background_projection = nn.Linear(text_dim, STYLE_DIM)
        self.style_mapping = nn.Sequential(nn.Linear(latent_dim, STYLE_DIM), nn.LeakyReLU(0.2))
        self.fusion = nn.Conv2d(channels[0] + latent_dim, channels[0], 1)
        self.residual_blocks = nn.ModuleList(
            SynthesisBlock(channels[0], channels[0]) for _ in range(config.residual_blocks)
        )
        self.decoder = nn.ModuleList(
            SynthesisBlock(in_channels + layout_channels, out_channels, UpsampleConv2d)
            for in_channels, out_channels in pairwise(channels)
        )
        self.to_rgb = nn.Conv2d(channels[-1], 3, 1)
        self.to(memory_format=torch.channels_last)

    @property
    def noise_size(self) -> int:
        """The length of one sample's noise: `noise_dim` latent values, then one per pixel."""
        return self.config.noise_dim + self.model_config.image_size**2

    def embed_objects(self, labels: Tensor, text: TextEncoderOutput) -> Tensor:
        """Embeddings (B, N + 1, C) of the background and of each object."""
        embeddings: Tensor = self.class_embedding(labels)
        return embeddings + self.attention(labels, text) if self.attention else embeddings

    def forward(
        self, semantic_map: SemanticMap, object_embeddings: Tensor, sentence: Tensor, noise: Tensor
    ) -> Tensor:
        """`sentence` (B, D) and `noise` (B, noise_size) -> images (B, 3, S, S) in [-1, 1]."""
        latent, pixel_noise = noise.tensor_split([self.config.noise_dim], dim=1)
        layout_pyramid = [
            _render_layout_features(semantic_map, object_embeddings, pixel_noise, size)
            for size in self.decoder_sizes
        ]
        scene_latent = torch.cat([self.background_projection(sentence), latent], 1)
        style = self.style_mapping(scene_latent)

        gated = self.encoder(layout_pyramid[0]) * self.gate(sentence).sigmoid()[..., None, None]
        tiled_latent = scene_latent[..., None, None].expand(-1, -1, *gated.shape[2:])
        features = self.fusion(torch.cat([gated, tiled_latent], 1))
        for block in self.residual_blocks:
            features = features + block(features, style)
        for block, layout_features in zip(self.decoder, layout_pyramid, strict=True):
            features = block(features, style, layout_features)
        images: Tensor = self.to_rgb(features).float().tanh()
        return images


def _render_layout_features(
    semantic_map: SemanticMap, object_embeddings: Tensor, pixel_noise: Tensor, size: int
) -> Tensor:
    """Concatenate the object embeddings, the geometry and the pixel noise: (B, C, size, size)."""
    semantic_map = semantic_map.downsample(size)
    object_features = semantic_map.render(object_embeddings)
    noise_map = pixel_noise[:, : size**2].view(-1, 1, size, size)
    pixel_features = torch.cat([semantic_map.geometry, noise_map], 1)
    pixel_features = pixel_features.to(object_features.dtype, memory_format=torch.channels_last)
    return torch.cat([object_features, pixel_features], 1)

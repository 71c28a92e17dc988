"""The shape generator of Hong et al. (2018), section 4.2.

Departures. Each mask is decoded in the coordinate frame of its box, so its resolution is
independent of the object's size. Cropping discards the box's class and geometry, so both are
embedded again at the decoder's input. With `shape_mapping_dim`, the noise also enters there as a
spatial map, since instance normalization removes most of the effect of tiled noise.
"""

import math
from typing import ClassVar

import torch
from msgspec import Struct
from torch import Tensor, nn

from scenewright.models.mask_generator.config import MaskConfig
from scenewright.structures.instances import Instances
from scenewright.structures.masks import crop_to_boxes, rasterize_boxes
from scenewright.training.config import NamedAxes

DECODER_INPUT_SIZE = 8
MIN_DECODER_CHANNELS = 8
SHAPE_CHANNELS = 16


class MaskModelConfig(Struct, frozen=True, omit_defaults=True):
    """Objects of `unmasked_categories`, which have no training mask, keep only their box."""

    config: MaskConfig
    categories: tuple[str, ...]
    mask_size: int
    unmasked_categories: tuple[str, ...] = ()

    def get_named_axes(self) -> NamedAxes:
        return {"*class_embedding.weight": (0, self.categories)}


def _build_conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    instance_norm = nn.GroupNorm(out_channels, out_channels)
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1)
    return nn.Sequential(convolution, instance_norm, nn.ReLU())


def _build_decoder(channels: int, mask_size: int) -> nn.Sequential:
    """Upsample from `DECODER_INPUT_SIZE` to one channel of `mask_size`."""
    layers: list[nn.Module] = []
    for _ in range(int(math.log2(mask_size // DECODER_INPUT_SIZE))):
        out_channels = max(channels // 2, MIN_DECODER_CHANNELS)
        convolution = nn.Conv2d(channels, out_channels, 3, padding=1)
        layers += [nn.Upsample(scale_factor=2), convolution, nn.ReLU()]
        channels = out_channels
    return nn.Sequential(*layers, nn.Conv2d(channels, 1, 3, padding=1))


class ConvLstm(nn.Module):
    """A convolutional LSTM (Shi et al. 2015) over the objects of a scene."""

    def __init__(self, channels: int, reverse: bool) -> None:
        super().__init__()
        self.reverse = reverse
        self.gates = nn.Conv2d(2 * channels, 4 * channels, 3, padding=1)

    def forward(self, feature_maps: Tensor, valid_mask: Tensor) -> Tensor:
        """(B, N, C, H, W) -> (B, N, C, H, W). The state is zero where `valid_mask` is false."""
        hidden = cell = torch.zeros_like(feature_maps[:, 0])
        valid_mask = valid_mask[..., None, None, None]
        steps = list(zip(feature_maps.unbind(1), valid_mask.unbind(1), strict=True))
        outputs = []
        for features, is_valid in reversed(steps) if self.reverse else steps:
            gates = self.gates(torch.cat([features, hidden], 1))
            input_gate, forget_gate, output_gate, candidate = gates.chunk(4, 1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            cell = cell * is_valid
            hidden = output_gate.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs[::-1] if self.reverse else outputs, 1)


class ShapeMapping(nn.Module):
    """Maps an object's noise, class and box to a spatial feature map of its own."""

    def __init__(self, config: MaskConfig, class_count: int, channels: int) -> None:
        super().__init__()
        hidden_dim, size = config.shape_mapping_dim, DECODER_INPUT_SIZE
        self.class_embedding = nn.Embedding(class_count, hidden_dim)
        self.projection = nn.Linear(config.noise_dim + 4, hidden_dim)
        self.layers = nn.Sequential(
            nn.SiLU(),
            nn.Linear(hidden_dim, hidden_dim),
            nn.SiLU(),
            nn.Linear(hidden_dim, SHAPE_CHANNELS * size**2),
            nn.Unflatten(1, (SHAPE_CHANNELS, size, size)),
            nn.SiLU(),
            nn.Conv2d(SHAPE_CHANNELS, channels, 3, padding=1),
        )

    def forward(self, labels: Tensor, geometry: Tensor, noise: Tensor) -> Tensor:
        """`labels` (K,), `geometry` (K, 4) and `noise` (K, Z) -> (K, C, 8, 8)."""
        hidden = self.class_embedding(labels) + self.projection(torch.cat([noise, geometry], 1))
        features: Tensor = self.layers(hidden)
        return features


class MaskGenerator(nn.Module):
    renamed_attributes: ClassVar = {
        "class_channels": "class_embedding",
        "context": "context_lstms",
        "class_seed": "decoder_class_embedding",
        "box_seed": "decoder_box_projection",
        "join": "fusion",
    }

    def __init__(self, model_config: MaskModelConfig) -> None:
        super().__init__()
        self.model_config, self.config = model_config, model_config.config
        channels, class_count = self.config.width, len(model_config.categories)
        # Equivalent to a 1x1 convolution of the paper's one-hot box tensor.
        self.class_embedding = nn.Embedding(class_count, channels // 2)
        self.encoder = nn.Sequential(
            _build_conv_block(channels // 2, channels, 2), _build_conv_block(channels, channels, 2)
        )
        self.context_lstms = nn.ModuleList(ConvLstm(channels, reverse) for reverse in (False, True))

        channels *= 2
        self.decoder_class_embedding = nn.Embedding(class_count, channels * DECODER_INPUT_SIZE**2)
        self.decoder_box_projection = nn.Linear(4, channels)
        self.fusion = nn.Conv2d(channels + self.config.noise_dim, channels, 1)
        self.residual = nn.Sequential(
            _build_conv_block(channels, channels), _build_conv_block(channels, channels)
        )
        self.decoder = _build_decoder(channels, model_config.mask_size)
        self.shape_mapping = (
            ShapeMapping(self.config, class_count, channels)
            if self.config.shape_mapping_dim
            else None
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, instances: Instances, noise: Tensor) -> Tensor:
        """`noise` (K, Z) -> mask logits (K, M, M), in the order of `instances.pack_objects`."""
        (labels, xywh, _), indices = instances.pack_objects(len(noise))
        valid_mask, grid_size = instances.valid_mask, self.config.grid
        class_embeddings = self.class_embedding(labels)[..., None, None]
        box_features = self.encoder(
            class_embeddings * rasterize_boxes(xywh, 4 * grid_size)[:, None]
        )

        padded = instances.unpack_objects(box_features, indices)
        contexts = [lstm(padded, valid_mask).flatten(0, 1)[indices] for lstm in self.context_lstms]
        tiled_noise = noise[..., None, None].expand(-1, -1, grid_size, grid_size)
        inside_box = rasterize_boxes(xywh, grid_size)[:, None].ceil().clamp(max=1)
        context = torch.cat([*contexts, tiled_noise], 1) * inside_box

        size = DECODER_INPUT_SIZE
        class_features = self.decoder_class_embedding(labels).unflatten(1, (-1, size, size))
        geometry = torch.cat([xywh[:, :2], xywh[:, 2:].log()], 1)
        geometry_features = self.decoder_box_projection(geometry)[..., None, None]
        features = (
            self.fusion(crop_to_boxes(context, xywh, size)) + class_features + geometry_features
        )
        if self.shape_mapping:
            features = features + self.shape_mapping(labels, geometry, noise)
        logits: Tensor = self.decoder(features + self.residual(features))
        return logits[:, 0].float()

"""Frozen pretrained image networks, and the region features that they extract."""

import json
import logging
import re
from pathlib import Path
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.core.config import BackboneConfig
from scenewright.core.device import autocast, get_module_device
from scenewright.core.errors import InputError
from scenewright.core.hub import resolve_model_directory, translate_load_errors
from scenewright.nn.fusion import fuse_batch_norms
from scenewright.storage.images import Pixels
from scenewright.storage.tensors import normalize_pixels

# These execute their layers in declaration order, which `fuse_batch_norms` requires.
FUSIBLE_ARCHITECTURES = re.compile(r"resnet\d|inception_v3|efficientnet_lite")
REGION_BATCH_SIZE = 32

# timm warns about the classifier's weights when `features_only` builds a network without one.
logging.getLogger("timm.models._builder").addFilter(
    lambda record: not record.getMessage().startswith("Unexpected keys")
)


def _load_network(model: str, size: int, options: dict[str, Any]) -> Any:
    """A network whose config.json declares `fixed_input_size` is built for inputs of `size`."""
    directory = resolve_model_directory(model)
    source = f"hf-hub:{model.partition('@')[0]}@{directory.name}"
    if directory == Path(model):
        source = f"local-dir:{model}"
    with translate_load_errors(model):
        config = json.loads((directory / "config.json").read_bytes())
        pretrained_config = config.get("pretrained_cfg", config)  # timm's older configs are flat.
        if not pretrained_config.get("fixed_input_size"):
            return timm.create_model(source, pretrained=True, **options)
        try:
            return timm.create_model(source, pretrained=True, img_size=size, **options)
        except (AssertionError, RuntimeError, ValueError) as error:
            if size == (native_size := pretrained_config["input_size"][-1]):
                raise
            raise InputError(
                f"The weights of {model} don't fit images of {size} px. Set its size to "
                f"{native_size}."
            ) from error


class PretrainedNetwork(nn.Module):
    """A frozen timm network for images (B, 3, S, S) in [-1, 1]. Gradients reach its input."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: str, size: int, **options: Any) -> None:
        super().__init__()
        self.network = _load_network(model, size, options)
        self.image_size = size
        pretrained_config = self.network.pretrained_cfg
        for name in ("mean", "std"):
            values = torch.tensor(pretrained_config[name]).view(1, 3, 1, 1)
            self.register_buffer(name, values, persistent=False)
        self.network.requires_grad_(False).eval()
        if FUSIBLE_ARCHITECTURES.match(pretrained_config["architecture"]):
            fuse_batch_norms(self.network)
        self.network.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def preprocess(self, images: Tensor) -> Tensor:
        """Normalize `images` with the pretraining statistics and resize them to `image_size`."""
        images = ((images.float() + 1) / 2 - self.mean) / self.std
        if (input_size := images.shape[2:]) != (self.image_size, self.image_size):
            antialias = max(input_size) > self.image_size
            images = F.interpolate(images, self.image_size, mode="bilinear", antialias=antialias)
        return images.contiguous(memory_format=torch.channels_last)


class Backbone(PretrainedNetwork):
    """Extracts the feature maps of `config.stages`."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config.model, config.size, features_only=True, out_indices=config.stages)
        self.channels: list[int] = self.network.feature_info.channels()

    def forward(self, images: Tensor) -> list[Tensor]:
        """(B, 3, S, S) -> one (B, C, H, W) per stage."""
        feature_maps = list(self.network(self.preprocess(images)))
        if getattr(self.network, "output_fmt", None) == "NHWC":  # Swin, for example.
            return [feature_map.permute(0, 3, 1, 2) for feature_map in feature_maps]
        return feature_maps


def to_region_features(feature_map: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, R, C): layer-normalized cells in row-major order. Differentiable."""
    regions = feature_map.flatten(2).mT
    return F.layer_norm(regions.float(), regions.shape[-1:])


@torch.no_grad()
def encode_regions(backbone: Backbone, pixels: Pixels) -> Tensor:
    """(B, S, S, 3) -> (B, R, C): the last stage's region features, in their storage dtype, fp16."""
    device = get_module_device(backbone)
    with autocast(device):
        feature_map = backbone(normalize_pixels(torch.from_numpy(pixels).to(device)))[-1]
    return to_region_features(feature_map).half().contiguous()

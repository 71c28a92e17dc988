"""Generate images from layouts."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

import torch
from PIL import Image

from scenewright.core.batching import iterate_batches
from scenewright.core.device import autocast, get_module_device
from scenewright.models.layout_to_image.model import (
    LayoutModelConfig,
    LayoutToImageGenerator,
    SemanticMap,
)
from scenewright.nn.inference import get_sampling_batch_size, optimize_for_inference, sample_noise
from scenewright.nn.text_encoder import TextEncoder, load_text_encoder
from scenewright.storage.images import Pixels
from scenewright.storage.models import load_model
from scenewright.storage.tensors import to_pixels
from scenewright.structures.layout import Layout

# The studio generates many images in a row from one caption.
_encode_captions = lru_cache(maxsize=1)(TextEncoder.__call__)


class LayoutToImageSynthesizer:
    """The model in `model_directory` behind the `Synthesizer` interface, loaded when first used."""

    def __init__(self, model_directory: Path) -> None:
        self._model_directory = model_directory

    @cached_property
    def model(self) -> LayoutToImageGenerator:
        return load_generator(self._model_directory)

    def generate_images(self, layouts: Iterable[Layout], seed: int) -> Iterator[Image.Image]:
        if layouts:
            yield from map(Image.fromarray, generate_images(self.model, layouts, seed))


def load_generator(model_directory: Path) -> LayoutToImageGenerator:
    return optimize_for_inference(
        load_model(model_directory, LayoutToImageGenerator, LayoutModelConfig)
    )


def generate_images(
    model: LayoutToImageGenerator, layouts: Iterable[Layout], seed: int
) -> Iterator[Pixels]:
    """Yield one image (S, S, 3) per layout. An object without a mask fills its box."""
    model_config, device = model.model_config, get_module_device(model)
    categories, image_size = model_config.categories, model_config.image_size
    for batch in iterate_batches(layouts, get_sampling_batch_size(device, image_size)):
        captions = tuple(layout.caption for layout in batch)
        text = _encode_captions(load_text_encoder(model_config.text_model), captions)
        semantic_map = SemanticMap.from_layouts(batch, categories, image_size).to(device)
        noise = sample_noise(batch, seed, "picture", model.noise_size).to(device)
        with torch.no_grad(), autocast(device):
            object_embeddings = model.embed_objects(semantic_map.labels, text)
            images = model(semantic_map, object_embeddings, text.sentence, noise)
        yield from to_pixels(images)

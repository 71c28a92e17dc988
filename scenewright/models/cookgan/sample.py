"""Generate images from recipes. Recipes with the same id get the same noise."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from scenewright.core.batching import iterate_batches
from scenewright.core.device import get_module_device
from scenewright.data.recipes.ingredients import list_recipe_prefixes
from scenewright.models.cookgan.embeddings import CPU_BATCH_SIZE, encode_recipes
from scenewright.models.cookgan.model import CookGenerator, CookModelConfig
from scenewright.models.stackgan.model import GeneratorOutput
from scenewright.models.stackgan.sample import SamplingOptions, render_panels, run_generator
from scenewright.nn.inference import (
    get_inference_batch_size,
    get_sampling_batch_size,
    optimize_for_inference,
)
from scenewright.storage.images import Pixels
from scenewright.storage.models import load_model
from scenewright.storage.panels import Panel
from scenewright.storage.tensors import to_pixels
from scenewright.structures.text import Recipe


def load_generator(model_directory: Path) -> CookGenerator:
    return optimize_for_inference(load_model(model_directory, CookGenerator, CookModelConfig))


def generate_images(
    model: CookGenerator, recipes: Iterable[Recipe], options: SamplingOptions
) -> Iterator[Pixels]:
    """Yield one image (S, S, 3) per recipe."""
    batch_size = get_sampling_batch_size(get_module_device(model), model.model_config.image_size)
    for batch in iterate_batches(recipes, batch_size):
        yield from to_pixels(_generate_batch(model, batch, options).images[-1])


def generate_panels(
    model: CookGenerator, recipe: Recipe, options: SamplingOptions
) -> Iterator[Panel]:
    """Each stage's image, each ingredient's attention map, and the image after each step."""
    spans = [(line, slice(index, index + 1)) for index, line in enumerate(recipe.ingredients)]
    yield from render_panels(_generate_batch(model, [recipe], options), spans)
    step_images = generate_images(model, list_recipe_prefixes(recipe), options)
    for step, image in zip(recipe.steps, step_images, strict=True):
        yield Panel("step", step, Image.fromarray(image))


def _generate_batch(
    model: CookGenerator, recipes: Sequence[Recipe], options: SamplingOptions
) -> GeneratorOutput:
    line_batch_size = get_inference_batch_size(get_module_device(model), CPU_BATCH_SIZE)
    text = encode_recipes(recipes, model.model_config.text_model, line_batch_size)
    return run_generator(model, model.stack, text, recipes, options)

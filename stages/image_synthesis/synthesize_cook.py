"""Generate images from a source's recipes with CookGAN."""

from PIL import Image

from scenewright.core.context import StageContext
from scenewright.data.recipes.table import read_recipe_table
from scenewright.models.cookgan.sample import generate_images, generate_panels, load_generator
from scenewright.models.stackgan.config import TruncationConfig
from scenewright.models.stackgan.sample import SamplingOptions
from scenewright.storage.image_sets import Manifest, build_resampled_inputs
from scenewright.storage.panels import PANEL_SAMPLE_COUNT, write_panels
from scenewright.structures.layout import Layout

from ..image_sets import write_images

PANEL_TITLES = {"attention": "Where each ingredient lies", "step": "After each step"}


def run(context: StageContext) -> None:
    model = load_generator(context.get_input_path("models/cook"))
    options = SamplingOptions(
        context.get_param("seed", int), context.get_param("drawing", TruncationConfig).truncation
    )
    recipes = read_recipe_table(context.get_input_path("recipes.parquet"))
    image_size = model.model_config.image_size
    write_images(
        context,
        Manifest("cook", "CookGAN", context.variables["source"], "cook", PANEL_TITLES),
        [
            Layout(recipe.id, recipe.title or recipe.id, image_size, image_size)
            for recipe in recipes
        ],
        map(Image.fromarray, generate_images(model, recipes, options)),
        map(Image.fromarray, generate_images(model, build_resampled_inputs(recipes), options)),
        [f"{recipe.id}.png" for recipe in recipes],
    )
    panels = (generate_panels(model, recipe, options) for recipe in recipes[:PANEL_SAMPLE_COUNT])
    write_panels(context.get_output_path("workings.parquet"), panels)

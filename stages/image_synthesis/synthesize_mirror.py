"""Generate images from a source's prompts with MirrorGAN++."""

from scenewright.core.context import StageContext
from scenewright.models.mirrorgan.sample import MirrorGanSynthesizer
from scenewright.models.stackgan.config import TruncationConfig
from scenewright.storage.image_sets import Manifest, build_resampled_inputs
from scenewright.storage.layouts import read_layouts
from scenewright.storage.panels import PANEL_SAMPLE_COUNT, write_panels

from ..image_sets import write_images

PANEL_TITLES = {"attention": "Where each word is attended"}


def run(context: StageContext) -> None:
    truncation = context.get_param("drawing", TruncationConfig).truncation
    seed = context.get_param("seed", int)
    synthesizer = MirrorGanSynthesizer(context.get_input_path("models/mirror"), truncation)
    prompts = read_layouts(context.get_input_path("prompts.parquet"))
    manifest = Manifest(
        "mirror", "MirrorGAN++", context.variables["source"], "mirror", PANEL_TITLES
    )
    write_images(
        context,
        manifest,
        prompts,
        synthesizer.generate_images(prompts, seed),
        synthesizer.generate_images(build_resampled_inputs(prompts), seed),
    )
    panels = (synthesizer.generate_panels(prompt, seed) for prompt in prompts[:PANEL_SAMPLE_COUNT])
    write_panels(context.get_output_path("workings.parquet"), panels)

"""Generate images from a source's layouts with the layout-to-image model."""

from scenewright.core.context import StageContext
from scenewright.models.layout_to_image.sample import LayoutToImageSynthesizer
from scenewright.storage.image_sets import Manifest, build_resampled_inputs
from scenewright.storage.layouts import read_layouts, record_source_layouts

from ..image_sets import write_images


def run(context: StageContext) -> None:
    layouts = read_layouts(context.get_input_path("masks.parquet"))
    source = context.variables["source"]
    name = context.variables.get("layout_generator")
    if name:
        manifest = Manifest(name, f"Layout-to-image, layouts by {name}", source, row=name)
    else:
        manifest = Manifest("layout", "Layout-to-image", source, row=source)
    synthesizer = LayoutToImageSynthesizer(context.get_input_path("models/layout"))
    seed = context.get_param("seed", int)
    write_images(
        context,
        manifest,
        layouts,
        synthesizer.generate_images(layouts, seed),
        synthesizer.generate_images(build_resampled_inputs(layouts), seed),
    )
    if not manifest.is_scored:
        record_source_layouts(
            context.get_output_path("pictures"), context.get_input_path("masks.parquet")
        )

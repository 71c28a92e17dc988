"""Generate images from a source's layouts with a user's synthesizer."""

from collections.abc import Iterator, Sequence

from PIL import Image

from scenewright.core.context import StageContext
from scenewright.models.plugins.sample import PluginSynthesizer
from scenewright.storage.image_sets import RESAMPLED, Manifest, build_resampled_inputs
from scenewright.storage.images import resize_to_square
from scenewright.storage.layouts import read_layouts
from scenewright.structures.layout import Layout

from ..image_sets import write_images
from ..plugins import get_plugin_arguments


def run(context: StageContext) -> None:
    name = context.variables["synthesizer"]
    source = context.variables["source"]
    manifest = Manifest(name, name, source, name if source == "predicted" else f"{name}_{source}")
    layouts = read_layouts(context.get_input_path("masks.parquet"))
    if not layouts:  # Constructing a plugin can take minutes.
        write_images(context, manifest, [], (), ())
        return
    synthesizer = PluginSynthesizer(*get_plugin_arguments(context))

    def generate_images(inputs: Sequence[Layout]) -> Iterator[Image.Image]:
        """At the dataset's size, whatever the plugin's or a corrected layout's own size is."""
        for image in synthesizer.generate_images(inputs, context.get_param("seed", int)):
            yield Image.fromarray(resize_to_square(image, synthesizer.image_size))

    layouts = synthesizer.select_layouts(layouts, source)
    resampled = build_resampled_inputs(layouts) if manifest.is_scored else []
    resampled = synthesizer.select_layouts(resampled, RESAMPLED)
    write_images(context, manifest, layouts, generate_images(layouts), generate_images(resampled))

"""Generate boxes for a source's prompts with a user's layout generator."""

from scenewright.core.context import StageContext
from scenewright.models.plugins.sample import PluginLayoutGenerator
from scenewright.storage.layouts import read_layouts, write_layouts

from ..plugins import get_plugin_arguments


def run(context: StageContext) -> None:
    generator = PluginLayoutGenerator(*get_plugin_arguments(context))
    prompts = read_layouts(context.get_input_path("prompts.parquet"))
    prompts = generator.select_layouts(prompts, context.variables["source"])
    seed = context.get_param("seed", int)
    write_layouts(
        context.get_output_path("boxes.parquet"), generator.generate_layouts(prompts, seed)
    )

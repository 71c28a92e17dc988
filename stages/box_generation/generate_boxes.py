"""Sample boxes for a source's prompts."""

from msgspec.structs import replace

from scenewright.core.context import StageContext
from scenewright.models.box_generator.config import SamplingConfig
from scenewright.models.box_generator.sample import BoxSampler
from scenewright.storage.layouts import read_layouts, write_layouts


def run(context: StageContext) -> None:
    sampler = BoxSampler.load(context.get_input_path("models/boxes"))
    prompts_path = context.get_input_path("prompts.parquet")
    config = context.get_param("sampling", SamplingConfig)
    if prompts_path.parent.name != "prompts":  # The other sources are scored by category.
        config = replace(config, open_vocabulary=False)
    layouts = sampler(read_layouts(prompts_path), config, context.get_param("seed", int))
    write_layouts(context.get_output_path("boxes.parquet"), layouts)

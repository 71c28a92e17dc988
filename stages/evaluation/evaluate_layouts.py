"""Score a user's layout generator with the box generator's sampling metrics."""

from functools import partial

from scenewright.core.context import StageContext
from scenewright.data.summary import read_summary
from scenewright.evaluation.scores import write_scores
from scenewright.models.box_generator.evaluate import compute_sampling_scores
from scenewright.models.box_generator.probes import build_empty_layouts, build_probes
from scenewright.models.plugins.sample import PluginLayoutGenerator
from scenewright.storage.layouts import read_layouts

from ..plugins import get_plugin_arguments, get_plugin_name


def run(context: StageContext) -> None:
    generator = PluginLayoutGenerator(*get_plugin_arguments(context))
    targets = read_layouts(context.get_input_path("true_boxes/boxes.parquet"))
    categories = read_summary(context.get_input_path("dataset")).categories
    counting, spatial = build_probes(targets, categories)
    probes = build_empty_layouts(counting) + build_empty_layouts(spatial)
    scores = compute_sampling_scores(
        partial(generator.generate_layouts, seed=context.get_param("seed", int)),
        targets,
        categories,
        with_probes=bool(generator.select_layouts(probes, "probes")),
    )
    write_scores(
        context.get_output_path("layouts.json"), {f"{get_plugin_name(context)}_boxes": scores}
    )

"""Write the HTML report, the run's provenance and the scores of the corrections."""

from scenewright.core.context import StageContext
from scenewright.data.summary import read_summary
from scenewright.evaluation.scores import read_scores, write_scores
from scenewright.report.config import ReportConfig
from scenewright.report.page import Experiment, render_report
from scenewright.report.sections import (
    collect_row_titles,
    compare_corrections,
    read_dish_figure,
    read_edits,
    read_galleries,
    read_samples,
    read_styled_descriptions,
    read_variations,
)
from scenewright.storage.image_sets import find_image_sets, read_source_layouts
from scenewright.storage.provenance import collect_provenance
from scenewright.storage.records import read_loss_curves, write_json
from scenewright.storage.shards import Shards


def run(context: StageContext) -> None:
    config, experiment = context.get_param("report", ReportConfig), read_experiment(context)
    write_scores(context.get_output_path("correction_scores.json"), experiment.corrections.scores)
    write_json(context.get_output_path("provenance.json"), experiment.provenance)
    # Without a path, the data is generated or a public download.
    embeds_dataset = config.dataset_images or not experiment.provenance.params["dataset.path"]
    training_images = (
        Shards(context.get_input_path("dataset") / "train" / "photos") if embeds_dataset else None
    )
    page = render_report(experiment, training_images)
    context.get_output_path("report.html").write_text(page, encoding="utf-8")


def read_experiment(context: StageContext) -> Experiment:
    sources_directory = context.get_input_path("drawn")
    provenance = collect_provenance(context.root, context.params)
    sample_count = context.get_param("report", ReportConfig).samples
    image_sets = find_image_sets([sources_directory])
    provenance.row_titles = collect_row_titles(image_sets)
    sources = ("prompts", "predicted", "true_boxes", "true_masks")
    layouts = {source: read_source_layouts(sources_directory / source) for source in sources}
    layouts["real"] = layouts["true_masks"]
    return Experiment(
        params=context.params,
        provenance=provenance,
        dataset=read_summary(context.get_input_path("dataset")),
        scores=read_scores(context.get_input_path("metrics.json")),
        losses={
            path.stem: read_loss_curves(path)
            for path in sorted(context.get_input_path("losses").glob("*.csv"))
        },
        samples={
            name: read_samples(
                sources_directory / name, source_layouts, range(len(source_layouts))[:sample_count]
            )
            for name, source_layouts in layouts.items()
        },
        totals={name: len(source_layouts) for name, source_layouts in layouts.items()},
        corrections=compare_corrections(sources_directory, sample_count),
        styled_descriptions=read_styled_descriptions(sources_directory, sample_count),
        galleries=read_galleries(image_sets, sample_count),
        edits=read_edits(sources_directory),
        variations=read_variations(sources_directory),
        dish_figure=read_dish_figure(sources_directory),
    )

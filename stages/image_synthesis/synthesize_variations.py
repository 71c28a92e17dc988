"""Generate the report's figures of a changed word and a changed layout, from true layouts."""

from collections.abc import Iterator, Mapping
from itertools import islice, pairwise

from scenewright.core.context import StageContext
from scenewright.evaluation.variations import count_words, vary_objects, vary_word
from scenewright.models.layout_to_image.sample import LayoutToImageSynthesizer
from scenewright.storage.layouts import read_layouts
from scenewright.storage.panels import Panel, write_panels
from scenewright.storage.visualization import render_masks
from scenewright.structures.layout import Layout

ROW_COUNT = 4


def run(context: StageContext) -> None:
    layouts = [
        layout for layout in read_layouts(context.get_input_path("masks.parquet")) if layout.things
    ]
    synthesizer = LayoutToImageSynthesizer(context.get_input_path("models/layout"))
    seed = context.get_param("seed", int)

    def generate_panels(variations: Mapping[str, Layout]) -> Iterator[Panel]:
        """Each variation's masks, labeled with its caption, and then its image."""
        images = synthesizer.generate_images(list(variations.values()), seed)
        for (description, layout), image in zip(variations.items(), images, strict=True):
            yield Panel("input", layout.caption, render_masks(layout))
            yield Panel("output", description, image)

    word_counts = count_words(layouts)
    rows_by_figure = {
        "words": filter(None, (vary_word(layout, word_counts) for layout in layouts)),
        "objects": (vary_objects(layout, donor) for layout, donor in pairwise(layouts)),
    }
    (directory := context.get_output_path("variations")).mkdir()
    for name, rows in rows_by_figure.items():
        write_panels(directory / f"{name}.parquet", map(generate_panels, islice(rows, ROW_COUNT)))

"""Read the content of the report's sections from the sources under data/drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from scenewright.annotation.conflict_resolution import CorrectionStatus, Resolution
from scenewright.annotation.similarity import compute_layout_iou, compute_word_recall
from scenewright.evaluation.intervals import estimate_mean
from scenewright.evaluation.recognition import Recognitions
from scenewright.evaluation.scores import Score, Scores
from scenewright.storage.descriptions import Description, read_descriptions
from scenewright.storage.image_sets import (
    IMAGES,
    SCORED_SOURCES,
    ImageSet,
    Manifest,
    read_source_layouts,
)
from scenewright.storage.layouts import read_layouts
from scenewright.storage.panels import Panel, read_panels
from scenewright.storage.records import read_json
from scenewright.structures.layout import Layout, Sample

SOURCE_ORDER = ("corrected", "prompts", *SCORED_SOURCES)


def _read_predicted_captions(source_directory: Path) -> list[str]:
    return ImageSet(source_directory).descriptions if (source_directory / IMAGES).exists() else []


def read_samples(
    source_directory: Path, layouts: Sequence[Layout], indices: Iterable[int]
) -> list[Sample]:
    """The source's `layouts` at `indices`, with their images and descriptions if it has any."""
    if (source_directory / IMAGES).exists() and (image_set := ImageSet(source_directory)).images:
        return [image_set.get_sample(index) for index in indices]
    return [Sample(layouts[index]) for index in indices]


@dataclass(frozen=True)
class Gallery:
    """The first `samples` of `total`. `panels` holds those of the first few, by index."""

    manifest: Manifest
    samples: list[Sample]
    panels: dict[int, list[Panel]]
    total: int


def read_galleries(image_sets: Iterable[ImageSet], sample_count: int) -> dict[str, list[Gallery]]:
    """Group galleries by synthesizer, omitting the top-level image set of each source."""
    nested_sets = [
        image_set
        for image_set in image_sets
        if image_set.images and image_set.directory.parent.name != "drawn"
    ]
    galleries: dict[str, list[Gallery]] = {}
    for image_set in sorted(
        nested_sets, key=lambda image_set: SOURCE_ORDER.index(image_set.manifest.source)
    ):
        total = len(image_set.images)
        samples = [image_set.get_sample(index) for index in range(min(total, sample_count))]
        gallery = Gallery(image_set.manifest, samples, image_set.panels, total)
        galleries.setdefault(image_set.manifest.synthesizer, []).append(gallery)
    return galleries


def collect_row_titles(image_sets: Iterable[ImageSet]) -> dict[str, str]:
    """The title of each scored image set's row in metrics.json, in display order."""
    titles = {}
    for image_set in image_sets:
        if (manifest := image_set.manifest).is_scored and image_set.images:
            has_objects = any(layout.things for layout in image_set.layouts)
            inputs = SCORED_SOURCES[manifest.source] if has_objects else "text alone"
            titles[manifest.row] = f"{manifest.title}, {inputs}"
    return dict(sorted(titles.items(), key=lambda item: item[1]))


@dataclass(frozen=True)
class CorrectionComparison:
    """`pairs` holds the displayed resolutions, changes first, with their samples before and after.

    `scores` cover the corrected prompts only, and are excluded from the model's metrics.
    """

    status: CorrectionStatus
    pairs: Sequence[tuple[Resolution, Sample, Sample]]
    scores: Scores


def compare_corrections(sources_directory: Path, sample_count: int) -> CorrectionComparison:
    generated_directory, corrected_directory = (
        sources_directory / "prompts",
        sources_directory / "corrected",
    )
    if not (corrected_directory / "standing.json").exists():  # There are no layouts to correct.
        return CorrectionComparison(CorrectionStatus([], [], []), [], {})
    status = read_json(corrected_directory / "standing.json", CorrectionStatus)
    if not (resolutions := status.resolutions):
        return CorrectionComparison(status, [], {})
    before, after = (
        read_source_layouts(generated_directory),
        read_source_layouts(corrected_directory),
    )
    index_by_id = {layout.id: index for index, layout in enumerate(before)}
    before_indices = [index_by_id[layout.id] for layout in after]

    displayed_indices = sorted(
        range(len(after)), key=lambda index: resolutions[index].origin.outcome == "accepted"
    )[:sample_count]
    pairs = zip(
        [resolutions[index] for index in displayed_indices],
        read_samples(
            generated_directory, before, [before_indices[index] for index in displayed_indices]
        ),
        read_samples(corrected_directory, after, displayed_indices),
        strict=True,
    )
    box_layouts = read_layouts(generated_directory / "boxes.parquet")
    ious = [
        compute_layout_iou(box_layouts[index], layout)
        for index, layout in zip(before_indices, after, strict=True)
    ]
    scores = {"as_generated": {"overlap_with_correction": estimate_mean(ious, "matched boxes")}}
    if predicted_captions := _read_predicted_captions(generated_directory):
        scores["as_generated"] |= _score_word_recall(
            after, [predicted_captions[index] for index in before_indices]
        )
        scores["as_corrected"] = _score_word_recall(
            after, _read_predicted_captions(corrected_directory)
        )
    return CorrectionComparison(status, list(pairs), scores)


def _score_word_recall(layouts: Sequence[Layout], descriptions: Sequence[str]) -> dict[str, Score]:
    recalls = list(map(compute_word_recall, (layout.caption for layout in layouts), descriptions))
    return {"words_recalled": estimate_mean(recalls, "the captioner")}


class EditGridRow(NamedTuple):
    """A `source` image labeled with its own caption, and its `edits` with each grid caption.

    `words` are the attention maps of the top-weighted words of the `scored` edit.
    """

    source: Panel
    edits: list[Panel]
    scored: Panel
    words: list[Panel]


def read_edits(sources_directory: Path) -> list[EditGridRow]:
    """Read the edit grid. The scored edits are on its diagonal."""
    path, rows = sources_directory / "edits" / "workings.parquet", []
    for index, (source, *panels) in (read_panels(path) if path.exists() else {}).items():
        edits = [panel for panel in panels if panel.panel_type == "step"]
        rows.append(EditGridRow(source, edits, edits[index], panels[len(edits) :]))
    return rows


class Variation(NamedTuple):
    """A changed input, as its `caption` and `masks`, and the `image` generated from it."""

    description: str
    caption: str
    masks: Image.Image
    image: Image.Image


def read_variations(sources_directory: Path) -> dict[str, list[list[Variation]]]:
    """The rows of the figures `words` and `objects`. Each row starts with the original input."""
    figures = {}
    for path in sorted(sources_directory.glob("variations/*.parquet")):
        figures[path.stem] = [
            [
                Variation(output.label, source.label, source.image, output.image)
                for source, output in zip(panels[::2], panels[1::2], strict=True)
            ]
            for panels in read_panels(path).values()
        ]
    return figures


class DishFigure(NamedTuple):
    """The indices in `recognitions` are those of the `generated` dishes and the `real` images."""

    recognitions: Recognitions
    generated: ImageSet
    real: ImageSet


def read_dish_figure(sources_directory: Path) -> DishFigure | None:
    if not (path := sources_directory / "recognized" / "dishes.json").exists():
        return None
    return DishFigure(
        read_json(path, Recognitions),
        ImageSet(sources_directory / "predicted" / "cook"),
        ImageSet(sources_directory / "real"),
    )


def read_styled_descriptions(sources_directory: Path, sample_count: int) -> list[Description]:
    """Read the first `sample_count` in validation order, or none if the styles branch is off."""
    path = sources_directory / "styled" / "styles.parquet"
    return read_descriptions(path)[:sample_count] if path.exists() else []

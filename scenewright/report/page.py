"""Render the report as one self-contained HTML file."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenewright.data.summary import DatasetSummary
from scenewright.evaluation.scores import Scores
from scenewright.report import curves
from scenewright.report.rendering import redact_paths, render_template
from scenewright.report.sections import (
    CorrectionComparison,
    DishFigure,
    EditGridRow,
    Gallery,
    Variation,
)
from scenewright.report.tables import build_score_tables
from scenewright.storage.descriptions import Description
from scenewright.storage.images import Pixels
from scenewright.storage.provenance import Provenance
from scenewright.storage.shards import Shards
from scenewright.storage.visualization import render_boxes, render_masks
from scenewright.structures.layout import Sample

TEMPLATES = (
    "page.html",
    "components.html",
    "corrections.html",
    "scores.html",
    "variations.html",
    "galleries.html",
    "dishes.html",
    "editing.html",
    "styles.html",
    "losses.html",
)
THUMBNAIL_SIZE = 16
SEARCH_BATCH_SIZE = 256


@dataclass(frozen=True)
class Experiment:
    """`samples` holds the displayed samples of each source, and `totals` its full sample count."""

    params: Mapping[str, Any]
    provenance: Provenance
    dataset: DatasetSummary
    scores: Scores
    losses: Mapping[str, Mapping[str, curves.Points]]
    samples: Mapping[str, Sequence[Sample]]
    totals: Mapping[str, int]
    corrections: CorrectionComparison
    styled_descriptions: Sequence[Description]
    galleries: Mapping[str, Sequence[Gallery]]
    edits: Sequence[EditGridRow]
    variations: Mapping[str, Sequence[Sequence[Variation]]]
    dish_figure: DishFigure | None


def render_report(experiment: Experiment, training_images: Shards | None) -> str:
    """Without `training_images`, the page embeds no image of the dataset, from either split."""
    nearest_images = (
        find_nearest_images(_collect_generated_images(experiment), training_images)
        if training_images
        else {}
    )
    filters: dict[str, Callable[..., Any]] = {
        "boxes_panel": render_boxes,
        "masks_panel": render_masks,
        "nearest_image": lambda image: nearest_images.get(image.tobytes()),
        "score_tables": build_score_tables,
        "format_time": _format_time,
    }
    sections: dict[str, dict[str, Any]] = {}
    for key, value in redact_paths(experiment.provenance.params).items():
        section = re.split(r"[. ]", key)[0]
        sections.setdefault(section, {})[key.removeprefix(f"{section}.")] = value
    trainings = filter(None, starmap(curves.build_training_charts, experiment.losses.items()))
    return render_template(
        TEMPLATES,
        filters,
        **vars(experiment),
        sections=sections,
        shows_dataset=training_images is not None,
        trainings=list(trainings),
        plot=curves,
    )


def _collect_generated_images(experiment: Experiment) -> list[Image.Image]:
    images = [
        *(
            sample.picture
            for name, samples in experiment.samples.items()
            if name != "real"
            for sample in samples
        ),
        *(sample.picture for _, *pair in experiment.corrections.pairs for sample in pair),
        *(
            sample.picture
            for galleries in experiment.galleries.values()
            for gallery in galleries
            for sample in gallery.samples
        ),
    ]
    return [image for image in images if image]


def _format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _normalize_thumbnails(images: Pixels) -> NDArray[np.float32]:
    """(B, S, S, 3) -> (B, D) zero-mean, unit-norm thumbnails: dot products are correlations."""
    thumbnails = [
        np.asarray(Image.fromarray(image).reduce(len(image) // THUMBNAIL_SIZE)) for image in images
    ]
    flattened = np.stack(thumbnails, dtype=np.float32).reshape(len(thumbnails), -1)
    flattened -= flattened.mean(1, keepdims=True)
    normalized: NDArray[np.float32] = flattened / np.linalg.norm(
        flattened, axis=1, keepdims=True
    ).clip(1e-6)
    return normalized


def find_nearest_images(
    images: Iterable[Image.Image], candidates: Shards
) -> dict[bytes, Image.Image]:
    """Map the bytes of each of `images` to the most correlated of `candidates`, flips included.

    This exposes memorization. Pixels are compared because every workspace has them, and no
    generator is trained against this measure.
    """
    unique_images = {image.tobytes(): np.asarray(image) for image in images}
    if not unique_images:
        return {}
    pixels = np.stack(list(unique_images.values()))
    queries = np.stack([_normalize_thumbnails(pixels), _normalize_thumbnails(pixels[:, :, ::-1])])
    correlations = [
        (queries @ _normalize_thumbnails(batch).T).max(0)
        for batch in candidates.iterate_batches(SEARCH_BATCH_SIZE)
    ]
    indices = np.concatenate(correlations, axis=1).argmax(1)
    return dict(zip(unique_images, map(Image.fromarray, candidates[indices]), strict=True))

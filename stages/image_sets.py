"""Write and find the image sets that a stage declares."""

from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from scenewright.core.context import StageContext
from scenewright.storage.image_sets import (
    IMAGES,
    RESAMPLED,
    ImageSet,
    Manifest,
    find_image_sets,
    write_image_set,
)
from scenewright.storage.shards import write_shards
from scenewright.structures.layout import Layout


def write_images(
    context: StageContext,
    manifest: Manifest,
    layouts: Sequence[Layout],
    images: Iterable[Image.Image],
    resampled_images: Iterable[Image.Image],
    file_names: Iterable[str] | None = None,
) -> None:
    """Store one image per layout, all of one size. Unscored samples are also saved as PNG.

    `resampled_images` are those of `build_resampled_inputs`. Only a scored source iterates them.
    """
    names = file_names or (layout.file_name for layout in layouts)
    write_image_set(
        context.get_output_path(IMAGES),
        manifest,
        layouts,
        map(np.asarray, images),
        () if manifest.is_scored else names,
    )
    if manifest.is_scored:
        write_shards(
            context.get_output_path(IMAGES) / RESAMPLED,
            (np.asarray(image)[None] for image in resampled_images),
        )


def find_scored_inputs(context: StageContext) -> list[ImageSet]:
    """The stage's input image sets that were generated for the validation split."""
    paths = (context.root / path for path in context.inputs if path.startswith("data/drawn/"))
    return [
        image_set
        for image_set in find_image_sets(paths)
        if image_set.manifest.is_scored and image_set.images
    ]

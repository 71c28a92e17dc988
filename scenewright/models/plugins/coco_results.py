"""Read layouts from a COCO file, or from a COCO results list and the file that it refers to."""

import math
from collections import Counter
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct
from PIL import Image

from scenewright.core.errors import InputError
from scenewright.storage.text_files import read_text
from scenewright.structures.boxes import clip_box
from scenewright.structures.layout import Box, LayoutObject
from scenewright.structures.rle import (
    CocoRle,
    Segmentation,
    decode_segmentation,
    decompress_run_lengths,
    encode_mask,
)
from scenewright.text.tokenization import normalize_text

MAX_IMAGE_SIZE = 10_000
MAX_OBJECT_COUNT = 100  # Per image, as in COCO's detection task.
# A generator's boxes may cross the canvas's edge. If more than MAX_OVERSHOOT_FRACTION of them do so
# by more than OVERSHOOT_MARGIN of the canvas, they are in another convention.
OVERSHOOT_MARGIN, MAX_OVERSHOOT_FRACTION = 0.1, 0.25

CocoId = int | str
Length = Annotated[int, Meta(gt=0, le=MAX_IMAGE_SIZE)]


class CocoImage(Struct):
    id: CocoId
    width: Length
    height: Length
    file_name: str = ""
    sample_id: CocoId = ""
    caption: str | None = None


class CocoCategory(Struct):
    id: CocoId
    name: str


class CocoResult(Struct):
    image_id: CocoId
    category_id: CocoId
    bbox: Box
    segmentation: Segmentation = None


class CocoFile(Struct):
    """`annotations` are decoded on demand, since a results list doesn't need them."""

    images: list[CocoImage]
    categories: list[CocoCategory]
    annotations: Raw = Raw(b"[]")


class CocoLayout(NamedTuple):
    """One image of the file `path`, and its results with their category names."""

    path: Path
    image: CocoImage
    results: list[tuple[str, CocoResult]]

    def build_objects(self, width: int, height: int) -> tuple[LayoutObject, ...]:
        """The objects in the file's order, with their masks on a `width` x `height` canvas."""
        try:
            return tuple(
                LayoutObject(
                    label,
                    clip_box(self.normalize_box(result.bbox)),
                    self._resize_mask(result.segmentation, width, height),
                )
                for label, result in self.results
            )
        except ValueError as error:
            raise InputError(
                f"{self.path} has an invalid mask for image_id {self.image.id}: {error}."
            ) from error

    def normalize_box(self, bbox: Box) -> Box:
        (x, y, w, h), image = bbox, self.image
        return x / image.width, y / image.height, w / image.width, h / image.height

    def _resize_mask(self, segmentation: Segmentation, width: int, height: int) -> str | None:
        """Return None for an absent or empty mask, which the mask generator then supplies."""
        if isinstance(segmentation, CocoRle):
            if not 0 < min(segmentation.size) <= max(segmentation.size) <= MAX_IMAGE_SIZE:
                raise ValueError(f"its size must lie between 1 and {MAX_IMAGE_SIZE} px")
            if isinstance(segmentation.counts, str):  # pycocotools doesn't validate the string.
                counts = decompress_run_lengths(segmentation.counts)
                segmentation = CocoRle(segmentation.size, counts)
        elif any(abs(value) > MAX_IMAGE_SIZE for ring in segmentation or () for value in ring):
            raise ValueError(f"a polygon's coordinate exceeds {MAX_IMAGE_SIZE} px")
        mask = decode_segmentation(segmentation, self.image.height, self.image.width)
        if mask is None:
            return None
        image = Image.fromarray(mask.astype(np.float32))
        resized = np.asarray(image.resize((width, height), Image.Resampling.BOX)) >= 0.5
        return encode_mask(resized) if resized.any() else None


def read_coco_layouts(path: Path, annotations_path: Path | None = None) -> list[CocoLayout]:
    """`annotations_path` is the COCO file that defines the ids of a results list in `path`.

    A results list gives layouts only for the images that it mentions.
    """
    try:
        text = read_text(path)
        if is_results_list := text.lstrip().startswith("["):
            if annotations_path is None:
                raise InputError(
                    f"{path} is a results list, which doesn't define its image and category ids. "
                    "Give the COCO file that does as `annotations`, such as the exported "
                    "prompts.json."
                )
            document = _read_coco_file(annotations_path)
        else:
            document = _read_coco_file(path)
        results = msgspec.json.decode(
            text if is_results_list else document.annotations, type=list[CocoResult], strict=False
        )
    except msgspec.DecodeError as error:
        raise InputError(f"{path} has an invalid COCO annotation: {error}.") from error

    index_path = annotations_path if is_results_list else path
    labels = {str(category.id): normalize_text(category.name) for category in document.categories}
    layouts = {str(image.id): CocoLayout(path, image, []) for image in document.images}
    for result in results:
        for key, known_ids in (("image_id", layouts), ("category_id", labels)):
            if (value := str(getattr(result, key))) not in known_ids:
                raise InputError(f"{path} has the {key} {value}, which {index_path} doesn't list.")
        layouts[str(result.image_id)].results.append((labels[str(result.category_id)], result))
    selected = [layout for layout in layouts.values() if layout.results or not is_results_list]
    _validate_boxes(path, selected)
    return selected


def _read_coco_file(path: Path) -> CocoFile:
    try:
        document = msgspec.json.decode(read_text(path), type=CocoFile, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} isn't a COCO file: {error}.") from error
    for name, entries in (("images", document.images), ("categories", document.categories)):
        for entry_id, count in Counter(str(entry.id) for entry in entries).most_common(1):
            if count > 1:
                raise InputError(f"{count} {name} in {path} have the id {entry_id}.")
    return document


def _validate_boxes(path: Path, layouts: list[CocoLayout]) -> None:
    """Refuse boxes in another convention, which would be scored without any other error."""
    convention = "A bbox is [left, top, width, height] in pixels of its image's width and height."
    pixel_boxes, far_edges = [], []
    for layout in layouts:
        if len(layout.results) > MAX_OBJECT_COUNT:
            raise InputError(
                f"{path} has {len(layout.results)} objects for image_id {layout.image.id}, and "
                f"the limit is {MAX_OBJECT_COUNT}. Remove those with a low score."
            )
        for _, result in layout.results:
            if not math.isfinite(sum(result.bbox)) or min(result.bbox[2:]) < 0:
                raise InputError(
                    f"{path} has the bbox {list(result.bbox)} for image_id {layout.image.id}. "
                    + convention
                )
            x, y, w, h = layout.normalize_box(result.bbox)
            far_edges.append(max(x + w, y + h))
            if min(layout.image.width, layout.image.height) > 1:
                pixel_boxes.append(result.bbox)
    if pixel_boxes and np.max(pixel_boxes) <= 1 + OVERSHOOT_MARGIN:
        raise InputError(f"No bbox in {path} is larger than a pixel. {convention}")
    overshoot_count = sum(edge > 1 + OVERSHOOT_MARGIN for edge in far_edges)
    if overshoot_count > MAX_OVERSHOOT_FRACTION * len(far_edges):
        raise InputError(
            f"{overshoot_count} of the {len(far_edges)} boxes in {path} extend beyond their "
            f"image. {convention}"
        )

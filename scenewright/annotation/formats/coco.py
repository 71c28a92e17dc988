"""COCO instances, as written by Scenewright, CVAT, Label Studio and Roboflow."""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec

from scenewright.annotation.handoffs import parse_image_name
from scenewright.annotation.results import (
    AnnotationResult,
    Canvas,
    InvalidSample,
    ParsedSample,
    ReviewStatus,
    ShapeAttributes,
    compute_box_vertices,
    recover_from_errors,
)
from scenewright.annotation.tasks import IMAGES_DIRECTORY, ExportBatch, upscale_layout
from scenewright.data.datasets.coco_json import CocoImage, parse_document
from scenewright.data.datasets.geometry import BoxConvention, parse_segmentation
from scenewright.data.datasets.index import AnnotatedObject, ImageRecord
from scenewright.storage.export import build_coco_document
from scenewright.structures.rle import CocoRle, compress_run_lengths


def write_batch(batch: ExportBatch, directory: Path) -> None:
    batch.write_images(directory / IMAGES_DIRECTORY)
    layouts = (upscale_layout(task.layout) for task in batch.tasks)
    document = build_coco_document(layouts, batch.categories)
    for image, task in zip(document["images"], batch.tasks, strict=True):
        image |= {"file_name": batch.get_image_name(task), "notes": task.notes}
    for annotation in document["annotations"]:
        annotation.setdefault("segmentation", [])  # CVAT requires the key.
    (directory / "annotations.json").write_bytes(msgspec.json.encode(document))


def parse_results(content: bytes) -> Iterator[ParsedSample]:
    document = parse_document(content)
    if document.convention != BoxConvention() and any(map(_is_handoff, document.images.values())):
        # Boxes that an annotator moved off the canvas are no evidence of another convention.
        document = parse_document(content, BoxConvention())
    for problem in document.problems:
        yield InvalidSample(problem.category, problem.location)
    images = document.images.values()
    # Some tools drop every RLE mask, which is a JSON object.
    has_rle = any(
        bytes(item.segmentation or b"").startswith(b"{")
        for image in images
        for item in image.record.objects
    )
    for index, image in enumerate(images):
        name = str(image.entry.sample_id or image.record.name)
        for sample in recover_from_errors(name, _parse_image(image, has_rle)):
            is_noted = index or document.convention == BoxConvention()
            if not is_noted and isinstance(sample, AnnotationResult):
                sample.canvas.notes.append(f"read all boxes as {document.convention.describe()}")
            yield sample


def _is_handoff(image: CocoImage) -> bool:
    return bool(image.entry.batch or parse_image_name(image.record.name)[1])


def _parse_image(image: CocoImage, has_rle: bool) -> Iterator[AnnotationResult]:
    entry, record = image.entry, image.record
    canvas = Canvas(*record.size or (0, 0), may_derive_boxes=True, preserves_masks=has_rle)
    status: ReviewStatus = entry.status if entry.status in get_args(ReviewStatus) else "unknown"
    if not record.size:
        status = "skipped"
        canvas.notes.append("skipped, since its width and height are missing")
    if status != "skipped":
        for problem in image.problems:
            canvas.errors.append(problem.location.removeprefix(f"{record.name}: "))
        for index, item in enumerate(record.objects):
            with canvas.record_shape_errors():
                _add_object(canvas, record, item, group_id=str(index))
    yield AnnotationResult(
        record.name,
        canvas,
        status=status,
        sample_id=str(entry.sample_id or ""),
        batch_id=str(entry.batch or ""),
        caption=entry.caption if isinstance(entry.caption, str) else "",
        annotator=str(entry.annotator or ""),
    )


def _add_object(canvas: Canvas, record: ImageRecord, item: AnnotatedObject, group_id: str) -> None:
    """A crowd is an ordinary object, since a layout has no crowds."""
    attributes = ShapeAttributes(item.label, group_id)
    try:
        segmentation = parse_segmentation(item.segmentation, record.get_scale(canvas.size))
    except ValueError as error:
        raise ValueError(f"the mask '{item.label}' is invalid: {error}") from error
    if isinstance(segmentation, CocoRle):
        if segmentation.size != (canvas.height, canvas.width):
            raise ValueError(f"the size of the mask '{item.label}' differs from its image's")
        assert isinstance(segmentation.counts, list)
        canvas.add_mask(attributes, compress_run_lengths(segmentation.counts, *canvas.size))
    elif segmentation:
        rings = (list(zip(ring[::2], ring[1::2], strict=True)) for ring in segmentation)
        canvas.add_polygon(attributes, *rings)
    canvas.add_box(attributes, compute_box_vertices(record.get_pixel_box(item, canvas.size)))

"""labelme and X-AnyLabeling: one JSON file beside each image. A box and its mask share a group."""

import base64
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct
from PIL import Image

from scenewright.annotation.masks import CroppedMask
from scenewright.annotation.results import (
    AnnotationResult,
    Canvas,
    ParsedSample,
    Point,
    ReviewStatus,
    ShapeAttributes,
    compute_ellipse_vertices,
    open_embedded_image,
    recover_from_errors,
)
from scenewright.annotation.tasks import IMAGES_DIRECTORY, AnnotationTask, ExportBatch, encode_png
from scenewright.structures.rle import Mask

LABELME_VERSION = "5.5.0"


class LabelmeShape(Struct):
    label: str
    points: list[Point]
    shape_type: str | None = None
    group_id: int | str | None = None
    description: str | None = ""
    flags: dict[str, Any] | None = {}
    mask: str | None = None


class LabelmeDocument(Struct, kw_only=True):
    version: str | None = LABELME_VERSION
    flags: dict[str, Any] | None = None
    shapes: list[Raw]
    imagePath: str
    imageData: str | None = None
    imageHeight: int | None = None
    imageWidth: int | None = None
    sample_id: str = ""
    caption: str = ""


def write_batch(batch: ExportBatch, directory: Path) -> None:
    batch.write_images(directory / IMAGES_DIRECTORY)
    (directory / "labels.txt").write_text("\n".join(batch.categories) + "\n", encoding="utf-8")
    for task in batch.tasks:
        # Flags are the only image-level text that labelme displays.
        text_flags = [f"Prompt: {task.layout.caption}", *(f"Note: {note}" for note in task.notes)]
        width, height = task.canvas_size
        document = LabelmeDocument(
            flags=dict.fromkeys([*text_flags, "accepted", "skipped"], False),
            shapes=[Raw(msgspec.json.encode(shape)) for shape in _build_shapes(task)],
            imagePath=batch.get_image_name(task),
            imageWidth=width,
            imageHeight=height,
            sample_id=task.layout.id,
            caption=task.layout.caption,
        )
        path = (directory / IMAGES_DIRECTORY / document.imagePath).with_suffix(".json")
        path.write_bytes(msgspec.json.encode(document))


def _build_shapes(task: AnnotationTask) -> Iterator[LabelmeShape]:
    for group_id, (label, words, (x, y, w, h), mask) in enumerate(task.build_preannotations(), 1):
        if mask:  # A click selects the later shape, which should be the box.
            left, top, pixels = mask
            bottom_right = left + pixels.shape[1] - 1, top + pixels.shape[0] - 1
            encoded = base64.b64encode(encode_png(Image.fromarray(pixels))).decode()
            yield LabelmeShape(label, [(left, top), bottom_right], "mask", group_id, mask=encoded)
        yield LabelmeShape(label, [(x, y), (x + w, y + h)], "rectangle", group_id, words)


def parse_results(content: bytes) -> Iterator[ParsedSample]:
    document = msgspec.json.decode(content, type=LabelmeDocument, strict=False)
    return recover_from_errors(document.sample_id or document.imagePath, _parse_document(document))


def _parse_document(document: LabelmeDocument) -> Iterator[AnnotationResult]:
    enabled_flags = {name.lower() for name, value in (document.flags or {}).items() if value}
    status: ReviewStatus = "submitted" if "accepted" in enabled_flags else "unknown"
    if document.imageData and not (document.imageWidth and document.imageHeight):
        canvas = Canvas(*open_embedded_image(document.imageData).size)
    else:
        canvas = Canvas(document.imageWidth or 0, document.imageHeight or 0)
    if "skipped" in enabled_flags:
        status, document.shapes = "skipped", []
    for raw in document.shapes:
        canvas.require_size()
        with canvas.record_shape_errors():
            _add_shape(canvas, msgspec.json.decode(raw, type=LabelmeShape, strict=False))
    yield AnnotationResult(
        document.imagePath, canvas, status, document.sample_id, caption=document.caption
    )


def _add_shape(canvas: Canvas, shape: LabelmeShape) -> None:
    group_id = "" if shape.group_id is None else str(shape.group_id)
    attributes = ShapeAttributes(shape.label, group_id, words=shape.description or "")
    match (shape.shape_type or "polygon").lower(), shape.points:
        case "rectangle" | "rotation" | "oriented_rectangle" | "cuboid", vertices:
            canvas.add_box(attributes, vertices)
        case "polygon" | "quadrilateral", vertices:
            canvas.add_polygon(attributes, vertices)
        case "circle", [center, boundary_point]:
            radius = math.dist(center, boundary_point)
            canvas.add_polygon(attributes, compute_ellipse_vertices(center, (radius, radius)))
        case "mask", [(x1, y1), (x2, y2)] if math.isfinite(x1 + y1 + x2 + y2):
            left, top = round(min(x1, x2)), round(min(y1, y2))
            pixels = _decode_embedded_mask(shape.mask or "")
            canvas.add_cropped_mask(attributes, CroppedMask(left, top, pixels))
        case shape_type, _:
            canvas.ignore_shape(attributes, shape_type)


def _decode_embedded_mask(base64_png: str) -> Mask:
    try:
        return np.asarray(open_embedded_image(base64_png).convert("L")) > 0
    except (OSError, SyntaxError) as error:
        raise ValueError("a mask's PNG is truncated") from error

"""Label Studio's JSON: export tasks with predictions, and import tasks with annotations."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import msgspec
from msgspec import Raw, Struct

from scenewright.annotation.formats.brush import decode_brush, encode_brush
from scenewright.annotation.results import (
    AnnotationResult,
    Canvas,
    InvalidSample,
    ParsedSample,
    Point,
    ReviewStatus,
    ShapeAttributes,
    compute_box_vertices,
    compute_ellipse_vertices,
    open_embedded_image,
    recover_from_errors,
)
from scenewright.annotation.tasks import AnnotationTask, ExportBatch, render_canvas_png, to_data_uri
from scenewright.core.batching import iterate_batches
from scenewright.storage.images import is_image_file
from scenewright.storage.visualization import get_label_hex_color

# A project shows only the predictions that have the version of its first import.
MODEL_VERSION = "scenewright"
TASKS_PER_FILE = 1_000  # Label Studio rejects a large upload.
MASK_ID_SUFFIX = "-mask"
MAX_URL_LENGTH = 4096
IMAGE_KEYS = ("image", "img", "url")
SHAPE_TYPES = frozenset(
    {"rectangle", "polygon", "ellipse", "brush", "magicwand", "bitmask", "keypoint", "vector"}
)


class RegionValue(Struct):
    """Coordinates are percentages of the image size."""

    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radiusX: float | None = None
    radiusY: float | None = None
    rotation: float | None = None
    points: list[Point] | None = None
    rle: list[int] | None = None


class RegionMeta(Struct):
    text: list[str] = []


class Region(Struct):
    """`to_name` names the region's `Image` tag, and `item_index` indexes its image list."""

    type: str
    to_name: str = ""
    item_index: int | None = None
    meta: RegionMeta | None = None
    id: str | int = ""
    parentID: str | None = None
    original_width: float | None = None
    original_height: float | None = None
    value: dict[str, Any] = {}


class Prediction(Struct):
    result: list[Raw] = []


class User(Struct):
    id: int | None = None
    email: str = ""


class Annotation(Struct):
    result: list[Region]
    was_cancelled: bool = False
    completed_by: int | str | User | None = None
    unique_id: str | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    prediction: Prediction | int | None = None


class LabelStudioTask(Struct):
    data: dict[str, Any]
    id: int | str = ""
    annotations: list[Raw] = []
    predictions: list[Prediction | int] = []
    drafts: list[Raw] = []


def write_batch(batch: ExportBatch, directory: Path) -> None:
    _build_labeling_config(batch.categories).write(directory / "config.xml", encoding="utf-8")
    for file_number, tasks in enumerate(iterate_batches(batch.tasks, TASKS_PER_FILE), 1):
        with ThreadPoolExecutor() as pool:
            pngs = list(pool.map(render_canvas_png, tasks))
        documents = [
            _build_task(task, png, batch.id) for task, png in zip(tasks, pngs, strict=True)
        ]
        file_name = "tasks.json" if file_number == 1 else f"tasks-{file_number}.json"
        (directory / file_name).write_bytes(msgspec.json.encode(documents))


def _build_labeling_config(categories: Sequence[str]) -> ElementTree:
    view = Element("View")
    SubElement(view, "Header", value="$prompt")
    SubElement(view, "Text", name="notes", value="$notes")
    SubElement(view, "Image", name="image", value="$image", maxWidth="512px", zoomControl="true")
    for control, name in (("RectangleLabels", "box"), ("BrushLabels", "mask")):
        SubElement(view, "Header", value=name.capitalize(), size="6")
        labels = SubElement(view, control, name=name, toName="image")
        for category in categories:
            SubElement(labels, "Label", value=category, background=get_label_hex_color(category))
    indent(view)
    return ElementTree(view)


def _build_task(task: AnnotationTask, png: bytes, batch_id: str) -> dict[str, Any]:
    width, height = task.canvas_size
    canvas = {"to_name": "image", "original_width": width, "original_height": height}
    regions = []
    for index, (label, words, xywh, mask) in enumerate(task.build_preannotations(), 1):
        coordinates = zip(("x", "y", "width", "height"), xywh, (width, height) * 2, strict=True)
        percentages = {key: 100 * pixels / size for key, pixels, size in coordinates}
        box_id = f"object{index}"
        header = {"id": box_id, "from_name": "box", "type": "rectanglelabels"}
        value = {**percentages, "rotation": 0, "rectanglelabels": [label]}
        meta = {"meta": {"text": [words]}} if words else {}
        regions.append({**header, **canvas, **meta, "value": value})
        if mask:
            header = {"id": box_id + MASK_ID_SUFFIX, "from_name": "mask", "type": "brushlabels"}
            rle = encode_brush(mask, width, height)
            value = {"format": "rle", "rle": rle, "brushlabels": [label]}
            regions.append({**header, "parentID": box_id, **canvas, "value": value})
    data = {
        "image": to_data_uri(png),
        "prompt": task.layout.caption,
        "notes": " ".join(task.notes),
        "sample_id": task.layout.id,
        "batch": batch_id,
    }
    return {"data": data, "predictions": [{"model_version": MODEL_VERSION, "result": regions}]}


def parse_results(content: bytes) -> Iterator[ParsedSample]:
    """Yield one result per annotation and image. A task without any has its prediction's."""
    for task_number, raw in enumerate(msgspec.json.decode(content, type=list[Raw]), 1):
        try:
            task = msgspec.json.decode(raw, type=LabelStudioTask, strict=False)
        except msgspec.DecodeError as error:
            yield InvalidSample(f"number {task_number}", str(error))
            continue
        name = _create_result(task, _list_images(task)[0], Canvas(), "unknown").display_name
        for index, raw_annotation in enumerate(task.annotations):
            yield from recover_from_errors(name, _parse_annotation(task, raw_annotation, index))
        if not task.annotations:
            yield from recover_from_errors(name, _parse_untouched_task(task))


def _parse_annotation(task: LabelStudioTask, raw: Raw, index: int) -> Iterator[AnnotationResult]:
    annotation = msgspec.json.decode(raw, type=Annotation, strict=False)
    status: ReviewStatus = "skipped" if annotation.was_cancelled else "submitted"
    for result in _build_results(task, annotation.result, status, annotation.prediction):
        result.annotator = _format_user(annotation.completed_by)
        result.thread_id = annotation.unique_id or f"{annotation.created_at} {index}"
        result.time = annotation.updated_at or annotation.created_at
        yield result


def _parse_untouched_task(task: LabelStudioTask) -> Iterator[AnnotationResult]:
    regions = _parse_regions(next(iter(task.predictions), None))
    for result in _build_results(task, regions, "untouched"):
        if task.drafts:
            result.canvas.notes.append("it has a draft that was never submitted")
        yield result


def _build_results(
    task: LabelStudioTask,
    regions: Sequence[Region],
    status: ReviewStatus,
    prediction: Prediction | int | None = None,
) -> Iterator[AnnotationResult]:
    """Yield a result for each image that has shapes, or one for the first image if none has."""
    regions_by_target: defaultdict[tuple[str, int | None], list[Region]] = defaultdict(list)
    for region in filter(_is_shape, regions):
        regions_by_target[region.to_name, region.item_index].append(region)
    images = [_find_image(task, *target) for target in regions_by_target]
    if len(set(images)) < len(images):
        raise ValueError("its shapes are on several `Image` tags, whose files can't be told apart")
    groups = zip(images, regions_by_target.values(), strict=True)
    for image, shapes in groups if images else [(_list_images(task)[0], [])]:
        # An empty annotation has no image size, but its prediction does.
        canvas = _create_canvas(shapes or regions)
        if not canvas.width and len(images) <= 1:
            canvas = _create_canvas(_parse_regions(prediction))
        if not canvas.width and shapes and image.startswith("data:"):
            canvas = Canvas(*open_embedded_image(image.partition(",")[2]).size)
        result = _create_result(task, image, canvas, status)
        if status != "skipped":
            _add_regions(result, shapes, regions)
        yield result


def _is_shape(region: Region) -> bool:
    return region.type.removesuffix("labels") in SHAPE_TYPES


def _is_image(value: object) -> bool:
    """Whether `value` is a data URI, or a path or URL with an image suffix before any query."""
    if not isinstance(value, str):
        return False
    parts = re.split("[?&#]", value[:MAX_URL_LENGTH])
    return value.startswith("data:image") or any(is_image_file(Path(part)) for part in parts)


def _list_images(task: LabelStudioTask) -> list[str]:
    """Return the task's image under a conventional key, or else all its images, or [""]."""
    for key in IMAGE_KEYS:
        value = task.data.get(key)
        # `url` may be the address of the page that an image under another key came from.
        if value and isinstance(value, str) and (key != "url" or _is_image(value)):
            return [value]
    lists = (value if isinstance(value, list) else [value] for value in task.data.values())
    images = [value for values in lists for value in values if _is_image(value)]
    return list(dict.fromkeys(images)) or [str(task.data.get("url") or "")]


def _find_image(task: LabelStudioTask, tag_name: str, item_index: int | None) -> str:
    """Return the image of the tag `tag_name`. Exports omit which key of `data` a tag displays."""
    lists = [key for key, value in task.data.items() if isinstance(value, list)]
    keys = lists if item_index is not None and lists else list(task.data)
    if tag_name not in keys:
        keys = [key for key in keys if key in lists or _is_image(task.data[key])]
    name = tag_name.casefold()
    similar_keys = [key for key in keys if name in key.casefold() or key.casefold() in name]
    match [tag_name] if tag_name in keys else similar_keys or keys, item_index:
        case [key], int(index) if key in lists and 0 <= index < len(task.data[key]):
            return str(task.data[key][index])
        case [key], None | 0 if isinstance(task.data[key], str):
            return str(task.data[key])
    images = _list_images(task)
    if len(images) > 1:
        raise ValueError(
            f"it has several images, and none under the key '{tag_name}'. "
            "Name each `Image` tag after the key that it displays"
        )
    return images[0]


def _create_result(
    task: LabelStudioTask, image_name: str, canvas: Canvas, status: ReviewStatus
) -> AnnotationResult:
    def get_text(*keys: str) -> str:
        return next((str(task.data[key]) for key in keys if task.data.get(key) is not None), "")

    sample_id = get_text("sample_id")
    if not image_name or image_name.startswith("data:"):
        image_name = f"{sample_id or f'task-{task.id}'}.png"
    batch_id, caption = get_text("batch"), get_text("prompt", "caption")
    return AnnotationResult(image_name, canvas, status, sample_id, batch_id, caption)


def _parse_regions(prediction: Prediction | int | None) -> list[Region]:
    raw_regions = prediction.result if isinstance(prediction, Prediction) else []
    return [msgspec.json.decode(raw, type=Region, strict=False) for raw in raw_regions]


def _create_canvas(regions: Sequence[Region]) -> Canvas:
    for region in regions:
        if region.original_width and region.original_height:
            return Canvas(round(region.original_width), round(region.original_height))
    return Canvas()


def _format_user(user: int | str | User | None) -> str:
    if isinstance(user, User):
        return user.email or _format_user(user.id)
    return f"user {user}" if str(user).isdigit() else str(user or "")


def _add_regions(
    result: AnnotationResult, shapes: Sequence[Region], regions: Sequence[Region]
) -> None:
    """Add `shapes`, with the labels and texts that all the annotation's `regions` give them."""
    # A separate Labels or TextArea control adds a second region with the shape's id.
    labels_by_id = {region.id: _get_label(region) for region in regions if region.type == "labels"}
    texts_by_id = {}
    for region in regions:
        if region.type == "textarea":
            text = " ".join(msgspec.convert(region.value.get("text", []), list[str]))
            if region.original_width or (region.id and any(s.id == region.id for s in shapes)):
                texts_by_id[region.id] = text
            else:
                result.caption = text
    for shape in shapes:
        result.canvas.require_size()
        words = texts_by_id.get(shape.id) or " ".join(shape.meta.text if shape.meta else ())
        with result.canvas.record_shape_errors():
            label = _get_label(shape) or labels_by_id.get(shape.id, "")
            _add_shape(result.canvas, shape, label, words)


def _get_label(region: Region) -> str:
    return ", ".join(msgspec.convert(region.value.get(region.type, []), list[str]))


def _add_shape(canvas: Canvas, region: Region, label: str, words: str) -> None:
    def scale_to_pixels(x: float | None, y: float | None) -> Point:
        if x is None or y is None:
            raise ValueError(f"the shape '{label}' lacks a coordinate")
        return x * canvas.width / 100, y * canvas.height / 100

    value = msgspec.convert(region.value, RegionValue, strict=False)
    shape_type, degrees = region.type.removesuffix("labels"), value.rotation or 0
    box_id = region.parentID or str(region.id).removesuffix(MASK_ID_SUFFIX)
    mask_attributes = ShapeAttributes(label, box_id, words=words)
    if shape_type == "rectangle":
        corner, size = scale_to_pixels(value.x, value.y), scale_to_pixels(value.width, value.height)
        vertices = compute_box_vertices((*corner, *size), degrees, pivot=corner)
        canvas.add_box(ShapeAttributes(label, str(region.id), words=words), vertices)
    elif shape_type == "polygon":
        canvas.add_polygon(mask_attributes, [scale_to_pixels(x, y) for x, y in value.points or ()])
    elif shape_type == "ellipse":
        radii = scale_to_pixels(value.radiusX, value.radiusY)
        center = scale_to_pixels(value.x, value.y)
        canvas.add_polygon(mask_attributes, compute_ellipse_vertices(center, radii, degrees))
    elif value.rle is not None:
        canvas.add_cropped_mask(mask_attributes, decode_brush(value.rle, *canvas.size))
    else:
        canvas.ignore_shape(mask_attributes, shape_type)

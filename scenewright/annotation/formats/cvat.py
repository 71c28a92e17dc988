"""CVAT for images 1.1. A box and its mask share a group, and a tag holds the prompt."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import msgspec

from scenewright.annotation.masks import CroppedMask
from scenewright.annotation.results import (
    MAX_IMAGE_SIZE,
    AnnotationResult,
    Canvas,
    ParsedSample,
    Point,
    ReviewStatus,
    ShapeAttributes,
    compute_box_vertices,
    compute_ellipse_vertices,
    recover_from_errors,
)
from scenewright.annotation.tasks import IMAGES_DIRECTORY, AnnotationTask, ExportBatch
from scenewright.storage.visualization import get_label_hex_color
from scenewright.structures.rle import compute_run_lengths, expand_run_lengths

TAG_LABEL = "scenewright"
DEFAULT_REVIEW = "to do"
STATUS_BY_REVIEW: dict[str, ReviewStatus] = {
    DEFAULT_REVIEW: "unknown",
    "accepted": "submitted",
    "skipped": "skipped",
}
CUBOID_CORNERS = ("tl1", "bl1", "tr1", "br1", "tl2", "bl2", "tr2", "br2")
# XML 1.0 forbids these characters, even when escaped.
INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_batch(batch: ExportBatch, directory: Path) -> None:
    batch.write_images(directory / IMAGES_DIRECTORY)
    labels = msgspec.json.encode(_build_labels(batch.categories))
    (directory / "labels.json").write_bytes(msgspec.json.format(labels))
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for index, task in enumerate(batch.tasks):
        (width, height), name = task.canvas_size, batch.get_image_name(task)
        image = _append_element(root, "image", id=index, name=name, width=width, height=height)
        _append_tag(image, task)
        _append_shapes(image, task)
    indent(root)
    ElementTree(root).write(directory / "annotations.xml", encoding="utf-8", xml_declaration=True)


def _build_labels(categories: Sequence[str]) -> list[object]:
    """Return the label definitions for the Raw tab of CVAT's task form."""
    inputs = {name: ("text", [""]) for name in ("prompt", "notes", "sample_id")}
    inputs["review"] = "radio", list(STATUS_BY_REVIEW)
    attributes = [
        {
            "name": name,
            "mutable": False,
            "input_type": input_type,
            "default_value": values[0],
            "values": values,
        }
        for name, (input_type, values) in inputs.items()
    ]
    labels = (
        {"name": category, "color": get_label_hex_color(category), "type": "any", "attributes": []}
        for category in categories
    )
    return [
        *labels,
        {"name": TAG_LABEL, "color": "#808080", "type": "tag", "attributes": attributes},
    ]


def _append_tag(image: Element, task: AnnotationTask) -> None:
    tag, layout = _append_element(image, "tag", label=TAG_LABEL), task.layout
    attributes = {
        "prompt": layout.caption,
        "notes": " ".join(task.notes),
        # Without `sample_id`, the image name identifies the sample.
        "sample_id": "" if INVALID_XML_CHARACTERS.search(layout.id) else layout.id,
        "review": DEFAULT_REVIEW,
    }
    for name, text in attributes.items():
        _append_element(tag, "attribute", name=name).text = INVALID_XML_CHARACTERS.sub("", text)


def _append_shapes(image: Element, task: AnnotationTask) -> None:
    for z_order, (label, _, (x, y, w, h), mask) in enumerate(task.build_preannotations()):
        attributes = {"label": label, "occluded": 0, "z_order": z_order, "group_id": z_order + 1}
        xtl, ytl, xbr, ybr = (f"{edge:.2f}" for edge in (x, y, x + w, y + h))
        _append_element(image, "box", **attributes, xtl=xtl, ytl=ytl, xbr=xbr, ybr=ybr)
        if mask:
            height, width = mask.pixels.shape
            rle = ", ".join(map(str, compute_run_lengths(mask.pixels).tolist()))
            crop = {"left": mask.left, "top": mask.top, "width": width, "height": height}
            _append_element(image, "mask", **attributes, rle=rle, **crop)


def _append_element(parent: Element, tag: str, /, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def parse_results(root: Element) -> Iterator[ParsedSample]:
    if root.find("track") is not None:
        raise ValueError("it contains video tracks. Export it as 'CVAT for images 1.1'")
    annotator = root.findtext("meta/*/assignee/username") or ""
    for image in root.iterfind("image"):
        tags = _read_attributes(image, "tag/attribute")
        sample_name = tags.get("sample_id") or image.get("name", "")
        yield from recover_from_errors(sample_name, _parse_image(image, tags, annotator))


def _parse_image(
    image: Element, tags: dict[str, str], annotator: str
) -> Iterator[AnnotationResult]:
    status = STATUS_BY_REVIEW.get(tags.get("review", DEFAULT_REVIEW).lower(), "unknown")
    canvas = Canvas(*map(round, _parse_numbers(image, "width", "height")))
    for element in image if status != "skipped" else ():
        if element.tag != "tag":
            with canvas.record_shape_errors():
                _add_shape(canvas, element)
    caption = tags.get("prompt") or tags.get("caption") or tags.get("text", "")
    image_name, sample_id = image.get("name", ""), tags.get("sample_id", "")
    yield AnnotationResult(
        image_name, canvas, status, sample_id, caption=caption, annotator=annotator
    )


def _read_attributes(element: Element, path: str) -> dict[str, str]:
    return {
        attribute.get("name", "").lower(): (attribute.text or "").strip()
        for attribute in element.iterfind(path)
    }


def _add_shape(canvas: Canvas, element: Element) -> None:
    group_id = element.get("group_id", "0")
    attributes = ShapeAttributes(
        label=element.get("label", ""),
        group_id="" if group_id == "0" else group_id,
        z_order=int(element.get("z_order", 0)),
        words=_read_attributes(element, "attribute").get("words", ""),
    )
    degrees = float(element.get("rotation", 0))
    if element.tag == "box":
        left, top, right, bottom = _parse_numbers(element, "xtl", "ytl", "xbr", "ybr")
        xywh = left, top, right - left, bottom - top
        canvas.add_box(attributes, compute_box_vertices(xywh, degrees))
    elif element.tag == "cuboid":
        corners = (_parse_numbers(element, f"x{name}", f"y{name}") for name in CUBOID_CORNERS)
        canvas.add_box(attributes, [(x, y) for x, y in corners])
    elif element.tag == "polygon":
        canvas.add_polygon(attributes, _parse_points(element.get("points", "")))
    elif element.tag == "ellipse":
        cx, cy, rx, ry = _parse_numbers(element, "cx", "cy", "rx", "ry")
        canvas.add_polygon(attributes, compute_ellipse_vertices((cx, cy), (rx, ry), degrees))
    elif element.tag == "mask":
        left, top = map(round, _parse_numbers(element, "left", "top"))
        width, height = map(round, _parse_numbers(element, "width", "height", limit=MAX_IMAGE_SIZE))
        run_lengths = list(map(int, element.get("rle", "").split(",")))
        pixels = expand_run_lengths(run_lengths, width * height).reshape(height, width)
        canvas.add_cropped_mask(attributes, CroppedMask(left, top, pixels))
    else:
        canvas.ignore_shape(attributes, element.tag)


def _parse_points(text: str) -> list[Point]:
    points = [point.split(",") for point in text.split(";") if point]
    if any(len(point) != 2 for point in points):
        raise ValueError("a polygon's points are not in the form x,y;x,y")
    return [(float(x), float(y)) for x, y in points]


def _parse_numbers(element: Element, *names: str, limit: float = 1e9) -> list[float]:
    numbers = []
    for name in names:
        text = element.get(name, "")
        try:
            numbers.append(float(text))
        except ValueError:
            raise ValueError(f"<{element.tag}> has '{text}' as its {name}, not a number") from None
        if not abs(numbers[-1]) <= limit:
            raise ValueError(f"<{element.tag}> has {text} as its {name}; the limit is {limit:,.0f}")
    return numbers

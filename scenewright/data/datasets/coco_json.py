"""Parse COCO's JSON, for datasets and for annotators' results alike.

It covers the dialects of COCO, LVIS, Roboflow, CVAT and Label Studio. Each image and annotation is
decoded separately, so an invalid one becomes a `Problem` and costs only itself.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Raw, Struct

from scenewright.data.datasets import geometry
from scenewright.data.datasets.index import AnnotatedObject, ImageRecord, discard_empty_segmentation
from scenewright.data.scene import Problem
from scenewright.structures.layout import Box
from scenewright.text.tokenization import normalize_text

CocoId = int | str
Decoded = TypeVar("Decoded")
# Python's json module writes these constants, which aren't JSON. Group 1 matches a whole string.
NON_FINITE_CONSTANT = re.compile(rb'("(?:[^"\\]|\\.)*+")|NaN|-?Infinity')


class ImageEntry(Struct):
    """The fields after `coco_url` are those of Scenewright's own files."""

    id: CocoId
    file_name: str | None = None
    width: Any = None
    height: Any = None
    coco_url: str | None = None
    sample_id: Any = None
    batch: Any = None
    caption: Any = None
    status: Any = None
    annotator: Any = None


class CategoryEntry(Struct):
    id: CocoId
    name: str | int
    supercategory: Any = None


class AnnotationEntry(Struct, gc=False):
    """An object, or a caption if it has a `caption` key and no `category_id`."""

    image_id: CocoId
    category_id: Any = None
    bbox: Any = None
    iscrowd: Any = None
    segmentation: Raw = Raw(b"null")
    attributes: Any = None
    caption: Any = msgspec.UNSET

    def get_attribute(self, name: str) -> Any:
        return self.attributes.get(name) if isinstance(self.attributes, dict) else None


class Sections(Struct):
    annotations: list[Raw] = []
    images: list[Raw] = []
    categories: list[Raw] = []


@dataclass(slots=True)
class CocoImage:
    """`problems` are those of this image's annotations."""

    entry: ImageEntry
    record: ImageRecord
    problems: list[Problem] = field(default_factory=list)


@dataclass
class CocoDocument:
    """`captions` is keyed by image id. `problems` are those of no image in `images`."""

    categories: list[str] = field(default_factory=list)
    images: dict[str, CocoImage] = field(default_factory=dict)
    captions: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    problems: list[Problem] = field(default_factory=list)
    convention: geometry.BoxConvention = field(default_factory=geometry.BoxConvention)
    ignored_crowd_count: int = 0


def parse_document(
    content: bytes, convention: geometry.BoxConvention | None = None
) -> CocoDocument:
    """The `convention` of the boxes is inferred if it is None.

    Raises ValueError or RecursionError if the file as a whole is invalid.
    """
    sections, document = _decode_sections(content), CocoDocument()
    _add_images(document, sections.images)
    annotations = []
    for entry in _decode_entries(sections.annotations, AnnotationEntry, "annotation", document):
        if entry.category_id is None and entry.caption is not msgspec.UNSET:
            _add_caption(document, entry)
        elif str(entry.image_id) in document.images:
            entry.bbox = geometry.parse_box(entry.bbox)
            annotations.append((document.images[str(entry.image_id)], entry))
        else:
            location = f"image_id {entry.image_id} is not in `images`"
            document.problems.append(Problem("annotation of an unlisted image", location))
    labels = _read_labels(document, sections.categories, {_to_id(e) for _, e in annotations})
    document.categories = list(dict.fromkeys(labels.values()))
    document.convention = convention or geometry.infer_box_convention(
        (entry.bbox, image.record.size) for image, entry in annotations if entry.bbox
    )
    # CVAT, which alone writes `occluded`, sets `iscrowd` on every mask. So do other tools, and no
    # dataset consists of crowds alone.
    has_only_crowds = all(_is_true(entry.iscrowd) for _, entry in annotations)
    for image, entry in annotations:
        record, is_crowd = image.record, _is_true(entry.iscrowd)
        if is_crowd and (has_only_crowds or entry.get_attribute("occluded") is not None):
            document.ignored_crowd_count += 1
            is_crowd = False
        record.is_normalized = document.convention.is_normalized
        segmentation = discard_empty_segmentation(entry.segmentation)
        if (label := labels.get(_to_id(entry))) is None:
            location = f"{record.name}: category_id {entry.category_id} is not in `categories`"
            image.problems.append(Problem("unlisted category", location))
        elif xywh := _resolve_box(entry, segmentation, document.convention):
            record.objects.append(AnnotatedObject(label, xywh, is_crowd, segmentation))
        else:
            location = f"{record.name}: the bbox of '{label}' is missing, malformed or non-finite"
            image.problems.append(Problem("box that isn't four numbers", location))
    return document


def _decode_sections(content: bytes) -> Sections:
    try:
        return msgspec.json.decode(content, type=Sections)
    except msgspec.DecodeError:
        if b"NaN" not in content and b"Infinity" not in content:
            raise
    content = NON_FINITE_CONSTANT.sub(lambda match: match[1] or b"null", content)
    return msgspec.json.decode(content, type=Sections)


def _decode_entries(
    entries: list[Raw], entry_type: type[Decoded], name: str, document: CocoDocument
) -> Iterator[Decoded]:
    decoder = msgspec.json.Decoder(entry_type, strict=False)
    for number, entry in enumerate(entries, 1):
        try:
            yield decoder.decode(entry)
        except msgspec.DecodeError as error:
            document.problems.append(Problem(f"invalid {name}", f"{name} {number}: {error}"))


def _add_images(document: CocoDocument, entries: list[Raw]) -> None:
    """Images that share an id are all dropped, since their annotations can't be told apart."""
    ambiguous_ids = set()
    for entry in _decode_entries(entries, ImageEntry, "image", document):
        image_id = str(entry.id)
        # LVIS has only URLs, which end in the image's path within COCO.
        url_path = "/".join(unquote(entry.coco_url or "").split("/")[-2:])
        name = entry.file_name or url_path or f"image {image_id}"
        record = ImageRecord(image_id, name, size=geometry.parse_size(entry.width, entry.height))
        if image_id in document.images:
            document.problems.append(Problem("image id listed twice", f"{name}: id {image_id}"))
            if document.images[image_id].record != record:
                ambiguous_ids.add(image_id)
        document.images[image_id] = CocoImage(entry, record)
    for image_id in ambiguous_ids:
        del document.images[image_id]


def _add_caption(document: CocoDocument, entry: AnnotationEntry) -> None:
    values = entry.caption if isinstance(entry.caption, list) else [entry.caption]
    for value in values:
        if isinstance(value, str) and (text := normalize_text(value)):
            document.captions[str(entry.image_id)].append(text)
        else:
            document.problems.append(Problem("empty caption", f"image {entry.image_id}"))


def _read_labels(document: CocoDocument, entries: list[Raw], used_ids: set[str]) -> dict[str, str]:
    """Map category ids to names, without the unused parent category that Roboflow adds."""
    categories = list(_decode_entries(entries, CategoryEntry, "category", document))
    parent_names = {str(category.supercategory) for category in categories}
    labels: dict[str, str] = {}
    for category in categories:
        category_id, name = str(category.id), normalize_text(str(category.name))
        is_parent = category.supercategory == "none" and name in parent_names
        if not name or (is_parent and category_id not in used_ids):
            continue
        if labels.setdefault(category_id, name) != name:
            raise ValueError(
                f"the category id {category_id} is both '{labels[category_id]}' and '{name}'. "
                "Give each category its own id"
            )
    return labels


def _to_id(entry: AnnotationEntry) -> str:
    return str(entry.category_id).removesuffix(".0")


def _is_true(value: Any) -> bool:
    return str(value).lower() in ("1", "1.0", "true")


def _resolve_box(
    entry: AnnotationEntry, segmentation: bytes | Raw | None, convention: geometry.BoxConvention
) -> Box | None:
    """Return the `bbox`, or else the bounds of the segmentation."""
    try:
        if segmentation and not any(entry.bbox or ()):
            return geometry.compute_segmentation_bounds(geometry.parse_segmentation(segmentation))
        degrees = float(entry.get_attribute("rotation") or 0)
    except (TypeError, ValueError):
        return None
    if not (entry.bbox and math.isfinite(degrees)):
        return None
    xywh = convention.to_xywh(entry.bbox)
    # CVAT states a rotated rectangle before its rotation, but a mask's bounds after it.
    return geometry.compute_rotated_bounds(xywh, degrees) if degrees and not segmentation else xywh

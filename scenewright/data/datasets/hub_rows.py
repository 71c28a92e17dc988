"""Parse the rows of Hugging Face datasets: captions, `objects`, and the names of their classes."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
from PIL import ExifTags, Image
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from scenewright.data.datasets import geometry
from scenewright.data.datasets.class_names import (
    ClassNames,
    get_class_name,
    parse_class_names,
    read_class_file,
)
from scenewright.data.datasets.files import FileIndex
from scenewright.data.datasets.index import (
    AnnotatedObject,
    DatasetIndex,
    ImageRecord,
    Size,
    discard_empty_segmentation,
)
from scenewright.data.scene import Problem
from scenewright.storage.tables import TEXT_COLUMNS
from scenewright.storage.text_files import normalize_lines
from scenewright.text.tokenization import normalize_text

Row = Mapping[str, Any]  # Keyed by lowercase column name.
FILE_COLUMNS = ("file_name", "file name", "filename", "image_file_name", "image", "file")
CAPTION_COLUMNS = (*TEXT_COLUMNS, "captions", "sentences", "sentences_raw")
OBJECT_COLUMNS = ("objects", "annotations")
BOX_KEYS = ("bbox", "bboxes", "boxes", "box")
LABEL_KEYS = (
    *("category_name", "category", "categories", "label", "labels"),
    *("class", "classes", "name", "category_id", "class_id"),
)
QUARTER_TURN_ORIENTATIONS = (5, 6, 7, 8)
STRING_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
# As JSON, Python and NumPy write a list of strings. NumPy omits the commas.
STRING_LIST = re.compile(rf"[\[(]\s*(?:(?:{STRING_LITERAL.pattern})\s*+,?\s*+)*+[\])]")


def get_value(row: Row, keys: Sequence[str]) -> Any:
    """Return the first value of `keys` that is neither null nor empty, or None."""
    return next((row[key] for key in keys if row.get(key) not in (None, "", [])), None)


def parse_captions(value: Any) -> list[str]:
    """Return the captions in a string, a list, or a string that holds a serialized list."""
    if isinstance(value, Mapping):
        value = get_value(value, ("raw", *CAPTION_COLUMNS))
    if isinstance(value, str) and STRING_LIST.fullmatch(value.strip()):
        value = list(map(_parse_literal, STRING_LITERAL.findall(value)))
    items = value if isinstance(value, list) else [value]
    texts = (get_value(i, ("raw", *TEXT_COLUMNS)) if isinstance(i, Mapping) else i for i in items)
    return normalize_lines(text for text in texts if isinstance(text, str))


def has_object_columns(row: Row) -> bool:
    return "objects" in row or any(get_value(item, BOX_KEYS) for item in _list_objects(row))


def add_objects(
    record: ImageRecord, row: Row, class_names: ClassNames, problems: list[Problem]
) -> None:
    """Add the objects of `row`, whose boxes `convert_boxes` then converts to x, y, w, h."""
    for item in _list_objects(row):
        label = _parse_label(value := get_value(item, LABEL_KEYS), class_names)
        if not (box := geometry.parse_box(get_value(item, BOX_KEYS))):
            problems.append(Problem("box that isn't four numbers", record.name))
        elif not label:
            problems.append(Problem("unlisted category", f"{record.name}: category {value}"))
        else:
            segmentation = discard_empty_segmentation(msgspec.json.encode(item.get("segmentation")))
            is_crowd = item.get("iscrowd") == 1
            record.objects.append(AnnotatedObject(label, box, is_crowd, segmentation))


def find_image_size(row: Row, file: Path | BytesIO) -> Size | None:
    """Return the size that `row` lists, or else that of `file` after its EXIF rotation."""
    if size := geometry.parse_size(row.get("width"), row.get("height")):
        return size
    with suppress(OSError, SyntaxError, Image.DecompressionBombError), Image.open(file) as image:
        exif = image.getexif() if "exif" in image.info else Image.Exif()
        is_rotated = exif.get(ExifTags.Base.Orientation) in QUARTER_TURN_ORIENTATIONS
        return (image.height, image.width) if is_rotated else image.size
    return None  # The reader reports the file.


def convert_boxes(index: DatasetIndex) -> None:
    """Hugging Face prescribes no box convention, so it is inferred, and stated in a note."""
    records = [*index.train.records, *index.val.records]
    convention = geometry.infer_box_convention(
        (item.xywh, record.size) for record in records for item in record.objects
    )
    for record in records:
        record.is_normalized = convention.is_normalized
        record.objects = [o._replace(xywh=convention.to_xywh(o.xywh)) for o in record.objects]
    index.train.notes.append(f"The boxes are read as {convention.describe()}.")


def find_class_names(files: FileIndex, features: Any = None) -> ClassNames:
    """Read a ClassLabel from `features` or from the dataset card, or else a file of names."""
    if not (names := _find_class_label(features)) and "README.md" in files.paths:
        card = files.paths["README.md"].read_text("utf-8-sig", "replace")
        with suppress(YAMLError):
            front_matter = card.split("\n---")[0] if card.startswith("---") else ""
            names = _find_class_label(YAML(typ="safe").load(front_matter))
    return names or read_class_file(files)


def _find_class_label(node: Any, is_inside_objects: bool = False) -> ClassNames:
    """Return the `names` of the first ClassLabel within a column of objects."""
    if isinstance(node, list):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping):
        return {}
    if is_inside_objects and (names := parse_class_names(node.get("names"))):
        return names
    is_inside_objects = is_inside_objects or node.get("name") in OBJECT_COLUMNS
    children = sorted(node.items(), key=lambda child: child[0] not in LABEL_KEYS)
    results = (
        _find_class_label(child, is_inside_objects or key in OBJECT_COLUMNS)
        for key, child in children
    )
    return next(filter(None, results), {})


def _list_objects(row: Row) -> Iterator[Row]:
    """Objects are a list of mappings, or a mapping of lists. A CSV cell holds either as text."""
    objects = get_value(row, OBJECT_COLUMNS)
    if isinstance(objects, str):
        objects = _parse_literal(objects)
    if isinstance(objects, Mapping):
        boxes = get_value(objects, BOX_KEYS) or []
        if isinstance(boxes, list) and not (boxes and isinstance(boxes[0], int | float)):
            # A column of another length can't be matched with the boxes.
            columns = {
                key: column
                for key, column in objects.items()
                if isinstance(column, list) and len(column) == len(boxes)
            }
            objects = [
                dict(zip(columns, v, strict=True)) for v in zip(*columns.values(), strict=True)
            ]
    for item in objects if isinstance(objects, list) else filter(None, [objects]):
        yield item if isinstance(item, Mapping) else {}


def _parse_label(value: Any, class_names: ClassNames) -> str | None:
    if isinstance(value, str):
        name = normalize_text(value)
        is_quoted_index = name.isdecimal() and name not in class_names.values()
        return class_names.get(int(name), name) if is_quoted_index else name
    is_index = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return get_class_name(int(value), class_names) if is_index else None


def _parse_literal(text: str) -> Any:
    """Return the value of a JSON or Python literal, or `text` if it is neither."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text

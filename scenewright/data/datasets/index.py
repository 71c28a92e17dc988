"""The annotations of a dataset in a format-independent form, before any image is decoded."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw

from scenewright.data.scene import Problem
from scenewright.structures.layout import Box

Size = tuple[int, int]  # (width, height)
DIGIT = re.compile(rb"\d")


class AnnotatedObject(NamedTuple):
    """`segmentation` is COCO's field as JSON: as floats, LVIS's polygons would take gigabytes."""

    label: str
    xywh: Box
    is_crowd: bool = False
    segmentation: bytes | Raw | None = None


@dataclass(slots=True)
class ImageRecord:
    """One image's annotations. `name` is its file name, as the annotations give it.

    Coordinates are pixels of `size`, or of the file at `path` if `size` is None. If
    `is_normalized`, they are fractions of the image's width and height.
    """

    id: str
    name: str
    path: Path | None = None
    size: Size | None = None
    captions: list[str] = field(default_factory=list)
    objects: list[AnnotatedObject] = field(default_factory=list)
    is_normalized: bool = False

    def get_scale(self, size: Size) -> Size:
        """Return the factors that convert x and y coordinates to pixels of `size`."""
        return size if self.is_normalized else (1, 1)

    def get_pixel_box(self, annotated_object: AnnotatedObject, size: Size) -> Box:
        (x, y, w, h), (x_scale, y_scale) = annotated_object.xywh, self.get_scale(size)
        return x * x_scale, y * y_scale, w * x_scale, h * y_scale


@dataclass
class SplitIndex:
    """`categories` are those that the format declares. `notes` are sentences for the user."""

    records: list[ImageRecord] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_captions(self) -> bool:
        return any(record.captions for record in self.records)

    @property
    def has_objects(self) -> bool:
        return any(record.objects for record in self.records)

    def count_records(self) -> dict[str, int]:
        """Return the counts that `write_split` would, if every record proved usable."""
        objects = [item for record in self.records for item in record.objects]
        return {
            "scenes": len(self.records),
            "photos": sum(record.path is not None for record in self.records),
            "captions": sum(len(record.captions) for record in self.records),
            "objects": len(objects),
            "masks": sum(item.segmentation is not None for item in objects),
        }


@dataclass
class DatasetIndex:
    """`has_generated_split` is whether `val` was taken from the training data by a hash.

    `crops_images` selects a center crop, for images of one subject, instead of a resize.
    """

    train: SplitIndex
    val: SplitIndex
    has_generated_split: bool = False
    crops_images: bool = False

    @property
    def categories(self) -> list[str]:
        """The declared categories in their order, then the others in alphabetical order."""
        splits = self.train, self.val
        declared = [name for split in splits for name in split.categories]
        labels = {
            item.label for split in splits for record in split.records for item in record.objects
        }
        return list(dict.fromkeys(declared + sorted(labels)))


def discard_empty_segmentation(segmentation: bytes | Raw) -> bytes | Raw | None:
    """Return None for `null`, `[]` and any other JSON without a number."""
    return segmentation if DIGIT.search(segmentation) else None


def describe_first_problem(problems: list[Problem]) -> str:
    """Return a sentence to append to an error message, or "" if there are no `problems`."""
    return f" First problem: {', '.join(problems[0])}." if problems else ""

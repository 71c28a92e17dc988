"""Format-independent annotation results: shapes on a canvas, and their grouping into objects."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec
from PIL import Image
from pycocotools import mask as coco_mask

from scenewright.annotation.masks import CroppedMask, compute_mask_bounds
from scenewright.annotation.similarity import match_greedily
from scenewright.structures.boxes import clip_box, compute_box_iou
from scenewright.structures.layout import Box, LayoutObject
from scenewright.text.tokenization import normalize_text

MAX_IMAGE_SIZE = 10_000
MAX_SHAPE_COUNT = 1_000
ELLIPSE_VERTEX_COUNT = 72
# An ungrouped mask joins a maskless box of the same label if their boxes have at least this IoU.
MIN_GROUPING_IOU = 0.3
PARSING_ERRORS = (ValueError, OverflowError, msgspec.DecodeError)

Point = tuple[float, float]
ReviewStatus = Literal["submitted", "skipped", "untouched", "unknown"]
"""`unknown` is for formats that include every image, whether or not it was reviewed."""


class ShapeLimitError(ValueError):
    """An image has too many shapes, which invalidates the image and not only the last shape."""


class ShapeAttributes(NamedTuple):
    """The shapes of one object share a `group_id`. A higher `z_order` is further in front.

    `words` is the shape's free text, which may quote the words of the prompt that it depicts.
    """

    label: str
    group_id: str = ""
    z_order: int = 0
    words: str = ""


class Shape(NamedTuple):
    """A box, or a mask with its bounds. The edge of a mask with `is_polygon` is approximate."""

    attributes: ShapeAttributes
    xywh: Box
    mask_rle: str | None = None
    is_polygon: bool = False


class Canvas:
    """Collects the shapes of one image, given in pixels. `notes` lists clipped and ignored shapes.

    `width` and `height` are 0 if the file omits them. `may_derive_boxes` is true if the tool may
    have computed an object's box from its mask. `preserves_masks` is false if the tool may have
    dropped all masks, so that a missing mask was not necessarily erased. `errors` has a message for
    each invalid shape.
    """

    def __init__(
        self,
        width: int = 0,
        height: int = 0,
        *,
        may_derive_boxes: bool = False,
        preserves_masks: bool = True,
    ) -> None:
        if not (0 <= width <= MAX_IMAGE_SIZE and 0 <= height <= MAX_IMAGE_SIZE):
            raise ValueError(
                f"the image size is {width} x {height}, and the limit is {MAX_IMAGE_SIZE} px"
            )
        self.width, self.height = width, height
        self.may_derive_boxes, self.preserves_masks = may_derive_boxes, preserves_masks
        self.shapes: list[Shape] = []
        self.notes: list[str] = []
        self.errors: list[str] = []

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def require_size(self) -> None:
        if not (self.width and self.height):
            raise ValueError("the image size is missing")

    @contextmanager
    def record_shape_errors(self) -> Iterator[None]:
        """Append a parsing error of the block to `errors`, so that the other shapes are read."""
        try:
            yield
        except ShapeLimitError:
            raise
        except PARSING_ERRORS as error:
            self.errors.append(str(error))

    def add_box(self, attributes: ShapeAttributes, vertices: Sequence[Point]) -> None:
        """Add the axis-aligned bounding box of `vertices`."""
        if xywh := self._compute_bounds(attributes, vertices, "box"):
            self._add_shape(Shape(attributes, xywh))

    def add_polygon(self, attributes: ShapeAttributes, *rings: Sequence[Point]) -> None:
        vertices = [vertex for ring in rings if len(ring) > 2 for vertex in ring]
        if xywh := self._compute_bounds(attributes, vertices, "polygon"):
            clipped_rings = (_clip_polygon(ring, self.width, self.height) for ring in rings)
            polygons = [
                [coordinate for vertex in ring for coordinate in vertex]
                for ring in clipped_rings
                if len(ring) > 2
            ]
            masks = coco_mask.frPyObjects(polygons, self.height, self.width) if polygons else []
            if masks and coco_mask.area(union := coco_mask.merge(masks)):
                self._add_shape(Shape(attributes, xywh, union["counts"].decode(), is_polygon=True))
            else:
                self.ignore_shape(attributes, "polygon without area")

    def add_cropped_mask(self, attributes: ShapeAttributes, mask: CroppedMask) -> None:
        clipped = mask.clip_to_canvas(self.width, self.height)
        if clipped.pixels.size < mask.pixels.size and clipped.pixels.sum() < mask.pixels.sum():
            self.notes.append(f"clipped the mask '{attributes.label}' to the canvas")
        self.add_mask(attributes, clipped.to_rle(self.width, self.height))

    def add_mask(self, attributes: ShapeAttributes, mask_rle: str | None) -> None:
        if mask_rle is None:
            self.ignore_shape(attributes, "empty mask")
        else:
            self._add_shape(Shape(attributes, compute_mask_bounds(mask_rle, *self.size), mask_rle))

    def ignore_shape(self, attributes: ShapeAttributes, reason: str) -> None:
        self.notes.append(f"ignored '{attributes.label}': {reason}")

    def _compute_bounds(
        self, attributes: ShapeAttributes, vertices: Sequence[Point], shape_type: str
    ) -> Box | None:
        """Return the normalized, clipped bounding box of `vertices`, or None if it has no area."""
        self.require_size()
        xs, ys = [x for x, _ in vertices] or [0], [y for _, y in vertices] or [0]
        if not math.isfinite(sum(xs) + sum(ys)):
            raise ValueError(f"the {shape_type} '{attributes.label}' has a non-finite coordinate")
        left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
        x, y = left / self.width, top / self.height
        xywh = clip_box((x, y, right / self.width - x, bottom / self.height - y))
        exceeds_canvas = max(-left, -top, right - self.width, bottom - self.height) > 0.5
        if xywh[2] * xywh[3] <= 0:
            reason = "outside the canvas" if exceeds_canvas else "without area"
            self.ignore_shape(attributes, f"{shape_type} {reason}")
            return None
        if exceeds_canvas:
            self.notes.append(f"clipped the {shape_type} '{attributes.label}' to the canvas")
        return xywh

    def _add_shape(self, shape: Shape) -> None:
        if len(self.shapes) == MAX_SHAPE_COUNT:
            raise ShapeLimitError(f"the number of shapes exceeds the limit of {MAX_SHAPE_COUNT}")
        self.shapes.append(shape)


@dataclass
class AnnotationResult:
    """One annotator's result for one sample. Fields that the format lacks are empty.

    `thread_id` is the same for all revisions of this result.
    """

    image_name: str
    canvas: Canvas
    status: ReviewStatus
    sample_id: str = ""
    batch_id: str = ""
    caption: str = ""
    annotator: str = ""
    thread_id: str = ""
    time: datetime | None = None

    @property
    def display_name(self) -> str:
        return self.sample_id or self.image_name


class InvalidSample(NamedTuple):
    """Takes the position of a result that can't be parsed, so that the next ones still are."""

    display_name: str
    error: str


ParsedSample = AnnotationResult | InvalidSample


def recover_from_errors(
    sample_name: str, results: Iterable[AnnotationResult]
) -> Iterator[ParsedSample]:
    """Yield the lazily parsed `results` of one sample, up to its first parsing error."""
    try:
        yield from results
    except PARSING_ERRORS as error:
        yield InvalidSample(sample_name, str(error))


@contextmanager
def add_sample_to_errors(sample_name: str) -> Iterator[None]:
    """Prefix the message of a parsing error with `sample_name`."""
    try:
        yield
    except PARSING_ERRORS as error:
        raise ValueError(f"sample '{sample_name}': {error}") from error


@dataclass
class ShapeGroup:
    """The shapes of one object: a box, the parts of a mask, or both."""

    box: Shape | None
    mask_parts: list[Shape] = field(default_factory=list)

    @property
    def primary_shape(self) -> Shape:
        return self.box or self.mask_parts[0]

    @property
    def attributes(self) -> ShapeAttributes:
        return self.primary_shape.attributes

    @property
    def words(self) -> str:
        shapes = (self.primary_shape, *self.mask_parts)
        return next(filter(None, (normalize_text(shape.attributes.words) for shape in shapes)), "")

    @property
    def xywh(self) -> Box:
        if self.box:
            return self.box.xywh
        return compute_enclosing_box(*(part.xywh for part in self.mask_parts))

    def to_layout_object(self, width: int, height: int) -> LayoutObject:
        mask_rle = self.mask_parts[0].mask_rle if self.mask_parts else None
        if len(self.mask_parts) > 1:
            masks = [{"size": [height, width], "counts": part.mask_rle} for part in self.mask_parts]
            mask_rle = coco_mask.merge(masks)["counts"].decode()
        return LayoutObject(self.attributes.label, self.xywh, mask_rle)


def group_shapes(canvas: Canvas, is_revision: bool = False) -> list[ShapeGroup]:
    """Return the objects from back to front. Most tools store a box and its mask separately.

    Every box is an object. A mask joins a box of its label: one with its `group_id`, or else an
    overlapping one. Annotators also group different objects, such as a shelf and a vase. But in a
    revision of our export, a group's box and mask are one object even if only one was relabeled.
    """
    boxes = [ShapeGroup(shape) for shape in canvas.shapes if not shape.mask_rle]
    boxes_by_group_id: defaultdict[str, list[ShapeGroup]] = defaultdict(list)
    for box in boxes:
        boxes_by_group_id[box.attributes.group_id].append(box)
    mask_keys = {_get_group_key(shape.attributes) for shape in canvas.shapes if shape.mask_rle}

    def find_owner(mask: Shape) -> ShapeGroup | None:
        key = _get_group_key(mask.attributes)
        group = boxes_by_group_id[mask.attributes.group_id] if mask.attributes.group_id else []
        candidates = [box for box in group if _get_group_key(box.attributes) == key]
        if is_revision and not candidates:
            candidates = [box for box in group if _get_group_key(box.attributes) not in mask_keys]
        if len(candidates) > 1:  # Copying an object copies its group id.
            return max(candidates, key=lambda box: float(compute_box_iou(box.xywh, mask.xywh)))
        return next(iter(candidates), None)

    unassigned_masks: dict[object, ShapeGroup] = {}
    for index, shape in enumerate(canvas.shapes):
        if shape.mask_rle:
            key = _get_group_key(shape.attributes) if shape.attributes.group_id else index
            owner = find_owner(shape) or unassigned_masks.setdefault(key, ShapeGroup(None))
            owner.mask_parts.append(shape)

    masks = list(unassigned_masks.values())
    matches = match_greedily(
        (iou, mask_index, box_index)
        for mask_index, mask in enumerate(masks)
        for box_index, box in enumerate(boxes)
        if not box.mask_parts
        and box.attributes.label == mask.attributes.label
        and (iou := compute_box_iou(box.xywh, mask.xywh)) >= MIN_GROUPING_IOU
    )
    for mask_index, box_index in matches.items():
        boxes[box_index].mask_parts = masks[mask_index].mask_parts
    groups = boxes + [mask for index, mask in enumerate(masks) if index not in matches]
    indices = {id(shape): index for index, shape in enumerate(canvas.shapes)}
    return sorted(
        groups, key=lambda group: (group.attributes.z_order, indices[id(group.primary_shape)])
    )


def _get_group_key(attributes: ShapeAttributes) -> tuple[str, str]:
    return attributes.group_id, attributes.label.strip().casefold()


def open_embedded_image(base64_data: str) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(base64.b64decode(base64_data)), formats=("PNG", "JPEG"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError("an embedded image or mask cannot be decoded") from error
    if max(image.size) > MAX_IMAGE_SIZE:
        raise ValueError(f"an embedded image or mask exceeds the limit of {MAX_IMAGE_SIZE} px")
    return image


def compute_enclosing_box(*boxes: Box) -> Box:
    left, top = min(box[0] for box in boxes), min(box[1] for box in boxes)
    right, bottom = max(x + w for x, _, w, _ in boxes), max(y + h for _, y, _, h in boxes)
    return left, top, right - left, bottom - top


def compute_box_vertices(xywh: Box, degrees: float = 0, pivot: Point | None = None) -> list[Point]:
    """Return the corners of `xywh`, rotated clockwise by `degrees` about `pivot` or the center."""
    x, y, w, h = xywh
    vertices = [(x, y), (x + w, y), (x + w, y + h), (x, y + h)]
    if not degrees:
        return vertices
    return _rotate_points(vertices, degrees, pivot or (x + w / 2, y + h / 2))


def compute_ellipse_vertices(center: Point, radii: Point, degrees: float = 0) -> list[Point]:
    angles = (math.tau * step / ELLIPSE_VERTEX_COUNT for step in range(ELLIPSE_VERTEX_COUNT))
    vertices = [
        (center[0] + radii[0] * math.cos(angle), center[1] + radii[1] * math.sin(angle))
        for angle in angles
    ]
    return _rotate_points(vertices, degrees, center)


def _rotate_points(points: Sequence[Point], degrees: float, pivot: Point) -> list[Point]:
    rotation = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    rotated = ((complex(*point) - complex(*pivot)) * rotation + complex(*pivot) for point in points)
    return [(point.real, point.imag) for point in rotated]


def _clip_polygon(ring: Sequence[Point], width: int, height: int) -> Sequence[Point]:
    """Sutherland-Hodgman clipping. pycocotools would rasterize edges far outside the canvas."""
    for axis, sign, limit in ((0, 1, 0), (1, 1, 0), (0, -1, width), (1, -1, height)):
        clipped: list[Point] = []
        for start, end in zip([*ring[-1:], *ring], ring, strict=False):
            start_distance, end_distance = sign * (start[axis] - limit), sign * (end[axis] - limit)
            if start_distance * end_distance < 0:
                fraction = start_distance / (start_distance - end_distance)
                x, y = (a + fraction * (b - a) for a, b in zip(start, end, strict=True))
                clipped.append((x, limit) if axis else (limit, y))
            if end_distance >= 0:
                clipped.append(end)
        ring = clipped
    return ring

"""Parse boxes and segmentations, and infer the convention of a file's boxes."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw
from pycocotools import mask as coco_mask

from scenewright.data.datasets.index import Size
from scenewright.structures.layout import Box
from scenewright.structures.rle import (
    CocoRle,
    Segmentation,
    compress_run_lengths,
    decompress_run_lengths,
    to_coco_rle,
)

MAX_IMAGE_PIXELS = 2**27
MAX_NORMALIZED_COORDINATE = 1.5  # Normalized shapes may overrun their image too.
OVERRUN_TOLERANCE = 0.02  # As a fraction of the image's width or height.
# Another convention replaces x, y, width, height only if that many boxes overrun their images...
MIN_OVERRUN_COUNT, MIN_OVERRUN_FRACTION = 2, 0.25
MIN_FITTING_FRACTION = 0.98  # ...and that many fit under the other one.
MIN_CENTER_BOX_COUNT = 20  # A few boxes in pixels may fit as centers by chance.

BoxFormat = Literal["x, y, width, height", "x1, y1, x2, y2", "center x, center y, width, height"]


class BoxConvention(NamedTuple):
    box_format: BoxFormat = "x, y, width, height"
    is_normalized: bool = False

    def to_xywh(self, box: Box) -> Box:
        a, b, c, d = box
        match self.box_format:
            case "x1, y1, x2, y2":
                return a, b, c - a, d - b
            case "center x, center y, width, height":
                return a - c / 2, b - d / 2, c, d
        return box

    def describe(self) -> str:
        return f"{self.box_format} in {'fractions' if self.is_normalized else 'pixels'}"


def infer_box_convention(boxes: Iterable[tuple[Box, Size | None]]) -> BoxConvention:
    """Return COCO's convention, unless `boxes` contradict it and fit their images under another."""
    unknown_size = math.nan, math.nan
    rows = np.fromiter(((*box, *(size or unknown_size)) for box, size in boxes), (float, 6))
    values, sizes = rows[:, :4], rows[:, 4:]
    is_fractional = (np.abs(values) <= MAX_NORMALIZED_COORDINATE).all(1)
    is_normalized = bool((values % 1).any() and is_fractional.mean() >= MIN_FITTING_FRACTION)
    if not is_normalized:
        values = (values / np.tile(sizes, 2))[~np.isnan(sizes[:, 0])]

    def count_fitting(convention: BoxConvention) -> int:
        x, y, w, h = convention.to_xywh(tuple(values.T))
        overrun = np.max([-x, -y, x + w - 1, y + h - 1], 0)
        return int(((overrun <= OVERRUN_TOLERANCE) & (w >= 0) & (h >= 0)).sum())

    default = BoxConvention(is_normalized=is_normalized)
    overrun_count = len(values) - count_fitting(default)
    if overrun_count < max(MIN_OVERRUN_COUNT, MIN_OVERRUN_FRACTION * len(values)):
        return default
    alternatives = [BoxConvention("x1, y1, x2, y2", is_normalized)]
    if is_normalized or len(values) >= MIN_CENTER_BOX_COUNT:
        alternatives.append(BoxConvention("center x, center y, width, height", is_normalized))
    min_count = MIN_FITTING_FRACTION * len(values)
    return next((item for item in alternatives if count_fitting(item) >= min_count), default)


def parse_box(value: Any) -> Box | None:
    """Return `value` as four finite numbers, or None if it is anything else."""
    try:
        box: Box = msgspec.convert(value, Box, strict=False)
    except msgspec.ValidationError:
        return None
    return box if math.isfinite(sum(box)) else None


def parse_size(width: Any, height: Any) -> Size | None:
    """Return None unless both are positive numbers, or strings of them."""
    with suppress(TypeError, ValueError, OverflowError):
        if min(size := (round(float(width)), round(float(height)))) > 0:
            return size
    return None


def compute_rotated_bounds(xywh: Box, degrees: float) -> Box:
    """Return the bounding box of `xywh` rotated about its center."""
    x, y, w, h = xywh
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = w * cos + h * sin, w * sin + h * cos
    return x + (w - width) / 2, y + (h - height) / 2, width, height


def parse_segmentation(content: bytes | Raw | None, scale: Size = (1, 1)) -> Segmentation:
    """Return a list of polygons, or an uncompressed RLE. Raise ValueError if it is neither.

    A polygon may be a flat list or a list of points, and a single one needs no enclosing list.
    Normalized polygons are multiplied by `scale`.
    """
    try:
        value = msgspec.json.decode(content or b"null")
        if isinstance(value, dict):
            return _parse_rle(msgspec.convert(value, CocoRle, strict=False))
        if not value:
            return None
        is_one_polygon = not isinstance(value[0], list) or all(
            len(part) == 2 and not isinstance(part[0], list) for part in value
        )
        polygons = [
            np.array(part, float).ravel() for part in ([value] if is_one_polygon else value)
        ]
    except (msgspec.DecodeError, TypeError, RecursionError) as error:
        raise ValueError("it is neither polygons nor an RLE") from error
    vertices = [polygon[: len(polygon) // 2 * 2].reshape(-1, 2) for polygon in polygons]
    if not all(np.isfinite(points).all() for points in vertices):
        raise ValueError("it has a non-finite coordinate")
    if all(points.max(initial=0) <= MAX_NORMALIZED_COORDINATE for points in vertices):
        vertices = [points * scale for points in vertices]
    return [points.ravel().tolist() for points in vertices if len(points) > 2] or None


def compute_segmentation_bounds(segmentation: Segmentation) -> Box | None:
    """Return the bounding box of a result of `parse_segmentation`, or None if it is empty."""
    if isinstance(segmentation, CocoRle):
        (height, width), counts = segmentation.size, segmentation.counts
        assert not isinstance(counts, str)
        rle = compress_run_lengths(counts, width, height)
        return (
            parse_box(coco_mask.toBbox(to_coco_rle(rle, height, width)).tolist()) if rle else None
        )
    if not segmentation:
        return None
    xs, ys = ([value for ring in segmentation for value in ring[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def _parse_rle(rle: CocoRle) -> CocoRle:
    """pycocotools allocates `size` pixels, and validates neither that nor the run lengths."""
    height, width = rle.size
    if min(height, width) <= 0 or height * width > MAX_IMAGE_PIXELS:
        raise ValueError(f"its size is {width} x {height}")
    counts = decompress_run_lengths(rle.counts) if isinstance(rle.counts, str) else rle.counts
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError("its runs don't add up to its size")
    return CocoRle(rle.size, counts)

"""How far two boxes are from satisfying a relation.

Boxes are (..., 4) arrays of left, top, width and height, in fractions of the canvas. A violation
is non-negative, and zero if its relation holds. Each function takes the subject's boxes `a` and
the object's boxes `b`, and broadcasts them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from scenewright.models.box_generator.parser.schema import RelationType
from scenewright.structures.boxes import (
    FloatArray,
    compute_box_area,
    compute_box_center,
    compute_intersection_area,
    compute_intersection_size,
)

DIRECTION_MARGIN = 0.03  # By which the offset along a direction must exceed the one across it.
MAX_NEAR_GAP = 0.15
MIN_TOUCHING_OVERLAP = 0.01
# Fractions of a box's area that lie within the other box.
MIN_INSIDE_COVERAGE, MIN_IN_COVERAGE, MAX_SEPARATE_COVERAGE = 0.8, 0.4, 0.5
RATIO_TOLERANCE = 0.15  # On the logarithm of a stated ratio of sizes.
# The axis and the sign of the offset from the object to the subject. y increases downward.
DIRECTIONS: dict[RelationType, tuple[int, int]] = {
    "left": (0, -1),
    "right": (0, 1),
    "above": (1, -1),
    "below": (1, 1),
}
# What each size relation compares, and the smallest ratio that is visibly above 1.
SIZE_MEASURES: dict[RelationType, tuple[Callable[[FloatArray], FloatArray], float]] = {
    "larger": (compute_box_area, 1.5),
    "taller": (lambda xywh: xywh[..., 3], 1.2),
    "wider": (lambda xywh: xywh[..., 2], 1.2),
    "longer": (lambda xywh: xywh[..., 2:].max(-1), 1.2),
}


def clip_negative(values: FloatArray) -> FloatArray:
    return np.maximum(values, 0)


def compute_sector_violation(direction: RelationType, a: FloatArray, b: FloatArray) -> FloatArray:
    """Require the center of `a` in the 90-degree sector of `direction` from the center of `b`."""
    (axis, sign), offset = DIRECTIONS[direction], compute_box_center(a) - compute_box_center(b)
    cross_offset = np.abs(offset[..., 1 - axis])
    return clip_negative(cross_offset + DIRECTION_MARGIN - sign * offset[..., axis])


def compute_separation_violation(a: FloatArray, b: FloatArray) -> FloatArray:
    """Limit the smaller box's coverage: a cup within a laptop's box is not to its right."""
    return clip_negative(_compute_smaller_coverage(a, b) - MAX_SEPARATE_COVERAGE) / 4


def compute_size_violation(
    dimension: RelationType, ratio: float, a: FloatArray, b: FloatArray
) -> FloatArray:
    """Require `a` to measure `ratio` times `b`, or visibly more than `b` if `ratio` is 0."""
    measure, min_ratio = SIZE_MEASURES[dimension]
    log_ratio = np.log(measure(a) / measure(b))
    if ratio:
        return clip_negative(np.abs(log_ratio - np.log(ratio)) - RATIO_TOLERANCE) / 4
    return clip_negative(np.log(min_ratio) - log_ratio) / 4


def _compute_smaller_coverage(a: FloatArray, b: FloatArray) -> FloatArray:
    min_area = np.minimum(compute_box_area(a), compute_box_area(b))
    return compute_intersection_area(a, b) / min_area


def _compute_excess_gap(a: FloatArray, b: FloatArray, max_gap: float) -> FloatArray:
    return np.asarray(clip_negative(-compute_intersection_size(a, b) - max_gap).sum(-1))


def _compute_direction_violation(
    direction: RelationType, a: FloatArray, b: FloatArray
) -> FloatArray:
    return compute_sector_violation(direction, a, b) + compute_separation_violation(a, b)


def _compute_coverage_violation(a: FloatArray, b: FloatArray) -> FloatArray:
    """Require `MIN_INSIDE_COVERAGE` of the area of `a` to lie within `b`."""
    coverage = compute_intersection_area(a, b) / compute_box_area(a)
    return clip_negative(MIN_INSIDE_COVERAGE - coverage) / 4


def _compute_depth_violation(a: FloatArray, b: FloatArray) -> FloatArray:
    """Require `a` to have the lower bottom edge, which means that it is nearer to the camera."""
    return clip_negative(b[..., 1] + b[..., 3] + DIRECTION_MARGIN - a[..., 1] - a[..., 3])


PAIR_VIOLATIONS: dict[RelationType, Callable[[FloatArray, FloatArray], FloatArray]] = {
    **{direction: partial(_compute_direction_violation, direction) for direction in DIRECTIONS},
    "on": lambda a, b: compute_sector_violation("above", a, b) + _compute_excess_gap(a, b, 0),
    "under": lambda a, b: (
        compute_sector_violation("below", a, b)
        + clip_negative(-compute_intersection_size(a, b)[..., 0])
    ),
    "beside": lambda a, b: (
        np.minimum(compute_sector_violation("left", a, b), compute_sector_violation("right", a, b))
        + _compute_excess_gap(a, b, MAX_NEAR_GAP)
        + compute_separation_violation(a, b)
    ),
    "near": lambda a, b: _compute_excess_gap(a, b, MAX_NEAR_GAP),
    "far": lambda a, b: clip_negative(
        MAX_NEAR_GAP + DIRECTION_MARGIN + compute_intersection_size(a, b).min(-1)
    ),
    "touching": lambda a, b: _compute_excess_gap(a, b, -MIN_TOUCHING_OVERLAP),
    "holding": lambda a, b: _compute_excess_gap(a, b, -MIN_TOUCHING_OVERLAP),
    "in": lambda a, b: (
        clip_negative(MIN_IN_COVERAGE - _compute_smaller_coverage(a, b)) / 4
        + _compute_excess_gap(a, b, 0)
    ),
    "inside": lambda a, b: _compute_coverage_violation(a, b) + _compute_excess_gap(a, b, 0),
    "nearer": _compute_depth_violation,
    "in front": lambda a, b: (
        _compute_depth_violation(a, b) + _compute_excess_gap(a, b, MAX_NEAR_GAP)
    ),
    "behind": lambda a, b: _compute_depth_violation(b, a) + _compute_excess_gap(a, b, MAX_NEAR_GAP),
}

"""A local search for the layouts that sampling misses, such as a cup larger than a bus."""

import numpy as np

from scenewright.models.box_generator.config import MIN_BOX_SIZE
from scenewright.models.box_generator.constraints import LayoutConstraints
from scenewright.structures.boxes import FloatArray, compute_box_center

MAX_STEPS, PROPOSALS_PER_STEP = 200, 64
MAX_STALLED_STEPS = 8  # After these, the search leaves its local minimum.
MIN_RELATIVE_IMPROVEMENT = 0.02
DISPLACEMENT_WEIGHT = 0.05  # Among proposals with equal violations, prefers the smallest change.
MAX_SHIFT, MAX_LOG_SCALE = 0.3, 0.6
ESCAPE_SCALE, ESCAPE_SHIFT = 0.8, 0.15
MIN_REPAIRED_SIZE = 0.06  # The search shrinks no width or height below this.


def repair_boxes(
    boxes: FloatArray, constraints: LayoutConstraints, rng: np.random.Generator
) -> FloatArray:
    """Return the boxes (N, 4) with the least violation that an iterated greedy search finds."""
    violation = constraints.compute_violations(boxes[None]).sum()
    best_boxes, best_violation, stalled_steps = boxes, violation, 0
    for _ in range(MAX_STEPS):
        if best_violation == 0:
            break
        if stalled_steps == MAX_STALLED_STEPS:
            shifts = rng.normal(0, ESCAPE_SHIFT, (len(boxes), 2))
            boxes, violation = _transform_boxes(best_boxes, shifts, np.array(ESCAPE_SCALE)), np.inf
        proposals = _propose_boxes(boxes, rng)
        violations = constraints.compute_violations(proposals).sum(1)
        displacements = np.abs(proposals - boxes).sum((1, 2))
        weight = DISPLACEMENT_WEIGHT * min(1, 10 * violation)
        index = np.argmin(violations + weight * displacements - (violations == 0))
        has_progressed = violations[index] < (1 - MIN_RELATIVE_IMPROVEMENT) * violation
        stalled_steps = 0 if has_progressed else stalled_steps + 1
        if violations[index] < violation:
            boxes, violation = proposals[index], violations[index]
        if violation < best_violation:
            best_boxes, best_violation = boxes, violation
    return best_boxes


def _propose_boxes(boxes: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return (PROPOSALS_PER_STEP, N, 4), each with a few of `boxes` shifted and rescaled."""
    shape = (PROPOSALS_PER_STEP, len(boxes), 1)
    priorities = rng.random(shape)
    selected_mask = priorities <= priorities.min(1, keepdims=True) * 1.5
    shift_sizes, scale_sizes = rng.random((2, PROPOSALS_PER_STEP, 1, 1)) ** 2 * selected_mask
    shifts = MAX_SHIFT * shift_sizes * rng.normal(size=(*shape[:2], 2))
    scales = np.exp(MAX_LOG_SCALE * scale_sizes * rng.normal(size=shape))
    return _transform_boxes(boxes, shifts, scales)


def _transform_boxes(boxes: FloatArray, shifts: FloatArray, scales: FloatArray) -> FloatArray:
    min_extents = boxes[:, 2:].clip(MIN_BOX_SIZE, MIN_REPAIRED_SIZE)
    extents = (boxes[:, 2:] * scales).clip(min_extents, 1)
    corners = compute_box_center(boxes) + shifts - extents / 2
    return np.concatenate([corners.clip(0, 1 - extents), extents], -1)

"""The constraints on the boxes of one layout, whose objects come in groups.

Boxes and violations are as in `geometry`. Axes: P candidate layouts, N boxes, L categories, and S
and O the boxes of a relation's subject and objects.
"""

import numpy as np

from scenewright.models.box_generator.geometry import (
    DIRECTION_MARGIN,
    DIRECTIONS,
    PAIR_VIOLATIONS,
    clip_negative,
    compute_sector_violation,
    compute_separation_violation,
    compute_size_violation,
)
from scenewright.models.box_generator.parser.schema import SIZE_TYPES, Relation, RelationType
from scenewright.models.box_generator.planning import LayoutPlan
from scenewright.structures.boxes import (
    FloatArray,
    compute_box_area,
    compute_box_center,
    compute_box_iou,
)

CENTER_REGION_SIZE = 1 / 3
# With more pairs of boxes than this, a direction holds between each box and the other group's mean.
MAX_EXACT_PAIRS = 6
IMPLIED_DIRECTIONS: dict[RelationType, RelationType] = {"on": "above", "under": "below"}


class LayoutConstraints:
    """Scores candidate layouts (P, N, 4), whose boxes are in the order of the plan's groups.

    `arguments` has the box indices of each relation's subject and objects. `median_sizes` (L)
    separate the large boxes of a category from the small ones.
    """

    def __init__(self, plan: LayoutPlan, max_overlap: float, median_sizes: FloatArray) -> None:
        groups = plan.groups
        self.group_indices = np.repeat(np.arange(len(groups)), [group.size for group in groups])
        self.labels = np.array([group.label for group in groups], np.int64)[self.group_indices]
        self.relations = [
            relation
            for relation in plan.relations
            if all(groups[index].size for index in (relation.subject, *relation.objects))
        ]
        self.arguments = [
            (self._list_boxes((relation.subject,)), self._list_boxes(relation.objects))
            for relation in self.relations
        ]
        self._same_label_pairs = np.triu(self.labels[:, None] == self.labels, 1).nonzero()
        self._max_overlap, self._median_sizes = max_overlap, median_sizes

    def compute_violations(self, boxes: FloatArray) -> FloatArray:
        """Return (P, relations + 1): each relation's violation, then the excess same-label IoU."""
        violations = np.zeros((len(boxes), len(self.relations) + 1))
        for index, (subjects, objects) in enumerate(self.arguments):
            violations[:, index] = _compute_violation(
                self.relations[index],
                boxes[:, subjects],
                boxes[:, objects],
                self._median_sizes[self.labels[subjects[0]]],
            )
        first, second = self._same_label_pairs
        if len(first):
            iou = compute_box_iou(boxes[:, first], boxes[:, second])
            violations[:, -1] = clip_negative(iou - self._max_overlap).sum(1) / 2
        return violations

    def describe_violations(self, boxes: FloatArray) -> list[str]:
        """Return a message for each constraint that `boxes` (N, 4) violate."""
        messages = [f'The layout doesn\'t show "{relation.text}".' for relation in self.relations]
        messages.append("Some things of one kind lie on top of each other.")
        violated_indices = np.flatnonzero(self.compute_violations(boxes[None])[0] > 0)
        return list(dict.fromkeys(messages[index] for index in violated_indices))

    def _list_boxes(self, group_indices: tuple[int, ...]) -> list[int]:
        return [box for box, group in enumerate(self.group_indices) if group in group_indices]


def compute_pairwise_iou(xywh: FloatArray) -> FloatArray:
    """Map `xywh` (..., N, 4) to the IoU of each pair (..., N, N), with a zero diagonal."""
    iou = compute_box_iou(xywh[..., :, None, :], xywh[..., None, :, :])
    return iou * (1 - np.eye(xywh.shape[-2]))


def _compute_violation(
    relation: Relation, subjects: FloatArray, objects: FloatArray, median_size: float
) -> FloatArray:
    """Map `subjects` (P, S, 4) and `objects` (P, O, 4) to violations (P)."""
    relation_type = relation.type
    is_chain = relation.subject in relation.objects
    if relation_type in SIZE_TYPES:
        pairs = subjects[:, :, None], objects[:, None]
        return np.asarray(
            compute_size_violation(relation_type, relation.ratio, *pairs).mean((1, 2))
        )
    if relation_type in {"large", "small"}:
        # The boxes of a group share the canvas, so their total area counts.
        areas = compute_box_area(subjects)
        if relation_type == "large":
            return clip_negative(median_size - areas.sum(1) ** 0.5)
        return clip_negative(areas.max(1) ** 0.5 - median_size)
    if not relation.objects:
        violation = _compute_region_violation(relation_type, subjects)
    elif is_chain:
        violation = _compute_chain_violation(relation_type, subjects)
    elif relation_type in {"between", "surrounded"} and objects.shape[1] > 1:
        violation = _compute_between_violation(relation_type, subjects, objects)
    elif relation_type in {"between", "surrounded"}:  # The other object has no category.
        violation = _compute_group_violation("beside", subjects, objects)
    elif relation.negated:
        return _compute_negated_violation(relation_type, subjects[:, :, None], objects[:, None])
    else:
        violation = _compute_group_violation(relation_type, subjects, objects)
    return clip_negative(DIRECTION_MARGIN - violation) if relation.negated else violation


def _compute_negated_violation(
    relation_type: RelationType, a: FloatArray, b: FloatArray
) -> FloatArray:
    """Require every pair to miss the relation clearly: "not under" is outside the sector below."""
    direction = IMPLIED_DIRECTIONS.get(relation_type, relation_type)
    if direction in DIRECTIONS:
        distance = compute_sector_violation(direction, a, b) - DIRECTION_MARGIN
    else:
        distance = PAIR_VIOLATIONS[relation_type](a, b)
    return np.asarray(clip_negative(DIRECTION_MARGIN - distance).mean((1, 2)))


def _compute_group_violation(
    relation_type: RelationType, subjects: FloatArray, objects: FloatArray
) -> FloatArray:
    """Map `subjects` (P, S, 4) and `objects` (P, O, 4) to violations (P).

    A direction must hold between all boxes. "on", "under" and "inside" need a matching object for
    each subject, and the remaining types a match for each box of the smaller group.
    """
    pairs = subjects[:, :, None], objects[:, None]
    if relation_type in DIRECTIONS and subjects.shape[1] * objects.shape[1] > MAX_EXACT_PAIRS:
        mean_subject, mean_object = subjects.mean(1, keepdims=True), objects.mean(1, keepdims=True)
        per_subject = compute_sector_violation(relation_type, subjects, mean_object)
        per_object = compute_sector_violation(relation_type, mean_subject, objects)
        per_pair = compute_separation_violation(*pairs)
        return np.asarray(per_subject.mean(1) + per_object.mean(1) + per_pair.mean((1, 2)))
    per_pair = PAIR_VIOLATIONS[relation_type](*pairs)
    if relation_type in DIRECTIONS or relation_type == "far":
        return np.asarray(per_pair.mean((1, 2)))
    matches_subjects = (
        relation_type in {"on", "under", "inside"} or subjects.shape[1] <= objects.shape[1]
    )
    return np.asarray(per_pair.min(2 if matches_subjects else 1).mean(1))


def _compute_chain_violation(relation_type: RelationType, boxes: FloatArray) -> FloatArray:
    """Relate each of `boxes` (P, N, 4) to the next, in a horizontal row or a vertical stack."""
    axis = 1 if relation_type in {"on", "under", "above", "below"} else 0
    order = compute_box_center(boxes)[..., axis].argsort(1)[..., None]
    boxes = np.take_along_axis(boxes, order, 1)
    pair_type = "on" if axis else relation_type if relation_type in {"beside", "far"} else "near"
    return np.asarray(PAIR_VIOLATIONS[pair_type](boxes[:, :-1], boxes[:, 1:]).sum(1))


def _compute_between_violation(
    relation_type: RelationType, subjects: FloatArray, objects: FloatArray
) -> FloatArray:
    """Require `subjects` between the leftmost and the rightmost of `objects` (P, O, 4).

    A surrounded subject may overlap them, as a table does its chairs.
    """
    centers = compute_box_center(objects)[..., 0]
    if relation_type == "surrounded":
        subject_centers = compute_box_center(subjects)[..., 0]
        margins = subject_centers.min(1) - centers.min(1), centers.max(1) - subject_centers.max(1)
        return np.asarray(clip_negative(DIRECTION_MARGIN - np.stack(margins)).sum(0))
    order = centers.argsort(1)[:, [0, -1], None]
    leftmost, rightmost = np.split(np.take_along_axis(objects, order, 1), 2, axis=1)
    left_violation = _compute_group_violation("left", leftmost, subjects)
    return left_violation + _compute_group_violation("right", rightmost, subjects)


def _compute_region_violation(region: RelationType, subjects: FloatArray) -> FloatArray:
    """Require the centers of `subjects` (P, S, 4) in `region` of the canvas."""
    offsets = compute_box_center(subjects) - 0.5
    if region == "middle":
        return np.asarray(clip_negative(np.abs(offsets) - CENTER_REGION_SIZE / 2).sum(-1).mean(1))
    axis, sign = DIRECTIONS[region]
    return np.asarray(clip_negative(CENTER_REGION_SIZE / 3 - sign * offsets[..., axis]).mean(1))

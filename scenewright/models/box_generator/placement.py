"""Give related boxes the relative size and the contact that they have in the training data.

The network samples every box. Then, for each relation, one box is resized and moved relative to
the other as in a true pair that satisfies the relation. For two categories that the data seldom
relates, that pair comes from categories of similar sizes.

Axes: P candidate layouts, N boxes, M true pairs, L categories.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenewright.core.batching import Indices
from scenewright.models.box_generator.box_pairs import BoxPairs
from scenewright.models.box_generator.config import MIN_BOX_SIZE
from scenewright.models.box_generator.constraints import LayoutConstraints
from scenewright.models.box_generator.geometry import PAIR_VIOLATIONS
from scenewright.models.box_generator.parser.schema import SIZE_TYPES, RelationType
from scenewright.structures.boxes import FloatArray, compute_box_area, compute_box_center

DEFAULT_SIZE = 0.3  # Of a category without pairs. A size is the square root of an area.
# The pairs of other categories together weigh as much as this many of the two categories' own.
BACKOFF_WEIGHT = 1
SCALE_BANDWIDTH = 0.3  # Of the kernel on log scales that selects those other pairs.
SHARED_CATEGORY_GAIN = 20
MAX_EXEMPLARS = 256
OWN_SPREAD, BACKOFF_SPREAD = 0.8, 0.4  # Scale the deviations of log size ratios from their mean.
SIZE_BANDWIDTH, PROMINENCE_EXPONENT = 0.5, 0.3
SIZE_JITTER, POSITION_JITTER = 0.06, 0.03
CENTERING_FRACTION = 0.3
MAX_OVERFLOW = 0.15  # The fraction of a box that may be cropped at each edge of the canvas.
# Relations that pair each box of a group with one of the other group.
CONTACT_TYPES = frozenset({"on", "under", "in", "inside", "touching", "holding", "near"})


class Exemplars(NamedTuple):
    """Weighted true pairs `xywh` (M, 2, 4) of a subject and an object.

    `log_ratios` (M) are the size ratios to use. `own_mask` (M, 2) is true for the boxes that have
    the requested category, and so a shape that fits.
    """

    xywh: FloatArray
    log_ratios: FloatArray
    own_mask: NDArray[np.bool_]
    weights: FloatArray

    def swap_roles(self) -> "Exemplars":
        return Exemplars(self.xywh[:, ::-1], -self.log_ratios, self.own_mask[:, ::-1], self.weights)


class PairPrior:
    """`median_sizes` (L) are those of the boxes that captions name.

    `log_scales` (L) fit each pair's log size ratio as a difference, and so follow physical size.
    Without `pairs`, the network's boxes stay as they are, so released models keep their layouts.
    """

    def __init__(self, pairs: BoxPairs, category_count: int) -> None:
        # Each pair in both orders.
        self._labels = np.concatenate([pairs.labels, pairs.labels[:, ::-1]])
        self._xywh = np.concatenate([pairs.xywh, pairs.xywh[:, ::-1]])
        sizes = compute_box_area(self._xywh) ** 0.5
        self._log_ratios = np.log(sizes[:, 0] / sizes[:, 1])
        subjects = self._labels[:, 0]
        self.has_pairs = bool(len(subjects))
        self.median_sizes = np.full(category_count, DEFAULT_SIZE)
        for label in np.unique(subjects):
            self.median_sizes[label] = np.median(sizes[subjects == label, 0])
        # Ridge regression, whose normal matrix is the Laplacian of the graph of pairs.
        normal_matrix = np.diag(1.0 + np.bincount(subjects, minlength=category_count))
        np.subtract.at(normal_matrix, tuple(self._labels.T), 1)
        targets = np.bincount(subjects, self._log_ratios, category_count)
        self.log_scales = np.linalg.solve(normal_matrix, targets)
        self._select_pairs = cache(self._select_satisfying_pairs)
        self.find_exemplars = lru_cache(4096)(self._find_exemplars)

    def _select_satisfying_pairs(self, relation_type: RelationType) -> Indices:
        violations = PAIR_VIOLATIONS[relation_type](self._xywh[:, 0], self._xywh[:, 1])
        return np.flatnonzero(violations == 0)

    def _find_exemplars(
        self, relation_type: RelationType, subject: int, reference: int
    ) -> Exemplars | None:
        """Return the distribution for two categories, or None if no pair has the relation."""
        if not len(indices := self._select_pairs(relation_type)):
            return None
        labels, key = self._labels[indices], [subject, reference]
        scale_errors = self.log_scales[key] - self.log_scales[labels]
        is_own = (labels == key).all(1)
        log_weights = (labels == key).sum(1) * np.log(SHARED_CATEGORY_GAIN)
        log_weights -= np.abs(scale_errors).sum(1) / SCALE_BANDWIDTH
        best = np.argsort(-log_weights, kind="stable")[:MAX_EXEMPLARS]
        weights, is_own = np.exp(log_weights[best] - log_weights.max()), is_own[best]
        # The relations' margins favor small boxes, whereas captions relate the prominent ones.
        weights *= compute_box_area(self._xywh[indices[best]]).prod(1) ** PROMINENCE_EXPONENT
        weights /= weights[is_own].mean() if is_own.any() else 1
        weights[~is_own] *= BACKOFF_WEIGHT / max(weights[~is_own].sum(), 1e-12)
        log_ratios = self._log_ratios[indices[best]] + scale_errors[best] @ [1, -1]
        # Other pairs vary more than one pair does, and a true pair's extremes look like errors.
        mean = np.average(log_ratios, weights=weights)
        log_ratios = mean + (log_ratios - mean) * np.where(is_own, OWN_SPREAD, BACKOFF_SPREAD)
        return Exemplars(self._xywh[indices[best]], log_ratios, labels[best] == key, weights)


class Attachment(NamedTuple):
    """Box `dependent` is placed relative to box `anchor`, as the first box of an exemplar is to the
    second. If `moves_anchor`, the anchor takes that second box's position and size.
    """

    dependent: int
    anchor: int
    exemplars: Exemplars
    can_mirror: bool
    moves_anchor: bool


def plan_attachments(constraints: LayoutConstraints, prior: PairPrior) -> list[Attachment]:
    """Return a forest over the boxes, with each anchor placed before its dependents."""
    attachments, labels = list[Attachment](), constraints.labels.tolist()
    fixed_boxes = set[int]()
    sized_pairs = [{r.subject, *r.objects} for r in constraints.relations if r.type in SIZE_TYPES]
    for relation, (subjects, objects) in zip(
        constraints.relations, constraints.arguments, strict=True
    ):
        groups = {relation.subject, *relation.objects}
        if relation.type not in PAIR_VIOLATIONS or relation.negated or len(groups) != 2:
            continue
        pair_count = max(len(subjects), len(objects))
        if groups in sized_pairs or (pair_count > 1 and relation.type not in CONTACT_TYPES):
            continue
        key = labels[subjects[0]], labels[objects[0]]
        if not (exemplars := prior.find_exemplars(relation.type, *key)):
            continue
        # The more numerous boxes are moved, and otherwise the smaller ones.
        is_smaller = prior.log_scales[key[0]] <= prior.log_scales[key[1]]
        sign = int(np.sign(len(subjects) - len(objects))) or (1 if is_smaller else -1)
        can_mirror = relation.type not in {"left", "right"}
        for index in range(pair_count):
            pair = subjects[index % len(subjects)], objects[index % len(objects)]
            for step in sign, -sign:
                dependent, anchor = pair[::step]
                if dependent not in fixed_boxes:
                    oriented = exemplars if step > 0 else exemplars.swap_roles()
                    moves_anchor = pair_count == 1 and anchor not in fixed_boxes
                    attachments.append(
                        Attachment(dependent, anchor, oriented, can_mirror, moves_anchor)
                    )
                    fixed_boxes.update(pair)
                    break
    return attachments


def attach_boxes(
    boxes: FloatArray, attachments: list[Attachment], rng: np.random.Generator
) -> FloatArray:
    """Return `boxes` (P, N, 4) with `attachments` applied, each candidate with new exemplars."""
    centers, extents = compute_box_center(boxes), boxes[..., 2:].copy()
    for attachment in attachments:
        dependent, anchor, exemplars, can_mirror, moves_anchor = attachment
        indices = _sample_exemplars(exemplars, _compute_size(extents[:, anchor]), rng)
        true_centers = compute_box_center(exemplars.xywh[indices])
        true_extents = exemplars.xywh[indices, :, 2:]
        true_extents = true_extents * np.exp(rng.normal(0, SIZE_JITTER, true_extents.shape))
        if can_mirror:
            is_mirrored = rng.random(len(boxes)) < 0.5
            true_centers[is_mirrored, :, 0] = 1 - true_centers[is_mirrored, :, 0]
        shapes = np.where(
            exemplars.own_mask[indices, :, None], true_extents, extents[:, [dependent, anchor]]
        )
        shapes /= _compute_size(shapes)[..., None]
        if moves_anchor:
            extents[:, anchor] = shapes[:, 1] * _compute_size(true_extents[:, 1:])
            centers[:, anchor] = rng.normal(true_centers[:, 1], POSITION_JITTER)
        sizes = _compute_size(extents[:, anchor]) * np.exp(exemplars.log_ratios[indices])
        extents[:, dependent] = shapes[:, 0] * sizes[:, None]
        # In units of the pair's summed extents, an offset keeps their contact at any size.
        offsets = (true_centers[:, 0] - true_centers[:, 1]) / true_extents.sum(1)
        summed_extents = extents[:, dependent] + extents[:, anchor]
        centers[:, dependent] = centers[:, anchor] + offsets * summed_extents
    return _fit_to_canvas(centers, extents)


def center_boxes(boxes: FloatArray, fraction: float) -> FloatArray:
    """Shift each layout (P, N, 4) sideways toward the middle, where named objects tend to be."""
    left, right = boxes[..., 0].min(1), (boxes[..., 0] + boxes[..., 2]).max(1)
    shifts = fraction * (1 - left - right) / 2
    centered: FloatArray = boxes + shifts[:, None, None] * np.array([1, 0, 0, 0])
    return centered


def _compute_size(extents: FloatArray) -> FloatArray:
    return np.asarray(extents.prod(-1) ** 0.5)


def _sample_exemplars(
    exemplars: Exemplars, anchor_sizes: FloatArray, rng: np.random.Generator
) -> Indices:
    """Prefer anchors of the network's `anchor_sizes` (P), which tell a close-up from a view."""
    differences = anchor_sizes[:, None] - _compute_size(exemplars.xywh[:, 1, 2:])
    cumulative = (exemplars.weights * np.exp(-np.abs(differences) / SIZE_BANDWIDTH)).cumsum(1)
    indices: Indices = (cumulative < rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(1)
    return indices


def _fit_to_canvas(centers: FloatArray, extents: FloatArray) -> FloatArray:
    """Bring each layout within MAX_OVERFLOW of the canvas as a whole, and crop its boxes there."""
    starts = centers - extents * (0.5 - MAX_OVERFLOW)
    low = starts.min(1, keepdims=True)
    span = (2 * centers - starts).max(1, keepdims=True) - low
    scale = 1 / span.max(-1, keepdims=True).clip(min=1)
    centers = (centers - low) * scale + np.minimum(low.clip(min=0), 1 - span * scale)
    corners = (centers - extents * scale / 2).clip(0, 1 - MIN_BOX_SIZE)
    ends = (centers + extents * scale / 2).clip(corners + MIN_BOX_SIZE, 1)
    return np.concatenate([corners, ends - corners], -1)

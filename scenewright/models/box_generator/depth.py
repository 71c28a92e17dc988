"""The order in which a layout's boxes are drawn."""

import numpy as np

from scenewright.models.box_generator.constraints import LayoutConstraints
from scenewright.structures.boxes import FloatArray, compute_box_area

SUBJECT_IN_FRONT = frozenset({"on", "in", "inside", "in front", "nearer"})
OBJECT_IN_FRONT = frozenset({"holding", "behind"})


def sort_back_to_front(boxes: FloatArray, constraints: LayoutConstraints) -> list[int]:
    """Return indices into `boxes` (N, 4): by decreasing area, except where a relation decides.

    A pizza comes after the table that it is on, whichever is larger. A cycle is broken by area.
    """
    occludes = np.zeros((len(boxes), len(boxes)), bool)
    for relation, (subjects, objects) in zip(
        constraints.relations, constraints.arguments, strict=True
    ):
        if not relation.negated and relation.subject not in relation.objects:
            occludes[np.ix_(subjects, objects)] |= relation.type in SUBJECT_IN_FRONT
            occludes[np.ix_(objects, subjects)] |= relation.type in OBJECT_IN_FRONT
    remaining = np.argsort(-compute_box_area(boxes), kind="stable").tolist()
    order = []
    while remaining:
        order.append(remaining.pop(occludes[np.ix_(remaining, remaining)].any(1).argmin()))
    return order

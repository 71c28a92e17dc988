import numpy as np
import pytest

from scenewright.models.box_generator.box_pairs import BoxPairs
from scenewright.models.box_generator.constraints import LayoutConstraints
from scenewright.models.box_generator.parser.schema import Relation
from scenewright.models.box_generator.placement import PairPrior, attach_boxes, plan_attachments
from scenewright.models.box_generator.planning import LayoutPlan, ObjectGroup
from scenewright.structures.boxes import compute_box_area, compute_intersection_area

CUP, PLATE, TABLE, DESK = range(4)
SUPPORT_BOX, TOP_BOX = (0.1, 0.4, 0.8, 0.5), (0.4, 0.35, 0.2, 0.125)  # A size ratio of 1 / 4.


@pytest.mark.parametrize("support", [TABLE, DESK], ids=["stored pair", "held-out pair"])
def test_attached_boxes_get_the_true_size_ratio_and_contact(support):
    labels = np.array([(CUP, TABLE), (PLATE, TABLE), (PLATE, DESK)] * 30)
    prior = PairPrior(BoxPairs(labels, np.tile([TOP_BOX, SUPPORT_BOX], (90, 1, 1))), 4)
    groups = [ObjectGroup(CUP, 1), ObjectGroup(support, 1)]
    plan = LayoutPlan(groups, [Relation("on", 0, (1,), "")], np.zeros(4, np.int64), [])
    attachments = plan_attachments(LayoutConstraints(plan, 0.5, prior.median_sizes), prior)
    # The network's sample has the sizes reversed, and no contact.
    sampled_boxes = np.tile([(0, 0, 0.6, 0.4), (0.8, 0.8, 0.16, 0.1)], (50, 1, 1))

    cups, supports = attach_boxes(sampled_boxes, attachments, np.random.default_rng(0)).swapaxes(
        0, 1
    )

    ratios = (compute_box_area(cups) / compute_box_area(supports)) ** 0.5
    assert ratios == pytest.approx(0.25, rel=0.15)
    coverage = compute_intersection_area(cups, supports) / compute_box_area(cups)
    assert coverage.mean() == pytest.approx(0.6, abs=0.1)
    assert len(np.unique(cups, axis=0)) == 50

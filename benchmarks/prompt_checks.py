"""Check sampled boxes against the expectations in prompts/, without the prompt parser.

A line is `sentence | check; check`. A selector is a label with underscores for spaces, and
`car[red]` selects the cars whose `words` contain "red". A label that has no count check must have
exactly one box. A relation must hold for every pair of selected boxes.

    dog=2, dog>=2           The number of boxes
    cat left dog            A key of PAIR_CHECKS, negated by a leading "!"
    cat between dog horse   The center lies between the outermost centers of the others
    cat @left               The center lies in that half of the canvas
    only                    No other label has a box
    unmet                   No layout obeys the sentence, so it must be reported
"""

import re
from itertools import product
from pathlib import Path
from random import Random

from scenewright.models.box_generator.probes import classify_direction

PROMPT_DIRECTORY = Path(__file__).with_name("prompts")
MAX_EQUAL_AREA_RATIO, MAX_NEAR_GAP = 1.25, 0.15
# 0 to 3 are categories, and 4 and 5 relations. A triple is a subject, a relation and an object.
TEMPLATES = [
    ("a {0} {4} a {1}", [(0, 0, 1)]),
    ("a {0} which is {4} a {1} and {5} {2}", [(0, 0, 1), (0, 1, 2)]),
    ("a {0} and a {1} {4} a {2}", [(0, 0, 2), (1, 0, 2)]),
    ("a {0} {4} a {1}, a {2} and a {3}", [(0, 0, 1), (0, 0, 2), (0, 0, 3)]),
    ("a {0} and {1} {4} a {2} and {3}", [(0, 0, 2), (0, 0, 3), (1, 0, 2), (1, 0, 3)]),
    ("a {0} {4} a {1}, and a {2} {5} the {1}", [(0, 0, 1), (2, 1, 1)]),
]
TEMPLATE_REPEATS = 50
TEMPLATE_RELATIONS = {
    "direction templates": {
        "on the left of": "{} left {}",
        "to the right of": "{} right {}",
        "above": "{} above {}",
        "on": "{} above {}",
        "below": "{} below {}",
        "under": "{} below {}",
    },
    "size templates": {"bigger than": "{0} larger {1}", "smaller than": "{1} larger {0}"},
}


def read_cases(path):
    """Return (sentence, checks) for each line of the file `path`."""
    rows = [line.split(" | ") for line in path.read_text().splitlines() if line[0] != "#"]
    return [(text, checks.split("; ")) for text, checks in rows]


def build_template_cases(categories, relation_phrases, held_out):
    """Return (sentence, checks) that relate two to four of `categories`, in the TEMPLATES."""
    rng, cases = Random(held_out), []
    for template, pairs in TEMPLATES * TEMPLATE_REPEATS:
        names, relations = rng.sample(categories, 4), rng.choices(list(relation_phrases), k=2)
        sentence = template.format(*names, *relations)
        selectors = [name.replace(" ", "_") for name in names]
        checks = [
            relation_phrases[relations[index]].format(selectors[first], selectors[second])
            for first, index, second in pairs
        ]
        cases.append((sentence, checks))
    return cases


def compute_center(box, axis):
    return box[axis] + box[axis + 2] / 2


def compute_gap(a, b):
    return max(
        abs(compute_center(a, axis) - compute_center(b, axis)) - (a[axis + 2] + b[axis + 2]) / 2
        for axis in (0, 1)
    )


def compute_area_ratio(a, b):
    return a[2] * a[3] / (b[2] * b[3])


PAIR_CHECKS = {
    "left": lambda a, b: classify_direction(a, b) == "left",
    "right": lambda a, b: classify_direction(a, b) == "right",
    "above": lambda a, b: classify_direction(a, b) == "top",
    "below": lambda a, b: classify_direction(a, b) == "bottom",
    "beside": lambda a, b: classify_direction(a, b) in {"left", "right"},
    "on": lambda a, b: classify_direction(a, b) == "top" and compute_gap(a, b) <= 0,
    "near": lambda a, b: compute_gap(a, b) <= MAX_NEAR_GAP,
    "larger": lambda a, b: compute_area_ratio(a, b) > 1,
    "equal": lambda a, b: (
        max(compute_area_ratio(a, b), compute_area_ratio(b, a)) <= MAX_EQUAL_AREA_RATIO
    ),
    "taller": lambda a, b: a[3] > b[3],
    "wider": lambda a, b: a[2] > b[2],
    "longer": lambda a, b: max(a[2:]) > max(b[2:]),
}
REGIONS = {"@left": (0, -1), "@right": (0, 1), "@above": (1, -1), "@below": (1, 1)}


def is_obeyed(checks, layout):
    """Whether the boxes of `layout` pass all `checks`."""
    counted_labels, related_labels = set(), set()

    def select_boxes(selector, labels):
        label, _, word = selector.rstrip("]").replace("_", " ").partition("[")
        labels.add(label)
        return [obj.xywh for obj in layout.things if obj.label == label and word in obj.words]

    def run_check(check):
        if match := re.fullmatch(r"(\w+)(>?)=(\d+)", check):
            count = len(select_boxes(match[1], counted_labels))
            return count >= int(match[3]) if match[2] else count == int(match[3])
        subject, relation, *references = check.split()
        subjects = select_boxes(subject, related_labels)
        groups = [select_boxes(reference, related_labels) for reference in references]
        others = [box for group in groups for box in group]
        if not (subjects and all(groups)):
            return False
        if relation in REGIONS:
            axis, sign = REGIONS[relation]
            return all(sign * (compute_center(box, axis) - 0.5) > 0 for box in subjects)
        if relation == "between":
            centers = [compute_center(box, 0) for box in others]
            return all(min(centers) < compute_center(box, 0) < max(centers) for box in subjects)
        check_pair, expected = PAIR_CHECKS[relation.lstrip("!")], relation[0] != "!"
        return all(check_pair(a, b) == expected for a, b in product(subjects, others))

    if "unmet" in checks or not all(run_check(check) for check in checks if check != "only"):
        return False
    labels = [obj.label for obj in layout.things]
    if "only" in checks and not set(labels) <= counted_labels | related_labels:
        return False
    return all(labels.count(label) == 1 for label in related_labels - counted_labels)

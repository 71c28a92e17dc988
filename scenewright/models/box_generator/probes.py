"""Counting and spatial probes, and their metrics, after NSR-1K (Feng et al. 2023).

A probe is a prompt with an expected result. That result comes from the ground-truth boxes and
never from the prompt parser, which is part of the system under test.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from scenewright.core.seeds import derive_seed
from scenewright.evaluation.intervals import estimate_clustered_proportion, estimate_proportion
from scenewright.evaluation.metrics import Metric
from scenewright.evaluation.scores import Score
from scenewright.structures.layout import Box, Layout
from scenewright.text.phrases import pluralize
from scenewright.text.words import CARDINALS

PROBE_EVALUATOR = "the rules of NSR-1K"
MAX_TEMPLATE_COUNT = 5
NUMERALS = list(CARDINALS)
COUNTING_TEMPLATES = ("{}", "a photo of {}", "there are {} in the picture")
COMPARISON_TEMPLATES = {0: "as many {} as {}", 1: "more {} than {}", -1: "fewer {} than {}"}
RELATION_PHRASES = {
    "left": "to the left of",
    "right": "to the right of",
    "top": "above",
    "bottom": "under",
}

METRICS = {
    "counting_accuracy": Metric(
        "Counting accuracy",
        "Fraction of counting probes with all counts correct.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "counting_precision": Metric(
        "Counting precision",
        "Fraction of predicted objects that the probe requests.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "counting_recall": Metric(
        "Counting recall",
        "Fraction of requested objects that are predicted.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "spatial_accuracy": Metric(
        "Spatial accuracy",
        "Fraction of spatial probes with the correct relation.",
        "higher",
        minimum=0,
        maximum=1,
    ),
}


class CountingProbe(NamedTuple):
    """`comparison` is a category, and the sign of its count minus the one entry of `counts`."""

    prompt: str
    counts: dict[str, int]
    comparison: tuple[str, int] | None = None


class SpatialProbe(NamedTuple):
    """`subject` and `reference` are categories. `relation` is in RELATION_PHRASES, or "next to"."""

    prompt: str
    subject: str
    relation: str
    reference: str


def count_labels(layout: Layout) -> Counter[str]:
    return Counter(obj.label for obj in layout.things)


def classify_direction(subject: Box, reference: Box) -> str:
    """Return the 90-degree sector around the center of `reference` that `subject`'s is in."""
    dx, dy = (
        subject[axis] - reference[axis] + (subject[axis + 2] - reference[axis + 2]) / 2
        for axis in (0, 1)
    )
    if abs(dx) > abs(dy):
        return "right" if dx > 0 else "left"
    return "bottom" if dy > 0 else "top"


def _format_count(noun: str, count: int) -> str:
    return f"{NUMERALS[count]} {pluralize(noun) if count > 1 else noun}"


def build_counting_probes(layouts: Iterable[Layout]) -> Iterator[CountingProbe]:
    """Fill templates with each layout's counts: of one category, of two, or comparing two."""
    for layout in layouts:
        rng, counts = Random(derive_seed(layout.id)), count_labels(layout)
        labels = [label for label, count in counts.items() if count <= MAX_TEMPLATE_COUNT]
        if not labels:
            continue
        labels = rng.sample(labels, min(len(labels), rng.choice((1, 2, 2))))
        expected = {label: counts[label] for label in labels}
        if len(labels) == 1 or rng.random() < 0.6:
            conjunction = rng.choice((" and ", " with "))
            text = conjunction.join(map(_format_count, expected, expected.values()))
            yield CountingProbe(rng.choice(COUNTING_TEMPLATES).format(text), expected)
            continue
        (first, first_count), (second, second_count) = expected.items()
        sign = (second_count > first_count) - (second_count < first_count)
        comparison = COMPARISON_TEMPLATES[sign].format(pluralize(second), pluralize(first))
        prompt = f"{_format_count(first, first_count)}, and {comparison}"
        yield CountingProbe(prompt, {first: first_count}, (second, sign))


def extract_counting_probes(
    layouts: Iterable[Layout], plural_to_category: Mapping[str, str]
) -> Iterator[CountingProbe]:
    """Yield the captions that count a key of `plural_to_category` and agree with their boxes."""
    nouns = "|".join(map(re.escape, sorted(plural_to_category, key=len, reverse=True)))
    pattern = re.compile(rf"\b({'|'.join(NUMERALS[2:11])}) (?:(?!of |and )\w+ ){{0,2}}?({nouns})\b")
    for layout in layouts:
        stated_counts, true_counts = Counter[str](), count_labels(layout)
        for numeral, noun in pattern.findall(layout.caption.lower()):
            stated_counts[plural_to_category[noun]] += CARDINALS[numeral]
        if stated_counts and all(true_counts[label] == n for label, n in stated_counts.items()):
            yield CountingProbe(layout.caption, dict(stated_counts))


def build_spatial_probes(layouts: Iterable[Layout]) -> Iterator[SpatialProbe]:
    """Describe the direction between two objects that are each the only one of their category."""
    for layout in layouts:
        counts = count_labels(layout)
        unique_objects = [obj for obj in layout.things if counts[obj.label] == 1]
        if len(unique_objects) > 1:
            subject, reference = Random(derive_seed(layout.id)).sample(unique_objects, 2)
            relation = classify_direction(subject.xywh, reference.xywh)
            prompt = f"a {subject.label} {RELATION_PHRASES[relation]} a {reference.label}"
            yield SpatialProbe(prompt, subject.label, relation, reference.label)


def build_probes(
    targets: Sequence[Layout], categories: Sequence[str]
) -> tuple[list[CountingProbe], list[SpatialProbe]]:
    """Return the probes that evaluation derives from the true layouts `targets`."""
    plural_to_category = {pluralize(category): category for category in categories}
    counting_probes = [
        *build_counting_probes(targets),
        *extract_counting_probes(targets, plural_to_category),
    ]
    return counting_probes, list(build_spatial_probes(targets))


def build_empty_layouts(probes: Iterable[CountingProbe | SpatialProbe]) -> list[Layout]:
    return [Layout(f"probe-{index}", probe.prompt, 1, 1) for index, probe in enumerate(probes)]


def has_expected_counts(probe: CountingProbe, layout: Layout) -> bool:
    counts = count_labels(layout)
    if any(counts[label] != expected for label, expected in probe.counts.items()):
        return False
    if not probe.comparison:
        return True
    (label, sign), (stated_count,) = probe.comparison, probe.counts.values()
    count = counts[label]
    return count > 0 and (count > stated_count) - (count < stated_count) == sign


def has_expected_relation(probe: SpatialProbe, layout: Layout) -> bool:
    """Check the largest box of each category. A missing category fails the probe."""
    objects = sorted(layout.things, key=lambda obj: obj.xywh[2] * obj.xywh[3])
    boxes = {obj.label: obj.xywh for obj in objects}
    if probe.subject not in boxes or probe.reference not in boxes:
        return False
    direction = classify_direction(boxes[probe.subject], boxes[probe.reference])
    return direction in ({"left", "right"} if probe.relation == "next to" else {probe.relation})


def compute_counting_scores(
    probes: Sequence[CountingProbe], layouts: Iterable[Layout]
) -> dict[str, Score]:
    """Score `layouts`. Objects that a probe neither counts nor compares lower the precision."""
    results = []
    for probe, layout in zip(probes, layouts, strict=True):
        predicted, target = count_labels(layout), Counter(probe.counts)
        is_correct = has_expected_counts(probe, layout)
        if probe.comparison:
            label, sign = probe.comparison
            target[label] = predicted[label] if is_correct else target.total() + sign
        matched = predicted & target
        results.append((is_correct, matched.total(), predicted.total(), target.total()))
    if not probes:
        return {}
    outcomes, matched_counts, predicted_counts, target_counts = zip(*results, strict=True)
    return {
        "counting_accuracy": estimate_proportion(outcomes, PROBE_EVALUATOR),
        "counting_precision": estimate_clustered_proportion(
            matched_counts, predicted_counts, PROBE_EVALUATOR
        ),
        "counting_recall": estimate_clustered_proportion(
            matched_counts, target_counts, PROBE_EVALUATOR
        ),
    }


def compute_spatial_scores(
    probes: Sequence[SpatialProbe], layouts: Iterable[Layout]
) -> dict[str, Score]:
    outcomes = [has_expected_relation(*pair) for pair in zip(probes, layouts, strict=True)]
    return {"spatial_accuracy": estimate_proportion(outcomes, PROBE_EVALUATOR)} if outcomes else {}

"""Compare related boxes with true ones, for held-out pairs of classes.

    python benchmarks/layout_plausibility.py WORKSPACE [--split val]

A case is a caption that says "A ... RELATION ... B" of two categories with one true box each. The
layout is sampled for "a A RELATION a B". The held-out pairs of classes, a seeded third, are removed
from box_pairs.parquet for the row "held out". The network has been trained on all of them.
"""

import argparse
import re
from pathlib import Path

import msgspec
import numpy as np

from scenewright.core.config import read_yaml
from scenewright.core.seeds import derive_seed
from scenewright.data.samples import build_ground_truth_layouts
from scenewright.data.split import Split
from scenewright.models.box_generator.box_pairs import BoxPairs
from scenewright.models.box_generator.config import SamplingConfig
from scenewright.models.box_generator.probes import count_labels
from scenewright.models.box_generator.sample import BoxSampler
from scenewright.structures.boxes import compute_box_area, compute_intersection_area
from scenewright.structures.layout import Layout

SYNONYMS = {
    **dict.fromkeys(("man", "woman", "boy", "girl", "child"), "person"),
    "table": "dining table",
    "phone": "cell phone",
    "racket": "tennis racket",
}
# Whether the subject is in front of the object, or None if the relation doesn't say.
RELATIONS = {
    "on top of": True,
    "in front of": True,
    "on": True,
    "in": True,
    "riding": True,
    "holding": False,
    "behind": False,
    "next to": None,
    "under": None,
}
MAX_CASES = 2000
SPECK_FACTOR = 3  # A size ratio that is off by more than this is a gross error.


def is_held_out(first, second):
    return derive_seed("held-out pair", *sorted((first, second))) % 3 == 0


def extract_cases(split):
    """Yield (subject, relation, object, true layout), once per scene."""
    names = {name: name for name in split.summary.categories} | SYNONYMS
    noun = "|".join(sorted(names, key=len, reverse=True))
    pattern = re.compile(
        rf"\b({noun}) (?:is |\w+ing |\w+s ){{0,2}}?({'|'.join(RELATIONS)}) (?:an?|the) "
        rf"(?:\w+ )?({noun})\b"
    )
    for scene_index in range(len(split.ids)):
        matches = (pattern.search(text.lower()) for text in split.get_captions(scene_index))
        if match := next(filter(None, matches), None):
            (layout,) = build_ground_truth_layouts(split, [scene_index], with_masks=False)
            subject, reference, counts = names[match[1]], names[match[3]], count_labels(layout)
            if subject != reference and counts[subject] == counts[reference] == 1:
                yield subject, match[2], reference, layout


def measure_pair(layout, subject, reference):
    """Return the log size ratio, the smaller box's coverage, and whether `subject` is in front."""
    labels = [obj.label for obj in layout.things]
    indices = labels.index(subject), labels.index(reference)
    boxes = np.array([layout.things[index].xywh for index in indices])
    areas = compute_box_area(boxes)
    coverage = compute_intersection_area(*boxes) / areas.min()
    return np.log(areas[0] / areas[1]) / 2, coverage, indices[0] > indices[1]


def report_errors(title, sampler, config, cases):
    prompts = [
        Layout(str(index), f"a {subject} {relation} a {reference}", 1, 1)
        for index, (subject, relation, reference, _) in enumerate(cases)
    ]
    errors, depth_outcomes = [], []
    for (subject, relation, reference, target), layout in zip(
        cases, sampler(prompts, config, seed=0), strict=True
    ):
        *sampled, is_in_front = measure_pair(layout, subject, reference)
        errors.append(np.subtract(sampled, measure_pair(target, subject, reference)[:2]))
        if RELATIONS[relation] is not None:
            depth_outcomes.append(is_in_front == RELATIONS[relation])
    ratio_errors, coverage_errors = np.abs(errors).T
    print(
        f"{title}: median size ratio error x{np.exp(np.median(ratio_errors)):.2f}, "
        f"above x{SPECK_FACTOR} {np.mean(ratio_errors > np.log(SPECK_FACTOR)):.1%}, "
        f"mean coverage error {coverage_errors.mean():.3f}, "
        f"depth order {np.mean(depth_outcomes):.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--split", default="val")
    options = parser.parse_args()
    directory = options.workspace / "data/models/boxes"
    sampler, pairs = BoxSampler.load(directory), BoxPairs.load(directory)
    config = msgspec.convert(
        read_yaml(options.workspace / "params.yaml")["sampling"], SamplingConfig
    )
    categories = sampler.model.model_config.categories
    kept_mask = np.array([not is_held_out(categories[a], categories[b]) for a, b in pairs.labels])
    cases = list(extract_cases(Split(options.workspace / "data/dataset", options.split)))
    cases = [case for case in cases if is_held_out(case[0], case[2])][:MAX_CASES]
    print(f"{len(cases)} cases of {len({(case[0], case[2]) for case in cases})} pairs of classes")
    variants = {
        "stored": pairs,
        "held out": BoxPairs(pairs.labels[kept_mask], pairs.xywh[kept_mask]),
        "network alone": None,
    }
    for title, variant in variants.items():
        report_errors(
            title, BoxSampler(sampler.model, sampler.tagger.lexicon, variant), config, cases
        )


if __name__ == "__main__":
    main()

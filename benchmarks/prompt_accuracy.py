"""Measure how often a workspace's layouts obey the sentences in prompts/ and T2I-CompBench's.

    python benchmarks/prompt_accuracy.py WORKSPACE [--compbench DIR] [--held-out] [--show]

The workspace needs COCO's categories. DIR holds T2I-CompBench's numeracy and spatial prompts. A
silent error is a layout that disobeys its sentence and has an empty `unmet`.
"""

import argparse
import re
from functools import partial
from pathlib import Path

from prompt_checks import (
    PAIR_CHECKS,
    PROMPT_DIRECTORY,
    TEMPLATE_RELATIONS,
    build_template_cases,
    is_obeyed,
    read_cases,
)

import scenewright
from scenewright.core.seeds import derive_seed
from scenewright.models.box_generator.probes import pluralize
from scenewright.text.words import CARDINALS

# The COCO category that may stand for a noun of T2I-CompBench, if the box records that noun.
COMPBENCH_CATEGORIES = {
    "person": "man men woman women boy boys girl girls people",
    "couch": "sofa sofas",
    "tv": "television televisions",
    "cell phone": "phone phones",
    "dining table": "table tables",
    "bird": "chicken chickens duck ducks swan swans",
    "sandwich": "hamburger hamburgers",
}
IRREGULAR_SINGULARS = {"knives": "knife", "tomatoes": "tomato", "goldfish": "goldfish"}
COMPBENCH_RELATIONS = {
    "on the left of": "left",
    "on the right of": "right",
    "on the top of": "above",
    "on the bottom of": "below",
    "on side of": "beside",
    "next to": "beside",
    "near": "near",
}
COUNTS = {"a": 1, "an": 1, **CARDINALS}


def is_held_out(sentence):
    return derive_seed("held-out", sentence) % 2 == 1


def select_boxes(layout, noun):
    """Return the boxes whose label is the singular of `noun`, or its category."""
    return [
        obj.xywh
        for obj in layout.things
        if noun in {obj.label, pluralize(obj.label), re.sub("y$", "ies", obj.label)}
        or IRREGULAR_SINGULARS.get(noun) == obj.label
        or (noun in COMPBENCH_CATEGORIES.get(obj.label, "").split() and noun in obj.words.split())
    ]


def is_compbench_obeyed(layout):
    caption = layout.caption
    if match := re.fullmatch(rf"an? (\w+) ({'|'.join(COMPBENCH_RELATIONS)}) an? (\w+)", caption):
        subjects, objects = select_boxes(layout, match[1]), select_boxes(layout, match[3])
        check_pair = PAIR_CHECKS[COMPBENCH_RELATIONS[match[2]]]
        return len(subjects) == len(objects) == 1 and check_pair(*subjects, *objects)
    # An article counts only within the list of objects, and not in "played a melody".
    numerals = rf"{'|'.join(CARDINALS)}|^an?|(?<=, )an?|(?<=and )an?"
    counted_nouns = re.findall(rf"\b({numerals}) (\w+)", caption.lower())
    return bool(counted_nouns) and all(
        len(select_boxes(layout, noun)) == COUNTS[numeral] for numeral, noun in counted_nouns
    )


def report_accuracy(workspace, title, cases, open_vocabulary, show_failures):
    """`cases` pairs each sentence with a predicate on its layout."""
    options = {"open_vocabulary": True} if open_vocabulary else {}
    samples = workspace.generate([sentence for sentence, _ in cases], until="boxes", **options)
    results = [
        (check(sample.layout), sample.layout)
        for (_, check), sample in zip(cases, samples, strict=True)
    ]
    obeyed_count = sum(is_correct for is_correct, _ in results)
    silent_count = sum(not is_correct and not layout.unmet for is_correct, layout in results)
    note_count = sum(bool(is_correct and layout.unmet) for is_correct, layout in results)
    print(
        f"{title}: {obeyed_count} of {len(cases)} obeyed ({obeyed_count / len(cases):.1%}), "
        f"{silent_count} silent errors, {note_count} obeyed with a note"
    )
    for is_correct, layout in results if show_failures else ():
        if not is_correct or layout.unmet:
            labels = sorted(obj.label for obj in layout.things)
            print("  ", "NOTE " if is_correct else "WRONG", layout.caption, labels, layout.unmet)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--compbench", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--show", action="store_true", help="list errors and notes")
    options = parser.parse_args()
    if options.held_out and options.show:
        parser.error("Held-out sentences are only scored. Leave out --show.")
    workspace = scenewright.load(options.workspace)
    directory = PROMPT_DIRECTORY / ("held_out" if options.held_out else "development")
    test_sets = {path.stem: read_cases(path) for path in sorted(directory.glob("*.txt"))} | {
        title: build_template_cases(workspace.categories, phrases, options.held_out)
        for title, phrases in TEMPLATE_RELATIONS.items()
    }
    for title, rows in test_sets.items():
        cases = [(sentence, partial(is_obeyed, checks)) for sentence, checks in rows]
        report_accuracy(workspace, title, cases, title == "open_vocabulary", options.show)
    for path in sorted(options.compbench.glob("*.txt")) if options.compbench else ():
        sentences = map(str.strip, path.read_text().splitlines())
        cases = [
            (sentence, is_compbench_obeyed)
            for sentence in sentences
            if is_held_out(sentence) == options.held_out
        ]
        report_accuracy(workspace, path.stem, cases, True, options.show)


if __name__ == "__main__":
    main()

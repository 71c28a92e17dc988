"""Measure how well the box generator learns a rule from scripted corrections.

    python benchmarks/corrections.py WORKSPACE [--category kite] [--weights 0 200]

The rule: every box of the category lies wholly in the top third. A script corrects the generated
layouts of 50 prompts accordingly, through `annotate export` and `annotate import`. For each weight,
the box generator is then retrained and sampled on new prompts: templates that no correction used,
and the validation captions that name the category. WORKSPACE is copied and stays unchanged.
"""

import argparse
import json
import random
import re
import shutil
import tempfile
from itertools import product
from pathlib import Path

from processes import run_command

import scenewright
from scenewright.data.split import Split
from scenewright.text.phrases import pluralize

CORRECTION_COUNT = 50
TOP_THIRD = 1 / 3
SUBJECTS = ("a {one}", "two {many}", "three {many}", "a red {one}", "a large {one}")
CORRECTED_CONTEXTS = (
    *("{}", "{} and a person", "a man with {}", "{} on a beach", "a child looks at {} in a park"),
    *("{} near a car", "two people and {}", "a photo of {} in a field", "a dog and {}"),
    "a woman is standing outside with {}",
)
NEW_CONTEXTS = (
    *("{} by a lake", "a boy and {}", "there is {} on a cloudy day", "{} and a boat"),
    *("a girl is playing with {}", "{} in the city", "a bench and {}", "people watching {}"),
    *("an image of {} at sunset", "a family on a hill with {}"),
)


def build_prompts(category, contexts):
    subjects = [text.format(one=category, many=pluralize(category)) for text in SUBJECTS]
    return [context.format(subject) for context, subject in product(contexts, subjects)]


def select_validation_captions(root, category):
    captions = Split(root / "data/dataset", "val").captions
    pattern = re.compile(rf"\b({category}|{pluralize(category)})\b", re.IGNORECASE)
    return sorted({caption for caption in captions if pattern.search(caption)})


def apply_rule(document, category):
    """Shrink and move each box of `category` in the COCO `document` into the top third."""
    rng = random.Random(0)
    category_id = next(item["id"] for item in document["categories"] if item["name"] == category)
    limit = TOP_THIRD * document["images"][0]["height"]
    for annotation in document["annotations"]:
        x, y, w, h = annotation["bbox"]
        if annotation["category_id"] == category_id and y + h > limit:
            scale = min(1, 0.75 * limit / h)
            y = rng.uniform(0, limit - h * scale)
            annotation["bbox"] = [x + w * (1 - scale) / 2, y, w * scale, h * scale]
            annotation["segmentation"] = []


def import_corrections(root, category):
    shutil.rmtree(root / "data/prompts")
    (root / "data/prompts").mkdir()
    prompts = build_prompts(category, CORRECTED_CONTEXTS)[:CORRECTION_COUNT]
    (root / "data/prompts/rule.txt").write_text("\n".join(prompts))
    run_command("scenewright", "-C", root, "run", "generate_boxes", "--retrain")
    export_directory = root.parent / "export"
    annotate = ("scenewright", "-C", root, "annotate")
    run_command(*annotate, "export", "--tool", "coco", "--out", export_directory)
    path = export_directory / "annotations.json"
    document = json.loads(path.read_text())
    apply_rule(document, category)
    path.write_text(json.dumps(document))
    print(run_command(*annotate, "import", path, "--accept-unchanged").splitlines()[0])


def describe_compliance(layouts, category):
    """A layout without a box of `category` doesn't follow the rule."""
    box_sets = [[o.xywh for o in layout.things if o.label == category] for layout in layouts]
    whole_count, center_count = (
        sum(
            bool(boxes) and all(y + fraction * h <= TOP_THIRD for _, y, _, h in boxes)
            for boxes in box_sets
        )
        for fraction in (1, 0.5)
    )
    total = len(layouts)
    return f"{whole_count / total:.1%} of {total} (by box centers {center_count / total:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--category", default="kite")
    parser.add_argument("--weights", type=float, nargs="+", default=[0, 200])
    parser.add_argument("--samples", type=int, default=4, help="layouts per prompt")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(shutil.copytree(options.workspace, Path(directory, "workspace"), symlinks=True))
        import_corrections(root, options.category)
        prompt_sets = {
            "new templates": build_prompts(options.category, NEW_CONTEXTS),
            "validation captions": select_validation_captions(root, options.category),
        }
        for weight in options.weights:
            assignment = f"corrections.weight={weight:g}"
            run_command("scenewright", "-C", root, "run", "train_boxes", "--set", assignment)
            workspace = scenewright.load(root)
            for title, prompts in prompt_sets.items():
                samples = workspace.generate(prompts, until="boxes", samples=options.samples)
                if layouts := [sample.layout for sample in samples]:
                    print(
                        f"{assignment}, {title}: {describe_compliance(layouts, options.category)}"
                    )


if __name__ == "__main__":
    main()

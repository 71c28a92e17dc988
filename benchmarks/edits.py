"""Measure whether a trained objects-demo recolors the named parts and preserves all other pixels.

    python benchmarks/edits.py WORKSPACE [GRID.png]

The birds are of held-out species. The renderer's masks locate each part, so the checks depend on
no network.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

import scenewright
from scenewright.data.datasets.objects_demo import (
    COLORS,
    PARTS,
    describe_colors,
    render_bird,
    sample_bird,
)
from scenewright.model_loader import ModelLoader

EDIT_COUNT, GRID_COLUMN_COUNT = 200, 12
MIN_COVERAGE = 0.9  # Fraction of a named part's pixels whose nearest color is the requested one.
MAX_PART_CHANGE, MAX_BACKGROUND_CHANGE = 0.05, 0.01  # Mean absolute change, from 0 to 1.


class EditCase(NamedTuple):
    """`masks` holds, by part, the pixels that the part covers completely."""

    image: Image.Image
    text: str
    requested_colors: dict[str, str]
    masks: dict[str, np.ndarray]


def generate_cases(part_count: int, image_size: int) -> Iterator[EditCase]:
    """Each case requests a new color for `part_count` parts."""
    size = image_size, image_size
    for index in range(EDIT_COUNT):
        random = Random(f"benchmark {part_count} {index}")
        plan = sample_bird(random, training=False)
        image, masks = render_bird(plan)
        colors = {
            part: random.choice([color for color in COLORS if color != plan.colors[part]])
            for part in random.sample(PARTS, part_count)
        }
        masks["background"] = ~masks.pop("bird")
        resized_masks = {
            name: np.array(Image.fromarray(mask).convert("L").resize(size, Image.BOX)) == 255
            for name, mask in masks.items()
        }
        yield EditCase(image.resize(size), describe_colors(colors, random), colors, resized_masks)


def check_edit(case: EditCase, edited_image: Image.Image) -> dict[str, bool]:
    original, edited = np.array(case.image, float), np.array(edited_image, float)
    distances = np.square(edited[:, :, None] - np.array([*COLORS.values()])).sum(-1)
    nearest_colors = np.array([*COLORS])[distances.argmin(-1)]
    change = abs(edited - original).mean(-1) / 255
    results = {
        "named parts recolored": all(
            (nearest_colors[case.masks[part]] == color).mean() >= MIN_COVERAGE
            for part, color in case.requested_colors.items()
        ),
        "other parts preserved": all(
            change[case.masks[part]].mean() <= MAX_PART_CHANGE
            for part in PARTS - case.requested_colors.keys()
        ),
        "background preserved": change[case.masks["background"]].mean() <= MAX_BACKGROUND_CHANGE,
    }
    return results | {"all three": all(results.values())}


def report_pass_rates(
    title: str, edit_image: Callable[[Image.Image, str], Image.Image], cases: list[EditCase]
) -> None:
    pass_counts: Counter[str] = Counter()
    for case in cases:
        results = check_edit(case, edit_image(case.image, case.text))
        pass_counts.update({name: int(passed) for name, passed in results.items()})
    rates = (f"{name} {count / len(cases):.1%}" for name, count in pass_counts.items())
    print(f"{title}: {', '.join(rates)}")


def main(root: str, grid_path: str | None = None) -> None:
    workspace = scenewright.load(root)
    image_size = ModelLoader(workspace.source, {}).read_image_size("editor")
    cases = list(generate_cases(1, image_size))
    report_pass_rates("the input unchanged", lambda image, _: image, cases)
    report_pass_rates("one part named", workspace.edit, cases)
    report_pass_rates("two parts named", workspace.edit, list(generate_cases(2, image_size)))
    large_cases = list(generate_cases(1, 2 * image_size))
    report_pass_rates("one part, at twice the model's size", workspace.edit, large_cases)
    if grid_path:
        columns = [
            np.vstack([case.image, workspace.edit(case.image, case.text)])
            for case in cases[:GRID_COLUMN_COUNT]
        ]
        Image.fromarray(np.hstack(columns)).save(grid_path)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The models that come with the package."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

import scenewright
from scenewright.storage.model_sources import BUNDLED_DIRECTORY
from scenewright.structures.layout import Layout, LayoutObject


@pytest.fixture(scope="module")
def bundled():
    return scenewright.load("bundled")


def generate_layout(workspace, prompt, **options):
    (sample,) = workspace.generate(prompt, until="boxes", **options)
    return sample.layout


def test_files_take_at_most_25_megabytes():
    assert sum(path.stat().st_size for path in BUNDLED_DIRECTORY.rglob("*")) <= 25e6


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("two giraffes next to a bus", {"giraffe": 2, "bus": 1}),
        ("a dog instead of a cat", {"dog": 1}),
        ("three hikers, each with a backpack", {"person": 3, "backpack": 3}),
        ("four skaters", {"person": 4, "skateboard": 4}),
        ("a giraffe and its baby", {"giraffe": 2}),
    ],
)
def test_layouts_have_the_requested_objects(bundled, prompt, expected):
    layout = generate_layout(bundled, prompt)
    assert Counter(obj.label for obj in layout.things) == expected
    assert not layout.unmet


def test_a_pizza_is_smaller_than_its_table_and_in_front_of_it(bundled):
    table, pizza = generate_layout(bundled, "a pizza on a table").things
    assert (table.label, pizza.label) == ("dining table", "pizza")
    assert pizza.xywh[2] * pizza.xywh[3] < table.xywh[2] * table.xywh[3]


def test_masks_of_one_box_differ_between_seeds(bundled):
    layout = generate_layout(bundled, "a person")
    first, second = (
        next(bundled.draw([layout], until="masks", seed=seed)).layout.things[0].mask
        for seed in (0, 1)
    )
    assert 0 < (first & second).sum() < 0.95 * (first | second).sum()


def test_the_captioner_describes_an_image(bundled):
    image = Image.new("RGB", (64, 64), "skyblue")
    image.paste("black", (24, 30, 40, 33))
    assert "sky" in bundled.describe(image)[0].split()


@pytest.mark.parametrize("noun", ["zebra", "pizza", "elephant", "bus"])
def test_the_captioner_recognizes_most_images_of_an_object(bundled, noun):
    descriptions = bundled.describe(bundled.generate(f"one {noun}", samples=8))
    assert sum(noun in description for description in descriptions) > 4


def test_a_moved_box_changes_the_image_most_where_it_was_and_where_it_is(bundled):
    layouts = [
        Layout("bus", "a bus on a street", 64, 64, (LayoutObject("bus", (left, 0.5, 0.4, 0.3)),))
        for left in (0.05, 0.55)
    ]
    before, after = (np.asarray(next(bundled.draw([layout])).picture, int) for layout in layouts)
    difference = np.abs(before - after)
    assert difference[32:51].mean() > 2 * difference[:16].mean()


def test_an_unknown_noun_gets_a_box_only_with_an_open_vocabulary(bundled):
    assert "lion" in generate_layout(bundled, "a lion in a meadow").unmet[0]
    (lion,) = generate_layout(bundled, "a lion in a meadow", open_vocabulary=True).things
    assert lion.label == "lion"
    assert set(lion.proxy_categories) <= set(bundled.categories)

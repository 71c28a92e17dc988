"""The content of the papers' figures: Hong's variations, and CookGAN's recognitions."""

from collections import Counter

import numpy as np
import pytest

from scenewright.evaluation.recognition import recognize_dishes
from scenewright.evaluation.variations import vary_objects, vary_word
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.rle import decode_mask, encode_mask


def make_object(label, left, width):
    mask = np.zeros((8, 8), bool)
    mask[:4, left : left + width] = True
    return LayoutObject(label, (left / 8, 0, width / 8, 0.5), encode_mask(mask))


def test_one_word_changes_and_its_article_agrees():
    layout = Layout("a", "A Red car, a red cat", 8, 8, (make_object("car", 0, 2),))
    variations = vary_word(layout, Counter(red=9, car=7, blue=2, orange=5))
    assert {word: variation.caption for word, variation in variations.items()} == {
        "Red": layout.caption,
        "orange": "An orange car, a red cat",
        "blue": "A blue car, a red cat",
    }
    assert {(item.id, item.things) for item in variations.values()} == {("a", layout.things)}


def test_a_word_that_names_an_object_stays():
    layout = Layout("a", "an orange on a tray", 8, 8, (make_object("orange", 0, 2),))
    assert vary_word(layout, Counter(orange=1, blue=1)) == {}


@pytest.mark.parametrize(("left", "width", "expected"), [(0, 3, (5, 3)), (1, 6, (3, 5))])
def test_the_largest_object_is_moved_with_its_mask_and_removed(left, width, expected):
    small, large, added = (
        make_object("cat", 0, 1),
        make_object("dog", left, width),
        make_object("car", 2, 2),
    )
    variations = vary_objects(
        Layout("a", "", 8, 8, (large, small)), Layout("b", "", 8, 8, (added,))
    )
    assert {name: layout.things for name, layout in variations.items()} == {
        "original": (large, small),
        "dog moved": (make_object("dog", *expected), small),
        "dog removed": (small,),
        "car added": (large, small, added),
    }
    assert decode_mask(variations["dog moved"].things[0].mask_rle, 8, 8).sum() == 4 * expected[1]


def test_recognition_ranks_by_what_distinguishes_a_dish():
    generated = np.array([[1, 0, 0, 2], [0, 1, 0, 2], [0.1, 0, 1, 2]], np.float32)
    egg, rice, _, food = np.eye(4, dtype=np.float32)
    ingredients = {
        "salt": food,
        "egg": egg,
        "rice": rice,
    }  # Salt is the most similar to every dish.
    labels = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0]], bool)
    first, second, _ = recognize_dishes(
        generated, generated, generated[::-1], ingredients, labels
    ).dishes
    assert next(iter(first.ingredients.items())) == ("egg", True)
    assert next(iter(second.ingredients.items())) == ("rice", False)
    assert (first.recipe_indices, first.image_indices) == ([0, 2, 1], [2, 0, 1])
    assert recognize_dishes(generated, generated, generated, {}, labels).dishes[0].ingredients == {}

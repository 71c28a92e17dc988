"""Examples of CookGAN's three tasks: what an image-text model recognizes in generated dishes."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from scenewright.storage.panels import PANEL_SAMPLE_COUNT

INGREDIENT_COUNT = 5
RETRIEVAL_COUNT = 3

Embeddings = NDArray[np.float32]


class Recognition(Struct, frozen=True):
    """The best matches of one generated image, in descending order.

    `ingredients` says of each name whether the recipe has it. The indices are those of samples.
    """

    ingredients: dict[str, bool]
    recipe_indices: list[int]
    image_indices: list[int]


class Recognitions(Struct, frozen=True):
    """`dishes` covers the leading samples, and retrieves among the first `pool_size`."""

    dishes: list[Recognition]
    pool_size: int


def recognize_dishes(
    generated: Embeddings,
    titles: Embeddings,
    real: Embeddings,
    ingredients: Mapping[str, Embeddings],
    ingredient_labels: NDArray[np.bool_],
) -> Recognitions:
    """The first three arguments are (N, C), and `ingredient_labels` is (N, len(ingredients)).

    Some names are similar to every image of food. So each name's similarities are standardized
    over the images, which leaves its AUC unchanged.
    """
    names = list(ingredients)
    similarities = generated @ np.reshape(list(ingredients.values()), (-1, generated.shape[1])).T
    z_scores = (similarities - similarities.mean(0)) / similarities.std(0).clip(1e-12)
    dishes = [
        Recognition(
            {
                names[column]: bool(ingredient_labels[index, column])
                for column in _find_largest(z_scores[index], INGREDIENT_COUNT)
            },
            _find_largest(titles @ embedding, RETRIEVAL_COUNT),
            _find_largest(real @ embedding, RETRIEVAL_COUNT),
        )
        for index, embedding in enumerate(generated[:PANEL_SAMPLE_COUNT])
    ]
    return Recognitions(dishes, len(generated))


def _find_largest(values: NDArray[np.floating], count: int) -> list[int]:
    return [int(index) for index in np.argsort(-values, kind="stable")[:count]]

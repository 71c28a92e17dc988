"""Pairs of true boxes whose categories one caption names. They are stored beside the weights.

No caption is parsed here. The sampler selects the pairs that satisfy a relation, so that editing
the parser retrains nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from scenewright.core.batching import Indices, select_evenly_spaced
from scenewright.data.split import Split
from scenewright.models.box_generator.parser.lexicon import Lexicon, segment_terms
from scenewright.storage.records import read_table, write_table
from scenewright.structures.boxes import FloatArray, compute_box_area, compute_box_center
from scenewright.text import words as english

BOX_PAIRS_FILE_NAME = "box_pairs.parquet"
MAX_PAIRS_PER_KEY, MAX_PAIRS = 64, 40_000
COORDINATE_LEVELS = 1000  # Rounding halves the file's size.
MIN_PAIRED_BOX_SIZE = 0.01


class BoxPairs(NamedTuple):
    """`labels` (M, 2) are category indices, and `xywh` is (M, 2, 4)."""

    labels: Indices
    xywh: FloatArray

    @classmethod
    def create_empty(cls) -> Self:
        return cls(np.zeros((0, 2), np.int64), np.zeros((0, 2, 4)))

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        """A model of release 0.1.0 has no pairs."""
        if not (path := model_directory / BOX_PAIRS_FILE_NAME).exists():
            return cls.create_empty()
        labels, *coordinates = (column.to_numpy() for column in read_table(path).columns)
        xywh = np.stack(coordinates, -1).reshape(-1, 2, 4) / COORDINATE_LEVELS
        return cls(labels.astype(np.int64).reshape(-1, 2), xywh)

    def save(self, model_directory: Path) -> None:
        """Write one row per box, so that rows 2i and 2i + 1 are a pair."""
        levels = (self.xywh.reshape(-1, 4) * COORDINATE_LEVELS).round().astype(np.int16)
        columns = {"label": self.labels.ravel(), **dict(zip("xywh", levels.T, strict=True))}
        write_table(model_directory / BOX_PAIRS_FILE_NAME, columns)


def collect_box_pairs(splits: Sequence[Split], lexicon: Lexicon) -> BoxPairs:
    """Return up to MAX_PAIRS_PER_KEY pairs for each two categories, from evenly spaced scenes."""
    boxes_by_key: defaultdict[tuple[int, int], list[FloatArray]] = defaultdict(list)
    for split in splits:
        is_usable = ~split.is_crowd & (split.xywh[:, 2:].min(1) >= MIN_PAIRED_BOX_SIZE)
        offsets = np.searchsorted(split.object_scene_indices, np.arange(len(split.ids) + 1))
        for scene_index, key in sorted(set(_find_named_pairs(split, lexicon))):
            rows = slice(offsets[scene_index], offsets[scene_index + 1])
            first, second = (
                split.xywh[rows][is_usable[rows] & (split.labels[rows] == label)] for label in key
            )
            if len(first) and len(second):
                boxes_by_key[key].append(_select_named_boxes(first, second))
    if not boxes_by_key:
        return BoxPairs.create_empty()
    counts = np.array([len(boxes) for boxes in boxes_by_key.values()])
    limits = range(MAX_PAIRS_PER_KEY, 0, -1)
    limit = next((limit for limit in limits if np.minimum(counts, limit).sum() <= MAX_PAIRS), 1)
    pairs = [
        (key, boxes[index])
        for key, boxes in sorted(boxes_by_key.items())
        for index in select_evenly_spaced(len(boxes), limit)
    ]
    keys, xywh = zip(*pairs, strict=True)
    levels = (np.array(xywh, float) * COORDINATE_LEVELS).round()
    return BoxPairs(np.array(keys), levels / COORDINATE_LEVELS)


def _find_named_pairs(split: Split, lexicon: Lexicon) -> Iterator[tuple[int, tuple[int, int]]]:
    """Yield a scene index and two labels, for each two categories that a caption names."""
    label_ids = {name: index for index, name in enumerate(split.summary.categories)}
    singularize = cache(partial(english.singularize, word_counts=lexicon.word_counts))
    for scene_index, caption in zip(
        split.caption_scene_indices.tolist(), split.captions, strict=True
    ):
        stems = list(map(singularize, english.split_words(caption)))
        terms = [term for _, _, term in segment_terms(stems, lexicon.terms)]
        names = {*map(lexicon.terms.get, terms), *map(lexicon.equipment.get, terms)}
        for key in combinations(sorted(label_ids[name] for name in names if name), 2):
            yield scene_index, key


def _select_named_boxes(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the boxes (2, 4) that a caption likeliest means: large ones, close to each other."""
    offsets = compute_box_center(first)[:, None] - compute_box_center(second)
    areas = compute_box_area(first)[:, None] * compute_box_area(second)
    scores = areas**0.5 / (0.1 + np.linalg.norm(offsets, axis=-1))
    first_index, second_index = np.unravel_index(scores.argmax(), scores.shape)
    return np.stack([first[first_index], second[second_index]])

"""The controlled changes of Hong et al.'s figures: one word of a caption, or one object.

A variation keeps its sample's id, and so its noise: only the change can alter the image.
"""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace
from PIL import Image

from scenewright.structures.boxes import clip_box, compute_box_area
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.rle import decode_mask, encode_mask
from scenewright.text.tokenization import tokenize
from scenewright.text.words import COLORS, to_word_set

REPLACEMENT_COUNT = 3
ADDED_AREA = 0.15  # As a fraction of the canvas.
MIN_SHIFT = 0.25  # As a fraction of the canvas's width.
# The words of a group are interchangeable, and describe what a layout doesn't.
WORD_GROUPS = (
    COLORS,
    to_word_set("beach desert field forest meadow park street"),
    to_word_set("cloudy rainy snowy sunny"),
    to_word_set("dawn dusk night sunset"),
)


def count_words(layouts: Iterable[Layout]) -> Counter[str]:
    return Counter(word for layout in layouts for word in tokenize(layout.caption))


def vary_word(layout: Layout, word_counts: Counter[str]) -> dict[str, Layout]:
    """`layout` and its variations, by the word that each has in one position of the caption.

    The replacements are the group's most frequent words in `word_counts`. Words that name one of
    the layout's categories stay. The result is empty if no word has a replacement.
    """
    labels = {word for instance in layout.things for word in tokenize(instance.label)}
    for group in WORD_GROUPS:
        choices = "|".join(sorted(group - labels))
        if match := re.search(rf"\b(an? )?({choices})\b", layout.caption, re.IGNORECASE):
            others = [word for word in word_counts if word in group - {match[2].lower()}]
            others.sort(key=lambda word: (-word_counts[word], word))
            if others:
                return {match[2]: layout} | {
                    word: replace(layout, caption=_replace_word(match, word))
                    for word in others[:REPLACEMENT_COUNT]
                }
    return {}


def _replace_word(match: re.Match[str], word: str) -> str:
    article = match[1][0] + ("n " if word[0] in "aeiou" else " ") if match[1] else ""
    return match.string[: match.start()] + article + word + match.string[match.end() :]


def vary_objects(layout: Layout, donor: Layout) -> dict[str, Layout]:
    """`layout` and its variations by description. Both arguments need objects with masks.

    The largest object is moved, and removed. The added object is that of `donor` whose area is
    nearest to `ADDED_AREA`, so that it is visible and leaves the others visible.
    """
    largest = max(layout.things, key=lambda item: float(compute_box_area(item.xywh)))
    added = min(donor.things, key=lambda item: abs(float(compute_box_area(item.xywh)) - ADDED_AREA))
    moved = _move_object(largest, layout.width, layout.height)
    objects_by_description = {
        "original": layout.things,
        f"{largest.label} moved": [moved if item is largest else item for item in layout.things],
        f"{largest.label} removed": [item for item in layout.things if item is not largest],
        f"{added.label} added": [*layout.things, added],
    }
    return {
        description: replace(layout, things=tuple(objects))
        for description, objects in objects_by_description.items()
    }


def _move_object(instance: LayoutObject, width: int, height: int) -> LayoutObject:
    """Shift `instance` to its mirrored position, by at least `MIN_SHIFT`, and clip it."""
    assert instance.mask_rle
    x, y, w, h = instance.xywh
    distance = 1 - w - 2 * x
    shift = round(float(np.copysign(max(abs(distance), MIN_SHIFT), distance)) * width)
    mask = Image.fromarray(decode_mask(instance.mask_rle, height, width))
    shifted_mask = np.asarray(mask.rotate(0, translate=(shift, 0)))
    xywh = clip_box((x + shift / width, y, w, h))
    return replace(instance, xywh=xywh, mask_rle=encode_mask(shifted_mask))

"""Size adjectives: their dimension, their rank and their degree."""

from functools import lru_cache
from typing import Literal, NamedTuple

from scenewright.models.box_generator.parser.schema import RelationType
from scenewright.text import wordnet

# WordNet's synonyms of "large" and "small" ("huge", "tiny") rank twice as far from zero.
BASIC_ADJECTIVES: dict[str, tuple[RelationType, int]] = {
    "big": ("larger", 1),
    "large": ("larger", 1),
    "medium": ("larger", 0),
    "small": ("larger", -1),
    "little": ("larger", -1),
    "mini": ("larger", -2),
    "tall": ("taller", 1),
    "short": ("taller", -1),
    "wide": ("wider", 1),
    "broad": ("wider", 1),
    "narrow": ("wider", -1),
    "fat": ("wider", 1),
    "skinny": ("wider", -1),
    "long": ("longer", 1),
}


class SizeAdjective(NamedTuple):
    """`dimension` is in SIZE_TYPES. `rank` is negative for the smaller end of it."""

    dimension: RelationType
    rank: int
    degree: Literal["positive", "comparative", "superlative"]


@lru_cache(4096)
def parse_size_adjective(word: str) -> SizeAdjective | None:
    if word.endswith(("ly", "ing", "ed", "s")) and word not in wordnet.load_wordnet().size_ranks:
        return None
    forms, ranks = list(wordnet.list_base_forms(word)), wordnet.load_wordnet().size_ranks
    entries = [BASIC_ADJECTIVES[form] for form in forms if form in BASIC_ADJECTIVES]
    entries += [("larger", 2 * ranks[form]) for form in forms if form in ranks]
    if not entries:
        return None
    if word.endswith("er"):
        return SizeAdjective(*entries[0], "comparative")
    return SizeAdjective(*entries[0], "superlative" if word.endswith("est") else "positive")

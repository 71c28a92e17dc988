"""Queries on the extract of WordNet 3.0 that `rebuild_wordnet` writes."""

import gzip
import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from scenewright.text.words import SINGULARIZATION_RULES

WORDNET_PATH = Path(__file__).with_name("wordnet.json.gz")
INFLECTION = re.compile(r"(.{2,}?)(e?s|ed|ing|er|est|ly)")

# A structure can be an object or a setting ("a castle"). A measure is a quantity, a shape or a
# direction, and a part is a body part.
NounType = Literal[
    "person", "animal", "object", "structure", "setting", "part", "substance", "measure", "abstract"
]
NamedConcept = Literal["young", "relative", "clothing", "food", "electronics", "time"]


class WordNet(Struct, frozen=True):
    """A concept is an index into `hypernyms` and `types`. Words are lowercase.

    - `senses` maps a noun to its concepts, the likeliest in a description of an image first.
    - `species` maps the name of a young animal to the concepts of the adults.
    - `size_ranks` is positive for synonyms of "large", and negative for those of "small".
    - `layout_verbs` and `layout_modifiers` are about count, position, size or absence.
    - `other_words` are the verbs, adjectives and adverbs that are not also nouns.
    """

    license: str
    hypernyms: list[tuple[int, ...]]
    types: list[NounType]
    named_concepts: dict[NamedConcept, int]
    senses: dict[str, tuple[int, ...]]
    irregular_plurals: dict[str, str]
    species: dict[str, tuple[int, ...]]
    size_ranks: dict[str, int]
    layout_verbs: frozenset[str]
    layout_modifiers: frozenset[str]
    other_words: frozenset[str]


@cache
def load_wordnet() -> WordNet:
    return msgspec.json.decode(gzip.decompress(WORDNET_PATH.read_bytes()), type=WordNet)


def get_senses(noun: str) -> tuple[int, ...]:
    return load_wordnet().senses.get(noun, ())


def find_animal_by_first_word(word: str) -> tuple[int, ...]:
    """Return the senses of an animal whose name has several words, and starts with `word`."""
    return _index_animals_by_first_word().get(word, ())


@cache
def _index_animals_by_first_word() -> dict[str, tuple[int, ...]]:
    wordnet = load_wordnet()
    return {
        name.partition(" ")[0]: senses
        for name, senses in wordnet.senses.items()
        if " " in name and wordnet.types[senses[0]] == "animal"
    }


def get_noun_types(noun: str) -> list[NounType]:
    """Return the type of each sense of `noun`."""
    return [load_wordnet().types[concept] for concept in get_senses(noun)]


def get_noun_type(noun: str) -> NounType | None:
    """Return the type of the first sense of `noun`, or None if it is unknown."""
    return next(iter(get_noun_types(noun)), None)


@cache
def list_ancestors(concept: int) -> tuple[int, ...]:
    """Return `concept` and its transitive hypernyms, nearest first."""
    ancestors = [concept]
    for ancestor in ancestors:
        ancestors += [item for item in load_wordnet().hypernyms[ancestor] if item not in ancestors]
    return tuple(ancestors)


def has_hypernym(noun: str, name: NamedConcept) -> bool:
    """Whether the first sense of `noun` is a kind of the concept `name`."""
    concept = load_wordnet().named_concepts[name]
    return any(concept in list_ancestors(sense) for sense in get_senses(noun)[:1])


def is_hyponym(noun: str, other: str) -> bool:
    """Whether the first sense of `noun` is a kind of that of `other`."""
    pairs = product(get_senses(noun)[:1], get_senses(other)[:1])
    return any(ancestor in list_ancestors(sense) for sense, ancestor in pairs)


def compute_similarity(first: int, second: int) -> float:
    """Return the Dice coefficient of two concepts' ancestors, which is Wu-Palmer's on a tree."""
    first_ancestors, second_ancestors = set(list_ancestors(first)), set(list_ancestors(second))
    shared_count = len(first_ancestors & second_ancestors)
    return 2 * shared_count / (len(first_ancestors) + len(second_ancestors))


def singularize_noun(word: str) -> str:
    """Return the singular of `word`. A plural with a meaning of its own is kept ("goggles")."""
    wordnet = load_wordnet()
    if word in wordnet.irregular_plurals:
        return wordnet.irregular_plurals[word]
    stems = (re.sub(suffix, replacement, word) for suffix, replacement in SINGULARIZATION_RULES)
    stem = next((stem for stem in stems if stem != word and stem in wordnet.senses), word)
    is_lexicalized = get_noun_type(word) in {"object", "animal"} and get_noun_type(stem) != "animal"
    return word if is_lexicalized or len(stem) < 3 else stem


def is_english_word(word: str) -> bool:
    wordnet = load_wordnet()
    forms = singularize_noun(word), *list_base_forms(word)
    return any(form in wordnet.senses or form in wordnet.other_words for form in forms)


def is_layout_verb(word: str) -> bool:
    return not load_wordnet().layout_verbs.isdisjoint(list_base_forms(word))


def is_layout_modifier(word: str) -> bool:
    return not load_wordnet().layout_modifiers.isdisjoint({word, word.removesuffix("ly")})


def list_base_forms(word: str) -> Iterator[str]:
    """Yield `word` and its possible stems: "spaced" may come from "spac" or "space"."""
    yield word
    if match := INFLECTION.fullmatch(word):
        stem = match[1]
        yield from (stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem))

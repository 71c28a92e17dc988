"""Rebuild wordnet.json.gz from NLTK's corpus `wordnet`, which is WordNet 3.0.

    python -m nltk.downloader wordnet
    python -m scenewright.text.rebuild_wordnet

The extract needs no download at run time, and loads in a small fraction of the corpus's time.
"""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from scenewright.text.wordnet import WORDNET_PATH, NamedConcept, NounType, WordNet

Synset = Any  # nltk has no type annotations.

LICENSE_LINE_COUNT = 29  # At the start of each data file.
MAX_SENSES = 4
# A synset has the type of the first entry that lists one of its ancestors.
TYPE_ROOTS: tuple[tuple[NounType, str], ...] = (
    ("object", "imaginary_being.n.01"),
    ("person", "person.n.01 operator.n.02"),
    ("animal", "animal.n.01"),
    ("part", "body_part.n.01 body_covering.n.01"),
    ("setting", "room.n.01 area.n.05 way.n.06 facility.n.01 place_of_business.n.01 floor.n.01"),
    ("setting", "location.n.01 body_of_water.n.01 land.n.04 land.n.02 sky.n.01 vegetation.n.01"),
    ("setting", "geological_formation.n.01 workplace.n.01 horizontal_surface.n.01 wall.n.01"),
    ("structure", "structure.n.01 celestial_body.n.01"),
    ("substance", "beverage.n.01 grass.n.01 building_material.n.01 fabric.n.01 meal.n.01"),
    ("object", "whole.n.02 food.n.02 nutriment.n.01 egg.n.02"),
    ("substance", "matter.n.03"),
    ("measure", "number.n.02 linear_unit.n.01 shape.n.02 direction.n.02 magnitude.n.01"),
    ("measure", "proportion.n.01 large_indefinite_quantity.n.01 spatial_relation.n.01"),
)
NAMED_CONCEPTS: dict[NamedConcept, str] = {
    "young": "young.n.01",
    "relative": "relative.n.01",
    "clothing": "clothing.n.01",
    "food": "food.n.02",
    "electronics": "electronic_equipment.n.01",
    "time": "time_period.n.01",
}
# Added to a sense's corpus frequency. WordNet's first "tiger" is a fierce person.
TYPE_PRIORS: dict[NounType, float] = {
    "animal": 7,
    "person": 3,
    "object": 3,
    "structure": 2,
    "setting": 2,
}
MACHINE_PRIOR = 3  # A printer is more often a machine than a person.
MAX_SIZE_WORD_SENSES = 4  # "Great" has more, and is seldom about size.
SIZE_ROOTS = {"large.a.01": 1, "small.a.01": -1}
LAYOUT_VERB_SENSES = (
    "arrange.v.01 align.v.01 space.v.01 overlap.v.02 exclude.v.01 exclude.v.02 remove.v.01 "
    "multiply.v.01 double.v.01 triple.v.01 subtract.v.01 disappear.v.01 miss.v.06 replace.v.01 "
    "shrink.v.03 enlarge.v.02 precede.v.02 separate.v.01 hide.v.01"
)
LAYOUT_DEFINITION = re.compile(
    r"\b(direction|position|distan(ce|t)|equidistant|oblique|corners|horizon(tal)?|vertical|axis"
    r"|number|quantity|times as|size|spaces|spatial|symmetr\w+|(north|south|east|west)(ward)?"
    r"|not (present|existing|included)|nonexistent|(almost|impossible to) (not|see))\b"
)


@cache
def _get_ancestor_names(synset: Synset) -> frozenset[str]:
    return frozenset({synset.name()}).union(*map(_get_ancestor_names, synset.hypernyms()))


@cache
def _classify_synset(synset: Synset) -> NounType:
    ancestors = _get_ancestor_names(synset)
    for noun_type, roots in TYPE_ROOTS:
        if not ancestors.isdisjoint(roots.split()):
            return noun_type
    return "abstract"


def _rank_senses(corpus: Any) -> dict[str, list[Synset]]:
    """Map each common noun of one or two words to its synsets, the likeliest first."""
    scores: defaultdict[str, dict[Synset, float]] = defaultdict(dict)
    for name in corpus.all_lemma_names("n"):
        words, lemmas = re.split("[_-]", name), corpus.lemmas(name, "n")
        for rank, lemma in enumerate(lemmas):
            synset, noun_type = lemma.synset(), _classify_synset(lemma.synset())
            if synset.instance_hypernyms() or not re.fullmatch("[a-z]+", "".join(words)):
                continue
            is_latin = lemma.name()[0].isupper() and synset.lemmas().index(lemma) > 1
            if len(words) > 1 and (noun_type in {"abstract", "measure", "part"} or is_latin):
                continue
            # A breed's name is often shortened: "pit bull" for "pit bull terrier".
            if len(words) <= 2 + ("domestic_animal.n.01" in _get_ancestor_names(synset)):
                score = TYPE_PRIORS.get(noun_type, 0) - rank / 4
                score += MACHINE_PRIOR * ("machine.n.01" in _get_ancestor_names(synset))
                score += lemma.count() if len(lemmas) > 1 else 0  # The lookup is slow.
                scores[" ".join(words[:2])][synset] = score
    return {
        noun: sorted(senses, key=lambda synset: -senses[synset]) for noun, senses in scores.items()
    }


def _find_species(synsets: list[Synset], senses: dict[str, list[Synset]]) -> Iterator[Synset]:
    """Yield the animals that define the young ones among `synsets`: "a young horse"."""
    for synset in synsets:
        if NAMED_CONCEPTS["young"] not in _get_ancestor_names(synset):
            continue
        for word in re.findall("[a-z]+", synset.definition()):
            for sense in senses.get(word, [])[:1]:
                is_specific = sense.max_depth() > 10 or word == "bird"
                if _classify_synset(sense) == "animal" and is_specific:
                    yield sense


def _get_first_senses(corpus: Any, parts_of_speech: str) -> dict[str, Synset]:
    """Map each word to its first synset, in the last of `parts_of_speech` that it has."""
    return {
        word: corpus.lemmas(word, part_of_speech)[0].synset()
        for part_of_speech in parts_of_speech
        for word in filter(str.isalpha, corpus.all_lemma_names(part_of_speech))
    }


def _find_size_words(corpus: Any) -> Iterator[tuple[str, int]]:
    for root, rank in SIZE_ROOTS.items():
        for synset in corpus.synset(root).similar_tos():
            for word in filter(str.isalpha, synset.lemma_names()):
                if len(corpus.lemmas(word, "a")) <= MAX_SIZE_WORD_SENSES:
                    yield word.lower(), rank


def build_wordnet(corpus: Any) -> WordNet:
    senses = _rank_senses(corpus)
    concepts: dict[Synset | str, int] = {}
    hypernyms: list[tuple[int, ...]] = []
    types: list[NounType] = []

    def add_concept(synset: Synset) -> int:
        """Intangible synsets of one type share a concept, since nothing queries their hypernyms."""
        noun_type = _classify_synset(synset)
        is_time = NAMED_CONCEPTS["time"] in _get_ancestor_names(synset)
        is_merged = noun_type in {"abstract", "measure", "part", "substance"}
        key = "time" if is_time else noun_type if is_merged else synset
        if key not in concepts:
            parents = [] if is_merged else sorted(synset.hypernyms())
            hypernyms.append(tuple(dict.fromkeys(map(add_concept, parents))))
            concepts[key] = len(types)
            types.append(noun_type)
        return concepts[key]

    def add_concepts(synsets: list[Synset]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(map(add_concept, synsets)))

    verbs, modifiers = _get_first_senses(corpus, "v"), _get_first_senses(corpus, "ra")
    irregular_forms = {word for name in "var" for word in corpus._exception_map[name]}
    species = {noun: list(_find_species(synsets, senses)) for noun, synsets in senses.items()}
    with corpus.open("data.noun") as file:
        notice = " ".join(" ".join(next(file).split()[1:]) for _ in range(LICENSE_LINE_COUNT))
    return WordNet(
        license=notice,
        hypernyms=hypernyms,
        types=types,
        named_concepts={
            name: add_concept(corpus.synset(root)) for name, root in NAMED_CONCEPTS.items()
        },
        senses={noun: add_concepts(senses[noun])[:MAX_SENSES] for noun in sorted(senses)},
        irregular_plurals={
            plural: singular
            for plural, (singular, *_) in corpus._exception_map["n"].items()
            if plural not in senses and singular in senses
        },
        species={noun: add_concepts(adults) for noun, adults in species.items() if adults},
        size_ranks=dict(_find_size_words(corpus)),
        layout_verbs=frozenset(
            verb for verb, synset in verbs.items() if synset.name() in LAYOUT_VERB_SENSES.split()
        ),
        layout_modifiers=frozenset(
            word
            for word, synset in modifiers.items()
            if LAYOUT_DEFINITION.search(synset.definition())
        ),
        other_words=frozenset({*verbs, *modifiers, *irregular_forms} - senses.keys()),
    )


if __name__ == "__main__":
    from nltk.corpus import wordnet

    document = msgspec.json.encode(build_wordnet(wordnet), order="deterministic")
    WORDNET_PATH.write_bytes(gzip.compress(document, mtime=0))

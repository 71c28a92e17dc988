"""Align a dataset's categories with WordNet, so that a beagle is a dog and a nephew a person."""

from collections.abc import Mapping

from scenewright.text import wordnet

TANGIBLE_TYPES = frozenset({"person", "animal", "object"})
MIN_SPECIES_DEPTH = 12  # The number of ancestors. Classes such as birds and fish have fewer.


class CategoryTaxonomy:
    """`concepts` maps each category of `terms` to its WordNet concepts, the likeliest first."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        synonyms: dict[str, list[str]] = {}
        for term, category in terms.items():
            if category:
                synonyms.setdefault(category, []).append(term)
        self.concepts = {name: _select_concepts(name, synonyms[name]) for name in synonyms}
        self._categories = {
            concept: name for name, concepts in self.concepts.items() for concept in concepts
        }

    def find_category(self, noun: str, is_countable: bool = False) -> str | None:
        """Return the category that the first sense of `noun` is a kind of.

        A young animal has its species' category. If `is_countable`, a food is the animal of that
        name ("two chickens"), and an unknown noun may abbreviate a breed ("a labrador").
        """
        senses = wordnet.get_senses(noun)
        if is_countable and not senses:
            senses = wordnet.find_animal_by_first_word(noun.removesuffix("s"))
        if is_countable and wordnet.has_hypernym(noun, "food"):
            types = wordnet.get_noun_types(noun)
            senses = senses[types.index("animal") :] if "animal" in types else senses
        if wordnet.get_noun_type(noun) == "person":  # WordNet's driver is only a causal agent.
            senses = wordnet.get_senses("person")
        species = wordnet.load_wordnet().species.get(noun, ())
        is_young = wordnet.has_hypernym(noun, "young")
        return next(filter(None, map(self._get_category, senses[:1] + species * is_young)), None)

    def get_label_type(self, label: str | None) -> wordnet.NounType | None:
        """Return the type of a category, or of an open-vocabulary `label`."""
        if concepts := self.concepts.get(label or ""):
            return wordnet.load_wordnet().types[concepts[0]]
        return wordnet.get_noun_type(label or "")

    def is_kind_of(self, noun: str, category: str) -> bool:
        """Whether any sense of `noun` is a kind of `category`, or `noun` ends its name."""
        concepts = *wordnet.get_senses(noun), *wordnet.load_wordnet().species.get(noun, ())
        return f" {category.lower()}".endswith(f" {noun}") or category in map(
            self._get_category, concepts
        )

    def is_variety_of(self, noun: str, category: str) -> bool:
        """Whether `noun` is a synonym of `category`, a person, or a breed or young of one species.

        Other kinds differ enough to deserve their own name: a swan is not just any bird.
        """
        concepts, senses = self.concepts.get(category, []), wordnet.get_senses(noun)
        if (
            not senses
            or f" {category.lower()}".endswith(f" {noun}")
            or not set(senses).isdisjoint(concepts)
        ):
            return True
        types = wordnet.load_wordnet().types
        return any(
            types[concept] == "person"
            or (
                types[concept] == "animal"
                and len(wordnet.list_ancestors(concept)) >= MIN_SPECIES_DEPTH
                and self.is_kind_of(noun, category)
            )
            for concept in concepts
        )

    def is_hypernym(self, noun: str, category: str) -> bool:
        """Whether `category` is a kind of `noun`, as a truck is of a vehicle."""
        return any(
            sense in wordnet.list_ancestors(concept)
            for sense in wordnet.get_senses(noun)[:1]
            if wordnet.get_noun_type(noun) in TANGIBLE_TYPES
            for concept in self.concepts.get(category, ())
        )

    def _get_category(self, concept: int) -> str | None:
        return next(filter(None, map(self._categories.get, wordnet.list_ancestors(concept))), None)


def _select_concepts(category: str, synonyms: list[str]) -> list[int]:
    """Return the sense of `category` that covers most `synonyms`, and that of its plural.

    "Cupcake" selects the baked cake over the cake of soap, and "cows" adds the concept of cattle.
    """
    types = wordnet.load_wordnet().types
    ancestor_sets = [
        {item for sense in wordnet.get_senses(term) for item in wordnet.list_ancestors(sense)}
        for term in synonyms
    ]
    concepts = []
    for name in category.lower(), f"{category.lower()}s":
        senses = wordnet.get_senses(name) or wordnet.get_senses(name.replace(" ", ""))
        if senses := tuple(sense for sense in senses if types[sense] in TANGIBLE_TYPES):
            # On a tie, a hot dog is a sausage and not a show-off.
            votes = [
                (sum(s in items for items in ancestor_sets), types[s] != "person") for s in senses
            ]
            concepts.append(senses[votes.index(max(votes))])
    return concepts

"""The record of which noun phrases request which objects, and how many."""

import re
from dataclasses import dataclass, field
from itertools import count, takewhile

from scenewright.models.box_generator.parser.cues import BOTH_SIDES
from scenewright.models.box_generator.parser.phrases import (
    NEGATIONS,
    NounPhrase,
    Sentence,
)
from scenewright.models.box_generator.parser.quantifiers import (
    COLLECTIVES,
    DEFAULT_COUNTS,
    ONE,
    SOME,
    ComparisonCue,
)
from scenewright.models.box_generator.parser.schema import (
    Comparison,
    CountRange,
    ObjectRequest,
)
from scenewright.models.box_generator.parser.tagging import LexiconTagger
from scenewright.text import wordnet
from scenewright.text import words as english


@dataclass
class Mentions:
    """The object `requests` of `sentence`, and the noun phrases that make them.

    `request_indices` maps each resolved phrase to its request, and `first_mentions` has the first
    phrase of each request. `excluded_phrases` have no request. `subset_phrases` select members of
    an earlier group.
    """

    sentence: Sentence
    tagger: LexiconTagger
    excluded_phrases: list[NounPhrase]
    requests: list[ObjectRequest] = field(default_factory=list)
    request_indices: dict[NounPhrase, int] = field(default_factory=dict)
    first_mentions: list[NounPhrase] = field(default_factory=list)
    subset_phrases: list[NounPhrase] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def has_comparison(self) -> bool:
        return any(isinstance(chunk, ComparisonCue) for chunk in self.sentence.chunks)

    def get_request_index(self, chunk_index: int) -> int | None:
        phrase = self.sentence.get_phrase(chunk_index)
        return self.request_indices.get(phrase) if phrase else None

    def set_count_range(self, request_index: int, count_range: CountRange) -> None:
        self.requests[request_index] = self.requests[request_index]._replace(
            count_range=count_range
        )

    def add_request(
        self, phrase: NounPhrase, count_range: CountRange, equipment: str | None = None
    ) -> None:
        assert phrase.label
        self.request_indices[phrase] = len(self.requests)
        self.first_mentions.append(phrase)
        self.requests.append(
            ObjectRequest(
                phrase.label,
                count_range,
                self.sentence.get_source_text(phrase),
                phrase.min_probability,
                phrase.proxy_categories,
                equipment or self._find_equipment(phrase),
            )
        )

    def _find_equipment(self, phrase: NounPhrase) -> str | None:
        """Return the skis of "a skier" and "a man skiing", or the racket for "playing tennis"."""
        terms = [" ".join(token.stem for token in phrase.body[-2:]), phrase.head.stem]
        if self.tagger.taxonomy.get_label_type(phrase.label) == "person":
            start = self.sentence.chunks.index(phrase) + 1
            for index in takewhile(self.sentence.get_word, count(start)):
                word = self.sentence.get_word(index)
                if word in NEGATIONS or self.sentence.is_boundary(index):
                    break
                terms += [
                    stem + end for stem in wordnet.list_base_forms(word) for end in ("er", "ist")
                ]
                if word.startswith("play"):
                    terms.append(f"{self.sentence.get_text(index + 1).lower()} player")
        return next(filter(None, map(self.tagger.lexicon.equipment.get, terms)), None)

    def infer_count_range(self, index: int, phrase: NounPhrase) -> CountRange:
        is_multiple = phrase.is_plural and not phrase.has_plural_label
        if not phrase.count_range:
            default_counts = filter(None, (DEFAULT_COUNTS.get(token.stem) for token in phrase.body))
            is_whole = not phrase.head.label or phrase.head.stem != phrase.label  # Not "twin beds".
            if is_multiple and is_whole and (default := next(default_counts, None)):
                return CountRange.from_count(default)
            if self.has_comparison and not phrase.has_determiner(english.POSSESSIVES):
                return SOME if phrase.is_plural else SOME._replace(low=1)
            if is_multiple and phrase.head.text in english.INVARIANT_PLURALS:
                conjuncts = self.sentence.list_conjuncts(index)  # "A cow and sheep".
                has_plural_verb = self.sentence.get_word(index + 1) in {"are", "were"}
                is_singular = (phrase.is_definite and not has_plural_verb) or conjuncts[
                    0
                ].has_article
                return CountRange(1, 1, strict=False) if is_singular else SOME._replace(low=1)
            if phrase.is_distributive:
                return SOME
            is_multiple &= not (phrase.is_indirect and phrase.head.label)  # "His teeth".
        count_range = phrase.count_range or (SOME if is_multiple else ONE)
        if count_range.strict and phrase.head.stem in COLLECTIVES:  # "Two couples".
            collective = COLLECTIVES[phrase.head.stem]
            return (
                collective.multiply(count_range)
                if phrase.is_plural or count_range == ONE
                else count_range
            )
        cues = filter(None, map(self.sentence.get_cue, (index + 1, index + 2)))
        is_on_both_sides = any(re.match(BOTH_SIDES, cue.text) for cue in cues)
        if count_range == ONE and is_on_both_sides and self.sentence.get_word(index - 1) != "and":
            return CountRange.from_count(2)
        return count_range

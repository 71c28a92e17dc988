"""A sentence as a list of chunks, with a record of the chunks that the parser has interpreted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from scenewright.models.box_generator.parser.cues import ExclusionCue, RelationCue
from scenewright.models.box_generator.parser.quantifiers import ComparisonCue
from scenewright.models.box_generator.parser.schema import CountRange
from scenewright.models.box_generator.parser.tagging import Token
from scenewright.text import wordnet
from scenewright.text import words as english

PRO_FORMS = english.to_word_set("one ones other others another")
ORDINALS = english.to_word_set("second third fourth fifth sixth")
ADDITIVE_MODIFIERS = ORDINALS | english.to_word_set(
    "another other others more different additional extra further"
)
NEGATIONS = english.to_word_set("not n't never nowhere")
# A negation of these applies to the relation: "don't put the cup on the table".
PLACING_VERBS = english.to_word_set("put place position set")
COPULAS = english.to_word_set(
    "is are was were be being been look looks appear appears seem seems become becomes"
)
# These say only that their objects are in the image.
NEUTRAL_VERB = re.compile(
    r"(draw|show|generat|mak|creat|want|see|depict|contain|includ|featur|plac|put|locat|position"
    r"|compar)"
    r"(e|e?s|ed|ing|n)?"
)
FLOATING_QUANTIFIERS = english.to_word_set("both all")  # They follow their noun: "dogs are all".
LIST_CONJUNCTIONS = english.to_word_set("and & plus then")
POSITION_WORDS = english.to_word_set(
    "side edge corner center centre middle front rear bottom level high low opposite"
)
IMAGE_NOUNS = english.to_word_set(
    "picture photo photograph image frame scene canvas shot view layout"
)


@dataclass(eq=False)
class NounPhrase:
    """`determiners` includes numerals, and `body` holds the modifiers and the head.

    `count_range` is None unless the phrase states one. In an indirect phrase, `label` is only
    implied by the words ("mouse pad", "horseback"). A distributive one starts with "each".
    `min_probability` and `proxy_categories` are as in `ObjectRequest`.
    """

    determiners: list[Token]
    body: list[Token]
    count_range: CountRange | None
    label: str | None = None
    is_indirect: bool = False
    is_distributive: bool = False
    min_probability: float = 0
    proxy_categories: tuple[str, ...] = ()

    @property
    def tokens(self) -> list[Token]:
        return self.determiners + self.body

    @property
    def head(self) -> Token:
        return (self.body or self.determiners)[-1]

    @property
    def first_token(self) -> Token:
        return (self.determiners or self.body)[0]

    @property
    def noun(self) -> str:
        """The singular head, with the preceding word if they are a compound ("coffee maker")."""
        if len(self.body) < 2:
            return self.head.stem
        modifier = self.body[-2]
        compound = f"{modifier.text} {self.head.stem}"
        # A "black cat" is a cat and a "white horse" a horse, whatever else WordNet lists.
        is_literal = modifier.text in english.COLORS or (self.head.label and modifier.tag == "JJ")
        return compound if wordnet.get_senses(compound) and not is_literal else self.head.stem

    @property
    def is_plural(self) -> bool:
        return self.head.is_plural or self.head.text in english.INVARIANT_PLURALS

    @property
    def is_definite(self) -> bool:
        return self.is_distributive or self.has_determiner(english.DEFINITE)

    @property
    def is_additive(self) -> bool:
        return any(token.text in ADDITIVE_MODIFIERS for token in self.tokens)

    @property
    def is_measure(self) -> bool:
        """Whether the head names a quantity, a shape or a direction, and no physical object."""
        types = wordnet.get_noun_types(self.noun) if self.body else []
        is_ambiguous = "measure" in types[:2] and {"object", "structure"}.isdisjoint(types)
        return types[:1] == ["measure"] or is_ambiguous or self.head.text == "most"

    @property
    def has_numeral(self) -> bool:
        """Whether the phrase states a positive count, other than by "a"."""
        return bool(self.count_range and self.count_range.high) and not self.has_article

    @property
    def has_article(self) -> bool:
        return bool(self.determiners) and self.determiners[-1].text in english.ARTICLES

    @property
    def has_plural_label(self) -> bool:
        """Whether the category name is itself this plural, as "skis" is."""
        return self.head.text.endswith("s") and (self.label or "").endswith(self.head.text)

    def has_determiner(self, words: frozenset[str]) -> bool:
        return any(token.text in words for token in self.determiners)


Chunk = NounPhrase | RelationCue | ComparisonCue | ExclusionCue | Token


@dataclass
class Sentence:
    """Each pass of the parser adds the chunks that it interprets to `consumed_indices`."""

    text: str
    chunks: list[Chunk]
    consumed_indices: set[int] = field(default_factory=set)

    def get_chunk(self, index: int) -> Chunk | None:
        return self.chunks[index] if 0 <= index < len(self.chunks) else None

    def get_phrase(self, index: int) -> NounPhrase | None:
        return chunk if isinstance(chunk := self.get_chunk(index), NounPhrase) else None

    def get_cue(self, index: int) -> RelationCue | None:
        return chunk if isinstance(chunk := self.get_chunk(index), RelationCue) else None

    def get_word(self, index: int) -> str:
        """Return the text of the chunk at `index` if it is a single token, and otherwise ""."""
        return chunk.text if isinstance(chunk := self.get_chunk(index), Token) else ""

    def get_text(self, index: int) -> str:
        """Return the text of any chunk, in its original case unless it is a cue."""
        chunk = self.get_chunk(index)
        if isinstance(chunk, NounPhrase):
            return self.get_source_text(chunk)
        if isinstance(chunk, Token):
            return self.text[chunk.start : chunk.end]
        return chunk.text.strip().replace("_", " ") if chunk else ""

    def get_source_text(self, phrase: NounPhrase) -> str:
        return self.text[phrase.first_token.start : phrase.head.end]

    def enumerate_phrases(self) -> Iterator[tuple[int, NounPhrase]]:
        return (
            (index, chunk)
            for index, chunk in enumerate(self.chunks)
            if isinstance(chunk, NounPhrase)
        )

    def is_boundary(self, index: int) -> bool:
        """Whether `index` is a clause boundary, a comma, or outside the sentence."""
        is_outside = self.get_chunk(index) is None
        return is_outside or self.get_word(index) in english.CLAUSE_BOUNDARIES | {","}

    def is_predicate(self, index: int) -> bool:
        """Whether the chunk at `index` starts a predicate of the preceding phrase."""
        chunk = self.get_chunk(index)
        if isinstance(chunk, Token):
            is_verbal = chunk.tag.startswith(("VB", "RB", "MD")) or english.is_participle(
                chunk.text
            )
            return is_verbal and chunk.text != "then"
        return isinstance(chunk, RelationCue) and chunk.form != "ordering"

    def list_conjuncts(self, last_index: int) -> list[NounPhrase]:
        """Return the phrases that "and" joins, up to the one at `last_index`."""
        phrases: list[NounPhrase] = []
        while phrase := self.get_phrase(last_index):
            phrases.insert(0, phrase)
            is_serial = self.get_word(last_index - 1) == "," and len(phrases) > 1
            if not (is_serial or self.get_word(last_index - 1) in LIST_CONJUNCTIONS):
                break
            last_index -= 2 + (self.get_word(last_index - 2) == ",")
        return phrases

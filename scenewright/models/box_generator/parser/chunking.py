"""Split a tagged sentence into noun phrases, cues and remaining tokens.

Captions seldom have a main verb, so a model trained on prose tags a noun as one. "A boat sinks"
and "two bathroom sinks" are distinguished here by number agreement, with the tags as a fallback.
"""

import re
from dataclasses import replace
from functools import cache
from itertools import accumulate

from scenewright.models.box_generator.parser.cues import (
    ExclusionCue,
    RelationCue,
    match_exclusion,
    match_relation,
)
from scenewright.models.box_generator.parser.labeling import (
    MEDIUM_NOUNS,
    assign_category,
)
from scenewright.models.box_generator.parser.partitives import merge_partitive
from scenewright.models.box_generator.parser.phrases import (
    COPULAS,
    FLOATING_QUANTIFIERS,
    IMAGE_NOUNS,
    ORDINALS,
    POSITION_WORDS,
    PRO_FORMS,
    Chunk,
    NounPhrase,
)
from scenewright.models.box_generator.parser.quantifiers import (
    COLLECTIVES,
    COUNT_NOUN,
    ONE,
    ComparisonCue,
    match_comparison,
    match_quantifier,
    match_trailing_count,
)
from scenewright.models.box_generator.parser.schema import CountRange
from scenewright.models.box_generator.parser.tagging import LexiconTagger, Token
from scenewright.text import wordnet
from scenewright.text import words as english

PARTICLES = english.to_word_set("up down out off over in")
DELIMITERS = english.FUNCTION_WORDS | english.to_word_set(
    "several many few more fewer less multiple x apiece then so what including"
)
# Every form becomes the token "each", or the determiner of the phrase that follows it.
DISTRIBUTOR = re.compile(
    r"(?:each|every)(?: single)?(?: one)?(?! other)(?: of(?: them| whom| which)?)? |apiece |per "
    r"|(?:both|all)(?: of them| of whom)? (?=hold|carr|wear|with |ha[sv])"
)
# Word pairs that act as one function word.
IDIOMS = {
    "each other": "themselves",
    "one another": "themselves",
    "no longer": "not",
    "anywhere but": "not",
    "anything but": "not",
    "not only": "also",
    "not just": "also",
    "occupied by": "is",
    "and last": "then",
    "and finally": "then",
}

Cue = RelationCue | ComparisonCue | ExclusionCue


def chunk_tokens(tokens: list[Token], tagger: LexiconTagger, open_vocabulary: bool) -> list[Chunk]:
    scanner, chunks, index = PhraseScanner(tokens, tagger, open_vocabulary), list[Chunk](), 0
    while index < len(tokens):
        previous = chunks[-1] if chunks else None
        result = (
            scanner.scan_cue(index)
            or scanner.scan_idiom(index)
            or scanner.scan_distributor(index, previous)
            or scanner.scan_phrase(index, previous)
        )
        chunk, index = result or (tokens[index], index + 1)
        chunks.append(chunk)
        if isinstance(chunk, NounPhrase) and chunk.body and scanner.is_container(chunk, index):
            chunks.append(RelationCue(("holding",), "of "))  # "A bowl of apples".
            index += 1
        elif isinstance(chunk, NounPhrase) and chunk.first_token.text == "'s":
            _rewrite_possessive_direction(chunks)
    return chunks


class PhraseScanner:
    """Scans `tokens` from an index. A `scan_` method returns a chunk and its end index, or None."""

    def __init__(self, tokens: list[Token], tagger: LexiconTagger, open_vocabulary: bool) -> None:
        self.tokens, self.tagger, self._open_vocabulary = tokens, tagger, open_vocabulary
        self._has_count_noun = any(re.fullmatch(COUNT_NOUN, token.text) for token in tokens)
        words = [token.text.replace(" ", "_") + " " for token in tokens]
        self._text, self._offsets = "".join(words), [0, *accumulate(map(len, words))]
        self.scan_cue = cache(self._scan_cue)

    def get_text(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def is_container(self, phrase: NounPhrase, end: int) -> bool:
        """Whether `phrase` is an object, and "of" and its contents follow at `end`."""
        is_object = (
            self._open_vocabulary
            and wordnet.get_noun_type(phrase.noun) == "object"
            and phrase.head.stem not in {*MEDIUM_NOUNS, *COLLECTIVES}
        )
        return self.get_text(end) == "of" and bool(phrase.label or is_object)

    def scan_idiom(self, index: int) -> tuple[Token, int] | None:
        if not (text := IDIOMS.get(f"{self.get_text(index)} {self.get_text(index + 1)}")):
            return None
        tag = "PRP" if text == "themselves" else "RB"
        return replace(
            self.tokens[index], text=text, tag=tag, end=self.tokens[index + 1].end
        ), index + 2

    def scan_distributor(self, index: int, previous: Chunk | None) -> tuple[Chunk, int] | None:
        if not (match := DISTRIBUTOR.match(self._join_tokens(index))):
            return None
        end = index + match[0].count(" ")
        token = replace(self.tokens[index], text="each", tag="DT", end=self.tokens[end - 1].end)
        is_determiner = match[0].endswith(("of ", "per ")) or (
            match[0] in {"each ", "every "} and not isinstance(previous, NounPhrase)
        )
        if is_determiner and not self.scan_cue(end) and (result := self.scan_phrase(end, token)):
            phrase, phrase_end = result
            if phrase.label or phrase.head.tag.startswith("NN"):
                return replace(phrase, is_distributive=True), phrase_end
        return token, end

    def scan_phrase(self, index: int, previous: Chunk | None) -> tuple[NounPhrase, int] | None:
        count_range, quantifier_length = match_quantifier(self._join_tokens(index))
        start = index + quantifier_length
        while not count_range and self.get_text(start) in english.DETERMINERS - {"each"}:
            if self._is_cue_after_floating_quantifier(start):
                break
            count_range, quantifier_length = match_quantifier(self._join_tokens(start))
            start += quantifier_length or 1
        if start == index and not self._can_start_bare_phrase(index, previous):
            return None
        end = self._find_phrase_end(start, count_range, has_determiner=start > index)
        is_verb = end == index + 1 == start + 1 and self.tokens[index].is_verb
        if end == index or (is_verb and self.tokens[index].tag.startswith("VB")):
            return None
        phrase = NounPhrase(self.tokens[index:start], self.tokens[start:end], count_range)
        trailing_count, length = match_trailing_count(self._join_tokens(end))
        if trailing_count and phrase.body and count_range in {None, ONE}:
            phrase.count_range, end = trailing_count, end + length
        assign_category(phrase, self.tagger, self._open_vocabulary)
        if self.get_text(end) == "of" and (result := self.scan_phrase(end + 1, self.tokens[end])):
            inner, inner_end = result
            is_container = self.is_container(phrase, end) and not phrase.label
            # "To the rear of a bus" and "the edge of the image" are about position.
            is_position = phrase.head.stem in POSITION_WORDS and (
                self.get_text(index - 1) == "to" or inner.head.stem in IMAGE_NOUNS
            )
            is_unknown = phrase.body and self.tagger.is_foreign(phrase.head)
            if not (is_container or is_position or is_unknown) and (
                merged := merge_partitive(phrase, inner)
            ):
                return merged, inner_end
        return phrase, end

    def _scan_cue(self, index: int) -> tuple[Cue, int] | None:
        text, follows_copula = self._join_tokens(index), self.get_text(index - 1) in COPULAS
        cue = (
            match_exclusion(text)
            or match_comparison(text, self._has_count_noun)
            or match_relation(text, follows_copula, self._is_terse(index))
        )
        if isinstance(cue, ComparisonCue) and re.match(r"(?:more|less) \w+ than ", text):
            cue = match_relation(text, follows_copula, is_terse=False) or cue  # "Less tall than".
        if not cue or match_quantifier(text)[1] > cue.text.count(" "):  # "At least two".
            return None
        end = index + cue.text.count(" ")
        if isinstance(cue, RelationCue) and cue.form == "intransitive" and end < len(self.tokens):
            following = self.tokens[end]
            if following.tag == "NN" and not following.is_verb:
                return None  # "In his left hand".
        if cue.text == "free " and not (index and self.tokens[index - 1].label):
            return None  # Only "car-free" excludes.
        return cue, end

    def _is_terse(self, index: int) -> bool:
        """Whether at most a plain noun phrase lies between the last separator and `index`."""
        for token in reversed(self.tokens[:index]):
            if token.text in english.CLAUSE_BOUNDARIES | english.CONJUNCTIONS:
                break
            if token.text in english.PREPOSITIONS | english.AUXILIARIES or token.is_verb:
                return False
        # In "a tank top" and "a shopping center", the region word is the head.
        is_compound = index and self.tokens[index - 1].tag == "NN"
        is_side = self.get_text(index) in {"left", "right"}
        return is_side or not is_compound or bool(self.tokens[index - 1].label)

    def _join_tokens(self, start: int) -> str:
        return self._text[self._offsets[start] :]

    def _can_start_bare_phrase(self, index: int, previous: Chunk | None) -> bool:
        """Whether a token without a determiner starts a phrase, and is no verb of `previous`."""
        follows_count = english.is_number(self.get_text(index - 1))  # "Cats x5 dogs x2".
        if index == len(self.tokens) or (isinstance(previous, NounPhrase) and not follows_count):
            return False
        token = self.tokens[index]
        if isinstance(previous, Token) and previous.text in english.PRONOUNS | english.RELATIVES:
            return False
        if isinstance(previous, NounPhrase):
            return bool(token.label)
        if isinstance(previous, Token) and previous.text == "to":
            return token.tag != "VB"
        if token.is_verb:  # "Parked cars" can start a sentence, but "is parking cars" has a verb.
            is_modifier = token.tag == "VBN" or english.is_participle(token.text)
            is_predicate = isinstance(previous, Token) and previous.text not in {"of", "with"}
            return is_modifier and not is_predicate
        return bool(token.label) or not token.tag.startswith("RB")

    def _find_phrase_end(
        self, start: int, count_range: CountRange | None, has_determiner: bool
    ) -> int:
        """Return the end index of the phrase whose body begins at `start`."""
        index, noun = start, None
        while index < len(self.tokens):
            token = self.tokens[index]
            if self._is_modifier_connector(start, index):
                index, noun = index + 1, None
                continue
            if token.text in DELIMITERS or not token.text[0].isalnum():
                break
            if index > start and self._is_new_chunk(index, noun, count_range):
                break
            if index == start and count_range and self._is_predicate_of_bare_numeral(index):
                break
            if self._is_cue_after_floating_quantifier(index):
                break
            follows_pro_form = self.get_text(index - 1) in {"one", "ones", "others"}
            if index > start and follows_pro_form and not token.label:
                break
            if noun and self._is_past_head(index, noun, count_range):
                break
            if noun and self._is_verb_of_conjuncts(start - has_determiner, index, noun):
                break
            if self.get_text(index - 1) in ORDINALS and token.is_plural and count_range == ONE:
                break  # "A third watches".
            is_noun = token.tag.startswith("NN") or (
                wordnet.get_noun_type(token.stem) == "animal" and not token.is_verb
            )
            if token.text not in english.COLORS and (token.label or is_noun):
                noun = token
            elif token.label or token.text in PRO_FORMS - {"other"}:
                noun = token if self._is_main_verb(index + 1) or token.is_plural else noun
            index += 1
        while index > start + has_determiner and self.get_text(index - 1) in english.CONJUNCTIONS:
            index -= 1
        return index

    def _is_cue_after_floating_quantifier(self, index: int) -> bool:
        """Match the cues of "are both bigger than" and "all the same size"."""
        return self.get_text(index - 1) in FLOATING_QUANTIFIERS and bool(self.scan_cue(index))

    def _is_verb_of_conjuncts(self, phrase_start: int, index: int, noun: Token) -> bool:
        """Match the "graze" of "a mare and her foal graze", which is tagged as a noun."""
        token = self.tokens[index]
        is_being = wordnet.get_noun_type(noun.stem) in {"person", "animal"}
        is_action = not token.label and wordnet.get_noun_type(token.stem) in {"abstract", "animal"}
        is_conjunct = self.get_text(phrase_start - 1) == "and"
        return is_conjunct and is_being and is_action and not token.is_plural

    def _is_main_verb(self, index: int) -> bool:
        is_verb = index < len(self.tokens) and self.tokens[index].is_verb
        return is_verb and not self._is_attributive_participle(index)

    def _is_attributive_participle(self, index: int) -> bool:
        """Whether a past participle modifies the next token: "snow covered bench"."""
        token = self.tokens[index]
        is_participle = token.tag in {"VBN", "VBD", "JJ"} or token.text.endswith("ed")
        if not is_participle or index + 1 == len(self.tokens):
            return False
        following = self.tokens[index + 1]
        is_nominal = bool(following.label) or following.tag in {"NN", "NNS", "JJ"}
        return is_nominal and following.text not in DELIMITERS

    def _is_predicate_of_bare_numeral(self, index: int) -> bool:
        """Whether the preceding numeral is a whole phrase: "and one sitting down"."""
        token, rest = self.tokens[index], self.tokens[index + 1 :]
        is_last = not rest or rest[0].text in DELIMITERS or rest[0].tag.startswith("RB")
        is_verb = not token.label and token.tag.startswith("VB")
        previous = self.get_text(index - 1)
        if previous in english.ARTICLES:
            return False
        # A noun would agree in number: "one drinks", "two more drift away".
        is_plural = previous == "more" and self.get_text(index - 2) != "one"
        if previous in {"one", "another", "more"} and token.is_plural != is_plural:
            is_verb |= not token.label and token.text not in PRO_FORMS | english.INVARIANT_PLURALS
            is_last |= token.tag == "VBZ"
        return (is_verb and is_last) or (not token.is_verb and bool(self.scan_cue(index)))

    def _is_modifier_connector(self, start: int, index: int) -> bool:
        """Match "black and white cats" and "a large, brown bear", not "an orange and bananas"."""
        if index == start:
            return False
        previous, text = self.tokens[index - 1], self.get_text(index)
        if text in PARTICLES:  # "A broken down truck".
            has_noun = self.get_text(index + 1) not in DELIMITERS | {""}
            return index == start + 1 and start > 0 and previous.is_verb and has_noun
        next_index = index + 1 + (self.get_text(index + 1) == "and")
        if text not in {"and", "&", ",", "or"} or next_index >= len(self.tokens):
            return False
        if self.get_text(next_index) in DELIMITERS or self._is_quantifier(next_index):
            return False
        if previous.label:
            return {previous.text, self.get_text(next_index)} <= english.COLORS
        has_label = any(token.label for token in self.tokens[start:index])
        is_adjective = previous.tag in {"JJ", "VBN"} and not has_label
        return is_adjective or previous.text in english.COLORS | english.CONJUNCTIONS

    def _is_quantifier(self, index: int) -> bool:
        return match_quantifier(self._join_tokens(index))[0] is not None

    def _is_new_chunk(self, index: int, noun: Token | None, count_range: CountRange | None) -> bool:
        token = self.tokens[index]
        if english.is_number(token.text):  # False in "a 747 jet" and "a black one".
            if noun and not (noun.label or noun.is_plural):
                return token.text.isalpha() and self._is_quantifier(index)
            return bool(noun) or not (count_range or token.text == "one")
        can_end = noun or not count_range or self.tokens[index - 1].label
        return not token.label and bool(can_end and self.scan_cue(index))

    def _is_past_head(self, index: int, noun: Token, count_range: CountRange | None) -> bool:
        """Whether the token at `index` is outside the phrase whose latest noun is `noun`."""
        token, is_single = self.tokens[index], count_range == ONE
        is_multiple = count_range is not None and count_range.low > 1
        if noun.text.endswith("men") and token.tag in {"NN", "NNS"} and not token.is_verb:
            return bool(token.label) and not token.is_plural  # "Women tennis players".
        if noun.text in english.INVARIANT_PLURALS and is_multiple and not token.label:
            return True  # "Two sheep graze".
        if noun.is_plural and (noun.label or not is_single):
            return bool(noun.label) or not token.label or not token.is_plural  # "Dogs play".
        is_label_suffix = (token.label or "").endswith(token.text)
        if token.is_plural and is_single and (noun.label or not is_label_suffix):
            return True  # "A boat sinks".
        if token.label:
            is_verb = token.tag == "VBZ" or (token.tag == "NNS" and not token.is_plural)
            return bool(noun.label) and is_verb and count_range in {None, ONE}  # "A man skis".
        if noun.label and token.is_plural and self.get_text(index + 1) in english.ARTICLES:
            return True  # "Above the giraffe soars a bird".
        has_complement = self.get_text(index + 1) in {"to", "from", "with", "of"}
        if noun.label and has_complement and wordnet.is_layout_modifier(token.text):
            return True  # "A bicycle parallel to a bench".
        if self._is_attributive_participle(index):  # But not "one cat chased mice".
            return is_single and self.tokens[index + 1].is_plural
        if token.is_plural and is_multiple:
            return False  # "Two pizza slices".
        next_text = self.get_text(index + 1)
        if is_multiple and not noun.label and next_text not in DELIMITERS and token.tag != "VBP":
            return False  # "Two fire fighting trucks".
        following = self.tokens[min(index + 1, len(self.tokens) - 1)]
        if is_single and not noun.label and following.label and not following.is_plural:
            return False  # "A plastic drinking cup".
        if token.is_verb or token.tag.startswith("RB"):
            return True
        return bool(noun.label) and token.tag == "JJ" and next_text in DELIMITERS | {""}


def _rewrite_possessive_direction(chunks: list[Chunk]) -> None:
    """Rewrite a final "to the dog's left" in `chunks` as "to the left of the dog"."""
    if len(chunks) > 2 and isinstance(phrase := chunks[-1], NounPhrase):
        text = "".join(f"{token.text} " for token in phrase.body) + "of "
        cue = match_relation(text, follows_copula=False, is_terse=False)
        if cue and cue.types[0] in {"left", "right"}:
            chunks[-3:] = [cue, chunks[-2]]

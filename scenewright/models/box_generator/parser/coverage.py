"""Report what the parser did not consume, if it may bear on count, position, size or exclusion.

A chunk is judged by its grammatical class and by WordNet, so a wording that no rule foresees is
reported too. Verbs, colors, settings and the like are left to the network's sentence embedding.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from scenewright.models.box_generator.parser.cues import RelationCue
from scenewright.models.box_generator.parser.labeling import is_object_phrase
from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.phrases import (
    IMAGE_NOUNS,
    NEUTRAL_VERB,
    ORDINALS,
    POSITION_WORDS,
    NounPhrase,
)
from scenewright.models.box_generator.parser.quantifiers import COUNT_NOUN
from scenewright.models.box_generator.parser.schema import format_unknown_category
from scenewright.models.box_generator.parser.sizes import parse_size_adjective
from scenewright.models.box_generator.parser.tagging import Token
from scenewright.text import wordnet
from scenewright.text import words as english

# The closed classes of negation, quantification, comparison and alternatives.
OPERATORS = english.to_word_set(
    "not n't never no none nowhere hardly barely scarcely unless if either or than more less "
    "fewer most least half twice thrice double triple x left instead except theirs absence"
)
# Between two objects, these state no position.
NEUTRAL_PREPOSITIONS = english.to_word_set("of to with for as like about from plus per")
CONTACT_TYPES = frozenset({"in", "holding", "touching"})  # Often no more than particles.
DEGREE_ADVERBS = english.to_word_set("directly slightly closely nearly mostly much right")


def describe_unparsed_chunks(mentions: Mentions) -> Iterator[str]:
    sentence = mentions.sentence
    flags = []
    for index in range(len(sentence.chunks)):
        phrase = sentence.get_phrase(index)
        is_consumed = index in sentence.consumed_indices
        modifiers = phrase.body[: -len(phrase.noun.split())] if phrase else []
        if any(mentions.tagger.is_foreign(token) for token in modifiers):
            flags.append(True)
        elif phrase and not is_consumed and is_object_phrase(sentence, index, mentions.tagger):
            yield format_unknown_category(sentence.get_source_text(phrase))
            flags.append(False)
        elif phrase and phrase in mentions.request_indices:
            flags.append(
                any(map(_is_positional_modifier, modifiers))
                or len({token.label for token in phrase.body} - {None}) > 2  # "Cat dog horse".
                or _has_unparsed_partitive(mentions, index, phrase)
            )
        else:
            flags.append(not is_consumed and _bears_on_layout(mentions, index))
    for is_unparsed, indices in groupby(range(len(flags)), flags.__getitem__):
        if is_unparsed:
            text = " ".join(map(sentence.get_text, indices))
            yield f'"{text}" wasn\'t understood, so the layout may ignore it.'


def is_foreign_text(mentions: Mentions, tokens: list[Token]) -> bool:
    """Whether the prompt has unknown words, and more of them than English function words and terms.

    Other words prove little: "chat" and "gauche" are English too.
    """
    foreign_count = sum(mentions.tagger.is_foreign(token) for token in tokens)
    english_count = sum(
        bool(token.label) or (token.text.isalpha() and token.text in english.FUNCTION_WORDS)
        for token in tokens
    )
    return foreign_count > 2 * english_count


def _is_positional_modifier(token: Token) -> bool:
    """Match "a distant car" and "the leftmost dog". Size adjectives always become relations."""
    is_adjective = token.tag.startswith(("JJ", "RB")) and not parse_size_adjective(token.text)
    is_counted = token.text in ORDINALS | {"double", "single", "much", "more"}
    is_positional = wordnet.is_layout_modifier(token.text) or token.text.endswith("most")
    return is_adjective and is_positional and not is_counted


def _bears_on_layout(mentions: Mentions, index: int) -> bool:
    chunk = mentions.sentence.chunks[index]
    if isinstance(chunk, NounPhrase):
        return _is_layout_phrase(mentions, index, chunk)
    if not isinstance(chunk, Token):  # A cue without arguments.
        return not (isinstance(chunk, RelationCue) and chunk.types[0] in CONTACT_TYPES)
    word = chunk.text
    if word in OPERATORS or english.is_number(word) or mentions.tagger.is_foreign(chunk):
        return True
    if chunk.label:  # "A man skis" has a verb.
        return not chunk.tag.startswith("VB") and chunk.label not in _list_labels(mentions)
    if word in english.PREPOSITIONS:
        has_subject = any(mentions.get_request_index(i) is not None for i in range(index))
        has_object = mentions.get_request_index(index + 1) is not None
        return has_subject and has_object and word not in NEUTRAL_PREPOSITIONS and chunk.tag != "RP"
    if word in english.FUNCTION_WORDS:
        return False
    if not POSITION_WORDS.isdisjoint(wordnet.list_base_forms(word)) and not word.endswith("ly"):
        return True
    if chunk.tag.startswith("VB"):
        return wordnet.is_layout_verb(word) or _is_geometric_verb(mentions, index)
    return _is_layout_modifier(mentions, index, chunk)


def _is_geometric_verb(mentions: Mentions, index: int) -> bool:
    """Match "a truck obscures a car" and "a cat fills the frame". Only living subjects act."""
    sentence, phrase = mentions.sentence, mentions.sentence.get_phrase(index + 1)
    indices = (mentions.get_request_index(position) for position in range(index))
    subjects = [mentions.requests[item] for item in indices if item is not None]
    if not (phrase and subjects):
        return False
    get_type = mentions.tagger.taxonomy.get_label_type
    is_inanimate = all(get_type(subject.label) == "object" for subject in subjects)
    is_relation = phrase in mentions.request_indices and not NEUTRAL_VERB.fullmatch(
        sentence.get_word(index)
    )
    return (is_inanimate and is_relation) or (
        phrase.is_definite and phrase.head.stem in IMAGE_NOUNS
    )


def _has_unparsed_partitive(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Match the words that chunking took for determiners: "the rear of", "an even number of"."""
    words = [token.text for token in phrase.determiners]
    is_position = not POSITION_WORDS.isdisjoint(words) and not mentions.sentence.get_cue(index - 1)
    return is_position or any(
        re.fullmatch(COUNT_NOUN, noun)
        and not (word in english.DETERMINERS or parse_size_adjective(word))
        for word, noun in pairwise(words)
    )


def _list_labels(mentions: Mentions) -> list[str]:
    return [request.label for request in mentions.requests]


def _is_layout_modifier(mentions: Mentions, index: int, token: Token) -> bool:
    """Match a word of position or size, and any adjective with an object: "level with a tv"."""
    if token.tag in {"JJR", "JJS", "RBR", "RBS"} or parse_size_adjective(token.text):
        return True
    has_preposition = mentions.sentence.get_word(index + 1) in {"to", "with", "of", "from"}
    has_object = has_preposition and mentions.get_request_index(index + 2) is not None
    is_degree = token.text in DEGREE_ADVERBS
    is_layout_word = wordnet.is_layout_modifier(token.text) and not is_degree
    # An adverb without a verb qualifies the relation itself: "a cup diagonally opposite a bowl".
    sentence = mentions.sentence
    is_qualifier = (
        token.text.endswith("ly") and sentence.get_phrase(index - 1) and sentence.get_cue(index + 1)
    )
    is_layout_word |= bool(is_qualifier) and not is_degree
    return is_layout_word or (has_object and token.tag.startswith(("JJ", "RB")))


def _is_layout_phrase(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Match a phrase that names no object, but a quantity, a shape or a region."""
    head = phrase.head
    if any(token.label or mentions.tagger.is_foreign(token) for token in phrase.body[-1:]):
        return not head.label or not phrase.is_plural  # A false plural is another noun: "glasses".
    if not phrase.body or english.is_number(head.text):
        return bool(phrase.count_range)
    if head.text in OPERATORS or head.text == "o'clock":
        return mentions.sentence.get_word(index + 1) == "from" or head.text in OPERATORS
    if phrase.is_measure and mentions.sentence.get_word(index + 1) == "of":
        return True
    if phrase.is_distributive and mentions.sentence.get_word(index - 1) == "for":
        return True  # "A chair for every season".
    is_position = head.stem in POSITION_WORDS and not phrase.has_determiner(english.POSSESSIVES)
    if is_position or (head.stem in IMAGE_NOUNS and phrase.has_determiner(POSITION_WORDS)):
        return True
    if not head.tag.startswith("NN"):
        return any(_is_layout_modifier(mentions, index, token) for token in phrase.body)
    if head.stem in IMAGE_NOUNS:  # "Most of the frame", "outside the frame".
        governor = mentions.sentence.get_text(index - 1)
        is_part = phrase.is_definite and phrase.first_token.text not in english.DEFINITE
        return is_part or governor in english.LOCATIVES - {"in", "on", "at", "within"}
    types, governor = wordnet.get_noun_types(phrase.noun), mentions.sentence.get_text(index - 1)
    if governor in {"in", "on", "at"} and (head.text == "size" or "setting" in types):
        is_shape = types[0] == "measure" and head.text != "size" and len(phrase.body) == 1
        return is_shape and not phrase.is_definite
    # In "a bicycle event", the category is lost without a setting or an object to explain it.
    hides_category = phrase.has_article and index == 0 and any(t.label for t in phrase.body)
    return types[:1] == ["measure"] or (hides_category and "setting" not in types)

"""Find the noun phrases that a sentence rules out."""

from collections.abc import Iterator

from scenewright.models.box_generator.parser.cues import ExclusionCue
from scenewright.models.box_generator.parser.phrases import (
    NEGATIONS,
    PLACING_VERBS,
    NounPhrase,
    Sentence,
)
from scenewright.models.box_generator.parser.quantifiers import ZERO
from scenewright.models.box_generator.parser.tagging import Token
from scenewright.text import words as english

ABSENCE_WORDS = english.to_word_set("no none nothing nobody empty bare deserted vacant blank")


def find_excluded_phrases(sentence: Sentence) -> list[NounPhrase]:
    """Match "no cats or dogs", "instead of a cat", "isn't holding a cup" and "the cat is gone"."""
    phrases: list[NounPhrase] = []
    for index, chunk in enumerate(sentence.chunks):
        if isinstance(chunk, NounPhrase):
            scope = list(_scan_excluded_list(sentence, index)) if chunk.count_range == ZERO else []
        elif isinstance(chunk, ExclusionCue) and _is_exception_to_absence(sentence, index):
            sentence.consumed_indices.add(index)
            continue
        elif isinstance(chunk, ExclusionCue):
            is_prefix = chunk.is_prefix
            scope = _scan_forward(sentence, index) if is_prefix else _scan_backward(sentence, index)
        else:
            scope = _scan_forward(sentence, index) if sentence.get_word(index) in NEGATIONS else []
        # "Two dogs minus one" excludes nothing, whereas "two dogs instead of one" is complete.
        is_subtraction = sentence.get_text(index).startswith(("minus", "except", "remov")) or (
            isinstance(chunk, ExclusionCue) and not chunk.is_prefix
        )
        if scope and (scope[0].body or not is_subtraction):
            sentence.consumed_indices.add(index)
            phrases += scope
    sentence.consumed_indices |= {
        index for index, phrase in sentence.enumerate_phrases() if phrase in phrases
    }
    return phrases


def _is_exception_to_absence(sentence: Sentence, index: int) -> bool:
    """Match "empty except for a chair" and "no animals except a cat", which request the object."""
    words = (word for i in range(index) for word in sentence.get_text(i).lower().split())
    is_exception = sentence.get_text(index).startswith(("except", "other than"))
    return is_exception and not ABSENCE_WORDS.isdisjoint(words)


def _is_verbal(sentence: Sentence, index: int) -> bool:
    chunk = sentence.get_chunk(index)
    return isinstance(chunk, Token) and (chunk.is_verb or chunk.tag.startswith(("RB", "MD")))


def _scan_forward(sentence: Sentence, index: int) -> list[NounPhrase]:
    """Return the phrases that follow the negation at `index`, after any verbs."""
    index += 1
    while _is_verbal(sentence, index):
        index += 1
    cue, phrase = sentence.get_cue(index), sentence.get_phrase(index + 1)
    if cue and cue.types == ("holding",) and not cue.is_inverse and phrase:
        index += not phrase.is_definite  # "Isn't wearing a tie".
    if sentence.get_word(index - 1) in PLACING_VERBS and sentence.get_cue(index + 1):
        return []
    return list(_scan_excluded_list(sentence, index))


def _scan_backward(sentence: Sentence, index: int) -> list[NounPhrase]:
    """Return the subject of the predicate at `index`, which is a list only if "are" agrees."""
    start = index - 1
    while _is_verbal(sentence, start) or sentence.get_word(start) in english.RELATIVES:
        start -= 1
    conjuncts = sentence.list_conjuncts(start)
    has_plural_verb = sentence.get_word(start + 1) in {"are", "were", "have"}
    is_list = has_plural_verb and len({phrase.is_definite for phrase in conjuncts}) == 1
    return conjuncts if is_list else conjuncts[-1:]


def _scan_excluded_list(sentence: Sentence, index: int) -> Iterator[NounPhrase]:
    """Yield the phrase at `index`, and those that continue it: "no cats, dogs or a bird"."""
    if not (first := sentence.get_phrase(index)):
        return
    yield first
    while True:
        separators, start = set(), index + 1
        while (word := sentence.get_word(index + 1)) in {"or", "nor", ",", "and"}:
            separators.add(word)
            index += 1
        index += 1
        if not separators or not (phrase := sentence.get_phrase(index)):
            return
        is_bare = not (phrase.determiners or phrase.count_range)
        is_parallel = (
            separators == {"and"}
            and phrase.first_token.text[:1] == first.first_token.text[:1]
            and (phrase.has_article or phrase.is_definite)
            and not sentence.is_predicate(index + 1)
        )
        if not (separators & {"or", "nor"} or is_bare or is_parallel):
            return
        sentence.consumed_indices.update(range(start, index))
        yield phrase

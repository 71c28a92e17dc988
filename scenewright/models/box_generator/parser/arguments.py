"""Find where the arguments of a cue start and end, from the chunks around it."""

from collections.abc import Sequence

from scenewright.models.box_generator.parser.counts import get_request_indices
from scenewright.models.box_generator.parser.cues import RelationCue
from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.phrases import (
    LIST_CONJUNCTIONS,
    NounPhrase,
)
from scenewright.models.box_generator.parser.schema import (
    RelationType,
)
from scenewright.text import words as english

OBJECT_PRONOUNS = english.to_word_set(
    "it them him her each itself which whom he she they himself herself"
)
# These keep the topic: it is the cat after "a cat on a bed", and the bed after "next to a bed".
SUPPORT_TYPES: frozenset[RelationType] = frozenset({"on", "in", "touching", "holding", "inside"})


def scan_phrase_list(
    mentions: Mentions, index: int, is_greedy: bool, has_subject: bool = True
) -> tuple[list[NounPhrase], int]:
    """Return the coordinated phrases from `index`, and their end index.

    Unless `is_greedy`, the list ends before a phrase that is the subject of a new clause.
    `has_subject` is whether the clause has one before `index`.
    """
    phrases: list[NounPhrase] = []
    cue, first = mentions.sentence.get_cue(index - 1), mentions.sentence.get_phrase(index)
    is_selection = cue and (cue.types == ("between",) or "est of " in cue.text)
    needs_list = is_selection and first and not first.is_plural
    end, allows_commas = index, is_greedy or has_subject or needs_list
    # In "above the bed, a clock", the comma ends the list.
    separators = LIST_CONJUNCTIONS | {","} if allows_commas else LIST_CONJUNCTIONS
    while phrase := mentions.sentence.get_phrase(index):
        index += 1
        possessed = mentions.sentence.get_phrase(index)
        if possessed and possessed.first_token.text == "'s":
            phrase = possessed if possessed.label else phrase  # "A man's bed".
            index += 1
        is_subject = mentions.sentence.is_predicate(index) and not _is_setting_adjunct(
            mentions, index
        )
        # In "above a cow and a horse flies a bird", the subject follows the verb.
        is_subject &= has_subject or is_greedy or not is_request(mentions, index + 1)
        # In "compared to a horse, a cat is", the singular verb agrees with no list.
        has_own_verb = mentions.sentence.get_word(end) == "," and (
            mentions.sentence.get_word(index) in {"is", "was"} and index == end + 2
        )
        is_new_clause = (
            not is_greedy or has_own_verb or _is_repeated_subject(mentions, phrase, phrases)
        )
        is_subset = phrase in mentions.subset_phrases and bool(phrase.label)
        if phrases and ((is_subject and is_new_clause) or is_subset):
            break
        phrases.append(phrase)
        end = index
        while mentions.sentence.get_word(index) in separators:
            index += 1
        is_closed = (
            mentions.sentence.get_word(end - 2) == "and" and mentions.sentence.get_word(end) == ","
        )
        if index == end or (is_closed and len(phrases) > 1 and index == end + 1):
            break
    return phrases, end


def scan_cue_objects(
    mentions: Mentions, index: int, cue: RelationCue, has_subject: bool
) -> tuple[list[NounPhrase], int]:
    """Return the phrases that are objects of the `cue` at `index`, and their end index."""
    if cue.form != "transitive":
        return [], index + 1
    relation_type = cue.types[0]
    phrases, end = scan_phrase_list(mentions, index + 1, is_greedy=False, has_subject=has_subject)
    is_support = relation_type in SUPPORT_TYPES - {"holding"} and not cue.is_inverse
    # In "a cat on a chair and a dog", the dog may be another subject, unless nothing follows.
    if is_support and len(phrases) > 1:
        is_last = end + (mentions.sentence.get_word(end) == ".") >= len(mentions.sentence.chunks)
        is_plain = cue.text == "on " and phrases[0].label
        if not (is_last and is_plain and mentions.sentence.get_phrase(index - 1)):
            return phrases[:1], index + 2
    joiner = "from" if cue.text.startswith("separat") else "and"
    if (
        relation_type == "between"
        and len(phrases) == 1
        and mentions.sentence.get_word(end) == joiner
    ):
        next_phrases, next_end = scan_phrase_list(
            mentions, end + 1, is_greedy=False, has_subject=has_subject
        )
        if next_phrases and not phrases[0].is_plural:
            mentions.sentence.consumed_indices.add(end)
            return phrases + next_phrases[:1], next_end
    # "Between a cup on the left and a book": the inner cue is consumed next.
    inner_cue, second = mentions.sentence.get_cue(end), mentions.sentence.get_phrase(end + 2)
    if relation_type == "between" and len(phrases) == 1 and inner_cue and second:
        return [*phrases, second][: 1 + (mentions.sentence.get_word(end + 1) == "and")], index + 1
    is_unlabeled = phrases and not get_request_indices(mentions, phrases)
    if relation_type == "beside" and is_unlabeled and _is_content_adjunct(mentions, end):
        return scan_phrase_list(mentions, end + 1, is_greedy=False, has_subject=has_subject)
    return phrases, end


def _is_repeated_subject(
    mentions: Mentions, phrase: NounPhrase, earlier: Sequence[NounPhrase]
) -> bool:
    """Match the last phrase of "a horse and a car, the horse is larger"."""
    indices = get_request_indices(mentions, earlier)
    is_subset = phrase in mentions.subset_phrases
    return is_subset or mentions.request_indices.get(phrase) in indices


def _is_setting_adjunct(mentions: Mentions, index: int) -> bool:
    """Match a cue whose object has no category, such as "in a park"."""
    cue, phrase = mentions.sentence.get_cue(index), mentions.sentence.get_phrase(index + 1)
    if not cue or not phrase:
        return False
    is_locative = cue.form == "transitive" and cue.types[0] in SUPPORT_TYPES | {"near"}
    return is_locative and not phrase.label


def _is_content_adjunct(mentions: Mentions, index: int) -> bool:
    """Match "with a cake" in "next to a plate with a cake", where the cake is the object."""
    cue = mentions.sentence.get_cue(index)
    has_content = bool(cue and "hold" in cue.text) or mentions.sentence.get_word(index) == "with"
    is_subject = mentions.sentence.is_predicate(index + 2)
    return has_content and is_request(mentions, index + 1) and not is_subject


def is_request(mentions: Mentions, index: int) -> bool:
    return mentions.get_request_index(index) is not None


def is_trailing_cue(mentions: Mentions, index: int) -> bool:
    """Match the cue in "a tv (left)", "tv: left" and "a tv (left of a sink)"."""
    cue, is_last = mentions.sentence.get_cue(index), mentions.sentence.is_boundary(index + 1)
    is_region = (
        bool(cue and cue.form == "intransitive") and mentions.sentence.get_word(index + 1) != ":"
    )
    opener = mentions.sentence.get_word(index - 1)
    is_parenthesis = cue and opener == "(" and mentions.sentence.get_phrase(index - 2)
    return bool(is_parenthesis) or (is_region and is_last and opener == ":")


def is_clause_start(mentions: Mentions, index: int, cue: RelationCue) -> bool:
    """Match the cue in "a laptop, and to its right a cup" and "and above the dog is a kite"."""
    if mentions.sentence.get_word(index + 1) in {"which", "whom"}:  # "On which a cat sits".
        return True
    if mentions.sentence.get_word(index - 1) not in {"and", ","} or cue.form == "reciprocal":
        return False
    end = index + 1 + (cue.form == "transitive")
    has_pronoun = mentions.sentence.get_word(index + 1) in OBJECT_PRONOUNS
    if cue.form == "transitive" and not has_pronoun and mentions.sentence.is_boundary(end):
        return False
    end += mentions.sentence.get_word(end) in {",", ":"}
    while mentions.sentence.get_word(end) == "there" or (
        mentions.sentence.get_word(end) and mentions.sentence.is_predicate(end)
    ):
        end += 1
    return is_request(mentions, end)


def is_after_on_phrase(mentions: Mentions, index: int) -> bool:
    """Match the second "on" of "a cat on a laptop on a table", whose subject is the laptop."""
    cue = mentions.sentence.get_cue(index - 2)
    is_on = bool(cue and cue.types == ("on",) and cue.text.startswith("on"))
    return is_on and bool(mentions.sentence.get_phrase(index - 1))

"""Resolve the phrases without a noun of their own: "two others", "a red one", "two of them"."""

from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.phrases import (
    ADDITIVE_MODIFIERS,
    FLOATING_QUANTIFIERS,
    ORDINALS,
    PRO_FORMS,
    NounPhrase,
)
from scenewright.models.box_generator.parser.quantifiers import (
    ONE,
    SOME,
)
from scenewright.models.box_generator.parser.schema import (
    SIZE_TYPES,
    CountRange,
)
from scenewright.models.box_generator.parser.sizes import parse_size_adjective
from scenewright.text import words as english


def resolve_pro_form(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Resolve a phrase without a noun: "two green ones", "three more", "two of them"."""
    if not mentions.requests or not _is_pro_form(phrase):
        return False
    if phrase.head.text in FLOATING_QUANTIFIERS:  # It selects no subset, and adds nothing.
        return True
    words, group_index = [token.text for token in phrase.tokens], _find_topic(mentions, index)
    has_modifier = words[-1] in {"one", "ones"} and len(phrase.body) > 1
    is_single = phrase.count_range in {None, ONE} and not phrase.is_plural
    # "Two zebras: one drinks, and another watches" has two.
    is_remainder = words == ["others"] or (is_single and bool(mentions.subset_phrases))
    is_group = mentions.requests[group_index].count_range != ONE or bool(mentions.subset_phrases)
    is_new = not phrase.is_definite and (has_modifier or phrase.is_additive)
    if not is_new or (is_remainder and is_group):
        return _resolve_subset(mentions, index, phrase, group_index)
    count_range = phrase.count_range or (SOME if phrase.is_plural else ONE)
    _add_similar_request(mentions, phrase, count_range, group_index)
    return True


def _resolve_subset(mentions: Mentions, index: int, phrase: NounPhrase, group_index: int) -> bool:
    """Split members off their group if they are placed or sized: "two dogs, one on the left"."""
    mentions.subset_phrases.append(phrase)
    is_remainder = phrase.is_definite or not phrase.count_range
    has_size = any(parse_size_adjective(token.text) for token in phrase.body)
    is_split = any(item in mentions.first_mentions for item in mentions.subset_phrases)
    total, size = mentions.requests[group_index].count_range, (phrase.count_range or ONE).low
    if not (has_size or is_split or _has_own_relation(mentions, index)):
        # "Two horses, three of which" and "a table for three" select no subset.
        return size <= sum(request.count_range.high for request in mentions.requests)
    if total.low == total.high > size and not (is_split and is_remainder):
        mentions.set_count_range(group_index, CountRange.from_count(total.low - size))
        _add_similar_request(mentions, phrase, CountRange.from_count(size), group_index)
    elif is_split and (is_remainder or total.low == size):
        mentions.request_indices[phrase] = group_index
    else:
        return False
    return True


def _add_similar_request(
    mentions: Mentions, phrase: NounPhrase, count_range: CountRange, request_index: int
) -> None:
    antecedent = mentions.first_mentions[request_index]
    phrase.label, phrase.proxy_categories = antecedent.label, antecedent.proxy_categories
    mentions.add_request(phrase, count_range, mentions.requests[request_index].equipment)


def _find_topic(mentions: Mentions, index: int) -> int:
    """Return the request that a pro-form continues: the latest one that is a subject.

    It is the cats in "two cats on a bed and three more", and the cat in "a dog with a cat on
    its left and another on its right". After a preposition, it is that one's previous object: the
    bag in "a woman with a bag and a man with another".
    """
    sentence, governor = mentions.sentence, mentions.sentence.get_text(index - 1)
    if sentence.get_cue(index - 1) or governor in english.PREPOSITIONS:
        for position in reversed(range(index)):
            request_index = mentions.get_request_index(position)
            if request_index is not None and sentence.get_text(position - 1) == governor:
                return request_index
    for position in reversed(range(index)):
        word = sentence.get_word(position - 1)
        is_parallel = word == "with" and governor == "and"
        is_subject = (
            sentence.is_boundary(position - 1)
            or word in english.CONJUNCTIONS | {"are", "is"}
            or (is_parallel and bool(sentence.get_cue(position + 1)))
        )
        is_subject &= sentence.get_chunk(position) not in mentions.subset_phrases
        if is_subject and (request_index := mentions.get_request_index(position)) is not None:
            return request_index
    return 0


def _has_own_relation(mentions: Mentions, index: int) -> bool:
    """Whether the phrase at `index` is the subject of a relation to a request or a region."""
    while not mentions.sentence.is_boundary(index := index + 1):
        cue, phrase = mentions.sentence.get_cue(index), mentions.sentence.get_phrase(index + 1)
        has_object = phrase and (phrase.label or phrase.head.text in PRO_FORMS)
        if cue and (has_object or cue.form == "intransitive" or cue.types[0] in SIZE_TYPES):
            return True
        if mentions.sentence.get_phrase(index):
            break
    return False


def _is_pro_form(phrase: NounPhrase) -> bool:
    """Whether `phrase` lacks a noun, and so stands for an earlier one."""
    words = [token.text for token in phrase.tokens]
    if "x" in words:
        return False
    if not phrase.body or words[-1] in PRO_FORMS | ADDITIVE_MODIFIERS | {"rest"}:
        return not phrase.is_definite or words[-1] not in ORDINALS or len(phrase.body) == 1
    if len(phrase.body) > 1 or not phrase.count_range:
        return False
    is_adjective = parse_size_adjective(words[-1]) or words[-1] in english.COLORS
    return bool(is_adjective) and not phrase.has_article  # "One big and one small".

"""Counts that depend on other counts: distribution ("each with a bag") and comparison."""

from collections.abc import Iterator, Sequence

from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.phrases import COPULAS, Chunk, NounPhrase
from scenewright.models.box_generator.parser.quantifiers import ONE, SOME, ZERO, ComparisonCue
from scenewright.models.box_generator.parser.schema import (
    SIZE_TYPES,
    Comparison,
    CountRange,
    CountRule,
)
from scenewright.models.box_generator.parser.tagging import Token
from scenewright.text import wordnet
from scenewright.text import words as english

RequestIndices = tuple[int, ...]


def get_request_indices(mentions: Mentions, chunks: Sequence[Chunk]) -> RequestIndices:
    indices = mentions.request_indices
    phrases = (chunk for chunk in chunks if isinstance(chunk, NounPhrase))
    return tuple(dict.fromkeys(indices[phrase] for phrase in phrases if phrase in indices))


def distribute_counts(mentions: Mentions) -> None:
    """Multiply the counts in the scope of each "each" by the count of its owners."""
    sentence, distributed_indices = mentions.sentence, set[int]()
    for index in range(len(sentence.chunks)):
        owners, scope = _find_distribution(mentions, index)
        for position in scope:
            phrase, request_index = (
                sentence.get_phrase(position),
                mentions.get_request_index(position),
            )
            is_new = phrase in mentions.first_mentions and request_index not in distributed_indices
            if (
                owners
                and phrase
                and request_index is not None
                and is_new
                and not phrase.is_definite
            ):
                _multiply_count(mentions, request_index, owners)
                distributed_indices.add(request_index)
    for index, phrase in sentence.enumerate_phrases():
        is_plural = phrase.is_plural or phrase.has_plural_label
        is_vague = phrase in mentions.first_mentions and is_plural and not phrase.count_range
        if is_vague and not mentions.has_comparison:
            request_index = mentions.request_indices[phrase]
            if request_index not in distributed_indices:
                _match_owner_count(mentions, index, request_index)


def extract_comparisons(mentions: Mentions) -> Iterator[Comparison]:
    chunks = mentions.sentence.chunks
    for index, cue in enumerate(chunks):
        if not isinstance(cue, ComparisonCue):
            continue
        rest = chunks[index + 1 :]
        preceding = get_request_indices(mentions, chunks[:index][::-1])
        following = get_request_indices(mentions, rest)
        markers = [offset for offset, chunk in enumerate(rest) if _is_operand_marker(chunk, cue)]
        previous = mentions.sentence.get_phrase(index - 1)
        if not cue.is_prefix and previous and previous.has_numeral and " than " in cue.text:
            continue  # "One spoon fewer than" states a difference, and not a count.
        if not cue.is_prefix:  # "Cats outnumber dogs", "cats and dogs are equal in number".
            candidates = preceding[:1] + following + preceding
        elif not get_request_indices(mentions, rest[:1]):
            continue
        elif markers:
            after_marker = get_request_indices(mentions, rest[markers[0] :])
            candidates = following[:1] + after_marker + preceding
        else:  # "Three cats and fewer dogs".
            candidates = following[:1] + preceding
        if len(operands := list(dict.fromkeys(candidates))) > 1:
            first, second = (mentions.requests[operand].text for operand in operands[:2])
            mentions.sentence.consumed_indices |= {index, *(index + 1 + i for i in markers[:1])}
            text = f"{first}, {cue.text.strip()}, {second}"
            yield Comparison(cue.rule, operands[0], operands[1], text)


def _is_operand_marker(chunk: Chunk, cue: ComparisonCue) -> bool:
    """Whether `chunk` introduces the second operand of `cue`."""
    markers = {"than", "as"} if cue.rule.sign else {"than", "as", "and"}
    return isinstance(chunk, Token) and chunk.text in markers


def _find_distribution(mentions: Mentions, index: int) -> tuple[list[NounPhrase], range]:
    """Return the owners of an "each" at `index`, and the chunk indices that it distributes."""
    sentence = mentions.sentence
    phrase = sentence.get_phrase(index)
    is_governed = bool(sentence.get_cue(index - 1)) or sentence.get_word(index - 1) == "for"
    if phrase and (phrase.is_distributive or _has_both_own(mentions, index)):
        owners = [phrase] * (phrase in mentions.request_indices or phrase.has_numeral)
        start = index - 1 - is_governed
        start -= bool(is_governed and sentence.get_word(start) and sentence.is_predicate(start))
        is_forward = not sentence.get_phrase(start)
    elif sentence.get_word(index) == "each":
        is_last = sentence.is_boundary(index + 1) or sentence.get_word(index + 1) == "and"
        follows_object = sentence.get_phrase(index - 2) if is_governed else None
        is_forward = not (is_last or follows_object or sentence.get_word(index - 2) == "with")
        owners = []
    else:
        return [], range(0)
    if is_forward:
        scope = range(index + 1, _find_scope_end(mentions, index))
    else:  # "With a kite each", "a vase on each".
        end = index - is_governed
        scope = range(end - 2 * len(sentence.list_conjuncts(end - 1)) + 1, end)
        if len(scope) > 1 and sentence.get_word(scope.start - 1) != "with":
            scope = scope[-1:]  # "Three dogs and a frisbee for each".
        positions = [i for i in range(index) if mentions.get_request_index(i) is not None]
        last = max(positions, default=index)
        # "A board tied to the roof of each", but not "cats and dogs, two of each".
        if last < scope.start and len(sentence.list_conjuncts(last)) == 1:
            scope = range(last, index)
    return owners or _find_owners(mentions, min(index, scope.start)), scope


def _has_both_own(mentions: Mentions, index: int) -> bool:
    """Match "both boys have a kite" and "all are wearing a tie", not "both sit on a bench"."""
    sentence = mentions.sentence
    cue = sentence.get_cue(index + 1 + (sentence.get_word(index + 1) in COPULAS))
    is_owning = sentence.get_word(index + 1) == "have" or (cue and cue.types == ("holding",))
    return bool(is_owning) and sentence.get_text(index).lower().startswith(("both ", "all "))


def _find_scope_end(mentions: Mentions, index: int) -> int:
    """Return the end of the clause at `index`, or the start of a location that all owners share."""
    sentence, has_object = mentions.sentence, False
    for position in range(index + 1, len(sentence.chunks)):
        cue, word = sentence.get_cue(position), sentence.get_word(position)
        location = sentence.get_phrase(position + 1)
        is_own = location and wordnet.get_noun_type(location.noun) == "part"  # "In one hand".
        is_shared = has_object and sentence.get_word(position - 1) != "and" and not is_own
        if word in english.CLAUSE_BOUNDARIES or (cue and (is_shared or cue.types[0] in SIZE_TYPES)):
            return position
        is_parenthetical = sentence.get_word(index - 1) == ","
        # A comma before "and" is serial if it isn't the first one.
        is_serial = sentence.get_word(position + 1) == "and" and (
            not is_parenthetical or "," in map(sentence.get_word, range(index, position))
        )
        if word == "," and (has_object or is_parenthetical) and not is_serial:
            is_list = sentence.get_word(position + 2) in {",", "and"}
            if not (is_list and sentence.get_phrase(position + 1)):
                return position
        has_object |= mentions.get_request_index(position) is not None
    return len(sentence.chunks)


def _find_owners(mentions: Mentions, end: int) -> list[NounPhrase]:
    """Return the nearest plural or coordinated phrases before the chunk index `end`.

    A counted noun needs no category: "three plates, each with a donut" has three donuts.
    """
    for index in reversed(range(end)):
        owners = [
            phrase
            for phrase in mentions.sentence.list_conjuncts(index)
            if phrase in mentions.request_indices
            or (phrase.has_numeral and phrase.body and not phrase.label)
        ]
        if _sum_counts(mentions, owners).high > 1:
            return owners
    return []


def _sum_counts(mentions: Mentions, owners: list[NounPhrase]) -> CountRange:
    counts = [mentions.requests[i].count_range for i in get_request_indices(mentions, owners)]
    counts += [item.count_range or ONE for item in owners if item not in mentions.request_indices]
    lows, highs, stricts = zip(ZERO, *counts, strict=True)
    return CountRange(sum(lows), sum(highs), all(stricts))


def _multiply_count(mentions: Mentions, request_index: int, owners: list[NounPhrase]) -> None:
    request, total = mentions.requests[request_index], _sum_counts(mentions, owners)
    count_range = request.count_range if request.count_range.strict else CountRange(1, 1, False)
    mentions.set_count_range(request_index, count_range.multiply(total))
    indices = get_request_indices(mentions, owners)
    if total.low != total.high and len(indices) == 1 and count_range.low == count_range.high:
        text = f"{request.text} for each of {mentions.requests[indices[0]].text}"
        rule = CountRule(0, count_range.low)
        mentions.comparisons.append(Comparison(rule, request_index, indices[0], text))


def _match_owner_count(mentions: Mentions, index: int, request_index: int) -> None:
    """Give a plural one object per owner: "two students at their laptops", "two men on horses"."""
    sentence, cue = mentions.sentence, mentions.sentence.get_cue(index - 1)
    phrase, owners = mentions.first_mentions[request_index], _find_owners(mentions, index)
    if not owners or request_index in get_request_indices(mentions, owners):
        return
    is_possessed = phrase.has_determiner(frozenset({"their"}))
    is_held = cue and cue.types[0] in {"on", "holding"}
    is_animate = mentions.tagger.taxonomy.get_label_type(phrase.label) in {"person", "animal"}
    is_used = is_held or not (is_animate or cue or sentence.get_word(index - 1) == "and")
    are_people = all(
        mentions.tagger.taxonomy.get_label_type(owner.label or owner.noun) == "person"
        for owner in owners
    )
    total = _sum_counts(mentions, owners)
    count_range = mentions.requests[request_index].count_range
    is_default = count_range == SOME or phrase.has_plural_label
    is_owned = is_possessed or (is_used and are_people and not phrase.determiners)
    if is_owned and is_default and total.low == total.high:
        mentions.set_count_range(request_index, total._replace(strict=False))

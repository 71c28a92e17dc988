"""Coreference resolution: which noun phrases request new objects, and which refer to others."""

from scenewright.models.box_generator.parser.apposition import find_redundant_appositions
from scenewright.models.box_generator.parser.exclusion import find_excluded_phrases
from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.phrases import (
    COPULAS,
    NounPhrase,
    Sentence,
)
from scenewright.models.box_generator.parser.pro_forms import resolve_pro_form
from scenewright.models.box_generator.parser.quantifiers import (
    COLLECTIVES,
    ONE,
)
from scenewright.models.box_generator.parser.schema import SIZE_TYPES
from scenewright.models.box_generator.parser.tagging import LexiconTagger
from scenewright.text import wordnet
from scenewright.text import words as english


def resolve_mentions(sentence: Sentence, tagger: LexiconTagger) -> Mentions:
    mentions = Mentions(sentence, tagger, find_excluded_phrases(sentence))
    skipped_phrases = {*mentions.excluded_phrases, *find_redundant_appositions(sentence, tagger)}
    # Indirect phrases come last, so that "mouse pad" refers to a mouse that is named later.
    for index, phrase in sorted(sentence.enumerate_phrases(), key=lambda item: item[1].is_indirect):
        if phrase in skipped_phrases or _resolve_phrase(mentions, index, phrase):
            sentence.consumed_indices.add(index)
    return mentions


def _resolve_phrase(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Return whether `phrase` was understood."""
    if (request_index := _find_descriptive_antecedent(mentions, phrase)) is not None:
        mentions.request_indices[phrase] = request_index
    elif antecedent := _find_restated_phrase(mentions, index, phrase):
        mentions.request_indices[phrase] = mentions.request_indices[antecedent]
    elif not phrase.label and not phrase.body and _is_trailing_count(mentions, index, phrase):
        for request_index, request in enumerate(mentions.requests):
            if not request.count_range.strict:
                mentions.set_count_range(request_index, phrase.count_range or ONE)
    elif not phrase.label:
        return resolve_pro_form(mentions, index, phrase)
    elif _is_color_adjective(mentions, index, phrase):
        phrase.label = None
    elif _is_description(mentions, index, phrase) or _is_existing_member(mentions, index, phrase):
        pass
    elif (request_index := _find_antecedent(mentions, index, phrase)) is not None:
        _add_reference(mentions, phrase, request_index)
    else:
        mentions.add_request(phrase, mentions.infer_count_range(index, phrase))
    return True


def _is_trailing_count(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Match "cups and forks, three of each" and "the number of cups is three"."""
    if not phrase.count_range or not english.is_number(phrase.head.text):
        return False
    is_predicate = (
        mentions.sentence.is_boundary(index + 1) and mentions.sentence.get_word(index - 1) == "is"
    )
    following = mentions.sentence.get_text(index + 1), mentions.sentence.get_text(index + 2)
    return is_predicate or "each" in following


def _is_color_adjective(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Whether a bare "orange" is the color, and not an item in a list of objects."""
    is_bare = not (phrase.determiners or phrase.count_range or mentions.sentence.get_cue(index - 1))
    if phrase.head.text not in english.COLORS or index == 0 or not is_bare:
        return False
    follows_conjunction = mentions.sentence.get_word(index - 1) in english.CONJUNCTIONS
    return not (follows_conjunction and mentions.get_request_index(index - 2) is not None)


def _is_description(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Match "shaped like a train", "two men are friends" and "a train, its cars rusty"."""
    if not mentions.requests:
        return False
    previous_word, latest = mentions.sentence.get_word(index - 1), mentions.first_mentions[-1]
    if previous_word == "like":
        return mentions.sentence.get_word(index - 2) not in english.PRONOUNS | {"would"}
    if phrase.first_token.text in {"its", "their"} and not phrase.count_range:
        return any(_is_part_of(mentions, phrase, owner) for owner in mentions.first_mentions)
    has_subject = mentions.sentence.get_phrase(index - 2) is latest and not (
        mentions.sentence.get_cue(index - 3)
    )
    is_predicate = has_subject or mentions.sentence.get_word(index - 2) in english.PRONOUNS
    is_same_kind = phrase.label == latest.label and not phrase.has_numeral
    return previous_word in COPULAS and is_predicate and is_same_kind


def _is_part_of(mentions: Mentions, phrase: NounPhrase, owner: NounPhrase) -> bool:
    """Match the cars of a train and the screens of two laptops, but not an elephant's calf."""
    if mentions.tagger.taxonomy.get_label_type(owner.label) in {"person", "animal"}:
        return False
    compound_label = mentions.tagger.lexicon.terms.get(f"{owner.head.stem} {phrase.head.stem}")
    return owner.label in {compound_label, phrase.label}


def _is_existing_member(mentions: Mentions, index: int, phrase: NounPhrase) -> bool:
    """Match "two zebras graze while one zebra looks up" and "three men dressed as cowboys"."""
    groups = [mention for mention in mentions.first_mentions if mention.label == phrase.label]
    if not groups or mentions.has_comparison:
        return False
    group, previous_word = groups[-1], mentions.sentence.get_word(index - 1)
    if previous_word == "as":
        follows_participle = english.is_participle(mentions.sentence.get_word(index - 2))
        return follows_participle and phrase.count_range in {None, ONE}
    if previous_word in {"or", "including"}:
        return True
    if not group.is_plural or phrase.is_plural or mentions.sentence.get_chunk(index - 2) is group:
        return False
    if phrase.first_token.text != "one":
        return phrase.first_token.text == "the" and mentions.sentence.is_boundary(index - 1)
    is_subset = _is_compatible(group, phrase) or group.head.stem == group.label
    is_last = (
        mentions.sentence.is_boundary(index + 1) and mentions.sentence.get_word(index + 1) != ","
    )
    return is_subset and not is_last and not phrase.is_additive


def _find_descriptive_antecedent(mentions: Mentions, phrase: NounPhrase) -> int | None:
    """Return the request that "the animal", "the vehicle" or "the latter" refers to."""
    if not phrase.is_definite or not mentions.requests or phrase.count_range:
        return None
    if phrase.head.text in {"former", "latter"}:
        return len(mentions.requests) - 1 if phrase.head.text == "latter" else 0
    if phrase.head.stem == phrase.label and not phrase.proxy_categories:
        return None
    matches = [
        index
        for index, request in enumerate(mentions.requests)
        if mentions.tagger.taxonomy.is_hypernym(phrase.head.stem, request.label)
    ]
    return matches[-1] if matches and len(phrase.body) == 1 else None


def _find_restated_phrase(mentions: Mentions, index: int, phrase: NounPhrase) -> NounPhrase | None:
    """Resolve the repetitions in "it is a big cat and a small dog" and "its mother, a cow"."""
    sentence = mentions.sentence
    earlier = [item for item in mentions.first_mentions if item.label == phrase.label]
    if not (earlier and phrase.has_article) or phrase.is_additive or earlier[-1].is_plural:
        return None
    start = sentence.chunks.index(sentence.list_conjuncts(index)[0])
    is_predicate = sentence.get_word(start - 2) == "it" and sentence.get_word(start - 1) in COPULAS
    is_apposition = (
        sentence.get_chunk(index - 2) is earlier[-1]
        and earlier[-1].has_determiner(english.POSSESSIVES)
        and sentence.get_word(index - 1) == ","
        and sentence.is_boundary(index + 1)
    )
    return earlier[-1] if is_predicate or is_apposition else None


def _find_antecedent(mentions: Mentions, index: int, phrase: NounPhrase) -> int | None:
    """Return the index of the existing request that `phrase` refers to, if there is one."""
    phrases = mentions.first_mentions
    candidates = [i for i, request in enumerate(mentions.requests) if request.label == phrase.label]
    if not candidates or phrase.is_additive:
        return None
    matches = [i for i in candidates if _is_compatible(phrases[i], phrase)]
    is_counted = phrase.count_range and phrase.count_range.low > 1 and not phrase.min_probability
    if phrase.is_indirect and not is_counted and not phrases[candidates[-1]].is_indirect:
        return candidates[-1]
    if phrase.is_definite or (phrase.has_determiner(english.POSSESSIVES) and phrase.has_numeral):
        is_renamed = phrase.is_definite and _is_renaming(mentions, index, phrase, candidates[-1])
        return matches[-1] if matches else candidates[-1] if is_renamed else None
    if not matches:
        return None
    antecedent = phrases[matches[-1]]
    if _continues_size_chain(mentions.sentence, index, antecedent):
        return matches[-1]
    if not phrase.count_range:
        adds_objects = phrase.is_plural and mentions.requests[matches[-1]].count_range == ONE
        return matches[-1] if mentions.has_comparison or not adds_objects else None
    is_group = phrase.is_plural and (antecedent.is_plural or antecedent.is_distributive)
    states_count = not antecedent.count_range and (mentions.has_comparison or is_group)
    return matches[-1] if states_count else None


def _continues_size_chain(sentence: Sentence, index: int, antecedent: NounPhrase) -> bool:
    """Match the second dog of "a cat bigger than a dog, and a dog bigger than a cow"."""
    start = index + 1
    while sentence.get_word(start) in COPULAS | english.RELATIVES:
        start += 1
    cues = sentence.get_cue(sentence.chunks.index(antecedent) - 1), sentence.get_cue(start)
    return antecedent.has_article and all(cue and cue.types[0] in SIZE_TYPES for cue in cues)


def _is_renaming(mentions: Mentions, index: int, phrase: NounPhrase, request_index: int) -> bool:
    """Whether a definite `phrase` is another name for a request: "two men ... the friends"."""
    mention, request = mentions.first_mentions[request_index], mentions.requests[request_index]
    if phrase.head.stem == phrase.label and len(phrase.body) == 1:
        return True
    if mention.head.stem == phrase.head.stem or mentions.sentence.get_cue(index - 1):
        return False  # Their modifiers differ, or a relation holds between them.
    if (
        mentions.sentence.get_chunk(index - 2) is mention
        and mentions.sentence.get_word(index - 1) == "and"
    ):
        return False
    if phrase.is_plural or phrase.is_distributive or phrase.head.stem in COLLECTIVES:
        has_same_count = phrase.count_range in {None, request.count_range}
        return request.count_range.low > 1 and has_same_count
    is_person = phrase.label == mentions.tagger.lexicon.terms.get("person")
    # "The lady" can be a woman, whereas "the catcher" is seldom the man.
    nouns = mention.head.stem, phrase.head.stem
    is_same_kind = wordnet.is_hyponym(*nouns) or wordnet.is_hyponym(*nouns[::-1])
    is_subject = mentions.sentence.is_boundary(
        index - 1 - (mentions.sentence.get_word(index - 1) == "and")
    )
    return is_subject and (is_same_kind or not is_person)


def _add_reference(mentions: Mentions, phrase: NounPhrase, request_index: int) -> None:
    mentions.request_indices[phrase] = request_index
    request, count_range = mentions.requests[request_index], phrase.count_range
    if not count_range or not count_range.strict or phrase.is_indirect:
        return
    text = mentions.sentence.get_source_text(phrase)
    if not request.count_range.strict:
        mentions.requests[request_index] = request._replace(count_range=count_range, text=text)
    elif count_range.low > request.count_range.high and not mentions.has_comparison:
        mentions.warnings.append(f'"{text}" contradicts "{request.text}".')


def _is_compatible(earlier: NounPhrase, later: NounPhrase) -> bool:
    """Whether the heads agree, and `earlier` has no modifiers or all those of `later`."""
    earlier_modifiers = {token.text for token in earlier.body[:-1]}
    later_modifiers = {token.text for token in later.body[:-1]}
    # "The table" can be "a dining table".
    has_same_head = f" {earlier.head.stem}".endswith(f" {later.head.stem}")
    return has_same_head and (not earlier_modifiers or later_modifiers <= earlier_modifiers)

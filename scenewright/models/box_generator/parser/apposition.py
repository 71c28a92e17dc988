"""Find the phrases that would count objects twice: "two people, a man and a woman"."""

from collections.abc import Iterator

from scenewright.models.box_generator.parser.phrases import NounPhrase, Sentence
from scenewright.models.box_generator.parser.quantifiers import COLLECTIVES, ONE
from scenewright.models.box_generator.parser.tagging import LexiconTagger


def find_redundant_appositions(sentence: Sentence, tagger: LexiconTagger) -> Iterator[NounPhrase]:
    """Yield each group whose members are all listed, and each single member of a group."""
    phrases = dict(sentence.enumerate_phrases())
    for index, group in phrases.items():
        total = group.count_range
        is_listed = sentence.get_word(index + 1) == ":" and index + 2 in phrases
        if is_listed and group.head.stem in COLLECTIVES and phrases[index + 2].label == group.label:
            yield group  # "A giraffe family: two adults and a baby".
        if not (group.body and total and total.low > 1 and total.strict):
            continue
        following = {i: phrase for i, phrase in phrases.items() if i > index and phrase.label}
        members = {
            i: phrase
            for i, phrase in following.items()
            if phrase.label == group.label
            or tagger.taxonomy.is_hypernym(group.noun, phrase.label or "")
        }
        if not members or min(members) != min(following):
            continue
        start, end = min(members), max(members) + 1
        start -= sentence.get_text(start - 1).lower() == "one"  # "One a beagle, the other a pug".
        separator, is_adjacent = sentence.get_word(start - 1), start == index + 2
        if separator not in {",", ":", "("} or not (is_adjacent or sentence.is_boundary(end)):
            continue
        # Otherwise it is a list of different objects: "two women, a man and a boy".
        is_description = (
            separator != ","
            or all(
                group.head.stem in {member.head.stem, member.label} or member.label != group.label
                for member in members.values()
            )
            or tagger.taxonomy.is_hypernym(group.noun, group.label or "")
            or (sentence.get_word(end) == "," and sentence.is_predicate(end + 1))
        )
        member_count = sum((member.count_range or ONE).low for member in members.values())
        if is_description and len(members) > 1 and member_count == total.low:
            yield group
        elif is_description and is_adjacent and len(members) == 1:
            yield from (item for item in members.values() if item.first_token.text == "one")

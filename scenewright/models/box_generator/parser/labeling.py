"""Give each noun phrase its label: a category, or with an open vocabulary its own noun."""

import re

from scenewright.models.box_generator.parser.cues import RelationCue
from scenewright.models.box_generator.parser.lexicon import MIN_FREQUENT_COUNT
from scenewright.models.box_generator.parser.phrases import (
    COPULAS,
    IMAGE_NOUNS,
    PRO_FORMS,
    NounPhrase,
    Sentence,
)
from scenewright.models.box_generator.parser.quantifiers import COLLECTIVES, ONE, ZERO
from scenewright.models.box_generator.parser.schema import SIZE_TYPES
from scenewright.models.box_generator.parser.tagging import LexiconTagger
from scenewright.models.box_generator.parser.taxonomy import TANGIBLE_TYPES
from scenewright.text import wordnet
from scenewright.text import words as english

INDEFINITE_PRONOUNS = english.to_word_set("someone somebody anyone anybody nobody")
PERSON_COLLECTIVES = english.to_word_set("couple crowd")
# Nouns that denote a part or a property of the image, or no particular object.
ABSTRACT_NOUNS = english.to_word_set(
    "number total side top bottom left right middle center centre corner front back background "
    "foreground distance close closeup day time way thing object item something nothing else "
    "color colour size rest former latter half everything anything o'clock viewer"
)
NON_OBJECT_HEADS = ABSTRACT_NOUNS | PRO_FORMS | english.COLORS | frozenset(COLLECTIVES)
# These denote the image itself, unless they are counted, listed or placed.
MEDIUM_NOUNS = IMAGE_NOUNS | english.to_word_set("camera drawing painting")
LITTER_NOUNS = english.to_word_set("litter brood")
AGE_NOUNS = english.to_word_set("baby newborn infant young youngster juvenile adult child mate")
SEX_NOUNS = english.to_word_set("bull cow boar sow hen")  # Of many species: "an elephant cow".
# A noun of these types never takes the category of a similar word: a cowshed is no cow.
DISTINCT_TYPES = frozenset({"animal", "person", "structure", "setting"})
KIN_PREFIX = re.compile("^(?:grand|step)")
SIBLING_SIMILARITY = 0.87  # A zebra's young is a foal too, but a dog's is not.
# Below these probabilities of its category, a phrase gets no box.
COMPOUND_MIN_PROBABILITY, AMBIGUOUS_TERM_MIN_PROBABILITY = 0.5, 0.15


def assign_category(phrase: NounPhrase, tagger: LexiconTagger, open_vocabulary: bool) -> None:
    """Set `phrase.label` from its head, or from the modifier of a transparent compound."""
    if not phrase.body:
        return
    head, terms = phrase.head, tagger.lexicon.terms
    modifier = phrase.body[-2] if len(phrase.body) > 1 else None
    has_noun_modifier = modifier and modifier.tag.startswith("NN")  # "A giraffe couple".
    if head.text in INDEFINITE_PRONOUNS or (head.text == "one" and phrase.first_token.text == "no"):
        phrase.label = terms.get("person")
        phrase.count_range = ZERO if head.text == "nobody" else phrase.count_range
    elif (head.stem in PERSON_COLLECTIVES and not has_noun_modifier) or head.stem == "adult":
        phrase.label = terms.get("person")
    elif phrase.noun != head.stem and wordnet.get_noun_type(phrase.noun) == "animal":
        phrase.label = tagger.taxonomy.find_category(phrase.noun)  # "Pit bull", "sea lion".
    elif head.label:
        _assign_term_category(phrase, head.label, tagger)
    elif modifier and modifier.label and tagger.is_transparent_compound(modifier, head):
        phrase.label, phrase.is_indirect = modifier.label, True
        if head.is_plural and head.tag == "VBZ":
            phrase.body.pop()
    elif head.tag.startswith(("NN", "JJ")) and head.text not in NON_OBJECT_HEADS:
        is_countable = bool(phrase.count_range) or phrase.is_plural
        is_noun = head.tag.startswith("NN") or wordnet.get_noun_type(phrase.noun) == "animal"
        if is_noun and head.stem not in terms and not _is_false_person(head.stem, tagger):
            noun = phrase.noun if wordnet.get_senses(head.stem) else KIN_PREFIX.sub("", head.text)
            noun = wordnet.singularize_noun(noun) if noun != phrase.noun else noun
            phrase.label = tagger.taxonomy.find_category(noun, is_countable)
        is_distinct = open_vocabulary or wordnet.get_noun_type(head.stem) in DISTINCT_TYPES
        if not phrase.label and not (wordnet.get_senses(head.stem) and is_distinct):
            phrase.label = tagger.find_similar_category(head.stem)
    if open_vocabulary and phrase.label and not phrase.is_indirect and head.stem not in COLLECTIVES:
        noun = head.stem if head.label else phrase.noun
        is_countable = bool(phrase.determiners or phrase.count_range) or phrase.is_plural
        if is_countable and not tagger.taxonomy.is_variety_of(noun, phrase.label):
            # The captions call a helicopter an airplane, but here it has its own name.
            phrase.label, phrase.proxy_categories = noun, (phrase.label,)
            phrase.min_probability = 0


def assign_contextual_labels(
    sentence: Sentence, tagger: LexiconTagger, open_vocabulary: bool
) -> None:
    """Label the phrases whose label depends on the other chunks of `sentence`."""
    for index, phrase in sentence.enumerate_phrases():
        if phrase.label:
            # The owners in "chef's hats" and "their parent's bed" need no box of their own.
            is_owner = sentence.get_text(index + 1).startswith(("'s", "\u2019s"))
            phrase.is_indirect |= is_owner and not (phrase.count_range or phrase.is_definite)
            continue
        cues = filter(None, map(sentence.get_cue, (index - 1, index + 1)))
        modifier_label = phrase.body[-2].label if len(phrase.body) > 1 else None
        if open_vocabulary and is_object_phrase(sentence, index, tagger):
            phrase.label = phrase.noun
            if phrase.noun not in tagger.taxonomy.concepts:
                phrase.proxy_categories = tagger.find_proxy_categories(phrase.noun)
        elif modifier_label and (phrase.has_numeral or any(map(_is_positional_cue, cues))):
            # The network decides whether "a car mirror" or "two carrot sticks" get boxes.
            phrase.label, phrase.is_indirect = modifier_label, True
            phrase.min_probability = COMPOUND_MIN_PROBABILITY
    for index, phrase in sentence.enumerate_phrases():
        if animal := _find_kin_species(sentence, index, phrase, tagger):
            phrase.label, phrase.proxy_categories = animal
            phrase.min_probability, phrase.is_indirect = 0, False


def is_object_phrase(sentence: Sentence, index: int, tagger: LexiconTagger) -> bool:
    """Whether the phrase at `index` counts or places an object, as opposed to a setting, a part,
    a material or an event.
    """
    phrase = sentence.get_phrase(index)
    if not phrase or not phrase.body or {phrase.head.stem, phrase.head.text} & NON_OBJECT_HEADS:
        return False
    if not (phrase.head.tag.startswith("NN") or phrase.count_range) or phrase.head.text == "x":
        return False
    is_being = wordnet.get_noun_type(phrase.noun) in {"person", "animal"}
    is_part = phrase.has_determiner(frozenset({"its", "'s"})) and not is_being
    if is_part or wordnet.has_hypernym(phrase.noun, "time"):
        return False
    owners = (other for i, other in sentence.enumerate_phrases() if i < index and other.label)
    has_human_owner = any(
        tagger.taxonomy.get_label_type(owner.label) == "person" for owner in owners
    )
    if phrase.has_determiner(frozenset({"their"})) and not has_human_owner:
        return False  # "Their stripes".
    if sentence.get_word(index - 1) in {"like", "as"} and index > 1:
        return False
    types = wordnet.get_noun_types(phrase.noun) or ["object"]
    previous_text = sentence.get_text(index - 1).lower()
    is_locative = previous_text in english.LOCATIVES
    cues = [cue for cue in map(sentence.get_cue, (index - 1, index + 1)) if cue]
    if any(cue.types[0] in SIZE_TYPES | {"left", "right"} for cue in cues) and not is_locative:
        return not (phrase.is_definite and is_scene_phrase(phrase))
    if phrase.has_numeral or (phrase.count_range and phrase.count_range.low > 1):
        is_unit = sentence.get_word(index + 1) in {"from", "apart", "away"}  # "Three meters from".
        return not is_unit and (types[0] not in {"part", "measure"} or "object" in types)
    is_listed = index == 0 or previous_text in english.CONJUNCTIONS | english.CLAUSE_BOUNDARIES
    is_placed = not is_locative and any(map(_is_positional_cue, cues))
    if phrase.head.stem in MEDIUM_NOUNS:
        is_conjunct = sentence.is_boundary(index + 1) or sentence.get_word(index + 1) == "and"
        return phrase.has_article and types[0] == "object" and (is_placed or is_conjunct)
    if types[0] in TANGIBLE_TYPES or (types[0] == "substance" and phrase.has_article):
        is_attire = previous_text == "in" and wordnet.has_hypernym(phrase.noun, "clothing")
        is_setting = is_locative and phrase.is_definite and phrase.noun in tagger.setting_words
        is_countable = phrase.determiners or phrase.is_plural or is_listed or is_placed
        return bool(is_countable) and not is_attire and not is_setting
    if is_locative or types[0] == "setting" or phrase.has_determiner(english.POSSESSIVES):
        return False
    if types[0] == "structure":
        is_scene = index == 0 and sentence.get_word(1) == "with"
        return not (is_scene and phrase.noun in tagger.setting_words)
    has_object_sense = not TANGIBLE_TYPES.isdisjoint(types)
    is_argument = is_placed or is_listed or previous_text in COPULAS
    return phrase.has_article and (has_object_sense or is_placed) and is_argument


def is_scene_phrase(phrase: NounPhrase) -> bool:
    """Whether `phrase` names the image, or a setting that fills it."""
    return phrase.head.stem in IMAGE_NOUNS or wordnet.get_noun_type(phrase.noun) == "setting"


def _assign_term_category(phrase: NounPhrase, category: str, tagger: LexiconTagger) -> None:
    """Label a phrase whose head is a term of the lexicon, which may only resemble `category`."""
    head, is_multiple = phrase.head, phrase.count_range and phrase.count_range.low > 1
    if head.text in tagger.lexicon.false_plurals and not is_multiple:
        return
    types = wordnet.get_noun_types(head.stem)
    if not types or head.stem in COLLECTIVES or tagger.taxonomy.is_kind_of(head.stem, category):
        phrase.label = category
        return
    phrase.label, phrase.is_indirect = category, types[0] in {"part", "setting"}
    if head.stem in tagger.ambiguous_terms:
        phrase.min_probability = AMBIGUOUS_TERM_MIN_PROBABILITY


def _is_false_person(noun: str, tagger: LexiconTagger) -> bool:
    """Match "stroller" and "hood": WordNet puts a person first, and the captions an object."""
    is_frequent = tagger.lexicon.word_counts.get(noun, 0) >= MIN_FREQUENT_COUNT
    types = wordnet.get_noun_types(noun)
    is_ambiguous = types[:1] == ["person"] and not {"object", "structure"}.isdisjoint(types)
    return is_frequent and is_ambiguous and not _is_kin_noun(noun)


def _is_positional_cue(cue: RelationCue) -> bool:
    return cue.types[0] not in {"touching", "holding", "in", "near", "inside"} or (
        cue.text.startswith("near")
    )


def _is_kin_noun(noun: str) -> bool:
    """Whether `noun` names a relative or an age in any species."""
    return noun in AGE_NOUNS or wordnet.has_hypernym(noun, "relative")


def _find_kin_species(
    sentence: Sentence, index: int, phrase: NounPhrase, tagger: LexiconTagger
) -> tuple[str | None, tuple[str, ...]] | None:
    """Return the label and proxy categories of the animal that a kin or young noun belongs to.

    That animal is a modifier ("elephant calf") or an earlier phrase ("a giraffe and its baby").
    """
    noun, is_possessed = phrase.head.stem, phrase.has_determiner(english.POSSESSIVES)
    species = wordnet.load_wordnet().species.get(noun, ())
    is_young = bool(species) or wordnet.has_hypernym(noun, "young")
    is_young |= noun in LITTER_NOUNS and phrase.count_range not in {None, ONE}
    is_kin = is_young or _is_kin_noun(noun) or (noun == "one" and is_possessed)
    modifier_label = phrase.body[-2].label if len(phrase.body) > 1 else None
    takes_species = is_kin or noun in SEX_NOUNS or noun in COLLECTIVES
    if takes_species and tagger.taxonomy.get_label_type(modifier_label) == "animal":
        return modifier_label, ()
    if not is_kin:
        return None
    earlier = [
        (other, tagger.taxonomy.get_label_type(other.label or other.noun))
        for other_index, other in sentence.enumerate_phrases()
        if other_index < index and other.body
    ]
    beings = [
        other for other, name in earlier if name == "animal" or (name == "person" and other.label)
    ]
    animals = [other for other, name in earlier if name == "animal"]
    animal = animals[-1] if animals else None
    if not animal:
        return None
    if species:
        is_related = any(
            wordnet.compute_similarity(sense, adult) >= SIBLING_SIMILARITY
            for sense in wordnet.get_senses(animal.label or animal.noun)[:1]
            for adult in species
        )
        is_related |= is_possessed and beings[-1] is animal and not phrase.head.label
    elif beings == animals:
        has_role = any(_is_kin_noun(token.stem) for token in animal.body)  # "A mother giraffe".
        is_member = sentence.get_word(index - 1) == ":" or (animal.is_plural and noun == "adult")
        has_role &= not phrase.is_indirect  # "A children's book".
        is_related = is_possessed or has_role or is_member or is_young
    else:
        is_related = phrase.has_determiner(frozenset({"its"}))
    return (animal.label, animal.proxy_categories) if is_related else None

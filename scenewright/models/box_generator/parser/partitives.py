"""Merge two noun phrases that "of" joins into one, with the count that they state together."""

from dataclasses import replace

from scenewright.models.box_generator.parser.labeling import LITTER_NOUNS
from scenewright.models.box_generator.parser.phrases import NounPhrase
from scenewright.models.box_generator.parser.quantifiers import COLLECTIVES, ONE, SOME, ZERO
from scenewright.models.box_generator.parser.sizes import parse_size_adjective
from scenewright.text import words as english

QUANTITY_NOUNS = english.to_word_set("number amount count quantity total size one piece slice")


def merge_partitive(outer: NounPhrase, inner: NounPhrase) -> NounPhrase | None:
    """Merge "`outer` of `inner`", as in "a pair of dogs". Return None for "a bowl of apples"."""
    collective = COLLECTIVES.get(outer.head.stem)
    is_group = outer.label or outer.head.stem in LITTER_NOUNS
    if is_group and not inner.body and inner.count_range:  # "A family of four".
        return replace(outer, count_range=inner.count_range)
    if outer.label and not collective and outer.label != inner.label:
        return None
    is_quantity = collective or outer.has_numeral or outer.head.stem in QUANTITY_NOUNS
    if outer.is_measure and not is_quantity:  # "East of a car" says more than "a car".
        return None
    merged = replace(inner, determiners=[*outer.determiners, *outer.body, *inner.determiners])
    if not collective:  # "A small slice of cake" is a small cake.
        merged.body = [t for t in outer.body[:-1] if parse_size_adjective(t.text)] + inner.body
    if (
        collective and outer.is_plural and outer.count_range and inner.count_range
    ):  # "Two rows of 3".
        return replace(merged, count_range=outer.count_range.multiply(inner.count_range))
    if outer.count_range == ZERO:  # "No sign of a dog".
        return replace(merged, count_range=ZERO)
    if inner.count_range or inner.has_determiner(english.DEFINITE | english.POSSESSIVES):
        return inner if outer.body else merged
    multiplier = outer.count_range or (SOME if outer.is_plural else ONE)
    if collective and collective.strict and inner.is_plural and not inner.has_plural_label:
        return replace(merged, count_range=collective.multiply(multiplier))
    if multiplier != ONE and (outer.count_range or not collective):
        return replace(merged, count_range=multiplier)
    if inner.has_plural_label or not inner.is_plural:
        return replace(merged, count_range=ONE if outer.count_range or collective else None)
    return replace(merged, count_range=collective)

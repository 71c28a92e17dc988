"""Add the terms that the user states to a learned lexicon."""

from collections.abc import Mapping

from msgspec.structs import replace

from scenewright.models.box_generator.parser.lexicon import Lexicon
from scenewright.text import words as english


def add_synonyms(lexicon: Lexicon, synonyms: Mapping[str, str]) -> Lexicon:
    """`synonyms` maps singular phrases to categories. They override what was learned."""
    words = (word for phrase in synonyms for word in english.split_words(phrase))
    # Like the words of a category's name, these outrank other candidate singulars.
    word_counts = lexicon.word_counts | dict.fromkeys(words, max(lexicon.word_counts.values()))
    terms = {
        " ".join(
            english.singularize(word, word_counts) for word in english.split_words(phrase)
        ): name
        for phrase, name in synonyms.items()
    }
    return replace(
        lexicon,
        terms=lexicon.terms | terms,
        ambiguous_terms=tuple(term for term in lexicon.ambiguous_terms if term not in terms),
        setting_words=tuple(word for word in lexicon.setting_words if word not in terms),
        word_counts=word_counts,
    )

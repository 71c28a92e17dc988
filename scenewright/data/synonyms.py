"""The `synonyms` section of params.yaml: further words by which a prompt may name a class."""

from collections.abc import Mapping, Sequence

from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.text.phrases import build_noun_phrases
from scenewright.text.tokenization import normalize_text


def resolve_synonyms(
    categories: Sequence[str], synonyms: Mapping[str, str | Sequence[str]]
) -> dict[str, str]:
    """Map each synonym, and each noun phrase that differs from its name, to its category.

    A key of `synonyms` is a category or its noun phrase, in any case.
    """
    phrases = build_noun_phrases(categories)
    names = {key.lower(): name for name, phrase in phrases.items() for key in (phrase, name)}
    terms = {phrase: name for name, phrase in phrases.items() if phrase != name}
    for key, values in synonyms.items():
        if (category := names.get(normalize_text(key).lower())) is None:
            raise create_unknown_name_error("class in synonyms:", key, categories)
        for value in values.split(",") if isinstance(values, str) else values:
            term = normalize_text(value).lower()
            if term and (other := names.get(term) or terms.setdefault(term, category)) != category:
                raise InputError(
                    f"In synonyms, '{term}' means both {other} and {category}. Remove one."
                )
    return terms

"""Turn class names into English noun phrases."""

import re
from collections import Counter
from collections.abc import Sequence

from scenewright.text.words import CARDINALS, INVARIANT_PLURALS, IRREGULAR_PLURALS

NUMERALS = {value: word for word, value in CARDINALS.items()}
PLURALS = {singular: plural for plural, singular in IRREGULAR_PLURALS.items()}
PLURALIZATION_RULES = (
    (r"[^su]s$", r"\g<0>"),  # Already a plural: "skis".
    (r"(s|x|ch|sh)$", r"\1es"),
    (r"([^aeiou])y$", r"\1ies"),
    (r"(kni|wi)fe$|(lea|loa|[ae]l|wol|scar)f$", r"\1\2ves"),
    (r"(?<!hu)man$", "men"),
    (r"$", "s"),
)


def build_noun_phrases(categories: Sequence[str]) -> dict[str, str]:
    """Map `017.Blue_Jay`, `BlueJay` and LVIS's `jay_(bird)` to "blue jay" and "jay".

    A number or a qualifier is kept where two categories would otherwise share a phrase.
    """
    short_phrases = [
        _split_identifier(re.sub(r"^\d+[._-](?=\D)|(?<=.)\(.*\)", "", name)) for name in categories
    ]
    counts = Counter(short_phrases)
    return {
        name: phrase if phrase and counts[phrase] == 1 else _split_identifier(name) or name
        for name, phrase in zip(categories, short_phrases, strict=True)
    }


def pluralize(phrase: str) -> str:
    """Return `phrase` with its last word in the plural."""
    prefix, separator, noun = phrase.rpartition(" ")
    if noun in INVARIANT_PLURALS or noun in PLURALS or noun in IRREGULAR_PLURALS:
        return prefix + separator + PLURALS.get(noun, noun)
    suffix, replacement = next(rule for rule in PLURALIZATION_RULES if re.search(rule[0], noun))
    return prefix + separator + re.sub(suffix, replacement, noun, count=1)


def format_count(phrase: str, count: int) -> str:
    """Return "an owl", "two owls" or "21 owls"."""
    if count == 1:
        return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"
    return f"{NUMERALS.get(count, count)} {pluralize(phrase)}"


def _split_identifier(name: str) -> str:
    spaced_name = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|[_().]", " ", name)
    return " ".join(spaced_name.lower().split())

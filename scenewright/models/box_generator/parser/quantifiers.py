"""Regular expressions for quantifiers and for comparisons of counts.

Each `match_` function matches at the start of `text`, in which a space follows every token.
"""

import re
from typing import NamedTuple

from scenewright.models.box_generator.parser.schema import UNLIMITED, CountRange, CountRule
from scenewright.text import words as english

ONE, ZERO = CountRange.from_count(1), CountRange.from_count(0)
SOME, FEW = CountRange(2, UNLIMITED, strict=False), CountRange(3, 4, strict=False)
SEVERAL, MANY = CountRange(3, 6, strict=False), CountRange(5, UNLIMITED, strict=False)
MULTIPLIERS = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6}
# The count range of a plural after "a <collective noun> of".
COLLECTIVES = {
    **dict.fromkeys(("pair", "couple", "duo"), CountRange.from_count(2)),
    "trio": CountRange.from_count(3),
    "quartet": CountRange.from_count(4),
    **dict.fromkeys(english.to_word_set("group bunch family handful row line pile stack"), SEVERAL),
    **dict.fromkeys(
        english.to_word_set("herd flock pack team fleet litter brood swarm"),
        CountRange(3, UNLIMITED, strict=False),
    ),
    **dict.fromkeys(english.to_word_set("crowd lot load plenty multitude"), MANY),
}
# The count of these plurals if none is stated.
DEFAULT_COUNTS = {"twin": 2, "parent": 2, "triplet": 3, "quadruplet": 4}
# "Two story" and "three tiered" describe an object instead of counting it.
MEASURE_WORD = (
    r"(?:story|storey|tier|tiered|layer|layered|level|deck|decker|wheel|wheeled|way|door|engine"
    r"|seater|sided|faced|legged|tone|toned|piece|topping|inch|foot|hour|minute"
    r"|o'clock|o|\w+ old) (?!of )"
)
_CARDINAL = "|".join(english.CARDINALS)
_MULTIPLIER = "|".join(MULTIPLIERS)
NUMBER = (
    rf"(?:(?:half a |a half |a |(?:{_CARDINAL}|\d+) )?(?:{_MULTIPLIER})"
    rf"|\w+ty (?:one|two|three|four|five|six|seven|eight|nine)(?= )|{_CARDINAL}|\d[\d,]*)"
).replace(r"\w+ty", "(?:twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety)")
NUMERIC_QUANTIFIER = re.compile(
    r"(?:(?P<least>at least|no (?:fewer|less) than|a minimum of) "
    r"|(?P<most>at most|up to|not? more than|a maximum of) "
    r"|(?P<over>more than) |(?P<under>(?:fewer|less) than) "
    rf"|between (?P<from>{NUMBER}) and |(?P<either>{NUMBER}) (?:or |to )"
    r"|an? (?=[a-z]+ (?:[a-z]+ )?[a-z]+[^su]s )(?!one )"
    r"|(?:the|these|those|his|her|its|their|my|our|your|'s|all(?: the)?|another|x) )?"
    rf"(?P<number>{NUMBER}) (?!{MEASURE_WORD})(?:(?P<more>or more )|more |all |x |or so )?"
)
LEXICAL_QUANTIFIERS = (
    (r"(?:no|(?:not|n't) (?:even )?(?:any|a|an|one)) (?:single )?", ZERO),
    (
        r"(?:a couple|both(?: the)?) (?=\w+s |people |men |women |children )(?!is )",
        CountRange(2, 2),
    ),
    (r"(?:quite )?(?:a )?few ", FEW),
    (r"several ", SEVERAL),
    (rf"(?:{_MULTIPLIER})s of ", CountRange(12, UNLIMITED)),
    (r"(?:many|numerous|countless) ", MANY),
    (r"(?:multiple|various) ", SOME),
    (r"(?:(?:a|the) )?(?:single|lone|solitary) |an? |another ", ONE),
)

# "Cats x5", "cats: 5" and "cats (5)".
TRAILING_COUNT = re.compile(
    rf"x ({NUMBER}) |: ({NUMBER}) (?=[,;.] |and |$)|\( (?:x )?({NUMBER}) \) "
)

COUNT_NOUN = r"(?:number|amount|count|quantity)s?"
_GREATER, _SMALLER = "greater|larger|higher|bigger", "smaller|lower|lesser"
PREFIX_COMPARISON = re.compile(
    rf"(?P<negated>not (?:as|so) many )"
    rf"|(?:(?P<half>half )|(?P<twice>twice )|(?P<times>{NUMBER}) times )?as many (?!as )"
    rf"|(?:(?:the|an?) )?(?:same|equal|identical|matching) {COUNT_NOUN} of |equally many "
    rf"|(?:(?P<difference>{NUMBER}) (?=.* than ))?"
    r"(?:(?P<more>more)|(?P<fewer>fewer|less)) (?!than )"
    rf"|an? (?:(?P<larger>{_GREATER})|(?P<smaller>{_SMALLER})) {COUNT_NOUN} of "
)
INFIX_COMPARISONS = (
    (r"(?:fewer|less)(?: numerous| in number)? than|outnumbered by", -1),
    (r"more(?: numerous| in number)? than|outnumber(?:s|ing)?|exceed(?:s|ing)?(?!.* size)", 1),
    (rf"as many as|equal in number|(?:the )?(?:same|equal) {COUNT_NOUN}", 0),
)
# These compare sizes or heights, unless the sentence contains a COUNT_NOUN.
AMBIGUOUS_COMPARISONS = (
    (rf"(?:{_SMALLER}) than", -1),
    (rf"(?:{_GREATER}) than", 1),
    (r"equals?(?: to| with)?|(?:the )?same(?: as)?|match(?:es)?", 0),
)


class ComparisonCue(NamedTuple):
    """Words that compare two counts. A prefix cue precedes both phrases: "more cars than buses"."""

    rule: CountRule
    text: str
    is_prefix: bool


def match_quantifier(text: str) -> tuple[CountRange | None, int]:
    """Return the count range that `text` starts with, and the number of tokens that state it."""
    if match := NUMERIC_QUANTIFIER.match(text):
        return _parse_count_range(match), match[0].count(" ")
    for pattern, count_range in LEXICAL_QUANTIFIERS:
        if match := re.match(pattern, text):
            return count_range, match[0].count(" ")
    return None, 0


def match_trailing_count(text: str) -> tuple[CountRange | None, int]:
    """As `match_quantifier`, for a count that follows its noun."""
    if not (match := TRAILING_COUNT.match(text)):
        return None, 0
    count = parse_number(next(filter(None, match.groups())))
    return CountRange.from_count(count), match[0].count(" ")


def parse_number(text: str) -> int:
    total = 0.0
    for word in text.split():
        if word in MULTIPLIERS:
            total = (total or 1) * MULTIPLIERS[word]
        elif word == "half":
            total = 0.5
        elif word != "a":
            total += english.CARDINALS[word] if word.isalpha() else float(word.replace(",", ""))
    return int(min(total, UNLIMITED))


def _parse_count_range(match: re.Match[str]) -> CountRange:
    count = parse_number(match["number"])
    if match["least"] or match["more"] or match["over"]:
        return CountRange(count + bool(match["over"]), UNLIMITED)
    if match["most"] or match["under"]:
        high = max(count - bool(match["under"]), 0)
        return CountRange(min(high, 1), high)
    other_count = parse_number(match["from"] or match["either"] or match["number"])
    return CountRange(min(count, other_count), max(count, other_count))


def match_comparison(text: str, has_count_noun: bool) -> ComparisonCue | None:
    """Return the cue that `text` starts with. `has_count_noun` enables AMBIGUOUS_COMPARISONS."""
    if not (match := PREFIX_COMPARISON.match(text)):
        for pattern, sign in INFIX_COMPARISONS + AMBIGUOUS_COMPARISONS * has_count_noun:
            if match := re.match(rf"(?:{pattern}) (?!{NUMBER} )", text):
                return ComparisonCue(CountRule(sign), match[0], is_prefix=False)
        return None
    is_greater = bool(match["more"] or match["larger"])
    is_smaller = bool(match["fewer"] or match["smaller"] or match["negated"])
    sign = is_greater - is_smaller
    factor = 0.5 if match["half"] else 2 if match["twice"] else parse_number(match["times"] or "1")
    if match["difference"]:
        rule = CountRule(0, offset=sign * parse_number(match["difference"]))
    else:
        rule = CountRule(sign, factor)
    return ComparisonCue(rule, match[0], is_prefix=True)

"""Regular expressions for the words that state a relation, an order or an exclusion.

Each `match_` function matches at the start of `text`, in which a space follows every token.
"""

import re
from typing import Literal, NamedTuple

from scenewright.models.box_generator.parser.quantifiers import NUMBER, parse_number
from scenewright.models.box_generator.parser.schema import RelationType
from scenewright.models.box_generator.parser.sizes import parse_size_adjective

END = r"(?=[,.;:!?()&] |and |but |while |$)"
REGION = re.compile(
    r"(?P<preposition>(?:to|on|at|in|near|towards?|up(?= top)) "
    r"(?:(?:the|its|his|her|their) )?)?(?:(?:far|very|immediate|extreme) )?"
    r"(?:(?P<vertical>top|upper|bottom|lower|middle|midst|center|centre) )?"
    r"(?:(?P<horizontal>left|right) )?(?:(?:hand side|side|corner|half|third|edge|part) )?"
    r"(?P<of>of |(?<=left )from |(?<=right )from )?"
)
EXTREME = re.compile(r"(?:the )?(left|right|top|upper|bottom|lower) ?most (?:one )?(?=is |\W|$)")
SIDES: dict[str, RelationType] = {
    "left": "left",
    "right": "right",
    "top": "above",
    "upper": "above",
    "bottom": "below",
    "lower": "below",
}
RECIPROCAL = re.compile("(?:each other|one another|eachother) ")
BOTH_SIDES = r"(?:on|at|to) (?:either|each|both) (?:sides?|ends?)"
_SURROUND = "surround|encircl|ring|circl|enclos"
# A verb that takes "on" for its instrument.
_USE = "talk|speak|typ|work|text|play|chew"

# An intransitive cue takes no object ("on top", "to its left"). A reciprocal one relates its
# subjects to each other ("side by side"), and an ordering one each item of a list to the next.
CueForm = Literal["transitive", "intransitive", "reciprocal", "ordering"]


class RelationCue(NamedTuple):
    """Words that state a relation. `is_inverse` swaps subject and object ("ridden by").

    `ratio` is as in `Relation`. `size_rank` is that of a plain adjective ("is huge").
    """

    types: tuple[RelationType, ...]
    text: str
    form: CueForm = "transitive"
    is_inverse: bool = False
    ratio: float = 0
    size_rank: int | None = None


class ExclusionCue(NamedTuple):
    """Words that exclude the next phrase ("without") or else the previous one ("is missing")."""

    text: str
    is_prefix: bool


def _define_cue(
    pattern: str, relation_type: RelationType, form: CueForm = "transitive", inverse: bool = False
) -> tuple[re.Pattern[str], RelationCue]:
    return re.compile(rf"(?:{pattern}) "), RelationCue((relation_type,), "", form, inverse)


# The first match wins.
FIXED_CUES = (
    _define_cue(r"side by side|in (?:a|one) (?:row|line)(?! of )", "beside", "reciprocal"),
    _define_cue(r"close together", "near", "reciprocal"),
    _define_cue(r"far apart", "far", "reciprocal"),
    _define_cue(r"in (?:the|this)(?: following)? order(?: from the left)?", "left", "ordering"),
    _define_cue(r"in the foreground", "nearer", "intransitive"),
    _define_cue(r"in the (?:background|distance)", "nearer", "intransitive", inverse=True),
    _define_cue(r"down below(?= \W| and | $)", "below", "intransitive"),
    _define_cue(r"topped (?:with|by|off with)|ridden by", "on", inverse=True),
    _define_cue(r"(?:held|carried|worn) by", "holding", inverse=True),
    _define_cue(r"(?:flanked|bordered|framed|bracketed|bookended) by", "between"),
    _define_cue(rf"(?:{_SURROUND})\w*ed by", "surrounded"),
    _define_cue(rf"{BOTH_SIDES} of|flank(?:s|ing)?|separated by", "between", inverse=True),
    _define_cue(BOTH_SIDES, "between", "intransitive", inverse=True),
    _define_cue(r"on one side(?! of )", "left", "intransitive"),
    _define_cue(rf"on the other(?: side)?(?= {END})", "right", "intransitive"),
    _define_cue(r"around|surround(?:s|ing)?|encircl(?:es?|ing)", "surrounded", inverse=True),
    _define_cue(r"(?:in (?:the (?:gap|space) )?|(?:mid|half) ?way |in)?between", "between"),
    _define_cue(r"among(?:st)?|amid(?:st)?|separat(?:es|ing)", "between"),
    _define_cue(r"dwarfed by|less (?:space|room|area) than", "larger", inverse=True),
    _define_cue(r"more (?:space|room|area) than", "larger"),
    _define_cue(r"dwarf(?:s|ing)|outsiz(?:es?|ing)|exceed\w*(?= .* in size )", "larger"),
    _define_cue(r"tower(?:s|ed|ing)? (?:over|above)", "taller"),
    _define_cue(r"next to|besides?|along ?side(?: of)?|adjacent to", "beside"),
    _define_cue(r"(?:to|on|at|by) (?:the )?side of", "beside"),
    _define_cue(r"far (?:away )?from|away from|nowhere near", "far"),
    _define_cue(r"near(?: to)?|close (?:to|by)|by|against|at|across from", "near"),
    _define_cue(r"opposite(?= an? | the )", "near"),
    _define_cue(r"above|over(?: the)? top of|over|higher(?: up)? than", "above"),
    _define_cue(r"under ?neath|beneath|under", "under"),
    _define_cue(r"below|lower(?: down)? than", "below"),
    _define_cue(r"in ?front of", "in front"),
    _define_cue(r"behind|in back of", "behind"),
    _define_cue(r"inside(?: of)?|within", "inside"),
    _define_cue(r"(?:lean|hang|put)\w* on|touch(?:es|ing)", "touching"),
    _define_cue(r"in|into", "in"),
    _define_cue(rf"(?:{_USE})\w* on|hold(?:s|ing)?|carr(?:y|ies|ying)", "holding"),
    _define_cue(r"wear(?:s|ing)?|hug(?:s|ging)?|full of|filled with", "holding"),
    _define_cue(r"atop(?: of)?|on ?top of|upon|onto|on|astride", "on"),
    _define_cue(r"rid(?:e|es|ing)(?! \w+ (?:to|by) )", "on"),
)
_SIDE = "(left|right|top|bottom)"
ORDER = re.compile(
    rf"(?:from )?(?:the )?(?:{_SIDE}|(\w+est)) to (?:the )?(?:left|right|top|bottom|\w+est) "
    rf"|(?:(?:start|beginn|count)ing (?:from|at|on)|from(?= the \w+ [:,])) the {_SIDE} "
    r"|in (?:order of )?(in|de|a)(?:creasing|scending) (?:order of )?(?:size|(height))(?: order)? "
    r"|each (?:one )?(\w+er) than the (?:last|previous|one before)(?: one| it)? "
)
_DEGREE = (
    r"(?:(?:much|far|way|even|very|so|a (?:bit|lot|little|tad)|\w+ly|just|about|almost|quite) )*"
)
_FACTOR = (
    r"(?:(?P<half>half) |(?P<twice>twice|double) |(?P<thrice>thrice|triple) "
    rf"|(?P<times>{NUMBER}) times )?"
)
FACTORS = {"half": 0.5, "twice": 2, "thrice": 3}
SIZE_NOUNS = {"size": "big", "area": "big", "height": "tall", "width": "wide", "length": "long"}
_SIZE_NOUN = "|".join(SIZE_NOUNS)
SIZE_COMPARISON = re.compile(
    rf"(?P<negated>no |nowhere near )?{_DEGREE}{_FACTOR}(?:"
    rf"(?:(?P<less>less )|more )?(?P<adjective>\w+) (?:in (?:{_SIZE_NOUN}) )?"
    r"(?:than|(?:compared|relative|in comparison) (?:to|with)) "
    rf"(?:(?:that|the (?:{_SIZE_NOUN})) of )?"
    r"|as (?P<equal>\w+) as "
    rf"|(?:of )?(?:the )?(?P<same>same |equal |identical )?(?P<noun>{_SIZE_NOUN}) (?P<of>of |as )?"
    rf"|(?:equal|identical) in (?P<shared>{_SIZE_NOUN}) (?P<to>to )?)"
)
SIZE_PREDICATE = re.compile(
    rf"(?:the )?{_DEGREE}(?P<adjective>\w+) (?:(?:one|object|thing|item|animal) |in size )?"
    rf"(?:of (?:them all|them|all|(?:the |all )?{NUMBER}) (?:{END}|(?=is ))|(?P<of>of |among )"
    rf"|(?P<copula>(?=is ))|{END}|(?=compared |relative |next |beside |in |on |that ))"
)
_NOT_SEEN = r"(?:(?:to be )?(?:seen|found|shown|visible|present|included|allowed)|in sight|there)"
PREFIX_EXCLUSION = re.compile(
    r"(?:without|sans|minus|except(?: for)?|neither|nor|rather than|as opposed to|other than"
    r"|negative(?: prompt)? :|substitut\w+ for"
    r"|(?:instead|in place|in lieu|free|devoid|empty|void|(?:in )?the absence) of"
    r"|(?:exclud|remov|delet|eras|replac)(?:e|es|ing)|(?:lack|avoid|omit|omitt|skip)(?:s|ing)?"
    r"|(?:leave|leaving|take|taking) (?:out|away)|swap(?: out)?|get rid of|un\w+ed by"
    rf"|missing(?= (?!from |in |on )(?!{END}))) "
)
SUFFIX_EXCLUSION = re.compile(
    rf"(?:missing|absent|gone|vanished|disappeared|(?:left|taken) (?:out|away)|free(?= \w)"
    r"|(?:out of|off) (?:the )?(?:sight|view|frame|shot|screen|camera|picture|image)"
    rf"|(?:remov|omitt|exclud|delet|eras)ed|(?:replaced|swapped)(?: by| with| for)?"
    rf"|(?:not|n't|never|no longer|nowhere) (?:be )?{_NOT_SEEN}(?! (?:to|on|in front|near) )) "
)


def match_exclusion(text: str) -> ExclusionCue | None:
    if match := PREFIX_EXCLUSION.match(text):
        return ExclusionCue(match[0], is_prefix=True)
    match = SUFFIX_EXCLUSION.match(text)
    return ExclusionCue(match[0], is_prefix=False) if match else None


def match_relation(text: str, follows_copula: bool, is_terse: bool) -> RelationCue | None:
    """Return the cue that `text` starts with.

    `follows_copula` admits a predicate adjective ("is huge"), and `is_terse` a region without a
    preposition ("cat left, dog right").
    """
    cue = (
        _match_order(text)
        or _match_size_comparison(text)
        or _match_size_predicate(text, follows_copula)
        or _match_region(text, is_terse)
        or _match_fixed_cue(text)
    )
    if cue and (match := RECIPROCAL.match(text, len(cue.text))):
        return cue._replace(text=cue.text + match[0], form="reciprocal")
    return cue


def _match_fixed_cue(text: str) -> RelationCue | None:
    for pattern, cue in FIXED_CUES:
        if match := pattern.match(text):
            return cue._replace(text=match[0])
    return None


def _match_order(text: str) -> RelationCue | None:
    if not (match := ORDER.match(text)):
        return None
    side, superlative, start, trend, height, comparative = match.groups()
    if side or start:
        return RelationCue((SIDES[side or start],), match[0], "ordering")
    if trend:
        return RelationCue(("taller" if height else "larger",), match[0], "ordering", trend != "de")
    if not (size := parse_size_adjective(superlative or comparative)):
        return None
    is_increasing = (size.rank < 0) == bool(superlative)
    return RelationCue((size.dimension,), match[0], "ordering", is_increasing)


def _match_size_comparison(text: str) -> RelationCue | None:
    """Match "much bigger than", "twice as tall as", "half the size of" and "of the same size"."""
    if not (match := SIZE_COMPARISON.match(text)):
        return None
    noun, adjective = match["noun"] or match["shared"], match["adjective"]
    named_factors = (value for name, value in FACTORS.items() if match[name])
    factor = next(named_factors, None) or parse_number(match["times"] or "0")
    # "A dog the size of a cow", but not "the size of a dog is greater".
    is_attribute = text.startswith("the ") and match["of"] and not re.search(" is | than ", text)
    if match["noun"] and not (factor or match["same"] or is_attribute):
        return None
    word = SIZE_NOUNS[noun] if noun else match["equal"] or adjective.replace("greater", "bigger")
    if not (size := parse_size_adjective(word)):
        return None
    is_inverse = (size.rank < 0) ^ bool(match["less"]) ^ bool(match["negated"])
    form: CueForm = "reciprocal" if noun and not (match["of"] or match["to"]) else "transitive"
    is_equality = not (adjective or match["negated"])
    return RelationCue((size.dimension,), match[0], form, is_inverse, factor or int(is_equality))


def _match_size_predicate(text: str, follows_copula: bool) -> RelationCue | None:
    """Match "is huge", "is the bigger one", "is the tallest among" and "the largest thing is"."""
    match = SIZE_PREDICATE.match(text)
    if not match or not (size := parse_size_adjective(match["adjective"])):
        return None
    if size.degree == "positive":
        cue = RelationCue((size.dimension,), match[0], "intransitive", size_rank=size.rank)
        return cue if follows_copula and not match["of"] else None
    if not (follows_copula or match["copula"] is not None or text.startswith("the ")):
        return None
    form: CueForm = "transitive" if match["of"] else "intransitive"
    return RelationCue((size.dimension,), match[0], form, size.rank < 0)


def _match_region(text: str, is_terse: bool) -> RelationCue | None:
    if match := EXTREME.match(text):
        return RelationCue((SIDES[match[1]],), match[0], "intransitive")
    if not (match := REGION.match(text)):
        return None
    preposition, vertical, horizontal = match.group("preposition", "vertical", "horizontal")
    is_delimited = is_terse and re.match(rf"{END}|an? |{NUMBER} ", text[match.end() :])
    if not (vertical or horizontal) or not (preposition or match["of"] or is_delimited):
        return None
    types = [SIDES[side] for side in (horizontal, vertical) if side in SIDES] or ["middle"]
    if types == ["above"] and (preposition.startswith("on") if preposition else match["of"]):
        types = ["on"]
    return RelationCue(tuple(types), match[0], "transitive" if match["of"] else "intransitive")

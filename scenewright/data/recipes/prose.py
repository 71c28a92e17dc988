"""Classify a recipe's English prose as an instruction, a credit or a remark on the ingredients."""

import re

COOKING_VERB = "|".join(
    """add adjust allow arrange assemble bake barbecue baste beat blanch blend blitz boil braise
    break bring broil brown brush caramelise caramelize carve check chill chop coat combine cook
    cool cover crack cream crumble crush cut decorate deglaze dice dip discard dissolve divide drain
    dredge dress drizzle drop dry dust fill finish flatten flip fold form freeze frost fry garnish
    glaze grate grease grill grind halve heat ice keep knead ladle lay layer leave let lift line
    lower make marinate mash melt microwave mince mix pat peel pipe place plate poach pour preheat
    prepare press process prove pulse puree purée push put reduce refrigerate remove repeat rest
    return rinse roast roll rub sandwich saute sauté scatter scoop scrape sear season serve set
    shake shape shred sieve sift simmer skim slice soak soften spoon spread sprinkle squeeze steam
    stir strain stuff take taste thicken tip toast top toss transfer trim turn wait warm wash whip
    whisk wrap""".split()  # noqa: SIM905
)
ANY_COOKING_VERB = re.compile(rf"\b({COOKING_VERB})\b", re.IGNORECASE)
IMPERATIVE = re.compile(
    rf"(^|[.,;:!] |\bthen )(\w+ly |just |now |first |next |to )?({COOKING_VERB})\b(?!-)",
    re.IGNORECASE,
)
CREDIT = re.compile(
    r"\W*(this |the |an? )?(original |family )?(recipe )?(is |was |has been )?(\w+ly )?"
    r"((adapted|taken|borrowed|excerpted|reprinted|translated|modified) (from|with|by)|inspired by"
    r"|(contributed|submitted|written|posted|shared|created|developed) by|(first )?published"
    r"|based (on|upon)|courtesy of|(many |with )?thanks to (?-i:my|[A-Z])|copyright|all rights"
    r"|(recipe|photos?|photograph[sy]?|images?)( credits?| source)?( by| from| courtesy|:)"
    r"|credits?( goes)? to|(author|via|from|licen[cs]e):|from (?-i:my|[A-Z])|by (?-i:[A-Z])"
    r"|https?://|www\.)|©",
    re.IGNORECASE,
)
NOTE_PREFIX = re.compile(r"\W*(notes?|tips?|n\.?b\.?|hint)\s*:", re.IGNORECASE)
UNMEASURED_AMOUNT = re.compile(
    r"\W*(an? )?(few|little|pinch|dash|handful|knob|splash)\b"
    r"|.*\b(to (taste|serve|garnish)|as needed|for \w+ing)\W*$",
    re.IGNORECASE,
)
FINITE_VERB = re.compile(
    r"\b(is|are|was|were|will|would|can|could|should|may|does|do|has|have|works?|makes?|I|we|you)\b",
    re.IGNORECASE,
)
MAX_INGREDIENT_WORDS = 12


def has_cooking_verb(text: str) -> bool:
    return bool(ANY_COOKING_VERB.search(text))


def is_instruction(text: str) -> bool:
    """Whether a clause of `text` starts with a cooking verb."""
    return bool(IMPERATIVE.search(text))


def is_credit(text: str) -> bool:
    """Whether `text` names a source, an author or a license, and instructs nothing."""
    return bool(CREDIT.match(text)) and not is_instruction(text)


def is_ingredient_remark(text: str, is_list_item: bool, has_list: bool) -> bool:
    """Whether `text` is prose among ingredients. `has_list` is whether any of them has a marker."""
    if is_credit(text) or NOTE_PREFIX.match(text):
        return True
    if is_list_item or UNMEASURED_AMOUNT.match(text):
        return False
    is_sentence = text.rstrip(")\"'").endswith((".", "!", "?"))
    is_long, has_verb = len(text.split()) > MAX_INGREDIENT_WORDS, bool(FINITE_VERB.search(text))
    if text[:1].isnumeric():
        return has_list and is_sentence and has_verb
    # Outside the markers of a list, one sign of prose suffices.
    return sum((has_list, is_sentence, is_long, has_verb)) >= 2

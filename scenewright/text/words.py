"""English word segmentation, singularization and closed word classes."""

import re
from collections.abc import Mapping

WORD_PATTERN = re.compile(
    r"""\d{1,3}(?:,\d{3})+ | \d+(?:\.\d+)?(?![^\W_])  # 1,000 and 2.5
    | ['\u2019]s\b | n['\u2019]t\b | [^\W_]+?(?=n['\u2019]t\b)  # "it" "'s", and "is" "n't"
    | \bx(?=\d+\b) | \d+(?=x\b) | o['\u2019]clock  # "x" "5", and "5" "x"
    | [^\W_]+ | [,.;:!?&()+*×\u2013\u2014]
    | [<>=\u2190-\u2bff\U0001f300-\U0001faff]  # Comparison signs, arrows and emoji""",
    re.IGNORECASE | re.VERBOSE,
)

SYMBOL_SPELLINGS = str.maketrans(
    {"\u2019": "'", "*": "x", "×": "x", "+": "&", "\u2013": ",", "\u2014": ","}
)


def to_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


CARDINALS = {
    word: value
    for words, values in (
        ("zero one two three four five six seven eight nine ten eleven twelve", range(13)),
        ("thirteen fourteen fifteen sixteen seventeen eighteen nineteen", range(13, 20)),
        ("twenty thirty forty fifty sixty seventy eighty ninety", range(20, 100, 10)),
    )
    for word, value in zip(words.split(), values, strict=True)
}
ARTICLES = to_word_set("a an")
DEFINITE = to_word_set("the this these those said both")
POSSESSIVES = to_word_set("his her its their my our your 's whose")
DETERMINERS = ARTICLES | DEFINITE | POSSESSIVES | to_word_set("another some each every any no all")
LOCATIVES = to_word_set(
    "in on at down up through across into onto along over during inside outside around against "
    "within throughout toward towards from off out past"
)
PREPOSITIONS = LOCATIVES | to_word_set(
    "of to with without by for near next beside besides under underneath beneath below above atop "
    "upon behind between among amongst alongside than as like plus except after before about "
    "amid amidst beyond per"
)
AUXILIARIES = to_word_set("is are was were be being been has have had do does can should must will")
RELATIVES = to_word_set("that which who")
PRONOUNS = to_word_set("it them they he she him we i you me us itself themselves")
CONJUNCTIONS = to_word_set("and & or nor but ,")
CLAUSE_BOUNDARIES = to_word_set(
    ". ; : ! ? ( ) while whilst whereas where when though although because unless if"
)
FUNCTION_WORDS = (
    DETERMINERS
    | PREPOSITIONS
    | AUXILIARIES
    | RELATIVES
    | PRONOUNS
    | CONJUNCTIONS
    | CLAUSE_BOUNDARIES
    | to_word_set("there here not n't neither never also together nearby just only exactly please")
)
COLORS = to_word_set(
    "red orange yellow green blue purple pink brown black white grey gray tan beige gold silver"
)
INVARIANT_PLURALS = to_word_set(
    "sheep fish deer cattle bison livestock aircraft moose salmon shrimp"
)
IRREGULAR_PLURALS = {
    "people": "person",
    "children": "child",
    "mice": "mouse",
    "geese": "goose",
    "oxen": "ox",
    "feet": "foot",
    "teeth": "tooth",
    "cacti": "cactus",
}
SINGULARIZATION_RULES = (
    (r"(?<!s)s$|(?<=is)s$|(?<=rs)s$", ""),
    (r"(s|x|z|ch|sh|o|i)es$", r"\1"),
    (r"ies$", "y"),
    (r"ves$", "f"),
    (r"ves$", "fe"),
    (r"men$", "man"),
)
# A word that is this many times more frequent than its stem isn't a plural: "bus" and "bu".
MAX_PLURAL_FREQUENCY_RATIO = 200


def split_words(text: str) -> list[str]:
    """Split `text` into lowercase words, numbers, clitics and punctuation marks."""
    return [word.translate(SYMBOL_SPELLINGS).lower() for word in WORD_PATTERN.findall(text)]


def singularize(word: str, word_counts: Mapping[str, int]) -> str:
    """Return the most frequent stem in `word_counts` of a plural, even of "knifes"."""
    if word in FUNCTION_WORDS:
        return word
    stems = [
        IRREGULAR_PLURALS.get(word, word),
        *(re.sub(suffix, replacement, word) for suffix, replacement in SINGULARIZATION_RULES),
    ]
    min_count = word_counts.get(word, 0) / MAX_PLURAL_FREQUENCY_RATIO
    candidates = [stem for stem in stems if stem != word and word_counts.get(stem, 0) > min_count]
    if not candidates:
        return stems[0]
    return singularize(max(candidates, key=word_counts.__getitem__), word_counts)


def is_participle(word: str) -> bool:
    return re.fullmatch(r".*[aeiouy].*(ing|[^e]ed)", word) is not None


def is_number(word: str) -> bool:
    return word in CARDINALS or word.replace(",", "").isdecimal()

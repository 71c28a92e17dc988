"""The parser's output types."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

UNLIMITED = 10**6

# As relations without objects, the directions and "middle" are regions of the canvas, and "large"
# and "small" compare with the category's usual size. "Nearer" is "in front" at any distance.
RelationType = Literal[
    "left", "right", "above", "below", "middle", "between", "surrounded",
    "on", "under", "beside", "near", "far", "touching", "holding", "in", "inside",
    "behind", "in front", "nearer",
    "larger", "taller", "wider", "longer", "large", "small",
]  # fmt: skip
REGION_TYPES: frozenset[RelationType] = frozenset({"left", "right", "above", "below", "middle"})
SIZE_TYPES: frozenset[RelationType] = frozenset({"larger", "taller", "wider", "longer"})


class CountRange(NamedTuple):
    """The inclusive range `low` to `high`. Unless `strict`, a comparison overrides it ("a few")."""

    low: int
    high: int
    strict: bool = True

    @classmethod
    def from_count(cls, count: int) -> "CountRange":
        return cls(count, count)

    def multiply(self, other: "CountRange") -> "CountRange":
        high = min(self.high * other.high, UNLIMITED)
        return CountRange(min(self.low * other.low, high), high, self.strict and other.strict)


class ObjectRequest(NamedTuple):
    """A request for objects of the category `label`, made by the span `text` of the prompt.

    An ambiguous `text` is ignored unless the model gives the category `min_probability`. If `label`
    is no category, `proxy_categories` are the nearest ones. Each object implies one of the category
    `equipment`, as a skater does a skateboard.
    """

    label: str
    count_range: CountRange
    text: str
    min_probability: float = 0
    proxy_categories: tuple[str, ...] = ()
    equipment: str | None = None


class Relation(NamedTuple):
    """`subject` and `objects` index the requests. A size `ratio` of 0 is any above 1."""

    type: RelationType
    subject: int
    objects: tuple[int, ...]
    text: str
    negated: bool = False
    ratio: float = 0


class CountRule(NamedTuple):
    """The constraint sign(first count - `factor` * second count - `offset`) == `sign`."""

    sign: int
    factor: float = 1
    offset: int = 0

    def holds(self, first: ArrayLike, second: ArrayLike) -> NDArray[np.bool_]:
        difference = np.subtract(first, np.multiply(self.factor, second)) - self.offset
        return np.asarray(np.sign(difference) == self.sign)


class Comparison(NamedTuple):
    """A `rule` on the counts of the requests with indices `first` and `second`."""

    rule: CountRule
    first: int
    second: int
    text: str


class ParsedPrompt(NamedTuple):
    """The constraints that a prompt puts on its layout.

    `allows_implied_objects` is true if the prompt says more than objects and their relations.
    `excluded_categories` must never be implied. `warnings` lists what was not understood, and what
    no layout can satisfy.
    """

    requests: tuple[ObjectRequest, ...]
    relations: tuple[Relation, ...]
    comparisons: tuple[Comparison, ...]
    excluded_categories: frozenset[str]
    warnings: tuple[str, ...]
    allows_implied_objects: bool


def format_unknown_category(text: str) -> str:
    return f'The model has no category for "{text}".'

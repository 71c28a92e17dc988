"""Metric declarations, and their lookup by key.

A module declares the metrics that it computes in a top-level dictionary named `METRICS`, from key
to `Metric(...)` with literal arguments. A key is a regular expression, whose groups fill the `{}`
in the label. Declarations are parsed from the source files, so that the report and `compare` can
use them without importing a model or torch.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from itertools import starmap
from math import inf
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from scenewright.evaluation.scores import Score

PACKAGE_DIRECTORY = Path(__file__).parents[1]


class Metric(NamedTuple):
    """How to display and compare a metric's scores.

    `direction` says which values are better, and is None for a baseline or a descriptive statistic.
    Values are displayed multiplied by `scale`, and rounded to `decimals`. Columns are sorted by
    `order`, which also selects an image metric's table in the report: see `naming.TOPICS`. Two
    scores are comparable if their sample counts differ by a factor of at most `max_count_ratio`.
    """

    label: str
    meaning: str
    direction: Literal["higher", "lower"] | None = None
    scale: int = 1
    decimals: int = 3
    minimum: float = -inf
    maximum: float = inf
    max_count_ratio: float = inf
    order: float = inf


def is_declaration(statement: ast.stmt) -> bool:
    """Whether `statement` assigns a dictionary to `METRICS`."""
    return bool(_get_items(statement))


def _get_items(statement: ast.stmt) -> list[tuple[ast.expr | None, ast.expr]]:
    match statement:
        case ast.Assign([ast.Name("METRICS")], ast.Dict(keys, values)):
            return list(zip(keys, values, strict=True))
    return []


def parse_declarations(source: str) -> Iterator[tuple[str, Metric]]:
    """Yield the items of the `METRICS` dictionary in the Python code `source`."""
    for statement in ast.parse(source).body:
        yield from starmap(_parse_declaration, _get_items(statement))


def _parse_declaration(key: ast.expr | None, value: ast.expr) -> tuple[str, Metric]:
    match key, value:
        case ast.Constant(str(pattern)), ast.Call(ast.Name("Metric"), arguments, keywords):
            options = {str(option.arg): ast.literal_eval(option.value) for option in keywords}
            return pattern, Metric(*map(ast.literal_eval, arguments), **options)
    raise ValueError(f"METRICS must map strings to Metric(...), but holds {ast.unparse(value)}.")


@cache
def collect_declarations() -> list[tuple[str, Metric]]:
    """Return the key pattern and the declaration of every metric in the package."""
    sources = (path.read_text("utf-8") for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")))
    return [
        declaration
        for source in sources
        if "\nMETRICS = {" in source and "Metric(" in source
        for declaration in parse_declarations(source)
    ]


def get_metric(key: str) -> Metric:
    """An undeclared `key` is unbounded, has no meaning, and is independent of the sample count."""
    for pattern, metric in collect_declarations():
        if match := re.fullmatch(pattern, key):
            return metric._replace(label=metric.label.format(*match.groups()))
    return Metric(key.replace("_", " ").capitalize(), meaning="")


def clip_interval(score: Score, key: str) -> Score:
    """Intersect the confidence interval with the metric's range. It always contains the value."""
    if score.low is None or score.high is None:
        return score
    metric = get_metric(key)
    return replace(
        score,
        low=min(max(score.low, metric.minimum), score.value),
        high=max(min(score.high, metric.maximum), score.value),
    )

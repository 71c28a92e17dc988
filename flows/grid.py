"""Parse a sweep's `--set KEY=A,B` arguments into the param changes of each variant."""

from collections.abc import Iterable
from itertools import product
from math import prod
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from scenewright.core.config import flatten_mapping
from scenewright.core.errors import InputError

MAX_VARIANT_COUNT = 128

Changes = dict[str, Any]


def expand_grid(assignments: Iterable[str]) -> list[Changes]:
    """The changes, by dotted key, of every combination of values. The last axis varies fastest."""
    axes = [_parse_axis(assignment) for assignment in assignments]
    keys = [key for axis in axes for key in {key for changes in axis for key in changes}]
    if repeated := sorted(key for key in keys if keys.count(key) > 1):
        raise InputError(f"{repeated[0]} is set twice. List its values once: --set KEY=A,B.")
    if (variant_count := prod(map(len, axes))) > MAX_VARIANT_COUNT:
        raise InputError(
            f"The grid has {variant_count} variants, and a sweep runs at most {MAX_VARIANT_COUNT}. "
            "Split it: later sweeps reuse the stages of earlier ones."
        )
    return [
        {key: value for changes in combination for key, value in changes.items()}
        for combination in product(*axes)
    ]


def _parse_axis(assignment: str) -> list[Changes]:
    """The values are the items of a YAML flow sequence, so lists and mappings keep their commas."""
    key, _, text = assignment.partition("=")
    try:
        values = YAML(typ="safe").load(f"[{text}]")
    except YAMLError as error:
        raise InputError(
            f"The values in '{assignment}' aren't valid YAML. Separate them by single commas, and "
            "quote text that holds punctuation."
        ) from error
    if not values:
        raise InputError(f"'{assignment}' has no values. Write --set KEY=A,B.")
    axis = [flatten_mapping({key.strip(): value}) for value in values]
    if len(axis) <= MAX_VARIANT_COUNT and any(axis.count(changes) > 1 for changes in axis):
        raise InputError(f"'{assignment}' repeats a value. Give each once.")
    return axis

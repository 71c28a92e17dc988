"""Base types of the typed params. Config modules never import torch, so validation is fast."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from scenewright.core.errors import InputError

PositiveInt = Annotated[int, Meta(gt=0)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
ImageSize = Annotated[int, Meta(ge=16, le=1024)]


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A section of params.yaml. Fields have no defaults, since that file defines every value."""


class BackboneConfig(Config, frozen=True):
    """A frozen timm `model`, its input `size` in pixels, and the `stages` that it outputs."""

    model: str
    size: ImageSize
    stages: Annotated[tuple[NonNegativeInt, ...], Meta(min_length=1)]


class TextConfig(Config, frozen=True):
    """A frozen text encoder `model`. With `keep_words`, token embeddings are stored too."""

    model: str
    keep_words: bool


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML 1.2 mapping as DVC does: `1e-3` is a float and `on` is a string."""
    try:
        content = YAML(typ="safe", pure=True).load(path.read_text("utf-8-sig"))
    except (OSError, UnicodeError, YAMLError) as error:
        raise InputError(f"Can't read {path}: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must contain a mapping of names to values.")
    return content


def flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of a nested `mapping` by dotted key. An empty mapping is a leaf."""
    leaves: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping) and value:
            leaves |= flatten_mapping(value, f"{prefix}{key}.")
        else:
            leaves[f"{prefix}{key}"] = value
    return leaves

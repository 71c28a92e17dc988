"""Locate the model that an `init_from` param names, and read its architecture without torch."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scenewright.core.config import flatten_mapping
from scenewright.core.errors import InputError
from scenewright.core.migration import FREE_SECTIONS, PLUGIN_SECTIONS
from scenewright.storage.model_config import (
    AUXILIARY_WEIGHTS_FILE,
    WEIGHTS_FILE,
    read_model_document,
)
from scenewright.storage.model_sources import BUNDLED_DIRECTORY, BUNDLED_NAME, MODELS_DIRECTORY
from scenewright.storage.paths import resolve_input_path

# The keys, in any model's section, that determine its weights' shapes or meaning.
ARCHITECTURE_KEYS = frozenset(
    {
        *("width", "widths", "noise_dim", "residual_blocks", "word_attention", "word_width"),
        *("mixture_components", "grid", "class_channels", "boxes", "regions", "backbone"),
        *("condition_dim", "conditioning_augmentation", "initial_features", "sentence_attention"),
        *("simulator", "simulator_width", "shape_mapping_dim"),
        *("patch", "encoder_blocks", "decoder_blocks", "window", "pixel_width"),
    }
)
DISCRIMINATOR_KEYS = frozenset(
    {
        *("discriminator_channels", "low_resolution_discriminator_channels"),
        *("pretrained_discriminator", "perceptual", "second_backbone"),
    }
)
# Fields of model.json that a param shared by several models determines.
SHARED_PARAMS = {"text_model": "text.model", "mask_size": "dataset.mask_size"}
BACKBONE_SECTIONS = {"teacher": "teacher.regions", "matcher": "teacher.regions"}


def get_model_name(key: str) -> str | None:
    """Return the model that the dotted param `key` initializes, or None for any other param."""
    match key.split("."):
        case [section, name, "training", "init_from"] if section in PLUGIN_SECTIONS:
            return name
        case [section, *_, "init_from"] if section not in FREE_SECTIONS:
            return section
    return None


def find_initial_model(root: Path, key: str, value: str) -> Path:
    """Return the model directory for the `value` of the param `key` in the workspace `root`."""
    name = get_model_name(key)
    source = BUNDLED_DIRECTORY if value == BUNDLED_NAME else resolve_input_path(root, value)
    directory = (
        source if (source / "model.json").exists() else source / f"{MODELS_DIRECTORY}/{name}"
    )
    if directory.resolve().is_relative_to(resolve_input_path(root, MODELS_DIRECTORY).resolve()):
        raise InputError(
            f"{key} is an output of this workspace, which a run replaces. Copy {directory} to "
            "another directory and name that, or raise steps to train it longer."
        )
    if not all((directory / file).is_file() for file in ("model.json", WEIGHTS_FILE)):
        raise InputError(
            f"{key} is {value}, which has no trained {name} model. Name a workspace that has one, "
            f"or a directory with model.json and {WEIGHTS_FILE}."
        )
    return directory


def read_architecture_params(key: str, directory: Path) -> dict[str, Any]:
    """Return the model's own params that must match the one in `directory`, by dotted key."""
    has_discriminator = (directory / AUXILIARY_WEIGHTS_FILE).exists()
    names = ARCHITECTURE_KEYS | DISCRIMINATOR_KEYS if has_discriminator else ARCHITECTURE_KEYS
    return _select_params(key, read_model_document(directory), names)


def describe_architecture_changes(
    key: str, source: Mapping[str, Any], target: Mapping[str, Any]
) -> str:
    """Return the `--set` options that give the model.json `target` the architecture of `source`."""
    required, current = (
        _select_params(key, document, ARCHITECTURE_KEYS)
        | {param: document[field] for field, param in SHARED_PARAMS.items() if field in document}
        for document in (source, target)
    )
    return format_assignments(
        {
            name: value
            for name, value in required.items()
            if name not in current or _remove_revision(value) != _remove_revision(current[name])
        }
    )


def format_assignments(params: Mapping[str, Any]) -> str:
    """Return `params` as the `--set` options of a shell command."""
    texts = {
        key: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        for key, value in params.items()
    }
    return " ".join(f"--set {shlex.quote(f'{key}={text}')}" for key, text in texts.items())


def _select_params(key: str, document: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    section = key.removesuffix(".init_from")
    config = document.get("config", {})
    params = {f"{section}.{name}": value for name, value in config.items() if name in names}
    if "backbone" in document:
        params[BACKBONE_SECTIONS.get(section.partition(".")[0], "regions")] = document["backbone"]
    return flatten_mapping(params)


def _remove_revision(value: Any) -> Any:
    """A released model names its networks without the revision that params.yaml now pins."""
    return value.partition("@")[0] if isinstance(value, str) else value

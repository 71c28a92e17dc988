"""Resolve the params that name external inputs: datasets, books, networks and initial models."""

import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from scenewright.core.config import flatten_mapping
from scenewright.core.errors import InputError
from scenewright.core.migration import FREE_SECTIONS
from scenewright.evaluation.config import STANDARD_INCEPTION
from scenewright.models.semstyle.books import find_books
from scenewright.models.semstyle.config import DEMO_SOURCE
from scenewright.storage.initial_models import (
    find_initial_model,
    format_assignments,
    get_model_name,
    read_architecture_params,
)
from scenewright.storage.model_sources import BUNDLED_NAME
from scenewright.storage.paths import resolve_input_path

from .fingerprints import Fingerprinter
from .params import Params, list_evaluator_pairs

DATASET_KEYS = ("dataset.path", "extra_layouts.path")
PINNED_NAME = re.compile(r".+@[0-9a-f]{40}")


def is_network_key(key: str) -> bool:
    return key.endswith(".model") and key.partition(".")[0] not in FREE_SECTIONS


def _is_path(key: str, value: Any, base: Path) -> bool:
    """Whether the `value` of param `key` names a file. A network may have a hub name instead."""
    if value in (None, "", DEMO_SOURCE):
        return False
    if get_model_name(key):
        return bool(value != BUNDLED_NAME)
    if is_network_key(key):
        return (base / Path(str(value)).expanduser()).exists()
    return key in DATASET_KEYS or key.startswith("styles.")


def find_input_paths(root: Path, params: Mapping[str, Any]) -> Iterator[tuple[str, Path]]:
    """Each key of `params` that names a file or directory, with its resolved path."""
    for key, values in flatten_mapping(params).items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if _is_path(key, value, root):
                yield key, resolve_input_path(root, value).resolve()


def resolve_changes(changes: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """`--set` values, with each path rewritten from the current directory for workspace `root`.

    Adding a style also enables the branch that trains it, and an `init_from` also sets the params
    of that model's architecture.
    """
    adds_style = any(key.startswith("styles.") and value for key, value in changes.items())
    resolved = {key: _resolve_value(key, value, root.resolve()) for key, value in changes.items()}
    implied = {"branches.styles": ["stylist"]} if adds_style else {}
    return implied | _find_architecture_changes(resolved, root) | resolved


def _find_architecture_changes(changes: Mapping[str, Any], root: Path) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    for key, value in changes.items():
        if value and get_model_name(key):
            required = read_architecture_params(key, find_initial_model(root, key, value))
            if required := {name: required[name] for name in required if name not in changes}:
                print(f"Note: {key} implies {format_assignments(required)}", file=sys.stderr)
            implied |= required
    return implied


def _resolve_value(key: str, value: Any, root: Path) -> Any:
    if isinstance(value, list):
        return [_resolve_value(key, item, root) for item in value]
    if not _is_path(key, value, Path.cwd()):
        return value
    path = Path(str(value)).expanduser().resolve()  # YAML reads the name 1920 as a number.
    if is_network_key(key):  # Models store this value, and are loaded from any directory.
        return str(path)
    if key.startswith("styles."):
        find_books([path])
    stored = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
    return f"./{stored}" if stored == BUNDLED_NAME and get_model_name(key) else stored


def is_pinned(model: str) -> bool:
    """Whether the name `model` alone determines the weights."""
    return model == STANDARD_INCEPTION or bool(PINNED_NAME.fullmatch(model))


def fingerprint_weights(root: Path, model: str, fingerprints: Fingerprinter) -> str:
    """A digest of a local network's files, or the commit that a hub name loads."""
    path = root / model
    if path.is_file():
        return fingerprints.hash_file(path)
    if path.is_dir():
        return sha256(repr(fingerprints.hash_directory(path)).encode()).hexdigest()[:16]
    return _resolve_commit(model)


def validate_evaluator_weights(root: Path, params: Params, fingerprints: Fingerprinter) -> None:
    """Refuse an evaluator that is a training network under another name, if either is local."""
    for evaluator, training_network in list_evaluator_pairs(params):
        models = evaluator.model, training_network.model
        if any((root / model).is_dir() for model in models):
            first, second = (_hash_tensors(root, model, fingerprints) for model in models)
            if len(first & second) > min(len(first), len(second)) / 2:
                raise InputError(
                    f"{evaluator.key} has the weights of {training_network.key}, so its scores "
                    "would be biased. Choose another network for one of them."
                )


def _hash_tensors(root: Path, model: str, fingerprints: Fingerprinter) -> set[str]:
    """A digest of each weight matrix of a timm network, whatever its file format and key names."""
    if (directory := root / model).is_dir():
        files = [f for f in directory.iterdir() if f.suffix in (".safetensors", ".bin", ".pth")]
    elif model == STANDARD_INCEPTION or model.endswith(".pth") or Path(model).is_absolute():
        files = []  # Not a timm network, or a directory that this clone lacks.
    else:
        files = [_fetch_weights(model)]
    return {digest for f in files for digest in fingerprints.read_cached(f, _read_tensor_digests)}


def _read_tensor_digests(file: Path) -> list[str]:
    from timm.models import load_state_dict

    matrices = (tensor for tensor in load_state_dict(str(file)).values() if tensor.ndim > 1)
    return [sha256(matrix.half().numpy().tobytes()).hexdigest()[:16] for matrix in matrices]


@cache  # A stage checks its inputs again when it ends, by which time a branch may have moved.
def _resolve_commit(model: str) -> str:
    from scenewright.core.hub import resolve_model_directory

    return resolve_model_directory(model).name


def _fetch_weights(model: str) -> Path:
    from huggingface_hub import hf_hub_download

    from scenewright.core.hub import translate_load_errors

    name, _, revision = model.partition("@")
    with translate_load_errors(model):
        return Path(hf_hub_download(name, "model.safetensors", revision=revision or None))

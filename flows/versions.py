"""The `versions` stage: fingerprints of each stage's code and networks, and of the user's data."""

import json
import os
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from scenewright.core.config import flatten_mapping
from scenewright.core.errors import InputError
from scenewright.data.config import get_reader_module
from scenewright.evaluation.metrics import collect_declarations
from scenewright.models.semstyle.books import find_books
from scenewright.models.semstyle.config import DEMO_SOURCE, list_sources
from scenewright.storage.files import write_atomically
from scenewright.storage.initial_models import find_initial_model, get_model_name
from scenewright.storage.paths import resolve_input_path

from . import params
from .composition import read_cached_yaml
from .dag import Stage
from .fingerprints import Fingerprinter
from .inputs import fingerprint_weights, is_network_key, is_pinned
from .ownership import record_written_files
from .workspace import get_state_directory, remove_path
from .yaml_text import get_value

STAGE_NAME = "versions"
DIRECTORY = "data/versions"
# The fingerprint files of the user's data, each with the params section that has its `path`.
DATA_SECTIONS = {
    f"{DIRECTORY}/source_data.json": "dataset",
    f"{DIRECTORY}/extra_data.json": "extra_layouts",
}
# Holds the corrections that training reads, and none while `corrections.weight` is 0.
CORRECTIONS_FILE = f"{DIRECTORY}/corrections.json"
BOOKS_PREFIX = f"{DIRECTORY}/books-"  # A style's name follows.
PLUGIN_PREFIX = f"{DIRECTORY}/plugin-"  # A plugin's name follows.
PLUGIN_AXES = {"synthesizer", "layout_generator"}
WEIGHTS_PREFIX = (
    "the weights of "  # A param's key follows, in the fingerprint of a stage that reads it.
)


def is_data(path: str) -> bool:
    """Whether the fingerprint file `path` describes the user's data rather than code."""
    return path in DATA_SECTIONS or path.startswith(BOOKS_PREFIX)


def compute_fingerprints(root: Path, stages: Iterable[Stage]) -> dict[str, str]:
    """The current content of each fingerprint file that one of `stages` depends on, by path."""
    fingerprints, values = create_fingerprinter(root), read_cached_yaml(root / "params.yaml")
    owners = {
        dep: stage
        for stage in stages
        for dep in stage.deps
        if stage.is_builtin and dep.startswith(f"{DIRECTORY}/")
    }
    texts = {}
    for path, stage in sorted(owners.items()):
        if path in DATA_SECTIONS:
            digests = _fingerprint_source_data(root, path, fingerprints)
        elif path == CORRECTIONS_FILE:
            digests = _collect_corrections(root)
        elif path.startswith(BOOKS_PREFIX):
            digests = _fingerprint_books(root, path, fingerprints)
        elif path.startswith(PLUGIN_PREFIX):
            digests = _fingerprint_plugin(root, path, fingerprints)
        else:
            digests = fingerprints.hash_module(stage.module)
            if stage.group == "dataset":  # It imports its reader by name.
                digests |= fingerprints.hash_module(get_reader_module(values["dataset"]["name"]))
            digests |= _fingerprint_metrics(stage.group)
            declared = flatten_mapping({key: get_value(values, key) for key in stage.param_keys})
            digests |= _fingerprint_networks(root, path, declared, fingerprints)
            if not stage.variables.keys() & PLUGIN_AXES:  # Plugins share their stages' files.
                digests |= _fingerprint_initial_models(root, path, declared, fingerprints)
        texts[path] = json.dumps(digests, indent=1) + "\n"
    fingerprints.save()
    return texts


def create_fingerprinter(root: Path) -> Fingerprinter:
    return Fingerprinter(get_state_directory(root) / "digests.json")


def find_outdated_files(root: Path, texts: dict[str, str]) -> list[str]:
    """The paths in `texts` whose file is missing or has different content."""
    stored = {path: (root / path).read_text() for path in texts if (root / path).exists()}
    return [path for path, text in texts.items() if stored.get(path) != text]


def write_fingerprints(
    root: Path, stages: Iterable[Stage], orphaned_outputs: Iterable[str]
) -> None:
    """Write the fingerprint files, and remove `orphaned_outputs`, which stay in DVC's cache."""
    texts = compute_fingerprints(root, stages)
    (root / DIRECTORY).mkdir(parents=True, exist_ok=True)
    for path in find_outdated_files(root, texts):
        write_atomically(root / path, texts[path])
    unused = {f"{DIRECTORY}/{file.name}" for file in (root / DIRECTORY).iterdir()} - texts.keys()
    for name in (*unused, *orphaned_outputs):
        remove_path(root / name)
    record_written_files(root, DIRECTORY, root / DIRECTORY)


def _fingerprint_metrics(stage_group: str) -> dict[str, str]:
    """`evaluate` reads the declared ranges, and `report` the whole declarations."""
    if stage_group not in ("evaluate", "report"):
        return {}
    values = [
        (key, metric if stage_group == "report" else (metric.minimum, metric.maximum))
        for key, metric in collect_declarations()
    ]
    return {"metric declarations": sha256(ascii(values).encode()).hexdigest()[:16]}


def _fingerprint_networks(
    root: Path, file: str, declared: Mapping[str, Any], fingerprints: Fingerprinter
) -> dict[str, str]:
    """The weights of each network in the `declared` params whose name doesn't determine them."""
    digests = {}
    for key, model in declared.items():
        if is_network_key(key) and model and not is_pinned(model):
            name = f"{WEIGHTS_PREFIX}{key}"
            try:
                digests[name] = fingerprint_weights(root, model, fingerprints)
            except InputError:  # A clone needs only the results. The stage reports a wrong name.
                digests[name] = _read_recorded(root / file).get(name, "unavailable")
    return digests


def _fingerprint_initial_models(
    root: Path, file: str, declared: Mapping[str, Any], fingerprints: Fingerprinter
) -> dict[str, str]:
    """The files of the model that each `init_from` in the `declared` params names."""
    digests = {}
    for key, value in declared.items():
        if value and get_model_name(key):
            name = f"{WEIGHTS_PREFIX}{key}"
            try:
                directory = find_initial_model(root, key, str(value))
            except InputError:
                if name not in (recorded := _read_recorded(root / file)):
                    raise
                digests[name] = recorded[name]  # A clone needs only the results.
            else:
                files = [directory / "model.json", *sorted(directory.glob("*.safetensors"))]
                digests[name] = " ".join(map(fingerprints.hash_file, files))
    return digests


def _fingerprint_plugin(root: Path, file: str, fingerprints: Fingerprinter) -> dict[str, str]:
    """The plugin's code, and the files and directories that the strings in its config name."""
    name, values = file.removeprefix(PLUGIN_PREFIX).removesuffix(".json"), params.load(root)
    config = (values.synthesizers | values.layout_generators)[name]
    modules = fingerprints.hash_plugin(config.module, root)
    if not any(path.startswith(config.module.replace(".", "/")) for path in modules):
        raise InputError(
            f"The plugin {name}'s module {config.module} is neither in {root} nor installed."
        )
    digests = {
        path if path.startswith("scenewright/") else f"plugin {path}": digest
        for path, digest in modules.items()
    }
    recorded, workspace = _read_recorded(root / file), resolve_input_path(root, ".")
    for key, value in flatten_mapping(config.config).items():
        if not (isinstance(value, str) and value.strip("./")):
            continue
        entry = f"plugin config.{key}"
        # `os.path.exists` is false, not an error, for a long prompt.
        if bases := [base for base in (root, workspace) if os.path.exists(base / value)]:  # noqa: PTH110
            digests[entry] = fingerprint_weights(bases[0], value, fingerprints)
        elif entry in recorded:  # A clone needs only the results.
            digests[entry] = recorded[entry]
    section = "synthesizers" if name in values.synthesizers else "layout_generators"
    training = flatten_mapping(config.training, f"{section}.{name}.training.")
    return digests | _fingerprint_initial_models(root, file, training, fingerprints)


def _read_recorded(file: Path) -> dict[str, str]:
    return dict(json.loads(file.read_text())) if file.exists() else {}


def _fingerprint_source_data(root: Path, file: str, fingerprints: Fingerprinter) -> dict[str, str]:
    config = getattr(params.load(root), DATA_SECTIONS[file])
    if not config.path:
        return {}
    if (directory := resolve_input_path(root, config.path)).is_dir():
        digests = fingerprints.hash_directory(directory)
        if name := getattr(config, "annotations", None):  # It may lie outside the directory.
            digests[name] = fingerprints.hash_file(directory / name)
        return digests
    return _require_recorded(
        root / file, directory, "data directory", f"{DATA_SECTIONS[file]}.path"
    )


def _collect_corrections(root: Path) -> dict[str, Any]:
    if not params.load(root).corrections.weight:
        return {}
    from scenewright.annotation.training_data import collect_corrected_layouts

    return dict(msgspec.to_builtins(collect_corrected_layouts(root)))


def _fingerprint_books(root: Path, file: str, fingerprints: Fingerprinter) -> dict[str, str]:
    style = file.removeprefix(BOOKS_PREFIX).removesuffix(".json")
    sources = list_sources(params.load(root).styles[style])
    paths = [resolve_input_path(root, source) for source in sources if source != DEMO_SOURCE]
    if missing := [path for path in paths if not path.exists()]:
        return _require_recorded(root / file, missing[0], "book or directory", f"styles.{style}")
    return {
        book.relative_to(path.parent).as_posix() + f" ({n})" * (n > 1): fingerprints.hash_file(book)
        for n, path in enumerate(paths, 1)
        for book in find_books([path])
    }


def _require_recorded(file: Path, missing: Path, description: str, key: str) -> dict[str, str]:
    """The stored fingerprint, for a clone that has the prepared data but not the source files."""
    if recorded := _read_recorded(file):
        return recorded
    raise InputError(
        f"The {description} {missing} doesn't exist. Set {key}, or in a clone run `dvc pull`."
    )

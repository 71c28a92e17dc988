"""Write an export: a workspace's models, params and scores under a workspace's paths.

It has no dataset file, no prompt and no absolute path.
"""

import json
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from math import prod
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from ruamel.yaml import YAML
from safetensors import safe_open
from safetensors.numpy import load_file, save

from scenewright.core.config import flatten_mapping, read_yaml
from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.core.migration import PLUGIN_SECTIONS, migrate_params
from scenewright.data.summary import read_summary
from scenewright.evaluation.scores import Scores, read_scores, write_scores
from scenewright.report.rendering import redact_paths
from scenewright.sharing.model_card import ModelCard, ModelSummary, render_model_card
from scenewright.storage.model_config import AUXILIARY_WEIGHTS_FILE, WEIGHTS_FILE
from scenewright.storage.model_sources import (
    EXPORT_FILE,
    METRICS_FILE,
    MODELS_DIRECTORY,
    list_model_names,
)
from scenewright.storage.outputs import open_output_directory
from scenewright.storage.provenance import Provenance, collect_provenance, read_stage_records
from scenewright.storage.records import read_json, write_json


@dataclass(frozen=True)
class ExportOptions:
    """`model_names` selects models. Its default is every trained model but plugins.

    `inference_only` omits the weights that only fine-tuning reads. `notes` is Markdown for the
    card. `source_files` are the selected plugins' modules, relative to the workspace.
    """

    model_names: Sequence[str] = ()
    fp16: bool = False
    inference_only: bool = False
    notes: str = ""
    source_files: Collection[str] = ()


def export_models(
    root: Path, output_directory: Path, options: ExportOptions, force: bool = False
) -> ModelCard:
    """Export the models in `root`, and return the content of their card."""
    if output_directory.resolve().is_relative_to(root / "data"):
        raise InputError(f"The pipeline writes to {root / 'data'}. Choose an --out outside it.")
    params = migrate_params(read_yaml(root / "params.yaml"))
    plugin_names = {name for section in PLUGIN_SECTIONS for name in params.get(section) or ()}
    names = _select_models(root, options.model_names, plugin_names)
    provenance = collect_provenance(root, params)
    exported_params = _select_params(_restore_params(params, provenance.params), names)
    scores, warnings = _read_current_scores(root)
    with open_output_directory(
        output_directory, force=force, inputs=[root / "params.yaml", root / "data"]
    ) as staging_directory:
        models = []
        for name in names:
            source, target = (path / MODELS_DIRECTORY / name for path in (root, staging_directory))
            # A plugin loads its own weights, and may expect their original dtype.
            fp16 = options.fp16 and name not in plugin_names
            _copy_weights(source, target, fp16, options.inference_only)
            model_config = _copy_configs(source, target)
            warnings += _describe_local_networks(name, model_config)
            models.append(_summarize_model(target, model_config))
        for file in options.source_files:
            (staging_directory / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / file, staging_directory / file)
        yaml = YAML()
        yaml.width = 1000  # Or a pinned network's name is moved to a line of its own.
        yaml.dump(exported_params, staging_directory / "params.yaml")
        if scores:
            write_scores(staging_directory / METRICS_FILE, scores)
        has_dataset = (root / "data/dataset").is_dir()
        card = ModelCard(
            version=version("scenewright"),
            models=models,
            plugin_names=sorted(plugin_names.intersection(names)),
            fp16=options.fp16,
            params=exported_params,
            dataset=read_summary(root / "data/dataset") if has_dataset else None,
            libraries=list(provenance.libraries),
            scores=scores,
            row_titles=_read_row_titles(root),
            warnings=warnings,
            notes=options.notes,
        )
        (staging_directory / "README.md").write_text(render_model_card(card), "utf-8")
        manifest = {"scenewright": card.version, "models": names, "fp16": options.fp16}
        write_json(staging_directory / EXPORT_FILE, manifest)
    return card


def _select_models(
    root: Path, requested_names: Sequence[str], plugin_names: Collection[str]
) -> list[str]:
    trained_names = list_model_names(root)
    names = requested_names or [name for name in trained_names if name not in plugin_names]
    if not (trained_names and names):
        raise InputError(f"{root} has no trained model to export. `scenewright run` trains them.")
    for name in names:
        if name not in trained_names:
            raise create_unknown_name_error("trained model", name, trained_names)
    return list(dict.fromkeys(names))


def _restore_params(params: Any, recorded: Mapping[str, Any], key: str = "") -> Any:
    """Nested `params`, with the values that the stages ran with, by dotted key in `recorded`."""
    if isinstance(params, Mapping) and params:
        return {
            name: _restore_params(value, recorded, f"{key}.{name}".removeprefix("."))
            for name, value in params.items()
        }
    return recorded.get(key, params)


def _select_params(params: dict[str, Any], model_names: Collection[str]) -> dict[str, Any]:
    """Omits `custom` and other plugins' configs, which may hold credentials."""
    selected = {section: value for section, value in params.items() if section != "custom"}
    for section in PLUGIN_SECTIONS:
        configs = selected.get(section) or {}
        selected[section] = {name: configs[name] for name in configs if name in model_names}
    return dict(redact_paths(selected))


def _read_current_scores(root: Path) -> tuple[Scores, list[str]]:
    """The scores, or none and a warning if a stage that they depend on has run again since."""
    if not (root / METRICS_FILE).exists():
        return {}, ["The pipeline's scores are omitted, since the workspace has no complete run."]
    records = read_stage_records(root).values()
    producers = {path: record for record in records for path in record.outs}
    upstream_paths = [METRICS_FILE] if METRICS_FILE in producers else []
    for path in upstream_paths:  # Breadth-first: the list grows during the loop.
        for dependency, md5 in producers[path].deps.items():
            if dependency in producers and producers[dependency].outs[dependency] != md5:
                return {}, ["The scores are omitted, since they predate the last training."]
            if dependency in producers and dependency not in upstream_paths:
                upstream_paths.append(dependency)
    scores = msgspec.to_builtins(read_scores(root / METRICS_FILE))
    return msgspec.convert(redact_paths(scores), Scores), []


def _read_row_titles(root: Path) -> dict[str, str]:
    path = root / "data/provenance.json"
    return read_json(path, Provenance).row_titles if path.exists() else {}


def _copy_weights(source: Path, target: Path, fp16: bool, inference_only: bool) -> None:
    target.mkdir(parents=True)
    for path in source.glob(WEIGHTS_FILE if inference_only else "*.safetensors"):
        is_auxiliary = path.name == AUXILIARY_WEIGHTS_FILE
        if not (fp16 or is_auxiliary):
            shutil.copyfile(path, target / path.name)
            continue
        weights = _clear_queues(load_file(path)) if is_auxiliary else load_file(path)
        if fp16:
            weights = {name: _convert_to_fp16(array) for name, array in weights.items()}
        with safe_open(path, "numpy") as file:
            (target / path.name).write_bytes(save(weights, file.metadata()))


def _clear_queues(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Empty each `FeatureQueue`, which holds embeddings of training captions or images."""
    return {
        name: np.zeros_like(array) if "_queue." in name else array
        for name, array in weights.items()
    }


def _convert_to_fp16(array: np.ndarray) -> np.ndarray:
    """Vectors stay in fp32: they are small, and a batch norm's variance can underflow in fp16."""
    is_matrix = array.dtype == np.float32 and array.ndim > 1
    if is_matrix and np.abs(array).max(initial=0) <= np.finfo(np.float16).max:
        return array.astype(np.float16)
    return array


def _copy_configs(source: Path, target: Path) -> dict[str, Any]:
    """Copy a model directory's JSON and tables, and return its model.json as it was written."""

    def redact_values(value: Any) -> Any:  # Lists are vocabularies, which must stay as they are.
        if isinstance(value, dict):
            return {key: redact_values(item) for key, item in value.items()}
        return value if isinstance(value, list) else redact_paths(value)

    for path in (*source.glob("*.json"), *source.glob("*.parquet")):
        shutil.copyfile(path, target / path.name)
    original = json.loads((source / "model.json").read_bytes())
    if (model_config := redact_values(original)) != original:
        (target / "model.json").write_text(json.dumps(model_config, indent=2) + "\n")
    return dict(model_config)


def _describe_local_networks(name: str, model_config: Mapping[str, Any]) -> Iterator[str]:
    for key, value in flatten_mapping(model_config).items():
        if key.endswith("model") and str(value).startswith("…/"):
            yield (
                f"The {name} model was trained with the local network {value}, which isn't "
                f"included. Set {key} in {MODELS_DIRECTORY}/{name}/model.json to a copy of it."
            )


def _summarize_model(directory: Path, model_config: dict[str, Any]) -> ModelSummary:
    weight_count = 0
    if (directory / WEIGHTS_FILE).exists():  # An untrainable plugin has none.
        with safe_open(directory / WEIGHTS_FILE, "numpy") as file:
            names = file.keys()
            weight_count = sum(prod(file.get_slice(name).get_shape()) for name in names)
    byte_count = sum(path.stat().st_size for path in directory.iterdir())
    return ModelSummary(directory.name, model_config, weight_count, byte_count)

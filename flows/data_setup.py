"""Fit a new workspace to the user's data, and refuse a run that the data can't support."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from scenewright.core.config import flatten_mapping
from scenewright.core.errors import InputError
from scenewright.data.captions import generate_example_prompts
from scenewright.data.config import DATASET_FORMATS, DatasetConfig
from scenewright.data.discovery import DataLocation, detect_format
from scenewright.data.sources import InspectedSource, inspect_source
from scenewright.data.summary import DatasetSummary, read_summary
from scenewright.data.synonyms import resolve_synonyms
from scenewright.storage.paths import resolve_input_path
from scenewright.text.phrases import build_noun_phrases

from . import params
from .composition import read_named_preset, read_template_params
from .ownership import validate_input_paths
from .workspace import get_template_directory

SMOKE_TEST_PRESET = "tiny"
IMAGE_BRANCHES = ("layout", "captions", "styles", "mirror", "cook", "editor")
# The example prompts of COCO and CUB suit a dataset that has these classes.
PROMPT_CLASSES = {
    "coco": {"person", "surfboard", "giraffe", "pizza", "bus", "kite"},
    "cub": {"bird"},
}
MAX_LISTED_CLASSES = 12
MIN_SCORED_SCENES = 2


@dataclass
class DataSetup:
    """`params` override those of `preset`, by dotted key. `prompts` replace the examples."""

    preset: str
    params: dict[str, Any] = field(default_factory=dict)
    prompts: list[str] = field(default_factory=list)
    description: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def configure_data(
    root: Path, data: Path, preset: str | None, changes: Mapping[str, Any]
) -> DataSetup:
    """Read the annotations at `data`. The user's `changes` override what is inferred from them."""
    defaults = _read_defaults(preset)
    is_demo = DATASET_FORMATS[defaults["dataset.name"]].demo_for is not None
    if is_demo and preset not in (None, SMOKE_TEST_PRESET) and "dataset.name" not in changes:
        raise InputError(
            f"{preset} generates its own data. Leave out --preset to choose one that fits {data}, "
            f"or use --preset {DATASET_FORMATS[defaults['dataset.name']].demo_for}."
        )
    dataset_params = _locate_data(root, data, defaults, changes)
    config = _create_dataset_config(defaults | dataset_params | dict(changes))
    validate_input_paths(
        root, {"dataset": {"path": config.path}}, get_template_directory() / "dvc.yaml"
    )
    source = inspect_source(resolve_input_path(root, str(config.path)), config)
    setup = DataSetup(preset or _choose_preset(source.summary, config), dataset_params)
    setup.description = list(_describe_source(source, config))
    setup.notes = [*source.notes, *(f"{text}." for text in source.summary.describe_problems())]
    _adapt_branches(setup, source.summary, _read_defaults(setup.preset) | dict(changes), data)
    phrases, classes = build_noun_phrases(source.summary.categories), set(source.summary.categories)
    if not (config.name in PROMPT_CLASSES and classes >= PROMPT_CLASSES[config.name]):
        frequent_phrases = [phrases[name] for name, _ in source.label_counts.most_common()]
        setup.prompts = generate_example_prompts(frequent_phrases)
    return setup


def validate_data(root: Path, config: params.Params, is_prepared: bool) -> None:
    """Raise InputError if an enabled branch would fail on the data, before any model trains."""
    if is_prepared and (root / "data" / "dataset" / "dataset.json").exists():
        summary = read_summary(root / "data" / "dataset")
    elif config.dataset.path:
        source = resolve_input_path(root, config.dataset.path)
        summary = inspect_source(source, config.dataset).summary
    else:  # The data has yet to be generated or downloaded.
        return
    if config.branches.boxes:
        resolve_synonyms(summary.categories, config.synonyms)
    for message in _find_data_errors(summary, config.branches):
        raise InputError(message)


def _read_defaults(preset: str | None) -> dict[str, Any]:
    return flatten_mapping(read_template_params()) | (read_named_preset(preset) if preset else {})


def _locate_data(
    root: Path, data: Path, defaults: Mapping[str, Any], changes: Mapping[str, Any]
) -> dict[str, Any]:
    """The `dataset` params for `data`. A preset's split names hold only for its own format."""
    if root.is_relative_to(data):
        raise InputError(f"The workspace can't be inside its data directory, {data}.")
    is_named = "dataset.name" in changes and data.is_dir()
    name, directory, file = (
        DataLocation(changes["dataset.name"], data) if is_named else detect_format(data)
    )
    if root.is_relative_to(directory):
        raise InputError(f"The workspace can't be inside its data directory, {directory}.")
    values = {
        "dataset.name": name,
        "dataset.path": str(
            directory.relative_to(root) if root in directory.parents else directory
        ),
        "dataset.annotations": Path(os.path.relpath(file, directory)).as_posix() if file else None,
    }
    if name != defaults["dataset.name"] or file:
        values |= {"dataset.train": "train", "dataset.val": "test" if name == "cub" else "val"}
    return values


def _create_dataset_config(values: Mapping[str, Any]) -> DatasetConfig:
    """Validate only the section `dataset`, since the branches have yet to be fitted to the data."""
    changes = {key: value for key, value in values.items() if key.startswith("dataset.")}
    changes |= {f"branches.{name}": [] for name in ("boxes", *IMAGE_BRANCHES)}
    text = params.render_changes(get_template_directory() / "params.yaml", changes)
    return params.validate(YAML(typ="safe").load(text)).dataset


def _count(summary: DatasetSummary, name: str) -> int:
    return summary.counts.get("train", {}).get(name, 0)


def _choose_preset(summary: DatasetSummary, config: DatasetConfig) -> str:
    if config.has_recipes:
        return "recipes-small"
    if config.name == "cub" or not _count(summary, "objects"):
        return "cub-small"
    if not _count(summary, "photos"):
        return "coco-layouts"
    return "detection-small" if summary.generated_captions else "coco-small"


def _adapt_branches(
    setup: DataSetup, summary: DatasetSummary, values: Mapping[str, Any], data: Path
) -> None:
    """Switch off the branches of the preset that the data can't train."""
    if values["branches.boxes"] and not _count(summary, "objects"):
        if setup.preset != SMOKE_TEST_PRESET:
            raise InputError(
                f"{setup.preset} trains on boxes, and {data} has none. "
                "Leave out --preset to choose one that fits."
            )
        setup.params |= {"branches.boxes": [], "branches.layout": [], "branches.mirror": ["mirror"]}
        setup.notes.append("The data has no boxes, so MirrorGAN++ generates the images.")
    enabled = [name for name in IMAGE_BRANCHES if values[f"branches.{name}"]]
    if enabled and summary.counts and not _count(summary, "photos"):
        if not (values["branches.boxes"] and _count(summary, "objects")):
            raise InputError(f"{setup.preset} trains on images, and {data} has none.")
        setup.params |= {f"branches.{name}": [] for name in enabled}
        setup.notes.append(f"{data} has no image directory, so only the box model will train.")
    elif values["branches.layout"] and _count(summary, "objects") and not _count(summary, "masks"):
        setup.notes.append("The data has no masks, so images are generated from boxes.")


def _describe_source(source: InspectedSource, config: DatasetConfig) -> Iterator[str]:
    summary = source.summary
    yield f"Format: {DATASET_FORMATS[config.name].title}"
    for split, counts in summary.counts.items():
        is_generated = split in summary.generated_captions
        parts = [
            f"{counts['photos']:,} images" if counts["photos"] else f"{counts['scenes']:,} layouts",
            f"{counts['objects']:,} boxes",
            f"{counts['masks']:,} masks",
            "generated captions" if is_generated else f"{counts['captions']:,} captions",
        ]
        yield f"Split {split}: {', '.join(parts)}"
    if names := summary.categories:
        omitted = ", ..." if len(names) > MAX_LISTED_CLASSES else ""
        yield f"Classes ({len(names):,}): {', '.join(names[:MAX_LISTED_CLASSES])}{omitted}"


def _find_data_errors(summary: DatasetSummary, branches: params.Branches) -> Iterator[str]:
    image_branches = [name for name in IMAGE_BRANCHES if getattr(branches, name)]
    for split, counts in summary.counts.items():
        if branches.boxes and not counts["objects"]:
            yield (
                f"The {split} split has no boxes. Add some, or set branches.boxes=[] and "
                "branches.layout=[]."
            )
        if image_branches and not counts["photos"]:
            switches = " and ".join(f"branches.{name}=[]" for name in image_branches)
            yield f"The {split} split has no images. Add them, or set {switches}."
        if split == "val" and (counts["photos"] or counts["scenes"]) < MIN_SCORED_SCENES:
            yield (
                f"The val split needs at least {MIN_SCORED_SCENES} images to be scored. Add some, "
                "or remove the split to have one held out from training."
            )

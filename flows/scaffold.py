"""Create a workspace from a preset."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from ruamel.yaml import YAML
from scmrepo.git import Git

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.storage.provenance import LIBRARY_LOCK

from . import params
from .composition import (
    COPIED_FILES,
    PRESETS,
    find_used_sections,
    read_named_preset,
    render_pipeline,
)
from .data_setup import DataSetup, configure_data
from .ownership import read_output_patterns, validate_input_paths
from .workspace import get_template_directory, has_git
from .yaml_text import split_blocks

DEFAULT_PRESET = "scenes-demo"
PROMPTS_FILE = "data/prompts/examples.txt"


class InitResult(NamedTuple):
    """`description` has lines on what the data contains, and `notes` on how it will be used."""

    preset: str
    description: list[str]
    notes: list[str]


def create(
    root: Path, preset: str | None, data: Path | None, changes: Mapping[str, Any]
) -> InitResult:
    """Write the workspace, or nothing if an argument is invalid.

    Without a `preset`, one is chosen that fits `data`.
    """
    root, changes = root.resolve(), dict(changes)
    if changes.get("dataset.path"):
        data = root / Path(changes.pop("dataset.path")).expanduser()
    if data:
        setup = configure_data(root, data.resolve(), preset, changes)
    else:
        setup = DataSetup(preset or DEFAULT_PRESET)
    params_text, config = _render_params(read_named_preset(setup.preset) | setup.params | changes)
    values = msgspec.to_builtins(config)
    validate_input_paths(root, values, get_template_directory() / "dvc.yaml")

    sections = {*find_used_sections(values), *(key.partition(".")[0] for key in changes)}
    blocks = split_blocks(params_text)
    texts = {
        "params.yaml": "".join(block for key, block in blocks.items() if key in sections),
        "dvc.yaml": render_pipeline(values, setup.preset),
    }
    copies = {name: get_template_directory() / name for name in COPIED_FILES}
    copies |= _list_examples(config.dataset)
    if setup.prompts:  # It replaces the copy.
        texts[PROMPTS_FILE] = "".join(f"{prompt}\n" for prompt in setup.prompts)
    _write_files(root, texts, copies)
    # DVC can't work in a directory that the enclosing git repository ignores.
    if not has_git(root) or Git(str(root)).is_ignored(str(root / "dvc.yaml")):
        Git.init(str(root))
    return InitResult(setup.preset, setup.description, setup.notes)


def _render_params(changes: Mapping[str, Any]) -> tuple[str, params.Params]:
    text = params.render_changes(get_template_directory() / "params.yaml", changes)
    return text, params.validate(YAML(typ="safe").load(text))


def _list_examples(dataset: DatasetConfig) -> dict[str, Path]:
    """The example prompts and recipes for `dataset`, by their path in the workspace."""
    name = dataset.name
    if not (PRESETS / f"{name}.txt").exists():  # A new format needs no examples of its own.
        name = "recipe1m" if dataset.has_recipes else "folder"
    recipes = sorted((PRESETS / name).iterdir()) if dataset.has_recipes else []
    prompts = {PROMPTS_FILE: PRESETS / f"{name}.txt"}
    return prompts | {f"data/recipes/{file.name}": file for file in recipes}


def _write_files(root: Path, texts: Mapping[str, str], copies: Mapping[str, Path]) -> None:
    """Refuses a `root` that has one of these files, or a file that any stage could replace."""
    reserved = [*texts, *copies, "dvc.lock", LIBRARY_LOCK, ".scenewright"]
    for pattern in (*reserved, *read_output_patterns(get_template_directory() / "dvc.yaml")):
        for path in root.glob(pattern):
            raise InputError(
                f"{root} already has a {path.relative_to(root)}. Choose a new directory."
            )
    existing_names = sorted(path.name for path in root.glob("data/*"))
    for name, source in copies.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
    for name, text in texts.items():
        (root / name).write_text(text, encoding="utf-8")
    with (root / "data" / ".gitignore").open("a", encoding="utf-8") as gitignore:
        for name in existing_names:  # The user's files stay visible to git.
            gitignore.write("!/" + re.sub(r"([][*?\\ ])", r"\\\1", name) + "\n")

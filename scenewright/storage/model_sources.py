"""Locate trained models: in a workspace, an export, a Hugging Face repository or this package.

All of them have params.yaml and data/models/NAME/. A workspace also has dvc.yaml.
"""

import re
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from scenewright.core.errors import InputError

MODELS_DIRECTORY = "data/models"
METRICS_FILE = "data/metrics.json"
EXPORT_FILE = "export.json"
BUNDLED_NAME = "bundled"
BUNDLED_DIRECTORY = Path(__file__).resolve().parents[1] / BUNDLED_NAME
REPOSITORY_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?", re.ASCII)


class ModelSource(NamedTuple):
    """The directory `root`, which messages call `name`. Only a workspace is the user's own."""

    root: Path
    name: str
    is_workspace: bool = False


def find_model_source(
    location: str | PathLike[str] | None, download_code: bool = False
) -> ModelSource:
    """The models at or above the directory `location`, or else those that it names.

    Without `location`, they are those at or above the current directory, or else the bundled ones.
    A repository's Python files are downloaded only with `download_code`.
    """
    if location is None:
        return _find_enclosing_source(Path.cwd()) or _get_bundled_source()
    path = Path(location)
    if path.is_dir():
        if (path / "params.yaml").is_file():
            return _describe_directory(path.resolve())
        if source := _find_enclosing_source(path.resolve()):
            return source
        raise InputError(
            f"{path.resolve()} is no workspace or export. Create one with `scenewright init DIR`."
        )
    if (name := path.as_posix()) == BUNDLED_NAME:
        return _get_bundled_source()
    # A mistyped subdirectory of an existing directory must not become a request to the hub.
    if REPOSITORY_ID.fullmatch(name) and not Path(path.parts[0]).exists():
        from scenewright.core.hub import download_repository

        patterns = ["params.yaml", METRICS_FILE, f"{MODELS_DIRECTORY}/*"]
        patterns += ["*.py"] if download_code else []
        return ModelSource(download_repository(name, EXPORT_FILE, patterns), name)
    raise InputError(f"{path} is no directory. Create a workspace with `scenewright init DIR`.")


def list_model_names(root: Path) -> tuple[str, ...]:
    """The names of the trained models in `root`, sorted."""
    return tuple(sorted(path.parent.name for path in root.glob(f"{MODELS_DIRECTORY}/*/model.json")))


def _get_bundled_source() -> ModelSource:
    if not (BUNDLED_DIRECTORY / EXPORT_FILE).is_file():
        raise InputError(
            "This installation has no bundled models. Name a workspace or an export with -C DIR."
        )
    return ModelSource(BUNDLED_DIRECTORY, "The bundled export")


def _describe_directory(root: Path) -> ModelSource:
    is_workspace = (root / "dvc.yaml").is_file() and not (root / EXPORT_FILE).exists()
    return ModelSource(root, str(root), is_workspace)


def _find_enclosing_source(directory: Path) -> ModelSource | None:
    """Skips the DVC projects of other tools, which have params.yaml and dvc.yaml too."""
    for root in (directory, *directory.parents):
        if (root / "params.yaml").is_file():
            dag = root / "dvc.yaml"
            if list_model_names(root) or (dag.is_file() and b"scenewright" in dag.read_bytes()):
                return _describe_directory(root)
    return None

"""Create the temporary workspace of one variant of a sweep.

It holds copies of the files that its experiment will commit, and the recorded outputs from DVC's
cache. Every other file of the workspace, such as a dataset, is reached through a symbolic link.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

from scenewright.core.errors import InputError
from scenewright.storage.provenance import LIBRARY_LOCK

from .composition import COPIED_FILES, add_missing_parts
from .experiments import ExperimentStore
from .fingerprints import walk_files
from .repository import DvcRepository, is_inside_workspace

DEFINITION_FILES = ("dvc.yaml", "params.yaml", "dvc.lock", LIBRARY_LOCK, *COPIED_FILES)
PRIVATE_DIRECTORIES = (".git", ".dvc", ".scenewright")
LOCAL_CONFIG = ".dvc/config.local"


def list_source_paths(repository: DvcRepository) -> list[str]:
    """The stages' dependencies that overlap no output: the user's own files and directories."""
    outputs = [f"{output}/" for output in repository.list_outputs()]
    return sorted(
        dep
        for dep in {dep for stage in repository.stages.values() for dep in stage.deps}
        if not any(f"{dep}/".startswith(out) or out.startswith(f"{dep}/") for out in outputs)
    )


def list_committed_files(repository: DvcRepository, store: ExperimentStore) -> set[str]:
    """The tracked files, the definition of the pipeline, and its prompts and corrections."""
    root, stages = repository.root, repository.stages.values()
    builtin_deps = {dep for stage in stages if stage.is_builtin for dep in stage.deps}
    inputs = (
        Path(file).relative_to(root).as_posix()
        for path in builtin_deps.intersection(list_source_paths(repository))
        for file in walk_files(root / path)
    )
    visible_inputs = (name for name in inputs if not store.is_ignored(name))
    return {*store.list_tracked_files(), *DEFINITION_FILES, *visible_inputs}


def create_variant(
    workspace: DvcRepository, directory: Path, files: Collection[str], params_text: str
) -> DvcRepository:
    """Create a workspace in `directory`, with copies of `files`, and the params `params_text`."""
    root = workspace.root
    _link_children(root, directory, PRIVATE_DIRECTORIES)
    _unlink_outputs(workspace, directory)
    (directory / ".dvc").mkdir()
    for name in (*files, LOCAL_CONFIG):
        _remove_link(directory, name)
        if (root / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, directory / name)
    (directory / "params.yaml").write_text(params_text, "utf-8")
    add_missing_parts(directory)
    workspace.share_cache(directory)
    variant = DvcRepository(directory)
    _unlink_outputs(variant, directory)
    for name in variant.stages:
        variant.checkout_outputs(name)
    return variant


def _unlink_outputs(repository: DvcRepository, directory: Path) -> None:
    for output in repository.list_outputs():
        if not is_inside_workspace(output):
            raise InputError(
                f"The output {output} is outside the workspace, so every variant would write it. "
                "Move it inside in dvc.yaml."
            )
        _remove_link(directory, output)


def _link_children(source: Path, destination: Path, excluded: Collection[str] = ()) -> None:
    destination.mkdir(parents=True)
    for child in source.iterdir():
        if child.name not in excluded:
            (destination / child.name).symlink_to(child)


def _remove_link(directory: Path, name: str) -> None:
    """Ensure that writing `name` in `directory` follows no link into the workspace.

    Each linked ancestor becomes a directory of links.
    """
    path = directory / name
    for ancestor in (directory / parent for parent in reversed(Path(name).parents)):
        if ancestor.is_symlink():
            source = ancestor.readlink()
            ancestor.unlink()
            _link_children(source, ancestor)
    if path.is_symlink():
        path.unlink()

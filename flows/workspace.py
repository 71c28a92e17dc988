"""Locate and lock a workspace, and manage its untracked state directory."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scenewright.core.errors import InputError
from scenewright.storage.locks import is_file_locked, lock_file
from scenewright.storage.model_sources import EXPORT_FILE

_locked_roots: set[Path] = set()  # The workspaces that this process has locked.


def is_workspace(directory: Path) -> bool:
    return (directory / "dvc.yaml").is_file() and (directory / "params.yaml").is_file()


def find_workspace(directory: Path) -> Path:
    """The root of the workspace at or above `directory`."""
    if not directory.is_dir():
        raise InputError(
            f"{directory} doesn't exist. Create a workspace with `scenewright init DIR`."
        )
    for candidate in (directory.resolve(), *directory.resolve().parents):
        if is_workspace(candidate):
            return candidate
        if (candidate / EXPORT_FILE).is_file() and (candidate / "params.yaml").is_file():
            raise InputError(
                f"{candidate} is an export, which has no pipeline. Create a workspace with "
                "`scenewright init DIR`."
            )
    raise InputError(
        f"{directory.resolve()} is no workspace. Create one with `scenewright init DIR`."
    )


def get_template_directory() -> Path:
    """The directory of the template files: packaged in a wheel, or the root of a checkout."""
    packaged = Path(__file__).with_name("template")
    return packaged if packaged.is_dir() else Path(__file__).parents[1]


def get_state_directory(root: Path, *parts: str) -> Path:
    """Create and return a directory for logs, checkpoints or caches, untracked by git and DVC."""
    state_root = root / ".scenewright"
    directory = state_root.joinpath(*parts)
    directory.mkdir(parents=True, exist_ok=True)
    if not (state_root / ".gitignore").exists():
        (state_root / ".gitignore").write_text("*\n")
    return directory


def get_log_path(root: Path, stage: str) -> Path:
    return get_state_directory(root, "logs") / f"{stage}.log"


@contextmanager
def lock_workspace(root: Path) -> Iterator[None]:
    """Lock the workspace `root`, reentrantly. The OS releases the lock if the process exits."""
    if (resolved_root := root.resolve()) in _locked_roots:
        yield
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_file(get_state_directory(root) / "lock", blocking=False))
        except BlockingIOError as error:
            raise InputError(f"Another run holds the lock of {root}. Wait for it.") from error
        _locked_roots.add(resolved_root)
        stack.callback(_locked_roots.remove, resolved_root)
        yield


def is_locked_by_other_process(root: Path) -> bool:
    """Writes nothing to the workspace. Raises PermissionError if its lock file is unreadable."""
    return root.resolve() not in _locked_roots and is_file_locked(root / ".scenewright" / "lock")


def has_git(root: Path) -> bool:
    return any((directory / ".git").exists() for directory in (root, *root.parents))


def remove_path(path: Path) -> None:
    """Remove the file, symbolic link or directory tree at `path`, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

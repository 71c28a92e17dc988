"""The scratch directories in which a stage's runs keep their checkpoints, and their retention.

A directory is named KEY-FAMILY-THREADSxPROCESSES. KEY is a digest of all the stage's inputs, and
FAMILY of all but `steps`. Runs whose names differ only in KEY can continue from each other.
"""

from pathlib import Path

from scenewright.core.config import flatten_mapping
from scenewright.storage.provenance import compute_input_key
from scenewright.training.checkpoints import (
    CHECKPOINT_FILE,
    get_decay_checkpoint_path,
    get_shared_checkpoint_path,
    read_step,
)

from .dag import StageRequest
from .workspace import remove_path


def compute_family_key(request: StageRequest) -> str:
    """A digest of the stage's inputs, without the step count of a model or of a plugin."""
    ignored_keys = {
        f"{section}.{name}"
        for section in request.params
        for name in ("steps", "training.steps", "training")  # The last is a leaf if it is empty.
    }
    params = flatten_mapping(request.params)
    return compute_input_key(
        request.input_hashes, {key: params[key] for key in params.keys() - ignored_keys}
    )


def find_scratch_directories(
    request: StageRequest, threads: int, processes: int
) -> tuple[Path, tuple[Path, ...]]:
    """The directory of this run, and those of the other runs that differ only in `steps`."""
    name = f"{request.key}-{compute_family_key(request)}-{threads}x{processes}"
    directory = request.checkpoint_directory / name
    return directory, _find_related_directories(directory)


def _find_related_directories(directory: Path) -> tuple[Path, ...]:
    matches = directory.parent.glob(f"*-{directory.name.partition('-')[2]}")
    return tuple(sorted(path for path in matches if path != directory))


def _get_checkpoint_time(directory: Path) -> int:
    return (directory / CHECKPOINT_FILE).stat().st_mtime_ns


def _read_last_step(directory: Path) -> int:
    return read_step(directory / CHECKPOINT_FILE) or _read_shared_step(directory)


def _read_shared_step(directory: Path) -> int:
    return read_step(get_shared_checkpoint_path(directory / CHECKPOINT_FILE))


def prune_checkpoints(request: StageRequest) -> None:
    """Before a run, remove the directories of other inputs, except the most valuable.

    Those are the newest and the longest interrupted runs, the longest finished one, and the one
    that this run can best continue from.
    """
    others = [
        path
        for path in request.checkpoint_directory.glob("*")
        if not path.name.startswith(request.key)
    ]
    others.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)  # The newest wins a tie.
    trained = [path for path in others if _read_last_step(path)]
    interrupted = [path for path in trained if (path / CHECKPOINT_FILE).exists()]
    finished = [path for path in trained if path not in interrupted]
    related = [path for path in trained if compute_family_key(request) in path.name]
    retained = {
        max(interrupted, key=_get_checkpoint_time, default=None),
        max(interrupted, key=_read_last_step, default=None),
        max(finished, key=_read_last_step, default=None),
        max(related, key=_read_shared_step, default=None),
    }
    for path in set(others) - retained:
        remove_path(path)


def remove_checkpoints(request: StageRequest) -> None:
    """Once the outputs of `request` exist, keep only the checkpoint that a longer run needs."""
    for directory in list(request.checkpoint_directory.glob(f"{request.key}-*")):
        decay_path = get_decay_checkpoint_path(directory / CHECKPOINT_FILE)
        if not (decay_step := read_step(decay_path)):
            remove_path(directory)
            continue
        for path in set(directory.iterdir()) - {decay_path}:
            remove_path(path)
        for path in _find_related_directories(directory):
            if _read_last_step(path) <= decay_step:
                remove_path(path)

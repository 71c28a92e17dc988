"""The names and step counts of checkpoint files, which are read without torch.

A run has a checkpoint that it replaces periodically, and one from the start of its learning rate's
decay. A run with more `steps` passes the same states up to there, so it continues from that one.
"""

from collections.abc import Iterable
from pathlib import Path

from safetensors import safe_open

CHECKPOINT_FILE = "checkpoint.safetensors"


def get_decay_checkpoint_path(checkpoint_path: Path) -> Path:
    """Return the file in which the run of `checkpoint_path` keeps its last shared state."""
    return checkpoint_path.with_suffix(".before_decay.safetensors")


def get_shared_checkpoint_path(checkpoint_path: Path) -> Path:
    """Return the latest checkpoint of a run that a longer run would also have passed."""
    decay_path = get_decay_checkpoint_path(checkpoint_path)
    return decay_path if decay_path.exists() else checkpoint_path


def read_step(path: Path) -> int:
    """Return the number of steps behind the checkpoint at `path`, or 0 if there is none."""
    if not path.exists():
        return 0
    with safe_open(path, "numpy") as file:
        return int(file.metadata()["step"])


def find_shared_checkpoint(related_paths: Iterable[Path], max_step: int) -> Path | None:
    """Return the latest state up to `max_step` of the runs that differ only in `steps`."""
    steps = {path: read_step(path) for path in map(get_shared_checkpoint_path, related_paths)}
    usable_paths = [path for path, step in steps.items() if 0 < step <= max_step]
    return max(usable_paths, key=steps.__getitem__, default=None)

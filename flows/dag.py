"""The stage graph as picklable values, which can be sent to another process."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from scenewright.core.config import Config, Fraction, NonNegativeFloat
from scenewright.core.errors import InputError, create_unknown_name_error

from .environment import TrainingFlags
from .fingerprints import PACKAGE_PARENTS, walk_files
from .workspace import get_state_directory

Outcome = Literal["ran", "restored", "unchanged", "failed", "skipped"]


class ResourceRequest(Config, frozen=True, forbid_unknown_fields=False):
    """A stage's `meta` in dvc.yaml: a fraction of the cores, memory in GiB, and GPU use.

    A stage that declares its `gpu_memory` in GiB shares a GPU with others that do.
    """

    cores: Fraction = 0.5
    memory: NonNegativeFloat = 1
    gpu: bool = False
    gpu_memory: NonNegativeFloat = 0
    module: str = ""


@dataclass(frozen=True)
class Stage:
    """A stage of dvc.yaml. `upstream` names the stages whose outputs it reads."""

    name: str
    commands: tuple[str, ...]
    directory: str
    deps: tuple[str, ...]
    outs: tuple[str, ...]
    metrics: tuple[str, ...]
    upstream: tuple[str, ...]
    resources: ResourceRequest
    frozen: bool = False
    param_keys: tuple[str, ...] = ()
    persistent_outs: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def module(self) -> str:
        """The stage's module name, relative to the package `scenewright`."""
        name = self.resources.module or self.group
        for file in PACKAGE_PARENTS["stages"].glob(f"stages/*/{name}.py"):
            return f"stages.{file.parent.name}.{name}"
        raise InputError(f"Scenewright has no module for the stage {self.name} of dvc.yaml.")

    @property
    def replaced_outs(self) -> tuple[str, ...]:
        """The outputs that a run replaces: all but a user-defined stage's `persist: true` ones."""
        return tuple(out for out in self.outs if self.is_builtin or out not in self.persistent_outs)

    @property
    def group(self) -> str:
        return self.name.partition("@")[0]

    @property
    def is_builtin(self) -> bool:
        """False for a user-defined stage, which has its own command."""
        return self.commands == (f"scenewright stage {self.name}",)

    @property
    def is_training(self) -> bool:
        return self.name.startswith("train_")


@dataclass(frozen=True)
class StageRequest:
    """A stage with its inputs as DVC will record them. `key` is a digest of those inputs."""

    stage: Stage
    root: Path
    params: Mapping[str, Any]
    input_signatures: Mapping[str, object]
    key: str
    input_hashes: Mapping[str, str | None] = field(default_factory=dict)
    training_flags: TrainingFlags = field(default_factory=TrainingFlags.from_environment)
    checkpoint_root: Path | None = None  # Replaces the workspace's own.
    owner: Path | None = None  # For a sweep's variant, the workspace that keeps its training logs.

    @property
    def checkpoint_directory(self) -> Path:
        """Contains the stage's checkpoints, in one subdirectory per `key`."""
        return (self.checkpoint_root or get_state_directory(self.root, "resume")) / self.stage.name


def get_file_signature(path: Path) -> object:
    """The name, size and mtime of each file at or below `path`, which any write changes."""
    files = [path] if path.is_file() else map(Path, walk_files(path))
    return [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]


def resolve_targets(stages: Mapping[str, Stage], targets: Iterable[str]) -> set[str]:
    """The stages that `targets` names, by full name or by group. No targets selects all."""
    selected: set[str] = set()
    for target in targets:
        matches = {name for name, stage in stages.items() if target in (name, stage.group)}
        if not matches:
            raise create_unknown_name_error(
                "stage", target, {*stages, *(stage.group for stage in stages.values())}
            )
        selected |= matches
    return selected or set(stages)


def select_with_upstream(stages: Mapping[str, Stage], names: Iterable[str]) -> dict[str, Stage]:
    visited, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in visited:
            visited.add(name)
            pending += stages[name].upstream
    return {name: stage for name, stage in stages.items() if name in visited}

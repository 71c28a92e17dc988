"""A stage's access to its params and paths, limited to those that dvc.yaml declares for it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")


@dataclass(frozen=True)
class StageContext:
    """The argument of a stage's `run`.

    Outputs are written under `staging`, and moved under `root` once the stage succeeds.
    `scratch` survives an interruption, and is never shared with a run on other inputs.
    `variables` holds the stage's value on each axis of its `matrix` in dvc.yaml.
    The last three fields are for training: `related_scratches` are the `scratch` directories of
    runs that differ only in `steps`, and `create_monitor` is that of `TrainerOptions`.
    """

    name: str
    root: Path
    params: Mapping[str, Any]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    staging: Path
    scratch: Path
    processes: int
    variables: Mapping[str, str] = field(default_factory=dict)
    related_scratches: tuple[Path, ...] = ()
    compile_steps: bool = False
    create_monitor: Callable[..., Any] | None = None

    def get_param(self, suffix: str, value_type: type[Value]) -> Value:
        """Return the one param whose dotted key is or ends in `suffix`, as a `value_type`."""
        (key,) = [key for key in self.params if f".{key}".endswith(f".{suffix}")]
        return msgspec.convert(self.params[key], value_type)

    def get_input_path(self, suffix: str) -> Path:
        """Return the one dependency whose path ends in `suffix`."""
        return self.root / self._find_declared_path(suffix, self.inputs)

    def get_output_path(self, suffix: str) -> Path:
        """Return the staging path of the output that ends in `suffix`. It is moved on success."""
        path = self.staging / self._find_declared_path(suffix, self.outputs)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _find_declared_path(self, suffix: str, paths: Iterable[str]) -> str:
        matches = [path for path in paths if path.endswith(f"/{suffix}")]
        if len(matches) != 1:
            raise LookupError(
                f"dvc.yaml gives {self.name} {len(matches)} paths that end in {suffix}"
            )
        return matches[0]

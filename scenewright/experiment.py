"""The part of `Workspace` that opens a directory, reads its params and scores, and runs it.

The pipeline's commands run in a child process. They import DVC and Prefect, install signal handlers
and fork workers, whereas the caller's process may be a notebook's kernel or hold a CUDA context.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from scenewright.core.config import read_yaml
from scenewright.core.errors import USER_ERROR_STATUS, InputError
from scenewright.core.migration import migrate_params
from scenewright.evaluation.scores import read_scores
from scenewright.model_loader import ModelLoader
from scenewright.storage.model_sources import (
    EXPORT_FILE,
    METRICS_FILE,
    find_model_source,
    list_model_names,
)
from scenewright.storage.records import read_json

if TYPE_CHECKING:
    import pandas as pd
    import torch

ERROR_PREFIX = "Error: "


class Experiment:
    """`scenewright.load` documents the arguments."""

    def __init__(
        self,
        directory: str | PathLike[str] | None = None,
        *,
        device: str | torch.device | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        self.source = find_model_source(directory, download_code=trust_remote_code)
        self.root = self.source.root
        if (self.root / EXPORT_FILE).exists():
            read_json(self.root / EXPORT_FILE, dict)  # Raises InputError for a later format.
        self._device, self._trust_remote_code = device, trust_remote_code
        self._reload_models()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.root)!r})"

    @property
    def model_names(self) -> tuple[str, ...]:
        """The names of the trained models."""
        return list_model_names(self.root)

    @property
    def params(self) -> dict[str, Any]:
        """A copy of params.yaml, as it was when this object was created or last ran."""
        return deepcopy(self._params)

    @property
    def metrics(self) -> pd.DataFrame:
        """The scores in data/metrics.json, one per row."""
        from scenewright.evaluation.data_frames import to_data_frame

        if not (self.root / METRICS_FILE).exists():
            raise InputError(f"{self.source.name} has no scores. A complete run computes them.")
        return to_data_frame(read_scores(self.root / METRICS_FILE))

    def status(self) -> dict[str, list[str]]:
        """The stages that `run` would run, each with its reasons."""
        return _run_json_command(self._get_workspace_root(), "status")

    def run(
        self,
        *stages: str,
        params: Mapping[str, Any] | None = None,
        force: bool = False,
        keep_models: bool | None = None,
        workers: int | None = None,
        devices: int | None = None,
        cluster: str | None = None,
    ) -> dict[str, str]:
        """Update everything, or `stages`, as `scenewright run` does. Returns each stage's outcome.

        `params`, nested or by dotted key, are written to params.yaml first, as by `--set`.
        """
        options = {"workers": workers, "devices": devices, "cluster": cluster}
        arguments = _format_assignments(params or {})
        arguments += [f"--{name}={value}" for name, value in options.items() if value is not None]
        arguments += ["--force"] if force else []
        if keep_models is not None:
            arguments.append("--keep-models" if keep_models else "--retrain")
        try:
            return _run_json_command(self._get_workspace_root(), "run", [*arguments, "--", *stages])
        finally:  # A failed run may have replaced some models too.
            self._reload_models()

    def _reload_models(self) -> None:
        self._params = migrate_params(read_yaml(self.root / "params.yaml"))
        self._models = ModelLoader(self.source, self._params, self._device, self._trust_remote_code)

    def _get_workspace_root(self) -> Path:
        if not self.source.is_workspace:
            raise InputError(
                f"{self.source.name} has no pipeline. Create a workspace with "
                "`scenewright init DIR`."
            )
        return self.root


def _format_assignments(changes: Mapping[str, Any]) -> list[str]:
    """A `--set` argument for each item of `changes`. JSON is a subset of the YAML that it takes."""

    def convert_value(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy's, or a path.

    return [
        f"--set={key}={json.dumps(value, default=convert_value, ensure_ascii=False)}"
        for key, value in changes.items()
    ]


def _run_json_command(root: Path, command: str, arguments: Sequence[str] = ()) -> dict[str, Any]:
    """Return the output of `scenewright -C root command --json`, and relay its progress.

    Raises InputError for a user error, and RuntimeError for any other failure.
    """
    prefix = [sys.executable, "-P", "-m", "scenewright", "-C", str(root)]
    errors = []
    with (
        TemporaryFile() as output_file,
        subprocess.Popen(
            [*prefix, command, "--json", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output_file,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            process_group=0,  # Otherwise Ctrl-C and `terminate` would each interrupt it.
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                if line.startswith(ERROR_PREFIX):
                    errors.append(line.removeprefix(ERROR_PREFIX).strip())
                else:
                    sys.stderr.write(line)
        except BaseException:
            process.terminate()  # Training saves a checkpoint before it exits.
            process.communicate()
            raise
        if (status := process.wait()) == 0:
            output_file.seek(0)
            return dict(json.load(output_file))
    message = "\n".join(errors) or f"`scenewright {command}` exited with status {status}."
    raise (InputError if status == USER_ERROR_STATUS else RuntimeError)(message)

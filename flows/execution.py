"""Run one stage.

`dvc repro`, the flow's workers and Ray all call `run_stage`.
"""

import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from scenewright.core.config import flatten_mapping
from scenewright.core.context import StageContext
from scenewright.core.errors import InputError

from . import versions
from .checkpoints import find_scratch_directories, prune_checkpoints
from .composition import read_cached_yaml
from .dag import StageRequest, get_file_signature
from .ownership import read_signatures, record_written_files
from .workspace import get_state_directory, remove_path
from .yaml_text import get_value


@dataclass(frozen=True)
class ResourceAllocation:
    """The resources of a stage. If `gpus` is None, CUDA_VISIBLE_DEVICES stays unchanged."""

    threads: int
    processes: int = 1
    gpus: tuple[str, ...] | None = None

    def __str__(self) -> str:
        gpus = "".join(f", GPU {gpu}" for gpu in self.gpus or ())
        return f"{self.processes} x {self.threads} threads{gpus}"


def run_stage(request: StageRequest, allocation: ResourceAllocation) -> None:
    """Run the stage and replace each output atomically, unless an input changed meanwhile."""
    os.environ["OMP_NUM_THREADS"] = str(allocation.threads)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if allocation.gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(allocation.gpus)
    validate_inputs_unchanged(request)
    stage = request.stage
    if not stage.is_builtin:
        for command in stage.commands:
            subprocess.run(command, shell=True, cwd=stage.directory, check=True)
        validate_inputs_unchanged(request)
        return
    if allocation.gpus:
        from scenewright.core.device import validate_cuda_devices

        validate_cuda_devices(len(allocation.gpus))

    staging = get_state_directory(request.root, "staging") / stage.name
    prune_checkpoints(request)
    scratch, related_scratches = find_scratch_directories(
        request, allocation.threads, allocation.processes
    )
    output_signatures = {out: read_signatures(request.root / out) for out in stage.outs}
    remove_path(staging)
    try:
        module = importlib.import_module(f"scenewright.{stage.module}")
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(allocation.threads)
        inputs = tuple(
            dep
            for dep in stage.deps
            if dep == versions.CORRECTIONS_FILE or not dep.startswith(versions.DIRECTORY)
        )
        context = StageContext(
            name=stage.name,
            root=request.root,
            params=request.params,
            inputs=inputs,
            outputs=stage.outs,
            staging=staging,
            scratch=scratch,
            processes=allocation.processes,
            variables=stage.variables,
            related_scratches=related_scratches,
            compile_steps=request.training_flags.compile_steps,
            create_monitor=_get_monitor_factory(request) if stage.is_training else None,
        )
        try:
            module.run(context)
        finally:
            # The stage has its own copy of the params, so only files can corrupt a checkpoint.
            if _find_changed_files(request):
                remove_path(scratch)
            validate_inputs_unchanged(request)
        if changed := [
            out
            for out, expected in output_signatures.items()
            if read_signatures(request.root / out) != expected
        ]:
            raise _create_changed_error(changed)
        for index, out in enumerate(stage.outs):
            path = request.root / out
            path.parent.mkdir(parents=True, exist_ok=True)
            record_written_files(request.root, out, staging / out)
            with suppress(FileNotFoundError):  # Deletion is slow, so it is deferred.
                path.rename(staging / f"replaced-{index}")
            (staging / out).rename(path)
    finally:
        remove_path(staging)


def _get_monitor_factory(request: StageRequest) -> Callable[..., Any]:
    from scenewright.evaluation.training_monitor import TrainingMonitor

    root = request.owner or request.root
    return partial(
        TrainingMonitor,
        directory=get_state_directory(root, "runs") / request.stage.name / request.key[:8],
        logger_names=request.training_flags.logger_names,
        project=root.name,
        params=flatten_mapping(request.params),
    )


def validate_inputs_unchanged(request: StageRequest) -> None:
    if changed := _find_changed_params(request) + _find_changed_files(request):
        raise _create_changed_error(changed)


def _create_changed_error(changed: list[str]) -> InputError:
    return InputError(f"{', '.join(changed)} changed during the run. Run again.")


def _find_changed_params(request: StageRequest) -> list[str]:
    current_params = read_cached_yaml(request.root / "params.yaml")
    return [
        f"The param {key}"
        for key, expected in request.params.items()
        if get_value(current_params, key) != expected
    ]


def _find_changed_files(request: StageRequest) -> list[str]:
    root = request.root
    changed = [
        dep
        for dep, expected in request.input_signatures.items()
        if get_file_signature(root / dep) != expected
    ]
    for path in versions.find_outdated_files(
        root, versions.compute_fingerprints(root, [request.stage])
    ):
        changed.append("The data" if versions.is_data(path) else "The stage's code or network")
    return changed

"""The implementation of `scenewright run` and `scenewright stage`."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from scenewright.core.errors import InputError, create_unknown_name_error

from . import params, versions
from .checkpoints import remove_checkpoints
from .composition import add_missing_parts
from .dag import Outcome, Stage, resolve_targets, select_with_upstream
from .inputs import validate_evaluator_weights
from .ownership import protect_outputs, validate_input_paths
from .repository import DvcRepository
from .retraining import decide_retraining, keep_model
from .status import describe_frozen_stages, find_stale_stages
from .upgrade import upgrade_workspace
from .workspace import get_template_directory, lock_workspace

if TYPE_CHECKING:
    from .runner import Runner
    from .workers import Failure


@dataclass(frozen=True)
class RunResult:
    outcomes: dict[str, Outcome]
    failures: "Mapping[str, Failure]" = field(default_factory=dict)

    @classmethod
    def from_runner(cls, runner: "Runner") -> "RunResult":
        return cls({name: runner.outcomes[name] for name in runner.stages}, runner.failures)


def validate_workspace(root: Path) -> None:
    """Validate the params of workspace `root` against the files that they name."""
    config, fingerprints = params.load(root), versions.create_fingerprinter(root)
    # The template has the outputs of disabled branches too.
    for directory in (root, get_template_directory()):
        validate_input_paths(root, msgspec.to_builtins(config), directory / "dvc.yaml")
    validate_evaluator_weights(root, config, fingerprints)
    fingerprints.save()


def run_pipeline(
    root: Path,
    stages: Sequence[str],
    changes: Mapping[str, Any],
    force: bool,
    keep_models: bool | None = None,
    **options: Any,
) -> RunResult:
    """Apply `changes` and run the flow. If no stage is stale, neither Prefect nor torch starts."""
    with lock_workspace(root), ExitStack() as stack:
        upgrade_workspace(root)
        stack.enter_context(params.revert_on_input_error(root))
        params.update(root, changes)
        validate_workspace(root)
        additions = add_missing_parts(root).describe()
        repository = DvcRepository(root)
        targets = resolve_targets(repository.stages, stages)
        selected = select_with_upstream(repository.stages, targets)
        stale_stages = find_stale_stages(repository, selected)
        forced = targets if force else set()
        if any(repository.stages[name].is_training for name in stale_stages):
            from .data_setup import validate_data

            validate_data(root, params.load(root), is_prepared="dataset" not in stale_stages)
        if force or stale_stages:
            protect_outputs(repository, selected if force else stale_stages)
            interactive = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
            decide_retraining(repository, selected, forced, keep_models, interactive=interactive)
        if additions:
            print(f"Note: Added {additions}.", file=sys.stderr)
        for sentence in describe_frozen_stages(repository):
            print(f"Note: {sentence}", file=sys.stderr)
        if not force and not stale_stages:
            return RunResult(dict.fromkeys(selected, "unchanged"))
        with start_servers(options["cluster"], [selected[n] for n in {*stale_stages, *forced}]):
            from .flow import call_flow, run_stages

            parameters = {"workspace": str(root), "stages": list(stages), "force": force}
            (runner,) = call_flow(run_stages, root.name, len(selected), **parameters, **options)
        return RunResult.from_runner(runner)


@contextmanager
def start_servers(cluster: str | None, pending_stages: Iterable[Stage]) -> Iterator[None]:
    """Start the fork server and Prefect's server. Prefect may be imported only after this."""
    from . import server, workers

    if not cluster:
        # It imports torch while this process imports Prefect, if a network may have to run.
        runs_network = any(stage.resources.gpu for stage in pending_stages)
        workers.start_fork_server("preload" if runs_network else "preload_minimal")
    with server.ensure_server():
        yield


def run_for_dvc(root: Path, name: str, devices: int) -> None:
    """Run stage `name` in this process. The calling `dvc repro` records its outputs."""
    with lock_workspace(root):
        if upgrade_workspace(root):  # DVC has already read the old dvc.yaml.
            raise InputError(
                "The workspace's dvc.yaml was upgraded. Run again to retrain its models, or keep "
                "them with `scenewright run --keep-models`."
            )
        params.load(root)
        repository = DvcRepository(root)
        if name not in repository.stages:
            raise create_unknown_name_error("stage", name, repository.stages)
        if name == versions.STAGE_NAME:  # It runs first, before DVC removes any stage's outputs.
            validate_workspace(root)
            if additions := add_missing_parts(root).describe():
                raise InputError(f"Added {additions}. Run again.")
            protect_outputs(
                repository, [n for n, stage in repository.stages.items() if stage.is_builtin]
            )
            repository.write_versions()
            return
        if repository.stages[name].is_training:
            # The model stays usable until its replacement is complete.
            repository.checkout_outputs(name)
            if keep_model(repository, name):
                return

        import threading

        from .execution import run_stage
        from .scheduler import LocalScheduler

        protect_outputs(repository, [name])
        request = repository.create_request(name)
        with LocalScheduler(1, devices, threading.Event()).reserve(request.stage, 0) as allocation:
            run_stage(request, allocation)
        repository.record_libraries(request)
        remove_checkpoints(request)

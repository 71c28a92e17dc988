"""Bring one stage up to date: leave it unchanged, restore it from the cache, or run it."""

import threading
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from scenewright.storage.provenance import compute_input_key

from . import versions
from .checkpoints import remove_checkpoints
from .dag import Outcome, Stage, StageRequest
from .display import Display
from .execution import validate_inputs_unchanged
from .ownership import protect_outputs
from .repository import DvcRepository
from .retraining import keep_model
from .scheduler import LocalScheduler, RunInterrupted
from .status import StalenessChecker
from .workers import Failure, run_in_worker
from .workspace import get_log_path, remove_path


@dataclass(frozen=True)
class SweepPosition:
    """A workspace's `index` among a sweep's variants, and the state that they all share."""

    index: int
    variant_count: int
    shared_directory: Path
    workspace: Path


@dataclass
class Runner:
    """Runs stages through `run_on_cluster` if it is set, and otherwise through `scheduler`."""

    # By flow run id. Prefect pickles a flow and its tasks for Ray, so they can't hold a runner.
    instances: ClassVar[dict[str, list["Runner"]]] = {}

    repository: DvcRepository
    stages: Mapping[str, Stage]
    forced: Collection[str]
    scheduler: LocalScheduler
    display: Display
    stop: threading.Event
    run_on_cluster: Callable[[StageRequest], Failure | None] | None = None
    sweep: SweepPosition | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)

    def get_label(self, name: str) -> str:
        return f"[{self.sweep.index + 1}] {name}" if self.sweep else name

    def get_rank(self, name: str) -> int:
        """Lower ranks are scheduled first. No two stages of one flow have the same."""
        position = list(self.stages).index(name)
        return position * self.sweep.variant_count + self.sweep.index if self.sweep else position

    def is_blocked(self, name: str) -> bool:
        """Whether a stage directly upstream of `name` failed or was skipped."""
        return any(self.outcomes[n] in {"failed", "skipped"} for n in self.stages[name].upstream)

    def compute_sharing_key(self, name: str) -> str | None:
        """Equal for the variants in which stage `name` has the same command and inputs."""
        stage, repository = self.stages[name], self.repository
        if not self.sweep or not stage.deps or self.is_blocked(name):
            return None
        hashes = {path: repository.compute_hash(path) for path in stage.deps}
        repository.close_databases()
        inputs = compute_input_key(hashes, repository.read_declared_params(name))
        return repr((stage.commands, stage.outs, inputs))

    def update_stage(self, name: str) -> Outcome:
        """Update stage `name`. An exception becomes the outcome "failed" and a `failures` entry."""
        outcome: Outcome
        try:
            outcome = self._update_stage(name)
        except RunInterrupted:
            outcome = "skipped"
        except Exception as error:
            outcome, self.failures[name] = "failed", Failure.from_exception(error)
            if not self.failures[name].is_user_error:
                with suppress(OSError), get_log_path(self.repository.root, name).open("a") as log:
                    traceback.print_exc(file=log)
        self.outcomes[name] = outcome
        self.display.finish_stage(self.get_label(name), outcome)
        if self.sweep:  # Otherwise every thread would hold file descriptors for every variant.
            self.repository.close_databases()
        return outcome

    def _update_stage(self, name: str) -> Outcome:
        repository = self.repository
        if self.stop.is_set() or self.is_blocked(name):
            return "skipped"
        if name in self.failures:  # It failed on the same inputs in another variant.
            return "failed"
        if name == versions.STAGE_NAME:
            protect_outputs(repository, [name])
            repository.write_versions()
        is_forced = name in self.forced and not self.stages[name].frozen
        if not is_forced and not StalenessChecker(repository).list_reasons(name):
            return "unchanged"
        if name == versions.STAGE_NAME:
            repository.commit_stage(name)
            return "ran"
        if not is_forced and keep_model(repository, name):
            repository.commit_stage(name)
            return "unchanged"

        request, restored = repository.prepare_stage(name, from_cache=not is_forced)
        if self.sweep:
            checkpoint_root = self.sweep.shared_directory / "resume" / request.key
            request = replace(request, checkpoint_root=checkpoint_root, owner=self.sweep.workspace)
        if restored:
            validate_inputs_unchanged(request)
        elif failure := self._run_stage(request):
            if self.stop.is_set():
                raise RunInterrupted
            self.failures[name] = failure
            return "failed"
        self._record_libraries(request, restored)
        repository.commit_stage(name)
        remove_checkpoints(request)
        if request.checkpoint_root:
            remove_path(request.checkpoint_root)
        return "restored" if restored else "ran"

    def _record_libraries(self, request: StageRequest, restored: bool) -> None:
        if not restored:
            self.repository.record_libraries(
                request, self.sweep.shared_directory if self.sweep else None
            )
        if self.sweep:
            self.repository.import_libraries(request, self.sweep.shared_directory)

    def _run_stage(self, request: StageRequest) -> Failure | None:
        name = request.stage.name
        label, log_path = self.get_label(name), get_log_path(request.root, name)
        if self.run_on_cluster:
            self.display.start_stage(label, log_path)
            return self.run_on_cluster(request)
        with self.scheduler.reserve(request.stage, self.get_rank(name)) as allocation:
            self.display.start_stage(label, log_path)
            return run_in_worker(request, allocation, self.stop)

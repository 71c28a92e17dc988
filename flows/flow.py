"""The Prefect flows of a run and of a sweep, with one task for each stage of a workspace."""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple
from uuid import UUID

from prefect import Flow, flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.futures import PrefectFuture
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from scenewright.core.config import flatten_mapping, read_yaml
from scenewright.core.errors import InputError

from . import history, params
from .composition import add_missing_parts
from .dag import Stage, resolve_targets, select_with_upstream
from .display import Display, read_log_tail
from .repository import DvcRepository
from .retraining import decide_retraining
from .runner import Runner, SweepPosition
from .scheduler import LocalScheduler
from .upgrade import upgrade_workspace
from .workers import start_fork_server
from .workspace import get_log_path, get_state_directory, lock_workspace

# Tasks only block on the scheduler or on their worker process, so threads are cheap.
TASK_THREADS = 64


class Workload(NamedTuple):
    """The `stages` of one workspace to bring up to date."""

    repository: DvcRepository
    stages: Mapping[str, Stage]
    forced: Collection[str] = ()
    sweep: SweepPosition | None = None


class Node(NamedTuple):
    """The stage `name` of the runner at `runner_index`."""

    runner_index: int
    name: str


@flow(name="scenewright", task_runner=ThreadPoolTaskRunner(TASK_THREADS), persist_result=False)
def run_stages(
    workspace: str,
    stages: list[str] | None = None,
    force: bool = False,
    workers: int | None = None,
    devices: int = 1,
    cluster: str | None = None,
    keep_models: bool | None = None,
) -> State[Any]:
    """Bring `stages` and their upstream stages up to date. By default, all of `workspace`."""
    root = Path(workspace)
    with lock_workspace(root), ExitStack() as stack:
        history.close_abandoned_runs()
        history.tag_with_host(flow_run.id)
        upgrade_workspace(root)
        params.load(root)
        add_missing_parts(root)
        repository = DvcRepository(root)
        stack.enter_context(repository.hold_lock())
        targets = resolve_targets(repository.stages, stages or ())
        selected = select_with_upstream(repository.stages, targets)
        forced = targets if force else ()
        decide_retraining(repository, selected, forced, keep_models)
        return _run_workloads([Workload(repository, selected, forced)], workers, devices, cluster)


@flow(
    name="scenewright-sweep", task_runner=ThreadPoolTaskRunner(TASK_THREADS), persist_result=False
)
def run_variants(
    workspace: str,
    variants: list[str],
    workers: int | None = None,
    devices: int = 1,
    cluster: str | None = None,
) -> State[Any]:
    """Update the temporary workspaces `variants`, which share the cache of `workspace`."""
    history.close_abandoned_runs()
    history.tag_with_host(flow_run.id)
    shared_directory, workloads = get_state_directory(Path(workspace), "sweeps"), []
    with ExitStack() as stack:
        for index, directory in enumerate(variants):
            repository = DvcRepository(Path(directory))
            stack.enter_context(repository.hold_lock())
            repository.close_databases()
            position = SweepPosition(index, len(variants), shared_directory, Path(workspace))
            workloads.append(Workload(repository, repository.stages, sweep=position))
        return _run_workloads(workloads, workers, devices, cluster)


def call_flow(
    target: Flow[..., State[Any]], run_name: str, stage_count: int, **parameters: Any
) -> list[Runner]:
    """Run the flow `target` and return its runners, once the server has every final state."""
    runners: list[Runner] = []
    try:
        state = target.with_options(flow_run_name=run_name)(**parameters, return_state=True)
    finally:
        if Runner.instances:  # Unless the flow stopped before it created its runners.
            flow_run_id, runners = Runner.instances.popitem()
            history.wait_for_final_states(UUID(flow_run_id), _count_outcomes(runners))
        APILogWorker.drain_all()  # The built-in server exits with this process.
    if _count_outcomes(runners) < stage_count:
        state.result()  # Raises the exception that stopped the flow.
    return runners


def _count_outcomes(runners: Sequence[Runner]) -> int:
    return sum(len(runner.outcomes) for runner in runners)


def _run_workloads(
    workloads: Sequence[Workload], workers: int | None, devices: int, cluster: str | None
) -> State[Any]:
    stop, display, run_on_cluster = threading.Event(), Display(), None
    scheduler = LocalScheduler(workers, devices, stop)
    with ExitStack() as stack:
        if cluster:
            try:
                from .cluster import connect_cluster
            except ModuleNotFoundError as error:
                raise InputError("--cluster needs Ray: install the extra named ray.") from error
            run_on_cluster = stack.enter_context(connect_cluster(cluster, devices, stop)).run
        else:
            start_fork_server()
        runners = Runner.instances[flow_run.id] = [
            Runner(repository, stages, forced, scheduler, display, stop, run_on_cluster, sweep)
            for repository, stages, forced, sweep in workloads
        ]
        with display.show_progress():
            _submit_topologically(runners, stop)
    if failed := [runner.get_label(name) for runner in runners for name in runner.failures]:
        return Failed(message=f"{', '.join(failed)} failed.")
    return Completed()


def _submit_topologically(runners: Sequence[Runner], stop: threading.Event) -> None:
    """Submit each task after its upstream tasks finish, so that none stays pending forever.

    Of the stages with one sharing key, the first is the leader. The others are deferred until it
    finishes, and then restore its outputs from DVC's run cache or inherit its failure.
    """
    graph = TopologicalSorter(
        {
            Node(index, name): [Node(index, parent) for parent in stage.upstream]
            for index, runner in enumerate(runners)
            for name, stage in runner.stages.items()
        }
    )
    graph.prepare()
    futures: dict[Node, PrefectFuture[Any]] = {}
    finished: SimpleQueue[Node] = SimpleQueue()
    leaders: dict[str, Node] = {}
    followers: dict[Node, list[Node]] = {}  # By unfinished task.

    def submit(node: Node, leader: Node) -> None:
        runner = runners[node.runner_index]
        if failure := runners[leader.runner_index].failures.get(leader.name):
            runner.failures[node.name] = failure
        succeeded = [
            futures[Node(node.runner_index, parent)]
            for parent in runner.stages[node.name].upstream
            if runner.outcomes[parent] not in {"failed", "skipped"}
        ]
        followers[node] = []
        futures[node] = update_stage.submit(
            *node, runner.get_label(node.name), wait_for=succeeded, return_state=False
        )
        futures[node].add_done_callback(lambda _: finished.put(node))

    try:
        while graph.is_active():
            for node in sorted(
                graph.get_ready(), key=lambda n: runners[n.runner_index].get_rank(n.name)
            ):
                key = runners[node.runner_index].compute_sharing_key(node.name)
                leader = leaders.setdefault(key, node) if key else node
                if leader in followers:
                    followers[leader].append(node)
                else:
                    submit(node, leader)
            graph.done(leader := finished.get())
            for node in followers.pop(leader):
                submit(node, leader)
    finally:
        stop.set()
        for future in futures.values():
            future.wait()


@task(name="stage", task_run_name="{label}", cache_policy=NO_CACHE, persist_result=False)
def update_stage(runner_index: int, name: str, label: str) -> State[Any]:
    runner = Runner.instances[flow_run.id][runner_index]
    outcome, root = runner.update_stage(name), runner.repository.root
    if outcome in {"ran", "failed"} and (lines := read_log_tail(get_log_path(root, name))):
        get_run_logger().info("\n".join(lines))
    if outcome == "failed":
        return Failed(message=runner.failures[name].cause)
    if outcome == "skipped":
        return Cancelled(name="Skipped")
    for path in runner.stages[name].metrics if runner.stages[name].is_builtin else ():
        metrics = flatten_mapping(read_yaml(root / path))
        rows = [
            {"score": key.removesuffix(".value"), "value": value}
            for key, value in metrics.items()
            if key.endswith(".value")
        ]
        create_table_artifact(rows, key="scores", description=f"{path} of {root}")
    return Completed(name="Completed" if outcome == "ran" else outcome.capitalize())

"""Keep the states in Prefect's run history accurate, also after a process is killed."""

import socket
import time
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import StateType, TaskRun
from prefect.client.schemas.sorting import TaskRunSort
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed

from .workspace import is_locked_by_other_process

HOST_TAG = f"scenewright@{socket.gethostname()}"
FINAL_STATE_TIMEOUT_SECONDS = 60
PAGE_SIZE = 200  # The most that a server returns by default.


def tag_with_host(flow_run: UUID) -> None:
    """Tag `flow_run` with this host, so that `close_abandoned_runs` can check it later."""
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run, tags=[*client.read_flow_run(flow_run).tags, HOST_TAG])


def close_abandoned_runs() -> None:
    """Mark as crashed this host's running flows whose workspace no other process has locked."""
    running = filters.FlowRunFilter(
        tags=filters.FlowRunFilterTags(all_=[HOST_TAG]),
        state=filters.FlowRunFilterState(
            type=filters.FlowRunFilterStateType(any_=[StateType.RUNNING])
        ),
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=running):
            if not _is_workspace_locked(Path(run.parameters["workspace"])):
                _mark_unfinished_tasks_crashed(client, run.id)
                client.set_flow_run_state(run.id, Crashed(message="Killed."), force=True)


def wait_for_final_states(flow_run: UUID, task_count: int) -> None:
    """Wait until `task_count` tasks are final on the server, which is updated asynchronously."""
    EventsWorker.drain_all()
    APILogWorker.drain_all()
    deadline = time.monotonic() + FINAL_STATE_TIMEOUT_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            runs = _read_task_runs(client, flow_run)
            stages = [run for run in runs if not run.name.endswith(" on Ray")]
            if len(stages) >= task_count and all(map(_is_final, stages)):
                break
            time.sleep(0.05)
        _mark_unfinished_tasks_crashed(client, flow_run)


def _is_workspace_locked(root: Path) -> bool:
    try:
        return is_locked_by_other_process(root)
    except PermissionError:  # Another account's workspace, whose run may still be active.
        return True


def _is_final(run: TaskRun) -> bool:
    return run.state is not None and run.state.is_final()


def _read_task_runs(client: SyncPrefectClient, flow_run: UUID) -> list[TaskRun]:
    run_filter = filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[flow_run]))
    runs: list[TaskRun] = []
    while True:
        page = client.read_task_runs(
            flow_run_filter=run_filter, sort=TaskRunSort.ID_DESC, limit=PAGE_SIZE, offset=len(runs)
        )
        runs += page
        if len(page) < PAGE_SIZE:
            return runs


def _mark_unfinished_tasks_crashed(client: SyncPrefectClient, flow_run: UUID) -> None:
    for run in _read_task_runs(client, flow_run):
        if not _is_final(run):
            client.set_task_run_state(run.id, Crashed(message="Killed."), force=True)

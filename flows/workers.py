"""Run a stage in a child of a preloaded fork server, which saves seconds of import time."""

import errno
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection

import psutil

from scenewright.core.errors import InputError

from .dag import StageRequest
from .environment import set_environment_defaults
from .execution import ResourceAllocation, run_stage
from .workspace import get_log_path

POLL_SECONDS = 0.1
# From SIGTERM to SIGKILL. Training finishes its step and saves a checkpoint in that time.
TRAINING_GRACE_SECONDS = 30
DEFAULT_GRACE_SECONDS = 1


@dataclass(frozen=True)
class Failure:
    """Why a stage failed. `is_user_error` is true for invalid input, false for a bug or a kill."""

    cause: str
    is_user_error: bool = False

    @classmethod
    def from_exception(cls, error: BaseException) -> "Failure":
        if isinstance(error, InputError):
            return cls(str(error), is_user_error=True)
        if os.strerror(errno.ENOSPC) in f"{error} {error.__cause__}":
            return cls("The disk is full. Free some space and run again.")
        last_line = (str(error).strip().splitlines() or [""])[-1]
        return cls(f"{type(error).__name__}: {last_line}")


@cache
def start_fork_server(preload_module: str = "preload") -> None:
    """Start the fork server, which imports in the background. The first call takes effect."""
    set_environment_defaults()
    forkserver.set_forkserver_preload([f"{__package__}.{preload_module}"])
    with chdir("/"):  # The server imports from its current directory first.
        forkserver.ensure_running()


def run_in_worker(
    request: StageRequest, allocation: ResourceAllocation, stop: threading.Event
) -> Failure | None:
    """Run the stage, with its output redirected to its log, until it exits or `stop` is set."""
    start_fork_server()
    context = multiprocessing.get_context("forkserver")
    results, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_run_worker, args=(request, allocation, sender))
    with results:
        with sender:
            worker.start()
        has_result = False
        try:
            while worker.is_alive() and not results.poll(POLL_SECONDS):
                if stop.is_set():
                    return Failure("The run was interrupted.")
            with suppress(EOFError):
                if results.poll():
                    failure: Failure | None = results.recv()
                    has_result = True
                    return failure
            worker.join()
            return Failure(f"Its process was killed (status {worker.exitcode}).")
        finally:
            assert worker.pid is not None
            try:
                if not has_result:
                    timeout = (
                        TRAINING_GRACE_SECONDS
                        if request.stage.is_training
                        else DEFAULT_GRACE_SECONDS
                    )
                    _terminate_process_group(worker.pid, timeout)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(worker.pid, signal.SIGKILL)
                worker.kill()
                worker.join()


def _terminate_process_group(group_id: int, timeout: float) -> None:
    """Send SIGTERM and wait for every member, since a child may be writing the checkpoint."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal.SIGTERM)
    deadline = time.monotonic() + timeout
    while _is_process_group_running(group_id) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _is_process_group_running(group_id: int) -> bool:
    """Ignores zombies, which remain indefinitely in a container without an init process."""
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group_id and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def _run_worker(request: StageRequest, allocation: ResourceAllocation, results: Connection) -> None:
    os.setsid()  # The group contains all the stage's children. Ctrl-C reaches only the flow.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        with get_log_path(request.root, request.stage.name).open("w") as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        os.chdir(request.root)
        print(f"On {socket.gethostname()}: {allocation}", flush=True)
        run_stage(request, allocation)
        sys.stdout.flush()
    except KeyboardInterrupt:  # Training raises it on SIGINT and SIGTERM, after its checkpoint.
        results.send(Failure("Its process was interrupted by a signal."))
    except Exception as error:
        with suppress(OSError):
            sys.stdout.flush()
            print(error if isinstance(error, InputError) else traceback.format_exc(), flush=True)
        results.send(Failure.from_exception(error))
    else:
        results.send(None)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)

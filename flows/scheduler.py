"""Allocate the local host's cores, memory and GPUs to stages."""

import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

import psutil
from joblib import cpu_count

from scenewright.core.errors import InputError
from scenewright.storage.locks import lock_file

from .dag import Stage
from .execution import ResourceAllocation

POLL_SECONDS = 0.2
MAX_STAGES_PER_GPU = 4  # The cores are divided so that this many stages fit beside each GPU.
NO_DEVICE_NAMES = {"", "-1", "NoDevFiles"}  # SLURM sets the last for a job without GPUs.
PROCESS_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class RunInterrupted(Exception):
    """The run was interrupted."""


def is_cpu_requested() -> bool:
    """Whether CUDA_VISIBLE_DEVICES is set and names no device."""
    return _get_visible_devices() == []


def _get_visible_devices() -> list[str] | None:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    names = visible.replace(" ", "").split(",")
    return list(takewhile(lambda name: name not in NO_DEVICE_NAMES, names))


def find_gpus() -> dict[str, str]:
    """Map each GPU's name in CUDA_VISIBLE_DEVICES to its UUID, without starting torch.

    An index doesn't identify a GPU: each SLURM job or container counts its own from 0.
    """
    if (names := _get_visible_devices()) is None:
        return _query_gpu_uuids()
    uuids = _query_gpu_uuids() if names else {}
    return {
        # A name is an index, a prefix of a UUID, or a MIG instance's UUID, which isn't listed.
        name: uuids.get(name) or next((u for u in uuids.values() if u.startswith(name)), name)
        for name in names
    }


def _query_gpu_uuids() -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\d+), *(\S+)", _query_gpus("index,uuid")))


def query_shareable_memory() -> dict[str, int]:
    """The memory in GiB, by UUID, of each GPU whose compute mode admits several processes."""
    output = _query_gpus("uuid,memory.total,compute_mode")
    rows = re.findall(r"(?m)^(\S+), *(\d+) MiB, *Default", output)
    return {uuid: int(mebibytes) // 1024 for uuid, mebibytes in rows}


def _query_gpus(fields: str) -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True, check=False)
    output = f"{result.stdout}\n{result.stderr}".strip()
    if result.returncode and "No devices were found" not in output:
        cause = output.partition("\n")[0]
        raise InputError(
            f"nvidia-smi exited with status {result.returncode} ({cause}). Repair the NVIDIA "
            'driver, or set CUDA_VISIBLE_DEVICES="" to run on the CPU.'
        )
    return result.stdout


def lock_gpu(uuid: str, total_memory: int, required_memory: int) -> ExitStack | None:
    """Lock `required_memory` GiB of a GPU against all flows on this host, or return None.

    Each GiB is a lock file. The whole GPU is locked if `required_memory` is 0 or doesn't fit.
    A file lock is released when its process exits. Prefect's concurrency slots outlive a killed
    flow by minutes, and apply only to flows that share a server.
    """
    prefix = Path(tempfile.gettempdir(), f"scenewright-gpu-{uuid.replace('/', '-')}")
    is_shared = 0 < required_memory < total_memory
    with ExitStack() as locks:

        def try_lock(suffix: str, shared: bool = False) -> bool:
            with suppress(BlockingIOError):
                path = Path(f"{prefix}{suffix}.lock")
                locks.enter_context(lock_file(path, blocking=False, shared=shared))
                return True
            return False

        if not try_lock("", is_shared):
            return None
        if is_shared:
            locked = (index for index in range(total_memory) if try_lock(f"-{index}"))
            if len(list(islice(locked, required_memory))) < required_memory:
                return None
        return locks.pop_all()


def get_available_memory() -> int:
    """Bytes available on the host, and within the limit of each cgroup above this process."""
    available = [psutil.virtual_memory().available]
    for line in PROCESS_CGROUPS.read_text().splitlines() if PROCESS_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount, limit_name, usage_key = CGROUP_ROOT, "memory.max", "anon"
        elif "memory" in controllers.split(","):
            mount, limit_name = CGROUP_ROOT / controllers, "memory.limit_in_bytes"
            usage_key = "total_rss"
        else:
            continue
        cgroup = Path(path.lstrip("/"))
        for directory in (mount / ancestor for ancestor in (cgroup, *cgroup.parents)):
            with suppress(OSError):  # A container mounts only its own part of the hierarchy.
                if (limit := (directory / limit_name).read_text().strip()) != "max":
                    # Anonymous memory only: the kernel reclaims the page cache on demand.
                    stat = (directory / "memory.stat").read_text()
                    usage = dict(map(str.split, stat.splitlines())).get(usage_key, 0)
                    available.append(int(limit) - int(usage))
    return min(available)


def allocate_resources(stage: Stage, cores: int, gpus: int, devices: int) -> ResourceAllocation:
    """Thread counts affect floating-point results, so they depend on hardware, never on load."""
    processes = devices if stage.is_training else 1
    if gpus and stage.resources.gpu:
        if processes > gpus:
            raise InputError(f"--devices {devices} asks for more GPUs than the {gpus} there are.")
        stages_per_gpu = MAX_STAGES_PER_GPU if stage.resources.gpu_memory else 1
        return ResourceAllocation(max(1, cores // (stages_per_gpu * gpus + 1)), processes)
    return ResourceAllocation(max(1, int(cores * stage.resources.cores) // processes), processes)


class LocalScheduler:
    """Admits waiting stages by rank while resources suffice. A single stage always runs."""

    def __init__(self, workers: int | None, devices: int, stop: threading.Event) -> None:
        self.cores: int = cpu_count()
        self.memory = get_available_memory() / 2**30
        self.workers, self.devices, self.stop = workers or self.cores, devices, stop
        self._condition = threading.Condition()
        self._waiting: dict[int, Stage] = {}
        self._running: dict[int, Stage] = {}
        self._granted: dict[int, tuple[ResourceAllocation, ExitStack]] = {}
        self._reported_waits: set[str] = set()

    @cached_property
    def gpus(self) -> Mapping[str, str]:
        """Queried on first use, so that a faulty driver fails only the stages that need it."""
        return find_gpus()

    @cached_property
    def gpu_memory(self) -> Mapping[str, int]:
        return query_shareable_memory()

    @contextmanager
    def reserve(self, stage: Stage, rank: int) -> Iterator[ResourceAllocation]:
        self._allocate(stage)  # Raises if the request can never be satisfied.
        try:
            with self._condition:
                self._waiting[rank] = stage
                self._admit_waiting_stages()
                while rank not in self._granted:
                    if self.stop.is_set():
                        del self._waiting[rank]
                        raise RunInterrupted
                    self._condition.wait(POLL_SECONDS)  # Other flows' GPU locks must be polled.
                    self._admit_waiting_stages()
                allocation, locks = self._granted[rank]
            with locks:
                yield allocation
        finally:
            with self._condition:
                for entries in (self._waiting, self._running, self._granted):
                    entries.pop(rank, None)
                self._condition.notify_all()

    def _allocate(self, stage: Stage) -> ResourceAllocation:
        return allocate_resources(
            stage, self.cores, len(self.gpus) if stage.resources.gpu else 0, self.devices
        )

    def _admit_waiting_stages(self) -> None:
        for rank, stage in sorted(self._waiting.items()):
            if self._has_capacity(stage) and (grant := self._acquire_gpus(stage)):
                self._granted[rank], self._running[rank] = grant, self._waiting.pop(rank)
                self._condition.notify_all()

    def _has_capacity(self, stage: Stage) -> bool:
        stages = [*self._running.values(), stage]
        allocations = map(self._allocate, stages)
        return len(stages) == 1 or (
            len(stages) <= self.workers
            and sum(a.threads * a.processes for a in allocations) <= self.cores
            and sum(member.resources.memory for member in stages) <= self.memory
        )

    def _acquire_gpus(self, stage: Stage) -> tuple[ResourceAllocation, ExitStack] | None:
        """Lock all the GPUs that `stage` needs, preferring the least used ones, or return None."""
        allocation, locks, acquired_gpus = self._allocate(stage), ExitStack(), list[str]()
        gpus = self.gpus if stage.resources.gpu else {}
        requested_count = allocation.processes if gpus else 0
        # NCCL's kernels wait for each other, so a distributed stage takes whole GPUs.
        required_memory = math.ceil(stage.resources.gpu_memory) if requested_count == 1 else 0
        for gpu in sorted(gpus, key=self._list_own_gpus().count):
            if len(acquired_gpus) < requested_count:
                total_memory = self.gpu_memory.get(gpus[gpu], 0) if required_memory else 0
                if lock := lock_gpu(gpus[gpu], total_memory, required_memory):
                    locks.enter_context(lock)
                    acquired_gpus.append(gpu)
        if len(acquired_gpus) < requested_count:
            locks.close()
            self._report_wait(stage, [gpu for gpu in gpus if gpu not in acquired_gpus])
            return None
        return ResourceAllocation(
            allocation.threads, allocation.processes, tuple(acquired_gpus)
        ), locks

    def _list_own_gpus(self) -> list[str]:
        """Each GPU once per stage of this flow that uses it."""
        return [gpu for allocation, _ in self._granted.values() for gpu in allocation.gpus or ()]

    def _report_wait(self, stage: Stage, locked_gpus: list[str]) -> None:
        """Print once per stage which GPUs it waits for, unless this flow holds them all."""
        own_gpus = self._list_own_gpus()
        labels = [f"GPU {gpu} ({self.gpus[gpu]})" for gpu in locked_gpus if gpu not in own_gpus]
        if labels and stage.name not in self._reported_waits:
            self._reported_waits.add(stage.name)
            print(
                f" waiting  {stage.name}  another run holds {', '.join(labels)}",
                file=sys.stderr,
                flush=True,
            )

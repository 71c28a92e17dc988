"""GPU discovery and validation, and memory limits, against a mock nvidia-smi, torch and cgroups."""

import os
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from scenewright.core import device
from scenewright.core.errors import InputError
from scenewright.flows import scheduler as scheduler_module
from scenewright.flows.dag import ResourceRequest, Stage, StageRequest
from scenewright.flows.execution import ResourceAllocation, run_stage
from scenewright.flows.scheduler import LocalScheduler, RunInterrupted

GPU_STAGE = Stage("train_it", (), ".", (), (), (), (), ResourceRequest(gpu=True))
CPU_STAGE = Stage("report", (), ".", (), (), (), (), ResourceRequest())
GIB = 2**30

NVIDIA_SMI = """#!/bin/sh
case "$1" in
  *memory*) echo "$MOCK_MEMORY" ;;
  *uuid*) echo "$MOCK_OUTPUT" ;;
  *) echo "$MOCK_OUTPUT" | cut -d, -f1 ;;
esac
exit $MOCK_STATUS
"""


@pytest.fixture
def create_machine(tmp_path, monkeypatch):
    """Machines that raise Stopped instead of waiting."""
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def create(output, visible_devices=None, status=0):
        monkeypatch.setenv("MOCK_OUTPUT", output)
        monkeypatch.setenv("MOCK_STATUS", str(status))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible_devices is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
        stop = threading.Event()
        stop.set()
        return LocalScheduler(8, 1, stop)

    return create


def reserve_gpus(scheduler, stage=GPU_STAGE):
    """The stage's GPUs, or None if it would have to wait."""
    with suppress(RunInterrupted), scheduler.reserve(stage, 1) as allocation:
        return allocation.gpus
    return None


def test_jobs_whose_different_gpus_have_the_same_index_do_not_wait(create_machine):
    with create_machine("0, GPU-aaaa", "0").reserve(GPU_STAGE, 0):
        assert reserve_gpus(create_machine("0, GPU-bbbb", "0")) == ("0",)


@pytest.mark.parametrize("name", ["1", "GPU-bbbb", "GPU-bb"])
def test_a_gpu_is_locked_under_any_name_and_the_wait_is_reported_once(create_machine, capsys, name):
    with create_machine("0, GPU-bbbb").reserve(GPU_STAGE, 0):
        scheduler = create_machine("0, GPU-aaaa\n1, GPU-bbbb", name)
        assert reserve_gpus(scheduler) is None
        assert reserve_gpus(scheduler) is None
    assert capsys.readouterr().err == (
        f" waiting  train_it  another run holds GPU {name} (GPU-bbbb)\n"
    )
    assert reserve_gpus(scheduler) == (name,)


def test_a_wait_for_the_same_runs_stage_is_not_reported(create_machine, capsys):
    scheduler = create_machine("0, GPU-aaaa")
    scheduler.cores = 8
    with scheduler.reserve(GPU_STAGE, 0):
        assert reserve_gpus(scheduler) is None
    assert capsys.readouterr().err == ""


def make_sharing_stage(gpu_memory):
    return replace(GPU_STAGE, resources=ResourceRequest(gpu=True, gpu_memory=gpu_memory))


def test_stages_share_a_gpu_across_flows_while_their_declared_memory_fits(
    create_machine, monkeypatch
):
    monkeypatch.setenv("MOCK_MEMORY", "GPU-aaaa, 16384 MiB, Default")
    first, second = create_machine("0, GPU-aaaa"), create_machine("0, GPU-aaaa")
    first.cores, first.memory = 8, 8
    with first.reserve(make_sharing_stage(6), 0), first.reserve(make_sharing_stage(5.5), 2):
        assert reserve_gpus(second, make_sharing_stage(5)) is None
        assert reserve_gpus(second, make_sharing_stage(4)) == ("0",)
        assert reserve_gpus(first, make_sharing_stage(4)) == ("0",)
        assert reserve_gpus(second, GPU_STAGE) is None
    with second.reserve(make_sharing_stage(100), 0):
        assert reserve_gpus(first, make_sharing_stage(1)) is None


@pytest.mark.parametrize("description", ["16384 MiB, Exclusive_Process", "[N/A], Default"])
def test_a_gpu_of_exclusive_mode_or_unknown_memory_is_not_shared(
    create_machine, monkeypatch, description
):
    monkeypatch.setenv("MOCK_MEMORY", f"GPU-aaaa, {description}")
    with create_machine("0, GPU-aaaa").reserve(make_sharing_stage(1), 0):
        assert reserve_gpus(create_machine("0, GPU-aaaa"), make_sharing_stage(1)) is None


def test_an_idle_gpu_is_preferred_to_sharing(create_machine, monkeypatch):
    monkeypatch.setenv("MOCK_MEMORY", "GPU-aaaa, 16384 MiB, Default\nGPU-bbbb, 16384 MiB, Default")
    scheduler = create_machine("0, GPU-aaaa\n1, GPU-bbbb")
    scheduler.cores, scheduler.memory = 8, 8
    with scheduler.reserve(make_sharing_stage(1), 0):
        assert reserve_gpus(scheduler, make_sharing_stage(1)) == ("1",)


def test_a_faulty_driver_fails_gpu_stages_unless_the_cpu_is_requested(create_machine):
    output = "Failed to initialize NVML: Driver/library version mismatch"
    scheduler = create_machine(output, status=18)
    with pytest.raises(InputError, match=r"version mismatch.*CUDA_VISIBLE_DEVICES"):
        reserve_gpus(scheduler)
    assert reserve_gpus(scheduler, CPU_STAGE) == ()
    for visible_devices in ("", "-1", "NoDevFiles"):
        assert reserve_gpus(create_machine(output, visible_devices, status=18)) == ()
    assert reserve_gpus(create_machine("No devices were found", status=6)) == ()


@pytest.fixture
def mock_cuda(monkeypatch):
    def mock(capability, architectures="sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"):
        monkeypatch.setattr(
            torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda")
        )
        monkeypatch.setattr(torch.cuda, "init", lambda: None)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_arch_list", architectures.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Mock GPU")

    return mock


@pytest.mark.parametrize("capability", [(7, 0), (6, 1), (13, 0)])
def test_a_gpu_without_kernels_is_rejected(mock_cuda, capability):
    mock_cuda(capability)
    with pytest.raises(InputError, match=r"Mock GPU has compute capability .* sm_75"):
        device.get_default_device()


@pytest.mark.parametrize(
    ("capability", "architectures"),
    [((7, 5), "sm_75"), ((8, 9), "sm_86"), ((12, 0), "sm_90a compute_90"), ((9, 0), "gfx90a")],
)
def test_a_gpu_with_compatible_kernels_is_accepted(mock_cuda, capability, architectures):
    mock_cuda(capability, architectures)
    assert device.get_default_device().type == "cuda"


def test_a_stage_whose_gpu_has_an_old_driver_fails_with_the_cause(tmp_path, monkeypatch):
    def initialize_cuda():
        raise RuntimeError("The NVIDIA driver is too old (found version 12020). Please update it.")

    monkeypatch.setattr(torch.cuda, "init", initialize_cuda)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / "params.yaml").write_text("seed: 0\n")
    stage = Stage(
        "train_boxes", ("scenewright stage train_boxes",), ".", (), (), (), (), ResourceRequest()
    )
    with pytest.raises(InputError, match=r"too old \(found version 12020\)\. Install"):
        run_stage(StageRequest(stage, tmp_path, {}, {}, ""), ResourceAllocation(1, 1, ("0",)))


def test_fewer_cuda_devices_than_reserved_are_rejected(mock_cuda):
    mock_cuda((8, 0))
    with pytest.raises(InputError, match="finds 1 devices instead of 2"):
        device.validate_cuda_devices(2)


@pytest.fixture
def mock_ray(monkeypatch):
    """A cluster of a CPU node and a GPU node. Its tasks stay pending."""
    pytest.importorskip("prefect_ray")
    from scenewright.flows import cluster

    nodes = [
        {"Alive": True, "Resources": {"CPU": 4}},
        {"Alive": True, "Resources": {"CPU": 4, "GPU": 1}},
    ]
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(cluster.ray, "nodes", lambda: nodes)
    monkeypatch.setattr(cluster.ray, "cancel", lambda *_, **__: None)

    def run(stage, wait=lambda references, timeout: (references, [])):
        """The number of GPUs that the stage requests from Ray."""
        from prefect_ray.context import RemoteOptionsContext

        def submit(*_):
            options = RemoteOptionsContext.get().current_remote_options
            return SimpleNamespace(wrapped_future=None, result=lambda: options["num_gpus"])

        monkeypatch.setattr(cluster.ray, "wait", wait)
        scheduler = cluster.RayScheduler(SimpleNamespace(submit=submit), 1, threading.Event())
        return scheduler.run(SimpleNamespace(stage=stage))

    return SimpleNamespace(gpu_node=nodes[1], run=run)


def test_a_cluster_without_a_live_gpu_node_fails_unless_the_cpu_is_requested(mock_ray, monkeypatch):
    assert mock_ray.run(GPU_STAGE) == 1
    mock_ray.gpu_node["Alive"] = False
    with pytest.raises(InputError, match="no live node with GPU"):
        mock_ray.run(GPU_STAGE)
    assert mock_ray.run(CPU_STAGE) == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert mock_ray.run(GPU_STAGE) == 0


def test_a_stage_fails_when_the_last_gpu_node_dies(mock_ray):
    def wait(references, timeout):
        was_alive, mock_ray.gpu_node["Alive"] = mock_ray.gpu_node["Alive"], False
        return ([], references) if was_alive else (references, [])

    with pytest.raises(InputError, match="no live node with GPU"):
        mock_ray.run(GPU_STAGE, wait)


V1_LIMIT, V1_STAT = "memory.limit_in_bytes", f"total_cache {4 * GIB}\ntotal_rss {GIB}\n"
V2_LIMIT, V2_STAT = "memory.max", f"anon {GIB}\nfile {4 * GIB}\n"


@pytest.mark.parametrize(
    ("membership", "limit_name", "stat", "limits", "expected_gib"),
    [
        ("0::/job/step", V2_LIMIT, V2_STAT, {"job": 6 * GIB, "job/step": "max"}, 5),
        ("0::/", V2_LIMIT, V2_STAT, {".": 6 * GIB}, 5),
        ("0::/job", V2_LIMIT, V2_STAT, {"job": "max"}, 64),
        ("4:memory:/job\n3:cpu:/\n0::/", V1_LIMIT, V1_STAT, {"memory/job": 6 * GIB}, 5),
        ("4:memory:/docker/id", V1_LIMIT, V1_STAT, {"memory": 6 * GIB}, 5),
        ("4:memory:/", V1_LIMIT, V1_STAT, {"memory": 2**63 - 4096}, 64),
    ],
    ids=["v2-parent", "v2-container", "v2-unlimited", "v1", "v1-container", "v1-unlimited"],
)
def test_memory_is_bounded_by_cgroups(
    tmp_path, monkeypatch, membership, limit_name, stat, limits, expected_gib
):
    (tmp_path / "membership").write_text(membership)
    for directory, limit in limits.items():
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        (tmp_path / directory / limit_name).write_text(f"{limit}\n")
        (tmp_path / directory / "memory.stat").write_text(stat)
    monkeypatch.setattr(scheduler_module, "PROCESS_CGROUPS", tmp_path / "membership")
    monkeypatch.setattr(scheduler_module, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    assert LocalScheduler(1, 1, threading.Event()).memory == expected_gib

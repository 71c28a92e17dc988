"""Cores, memory and GPUs on one machine, and Ray beyond it."""

import socket
import sqlite3
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from secrets import token_hex

import pytest
from huggingface_hub.constants import HF_HOME
from platformdirs import user_cache_dir
from running import (
    LONG_TRAINING_ARGS,
    find_stage_process,
    run_in_background,
    start_training,
    wait_until,
)
from workspaces import hash_artefacts, run_command, run_expecting_error, run_workspace

from scenewright.flows.dag import ResourceRequest, Stage
from scenewright.flows.scheduler import LocalScheduler, RunInterrupted
from scenewright.flows.server import get_server_directory


def make_stage(name="draw", **wants):
    return Stage(name, (), ".", (), (), (), (), ResourceRequest(**wants))


def make_machine(gpus=(), workers=8, devices=1):
    made = LocalScheduler(workers, devices, threading.Event())
    made.cores, made.memory, made.gpus = 8, 10, {name: f"GPU-{name}" for name in gpus}
    return made


def is_admitted(where, expected):
    """Whether a stage would start at once."""
    where.stop.set()
    try:
        with where.reserve(expected, 99):
            return True
    except RunInterrupted:
        return False


@pytest.fixture
def _own_gpu_locks(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_stages_share_what_fits():
    shared = make_machine()
    with shared.reserve(make_stage(cores=0.5, memory=6), 0) as allocation:
        assert allocation.threads == 4
        assert is_admitted(shared, make_stage(cores=0.5))
        assert not is_admitted(shared, make_stage(cores=0.75))
        assert not is_admitted(shared, make_stage(memory=5))
    assert is_admitted(shared, make_stage(memory=500))


def test_workers_limit_the_stages_but_not_their_threads():
    single = make_machine(workers=1)
    with single.reserve(make_stage(), 0) as allocation:
        assert allocation.threads == 4
        assert not is_admitted(single, make_stage(cores=0.1))


@pytest.mark.usefixtures("_own_gpu_locks")
def test_a_gpu_serves_one_stage_at_a_time_across_flows():
    ours, theirs, greedy = make_machine("01"), make_machine("01"), make_machine("01", devices=2)

    def claim():
        with greedy.reserve(make_stage("train_it", gpu=True), 0) as allocation:
            return allocation.gpus

    with ThreadPoolExecutor() as pool:
        with (
            ours.reserve(make_stage(gpu=True), 0) as first,
            theirs.reserve(make_stage(gpu=True), 0) as second,
        ):
            assert (first.gpus, second.gpus) == (("0",), ("1",))
            assert not is_admitted(theirs, make_stage(gpu=True))
            with ours.reserve(make_stage(), 1) as on_cpu:
                assert on_cpu.gpus == ()
            waiting = pool.submit(claim)
        assert waiting.result(60) == ("0", "1")


def test_a_gan_trains_in_two_processes(workspace):
    before = hash_artefacts(workspace, "data/models/layout")
    assert run_workspace(workspace, "train_layout", "--force", "--devices", "2") == {
        "train_layout@layout": "ran"
    }
    assert (
        "with 2 processes" in (workspace / ".scenewright/logs/train_layout@layout.log").read_text()
    )
    after = hash_artefacts(workspace, "data/models/layout")
    assert [name for name in before if before[name] != after[name]] == [
        "data/models/layout/auxiliary.safetensors",
        "data/models/layout/weights.safetensors",
    ]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


HEAD = """
import pathlib, sys, time, ray
context = ray.init(num_cpus=2, num_gpus=2, include_dashboard=False, _node_ip_address="127.0.0.1",
                   object_store_memory=10**8)
pathlib.Path(sys.argv[1]).write_text(context.address_info["gcs_address"])
time.sleep(3600)
"""


@pytest.fixture(scope="module")
def ray_head(tmp_path_factory):
    """A cluster on loopback that declares two GPUs, with the variables that a client needs."""
    pytest.importorskip("prefect_ray")
    env = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token_hex()}
    tmp_path = tmp_path_factory.mktemp("ray")
    found = tmp_path / "address"
    # Without this file in its home, Ray's head asks the clouds' metadata services where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    home = {"HOME": str(tmp_path), "HF_HOME": HF_HOME, "XDG_CACHE_HOME": user_cache_dir()}
    with run_in_background(tmp_path, sys.executable, "-c", HEAD, found, **env, **home) as head:
        address = wait_until(lambda: found.exists() and found.read_text())
        yield head, {**env, "SCENEWRIGHT_CLUSTER": address}
        head.terminate()


def test_a_stage_on_ray_survives_its_workers_death(workspace, ray_head):
    head, env = ray_head
    pipeline = workspace / "dvc.yaml"
    pipeline.write_text(pipeline.read_text().replace("gpu: true", "gpu: false"))
    with start_training(workspace, **env) as flow:
        worker = find_stage_process(head.family(), workspace, "train_boxes@boxes")
        worker.parent().parent().kill()  # Ray's worker, above the fork server.
        _, output = flow.communicate()
    assert flow.returncode == 0, output
    log = (workspace / ".scenewright/logs/train_boxes@boxes.log").read_text()
    assert "Resuming from step" in log
    assert run_workspace(workspace, *LONG_TRAINING_ARGS) == {}


# The trap saves late, so that only a stage that gets a grace period can finish it.
TRAINING_STAGE = """
  train_custom:
    cmd: trap 'sleep 3; touch checkpoint; exit 1' TERM;
      echo $CUDA_VISIBLE_DEVICES > gpu; sleep 600 & wait
    meta: {gpu: true}
"""


def read_task_names():
    with closing(sqlite3.connect(get_server_directory() / "prefect.db")) as database:
        return {name for (name,) in database.execute("SELECT name FROM task_run")}


def test_a_stage_on_ray_gets_a_gpu_and_a_grace_period(tmp_path, ray_head):
    _, env = ray_head
    workspace = tmp_path / "study"
    run_command("scenewright", "init", workspace, "--preset", "tiny")
    pipeline, gpu_path = workspace / "dvc.yaml", workspace / "gpu"
    pipeline.write_text(pipeline.read_text().replace("\nstages:\n", f"\nstages:{TRAINING_STAGE}"))
    with run_in_background(workspace, "scenewright", "run", "train_custom", **env) as flow:
        wait_until(lambda: gpu_path.exists() or flow.poll() is not None)
        assert flow.poll() is None, flow.communicate()
        wait_until(lambda: "train_custom on Ray" in read_task_names())  # The worker authenticated.
        flow.terminate()
        _, output = flow.communicate()
        assert (workspace / "checkpoint").exists(), output
    assert flow.returncode == 130, output
    assert gpu_path.read_text() in {"0\n", "1\n"}


def test_a_cluster_that_is_not_there_is_refused(workspace):
    pytest.importorskip("prefect_ray")
    address = f"127.0.0.1:{find_free_port()}"
    assert address in run_expecting_error(
        workspace, "run", "report", "--force", "--cluster", address
    )

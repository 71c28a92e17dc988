"""Kill twenty runs, and check that each resumed run writes an uninterrupted run's artifacts.

    python benchmarks/kills.py

A run is suspended before it is killed, to verify that it is still in the target phase.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil
from processes import run_command

KILL_COUNT = 20
STEP_COUNTS = {"boxes": 97, "masks": 43}
RUN_COMMAND = (
    *("scenewright", "run", "evaluate_boxes", "evaluate_masks"),
    *(f"--set={model}.steps={step_count}" for model, step_count in STEP_COUNTS.items()),
)
# The minimum duration of each phase, over which the kills are distributed uniformly.
PHASE_SECONDS = {"training": 0.5, "checkpoint": 0.0, "commit": 0.02}


def hash_artifacts(root: Path) -> dict[Path, str]:
    paths = [root / "dvc.lock", *(path for path in (root / "data").rglob("*") if path.is_file())]
    return {path.relative_to(root): sha256(path.read_bytes()).hexdigest() for path in paths}


def detect_phase(root: Path, model: str) -> str | None:
    """Infer the phase of `model`'s training stage from its files. None without a checkpoint."""
    with suppress(FileNotFoundError):
        file_names = [path.name for path in root.glob(f".scenewright/resume/train_{model}*/*/*")]
        if "checkpoint.safetensors" in file_names:
            if not (root / "data/models" / model).exists():
                return "checkpoint" if "checkpoint.partial" in file_names else "training"
            if f"steps: {STEP_COUNTS[model]}\n" not in (root / "dvc.lock").read_text():
                return "commit"
    return None


def signal_processes(
    processes: list[psutil.Process], send_signal: Callable[[psutil.Process], None]
) -> None:
    for process in processes:
        with suppress(psutil.Error):
            send_signal(process)


def kill_run_in_phase(root: Path, model: str, target_phase: str, random: Random) -> bool:
    """Start a run and kill it in `target_phase`. Return False if it exits first."""
    with psutil.Popen(
        RUN_COMMAND, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        process_tree: list[psutil.Process] = []
        while run.poll() is None:
            phase = detect_phase(root, model)
            if phase and not process_tree:
                process_tree = [run, *run.children(recursive=True)]
            if phase == target_phase:
                time.sleep(random.uniform(0, PHASE_SECONDS[target_phase]))
                signal_processes(process_tree, psutil.Process.suspend)
                if detect_phase(root, model) == target_phase:
                    process_tree += run.children(recursive=True)
                    signal_processes(process_tree, psutil.Process.kill)
                    return True
                signal_processes(process_tree, psutil.Process.resume)
            time.sleep(0.002)
    return False


def main(directory: Path) -> None:
    os.environ.update(
        SCENEWRIGHT_HOME=str(directory),
        SCENEWRIGHT_CHECKPOINT_SECONDS="0",
        DVC_SITE_CACHE_DIR=str(directory / "dvc"),
    )
    initial_root, root, random = directory / "start", directory / "run", Random(0)
    run_command("scenewright", "init", initial_root, "--preset", "tiny")
    run_command("scenewright", "run", "encode_text", "select_samples", cwd=initial_root)
    run_command(*RUN_COMMAND, cwd=shutil.copytree(initial_root, root))
    expected_hashes, identical_count = hash_artifacts(root), 0

    for phase, model in islice(zip(cycle(PHASE_SECONDS), cycle(STEP_COUNTS)), KILL_COUNT):
        is_killed = False
        while not is_killed:
            shutil.rmtree(root)
            is_killed = kill_run_in_phase(shutil.copytree(initial_root, root), model, phase, random)
        run_command(*RUN_COMMAND, cwd=root)
        is_identical = hash_artifacts(root) == expected_hashes
        identical_count += is_identical
        print(f"{model:6}{phase:11}{'identical' if is_identical else 'DIFFERENT'}", flush=True)
    print(f"{identical_count} of {KILL_COUNT} identical")
    sys.exit(identical_count < KILL_COUNT)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))

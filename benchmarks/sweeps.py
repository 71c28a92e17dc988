"""Time a 2 x 2 sweep of the preset `tiny` against four `dvc exp run`, and compare their metrics.

python benchmarks/sweeps.py [--trained] [--set KEY=VALUE]...
"""

import argparse
import json
import os
import shutil
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import run_command, time_command

AXES = {"layout.lr": ("0.001", "0.003"), "seed": ("0", "1")}


def read_metrics(root: Path, experiment: str) -> str:
    run_command("dvc", "exp", "apply", experiment, cwd=root)
    return (root / "data/metrics.json").read_text()


def main(directory: Path, arguments: argparse.Namespace) -> None:
    os.environ.update(SCENEWRIGHT_HOME=str(directory), DVC_SITE_CACHE_DIR=str(directory / "dvc"))
    for role in ("AUTHOR", "COMMITTER"):
        os.environ.update({f"GIT_{role}_NAME": "benchmark", f"GIT_{role}_EMAIL": "a@example.org"})
    root = directory / "measured"
    assignments = (f"--set={assignment}" for assignment in arguments.set)
    run_command("scenewright", "init", root, "--preset", "tiny", *assignments)
    if arguments.trained:
        run_command("scenewright", "run", cwd=root)
    run_command("git", "add", "-A", cwd=root)
    run_command("git", "commit", "-m", "Baseline", cwd=root)
    baseline_root = shutil.copytree(root, directory / "baseline")

    axes = (f"--set={key}={','.join(values)}" for key, values in AXES.items())
    start_time = time.perf_counter()
    sweep = json.loads(run_command("scenewright", "sweep", "--json", *axes, cwd=root))
    seconds, dvc_seconds = time.perf_counter() - start_time, 0.0
    print(f"scenewright sweep  {seconds:7.1f} s", flush=True)
    for index, values in enumerate(product(*AXES.values())):
        changes = (f"--set-param={key}={value}" for key, value in zip(AXES, values, strict=True))
        command = "dvc", "exp", "run", f"--name=trial-{index}", *changes
        dvc_seconds += time_command(*command, cwd=baseline_root)
    print(f"4 x dvc exp run    {dvc_seconds:7.1f} s   x{dvc_seconds / seconds:.2f}")

    for index, name in enumerate(sweep["experiments"]):
        if read_metrics(root, name) != read_metrics(baseline_root, f"trial-{index}"):
            sys.exit(f"The metrics of {name} differ from those of `dvc exp run`.")
    print("Each experiment's metrics.json is identical.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trained", action="store_true", help="Run the workspace first, untimed.")
    parser.add_argument("--set", action="append", default=[], help="Change the preset's params.")
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), parser.parse_args())

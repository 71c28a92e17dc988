"""Train the image generator, double its `steps`, and compare with a direct run of that length.

python benchmarks/extending.py [--steps 1000] [--preset tiny] [--set KEY=VALUE]...
"""

import argparse
import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import run_command, time_command

COMPARED_FILES = ("data/models/layout/*", "data/losses/layout.csv")


def train_layout(root: Path, steps: int) -> tuple[int, float]:
    """Return the number of steps that the run computed, and its seconds."""
    seconds = time_command(
        "scenewright", "-C", root, "run", "train_layout", "--set", f"layout.steps={steps}"
    )
    log = (root / ".scenewright/logs/train_layout@layout.log").read_text()
    first_step = int(re.findall(r"step (\d+)/", log)[0])
    return steps - first_step, seconds


def read_outputs(root: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for files in COMPARED_FILES for path in root.glob(files)}


def main(directory: Path, steps: int, preset: str, assignments: list[str]) -> None:
    os.environ.update(SCENEWRIGHT_HOME=str(directory), DVC_SITE_CACHE_DIR=str(directory / "dvc"))
    extended, direct = directory / "extended", directory / "direct"
    options = [f"--set={assignment}" for assignment in assignments]
    run_command("scenewright", "init", extended, "--preset", preset, *options)
    run_command("scenewright", "-C", extended, "run", "encode_text")
    shutil.copytree(extended, direct)
    for title, root, step_count in (
        ("first run", extended, steps),
        ("extended", extended, 2 * steps),
        ("direct", direct, 2 * steps),
    ):
        computed_steps, seconds = train_layout(root, step_count)
        print(f"{title:10} steps={step_count:<7} computed {computed_steps:<7} {seconds:7.1f} s")
    outputs = read_outputs(extended)
    if outputs != read_outputs(direct):
        raise SystemExit("The extended run's outputs differ from the direct run's.")
    print(f"Identical: {', '.join(sorted(outputs))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--preset", default="tiny")
    parser.add_argument("--set", action="append", default=[], dest="assignments")
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), **vars(parser.parse_args()))

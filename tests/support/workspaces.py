"""Drive the product as a user does: through its command line, in another process."""

import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from importlib import import_module
from pathlib import Path

from filelock import FileLock

CHECKOUT = Path(__file__).parents[2]


def import_stage(name):
    (file,) = CHECKOUT.glob(f"stages/*/{name}.py")
    return import_module(f"scenewright.stages.{file.parent.name}.{name}")


def build_environment(**extra):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, "PYTHONPATH": str(CHECKOUT), **extra}


def run_command(*command, cwd=None, status=0, **env):
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=build_environment(**env),
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_scenewright(workspace, *arguments, **options):
    return run_command("scenewright", "-C", workspace, *arguments, **options)


def run_workspace(workspace, *arguments, **options):
    """The outcome of each stage that wasn't left unchanged, apart from `versions`."""
    outcomes = json.loads(run_scenewright(workspace, "run", "--json", *arguments, **options).stdout)
    return {
        name: what for name, what in outcomes.items() if what != "unchanged" and name != "versions"
    }


def create_once(tmp_path_factory, name, create):
    """A private copy of the directory that `create(path)` fills, once for all xdist workers."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"shared-{name}"
    complete = shared.with_suffix(".complete")
    with FileLock(shared.with_suffix(".lock")):
        if not complete.exists():
            shutil.rmtree(shared, ignore_errors=True)  # Another worker's failed attempt.
            create(shared / "with spaces")
            complete.touch()
    return shutil.copytree(shared / "with spaces", tmp_path_factory.mktemp(name) / "with spaces")


def get_status(workspace, **options):
    return json.loads(run_scenewright(workspace, "status", "--json", **options).stdout)


def run_expecting_error(workspace, *arguments, **options):
    """The one line with which a user's mistake is answered."""
    lines = run_scenewright(workspace, *arguments, status=2, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def hash_artefacts(workspace, directory="data"):
    """A digest of every file below a folder."""
    files = (path for path in sorted((workspace / directory).rglob("*")) if path.is_file())
    return {str(f.relative_to(workspace)): sha256(f.read_bytes()).hexdigest() for f in files}

import os
import shutil

import pytest
import torch
from hypothesis import settings
from workspaces import create_once, run_command, run_workspace

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # Threads that wait for each other are slow beside another test process.


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def _own_homes(tmp_path_factory):
    """Tests leave the user's Prefect history and DVC's machine-wide cache alone."""
    home = tmp_path_factory.mktemp("home")
    os.environ.update(SCENEWRIGHT_HOME=str(home), DVC_SITE_CACHE_DIR=str(home / "dvc"))
    os.environ.pop("PREFECT_API_URL", None)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The tiny preset after one run. Tests that change it use `workspace`."""

    def train(root):
        run_command("scenewright", "init", root, "--preset", "tiny")
        assert set(run_workspace(root).values()) == {"ran"}

    return create_once(tmp_path_factory, "trained", train)


@pytest.fixture
def workspace(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "with spaces")

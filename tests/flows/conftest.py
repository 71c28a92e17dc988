import shutil

import pytest
from running import LONG_TRAINING_ARGS
from workspaces import create_once, hash_artefacts, run_workspace


@pytest.fixture(scope="session")
def uninterrupted(trained, tmp_path_factory):
    """The models after the long training, left in peace."""

    def train(root):
        run_workspace(shutil.copytree(trained, root), *LONG_TRAINING_ARGS)

    return hash_artefacts(create_once(tmp_path_factory, "long", train), "data/models")

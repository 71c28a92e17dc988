import sys

import pytest
from browser import browser, page
from model_directories import add_plugin, copy_models
from studio_server import serve_studio

import scenewright

__all__ = ["browser", "page"]


@pytest.fixture
def study(trained, tmp_path, monkeypatch):
    """The tiny models, with two prompts and the plugin `flat`."""
    root = copy_models(trained, tmp_path / "study")
    (root / "data/prompts/examples.txt").write_text("a cat to the left of a dog\ntwo boats\n")
    add_plugin(root, "studio_plugin")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield scenewright.load(root)
    sys.modules.pop("studio_plugin", None)


@pytest.fixture
def server(study):
    with serve_studio(study) as server:
        yield server

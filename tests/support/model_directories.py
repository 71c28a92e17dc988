"""Copies of a trained workspace that are cheap to make, and a plugin that needs no run."""

import shutil

from ruamel.yaml import YAML

from scenewright.core.config import read_yaml
from scenewright.models.plugins.config import PluginModelConfig
from scenewright.storage.model_config import write_model_config

PLUGIN_SOURCE = """
from PIL import Image

class FlatColor:
    def generate_images(self, layouts, seed):
        return [Image.new("RGB", (layout.width, layout.height), "teal") for layout in layouts]
"""


def copy_models(source, target):
    """Copy what the API, the export and the studio read."""
    for name in ("data/models", "data/prompts"):
        shutil.copytree(source / name, target / name)
    (target / "data/dataset").mkdir()
    for name in ("params.yaml", "dvc.yaml", "data/metrics.json", "data/dataset/dataset.json"):
        shutil.copy(source / name, target / name)
    return target


def update_params(root, **sections):
    YAML().dump(read_yaml(root / "params.yaml") | sections, root / "params.yaml")


def add_plugin(root, module, name="flat"):
    (root / f"{module}.py").write_text(PLUGIN_SOURCE)
    update_params(root, synthesizers={name: {"class": f"{module}:FlatColor"}})
    if not (directory := root / "data/models" / name).exists():
        directory.mkdir()
        write_model_config(directory, PluginModelConfig((), 32))

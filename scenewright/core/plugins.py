"""The interfaces of synthesizers and layout generators, and the loading of a user's own.

`Layout` and the training types lie in higher layers, so the protocols leave them untyped.
"""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from scenewright.core.errors import InputError
from scenewright.core.plugin_config import PluginConfig

if TYPE_CHECKING:
    from PIL import Image


@runtime_checkable
class Synthesizer(Protocol):
    def generate_images(self, layouts: Sequence[Any], seed: int) -> Iterable[Image.Image]:
        """One image for each `Layout`, in order."""


@runtime_checkable
class LayoutGenerator(Protocol):
    def generate_layouts(self, layouts: Sequence[Any], seed: int) -> Iterable[Any]:
        """Each `Layout`, which has a caption and no objects, with objects, in order."""


@runtime_checkable
class LayoutSelector(Protocol):
    """A plugin that covers only some sources, or whose input isn't the pipeline's layouts."""

    def select_layouts(self, layouts: Sequence[Any], source: str) -> Iterable[Any]:
        """No `Layout` to skip `source`, or each one with the objects that the plugin uses."""


@runtime_checkable
class Trainable(Protocol):
    """A plugin that the project's training loop trains."""

    def create_dataset(self, split: Any) -> Any:
        """From a `TrainingSplit`: an object with `__len__`, and `__getitem__` for index arrays."""

    def create_training_module(self, split: Any) -> Any:
        """A `TrainingModule`, whose `model` is saved."""

    def load_weights(self, weights: dict[str, Any], categories: Sequence[str]) -> None:
        """Take the trained model's state dict, before anything is generated."""


def create_plugin(root: Path, config: PluginConfig, interface: Any) -> Any:
    """Construct the class that `config` names, which must implement the protocol `interface`.

    A constructor's parameter `workspace` gets the directory `root`.
    """
    plugin_class = getattr(_import_module(root, config.module), config.class_name, None)
    if not inspect.isclass(plugin_class):
        raise InputError(f"The module {config.module} has no class {config.class_name}.")
    training_methods = _list_methods(Trainable)
    is_trainable = config.training or any(hasattr(plugin_class, m) for m in training_methods)
    for method in _list_methods(interface) + (training_methods if is_trainable else []):
        if not hasattr(plugin_class, method):
            raise InputError(f"{config.class_path} lacks the method {method}.")
    signature = inspect.signature(plugin_class)
    defaults = {"workspace": root} if "workspace" in signature.parameters else {}
    arguments = defaults | config.config
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"The config of {config.class_path} doesn't fit it: {error}.") from error
    return plugin_class(**arguments)


def _list_methods(protocol: type) -> list[str]:
    return [name for name in vars(protocol) if not name.startswith("_")]


def _import_module(root: Path, name: str) -> Any:
    """Import `name` from the workspace directory `root`, or else from the environment."""
    directory, package = str(root.resolve()), name.partition(".")[0]
    importlib.invalidate_caches()
    local, loaded = PathFinder.find_spec(package, [directory]), sys.modules.get(package)
    if local and local.origin and loaded and getattr(loaded, "__file__", None) != local.origin:
        raise InputError(
            f"Another module named {package} is already imported, so {local.origin} can't be. "
            "Rename it, or use a new process."
        )
    if directory not in sys.path:
        sys.path.insert(0, directory)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"Can't import {name}: {error}. Install what it needs.") from error

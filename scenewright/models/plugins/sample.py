"""Load a plugin with its weights, and validate what it generates."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace
from PIL import Image

from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.core.plugin_config import PluginConfig
from scenewright.core.plugins import (
    LayoutGenerator,
    LayoutSelector,
    Synthesizer,
    Trainable,
    create_plugin,
)
from scenewright.models.plugins.config import PluginModelConfig
from scenewright.storage.images import composite_on_white, convert_to_color
from scenewright.storage.model_config import read_model_config
from scenewright.structures.boxes import clip_box
from scenewright.structures.layout import Layout, LayoutObject

Result = TypeVar("Result")


class LoadedPlugin:
    """The plugin of `config` in workspace `root`, with the weights in `model_directory`."""

    interface: Any

    def __init__(self, root: Path, config: PluginConfig, model_directory: Path) -> None:
        self._name = config.class_path
        model_config = read_model_config(model_directory, PluginModelConfig)
        self._categories, self.image_size = model_config.categories, model_config.size
        self._plugin = create_plugin(root, config, self.interface)
        if isinstance(self._plugin, Trainable):
            from safetensors.torch import load_file  # Only a trained plugin needs torch.

            weights = load_file(model_directory / "weights.safetensors")
            self._plugin.load_weights(weights, self._categories)

    def select_layouts(self, layouts: Sequence[Layout], source: str) -> list[Layout]:
        """The plugin's inputs for `source`, whose layouts are `layouts`. Empty if it skips it."""
        if not (layouts and isinstance(self._plugin, LayoutSelector)):
            return list(layouts)
        selected = list(self._plugin.select_layouts(layouts, source))
        return list(self._validate_layouts(layouts, selected)) if selected else []

    def _validate_layouts(
        self, prompts: Sequence[Layout], results: Iterable[Any]
    ) -> Iterator[Layout]:
        for prompt, result in self._pair_results(prompts, results, Layout):
            if result.id != prompt.id:
                raise InputError(
                    f"{self._name} returned the layout '{result.id}' in the position of "
                    f"'{prompt.id}'. Keep the layouts' ids and order."
                )
            objects = validate_objects(result.things, self._categories, self._name)
            yield replace(prompt, things=objects, unmet=tuple(result.unmet))

    def _pair_results(
        self, layouts: Sequence[Layout], results: Iterable[Any], result_type: type[Result]
    ) -> Iterator[tuple[Layout, Result]]:
        for layout, result in zip_longest(layouts, results):
            if layout is None or not isinstance(result, result_type):
                received = "too few" if result is None else f"a {type(result).__name__}"
                raise InputError(
                    f"{self._name} must return one {result_type.__name__} for each of its "
                    f"{len(layouts)} layouts, and returned {received if layout else 'too many'}."
                )
            yield layout, result


class PluginSynthesizer(LoadedPlugin):
    interface = Synthesizer

    def generate_images(self, layouts: Iterable[Layout], seed: int) -> Iterator[Image.Image]:
        """RGB images, at whichever size the plugin generates."""
        if listed := list(layouts):
            images = self._plugin.generate_images(listed, seed)
            for _, image in self._pair_results(listed, images, Image.Image):
                yield composite_on_white(convert_to_color(image))


class PluginLayoutGenerator(LoadedPlugin):
    interface = LayoutGenerator

    def generate_layouts(self, layouts: Iterable[Layout], seed: int) -> Iterator[Layout]:
        if listed := list(layouts):
            yield from self._validate_layouts(listed, self._plugin.generate_layouts(listed, seed))


def validate_objects(
    objects: Iterable[LayoutObject], categories: Sequence[str], plugin_name: str
) -> tuple[LayoutObject, ...]:
    """Return `objects` with their boxes clipped to the canvas, less those outside it."""
    clipped = []
    for instance in objects:
        if instance.category not in categories:
            raise create_unknown_name_error(
                f"category from {plugin_name}", instance.category, categories
            )
        x, y, width, height = box = tuple(map(float, instance.xywh))
        if not all(math.isfinite(value) and abs(value) <= 2 for value in box):
            raise InputError(
                f"{plugin_name} returned the box {box}. xywh must be fractions of the canvas."
            )
        clipped.append(replace(instance, xywh=clip_box((x, y, width, height))))
    return tuple(instance for instance in clipped if min(instance.xywh[2:]) > 0)

"""Load the trained models of a workspace or an export.

Each model is imported and read when it is first used, so that invalid input is reported before
torch starts.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.core.plugin_config import PluginConfig, validate_plugin_names
from scenewright.models.stackgan.config import TruncationConfig
from scenewright.storage.model_config import read_model_config
from scenewright.storage.model_sources import (
    BUNDLED_DIRECTORY,
    MODELS_DIRECTORY,
    ModelSource,
    list_model_names,
)
from scenewright.storage.provenance import StageRecord, describe_changes, read_stage_records

if TYPE_CHECKING:
    import torch

    from scenewright.models.box_generator.sample import BoxSampler
    from scenewright.models.cookgan.model import CookGenerator
    from scenewright.models.layout_to_image.sample import LayoutToImageSynthesizer
    from scenewright.models.mask_generator.model import MaskGenerator
    from scenewright.models.mirrorgan.sample import MirrorGanSynthesizer
    from scenewright.models.plugins.sample import PluginLayoutGenerator, PluginSynthesizer
    from scenewright.models.semstyle.sample import StyledCaptioner
    from scenewright.models.tmgan.sample import EditorPipeline
    from scenewright.models.updown.model import Captioner
    from scenewright.nn.backbones import Backbone

Section = TypeVar("Section")
logger = logging.getLogger(__name__)

# By model name: its module in `scenewright.models`, its network class and its config class.
NETWORKS = {
    "boxes": ("box_generator.model", "BoxGenerator", "BoxModelConfig"),
    "masks": ("mask_generator.model", "MaskGenerator", "MaskModelConfig"),
    "layout": ("layout_to_image.model", "LayoutToImageGenerator", "LayoutModelConfig"),
    "captioner": ("updown.model", "Captioner", "CaptionerModelConfig"),
    "teacher": ("updown.model", "Captioner", "CaptionerModelConfig"),
    "matcher": ("mirrorgan.damsm", "Damsm", "DamsmModelConfig"),
    "mirror": ("mirrorgan.model", "MirrorGenerator", "MirrorModelConfig"),
    "recipe_matcher": ("cookgan.matcher", "RecipeMatcher", "RecipeMatcherModelConfig"),
    "cook": ("cookgan.model", "CookGenerator", "CookModelConfig"),
    "editor": ("tmgan.model", "Editor", "EditorModelConfig"),
    "terms": ("semstyle.model", "TermGenerator", "TermModelConfig"),
    "stylist": ("semstyle.model", "LanguageGenerator", "LanguageModelConfig"),
}


class Canvas(msgspec.Struct):
    """The fields of the box generator's model.json that every layout shares."""

    categories: tuple[str, ...]
    size: int = msgspec.field(name="canvas")


class ImageSize(msgspec.Struct):
    size: int


class ModelLoader:
    """Models load on the default device, which is `device` inside `use_device`."""

    def __init__(
        self,
        source: ModelSource,
        params: Mapping[str, Any],
        device: str | torch.device | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        self.root, self._source, self._params = source.root, source, params
        self.allows_plugins = source.is_workspace or trust_remote_code
        self._device = None
        if device is not None:
            from scenewright.core.device import parse_device

            self._device = parse_device(device)
        self._checked_models: set[str] = set()
        self._synthesizer_plugins: dict[str, PluginSynthesizer] = {}
        self._layout_plugins: dict[str, PluginLayoutGenerator] = {}

    def use_device(self) -> AbstractContextManager[None]:
        if self._device is None:
            return nullcontext()
        from scenewright.core.device import use_default_device

        return use_default_device(self._device)

    def has_model(self, model: str) -> bool:
        return (self.root / MODELS_DIRECTORY / model).is_dir()

    def read_image_size(self, model: str) -> int:
        return read_model_config(self.get_directory(model), ImageSize).size

    def get_directory(self, model: str) -> Path:
        if not self.has_model(model):
            raise InputError(
                f"{self._source.name} has no trained {model} model. {self._get_hint(model)}"
            )
        if model not in self._checked_models:
            self._checked_models.add(model)
            self._warn_if_outdated(model)
        return self.root / MODELS_DIRECTORY / model

    def _get_hint(self, model: str) -> str:
        if not self._source.is_workspace:
            hint = "Train one in a workspace, which `scenewright init DIR` creates."
        elif list_model_names(self.root):
            hint = "`scenewright run` trains it, if its branch is on in params.yaml."
        else:
            hint = "`scenewright run` trains it."
        if model == "layout" and self.has_model("masks"):
            return f"{hint} `--until masks` stops before the image."
        is_bundled = model in list_model_names(BUNDLED_DIRECTORY)
        return f"{hint} `-C bundled` has a pretrained one." if is_bundled else hint

    def load_network(self, model: str) -> Any:
        """A new instance of the `nn.Module` of `model`: in fp32, frozen and in eval mode."""
        if model not in NETWORKS:
            raise create_unknown_name_error("built-in network", model, NETWORKS)
        directory = self.get_directory(model)
        from scenewright.storage.models import load_model

        module, *names = NETWORKS[model]
        classes = (resolve_name(f"scenewright.models.{module}:{name}") for name in names)
        return load_model(directory, *classes)

    def _warn_if_outdated(self, model: str) -> None:
        if changes := describe_changes(self._stage_records, f"data/models/{model}", self._params):
            logger.warning(
                "Note: the %s model predates params.yaml: %s.", model, "; ".join(changes)
            )

    @cached_property
    def _stage_records(self) -> dict[str, StageRecord]:
        return read_stage_records(self.root)

    @cached_property
    def canvas(self) -> Canvas:
        return read_model_config(self.get_directory("boxes"), Canvas)

    @cached_property
    def boxes(self) -> BoxSampler:
        from scenewright.models.box_generator.sample import BoxSampler

        return BoxSampler.load(self.get_directory("boxes"))

    @cached_property
    def masks(self) -> MaskGenerator:
        return cast("MaskGenerator", self.load_network("masks"))

    @cached_property
    def layout(self) -> LayoutToImageSynthesizer:
        from scenewright.models.layout_to_image.sample import LayoutToImageSynthesizer

        return LayoutToImageSynthesizer(self.get_directory("layout"))

    @cached_property
    def mirror(self) -> MirrorGanSynthesizer:
        from scenewright.models.mirrorgan.sample import MirrorGanSynthesizer

        truncation = self.get_section("drawing", TruncationConfig).truncation
        return MirrorGanSynthesizer(self.get_directory("mirror"), truncation)

    def get_plugin_configs(self, section: str) -> dict[str, PluginConfig]:
        if section not in self._params:
            return {}
        configs = self.get_section(section, dict[str, PluginConfig])
        try:  # A plugin with a built-in model's name would run without being requested.
            validate_plugin_names(configs)
        except ValueError as error:
            raise InputError(f"params.yaml, {section}: {error}.") from error
        return configs

    def _get_plugin_directory(self, name: str, config: PluginConfig) -> Path:
        if not self.allows_plugins:
            raise InputError(
                f"The plugin {name} runs {config.class_path}, which {self._source.name} chose. "
                "Read that code, then pass --trust-remote-code or trust_remote_code=True."
            )
        return self.get_directory(name)

    def load_synthesizer(
        self, name: str
    ) -> PluginSynthesizer | LayoutToImageSynthesizer | MirrorGanSynthesizer:
        if not (config := self.get_plugin_configs("synthesizers").get(name)):
            return self.mirror if name == "mirror" else self.layout
        if name not in self._synthesizer_plugins:
            from scenewright.models.plugins.sample import PluginSynthesizer

            self._synthesizer_plugins[name] = PluginSynthesizer(
                self.root, config, self._get_plugin_directory(name, config)
            )
        return self._synthesizer_plugins[name]

    def load_layout_generator(self, name: str) -> PluginLayoutGenerator:
        if name not in (configs := self.get_plugin_configs("layout_generators")):
            raise create_unknown_name_error("layout generator", name, ["boxes", *configs])
        if name not in self._layout_plugins:
            from scenewright.models.plugins.sample import PluginLayoutGenerator

            self._layout_plugins[name] = PluginLayoutGenerator(
                self.root, configs[name], self._get_plugin_directory(name, configs[name])
            )
        return self._layout_plugins[name]

    def get_section(self, name: str, section_type: type[Section]) -> Section:
        try:
            return msgspec.convert(self._params.get(name), section_type)
        except msgspec.ValidationError as error:
            raise InputError(f"params.yaml, {name}: {error}.") from error

    @cached_property
    def cook(self) -> CookGenerator:
        from scenewright.models.cookgan.sample import load_generator

        return load_generator(self.get_directory("cook"))

    @cached_property
    def editor(self) -> EditorPipeline:
        directory = self.get_directory("editor")
        from scenewright.models.tmgan.sample import EditorPipeline

        return EditorPipeline(directory)

    @cached_property
    def captioner(self) -> Captioner:
        return cast("Captioner", self.load_network("captioner"))

    @cached_property
    def stylist(self) -> StyledCaptioner:
        directories = self.get_directory("terms"), self.get_directory("stylist")
        from scenewright.models.semstyle.sample import StyledCaptioner

        return StyledCaptioner(*directories)

    @cached_property
    def backbone(self) -> Backbone:
        from scenewright.core.device import get_default_device
        from scenewright.nn.backbones import Backbone

        return Backbone(self.captioner.model_config.backbone).to(get_default_device())

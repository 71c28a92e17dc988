"""The schema of params.yaml, and functions that validate and edit it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Meta
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from scenewright.core.config import BackboneConfig, Config, TextConfig, flatten_mapping, read_yaml
from scenewright.core.errors import InputError
from scenewright.core.migration import FREE_SECTIONS, migrate_key
from scenewright.core.plugin_config import PluginConfig, validate_plugin_names
from scenewright.data.config import DatasetConfig
from scenewright.data.corrected_layouts import CorrectionsConfig
from scenewright.evaluation.config import (
    FeatureExtractorConfig,
    LinearProbeConfig,
    TextScorerConfig,
    ValidationConfig,
)
from scenewright.models.box_generator.config import BoxConfig, ExtraLayoutsConfig, SamplingConfig
from scenewright.models.cookgan.config import CookConfig, RecipeMatcherConfig
from scenewright.models.layout_to_image.config import LayoutConfig
from scenewright.models.mask_generator.config import MaskConfig
from scenewright.models.mirrorgan.config import MirrorConfig, TeacherConfig
from scenewright.models.semstyle.config import (
    StyleSources,
    StylingConfig,
    StylistConfig,
    TermConfig,
    validate_styles,
)
from scenewright.models.stackgan.config import MatcherConfig, TruncationConfig
from scenewright.models.tmgan.config import EditorConfig, EditsConfig
from scenewright.models.updown.config import BeamSearchConfig, CaptionerConfig
from scenewright.report.config import ReportConfig
from scenewright.storage.files import write_atomically

from .composition import (
    add_sections,
    complete_params,
    find_used_sections,
    read_cached_yaml,
    set_params,
)
from .suggestions import create_unknown_param_error
from .yaml_text import get_value

SIGLIP = "google/siglip-base-patch16-224"
Name = TypeVar("Name")
Switch = Annotated[tuple[Name, ...], Meta(max_length=1)]


class Branches(Config, frozen=True):
    boxes: Switch[Literal["boxes"]]
    layout: Switch[Literal["layout"]]
    captions: Switch[Literal["judge"]]
    styles: Switch[Literal["stylist"]]
    mirror: Switch[Literal["mirror"]]
    cook: Switch[Literal["cook"]]
    editor: Switch[Literal["editor"]]


class Params(Config, frozen=True):
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    branches: Branches
    dataset: DatasetConfig
    text: TextConfig
    regions: BackboneConfig
    boxes: BoxConfig
    extra_layouts: ExtraLayoutsConfig
    corrections: CorrectionsConfig
    synonyms: dict[str, str | list[str]]
    sampling: SamplingConfig
    masks: MaskConfig
    layout: LayoutConfig
    teacher: TeacherConfig
    matcher: MatcherConfig
    mirror: MirrorConfig
    recipe_matcher: RecipeMatcherConfig
    cook: CookConfig
    drawing: TruncationConfig
    editor: EditorConfig
    edits: EditsConfig
    captioner: CaptionerConfig
    describing: BeamSearchConfig
    terms: TermConfig
    stylist: StylistConfig
    styling: StylingConfig
    styles: dict[str, StyleSources]
    validation: ValidationConfig
    judge: FeatureExtractorConfig
    second_judge: FeatureExtractorConfig | None
    object_judge: LinearProbeConfig
    text_judge: TextScorerConfig
    report: ReportConfig
    synthesizers: dict[str, PluginConfig]
    layout_generators: dict[str, PluginConfig]
    custom: dict[str, Any] = msgspec.field(default_factory=dict)  # For users' own stages.

    def __post_init__(self) -> None:
        validate_styles(self.styles)
        validate_plugin_names([*self.synthesizers, *self.layout_generators])
        for find_errors in (_find_branch_errors, _find_size_errors, _find_evaluator_errors):
            for message in find_errors(self):
                raise ValueError(message)


class Network(NamedTuple):
    """A pretrained network: the dotted key of the param that names it, and that name."""

    key: str
    model: str


def _find_branch_errors(params: Params) -> Iterator[str]:
    branches, dataset_name = params.branches, params.dataset.name
    if branches.boxes and not params.dataset.has_layouts:
        yield (
            f"{dataset_name} data has no layouts, so branches.boxes and branches.layout must be []"
        )
    if branches.layout and not branches.boxes:
        yield "branches.layout needs branches.boxes: [boxes]"
    if params.layout_generators and not branches.boxes:
        yield "layout_generators needs branches.boxes: [boxes]"
    if branches.cook and not params.dataset.has_recipes:
        yield f"branches.cook needs recipes, and {dataset_name} data has none"
    for name in ("cook", "editor"):
        if getattr(branches, name) and not params.text_judge.model:
            yield f"branches.{name} needs a text_judge.model, such as {SIGLIP}"
    needs_word_embeddings = {
        "layout.word_attention": branches.layout and params.layout.word_attention,
        "branches.mirror": branches.mirror,
        "branches.editor": branches.editor,
    }
    for key, is_enabled in needs_word_embeddings.items():
        if is_enabled and not params.text.keep_words:
            yield f"{key} needs text.keep_words: true"


def _find_size_errors(params: Params) -> Iterator[str]:
    for name in ("layout", "mirror", "cook"):
        scale_count = len(getattr(params, name).widths)
        if getattr(params.branches, name) and params.dataset.size >> scale_count < 1:
            yield f"{name}.widths has more scales than dataset.size can be halved to"
    for name in ("matcher", "mirror", "recipe_matcher", "cook"):
        if getattr(params, name).batch_size < 2:
            yield f"{name}.batch_size must be at least 2, since its losses compare samples"
    if params.branches.editor:
        yield from params.editor.find_size_errors(params.dataset.size)


def _find_evaluator_errors(params: Params) -> Iterator[str]:
    """Compares names. `inputs.validate_evaluator_weights` compares local networks' weights."""
    for evaluator, training_network in list_evaluator_pairs(params):
        if _is_same_model(evaluator.model, training_network.model):
            yield f"{evaluator.key} is also {training_network.key}, so it can't judge fairly"


def list_evaluator_pairs(params: Params) -> list[tuple[Network, Network]]:
    """The pairs of an evaluation network and a training network that must differ.

    A used section that is itself a network is an evaluator, and a backbone nested in a section is
    a training network. So is any string in a plugin's `config` that names an evaluator.
    """
    evaluators, text_evaluators, backbones, plugin_strings = (list[Network]() for _ in range(4))
    for section in find_used_sections(msgspec.to_builtins(params)):
        for key, config in _walk_values(section, getattr(params, section)):
            if isinstance(config, FeatureExtractorConfig | BackboneConfig):
                networks = evaluators if key == section else backbones
                networks.append(Network(f"{key}.model", config.model))
            elif isinstance(config, TextScorerConfig) and config.model:
                text_evaluators.append(Network(f"{key}.model", config.model))
            elif isinstance(config, PluginConfig):
                values = _walk_values(f"{key}.config", config.config)
                plugin_strings += [Network(k, text) for k, text in values if isinstance(text, str)]
    return [
        *product(sorted(evaluators), sorted(backbones)),
        *(
            (evaluator, string)
            for evaluator, string in product(sorted(evaluators + text_evaluators), plugin_strings)
            if _is_same_model(evaluator.model, string.model)
        ),
    ]


def _walk_values(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """`value` and every value nested in it, with dotted keys. List items share their list's key."""
    yield key, value
    children = msgspec.structs.asdict(value) if isinstance(value, Config) else value
    if isinstance(children, Mapping):
        for name, child in children.items():
            yield from _walk_values(f"{key}.{name}", child)
    elif isinstance(children, list | tuple):
        for child in children:
            yield from _walk_values(key, child)


def _is_same_model(first: str, second: str) -> bool:
    """Ignores the revision, and the prefixes that timm accepts but doesn't require."""
    names = {re.sub(r"^(hf[-_]hub:)?(timm/)?|@.*", "", name.casefold()) for name in (first, second)}
    return len(names) == 1


def _list_keys(config_type: type[Config]) -> Iterator[str]:
    for field in msgspec.structs.fields(config_type):
        yield field.name
        for field_type in get_args(field.type) or [field.type]:  # A section may be optional.
            if isinstance(field_type, type) and issubclass(field_type, Config):
                yield from (f"{field.name}.{key}" for key in _list_keys(field_type))


def _validate_keys(keys: Iterable[str]) -> None:
    valid_keys = list(_list_keys(Params))
    for key in keys:
        if key not in valid_keys and key.partition(".")[0] not in FREE_SECTIONS:
            if migrate_key(key) in valid_keys:
                raise InputError(f"The param {key} is now named {migrate_key(key)}.")
            raise create_unknown_param_error(key, valid_keys)


def validate(values: Mapping[str, Any]) -> Params:
    """Convert `values`, which must include every section, or raise InputError."""
    _validate_keys(flatten_mapping(values))
    try:
        return msgspec.convert(values, Params)
    except msgspec.ValidationError as error:
        cause, _, location = str(error).partition(" - at `$.")
        key = re.sub(r"(\[.*)?`$", "", location)
        value = get_value(values, key)
        if key and not isinstance(value, Mapping):
            raise InputError(f"The param {key} can't be {value!r}: {cause}.") from error
        raise InputError(f"In {key or 'params.yaml'}: {cause}.") from error


def load(root: Path) -> Params:
    """The params of workspace `root`. Its preset supplies the sections that params.yaml omits."""
    return validate(complete_params(root, read_cached_yaml(root / "params.yaml")))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse KEY=VALUE strings, each value as YAML, into changes by dotted key."""
    changes = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f"'{assignment}' has no value. Write --set KEY=VALUE.")
        try:
            changes[key.strip()] = YAML(typ="safe").load(text)
        except YAMLError as error:
            raise InputError(f"The value in '{assignment}' isn't valid YAML.") from error
    return flatten_mapping(changes)


def render_changes(path: Path, changes: Mapping[str, Any]) -> str:
    """The validated text of the params.yaml at `path` with `changes`, and with their sections."""
    _validate_keys(changes)
    read_yaml(path)  # Raises InputError for invalid YAML.
    sections = {key.partition(".")[0] for key in changes}
    text = set_params(add_sections(path.parent, path.read_text("utf-8-sig"), sections), changes)
    validate(complete_params(path.parent, YAML(typ="safe").load(text)))
    return text


def update(root: Path, changes: Mapping[str, Any]) -> None:
    if changes:
        write_atomically(root / "params.yaml", render_changes(root / "params.yaml", changes))


@contextmanager
def revert_on_input_error(root: Path) -> Iterator[None]:
    """Restore params.yaml and dvc.yaml if the command that edits them raises InputError."""
    originals = {root / name: (root / name).read_bytes() for name in ("params.yaml", "dvc.yaml")}
    try:
        yield
    except InputError:
        for path, content in originals.items():
            if path.read_bytes() != content:
                write_atomically(path, content)
        raise

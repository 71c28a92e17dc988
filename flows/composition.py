"""Compose a workspace's params.yaml and dvc.yaml from the parts of the template that it uses.

A stage is active if none of its `foreach` or `matrix` axes is empty. A section of params.yaml is
used if an active stage declares it, or if no stage does.
"""

from collections.abc import Collection, Iterable, Mapping, MutableMapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from scenewright.core.config import flatten_mapping, read_yaml
from scenewright.core.errors import create_unknown_name_error
from scenewright.core.migration import FREE_SECTIONS
from scenewright.core.revisions import pin_revisions
from scenewright.storage.files import write_atomically

from .workspace import get_template_directory
from .yaml_text import (
    Blocks,
    dump_document,
    get_value,
    join_children,
    load_document,
    merge_blocks,
    split_blocks,
    split_children,
    split_preamble,
)

PRESETS = Path(__file__).with_name("presets")
# The files that a new workspace copies unchanged from the template.
COPIED_FILES = (".dvc/config", ".dvc/.gitignore", "data/.gitignore", "data/corrections/README.md")


class MissingParts(NamedTuple):
    """The names of the template's stages and param sections that a workspace needs and lacks."""

    stages: list[str]
    sections: list[str]

    def describe(self) -> str:
        """Empty if nothing is missing."""
        parts = {"stages {} to dvc.yaml": self.stages, "sections {} to params.yaml": self.sections}
        return " and ".join(
            f"the {text.format(', '.join(names))}" for text, names in parts.items() if names
        )


def read_cached_yaml(path: Path) -> Mapping[str, Any]:
    """`read_yaml`, parsed once per content. Callers must not modify the result."""
    return _parse_yaml(path, path.read_bytes())


@lru_cache(maxsize=16)
def _parse_yaml(path: Path, _content: bytes) -> Mapping[str, Any]:
    return read_yaml(path)


def read_template_text(name: str) -> str:
    return (get_template_directory() / name).read_text("utf-8")


def read_template_params() -> Mapping[str, Any]:
    return read_cached_yaml(get_template_directory() / "params.yaml")


def read_template_stages() -> dict[str, Any]:
    return dict(read_cached_yaml(get_template_directory() / "dvc.yaml")["stages"])


def get_stage_body(stage: Any) -> Any:
    """The mapping with a stage's `cmd`, `deps` and `outs`, which `foreach` nests under `do`."""
    return stage.get("do", stage)


def get_axes(stage: Mapping[str, Any]) -> list[Any]:
    """The literal collections, or `${...}` references to params, over which DVC repeats `stage`."""
    return [stage["foreach"]] if "foreach" in stage else list(stage.get("matrix", {}).values())


def resolve_axis(axis: Any, params: Mapping[str, Any]) -> list[Any]:
    values = get_value(params, axis.strip("${}")) if isinstance(axis, str) else axis
    return list(values or ())


def _list_axis_keys(stage: Mapping[str, Any]) -> list[str]:
    return [axis.strip("${}") for axis in get_axes(stage) if isinstance(axis, str)]


def _get_sections(keys: Iterable[Any]) -> set[str]:
    """Entries that aren't strings declare a whole file, and so no section in particular."""
    return {key.partition(".")[0] for key in keys if isinstance(key, str)}


def find_active_stages(params: Mapping[str, Any]) -> list[str]:
    """The template's stages that have at least one instance under `params`."""
    return [
        name
        for name, stage in read_template_stages().items()
        if all(resolve_axis(axis, params) for axis in get_axes(stage))
    ]


def find_used_sections(params: Mapping[str, Any]) -> list[str]:
    """The template's top-level keys, less the sections that only inactive stages declare."""
    active_stages, declared, required = find_active_stages(params), set[str](), set[str]()
    for name, stage in read_template_stages().items():
        sections = _get_sections(get_stage_body(stage).get("params", ()))
        (required if name in active_stages else declared).update(sections)
        required |= _get_sections(_list_axis_keys(stage))
    return [
        key
        for key, value in read_template_params().items()
        if key in required or key not in declared or not isinstance(value, Mapping)
    ]


def _read_workspace_stages(root: Path) -> Mapping[str, Any]:
    path = root / "dvc.yaml"
    return (read_cached_yaml(path).get("stages") if path.exists() else None) or {}


def read_preset(path: Path) -> dict[str, Any]:
    """The params that the preset file `path` overrides, with its networks' revisions pinned."""
    return dict(pin_revisions(read_cached_yaml(path)))


def read_named_preset(name: str) -> dict[str, Any]:
    """The params, by dotted key, that the preset `name` sets."""
    names = sorted(path.stem for path in PRESETS.glob("*.yaml"))
    if name not in names:
        raise create_unknown_name_error("preset", name, names)
    return flatten_mapping(read_preset(PRESETS / f"{name}.yaml"))


def _read_recorded_preset(root: Path) -> Mapping[str, Any]:
    """The overrides of the preset that `init` recorded. Earlier formats recorded none."""
    name = get_value(_read_workspace_stages(root), "versions.meta.preset")
    path = PRESETS / f"{name}.yaml"
    return read_preset(path) if name and path.exists() else {}


def _merge_values(base: Any, overrides: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(overrides, Mapping) and overrides):
        return overrides
    return {**base, **{key: _merge_values(base.get(key), new) for key, new in overrides.items()}}


def complete_params(root: Path, params: Mapping[str, Any]) -> dict[str, Any]:
    """`params`, with each missing section as the preset of workspace `root` defines it."""
    defaults = read_template_params()
    if defaults.keys() - params.keys() and (preset := _read_recorded_preset(root)):
        defaults = _merge_values(defaults, preset)
    return {**defaults, **params}


def set_params(text: str, changes: Mapping[str, Any]) -> str:
    """The params.yaml `text` with `changes`, by dotted key. None removes a style or a plugin."""
    document = load_document(text)
    for key, value in changes.items():
        *parent_names, name = key.split(".")
        section = document
        for parent_name in parent_names:
            if not isinstance(section.get(parent_name), MutableMapping):
                section[parent_name] = {}
            section = section[parent_name]
        section[name] = value
        parent_key = ".".join(parent_names)
        if value is None and parent_key in FREE_SECTIONS and parent_key != "custom":
            del section[name]
    return dump_document(document)


def insert_blocks(blocks: Blocks, template_blocks: Blocks, names: Collection[str]) -> Blocks:
    """`blocks` plus those of `template_blocks` in `names`, at their positions in the template."""
    selected = {key: text for key, text in template_blocks.items() if key in blocks or key in names}
    return merge_blocks(blocks, selected)


def add_sections(root: Path, text: str, sections: Collection[str]) -> str:
    """The params.yaml `text` of workspace `root`, with those of `sections` that it lacks."""
    document = load_document(text)
    if not set(sections) & (read_template_params().keys() - document.keys()):
        return text
    document.fa.set_block_style()
    preset_text = set_params(
        read_template_text("params.yaml"), flatten_mapping(_read_recorded_preset(root))
    )
    blocks = split_blocks(dump_document(document))
    return "".join(insert_blocks(blocks, split_blocks(preset_text), sections).values())


def split_pipeline(document: Any) -> tuple[Blocks, str, Blocks]:
    """A dvc.yaml's top-level blocks, the header of its `stages` block, and each stage's block."""
    for mapping in (document, document["stages"]):
        mapping.fa.set_block_style()
    blocks = split_blocks(dump_document(document, explicit_null=False))  # As in `- params.yaml:`.
    return blocks, *split_children(blocks["stages"])


def split_template_pipeline() -> tuple[str, Blocks]:
    return split_children(split_blocks(read_template_text("dvc.yaml"))["stages"])


def render_pipeline(params: Mapping[str, Any], preset: str) -> str:
    """The dvc.yaml of a new workspace: the active stages, and the name of its `preset`."""
    header, template_blocks = split_template_pipeline()
    blocks = {name: template_blocks[name] for name in find_active_stages(params)}
    preamble, body = split_preamble(blocks["versions"])
    document = load_document(body)
    document["versions"]["meta"]["preset"] = preset
    blocks["versions"] = preamble + dump_document(document)
    return join_children(header, blocks)


def find_missing_parts(root: Path) -> MissingParts:
    """A stage that no param enables isn't missing: only the user can have removed it."""
    stages, params = _read_workspace_stages(root), read_cached_yaml(root / "params.yaml")
    if "versions" not in stages:  # Another DVC project.
        return MissingParts([], [])
    completed, template_stages = complete_params(root, params), read_template_stages()
    return MissingParts(
        [
            name
            for name in find_active_stages(completed)
            if name not in stages and _list_axis_keys(template_stages[name])
        ],
        [section for section in find_used_sections(completed) if section not in params],
    )


def add_missing_parts(root: Path) -> MissingParts:
    """Add what `find_missing_parts` returns to the workspace's files, with its comments."""
    missing = find_missing_parts(root)
    if missing.sections:
        path = root / "params.yaml"
        write_atomically(path, add_sections(root, path.read_text("utf-8-sig"), missing.sections))
    if missing.stages:
        path = root / "dvc.yaml"
        blocks, header, stages = split_pipeline(load_document(path.read_text("utf-8-sig")))
        stages = insert_blocks(stages, split_template_pipeline()[1], missing.stages)
        blocks["stages"] = join_children(header, stages)
        write_atomically(path, "".join(blocks.values()))
    return missing

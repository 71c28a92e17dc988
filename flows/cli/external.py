"""The commands that export the validation prompts, and add results generated elsewhere."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from scenewright.core.errors import InputError

from .options import force_option

if TYPE_CHECKING:
    from scenewright.structures.layout import Layout

PLUGIN_MODULE = "scenewright.models.plugins.external"
TRUE_BOXES_PATH = "data/drawn/true_boxes/boxes.parquet"
TRUE_MASKS_PATH = "data/drawn/true_masks/masks.parquet"

Command = TypeVar("Command", bound=Callable[..., None])
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def add_matching_options(command: Command) -> Command:
    for option in (
        click.option("--allow-extra", is_flag=True, help="Ignore the results of other samples."),
        click.option("--allow-missing", is_flag=True, help="Score an absent layout as empty."),
        click.option(
            "--annotations",
            type=existing_file,
            help="The COCO file that defines a results list's ids, such as prompts.json.",
        ),
    ):
        command = option(command)
    return command


@click.group("external")
def external() -> None:
    """Score images and layouts from another codebase beside this workspace's."""


@external.command("export")
@click.option("--out", required=True, metavar="DIR", type=click.Path(path_type=Path))
@force_option
@click.pass_obj
def export_prompts(directory: Path, out: Path, force: bool) -> None:
    """Write the validation prompts and the probes, with the file names of their results."""
    from scenewright.models.plugins.prompt_export import write_prompt_export
    from scenewright.storage.image_sets import RESAMPLED, build_resampled_inputs
    from scenewright.storage.layouts import read_layouts
    from scenewright.storage.outputs import open_output_directory

    from ..workspace import find_workspace

    root = find_workspace(directory)
    samples, categories = _read_validation_samples(root)
    prompts = {"validation": samples, RESAMPLED: build_resampled_inputs(samples)}
    prompts |= _build_probe_layouts(samples, categories)
    true_layouts = {"true_boxes": samples, "true_masks": read_layouts(root / TRUE_MASKS_PATH)}
    with open_output_directory(out, force=force) as staging_directory:
        write_prompt_export(staging_directory, prompts, true_layouts, categories)
    counts = ", ".join(f"{len(layouts)} {name}" for name, layouts in prompts.items() if layouts)
    click.echo(f"Wrote the prompts to {out}: {counts}.")


@external.command("add-images")
@click.argument("name")
@click.argument("path", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--inputs",
    type=click.Choice(["captions", "true_boxes", "true_masks"]),
    default="captions",
    show_default=True,
    help="What the images were generated from.",
)
@click.option(
    "--layouts",
    type=existing_file,
    help="The method's own layouts of these images, for the object metrics.  "
    "[default: DIR/layouts.json]",
)
@add_matching_options
@click.pass_obj
def add_images(directory: Path, /, name: str, **options: Any) -> None:
    """Add the images in DIR as the synthesizer NAME."""
    from scenewright.models.plugins.external import ExternalImages
    from scenewright.storage.export import LAYOUTS_FILE
    from scenewright.storage.image_sets import RESAMPLED, build_resampled_inputs
    from scenewright.storage.images import read_image_size

    from .. import params
    from ..workspace import find_workspace

    root = find_workspace(directory)
    if options["inputs"] != "captions" and not params.load(root).branches.boxes:
        raise InputError(f"--inputs {options['inputs']} needs branches.boxes: [boxes].")
    if options["inputs"] == "captions" and (options["path"] / LAYOUTS_FILE).is_file():
        options["layouts"] = options["layouts"] or options["path"] / LAYOUTS_FILE
    config = _build_config(root, options)
    samples, categories = _read_validation_samples(root)
    plugin = ExternalImages(root, **config)
    _validate_labels(plugin.select_layouts(samples, plugin.source), categories, name)
    resampled = plugin.select_layouts(build_resampled_inputs(samples), RESAMPLED)
    for image_path in plugin.find_files([*samples, *resampled]):
        read_image_size(image_path)  # Raises InputError for a file that is no image.
    _register_plugin(root, "synthesizers", name, "ExternalImages", config)
    if not resampled:
        click.echo("Note: There are no resampled images, so diversity is left out.", err=True)
    _echo_next_step(directory, f"Added {len(samples)} images as {name}.")


@external.command("add-layouts")
@click.argument("name")
@click.argument("path", metavar="FILE", type=existing_file)
@add_matching_options
@click.pass_obj
def add_layouts(directory: Path, /, name: str, **options: Any) -> None:
    """Add the layouts in FILE, a COCO file or results list, as the layout generator NAME."""
    from scenewright.models.plugins.external import PROBES, ExternalLayouts

    from ..workspace import find_workspace

    root = find_workspace(directory)
    config = _build_config(root, options)
    samples, categories = _read_validation_samples(root)
    plugin = ExternalLayouts(root, **config)
    probes = [
        probe for group in _build_probe_layouts(samples, categories).values() for probe in group
    ]
    selected = [
        *plugin.select_layouts(samples, "predicted"),
        *plugin.select_layouts(probes, PROBES),
    ]
    _validate_labels(list(plugin.generate_layouts(selected, seed=0)), categories, name)
    _register_plugin(root, "layout_generators", name, "ExternalLayouts", config)
    if len(selected) == len(samples):
        click.echo("Note: There are no probes' layouts, so their metrics are left out.", err=True)
    _echo_next_step(directory, f"Added {len(selected)} layouts as {name}.")


def _read_validation_samples(root: Path) -> tuple[list["Layout"], Sequence[str]]:
    """The samples with their true boxes, and the categories. They must match params.yaml."""
    import msgspec

    from scenewright.data.summary import read_summary
    from scenewright.storage.layouts import read_layouts
    from scenewright.storage.provenance import describe_changes, read_stage_records

    from .. import params

    hint = "`scenewright run select_samples` selects them."
    if not (root / TRUE_BOXES_PATH).exists():
        raise InputError(f"The workspace has no validation samples yet. {hint}")
    values = msgspec.json.decode(msgspec.json.encode(params.load(root)))
    if changes := describe_changes(read_stage_records(root), TRUE_BOXES_PATH, values):
        raise InputError(f"The validation samples are outdated: {changes[0]}. {hint}")
    return read_layouts(root / TRUE_BOXES_PATH), read_summary(root / "data/dataset").categories


def _build_probe_layouts(
    samples: Sequence["Layout"], categories: Sequence[str]
) -> dict[str, list["Layout"]]:
    from scenewright.models.box_generator.probes import build_empty_layouts, build_probes

    counting, spatial = build_probes(samples, categories)
    return {"counting": build_empty_layouts(counting), "spatial": build_empty_layouts(spatial)}


def _validate_labels(layouts: Sequence["Layout"], categories: Sequence[str], name: str) -> None:
    from scenewright.models.plugins.sample import validate_objects

    for layout in layouts:
        validate_objects(layout.things, categories, name)


def _build_config(root: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set. A path inside the workspace `root` becomes relative to it."""
    config = {key: value for key, value in options.items() if value}
    for key, value in config.items():
        if isinstance(value, Path):
            path = value.resolve()
            if root.is_relative_to(path) or path == root / "data":
                raise InputError(f"{value} contains the workspace's outputs. Use a subdirectory.")
            config[key] = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
    return config


def _register_plugin(
    root: Path, section: str, name: str, class_name: str, config: Mapping[str, Any]
) -> None:
    """Write the plugin to params.yaml. It may replace external results, but no other plugin."""
    from scenewright.core.plugin_config import validate_plugin_names

    from .. import params
    from ..upgrade import upgrade_workspace
    from ..workspace import lock_workspace

    try:
        validate_plugin_names([name])
    except ValueError as error:
        raise InputError(f"Can't add these results: {error}.") from error
    class_path = f"{PLUGIN_MODULE}:{class_name}"
    with lock_workspace(root):
        upgrade_workspace(root)
        existing = getattr(params.load(root), section).get(name)
        if existing and existing.class_path != class_path:
            raise InputError(f"{name} already names {existing.class_path}. Choose another name.")
        params.update(root, {f"{section}.{name}": {"class": class_path, "config": dict(config)}})


def _echo_next_step(directory: Path, summary: str) -> None:
    option = "" if directory == Path() else f" -C {shlex.quote(str(directory))}"
    click.echo(f"{summary} Next: scenewright{option} run")

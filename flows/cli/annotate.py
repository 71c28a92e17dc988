"""The `annotate` commands: export layouts to annotators, and import their corrections."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scenewright.core.errors import InputError

from .experiment import json_option
from .options import force_option

if TYPE_CHECKING:
    from scenewright.annotation.conflict_resolution import (
        CorrectionStatus,
        Resolution,
        WorkspaceCorrections,
    )
    from scenewright.annotation.correction_log import Origin

TOOLS = ("editor", "label-studio", "cvat", "labelme", "coco")
LABEL_FORMATS = ("yolo", "label-maps")
MAX_PRINTED_LINES = 20
EXISTING_PATH = click.Path(exists=True, path_type=Path)
output_directory_option = click.option(
    "--out", "output_directory", required=True, type=click.Path(file_okay=False, path_type=Path)
)


@click.group()
def annotate() -> None:
    """Export layouts to annotators, and import their corrections."""


@annotate.command("export")
@click.option("--tool", required=True, type=click.Choice(TOOLS, case_sensitive=False))
@output_directory_option
@force_option
@click.option(
    "--sample", "sample_ids", multiple=True, metavar="ID", help="Only this sample. Repeatable."
)
@click.option("--uncorrected", "only_uncorrected", is_flag=True, help="Only uncorrected samples.")
@click.option(
    "--worst", "worst_first", is_flag=True, help="Sort by agreement with the prompt, lowest first."
)
@click.option("--first", "max_count", type=click.IntRange(1), metavar="N", help="Only the first N.")
@click.option(
    "--for", "annotators", multiple=True, metavar="NAME", help="Repeat it to split the samples."
)
@click.option("--layout-generator", metavar="NAME", help="Export this plugin's layouts.")
@click.pass_obj
def export_samples(
    directory: Path,
    /,
    tool: str,
    output_directory: Path,
    force: bool,
    annotators: tuple[str, ...],
    layout_generator: str | None,
    **filter_options: Any,
) -> None:
    """Write a directory to send to annotators."""
    from scenewright.annotation.exporter import SampleFilter, export_layouts

    root, sample_filter = _find_workspace_with_layouts(directory), SampleFilter(**filter_options)
    batches = export_layouts(
        root, tool, output_directory, sample_filter, annotators, force, layout_generator
    )
    for path, batch in batches.items():
        click.echo(f"Wrote {_format_count(len(batch.tasks), 'sample')} to {path}, as {batch.id}.")
    tasks = (task for batch in batches.values() for task in batch.tasks)
    if blank_count := sum(task.load_image is None for task in tasks):
        echo_notes(
            [f"used a blank canvas for {_format_count(blank_count, 'sample')} with no image"]
        )


@annotate.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=EXISTING_PATH)
@click.option("--annotator", default="", metavar="NAME", help="The author of the corrections.")
@click.option("--accept-unchanged", is_flag=True, help="Import unchanged samples as accepted.")
@click.option("--restore", is_flag=True, help="Restore withdrawn corrections in these files.")
@json_option
@click.pass_obj
def import_files(
    directory: Path, /, paths: tuple[Path, ...], as_json: bool, **options: Any
) -> None:
    """Import annotated files, directories or zip archives."""
    from scenewright.annotation.importer import import_results

    corrections = _load_corrections(directory)
    summary = import_results(corrections.root, corrections.log, paths, **options)
    status = corrections.compute_status()
    if as_json:
        _echo_json(summary, status)
        return
    outcomes = ("corrected", "accepted", "emptied", "skipped", "untouched")
    click.echo(
        ", ".join(f"{len(getattr(summary, outcome))} {outcome}" for outcome in outcomes) + "."
    )
    for sample_ids, description in (
        (summary.absent, "exported, but not in these files"),
        (summary.repeated, "imported before"),
        (summary.still_withdrawn, "withdrawn earlier, which --restore undoes"),
        (summary.reset, "reset by the annotator, whose earlier correction is withdrawn"),
        (summary.unconfirmed, "unchanged and unmarked; if reviewed, add --accept-unchanged"),
    ):
        if sample_ids:
            click.echo(f"{_format_count(len(sample_ids), 'sample')} {description}.")
    echo_notes(summary.notes, "--json")
    _echo_warnings(status)
    if summary.stored or summary.reset:
        click.echo(
            "Commit data/corrections and data/sent. `scenewright run` regenerates the samples."
        )


@annotate.command("status")
@json_option
@click.pass_obj
def show_status(directory: Path, as_json: bool) -> None:
    """List the effective, conflicting, withdrawn and stale corrections."""
    corrections = _load_corrections(directory)
    status = corrections.compute_status()
    if as_json:
        _echo_json(status)
        return
    prompt_count = _format_count(len(corrections.prompts), "prompt")
    click.echo(f"{len(status.resolutions)} of {prompt_count} checked.")
    _echo_truncated(
        f"{resolution.sample_id}: {_format_resolution(resolution)}"
        for resolution in status.resolutions
    )
    _echo_truncated(f"Withdrawn: {sample_id}" for sample_id in status.withdrawn_sample_ids)
    _echo_warnings(status)


@annotate.command("withdraw")
@click.argument("sample_ids", metavar="SAMPLE...", nargs=-1, required=True)
@click.option("--annotator", default="", metavar="NAME", help="Only this annotator's.")
@click.pass_obj
def withdraw_corrections(directory: Path, sample_ids: tuple[str, ...], annotator: str) -> None:
    """Withdraw the corrections of samples. They remain in the log."""
    withdrawn_count = _load_corrections(directory).withdraw_corrections(sample_ids, annotator)
    click.echo(f"Withdrew {_format_count(withdrawn_count, 'correction')}.")


@annotate.command("choose")
@click.argument("sample_id", metavar="SAMPLE")
@click.argument("annotator_or_id", metavar="ANNOTATOR|ID")
@click.pass_obj
def choose_correction(directory: Path, sample_id: str, annotator_or_id: str) -> None:
    """Choose the effective correction of a sample."""
    origin = _load_corrections(directory).choose_correction(sample_id, annotator_or_id)
    click.echo(f"{sample_id}: {_format_origin(origin)}")


@annotate.command("dataset")
@output_directory_option
@force_option
@click.pass_obj
def write_dataset(directory: Path, output_directory: Path, force: bool) -> None:
    """Write the corrections as COCO training data for the box generator."""
    from scenewright.annotation.conversion import write_coco_dataset
    from scenewright.storage.outputs import open_output_directory

    corrections = _load_corrections(directory)
    with open_output_directory(output_directory, force=force) as staging_directory:
        layouts = corrections.resolve_layouts()
        counts = write_coco_dataset(layouts, corrections.categories, staging_directory)
    click.echo(
        f"Wrote {counts['train']} training and {counts['val']} validation layouts "
        f"to {output_directory}"
    )


@annotate.command("convert")
@click.argument("input_path", metavar="FILE", type=EXISTING_PATH)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(("coco", *LABEL_FORMATS), case_sensitive=False),
    default="coco",
    show_default=True,
)
@click.option(
    "--out",
    "output_path",
    required=True,
    type=click.Path(path_type=Path),
    help="A file for coco, and a directory for the other formats.",
)
@force_option
def convert_annotations(
    input_path: Path, output_format: str, output_path: Path, force: bool
) -> None:
    """Convert a file, directory or zip archive to COCO, YOLO or label maps. Needs no workspace."""
    import msgspec

    from scenewright.annotation.conversion import convert_to_coco, convert_to_label_files
    from scenewright.storage.outputs import open_output_directory, open_output_file

    if output_format == "coco":
        with open_output_file(output_path, force=force, inputs=[input_path]) as staging_path:
            document, notes = convert_to_coco(input_path)
            staging_path.write_bytes(msgspec.json.encode(document | {"info": {"notes": notes}}))
        echo_notes(notes, "its info")
        image_count, object_count = len(document["images"]), len(document["annotations"])
    else:
        with open_output_directory(output_path, force=force, inputs=[input_path]) as staging_path:
            layouts, notes = convert_to_label_files(input_path, output_format, staging_path)
        echo_notes(notes, "--format coco")
        image_count, object_count = len(layouts), sum(len(layout.things) for layout in layouts)
    click.echo(
        f"Wrote {_format_count(image_count, 'image')} with "
        f"{_format_count(object_count, 'object')} to {output_path}"
    )


def echo_notes(notes: Sequence[str], full_list_location: str = "") -> None:
    _echo_truncated((f"Note: {note}." for note in notes), full_list_location)


def _load_corrections(directory: Path) -> WorkspaceCorrections:
    from scenewright.annotation.conflict_resolution import WorkspaceCorrections

    return WorkspaceCorrections(_find_workspace_with_layouts(directory))


def _find_workspace_with_layouts(directory: Path) -> Path:
    from scenewright.core.config import read_yaml

    from ..workspace import find_workspace

    root, branches = find_workspace(directory), None
    with suppress(InputError):  # These commands need no params, so params.yaml may be invalid.
        branches = read_yaml(root / "params.yaml").get("branches")
    if isinstance(branches, dict) and branches.get("boxes") == []:
        raise InputError(
            f"{root} has no layouts to annotate, since its boxes branch is off. With a dataset "
            "that has boxes, `scenewright run --set 'branches.boxes=[boxes]'` generates them."
        )
    return root


def _echo_warnings(status: CorrectionStatus) -> None:
    """Print the conflicts and the stale corrections."""
    _echo_truncated(
        f"Disagreement on {resolution.sample_id}, overlap {conflict.iou:.2f}:\n"
        f"    effective: {_format_resolution(resolution)}\n"
        f"  conflicting: {_format_origin(conflict.origin)}"
        for resolution in status.resolutions
        for conflict in resolution.conflicts
    )
    if any(
        resolution.conflicts and not resolution.is_user_choice for resolution in status.resolutions
    ):
        click.echo(
            "A change takes precedence over an acceptance, and then the latest correction does. "
            "`scenewright annotate choose SAMPLE ID` overrides that."
        )
    _echo_truncated(
        f"Ignored: {stale.sample_id}, since {stale.reason}." for stale in status.stale_corrections
    )


def _echo_truncated(lines: Iterable[str], full_list_location: str = "--json") -> None:
    all_lines = list(lines)
    for line in all_lines[:MAX_PRINTED_LINES]:
        # Text from annotators must not send control sequences to the terminal.
        click.echo("".join(char if char.isprintable() or char == "\n" else "?" for char in line))
    if (omitted_count := len(all_lines) - MAX_PRINTED_LINES) > 0:
        hint = f", listed by {full_list_location}" if full_list_location else ""
        click.echo(f"... and {omitted_count} more{hint}.")


def _echo_json(*records: object) -> None:
    import msgspec

    document: dict[str, object] = {}
    for record in records:
        document |= msgspec.to_builtins(record)
    click.echo(msgspec.json.format(msgspec.json.encode(document)))


def _format_origin(origin: Origin) -> str:
    author = f" by {origin.annotator}" if origin.annotator else ""
    time = f"{origin.time:%Y-%m-%d %H:%M}"
    return f"{origin.outcome}{author} at {time} in {origin.file} (id {origin.id})"


def _format_resolution(resolution: Resolution) -> str:
    acceptance = f", then {_format_origin(resolution.acceptance)}" if resolution.acceptance else ""
    return _format_origin(resolution.origin) + acceptance


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"

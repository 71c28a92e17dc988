"""The command that exports a workspace's models."""

from pathlib import Path

import click

from scenewright.core.errors import InputError

from .options import force_option


@click.command("export")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--model",
    "model_names",
    multiple=True,
    metavar="NAME",
    help="Only this model, or plugin with its code. Repeatable.  [default: all but plugins]",
)
@click.option("--fp16", is_flag=True, help="Store the weights in half precision.")
@click.option("--inference-only", is_flag=True, help="Omit weights that only fine-tuning reads.")
@click.option(
    "--notes",
    "notes_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Markdown for the model card: the data's terms, the hardware, known limits.",
)
@force_option
@click.pass_obj
def export_workspace(
    directory: Path,
    out: Path,
    model_names: tuple[str, ...],
    fp16: bool,
    inference_only: bool,
    notes_path: Path | None,
    force: bool,
) -> None:
    """Write the trained models with a model card, for -C and scenewright.load to open."""
    from scenewright.sharing.exporter import ExportOptions, export_models
    from scenewright.storage.text_files import read_text

    from ..workspace import find_workspace, is_locked_by_other_process

    root = find_workspace(directory)
    if is_locked_by_other_process(root):
        raise InputError(f"A run may be replacing the models of {root}. Wait for it.")
    notes = read_text(notes_path) if notes_path else ""
    source_files = _list_plugin_files(root, model_names)
    options = ExportOptions(model_names, fp16, inference_only, notes, source_files)
    card = export_models(root, out, options, force)
    for warning in card.warnings:
        click.echo(f"Note: {warning}", err=True)
    names = ", ".join(model.name for model in card.models)
    megabytes = sum(model.byte_count for model in card.models) / 1e6
    click.echo(f"Wrote {names} ({megabytes:.1f} MB) to {out}")


def _list_plugin_files(root: Path, model_names: tuple[str, ...]) -> list[str]:
    """The Python files in workspace `root` that the plugins among `model_names` import."""
    import scenewright

    from ..versions import create_fingerprinter

    params = scenewright.load(root).params
    configs = (params.get("synthesizers") or {}) | (params.get("layout_generators") or {})
    modules = (configs[name]["class"].partition(":")[0] for name in model_names if name in configs)
    files = {
        file for module in modules for file in create_fingerprinter(root).hash_plugin(module, root)
    }
    return sorted(
        file
        for file in files
        if file.endswith(".py") and not file.startswith("scenewright/") and (root / file).is_file()
    )

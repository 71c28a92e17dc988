"""Commands that use trained models, through the Python API."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scenewright.core.errors import InputError

from .annotate import LABEL_FORMATS, echo_notes
from .experiment import json_option
from .options import force_option, load_models, trust_option
from .sharing import export_workspace

if TYPE_CHECKING:
    from scenewright.structures.layout import Sample


def _report_unmet_requests(samples: Iterable["Sample"]) -> Iterator["Sample"]:
    for sample in samples:
        for request in sample.layout.unmet:
            click.echo(f'Note on "{sample.layout.caption}": {request}', err=True)
        yield sample


@click.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@click.option(
    "--prompts",
    "file",
    type=click.Path(exists=True, path_type=Path),
    help="A text file with a prompt on each line, or a table or JSON with a text column.",
)
@click.option(
    "--layouts",
    type=click.Path(exists=True, path_type=Path),
    help="Use the boxes and masks in an annotation tool's file, instead of prompts.",
)
@click.option(
    "--until", type=click.Choice(["boxes", "masks", "images"]), default="images", show_default=True
)
@click.option(
    "--synthesizer",
    metavar="NAME",
    help="layout, mirror or a plugin.  [default: layout, else mirror]",
)
@click.option(
    "--layout-generator", default="boxes", show_default=True, metavar="NAME", help="Or a plugin."
)
@click.option(
    "--open-vocabulary", is_flag=True, help="Give boxes to objects outside the categories too."
)
@click.option("--seed", type=int, help="[default: the workspace's]")
@click.option("--samples", type=click.IntRange(1), default=1, help="Samples for each prompt.")
@click.option(
    "--format",
    "label_formats",
    type=click.Choice(LABEL_FORMATS, case_sensitive=False),
    multiple=True,
    help="Also write the layouts in this format, in a subdirectory of its name. Repeatable.",
)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@force_option
@trust_option
def generate(
    texts: tuple[str, ...],
    file: Path | None,
    layouts: Path | None,
    out: Path,
    force: bool,
    trust_remote_code: bool,
    layout_generator: str,
    label_formats: tuple[str, ...],
    open_vocabulary: bool,
    **options: Any,
) -> None:
    """Generate layouts and images for prompts."""
    from scenewright.api import list_output_file_names
    from scenewright.storage.export import save_samples
    from scenewright.storage.model_sources import BUNDLED_DIRECTORY
    from scenewright.storage.outputs import open_output_directory
    from scenewright.storage.prompts import Prompt, create_empty_layouts, read_prompts

    prompts = [Prompt(text, f"Prompt {number}") for number, text in enumerate(texts, 1)]
    prompts += read_prompts(file) if file else ()
    if layouts and (texts or file or open_vocabulary or layout_generator != "boxes"):
        raise InputError(
            "--layouts brings its own captions. Leave out TEXT, --prompts, --open-vocabulary and "
            "--layout-generator."
        )
    if not (prompts or layouts):
        raise InputError(
            f"{file} holds no prompt." if file else "Give a TEXT, --prompts FILE or --layouts FILE."
        )
    workspace = load_models(trust_remote_code)
    if label_formats and (options["synthesizer"] == "mirror" or not workspace.categories):
        raise InputError("--format needs layouts, and this synthesizer has none. Leave it out.")
    input_layouts, notes = (
        workspace.read_layouts(layouts) if layouts else (create_empty_layouts(prompts, 0), [])
    )
    file_names = list_output_file_names(
        input_layouts if options["until"] == "images" else (), options["samples"]
    )
    with open_output_directory(
        out, force=force, inputs=filter(None, (file, layouts)), file_names=file_names
    ) as staging_directory:
        echo_notes(notes)
        if layouts:
            samples = workspace.draw(input_layouts, **options)
        else:
            samples = _report_unmet_requests(
                workspace.stream(
                    prompts,
                    layout_generator=layout_generator,
                    open_vocabulary=open_vocabulary,
                    **options,
                )
            )
        count = save_samples(samples, workspace.categories, staging_directory, set(label_formats))
    suffix = ", with the bundled models" if workspace.root == BUNDLED_DIRECTORY else ""
    click.echo(f"Wrote {count} sample{'s' * (count != 1)} to {out}{suffix}")


@click.command()
@click.argument(
    "images",
    metavar="IMAGE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False),
)
@click.option("--style", default="plain", show_default=True, metavar="NAME")
@json_option
def describe(images: tuple[str, ...], style: str, as_json: bool) -> None:
    """Caption images."""
    descriptions = load_models().describe(images, style)
    captions = dict(zip(images, descriptions, strict=True))
    lines = (f"{image}: {caption}" for image, caption in captions.items())
    click.echo(json.dumps(captions, indent=2) if as_json else "\n".join(lines))


@click.command()
@click.argument(
    "files",
    metavar="RECIPE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.option("--steps", is_flag=True, help="Also generate the dish after each step.")
@click.option("--compare", is_flag=True, help="Generate every recipe with the first one's noise.")
@click.option("--seed", type=int, help="[default: the workspace's]")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@force_option
def cook(files: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Generate images from recipes: Recipe1M JSON, schema.org JSON-LD, plain text or Markdown."""
    from .dishes import save_dishes

    count = save_dishes(load_models(), files, out, **options)
    click.echo(f"Wrote {count} dish{'es' * (count != 1)} to {out}")


@click.command("studio")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
@click.option(
    "--annotator",
    default="studio",
    show_default=True,
    metavar="NAME",
    help="The author of saved corrections.",
)
@trust_option
def open_studio(port: int, browser: bool, annotator: str, trust_remote_code: bool) -> None:
    """Edit a sentence's layout in a local page, and watch its image follow."""
    import webbrowser
    from contextlib import suppress
    from threading import Thread

    from scenewright.studio.server import StudioServer

    server = StudioServer(load_models(trust_remote_code), port, annotator)
    click.echo(f"Studio: {server.url}\nCtrl-C closes it.")
    if browser:  # Some browsers' commands block until the browser exits.
        Thread(target=webbrowser.open, args=[server.create_launch_url()], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.serve_requests()


COMMANDS = (generate, cook, describe, open_studio, export_workspace)

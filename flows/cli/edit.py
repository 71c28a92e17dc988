"""The command that edits images with sentences."""

from pathlib import Path

import click

from scenewright.core.errors import InputError

from .options import force_option, load_models

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("image", required=False, type=EXISTING_FILE)
@click.argument("text", required=False)
@click.option(
    "--pairs",
    type=EXISTING_FILE,
    metavar="CSV",
    help="A table with the columns image and text. Its rows become 0.png, 1.png and so on.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The edited image's file, or with --pairs a directory.",
)
@force_option
def edit(
    image: Path | None,
    text: str | None,
    pairs: Path | None,
    out: Path,
    force: bool,
) -> None:
    """Edit an image so that it matches a sentence."""
    from scenewright.models.tmgan.requests import (
        EditRequest,
        read_edit_requests,
        save_edited_image,
        validate_output_formats,
    )
    from scenewright.storage.outputs import open_output_directory, open_output_file

    def write_edits(requests: list[EditRequest], paths: list[Path]) -> None:
        validate_output_formats(paths)
        edits = load_models().edit_all(requests)
        for edited, path in zip(edits, paths, strict=True):
            save_edited_image(edited, path)

    if pairs and image:
        raise InputError("--pairs brings its own photos and sentences. Leave out IMAGE and TEXT.")
    if pairs:
        requests = read_edit_requests(pairs)
        inputs = [pairs, *(request.image for request in requests)]
        names = [f"{row}.png" for row in range(len(requests))]
        with open_output_directory(
            out, force=force, inputs=inputs, file_names=names
        ) as staging_directory:
            write_edits(requests, [staging_directory / name for name in names])
    elif image and text is not None:
        requests = [EditRequest(image, text)]
        with open_output_file(out, force=force, inputs=[image]) as staging_path:
            write_edits(requests, [staging_path])
    else:
        raise InputError("Give an IMAGE and a TEXT, or --pairs CSV.")
    click.echo(f"Wrote {len(requests)} edit{'s' * (len(requests) != 1)} to {out}")

"""Write the prompts from which another codebase generates its images or layouts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.json import encode
from msgspec.structs import replace

from scenewright.models.plugins.external import get_exported_layout
from scenewright.storage.export import build_coco_document
from scenewright.storage.image_sets import build_resampled_inputs
from scenewright.storage.spreadsheets import write_spreadsheet
from scenewright.structures.layout import Layout

CSV_COLUMNS = {"id": "sample_id", "type": "type", "file_name": "file_name", "caption": "caption"}


def write_prompt_export(
    directory: Path,
    prompts_by_type: Mapping[str, Sequence[Layout]],
    true_layouts: Mapping[str, Sequence[Layout]],
    categories: Sequence[str],
) -> None:
    """Write prompts.json, prompts.csv, and a COCO file for each entry of `true_layouts`.

    Every prompt gets the canvas of the first one, since a probe has none.
    """
    typed_prompts = [
        (prompt_type, get_exported_layout(prompt))
        for prompt_type, prompts in prompts_by_type.items()
        for prompt in prompts
    ]
    _, first = typed_prompts[0]
    document = build_coco_document(
        (
            replace(prompt, width=first.width, height=first.height, things=())
            for _, prompt in typed_prompts
        ),
        categories,
    )
    for image, (prompt_type, _) in zip(document["images"], typed_prompts, strict=True):
        image["type"] = prompt_type
    (directory / "prompts.json").write_bytes(encode(document))
    rows = ([image[key] for key in CSV_COLUMNS.values()] for image in document["images"])
    write_spreadsheet(directory / "prompts.csv", [list(CSV_COLUMNS), *rows])
    for name, layouts in true_layouts.items():
        if any(layout.things for layout in layouts):
            document = build_coco_document([*layouts, *build_resampled_inputs(layouts)], categories)
            (directory / f"{name}.json").write_bytes(encode(document))

"""Export layouts as COCO JSON, and generated samples as a directory."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any

from msgspec.json import encode

from scenewright.storage.files import open_atomic
from scenewright.storage.label_files import LABEL_WRITERS
from scenewright.storage.visualization import render_contact_sheet
from scenewright.structures.layout import Layout, Sample
from scenewright.structures.rle import compute_mask_area, to_coco_rle

LAYOUTS_FILE = "layouts.json"
CONTACT_SHEET_FILE = "_contact_sheet.png"  # No sample's file name starts with an underscore.
CONTACT_SHEET_SAMPLE_COUNT = 32
FIRST_COCO_ID = 1  # Some tools reject an id of 0.

JsonObject = dict[str, Any]


def build_coco_document(layouts: Iterable[Layout], categories: Sequence[str]) -> JsonObject:
    category_ids = _assign_category_ids(categories)
    entries = list(_iterate_coco_entries(layouts, category_ids))
    return {
        "info": {},
        "images": [image for _, image, _ in entries],
        "annotations": [annotation for _, _, annotations in entries for annotation in annotations],
        "categories": _build_coco_categories(category_ids),
    }


def save_samples(
    samples: Iterable[Sample],
    categories: Sequence[str],
    directory: Path,
    label_formats: Collection[str] = (),
) -> int:
    """Write layouts.json, one PNG per image and a contact sheet. Return the number of samples.

    `directory` is the staging directory of `open_output_directory`. Each of `label_formats`, the
    keys of `LABEL_WRITERS`, adds a subdirectory of its name. Only the contact sheet's samples are
    held in memory.
    """
    sheet_samples: list[Sample] = []
    label_writers = [LABEL_WRITERS[name](directory / name, categories) for name in label_formats]

    def save_images() -> Iterator[Layout]:
        for sample in samples:
            if len(sheet_samples) < CONTACT_SHEET_SAMPLE_COUNT:
                sheet_samples.append(sample)
            if sample.picture:
                sample.picture.save(directory / sample.layout.file_name)
            for writer in label_writers:
                writer.write_sample(sample.layout.file_name.removesuffix(".png"), sample)
            yield sample.layout

    sample_count = _stream_coco_document(directory / LAYOUTS_FILE, save_images(), categories)
    if sheet_samples:
        column_count = 2 if len(sheet_samples) > 8 else 1
        render_contact_sheet(sheet_samples, column_count).save(directory / CONTACT_SHEET_FILE)
    return sample_count


def is_auxiliary_output(file: Path, directory: Path) -> bool:
    """Whether `file`, below `directory`, is a contact sheet or a label file of `save_samples`."""
    return file.name == CONTACT_SHEET_FILE or any(
        parent.name in LABEL_WRITERS and (directory / parent.parent / LAYOUTS_FILE).exists()
        for parent in file.relative_to(directory).parents
    )


def _assign_category_ids(categories: Sequence[str]) -> dict[str, int]:
    return {name: category_id for category_id, name in enumerate(categories, FIRST_COCO_ID)}


def _build_coco_categories(category_ids: dict[str, int]) -> list[JsonObject]:
    return [{"id": category_id, "name": name} for name, category_id in category_ids.items()]


def _iterate_coco_entries(
    layouts: Iterable[Layout], category_ids: dict[str, int]
) -> Iterator[tuple[Layout, JsonObject, list[JsonObject]]]:
    """Yield each layout with its COCO image and annotations, which are ordered back to front.

    An open-vocabulary label is added to `category_ids`.
    """
    annotation_ids = count(FIRST_COCO_ID)
    for image_id, layout in enumerate(layouts, FIRST_COCO_ID):
        image = {
            "id": image_id,
            "sample_id": layout.id,
            "caption": layout.caption,
            "file_name": layout.file_name,
            "width": layout.width,
            "height": layout.height,
        }
        annotations = []
        for instance in layout.things:
            if instance.proxy_categories:
                category_ids.setdefault(instance.label, FIRST_COCO_ID + len(category_ids))
            bbox = [round(value, 3) for value in layout.get_pixel_box(instance)]
            annotation: JsonObject = {
                "id": next(annotation_ids),
                "image_id": image_id,
                "category_id": category_ids[instance.label],
                "bbox": bbox,
                "area": round(bbox[2] * bbox[3], 3),
                "iscrowd": 0,
            }
            if instance.proxy_categories:
                annotation["proxy_categories"] = instance.proxy_categories
            if rle := instance.mask_rle:
                annotation["segmentation"] = to_coco_rle(rle, layout.height, layout.width)
                annotation["area"] = compute_mask_area(rle, layout.height, layout.width)
            annotations.append(annotation)
        yield layout, image, annotations


def _stream_coco_document(path: Path, layouts: Iterable[Layout], categories: Sequence[str]) -> int:
    """Write COCO JSON with `unmet` and `words` in constant memory. Return the number of layouts.

    All images precede all annotations, so the annotations are buffered in a temporary file.
    """
    layout_count, category_ids = 0, _assign_category_ids(categories)
    with open_atomic(path) as file, TemporaryFile(dir=path.parent) as annotation_file:
        file.write(b'{"info":{},"images":[')
        for layout, image, annotations in _iterate_coco_entries(layouts, category_ids):
            layout_count += 1
            file.write(_encode_array_item(image | {"unmet": layout.unmet}))
            for annotation, instance in zip(annotations, layout.things, strict=True):
                annotation_file.write(_encode_array_item(annotation | {"words": instance.words}))
        file.write(b'],"annotations":[')
        annotation_file.seek(0)
        copyfileobj(annotation_file, file)
        file.write(b'],"categories":%b}' % encode(_build_coco_categories(category_ids)))
    return layout_count


def _encode_array_item(entry: JsonObject) -> bytes:
    """Encode `entry`, after a comma unless its id is the first."""
    return (b"" if entry["id"] == FIRST_COCO_ID else b",") + encode(entry)

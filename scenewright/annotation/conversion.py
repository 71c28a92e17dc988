"""Convert annotation files to other formats or model inputs, and corrections to a COCO dataset."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from scenewright.annotation.conflict_resolution import list_labels
from scenewright.annotation.handoffs import HandoffStore, parse_image_name
from scenewright.annotation.importer import match_handoff
from scenewright.annotation.masks import compute_mask_bounds, resize_mask
from scenewright.annotation.reader import AnnotationFile, add_source_to_errors, read_results
from scenewright.annotation.results import AnnotationResult, compute_enclosing_box, group_shapes
from scenewright.annotation.revision import Revision
from scenewright.core.errors import InputError
from scenewright.core.seeds import derive_seed
from scenewright.storage.export import build_coco_document
from scenewright.storage.images import is_image_file
from scenewright.storage.label_files import LABEL_WRITERS
from scenewright.structures.layout import Layout, LayoutObject, Sample
from scenewright.text.tokenization import normalize_text

# A mask that exceeds its box by more than this fraction of the canvas belongs to a moved box.
MAX_MASK_OVERFLOW = 0.04
VALIDATION_FRACTION = 0.1
MIN_VALIDATION_CAPTIONS = 2
MAX_STEM_BYTES = 240


def convert_to_coco(path: Path) -> tuple[dict[str, Any], list[str]]:
    """Return a COCO document with one image per result, and notes on clipped or ignored shapes."""
    layouts, image_metadata, notes = [], [], list[str]()
    for file, result, layout in _read_layouts(path, notes):
        layouts.append(layout)
        image_metadata.append(
            {
                "file_name": result.image_name,
                "status": result.status,
                "source": file.relative_name,
                "batch": result.batch_id,
                "annotator": result.annotator,
                "sample_id": result.sample_id,
            }
        )
    document = build_coco_document(layouts, list_labels(layouts))
    for image, metadata in zip(document["images"], image_metadata, strict=True):
        for key, value in metadata.items():
            if value:
                image[key] = value
            else:
                image.pop(key, None)
    return document, notes


def convert_to_label_files(
    path: Path, label_format: str, directory: Path
) -> tuple[list[Layout], list[str]]:
    """Write one file of `label_format` per result, named after its image. Return them with notes.

    A skipped or sizeless sample has no file, since an empty one would state that it has no objects.
    """
    layouts_by_name: dict[str, Layout] = {}
    used_names, notes = set[str](), list[str]()
    for _, result, layout in _read_layouts(path, notes):
        prefix = f"sample '{result.display_name}'"
        if result.status == "skipped" or not layout.width or not layout.height:
            reason = "it is skipped" if result.status == "skipped" else "its image size is missing"
            notes.append(f"{prefix}: not written, since {reason}")
            continue
        stem = _get_file_stem(result.image_name)
        candidates = (f"{stem}~{number}" if number > 1 else stem for number in count(1))
        name = next(name for name in candidates if name.casefold() not in used_names)
        if name != stem:
            notes.append(f"{prefix}: written as {name}, since another result has its image name")
        used_names.add(name.casefold())
        layouts_by_name[name] = layout
    layouts = list(layouts_by_name.values())
    writer = LABEL_WRITERS[label_format](directory, list_labels(layouts))
    for name, layout in layouts_by_name.items():
        writer.write_sample(name, Sample(layout))
    return layouts, notes


def read_annotated_layouts(
    path: Path, root: Path, categories: Sequence[str], image_size: int
) -> tuple[list[Layout], list[str]]:
    """Return the layouts in `path`, resized to `image_size`, and notes on what was changed.

    A result for a hand-off of the workspace at `root` is read as `annotate import` reads it.
    """
    store, layouts, notes = HandoffStore(root), [], list[str]()
    id_counts: Counter[str] = Counter()
    for file, result in read_results(path, notes, skip_invalid=True):
        canvas, sample_notes = result.canvas, result.canvas.notes
        if result.status == "skipped" or (result.status == "untouched" and not canvas.width):
            sample_notes.append(f"not generated, since it is {result.status}")
        else:
            with add_source_to_errors(file, result):
                if store.has_handoff(result):
                    revision = match_handoff(store, result).revision
                    layout = revision.layout
                else:
                    size = canvas.width or image_size, canvas.height or image_size
                    empty_layout = Layout(
                        _get_sample_id(result), normalize_text(result.caption), *size
                    )
                    revision = Revision(empty_layout, canvas, categories)
                    layout = _remove_misplaced_masks(revision.layout, sample_notes)
            id_counts[layout.id] += 1
            unique_id = layout.id + (f"~{id_counts[layout.id]}" if id_counts[layout.id] > 1 else "")
            layouts.append(resize_layout(replace(layout, id=unique_id), image_size))
            sample_notes += revision.notes + ([] if layout.caption else ["it has no caption"])
        notes += [f"sample '{result.display_name}': {note}" for note in sample_notes]
    if not layouts:
        raise InputError(f"{path} contains only skipped or untouched tasks.")
    return layouts, notes


def write_coco_dataset(
    layouts: Sequence[Layout], categories: Sequence[str], output_directory: Path
) -> dict[str, int]:
    """Write `train` and `val` splits that share no caption, and return their layout counts."""
    captions = sorted({layout.caption for layout in layouts if layout.things}, key=derive_seed)
    if len(captions) <= MIN_VALIDATION_CAPTIONS:
        raise InputError(
            f"A dataset needs corrections of {MIN_VALIDATION_CAPTIONS + 1} different prompts, "
            f"and there are {len(captions)}."
        )
    validation_count = max(MIN_VALIDATION_CAPTIONS, round(VALIDATION_FRACTION * len(captions)))
    validation_captions = set(captions[:validation_count])
    splits = {
        "train": [layout for layout in layouts if layout.caption not in validation_captions],
        "val": [layout for layout in layouts if layout.caption in validation_captions],
    }
    directory = output_directory / "annotations"
    directory.mkdir(parents=True, exist_ok=True)
    for split, split_layouts in splits.items():
        document = build_coco_document(split_layouts, categories)
        (directory / f"instances_{split}.json").write_bytes(msgspec.json.encode(document))
        document["annotations"] = [
            {"id": image["id"], "image_id": image["id"], "caption": image["caption"]}
            for image in document["images"]
        ]
        (directory / f"captions_{split}.json").write_bytes(msgspec.json.encode(document))
    return {split: len(split_layouts) for split, split_layouts in splits.items()}


def _read_layouts(
    path: Path, notes: list[str]
) -> Iterator[tuple[AnnotationFile, AnnotationResult, Layout]]:
    for file, result in read_results(path, notes, skip_invalid=True):
        size, groups = result.canvas.size, group_shapes(result.canvas, bool(result.sample_id))
        instances = tuple(group.to_layout_object(*size) for group in groups)
        notes += [f"sample '{result.display_name}': {note}" for note in result.canvas.notes]
        caption = normalize_text(result.caption)
        yield file, result, Layout(_get_sample_id(result), caption, *size, instances)


def _get_file_stem(path_or_url: str) -> str:
    """Return the stem of the image's file, without the characters that a file system forbids."""
    if "://" in path_or_url or path_or_url.startswith("/data/"):  # The latter is Label Studio's.
        parts = re.split("[?&#]", path_or_url)
        path_or_url = unquote(next((part for part in parts if is_image_file(Path(part))), parts[0]))
    stem = re.sub(r'[\x00-\x1f<>:"|?*]', "_", PureWindowsPath(path_or_url).stem).lstrip(".")
    return stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore") or "image"


def _get_sample_id(result: AnnotationResult) -> str:
    stem, batch_id = parse_image_name(result.image_name)
    return result.sample_id or (stem if batch_id else PureWindowsPath(result.image_name).stem)


def _remove_misplaced_masks(layout: Layout, notes: list[str]) -> Layout:
    def remove_if_misplaced(instance: LayoutObject) -> LayoutObject:
        if instance.mask_rle:
            mask_bounds = compute_mask_bounds(instance.mask_rle, layout.width, layout.height)
            _, _, width, height = compute_enclosing_box(instance.xywh, mask_bounds)
            overflow = max(width - instance.xywh[2], height - instance.xywh[3])
            if overflow > MAX_MASK_OVERFLOW + 2 / layout.width:
                notes.append(f"the mask '{instance.label}' exceeds its box, so it is regenerated")
                return replace(instance, mask_rle=None)
        return instance

    return replace(layout, things=tuple(map(remove_if_misplaced, layout.things)))


def resize_layout(layout: Layout, image_size: int) -> Layout:
    size, new_size = (layout.width, layout.height), (image_size, image_size)
    instances = tuple(
        replace(instance, mask_rle=resize_mask(instance.mask_rle, size, new_size))
        if instance.mask_rle
        else instance
        for instance in layout.things
    )
    return replace(layout, width=image_size, height=image_size, things=instances)

"""Read a directory of images, with annotations in metadata files or captions in sidecar files.

The format `folder` has only captions. `imagefolder`, as Hugging Face calls it, adds `objects`.
"""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets import hub_rows
from scenewright.data.datasets.class_names import ClassNames
from scenewright.data.datasets.files import FileIndex, get_suffix, normalize_path
from scenewright.data.datasets.hub_rows import CAPTION_COLUMNS, FILE_COLUMNS, Row
from scenewright.data.datasets.index import (
    DatasetIndex,
    ImageRecord,
    SplitIndex,
    describe_first_problem,
)
from scenewright.data.datasets.parquet import iterate_rows
from scenewright.data.datasets.splits import build_index, find_split_directory
from scenewright.data.scene import Problem
from scenewright.storage.images import is_image_file
from scenewright.storage.tables import read_rows
from scenewright.storage.text_files import normalize_lines, read_text

METADATA_FILES = ("metadata.jsonl", "metadata.csv", "metadata.tsv", "metadata.parquet")


def read_index(source: Path, config: DatasetConfig, scratch_directory: Path | None) -> DatasetIndex:
    files = FileIndex(source)
    problems: list[Problem] = []
    class_names = hub_rows.find_class_names(files) if config.has_layouts else None
    records = _read_metadata(files, class_names, problems)
    records_by_split = defaultdict(list)
    for record in _add_image_files(files, records, config.has_layouts, problems):
        split_name = find_split_directory(record.name, (config.train, config.val))
        records_by_split[split_name].append(record)
    if not records_by_split:
        raise InputError(
            f"{source} has no image with a caption or a box.{describe_first_problem(problems)} "
            "Give each image a .txt file of its name, list the images in metadata.jsonl or "
            "metadata.csv, or add annotations in COCO's, YOLO's or Pascal VOC's format."
        )
    used_names = set()

    def read_splits(split_names: list[str]) -> SplitIndex:
        used_names.update(split_names)
        split_records = [record for name in split_names for record in records_by_split[name]]
        return SplitIndex(split_records, list((class_names or {}).values()))

    index = build_index(records_by_split, config, read_splits, lambda record: record.name)
    unused_records = [] if "" in used_names else records_by_split[""]
    problems += [Problem("photo outside the splits", record.name) for record in unused_records]
    index.train.problems[:0] = problems
    index.crops_images = not config.has_layouts
    if config.has_layouts:
        hub_rows.convert_boxes(index)
    return index


def list_metadata_files(files: FileIndex) -> list[str]:
    return [name for name in files.paths if posixpath.basename(name).lower() in METADATA_FILES]


def has_objects(files: FileIndex) -> bool:
    rows = (row for name in list_metadata_files(files) for _, row in _read_rows(files, name))
    return any(map(hub_rows.has_object_columns, rows))


def _read_metadata(
    files: FileIndex, class_names: ClassNames | None, problems: list[Problem]
) -> dict[str, ImageRecord]:
    """Return a record for each image that a metadata file names. None skips the objects."""
    records: dict[str, ImageRecord] = {}
    for metadata_name in list_metadata_files(files):
        for location, row in _read_rows(files, metadata_name):
            if not isinstance(file_name := hub_rows.get_value(row, FILE_COLUMNS), str):
                problems.append(Problem("line without a file_name and a text", location))
                continue
            name = normalize_path(posixpath.join(posixpath.dirname(metadata_name), file_name))
            record = records.setdefault(name, ImageRecord(name, name))
            record.captions += hub_rows.parse_captions(hub_rows.get_value(row, CAPTION_COLUMNS))
            if class_names is not None and name in files.paths:
                record.size = hub_rows.find_image_size(row, files.paths[name])
                hub_rows.add_objects(record, row, class_names, problems)
    problems += [Problem("missing photo", name) for name in records if name not in files.paths]
    return records


def _read_rows(files: FileIndex, name: str) -> Iterator[tuple[str, Row]]:
    """Yield each row with its location. An invalid line of JSON is an empty row."""
    path = files.paths[name]
    if get_suffix(name) == ".parquet":
        yield from ((f"{name}, row {n}", row) for n, row in enumerate(iterate_rows(path), 1))
    elif get_suffix(name) == ".jsonl":
        for number, line in enumerate(read_text(path).split("\n"), 1):
            row = {}
            with suppress(ValueError, AttributeError, RecursionError):
                row = {key.lower(): value for key, value in json.loads(line).items()}
            if line.strip():
                yield f"{name}, line {number}", row
    else:
        for table_row in read_rows(path, FILE_COLUMNS):
            row = table_row.cells | {CAPTION_COLUMNS[0]: table_row.get_cell(CAPTION_COLUMNS)}
            yield name + table_row.location.removeprefix(str(path)), row


def _add_image_files(
    files: FileIndex, records: dict[str, ImageRecord], has_layouts: bool, problems: list[Problem]
) -> Iterator[ImageRecord]:
    """Yield the annotated images. One without a caption gets the lines of its sidecar .txt file."""
    sidecars = {name[:-4]: files.paths[name] for name in files.list_names(".txt")}
    for name, path in files.paths.items():
        if name not in records and not is_image_file(path):
            continue
        record = records.get(name) or ImageRecord(name, name)
        sidecar = sidecars.get(name) or sidecars.get(posixpath.splitext(name)[0])
        if not record.captions and sidecar:
            try:
                record.captions = normalize_lines(read_text(sidecar).split("\n"))
            except InputError:
                problems.append(Problem("caption that isn't UTF-8 text", name))
                continue
        record.path, record.captions = path, list(dict.fromkeys(record.captions))
        if name in records if has_layouts else record.captions:
            yield record
        else:
            problems.append(Problem("image without a caption", name))

"""Read Hugging Face datasets in Parquet files, whose rows embed their images."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from scenewright.core.errors import InputError
from scenewright.core.seeds import derive_seed
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets import hub_rows
from scenewright.data.datasets.files import FileIndex, report_missing_images
from scenewright.data.datasets.index import DatasetIndex, ImageRecord, SplitIndex
from scenewright.data.datasets.splits import build_index, find_split_directory, get_split_role

SHARD_SUFFIX = re.compile(r"([-_.]\d+(-of-\d+.*)?)?\.parquet$", re.IGNORECASE)
ROW_BATCH_SIZE = 64
BUFFER_BYTES = 2**20


def read_index(source: Path, config: DatasetConfig, scratch_directory: Path | None) -> DatasetIndex:
    """Images are extracted to `scratch_directory`. Without one, no record's `path` is readable."""
    files = FileIndex(source)
    names = [config.annotations] if config.annotations else files.list_names(".parquet")
    if not names:
        raise InputError(f"{source} has no Parquet file. Check dataset.path and dataset.name.")
    names_by_split = defaultdict(list)
    for name in names:
        names_by_split[_get_split_name(name, config)].append(name)
    if scratch_directory:
        scratch_directory.mkdir(parents=True, exist_ok=True)

    def read_splits(split_names: list[str]) -> SplitIndex:
        split, records = SplitIndex(), dict[str, ImageRecord]()
        for name in (name for split_name in split_names for name in names_by_split[split_name]):
            class_names = hub_rows.find_class_names(files, _read_features(source / name))
            split.categories += class_names.values()
            for number, row in enumerate(iterate_rows(source / name), 1):
                record = _read_image(files, row, f"{name}, row {number}", scratch_directory)
                hub_rows.add_objects(record, row, class_names, split.problems)
                # Some datasets repeat an image and its objects in one row for each caption.
                record.id += f"#{derive_seed(record.objects):x}" if record.objects else ""
                records.setdefault(record.id, record)
                captions = hub_rows.get_value(row, hub_rows.CAPTION_COLUMNS)
                records[record.id].captions += hub_rows.parse_captions(captions)
        split.records = list(records.values())
        files.search_images(split.records, split_names[0])
        report_missing_images(split, source)
        return split

    index = build_index(names_by_split, config, read_splits, _get_image_id)
    if index.train.has_objects:
        hub_rows.convert_boxes(index)
    index.crops_images = not index.train.has_objects
    return index


def iterate_rows(path: Path) -> Iterator[hub_rows.Row]:
    """Yield the rows by lowercase column name, holding one batch in memory."""
    with _open_file(path) as file:
        for batch in file.iter_batches(ROW_BATCH_SIZE, use_threads=False):
            for row in batch.to_pylist():
                yield {key.lower(): value for key, value in row.items()}


@contextmanager
def _open_file(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} isn't a readable Parquet file ({' '.join(str(error).split())}). "
            "Download it again; a git clone needs `git lfs pull`."
        ) from error


def _read_features(path: Path) -> Any:
    """Return the column types that the `datasets` library stores in the file, or None."""
    with _open_file(path) as file, suppress(ValueError):
        return json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", b"null"))
    return None


def _get_split_name(name: str, config: DatasetConfig) -> str:
    """`data/train-00000-of-00002.parquet` and `train/0000.parquet` both give `train`."""
    stem, custom_names = SHARD_SUFFIX.sub("", Path(name).name), (config.train, config.val)
    if get_split_role(stem) or stem in custom_names:
        return stem
    return find_split_directory(name, custom_names)


def _get_image_id(record: ImageRecord) -> str:
    return record.id.partition("#")[0]


def _read_image(
    files: FileIndex, row: hub_rows.Row, location: str, scratch_directory: Path | None
) -> ImageRecord:
    """An embedded image's id is its digest: its `path` is optional, and rows get reordered."""
    cells = (row.get("image"), *row.values())
    image = next((c for c in cells if isinstance(c, Mapping) and "bytes" in c), None) or {
        "bytes": next((cell for cell in cells if isinstance(cell, bytes)), None),
        "path": hub_rows.get_value(row, hub_rows.FILE_COLUMNS),
    }
    name = image["path"] if isinstance(image.get("path"), str) else ""
    if not isinstance(content := image["bytes"], bytes):
        path = files.find_image(name, ["", "images"])
        size = hub_rows.find_image_size(row, path) if path else None
        return ImageRecord(name or location, name or location, path, size)
    path = (scratch_directory or files.root) / f"{derive_seed(location):x}"
    if scratch_directory:
        path.write_bytes(content)
    image_id = sha256(name.encode() + content).hexdigest()[:20]
    size = hub_rows.find_image_size(row, BytesIO(content))
    return ImageRecord(image_id, name or location, path, size)

"""Layouts as a Parquet table, and the digest that links generated images to that table."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow as pa

from scenewright.storage.files import compute_file_digest
from scenewright.storage.records import read_table, write_table
from scenewright.structures.layout import Layout

DIGEST_FILE = "layouts.sha256"
OBJECT_TYPE = pa.struct(
    {
        "label": pa.string(),
        "xywh": pa.list_(pa.float64()),
        "mask_rle": pa.string(),
        "words": pa.string(),
        "proxy_categories": pa.list_(pa.string()),
    }
)
LAYOUT_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "caption": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "things": pa.list_(OBJECT_TYPE),
        "unmet": pa.list_(pa.string()),
    }
)


def write_layouts(path: Path, layouts: Iterable[Layout]) -> None:
    write_table(path, pa.Table.from_pylist(msgspec.to_builtins(list(layouts)), LAYOUT_SCHEMA))


def read_layouts(path: Path) -> list[Layout]:
    return msgspec.convert(read_table(path).to_pylist(), list[Layout])


def record_source_layouts(image_directory: Path, layouts_path: Path) -> None:
    """Record that the images in `image_directory` were generated from `layouts_path`."""
    (image_directory / DIGEST_FILE).write_text(compute_file_digest(layouts_path))


def is_generated_from(image_directory: Path, layouts_path: Path) -> bool:
    """Whether the images match `layouts_path`. An interrupted run can leave outdated images."""
    digest_path = image_directory / DIGEST_FILE
    return digest_path.exists() and digest_path.read_text() == compute_file_digest(layouts_path)

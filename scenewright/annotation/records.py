"""The write-once JSON files in `data/sent` and `data/corrections`, which are tracked by git."""

from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from scenewright.core.errors import InputError
from scenewright.storage.files import write_atomically
from scenewright.storage.records import FORMAT_VERSION, check_format

Record = TypeVar("Record")


class RecordHeader(Struct):
    format: int


def write_record(path: Path, record: Struct) -> None:
    content = msgspec.json.encode({"format": FORMAT_VERSION, **msgspec.to_builtins(record)})
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, msgspec.json.format(content, indent=1) + b"\n")


def read_record(path: Path, record_type: type[Record]) -> Record:
    try:
        content = path.read_text("utf-8-sig")
        check_format(path, msgspec.json.decode(content, type=RecordHeader).format)
        return msgspec.json.decode(content, type=record_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(
            f"{path} is corrupt, or was not written by `scenewright annotate` ({error}). "
            "Restore it from git, or move it out of that directory and import it."
        ) from error


def list_record_paths(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("*.json") if not path.name.startswith("."))

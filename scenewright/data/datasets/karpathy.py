"""Read the caption files of Karpathy and Fei-Fei (2015): dataset_coco.json and its Flickr kin."""

import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets.coco import has_json_keys
from scenewright.data.datasets.files import FileIndex, report_missing_images
from scenewright.data.datasets.index import DatasetIndex, ImageRecord, SplitIndex
from scenewright.data.datasets.splits import build_index
from scenewright.data.scene import Problem
from scenewright.storage.text_files import normalize_lines, read_text


class Sentence(Struct):
    raw: Any = None


class ImageEntry(Struct):
    filename: str
    sentences: list[Sentence]
    filepath: str = ""
    split: str = ""


class Document(Struct):
    images: list[Raw]


def read_index(source: Path, config: DatasetConfig, scratch_directory: Path | None) -> DatasetIndex:
    files = FileIndex(source)
    names = [config.annotations] if config.annotations else list_annotation_files(files)
    if len(names) != 1:
        raise InputError(
            f"{source} has {len(names)} of Karpathy's caption files. Name one with --data FILE "
            "or dataset.annotations."
        )
    records_by_split, problems = _read_records(source / names[0])

    def read_splits(split_names: list[str]) -> SplitIndex:
        split = SplitIndex([record for name in split_names for record in records_by_split[name]])
        for record in split.records:
            record.path = files.find_image(record.name, ["", "images"])
        files.search_images(split.records, "")  # These splits cut across COCO's directories.
        report_missing_images(split, source)
        return split

    index = build_index(records_by_split, config, read_splits)
    index.train.problems += problems
    return index


def list_annotation_files(files: FileIndex) -> list[str]:
    names = files.list_names(".json")
    return [name for name in names if is_annotation_file(files.paths[name])]


def is_annotation_file(path: Path) -> bool:
    return has_json_keys(path, "images", "sentences")


def _read_records(path: Path) -> tuple[dict[str, list[ImageRecord]], list[Problem]]:
    """As in the papers that use these splits, `restval` is part of `train`."""
    try:
        entries = msgspec.json.decode(read_text(path), type=Document).images
    except msgspec.DecodeError as error:
        raise InputError(f"{path} isn't a valid caption file: {error}.") from error
    records_by_split, problems = defaultdict(list), []
    for number, content in enumerate(entries, 1):
        try:
            entry = msgspec.json.decode(content, type=ImageEntry)
        except msgspec.DecodeError as error:
            problems.append(Problem("invalid image", f"image {number}: {error}"))
            continue
        name = posixpath.join(entry.filepath, entry.filename)
        captions = normalize_lines(s.raw for s in entry.sentences if isinstance(s.raw, str))
        problems += [Problem("empty caption", name)] * (len(entry.sentences) - len(captions))
        split_name = entry.split.strip().lower().replace("restval", "train")
        records_by_split[split_name].append(ImageRecord(name, name, captions=captions))
    if not records_by_split:
        raise InputError(f"{path} has no image with a filename and sentences.")
    return records_by_split, problems

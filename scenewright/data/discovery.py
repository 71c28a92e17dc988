"""Detect the format of a user's data. No stage imports this, since it imports all readers."""

from pathlib import Path
from typing import NamedTuple

from scenewright.core.errors import InputError
from scenewright.data.datasets import coco, cub, folder, karpathy, voc, yolo
from scenewright.data.datasets.files import FileIndex
from scenewright.data.sources import translate_read_errors, validate_data_directory


class DataLocation(NamedTuple):
    """The params `dataset.name`, `dataset.path` and `dataset.annotations`."""

    format_name: str
    directory: Path
    annotation_file: Path | None = None


def detect_format(path: Path) -> DataLocation:
    """`path` is a data directory, or the annotation file in one."""
    with translate_read_errors(path):
        if path.is_file():
            return _detect_file_format(path)
        validate_data_directory(path)
        format_name = _detect_directory_format(path)
        if format_name == "yolo" and (config_path := yolo.find_config_file(FileIndex(path))):
            directory = yolo.find_data_directory(config_path)
            if not directory.is_relative_to(path):
                return DataLocation("yolo", directory, config_path)
        return DataLocation(format_name, path)


def _detect_file_format(path: Path) -> DataLocation:
    suffix = path.suffix.lower()
    if path.name.lower() in (*folder.METADATA_FILES, "layer1.json"):
        return detect_format(path.parent)
    if suffix in (".yaml", ".yml"):
        return DataLocation("yolo", yolo.find_data_directory(path), path)
    if suffix == ".parquet":
        return DataLocation("parquet", path.parent, path)
    if suffix == ".json":
        directory = path.parents[path.parent.name.lower() == "annotations"]
        format_name = "karpathy" if karpathy.is_annotation_file(path) else "coco"
        return DataLocation(format_name, directory, path)
    raise InputError(
        f"{path} is neither a directory nor a .json, .yaml or .parquet file. Extract an archive "
        "first, and give --data the dataset's directory."
    )


def _detect_directory_format(directory: Path) -> str:
    """A directory of no other format is `folder`, whose reader says what it lacks."""
    if cub.is_cub_directory(directory):
        return "cub"
    if (directory / "layer1.json").exists():
        return "recipe1m"
    if any(directory.glob("annotations/instances_train*.json")):
        return "coco"
    files = FileIndex(directory)
    if yolo.find_config_file(files):
        return "yolo"
    if folder.list_metadata_files(files) and not coco.list_annotation_files(files):
        return "imagefolder" if folder.has_objects(files) else "folder"
    predicates = {
        "coco": coco.list_annotation_files,
        "karpathy": karpathy.list_annotation_files,
        "voc": voc.has_annotation_files,
        "yolo": yolo.has_label_files,
    }
    for format_name, has_annotations in predicates.items():
        if has_annotations(files):
            return format_name
    has_sidecars = files.image_names and files.list_names(".txt")
    return "parquet" if files.list_names(".parquet") and not has_sidecars else "folder"

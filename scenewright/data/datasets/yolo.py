"""Read YOLO's boxes and polygons, as Ultralytics, Darknet and the annotation tools lay them out."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from scenewright.core.config import read_yaml
from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets import geometry
from scenewright.data.datasets.class_names import (
    ClassNames,
    get_class_name,
    is_class_file,
    parse_class_names,
    read_class_file,
)
from scenewright.data.datasets.files import FileIndex, get_stem_key, normalize_path
from scenewright.data.datasets.index import AnnotatedObject, DatasetIndex, ImageRecord, SplitIndex
from scenewright.data.datasets.splits import build_index, find_split_directory, get_split_role
from scenewright.data.scene import Problem
from scenewright.storage.text_files import read_text

BOX_CONVENTION = geometry.BoxConvention("center x, center y, width, height", is_normalized=True)
LAST_IMAGES_DIRECTORY = re.compile(r"(.*/|^)(?:images|jpegimages)(/.*)")
LABEL_LINE = re.compile(r"\s*\d+(\.0*)?([\s,;]+[-+\d.,e]+){4}")
SAMPLED_FILE_COUNT = 20


def read_index(source: Path, config: DatasetConfig, scratch_directory: Path | None) -> DatasetIndex:
    files = FileIndex(source)
    config_path = source / config.annotations if config.annotations else find_config_file(files)
    settings = read_yaml(config_path) if config_path else {}
    class_names = parse_class_names(settings.get("names")) or read_class_file(files)
    label_names = {name[:-4].casefold(): name for name in files.list_names(".txt")}
    problems: list[Problem] = []
    images_by_split = _list_images(files, config_path, settings, config, problems)
    if not images_by_split:
        raise InputError(f"{source} has none of the images. Put them in images/, beside labels/.")

    def read_splits(split_names: list[str]) -> SplitIndex:
        split = SplitIndex(categories=[name for _, name in sorted(class_names.items())])
        image_names = [name for split_name in split_names for name in images_by_split[split_name]]
        unlabeled_count = 0
        for name in dict.fromkeys(image_names):
            record = ImageRecord(name, name, files.paths[name], is_normalized=True)
            label_name = next(filter(None, map(label_names.get, _list_label_keys(name))), None)
            try:
                content = read_text(files.paths[label_name]) if label_name else ""
            except InputError:
                split.problems.append(Problem("label file that isn't UTF-8 text", str(label_name)))
                continue
            for number, line in enumerate(content.split("\n"), 1):
                try:
                    if line.strip():
                        record.objects.append(
                            _parse_line(line, class_names, "kpt_shape" in settings)
                        )
                except ValueError as error:
                    split.problems.append(Problem(str(error), f"{label_name}, line {number}"))
            split.records.append(record)
            unlabeled_count += not label_name
        if unlabeled_count:
            split.notes.append(
                f"{unlabeled_count:,} images have no label file, so they are read as backgrounds."
            )
        return split

    index = build_index(images_by_split, config, read_splits)
    index.train.problems += [*problems, *_find_orphaned_labels(files, label_names)]
    if not class_names:
        index.train.notes.append(
            "The classes have no names. List them in data.yaml or classes.txt."
        )
    return index


def find_config_file(files: FileIndex) -> Path | None:
    """Return the outermost YAML file with `names`. Among several, that is data.yaml."""
    names = [
        name
        for name in files.list_names(".yaml", ".yml")
        if re.search(rb"\bnames\W{0,2}:", files.paths[name].read_bytes())
    ]
    depth = min((name.count("/") for name in names), default=0)
    names = [name for name in names if name.count("/") == depth]
    names = [name for name in names if Path(name).stem == "data"] or names
    if len(names) > 1:
        raise InputError(f"{files.root} has {' and '.join(names)}. Name one with --data FILE.")
    return files.paths[names[0]] if names else None


def has_label_files(files: FileIndex) -> bool:
    """Whether most of the first non-empty .txt files start with a class index and a box."""
    paths = (files.paths[name] for name in files.list_names(".txt") if not is_class_file(name))
    texts = (path.read_text("utf-8-sig", "replace") for path in paths if path.is_file())
    sample = list(islice(filter(str.strip, texts), SAMPLED_FILE_COUNT))
    return sum(bool(LABEL_LINE.match(text)) for text in sample) > len(sample) / 2


def find_data_directory(config_path: Path) -> Path:
    """Return the directory of `config_path`, or that of its splits if they lie elsewhere."""
    locations = _locate_splits(config_path, read_yaml(config_path), [])
    paths = [path for split_paths in locations.values() for path in split_paths]
    if all(path.is_relative_to(config_path.parent) for path in paths):
        return config_path.parent
    roots = (re.sub(r"(.*)/images(/.*)?$", r"\1", path.as_posix()) for path in paths)
    directory = Path(os.path.commonpath(list(roots)))
    return directory if directory.is_dir() else directory.parent


def _locate_splits(
    config_path: Path, settings: Mapping[str, Any], problems: list[Problem]
) -> dict[str, list[Path]]:
    """Return the directories and list files of each split that `settings` names.

    A path may be that of another machine, or start with Roboflow's spurious `../`. So its endings
    are tried too, below the directory of `config_path`.
    """
    directory = config_path.parent
    base = Path(normalize_path(str(settings.get("path") or "."))).expanduser()
    locations = defaultdict(list)
    for key, value in settings.items():
        entries = value if isinstance(value, list) else [value]
        for entry in filter(None, entries) if get_split_role(str(key)) else ():
            path = Path(normalize_path(str(entry)))
            parts = [part for part in (base / path).parts if part not in ("..", "/")]
            endings = [directory.joinpath(*parts[start:]) for start in range(len(parts))]
            candidates = [directory / base / path, *endings]
            if path.parts[:1] == ("..",):
                candidates.insert(0, directory.joinpath(*path.parts[1:]))
            if location := next(filter(os.path.exists, candidates), None):
                locations[str(key)].append(Path(os.path.normpath(location)))
            elif get_split_role(str(key)) != "test":
                problems.append(Problem("missing directory", f"{config_path.name}: {entry}"))
    return locations


def _list_images(
    files: FileIndex,
    config_path: Path | None,
    settings: Mapping[str, Any],
    config: DatasetConfig,
    problems: list[Problem],
) -> dict[str, list[str]]:
    """Return the image names by split: as `settings` or Darknet's lists say, or by directory."""
    locations = _locate_splits(config_path, settings, problems) if config_path else {}
    list_names = [name for name in files.list_names(".txt") if "/" not in name]
    locations = locations or {
        name[:-4]: [files.paths[name]]
        for name in list_names
        if find_split_directory(f"{name[:-4]}/") and not files.find_image(name[:-4], [""])
    }
    names_by_path = {files.paths[name]: name for name in files.image_names}
    images_by_split: defaultdict[str, list[str]] = defaultdict(list)
    for split_name, paths in locations.items():
        for path in paths:
            relative_path = normalize_path(os.path.relpath(path, files.root))
            if path.is_dir():
                prefix = "" if relative_path == "." else f"{relative_path}/"
                images_by_split[split_name] += (
                    n for n in files.image_names if n.startswith(prefix)
                )
                continue
            directories = [posixpath.dirname(relative_path), ""]
            lines = filter(None, map(str.strip, read_text(path).split("\n")))
            records = [ImageRecord(n, n, files.find_image(n, directories)) for n in lines]
            files.search_images(records, "")
            for record in records:
                if record.path in names_by_path:
                    images_by_split[split_name].append(names_by_path[record.path])
                else:
                    problems.append(Problem("missing photo", record.name))
    for name in () if locations else files.image_names:
        images_by_split[find_split_directory(name, (config.train, config.val))].append(name)
    return {split_name: names for split_name, names in images_by_split.items() if names}


def _list_label_keys(image_name: str) -> list[str]:
    """A label file lies at the same path with `labels` for `images`, or beside its image."""
    key = get_stem_key(image_name)
    directory, stem = posixpath.split(key)
    return [
        LAST_IMAGES_DIRECTORY.sub(r"\1labels\2", key),
        key,
        posixpath.join(directory, "labels", stem),
        f"labels/{key}",
    ]


def _find_orphaned_labels(files: FileIndex, label_names: Mapping[str, str]) -> Iterator[Problem]:
    keys = {key for name in files.image_names for key in _list_label_keys(name)}
    for key, name in label_names.items():
        if key not in keys and "/labels/" in f"/{key}" and not is_class_file(name):
            yield Problem("label file without a photo", name)


def _parse_line(line: str, class_names: ClassNames, has_keypoints: bool) -> AnnotatedObject:
    """Parse a class index and a box or a polygon. Keypoints and a confidence are ignored.

    The message of the ValueError is the category of the problem.
    """
    fields = re.split(r"[\s;]+|,\s+", line.strip())
    fields = fields if len(fields) > 1 else fields[0].split(",")
    index, values = -1.0, []
    with suppress(ValueError):
        index, *values = (float(field.replace(",", ".")) for field in fields)
    if len(values) < 4 or not index.is_integer():
        raise ValueError("line that isn't a class index and coordinates")
    if (label := get_class_name(int(index), class_names)) is None:
        raise ValueError("unlisted category")
    is_box = has_keypoints or len(values) < 6
    values = values[: 4 if is_box else len(values) // 2 * 2]
    if not all(abs(value) <= geometry.MAX_NORMALIZED_COORDINATE for value in values):
        raise ValueError("line whose coordinates aren't fractions of the image")
    if is_box:
        x, y, w, h = values
        return AnnotatedObject(label, BOX_CONVENTION.to_xywh((x, y, w, h)))
    xywh = geometry.compute_segmentation_bounds([values])
    assert xywh
    return AnnotatedObject(label, xywh, segmentation=msgspec.json.encode([values]))

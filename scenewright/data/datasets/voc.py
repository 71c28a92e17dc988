"""Read Pascal VOC's boxes (Everingham et al. 2010): one XML file for each image."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets.files import FileIndex, get_stem_key, report_missing_images
from scenewright.data.datasets.geometry import BoxConvention, parse_box, parse_size
from scenewright.data.datasets.index import AnnotatedObject, DatasetIndex, ImageRecord, SplitIndex
from scenewright.data.datasets.splits import SPLIT_ROLES, build_index, find_split_directory
from scenewright.data.scene import Problem
from scenewright.storage.text_files import read_text
from scenewright.text.tokenization import normalize_text

BOX_CONVENTION = BoxConvention("x1, y1, x2, y2")
CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
SPLIT_LIST = re.compile(r"(.*?)imagesets/(?:main/)?([^/]+)\.txt")
ANNOTATIONS_DIRECTORY = re.compile(r"(.*/|^)annotations?/(.*)", re.IGNORECASE)
MAX_FILE_BYTES = 16 * 2**20


def read_index(source: Path, config: DatasetConfig, scratch_directory: Path | None) -> DatasetIndex:
    files = FileIndex(source)
    if not files.list_names(".xml"):
        raise InputError(f"{source} has no XML file. Check dataset.path and dataset.name.")
    problems: list[Problem] = []
    names_by_split = _group_by_split(files, config, problems)

    def read_splits(split_names: list[str]) -> SplitIndex:
        split = SplitIndex()
        names = (name for split_name in split_names for name in names_by_split[split_name])
        for name in dict.fromkeys(names):
            if record := _read_record(files, name, split.problems):
                split.records.append(record)
        files.search_images(split.records, split_names[0])
        report_missing_images(split, source)
        return split

    index = build_index(names_by_split, config, read_splits)
    index.train.problems += problems
    _convert_to_zero_based([*index.train.records, *index.val.records])
    return index


def has_annotation_files(files: FileIndex) -> bool:
    return any(b"<bndbox" in files.paths[name].read_bytes() for name in files.list_names(".xml"))


def _group_by_split(
    files: FileIndex, config: DatasetConfig, problems: list[Problem]
) -> dict[str, list[str]]:
    """Return the names of the XML files by split: as ImageSets lists them, or by directory."""
    custom_names = config.train.lower(), config.val.lower()
    xml_names = {name[:-4].casefold(): name for name in files.list_names(".xml")}
    names_by_split = defaultdict(list)
    for list_name in files.list_names(".txt"):
        match = SPLIT_LIST.fullmatch(list_name.casefold())
        if not (match and (match[2] in SPLIT_ROLES or match[2] in custom_names)):
            continue  # Such as cat_train.txt, which lists one class.
        for line in filter(None, map(str.strip, read_text(files.paths[list_name]).split("\n"))):
            if name := xml_names.get(f"{match[1]}annotations/{get_stem_key(line)}"):
                names_by_split[match[2]].append(name)
            else:
                problems.append(Problem("listed image without an XML file", f"{list_name}: {line}"))
    for name in () if names_by_split else xml_names.values():
        names_by_split[find_split_directory(name, custom_names)].append(name)
    return names_by_split


def _read_record(files: FileIndex, name: str, problems: list[Problem]) -> ImageRecord | None:
    path = files.paths[name]
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it exceeds {MAX_FILE_BYTES // 2**20} MiB")
        root: Element = ElementTree.fromstring(path.read_bytes().lstrip())
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        problems.append(Problem("invalid XML file", f"{name}: {error}"))
        return None
    if root.tag != "annotation":
        return None
    file_name = (root.findtext("filename") or "").strip()
    size = parse_size(root.findtext("size/width"), root.findtext("size/height"))
    record = ImageRecord(name[:-4], f"{name[:-4]}.jpg", size=size)
    record.path = _find_image(files, name, file_name)
    if record.path:
        record.name = record.path.name
    for element in root.iterfind("object"):
        label = normalize_text(element.findtext("name") or "")
        texts = [element.findtext(f"bndbox/{tag}", "") for tag in CORNER_TAGS]
        corners = parse_box([text.strip().replace(",", ".") for text in texts])
        if not label:
            problems.append(Problem("object without a name", name))
        elif not corners:
            problems.append(Problem("box that isn't four numbers", f"{name}: {label}"))
        else:
            record.objects.append(AnnotatedObject(label, BOX_CONVENTION.to_xywh(corners)))
    return record


def _find_image(files: FileIndex, name: str, file_name: str) -> Path | None:
    """The XML file's own name comes first, since `filename` is stale once the files are renamed."""
    directories = [posixpath.dirname(name)]
    if match := ANNOTATIONS_DIRECTORY.fullmatch(name):
        subdirectory = posixpath.dirname(match[2])
        directories += [f"{match[1]}{d}/{subdirectory}" for d in ("JPEGImages", "images", ".")]
    own_name = f"{posixpath.basename(name)[:-4]}.jpg"
    return files.find_image(own_name, directories) or files.find_image(file_name, directories)


def _convert_to_zero_based(records: list[ImageRecord]) -> None:
    """VOC numbers pixels from 1 and includes both corners, but most tools write offsets from 0.

    Boxes at the edge of an image show which: the smallest coordinate is then 1.
    """
    coordinates = (min(item.xywh[:2]) for record in records for item in record.objects)
    if min(coordinates, default=0) == 1:
        for record in records:
            record.objects = [
                item._replace(xywh=(x - 1, y - 1, w + 1, h + 1))
                for item in record.objects
                for x, y, w, h in [item.xywh]
            ]

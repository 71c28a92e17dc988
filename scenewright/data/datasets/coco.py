"""Read COCO (Lin et al. 2014) and LVIS in any arrangement. Images and captions are optional."""

import mmap
import posixpath
import re
from collections import defaultdict
from pathlib import Path

from platformdirs import user_cache_path

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets.coco_download import download_coco
from scenewright.data.datasets.coco_json import CocoDocument, parse_document
from scenewright.data.datasets.files import FileIndex, normalize_path, report_missing_images
from scenewright.data.datasets.geometry import BoxConvention
from scenewright.data.datasets.index import DatasetIndex, SplitIndex
from scenewright.data.datasets.splits import (
    build_index,
    find_split_directory,
    get_split_role,
    match_split,
    merge_splits,
)
from scenewright.data.scene import Problem
from scenewright.storage.text_files import normalize_lines, read_text

OFFICIAL_NAME = re.compile(r"annotations/(instances|captions)_[^/]+\.json")
KNOWN_STEM = re.compile(r"(instances|captions)(_.*)?|_annotations\.coco")


def read_index(source: Path, config: DatasetConfig, scratch_directory: Path | None) -> DatasetIndex:
    files = FileIndex(source)
    names_by_split = _group_by_split(files, config.annotations)

    def read_splits(split_names: list[str]) -> SplitIndex:
        names = [name for split_name in split_names for name in names_by_split[split_name]]
        return _read_files(files, names, with_images=True)

    return build_index(names_by_split, config, read_splits)


def read_layout_split(source: Path, split_name: str) -> SplitIndex:
    """Read the annotations of one split, without its images."""
    files = FileIndex(source)
    names_by_split = _group_by_split(files, None)
    match = match_split(names_by_split, split_name)
    if match is None and any(map(get_split_role, names_by_split)):
        raise InputError(f"{source} has no split named '{split_name}'.")
    splits = names_by_split.values() if match is None else [names_by_split[match]]
    return _read_files(files, [name for names in splits for name in names], with_images=False)


def download_dataset(config: DatasetConfig) -> Path:
    """Download the splits that `config` names to the user's cache, and return that directory."""
    directory = user_cache_path("scenewright") / "coco"
    download_coco(directory, (config.train, config.val))
    return directory


def list_annotation_files(files: FileIndex) -> list[str]:
    """Return the names of COCO's official files if there are any, or else of all COCO files."""
    names = files.list_names(".json")
    official_names = list(filter(OFFICIAL_NAME.fullmatch, names))
    if not all(map(_is_caption_file, official_names)):
        return official_names
    return [
        name
        for name in names
        if KNOWN_STEM.fullmatch(Path(name).stem)
        or has_json_keys(files.paths[name], "images", "annotations")
    ]


def has_json_keys(path: Path, *keys: str) -> bool:
    """Whether each of `keys` has an array as its value, at any depth. Nothing is parsed."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return all(re.search(rb'"%b"\s*:\s*\[' % key.encode(), data) for key in keys)
    except (OSError, ValueError):  # An empty file can't be mapped.
        return False


def _is_caption_file(name: str) -> bool:
    return "caption" in Path(name).stem.lower()


def _get_split_name(name: str) -> str:
    """`instances_val2017.json` and `val2017/_annotations.coco.json` both give `val2017`."""
    stem = Path(name).stem
    stripped_stem = re.sub(r"^(instances|captions?)_|_(instances|captions?)$", "", stem)
    if get_split_role(stripped_stem):
        return stripped_stem
    return find_split_directory(name) or (stripped_stem if stripped_stem != stem else "")


def _group_by_split(files: FileIndex, selected_name: str | None) -> dict[str, list[str]]:
    """With `selected_name`, only that file is read, and the captions of its split."""
    names = list_annotation_files(files)
    if selected_name:
        name = normalize_path(selected_name)
        if name not in files.paths:
            raise InputError(f"{files.root / name} doesn't exist. Correct dataset.annotations.")
        caption_names = filter(_is_caption_file, [] if _is_caption_file(name) else names)
        names = [name, *(n for n in caption_names if _get_split_name(n) == _get_split_name(name))]
    if not names:
        raise InputError(
            f"{files.root} has no JSON file with COCO's `images` and `annotations`. "
            "Check dataset.path and dataset.name."
        )
    names_by_split = defaultdict(list)
    for name in names:
        names_by_split[_get_split_name(name)].append(name)
    return names_by_split


def _read_files(files: FileIndex, names: list[str], with_images: bool) -> SplitIndex:
    """Merge the files `names` of one split. A caption file adds to the files in its directory."""
    caption_names = list(filter(_is_caption_file, names))
    instance_names = [name for name in names if name not in caption_names]
    splits = []
    for name in instance_names or caption_names:
        document = _read_document(files.paths[name])
        for caption_name in caption_names if instance_names else ():
            is_sibling = posixpath.dirname(caption_name) == posixpath.dirname(name)
            is_paired = is_sibling and _get_split_name(caption_name) == _get_split_name(name)
            if is_paired or len(instance_names) == 1:
                captions = _read_document(files.paths[caption_name])
                document.captions |= captions.captions
                document.problems += captions.problems
        split = _index_document(document, name)
        if len(instance_names or caption_names) > 1:  # Each file numbers its images.
            for record in split.records:
                record.id = f"{name}:{record.id}"
        if with_images:
            _find_images(files, split, name)
        splits.append(split)
    return merge_splits(splits)


def _read_document(path: Path) -> CocoDocument:
    content = read_text(path).encode()
    try:
        return parse_document(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} isn't valid COCO JSON: {error}.") from error


def _index_document(document: CocoDocument, name: str) -> SplitIndex:
    split = SplitIndex([], document.categories, document.problems)
    for image_id, image in document.images.items():
        own_captions = [image.entry.caption] if isinstance(image.entry.caption, str) else []
        image.record.captions = document.captions.get(image_id) or normalize_lines(own_captions)
        split.records.append(image.record)
        split.problems += image.problems
    for image_id in sorted(document.captions.keys() - document.images.keys()):
        split.problems.append(Problem("annotation of an unlisted image", f"image {image_id}"))
    if document.convention != BoxConvention():
        category = f"file whose boxes were read as {document.convention.describe()}"
        split.problems.append(Problem(category, name))
    if count := document.ignored_crowd_count:
        split.notes.append(
            f"{name} sets iscrowd on every mask, as CVAT does, so its {count:,} crowds are read "
            "as ordinary objects."
        )
    return split


def _find_images(files: FileIndex, split: SplitIndex, name: str) -> None:
    """Set the paths of the images of the file `name`, unless the data consists of layouts alone."""
    split_name, directory = _get_split_name(name), posixpath.dirname(name)
    parent = posixpath.dirname(directory)
    image_directories = [
        *([posixpath.join(parent, split_name), f"images/{split_name}"] if split_name else []),
        posixpath.join(directory, "images"),
        posixpath.join(parent, "images"),
    ]
    directories = [d for d in image_directories if (files.root / d).is_dir()]
    for record in split.records:
        record.path = files.find_image(record.name, [*directories, directory, parent, ""])
    files.search_images(split.records, split_name)
    # A few images that no annotation names, such as a README's, don't make an image dataset.
    has_unmatched_images = len(files.image_names) >= len(split.records) / 2
    if directories or has_unmatched_images or any(record.path for record in split.records):
        report_missing_images(split, files.root)

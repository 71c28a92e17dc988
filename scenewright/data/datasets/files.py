"""List a data directory once, and find the image files that annotations name."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from scenewright.core.errors import InputError
from scenewright.data.datasets.index import ImageRecord, SplitIndex
from scenewright.data.datasets.splits import find_split_directory, get_split_role
from scenewright.data.scene import Problem
from scenewright.storage.images import IMAGE_SUFFIX
from scenewright.storage.text_files import list_files


def normalize_path(path: str) -> str:
    """Return `path` with forward slashes, without `.` parts, and with composed accents."""
    return normalize("NFC", posixpath.normpath(path.strip().replace("\\", "/")))


def get_suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def get_stem_key(name: str) -> str:
    """Return the path `name` in lowercase, and without its suffix if that is an image's."""
    stem, suffix = posixpath.splitext(name.casefold())
    return stem if IMAGE_SUFFIX.fullmatch(suffix) else stem + suffix


class FileIndex:
    """The files below `root`. A name is a file's normalized path relative to `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        prefix_length = len(str(root / "_")) - 1
        self.paths = {normalize_path(str(path)[prefix_length:]): path for path in list_files(root)}

    def list_names(self, *suffixes: str) -> list[str]:
        return [name for name in self.paths if get_suffix(name) in suffixes]

    @cached_property
    def image_names(self) -> list[str]:
        return [name for name in self.paths if IMAGE_SUFFIX.fullmatch(get_suffix(name))]

    def find_image(self, name: str, directories: Sequence[str]) -> Path | None:
        """Return the image `name` in one of `directories`, at worst in another case or format."""
        candidates = [normalize_path(posixpath.join(d, normalize_path(name))) for d in directories]
        for candidate in candidates:
            if candidate in self.paths:
                return self.paths[candidate]
            # `os.path.isfile` is false, not an error, for a name that is too long.
            if candidate.startswith(("/", "../")) and os.path.isfile(self.root / candidate):  # noqa: PTH113
                return self.root / candidate
        matches = (self._images_by_stem.get(get_stem_key(c), ()) for c in candidates)
        return next((self.paths[names[0]] for names in matches if len(names) == 1), None)

    def search_images(self, records: Sequence[ImageRecord], split_name: str) -> None:
        """Give each of `records` without a path the one image whose path ends most like its name.

        Annotations often hold the paths of another machine. An image is no candidate if another
        record has it, or if it lies in the directory of another split.
        """
        claimed_paths = {record.path for record in records}
        roles = (None, get_split_role(split_name)) if get_split_role(split_name) else None
        for record in records:
            if record.path:
                continue
            endings = _list_endings(get_stem_key(normalize_path(record.name)))
            names: list[str] = next(filter(None, map(self._images_by_ending.get, endings)), [])
            paths = [
                self.paths[name]
                for name in names
                if not roles or get_split_role(find_split_directory(name)) in roles
            ]
            if len(paths) == 1 and paths[0] not in claimed_paths:
                record.path = paths[0]
                claimed_paths.add(record.path)

    @cached_property
    def _images_by_stem(self) -> dict[str, list[str]]:
        images = defaultdict(list)
        for name in self.image_names:
            images[get_stem_key(name)].append(name)
        return images

    @cached_property
    def _images_by_ending(self) -> dict[str, list[str]]:
        images = defaultdict(list)
        for name in self.image_names:
            for ending in _list_endings(get_stem_key(name)):
                images[ending].append(name)
        return images


def report_missing_images(split: SplitIndex, root: Path) -> None:
    """Add a problem for each record without an image file. Raise InputError if none has one."""
    missing_names = [record.name for record in split.records if record.path is None]
    if missing_names and len(missing_names) == len(split.records):
        raise InputError(
            f"None of the {len(missing_names):,} images that the annotations name is in {root}, "
            f"such as {missing_names[0]}. Put the images in that directory."
        )
    split.problems += [Problem("missing photo", name) for name in missing_names]


def _list_endings(name: str) -> Iterator[str]:
    """Yield `a/b/c`, `b/c` and `c`."""
    parts = name.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))

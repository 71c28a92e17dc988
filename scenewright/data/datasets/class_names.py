"""Read the names of the classes that a format refers to by index."""

import posixpath
from collections.abc import Mapping
from typing import Any

from scenewright.data.datasets.files import FileIndex, get_suffix
from scenewright.storage.text_files import read_text
from scenewright.text.tokenization import normalize_text

CLASS_FILES = ("classes.txt", "labels.txt", "_darknet.labels")
ClassNames = dict[int, str]


def parse_class_names(names: Any) -> ClassNames:
    """Convert a list of names, or a mapping from indices to names. Anything else has none."""
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, Mapping):
        return {}
    return {
        int(index): normalize_text(str(name))
        for index, name in names.items()
        if str(index).isdecimal() and isinstance(name, str | int) and str(name).strip()
    }


def is_class_file(name: str) -> bool:
    return posixpath.basename(name).lower() in CLASS_FILES or get_suffix(name) == ".names"


def read_class_file(files: FileIndex) -> ClassNames:
    """Read the outermost file with one name on each line, such as classes.txt or obj.names."""
    names = sorted(filter(is_class_file, files.paths), key=lambda name: name.count("/"))
    lines = read_text(files.paths[names[0]]).split("\n") if names else []
    return parse_class_names([line for line in lines if line.strip()])


def get_class_name(index: int, class_names: ClassNames) -> str | None:
    """Return None for an `index` that isn't listed, or a generic name if no class is."""
    return class_names.get(index) if class_names or index < 0 else f"class{index}"

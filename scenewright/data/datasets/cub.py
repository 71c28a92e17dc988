"""Read CUB-200-2011 (Wah et al. 2011) with the captions of Reed et al. (2016).

An image's name is `SPECIES/FILE_STEM`, as in AttnGAN's pickled lists.
"""

import math
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets.cropping import compute_square_crop, crop_and_resize, try_load_image
from scenewright.data.scene import ImageSource, Instance, Problem, Scene
from scenewright.data.summary import DatasetSummary
from scenewright.storage.text_files import normalize_lines, read_text
from scenewright.structures.boxes import clip_box
from scenewright.structures.layout import Box

LABEL = "bird"
CROP_SCALE = 1.5  # Crop size over the box's longer edge, as in StackGAN and its successors.
ARCHIVE_DIRECTORY = "CUB_200_2011"
CAPTION_DIRECTORIES = ("text", "text_c10", "cvpr2016_cub/text_c10")
OFFICIAL_SPLIT_FLAGS = {"official_train": "1", "official_test": "0"}  # In train_test_split.txt.


class CubDirectories(NamedTuple):
    """`archive` contains images/, images.txt and bounding_boxes.txt."""

    root: Path
    archive: Path
    captions: Path


class CubReader:
    """Yields a scene per name in `image_names`. An image without a box is cropped at its center."""

    def __init__(
        self, directories: CubDirectories, image_names: list[str], image_size: int
    ) -> None:
        self.directories, self.image_names, self.image_size = directories, image_names, image_size
        self.categories = [LABEL]
        self.problems: list[Problem] = []

    def __len__(self) -> int:
        return len(self.image_names)

    def __iter__(self) -> Iterator[Scene]:
        box_lines = _read_id_table(self.directories.archive / "bounding_boxes.txt")
        file_names = _read_id_table(self.directories.archive / "images.txt")
        entries = {
            _to_image_name(file_name): (file_name, box_lines.get(image_id, ""))
            for image_id, file_name in file_names.items()
        }
        visited_names: set[str] = set()
        for name in self.image_names:
            if name in visited_names:
                self.problems.append(Problem("photo listed twice", name))
            elif name not in entries:
                self.problems.append(Problem("photo that images.txt lacks", name))
            elif scene := self._read_scene(name, *entries[name]):
                yield scene
            visited_names.add(name)

    def _read_scene(self, name: str, file_name: str, box_line: str) -> Scene | None:
        if not (captions := self.read_captions(name)):
            return None
        path = self.directories.archive / "images" / file_name.replace("\\", "/")
        if (image := try_load_image(path, name, self.problems, exif_transpose=False)) is None:
            return None
        box = _parse_box(box_line, *image.size)
        crop_xywh = compute_square_crop(image, box or (0, 0, *image.size), CROP_SCALE)
        scene = Scene(
            name,
            captions,
            crop_and_resize(image, crop_xywh, self.image_size),
            class_name=_get_species(name),
            source=ImageSource(path, crop_xywh, exif_transposed=False),
        )
        if box is None:
            self.problems.append(Problem("missing or empty box", name))
        else:
            (x, y, w, h), (left, top, size, _) = box, crop_xywh
            xywh = clip_box(((x - left) / size, (y - top) / size, w / size, h / size))
            scene.instances.append(Instance(LABEL, xywh, False, None))
        return scene

    def read_captions(self, name: str) -> list[str]:
        """Return the captions of the image `name`, and record a problem if there are none."""
        path = self.directories.captions / f"{name}.txt"
        try:
            content = read_text(path) if path.is_file() else ""
        except InputError:
            self.problems.append(Problem("caption that isn't UTF-8 text", name))
            return []
        # Some of the published captions have replacement characters instead of spaces.
        captions = normalize_lines(content.replace("\N{REPLACEMENT CHARACTER}", " ").split("\n"))
        if not captions:
            self.problems.append(Problem("image without a caption", name))
        return captions


def open_splits(source: Path, config: DatasetConfig, scratch_directory: Path) -> list[CubReader]:
    directories = _find_directories(source)
    return [
        CubReader(directories, _list_split(directories, split, config.val), config.size)
        for split in (config.train, config.val)
    ]


def inspect_splits(source: Path, config: DatasetConfig) -> DatasetSummary:
    summary = DatasetSummary((LABEL,), config.size, config.mask_size, {}, {})
    for split, reader in zip(("train", "val"), open_splits(source, config, source), strict=True):
        counts = dict.fromkeys(("scenes", "photos", "objects"), len(reader))
        caption_count = sum(len(reader.read_captions(name)) for name in reader.image_names)
        summary.counts[split] = counts | {"captions": caption_count, "masks": 0}
    return summary


def is_cub_directory(root: Path) -> bool:
    """Return whether `root` contains any part of CUB, complete or not."""
    marker_paths = (ARCHIVE_DIRECTORY, "bounding_boxes.txt", "train/filenames.pickle")
    return any((root / path).exists() for path in marker_paths)


def _find_directories(root: Path) -> CubDirectories:
    archive = root / ARCHIVE_DIRECTORY
    if not (archive / "images.txt").is_file():
        if any((root.parent / name).is_dir() for name in CAPTION_DIRECTORIES):
            raise InputError(f"The captions lie outside {root}. Set dataset.path={root.parent}.")
        raise InputError(
            f"{root} has no {ARCHIVE_DIRECTORY}/images.txt. Extract CUB's archive there, "
            "or set dataset.name=folder for other captioned images."
        )
    for name in ("images", "bounding_boxes.txt"):
        if not (archive / name).exists():
            raise InputError(f"{archive / name} is missing. Extract CUB's archive again.")
    for name in CAPTION_DIRECTORIES:
        if any((root / name).glob("*/*.txt")):
            return CubDirectories(root, archive, root / name)
    raise InputError(f"{root} has no captions. Extract text/ or text_c10/ into it.")


def _read_id_table(path: Path) -> dict[str, str]:
    """Map the image id at the start of each line to the rest of that line."""
    rows = (line.split(maxsplit=1) for line in read_text(path).splitlines())
    return {row[0]: row[1].strip() for row in rows if len(row) == 2}


def _to_image_name(file_name: str) -> str:
    return file_name.replace("\\", "/").rpartition(".")[0]


def _get_species(image_name: str) -> str:
    return image_name.partition("/")[0]


def _parse_box(line: str, width: int, height: int) -> Box | None:
    """Return the box clipped to the image, in pixels, or None if it is malformed or empty."""
    try:
        x, y, w, h = map(float, line.split())
    except ValueError:
        return None
    x, y, w, h = clip_box((x / width, y / height, w / width, h / height))
    is_valid = math.isfinite(x + y) and w * h > 0
    return (x * width, y * height, w * width, h * height) if is_valid else None


def _list_split(directories: CubDirectories, split: str, val_split: str) -> list[str]:
    """Return the image names of `split`, which must share no species with `val_split`.

    The official split does share species, so it is read only if both arguments name its parts.
    """
    if {split, val_split} & OFFICIAL_SPLIT_FLAGS.keys():
        return _list_official_split(directories, split, val_split)
    names = _list_species_split(directories, split, val_split)
    if split != val_split:
        val_names = _list_species_split(directories, val_split, val_split)
        if shared := set(map(_get_species, names)) & set(map(_get_species, val_names)):
            raise InputError(
                f"CUB's splits '{split}' and '{val_split}' share {len(shared)} species, such as "
                f"{min(shared)}. Correct their lists in {directories.root}, or dataset.train and "
                "dataset.val."
            )
    return names


def _list_species_split(directories: CubDirectories, split: str, val_split: str) -> list[str]:
    """Read AttnGAN's pickled list if there is one, and otherwise Reed et al.'s species list."""
    if any(directories.root.glob("*/filenames.pickle")):
        return _read_pickled_names(directories.root / split / "filenames.pickle")
    list_directory = directories.captions.parent
    if not (list_directory / "testclasses.txt").is_file():
        raise InputError(
            f"{directories.root} has no split by species. Add train/ and test/filenames.pickle, "
            f"or put trainvalclasses.txt and testclasses.txt in {list_directory}. For CUB's "
            "official split, which tests on the training species, set "
            "dataset.train=official_train and dataset.val=official_test."
        )
    # As in the papers, training includes the "val" species unless they are used for validation.
    list_name = "trainval" if split == "train" and val_split != "val" else split
    species = set(read_text(list_directory / f"{list_name}classes.txt").split())
    names = map(_to_image_name, _read_id_table(directories.archive / "images.txt").values())
    return [name for name in names if _get_species(name) in species]


def _list_official_split(directories: CubDirectories, split: str, val_split: str) -> list[str]:
    if not {split, val_split} <= OFFICIAL_SPLIT_FLAGS.keys():
        raise InputError(
            "CUB's official split overlaps every other split. Set both "
            "dataset.train=official_train and dataset.val=official_test, or neither."
        )
    file_names = _read_id_table(directories.archive / "images.txt")
    flags = _read_id_table(directories.archive / "train_test_split.txt")
    return [
        _to_image_name(file_name)
        for image_id, file_name in file_names.items()
        if flags.get(image_id) == OFFICIAL_SPLIT_FLAGS[split]
    ]


class _RestrictedUnpickler(pickle.Unpickler):
    """Rejects all globals, since a pickle executes code through the globals that it references."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it references {module}.{name}, which could run code")


def _read_pickled_names(path: Path) -> list[str]:
    if not path.is_file():
        splits = sorted(file.parent.name for file in path.parents[1].glob(f"*/{path.name}"))
        raise InputError(
            f"{path} is missing. Choose dataset.train and dataset.val from: {', '.join(splits)}."
        )
    try:
        with path.open("rb") as file:
            # AttnGAN's lists were pickled by Python 2.
            names = _RestrictedUnpickler(file, encoding="latin1").load()
    except Exception as error:  # A corrupt pickle can raise any exception type.
        raise InputError(f"{path} isn't a pickled list of names: {error}.") from error
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path} isn't a pickled list of names.")
    return [name.strip().replace("\\", "/").removesuffix(".jpg") for name in names]

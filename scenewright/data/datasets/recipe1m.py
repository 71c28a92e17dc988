"""Read Recipe1M (Salvador et al. 2017), streaming its JSON files to bound memory use."""

import codecs
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ijson
import msgspec

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets.cropping import compute_center_crop, crop_center, try_load_image
from scenewright.data.recipes.layer1 import parse_layer1_entry
from scenewright.data.recipes.validation import InvalidRecipeError
from scenewright.data.scene import ImageSource, Problem, Scene
from scenewright.data.summary import DatasetSummary

PARTITIONS = ("train", "val", "test")
IMAGE_NAME_PATTERN = re.compile(r"\w{4}[\w.-]*")


class Recipe1MReader:
    """Yields a scene per image if `use_all_images`, and otherwise per recipe's first usable image.

    `spool_path` has one JSON line per recipe with images: its layer 1 entry and its image names.
    """

    def __init__(
        self, spool_path: Path, image_directory: Path, image_size: int, use_all_images: bool
    ) -> None:
        self.spool_path, self.image_directory = spool_path, image_directory
        self.image_size, self.use_all_images = image_size, use_all_images
        self.categories: list[str] = []
        self.problems: list[Problem] = []

    def __iter__(self) -> Iterator[Scene]:
        recipe_ids: set[str] = set()
        with self.spool_path.open("rb") as lines:
            for entry, image_names in map(msgspec.json.decode, lines):
                if (recipe_id := str(entry["id"])) in recipe_ids:
                    self.problems.append(Problem("recipe listed twice", recipe_id))
                else:
                    recipe_ids.add(recipe_id)
                    yield from self._read_scenes(recipe_id, entry, image_names)

    def _read_scenes(
        self, recipe_id: str, entry: dict[str, Any], image_names: list[str]
    ) -> Iterator[Scene]:
        try:
            recipe = parse_layer1_entry(recipe_id, entry)
        except InvalidRecipeError as error:
            self.problems.append(Problem(f"recipe that {error.violation.value}", recipe_id))
            return
        if not recipe.title:
            self.problems.append(Problem("recipe that has no title", recipe_id))
            return
        for name in image_names:
            location = f"{recipe_id}/{name}"
            if not IMAGE_NAME_PATTERN.fullmatch(name):
                self.problems.append(Problem("photo without a plain name", location))
                continue
            path = get_image_path(self.image_directory, name)
            if image := try_load_image(path, location, self.problems):
                yield Scene(
                    location if self.use_all_images else recipe_id,
                    [recipe.title],
                    crop_center(image, self.image_size),
                    class_name=recipe_id,
                    recipe=recipe,
                    source=ImageSource(path, compute_center_crop(image)),
                )
                if not self.use_all_images:
                    return


def open_splits(
    source: Path, config: DatasetConfig, scratch_directory: Path
) -> list[Recipe1MReader]:
    """Read each layer once, spool the two partitions to `scratch_directory`, and return readers."""
    layer1_path, layer2_path = _find_layer_files(source)
    readers = [
        Recipe1MReader(
            scratch_directory / f"recipes-{index}.jsonl",
            _find_image_directory(source, partition),
            config.size,
            use_all_images=index == 0,
        )
        for index, partition in enumerate((config.train, config.val))
    ]
    problems = readers[0].problems
    names_by_recipe = _read_image_names(layer2_path, problems)
    requested_partitions = config.train.lower(), config.val.lower()
    scratch_directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        spools = [stack.enter_context(reader.spool_path.open("wb")) for reader in readers]
        for entry in _stream_entries(layer1_path, problems):
            if not (image_names := names_by_recipe.get(str(entry["id"]))):
                continue
            partition = str(entry.get("partition")).strip().lower()
            if partition not in (*requested_partitions, *PARTITIONS):
                problems.append(Problem("recipe of an unknown partition", str(entry["id"])))
            for requested, spool in zip(requested_partitions, spools, strict=True):
                if partition == requested:
                    record = [entry, list(dict.fromkeys(image_names))]
                    spool.write(msgspec.json.encode(record) + b"\n")
    return readers


def inspect_splits(source: Path, config: DatasetConfig) -> DatasetSummary:
    """The summary has no counts, since they would take a pass over both layers."""
    _find_layer_files(source)
    for partition in (config.train, config.val):
        _find_image_directory(source, partition)
    return DatasetSummary((), config.size, config.mask_size, {}, {})


def get_image_path(image_directory: Path, name: str) -> Path:
    """Recipe1M nests an image in four directories, named by the first characters of `name`."""
    return image_directory.joinpath(*name[:4], name)


def _find_layer_files(root: Path) -> tuple[Path, Path]:
    """Return the paths of layer 1 (recipes) and layer 2 (image names)."""
    paths = root / "layer1.json", root / "layer2.json"
    for path in paths:
        if not path.is_file():
            raise InputError(f"{root} has no {path.name}. Extract Recipe1M's layers there.")
    return paths


def _find_image_directory(root: Path, partition: str) -> Path:
    for directory in (root / "images" / partition, root / partition):
        if directory.is_dir():
            return directory
    raise InputError(
        f"{root} has no images/{partition}/. Extract that partition's images there, "
        "or check dataset.train and dataset.val."
    )


def _read_image_names(layer2_path: Path, problems: list[Problem]) -> dict[str, list[str]]:
    names_by_recipe: dict[str, list[str]] = {}
    for entry in _stream_entries(layer2_path, problems):
        try:
            names = [str(image["id"]) for image in entry["images"]]
        except (KeyError, TypeError):
            problems.append(Problem("entry without a list of photos", str(entry["id"])))
        else:
            names_by_recipe.setdefault(str(entry["id"]), []).extend(names)
    return names_by_recipe


def _stream_entries(path: Path, problems: list[Problem]) -> Iterator[dict[str, Any]]:
    """Yield the objects of the JSON array at `path` that have an id."""
    entry_count = 0
    with path.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        try:
            for entry_count, entry in enumerate(ijson.items(file, "item"), 1):
                if isinstance(entry, dict) and "id" in entry:
                    yield entry
                else:
                    location = f"{path.name}, entry {entry_count}"
                    problems.append(Problem("entry without an id", location))
        except (ijson.JSONError, UnicodeDecodeError) as error:
            raise InputError(
                f"{path} isn't valid JSON after {entry_count} entries. "
                "Check that it is complete and saved as UTF-8."
            ) from error
    if not entry_count:
        raise InputError(f"{path} must contain a JSON array of recipes.")

"""A synthesizer's images of one source, with the manifest that says what they are.

Captioning, metrics, the report and `compare` read only this, so they name no model:

    DIRECTORY/pictures/            shards of images, manifest.json and layouts.parquet
    DIRECTORY/pictures/resampled/  a second image of the first few inputs, if the source is scored
    DIRECTORY/captions.parquet     the captioner's description of each image, if its branch is on
    DIRECTORY/workings.parquet     labelled panels of the first samples, if the synthesizer has any
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace
from PIL import Image

from scenewright.storage.images import Pixels
from scenewright.storage.layouts import read_layouts, write_layouts
from scenewright.storage.panels import Panel, read_panels
from scenewright.storage.records import read_json, read_table, write_json
from scenewright.storage.shards import Shards, ShardWriter
from scenewright.structures.layout import Layout, Sample
from scenewright.structures.text import Recipe

IMAGES, MANIFEST, LAYOUTS = "pictures", "manifest.json", "layouts.parquet"
RESAMPLED = "resampled"
RESAMPLED_FRACTION, MIN_RESAMPLED_COUNT = 0.1, 8
# The validation sources, and the input that each gives a synthesizer.
SCORED_SOURCES = {
    "predicted": "predicted layouts",
    "true_boxes": "true boxes",
    "true_masks": "true boxes and masks",
}

SampleInput = TypeVar("SampleInput", Layout, Recipe)


class Manifest(Struct, frozen=True):
    """`row` is the images' key in metrics.json, and `panel_titles` heads each type of panel."""

    synthesizer: str
    title: str
    source: str
    row: str
    panel_titles: dict[str, str] = field(default_factory=dict)

    @property
    def is_scored(self) -> bool:
        return self.source in SCORED_SOURCES


class ImageSet:
    """Reads `directory`, whose parts are loaded when first used."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.images = Shards(directory / IMAGES)

    @cached_property
    def manifest(self) -> Manifest:
        if (path := self.directory / IMAGES / MANIFEST).exists():
            return read_json(path, Manifest)
        # Workspace formats 1 and 2 have no manifests.
        name, source = self.directory.name, self._source_directory.name
        synthesizer = "layout" if name == source != "real" else name
        return Manifest(synthesizer, synthesizer, source, name)

    @cached_property
    def layouts(self) -> list[Layout]:
        """What each image was generated from. Text alone is a layout without objects."""
        if (path := self.directory / IMAGES / LAYOUTS).exists():
            return read_layouts(path)
        # Workspace formats 1 and 2 keep them in the source's tables.
        source = self._source_directory
        if self.manifest.synthesizer == "cook":
            recipes = read_table(source / "recipes.parquet").to_pylist()
            return [Layout(row["id"], row["title"] or row["id"], 0, 0) for row in recipes]
        if self.manifest.synthesizer == "mirror":
            return read_layouts(source / "prompts.parquet")
        return read_source_layouts(
            source.with_name("true_masks") if source.name == "real" else source
        )

    @cached_property
    def resampled(self) -> Shards | None:
        """The images of `build_resampled_inputs`, which pair with the leading `images`."""
        directory = self.directory / IMAGES / RESAMPLED
        return Shards(directory) if directory.exists() else None

    @cached_property
    def descriptions(self) -> list[str]:
        path = self.directory / "captions.parquet"
        return read_table(path)["caption"].to_pylist() if path.exists() else []

    @cached_property
    def panels(self) -> dict[int, list[Panel]]:
        path = self.directory / "workings.parquet"
        return read_panels(path) if path.exists() else {}

    def get_sample(self, index: int) -> Sample:
        description = self.descriptions[index] if self.descriptions else None
        return Sample(self.layouts[index], Image.fromarray(self.images[index]), description)

    @property
    def _source_directory(self) -> Path:
        is_nested = self.directory.name in ("mirror", "cook")
        return self.directory.parent if is_nested else self.directory


def find_image_sets(paths: Iterable[Path]) -> list[ImageSet]:
    """The image sets at or below `paths`. A path may also be a set's image directory itself."""
    directories = {
        directory.parent
        for path in paths
        for directory in ([path] if path.name == IMAGES else path.glob(f"**/{IMAGES}"))
        if (directory / "index.json").exists() and directory.parent.name != "edits"
    }
    return [ImageSet(directory) for directory in sorted(directories)]


def write_image_set(
    images_directory: Path,
    manifest: Manifest,
    layouts: Sequence[Layout],
    images: Iterable[Pixels],
    file_names: Iterable[str] = (),
) -> None:
    """With `file_names`, each image is also written as a PNG file, for people to open."""
    names = iter(file_names)
    with ShardWriter(images_directory) as shards:
        for image in images:
            shards.append(image)
            if name := next(names, None):
                Image.fromarray(image).save(images_directory / name)
    write_layouts(images_directory / LAYOUTS, layouts)
    write_json(images_directory / MANIFEST, manifest)


def build_resampled_inputs(inputs: Sequence[SampleInput]) -> list[SampleInput]:
    """The leading `inputs` under new ids, and so with new noise, for the diversity score."""
    count = max(round(RESAMPLED_FRACTION * len(inputs)), MIN_RESAMPLED_COUNT)
    return [replace(sample, id=f"{sample.id}//{RESAMPLED}") for sample in inputs[:count]]


def read_source_layouts(source: Path) -> list[Layout]:
    """The source's layouts with masks if it has them, else with boxes, else its prompts."""
    tables = (source / name for name in ("masks.parquet", "boxes.parquet", "prompts.parquet"))
    return read_layouts(next(filter(Path.exists, tables)))

"""Write layouts as one label file per image: YOLO's text files, or semantic label maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from ruamel.yaml import YAML

from scenewright.storage.visualization import get_label_color
from scenewright.structures.layout import Layout, Sample
from scenewright.structures.rle import decode_mask
from scenewright.text.tokenization import normalize_text

BACKGROUND_NAME = "background"
MAX_PALETTE_SIZE = 256


class YoloWriter:
    """Writes data.yaml, labels/NAME.txt and, for a sample with an image, images/NAME.png."""

    def __init__(self, directory: Path, categories: Sequence[str]) -> None:
        self._directory, self._names = directory, list(categories)
        (directory / "labels").mkdir(parents=True)
        self._write_names()

    def _write_names(self) -> None:
        yaml = YAML(typ="safe", pure=True)
        yaml.default_flow_style = False
        yaml.version = (1, 1)  # PyYAML's version, in which the class "no" needs quotes.
        document = {"train": "images", "names": dict(enumerate(self._names))}
        yaml.dump(document, self._directory / "data.yaml")

    def write_sample(self, name: str, sample: Sample) -> None:
        """A line is the class id, then the center and the size as fractions of the image."""
        if _append_new_labels(self._names, sample.layout):
            self._write_names()
        lines = []
        for instance in sample.layout.things:
            x, y, w, h = instance.xywh
            coordinates = " ".join(f"{value:.6f}" for value in (x + w / 2, y + h / 2, w, h))
            lines.append(f"{self._names.index(instance.label)} {coordinates}\n")
        (self._directory / "labels" / f"{name}.txt").write_text("".join(lines), "ascii")
        if sample.picture:
            (self._directory / "images").mkdir(exist_ok=True)
            sample.picture.save(self._directory / "images" / f"{name}.png")


class LabelMapWriter:
    """Writes NAME.png, whose pixel values index the lines of classes.txt.

    The PNG has a palette, or is 16-bit grayscale if the categories exceed a palette's size.
    """

    def __init__(self, directory: Path, categories: Sequence[str]) -> None:
        self._directory, self._categories = directory, list(categories)
        directory.mkdir(exist_ok=True)
        self._update_classes()

    def _update_classes(self) -> None:
        colors = [(0, 0, 0), *map(get_label_color, self._categories)]
        self._palette = bytes(channel for color in colors for channel in color)
        lines = (f"{normalize_text(name)}\n" for name in (BACKGROUND_NAME, *self._categories))
        (self._directory / "classes.txt").write_text("".join(lines), "utf-8")

    def write_sample(self, name: str, sample: Sample) -> None:
        if _append_new_labels(self._categories, sample.layout):
            self._update_classes()
        label_map = render_label_map(sample.layout, self._categories)
        if len(self._categories) < MAX_PALETTE_SIZE:
            image = Image.fromarray(label_map.astype(np.uint8))
            image.putpalette(self._palette)
        else:
            image = Image.fromarray(label_map)
        image.save(self._directory / f"{name}.png")


LABEL_WRITERS: dict[str, type[YoloWriter | LabelMapWriter]] = {
    "yolo": YoloWriter,
    "label-maps": LabelMapWriter,
}


def _append_new_labels(names: list[str], layout: Layout) -> bool:
    """Append the open-vocabulary labels that `names` lacks, and return whether there were any."""
    new_labels = [instance.label for instance in layout.things if instance.label not in names]
    names += dict.fromkeys(new_labels)
    return bool(new_labels)


def render_label_map(layout: Layout, categories: Sequence[str]) -> NDArray[np.uint16]:
    """Return (H, W): 1 + the category index of the frontmost object, and 0 for the background.

    An object without a mask fills its box.
    """
    label_map = np.zeros((layout.height, layout.width), np.uint16)
    for instance in layout.things:
        label_id = 1 + categories.index(instance.label)
        if instance.mask_rle:
            label_map[decode_mask(instance.mask_rle, layout.height, layout.width)] = label_id
        else:
            x, y, w, h = layout.get_pixel_box(instance)
            rows, columns = (
                _to_pixel_range(y, h, layout.height),
                _to_pixel_range(x, w, layout.width),
            )
            label_map[rows, columns] = label_id
    return label_map


def _to_pixel_range(start: float, length: float, pixel_count: int) -> slice:
    """Round an interval to at least one whole pixel."""
    first = min(max(round(start), 0), pixel_count - 1)
    return slice(first, max(round(start + length), first + 1))

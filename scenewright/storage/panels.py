"""Intermediate images of generated samples, such as attention maps, as a Parquet table of PNGs."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from scenewright.storage.records import read_table, write_table

PANEL_SAMPLE_COUNT = 8  # Panels are stored for this many leading samples of each source.
MIN_BRIGHTNESS = 0.2
PANEL_SCHEMA = pa.schema(
    {"sample": pa.int64(), "kind": pa.string(), "label": pa.string(), "png": pa.binary()}
)


class Panel(NamedTuple):
    """A labeled image: a stage's output, an attention map, a step, or a variation's two sides."""

    panel_type: Literal["stage", "attention", "step", "input", "output"]
    label: str
    image: Image.Image


def overlay_attention(image: Image.Image, weights: NDArray[np.floating]) -> Image.Image:
    """Scale the brightness of `image` by `weights` (H, W), from MIN_BRIGHTNESS at 0 to 1 at max."""
    brightness = MIN_BRIGHTNESS + (1 - MIN_BRIGHTNESS) * weights / max(float(weights.max()), 1e-12)
    mask = Image.fromarray((255 * brightness).astype(np.uint8))
    mask = mask.resize(image.size, Image.Resampling.BILINEAR)
    return Image.composite(image, Image.new("RGB", image.size), mask)


def to_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def write_panels(path: Path, panels_per_sample: Iterable[Iterable[Panel]]) -> None:
    rows = [
        {"sample": sample_index, "kind": panel_type, "label": label, "png": to_png(image)}
        for sample_index, panels in enumerate(panels_per_sample)
        for panel_type, label, image in panels
    ]
    write_table(path, pa.Table.from_pylist(rows, PANEL_SCHEMA))


def read_panels(path: Path) -> dict[int, list[Panel]]:
    """Return the panels by sample index."""
    panels: dict[int, list[Panel]] = {}
    for row in read_table(path).to_pylist():
        panel = Panel(row["kind"], row["label"], Image.open(io.BytesIO(row["png"])))
        panels.setdefault(row["sample"], []).append(panel)
    return panels

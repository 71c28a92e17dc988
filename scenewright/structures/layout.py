"""The record that stages pass on: a caption, its objects' boxes and their masks."""

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from PIL import Image

    from scenewright.structures.rle import Mask

Box = tuple[float, float, float, float]


class LayoutObject(Struct, frozen=True, dict=True):
    """One object of a layout.

    `mask_rle` is a compressed COCO RLE over the whole canvas. `words` are the words of the prompt
    that request the object, and are empty for an implied object. If `label` is outside the model's
    categories, `proxy_categories` are the nearest ones, and the first gave the box its geometry.
    """

    label: str
    xywh: Box
    mask_rle: str | None = None
    words: str = ""
    proxy_categories: tuple[str, ...] = ()

    @property
    def category(self) -> str:
        """The label by which the trained models know this object."""
        return self.proxy_categories[0] if self.proxy_categories else self.label

    @property
    def box(self) -> Box:
        return self.xywh

    @property
    def mask(self) -> "Mask | None":
        """The boolean mask (height, width) over the canvas of this object's layout, or None."""
        from scenewright.structures.rle import decode_mask

        if self.mask_rle is None:
            return None
        if "canvas_shape" not in self.__dict__:
            raise ValueError("An object outside a layout has no canvas. Use decode_mask.")
        return decode_mask(self.mask_rle, *self.__dict__["canvas_shape"])


class Layout(Struct, frozen=True):
    """A caption and its objects (`things`), back to front, on a `width` x `height` pixel canvas.

    `unmet` has one message for each constraint of the caption that the layout violates.
    """

    id: str
    caption: str
    width: int
    height: int
    things: tuple[LayoutObject, ...] = ()
    unmet: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for instance in self.things:
            if instance.mask_rle:  # Not a field, so it is neither stored nor compared.
                instance.__dict__["canvas_shape"] = self.height, self.width

    @property
    def file_name(self) -> str:
        """A PNG file name that is valid on every file system and unique to `id`."""
        is_portable = re.fullmatch(r"[a-z][a-z0-9_-]{0,79}", self.id)
        return f"{self.id if is_portable else create_slug(self.id)}.png"

    def get_pixel_box(self, instance: LayoutObject) -> Box:
        """Return the box of `instance` as (left, top, width, height) in pixels."""
        x, y, w, h = instance.xywh
        return x * self.width, y * self.height, w * self.width, h * self.height


@dataclass(frozen=True)
class Sample:
    """A layout, the image generated from it (`picture`), and that image's predicted caption.

    `picture` and `description` are None until the corresponding model has run.
    """

    layout: Layout
    picture: "Image.Image | None" = None
    description: str | None = None


def create_slug(text: str) -> str:
    """Return a short ASCII identifier for `text`, with a hash suffix that makes it unique."""
    prefix = re.sub(r"[^a-z0-9]+", "-", text.lower())[:48].strip("-")
    return f"{prefix or 'sample'}-{sha256(text.encode()).hexdigest()[:10]}"

"""Read image files of any mode and orientation as RGB or RGBA."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from scenewright.core.errors import InputError

Pixels = NDArray[np.uint8]
IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|jp2|j2k|jxl|a?png|webp|avif|hei[cf]|bmp|dib|gif|p[bgpnf]m|tga|pcx|qoi|tiff?)"
)
# For each pixel type, (lowest maximum, white): an image's maximum must lie between the two. Values
# that fit no range, such as 12 bits in a 16-bit file, would be read as black or be clipped.
INTEGER_RANGES = ((0, 255), (4096, 65535))
FLOAT_RANGES = ((0, 1), (16, 255))
FLOAT_TOLERANCE = 0.1  # The fraction of its range by which a generator's output may overshoot.


def is_image_file(path: Path) -> bool:
    """Whether `path` has an image suffix. The file is not opened."""
    return bool(IMAGE_SUFFIX.fullmatch(path.suffix.lower()))


def read_image(path: Path, apply_exif: bool = True) -> Image.Image:
    """Read an image as RGB, or as RGBA if it has transparency. See `convert_to_color`."""
    with _open_image(path) as image:
        return convert_to_color(image, apply_exif)


def read_rgb_image(path: Path, apply_exif: bool = True) -> Image.Image:
    """Like `read_image`, with transparency composited on white."""
    return composite_on_white(read_image(path, apply_exif))


def read_image_size(path: Path) -> tuple[int, int]:
    """Return (width, height) from the file's header, without decoding the pixels."""
    with _open_image(path) as image:
        return image.size


def convert_to_color(image: Image.Image, apply_exif: bool = True) -> Image.Image:
    """Return an RGB or RGBA copy of `image`. `apply_exif` applies its EXIF orientation."""
    image = ImageOps.exif_transpose(image) if apply_exif else image.copy()
    if image.mode not in ("RGB", "RGBA", "P"):
        image.info.pop("icc_profile", None)  # It describes the source color space.
    if image.mode.startswith(("I", "F")):
        image = _reduce_bit_depth(image)
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def composite_on_white(image: Image.Image) -> Image.Image:
    """RGB or RGBA -> RGB."""
    if image.mode == "RGB":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def resize_to_square(image: Image.Image, image_size: int) -> Pixels:
    """Return (S, S, 3). The aspect ratio changes, since a crop could remove captioned objects."""
    return np.array(image.resize((image_size, image_size), Image.Resampling.BICUBIC))


def _reduce_bit_depth(image: Image.Image) -> Image.Image:
    """Scale a 16-bit, 32-bit or floating-point grayscale image to 8 bits. Pillow only clips it."""
    values, is_float = np.asarray(image, np.float32), image.mode == "F"
    minimum, maximum = values.min(), values.max()
    for lowest_maximum, white in FLOAT_RANGES if is_float else INTEGER_RANGES:
        margin = FLOAT_TOLERANCE * white * is_float
        if minimum >= -margin and lowest_maximum <= maximum <= white + margin:
            return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    raise InputError(
        f"The pixel values range from {minimum:g} to {maximum:g}, which is none of 0 to 1, "
        "0 to 255 and 0 to 65535. Save the image with 8 bits per channel."
    )


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError as error:
        raise InputError(f"{path} doesn't exist.") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} isn't a readable picture: {error}") from error

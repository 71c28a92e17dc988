"""The forms in which the Python API takes images: paths, PIL images, samples, tensors and arrays.

A tensor has torchvision's layout, (C, H, W), and an array has PIL's, (H, W, C) or (H, W). Either is
uint8 or floating point in [0, 1], and may have a leading batch axis.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image

from scenewright.core.errors import InputError
from scenewright.storage.images import composite_on_white, convert_to_color, read_image
from scenewright.structures.layout import Sample

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

ImageInput: TypeAlias = "str | PathLike[str] | Image.Image | Sample | Tensor | NDArray[Any]"
ImageInputs: TypeAlias = "ImageInput | Iterable[ImageInput]"

CHANNEL_COUNTS = (1, 3, 4)
RANGE_TOLERANCE = 1e-2  # For the rounding errors of interpolation and of bf16.


def to_pil_image(image: ImageInput) -> Image.Image:
    """Return `image` in RGB or RGBA, with its EXIF orientation applied."""
    if isinstance(image, str | PathLike):
        return read_image(Path(image))
    if isinstance(image, Sample):
        if image.picture is None:
            raise InputError(f"The sample '{image.layout.id}' has no image. Omit `until`.")
        image = image.picture
    return convert_to_color(image if isinstance(image, Image.Image) else _convert_array(image))


def iterate_rgb_images(images: ImageInputs) -> Iterator[Image.Image]:
    """Yield the RGB images of one image, a batch or an iterable, with transparency on white."""
    items: Any = [images] if _is_single_image(images) else images
    return (composite_on_white(to_pil_image(item)) for item in items)


def to_tensor(images: ImageInputs) -> Tensor:
    """Return float32 values in [0, 1]: (3, H, W) for one image, and (B, 3, H, W) for several."""
    import torch

    arrays = [np.asarray(image) for image in iterate_rgb_images(images)]
    if len(shapes := {array.shape for array in arrays}) != 1:
        raise InputError(f"A batch needs images of one size, and these have {len(shapes)} sizes.")
    batch = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2).contiguous() / 255
    return batch[0] if _is_single_image(images) else batch


@contextmanager
def open_image_directory(images: ImageInputs, name: str) -> Iterator[Path]:
    """Yield `images` if it is a path, or else a temporary directory `name` of lossless copies."""
    if isinstance(images, str | PathLike):
        yield Path(images)
        return
    with TemporaryDirectory() as parent:
        (directory := Path(parent, name)).mkdir()
        for index, image in enumerate(iterate_rgb_images(images)):
            image.save(directory / f"{index:09d}.png", compress_level=1)
        yield directory


def _is_single_image(images: object) -> bool:
    is_iterable = isinstance(images, Iterable) and not isinstance(images, str)
    return not is_iterable or getattr(images, "ndim", None) in (0, 2, 3)


def _convert_array(image: Any) -> Image.Image:
    if hasattr(image, "detach"):  # A tensor. `isinstance` would need torch to be imported.
        array = (image.float() if image.is_floating_point() else image).detach().cpu().numpy()
        array, expected = np.moveaxis(array, 0, -1) if array.ndim == 3 else array, "(C, H, W)"
    elif isinstance(image, np.ndarray):
        array, expected = image, "(H, W, C)"
    else:
        raise InputError(
            "An image must be a path, a PIL image, a sample, a tensor or an array, "
            f"not {type(image).__name__}."
        )
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[-1] not in CHANNEL_COUNTS or not array.size:
        raise InputError(
            f"An image has the shape {tuple(image.shape)}. Expected {expected}, with C = 1, 3 or 4."
        )
    if array.dtype.kind == "f":
        low, high = array.min(), array.max()
        if not -RANGE_TOLERANCE <= low <= high <= 1 + RANGE_TOLERANCE:
            raise InputError(
                f"An image has values from {low:.3g} to {high:.3g}. Scale them to [0, 1]."
            )
        array = (array.clip(0, 1) * 255).round().astype(np.uint8)
    elif array.dtype != np.uint8:
        raise InputError(f"An image has the dtype {array.dtype}. Use uint8 or floating point.")
    return Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)

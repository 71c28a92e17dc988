"""Decode the images and masks of an indexed split, and supply its captions if it has none."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from scenewright.core.errors import InputError
from scenewright.data.captions import generate_captions
from scenewright.data.datasets import geometry
from scenewright.data.datasets.cropping import compute_center_crop, crop_center, try_load_image
from scenewright.data.datasets.index import (
    AnnotatedObject,
    ImageRecord,
    Size,
    SplitIndex,
    describe_first_problem,
)
from scenewright.data.scene import ImageSource, Instance, Problem, Scene
from scenewright.storage.images import Pixels, resize_to_square
from scenewright.structures.boxes import clip_box
from scenewright.structures.layout import Box
from scenewright.structures.rle import decode_segmentation
from scenewright.text.phrases import build_noun_phrases

ASPECT_RATIO_TOLERANCE = 0.03
MIN_MISTYPED_SCALE = 8  # A surplus digit multiplies a size by about 10.
MIN_OVERRUN_PIXELS = 1.5
MAX_POLYGON_EXTENT = 4  # In image sizes. pycocotools allocates memory for a polygon's perimeter.


class RecordReader:
    """Yields a scene per usable record of `split`. A `mask_size` of 0 skips the masks."""

    def __init__(
        self,
        split: SplitIndex,
        categories: Sequence[str],
        image_size: int,
        mask_size: int,
        crops_images: bool = False,
    ) -> None:
        self.split, self.categories, self.problems = split, list(categories), list(split.problems)
        self.image_size, self.mask_size, self.crops_images = image_size, mask_size, crops_images
        self.generates_captions = not split.has_captions

    def __len__(self) -> int:
        return len(self.split.records)

    def __iter__(self) -> Iterator[Scene]:
        phrases, image_count, object_count = build_noun_phrases(self.categories), 0, 0
        for record in self.split.records:
            if not (record.captions or self.generates_captions):
                self.problems.append(Problem("image without a caption", record.name))
            if scene := self._read_scene(record):
                if self.generates_captions:
                    scene.captions = generate_captions(scene.id, scene.instances, phrases)
                image_count += scene.image is not None
                object_count += len(scene.instances)
                yield scene
        counts = self.split.count_records()
        for name, listed_count, count in (
            ("images", counts["photos"], image_count),
            ("boxes", counts["objects"], object_count),
        ):
            if listed_count and not count:
                example = describe_first_problem(self.problems[len(self.split.problems) :])
                raise InputError(f"None of a split's {listed_count:,} {name} is usable.{example}")

    def _read_scene(self, record: ImageRecord) -> Scene | None:
        """A record whose image can't be read still trains the box model, if it has boxes."""
        scene, size = Scene(record.id, record.captions), record.size
        image = try_load_image(record.path, record.name, self.problems) if record.path else None
        if record.path and image and self.crops_images:
            scene.image = crop_center(image, self.image_size)
            scene.source = ImageSource(record.path, compute_center_crop(image))
            return scene
        if record.path and image:
            # Annotation tools differ in whether they apply the EXIF orientation. The listed
            # aspect ratio shows whether this one did.
            is_transposed = not size or _has_aspect_ratio(image, size)
            if not is_transposed:
                image = try_load_image(record.path, record.name, self.problems, False) or image
            size = size or image.size
            if not _has_aspect_ratio(image, size) or _is_mistyped(record, size, image):
                sizes = "{} x {} listed, {} x {} in the file".format(*size, *image.size)
                category = "photo of another shape than listed"
                self.problems.append(Problem(category, f"{record.name}: {sizes}"))
                return None
            scene.image = resize_to_square(image, self.image_size)
            scene.source = ImageSource(record.path, exif_transposed=is_transposed)
        if not size:
            if record.objects and not record.path:
                self.problems.append(Problem("image without a size", record.name))
            return None
        if math.prod(size) > geometry.MAX_IMAGE_PIXELS:
            location = "{}: {} x {}".format(record.name, *size)
            self.problems.append(Problem("image size above the limit", location))
            return None
        instances = (self._build_instance(record, item, size) for item in record.objects)
        scene.instances = list(filter(None, instances))
        return None if self.crops_images else scene

    def _build_instance(
        self, record: ImageRecord, item: AnnotatedObject, size: Size
    ) -> Instance | None:
        (x, y, w, h), (width, height) = record.get_pixel_box(item, size), size
        xywh = clip_box((x / width, y / height, w / width, h / height))
        location = f"{record.name}: {item.label}"
        if xywh[2] * xywh[3] <= 0:
            self.problems.append(Problem("box without area", location))
            return None
        if max(x, y, w, h) <= 1 and min(w, h) < 1:
            self.problems.append(Problem("box in fractions among boxes in pixels", location))
            return None
        overruns = (max(-x, x + w - width), width), (max(-y, y + h - height), height)
        if any(
            pixels > max(MIN_OVERRUN_PIXELS, geometry.OVERRUN_TOLERANCE * length)
            for pixels, length in overruns
        ):
            self.problems.append(Problem("box that was clipped to its image", location))
        try:
            mask = self._decode_mask(record, item, size, xywh) if self.mask_size else None
        except ValueError as error:
            self.problems.append(Problem("unusable mask", f"{location}: {error}"))
            mask = None
        return Instance(item.label, xywh, item.is_crowd, mask)

    def _decode_mask(
        self, record: ImageRecord, item: AnnotatedObject, size: Size, xywh: Box
    ) -> Pixels | None:
        """Return the segmentation cropped to the normalized box `xywh`, as (M, M)."""
        segmentation = geometry.parse_segmentation(item.segmentation, record.get_scale(size))
        if isinstance(segmentation, list):
            extent = max(max(max(ring), -min(ring)) for ring in segmentation)
            if extent > MAX_POLYGON_EXTENT * max(size):
                raise ValueError("it lies far outside its image")
        if (full_mask := decode_segmentation(segmentation, size[1], size[0])) is None:
            return None
        (height, width), (x, y, w, h) = full_mask.shape, xywh
        xyxy = x * width, y * height, min(x + w, 1) * width, min(y + h, 1) * height
        mask_image = Image.fromarray(full_mask * np.uint8(255))
        mask = np.asarray(mask_image.resize((self.mask_size,) * 2, Image.Resampling.BILINEAR, xyxy))
        if not mask.any():
            raise ValueError("it is empty inside its box")
        return mask


def _has_aspect_ratio(image: Image.Image, size: Size) -> bool:
    ratios = image.width / image.height, size[0] / size[1]
    return math.isclose(*ratios, rel_tol=ASPECT_RATIO_TOLERANCE)


def _is_mistyped(record: ImageRecord, size: Size, image: Image.Image) -> bool:
    """A downscaled image may keep its original annotations, but those don't fit in the file."""
    boxes = [record.get_pixel_box(item, size) for item in record.objects]
    return (
        size[0] >= MIN_MISTYPED_SCALE * image.width
        and bool(boxes)
        and all(x + w <= image.width + 1 and y + h <= image.height + 1 for x, y, w, h in boxes)
    )

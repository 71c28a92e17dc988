"""KID, FID and IS of one directory of images against another."""

from collections import Counter
from collections.abc import Iterator
from hashlib import file_digest, sha256
from pathlib import Path
from statistics import median_low
from typing import TYPE_CHECKING

import numpy as np
from platformdirs import user_cache_path

from scenewright.core.errors import InputError
from scenewright.core.revisions import DINOV2_MODEL, pin_revisions
from scenewright.evaluation.config import FeatureExtractorConfig
from scenewright.evaluation.metrics import clip_interval
from scenewright.evaluation.scores import Score, extend_protocol
from scenewright.storage.export import is_auxiliary_output
from scenewright.storage.files import write_atomically
from scenewright.storage.images import (
    Pixels,
    is_image_file,
    read_image_size,
    read_rgb_image,
    resize_to_square,
)
from scenewright.storage.text_files import list_files, print_note

if TYPE_CHECKING:
    from torch import Tensor

    from scenewright.evaluation.feature_extractors import ImageFeatureExtractor

INCEPTION = "timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c"
DINOV2 = FeatureExtractorConfig(model=pin_revisions(DINOV2_MODEL), size=112)
# Captions and labels that accompany images, and are skipped without a note.
SIDECAR_SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xml", ".yaml", ".md")
MIN_IMAGE_COUNT = 2
CACHE_VERSION = 2  # Increment it when a file decodes to other pixels.


class ImageDirectory:
    """The images below `directory`. An unreadable one moves from `sizes` to `errors`."""

    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise InputError(f"{directory} isn't a directory.")
        self.directory = directory
        self.sizes: dict[Path, tuple[int, int]] = {}
        self.errors: list[str] = []
        self._skipped_suffixes: Counter[str] = Counter()
        for file in list_files(directory):
            if file.suffix.lower() in SIDECAR_SUFFIXES or is_auxiliary_output(file, directory):
                continue
            if not is_image_file(file):
                self._skipped_suffixes[file.suffix.lower() or "no suffix"] += 1
                continue
            try:
                self.sizes[file] = read_image_size(file)
            except InputError as error:
                self.errors.append(str(error))
        self._validate_image_count()

    def read_images(self, image_size: int) -> Iterator[Pixels]:
        for file in list(self.sizes):
            try:
                image = read_rgb_image(file)
            except InputError as error:
                del self.sizes[file]
                self.errors.append(str(error))
                self._validate_image_count()
            else:
                yield resize_to_square(image, image_size) if image_size else np.array(image)

    def describe_sizes(self) -> str:
        shortest, longest = min(map(min, self.sizes.values())), max(map(max, self.sizes.values()))
        return f"{shortest} px" if shortest == longest else f"{shortest} to {longest} px"

    def describe_skipped_files(self) -> Iterator[str]:
        if suffixes := self._skipped_suffixes:
            yield (
                f"skipped {suffixes.total()} x file of no supported image type "
                f"({', '.join(sorted(suffixes))}) in {self.directory}"
            )
        if self.errors:
            yield f"skipped {len(self.errors)} x unreadable image: {self.errors[0].rstrip('.')}"

    def _validate_image_count(self) -> None:
        if len(self.sizes) < MIN_IMAGE_COUNT:
            details = "".join(f"; {note}" for note in self.describe_skipped_files())
            raise InputError(
                f"Scores need at least two images, and {self.directory} holds "
                f"{len(self.sizes)}{details}."
            )


def score_directories(
    generated_directory: Path,
    real_directory: Path,
    model: str | None,
    use_dinov2: bool,
    image_size: int | None,
) -> dict[str, Score]:
    """See `scenewright.score`."""
    if image_size and not 16 <= image_size <= 1024:
        raise InputError(f"The size must be 0 or lie between 16 and 1024, and is {image_size}.")
    generated, real = ImageDirectory(generated_directory), ImageDirectory(real_directory)
    if image_size is None:
        image_size = _choose_common_size(generated, real)
    # Imported after validation, so that invalid arguments fail without loading torch.
    from scenewright.evaluation.feature_extractors import load_feature_extractors

    scores: dict[str, Score] = {}
    config = FeatureExtractorConfig(model=model or INCEPTION, size=299)
    for extractor in load_feature_extractors(config, DINOV2 if use_dinov2 else None).values():
        real_features = _extract_cached_features(extractor, real, image_size)
        features = extractor.extract_features(generated.read_images(image_size))
        scores |= extractor.compute_scores(features, real_features)
    for note in dict.fromkeys(
        [*generated.describe_skipped_files(), *real.describe_skipped_files()]
    ):
        print_note(note)
    sizes = [
        f"{image_size} px" if image_size else images.describe_sizes()
        for images in (generated, real)
    ]
    suffix = f" and photos of {sizes[1]}" if sizes[0] != sizes[1] else ""
    scores = {metric: clip_interval(score, metric) for metric, score in scores.items()}
    return extend_protocol(scores, f"on pictures of {sizes[0]}{suffix}")


def _choose_common_size(*directories: ImageDirectory) -> int:
    """Return the lowest median of min(width, height), or 0 if all images have one size."""
    size_sets = [directory.sizes.values() for directory in directories]
    if len({size for sizes in size_sets for size in sizes}) == 1:
        return 0
    return min(median_low(map(min, sizes)) for sizes in size_sets)


def _extract_cached_features(
    extractor: "ImageFeatureExtractor", images: ImageDirectory, image_size: int
) -> "Tensor":
    """The cache key covers the contents of `images`, and the extractor's settings and weights."""
    import torch
    from safetensors.torch import load_file, save

    from scenewright.core.device import has_bf16

    settings = extractor.config, image_size, extractor.device, has_bf16(extractor.device)
    digest = sha256(repr((CACHE_VERSION, *settings)).encode())
    for weight in extractor.network.parameters():
        digest.update(weight.cpu().contiguous().numpy().data)
    for file in images.sizes:
        with file.open("rb") as stream:
            digest.update(file_digest(stream, "sha256").digest())
    cache_path = user_cache_path("scenewright") / "features" / f"{digest.hexdigest()}.safetensors"
    if cache_path.exists():
        return load_file(cache_path)["features"]
    features: torch.Tensor = extractor.extract_features(images.read_images(image_size))
    if not images.errors:  # A cache hit would omit their note.
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cache_path, save({"features": features}))
    return features

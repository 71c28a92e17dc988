"""The `dataset` section of params.yaml, and the table of dataset formats.

A format is one line in `DATASET_FORMATS` and one module in `scenewright.data.datasets`, which is
imported by name when it is used. A format of annotated image files defines one function:

- `read_index(source, config, scratch_directory)` returns a `DatasetIndex`, and decodes no image.
  `scratch_directory` is None if the index is only counted.

Any other format defines two:

- `open_splits(source, config, scratch_directory)` returns a `DatasetReader` for `config.train` and
  one for `config.val`.
- `inspect_splits(source, config)` returns a `DatasetSummary`, and decodes no image.

Each raises `InputError` if `source` lacks a file or a split. A synthetic dataset also defines
`write_dataset(directory, split_sizes)`, and a downloadable one `download_dataset(config)`.
"""

from typing import Literal, NamedTuple

from scenewright.core.config import Config, ImageSize, PositiveInt


class DatasetFormat(NamedTuple):
    """The reader module of a format, and the annotations that its data can have.

    `demo_for` marks a synthetic dataset. It names the preset for real data of the same format.
    """

    module: str
    title: str
    has_layouts: bool = False
    has_recipes: bool = False
    is_downloadable: bool = False
    demo_for: str | None = None


DATASET_FORMATS = {
    "coco": DatasetFormat("coco", "COCO", has_layouts=True, is_downloadable=True),
    "cub": DatasetFormat("cub", "CUB", has_layouts=True),
    "folder": DatasetFormat("folder", "captioned images"),
    "imagefolder": DatasetFormat("folder", "Hugging Face imagefolder", has_layouts=True),
    "karpathy": DatasetFormat("karpathy", "Karpathy's caption file"),
    "parquet": DatasetFormat("parquet", "Hugging Face Parquet", has_layouts=True),
    "recipe1m": DatasetFormat("recipe1m", "Recipe1M", has_recipes=True),
    "voc": DatasetFormat("voc", "Pascal VOC", has_layouts=True),
    "yolo": DatasetFormat("yolo", "YOLO", has_layouts=True),
    "scenes-demo": DatasetFormat("scenes_demo", "icons", has_layouts=True, demo_for="coco-small"),
    "objects-demo": DatasetFormat("objects_demo", "birds", demo_for="cub-small"),
    "dishes-demo": DatasetFormat(
        "dishes_demo", "dishes", has_recipes=True, demo_for="recipes-small"
    ),
}


def get_reader_module(name: str) -> str:
    """Return the import path of the module that reads the format `name`."""
    return f"scenewright.data.datasets.{DATASET_FORMATS[name].module}"


class DatasetConfig(Config, frozen=True):
    name: str
    path: str | None
    annotations: str | None
    download: bool
    train: str
    val: str
    size: ImageSize
    mask_size: ImageSize
    originals: tuple[Literal["train", "val"], ...]
    demo_scenes: tuple[PositiveInt, PositiveInt]

    def __post_init__(self) -> None:
        if self.name not in DATASET_FORMATS:
            raise ValueError(f"name must be one of {', '.join(DATASET_FORMATS)}, not '{self.name}'")
        for key in ("size", "mask_size"):
            if getattr(self, key).bit_count() != 1:
                raise ValueError(f"{key} must be a power of two")
        dataset_format = DATASET_FORMATS[self.name]
        if self.is_synthetic and self.path:
            raise ValueError(
                f"{self.name} generates its own data and takes no path; "
                f"use --preset {dataset_format.demo_for} for a data directory"
            )
        is_downloaded = self.download and dataset_format.is_downloadable
        if not (self.path or self.is_synthetic or is_downloaded):
            raise ValueError(
                f"name the directory of the {self.name} data with --data PATH or dataset.path"
            )

    @property
    def has_layouts(self) -> bool:
        return DATASET_FORMATS[self.name].has_layouts

    @property
    def has_recipes(self) -> bool:
        return DATASET_FORMATS[self.name].has_recipes

    @property
    def is_synthetic(self) -> bool:
        return DATASET_FORMATS[self.name].demo_for is not None

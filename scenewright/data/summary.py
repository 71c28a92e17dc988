"""The metadata of a prepared dataset, in dataset.json. Reading it doesn't import torch."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from scenewright.storage.records import read_json


class DatasetSummary(Struct, rename={"image_size": "size"}, omit_defaults=True):
    """`counts` has record counts by split. `problems` has the locations skipped, by category.

    `generated_captions` names the splits whose captions were written from their boxes.
    `has_generated_split` is whether the validation split was taken from the training data.
    """

    categories: tuple[str, ...]
    image_size: int
    mask_size: int
    counts: dict[str, dict[str, int]]
    problems: dict[str, list[str]]
    generated_captions: tuple[str, ...] = ()
    has_generated_split: bool = False

    def add_problems(self, split_name: str, problems: Iterable[tuple[str, str]]) -> None:
        for category, location in problems:
            self.problems.setdefault(category, []).append(f"{split_name}/{location}")

    def describe_problems(self) -> list[str]:
        return [
            f"{len(locations)} x {category}, first {locations[0]}"
            for category, locations in self.problems.items()
        ]


def read_summary(dataset_directory: Path) -> DatasetSummary:
    return read_json(dataset_directory / "dataset.json", DatasetSummary)

"""Open or inspect a data directory through the reader module of its format."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig, get_reader_module
from scenewright.data.datasets.index import DatasetIndex
from scenewright.data.datasets.record_reader import RecordReader
from scenewright.data.scene import DatasetReader
from scenewright.data.summary import DatasetSummary

SPLIT_NAMES = ("train", "val")


class OpenedSource(NamedTuple):
    """The `counts` and `problems` of `summary` are empty: `readers` find them as they iterate."""

    readers: list[DatasetReader]
    summary: DatasetSummary
    notes: list[str]


class InspectedSource(NamedTuple):
    """`summary` counts the listed records. Some may prove unusable once images are decoded."""

    summary: DatasetSummary
    label_counts: Counter[str]
    notes: list[str]


def open_source(source: Path, config: DatasetConfig, scratch_directory: Path) -> OpenedSource:
    if index := _read_index(source, config, scratch_directory):
        summary = _create_summary(index, config)
        readers: list[DatasetReader] = [
            RecordReader(
                split, summary.categories, config.size, config.mask_size, index.crops_images
            )
            for split in (index.train, index.val)
        ]
        return OpenedSource(readers, summary, _list_notes(index, summary))
    readers = import_module(get_reader_module(config.name)).open_splits(
        source, config, scratch_directory
    )
    categories = tuple(dict.fromkeys(name for reader in readers for name in reader.categories))
    summary = DatasetSummary(categories, config.size, config.mask_size, {}, {})
    return OpenedSource(readers, summary, [])


def inspect_source(source: Path, config: DatasetConfig) -> InspectedSource:
    """Raise InputError unless `source` has the files and the splits that `config` requires."""
    if not (index := _read_index(source, config, None)):
        summary = import_module(get_reader_module(config.name)).inspect_splits(source, config)
        return InspectedSource(summary, Counter(), [])
    summary = _create_summary(index, config)
    for name, split in zip(SPLIT_NAMES, (index.train, index.val), strict=True):
        summary.counts[name] = split.count_records()
        summary.add_problems(name, split.problems)
    label_counts = Counter(item.label for record in index.train.records for item in record.objects)
    return InspectedSource(summary, label_counts, _list_notes(index, summary))


def validate_data_directory(source: Path) -> None:
    if not source.is_dir():
        reason = "isn't a directory" if source.exists() else "doesn't exist"
        raise InputError(f"The data path {source} {reason}. Correct dataset.path.")


@contextmanager
def translate_read_errors(source: Path) -> Iterator[None]:
    """Raise InputError for the errors that any file of any format can cause."""
    try:
        yield
    except RecursionError as error:
        raise InputError(
            f"A file or directory in {source} is nested too deeply to read. Export it again."
        ) from error
    except OSError as error:
        raise InputError(f"Can't read {error.filename or source}: {error.strerror}.") from error


def _read_index(
    source: Path, config: DatasetConfig, scratch_directory: Path | None
) -> DatasetIndex | None:
    """Return None for a format whose module yields its scenes directly."""
    validate_data_directory(source)
    if not hasattr(module := import_module(get_reader_module(config.name)), "read_index"):
        return None
    with translate_read_errors(source):
        index: DatasetIndex = module.read_index(source, config, scratch_directory)
    return index


def _create_summary(index: DatasetIndex, config: DatasetConfig) -> DatasetSummary:
    summary = DatasetSummary(tuple(index.categories), config.size, config.mask_size, {}, {})
    splits = zip(SPLIT_NAMES, (index.train, index.val), strict=True)
    summary.generated_captions = tuple(name for name, split in splits if not split.has_captions)
    # Stored `folder` datasets lack this field, and a changed dataset.json retrains every model.
    summary.has_generated_split = index.has_generated_split and config.name != "folder"
    return summary


def _list_notes(index: DatasetIndex, summary: DatasetSummary) -> list[str]:
    notes = [*index.train.notes, *index.val.notes]
    if names := summary.generated_captions:
        subject = "The data" if len(names) > 1 else f"The {names[0]} split"
        notes.append(
            f"{subject} has no captions, so they are generated from its labels, counts and "
            "positions. Scores that depend on them are marked."
        )
    return list(dict.fromkeys(notes))

"""Convert the source data, generated or downloaded if necessary, to the prepared format."""

import shutil
from importlib import import_module
from pathlib import Path

from tqdm import tqdm

from scenewright.core.context import StageContext
from scenewright.core.errors import InputError
from scenewright.data.config import DatasetConfig, get_reader_module
from scenewright.data.datasets.index import describe_first_problem
from scenewright.data.prepare import write_split
from scenewright.data.sources import SPLIT_NAMES, open_source
from scenewright.storage.paths import resolve_input_path
from scenewright.storage.records import write_json


def run(context: StageContext) -> None:
    config = context.get_param("dataset", DatasetConfig)
    output_directory = context.get_output_path("dataset")
    source = _resolve_source(context, config)
    readers, summary, notes = open_source(source, config, context.scratch)
    for split, reader in zip(SPLIT_NAMES, readers, strict=True):
        scenes = tqdm(reader, split, mininterval=1)
        keep_originals = split in config.originals
        counts = write_split(output_directory / split, scenes, summary.categories, keep_originals)
        if not counts["captions"]:
            raise InputError(
                f"The {split} split of {source} has no usable image with a caption."
                f"{describe_first_problem(reader.problems)}"
            )
        summary.counts[split] = counts
        summary.add_problems(split, reader.problems)
        if not counts["photos"]:
            notes.append(f"The {split} split has no images.")
    notes += [f"{text} (see data/dataset/dataset.json)." for text in summary.describe_problems()]
    for note in notes:
        print(f"Note: {note}")
    write_json(output_directory / "dataset.json", summary)


def _resolve_source(context: StageContext, config: DatasetConfig) -> Path:
    """Return the source directory. Without `dataset.path`, generate or download it first."""
    if config.path:
        return resolve_input_path(context.root, config.path)
    reader_module = import_module(get_reader_module(config.name))
    if not config.is_synthetic:
        return Path(reader_module.download_dataset(config))
    directory = context.scratch / "demo"
    shutil.rmtree(directory, ignore_errors=True)
    split_sizes = dict(zip((config.train, config.val), config.demo_scenes, strict=True))
    reader_module.write_dataset(directory, split_sizes)
    return directory

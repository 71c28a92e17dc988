"""Select the training and validation splits by name, and supply a missing validation split."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import PureWindowsPath

from scenewright.core.errors import InputError
from scenewright.core.seeds import derive_seed
from scenewright.data.config import DatasetConfig
from scenewright.data.datasets.index import (
    DatasetIndex,
    ImageRecord,
    SplitIndex,
    describe_first_problem,
)
from scenewright.data.scene import Problem

# In order of preference, for a dataset that has several names of one role.
SPLIT_ROLES = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "validation": "val",
    "valid": "val",
    "dev": "val",
    "minival": "val",
    "test": "test",
    "testing": "test",
    "eval": "test",
    "evaluation": "test",
}
# Matches all of `Train_images` and `val2017`, but not a class directory such as `train station`.
SPLIT_DIRECTORY = re.compile(
    rf"({'|'.join(SPLIT_ROLES)})([-_ ]?(set|split|data|images|imgs))?[-_ ]?\d*", re.IGNORECASE
)
HASH_BUCKET_COUNT = 10  # Bucket 0 is the generated validation split.
MIN_VALIDATION_IMAGES = 2


def get_split_role(name: str) -> str | None:
    """Return "train", "val" or "test" for a split name such as `lvis_v1_val` or `TrainSet`."""
    if match := SPLIT_DIRECTORY.fullmatch(name):
        return SPLIT_ROLES[match[1].lower()]
    words = reversed(re.findall("[a-z]+", name.lower()))
    return next(filter(None, map(SPLIT_ROLES.get, words)), None)


def find_split_directory(path: str, custom_names: Collection[str] = ()) -> str:
    """Return the first directory of the relative `path` that names a split, or ""."""
    lowercase_names = [name.lower() for name in custom_names]
    directories = path.lower().split("/")[:-1]
    return next(
        (d for d in directories if d in lowercase_names or SPLIT_DIRECTORY.fullmatch(d)), ""
    )


def match_split(names: Collection[str], requested: str) -> str | None:
    """Return the one of `names` that `requested` selects: itself, with a year, or by its role.

    Only a standard name, such as `val`, may be absent.
    """
    name = requested.lower()
    candidates = [n for n in names if n.lower() == name] or [
        n for n in names if re.fullmatch(rf"{re.escape(name)}\d+", n.lower())
    ]
    if not candidates and name in SPLIT_ROLES:
        candidates = [n for n in names if get_split_role(n) == SPLIT_ROLES[name]]
        synonyms = [n for synonym in SPLIT_ROLES for n in candidates if n.lower() == synonym]
        candidates = synonyms[:1] or candidates
    if len(candidates) > 1:
        raise InputError(
            f"The data has the splits {' and '.join(sorted(candidates))}. "
            "Choose with dataset.train and dataset.val."
        )
    if not candidates and name not in SPLIT_ROLES:
        raise InputError(
            f"The data has no split named '{requested}', only "
            f"{', '.join(sorted(filter(None, names))) or 'an unnamed one'}. "
            "Check dataset.train and dataset.val."
        )
    return candidates[0] if candidates else None


def get_source_stem(record: ImageRecord) -> str:
    """The file stem, which survives a new export. Roboflow's augmented copies share it."""
    return PureWindowsPath(record.name).stem.partition(".rf.")[0]


def build_index(
    split_names: Collection[str],
    config: DatasetConfig,
    read_splits: Callable[[list[str]], SplitIndex],
    get_hash_key: Callable[[ImageRecord], str] = get_source_stem,
) -> DatasetIndex:
    """Read those of `split_names` that `config` selects. "" names the data outside any split."""
    train_names, val_name = _select_splits(split_names, config)
    train = read_splits(train_names)
    if not (train.has_objects or train.has_captions):
        raise InputError(
            "The training split has neither a usable box nor a caption."
            f"{describe_first_problem(train.problems)} Check dataset.path and dataset.train."
        )
    for name in sorted({*split_names} - {*train_names, val_name}):
        train.notes.append(
            f"The split '{name}' isn't used." if name else "Data outside the splits isn't used."
        )
    if val_name is None:
        return _split_by_hash(train, get_hash_key, "The data has no validation split")
    val = read_splits([val_name])
    if not (val.has_objects or val.has_captions):
        train.problems += val.problems
        return _split_by_hash(train, get_hash_key, f"The split '{val_name}' has no annotations")
    if config.train != config.val:
        val_paths = {record.path for record in val.records} - {None}
        if all(record.path in val_paths for record in train.records):
            return _split_by_hash(train, get_hash_key, "Both splits have the same images")
        leaked = [record for record in train.records if record.path in val_paths]
        train.problems += [Problem("photo of the validation split", r.name) for r in leaked]
        train.records = [record for record in train.records if record.path not in val_paths]
    return DatasetIndex(train, val)


def merge_splits(splits: Iterable[SplitIndex]) -> SplitIndex:
    merged = SplitIndex()
    for split in splits:
        merged.records += split.records
        merged.categories += split.categories
        merged.problems += split.problems
        merged.notes += split.notes
    return merged


def _select_splits(names: Collection[str], config: DatasetConfig) -> tuple[list[str], str | None]:
    """Without a split named for training, all those without a role are the training data."""
    train_name, val_name = (match_split(names, name) for name in (config.train, config.val))
    if len(names) == 1 and config.train != config.val:
        return list(names), None
    remaining_names = [name for name in names if name != train_name]
    if val_name == train_name and config.train != config.val:
        val_name = None
    for fallback in ("val", "test"):
        val_name = val_name or match_split(remaining_names, fallback)
    unnamed = [name for name in names if name != val_name and not get_split_role(name)]
    if not (train_name or unnamed):
        raise InputError(
            f"None of the splits {', '.join(sorted(names))} is for training. Set dataset.train."
        )
    return [train_name] if train_name else unnamed, val_name


def _split_by_hash(
    split: SplitIndex, get_hash_key: Callable[[ImageRecord], str], reason: str
) -> DatasetIndex:
    """An image's split depends only on its key, so added images move no other image."""
    keys = list(map(get_hash_key, split.records))
    buckets = sorted((derive_seed(key) % HASH_BUCKET_COUNT, key) for key in set(keys))
    val_keys = {
        key
        for rank, (bucket, key) in enumerate(buckets)
        if bucket == 0 or rank < MIN_VALIDATION_IMAGES
    }
    if len(val_keys) == len(buckets):
        raise InputError(
            f"{reason}, and {len(keys)} usable images are too few to supply one."
            f"{describe_first_problem(split.problems)} Add images."
        )
    pairs = list(zip(keys, split.records, strict=True))
    split.records = [record for key, record in pairs if key not in val_keys]
    val = SplitIndex([record for key, record in pairs if key in val_keys])
    split.notes.append(
        f"{reason}, so {len(val.records):,} of the {len(keys):,} training images are held out "
        "by a hash of their names."
    )
    return DatasetIndex(split, val, has_generated_split=True)

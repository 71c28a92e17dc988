"""One dataset gives the same prepared boxes in every format, as people save it."""

import json
import os
import shutil
from io import BytesIO

import dataset_formats as formats
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dataset_formats import BOX_WRITERS, make_config, write_file
from PIL import ExifTags, Image

from scenewright.core.context import StageContext
from scenewright.core.errors import InputError
from scenewright.data.datasets.hub_rows import parse_captions
from scenewright.data.discovery import detect_format
from scenewright.data.split import Split
from scenewright.stages.data_preparation import dataset

CLASSES = ["Hard_hat", "café table", "strawberry"]
TEXT_SUFFIXES = (".json", ".jsonl", ".csv", ".txt", ".yaml", ".xml", ".names", ".md")
DEEP_LIST = "[" * 100_000 + "]" * 100_000
each_writer = pytest.mark.parametrize("writer", BOX_WRITERS, ids=lambda writer: writer.__name__)


def prepare(path):
    """Detect the format at `path`, and return its prepared training and validation splits."""
    name, directory, file = detect_format(path)
    annotations = file and os.path.relpath(file, directory)
    config = make_config(name, path=str(directory), annotations=annotations)
    root, values = directory.with_name("workspace"), {"dataset": msgspec.to_builtins(config)}
    shutil.rmtree(root, ignore_errors=True)
    dataset.run(StageContext("dataset", root, values, (), ("data/dataset",), root, root / "tmp", 1))
    return Split(root / "data/dataset", "train"), Split(root / "data/dataset", "val")


def list_image_indices(split):
    return [int(image[0, 0, 0]) for image in split.images]


def list_boxes(*prepared_splits):
    """Return (image index, label, box in pixels) for every object."""
    return sorted(
        (
            int(split.images[split.image_indices[scene]][0, 0, 0]),
            split.summary.categories[label],
            np.round(xywh * (80, 60, 80, 60), 3).tolist(),
        )
        for split in prepared_splits
        for scene, label, xywh in zip(
            split.object_scene_indices, split.labels, split.xywh, strict=True
        )
    )


def list_expected_boxes(splits):
    examples = enumerate([*splits["train"], *splits["val"]])
    return sorted((i, CLASSES[label], box) for i, e in examples for label, box in e.objects)


@each_writer
def test_every_format_gives_the_same_boxes_also_as_windows_saves_it(tmp_path, splits, writer):
    writer(source := tmp_path / "source", splits, CLASSES)
    assert detect_format(source).format_name == BOX_WRITERS[writer]
    train, val = prepare(source)
    assert list_boxes(train, val) == list_expected_boxes(splits)
    assert (sorted(train.summary.categories), train.summary.problems) == (CLASSES, {})
    assert train.summary.generated_captions == ("train", "val")
    has_one_file = writer in (formats.write_single_json, formats.write_label_studio_coco)
    assert train.summary.has_generated_split == has_one_file
    assert has_one_file or sorted(list_image_indices(val)) == [12, 13, 14, 15]
    assert len(train.masks) == len(train.labels) * (writer is formats.write_roboflow_yolo_polygons)

    for path in source.rglob("*"):
        if path.suffix in TEXT_SUFFIXES:
            path.write_text(f"{path.read_text('utf-8')}\n\n", "utf-8-sig", newline="\r\n")
    write_file(source / "__MACOSX/._data.yaml", b"\0names: []")
    assert list_boxes(*prepare(source)) == list_expected_boxes(splits)


@each_writer
def test_a_dataset_whose_images_are_all_missing_or_corrupt_fails(tmp_path, splits, writer):
    corrupt = {k: [e._replace(content=e.name.encode()) for e in v] for k, v in splits.items()}
    writer(source := tmp_path / "source", corrupt, CLASSES)
    with pytest.raises(InputError, match=r"None of a split's \d+ images is usable.*unreadable"):
        prepare(source)
    if writer is not formats.write_parquet:
        for path in list(source.rglob("*.png")):
            path.rename(path.with_name(f"other {path.stem[6:]}.gif"))
        with pytest.raises(InputError):
            prepare(source)


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        (formats.write_yolo, "data.yaml"),
        (formats.write_single_json, "my labels.json"),
        (formats.write_imagefolder, "."),
    ],
)
def test_the_annotation_file_stands_for_its_directory(tmp_path, splits, writer, name):
    writer(tmp_path / "source", splits, CLASSES)
    assert list_boxes(*prepare(tmp_path / "source" / name)) == list_expected_boxes(splits)


def test_a_yaml_file_may_lie_outside_its_data(tmp_path, splits):
    formats.write_yolo(tmp_path / "source", splits, CLASSES)
    text = (
        (tmp_path / "source/data.yaml").read_text().replace("/content/datasets/mine", "../source")
    )
    write_file(tmp_path / "configs/mine.yaml", text)
    (tmp_path / "source/data.yaml").unlink()
    assert list_boxes(*prepare(tmp_path / "configs/mine.yaml")) == list_expected_boxes(splits)


def test_invalid_yolo_lines_are_counted_and_other_spellings_are_read(tmp_path, splits):
    formats.write_yolo(source := tmp_path / "source", splits, CLASSES)
    valid = ["2 .5 .5 .5 .5", "2.0\t0,5\t0,5\t0,5\t0,5", "2,0.5,0.5,0.5,0.5", "2 .5 .5 .5 .5 .93"]
    invalid = ["2 40 30 40 30", "2 nan .5 .5 .5", "7 .5 .5 .5 .5", "cat .5 .5 .5 .5", "2 .5"]
    write_file(source / "labels/train/image 1.txt", "\n".join(valid + invalid))
    (source / "images/train/image 2.png").unlink()
    train, _ = prepare(source)
    boxes = [box for box in list_boxes(train) if box[0] == 1]
    assert boxes == [(1, "strawberry", [20, 15, 40, 30])] * len(valid)
    assert sum(map(len, train.summary.problems.values())) == len(invalid) + 1


def test_invalid_voc_files_cost_only_themselves(tmp_path, splits):
    formats.write_voc_directories(source := tmp_path / "source", splits, CLASSES)
    write_file(source / "train/image 1.xml", "<annotation><object>")
    write_file(source / "train/image 2.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')
    write_file(source / "train/image 3.xml", "<a>" * 20_000 + "</a>" * 20_000)
    train, _ = prepare(source)
    assert sorted(list_image_indices(train)) == [0, *range(4, 12)]
    assert len(train.summary.problems["invalid XML file"]) == 2


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_split(tmp_path, splits):
    formats.write_coco(source := tmp_path / "source", splits, CLASSES)
    (source / "train2017/image 1.png").rename(source / "val2017/image 1.png")
    assert prepare(source)[0].summary.problems == {"missing photo": ["train/image 1.png"]}


def test_no_validation_image_is_trained_on(tmp_path, splits):
    formats.write_voc(source := tmp_path / "source", splits, CLASSES)
    next(source.rglob("train.txt")).unlink()  # That leaves trainval.txt.
    assert sorted(list_image_indices(prepare(source)[0])) == list(range(12))
    formats.write_yolo(source := tmp_path / "yolo", splits, CLASSES)
    config = (source / "data.yaml").read_text()
    write_file(source / "data.yaml", config.replace("images/val", "images/train"))
    train, val = prepare(source)
    assert sorted(list_image_indices(train) + list_image_indices(val)) == list(range(12))


def test_the_generated_split_survives_growth_and_keeps_augmented_copies_together(tmp_path, splits):
    val_stems = []
    for count in (40, 80):
        names = [f"{n}_jpg.rf.{copy}.png" for n in reversed(range(count)) for copy in "ab"]
        examples = [splits["train"][0]._replace(name=name) for name in names]
        formats.write_single_json(tmp_path / "source", {"train": examples, "val": []}, CLASSES)
        val_ids = prepare(tmp_path / "source")[1].ids
        val_stems.append(sorted(int(names[int(id_)].partition("_")[0]) for id_ in val_ids))
    assert val_stems[0] == [stem for stem in val_stems[1] if stem < 40] != val_stems[1]
    assert val_stems[1][::2] == val_stems[1][1::2]


def test_karpathys_restval_is_training_data(tmp_path, splits):
    formats.write_karpathy(tmp_path / "source", splits, CLASSES)
    train, val = prepare(tmp_path / "source/dataset_coco.json")
    assert (list_image_indices(train), len(val.ids)) == (list(range(12)), 4)
    assert train.get_captions(3) == [CLASSES[splits["train"][3].objects[0][0]]]


@pytest.mark.parametrize("writer", [formats.write_imagefolder, formats.write_parquet])
def test_hugging_face_boxes_are_those_of_the_upright_image(tmp_path, splits, writer):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (60, 80)).save(buffer := BytesIO(), "PNG", exif=exif)
    rotated = {k: [e._replace(content=buffer.getvalue()) for e in v] for k, v in splits.items()}
    writer(tmp_path / "source", rotated, CLASSES)
    expected = sorted((0, label, box) for _, label, box in list_expected_boxes(splits))
    assert list_boxes(*prepare(tmp_path / "source")) == expected


def test_parquet_rows_of_one_image_are_one_scene(tmp_path, splits):
    rows = [
        {"Image": {"bytes": example.content, "path": example.name}, "caption": f"{word} {index}"}
        for index, example in enumerate(splits["train"])
        for word in ("first", "second")
    ]
    (tmp_path / "source").mkdir()
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "source/train.parquet")
    for split in prepare(tmp_path / "source"):
        index = list_image_indices(split)[0]
        assert split.get_captions(0) == [f"first {index}", f"second {index}"]


@pytest.mark.parametrize(
    "value",
    [
        "['a kite', \"a boy's kite\"]",
        "['a kite'\n \"a boy's kite\"]",
        json.dumps(["a kite", "a boy's kite"]),
        ["a kite", None, "a boy's kite"],
        [{"raw": "a kite"}, {"raw": "a boy's kite"}],
    ],
)
def test_a_list_of_captions_is_read_in_any_serialization(value):
    assert parse_captions(value) == ["a kite", "a boy's kite"]
    assert parse_captions("[left] a kite [right]") == ["[left] a kite [right]"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.json", f'{{"images": [], "annotations": {DEEP_LIST}}}'),
        ("dataset.json", f'{{"images": [{{"sentences": {DEEP_LIST}}}]}}'),
        ("data.yaml", "names:\n" + "- " * 2000 + "a"),
        ("metadata.jsonl", f'{{"file_name": "a.png", "objects": {DEEP_LIST}}}'),
        ("metadata.csv", f"file_name,objects\na.png,{DEEP_LIST[95_000:-95_000]}"),
        ("train.parquet", "version https://git-lfs.invalid/spec/v1"),
    ],
    ids=lambda value: value[:14],
)
def test_deep_nesting_and_corrupt_files_are_refused(tmp_path, name, content):
    write_file(tmp_path / "source" / name, content)
    with pytest.raises(InputError):
        prepare(tmp_path / "source")

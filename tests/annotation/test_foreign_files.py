"""The images, groups and invalid records of other projects' files, and label file output."""

import json

import numpy as np
import pytest
import yaml
from annotation.test_formats import (
    BOX,
    XML,
    get_labeled_boxes,
    make_labelme_document,
    make_region,
    make_task,
)
from PIL import Image

from scenewright.annotation.conversion import convert_to_coco
from scenewright.annotation.reader import read_results
from scenewright.core.errors import InputError

REGION = make_region("rectanglelabels", x=5, y=20, width=20, height=20)
SQUARE = [[10, 10], [50, 10], [50, 50], [10, 50]]


def convert_files(directory, *contents):
    for index, content in enumerate(contents):
        text = content if isinstance(content, str) else json.dumps(content)
        (directory / f"{index}.json").write_text(text)
    return convert_to_coco(directory)


def list_file_names(document):
    return [image["file_name"] for image in document["images"]]


@pytest.mark.parametrize(
    ("data", "target", "expected"),
    [
        ({"photo": "a.jpg", "text": "b"}, {"to_name": "photo"}, "a.jpg"),
        ({"$undefined$": "/data/upload/a.JPG"}, {"to_name": "image"}, "/data/upload/a.JPG"),
        ({"url": "http://x/page", "scan": "s3://a.png?k=1"}, {}, "s3://a.png?k=1"),
        ({"image": "a.jpg", "depth": "b.png"}, {"to_name": "depth"}, "b.png"),
        ({"left_url": "a.jpg", "right_url": "b.jpg"}, {"to_name": "right"}, "b.jpg"),
        ({"pages": ["a.jpg", "b.jpg"]}, {"to_name": "pdf", "item_index": 1}, "b.jpg"),
    ],
)
def test_label_studio_image_is_found_under_any_key(tmp_path, data, target, expected):
    document, _ = convert_files(tmp_path, [make_task([REGION | target]) | {"data": data}])
    assert list_file_names(document) == [expected]


def test_label_studio_shapes_stay_on_their_own_images(tmp_path):
    regions = [REGION | {"to_name": "front"}, REGION | {"to_name": "side", "original_width": 400}]
    task = make_task(regions) | {"data": {"front": "a.jpg", "side": "b.jpg"}}
    document, _ = convert_files(tmp_path, [task])
    assert list_file_names(document) == ["a.jpg", "b.jpg"]
    assert [(item["image_id"], item["bbox"]) for item in document["annotations"]] == [
        (1, [10, 20, 40, 20]),
        (2, [20, 20, 80, 20]),
    ]
    with pytest.raises(InputError, match="several images, and none under the key 'front'"):
        convert_files(tmp_path, [task | {"data": {"one": "a.jpg", "two": "b.jpg"}}])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            [[make_task([REGION | {"original_width": None}]), make_task([REGION])]],
            "size is missing",
        ),
        ([[make_task([REGION | {"original_width": 64000}]), make_task([REGION])]], "64000 x 100"),
        ([[make_task([REGION]), {"data": 3}]], "sample 'number 2'"),
        ([[make_task([make_region("rectanglelabels", x=1), REGION])]], "lacks a coordinate"),
        ([XML.format(BOX.replace("10", "ten") + BOX)], "'ten' as its xtl"),
        ([XML.format(BOX)[:-9], XML.format(BOX)], "0.json is truncated"),
        (
            [make_labelme_document(("polygon", None), ("rectangle", [[10, 20], [50, 40]]))],
            "Expected `array`",
        ),
    ],
)
def test_an_invalid_record_is_counted_by_convert_and_stops_an_import(tmp_path, contents, message):
    document, notes = convert_files(tmp_path, *contents)
    assert get_labeled_boxes(document) == [("dog", [10, 20, 40, 20])]
    assert notes[0].startswith("skipped 1 x invalid")
    assert message in notes[1]
    with pytest.raises(InputError, match=message):
        list(read_results(tmp_path, []))


@pytest.mark.parametrize(
    "content",
    ["[" * 10**6, '{"shapes":' * 10**5, "<annotations>" + "<a>" * 10**6],
    ids=["arrays", "objects", "xml"],
)
def test_deep_nesting_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="nested too deeply"):
        convert_files(tmp_path, content)


def test_a_group_joins_only_shapes_of_one_label(tmp_path):
    labelme = make_labelme_document(("rectangle", SQUARE, 7), ("polygon", SQUARE, 7))
    labelme["shapes"][0]["label"] = "shelf"
    document, _ = convert_files(tmp_path, labelme)
    assert [label for label, _ in get_labeled_boxes(document)] == ["shelf", "dog"]
    assert ["segmentation" in item for item in document["annotations"]] == [False, True]


def test_x_anylabeling_areas_are_read(tmp_path):
    labelme = make_labelme_document(("quadrilateral", SQUARE), ("cuboid", [[60, 0], [70, 20]] * 4))
    document, notes = convert_files(tmp_path, labelme)
    assert [item["area"] for item in document["annotations"]] == [1600, 200]
    assert not notes


def test_convert_writes_yolo_labels_named_after_the_images(client, tmp_path):
    names = ["/data/upload/3/my%20dog.jpg", "../../my dog.png", "skipped.png"]
    region = make_region("rectanglelabels", "no", x=5, y=20, width=20, height=20)
    tasks = [
        make_task([region], was_cancelled="skipped" in name) | {"data": {"image": name}}
        for name in names
    ]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    output_directory = tmp_path / "yolo"
    client.run_command(
        "convert", tmp_path / "tasks.json", "--format=yolo", "--out", output_directory
    )
    assert {file.name: file.read_text() for file in (output_directory / "labels").iterdir()} == (
        dict.fromkeys(["my dog.txt", "my dog~2.txt"], "0 0.150000 0.300000 0.200000 0.200000\n")
    )
    assert yaml.safe_load((output_directory / "data.yaml").read_text())["names"] == {0: "no"}


def test_convert_writes_label_maps_with_front_objects_on_top(client, tmp_path):
    polygon = '<polygon label="cat" points="30,20;70,20;70,40;30,40" z_order="1"/>'
    (tmp_path / "a.xml").write_text(XML.format(polygon + BOX))
    output_directory = tmp_path / "maps"
    client.run_command(
        "convert", tmp_path / "a.xml", "--format=label-maps", "--out", output_directory
    )
    expected = np.zeros((100, 200))
    expected[20:40, 10:50], expected[20:40, 30:70] = 2, 1
    assert np.array_equal(Image.open(output_directory / "a.png"), expected)
    assert (output_directory / "classes.txt").read_text() == "background\ncat\ndog\n"

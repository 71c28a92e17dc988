"""The mask completion example, on discs and triangles of one category."""

import json
import runpy
import sys

import numpy as np
import pytest
from PIL import Image
from workspaces import CHECKOUT

from scenewright.structures.rle import decode_mask, encode_mask, to_coco_rle

HEIGHT, WIDTH = 48, 64
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
IS_IN_BOX = (abs(ROWS - 23.5) < 16) & (abs(COLUMNS - 35.5) < 16)
SHAPES = np.hypot(ROWS - 23.5, COLUMNS - 35.5) < 16, IS_IN_BOX & (ROWS + 12 > COLUMNS)


def write_dataset(directory, masked_count):
    """Write 8 images. The first `masked_count` have a mask, and the last a small box as well."""
    images, annotations = [], []
    for index in range(8):
        shape, name = SHAPES[index % 2], f"{index}.png"
        Image.fromarray(shape).save(directory / name)
        images.append({"id": index, "file_name": name, "height": HEIGHT, "width": WIDTH})
        annotations.append({"image_id": index, "category_id": 7, "bbox": [20, 8, 32, 32]})
        if index < masked_count:
            annotations[-1]["segmentation"] = to_coco_rle(encode_mask(shape), HEIGHT, WIDTH)
    annotations.append({"image_id": 7, "category_id": 7, "bbox": [1, 1, 4, 4]})
    document = {"images": images, "annotations": annotations, "categories": [{"id": 7}]}
    (directory / "instances.json").write_text(json.dumps(document))
    return annotations


def run_example(monkeypatch, directory, output_name):
    paths = directory / "instances.json", directory, directory / output_name
    monkeypatch.setattr(sys, "argv", ["complete_masks.py", *map(str, paths), "--steps", "25"])
    runpy.run_path(str(CHECKOUT / "examples/complete_masks.py"), run_name="__main__")
    return json.loads((directory / output_name).read_text())["annotations"]


def test_missing_masks_follow_the_image_and_the_rest_is_unchanged(tmp_path, monkeypatch):
    original = write_dataset(tmp_path, masked_count=6)
    *unchanged, disc, triangle, small = run_example(monkeypatch, tmp_path, "completed.json")
    assert [*unchanged, small] == [*original[:6], original[-1]]
    for annotation, expected in zip((disc, triangle), SHAPES, strict=True):
        mask = decode_mask(annotation["segmentation"]["counts"], HEIGHT, WIDTH)
        assert (mask & expected).sum() > 0.85 * (mask | expected).sum()
        assert annotation["model_labelled"]


@pytest.mark.parametrize(
    ("masked_count", "output_name", "message"),
    [(0, "completed.json", "only 0 masks"), (6, "instances.json", "exists")],
)
def test_unusable_arguments_are_refused(
    tmp_path, monkeypatch, capsys, masked_count, output_name, message
):
    write_dataset(tmp_path, masked_count)
    with pytest.raises(SystemExit):
        run_example(monkeypatch, tmp_path, output_name)
    assert message in capsys.readouterr().err

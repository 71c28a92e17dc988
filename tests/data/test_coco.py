import json

import numpy as np
import pytest
from dataset_formats import make_config
from PIL import Image

from scenewright.annotation.conversion import convert_to_coco
from scenewright.core.errors import InputError
from scenewright.data.datasets import coco
from scenewright.data.datasets.record_reader import RecordReader
from scenewright.structures.rle import encode_mask

WIDTH, HEIGHT = 40, 20
LEFT_HALF = np.broadcast_to(np.arange(WIDTH) < 20, (HEIGHT, WIDTH))
EXIF_ORIENTATION_TAG = 0x0112


def write_coco(root, annotations=(), images=("a.png",), split="train2017", with_images=True):
    (root / "annotations").mkdir(exist_ok=True)
    entries = [
        {"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT}
        for n, name in enumerate(images)
    ]
    instances = {
        "images": entries,
        "categories": [{"id": 90, "name": "kite"}, {"id": 3, "name": " cafe\u0301"}],
        "annotations": [
            {"image_id": 0, "category_id": 90, "bbox": [0, 0, 40, 20], **overrides}
            for overrides in annotations
        ],
    }
    captions = {
        "annotations": [{"image_id": entry["id"], "caption": " A  kite.\n"} for entry in entries]
    }
    for name, document in (("instances", instances), ("captions", captions)):
        text = json.dumps(document, ensure_ascii=False)
        (root / "annotations" / f"{name}_{split}.json").write_text(text, "utf-8-sig")
    if with_images:
        (root / split).mkdir()
        Image.fromarray(LEFT_HALF * np.uint8(255)).save(root / split / "a.png")
    return root / split


def read_scenes(root, split="train"):
    index = coco.read_index(root, make_config("coco", train=split, val=split), None)
    reader = RecordReader(index.train, index.categories, 16, 16)
    return list(reader), reader.problems


@pytest.mark.parametrize(
    "segmentation",
    [
        [[0, 0, 20, 0, 20, 20, 0, 20], [1, 1, 2, 2]],
        [[0, 0, 10, 0, 10, 20, 0, 20], [10, 0, 20, 0, 20, 20, 10, 20]],
        [["0", "0", "20", "0", "20", "20", "0", "20"]],
        [0, 0, 20, 0, 20, 20, 0, 20],
        [[0, 0], [20, 0], [20, 20], [0, 20]],
        [[[0, 0], [20, 0], [20, 20], [0, 20]]],
        {"size": [HEIGHT, WIDTH], "counts": [0, 400, 400]},
        {"size": [HEIGHT, WIDTH], "counts": encode_mask(LEFT_HALF)},
    ],
)
def test_all_segmentation_formats_decode_to_the_same_mask(tmp_path, segmentation):
    write_coco(tmp_path, [{"segmentation": segmentation, "iscrowd": 1.0}, {}])
    (scene,), problems = read_scenes(tmp_path)
    kite, _ = scene.instances
    assert (kite.label, kite.xywh, kite.is_crowd, problems) == ("kite", (0, 0, 1, 1), True, [])
    assert np.array_equal(kite.mask > 127, np.broadcast_to(np.arange(16) < 8, (16, 16)))


def test_a_grayscale_image_without_objects_is_a_scene(tmp_path):
    write_coco(tmp_path)
    (scene,), problems = read_scenes(tmp_path)
    assert (scene.captions, scene.instances, scene.image.shape) == (["A kite."], [], (16, 16, 3))
    assert not problems


@pytest.mark.parametrize("is_annotated_after_exif", [True, False])
def test_an_image_with_exif_rotation_aligns_with_its_annotations(tmp_path, is_annotated_after_exif):
    image_directory = write_coco(tmp_path, images=["a.jpg"])
    image, exif = Image.open(image_directory / "a.png"), Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = 6
    (image.rotate(90, expand=True) if is_annotated_after_exif else image).save(
        image_directory / "a.jpg", exif=exif
    )
    (scene,), _ = read_scenes(tmp_path)
    assert scene.image[:, :6].min() > 200
    assert scene.image[:, 10:].max() < 50


def test_invalid_records_are_reported_and_skipped(tmp_path):
    annotations = [
        {"bbox": [30, 10, 50, 50], "category_id": "3", "segmentation": []},
        {"bbox": [5, 5, 0, 3]},
        {"category_id": 7},
        {"image_id": 99},
        {"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5, 5]}},
    ]
    image_directory = write_coco(
        tmp_path, annotations, ["a.png", "gone.png", "broken.png", "square.png"]
    )
    (image_directory / "broken.png").write_bytes((image_directory / "a.png").read_bytes()[:50])
    Image.new("RGB", (9, 9)).save(image_directory / "square.png")
    scenes, problems = read_scenes(tmp_path)
    assert [scene.image is not None for scene in scenes] == [True, False, False]
    instances = [(instance.label, instance.xywh, instance.mask) for instance in scenes[0].instances]
    assert instances == [("café", (0.75, 0.5, 0.25, 0.5), None), ("kite", (0, 0, 1, 1), None)]
    assert dict(problems) == {
        "box without area": "a.png: kite",
        "unlisted category": "a.png: category_id 7 is not in `categories`",
        "unusable mask": "a.png: kite: its runs don't add up to its size",
        "missing photo": "gone.png",
        "unreadable photo": "broken.png",
        "photo of another shape than listed": "square.png: 40 x 20 listed, 9 x 9 in the file",
        "box that was clipped to its image": "a.png: café",
        "annotation of an unlisted image": "image_id 99 is not in `images`",
    }


def test_a_file_in_another_encoding_raises_an_error_with_the_fix(tmp_path):
    write_coco(tmp_path)
    path = tmp_path / "annotations/captions_train2017.json"
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_scenes(tmp_path)


def test_images_are_optional(tmp_path):
    write_coco(tmp_path, [{}], with_images=False)
    (scene,), problems = read_scenes(tmp_path)
    assert (scene.image, len(scene.instances), problems) == (None, 1, [])


def test_two_years_are_ambiguous(tmp_path):
    write_coco(tmp_path, split="train2014")
    write_coco(tmp_path, split="train2017")
    with pytest.raises(InputError, match="train2014 and train2017"):
        read_scenes(tmp_path)
    (scene,), _ = read_scenes(tmp_path, "train2014")
    assert scene.source.path == tmp_path / "train2014/a.png"


def edit_instances(root, edit):
    path = root / "annotations/instances_train2017.json"
    document = json.loads(path.read_text("utf-8-sig"))
    edit(document)
    path.write_text(json.dumps(document))
    return path


def read_both_ways(root):
    """Return the pixel boxes that the dataset reader and `annotate convert` find in one file."""
    scenes, _ = read_scenes(root)
    document, _ = convert_to_coco(root / "annotations/instances_train2017.json")
    dataset_boxes = [np.multiply(item.xywh, (WIDTH, HEIGHT) * 2) for item in scenes[0].instances]
    return np.array(dataset_boxes), np.array([item["bbox"] for item in document["annotations"]])


MASK_RLE = {"size": [HEIGHT, WIDTH], "counts": encode_mask(LEFT_HALF)}


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ({"bbox": None, "segmentation": [[4, 2, 24, 2, 10, 12]]}, [4, 2, 20, 10]),
        ({"bbox": [], "segmentation": MASK_RLE}, [0, 0, 20, 20]),
        ({"bbox": ["4", "2", "20.0", "10"], "category_id": 90.0}, [4, 2, 20, 10]),
        ({"bbox": [10, 8, 16, 4], "attributes": {"rotation": 90}}, [16, 2, 4, 16]),
        (
            {"bbox": [0, 0, 20, 20], "segmentation": MASK_RLE, "attributes": {"rotation": 70}},
            [0, 0, 20, 20],
        ),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, [4, 2, 20, 10]),
        ({"bbox": [20, 10, 36, 18]}, [20, 10, 16, 8]),
        ({"bbox": [0.75, 0.75, 0.4, 0.4]}, [22, 11, 16, 8]),
    ],
)
def test_datasets_and_annotators_read_the_same_boxes(tmp_path, annotation, expected):
    write_coco(tmp_path, [annotation] * 2)
    for boxes in read_both_ways(tmp_path):
        assert boxes == pytest.approx(np.array([expected] * 2))


@pytest.mark.parametrize(
    "annotation",
    [
        {"bbox": [1, 2, 3]},
        {"bbox": [1, 2, float("nan"), 4]},
        {"bbox": "1,2,3,4"},
        {"bbox": [0.1, 0.1, 0.2, 0.2]},
        {"image_id": None},
        {"category_id": [90]},
    ],
)
def test_an_invalid_annotation_costs_only_itself(tmp_path, annotation):
    write_coco(tmp_path, [{}, annotation])
    (scene,), problems = read_scenes(tmp_path)
    assert (len(scene.instances), len(problems)) == (1, 1)


@pytest.mark.parametrize(
    "segmentation",
    [
        [[0, 0, 1e12, 0, 5, 1e12]],
        {"size": [10**6, 10**6], "counts": [0, 10**12]},
        {"size": [HEIGHT, WIDTH], "counts": "5"},
        "polygon 1",
    ],
)
def test_an_invalid_mask_leaves_its_box(tmp_path, segmentation):
    write_coco(tmp_path, [{"segmentation": segmentation}])
    (scene,), ((category, _),) = read_scenes(tmp_path)
    assert (scene.instances[0].mask, category) == (None, "unusable mask")


def test_cvats_masks_are_no_crowds(tmp_path):
    mask = {"segmentation": MASK_RLE, "iscrowd": 1}
    write_coco(tmp_path, [mask | {"attributes": {"occluded": False}}, mask, {}])
    (scene,), _ = read_scenes(tmp_path)
    assert [instance.is_crowd for instance in scene.instances] == [False, True, False]


@pytest.mark.parametrize("with_images", [True, False])
def test_a_mistyped_size_costs_only_its_image(tmp_path, with_images):
    polygon = {"segmentation": [[0, 0, 20, 0, 20, 20]]}
    write_coco(tmp_path, [polygon, {"image_id": 1}], ["a.png"] * 2, with_images=with_images)
    edit_instances(tmp_path, lambda file: file["images"][0].update(width=40000, height=20000))
    (scene,), ((_, location),) = read_scenes(tmp_path)
    assert (scene.id, location[:20]) == ("1", "a.png: 40000 x 20000")


def test_a_missing_size_is_read_from_the_image_or_noted(tmp_path):
    write_coco(tmp_path, [{"bbox": [0, 0, 20, 10]}, {"image_id": 1}], ["a.png"] * 2)
    path = edit_instances(tmp_path, lambda file: file["images"][0].update(width=None, height=""))
    assert read_scenes(tmp_path)[0][0].instances[0].xywh == (0, 0, 0.5, 0.5)
    document, notes = convert_to_coco(path)
    assert len(document["annotations"]) == 1
    assert "a.png" in "".join(notes)


def test_one_id_for_two_categories_is_refused(tmp_path):
    write_coco(tmp_path, [{}])
    edit_instances(tmp_path, lambda file: file["categories"][1].update(id=90))
    with pytest.raises(InputError, match="category id 90 is both 'kite' and 'café'"):
        read_scenes(tmp_path)

"""Write one dataset in each format and arrangement, as the tools that produce it do."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from scenewright.data.config import DatasetConfig


class Example(NamedTuple):
    """`content` is the image file. `objects` are (class index, [x, y, width, height] in pixels)."""

    name: str
    content: bytes
    size: tuple[int, int]
    objects: list

    @property
    def stem(self):
        return Path(self.name).stem


def make_config(name, **changes):
    values = {"path": "source", "annotations": None, "download": False, "originals": ()}
    values |= {"train": "train", "val": "val", "size": 16, "mask_size": 16, "demo_scenes": (1, 1)}
    return DatasetConfig(name=name, **values | changes)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def write_images(directory, examples):
    for example in examples:
        write_file(directory / example.name, example.content)


def to_corners(box):
    x, y, w, h = box
    return [x, y, x + w, y + h]


def to_polygon(box):
    left, top, right, bottom = to_corners(box)
    return [left, top, right, top, right, bottom, left, bottom]


def build_coco(examples, classes, name_image=lambda name: {"file_name": name}, **extra_fields):
    images = [
        {"id": index, "width": example.size[0], "height": example.size[1]}
        | name_image(example.name)
        for index, example in enumerate(examples)
    ]
    annotations = [
        {"image_id": index, "category_id": label + 1, "bbox": box, **extra_fields}
        for index, example in enumerate(examples)
        for label, box in example.objects
    ]
    categories = [{"id": label, "name": name} for label, name in enumerate(classes, 1)]
    return {"images": images, "annotations": annotations, "categories": categories}


def write_coco(root, splits, classes):
    for split, examples in splits.items():
        write_images(root / f"{split}2017", examples)
        document = build_coco(examples, classes)
        write_file(root / f"annotations/instances_{split}2017.json", json.dumps(document))


def write_single_json(root, splits, classes):
    examples = [*splits["train"], *splits["val"]]
    write_images(root, examples)
    write_file(root / "my labels.json", json.dumps(build_coco(examples, classes)))


def write_roboflow_coco(root, splits, classes):
    for split, examples in zip(("train", "valid"), splits.values(), strict=True):
        write_images(root / split, examples)
        document = build_coco(examples, classes, segmentation=[])
        for category in document["categories"]:
            category["supercategory"] = "project"
        document["categories"].insert(0, {"id": 0, "name": "project", "supercategory": "none"})
        write_file(root / split / "_annotations.coco.json", json.dumps(document))


def write_cvat_coco(root, splits, classes):
    for split, examples in zip(("Train", "Validation"), splits.values(), strict=True):
        write_images(root / "images" / split, examples)
        document = build_coco(examples, classes, attributes={"occluded": False, "rotation": 0.0})
        write_file(root / f"annotations/instances_{split}.json", json.dumps(document))


def write_label_studio_coco(root, splits, classes):
    examples = [*splits["train"], *splits["val"]]
    write_images(root / "images", examples)
    document = build_coco(examples, classes, lambda name: {"file_name": f"C:\\upload\\3\\{name}"})
    write_file(root / "result.json", json.dumps(document))


def write_lvis(root, splits, classes):
    for split, examples in splits.items():  # LVIS's validation split has COCO's training images.
        write_images(root / "train2017", examples)
        document = build_coco(
            examples, classes, lambda name: {"coco_url": f"http://images.invalid/train2017/{name}"}
        )
        write_file(root / f"lvis_v1_{split}.json", json.dumps(document))


def format_yolo_labels(example, as_polygons=False):
    lines = []
    for label, (x, y, w, h) in example.objects:
        values = to_polygon((x, y, w, h)) if as_polygons else [x + w / 2, y + h / 2, w, h]
        fractions = (value / example.size[index % 2] for index, value in enumerate(values))
        lines.append(f"{label} {' '.join(f'{fraction:.7f}' for fraction in fractions)}\n")
    return "".join(lines)


def write_yolo(root, splits, classes):
    for split, examples in splits.items():
        write_images(root / "images" / split, examples)
        for example in examples:
            write_file(root / "labels" / split / f"{example.stem}.txt", format_yolo_labels(example))
    names = "".join(f"  {index}: {json.dumps(name)}\n" for index, name in enumerate(classes))
    paths = "path: /content/datasets/mine\ntrain: images/train\nval: images/val\ntest:\n"
    write_file(root / "data.yaml", f"{paths}names:\n{names}")


def write_roboflow_yolo_polygons(root, splits, classes):
    for split, examples in zip(("train", "valid"), splits.values(), strict=True):
        write_images(root / split / "images", examples)
        for example in examples:
            labels = format_yolo_labels(example, as_polygons=True)
            write_file(root / split / "labels" / f"{example.stem}.txt", labels)
    paths = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    write_file(root / "data.yaml", f"{paths}nc: {len(classes)}\nnames: {list(classes)}\n")


def write_darknet(root, splits, classes):
    for split, examples in zip(("train", "valid"), splits.values(), strict=True):
        write_images(root / "obj", examples)
        for example in examples:
            write_file(root / f"obj/{example.stem}.txt", format_yolo_labels(example))
        write_file(root / f"{split}.txt", "".join(f"data/obj/{e.name}\n" for e in examples))
    write_file(root / "obj.names", "\n".join(classes))


def format_voc(example, classes, origin):
    objects = []
    for label, (x, y, w, h) in example.objects:
        corners = {"xmin": x + origin, "ymin": y + origin, "xmax": x + w, "ymax": y + h}
        box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners.items())
        part = f"<part><name>head</name><bndbox>{box}</bndbox></part>"
        objects.append(
            f"<object>{part}<name>{classes[label]}</name><bndbox>{box}</bndbox></object>"
        )
    size = "<size><width>{}</width><height>{}</height></size>".format(*example.size)
    return f"<annotation>\n<filename>old.jpg</filename>{size}\n{''.join(objects)}</annotation>"


def write_voc(root, splits, classes):
    root /= "VOCdevkit/VOC2012"
    for split, examples in (splits | {"trainval": [*splits["train"], *splits["val"]]}).items():
        write_file(root / f"ImageSets/Main/{split}.txt", "".join(f"{e.stem}\n" for e in examples))
    write_images(root / "JPEGImages", examples)
    for example in examples:
        write_file(root / f"Annotations/{example.stem}.xml", format_voc(example, classes, 1))


def write_voc_directories(root, splits, classes):
    for split, examples in splits.items():
        write_images(root / split, examples)
        for example in examples:
            write_file(root / split / f"{example.stem}.xml", format_voc(example, classes, 0))


def write_imagefolder(root, splits, classes):
    for split, examples in zip(("train", "validation"), splits.values(), strict=True):
        write_images(root / split, examples)
        rows = (
            {
                "file_name": example.name,
                "objects": {
                    "bbox": [box for _, box in example.objects],
                    "categories": [label for label, _ in example.objects],
                },
            }
            for example in examples
        )
        write_file(root / split / "metadata.jsonl", "\n".join(map(json.dumps, rows)))
    labels = {"name": "categories", "dtype": {"class_label": {"names": dict(enumerate(classes))}}}
    features = [{"name": "objects", "sequence": [labels]}]
    write_file(
        root / "README.md", f"---\ndataset_info: {json.dumps({'features': features})}\n---\n"
    )


def write_imagefolder_csv(root, splits, classes):
    for split, examples in zip(("training", "testing"), splits.values(), strict=True):
        write_images(root / split, examples)
        with (root / split / "metadata.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerow(["file_name", "objects"])
            csv.writer(file).writerows(
                (e.name, [{"label": classes[i], "bbox": to_corners(box)} for i, box in e.objects])
                for e in examples
            )


def write_parquet(root, splits, classes):
    features = {"objects": {"feature": {"category": {"names": classes, "_type": "ClassLabel"}}}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    (root / "data").mkdir(parents=True)
    for split, examples in zip(("train", "validation"), splits.values(), strict=True):
        rows = [
            {
                "image": {"bytes": example.content, "path": None},
                "objects": {
                    "bbox": [list(map(float, box)) for _, box in example.objects],
                    "category": [label for label, _ in example.objects],
                },
            }
            for example in examples
        ]
        table = pa.Table.from_pylist(rows, metadata=metadata)
        pq.write_table(table, root / f"data/{split}-00000-of-00001-3f2a.parquet")


def write_karpathy(root, splits, classes):
    """Each image has one caption, which lists its classes."""
    images = []
    for split, examples in splits.items():
        write_images(root / "val2014", examples)
        images += [
            {
                "filepath": "val2014",
                "filename": example.name,
                "split": "restval" if split == "train" and index % 2 else split,
                "sentences": [{"raw": " and ".join(classes[i] for i, _ in example.objects)}],
            }
            for index, example in enumerate(examples)
        ]
    write_file(root / "dataset_coco.json", json.dumps({"images": images, "dataset": "coco"}))


# Each writer of boxes, with the `dataset.name` that reads its files.
BOX_WRITERS = {
    write_coco: "coco",
    write_single_json: "coco",
    write_roboflow_coco: "coco",
    write_cvat_coco: "coco",
    write_label_studio_coco: "coco",
    write_lvis: "coco",
    write_yolo: "yolo",
    write_roboflow_yolo_polygons: "yolo",
    write_darknet: "yolo",
    write_voc: "voc",
    write_voc_directories: "voc",
    write_imagefolder: "imagefolder",
    write_imagefolder_csv: "imagefolder",
    write_parquet: "parquet",
}

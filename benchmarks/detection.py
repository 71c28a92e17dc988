"""Train on boxes alone, beside the same images with their captions and masks.

    python benchmarks/detection.py COCO DIR [options of `scenewright init`]

COCO has `train/`, `val/` and `annotations/`. Its images that show one of six classes are written
twice, with those classes renamed: as YOLO boxes, and as COCO with captions and masks. `init`
chooses the preset for the first, and the second uses the same one.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from preset import time_run

from scenewright.core.config import read_yaml

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import dataset_formats

NEW_NAMES = {
    "person": "worker",
    "car": "Delivery_Van",
    "chair": "stool",
    "bottle": "gas-canister",
    "umbrella": "canopy",
    "kite": "zorblat",
}


def write_datasets(source: Path, directory: Path) -> None:
    splits = {}
    for split in ("train", "val"):
        instances, captions = (
            json.loads((source / f"annotations/{name}_{split}.json").read_text())
            for name in ("instances", "captions")
        )
        ids = {category["name"]: category["id"] for category in instances["categories"]}
        labels = {ids[name]: label for label, name in enumerate(NEW_NAMES)}
        annotations = [
            annotation
            for annotation in instances["annotations"]
            if annotation["category_id"] in labels and not annotation["iscrowd"]
        ]
        objects = defaultdict(list)
        for item in annotations:
            objects[item["image_id"]].append((labels[item["category_id"]], item["bbox"]))
        images = [image for image in instances["images"] if image["id"] in objects]
        splits[split] = [
            dataset_formats.Example(
                image["file_name"],
                (source / split / image["file_name"]).read_bytes(),
                (image["width"], image["height"]),
                objects[image["id"]],
            )
            for image in images
        ]
        categories = [{"id": ids[name], "name": new_name} for name, new_name in NEW_NAMES.items()]
        documents = {
            "instances": {"images": images, "categories": categories, "annotations": annotations},
            "captions": {
                "annotations": [c for c in captions["annotations"] if c["image_id"] in objects]
            },
        }
        dataset_formats.write_images(directory / "coco" / split, splits[split])
        for name, document in documents.items():
            path = directory / f"coco/annotations/{name}_{split}.json"
            dataset_formats.write_file(path, json.dumps(document))
    dataset_formats.write_yolo(directory / "yolo", splits, list(NEW_NAMES.values()))


def print_scores(root: Path) -> None:
    metrics = json.loads((root / "data/metrics.json").read_text())
    rows = ("predicted", "true_boxes", "true_masks", "real")
    for row, key in (("boxes", "counting_accuracy"), *((row, "kid") for row in rows)):
        score = metrics[row][key]
        interval = f"[{score['low']:.4f}, {score['high']:.4f}]"
        print(f"{root.name} {row} {key}: {score['value']:.4f} {interval}, n = {score['samples']}")


def main(source: Path, directory: Path, options: list[str]) -> None:
    write_datasets(source, directory / "data")
    boxes_root, full_root = directory / "boxes", directory / "captions-and-masks"
    time_run(boxes_root, [f"--data={directory / 'data/yolo/data.yaml'}", *options])
    print_scores(boxes_root)
    preset = read_yaml(boxes_root / "dvc.yaml")["stages"]["versions"]["meta"]["preset"]
    time_run(full_root, [f"--data={directory / 'data/coco'}", f"--preset={preset}", *options])
    print_scores(full_root)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

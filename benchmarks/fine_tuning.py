"""Compare `init_from=bundled` with random weights, on CUB's birds as a detection dataset.

    python benchmarks/fine_tuning.py BIRDS DIR [--steps N] [scratch] [bundled]

Each species is a class, every fifth image is for validation, and the captions are left out. Both
runs have the params of `coco-large`. The one from `bundled` gets a quarter of the steps.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from bundled import print_scores
from bundled_images import extract_features, read_scenes
from joblib import Memory
from PIL import Image

import scenewright
from scenewright.core.config import read_yaml
from scenewright.evaluation.feature_extractors import compute_distance_scores
from scenewright.flows import scaffold
from scenewright.models.layout_to_image.sample import generate_images, load_generator

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import dataset_formats

VALIDATION_INTERVAL = 5


def read_rows(path):
    return {key: values for key, *values in map(str.split, path.read_text().splitlines())}


def write_yolo_dataset(source, directory):
    names, boxes = read_rows(source / "images.txt"), read_rows(source / "bounding_boxes.txt")
    species = sorted({Path(name).parent.name for (name,) in names.values()})
    splits = {"train": [], "val": []}
    for index, (key, (name,)) in enumerate(names.items()):
        path = source / "images" / name
        objects = [(species.index(path.parent.name), list(map(float, boxes[key])))]
        with Image.open(path) as image:
            example = dataset_formats.Example(path.name, path.read_bytes(), image.size, objects)
        splits["train" if index % VALIDATION_INTERVAL else "val"].append(example)
    dataset_formats.write_yolo(directory, splits, [name.partition(".")[2] for name in species])


def train_and_score(root, step_count, init_from):
    """Print the distances between the validation images and those from their true boxes."""
    changes = {"layout.steps": step_count, "layout.init_from": init_from}
    scenewright.load(root).run("train_layout", params=changes)
    params = read_yaml(root / "params.yaml")
    layouts, real_images = read_scenes(root, "val", params["validation"]["samples"])
    model = load_generator(root / "data/models/layout")
    images = np.stack(list(generate_images(model, layouts, seed=0)))
    memory = Memory(root.with_name("cache"), verbose=0)
    for key in ("judge", "second_judge"):
        print(f"== init_from={init_from}, {step_count} steps, {params[key]['model']}")
        real_features = memory.cache(extract_features)(params[key], real_images)
        features = extract_features(params[key], images)
        print_scores(compute_distance_scores(features, real_features, key))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("birds", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("runs", nargs="*", default=["scratch", "bundled"])
    parser.add_argument("--steps", type=int, default=800)
    options = parser.parse_intermixed_args()
    root, data_directory = options.directory / "workspace", options.directory / "yolo"
    if not root.exists():
        write_yolo_dataset(options.birds / "CUB_200_2011", data_directory)
        scaffold.create(root, "coco-large", data_directory / "data.yaml", {})
    if "scratch" in options.runs:
        train_and_score(root, options.steps, None)
    if "bundled" in options.runs:
        train_and_score(root, options.steps // 4, "bundled")

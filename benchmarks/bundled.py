"""Score a captioner on real images, and a mask generator on true boxes.

    python benchmarks/bundled.py CAPTION_WORKSPACE MASK_WORKSPACE [--models bundled] [--sheet FILE]

Each workspace supplies its prepared validation split. The second needs true masks.
"""

import argparse
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

import scenewright
from scenewright.data.split import Split
from scenewright.evaluation.language import compute_caption_scores
from scenewright.models.mask_generator.evaluate import compute_mask_scores
from scenewright.structures.layout import Layout, LayoutObject

SHEET_CATEGORIES = ("person", "giraffe", "zebra", "elephant", "airplane", "umbrella")
SHEET_COLUMN_COUNT = 12


def print_scores(scores):
    for name, score in scores.items():
        print(f"{name}: {score.value:.4f} ({score.low:.4f} to {score.high:.4f}), n={score.samples}")


def score_captioner(workspace, root):
    split = Split(root / "data/dataset", "val")
    images = [Image.fromarray(split.images[index]) for index in split.image_indices]
    references = [split.get_captions(index) for index in range(len(images))]
    return compute_caption_scores(workspace.describe(images), references)


def score_masks(workspace, root):
    train, val = (Split(root / "data/dataset", name) for name in ("train", "val"))
    return compute_mask_scores(workspace.load_network("masks"), train, val, len(val.ids), seed=0)


def render_mask_sheet(workspace):
    """One row per category, with the masks of one box under successive sample ids."""
    template = Layout("", "", 64, 64)
    layouts = [
        replace(template, id=str(column), things=(LayoutObject(name, (0.2, 0.2, 0.6, 0.6)),))
        for name in SHEET_CATEGORIES
        for column in range(SHEET_COLUMN_COUNT)
    ]
    masks = [sample.layout.things[0].mask for sample in workspace.draw(layouts, until="masks")]
    rows = np.reshape(masks, (len(SHEET_CATEGORIES), SHEET_COLUMN_COUNT, 64, 64))
    return Image.fromarray(np.hstack(np.hstack(rows)) > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("caption_workspace", type=Path)
    parser.add_argument("mask_workspace", type=Path)
    parser.add_argument("--models", default="bundled", help="What -C takes.")
    parser.add_argument("--sheet", type=Path, help="Also write unpicked masks to this image.")
    options = parser.parse_args()
    workspace = scenewright.load(options.models)
    if options.sheet:
        render_mask_sheet(workspace).save(options.sheet)
    print_scores(score_masks(workspace, options.mask_workspace))
    print_scores(score_captioner(workspace, options.caption_workspace))

"""Predict the missing masks of a COCO instances file from the masks that it has.

    python examples/complete_masks.py INSTANCES.json IMAGE_DIRECTORY OUTPUT.json

A decoder on frozen EfficientNet features learns to segment the crop of a box. Each mask that it
adds to the output is marked with `"model_labelled": true`. Crowds and small boxes get none.
"""

import argparse
import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from tqdm import tqdm

from scenewright.core.batching import iterate_batches
from scenewright.core.config import BackboneConfig
from scenewright.core.revisions import pin_revisions
from scenewright.nn.backbones import Backbone
from scenewright.storage.tensors import normalize_pixels
from scenewright.structures.masks import crop_to_boxes, paste_masks
from scenewright.structures.rle import Segmentation, decode_segmentation, encode_mask, to_coco_rle
from scenewright.training.config import TrainingConfig
from scenewright.training.module import TrainingModule
from scenewright.training.step import StepRunner

BACKBONE = BackboneConfig(
    model=pin_revisions("timm/efficientnet_lite0.ra_in1k"), size=128, stages=(0, 1, 2, 3, 4)
)
DECODER_CHANNELS = (96, 64, 48, 24, 8)
IMAGE_SIZE = 96  # All images are resized to it, so those with and without masks are equally sharp.
MASK_SIZE = BACKBONE.size // 2
CROP_MARGIN = 0.1  # On each side, as a fraction of the box.
MIN_BOX_SIZE = 0.15  # Of the longer side, as a fraction of the image.
HELD_OUT_INTERVAL = 16  # The masks of every 16th image measure the decoder and don't train it.
BATCH_SIZE = 24


def build_conv_block(in_channels, out_channels):
    convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


class MaskDecoder(nn.Module):
    """A U-Net's decoder: a crop's feature maps and its label -> logits (B, M, M)."""

    def __init__(self, feature_channels, label_count):
        super().__init__()
        channels = DECODER_CHANNELS
        self.class_embedding = nn.Embedding(label_count, channels[0])
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Conv2d(in_channels, out_channels, 1), nn.BatchNorm2d(out_channels))
            for in_channels, out_channels in zip(feature_channels[::-1], channels, strict=True)
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(build_conv_block(wide, wide), build_conv_block(wide, narrow))
            for wide, narrow in pairwise(channels)
        )
        self.head = nn.Sequential(nn.ReLU(), nn.Conv2d(channels[-1], 1, 3, padding=1))
        self.to(memory_format=torch.channels_last)

    def forward(self, feature_maps, labels):
        scales = zip(self.projections, feature_maps[::-1], strict=True)
        coarsest, *skips = (projection(features) for projection, features in scales)
        hidden = coarsest + self.class_embedding(labels)[..., None, None]
        for block, skip in zip(self.blocks, skips, strict=True):
            hidden = F.interpolate(block(hidden), scale_factor=2, mode="bilinear") + skip
        return self.head(hidden)[:, 0]


class Segmenter(TrainingModule):
    def __init__(self, label_count):
        super().__init__()
        self.backbone = Backbone(BACKBONE)
        self.model = MaskDecoder(self.backbone.channels, label_count)

    def forward(self, batch):
        crops, labels, masks = batch
        logits = self.model(self.backbone(crops), labels)
        return {"cross_entropy": F.binary_cross_entropy_with_logits(logits, masks)}


class CocoObjects:
    """The non-crowd annotations of `document` whose boxes reach MIN_BOX_SIZE."""

    def __init__(self, document, image_directory):
        self.image_directory = image_directory
        self.images = {image["id"]: image for image in document["images"]}
        self.labels = {entry["id"]: label for label, entry in enumerate(document["categories"])}
        self.annotations = [
            annotation
            for annotation in document["annotations"]
            if not annotation.get("iscrowd")
            and min(annotation["bbox"][2:]) > 0
            and max(self.get_box(annotation)[2:]) >= MIN_BOX_SIZE
        ]

    def get_shape(self, annotation):
        image = self.images[annotation["image_id"]]
        return image["height"], image["width"]

    def get_box(self, annotation):
        height, width = self.get_shape(annotation)
        return np.float32(annotation["bbox"]) / np.float32([width, height, width, height])

    def read_pixels(self, annotation):
        path = self.image_directory / self.images[annotation["image_id"]]["file_name"]
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB").resize((IMAGE_SIZE, IMAGE_SIZE)))

    def read_mask(self, annotation):
        segmentation = msgspec.convert(annotation["segmentation"], Segmentation)
        mask = decode_segmentation(segmentation, *self.get_shape(annotation))
        return np.zeros(self.get_shape(annotation), bool) if mask is None else mask

    def load_crops(self, annotations, jitter=0.0):
        """Return the crops (B, 3, S, S), their labels (B,) and their boxes with margins (B, 4)."""
        corners, sizes = torch.tensor(np.stack(list(map(self.get_box, annotations)))).chunk(2, 1)
        before, after = sizes * (CROP_MARGIN + jitter * torch.randn(2, *sizes.shape))
        xywh = torch.cat([corners - before, before + sizes + after], 1)
        images = normalize_pixels(torch.tensor(np.stack(list(map(self.read_pixels, annotations)))))
        labels = torch.tensor([self.labels[entry["category_id"]] for entry in annotations])
        return crop_to_boxes(images, xywh, BACKBONE.size), labels, xywh

    def load_training_batch(self, annotations):
        crops, labels, xywh = self.load_crops(annotations, jitter=CROP_MARGIN / 4)
        masks = [torch.tensor(self.read_mask(entry))[None, None].float() for entry in annotations]
        masks = torch.cat([F.adaptive_avg_pool2d(mask, 2 * IMAGE_SIZE) for mask in masks])
        masks = crop_to_boxes(masks, xywh, MASK_SIZE)[:, 0].clamp(0, 1)
        if torch.rand(()) < 0.5:
            crops, masks = crops.flip(-1), masks.flip(-1)
        return crops, labels, masks


def train_segmenter(objects, annotations, step_count):
    """A category is sampled in proportion to the square root of its frequency."""
    config = TrainingConfig(
        steps=step_count,
        batch_size=BATCH_SIZE,
        lr=0.003,
        betas=(0.9, 0.99),
        weight_decay=0.05,
        lr_decay_fraction=0.6,
        ema_decay=0.98,
        muon_lr_scale=0.5,
    )
    counts = Counter(annotation["category_id"] for annotation in annotations)
    weights = torch.tensor([counts[entry["category_id"]] ** -0.5 for entry in annotations])
    segmenter = Segmenter(len(objects.labels))
    runner = StepRunner(segmenter, config)
    for _ in tqdm(range(step_count), "training", mininterval=10):
        indices = torch.multinomial(weights, BATCH_SIZE, replacement=True)
        runner.run_step(objects.load_training_batch([annotations[index] for index in indices]))
    segmenter.model = runner.state.ema_model
    return segmenter


@torch.no_grad()
def predict_masks(segmenter, objects, annotations):
    """Yield each annotation's mask, at the size of its image."""
    for batch in iterate_batches(tqdm(annotations, "predicting", mininterval=10), BATCH_SIZE):
        crops, labels, xywh = objects.load_crops(batch)
        masks = segmenter.model(segmenter.backbone(crops), labels).sigmoid()
        for annotation, mask, box in zip(batch, masks, xywh, strict=True):
            yield paste_masks(mask, box, *objects.get_shape(annotation)).numpy() >= 0.5


def measure_mean_iou(segmenter, objects, annotations):
    true_masks = map(objects.read_mask, annotations)
    pairs = zip(predict_masks(segmenter, objects, annotations), true_masks, strict=True)
    return np.mean([(mask & true).sum() / max((mask | true).sum(), 1) for mask, true in pairs])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("instances", "image_directory", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists.")
    document = json.loads(options.instances.read_bytes())
    objects = CocoObjects(document, options.image_directory)
    held_out_ids = set(list(objects.images)[::HELD_OUT_INTERVAL])
    masked = [entry for entry in objects.annotations if entry.get("segmentation")]
    held_out = [entry for entry in masked if entry["image_id"] in held_out_ids]
    train = [entry for entry in masked if entry["image_id"] not in held_out_ids]
    if not train or not held_out:
        parser.error(f"{options.instances} has only {len(masked)} masks to learn from.")

    torch.manual_seed(0)
    segmenter = train_segmenter(objects, train, options.steps)
    iou = measure_mean_iou(segmenter, objects, held_out)
    print(f"Mean IoU on {len(held_out)} held-out masks: {iou:.3f}")
    unmasked = [entry for entry in objects.annotations if not entry.get("segmentation")]
    for annotation, mask in zip(unmasked, predict_masks(segmenter, objects, unmasked), strict=True):
        if mask.any():
            rle = to_coco_rle(encode_mask(mask), *mask.shape)
            annotation |= {"segmentation": rle, "model_labelled": True}
    options.output.write_text(json.dumps(document))


if __name__ == "__main__":
    main()

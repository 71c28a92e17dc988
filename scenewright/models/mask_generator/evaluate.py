"""Scores of generated masks, with each class's mean mask as the baseline.

IoU is highest for the mean mask. A classifier of true masks measures plausibility and variety.
"""

import math

import numpy as np
import torch
from torch import Tensor

from scenewright.core.batching import iterate_batches
from scenewright.core.device import get_module_device
from scenewright.data.split import Split, compute_mean_masks
from scenewright.evaluation.distributions import compute_kid
from scenewright.evaluation.intervals import compute_t_interval, estimate_clustered_mean
from scenewright.evaluation.metrics import Metric
from scenewright.evaluation.scores import Score
from scenewright.models.mask_generator.classifier import MaskClassifier, train_mask_classifier
from scenewright.models.mask_generator.model import MaskGenerator
from scenewright.models.mask_generator.train import MaskDataset

BATCH_SIZE = 16
CLASSIFIER_BATCH_SIZE = 1024
MAX_TRAINING_MASKS = 100_000
CLASSIFIER_NAME = "a classifier of true masks"

METRICS = {
    "iou": Metric(
        "Mask IoU",
        "IoU of generated and true masks within the true box.",
        "higher",
        minimum=0,
        maximum=1,
        order=110,
    ),
    "mean_shape_iou": Metric(
        "IoU of the class's mean shape",
        "The baseline: IoU of the class's mean training mask.",
        minimum=0,
        maximum=1,
        order=111,
    ),
    "mask_accuracy": Metric(
        "Mask accuracy",
        "Fraction of generated masks that a classifier of true masks assigns to their class.",
        "higher",
        minimum=0,
        maximum=1,
        order=112,
    ),
    "true_mask_accuracy": Metric(
        "Accuracy on true masks",
        "The reference: that classifier's accuracy on true masks.",
        "higher",
        minimum=0,
        maximum=1,
        order=113,
    ),
    "mean_shape_mask_accuracy": Metric(
        "Accuracy on the class's mean shape",
        "The baseline: that classifier's accuracy on mean masks.",
        "higher",
        minimum=0,
        maximum=1,
        order=114,
    ),
    "mask_kid": Metric(
        "Mask KID",
        "Kernel distance between generated and true masks, in that classifier's features.",
        "lower",
        scale=1000,
        decimals=1,
        order=115,
    ),
    "mean_shape_mask_kid": Metric(
        "KID of the class's mean shape",
        "The baseline: that distance for mean masks.",
        "lower",
        scale=1000,
        decimals=1,
        order=116,
    ),
}


def compute_paired_mask_iou(predicted: Tensor, target: Tensor) -> Tensor:
    """IoU (N,) of corresponding soft masks (N, M, M), thresholded at 0.5."""
    predicted, target = predicted >= 0.5, target >= 0.5
    return (predicted & target).sum((1, 2)) / (predicted | target).sum((1, 2)).clamp(min=1)


@torch.no_grad()
def compute_mask_scores(
    model: MaskGenerator, train_split: Split, val_split: Split, scene_count: int, seed: int
) -> dict[str, Score]:
    """Score the masks of the first `scene_count` scenes that have masks."""
    if not (len(train_split.masks) and len(MaskDataset(val_split, 1))):
        return {}
    labels, real, generated, object_counts = _sample_masks(model, val_split, scene_count, seed)
    mean_shapes = compute_mean_masks(train_split)[labels]

    def average(values: Tensor, evaluator_name: str) -> Score:
        scene_totals = [float(scene.sum()) for scene in values.split(object_counts)]
        return estimate_clustered_mean(scene_totals, object_counts, evaluator_name)

    reference_name = f"true masks of {val_split.summary.mask_size} px"
    candidates = {"": generated, "mean_shape_": mean_shapes}
    scores = {
        f"{prefix}iou": average(compute_paired_mask_iou(masks, real), reference_name)
        for prefix, masks in candidates.items()
    }
    class_count = len(train_split.summary.categories)
    classifier = train_mask_classifier(*_read_training_masks(train_split), class_count, seed)
    real_features, real_logits = _classify_masks(classifier, real)
    scores["true_mask_accuracy"] = average(real_logits.argmax(1) == labels, CLASSIFIER_NAME)
    for prefix, masks in candidates.items():
        features, logits = _classify_masks(classifier, masks)
        scores[f"{prefix}mask_accuracy"] = average(logits.argmax(1) == labels, CLASSIFIER_NAME)
        if len(labels) > 1:
            kid = compute_kid(features, real_features)
            scores[f"{prefix}mask_kid"] = compute_t_interval(*kid, len(labels), CLASSIFIER_NAME)
    return scores


def _sample_masks(
    model: MaskGenerator, split: Split, scene_count: int, seed: int
) -> tuple[Tensor, Tensor, Tensor, list[int]]:
    """Return labels (K,), true and generated masks (K, M, M), and each scene's object count."""
    dataset = MaskDataset(split, len(split.labels))
    rng, device = torch.Generator().manual_seed(seed), get_module_device(model)
    labels, real, generated, object_counts = [], [], [], []
    for indices in iterate_batches(range(min(scene_count, len(dataset))), BATCH_SIZE):
        instances, masks = dataset[np.array(indices)]
        noise = torch.randn(len(masks), model.config.noise_dim, generator=rng)
        generated.append(model(instances.to(device), noise.to(device)).sigmoid().cpu())
        real.append(masks / 255)
        labels.append(instances.labels[instances.valid_mask])
        object_counts += instances.valid_mask.sum(1).tolist()
    return torch.cat(labels), torch.cat(real), torch.cat(generated), object_counts


def _read_training_masks(split: Split) -> tuple[Tensor, Tensor]:
    """Return boolean masks (K, M, M) and labels (K,), evenly spaced over the split's objects."""
    indices = np.flatnonzero((split.mask_indices >= 0) & ~split.is_crowd)
    indices = indices[:: math.ceil(len(indices) / MAX_TRAINING_MASKS)]
    masks = torch.from_numpy(split.masks[split.mask_indices[indices]] > 127)
    return masks, torch.from_numpy(split.labels[indices]).long()


def _classify_masks(classifier: MaskClassifier, masks: Tensor) -> tuple[Tensor, Tensor]:
    outputs = [classifier(batch >= 0.5) for batch in masks.split(CLASSIFIER_BATCH_SIZE)]
    features, logits = zip(*outputs, strict=True)
    return torch.cat(features), torch.cat(logits)

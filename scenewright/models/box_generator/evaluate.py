"""The box generator's metrics: likelihood, label precision and recall, and box statistics."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from msgspec.structs import replace

from scenewright.core.batching import Indices, iterate_batches
from scenewright.evaluation.intervals import (
    bootstrap_statistic,
    estimate_clustered_mean,
    estimate_clustered_proportion,
    estimate_proportion,
)
from scenewright.evaluation.metrics import Metric
from scenewright.evaluation.scores import Score
from scenewright.models.box_generator.constraints import compute_pairwise_iou
from scenewright.models.box_generator.dataset import BoxDataset
from scenewright.models.box_generator.model import BoxGenerator
from scenewright.models.box_generator.probes import (
    build_empty_layouts,
    build_probes,
    compute_counting_scores,
    compute_spatial_scores,
    count_labels,
)
from scenewright.models.box_generator.train import compute_negative_log_likelihoods
from scenewright.structures.boxes import FloatArray, compute_box_area, compute_box_center
from scenewright.structures.layout import Layout, LayoutObject

MAX_BATCH_SIZE = 256
TARGET_BATCH_COUNT = 50  # The likelihood's confidence intervals are computed over batches.
FEATURE_COLUMNS = {"size": [0], "shape": [1], "position": [2, 3], "overlap": [4]}
QUANTILES = np.linspace(0, 1, 201)[1::2]
DUPLICATE_IOU = 0.7
GROUND_TRUTH_EVALUATOR = "the true boxes"
DISTANCE_EVALUATOR = "Wasserstein distance to the true boxes"

METRICS = {
    "label_nll": Metric(
        "Nats per label",
        "Negative log likelihood of the true labels.",
        "lower",
        minimum=0,
        order=90,
    ),
    "box_nll": Metric(
        "Nats per box",
        "Negative log density of the true boxes, which can be negative.",
        "lower",
        order=91,
    ),
    "object_precision": Metric(
        "Object precision",
        "Fraction of predicted objects that match a true object's label.",
        "higher",
        minimum=0,
        maximum=1,
        order=92,
    ),
    "object_recall": Metric(
        "Object recall",
        "Fraction of true objects that match a predicted object's label.",
        "higher",
        minimum=0,
        maximum=1,
        order=93,
    ),
    # The bias of an empirical Wasserstein distance falls with the square root of the box count,
    # which differs between models. A ratio of 1.1 changes the bias by 5%.
    "size_distance": Metric(
        "Size distance",
        "Wasserstein distance between predicted and true box sizes.",
        "lower",
        minimum=0,
        max_count_ratio=1.1,
    ),
    "shape_distance": Metric(
        "Shape distance",
        "Wasserstein distance between predicted and true box shapes.",
        "lower",
        minimum=0,
        max_count_ratio=1.1,
    ),
    "position_distance": Metric(
        "Position distance",
        "Wasserstein distance between predicted and true box positions.",
        "lower",
        minimum=0,
        max_count_ratio=1.1,
    ),
    "overlap_distance": Metric(
        "Overlap distance",
        "Wasserstein distance between predicted and true box overlaps.",
        "lower",
        minimum=0,
        max_count_ratio=1.1,
    ),
    "matched_(.+)_distance": Metric(
        "Matched {} distance",
        "Wasserstein distance over the objects that both layouts contain.",
        "lower",
        minimum=0,
        max_count_ratio=1.1,
    ),
    "piled_up": Metric(
        "Duplicate boxes",
        "Fraction of objects with a repeated label that nearly coincide with another.",
        "lower",
        minimum=0,
        maximum=1,
    ),
}


@torch.no_grad()
def compute_likelihood_scores(model: BoxGenerator, dataset: BoxDataset) -> dict[str, Score]:
    """Return the negative log likelihood of `dataset`, in nats per label and per box."""
    totals: dict[str, list[float]] = {"label": [], "box": []}
    counts: dict[str, list[int]] = {"label": [], "box": []}
    batch_size = min(len(dataset) // TARGET_BATCH_COUNT + 1, MAX_BATCH_SIZE)
    for indices in iterate_batches(range(len(dataset)), batch_size):
        batch = dataset[np.array(indices)]
        losses = compute_negative_log_likelihoods(model, batch)
        box_count = int(batch.objects.valid_mask.sum())
        for name, count in ("label", box_count + len(indices)), ("box", box_count):
            totals[name].append(float(losses[name]) * count)
            counts[name].append(count)
    return {
        f"{name}_nll": estimate_clustered_mean(totals[name], counts[name], GROUND_TRUTH_EVALUATOR)
        for name in totals
    }


def compute_sampling_scores(
    sample_layouts: Callable[[list[Layout]], Iterable[Layout]],
    targets: Sequence[Layout],
    categories: Sequence[str],
    with_probes: bool = True,
) -> dict[str, Score]:
    """Score `sample_layouts` on the captions of `targets`, and on probes built from them."""
    predictions = list(sample_layouts([replace(target, things=()) for target in targets]))
    counting_probes, spatial_probes = build_probes(targets if with_probes else (), categories)
    counting_layouts = sample_layouts(build_empty_layouts(counting_probes))
    spatial_layouts = sample_layouts(build_empty_layouts(spatial_probes))
    return (
        compute_counting_scores(counting_probes, counting_layouts)
        | compute_spatial_scores(spatial_probes, spatial_layouts)
        | compute_object_scores(predictions, targets)
        | compute_realism_scores(predictions, targets)
    )


def compute_object_scores(
    predictions: Sequence[Layout], targets: Sequence[Layout]
) -> dict[str, Score]:
    """Return precision and recall, matching objects one to one by label and not by position."""
    matched_counts = [
        (count_labels(prediction) & count_labels(target)).total()
        for prediction, target in zip(predictions, targets, strict=True)
    ]
    predicted_counts = [len(prediction.things) for prediction in predictions]
    target_counts = [len(target.things) for target in targets]
    return {
        "object_precision": estimate_clustered_proportion(
            matched_counts, predicted_counts, GROUND_TRUTH_EVALUATOR
        ),
        "object_recall": estimate_clustered_proportion(
            matched_counts, target_counts, GROUND_TRUTH_EVALUATOR
        ),
    }


def compute_realism_scores(
    predictions: Sequence[Layout], targets: Sequence[Layout]
) -> dict[str, Score]:
    """Compare the distributions of box size, shape, position and overlap with those of `targets`.

    Real images contain many small objects that no caption mentions, and omitting them increases
    the distances over all boxes. The `matched_` distances avoid this: they use only the largest
    boxes of each category, as many as both the prediction and its target have.
    """
    matched_predictions, matched_targets = [], []
    for prediction, target in zip(predictions, targets, strict=True):
        matched_counts = count_labels(prediction) & count_labels(target)
        matched_predictions.append(_select_largest_objects(prediction, matched_counts))
        matched_targets.append(_select_largest_objects(target, matched_counts))
    distances = _compute_feature_distances(
        [prediction.things for prediction in predictions], [target.things for target in targets]
    )
    matched_distances = _compute_feature_distances(matched_predictions, matched_targets)
    return {
        **{f"{name}_distance": score for name, score in distances.items()},
        **{f"matched_{name}_distance": score for name, score in matched_distances.items()},
        "piled_up": compute_duplicate_fraction(predictions),
    }


def compute_duplicate_fraction(layouts: Iterable[Layout]) -> Score:
    """Of objects with a repeated label, the fraction above `DUPLICATE_IOU` with one of the rest."""
    duplicate_flags = []
    for layout in layouts:
        for label, count in count_labels(layout).items():
            if count > 1:
                objects = [obj for obj in layout.things if obj.label == label]
                duplicate_flags += (_compute_box_features(objects)[:, -1] > DUPLICATE_IOU).tolist()
    return estimate_proportion(duplicate_flags, f"IoU above {DUPLICATE_IOU}")


def _select_largest_objects(layout: Layout, counts: Counter[str]) -> list[LayoutObject]:
    remaining_counts, selected = counts.copy(), []
    for obj in sorted(layout.things, key=lambda obj: -obj.xywh[2] * obj.xywh[3]):
        if remaining_counts[obj.label] > 0:
            remaining_counts[obj.label] -= 1
            selected.append(obj)
    return selected


def _compute_box_features(objects: Sequence[LayoutObject]) -> FloatArray:
    """Return (N, 5): sqrt(area), w / (w + h), the center, and the maximum IoU with another box."""
    xywh = np.array([obj.xywh for obj in objects]).reshape(-1, 4)
    aspect = xywh[:, 2] / xywh[:, 2:].sum(1)
    max_iou = compute_pairwise_iou(xywh).max(1, initial=0)
    return np.column_stack(
        [compute_box_area(xywh) ** 0.5, aspect, compute_box_center(xywh), max_iou]
    )


def _compute_feature_distances(
    predictions: Sequence[Sequence[LayoutObject]], targets: Sequence[Sequence[LayoutObject]]
) -> dict[str, Score]:
    """Return the Wasserstein-1 distance of each box feature, with intervals over scenes."""
    feature_sets, scene_index_sets = [], []
    for scenes in predictions, targets:
        feature_sets.append(np.concatenate([_compute_box_features(scene) for scene in scenes]))
        scene_index_sets.append(np.repeat(np.arange(len(scenes)), [*map(len, scenes)]))
    if not all(map(len, feature_sets)):
        return {}

    def compute_distance(columns: list[int], resampled_indices: Indices) -> float:
        repeats = np.bincount(resampled_indices, minlength=len(resampled_indices))
        samples = [
            np.repeat(features[:, columns], repeats[scene_indices], 0)
            for features, scene_indices in zip(feature_sets, scene_index_sets, strict=True)
        ]
        if not all(map(len, samples)):
            return np.nan
        predicted, target = (np.quantile(np.sort(sample, 0), QUANTILES, 0) for sample in samples)
        return float(np.abs(predicted - target).mean())

    scores = {
        name: bootstrap_statistic(
            partial(compute_distance, columns), len(predictions), DISTANCE_EVALUATOR
        )
        for name, columns in FEATURE_COLUMNS.items()
    }
    return {name: replace(score, samples=len(feature_sets[0])) for name, score in scores.items()}

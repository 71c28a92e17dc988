"""Metrics of the objects' box crops: a linear probe's accuracy, SceneFID and its KID variant."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from PIL import Image
from torch import Tensor

from scenewright.evaluation.feature_extractors import (
    MIN_FID_SAMPLES,
    ImageFeatureExtractor,
    compute_distance_scores,
)
from scenewright.evaluation.intervals import estimate_clustered_proportion
from scenewright.evaluation.metrics import Metric
from scenewright.evaluation.scores import Score
from scenewright.storage.images import Pixels
from scenewright.structures.layout import Layout, LayoutObject

MIN_BOX_SIZE = 0.15  # As a fraction of the image size. Smaller crops are unrecognizable.
MAX_OBJECTS_PER_IMAGE = 4
RIDGE_PENALTY = 0.3

METRICS = {
    "object_accuracy": Metric(
        "Object accuracy",
        "Fraction of box crops that a linear probe classifies as their label.",
        "higher",
        minimum=0,
        maximum=1,
        order=30,
    ),
    "scene_kid": Metric(
        "SceneKID",
        "KID between the box crops of generated images and those of real images.",
        "lower",
        order=31,
    ),
    "scene_fid": Metric(
        "SceneFID",
        "FID between the box crops of generated images and those of real images.",
        "lower",
        decimals=1,
        minimum=0,
        max_count_ratio=1.1,
        order=32,
    ),
}


def select_scored_objects(layout: Layout) -> list[LayoutObject]:
    """Return the largest objects whose width and height are at least `MIN_BOX_SIZE`."""
    candidates = (obj for obj in layout.things if min(obj.xywh[2:]) >= MIN_BOX_SIZE)
    return sorted(candidates, key=lambda obj: -obj.xywh[2] * obj.xywh[3])[:MAX_OBJECTS_PER_IMAGE]


def crop_objects(
    layouts: Iterable[Layout], images: Iterable[Pixels], crop_size: int
) -> Iterator[Pixels]:
    for layout, image in zip(layouts, map(Image.fromarray, images), strict=True):
        for obj in select_scored_objects(layout):
            x, y, w, h = obj.xywh
            xyxy = tuple(np.clip([x, y, x + w, y + h], 0, 1) * image.width)
            yield np.array(image.resize((crop_size, crop_size), Image.Resampling.BICUBIC, xyxy))


def extract_crop_features(
    extractor: ImageFeatureExtractor, layouts: Sequence[Layout], images: Iterable[Pixels]
) -> Tensor:
    """One row for each scored object of `layouts`."""
    if not collect_labels(layouts):
        return torch.empty(0)
    return extractor.extract_features(crop_objects(layouts, images, extractor.config.size))


def collect_labels(layouts: Iterable[Layout]) -> list[str]:
    return [obj.label for layout in layouts for obj in select_scored_objects(layout)]


class LinearProbe:
    """Ridge regression from the features of `crops` to their one-hot `labels`."""

    def __init__(
        self, extractor: ImageFeatureExtractor, crops: Iterable[Pixels], labels: Sequence[str]
    ) -> None:
        self.extractor = extractor
        self.training_features = features = extractor.extract_features(crops)
        self.feature_mean = features.mean(0)
        self.classes, class_indices = np.unique(labels, return_inverse=True)
        inputs = self._build_inputs(features)
        targets = F.one_hot(torch.from_numpy(class_indices)).double()
        # Weighting by inverse square root frequency keeps frequent classes from dominating.
        weighted_inputs = inputs * targets.sum(0)[class_indices, None].rsqrt()
        gram = weighted_inputs.T @ inputs + RIDGE_PENALTY * torch.eye(inputs.shape[1])
        self.weights = torch.linalg.solve(gram, weighted_inputs.T @ targets)

    def predict_labels(self, features: Tensor) -> list[str]:
        class_scores = self._build_inputs(features) @ self.weights
        return list(self.classes[class_scores.argmax(1).numpy()])

    def _build_inputs(self, features: Tensor) -> Tensor:
        """Center and normalize `features`, and append a constant for the bias."""
        return F.pad(F.normalize(features - self.feature_mean).double(), (0, 1), value=1)


def fit_linear_probe(
    extractor: ImageFeatureExtractor,
    layouts: Sequence[Layout],
    images: Iterable[Pixels],
    max_crop_count: int,
) -> LinearProbe | None:
    """Return None if no box reaches `MIN_BOX_SIZE`."""
    labels = collect_labels(layouts)[:max_crop_count]
    crops = islice(crop_objects(layouts, images, extractor.config.size), max_crop_count)
    return LinearProbe(extractor, crops, labels) if labels else None


def compute_object_accuracy(
    probe: LinearProbe, layouts: Sequence[Layout], crop_features: Tensor
) -> dict[str, Score]:
    """Return no score if no box reaches `MIN_BOX_SIZE`."""
    object_counts = [len(select_scored_objects(layout)) for layout in layouts]
    if not any(object_counts):
        return {}
    config = probe.extractor.config
    is_correct = np.array(probe.predict_labels(crop_features)) == collect_labels(layouts)
    correct_counts = [part.sum() for part in np.split(is_correct, np.cumsum(object_counts)[:-1])]
    accuracy = estimate_clustered_proportion(
        correct_counts, object_counts, f"ridge regression on {config.name}"
    )
    return {"object_accuracy": accuracy}


def compute_scene_distances(
    crop_features: Tensor, real_crop_features: Tensor, evaluator_name: str
) -> dict[str, Score]:
    """SceneFID (Sylvain et al. 2021), and KID of the same crops. Each set needs two crops."""
    if min(len(crop_features), len(real_crop_features)) < 2:
        return {}
    protocol = f"{evaluator_name}, against {len(real_crop_features)} real crops"
    scores = compute_distance_scores(crop_features, real_crop_features, protocol)
    if "fid" not in scores:
        note = f"SceneFID is left out below {MIN_FID_SAMPLES} crops, where it is mostly bias."
        scores["kid"] = replace(scores["kid"], note=note)
    return {f"scene_{key}": score for key, score in scores.items()}

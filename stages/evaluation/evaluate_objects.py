"""Fit a linear probe on training crops, and score the box crops of each image set."""

from collections.abc import Sequence

from scenewright.core.context import StageContext
from scenewright.data.samples import build_ground_truth_layouts, find_scenes, select_scenes
from scenewright.data.split import Split
from scenewright.data.summary import read_summary
from scenewright.evaluation.config import LinearProbeConfig
from scenewright.evaluation.feature_extractors import ImageFeatureExtractor
from scenewright.evaluation.objects import (
    collect_labels,
    compute_object_accuracy,
    compute_scene_distances,
    extract_crop_features,
    fit_linear_probe,
)
from scenewright.evaluation.scores import Scores, record_resolution, write_scores
from scenewright.storage.image_sets import ImageSet
from scenewright.storage.layouts import read_layouts
from scenewright.storage.shards import ShardSubset

from ..image_sets import find_scored_inputs


def run(context: StageContext) -> None:
    image_sets = [
        *find_scored_inputs(context),
        ImageSet(context.get_input_path("real/pictures").parent),
    ]
    scores = compute_object_scores(context, image_sets)
    image_size = read_summary(context.get_input_path("dataset")).image_size
    write_scores(context.get_output_path("objects.json"), record_resolution(scores, image_size))


def compute_object_scores(context: StageContext, image_sets: Sequence[ImageSet]) -> Scores:
    """The object accuracy and SceneFID of each image set whose layouts have objects."""
    image_sets = [
        image_set for image_set in image_sets if any(layout.things for layout in image_set.layouts)
    ]
    if not image_sets:
        return {}
    config = context.get_param("object_judge", LinearProbeConfig)
    train, val = (Split(context.get_input_path("dataset"), name) for name in ("train", "val"))
    scenes = select_scenes(train, config.crops)
    images = ShardSubset(train.images, train.image_indices[scenes])
    probe = fit_linear_probe(
        ImageFeatureExtractor(config),
        build_ground_truth_layouts(train, scenes, with_masks=False),
        images,
        config.crops,
    )
    if not probe:
        return {}
    # Layouts with true masks also hold crowd regions, which are no single objects.
    true_boxes = read_layouts(context.get_input_path("true_boxes/boxes.parquet"))
    val_scenes = find_scenes(val, true_boxes)
    real_images = ShardSubset(val.images, val.image_indices[val_scenes])
    real_features = extract_crop_features(probe.extractor, true_boxes, real_images)
    # With `validation.repeat`, every scene occurs once before any repeats.
    reference = real_features[: len(collect_labels(true_boxes[: len(set(val_scenes))]))]

    scores: Scores = {}
    for image_set in image_sets:
        manifest = image_set.manifest
        layouts = image_set.layouts if manifest.source == "predicted" else true_boxes
        if manifest.source == "real":  # As for KID, training images give the bound.
            features, compared_features = real_features, probe.training_features[: len(reference)]
        else:
            features = extract_crop_features(probe.extractor, layouts, image_set.images)
            compared_features = features
        scores[manifest.row] = compute_object_accuracy(probe, layouts, features)
        scores[manifest.row] |= compute_scene_distances(compared_features, reference, config.name)
    return scores

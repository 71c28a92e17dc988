"""Metrics that tell a generator's fidelity from its diversity, which KID and FID combine."""

import torch.nn.functional as F
from torch import Tensor

from scenewright.evaluation.intervals import compute_wilson_interval, estimate_mean
from scenewright.evaluation.metrics import Metric
from scenewright.evaluation.scores import Score

NEIGHBOR_COUNT = 3
DISTANCE_BLOCK_SIZE = 1024

# The radius of a neighborhood shrinks as the sample count grows.
METRICS = {
    "precision": Metric(
        "Precision",
        "Fidelity: the fraction of generated images whose features lie near a real image's.",
        "higher",
        minimum=0,
        maximum=1,
        max_count_ratio=1,
        order=17,
    ),
    "recall": Metric(
        "Recall",
        "Coverage: the fraction of real images whose features lie near a generated image's.",
        "higher",
        minimum=0,
        maximum=1,
        max_count_ratio=1,
        order=17.1,
    ),
    "second_(precision|recall)": Metric(
        "Second evaluator's {}",
        "As for the first evaluator, but in the features of `second_judge`.",
        "higher",
        minimum=0,
        maximum=1,
        max_count_ratio=1,
        order=18,
    ),
    "diversity": Metric(
        "Diversity",
        "Cosine distance between the features of two images that are generated from one input. "
        "It is 0 if the generator ignores its noise.",
        "higher",
        minimum=0,
        maximum=2,
        order=19,
    ),
}


def compute_precision_recall(generated: Tensor, real: Tensor, protocol: str) -> dict[str, Score]:
    """Precision and recall of the features `generated` (Kynkaanniemi et al. 2019).

    Return no score if either set is too small to have `NEIGHBOR_COUNT` neighbors.
    """
    from torch_fidelity.metric_prc import calculate_precision_recall_part

    if min(len(generated), len(real)) <= NEIGHBOR_COUNT:
        return {}
    precision, recall = calculate_precision_recall_part(
        generated.float(), real.float(), NEIGHBOR_COUNT, DISTANCE_BLOCK_SIZE
    )
    return {
        key: compute_wilson_interval(round(fraction * count), count, protocol)
        for key, fraction, count in (
            ("precision", precision, len(generated)),
            ("recall", recall, len(real)),
        )
    }


def compute_diversity(first: Tensor, second: Tensor, evaluator_name: str) -> Score:
    """The diversity score of Zhao et al. (2019), with the cosine distance in place of LPIPS.

    Row i of `first` and of `second` holds the features of two images of one input.
    """
    distances = 1 - F.cosine_similarity(first.double(), second.double())
    return estimate_mean(distances.clamp(min=0).numpy(), evaluator_name)

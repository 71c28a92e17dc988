"""Nearest-neighbor search among the training images, which detects memorization."""

import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.evaluation.metrics import Metric
from scenewright.storage.shards import Shards

BATCH_SIZE = 64

METRICS = {
    "nearest_distance": Metric(
        "Distance to nearest training image",
        "Cosine distance to the nearest training image, in the captioner's backbone. A value far "
        "below the real images' indicates memorization.",
        minimum=0,
        order=19.5,
    ),
}


def _pool_regions(regions: Tensor) -> Tensor:
    return F.normalize(regions.float().mean(1), dim=1)


class NearestNeighborIndex:
    """Compares images by the cosine similarity of their mean region features."""

    def __init__(self, regions: Shards) -> None:
        batches = map(torch.from_numpy, regions.iterate_batches(BATCH_SIZE))
        self.embeddings = torch.cat([_pool_regions(batch) for batch in batches])

    def find_nearest(self, regions: Tensor) -> tuple[list[int], list[float]]:
        """For each image's `regions` (B, R, C), return the nearest image's index and distance."""
        similarities, indices = (_pool_regions(regions.cpu()) @ self.embeddings.T).max(1)
        return indices.tolist(), (1 - similarities).tolist()

"""The image encoder and the loss that both image-text matchers use (Xu et al. 2018, 3.2)."""

from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.nn.distributed import gather_across_ranks

BATCH_INVERSE_TEMPERATURE = 10  # The paper's gamma_3.


class MatcherFeatures(NamedTuple):
    """`local` (B, R or T, C) features of regions or words, and their unit `embedding` (B, C)."""

    local: Tensor
    embedding: Tensor


class RegionEncoder(nn.Module):
    """A matcher's image encoder, on top of a frozen backbone's region features (B, R, C)."""

    renamed_attributes: ClassVar = {
        "standardise": "norm",
        "region": "region_projection",
        "picture": "image_projection",
    }

    def __init__(self, region_dim: int, hidden_dim: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(region_dim, affine=False)
        self.region_projection = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(region_dim, hidden_dim)
        )
        self.image_projection = nn.Sequential(nn.SiLU(), nn.Linear(hidden_dim, hidden_dim))

    def forward(self, regions: Tensor) -> MatcherFeatures:
        regions = self.norm(regions.float().flatten(0, 1)).view_as(regions)
        features = self.region_projection(regions)
        embedding = self.image_projection(features).mean(1)
        return MatcherFeatures(features, F.normalize(embedding.float(), dim=1))


def compute_contrastive_loss(scores: Tensor, class_ids: Tensor) -> Tensor:
    """Eq. 11 to 13: the symmetric cross-entropy over the global batch.

    `scores` (P, B) pairs the images of all ranks with this rank's texts, which have `class_ids`
    (B,). Other samples with the same class id are excluded from the negatives.
    """
    scores, class_ids = gather_across_ranks(scores.T), gather_across_ranks(class_ids)
    targets = torch.arange(len(class_ids), device=class_ids.device)
    is_excluded = (class_ids[:, None] == class_ids) & (targets[:, None] != targets)
    logits = (BATCH_INVERSE_TEMPERATURE * scores.float()).masked_fill(is_excluded, -torch.inf)
    return F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)

"""Generator losses on the feature maps of a frozen backbone.

`fake_maps` and `real_maps` hold one map (B, C, H, W) per backbone stage, for generated and real
images. `text_embeddings` (B, D) are the L2-normalized embeddings of their captions.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.training.gan import call_frozen

KERNEL_INVERSE_TEMPERATURE = 20
TEXT_KERNEL_INVERSE_TEMPERATURE = 5
FAKE_QUEUE_SIZE = 256  # Short, since old outputs don't represent the current generator.
REAL_QUEUE_SIZE = 2048
MIN_QUEUED_BATCHES = 4
CENTER_MOMENTUM = 0.01
SPATIAL_GRID_SIZE = 4

CONTRASTIVE_INVERSE_TEMPERATURE = 10
NEGATIVE_QUEUE_SIZE = 1024
STATISTICS_QUEUE_SIZE = 512  # Real images from which each channel's mean and variance are taken.
PROBE_DROPOUT = 0.3


def compute_perceptual_loss(fake_maps: Sequence[Tensor], real_maps: Sequence[Tensor]) -> Tensor:
    """The L1 distance of each stage divided by its real map's mean magnitude, averaged.

    The division lets one loss weight serve backbones whose activations differ 100-fold in scale.
    """
    distances = [
        (fake - real).abs().mean().float() / real.abs().mean().float().clamp(min=1e-6)
        for fake, real in zip(fake_maps, real_maps, strict=True)
    ]
    return torch.stack(distances).mean()


class FeatureQueue(nn.Module):
    """A ring buffer of the last `capacity` features.

    Checkpoints include its content. An export clears it by its attribute's suffix, `_queue`.
    """

    features: Tensor
    enqueued_count: Tensor

    def __init__(self, capacity: int, feature_dim: int, batch_size: int) -> None:
        super().__init__()
        capacity = max(capacity, MIN_QUEUED_BATCHES * batch_size)
        self.register_buffer("features", torch.zeros(capacity, feature_dim))
        self.register_buffer("enqueued_count", torch.tensor(0))

    def forward(self, new_features: Tensor) -> tuple[Tensor, Tensor]:
        """Enqueue `new_features` (B, C). Return all rows (N, C), and the new ones' indices."""
        offsets = torch.arange(len(new_features), device=new_features.device)
        indices = (self.enqueued_count + offsets) % len(self.features)
        self.features.index_copy_(0, indices, new_features.detach().float())
        self.enqueued_count.add_(len(new_features))
        return self.features, indices

    @property
    def valid_mask(self) -> Tensor:
        """(N,): false for the rows that are not yet filled, which hold zeros."""
        return torch.arange(len(self.features), device=self.features.device) < self.enqueued_count

    def compute_mean(self, rows: Tensor) -> Tensor:
        """(N, C) -> (C,): the mean over the filled rows."""
        valid_mask = self.valid_mask[:, None]
        return (rows * valid_mask).sum(0) / valid_mask.sum()


class KernelDensity(nn.Module):
    """A kernel density estimate over a queue of unit-norm features, weighted by text similarity."""

    def __init__(self, capacity: int, feature_dim: int, text_dim: int, batch_size: int) -> None:
        super().__init__()
        self.feature_queue = FeatureQueue(capacity, feature_dim, batch_size)
        self.text_queue = FeatureQueue(capacity, text_dim, batch_size)

    def forward(self, queries: Tensor, text_embeddings: Tensor, new_features: Tensor) -> Tensor:
        """Enqueue `new_features` (B, C), and return the log density (B,) at `queries` (B, C).

        The estimate is leave-one-out: query i excludes `new_features[i]`.
        """
        features, indices = self.feature_queue(new_features)
        queued_texts, _ = self.text_queue(text_embeddings)
        image_logits = KERNEL_INVERSE_TEMPERATURE * (queries @ features.T).float()
        logits = image_logits + TEXT_KERNEL_INVERSE_TEMPERATURE * (text_embeddings @ queued_texts.T)
        valid_mask = self.feature_queue.valid_mask
        logits = logits.where(valid_mask, -torch.inf).scatter(1, indices[:, None], -torch.inf)
        log_density: Tensor = logits.logsumexp(1) - (valid_mask.sum() - 1).log()
        return log_density


class LogDensityRatio(nn.Module):
    """Estimates KL(generated, real) as the mean log ratio of two kernel densities."""

    center: Tensor

    def __init__(self, feature_dim: int, text_dim: int, batch_size: int) -> None:
        super().__init__()
        self.fake_density = KernelDensity(FAKE_QUEUE_SIZE, feature_dim, text_dim, batch_size)
        self.real_density = KernelDensity(REAL_QUEUE_SIZE, feature_dim, text_dim, batch_size)
        self.register_buffer("center", torch.zeros(feature_dim))

    def forward(self, fake: Tensor, real: Tensor, text_embeddings: Tensor) -> Tensor:
        """`fake` and `real` are features (B, C), which are centered on the running real mean."""
        real_count = self.real_density.feature_queue.enqueued_count + len(real)
        self.center.lerp_(real.mean(0), (len(real) / real_count).clamp(min=CENTER_MOMENTUM))
        fake, real = (F.normalize(features - self.center) for features in (fake, real))
        fake_log_density: Tensor = self.fake_density(fake, text_embeddings, fake)
        real_log_density: Tensor = self.real_density(fake, text_embeddings, real)
        return (fake_log_density - real_log_density).mean()


class DensityRatioLoss(nn.Module):
    """A kernel estimate of KL(generated, real) in backbone features, weighted by text similarity.

    It penalizes mode collapse immediately, whereas a discriminator must first learn to detect it.
    The loss averages two estimates: on globally pooled features, and on a coarse spatial grid.
    """

    def __init__(self, channels: Sequence[int], text_dim: int, batch_size: int) -> None:
        super().__init__()
        self.pooled_ratio = LogDensityRatio(sum(channels), text_dim, batch_size)
        spatial_dim = SPATIAL_GRID_SIZE**2 * channels[-1]
        self.spatial_ratio = LogDensityRatio(spatial_dim, text_dim, batch_size)

    def forward(
        self, fake_maps: Sequence[Tensor], real_maps: Sequence[Tensor], text_embeddings: Tensor
    ) -> Tensor:
        scales = [feature_map.abs().mean() for feature_map in real_maps]

        def pool_globally(maps: Sequence[Tensor]) -> Tensor:
            means = [stage.mean((2, 3)) / scale for stage, scale in zip(maps, scales, strict=True)]
            return torch.cat(means, 1).float()

        def pool_to_grid(maps: Sequence[Tensor]) -> Tensor:
            return F.adaptive_avg_pool2d(maps[-1], SPATIAL_GRID_SIZE).flatten(1).float()

        pooled_divergence: Tensor = self.pooled_ratio(
            pool_globally(fake_maps), pool_globally(real_maps), text_embeddings
        )
        spatial_divergence: Tensor = self.spatial_ratio(
            pool_to_grid(fake_maps), pool_to_grid(real_maps), text_embeddings
        )
        return (pooled_divergence + spatial_divergence) / 2


class TextContrastiveLoss(nn.Module):
    """An image-to-text contrastive loss, through a linear probe on pooled backbone features.

    This is the sentence-level term of DAMSM (Xu et al. 2018), trained jointly with the generator.
    The probe trains only on real images, so the generator can't make it accept adversarial ones.
    """

    def __init__(self, channels: Sequence[int], text_dim: int, batch_size: int) -> None:
        super().__init__()
        self.text_queue = FeatureQueue(NEGATIVE_QUEUE_SIZE, text_dim, batch_size)
        self.real_queue = FeatureQueue(STATISTICS_QUEUE_SIZE, sum(channels), batch_size)
        self.probe = nn.Sequential(nn.Dropout(PROBE_DROPOUT), nn.Linear(sum(channels), text_dim))

    def forward(
        self, fake_maps: Sequence[Tensor], real_maps: Sequence[Tensor], text_embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the generator's loss and the probe's loss."""
        candidates, targets = self.text_queue(text_embeddings)
        candidates = F.normalize(candidates - self.text_queue.compute_mean(candidates))
        fake_features, real_features = (
            torch.cat([feature_map.mean((2, 3)) for feature_map in maps], 1).float()
            for maps in (fake_maps, real_maps)
        )
        queued_features, _ = self.real_queue(real_features)
        mean = self.real_queue.compute_mean(queued_features)
        variance = self.real_queue.compute_mean((queued_features - mean).square())

        def compute_loss(predicted: Tensor) -> Tensor:
            similarities = (F.normalize(predicted.float()) @ candidates.T).float()
            logits = CONTRASTIVE_INVERSE_TEMPERATURE * similarities
            return F.cross_entropy(logits.where(self.text_queue.valid_mask, -torch.inf), targets)

        return (
            compute_loss(call_frozen(self.probe, F.batch_norm(fake_features, mean, variance))),
            compute_loss(self.probe(F.batch_norm(real_features, mean, variance))),
        )

"""A loss that requires each generated object to be recognized as its class."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.models.layout_to_image.model import SemanticMap
from scenewright.training.gan import call_frozen

FREQUENCY_MOMENTUM = 0.02
FREQUENCY_OFFSET = 1e-3  # Limits the weight of the rarest classes.


class SegmentationLoss(nn.Module):
    """Cross-entropy between a semantic map and linear probes on each cell of backbone features.

    The probes train only on real images, and learn a class from fewer examples than a
    discriminator does. A class is weighted by the inverse square root of its share of the pixels.
    """

    class_frequencies: Tensor

    def __init__(self, channels: Sequence[int], label_count: int) -> None:
        super().__init__()
        self.probes = nn.ModuleList(nn.Conv2d(count, label_count, 1) for count in channels)
        self.register_buffer("class_frequencies", torch.ones(label_count))
        self.to(memory_format=torch.channels_last)

    def forward(
        self, fake_maps: Sequence[Tensor], real_maps: Sequence[Tensor], semantic_map: SemanticMap
    ) -> tuple[Tensor, Tensor]:
        """Return the generator's loss, which omits the background, and the probes' loss."""
        labels = torch.arange(len(self.class_frequencies), device=semantic_map.labels.device)
        class_map = semantic_map.render((semantic_map.labels[..., None] == labels).float()).float()
        self.class_frequencies.lerp_(class_map.mean((0, 2, 3)), FREQUENCY_MOMENTUM)
        weighted_map = class_map / (self.class_frequencies + FREQUENCY_OFFSET).sqrt()[:, None, None]

        generator_losses, probe_losses = [], []
        for probe, fake, real in zip(self.probes, fake_maps, real_maps, strict=True):
            targets = F.adaptive_avg_pool2d(weighted_map, (real.shape[2], real.shape[3]))
            targets, scale = targets / targets.sum(), real.std().clamp(min=1e-6)
            fake_log_probs = call_frozen(probe, fake / scale).float().log_softmax(1)
            real_log_probs = probe(real / scale).float().log_softmax(1)
            generator_losses.append(-(targets * fake_log_probs)[:, 1:].sum())
            probe_losses.append(-(targets * real_log_probs).sum())
        return torch.stack(generator_losses).mean(), torch.stack(probe_losses).sum()

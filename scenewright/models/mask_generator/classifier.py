"""A classifier of silhouettes, which is trained on true masks to evaluate generated ones."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHANNELS = (1, 16, 32, 64, 128)
INPUT_SIZE = 32
BATCH_SIZE = 128
EPOCHS, MAX_STEPS = 10, 2000
LEARNING_RATE = 0.004


class MaskClassifier(nn.Module):
    """Sees only a binarized mask in the frame of its box, and neither the box nor the scene."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_channels, out_channels in pairwise(CHANNELS):
            convolution = nn.Conv2d(in_channels, out_channels, 3, 2, 1)
            layers += [convolution, nn.GroupNorm(4, out_channels), nn.SiLU()]
        flat_dim = CHANNELS[-1] * (INPUT_SIZE >> (len(CHANNELS) - 1)) ** 2
        self.encoder = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(flat_dim, CHANNELS[-1]), nn.LayerNorm(CHANNELS[-1])
        )
        self.head = nn.Sequential(nn.SiLU(), nn.Dropout(0.2), nn.Linear(CHANNELS[-1], class_count))

    def forward(self, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Boolean `masks` (K, M, M) -> features (K, C) and class logits (K, L)."""
        features = self.encoder(F.interpolate(2 * masks[:, None].float() - 1, INPUT_SIZE))
        return features, self.head(features)


def train_mask_classifier(
    masks: Tensor, labels: Tensor, class_count: int, seed: int
) -> MaskClassifier:
    """Fit boolean `masks` (K, M, M) to `labels` (K,) on the CPU, so that all devices agree.

    Classes are sampled by the square root of their frequency, or the commonest would dominate.
    """
    step_count = min(math.ceil(EPOCHS * len(masks) / BATCH_SIZE), MAX_STEPS)
    sampling_weights = labels.bincount()[labels].rsqrt()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        classifier = MaskClassifier(class_count)
        optimizer = torch.optim.AdamW(classifier.parameters(), LEARNING_RATE, weight_decay=0.05)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
        all_indices = sampling_weights.multinomial(step_count * BATCH_SIZE, replacement=True)
        for indices in all_indices.split(BATCH_SIZE):
            batch = masks[indices]
            batch[::2] = batch[::2].flip(-1)
            F.cross_entropy(classifier(batch)[1], labels[indices]).backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
    return classifier.eval().requires_grad_(False)

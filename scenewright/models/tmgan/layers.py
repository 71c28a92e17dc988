"""Image filters and Transformer layers that TMGAN's generator and discriminators share.

Images and feature maps are square and channels-first, (B, C, S, S). A grid of patch tokens is
channels-last, (B, H, W, C).
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.models.tmgan.config import HEAD_DIM

MLP_RATIO = 2
INPUT_SCALE = 0.25  # Scales down wide or unbounded inputs, to limit the effect of one update.
COLOR_BANDWIDTH = 0.35  # Of the bilateral range kernel, for channels in [-1, 1].


def resize_feature_map(feature_map: Tensor, size: int) -> Tensor:
    """Average-pool down, or interpolate bilinearly up, to (B, C, size, size)."""
    if feature_map.shape[-1] > size:
        return F.adaptive_avg_pool2d(feature_map, size)
    if feature_map.shape[-1] < size:
        return F.interpolate(feature_map, size, mode="bilinear")
    return feature_map


def apply_box_blur(images: Tensor, radius: int) -> Tensor:
    """Average within `radius` pixels, by two matrix products: much faster than pooling."""
    positions = torch.arange(images.shape[-1], device=images.device)
    kernel = F.normalize(((positions - positions[:, None]).abs() <= radius).float(), 1)
    with torch.autocast(images.device.type, enabled=False):
        return kernel @ images.float() @ kernel.T


def _gather_neighbors(grid: Tensor) -> Tensor:
    """(B, H, W, C) -> (B, H, W, 9, C): each cell's 3x3 neighborhood, with replicate padding."""
    size = grid.shape[1]
    adjacent = torch.arange(-1, size + 1, device=grid.device).clamp(0, size - 1).unfold(0, 3, 1)
    indices = (adjacent[:, None, :, None] * size + adjacent[None, :, None, :]).flatten()
    neighbors = grid.flatten(1, 2).index_select(1, indices)
    return neighbors.view(len(grid), size, size, 9, -1)


def upsample_bilateral(grid: Tensor, images: Tensor) -> Tensor:
    """Joint bilateral upsampling (Kopf et al. 2007) of `grid` (B, H, W, C) to (B, S, S, C).

    Each pixel averages the adjacent cells, weighted by distance and by similarity of color in
    `images` (B, 3, S, S).
    """
    image_size = images.shape[-1]
    cell_size = image_size // grid.shape[1]
    with torch.autocast(grid.device.type, enabled=False):
        pixels = images.unfold(2, cell_size, cell_size).unfold(3, cell_size, cell_size)
        pixels = pixels.permute(0, 2, 3, 1, 4, 5).flatten(4) / COLOR_BANDWIDTH  # (B, H, W, 3, P)
        cell_colors = _gather_neighbors(pixels.mean(-1))
        # Squared distances, without the pixel's own norm, which cancels in the softmax.
        color_distances = cell_colors.square().sum(-1, keepdim=True) - 2 * cell_colors @ pixels
        offsets = (torch.arange(cell_size, device=grid.device) + 0.5) / cell_size - 0.5
        axis_distances = (offsets - torch.arange(-1, 2, device=grid.device)[:, None]).square()
        spatial_distances = axis_distances[:, None, :, None] + axis_distances[None, :, None, :]
        weights = (-color_distances - spatial_distances.reshape(9, -1)).softmax(-2)
    upsampled: Tensor = (weights.mT @ _gather_neighbors(grid)).unflatten(3, (cell_size, cell_size))
    return upsampled.transpose(2, 3).reshape(len(grid), image_size, image_size, -1)


class WordFeatures(NamedTuple):
    """`embeddings` (B, T, C), and `attention_mask` (B, T), which is false on padding."""

    embeddings: Tensor
    attention_mask: Tensor


def _sample_fourier_features(grid_size: int, channels: int) -> Tensor:
    """(H, W, C) random Fourier features, so that adjacent positions start out similar."""
    axis = torch.linspace(-1, 1, grid_size)
    coordinates = torch.stack(torch.meshgrid(axis, axis, indexing="ij"), -1)
    frequencies = 3 * torch.randn(2, channels)
    phases = 2 * torch.pi * torch.rand(channels)
    return (coordinates @ frequencies + phases).sin()


class PatchEmbedding(nn.Module):
    """Embeds each patch and its position, and adds projections of any backbone feature maps."""

    renamed_attributes: ClassVar = {
        "embed": "projection",
        "positions": "position_embedding",
        "hints": "feature_projections",
    }

    def __init__(
        self, image_size: int, patch_size: int, channels: int, backbone_channels: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.grid_size = image_size // patch_size
        self.projection = nn.Conv2d(4, channels, patch_size, patch_size)
        self.position_embedding = nn.Parameter(_sample_fourier_features(self.grid_size, channels))
        self.feature_projections = nn.ModuleList(
            nn.Conv2d(in_channels, channels, 1) for in_channels in backbone_channels
        )

    def forward(self, images: Tensor, feature_maps: Sequence[Tensor] = ()) -> Tensor:
        """(B, 3, S, S) -> (B, H, W, C)."""
        # A linear projection cannot detect edges regardless of color, so they are a fourth channel.
        edges = (images - apply_box_blur(images, 1)).abs().sum(1, keepdim=True)
        patches: Tensor = self.projection(torch.cat([images / 2, edges], 1))
        for projection, feature_map in zip(self.feature_projections, feature_maps, strict=True):
            features = projection(feature_map * INPUT_SCALE)
            patches = patches + resize_feature_map(features, self.grid_size)
        return patches.permute(0, 2, 3, 1) + self.position_embedding.to(patches.dtype)


class Attention(nn.Module):
    """Multi-head attention (Vaswani et al. 2017)."""

    def __init__(self, channels: int, context_dim: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, channels)
        self.out = nn.Linear(channels, channels)
        self.key_value = nn.Linear(context_dim, 2 * channels)

    def forward(
        self, tokens: Tensor, context: Tensor, attention_mask: Tensor | None = None
    ) -> Tensor:
        """`tokens` (B, N, C) attend to `context` (B, T, D) where `attention_mask` (B, T) is set."""
        query, key, value = (
            projected.unflatten(-1, (-1, HEAD_DIM)).transpose(1, 2)
            for projected in (self.query(tokens), *self.key_value(context).chunk(2, -1))
        )
        mask = None if attention_mask is None else attention_mask[:, None, None]
        if self.training and query.is_cpu:  # Its kernel is five times slower in bf16 than in fp32.
            query, key, value = query.float(), key.float(), value.float()
        with torch.autocast("cpu", enabled=False):
            attended = F.scaled_dot_product_attention(query, key, value, mask)
        return self.out(attended.transpose(1, 2).flatten(2))  # type: ignore[no-any-return]


class TransformerBlock(nn.Module):
    """Pre-norm self-attention, cross-attention to words if `word_dim` is given, and an MLP.

    Self-attention is restricted to square windows of `window_size` (Jiang et al. 2021, TransGAN).
    """

    renamed_attributes: ClassVar = {
        "to_patches": "self_attention",
        "to_words": "cross_attention",
        "feed": "mlp",
    }

    def __init__(self, channels: int, window_size: int, word_dim: int = 0) -> None:
        super().__init__()
        self.window_size = window_size
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(3 if word_dim else 2))
        self.self_attention = Attention(channels, channels)
        self.cross_attention = Attention(channels, word_dim) if word_dim else None
        hidden_dim = MLP_RATIO * channels
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden_dim), nn.SiLU(), nn.Linear(hidden_dim, channels)
        )

    def forward(self, grid: Tensor, words: WordFeatures | None = None) -> Tensor:
        """(B, H, W, C) -> (B, H, W, C)."""
        grid = grid + self._attend_within_windows(self.norms[0](grid))
        if self.cross_attention and words:
            tokens = self.norms[2](grid).flatten(1, 2)
            grid = grid + self.cross_attention(tokens, *words).view_as(grid)
        return grid + self.mlp(self.norms[1](grid))  # type: ignore[no-any-return]

    def _attend_within_windows(self, grid: Tensor) -> Tensor:
        batch_size, grid_size, _, channels = grid.shape
        window_size = min(self.window_size, grid_size)
        windows = grid.reshape(
            batch_size, grid_size // window_size, window_size, -1, window_size, channels
        ).transpose(2, 3)
        tokens = windows.reshape(-1, window_size**2, channels)
        attended: Tensor = self.self_attention(tokens, tokens)
        return attended.view(windows.shape).transpose(2, 3).reshape(grid.shape)

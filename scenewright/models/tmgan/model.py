"""TMGAN's generator, a Transformer encoder-decoder over patches, and its word-level discriminator.

Departure from the paper: the generator predicts an overlay and a mask that blends it with the
input image, instead of a whole image.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from msgspec import Struct, field
from torch import Tensor, nn

from scenewright.models.tmgan.config import EditorConfig
from scenewright.models.tmgan.layers import (
    INPUT_SCALE,
    PatchEmbedding,
    TransformerBlock,
    WordFeatures,
    apply_box_blur,
    resize_feature_map,
    upsample_bilateral,
)
from scenewright.nn.backbones import Backbone
from scenewright.nn.layers import WordEncoder
from scenewright.nn.text_encoder import TextEncoderOutput

OUTPUT_CHANNELS = [3, 1, 1]  # Per pixel: the overlay's color and contrast, and the mask logit.
MASK_INVERSE_TEMPERATURE = 3.0  # Sharpens the mask, so that uncertain regions are not half edited.
DETAIL_RADIUS = 2  # In pixels. The overlay keeps the input's texture up to this scale.
WORD_FEATURE_SIZES = (16, 8, 4)  # Of the word-level discriminator's feature maps, as in TAGAN.


class EditorModelConfig(Struct, frozen=True):
    """`backbone_channels` has one entry per feature map, and is empty without a backbone."""

    config: EditorConfig
    text_model: str
    text_dim: int = field(name="text_width")
    image_size: int = field(name="size")
    backbone_channels: tuple[int, ...] = field(name="trunk_channels")


class EditOutput(NamedTuple):
    """`images` blends the input with `overlay`, both (B, 3, S, S), by `mask_logits`."""

    images: Tensor
    overlay: Tensor
    mask_logits: Tensor


def blend_overlay(images: Tensor, overlay: Tensor, mask_logits: Tensor) -> Tensor:
    """Take `overlay` where `mask_logits` (B, 1, S, S) is positive, and `images` elsewhere."""
    return torch.lerp(images, overlay, (MASK_INVERSE_TEMPERATURE * mask_logits).sigmoid())


def load_backbone(config: EditorConfig) -> Backbone | None:
    return Backbone(config.backbone) if config.backbone else None


def extract_feature_maps(backbone: Backbone | None, images: Tensor) -> list[Tensor]:
    """Return feature maps (B, C, H, W), normalized over channels; none without a `backbone`."""
    grids = [features.permute(0, 2, 3, 1) for features in (backbone(images) if backbone else ())]
    return [F.layer_norm(grid, grid.shape[-1:]).permute(0, 3, 1, 2) for grid in grids]


class PatchUpsample(nn.Module):
    """Doubles the grid by pixel shuffle, and adds the input image's patches at the new size."""

    renamed_attributes: ClassVar = {"expand": "projection", "patches": "patch_embedding"}

    def __init__(self, in_channels: int, channels: int, image_size: int, patch_size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(in_channels, 4 * channels)
        self.patch_embedding = PatchEmbedding(image_size, patch_size, channels)

    def forward(self, grid: Tensor, images: Tensor) -> Tensor:
        """(B, H, W, in_channels) -> (B, 2H, 2W, channels)."""
        upsampled = F.pixel_shuffle(self.projection(grid).permute(0, 3, 1, 2), 2)
        patches: Tensor = self.patch_embedding(images)
        return upsampled.permute(0, 2, 3, 1) + patches


class PixelHead(nn.Module):
    """Decodes patches into an overlay and a mask.

    Each word predicts a color that reaches the overlay by a skip connection, so that colors are
    learned in few steps.
    """

    renamed_attributes: ClassVar = {
        "proposal": "key_color",
        "patch": "patch_projection",
        "pixel": "pixel_projection",
        "refine": "refinement",
    }

    def __init__(self, in_channels: int, word_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.query = nn.Linear(in_channels, in_channels)
        self.key_color = nn.Linear(word_dim, in_channels + 3)
        self.patch_projection = nn.Linear(in_channels + 4, sum(OUTPUT_CHANNELS) + hidden_dim)
        self.pixel_projection = nn.Conv2d(3, hidden_dim, 3, padding=1)
        self.refinement = nn.Sequential(nn.SiLU(), nn.Linear(hidden_dim, sum(OUTPUT_CHANNELS)))

    def forward(self, grid: Tensor, words: WordFeatures, images: Tensor) -> EditOutput:
        word_colors = self._attend_to_word_colors(grid, words)
        patches = self.patch_projection(torch.cat([grid, word_colors], -1))
        color_skip = F.pad(word_colors[..., :3], (0, patches.shape[-1] - 3))
        pixels = upsample_bilateral(patches + color_skip.to(patches.dtype), images)
        coarse, hidden = pixels.tensor_split([sum(OUTPUT_CHANNELS)], -1)
        hidden = hidden + self.pixel_projection(images).permute(0, 2, 3, 1)
        outputs = (coarse + self.refinement(hidden)).permute(0, 3, 1, 2).contiguous().float()
        color, contrast, mask_logits = outputs.split(OUTPUT_CHANNELS, 1)
        gray = images.mean(1, keepdim=True)
        overlay = (color + (1 + contrast) * (gray - apply_box_blur(gray, DETAIL_RADIUS))).tanh()
        return EditOutput(blend_overlay(images, overlay, mask_logits), overlay, mask_logits)

    def _attend_to_word_colors(self, grid: Tensor, words: WordFeatures) -> Tensor:
        """(B, H, W, 4): each patch's attention-weighted color, and the logsumexp of its logits."""
        channels = grid.shape[-1]
        keys, colors = self.key_color(words.embeddings).split([channels, 3], -1)
        logits = (self.query(grid).flatten(1, 2) @ keys.mT).float() * channels**-0.5
        logits = logits.masked_fill(~words.attention_mask[:, None], -torch.inf)
        attended = [logits.softmax(-1) @ colors, logits.logsumexp(-1, keepdim=True) * INPUT_SCALE]
        return torch.cat(attended, -1).view(*grid.shape[:3], -1)


class Generator(nn.Module):
    renamed_attributes: ClassVar = {
        "reader": "word_encoder",
        "patches": "patch_embedding",
        "stages": "upsamplers",
        "brush": "head",
    }

    def __init__(
        self, config: EditorConfig, image_size: int, text_dim: int, backbone_channels: Sequence[int]
    ) -> None:
        super().__init__()
        hidden_dim = config.widths[0]
        self.word_encoder = WordEncoder(text_dim, hidden_dim)
        self.word_norm = nn.LayerNorm(hidden_dim)
        self.patch_embedding = PatchEmbedding(
            image_size, config.patch, hidden_dim, backbone_channels
        )
        self.encoder = nn.Sequential(
            *(TransformerBlock(hidden_dim, config.window) for _ in range(config.encoder_blocks))
        )
        self.upsamplers = nn.ModuleList(
            PatchUpsample(in_channels, channels, image_size, config.patch >> stage)
            for stage, (in_channels, channels) in enumerate(pairwise(config.widths), 1)
        )
        self.decoder = nn.ModuleList(
            nn.ModuleList(
                TransformerBlock(channels, config.window, hidden_dim)
                for _ in range(config.decoder_blocks)
            )
            for channels in config.widths
        )
        self.norm = nn.LayerNorm(config.widths[-1])
        self.head = PixelHead(config.widths[-1], hidden_dim, config.pixel_width)

    def forward(
        self, images: Tensor, feature_maps: Sequence[Tensor], text: TextEncoderOutput
    ) -> EditOutput:
        """Edit `images` (B, 3, S, S), whose backbone features are `feature_maps`, to fit `text`."""
        embeddings = self.word_encoder(text._replace(words=text.words * INPUT_SCALE))
        words = WordFeatures(self.word_norm(embeddings), text.attention_mask)
        grid = self.encoder(self.patch_embedding(images, feature_maps))  # (B, H, W, C)
        for stage, blocks in enumerate(self.decoder):
            if stage:
                grid = self.upsamplers[stage - 1](grid, images)
            for block in blocks.children():
                grid = block(grid, words)
        return self.head(self.norm(grid), words, images)  # type: ignore[no-any-return]


class WordClassifiers(NamedTuple):
    """One linear classifier of image features per word: `weights` (B, T, C) and `biases` (B, T).

    `log_scale_weights` (B, T, K) mixes the K feature scales. `importance` (B, T) sums to 1 over T.
    """

    weights: Tensor
    biases: Tensor
    log_scale_weights: Tensor
    importance: Tensor


class WordDiscriminator(nn.Module):
    """Scores each word separately, at every position and scale (Nam et al. 2018, TAGAN).

    It uses the frozen backbone's feature maps, or its own convolutions if there is no backbone.
    """

    renamed_attributes: ClassVar = {"reader": "word_encoder"}

    def __init__(
        self, hidden_dim: int, image_size: int, text_dim: int, backbone_channels: Sequence[int]
    ) -> None:
        super().__init__()
        self.hidden_dim = hidden_dim
        layer_count = max((image_size // WORD_FEATURE_SIZES[-1]).bit_length() - 1, 3)
        layer_channels = [] if backbone_channels else [3, *[hidden_dim] * layer_count]
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(in_channels, channels, 4, 2, 1),
                nn.GroupNorm(1, channels),
                nn.LeakyReLU(0.2),
            )
            for in_channels, channels in pairwise(layer_channels)
        )
        feature_channels = backbone_channels or [hidden_dim] * len(WORD_FEATURE_SIZES)
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.Linear(channels + 3, hidden_dim),
                nn.LeakyReLU(0.2),
                nn.Linear(hidden_dim, hidden_dim),
            )
            for channels in feature_channels
        )
        self.word_encoder = WordEncoder(text_dim, hidden_dim)
        self.classifier = nn.Linear(hidden_dim, hidden_dim + 1 + len(self.heads) + 1)

    def forward(self, images: Tensor, feature_maps: Sequence[Tensor]) -> list[Tensor]:
        """(B, 3, S, S) -> a grid (B, H, W, C) per scale."""
        if self.layers:
            activations = [images]
            for layer in self.layers:
                activations.append(layer(activations[-1]))
            feature_maps = activations[-len(self.heads) :]
        grids = []
        for head, features in zip(self.heads, feature_maps, strict=True):
            colors = resize_feature_map(images, features.shape[-1]).to(features.dtype)
            grids.append(head(torch.cat([features, colors], 1).permute(0, 2, 3, 1)))
        return grids

    def predict_classifiers(self, text: TextEncoderOutput) -> WordClassifiers:
        outputs = self.classifier(self.word_encoder(text)).float()
        weights, biases, scale_logits, importance_logits = outputs.split(
            [self.hidden_dim, 1, len(self.heads), 1], -1
        )
        importance = (
            importance_logits[..., 0].masked_fill(~text.attention_mask, -torch.inf).softmax(-1)
        )
        return WordClassifiers(
            weights * self.hidden_dim**-0.5,
            biases[..., 0],
            scale_logits.log_softmax(-1),
            importance,
        )

    def compute_log_probs(
        self, grids: Sequence[Tensor], classifiers: WordClassifiers, text_indices: Tensor
    ) -> Tensor:
        """Return the log-probabilities (B, N) that each image matches its `text_indices` (B, N).

        A word's probability is a mixture over scales, and a text's is the geometric mean of its
        words', weighted by importance.
        """
        weights = classifiers.weights[text_indices].flatten(1, 2)  # (B, N T, C)
        scale_logits = []
        for grid in grids:
            logits = (weights @ grid.flatten(1, 2).mT).float()  # (B, N T, H W)
            pooled = (logits.softmax(-1) * logits).sum(-1)
            scale_logits.append(pooled.unflatten(1, (text_indices.shape[1], -1)))
        scale_log_probs = F.logsigmoid(
            torch.stack(scale_logits, -1) + classifiers.biases[text_indices, :, None]
        )
        log_probs = (scale_log_probs + classifiers.log_scale_weights[text_indices]).logsumexp(-1)
        return (log_probs * classifiers.importance[text_indices]).sum(-1)

    def compute_attention(self, grids: Sequence[Tensor], classifiers: WordClassifiers) -> Tensor:
        """Return each word's attention (B, T, H, W) over its own image. Each map sums to 1."""
        size, scale_maps = grids[0].shape[1], []
        for grid in grids:
            attention = (classifiers.weights @ grid.flatten(1, 2).mT).softmax(-1)
            attention = resize_feature_map(attention.unflatten(-1, grid.shape[1:3]), size)
            scale_maps.append(attention / attention.sum((2, 3), keepdim=True))
        scale_weights = classifiers.log_scale_weights.exp()
        return torch.einsum("kbthw,btk->bthw", torch.stack(scale_maps), scale_weights)


class Editor(nn.Module):
    """The saved model. It includes the word-level discriminator, for attention visualizations."""

    renamed_attributes: ClassVar = {"words": "word_discriminator"}

    def __init__(self, model_config: EditorModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        config = model_config.config
        input_sizes = model_config.image_size, model_config.text_dim, model_config.backbone_channels
        self.generator = Generator(config, *input_sizes)
        self.word_discriminator = WordDiscriminator(config.word_width, *input_sizes)

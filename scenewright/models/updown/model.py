"""The Up-Down captioner of Anderson et al. (2018), section 3.2.

Departure: the regions are not Faster R-CNN detections. They are a backbone's grid cells with
learned position embeddings, plus a layout's boxes, pooled from these cells. A missing box is
represented by the whole canvas, so the regions need no padding mask.
"""

from collections.abc import Sequence
from math import isqrt
from typing import ClassVar, NamedTuple

import torch
from msgspec import Struct, field
from torch import Tensor, nn
from torchvision.ops import roi_align

from scenewright.core.config import BackboneConfig
from scenewright.models.updown.config import CaptionerConfig
from scenewright.structures.boxes import clip_box
from scenewright.structures.layout import Layout
from scenewright.training.config import NamedAxes

CANVAS_XYWH = (0.0, 0.0, 1.0, 1.0)


class CaptionerModelConfig(Struct, frozen=True):
    config: CaptionerConfig
    vocabulary: tuple[str, ...]
    backbone: BackboneConfig
    region_count: int = field(name="regions")
    region_dim: int = field(name="region_width")
    image_size: int = field(name="size")

    def get_named_axes(self) -> NamedAxes:
        words = (0, self.vocabulary)
        return {"model.word_embedding.weight": words, "model.word_head.*": words}


def make_canvas_boxes(
    batch_size: int, box_count: int, device: torch.device | None = None
) -> Tensor:
    """`xywh` (B, N, 4) for images that have no layout."""
    coordinates = [
        torch.full((batch_size, box_count), value, device=device) for value in CANVAS_XYWH
    ]
    return torch.stack(coordinates, -1)


def select_largest_boxes(layouts: Sequence[Layout], box_count: int) -> Tensor:
    """`xywh` (B, N, 4) of each layout's `box_count` largest objects.

    The labels are omitted, since they would leak words of the caption.
    """
    xywh = make_canvas_boxes(len(layouts), box_count)
    for layout_xywh, layout in zip(xywh, layouts, strict=True):
        boxes = [clip_box(layout_object.xywh) for layout_object in layout.things]
        boxes.sort(key=lambda box: -box[2] * box[3])
        layout_xywh[: len(boxes)] = torch.tensor(boxes[:box_count]).view(-1, 4)
    return xywh


def pool_boxes(regions: Tensor, xywh: Tensor) -> Tensor:
    """Average a square grid of `regions` (B, R, C) within each box (B, N, 4): (B, N, C)."""
    grid_size = isqrt(regions.shape[1])
    feature_map = regions.mT.unflatten(2, (grid_size, grid_size))
    xy, wh = xywh.chunk(2, -1)
    image_indices = torch.arange(len(xywh), device=xywh.device)[:, None, None]
    rois = torch.cat([image_indices.expand_as(xy[..., :1]), xy, xy + wh], -1).flatten(0, 1)
    pooled: Tensor = roi_align(feature_map, rois, 1, grid_size, aligned=True)
    return pooled.view(*xywh.shape[:2], -1)


class EncodedImage(NamedTuple):
    """The attention's `values` and `keys` (B, R, C), and the `mean` (B, C) of the values."""

    values: Tensor
    keys: Tensor
    mean: Tensor


class DecoderState(NamedTuple):
    """The hidden and cell states (B, C) of the attention LSTM and the language LSTM."""

    attention_hidden: Tensor
    attention_cell: Tensor
    language_hidden: Tensor
    language_cell: Tensor


class Captioner(nn.Module):
    renamed_attributes: ClassVar = {
        "standardise": "region_norm",
        "read_region": "region_projection",
        "places": "position_embedding",
        "read_word": "word_embedding",
        "read_geometry": "box_projection",
    }

    def __init__(self, model_config: CaptionerModelConfig) -> None:
        super().__init__()
        self.model_config, self.config = model_config, model_config.config
        hidden_dim, vocabulary_size = self.config.width, len(model_config.vocabulary)
        attention_dim = hidden_dim // 4
        self.dropout = nn.Dropout(self.config.dropout)
        # A backbone's channels differ widely in mean and scale, which slows convergence.
        self.region_norm = nn.BatchNorm1d(model_config.region_dim, affine=False)
        self.region_projection = nn.Linear(model_config.region_dim, hidden_dim)
        self.position_embedding = nn.Parameter(
            0.1 * torch.randn(model_config.region_count, hidden_dim)
        )
        self.word_embedding = nn.Embedding(vocabulary_size, hidden_dim)
        self.attention_lstm = nn.LSTMCell(3 * hidden_dim, hidden_dim)
        self.key = nn.Linear(hidden_dim, attention_dim)
        self.query = nn.Linear(hidden_dim, attention_dim)
        self.score = nn.Linear(attention_dim, 1, bias=False)
        self.language_lstm = nn.LSTMCell(2 * hidden_dim, hidden_dim)
        self.word_head = nn.Sequential(self.dropout, nn.Linear(hidden_dim, vocabulary_size))
        if self.config.boxes:
            self.box_projection = nn.Linear(4, hidden_dim)

    def encode_image(
        self, regions: Tensor, xywh: Tensor | None = None
    ) -> tuple[EncodedImage, DecoderState]:
        """Encode `regions` (B, R, C) and any `xywh` (B, N, 4). Also return the initial state."""
        regions = self.region_norm(regions.float().flatten(0, 1)).view_as(regions)
        features = self.region_projection(regions)
        features = features + self.position_embedding.to(features.dtype)
        if self.config.boxes:
            if xywh is None:
                xywh = make_canvas_boxes(len(regions), self.config.boxes, regions.device)
            xywh = xywh.to(regions.device)
            box_features = self.region_projection(pool_boxes(regions, xywh))
            features = torch.cat([features, box_features + self.box_projection(xywh)], 1)
        values = self.dropout(features.relu())
        image = EncodedImage(values, self.key(values), values.mean(1))
        return image, DecoderState(*[torch.zeros_like(image.mean)] * 4)

    def decode_step(self, image: EncodedImage, state: DecoderState, words: Tensor) -> DecoderState:
        """Consume embedded `words` (B, C). The next logits are `word_head(language_hidden)`."""
        inputs = torch.cat([state.language_hidden, image.mean, words], 1)
        attention_hidden, attention_cell = self.attention_lstm(inputs, state[:2])
        scores = self.score((image.keys + self.query(attention_hidden)[:, None]).tanh())
        context = (scores.softmax(1).mT @ image.values)[:, 0]
        language_state = self.language_lstm(torch.cat([context, attention_hidden], 1), state[2:])
        return DecoderState(attention_hidden, attention_cell, *language_state)

    def forward(self, regions: Tensor, input_ids: Tensor, xywh: Tensor | None = None) -> Tensor:
        """The language LSTM's hidden state (B, T, C) after each of the `input_ids` (B, T)."""
        image, state = self.encode_image(regions, xywh)
        hidden_states = []
        for words in self.word_embedding(input_ids).unbind(1):
            state = self.decode_step(image, state, words)
            hidden_states.append(state.language_hidden)
        return torch.stack(hidden_states, 1)

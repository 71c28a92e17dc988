"""The captioner's dataset and cross-entropy loss."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from scenewright.core.batching import Indices
from scenewright.core.config import BackboneConfig
from scenewright.core.device import get_module_device, move_to_device
from scenewright.data.split import PaddedObjects, Split
from scenewright.models.updown.config import CaptionerConfig
from scenewright.models.updown.model import Captioner, CaptionerModelConfig, make_canvas_boxes
from scenewright.nn.padding import PADDING_ID, find_valid_indices, select_positions
from scenewright.storage.shards import Shards
from scenewright.storage.tensors import pad_to_length
from scenewright.text.tokenization import END_TOKEN_ID, UNKNOWN_TOKEN_ID, build_vocabulary, tokenize
from scenewright.training.module import LossDict, TrainingModule

VALIDATION_BATCH_SIZE = 512
LAYOUT_DROPOUT = 0.5  # The model must also caption images that have no layout.


class CaptionBatch(NamedTuple):
    """`regions` (B, R, C), and `token_ids` (B, T): each caption, its end token, then padding.

    `xywh` (B, N, 4) are the boxes of the images' layouts, if they have any. `valid_indices` are
    those of the tokens (see `scenewright.nn.padding`).
    """

    regions: Tensor
    token_ids: Tensor
    xywh: Tensor | None = None
    valid_indices: Tensor | None = None


def tokenize_captions(captions: Iterable[str], model_config: CaptionerModelConfig) -> Tensor:
    """Padded token ids (B, T).

    A caption that exceeds `max_words` has no end token, which would train the model to stop early.
    """
    word_to_id = _index_vocabulary(model_config.vocabulary)
    sequences = []
    for caption in captions:
        token_ids = [
            *(word_to_id.get(word, UNKNOWN_TOKEN_ID) for word in tokenize(caption)),
            END_TOKEN_ID,
        ]
        sequences.append(torch.tensor(token_ids[: model_config.config.max_words + 1]))
    return pad_sequence(sequences, batch_first=True, padding_value=PADDING_ID)


def pad_token_ids(token_ids: Tensor, model_config: CaptionerModelConfig) -> Tensor:
    """Pad the result of `tokenize_captions` to its maximum length."""
    return pad_to_length(token_ids, model_config.config.max_words + 1, PADDING_ID)


@lru_cache(maxsize=2)
def _index_vocabulary(vocabulary: tuple[str, ...]) -> dict[str, int]:
    return {word: token_id for token_id, word in enumerate(vocabulary)}


def build_captioner_model_config(
    config: CaptionerConfig,
    backbone: BackboneConfig,
    split: Split,
    regions: Shards,
    caption_indices: Indices,
) -> CaptionerModelConfig:
    """Take the shapes from `regions`, and the vocabulary from the captions at `caption_indices`."""
    captions = (split.captions[index] for index in caption_indices)
    vocabulary = build_vocabulary(captions, config.min_count)
    region_count, region_dim = regions[0].shape
    return CaptionerModelConfig(
        config, vocabulary, backbone, region_count, region_dim, split.summary.image_size
    )


class CaptionDataset:
    """The captions at `caption_indices`, each with the region features of its image."""

    def __init__(
        self,
        split: Split,
        regions: Shards,
        model_config: CaptionerModelConfig,
        caption_indices: Indices,
    ) -> None:
        self.split, self.regions, self.model_config = split, regions, model_config
        self.caption_indices, self.box_count = caption_indices, model_config.config.boxes
        self.instances = PaddedObjects(split, ~split.is_crowd, self.box_count)

    def __len__(self) -> int:
        return len(self.caption_indices)

    def __getitem__(self, indices: Indices) -> CaptionBatch:
        caption_indices = self.caption_indices[indices]
        scene_indices = self.split.caption_scene_indices[caption_indices]
        regions = torch.from_numpy(self.regions[self.split.image_indices[scene_indices]])
        captions = (self.split.captions[index] for index in caption_indices)
        token_ids = tokenize_captions(captions, self.model_config)
        xywh = None
        if self.box_count:
            xywh = self.instances[scene_indices].pad_objects(self.box_count).xywh
        return CaptionBatch(regions, token_ids, xywh, find_valid_indices(token_ids != PADDING_ID))

    def pad_batch(self, batch: CaptionBatch) -> CaptionBatch:
        token_ids = pad_token_ids(batch.token_ids, self.model_config)
        return batch._replace(token_ids=token_ids, valid_indices=None)

    def get_validation_batch(self) -> CaptionBatch:
        """A fixed batch of evenly spaced examples."""
        batch_size = min(len(self), VALIDATION_BATCH_SIZE)
        return self[np.linspace(0, len(self) - 1, batch_size).astype(np.int64)]


def compute_caption_loss(model: Captioner, batch: CaptionBatch) -> Tensor:
    """Mean cross-entropy per token, with teacher forcing."""
    input_ids = F.pad(batch.token_ids[:, :-1].clamp(min=0), (1, 0), value=END_TOKEN_ID)
    hidden_states = model(batch.regions, input_ids, batch.xywh)
    logits = model.word_head(select_positions(hidden_states, batch.valid_indices))
    target_ids = select_positions(batch.token_ids, batch.valid_indices)
    return F.cross_entropy(logits.float(), target_ids, ignore_index=PADDING_ID)


@torch.no_grad()
def compute_validation_loss(model: Captioner, batch: CaptionBatch) -> float:
    return float(compute_caption_loss(model, move_to_device(batch, get_module_device(model))))


class CaptionTrainingModule(TrainingModule):
    model: Captioner

    def __init__(self, model: Captioner) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: CaptionBatch) -> LossDict:
        if (xywh := batch.xywh) is not None:
            is_dropped = torch.rand(len(xywh), 1, 1, device=xywh.device) < LAYOUT_DROPOUT
            canvas_xywh = make_canvas_boxes(1, 1, xywh.device)
            batch = batch._replace(xywh=canvas_xywh.where(is_dropped, xywh))
        return {"words": compute_caption_loss(self.model, batch)}

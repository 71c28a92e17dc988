"""The DAMSM image-text matcher (Xu et al. 2018, section 3.2): model, loss and pretraining.

Departure: the text encoder and the image backbone are frozen, and only their projections train.
"""

from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from msgspec import Struct, field
from torch import Tensor, nn

from scenewright.core.batching import Indices
from scenewright.core.config import BackboneConfig
from scenewright.data.split import Split, read_class_indices
from scenewright.models.stackgan.config import MatcherConfig
from scenewright.models.stackgan.matcher import (
    MatcherFeatures,
    RegionEncoder,
    compute_contrastive_loss,
)
from scenewright.nn.distributed import gather_across_ranks
from scenewright.nn.layers import WordEncoder
from scenewright.nn.text_encoder import CaptionEmbeddings, TextEncoderOutput
from scenewright.storage.shards import Shards
from scenewright.training.module import LossDict, TrainingModule

REGION_INVERSE_TEMPERATURE = 4  # The paper's gamma_1.
WORD_INVERSE_TEMPERATURE = 5  # The paper's gamma_2.


class DamsmModelConfig(Struct, frozen=True):
    config: MatcherConfig
    backbone: BackboneConfig
    region_dim: int = field(name="region_width")
    text_model: str
    text_dim: int = field(name="text_width")


class CaptionEncoder(nn.Module):
    """DAMSM's text encoder, on top of the frozen encoder's word embeddings."""

    renamed_attributes: ClassVar = {"word": "word_encoder", "sentence": "sentence_projection"}

    def __init__(self, text_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.word_encoder = WordEncoder(text_dim, hidden_dim)
        self.sentence_projection = nn.Sequential(nn.SiLU(), nn.Linear(hidden_dim, hidden_dim))

    def forward(self, text: TextEncoderOutput) -> MatcherFeatures:
        word_features = self.word_encoder(text)
        embedding = (self.sentence_projection(word_features) * text.attention_mask[..., None]).sum(
            1
        )
        return MatcherFeatures(word_features, F.normalize(embedding.float(), dim=1))


class Damsm(nn.Module):
    renamed_attributes: ClassVar = {"look": "image_encoder", "caption": "caption_encoder"}

    def __init__(self, model_config: DamsmModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        config = self.config = model_config.config
        self.dropout = nn.Dropout(config.dropout)
        self.image_encoder = RegionEncoder(model_config.region_dim, config.width, config.dropout)
        self.caption_encoder = CaptionEncoder(model_config.text_dim, config.width)

    def encode_text(self, text: TextEncoderOutput) -> MatcherFeatures:
        text = text._replace(words=self.dropout(text.words))
        features: MatcherFeatures = self.caption_encoder(text)
        return features


def compute_word_scores(regions: Tensor, words: Tensor, attention_mask: Tensor) -> Tensor:
    """Eq. 7 to 10: scores (P, B) of all pairs of `regions` (P, R, C) and `words` (B, T, C)."""
    # The axes keep the order that the matrix products give, which saves copying P B R T values.
    similarities = torch.einsum("prc,btc->prbt", regions, words).float()
    similarities = similarities.masked_fill(~attention_mask, -torch.inf).softmax(3)
    region_weights = (REGION_INVERSE_TEMPERATURE * similarities).softmax(1)
    contexts = torch.einsum("prbt,prc->pbtc", region_weights, regions)
    projections = (contexts * F.normalize(words, dim=-1)).sum(-1).float()
    cosines: Tensor = projections / contexts.norm(dim=-1).clamp(min=1e-12)
    word_logits = (WORD_INVERSE_TEMPERATURE * cosines).masked_fill(~attention_mask, -torch.inf)
    return word_logits.logsumexp(2)


def compute_damsm_loss(
    model: Damsm, regions: Tensor, text: TextEncoderOutput, class_ids: Tensor
) -> LossDict:
    """Eq. 14, as its word-level and sentence-level terms."""
    image, caption = model.image_encoder(regions), model.encode_text(text)
    # Images are gathered and not captions, whose padded lengths differ between ranks.
    region_features, image_embeddings = (gather_across_ranks(part) for part in image)
    word_scores = compute_word_scores(region_features, caption.local, text.attention_mask)
    return {
        "words": compute_contrastive_loss(word_scores, class_ids),
        "sentence": compute_contrastive_loss(image_embeddings @ caption.embedding.T, class_ids),
    }


class DamsmBatch(NamedTuple):
    regions: Tensor
    text: TextEncoderOutput
    class_ids: Tensor


class DamsmDataset:
    """Each caption with the region features of its image."""

    def __init__(self, split: Split, text_embeddings: CaptionEmbeddings, regions: Shards) -> None:
        self.split, self.text_embeddings, self.regions = split, text_embeddings, regions
        self.caption_indices = split.find_captions_with_images()
        self.class_ids = read_class_indices(split)

    def __len__(self) -> int:
        return len(self.caption_indices)

    def __getitem__(self, indices: Indices) -> DamsmBatch:
        caption_indices = self.caption_indices[indices]
        scene_indices = self.split.caption_scene_indices[caption_indices]
        return DamsmBatch(
            torch.from_numpy(self.regions[self.split.image_indices[scene_indices]]),
            self.text_embeddings[caption_indices],
            torch.from_numpy(self.class_ids[scene_indices]),
        )

    def pad_batch(self, batch: DamsmBatch) -> DamsmBatch:
        return batch._replace(text=batch.text.pad_tokens(self.text_embeddings.max_token_count))


class DamsmTrainingModule(TrainingModule):
    model: Damsm

    def __init__(self, model: Damsm) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: DamsmBatch) -> LossDict:
        return compute_damsm_loss(self.model, batch.regions, batch.text.to_float(), batch.class_ids)

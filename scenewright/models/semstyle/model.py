"""SemStyle's term generator (image -> terms) and language generator (terms, style -> sentence).

Departures from Mathews et al. 2018:
- The term generator's features are the mean and maximum of the captioner's region features, and
  its GRU receives them at every step, not only as its initial state.
- At every step, the language decoder also receives the style and the encoder state of the next
  unrealized term. It may emit only that term or a non-term word, and may end only after the last.
"""

import math
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from msgspec import Struct, field
from torch import Tensor, nn

from scenewright.core.config import BackboneConfig
from scenewright.models.semstyle.config import StylistConfig, TermConfig
from scenewright.models.semstyle.vocabulary import (
    INPUT_TYPES,
    MASKED_INPUT_ID,
    NO_SLOT_ID,
    STYLE_TYPE_ID,
    UNKNOWN_ID,
    Vocabulary,
)
from scenewright.nn.recurrent import GRU, BidirectionalGRU
from scenewright.structures.text import Term
from scenewright.training.config import NamedAxes

FIRST_TERM_ID = UNKNOWN_ID + 1  # The term generator shares END_ID and UNKNOWN_ID.


class TermModelConfig(Struct, frozen=True):
    config: TermConfig
    terms: tuple[Term, ...]
    backbone: BackboneConfig
    feature_dim: int = field(name="feature_width")
    image_size: int = field(name="size")

    def get_named_axes(self) -> NamedAxes:
        terms = (0, (*range(FIRST_TERM_ID), *self.terms))
        return {"model.term_embedding.*": terms, "model.term_head.*": terms}


def pool_regions(region_features: Tensor) -> Tensor:
    """(B, R, C) -> (B, 2C): the mean and the maximum over regions."""
    region_features = region_features.float()
    return torch.cat([region_features.mean(1), region_features.amax(1)], 1)


class TermGenerator(nn.Module):
    """A GRU that predicts a sequence of terms from frozen image features (section 3.2)."""

    renamed_attributes: ClassVar = {"look": "image_projection", "read_term": "term_embedding"}

    def __init__(self, model_config: TermModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        hidden_dim, dropout = model_config.config.width, nn.Dropout(model_config.config.dropout)
        vocabulary_size = FIRST_TERM_ID + len(model_config.terms)
        self.image_projection = nn.Sequential(
            nn.BatchNorm1d(model_config.feature_dim, affine=False),
            dropout,
            nn.Linear(model_config.feature_dim, hidden_dim),
        )
        self.term_embedding = nn.Sequential(nn.Embedding(vocabulary_size, hidden_dim), dropout)
        self.gru = GRU(hidden_dim, hidden_dim)
        self.term_head = nn.Sequential(dropout, nn.Linear(hidden_dim, vocabulary_size))

    def forward(self, features: Tensor, previous_ids: Tensor) -> Tensor:
        """`features` (B, D) and `previous_ids` (B, T) -> (B, T, C), the input of `term_head`."""
        image_embeddings = self.image_projection(features.float()).float()
        inputs = self.term_embedding(previous_ids) + image_embeddings[:, None]
        outputs: Tensor = self.gru(inputs, image_embeddings.tanh()[None])[0]
        return outputs


class LanguageModelConfig(Struct, frozen=True):
    config: StylistConfig
    vocabulary: Vocabulary

    def get_named_axes(self) -> NamedAxes:
        tokens = self.vocabulary.tokens
        return {
            "model.lemma_embedding.weight": (0, list(dict.fromkeys(t.lemma for t in tokens))),
            "model.tag_embedding.weight": (0, list(dict.fromkeys(t.tag for t in tokens))),
            "model.token_bias": (0, tokens),
            "model.input_embedding.weight": (0, (MASKED_INPUT_ID, *self.vocabulary.input_ids)),
        }


class EncoderOutput(NamedTuple):
    """`states` and attention `keys` (B, N, C), `slot_ids` (B, N), and `style_embeddings` (B, C)."""

    states: Tensor
    keys: Tensor
    slot_ids: Tensor
    style_embeddings: Tensor


def _assign_ids(names: Iterable[str]) -> Tensor:
    """Return an id per name, numbering distinct names in order of first occurrence."""
    ids: dict[str, int] = {}
    return torch.tensor([ids.setdefault(name, len(ids)) for name in names])


class LanguageGenerator(nn.Module):
    """A GRU encoder-decoder with attention, from terms and a style to a sentence (section 3.3)."""

    renamed_attributes: ClassVar = {
        "read_term": "input_embedding",
        "read_kind": "type_embedding",
        "lemma_vectors": "lemma_embedding",
        "tag_vectors": "tag_embedding",
        "bilinear": "key_projection",
        "mix": "output_projection",
    }
    token_slot_ids: Tensor
    token_lemma_ids: Tensor
    token_tag_ids: Tensor

    def __init__(self, model_config: LanguageModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        vocabulary, embedding_dim = model_config.vocabulary, model_config.config.width
        encoder_dim = math.ceil(embedding_dim / 2)  # Per direction.
        hidden_dim = 2 * encoder_dim
        slot_ids = torch.tensor([vocabulary.slot_ids[token.slot] for token in vocabulary.tokens])
        lemma_ids = _assign_ids(token.lemma for token in vocabulary.tokens)
        tag_ids = _assign_ids(token.tag for token in vocabulary.tokens)
        self.register_buffer("token_slot_ids", slot_ids, persistent=False)
        self.register_buffer("token_lemma_ids", lemma_ids, persistent=False)
        self.register_buffer("token_tag_ids", tag_ids, persistent=False)
        self.dropout = nn.Dropout(model_config.config.dropout)
        self.input_embedding = nn.Embedding(len(vocabulary.input_ids) + 1, embedding_dim)
        self.type_embedding = nn.Embedding(len(INPUT_TYPES), embedding_dim)
        self.encoder = BidirectionalGRU(embedding_dim, encoder_dim)
        # Tokens factor into lemma and tag ("rode" = "ride" + VBD), so all styles share a verb.
        self.lemma_embedding = nn.Embedding(int(lemma_ids.max()) + 1, embedding_dim)
        self.tag_embedding = nn.Embedding(int(tag_ids.max()) + 1, embedding_dim)
        self.token_bias = nn.Parameter(torch.zeros(len(vocabulary.tokens)))
        self.decoder = GRU(embedding_dim + hidden_dim, hidden_dim)
        self.key_projection = nn.Linear(hidden_dim, hidden_dim, bias=False)
        self.output_projection = nn.Sequential(
            self.dropout, nn.Linear(2 * hidden_dim, embedding_dim), nn.Tanh(), self.dropout
        )
        for module in self.children():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=0.1)

    def encode_terms(
        self, input_ids: Tensor, type_ids: Tensor, slot_ids: Tensor
    ) -> tuple[EncoderOutput, Tensor]:
        """Encode zero-padded ids (B, N). Also returns the decoder's initial state (1, B, C)."""
        lengths, is_style = (slot_ids != NO_SLOT_ID).sum(1), type_ids == STYLE_TYPE_ID
        if self.training:
            noise = torch.rand(input_ids.shape, device=input_ids.device)
            is_dropped = noise < self.model_config.config.term_dropout
            input_ids = input_ids.masked_fill(is_dropped & ~is_style, MASKED_INPUT_ID)
        inputs = self.input_embedding(input_ids) + self.type_embedding(type_ids)
        states, final_states = self.encoder(self.dropout(inputs), lengths)
        style_embeddings = (inputs * is_style[..., None]).sum(1)
        encoded = EncoderOutput(states, self.key_projection(states), slot_ids, style_embeddings)
        return encoded, final_states[None]

    def compute_token_embeddings(self) -> Tensor:
        """Return (V, C), which the decoder's input and output layers share."""
        lemma_embeddings: Tensor = self.lemma_embedding(self.token_lemma_ids)
        tag_embeddings: Tensor = self.tag_embedding(self.token_tag_ids)
        return lemma_embeddings + tag_embeddings

    def decode_steps(
        self,
        encoded: EncoderOutput,
        state: Tensor,
        previous_embeddings: Tensor,
        term_positions: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs (B, T, C) for `previous_embeddings` (B, T, C), and the new `state`.

        `term_positions` (B, T) is the index of the next unrealized term at each step.
        """
        term_states = encoded.states.take_along_dim(term_positions[..., None], 1)
        inputs = self.dropout(previous_embeddings) + encoded.style_embeddings[:, None]
        outputs, state = self.decoder(torch.cat([inputs, term_states], 2), state)
        is_padding = encoded.slot_ids[:, None] == NO_SLOT_ID
        attention = (outputs @ encoded.keys.mT).masked_fill(is_padding, -torch.inf).softmax(2)
        return self.output_projection(torch.cat([outputs, attention @ encoded.states], 2)), state

    def compute_logits(self, outputs: Tensor, slot_ids: Tensor, token_embeddings: Tensor) -> Tensor:
        """`outputs` (M, C) -> logits (M, V). Tokens of slots other than `slot_ids` get -inf."""
        has_slot = self.token_slot_ids != NO_SLOT_ID
        is_banned = has_slot & (self.token_slot_ids != slot_ids[:, None])
        logits = F.linear(outputs, token_embeddings, self.token_bias)
        return logits.masked_fill(is_banned, -torch.inf).float()

"""Datasets and cross-entropy losses of the term generator and the language generator."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.core.batching import Indices, iterate_batches
from scenewright.core.device import get_module_device, move_to_device
from scenewright.core.errors import InputError
from scenewright.data.split import Split
from scenewright.models.semstyle.model import (
    FIRST_TERM_ID,
    LanguageGenerator,
    TermGenerator,
    TermModelConfig,
    pool_regions,
)
from scenewright.models.semstyle.terms import AnnotatedSentence
from scenewright.models.semstyle.vocabulary import (
    END_ID,
    NO_SLOT_ID,
    UNKNOWN_ID,
    EncoderInput,
    Vocabulary,
)
from scenewright.nn.backbones import REGION_BATCH_SIZE
from scenewright.nn.padding import PADDING_ID, find_valid_indices, select_positions
from scenewright.storage.shards import Shards
from scenewright.storage.tensors import pad_to_length
from scenewright.structures.text import Term
from scenewright.training.module import BatchDataset, LossDict, TrainingModule

MAX_LENGTH_QUANTILE = 0.98  # Longer sentences are dropped: one could double its batch's padding.
VALIDATION_BATCH_SIZE = 1024
LossFunction = Callable[[Any, Any], Tensor]  # (model, batch) -> loss


class CrossEntropyModule(TrainingModule):
    """Trains either generator with its loss function."""

    def __init__(self, model: nn.Module, compute_loss: LossFunction) -> None:
        super().__init__()
        self.model, self.compute_loss = model, compute_loss

    def forward(self, batch: Any) -> LossDict:
        return {"cross_entropy": self.compute_loss(self.model, batch)}


def build_validator(
    compute_loss: LossFunction, dataset: BatchDataset
) -> Callable[[nn.Module], float]:
    """Return a function that computes a model's loss on one evenly spaced batch of `dataset`."""
    batch_size = min(len(dataset), VALIDATION_BATCH_SIZE)
    indices = np.linspace(0, len(dataset) - 1, batch_size).astype(np.int64)
    return partial(_compute_validation_loss, compute_loss, dataset[indices])


@torch.no_grad()
def _compute_validation_loss(compute_loss: LossFunction, batch: Any, model: nn.Module) -> float:
    return float(compute_loss(model, move_to_device(batch, get_module_device(model))))


def _pad_sequences(sequences: Sequence[list[int]], padding_id: int) -> Tensor:
    length = max(map(len, sequences))
    return torch.tensor([ids + [padding_id] * (length - len(ids)) for ids in sequences])


def _shift_right(target_ids: Tensor) -> Tensor:
    """Return the teacher-forcing inputs for `target_ids` (B, T). Padding becomes END_ID."""
    return F.pad(target_ids[:, :-1].clamp(min=END_ID), (1, 0), value=END_ID)


class TermBatch(NamedTuple):
    """`features` (B, C), and `term_ids` (B, T), which end with END_ID and PADDING_ID.

    `valid_indices` are those of `term_ids` (see `scenewright.nn.padding`).
    """

    features: Tensor
    term_ids: Tensor
    valid_indices: Tensor | None = None


def find_frequent_terms(
    caption_terms: Iterable[Sequence[Term]], min_count: int
) -> tuple[Term, ...]:
    counts = Counter(term for terms in caption_terms for term in terms)
    if not (frequent_terms := sorted(term for term, count in counts.items() if count >= min_count)):
        raise InputError(
            f"No noun or verb occurs {min_count} times in the captions. Lower terms.min_count."
        )
    return tuple(frequent_terms)


class TermDataset:
    """The captions at `caption_indices`. `caption_terms` covers all captions of `split`."""

    def __init__(
        self,
        split: Split,
        region_features: Shards,
        caption_terms: Sequence[Sequence[Term]],
        model_config: TermModelConfig,
        caption_indices: Indices,
    ) -> None:
        id_by_term = {term: index for index, term in enumerate(model_config.terms, FIRST_TERM_ID)}
        sequences = (
            [id_by_term.get(term, UNKNOWN_ID) for term in caption_terms[index]]
            for index in caption_indices
        )
        self.term_ids = [[*ids, END_ID][: model_config.config.max_terms + 1] for ids in sequences]
        self.max_length = max(map(len, self.term_ids))
        image_indices = split.image_indices[split.caption_scene_indices[caption_indices]]
        unique_indices, self.feature_indices = np.unique(image_indices, return_inverse=True)
        batches = (
            region_features[indices]
            for indices in iterate_batches(unique_indices, REGION_BATCH_SIZE)
        )
        self.features = np.concatenate(
            [pool_regions(torch.from_numpy(batch)).half().numpy() for batch in batches]
        )

    def __len__(self) -> int:
        return len(self.term_ids)

    def __getitem__(self, indices: Indices) -> TermBatch:
        features = torch.from_numpy(self.features[self.feature_indices[indices]])
        term_ids = _pad_sequences([self.term_ids[index] for index in indices], PADDING_ID)
        return TermBatch(features, term_ids, find_valid_indices(term_ids != PADDING_ID))

    def pad_batch(self, batch: TermBatch) -> TermBatch:
        return TermBatch(batch.features, pad_to_length(batch.term_ids, self.max_length, PADDING_ID))


def compute_term_loss(model: TermGenerator, batch: TermBatch) -> Tensor:
    """Return the mean cross-entropy per term."""
    outputs = model(batch.features, _shift_right(batch.term_ids))
    logits = model.term_head(select_positions(outputs, batch.valid_indices))
    target_ids = select_positions(batch.term_ids, batch.valid_indices)
    return F.cross_entropy(logits.float(), target_ids, ignore_index=PADDING_ID)


class SentenceBatch(NamedTuple):
    """The fields of `EncoderInput` (B, N), and `token_ids` (B, T) with END_ID and PADDING_ID.

    `valid_indices` are those of `token_ids` (see `scenewright.nn.padding`).
    """

    input_ids: Tensor
    type_ids: Tensor
    slot_ids: Tensor
    token_ids: Tensor
    valid_indices: Tensor | None = None


def collate_sentences(examples: Iterable[tuple[EncoderInput, list[int]]]) -> SentenceBatch:
    inputs, targets = zip(*examples, strict=True)
    input_ids, type_ids, slot_ids = (_pad_sequences(ids, 0) for ids in zip(*inputs, strict=True))
    token_ids = _pad_sequences(targets, PADDING_ID)
    valid_indices = find_valid_indices(token_ids != PADDING_ID)
    return SentenceBatch(input_ids, type_ids, slot_ids, token_ids, valid_indices)


class SentenceDataset:
    """Sentences without images. Every style is oversampled to the size of the largest."""

    def __init__(
        self, corpora: Mapping[str, Sequence[AnnotatedSentence]], vocabulary: Vocabulary
    ) -> None:
        self.style_examples = []
        for style, sentences in corpora.items():
            max_length = sorted(map(len, sentences))[int(MAX_LENGTH_QUANTILE * len(sentences))]
            self.style_examples.append(
                [
                    vocabulary.encode_sentence(sentence, style)
                    for sentence in sentences
                    if len(sentence) <= max_length
                ]
            )
        self.examples_per_style = max(map(len, self.style_examples))
        examples = list(chain.from_iterable(self.style_examples))
        self.max_input_length = max(len(inputs.input_ids) for inputs, _ in examples)
        self.max_token_count = max(len(token_ids) for _, token_ids in examples)

    def __len__(self) -> int:
        return len(self.style_examples) * self.examples_per_style

    def __getitem__(self, indices: Indices) -> SentenceBatch:
        return collate_sentences(map(self._get_example, indices.tolist()))

    def pad_batch(self, batch: SentenceBatch) -> SentenceBatch:
        input_ids, type_ids, slot_ids = (
            pad_to_length(ids, self.max_input_length) for ids in batch[:3]
        )
        token_ids = pad_to_length(batch.token_ids, self.max_token_count, PADDING_ID)
        return SentenceBatch(input_ids, type_ids, slot_ids, token_ids)

    def _get_example(self, index: int) -> tuple[EncoderInput, list[int]]:
        style_index, example_index = divmod(index, self.examples_per_style)
        examples = self.style_examples[style_index]
        return examples[example_index % len(examples)]


def compute_token_losses(model: LanguageGenerator, batch: SentenceBatch) -> Tensor:
    """Return the cross-entropy (M,) at each of `batch.valid_indices`. It is 0 for padding."""
    encoded, state = model.encode_terms(batch.input_ids, batch.type_ids, batch.slot_ids)
    previous_ids = _shift_right(batch.token_ids)
    realizes_term = (model.token_slot_ids[previous_ids] != NO_SLOT_ID) & (previous_ids != END_ID)
    term_positions = realizes_term.cumsum(1)
    token_embeddings = model.compute_token_embeddings()
    previous_embeddings = F.embedding(previous_ids, token_embeddings)
    outputs, _ = model.decode_steps(encoded, state, previous_embeddings, term_positions)
    outputs, slot_ids, target_ids = (
        select_positions(sequences, batch.valid_indices)
        for sequences in (outputs, batch.slot_ids.gather(1, term_positions), batch.token_ids)
    )
    logits = model.compute_logits(outputs, slot_ids, token_embeddings)
    return F.cross_entropy(logits, target_ids, ignore_index=PADDING_ID, reduction="none")


def compute_sentence_loss(model: LanguageGenerator, batch: SentenceBatch) -> Tensor:
    """Return the mean cross-entropy per token."""
    return compute_token_losses(model, batch).sum() / (batch.token_ids != PADDING_ID).sum()

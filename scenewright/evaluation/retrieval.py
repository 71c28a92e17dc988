"""Retrieval metrics of unit-norm embeddings, in which query i belongs to target i."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from scenewright.data.samples import find_scenes
from scenewright.data.split import Split, read_class_indices
from scenewright.evaluation.intervals import bootstrap_statistic, estimate_mean, estimate_proportion
from scenewright.evaluation.metrics import Metric
from scenewright.evaluation.scores import Score
from scenewright.storage.images import Pixels
from scenewright.storage.tensors import read_tensors, write_tensors
from scenewright.structures.layout import Layout

CANDIDATE_COUNT = 100
POOL_SIZE = 1000  # Recipe1M's protocol ranks within pools of this size.
RECALL_CUTOFFS = (1, 5, 10)

METRICS = {
    "r_precision": Metric(
        "R-precision",
        "Fraction of images whose own caption ranks first among 100 candidates.",
        "higher",
        minimum=0,
        maximum=1,
        order=20,
    ),
    "siglip_score": Metric(
        "SigLIP score",
        "Cosine similarity of each image and its caption: CLIPScore, in SigLIP's embeddings.",
        "higher",
        scale=100,
        decimals=1,
        minimum=-1,
        maximum=1,
        order=22,
    ),
}


class ImageTextEncoder(Protocol):
    """Maps images and texts to unit-norm embeddings in a joint space."""

    name: str

    def encode_images(self, images: Iterable[Pixels]) -> Tensor: ...

    def encode_texts(self, texts: Sequence[str]) -> Tensor: ...


class EncodedCaptions(NamedTuple):
    """The `embeddings` (N, C) of the samples' captions, and their scenes' `class_indices` (N,)."""

    embeddings: Tensor
    class_indices: Tensor

    @classmethod
    def from_layouts(
        cls, layouts: Sequence[Layout], split: Split, encoder: ImageTextEncoder
    ) -> Self:
        embeddings = encoder.encode_texts([layout.caption for layout in layouts])
        return cls(embeddings, torch.tensor(read_class_indices(split)[find_scenes(split, layouts)]))

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls(*read_tensors(directory, "vectors", "classes"))

    def write(self, directory: Path) -> None:
        write_tensors(directory, vectors=self.embeddings, classes=self.class_indices)


def compute_caption_agreement(
    image_embeddings: Tensor, captions: EncodedCaptions, evaluator_name: str
) -> dict[str, Score]:
    """R-precision, and the mean cosine similarity of the pairs (Hessel et al. 2021).

    CLIPScore clips negative similarities. SigLIP gives those to mismatched pairs, so they count.
    """
    similarities = (image_embeddings * captions.embeddings).sum(1)
    return {
        "r_precision": compute_r_precision(image_embeddings, *captions, evaluator_name),
        "siglip_score": estimate_mean(similarities.numpy(), evaluator_name),
    }


def compute_r_precision(
    image_embeddings: Tensor, text_embeddings: Tensor, class_indices: Tensor, evaluator_name: str
) -> Score:
    """The fraction of images whose caption ranks first of `CANDIDATE_COUNT` (Xu et al. 2018).

    The negatives are captions of other classes, and are the same for every model. If there are too
    few, all are used. The score's `judge` states the candidate count.
    """
    rng, classes = np.random.default_rng(0), class_indices.numpy()
    outcomes, min_candidate_count = [], CANDIDATE_COUNT
    for index, image_embedding in enumerate(image_embeddings):
        eligible = np.flatnonzero(classes != classes[index])
        if not len(eligible):
            eligible = np.delete(np.arange(len(classes)), index)
        negatives = rng.choice(eligible, min(len(eligible), CANDIDATE_COUNT - 1), replace=False)
        similarities = (text_embeddings[[index, *negatives.tolist()]] * image_embedding).sum(1)
        is_best = similarities == similarities.max()
        outcomes.append(float(is_best[0]) / int(is_best.sum()))  # Ties get fractional credit.
        min_candidate_count = min(min_candidate_count, len(similarities))
    return estimate_proportion(outcomes, f"{evaluator_name}, among {min_candidate_count} captions")


def compute_retrieval_scores(
    queries: Tensor, targets: Tensor, key_prefix: str, evaluator_name: str
) -> dict[str, Score]:
    """Return the median rank of each query's target, and the recall at `RECALL_CUTOFFS`.

    Equal targets get their mean rank. An incomplete last pool is dropped.
    """
    pool_size = min(len(queries), POOL_SIZE)
    pool_ranks = []
    for start in range(0, len(queries) - pool_size + 1, pool_size):
        pool = slice(start, start + pool_size)
        unique_targets, inverse_indices = targets[pool].unique(dim=0, return_inverse=True)
        similarities = (queries[pool] @ unique_targets.T)[:, inverse_indices]
        positives = similarities.diagonal()[:, None]
        tie_counts = (similarities == positives).sum(1)
        pool_ranks.append((similarities > positives).sum(1) + (tie_counts + 1) / 2)
    ranks, protocol = torch.cat(pool_ranks).numpy(), f"{evaluator_name}, among {pool_size}"
    median_rank = bootstrap_statistic(
        lambda indices: float(np.median(ranks[indices])), len(ranks), protocol
    )
    return {f"{key_prefix}_median_rank": median_rank} | {
        f"{key_prefix}_recall_{k}": estimate_proportion(ranks <= k, protocol)
        for k in RECALL_CUTOFFS
    }

"""KID and FID between two sets of features, and the Inception Score, with jackknife errors."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from scenewright.evaluation.metrics import Metric

KERNEL_BLOCK_SIZE = 1024

# KID has no minimum, since its unbiased estimate can be negative.
METRICS = {
    "kid": Metric(
        "KID",
        "Kernel Inception Distance: how far the generated images' features are from the real "
        "images'. It is unbiased, so equal distributions score about 0.",
        "lower",
        scale=1000,
        decimals=1,
        order=10,
    ),
    "second_kid": Metric(
        "KID by the second evaluator", "KID in the features of `second_judge`.", "lower", order=11
    ),
    "fid": Metric(
        "FID",
        "Fréchet distance between Gaussians fitted to generated and real image features.",
        "lower",
        decimals=1,
        minimum=0,
        max_count_ratio=1,
        order=12,
    ),
    "second_fid": Metric(
        "FID by the second evaluator",
        "FID in the features of `second_judge`.",
        "lower",
        decimals=1,
        minimum=0,
        max_count_ratio=1,
        order=13,
    ),
    "is": Metric(
        "IS",
        "Inception Score: confidence and diversity of the predicted classes.",
        "higher",
        minimum=1,
        max_count_ratio=1,
        order=14,
    ),
    "imagenet_is": Metric(
        "IS (ImageNet classifier)",
        "Inception Score on CUB, by a classifier that is not fine-tuned on birds.",
        "higher",
        minimum=1,
        max_count_ratio=1,
        order=15,
    ),
    "second_is": Metric(
        "IS by the second evaluator",
        "Inception Score by the classifier of `second_judge`.",
        "higher",
        minimum=1,
        max_count_ratio=1,
        order=16,
    ),
}


class Estimate(NamedTuple):
    value: float
    standard_error: float


def _compute_jackknife_error(*influence_sets: Tensor) -> float:
    """`influence_sets` holds the leave-one-out differences of each independent set of samples."""
    variance = sum((values - values.mean()).square().sum() for values in influence_sets)
    return float(variance**0.5)


def compute_kid(generated: Tensor, real: Tensor) -> Estimate:
    """Unbiased squared MMD under a cubic kernel (Binkowski et al. 2018), over all pairs."""
    generated, real = generated.double(), real.double()

    def apply_kernel(dot_products: Tensor) -> Tensor:
        return (dot_products / real.shape[1] + 1) ** 3

    def compute_kernel_means(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """Return the row means and the column means of the kernel matrix of `a` and `b`."""
        row_means, column_means = [], b.new_zeros(len(b))
        for block in a.split(KERNEL_BLOCK_SIZE):
            kernel = apply_kernel(block @ b.T)
            row_means.append(kernel.mean(1))
            column_means += kernel.sum(0) / len(a)
        return torch.cat(row_means), column_means

    value, influences = 0.0, []
    cross_means = compute_kernel_means(generated, real)
    for features, between in zip((generated, real), cross_means, strict=True):
        count, diagonal = len(features), apply_kernel(features.square().sum(1))
        within = (compute_kernel_means(features, features)[0] * count - diagonal) / (count - 1)
        value += float(within.mean() - between.mean())
        influences.append(2 * (within / max(count - 2, 1) - between / (count - 1)))
    return Estimate(value, _compute_jackknife_error(*influences))


def compute_fid(generated: Tensor, real: Tensor) -> Estimate:
    """Frechet distance between Gaussian fits (Heusel et al. 2017).

    With covariances A'A and B'B, the trace of the root of their product is the sum of the
    singular values of AB'. That is exact also with fewer samples than dimensions.
    """
    generated, real = generated.double(), real.double()
    mean_shift = generated.mean(0) - real.mean(0)
    a, b = ((x - x.mean(0)) / (len(x) - 1) ** 0.5 for x in (generated, real))
    (q_a, r_a), (q_b, r_b) = torch.linalg.qr(a), torch.linalg.qr(b)
    u, singular_values, vh = torch.linalg.svd(r_a @ r_b.T, full_matrices=False)
    value = (
        mean_shift.square().sum() + a.square().sum() + b.square().sum() - 2 * singular_values.sum()
    )

    def compute_influence(x: Tensor, transported: Tensor, shift: Tensor) -> Tensor:
        """`transported` is `x` under the optimal transport map between the two Gaussians."""
        return (x * (x - transported)).sum(1) + 2 * x @ shift / math.sqrt(len(x))

    rotation = u @ vh
    standard_error = _compute_jackknife_error(
        compute_influence(a, q_a @ (rotation @ r_b), mean_shift),
        compute_influence(b, q_b @ (rotation.T @ r_a), -mean_shift),
    )
    return Estimate(float(value), standard_error)


def compute_inception_score(logits: Tensor, split_count: int = 1) -> Estimate:
    """exp E[KL(p(y | x) || p(y))] (Salimans et al. 2016), averaged over `split_count` splits.

    The splits are random, since samples that are sorted by class would lower the score.
    """
    order = torch.randperm(len(logits), generator=torch.Generator().manual_seed(0))
    values, influences = [], []
    for indices in order.tensor_split(split_count):
        log_p = logits[indices].double().log_softmax(1)
        p = log_p.exp()
        divergences = (p * (log_p - p.mean(0).log())).sum(1)
        values.append(float(divergences.mean().exp()))
        influences.append(values[-1] * divergences / len(divergences))
    return Estimate(sum(values) / split_count, _compute_jackknife_error(*influences) / split_count)

"""Scores with 95% confidence intervals, which cover sampling error but not the training seed."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from scenewright.core.batching import Indices
from scenewright.evaluation.scores import Score

UPPER_QUANTILE = 0.975
RESAMPLE_COUNT = 400


def compute_t_interval(
    value: float, standard_error: float, sample_count: int, evaluator_name: str = ""
) -> Score:
    """Return `value` with Student's t interval, or with none if `sample_count` is below 2."""
    if sample_count < 2:
        return Score(value, sample_count, evaluator_name)
    margin = float(stdtrit(sample_count - 1, UPPER_QUANTILE)) * standard_error
    return Score(value, sample_count, evaluator_name, value - margin, value + margin)


def estimate_mean(values: ArrayLike, evaluator_name: str = "") -> Score:
    samples = np.asarray(values, float)
    standard_error = float(samples.std()) / max(len(samples) - 1, 1) ** 0.5
    return compute_t_interval(float(samples.mean()), standard_error, len(samples), evaluator_name)


def estimate_proportion(outcomes: ArrayLike, evaluator_name: str = "") -> Score:
    """Return the fraction of true `outcomes` with Wilson's interval, which is valid near 0 or 1."""
    successes = np.asarray(outcomes, float)
    return compute_wilson_interval(float(successes.sum()), len(successes), evaluator_name)


def compute_wilson_interval(success_count: float, count: int, evaluator_name: str) -> Score:
    value, z_squared = success_count / max(count, 1), float(ndtri(UPPER_QUANTILE)) ** 2
    adjusted_count = count + z_squared
    center = (success_count + z_squared / 2) / adjusted_count
    margin = math.sqrt(z_squared * (success_count * (1 - value) + z_squared / 4)) / adjusted_count
    low, high = max(center - margin, 0), min(center + margin, 1)
    return Score(value, count, evaluator_name, min(low, value), max(high, value))


def bootstrap_statistic(
    statistic: Callable[[Indices], float], sample_count: int, evaluator_name: str = ""
) -> Score:
    """Compute the percentile bootstrap of `statistic`, which takes sample indices.

    Resamples for which it is NaN are ignored.
    """
    value = float(statistic(np.arange(sample_count)))
    resamples = np.random.default_rng(0).integers(sample_count, size=(RESAMPLE_COUNT, sample_count))
    estimates = [statistic(indices) for indices in resamples]
    low, high = map(float, np.nanquantile(estimates, [1 - UPPER_QUANTILE, UPPER_QUANTILE]))
    return Score(value, sample_count, evaluator_name, min(low, value), max(high, value))


def estimate_clustered_mean(
    totals: ArrayLike, counts: ArrayLike, evaluator_name: str = ""
) -> Score:
    """Bootstrap the mean of items that are correlated within clusters, such as a scene's objects.

    `totals` and `counts` hold each cluster's sum and size.
    """
    sums, sizes = np.asarray(totals, float), np.asarray(counts, float)
    if not sizes.any():
        return Score(0, 0, evaluator_name)
    score = bootstrap_statistic(
        lambda indices: sums[indices].sum() / (sizes[indices].sum() or np.nan), len(sums)
    )
    return Score(score.value, int(sizes.sum()), evaluator_name, score.low, score.high)


def estimate_clustered_proportion(
    success_counts: ArrayLike, counts: ArrayLike, evaluator_name: str = ""
) -> Score:
    """Like `estimate_clustered_mean`, but the interval always contains Wilson's."""
    clustered = estimate_clustered_mean(success_counts, counts)
    wilson = compute_wilson_interval(float(np.sum(success_counts)), clustered.samples, "")
    candidates = clustered.low, clustered.high, wilson.low, wilson.high
    bounds = [bound for bound in candidates if bound is not None]
    return Score(wilson.value, wilson.samples, evaluator_name, min(bounds), max(bounds))

"""Choose the object count of each category for a parsed prompt, before any box is sampled.

Axes: L categories, R object requests, M counts from 0 to `max_objects`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenewright.models.box_generator.config import SamplingConfig
from scenewright.models.box_generator.parser.schema import (
    Comparison,
    CountRange,
    ObjectRequest,
    ParsedPrompt,
    Relation,
    format_unknown_category,
)
from scenewright.structures.boxes import FloatArray

CountDomains = NDArray[np.bool_]  # (R, M): whether a request may have a count.

MAX_IMPLIED_OBJECTS = 3


class ObjectGroup(NamedTuple):
    """`size` boxes of the category with index `label`, requested by the prompt's `text`.

    If the objects are outside the categories, `name` is their noun and `label` is the first of
    their `proxy_categories`.
    """

    label: int
    size: int
    text: str = ""
    name: str = ""
    proxy_categories: tuple[str, ...] = ()


class LayoutPlan(NamedTuple):
    """`groups` has one entry per object request, in order, followed by the implied objects.

    `relations` index `groups`. `scene_counts` (L) also counts the small objects that real images
    contain and captions omit. Those are sampled and then discarded: without them, the other boxes
    would be too large. `unmet` has a message for each request that the plan cannot satisfy.
    """

    groups: list[ObjectGroup]
    relations: list[Relation]
    scene_counts: NDArray[np.int64]
    unmet: list[str]


def plan_layout(
    prompt: ParsedPrompt,
    count_probs: FloatArray,
    categories: Sequence[str],
    config: SamplingConfig,
    rng: np.random.Generator,
    vary_clutter: bool = True,
) -> LayoutPlan:
    """Sample a plan from `count_probs` (L, M), the model's p(count | sentence, category).

    Independent counts of hidden objects clutter nearly every scene, which makes its boxes too
    small. With `vary_clutter`, a uniformly random fraction of them is kept.
    """
    max_objects, unmet = count_probs.shape[1] - 1, list(prompt.warnings)
    has_proxies = any(request.proxy_categories for request in prompt.requests)
    proxy_noise = rng.random() if has_proxies else 0
    groups = [_create_empty_group(request, categories, proxy_noise) for request in prompt.requests]
    labels = [group.label for group in groups]
    max_stated_count = max(
        (request.count_range.low for request in prompt.requests if request.count_range.strict),
        default=0,
    )
    requests = [_cap_vague_count(request, max_stated_count) for request in prompt.requests]
    for index, (request, label) in enumerate(zip(requests, labels, strict=True)):
        if request.min_probability and 1 - count_probs[label, 0] < request.min_probability:
            unmet.append(format_unknown_category(request.text))
            requests[index] = request._replace(count_range=CountRange.from_count(0))

    domains, comparisons = _build_domains(requests, max_objects), list[Comparison]()
    for comparison in prompt.comparisons:
        if _is_satisfiable(domains, [*comparisons, comparison]):
            comparisons.append(comparison)
        else:
            unmet.append(f'The comparison "{comparison.text}" can\'t hold with these counts.')
    for index, (request, label) in enumerate(zip(requests, labels, strict=True)):
        domains = _prune_domains(domains, comparisons)
        candidates = _find_candidate_counts(domains, index, request.count_range, comparisons)
        log_probs = np.log(count_probs[label, candidates] + 1e-12)
        gumbel_noise = config.label_temperature * rng.gumbel(size=len(candidates))
        count = candidates[np.argmax(log_probs + gumbel_noise)]
        domains = _fix_count(domains, index, count)

    sizes = _limit_total(domains.argmax(1).tolist(), max_objects)
    unmet += [
        f'"{request.text}" got {size} boxes: '
        f"a layout holds at most {max_objects} (boxes.max_objects)."
        for request, size in zip(requests, sizes, strict=True)
        if size < request.count_range.low
        and (request.count_range.strict or not comparisons or not size)
    ]
    unmet += [
        f'The comparison "{text}" can\'t hold with {max_objects} boxes (boxes.max_objects).'
        for rule, first, second, text in comparisons
        if not rule.holds(sizes[first], sizes[second])
    ]
    groups = [group._replace(size=size) for group, size in zip(groups, sizes, strict=True)]
    relations = list(prompt.relations)
    excluded_labels = {*labels, *map(categories.index, prompt.excluded_categories)}
    for index, request in enumerate(requests):
        size = min(groups[index].size, max_objects - sum(sizes))
        if (
            request.equipment
            and (label := categories.index(request.equipment)) not in excluded_labels
        ):
            relations.append(Relation("touching", index, (len(groups),), request.text))
            groups.append(ObjectGroup(label, size))
            sizes.append(size)
    if prompt.allows_implied_objects:
        excluded_labels |= {group.label for group in groups}
        threshold = _adjust_implied_threshold(
            config.implied_object_threshold, prompt, sum(sizes), max_stated_count
        )
        implied_groups = list(_find_implied_groups(count_probs, excluded_labels, threshold))
        groups += implied_groups[: min(MAX_IMPLIED_OBJECTS, max_objects - sum(sizes))]

    scene_counts = np.zeros(len(categories), np.int64)
    for group in groups:
        scene_counts[group.label] += group.size
    if prompt.allows_implied_objects and scene_counts.any():
        hidden_labels = _sample_hidden_labels(count_probs, scene_counts, rng)
        kept_count = rng.integers(len(hidden_labels) + 1) if vary_clutter else None
        np.add.at(scene_counts, hidden_labels[:kept_count], 1)
    return LayoutPlan(groups, relations, scene_counts, unmet)


def _create_empty_group(
    request: ObjectRequest, categories: Sequence[str], noise: float
) -> ObjectGroup:
    """`noise`, in [0, 1), selects the proxy that gives an open-vocabulary object its geometry."""
    if not (proxies := request.proxy_categories):
        return ObjectGroup(categories.index(request.label), 0, request.text)
    start = int(noise * len(proxies))
    proxies = proxies[start:] + proxies[:start]
    return ObjectGroup(categories.index(proxies[0]), 0, request.text, request.label, proxies)


def _cap_vague_count(request: ObjectRequest, max_stated_count: int) -> ObjectRequest:
    """Cap a vague count at `max_stated_count`: "three men on horses" has at most three horses."""
    low, high, strict = request.count_range
    if strict or max_stated_count < 2:
        return request
    high = max(low, min(high, max_stated_count))
    return request._replace(count_range=CountRange(low, high, strict))


def _build_domains(requests: Sequence[ObjectRequest], max_objects: int) -> CountDomains:
    """Return the counts that each of `requests` allows, ignoring comparisons."""
    domains = np.zeros((len(requests), max_objects + 1), bool)
    for domain, request in zip(domains, requests, strict=True):
        low, high, strict = request.count_range
        domain[slice(min(low, max_objects), high + 1) if strict else slice(1, None)] = True
    return domains


def _prune_domains(domains: CountDomains, comparisons: Sequence[Comparison]) -> CountDomains:
    """Return a copy of `domains` that is arc consistent with `comparisons`."""
    domains, counts = domains.copy(), np.arange(domains.shape[1])
    previous_size = -1
    while domains.sum() != previous_size:
        previous_size = domains.sum()
        for rule, first, second, _text in comparisons:
            valid_pairs = rule.holds(counts[:, None], counts)
            valid_pairs &= domains[first, :, None] & domains[second]
            domains[first], domains[second] = valid_pairs.any(1), valid_pairs.any(0)
    return domains


def _fix_count(domains: CountDomains, index: int, count: int) -> CountDomains:
    domains = domains.copy()
    domains[index] = np.arange(domains.shape[1]) == count
    return domains


def _is_satisfiable(domains: CountDomains, comparisons: Sequence[Comparison]) -> bool:
    """Search by backtracking, since arc consistency misses some contradictions in cycles."""
    domains = _prune_domains(domains, comparisons)
    if not domains.any(1).all():
        return False
    operands = (index for item in comparisons for index in (item.first, item.second))
    index = next((index for index in operands if domains[index].sum() > 1), None)
    return index is None or any(
        _is_satisfiable(_fix_count(domains, index, count), comparisons)
        for count in np.flatnonzero(domains[index]).tolist()
    )


def _find_candidate_counts(
    domains: CountDomains, index: int, count_range: CountRange, comparisons: Sequence[Comparison]
) -> NDArray[np.intp]:
    """Return the best counts in `domains[index]`.

    They minimize the total's excess over `max_objects`, and then the distance to `count_range`.
    """
    max_objects = domains.shape[1] - 1
    trials = {
        count: _fix_count(domains, index, count)
        for count in np.flatnonzero(domains[index]).tolist()
    }
    counts = np.array([count for count in trials if _is_satisfiable(trials[count], comparisons)])
    min_totals = [_prune_domains(trials[count], comparisons).argmax(1).sum() for count in counts]
    excess = np.maximum(np.array(min_totals) - max_objects, 0)
    distance = np.abs(counts - counts.clip(count_range.low, count_range.high))
    costs = excess * (max_objects + 1) + distance
    best_counts: NDArray[np.intp] = counts[costs == costs.min()]
    return best_counts


def _limit_total(sizes: list[int], max_total: int) -> list[int]:
    """Decrement the largest of `sizes` (the last, on a tie) until they sum to `max_total`."""
    counts = Counter(dict(reversed(list(enumerate(sizes)))))
    while counts.total() > max_total:
        counts[counts.most_common(1)[0][0]] -= 1
    return [counts[index] for index in range(len(sizes))]


def _adjust_implied_threshold(
    threshold: float, prompt: ParsedPrompt, requested_count: int, max_stated_count: int
) -> float:
    """Return the probability above which an unmentioned category is added.

    It is below `threshold` if the layout would otherwise be empty. It is above if `prompt` states
    counts, or has an unknown word, for which the model could predict a cow instead of a unicorn.
    """
    if prompt.warnings or max_stated_count > 1:
        return 1 - (1 - threshold) / 4
    return threshold if requested_count else threshold**2


def _find_implied_groups(
    count_probs: FloatArray, excluded_labels: set[int], threshold: float
) -> Iterator[ObjectGroup]:
    """Yield one object of each category with p(count > 0) above `threshold`, likeliest first."""
    for label in np.argsort(count_probs[:, 0], kind="stable").tolist():
        if label not in excluded_labels and 1 - count_probs[label, 0] > threshold:
            yield ObjectGroup(label, 1)


def _sample_hidden_labels(
    count_probs: FloatArray, visible_counts: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Sample the labels of a scene's objects beyond `visible_counts` (L), up to `max_objects`."""
    max_objects = count_probs.shape[1] - 1
    counts = (count_probs.cumsum(1) < rng.random((len(count_probs), 1))).sum(1)
    labels = np.repeat(np.arange(len(counts)), np.maximum(counts - visible_counts, 0))
    return rng.permutation(labels)[: max_objects - visible_counts.sum()]

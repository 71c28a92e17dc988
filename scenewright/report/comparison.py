"""Compare experiments: the params that differ, each score over the seeds, and the best of each.

A side of a comparison is one run, or several runs that differ only in their seed.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean, stdev
from string import ascii_uppercase
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field
from PIL import Image

from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.evaluation.intervals import estimate_mean
from scenewright.evaluation.metrics import clip_interval, get_metric
from scenewright.evaluation.scores import Score
from scenewright.report.naming import GROUPS, format_value, sort_metrics
from scenewright.report.results import RunResults

MAX_PROMPT_COUNT = 24
PATH_PARAMS = ("dataset.path", "extra_layouts.path")  # They differ between colleagues' copies.
INCOMPARABLE = "judged differently"


class Side(NamedTuple):
    name: str
    runs: Sequence[RunResults]

    @classmethod
    def from_runs(cls, runs: Sequence[RunResults]) -> "Side":
        return cls(",".join(run.name for run in runs), runs)


class PooledScore(Struct, frozen=True):
    """One run's score. For several seeds, their mean with its interval, and their deviation."""

    score: Score
    seed_count: int = field(name="seeds")
    standard_deviation: float | None = field(name="spread")


class ScoreRow(NamedTuple):
    """One metric's score on each side, and the indices of the sides with the best value."""

    group: str
    metric: str
    scores: tuple[PooledScore | None, ...]
    best_indices: frozenset[int]
    verdict: str

    @property
    def differs(self) -> bool:
        values = {p and (p.score.value, p.standard_deviation) for p in self.scores}
        return len(values) > 1 or self.verdict == INCOMPARABLE


class PromptImages(NamedTuple):
    """One prompt, and each run's labeled image of it."""

    text: str
    images: list[tuple[str, Image.Image]]


@dataclass(frozen=True)
class Comparison:
    """`params` holds every side's value of each param that differs.

    `displayed_rows` are the `rows` that a table for readers shows.
    """

    names: tuple[str, ...]
    params: dict[str, tuple[Any, ...]]
    rows: list[ScoreRow]
    displayed_rows: list[ScoreRow]
    prompt_images: list[PromptImages]
    row_titles: dict[str, str]


def compare_sides(sides: Sequence[Side], score_patterns: Sequence[str] = ()) -> Comparison:
    """`score_patterns` select scores by `METRIC` or `GROUP.METRIC`, with shell wildcards.

    Without them, the scores that are equal on every side aren't displayed.
    """
    side_params = [_merge_params(side.runs) for side in sides]
    differing_params = {
        key: tuple(params.get(key) for params in side_params)
        for key in _find_differing_keys(*side_params)
    }
    titles = {
        row: title for side in sides for run in side.runs for row, title in run.row_titles.items()
    }
    rows = list(_build_score_rows(sides, titles))
    if score_patterns:
        rows = _select_rows(rows, score_patterns)
    return Comparison(
        tuple(side.name for side in sides),
        differing_params,
        rows,
        [row for row in rows if row.differs or score_patterns or len(sides) == 1],
        _collect_prompt_images(sides),
        titles,
    )


def get_side_label(index: int) -> str:
    """A to Z, then AA, AB and so on."""
    quotient, remainder = divmod(index, len(ascii_uppercase))
    return (get_side_label(quotient - 1) if quotient else "") + ascii_uppercase[remainder]


def find_setting_differences(first: RunResults, second: RunResults) -> list[str]:
    """The keys of the params that differ, other than the seed and the paths of the data."""
    keys = _find_differing_keys(first.params, second.params)
    return [key for key in keys if key.split()[0] not in ("seed", *PATH_PARAMS)]


def _find_differing_keys(*mappings: dict[str, Any]) -> list[str]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return [key for key in keys if any(m.get(key) != mappings[0].get(key) for m in mappings)]


def _merge_params(side: Sequence[RunResults]) -> dict[str, Any]:
    first, seeds = side[0], [run.params["seed"] for run in side]
    for other in side[1:]:
        if keys := find_setting_differences(first, other):
            raise InputError(
                f"{first.name} and {other.name} are on one side but differ in {keys[0]}. "
                "A side's runs may differ in their seed alone."
            )
    if repeated := [run.name for run in side if seeds.count(run.params["seed"]) > 1]:
        raise InputError(f"{' and '.join(repeated)} have one seed. Give each run once.")
    return first.params | {"seed": sorted(seeds) if len(seeds) > 1 else seeds[0]}


def _build_score_rows(sides: Sequence[Side], titles: dict[str, str]) -> Iterator[ScoreRow]:
    run_scores = [run.scores for side in sides for run in side.runs]
    for group in dict.fromkeys(
        [*titles, *GROUPS, *(group for scores in run_scores for group in scores)]
    ):
        metrics = dict.fromkeys(metric for scores in run_scores for metric in scores.get(group, ()))
        for metric in sort_metrics(list(metrics)):
            pooled = tuple(_pool_scores(side.runs, group, metric) for side in sides)
            scores = {index: item.score for index, item in enumerate(pooled) if item}
            if _are_comparable(metric, list(scores.values())):
                best_indices, verdict = _find_best(metric, scores), _get_verdict(metric, scores)
            else:
                best_indices, verdict = frozenset(), INCOMPARABLE
            yield ScoreRow(group, metric, pooled, best_indices, verdict)


def _select_rows(rows: Sequence[ScoreRow], patterns: Sequence[str]) -> list[ScoreRow]:
    """The rows that match, in the order of `patterns`."""
    selected: dict[str, ScoreRow] = {}
    rows_by_name = {f"{row.group}.{row.metric}": row for row in rows}
    for pattern in patterns:
        matches = {
            name: row
            for name, row in rows_by_name.items()
            if fnmatchcase(name, pattern) or fnmatchcase(row.metric, pattern)
        }
        if not matches:
            names = {*rows_by_name, *(row.metric for row in rows)}
            raise create_unknown_name_error("score", pattern, names)
        selected |= matches
    return list(selected.values())


def _pool_scores(side: Sequence[RunResults], group: str, metric: str) -> PooledScore | None:
    scores = [score for run in side if (score := run.scores.get(group, {}).get(metric))]
    if len(scores) < 2:
        return PooledScore(clip_interval(scores[0], metric), 1, None) if scores else None
    values = [score.value for score in scores]
    seed_mean = estimate_mean(values)
    # All seeds share the same samples, so averaging doesn't shrink the sampling error.
    bounds = [end for end in (seed_mean.low, seed_mean.high) if end is not None]
    bounds += [fmean(score.value if score.low is None else score.low for score in scores)]
    bounds += [fmean(score.value if score.high is None else score.high for score in scores)]
    sample_count = round(fmean(score.samples for score in scores))
    pooled = Score(seed_mean.value, sample_count, scores[0].judge, min(bounds), max(bounds))
    return PooledScore(clip_interval(pooled, metric), len(scores), stdev(values))


def _are_comparable(metric: str, scores: Sequence[Score]) -> bool:
    counts = [score.samples for score in scores]
    return (
        len({score.judge for score in scores}) == 1
        and max(counts) / max(min(counts), 1) <= get_metric(metric).max_count_ratio
    )


def _find_best(metric: str, scores: dict[int, Score]) -> frozenset[int]:
    """Values that are displayed alike tie. If all of them do, none is the best."""
    direction = get_metric(metric).direction
    displayed = {index: float(format_value(score.value, metric)) for index, score in scores.items()}
    if direction is None or len(set(displayed.values())) == 1:
        return frozenset()
    best = (max if direction == "higher" else min)(displayed.values())
    return frozenset(index for index, value in displayed.items() if value == best)


def _get_verdict(metric: str, scores: dict[int, Score]) -> str:
    """Name the side whose interval lies beyond all the others, if there is one."""

    def is_above(upper: Score, lower: Score) -> bool:
        return upper.low is not None and lower.high is not None and upper.low > lower.high

    for index, score in scores.items() if len(scores) > 1 else ():
        others = [other for other_index, other in scores.items() if other_index != index]
        if len(scores) > 2 and get_metric(metric).direction == "lower":
            if all(is_above(other, score) for other in others):
                return f"{get_side_label(index)} is lowest"
        elif all(is_above(score, other) for other in others):
            return f"{get_side_label(index)} is {'highest' if len(scores) > 2 else 'higher'}"
    return ""


def _collect_prompt_images(sides: Sequence[Side]) -> list[PromptImages]:
    """Collect every run's images of the first `MAX_PROMPT_COUNT` prompts that all sides have."""
    labeled_images = [
        (f"{get_side_label(index)}: {synthesizer}, seed {run.params['seed']}", images)
        for index, side in enumerate(sides)
        for run in side.runs
        for synthesizer, images in run.generated_images.items()
    ]
    first_prompts, *other_prompts = (
        dict.fromkeys(
            prompt
            for run in side.runs
            for images in run.generated_images.values()
            for prompt in images.indices
        )
        for side in sides
    )
    shared_prompts = [p for p in first_prompts if all(p in prompts for prompts in other_prompts)]
    return [
        PromptImages(
            prompt.text,
            [
                (label, images[prompt])
                for label, images in labeled_images
                if prompt in images.indices
            ],
        )
        for prompt in shared_prompts[:MAX_PROMPT_COUNT]
    ]


def format_param_value(value: Any) -> str:
    """Format `value` as it is written in params.yaml."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def convert_to_builtins(comparison: Comparison) -> dict[str, Any]:
    """The output of `--json`, in which a side's key is its label in lower case."""
    keys = [get_side_label(index).lower() for index in range(len(comparison.names))]
    scores = [
        {
            "group": row.group,
            "metric": row.metric,
            **dict(zip(keys, msgspec.to_builtins(row.scores), strict=True)),
            "best": [keys[index] for index in sorted(row.best_indices)],
            "verdict": row.verdict,
        }
        for row in comparison.rows
    ]
    sides = dict(zip(keys, comparison.names, strict=True))
    return {"sides": sides, "params": comparison.params, "scores": scores}

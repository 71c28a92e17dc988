"""Arrange scores as tables that fit the page, each with the legend of its metrics."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from scenewright.evaluation.metrics import Metric, get_metric
from scenewright.evaluation.scores import Score, Scores
from scenewright.report.naming import get_topic, sort_metrics

MAX_COLUMN_COUNT = 7


class Column(NamedTuple):
    """`evaluators` lists the distinct protocols of the column's scores."""

    key: str
    metric: Metric
    evaluators: list[str]


class ScoreTable(NamedTuple):
    """`rows` holds each group's score in each column. `topic` heads the first table of a topic."""

    topic: str
    columns: list[Column]
    rows: dict[str, list[Score | None]]
    notes: list[str]


def build_score_tables(
    scores: Scores, groups: Iterable[str], by_topic: bool = False
) -> Iterator[ScoreTable]:
    """Yield the tables of those of `groups` that have scores, in that order."""
    rows = {group: scores[group] for group in groups if group in scores}
    keys = sort_metrics(list(dict.fromkeys(key for row in rows.values() for key in row)))
    for topic, grouped_keys in groupby(keys, lambda key: get_topic(key) if by_topic else ""):
        topic_keys = list(grouped_keys)
        table_count = math.ceil(len(topic_keys) / MAX_COLUMN_COUNT)
        column_count = math.ceil(len(topic_keys) / table_count)
        for start in range(0, len(topic_keys), column_count):
            yield _build_table(
                "" if start else topic, topic_keys[start : start + column_count], rows
            )


def _build_table(topic: str, keys: Sequence[str], scores: Scores) -> ScoreTable:
    scores_by_key = {key: [row[key] for row in scores.values() if key in row] for key in keys}
    return ScoreTable(
        topic,
        [
            Column(key, get_metric(key), _list_distinct(score.judge for score in column))
            for key, column in scores_by_key.items()
        ],
        {
            group: [row.get(key) for key in keys]
            for group, row in scores.items()
            if row.keys() & keys
        },
        _list_distinct(score.note for column in scores_by_key.values() for score in column),
    )


def _list_distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))

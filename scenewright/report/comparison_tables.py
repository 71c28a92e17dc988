"""Arrange a comparison as a paper does: a row per side, and a column per param or metric."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scenewright.evaluation.metrics import get_metric
from scenewright.report.comparison import (
    INCOMPARABLE,
    Comparison,
    ScoreRow,
    format_param_value,
    get_side_label,
)
from scenewright.report.naming import (
    format_interval,
    format_value,
    get_group_title,
    get_metric_label,
)
from scenewright.report.rendering import redact_paths

MAX_PARAM_COLUMNS = 3
COLUMN_GAP = 2
INCOMPARABLE_MARK = "†"


class ScoreCell(NamedTuple):
    """A formatted score. `spread` is empty for one seed, and every field for a missing score."""

    value: str = ""
    spread: str = ""
    interval: str = ""
    protocol: str = ""
    is_best: bool = False

    def __str__(self) -> str:
        return f"{self.value} ± {self.spread}" if self.spread else self.value


class Column(NamedTuple):
    """A `header`, and one cell for each row."""

    header: str
    cells: Sequence[str] | Sequence[ScoreCell]
    meaning: str = ""
    verdict: str = ""

    def measure_width(self, intervals: bool) -> int:
        """The character count of its longest text. An interval has a line of its own."""
        texts = [self.header, *(f"{cell}  " for cell in self.cells)]
        if intervals:
            texts += [self.verdict, *(c.interval for c in self.cells if isinstance(c, ScoreCell))]
        return max(map(len, texts)) + COLUMN_GAP


class Table(NamedTuple):
    """`labels` identify the rows. `notes` explain the notation of `scores`."""

    title: str
    labels: list[Column]
    scores: list[Column]
    notes: Sequence[str] = ()

    @property
    def columns(self) -> list[Column]:
        return self.labels + self.scores

    @property
    def rows(self) -> list[tuple[str | ScoreCell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def build_tables(comparison: Comparison, max_width: int, intervals: bool = False) -> list[Table]:
    """A table per group of scores, split to fit `max_width` characters where possible.

    If the params that differ are too many to label the rows, they get the first table.
    """
    side_labels = [get_side_label(index) for index in range(len(comparison.names))]
    params = {
        key: [format_param_value(value) for value in values]
        for key, values in redact_paths(comparison.params).items()
    }
    labels, tables = [Column("", side_labels)], []
    if len(params) <= MAX_PARAM_COLUMNS:
        labels += [Column(key, values) for key, values in params.items()]
    else:
        columns = map(Column, side_labels, zip(*params.values(), strict=True))
        tables.append(Table("Params that differ", [Column("", list(params)), *columns], []))
    if len(set(zip(*(column.cells for column in labels[1:]), strict=True))) < len(side_labels):
        labels.insert(1, Column("Experiment", redact_paths(comparison.names)))

    available_width = max_width - sum(column.measure_width(False) for column in labels)
    for group in dict.fromkeys(row.group for row in comparison.displayed_rows):
        rows = [row for row in comparison.displayed_rows if row.group == group]
        title = get_group_title(group, comparison.row_titles)
        for chunk in _split_rows(rows, available_width, intervals):
            scores = list(map(_create_column, chunk))
            tables.append(Table(title, labels, scores, describe_notation(chunk)))
    return tables or [Table("Params that differ", labels, [])]


def _create_column(row: ScoreRow) -> Column:
    cells = []
    for index, pooled in enumerate(row.scores):
        if pooled is None:
            cells.append(ScoreCell())
            continue
        score, deviation = pooled.score, pooled.standard_deviation
        cells.append(
            ScoreCell(
                format_value(score.value, row.metric),
                "" if deviation is None else format_value(deviation, row.metric),
                format_interval(score, row.metric),
                ", ".join(filter(None, (f"n = {score.samples}", redact_paths(score.judge)))),
                index in row.best_indices,
            )
        )
    mark = f" {INCOMPARABLE_MARK}" if row.verdict == INCOMPARABLE else ""
    header, meaning = get_metric_label(row.metric) + mark, get_metric(row.metric).meaning
    return Column(header, cells, meaning, row.verdict)


def _split_rows(rows: Sequence[ScoreRow], width: int, intervals: bool) -> Iterator[list[ScoreRow]]:
    """Consecutive `rows` whose columns fit `width`, and at least one."""
    chunk: list[ScoreRow] = []
    used_width = 0
    for row in rows:
        column_width = _create_column(row).measure_width(intervals)
        if chunk and used_width + column_width > width:
            yield chunk
            chunk, used_width = [], 0
        chunk.append(row)
        used_width += column_width
    yield chunk


def describe_notation(rows: Sequence[ScoreRow]) -> list[str]:
    counts = sorted({pooled.seed_count for row in rows for pooled in row.scores if pooled})
    count_text = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
    notes = [
        "One seed." if counts == [1] else f"Mean ± standard deviation over {count_text} seeds."
    ]
    if any(row.verdict == INCOMPARABLE for row in rows):
        notes.append(f"{INCOMPARABLE_MARK} Not comparable: the evaluators or sample counts differ.")
    return notes

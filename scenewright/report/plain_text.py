"""Tables for a terminal, and the headline scores that end a run."""

from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len

from scenewright.evaluation.scores import read_scores
from scenewright.report.naming import format_value, get_group_title, get_metric_label
from scenewright.storage.provenance import Provenance
from scenewright.storage.records import read_json

COLUMN_SEPARATOR = "  "
# The columns of each table. Its rows are the groups that have the first metric.
HEADLINE_METRICS = (
    ("kid", "r_precision", "cider", "edit_success"),
    ("counting_accuracy", "spatial_accuracy"),
)


def align_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded_rows = (
        (text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        for row in rows
    )
    return "\n".join(COLUMN_SEPARATOR.join(row).rstrip() for row in padded_rows)


def render_headline_scores(root: Path) -> str:
    """The main image and layout scores of the workspace `root`, each table after an empty line."""
    scores = read_scores(root / "data/metrics.json")
    titles = read_json(root / "data/provenance.json", Provenance).row_titles
    text = ""
    for candidates in HEADLINE_METRICS:
        groups = {name: row for name, row in scores.items() if candidates[0] in row}
        metrics = [key for key in candidates if any(key in row for row in groups.values())]
        rows = [
            [
                get_group_title(name, titles),
                *(format_value(row[key].value, key) if key in row else "" for key in metrics),
            ]
            for name, row in groups.items()
        ]
        if rows:
            text += f"\n{align_columns([['', *map(get_metric_label, metrics)], *rows])}\n"
    return text

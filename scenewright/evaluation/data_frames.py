"""Scores as a tidy pandas DataFrame."""

import pandas as pd
from msgspec.structs import asdict

from scenewright.evaluation.metrics import get_metric
from scenewright.evaluation.scores import Scores

COLUMNS = ["group", "metric", "value", "low", "high", "samples", "direction", "judge", "note"]


def to_data_frame(scores: Scores) -> pd.DataFrame:
    """One row per score. `low` and `high` are NaN for a score without a confidence interval."""
    rows = [
        {"group": group, "metric": key, "direction": get_metric(key).direction, **asdict(score)}
        for group, group_scores in scores.items()
        for key, score in group_scores.items()
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"low": float, "high": float})

"""Lay out loss curves as SVG charts with axes, and name their models and columns."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Points = Sequence[tuple[float, float]]

# The plot area, in the units of the SVG's view box.
LEFT, RIGHT, TOP, BOTTOM = 44, 248, 8, 108
MAX_TICK_INTERVALS = 4
SELECTION_COLUMN = "validation"

MODEL_TITLES = {
    "boxes": "Box generator",
    "masks": "Mask generator",
    "layout": "Layout-to-image",
    "captioner": "Captioner",
    "teacher": "MirrorGAN++'s redescription captioner",
    "matcher": "MirrorGAN++'s DAMSM",
    "mirror": "MirrorGAN++",
    "recipe_matcher": "CookGAN's recipe matcher",
    "cook": "CookGAN",
    "editor": "TMGAN",
    "terms": "SemStyle's term generator",
    "stylist": "SemStyle's language generator",
}
# By regular expression. Any other column is a loss that its own words describe.
CURVE_TITLES = {
    "label": "Label negative log-likelihood",
    "box": "Box negative log-likelihood",
    "count": "Count negative log-likelihood",
    "words": "Word-level loss",
    "sentence": "Sentence-level loss",
    "recipes": "Recipe-image contrastive loss",
    "cross_entropy": "Cross-entropy",
    "kl": "KL of conditioning augmentation",
    "(instance|global)": r"Adversarial loss, \1",
    r"(unconditional|conditional)_(\d+)": r"Adversarial loss, \1, stage \2",
    r"critic_(\d+)": r"Discriminator loss, stage \1",
    "critic_words": "Word-level discriminator loss",
    "discriminator_text": "Discriminator's text-matching loss",
    "validation": "Validation loss",
    "(validation_)?kid": "Validation KID",
    "lr": "Learning rate",
    "(.+)_per_second": r"Throughput, \1 per second",
}


class Tick(NamedTuple):
    position: float
    label: str


class Chart(NamedTuple):
    """Positions are in the SVG's view box. `kept_value` is None if its step has no point."""

    title: str
    polyline: str
    point_count: int
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    kept_position: float
    kept_value: float | None


class TrainingCharts(NamedTuple):
    """`is_selected` says whether validation chose `kept_step`, which is otherwise the last."""

    title: str
    kept_step: int
    last_step: int
    is_selected: bool
    charts: list[Chart]


def get_curve_title(column: str) -> str:
    for pattern, title in CURVE_TITLES.items():
        if match := re.fullmatch(pattern, column):
            return match.expand(title)
    words = column.replace("_", " ").capitalize()
    return words if words.lower().endswith("loss") else f"{words} loss"


def build_training_charts(model_name: str, curves: Mapping[str, Points]) -> TrainingCharts | None:
    """Return None if no curve has a nonzero value. A loss whose weight is 0 gets no chart."""
    finite_curves = {
        column: [(step, value) for step, value in points if math.isfinite(value)]
        for column, points in curves.items()
    }
    shown = {
        column: points
        for column, points in finite_curves.items()
        if any(value for _, value in points)
    }
    if not shown:
        return None
    last_step = max(points[-1][0] for points in curves.values())
    validation = finite_curves.get(SELECTION_COLUMN)
    kept_step = min(validation, key=lambda point: point[1])[0] if validation else last_step
    return TrainingCharts(
        MODEL_TITLES.get(model_name, model_name),
        int(kept_step),
        int(last_step),
        bool(validation),
        [_build_chart(column, points, kept_step, last_step) for column, points in shown.items()],
    )


def _build_chart(column: str, points: Points, kept_step: float, last_step: float) -> Chart:
    values = [value for _, value in points]
    y_values = compute_ticks(min(values), max(values))
    x_values = [step for step in compute_ticks(0, last_step) if step <= last_step and step % 1 == 0]

    def get_x(step: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * step / max(last_step, 1), 1)

    def get_y(value: float) -> float:
        fraction = (value - y_values[0]) / (y_values[-1] - y_values[0])
        return round(BOTTOM - (BOTTOM - TOP) * fraction, 1)

    # A single point is repeated, since a polyline needs two.
    vertices = [f"{get_x(step)},{get_y(value)}" for step, value in (points[0], *points)]
    return Chart(
        get_curve_title(column),
        " ".join(vertices),
        len(points),
        [Tick(get_x(step), f"{step:,.0f}") for step in x_values],
        [Tick(get_y(value), f"{value:.5g}") for value in y_values],
        get_x(kept_step),
        dict(points).get(kept_step),
    )


def compute_ticks(low: float, high: float) -> list[float]:
    """Return at least two multiples of 1, 2 or 5 times a power of 10 that span `low` to `high`."""
    if math.isclose(low, high, rel_tol=1e-3):
        margin = abs(high) / 10 or 1
        low, high = low - margin, high + margin
    min_interval = (high - low) / MAX_TICK_INTERVALS
    exponent = math.floor(math.log10(min_interval))
    intervals = (factor * 10.0**exponent for factor in (1, 2, 5, 10, 20))
    interval = next(interval for interval in intervals if interval >= min_interval)
    indices = range(math.floor(low / interval), math.ceil(high / interval) + 1)
    return [round(index * interval, -exponent) for index in indices]

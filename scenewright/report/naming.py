"""Formats group names, metric labels and values, for the report and the terminal."""

import re
from collections.abc import Mapping
from math import inf

from scenewright.evaluation.metrics import get_metric
from scenewright.evaluation.scores import Score

GROUPS = {
    "real": "Real images",
    "nearest_caption": "Nearest training image's caption",
}
# The titles of the other rows that aren't an image set's, by regular expression.
GROUP_TITLES = {
    "boxes": "Box generator, guided by the prompt",
    "unguided_boxes": "Box generator, unguided",
    "masks": "Mask generator, true boxes",
    "edited": "TMGAN's edits",
    "input_unchanged": "The input, unchanged",
    "captioner": "Up-Down captioner",
    "term_generator": "Term generator",
    "as_generated": "Before correction",
    "as_corrected": "After correction",
    "style_(.+)": r"Language generator, \1 style",
    "corpus_(.+)": r"Held-out sentences of the \1 corpus",
    "(?!true_boxes)(.+)_boxes": r"Boxes by \1",
}
# The heading of the image metrics whose `order` is below each bound.
TOPICS = {
    20: "Image quality and diversity",
    40: "Agreement with the caption and the layout",
    60: "The images' predicted captions, against the reference captions",
    80: "Recipe retrieval and ingredient recognition",
    inf: "Other metrics of the images",
}
DIRECTION_SUFFIXES = {"higher": " ↑", "lower": " ↓", None: ""}
DIRECTION_PHRASES = {
    "higher": "higher is better",
    "lower": "lower is better",
    None: "neither direction is better",
}


def get_group_title(group: str, titles: Mapping[str, str]) -> str:
    """`titles` maps the synthesizers' groups to their titles."""
    if title := titles.get(group) or GROUPS.get(group):
        return title
    for pattern, template in GROUP_TITLES.items():
        if match := re.fullmatch(pattern, group):
            return match.expand(template)
    return group.replace("_", " ").capitalize()


def get_topic(key: str) -> str:
    order = get_metric(key).order
    return next((title for bound, title in TOPICS.items() if order < bound), TOPICS[inf])


def get_metric_label(key: str) -> str:
    metric = get_metric(key)
    scale_suffix = f" × {metric.scale}" if metric.scale != 1 else ""
    return metric.label + scale_suffix + DIRECTION_SUFFIXES[metric.direction]


def sort_metrics(keys: list[str]) -> list[str]:
    """Sort `keys` stably by the declared `order` of their metrics."""
    return sorted(keys, key=lambda key: get_metric(key).order)


def format_value(value: float, key: str) -> str:
    metric = get_metric(key)
    return f"{metric.scale * value:z.{metric.decimals}f}"


def format_interval(score: Score, key: str) -> str:
    if score.low is None or score.high is None:
        return "no interval"
    return f"{format_value(score.low, key)} to {format_value(score.high, key)}"

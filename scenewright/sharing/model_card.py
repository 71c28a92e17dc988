"""Render an export's model card, in the Markdown and front matter of the Hugging Face hub."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined

from scenewright.core.config import flatten_mapping
from scenewright.data.summary import DatasetSummary
from scenewright.evaluation.scores import Scores
from scenewright.report import naming

TASKS = {
    "boxes": "Text to boxes",
    "masks": "Boxes to masks",
    "layout": "Layout to image",
    "mirror": "Text to image",
    "cook": "Recipe to image",
    "editor": "Text-guided editing",
    "captioner": "Image to caption",
    "terms": "Image to semantic terms",
    "stylist": "Terms to a styled caption",
    "teacher": "Captioner that trains `mirror`",
    "matcher": "Text-image matcher that trains `mirror`",
    "recipe_matcher": "Recipe-image matcher that trains `cook`",
}


class ModelSummary(NamedTuple):
    """`model_config` is the model's model.json, and `byte_count` the size of its directory."""

    name: str
    model_config: Mapping[str, Any]
    weight_count: int
    byte_count: int


@dataclass(frozen=True)
class ModelCard:
    """`notes` is the user's Markdown. Every other string is rendered as plain text."""

    version: str
    models: list[ModelSummary]
    plugin_names: list[str]
    fp16: bool
    params: Mapping[str, Any]
    dataset: DatasetSummary | None
    libraries: list[str]
    scores: Scores
    row_titles: Mapping[str, str]
    warnings: list[str]
    notes: str

    def list_pretrained_networks(self) -> list[str]:
        """The frozen networks that the models name, for training or for sampling."""
        configs = (flatten_mapping(model.model_config) for model in self.models)
        items = (item for config in configs for item in config.items())
        return sorted({str(value) for key, value in items if key.endswith("model")})


def render_model_card(card: ModelCard) -> str:
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["text"] = _escape_markdown
    template = environment.from_string(Path(__file__).with_name("model_card.md").read_text("utf-8"))
    return template.render(card=card, tasks=TASKS, naming=naming)


def _escape_markdown(value: object) -> str:
    """Return `value` on one line, with the characters that start Markdown or HTML escaped."""
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(str(value).split()))

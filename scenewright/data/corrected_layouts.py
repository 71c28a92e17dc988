"""The `corrections` section of params.yaml, and the corrections that training reads.

The `versions` stage writes them to a file that is empty while `corrections.weight` is 0. The
training stages depend on that file and not on the log, so that an import then outdates no model.
"""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from scenewright.core.config import Config
from scenewright.structures.layout import Layout

MAX_WEIGHT = 10_000


class CorrectionsConfig(Config, frozen=True):
    """`weight` is the number of training examples that one correction counts as."""

    weight: Annotated[float, Meta(ge=0, le=MAX_WEIGHT)]


class CorrectedLayout(Struct, frozen=True, omit_defaults=True):
    """A sample's effective correction, and what it shows about the words of its prompt.

    - `named_objects` are the (words, label) pairs that annotators typed.
    - `unmatched_phrases` are prompt phrases that had no box, or whose box was relabeled or deleted.
    - `added_labels` are the labels that annotators added without any words.
    """

    layout: Layout
    named_objects: tuple[tuple[str, str], ...] = ()
    unmatched_phrases: tuple[str, ...] = ()
    added_labels: tuple[str, ...] = ()


def read_corrected_layouts(path: Path) -> list[CorrectedLayout]:
    """Read the file of the `versions` stage, which maps sample ids to corrections."""
    return list(msgspec.json.decode(path.read_bytes(), type=dict[str, CorrectedLayout]).values())

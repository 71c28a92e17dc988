"""Mark the scores that depend on captions, masks or a split that the dataset didn't provide."""

import re

from msgspec.structs import replace

from scenewright.data.summary import DatasetSummary
from scenewright.evaluation.scores import Score, Scores, extend_protocol

# The metrics that read a validation caption as their reference, or whose answer it states.
CAPTION_METRICS = re.compile(
    r"bleu\d|meteor.*|cider|r_precision|.*term_(precision|recall)|.*_kept"
    r"|object_(precision|recall)|(label|box)_nll"
)
CAPTION_NOTE = (
    "The dataset's captions were generated from its boxes. Caption scores, R-precision, and the "
    "box model's likelihood, precision and recall don't compare with those on written captions."
)
MASK_NOTE = "The validation split has no masks, so its true masks are filled boxes."
SPLIT_NOTE = "The dataset has no validation split, so scores are on a tenth that was held out."


def mark_generated_data(scores: Scores, summary: DatasetSummary) -> Scores:
    """Add a note to each affected score. Generated captions also change its protocol."""
    marked = {group: dict(row) for group, row in scores.items()}
    lacks_masks = summary.counts.get("val", {}).get("masks") == 0
    for group, row in marked.items():
        for key, score in row.items():
            if summary.generated_captions and CAPTION_METRICS.fullmatch(key):
                row |= extend_protocol({key: _add_note(score, CAPTION_NOTE)}, "generated captions")
            elif lacks_masks and group.endswith("true_masks"):
                row[key] = _add_note(score, MASK_NOTE)
            elif summary.has_generated_split:
                row[key] = _add_note(score, SPLIT_NOTE)
    return marked


def _add_note(score: Score, note: str) -> Score:
    return replace(score, note=f"{score.note} {note}".strip())

"""The corrections that the box and mask generators add to their training data."""

from collections import Counter

from scenewright.core.context import StageContext
from scenewright.data.corrected_layouts import CorrectionsConfig, read_corrected_layouts
from scenewright.data.correction_split import CorrectionSplit, prepare_correction_split


def prepare_corrections(context: StageContext) -> CorrectionSplit | None:
    """Return None if `corrections.weight` is 0, or if no correction may be trained on."""
    weight = context.get_param("corrections", CorrectionsConfig).weight
    if not weight:
        return None
    drop_counts = Counter[str]()
    corrections = prepare_correction_split(
        read_corrected_layouts(context.get_input_path("corrections.json")),
        weight,
        context.get_input_path("dataset"),
        context.scratch / "corrections",
        drop_counts,
    )
    for reason, count in (+drop_counts).items():
        print(f"Note: of the corrections, left out {count} {reason}.")
    correction_count = len(corrections.corrections) if corrections else 0
    print(f"Note: training on {correction_count} x correction, with weight {weight:g}.")
    return corrections

"""Collect a workspace's effective corrections as training data."""

import re
from pathlib import Path

from scenewright.annotation.conflict_resolution import (
    WorkspaceCorrections,
    get_effective_layouts,
    list_labels,
    resolve_corrections,
)
from scenewright.annotation.handoffs import HandoffStore
from scenewright.data.corrected_layouts import CorrectedLayout
from scenewright.structures.layout import Layout

QUOTED_PHRASE = re.compile(r'"([^"]+)"')  # As in: The model has no category for "a beagle".


def collect_corrected_layouts(root: Path) -> dict[str, CorrectedLayout]:
    """Return the effective corrections by sample id, in sorted order.

    The result doesn't depend on the prepared dataset, which a run may be about to replace.
    """
    workspace, store = WorkspaceCorrections(root), HandoffStore(root)
    log = workspace.log
    labels = list_labels(correction.layout for correction in log.corrections_by_id.values())
    layouts = get_effective_layouts(log, resolve_corrections(log, workspace.prompts, labels))
    corrected_layouts = {}
    for layout in sorted(layouts, key=lambda layout: layout.id):
        # A later round shows an earlier one's edits, so only the first shows the model's layout.
        first = next(
            correction
            for correction in log.corrections_by_sample[layout.id]
            if correction.layout.caption == layout.caption
        )
        generated = store.find_layout(first.origin.batch_id, layout.id)
        corrected_layouts[layout.id] = _compare_words(layout, generated)
    return corrected_layouts


def _compare_words(corrected: Layout, generated: Layout | None) -> CorrectedLayout:
    """`generated` is None if its hand-off is not in data/sent."""
    pairs = _list_named_objects(corrected)
    if generated is None:
        return CorrectedLayout(corrected, tuple(pairs))
    generated_pairs = _list_named_objects(generated)
    phrases = [phrase for message in generated.unmet for phrase in QUOTED_PHRASE.findall(message)]
    phrases += [words for words, _ in generated_pairs]
    return CorrectedLayout(
        corrected,
        named_objects=tuple(pair for pair in pairs if pair not in generated_pairs),
        unmatched_phrases=tuple(sorted(set(phrases) - {words for words, _ in pairs})),
        added_labels=tuple(
            sorted({*list_labels([corrected])} - {*list_labels([generated]), *dict(pairs).values()})
        ),
    )


def _list_named_objects(layout: Layout) -> list[tuple[str, str]]:
    return sorted(
        {(instance.words, instance.label) for instance in layout.things if instance.words}
    )

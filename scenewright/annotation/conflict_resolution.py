"""Resolve which correction applies to each prompt, by precedence or by the user's decision."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct, field

from scenewright.annotation.correction_log import (
    CORRECTIONS_DIRECTORY,
    Correction,
    CorrectionLog,
    LogEntry,
    Origin,
)
from scenewright.annotation.similarity import compute_layout_iou, is_completion_of
from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.data.summary import read_summary
from scenewright.storage.prompts import create_empty_layouts, read_prompts
from scenewright.structures.layout import Layout


class Conflict(Struct):
    """A correction that differs from the effective one, and the IoU of their layouts."""

    origin: Origin
    iou: float = field(name="overlap")


class Resolution(Struct):
    """The effective correction of a sample. `is_user_choice` is false if precedence decided.

    If a later round accepted the correction, `origin` still names its author. `acceptance` is that
    round's record, whose layout adds the generated masks that the round showed.
    """

    sample_id: str = field(name="sample")
    origin: Origin
    is_user_choice: bool = field(name="chosen")
    conflicts: list[Conflict] = field(name="dissents")
    acceptance: Origin | None = None


class StaleCorrection(Struct):
    """A correction that does not match the current prompt or categories."""

    sample_id: str = field(name="sample")
    caption: str
    origin: Origin
    reason: str = field(name="cause")


class CorrectionStatus(Struct):
    """`resolutions` are in the order of the prompts."""

    resolutions: list[Resolution] = field(name="rulings")
    stale_corrections: list[StaleCorrection] = field(name="set_aside")
    withdrawn_sample_ids: list[str] = field(name="withdrawn")


class WorkspaceCorrections:
    """The correction log of the workspace at `root`, with its current prompts and categories."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.log = CorrectionLog(root / CORRECTIONS_DIRECTORY)
        self.prompts = list(create_empty_layouts(read_prompts(root / "data/prompts"), 1))

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """The dataset's categories, or the corrections' labels if the dataset is not prepared."""
        if (dataset_directory := self.root / "data/dataset").exists():
            return read_summary(dataset_directory).categories
        return list_labels(correction.layout for correction in self.log.corrections_by_id.values())

    def compute_status(self) -> CorrectionStatus:
        return resolve_corrections(self.log, self.prompts, self.categories)

    def resolve_layouts(self) -> list[Layout]:
        return get_effective_layouts(self.log, self.compute_status())

    def withdraw_corrections(self, sample_ids: Sequence[str], annotator: str = "") -> int:
        """Withdraw the corrections of `sample_ids`, or only `annotator`'s. Return their count."""
        correction_ids = []
        for sample_id in dict.fromkeys(sample_ids):
            active_ids = [
                correction.id
                for correction in self._find_corrections(sample_id, annotator)
                if correction.id not in self.log.withdrawn_ids
            ]
            if not active_ids:
                raise InputError(f"The sample '{sample_id}' is already withdrawn.")
            correction_ids += active_ids
        self.log.append_entry(LogEntry(withdrawn_ids=correction_ids))
        return len(correction_ids)

    def choose_correction(self, sample_id: str, annotator_or_id: str) -> Origin:
        """Make the latest match of `annotator_or_id` effective, even if it was withdrawn."""
        matches = self._find_corrections(sample_id, annotator_or_id)
        choice = max(matches, key=lambda correction: correction.origin.time)
        self.log.append_entry(LogEntry(chosen_ids=[choice.id]))
        return choice.origin

    def _find_corrections(self, sample_id: str, annotator_or_id: str) -> list[Correction]:
        if not (corrections := self.log.corrections_by_sample.get(sample_id)):
            raise create_unknown_name_error(
                "corrected sample", sample_id, self.log.corrections_by_sample
            )
        matches = [
            correction
            for correction in corrections
            if not annotator_or_id or annotator_or_id.casefold() in _list_aliases(correction.origin)
        ]
        if not matches:
            available = ", ".join(
                f"{correction.id} ({correction.origin.annotator or 'unnamed'})"
                for correction in corrections
            )
            raise InputError(
                f"'{annotator_or_id}' matches no correction of '{sample_id}'. "
                f"Its corrections are: {available}."
            )
        return matches


def list_labels(layouts: Iterable[Layout]) -> tuple[str, ...]:
    return tuple(sorted({instance.category for layout in layouts for instance in layout.things}))


def resolve_corrections(
    log: CorrectionLog, prompts: Iterable[Layout], categories: Collection[str]
) -> CorrectionStatus:
    captions = {prompt.id: prompt.caption for prompt in prompts}
    status, category_set = CorrectionStatus([], [], []), set(categories)
    for sample_id in dict.fromkeys([*captions, *log.corrections_by_sample]):
        active, applicable = log.get_active_corrections(sample_id), []
        for correction in active:
            reason = find_stale_reason(correction.layout, captions.get(sample_id), category_set)
            if not reason:
                applicable.append(correction)
            elif not _is_superseded(correction, active):
                origin = _find_source(log, correction).origin
                status.stale_corrections.append(
                    StaleCorrection(sample_id, correction.layout.caption, origin, reason)
                )
        if applicable:
            status.resolutions.append(_resolve_sample(log, applicable))
        elif not active and sample_id in log.corrections_by_sample:
            status.withdrawn_sample_ids.append(sample_id)
    return status


def get_effective_layouts(log: CorrectionLog, status: CorrectionStatus) -> list[Layout]:
    origins = (resolution.acceptance or resolution.origin for resolution in status.resolutions)
    return [log.corrections_by_id[origin.id].layout for origin in origins]


def find_stale_reason(
    layout: Layout, caption: str | None, categories: Collection[str]
) -> str | None:
    """Return why `layout` does not match the current `caption` and `categories`, or None."""
    if caption is None:
        return "its prompt was reworded or removed"
    if caption != layout.caption:
        return f"its prompt now reads '{caption}'"
    for instance in layout.things:
        if instance.category not in categories:
            return f"the dataset no longer has the label '{instance.category}'"
    return None


def _resolve_sample(log: CorrectionLog, corrections: Sequence[Correction]) -> Resolution:
    """Prefer the user's choice, then a change to an acceptance, then the latest correction.

    An acceptance of a correction ranks as that correction, unless another change supersedes it.
    """
    sample_id = corrections[0].layout.id
    unsuperseded = _filter_unsuperseded(corrections)
    choices = [
        choice for choice in log.choices_by_sample.get(sample_id, ()) if choice in corrections
    ]
    candidates = _filter_unsuperseded(choices) or unsuperseded or corrections
    sources = {candidate.id: _find_source(log, candidate) for candidate in candidates}
    changes = [source for source in sources.values() if not source.is_acceptance]

    def get_rank(candidate: Correction) -> tuple[object, ...]:
        source = sources[candidate.id]
        is_current = not _is_superseded(source, changes)
        return is_current, _get_precedence(source), _get_precedence(candidate)

    effective = max(candidates, key=get_rank)
    conflicts = [
        Conflict(other.origin, compute_layout_iou(other.layout, effective.layout))
        for other in unsuperseded
        if other.layout.things != effective.layout.things
    ]
    source = sources[effective.id]
    acceptance = None if source is effective else effective.origin
    return Resolution(sample_id, source.origin, bool(choices), conflicts, acceptance)


def _is_superseded(correction: Correction, others: Iterable[Correction]) -> bool:
    return any(other.supersedes(correction) for other in others)


def _filter_unsuperseded(corrections: Sequence[Correction]) -> list[Correction]:
    return [correction for correction in corrections if not _is_superseded(correction, corrections)]


def _find_source(log: CorrectionLog, correction: Correction) -> Correction:
    """Return the change that `correction` accepts, or else `correction` itself."""
    if not correction.is_acceptance:
        return correction
    changes = [
        earlier
        for earlier in log.corrections_by_sample[correction.layout.id]
        if earlier.id in correction.replaced_ids
        and not earlier.is_acceptance
        and is_completion_of(correction.layout, earlier.layout)
    ]
    return max(_filter_unsuperseded(changes), key=_get_precedence, default=correction)


def _get_precedence(correction: Correction) -> tuple[bool, float, str]:
    return not correction.is_acceptance, correction.origin.time.timestamp(), correction.id


def _list_aliases(origin: Origin) -> list[str]:
    """Return the case-folded strings that select the correction on the command line."""
    annotator = origin.annotator.casefold()
    return [origin.id, annotator, *annotator.split(", ")]

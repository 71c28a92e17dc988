"""Import annotation results into the correction log, atomically: all corrections or none."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from scenewright.annotation.correction_log import (
    Correction,
    CorrectionLog,
    LogEntry,
    Origin,
    Outcome,
    Reset,
)
from scenewright.annotation.handoffs import ExportedSample, Handoff, HandoffStore
from scenewright.annotation.reader import AnnotationFile, add_source_to_errors, read_results
from scenewright.annotation.results import AnnotationResult
from scenewright.annotation.revision import Revision
from scenewright.annotation.similarity import is_completion_of
from scenewright.annotation.tasks import upscale_layout
from scenewright.text.tokenization import normalize_text


class ImportSummary(Struct):
    """Sample ids, grouped by their result's outcome and by its effect on the log.

    `unconfirmed` samples are untouched in a format without a review status, and `absent` ones were
    exported but are not in the files. A correction is `stored` now, or was imported before and is
    `repeated` or `still_withdrawn`. `reset` samples had a correction that its annotator reverted.
    """

    corrected: list[str] = []
    accepted: list[str] = []
    emptied: list[str] = []
    skipped: list[str] = []
    untouched: list[str] = []
    unconfirmed: list[str] = []
    absent: list[str] = []
    stored: list[str] = []
    repeated: list[str] = []
    still_withdrawn: list[str] = []
    reset: list[str] = []
    notes: list[str] = []


class HandoffMatch(NamedTuple):
    handoff: Handoff
    exported: ExportedSample
    revision: Revision


class Author(NamedTuple):
    """The annotator and thread of a result. `time` is None if its format has no timestamps."""

    name: str
    thread_id: str
    time: datetime | None


class UnchangedResult(NamedTuple):
    """A result that is skipped, or equal to the exported layout.

    `is_newly_accepted` is true if the file marks it as accepted and the log lacks that acceptance.
    """

    sample_id: str
    batch_id: str
    author: Author
    path_digest: str
    is_newly_accepted: bool


def import_results(
    root: Path,
    log: CorrectionLog,
    paths: Iterable[Path],
    annotator: str = "",
    accept_unchanged: bool = False,
    restore: bool = False,
) -> ImportSummary:
    """Append the corrections in `paths` to `log`, as one entry."""
    store, summary = HandoffStore(root), ImportSummary()
    corrections: dict[str, Correction] = {}
    handoffs: dict[str, Handoff] = {}
    returned_ids: set[str] = set()
    unchanged_results: list[UnchangedResult] = []
    for file, result in (pair for path in paths for pair in read_results(path, summary.notes)):
        is_reviewed = result.status not in ("skipped", "untouched")
        with add_source_to_errors(file, result):
            handoff, exported = store.find_exports(result)[0]
            match = match_handoff(store, result) if is_reviewed else None
        sample_id, handoff = exported.layout.id, match.handoff if match else handoff
        handoffs[handoff.batch_id] = handoff
        returned_ids.add(sample_id)
        author, is_newly_accepted = _identify_author(result, handoff, annotator), False
        if match is None:
            getattr(summary, result.status).append(sample_id)
        elif match.revision.is_changed or result.status == "submitted" or accept_unchanged:
            correction = _build_correction(file, result, match, author, log)
            corrections.setdefault(correction.id, correction)
            getattr(summary, correction.origin.outcome).append(sample_id)
            is_new = correction.id not in log.corrections_by_id
            is_newly_accepted = is_new and result.status == "submitted"
        else:
            summary.untouched.append(sample_id)
            summary.unconfirmed.append(sample_id)
        # An acceptance with a timestamp is not a reset: it supersedes the rest of its thread.
        if match is None or not (match.revision.is_changed or result.time):
            unchanged_results.append(
                UnchangedResult(
                    sample_id, handoff.batch_id, author, file.path_digest, is_newly_accepted
                )
            )
        for note in _collect_notes(result, match):
            summary.notes.append(f"{file.name}, sample '{sample_id}': {note}")
    exported_ids = (sample.layout.id for handoff in handoffs.values() for sample in handoff.samples)
    summary.absent += (sample_id for sample_id in exported_ids if sample_id not in returned_ids)
    _store_corrections(corrections, unchanged_results, log, restore, summary)
    return ImportSummary(*(list(dict.fromkeys(values)) for values in astuple(summary)))


def match_handoff(store: HandoffStore, result: AnnotationResult) -> HandoffMatch:
    """Compare `result` with its hand-off or, if it has no batch id, with the most similar one.

    A tie selects the hand-off with the fewest corrections, so that an ambiguous result supersedes
    as few as possible.
    """

    def get_rank(match: HandoffMatch) -> tuple[bool, int, int]:
        revision, correction_count = match.revision, len(match.exported.correction_ids)
        return not revision.is_changed, revision.unchanged_shape_count, -correction_count

    matches = []
    for handoff, exported in store.find_exports(result):
        revision = Revision(upscale_layout(exported.layout), result.canvas, handoff.categories)
        matches.append(HandoffMatch(handoff, exported, revision))
    return max(matches, key=get_rank)


def _identify_author(result: AnnotationResult, handoff: Handoff, annotator: str) -> Author:
    names = {name.casefold(): name for name in (handoff.recipient, result.annotator) if name}
    name, time = annotator or ", ".join(names.values()), result.time
    # Without timestamps, an annotator's revisions cannot be ordered, so they form no thread.
    thread_id = result.thread_id or (name.casefold() if time else "")
    return Author(name, thread_id, time.replace(tzinfo=time.tzinfo or UTC) if time else None)


def _build_correction(
    file: AnnotationFile,
    result: AnnotationResult,
    match: HandoffMatch,
    author: Author,
    log: CorrectionLog,
) -> Correction:
    handoff, exported, revision = match
    outcome: Outcome = "corrected" if revision.layout.things else "emptied"
    # The id excludes the file name and the time of import, so that a copied file has the same ids.
    layout = msgspec.to_builtins(revision.layout)
    for instance in layout["things"]:
        del instance["proxy_categories"]  # The ids of release 0.1.0 don't cover this key.
    identity = layout, exported.correction_ids, author.name, author.thread_id, result.time
    origin = Origin(
        id=sha256(msgspec.json.encode(identity)).hexdigest()[:12],
        outcome=outcome if revision.is_changed else "accepted",
        annotator=author.name,
        time=author.time or datetime.now(UTC),
        file=file.relative_name,
        batch_id=handoff.batch_id,
        comment=_get_comment(result, match),
    )
    return Correction(
        origin,
        revision.layout,
        thread_id=author.thread_id,
        replaced_ids=_find_replaced_ids(exported, log),
        path_digest="" if author.thread_id else file.path_digest,
    )


def _find_replaced_ids(exported: ExportedSample, log: CorrectionLog) -> tuple[str, ...]:
    """Return the ids of the corrections that `exported` showed, and of those they supersede."""
    earlier_corrections = log.get_corrections(exported.correction_ids)
    shown_corrections = [
        correction
        for correction in earlier_corrections
        if is_completion_of(exported.layout, correction.layout)
    ]
    return tuple(
        earlier.id
        for earlier in earlier_corrections
        if any(shown is earlier or shown.supersedes(earlier) for shown in shown_corrections)
    )


def _get_comment(result: AnnotationResult, match: HandoffMatch) -> str:
    caption = normalize_text(result.caption)
    return caption if caption != match.exported.layout.caption else ""


def _collect_notes(result: AnnotationResult, match: HandoffMatch | None) -> Iterator[str]:
    yield from result.canvas.notes
    if match:
        yield from match.revision.notes
        if comment := _get_comment(result, match):
            yield f"the annotator wrote '{comment}', and the prompt is unchanged"


def _store_corrections(
    corrections: Mapping[str, Correction],
    unchanged_results: Iterable[UnchangedResult],
    log: CorrectionLog,
    restore: bool,
    summary: ImportSummary,
) -> None:
    entry = LogEntry()
    for correction in corrections.values():
        sample_ids, is_withdrawn = summary.stored, correction.id in log.withdrawn_ids
        if correction.id not in log.corrections_by_id:
            entry.corrections.append(correction)
        elif is_withdrawn and restore:
            entry.restored_ids.append(correction.id)
        else:
            sample_ids = summary.still_withdrawn if is_withdrawn else summary.repeated
        sample_ids.append(correction.layout.id)
    summary.notes += _record_resets(unchanged_results, log, corrections, entry)
    previously_withdrawn_ids = set(log.withdrawn_ids)
    log.append_entry(entry)
    newly_withdrawn = log.get_corrections(log.withdrawn_ids - previously_withdrawn_ids)
    summary.reset += sorted(correction.layout.id for correction in newly_withdrawn)


def _record_resets(
    results: Iterable[UnchangedResult],
    log: CorrectionLog,
    imported_ids: Collection[str],
    entry: LogEntry,
) -> list[str]:
    """Add to `entry` the resets among `results`, and return a note for each ambiguous case.

    An unchanged result alone is not a reset: its file may be an older one, the export itself, or
    another annotator's. Without a timestamp, a result never withdraws one of `imported_ids`, the
    corrections of the same command.
    """
    notes = []
    for result in dict.fromkeys(results):
        sample_id, author = result.sample_id, result.author
        if author.time:
            reset = Reset(sample_id, result.batch_id, author.thread_id, author.time)
            if author.thread_id and reset not in log.resets_by_sample.get(sample_id, ()):
                entry.resets.append(reset)
            continue
        for correction in log.get_active_corrections(sample_id):
            if (
                correction.id in imported_ids
                or correction.is_acceptance
                or correction.origin.batch_id != result.batch_id
                or author.name.casefold() not in ("", correction.origin.annotator.casefold())
            ):
                continue
            if _is_later_version(result, correction):
                entry.withdrawn_ids.append(correction.id)
            else:
                notes.append(
                    f"sample '{sample_id}' is unchanged in a file that may predate correction "
                    f"{correction.id}, which is kept; `scenewright annotate withdraw` withdraws it"
                )
    return notes


def _is_later_version(result: UnchangedResult, correction: Correction) -> bool:
    """Return whether `correction`'s file was saved again, or its named author now accepts."""
    annotator = result.author.name
    if correction.thread_id or annotator.casefold() != correction.origin.annotator.casefold():
        return False
    is_same_file = result.path_digest == correction.path_digest
    return is_same_file or (result.is_newly_accepted and bool(annotator))

"""Select samples, write them in an annotation tool's format, and record the hand-off."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from PIL import Image

from scenewright.annotation.conflict_resolution import WorkspaceCorrections, find_stale_reason
from scenewright.annotation.correction_log import CorrectionLog
from scenewright.annotation.formats import coco, cvat, editor, label_studio, labelme
from scenewright.annotation.handoffs import (
    ExportedSample,
    Handoff,
    generate_batch_id,
    write_handoff,
)
from scenewright.annotation.similarity import compute_word_recall, is_completion_of
from scenewright.annotation.tasks import AnnotationTask, ExportBatch
from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.storage.layouts import is_generated_from, read_layouts
from scenewright.storage.outputs import open_output_directory
from scenewright.storage.records import read_table
from scenewright.storage.shards import Shards
from scenewright.storage.spreadsheets import write_spreadsheet
from scenewright.structures.layout import Layout

WRITERS: dict[str, Callable[[ExportBatch, Path], None]] = {
    "editor": editor.write_batch,
    "label-studio": label_studio.write_batch,
    "cvat": cvat.write_batch,
    "labelme": labelme.write_batch,
    "coco": coco.write_batch,
}


@dataclass(frozen=True)
class ExportCandidate:
    """A prompt's current layout, corrected or generated, with the outputs that exist for it."""

    task: AnnotationTask
    predicted_caption: str | None = None
    is_corrected: bool = False


@dataclass(frozen=True)
class SampleFilter:
    """The conditions apply in field order. The defaults select every sample."""

    sample_ids: Sequence[str] = ()
    only_uncorrected: bool = False
    worst_first: bool = False
    max_count: int | None = None

    def select_samples(self, samples: Sequence[ExportCandidate]) -> Sequence[ExportCandidate]:
        if self.sample_ids:
            samples_by_id = {sample.task.layout.id: sample for sample in samples}
            for sample_id in self.sample_ids:
                if sample_id not in samples_by_id:
                    raise create_unknown_name_error("sample", sample_id, samples_by_id)
            samples = [samples_by_id[sample_id] for sample_id in dict.fromkeys(self.sample_ids)]
        if self.only_uncorrected:
            samples = [sample for sample in samples if not sample.is_corrected]
        if not samples:
            raise InputError("No sample matches the export options.")
        if self.worst_first:
            if not any(
                sample.predicted_caption is not None or sample.task.layout.unmet
                for sample in samples
            ):
                raise InputError(
                    "--worst needs predicted captions. Run `scenewright run describe`."
                )
            samples = sorted(samples, key=_compute_quality)
        return samples[: self.max_count]


class GeneratedOutputs:
    """The masks, images and captions in `source_directory`, which may be older than its boxes."""

    def __init__(self, source_directory: Path) -> None:
        masks_path = source_directory / "masks.parquet"
        images_directory = source_directory / "pictures"
        captions_path = source_directory / "captions.parquet"
        layouts = read_layouts(masks_path) if masks_path.exists() else []
        self._layouts_by_id = {layout.id: (index, layout) for index, layout in enumerate(layouts)}
        has_images = layouts and is_generated_from(images_directory, masks_path)
        self._images = Shards(images_directory) if has_images else None
        captions = (
            read_table(captions_path)["caption"].to_pylist() if captions_path.exists() else []
        )
        self._captions = captions if self._images and len(captions) == len(layouts) else None

    def build_task(self, layout: Layout) -> tuple[AnnotationTask, str | None]:
        """Return a task and a predicted caption, using only outputs generated from `layout`."""
        index, completed = self._layouts_by_id.get(layout.id, (0, None))
        if completed is None or not is_completion_of(completed, layout):
            return AnnotationTask(layout), None
        load_image = partial(_load_image, self._images, index) if self._images else None
        predicted_caption = self._captions[index] if self._captions else None
        return AnnotationTask(completed, load_image), predicted_caption


def export_layouts(
    root: Path,
    tool: str,
    output_directory: Path,
    sample_filter: SampleFilter,
    annotators: Sequence[str] = (),
    force: bool = False,
    layout_generator: str | None = None,
) -> dict[Path, ExportBatch]:
    """Write one batch to `output_directory`, and return the batches by directory.

    Several `annotators` get a subdirectory each, and the samples are assigned round-robin.
    `layout_generator` names the plugin whose layouts replace those of the built-in generator.
    """
    if tool not in WRITERS:
        raise create_unknown_name_error("tool", tool, WRITERS)
    directories = _assign_directories(output_directory, annotators)
    source_directory = _find_source_directory(root, layout_generator)
    corrections = WorkspaceCorrections(root)
    candidates = _list_candidates(root, source_directory, corrections.resolve_layouts())
    tasks = [sample.task for sample in sample_filter.select_samples(candidates)]
    if len(tasks) < len(directories):
        raise InputError(
            f"There are more annotators ({len(directories)}) than samples ({len(tasks)})."
        )
    stage = f"generate_layouts@{layout_generator}-prompts" if layout_generator else "generate_boxes"
    _validate_layouts_are_current((task.layout for task in tasks), corrections, stage)
    labels = {instance.label for task in tasks for instance in task.layout.things}
    categories = (*corrections.categories, *sorted(labels.difference(corrections.categories)))
    round_name = output_directory.resolve().name

    batches, created = {}, datetime.now(UTC)
    # A published export always has its hand-off record, and a failed export leaves none.
    with ExitStack() as rollback:
        with open_output_directory(output_directory, force=force) as staging_directory:
            for index, (annotator, directory) in enumerate(directories.items()):
                batch_id, batch_tasks = generate_batch_id(root), tasks[index :: len(directories)]
                samples = [_to_exported_sample(task, corrections.log) for task in batch_tasks]
                handoff = Handoff(batch_id, created, annotator, categories, samples)
                rollback.callback(write_handoff(root, handoff).unlink)
                batch = ExportBatch(
                    batch_id, categories, batch_tasks, round_name, created, annotator
                )
                _write_batch(
                    batch, tool, staging_directory / directory.relative_to(output_directory)
                )
                batches[directory] = batch
        rollback.pop_all()
    return batches


def _write_batch(batch: ExportBatch, tool: str, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    WRITERS[tool](batch, directory)
    rows = (
        (batch.get_image_name(task), task.layout.id, task.layout.caption, " ".join(task.notes))
        for task in batch.tasks
    )
    write_spreadsheet(directory / "prompts.csv", [("picture", "sample", "prompt", "notes"), *rows])
    environment = Environment(undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string(Path(__file__).with_name("instructions.txt").read_text())
    instructions = template.render(
        tool=tool, task_count=len(batch.tasks), tasks_per_file=label_studio.TASKS_PER_FILE
    )
    (directory / "README.txt").write_text(instructions + "\n", encoding="utf-8")


def _find_source_directory(root: Path, layout_generator: str | None) -> Path:
    """Return the directory of the prompts' layouts by `layout_generator`, or the built-in one."""
    if layout_generator is None:
        if not (path := root / "data/drawn/prompts/boxes.parquet").exists():
            raise InputError("There are no layouts yet. Run `scenewright run generate_boxes`.")
        return path.parent
    paths = root.glob("data/drawn/plugins/*/prompts/boxes.parquet")
    directories = {path.parents[1].name: path.parent for path in paths}
    if layout_generator not in directories:
        raise InputError(
            f"The layout generator '{layout_generator}' is unknown or has no layouts yet "
            f"(available: {', '.join(sorted(directories)) or 'none'}). "
            "`scenewright run` generates them for the plugins in `layout_generators`."
        )
    return directories[layout_generator]


def _list_candidates(
    root: Path, source_directory: Path, corrected_layouts: Iterable[Layout]
) -> list[ExportCandidate]:
    prompt_outputs = GeneratedOutputs(source_directory)
    corrected_outputs = GeneratedOutputs(root / "data/drawn/corrected")
    corrected_by_id = {layout.id: layout for layout in corrected_layouts}
    candidates = []
    for layout in read_layouts(source_directory / "boxes.parquet"):
        task, caption = prompt_outputs.build_task(layout)
        if is_corrected := layout.id in corrected_by_id:
            corrected, caption = corrected_outputs.build_task(corrected_by_id[layout.id])
            task = AnnotationTask(corrected.layout, corrected.load_image or task.load_image)
        candidates.append(ExportCandidate(task, caption, is_corrected))
    return candidates


def _load_image(images: Shards, index: int) -> Image.Image:
    return Image.fromarray(images[index])


def _compute_quality(sample: ExportCandidate) -> tuple[int, float]:
    """Unmet requests rank first: they are layout errors, whereas low word recall may not be."""
    layout, caption = sample.task.layout, sample.predicted_caption
    word_recall = 1.0 if caption is None else compute_word_recall(layout.caption, caption)
    return -len(layout.unmet), word_recall


def _validate_layouts_are_current(
    layouts: Iterable[Layout], corrections: WorkspaceCorrections, stage: str
) -> None:
    """Reject a stale layout, whose correction would be stale too. `stage` regenerates it."""
    captions = {prompt.id: prompt.caption for prompt in corrections.prompts}
    for layout in layouts:
        if reason := find_stale_reason(layout, captions.get(layout.id), corrections.categories):
            raise InputError(
                f"The sample '{layout.id}' is out of date: {reason}. Run `scenewright run {stage}`."
            )


def _assign_directories(output_directory: Path, annotators: Sequence[str]) -> dict[str, Path]:
    for annotator in annotators:
        if not re.fullmatch(r"\w[\w .@'-]{0,63}", annotator):
            raise InputError(
                f"--for '{annotator}' is not a valid directory name. "
                "Use letters, digits and spaces."
            )
    if len({annotator.casefold() for annotator in annotators}) < len(annotators):
        raise InputError("Two annotators in --for have the same name.")
    if len(annotators) > 1:
        return {annotator: output_directory / annotator for annotator in annotators}
    return {annotators[0] if annotators else "": output_directory}


def _to_exported_sample(task: AnnotationTask, log: CorrectionLog) -> ExportedSample:
    # Withdrawn corrections count too, so that the same result for a new hand-off gets a new id.
    corrections = log.corrections_by_sample.get(task.layout.id, ())
    return ExportedSample(task.layout, tuple(correction.id for correction in corrections))

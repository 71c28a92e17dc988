"""The built-in editor: export one HTML page, and import the JSON file that it downloads."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from scenewright.annotation.editor.page import EditorObject, EditorTask, render_editor
from scenewright.annotation.results import (
    AnnotationResult,
    Canvas,
    ShapeAttributes,
    add_sample_to_errors,
    compute_box_vertices,
)
from scenewright.annotation.tasks import AnnotationTask, ExportBatch, encode_png, to_data_uri
from scenewright.structures.layout import Box
from scenewright.structures.rle import compress_run_lengths

DOWNLOAD_VERSION = 1


class DownloadedObject(Struct):
    label: str
    bbox: Box
    mask: list[int] | None = None
    words: str = ""


class DownloadedSample(Struct):
    id: str
    width: int
    height: int
    status: Literal["corrected", "accepted", "skipped", "untouched"]
    objects: list[Raw]
    caption: str = ""
    time: datetime | None = None


class DownloadHeader(Struct):
    scenewright_editor: int


class Download(Struct):
    batch: str
    samples: list[DownloadedSample]
    annotator: str | None = None


def write_batch(batch: ExportBatch, directory: Path) -> None:
    page = render_editor(
        batch.id,
        batch.categories,
        list(map(to_editor_task, batch.tasks)),
        round_name=batch.round_name,
        created=batch.created,
        annotator=batch.annotator,
    )
    (directory / "editor.html").write_text(page, encoding="utf-8")


def to_editor_task(task: AnnotationTask) -> EditorTask:
    layout, size = task.layout, task.canvas_size
    objects = [
        EditorObject(str(index), label, xywh, mask.to_column_major_runs(*size) if mask else None)
        for index, (label, _, xywh, mask) in enumerate(task.build_preannotations(), 1)
    ]
    image_uri = to_data_uri(encode_png(task.load_image())) if task.load_image else None
    return EditorTask(layout.id, layout.caption, *size, image_uri, objects, task.notes)


def parse_results(content: bytes) -> Iterator[AnnotationResult]:
    version = msgspec.json.decode(content, type=DownloadHeader, strict=False).scenewright_editor
    if version != DOWNLOAD_VERSION:
        raise ValueError(f"it has format {version}, and this release reads {DOWNLOAD_VERSION}")
    download = msgspec.json.decode(content, type=Download, strict=False)
    for sample in download.samples:
        with add_sample_to_errors(sample.id):
            canvas = Canvas(sample.width, sample.height)
            for z_order, raw in enumerate(sample.objects if sample.status != "skipped" else ()):
                instance = msgspec.json.decode(raw, type=DownloadedObject, strict=False)
                attributes = ShapeAttributes(instance.label, str(z_order), z_order, instance.words)
                canvas.add_box(attributes, compute_box_vertices(instance.bbox))
                if instance.mask is not None:
                    canvas.add_mask(attributes, compress_run_lengths(instance.mask, *canvas.size))
        yield AnnotationResult(
            f"{sample.id}.png",
            canvas,
            status=sample.status if sample.status in ("skipped", "untouched") else "submitted",
            sample_id=sample.id,
            batch_id=download.batch,
            caption=sample.caption,
            annotator=(download.annotator or "").strip(),
            time=sample.time,
        )

"""Records of exported batches, so that a result is compared with the layout that was exported.

An image's file name holds its sample and batch id, because some tools preserve nothing else.
"""

import re
import secrets
from collections import defaultdict
from datetime import datetime
from functools import cached_property
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from msgspec import Struct, field

from scenewright.annotation.records import list_record_paths, read_record, write_record
from scenewright.annotation.results import AnnotationResult
from scenewright.core.errors import InputError
from scenewright.structures.layout import Layout
from scenewright.text.tokenization import normalize_text

HANDOFFS_DIRECTORY = "data/sent"
# Roboflow renames STEM.png to STEM_png.rf.HASH.jpg.
IMAGE_NAME_PATTERN = re.compile(
    r"(.*?)(?:-h([0-9a-f]{8}))?(?:_[a-z]+\.rf\.\w+)?(?:\.[a-z]+)?", re.DOTALL
)
UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}-")


class ExportedSample(Struct, omit_defaults=True):
    """`correction_ids` lists the sample's corrections at export, even those not in `layout`."""

    layout: Layout
    correction_ids: tuple[str, ...] = field(default=(), name="replaces")


class Handoff(Struct):
    batch_id: str = field(name="batch")
    time: datetime
    recipient: str
    categories: tuple[str, ...]
    samples: list[ExportedSample]


def generate_batch_id(root: Path) -> str:
    """Return an unused id. It is random, so that exports from two clones differ too."""
    while True:
        batch_id = secrets.token_hex(4)
        if not _get_handoff_path(root, batch_id).exists():
            return batch_id


def write_handoff(root: Path, handoff: Handoff) -> Path:
    path = _get_handoff_path(root, handoff.batch_id)
    write_record(path, handoff)
    return path


def format_image_name(layout: Layout, batch_id: str) -> str:
    return f"{_get_stem(layout)}-h{batch_id}.png"


def parse_image_name(path_or_url: str) -> tuple[str, str]:
    """Return the stem and the batch id, which is empty if `path_or_url` has none."""
    match = IMAGE_NAME_PATTERN.fullmatch(PureWindowsPath(unquote(path_or_url)).name.lower())
    assert match  # Every part of the pattern is optional.
    return match[1], match[2] or ""


def strip_upload_prefix(stem: str) -> str:
    """Remove the prefix that Label Studio adds to the name of an uploaded file."""
    return UPLOAD_PREFIX_PATTERN.sub("", stem)


class SampleIndex:
    """The samples of `handoffs` by sample id, newest hand-off first."""

    def __init__(self, handoffs: list[Handoff]) -> None:
        self.exports_by_id: dict[str, list[tuple[Handoff, ExportedSample]]] = defaultdict(list)
        for handoff in sorted(handoffs, key=lambda handoff: handoff.time, reverse=True):
            for sample in handoff.samples:
                self.exports_by_id[sample.layout.id].append((handoff, sample))

    @cached_property
    def ids_by_stem(self) -> dict[str, str]:
        return {
            _get_stem(exports[0][1].layout): sample_id
            for sample_id, exports in self.exports_by_id.items()
        }


class HandoffStore:
    """The hand-offs of the workspace at `root`, loaded on first use."""

    def __init__(self, root: Path) -> None:
        self._paths = {path.stem: path for path in list_record_paths(root / HANDOFFS_DIRECTORY)}
        self._indexes: dict[str, SampleIndex] = {}

    def has_handoff(self, result: AnnotationResult) -> bool:
        return _get_batch_id(result) in self._paths

    def find_layout(self, batch_id: str, sample_id: str) -> Layout | None:
        """Return the layout of `sample_id` that the hand-off `batch_id` showed, if it is stored."""
        if batch_id not in self._paths:
            return None
        exports = self._load_index(batch_id).exports_by_id.get(sample_id)
        return exports[0][1].layout if exports else None

    def find_exports(self, result: AnnotationResult) -> list[tuple[Handoff, ExportedSample]]:
        """Return the exports that `result` may belong to, newest first. A batch id leaves one."""
        index = self._load_index(_get_batch_id(result))
        stem, _ = parse_image_name(result.image_name)
        sample_id = (
            result.sample_id
            or index.ids_by_stem.get(stem)
            or index.ids_by_stem.get(strip_upload_prefix(stem))
        )
        if sample_id not in index.exports_by_id:
            raise InputError("this workspace exported no such sample.")
        exports, caption = index.exports_by_id[sample_id], normalize_text(result.caption)
        exports = [
            (handoff, sample) for handoff, sample in exports if sample.layout.caption == caption
        ] or exports
        if len({sample.layout.caption for _, sample in exports}) > 1:
            raise InputError(
                "it was exported with different prompts, and the file identifies none of them."
            )
        return exports

    def _load_index(self, batch_id: str) -> SampleIndex:
        """Return the index of one hand-off, or of all hand-offs if `batch_id` is empty."""
        if batch_id and batch_id not in self._paths:
            raise InputError(
                f"its hand-off, {batch_id}, is not in {HANDOFFS_DIRECTORY}. "
                "Import it in the workspace that exported it, or fetch that directory with git."
            )
        if batch_id not in self._indexes:
            paths = [self._paths[batch_id]] if batch_id else self._paths.values()
            self._indexes[batch_id] = SampleIndex([read_record(path, Handoff) for path in paths])
        return self._indexes[batch_id]


def _get_handoff_path(root: Path, batch_id: str) -> Path:
    return root / HANDOFFS_DIRECTORY / f"{batch_id}.json"


def _get_stem(layout: Layout) -> str:
    return layout.file_name.removesuffix(".png")


def _get_batch_id(result: AnnotationResult) -> str:
    return result.batch_id or parse_image_name(result.image_name)[1]

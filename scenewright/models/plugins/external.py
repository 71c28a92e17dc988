"""Plugins that return images and layouts that were generated elsewhere, from exported prompts.

A result belongs to the sample whose exported file name it has. The validation samples are
required. Probes and resampled inputs are optional, but each set must be complete or absent.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from hashlib import sha256
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar

from msgspec.structs import replace
from PIL import Image

from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.models.plugins.coco_results import CocoLayout, read_coco_layouts
from scenewright.storage.export import CONTACT_SHEET_FILE
from scenewright.storage.image_sets import RESAMPLED, build_resampled_inputs
from scenewright.storage.images import is_image_file, read_image
from scenewright.storage.paths import resolve_input_path
from scenewright.storage.text_files import list_files
from scenewright.structures.layout import Layout
from scenewright.text.tokenization import tokenize

PROBES = "probes"
SOURCES_BY_INPUTS = {
    "captions": "predicted",
    "true_boxes": "true_boxes",
    "true_masks": "true_masks",
}
PROBE_ID = re.compile(r"probe-\d+")
COCO_FILE_STEM = re.compile(r"(?:coco_[a-z]+\d{4}_)?(\d{12})")

Result = TypeVar("Result")


def get_exported_layout(layout: Layout) -> Layout:
    """Counting and spatial probes share their ids, so an exported id includes the prompt's hash."""
    if not PROBE_ID.fullmatch(layout.id):
        return layout
    return replace(layout, id=f"{layout.id}-{sha256(layout.caption.encode()).hexdigest()[:8]}")


def _get_layout_key(layout: Layout) -> str:
    return get_exported_layout(layout).file_name.removesuffix(".png")


def _get_id_key(sample_id: int | str) -> str:
    return Layout(str(sample_id), "", 0, 0).file_name.removesuffix(".png")


def _get_file_key(file_name: str) -> str:
    """COCO's own file names stand for the image's id. Other numbers might be row indices."""
    stem = PureWindowsPath(file_name).stem.lower()  # It splits at both path separators.
    return _get_id_key(int(match[1])) if (match := COCO_FILE_STEM.fullmatch(stem)) else stem


def _format_examples(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


class ResultIndex(Generic[Result]):
    """The results in `path`. `entries` yields each one's key, its name in errors, and itself."""

    def __init__(self, path: Path, noun: str, entries: Iterable[tuple[str, str, Result]]) -> None:
        self._path, self._noun = path, noun
        self._names: dict[str, str] = {}
        self._results: dict[str, Result] = {}
        for key, name, result in entries:
            if key in self._results:
                raise InputError(
                    f"{path} has two {noun}s of one sample: {self._names[key]} and {name}. "
                    "Remove one."
                )
            self._names[key], self._results[key] = name, result

    def get_result(self, layout: Layout) -> Result | None:
        return self._results.get(_get_layout_key(layout))

    def contains_any(self, layouts: Iterable[Layout]) -> bool:
        return any(_get_layout_key(layout) in self._results for layout in layouts)

    def contains_probes(self) -> bool:
        return any(map(PROBE_ID.match, self._results))

    def validate_complete(self, layouts: Sequence[Layout], hint: str = "") -> None:
        missing = [key for key in map(_get_layout_key, layouts) if key not in self._results]
        if not missing:
            return
        unmatched = self._find_unmatched_keys(layouts)
        if similar := get_close_matches(missing[0], unmatched, n=1, cutoff=0):
            hint = f" If {self._names[similar[0]]} is one of them, rename it."
        raise InputError(
            f"{self._path} has no {self._noun} for {len(missing)} of {len(layouts)} samples: "
            f"{_format_examples(missing)}. `scenewright external export` lists the samples and "
            f"their file names.{hint}"
        )

    def validate_no_extra(self, layouts: Sequence[Layout]) -> None:
        if extra := [self._names[key] for key in self._find_unmatched_keys(layouts)]:
            raise InputError(
                f"{self._path} has {self._noun}s of no validation sample: "
                f"{_format_examples(extra)}. Remove them, or set `allow_extra` (--allow-extra)."
            )

    def _find_unmatched_keys(self, layouts: Sequence[Layout]) -> list[str]:
        """The keys that belong neither to `layouts` nor to another type of exported prompt."""
        if any(layout.id.endswith(f"//{RESAMPLED}") for layout in layouts):
            return []  # The validation samples account for all other keys.
        expected = set(map(_get_layout_key, (*layouts, *build_resampled_inputs(layouts))))
        are_probes = any(PROBE_ID.fullmatch(layout.id) for layout in layouts)
        return [
            key
            for key in self._results
            if key not in expected and bool(PROBE_ID.match(key)) == are_probes
        ]


class ExternalLayouts:
    """A layout generator whose results are the COCO file or results list `path`.

    `annotations` is the COCO file that a results list refers to. With `allow_missing`, a sample
    without a result has no objects. With `allow_extra`, results of other samples are ignored.
    """

    def __init__(
        self,
        workspace: Path,
        path: str,
        annotations: str | None = None,
        allow_missing: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._path = resolve_input_path(workspace, path)
        self._annotations = resolve_input_path(workspace, annotations) if annotations else None
        self._allow_missing, self._allow_extra = allow_missing, allow_extra

    @cached_property
    def entries(self) -> list[tuple[str, str, CocoLayout]]:
        entries = []
        for layout in read_coco_layouts(self._path, self._annotations):
            sample_id, file_name = layout.image.sample_id, layout.image.file_name
            key = _get_file_key(file_name) if sample_id == "" else _get_id_key(sample_id)
            name = file_name if sample_id == "" else f"sample_id {sample_id}"
            if not key:
                raise InputError(
                    f"The image {layout.image.id} of {self._annotations or self._path} has neither "
                    "a sample_id nor a file_name. Copy them from the exported prompts.json."
                )
            entries.append((key, name, layout))
        return entries

    @cached_property
    def _index(self) -> ResultIndex[CocoLayout]:
        return ResultIndex(self._path, "layout", self.entries)

    def select_layouts(self, layouts: Sequence[Layout], source: str) -> Sequence[Layout]:
        if source != "predicted" and not (source == PROBES and self._index.contains_probes()):
            return ()
        if not (self._allow_missing and self._index.contains_any(layouts)):
            hint = " If they have no objects, set `allow_missing` (--allow-missing)."
            self._index.validate_complete(layouts, hint)
        if not self._allow_extra:
            self._index.validate_no_extra(layouts)
        return layouts

    def generate_layouts(self, layouts: Sequence[Layout], seed: int) -> Iterator[Layout]:
        if not self._allow_missing:
            self._index.validate_complete(layouts)
        for layout in layouts:
            result = self._index.get_result(layout)
            caption = result.image.caption if result else None
            if caption and tokenize(caption) != tokenize(layout.caption):
                raise InputError(
                    f"{self._path} has the sample {layout.id} with the caption '{caption}', but "
                    f"its caption is '{layout.caption}'. Export the prompts again."
                )
            objects = result.build_objects(layout.width, layout.height) if result else ()
            yield replace(layout, things=objects, unmet=())


class ExternalImages:
    """A synthesizer whose results are the image files below the directory `path`.

    `inputs` is what they were generated from, and a key of `SOURCES_BY_INPUTS`. For images from
    captions, `layouts` may hold the method's own intermediate layouts: see `ExternalLayouts`.
    """

    def __init__(
        self,
        workspace: Path,
        path: str,
        inputs: str = "captions",
        layouts: str | None = None,
        annotations: str | None = None,
        allow_missing: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if inputs not in SOURCES_BY_INPUTS:
            raise create_unknown_name_error("value of `inputs`", inputs, SOURCES_BY_INPUTS)
        if layouts and inputs != "captions":
            raise InputError(f"Images from {inputs} have no layouts of their own. Omit `layouts`.")
        self._directory, self._allow_extra = resolve_input_path(workspace, path), allow_extra
        self.source = SOURCES_BY_INPUTS[inputs]
        self._layouts = (
            ExternalLayouts(workspace, layouts, annotations, allow_missing, allow_extra)
            if layouts
            else None
        )

    @cached_property
    def _index(self) -> ResultIndex[Path]:
        if not self._directory.is_dir():
            raise InputError(
                f"{self._directory} isn't a directory of images. A COCO file goes beside one, as "
                "`layouts` (--layouts)."
            )
        # A COCO file may give its samples other file names.
        aliases: Mapping[str, str] = {
            _get_file_key(layout.image.file_name): key
            for key, _, layout in (self._layouts.entries if self._layouts else ())
        }
        entries = (
            (aliases.get(key, key), path.relative_to(self._directory).as_posix(), path)
            for path in list_files(self._directory)
            if is_image_file(path) and path.name != CONTACT_SHEET_FILE
            for key in [_get_file_key(path.name)]
        )
        return ResultIndex(self._directory, "image", entries)

    def select_layouts(self, layouts: Sequence[Layout], source: str) -> Sequence[Layout]:
        if source != self.source and not (
            source == RESAMPLED and self._index.contains_any(layouts)
        ):
            return ()
        self._index.validate_complete(layouts)
        if not self._allow_extra:
            self._index.validate_no_extra(layouts)
        if source != "predicted":
            return layouts
        if self._layouts:
            selected = self._layouts.select_layouts(layouts, source)
            return list(self._layouts.generate_layouts(selected, seed=0))
        return [replace(layout, things=(), unmet=()) for layout in layouts]

    def find_files(self, layouts: Sequence[Layout]) -> list[Path]:
        self._index.validate_complete(layouts)
        return list(filter(None, map(self._index.get_result, layouts)))

    def generate_images(self, layouts: Sequence[Layout], seed: int) -> Iterator[Image.Image]:
        return map(read_image, self.find_files(layouts))

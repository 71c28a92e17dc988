"""Read the annotation results in a file, directory or zip archive, whatever their format.

An archive is read in memory, within size limits, and is never extracted to disk.
"""

import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec
from defusedxml import DefusedXmlException, ElementTree
from msgspec import Raw

from scenewright.annotation.formats import coco, cvat, editor, label_studio, labelme
from scenewright.annotation.results import (
    PARSING_ERRORS,
    AnnotationResult,
    InvalidSample,
    ParsedSample,
)
from scenewright.core.errors import InputError

MIB = 2**20
MAX_FILE_BYTES = {".json": 1024 * MIB, ".xml": 128 * MIB}
MAX_UNCOMPRESSED_BYTES = 1024 * MIB
MAX_MEMBER_COUNT = 200_000
MAX_XML_DEPTH = 100
SUPPORTED_FORMATS = "Label Studio's JSON, CVAT's XML, COCO, labelme and the editor's download"
# The exporter writes these, and they hold no samples.
TOOL_CONFIG_SUFFIXES = ("/config.xml", "/labels.json")


class AnnotationFile(NamedTuple):
    """`is_argument` is false for a file inside a directory or archive.

    `name` is for error messages. Stored records use `relative_name`, which omits the directories
    above an absolute argument, and `path_digest`, which identifies the path without revealing it.
    """

    name: str
    relative_name: str
    path_digest: str
    content: bytes
    is_argument: bool


class _DepthLimitedTreeBuilder(TreeBuilder):
    _depth = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._depth += 1
        if self._depth > MAX_XML_DEPTH:
            raise RecursionError
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)


def read_results(
    path: Path, notes: list[str], skip_invalid: bool = False
) -> Iterator[tuple[AnnotationFile, AnnotationResult]]:
    """Yield every result under `path`. Append to `notes` for JSON and XML in no known format.

    An invalid file, sample or shape raises InputError. With `skip_invalid` it is only counted in
    `notes`, unless `path` has no valid shape at all.
    """
    errors: list[str] = []
    result_count = shape_count = 0

    def report_error(file: AnnotationFile, detail: str) -> None:
        if not skip_invalid:
            raise InputError(f"{file.name}{detail}.")
        errors.append(f"{file.name}{detail}.")
        notes.append(f"skipped an invalid record: {file.relative_name}{detail}")

    for file in _read_files(path):
        try:
            samples = list(_parse_file(file))
        except (*PARSING_ERRORS, ElementTree.ParseError, RecursionError) as error:
            report_error(file, _describe_error(error))
            continue
        if not samples and not file.name.endswith(TOOL_CONFIG_SUFFIXES):
            notes.append(f"ignored {file.relative_name}, which has no samples in a known format")
        for sample in samples:
            messages = [sample.error] if isinstance(sample, InvalidSample) else sample.canvas.errors
            for message in messages:
                report_error(file, f": sample '{sample.display_name}': {message}")
            if not isinstance(sample, InvalidSample):
                result_count += 1
                shape_count += len(sample.canvas.shapes)
                yield file, sample
    if errors and not shape_count:
        raise InputError(errors[0])
    if errors:
        notes.insert(0, f"skipped {len(errors)} x invalid file, sample or shape")
    if not result_count:
        raise InputError(f"{path} has no samples in a known format: {SUPPORTED_FORMATS}.")


def _describe_error(error: Exception) -> str:
    """Return the text that follows a file's name in the message for its parsing `error`."""
    if isinstance(error, DefusedXmlException):
        return " declares XML entities, which are forbidden"
    if isinstance(error, RecursionError):
        return " is nested too deeply"
    is_syntax_error = isinstance(error, msgspec.DecodeError | ElementTree.ParseError | UnicodeError)
    if is_syntax_error and not isinstance(error, msgspec.ValidationError):
        return (
            f" is truncated, corrupt or not UTF-8 ({error}). Export it again, or save it as UTF-8"
        )
    return f": {str(error).rstrip('.')}"


@contextmanager
def add_source_to_errors(file: AnnotationFile, result: AnnotationResult) -> Iterator[None]:
    """Prefix the message of an InputError with the names of `file` and of the sample."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file.name}: sample '{result.display_name}': {error}") from error


def _parse_file(file: AnnotationFile) -> Iterator[ParsedSample]:
    content = file.content.removeprefix(BOM_UTF8)
    prefix = content[:256].lstrip().lower()
    if prefix.startswith(b"<!doctype html") and file.is_argument:
        raise ValueError("this is an HTML page. Import the file that the editor's button downloads")
    if prefix.startswith(b"<"):
        _validate_file_size(file.name, len(content), ".xml")
        parser = ElementTree.DefusedXMLParser(target=_DepthLimitedTreeBuilder())
        parser.feed(content)
        root = parser.close()
        if root.tag == "annotations":
            yield from cvat.parse_results(root)
    elif prefix.startswith((b"{", b"[")) or file.name.lower().endswith((".json", ".xml", ".zip")):
        yield from _parse_json(content)


def _parse_json(content: bytes) -> Iterator[ParsedSample]:
    """Select the format by the keys of the top-level object, or of the first array element."""
    root: dict[str, Raw] | list[Raw] = msgspec.json.decode(content, type=dict[str, Raw] | list[Raw])
    match root if isinstance(root, dict) else list(map(msgspec.json.decode, root[:1])):
        case {"scenewright_editor": _}:
            yield from editor.parse_results(content)
        case {"shapes": _}:
            yield from labelme.parse_results(content)
        case {"images": _, "categories": _}:
            yield from coco.parse_results(content)
        case [{"data": _}]:
            yield from label_studio.parse_results(content)
        case {"data": _, "annotations": _}:
            yield from label_studio.parse_results(b"[%b]" % content)
        case [{"annotation_id": _}]:
            raise ValueError("Label Studio's JSON-MIN omits required fields. Export it as JSON")


def _read_files(path: Path) -> Iterator[AnnotationFile]:
    relative_path = Path(path.resolve().name) if path.anchor or ".." in path.parts else path
    if not path.is_dir():
        yield from _read_file_or_archive(path, relative_path, is_argument=True)
        return
    for file_path in sorted(path.rglob("*")):
        subpath = file_path.relative_to(path)
        if _is_visible_with_suffix(subpath, ".zip", *MAX_FILE_BYTES) and file_path.is_file():
            yield from _read_file_or_archive(file_path, relative_path / subpath, is_argument=False)


def _read_file_or_archive(
    path: Path, relative_path: Path, is_argument: bool
) -> Iterator[AnnotationFile]:
    resolved_path = path.resolve()

    def make_file(member_name: str, content: bytes) -> AnnotationFile:
        return AnnotationFile(
            name=(path / member_name).as_posix(),
            relative_name=(relative_path / member_name).as_posix(),
            path_digest=sha256(os.fsencode(resolved_path / member_name)).hexdigest()[:12],
            content=content,
            is_argument=is_argument and not member_name,
        )

    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive:
        _validate_file_size(str(path), path.stat().st_size, path.suffix)
        yield make_file("", path.read_bytes())
        return
    try:
        with ZipFile(path) as archive:
            for member_name, content in _read_members(path, archive):
                yield make_file(member_name, content)
    except (BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is truncated or corrupt ({error}). Export it again.") from error
    except RuntimeError as error:  # The archive is encrypted.
        raise InputError(f"{path} cannot be opened ({error}). Extract it first.") from error


def _read_members(path: Path, archive: ZipFile) -> Iterator[tuple[str, bytes]]:
    if len(archive.infolist()) > MAX_MEMBER_COUNT:
        raise InputError(f"{path} exceeds the limit of {MAX_MEMBER_COUNT:,} files.")
    members = []
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        name, member_path = member.filename, PureWindowsPath(member.filename)
        if member_path.anchor or ".." in member_path.parts:
            raise InputError(f"{path} contains {name}, which points outside the archive.")
        if _is_visible_with_suffix(member_path, ".zip"):
            raise InputError(f"{path} contains another archive, {name}. Extract it first.")
        if _is_visible_with_suffix(member_path, *MAX_FILE_BYTES):
            _validate_file_size(f"{path}/{name}", member.file_size, member_path.suffix)
            # zipfile bounds the decompressed size only for these methods.
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise InputError(f"{path} uses an unsupported compression. Extract it first.")
            members.append(member)
    if sum(member.file_size for member in members) > MAX_UNCOMPRESSED_BYTES:
        raise InputError(
            f"{path} exceeds the limit of {MAX_UNCOMPRESSED_BYTES // MIB} MiB when uncompressed."
        )
    for member in members:
        with archive.open(member) as file:
            # An unbounded read would fully decompress a member that understates its size.
            yield member.filename, file.read(member.file_size)


def _is_visible_with_suffix(path: PurePath, *suffixes: str) -> bool:
    is_hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    return path.suffix.lower() in suffixes and not is_hidden


def _validate_file_size(name: str, byte_count: int, suffix: str) -> None:
    limit = MAX_FILE_BYTES.get(suffix.lower(), MAX_FILE_BYTES[".json"])
    if byte_count > limit:
        raise InputError(f"{name} exceeds the limit of {limit // MIB} MiB. Split it.")

"""List and read users' text files."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from scenewright.core.errors import InputError
from scenewright.text.tokenization import normalize_text


def read_text(path: Path) -> str:
    """Read a UTF-8 file, dropping a byte order mark and converting line endings to LF."""
    try:
        content = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        content = None
    # ASCII text in UTF-16 without a byte order mark decodes as UTF-8, with NUL characters.
    if content is None or "\0" in content:
        raise InputError(f"{path} isn't UTF-8 text. Save it as UTF-8.")
    return content


def validate_file_size(path: Path, max_megabytes: int) -> None:
    if path.is_file() and path.stat().st_size > max_megabytes * 10**6:
        raise InputError(f"{path} is over {max_megabytes} MB. Split it into smaller files.")


def parse_json(text: str, location: str) -> Any:
    """Decode `text`, or raise an InputError that starts with `location`."""
    try:
        return json.loads(text, strict=False)
    except RecursionError as error:
        raise InputError(f"{location} is nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{location} isn't valid JSON: {error}.") from error


def print_note(message: str) -> None:
    """Report how an ambiguous input was read, or which part of it was skipped."""
    printable = "".join(char if char.isprintable() else "?" for char in message)
    print(f"Note: {printable}.", file=sys.stderr)


def list_files(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file, or else its files recursively, in sorted order.

    Hidden files, editors' backup and lock files, and macOS archive metadata are skipped, and so
    is a link to one of its own parent directories.
    """
    if not path.is_dir():
        yield path
        return
    if path.is_symlink() and path.resolve() in map(Path.resolve, path.parents):
        return
    for entry in sorted(path.iterdir()):
        if not entry.name.startswith((".", "~$", "__MACOSX")) and not entry.name.endswith("~"):
            yield from list_files(entry)


def normalize_lines(lines: Iterable[str]) -> list[str]:
    """Normalize the lines that contain a letter or a digit, and drop the others.

    NUL characters and lone surrogates, which JSON escapes can produce, are removed.
    """
    valid_lines = (line.encode(errors="ignore").decode().replace("\0", "") for line in lines)
    return [normalize_text(line) for line in valid_lines if any(map(str.isalnum, line))]

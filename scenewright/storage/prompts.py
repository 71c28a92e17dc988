"""Read users' prompts: text files with one prompt per line, tables, JSON and JSON Lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from scenewright.core.errors import InputError
from scenewright.storage.tables import (
    TEXT_COLUMNS,
    join_aliases,
    match_columns,
    read_rows,
    select_column,
)
from scenewright.storage.text_files import (
    list_files,
    normalize_lines,
    parse_json,
    read_text,
    validate_file_size,
)
from scenewright.structures.layout import Layout, create_slug
from scenewright.text.tokenization import normalize_text

MAX_CHARACTERS = 500
MAX_MEGABYTES = 200


class Prompt(NamedTuple):
    """`location` identifies the prompt in error messages."""

    text: str
    location: str
    id: str = ""


def read_prompts(path: Path) -> Iterator[Prompt]:
    """Yield the prompts of the file `path`, or of every file in the directory `path`."""
    for file in list_files(path):
        suffix = file.suffix.lower()
        validate_file_size(file, MAX_MEGABYTES)
        if suffix in {".csv", ".tsv"}:
            for row in read_rows(file, TEXT_COLUMNS):
                yield Prompt(row.get_cell(TEXT_COLUMNS), row.location, row.get_cell(["id"]).strip())
        elif suffix in {".json", ".jsonl", ".ndjson"}:
            yield from _read_json_prompts(file)
        elif suffix in {"", ".txt"}:
            yield from (Prompt(*line) for line in _locate_lines(file, read_text(file)))
        else:
            raise InputError(
                f"{file}: prompts are read from .txt, .csv, .tsv, .json and .jsonl files only."
            )


def _locate_lines(path: Path, content: str) -> Iterator[tuple[str, str]]:
    """Yield each non-empty line of `content` with its location."""
    for line_number, line in enumerate(content.split("\n"), 1):
        if line.strip():
            yield line, f"{path}, line {line_number}"


def _read_json_prompts(path: Path) -> Iterator[Prompt]:
    """A record is a string, or an object whose keys are named like the columns of a table."""

    @cache  # So that a note on ambiguous keys is printed once.
    def select_key(keys: tuple[str, ...]) -> str | None:
        return keys[select_column(path, keys, TEXT_COLUMNS)] if keys else None

    for record, location in _read_json_records(path):
        fields = _to_fields(record)
        keys = list(fields)
        key = select_key(tuple(keys[index] for index in match_columns(keys, TEXT_COLUMNS)))
        if not isinstance(text := fields[key] if key else record, str):
            raise InputError(
                f"{location} needs a string under the key {key or join_aliases(TEXT_COLUMNS)}."
            )
        if not isinstance(sample_id := fields.get("id"), str | int | None):
            raise InputError(f"{location}: the id must be a string or an integer.")
        id_text = "" if sample_id is None else str(sample_id)
        text, id_text = ("".join(normalize_lines([value])) for value in (text, id_text))
        yield Prompt(text, location, id_text)


def _read_json_records(path: Path) -> Iterator[tuple[Any, str]]:
    """Yield each record with its location. Both suffixes are in use for both layouts."""
    content = read_text(path)
    try:
        document = parse_json(content, str(path))
    except InputError:
        first_line = content.lstrip().partition("\n")[0].rstrip()
        if path.suffix.lower() == ".json" and not first_line.endswith(("}", '"')):
            raise
        lines = _locate_lines(path, content)
        yield from ((parse_json(line, location), location) for line, location in lines)
        return
    fields = _to_fields(document)
    for index in match_columns(list(fields), TEXT_COLUMNS)[:1]:  # As in {"prompts": [...]}.
        if isinstance(value := list(fields.values())[index], list):
            document = value
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        yield record, f"{path}, record {number}"


def _to_fields(record: Any) -> dict[str, Any]:
    items = record.items() if isinstance(record, dict) else ()
    return {key.strip().lower(): value for key, value in items}


def create_empty_layouts(prompts: Iterable[Prompt], image_size: int) -> Iterator[Layout]:
    """Validate `prompts`, and yield a layout without objects for each.

    A prompt without an `id` gets one from its text and from the occurrence count of that text.
    """
    occurrence_counts: Counter[str] = Counter()
    locations_by_id: dict[str, str] = {}
    for prompt in prompts:
        text = normalize_text(prompt.text)
        if not any(map(str.isalnum, text)):
            cause = "has no letter or digit" if text else "is empty"
            raise InputError(f"{prompt.location}: the prompt {cause}.")
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"{prompt.location}: the prompt has {len(text)} characters, "
                f"and the limit is {MAX_CHARACTERS}."
            )
        if not (sample_id := prompt.id):
            occurrence_counts[text] += 1
            count = occurrence_counts[text]
            sample_id = create_slug(text) + (f"-{count}" if count > 1 else "")
        if sample_id in locations_by_id:
            raise InputError(
                f"{prompt.location}: the id '{sample_id}' is already used at "
                f"{locations_by_id[sample_id]}."
            )
        locations_by_id[sample_id] = prompt.location
        yield Layout(sample_id, text, image_size, image_size)

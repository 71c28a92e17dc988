"""Read users' CSV and TSV files, with any common separator and any lines above the header."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from scenewright.core.errors import InputError
from scenewright.storage.text_files import print_note, read_text

SEPARATORS = ",;\t|"
TEXT_COLUMNS = ("text", "prompt", "caption")
MAX_HEADER_LENGTH = 10_000
MAX_PREAMBLE_LINES = 1_000
MAX_TITLE_LINES = 5  # The non-empty lines from a title that names a column to the real header.

Aliases = Sequence[str]
Record = tuple[int, list[str]]  # The number of its last line, and its cells.


class TableRow(NamedTuple):
    """`cells` is keyed by lowercase column name, and a required column also by its first alias.

    `location` names the file and the line.
    """

    cells: dict[str, str]
    location: str

    def get_cell(self, aliases: Aliases) -> str:
        """Return the cell in the first of the columns `aliases` that the table has, or ""."""
        return next((self.cells[name] for name in aliases if name in self.cells), "")


class Header(NamedTuple):
    """A line that names all required columns. `is_exact` is false if it needs a plural for that."""

    line_index: int
    separator: str
    names: list[str]
    is_exact: bool

    @property
    def name_count(self) -> int:
        """The number of cells that look like a column's name."""
        return sum(name[:1].isalpha() and len(name.split()) <= 3 for name in self.names)


def read_rows(path: Path, *required_columns: Aliases) -> Iterator[TableRow]:
    """Yield the non-empty rows. Each of `required_columns` lists the aliases of one column."""
    lines = read_text(path).split("\n")
    header = _find_header(path, lines, required_columns)
    indices = {name: index for index, name in enumerate(header.names)}
    for aliases in required_columns:
        indices[aliases[0]] = select_column(path, header.names, aliases)
    for line_number, cells in _parse_records(path, lines, header):
        location = f"{path}, line {line_number}"
        if any(cell.strip() for cell in cells[len(header.names) :]):
            raise InputError(
                f"{location} has more cells than the header. "
                f"Put quotes around text that contains a {header.separator!r}."
            )
        if any(cell.strip() for cell in cells):
            cells += [""] * (len(header.names) - len(cells))
            yield TableRow({name: cells[index] for name, index in indices.items()}, location)


def match_columns(names: Sequence[str], aliases: Aliases) -> list[int]:
    """Return the indices of the lowercase `names` that denote the column `aliases`, best first.

    Exact matches precede plurals ("prompts") and combinations of aliases ("text_prompt").
    """
    ranks = {}
    for index, name in enumerate(names):
        words = {word.removesuffix("s") for word in re.findall(r"[^\W_]+", name)}
        if name in aliases:
            ranks[index] = aliases.index(name)
        elif words and words.issubset(aliases):
            ranks[index] = len(aliases)
    return sorted(ranks, key=ranks.__getitem__)


def select_column(path: Path, names: Sequence[str], aliases: Aliases) -> int:
    """Return the index of the best of `match_columns`, with a note if there are several."""
    selected, *others = match_columns(names, aliases)
    if others:
        other_names = " and ".join(f"'{names[index]}'" for index in others)
        print_note(
            f"{path}: the column '{names[selected]}' is read, and {other_names} is ignored. "
            f"To read another one, rename or remove '{names[selected]}'"
        )
    return selected


def join_aliases(aliases: Aliases) -> str:
    return " or ".join(filter(None, (", ".join(aliases[:-1]), aliases[-1])))


def _parse_records(path: Path, lines: Sequence[str], header: Header) -> list[Record]:
    """Parse the records below `header`.

    Spreadsheets quote tab-separated cells as in CSV, whereas scripts join them verbatim. So a
    quote is ordinary text if it is invalid as quoting, or would merge rows into one cell.
    """
    if header.separator != "\t":
        return list(_iterate_records(path, lines, header, has_quoting=True))
    with suppress(InputError):
        records = list(_iterate_records(path, lines, header, has_quoting=True))
        if not any("\t" in cell and "\n" in cell for _, cells in records for cell in cells):
            return records
    return list(_iterate_records(path, lines, header, has_quoting=False))


def _iterate_records(
    path: Path, lines: Sequence[str], header: Header, has_quoting: bool
) -> Iterator[Record]:
    offset = header.line_index + 1
    end = len(lines) - (not lines[-1])  # The last line break starts no line.
    reader = csv.reader(
        (f"{line}\n" for line in lines[offset:end]),
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for cells in reader:
            yield offset + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {offset + reader.line_num}: {error}.") from error


def _find_header(path: Path, lines: Sequence[str], required_columns: Sequence[Aliases]) -> Header:
    """Return the first line with `required_columns`, unless it is the title of a later one."""
    headers = (
        _parse_header(index, line, required_columns)
        for index, line in enumerate(lines[:MAX_PREAMBLE_LINES])
        if line.strip(f'{SEPARATORS} "')
    )
    header = next(filter(None, headers), None)
    if header is None:
        expected = ", and ".join(
            f"a column named {join_aliases(aliases)}" for aliases in required_columns
        )
        raise InputError(f"{path} needs a header with {expected}.")
    for distance, other in enumerate(islice(headers, MAX_TITLE_LINES)):
        if other and _is_title(header, other, lines, is_adjacent=not distance):
            print_note(
                f"{path}: line {other.line_index + 1} is read as the header, "
                "and the lines above it as a title"
            )
            return other
    return header


def _is_title(first: Header, second: Header, lines: Sequence[str], is_adjacent: bool) -> bool:
    """Whether `first` is the title of `second`. Otherwise `second` is a row: "a poster, text"."""
    following_lines = lines[second.line_index + 1 : MAX_PREAMBLE_LINES]
    next_line = next((line for line in following_lines if line.strip()), "")
    if not next_line or (len(second.names) > 1 and second.separator not in next_line):
        return False
    if first.name_count == second.name_count == 1:
        return is_adjacent or (second.is_exact and not first.is_exact)
    return ("id" in second.names, second.name_count) > ("id" in first.names, first.name_count)


def _parse_header(line_index: int, line: str, required_columns: Sequence[Aliases]) -> Header | None:
    for separator in SEPARATORS:
        reader = csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True)
        names = [cell.strip().lower() for cell in next(reader)]
        if len(names) == 1 and any(other in line for other in SEPARATORS):
            continue
        if all(match_columns(names, aliases) for aliases in required_columns):
            is_exact = all(set(names) & set(aliases) for aliases in required_columns)
            # A single column has no separator, so its commas are part of the text.
            return Header(line_index, separator if len(names) > 1 else "\t", names, is_exact)
    return None

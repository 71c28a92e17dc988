"""Find a style's text files, and read them as paragraphs."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median_high

from scenewright.core.errors import InputError
from scenewright.storage.text_files import read_text
from scenewright.text.tokenization import normalize_text

BOOK_SUFFIXES = (".txt", ".text", ".md")
MAX_MEGABYTES = 200
GUTENBERG_START = re.compile(r"^\W*(START OF.*PROJECT GUTENBERG|END\W*THE SMALL PRINT)", re.I)
GUTENBERG_END = re.compile(r"^\W*END OF.{0,12}PROJECT GUTENBERG", re.I)
HEADING = re.compile(r"#+ |(?i:chapter|book|part|volume) (\d+|[IVXLC]+)([.:]|$)")
CODE_FENCE = re.compile(r"^`{3}\w*$", re.MULTILINE)
HTML_ENTITY = re.compile(r"&#?\w{1,8};")
# The C1 controls are Windows-1252's quotes, in a file that was converted from it as Latin-1.
SINGLE_QUOTES = "`\u00b4\u2018\u2019\u201a\u201b\u2032\u2039\u203a\u02bc\uff07\x91\x92"
DOUBLE_QUOTES = "\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb\u300c\u300d\u301d\u301e\uff02\x93\x94"
# Maps quotes and hyphens to ASCII, and deletes emphasis markup and zero-width characters.
PUNCTUATION_TRANSLATION = str.maketrans(
    dict.fromkeys(SINGLE_QUOTES, "'")
    | dict.fromkeys(DOUBLE_QUOTES, '"')
    | dict.fromkeys("\u2010\u2011", "-")
    | dict.fromkeys("_*\u00ad\u200b\u2060\ufeff", "")
)
TYPED_DOUBLE_QUOTE = re.compile(r"''|<<|(?<=\S)>>|(?<!\S),,(?=\w)")  # As in TeX's ``word''.
DIALOGUE_DASH = re.compile(r"^(--?|[\u2013\u2014\u2015]) ?(?=[A-Z])")


def find_books(paths: Iterable[Path]) -> list[Path]:
    """Return the files in `paths`, and the text files below its directories, without duplicates."""
    books: list[Path] = []
    for path in paths:
        if path.is_dir():
            if not (files := sorted(file for file in path.rglob("*") if _is_book(file, path))):
                raise InputError(
                    f"{path} contains no {', '.join(BOOK_SUFFIXES)} file. Save books as .txt."
                )
            books += files
        elif not path.is_file():
            raise InputError(f"{path} doesn't exist. A style needs text files, or their directory.")
        elif path.suffix.lower() not in ("", *BOOK_SUFFIXES):
            raise InputError(f"{path}: a style is read from plain text. Save the book as .txt.")
        else:
            books.append(path)
    books = list(dict.fromkeys(books))
    if (megabytes := sum(book.stat().st_size for book in books) / 1e6) > MAX_MEGABYTES:
        raise InputError(
            f"{books[0]} and the other files of its style total {megabytes:.0f} MB, "
            f"and the limit is {MAX_MEGABYTES} MB. Use fewer books."
        )
    return books


def _is_book(file: Path, directory: Path) -> bool:
    is_hidden = any(part.startswith((".", "~$")) for part in file.relative_to(directory).parts)
    return file.suffix.lower() in BOOK_SUFFIXES and not is_hidden and file.is_file()


def read_book(path: Path) -> list[str]:
    """Return a UTF-8 file's paragraphs, without headings or Project Gutenberg's boilerplate."""
    lines = list(map(normalize_text, _normalize_punctuation(read_text(path)).splitlines()))
    lines = ["" if HEADING.match(line) else line for line in _strip_gutenberg_boilerplate(lines)]
    return [DIALOGUE_DASH.sub("", paragraph) for paragraph in _join_wrapped_lines(lines)]


def _normalize_punctuation(text: str) -> str:
    text = HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), CODE_FENCE.sub("", text))
    return TYPED_DOUBLE_QUOTE.sub('"', text.translate(PUNCTUATION_TRANSLATION))


def _strip_gutenberg_boilerplate(lines: list[str]) -> list[str]:
    start = next((index + 1 for index, line in enumerate(lines) if GUTENBERG_START.match(line)), 0)
    lines = lines[start:]
    end = next((index for index, line in enumerate(lines) if GUTENBERG_END.match(line)), None)
    return lines[:end]


def _join_wrapped_lines(lines: list[str]) -> Iterator[str]:
    """Yield paragraphs, except those in all capitals."""
    median_length = median_high([len(line) for line in lines if line] or [0])
    paragraph_lines: list[str] = []
    for line, next_line in zip(lines, [*lines[1:], ""], strict=False):
        paragraph_lines.append(line)
        # A line too short to result from wrapping is a title, or ends a paragraph.
        if not next_line or (len(line) < median_length / 2 and not next_line[0].islower()):
            if (paragraph := " ".join(paragraph_lines).strip()) and not paragraph.isupper():
                yield paragraph
            paragraph_lines = []

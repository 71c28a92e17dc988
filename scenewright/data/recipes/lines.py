"""Parse plain text or Markdown into lines, and group the lines into ingredients and steps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, dropwhile, pairwise

from markdown_it import MarkdownIt

from scenewright.data.recipes.prose import is_credit, is_ingredient_remark, is_instruction
from scenewright.text.tokenization import normalize_text

MARKDOWN_PARSER = MarkdownIt("commonmark")
ATX_HEADING = re.compile(r"(#{1,6})\s*(.*)")
EMPHASIZED_LINE = re.compile(r"(\*{1,3}|_{1,3})[^*_\s][^*_]*\1:?")
HORIZONTAL_RULE = re.compile(r"([-=*_~] ?){3,}|`{3}.*")
TABLE_DELIMITER = re.compile(r"(?=.*\|)(?=.*--)[-|: ]+")
BULLET = re.compile(r"([*+]\s|-(?!-)|[\u2013\u2014•‣◦▪●○■·☐▢□✓])\s*(\[[ xX]?\]\s*)?|\[[ xX]?\]\s")
ITEM_NUMBER = re.compile(
    r"(?i:step)\s*(\d{1,3}(?!\d)|(?i:one|two|three|four|five|six|seven|eight|nine|ten)\b)"
    r"[\s.:)\u2013\u2014-]*"
    r"|\(?(\d{1,3})(?:\.\)|\)|\.(?!\d))\s*"
)
BARE_NUMBER = re.compile(r"\d{1,2}(?:\s*[:\u2013\u2014-]?\s+(?=[A-Z][a-z])|$)")
SENTENCE_END = re.compile(r"[.!?:][)\"'\u201d]*$")
MIN_WRAPPED_LENGTH = 50  # A shorter line is assumed to end with an intentional line break.
EMPHASIS_HEADING_LEVEL = 7  # A fully emphasized line ranks below Markdown's six levels.


@dataclass
class Line:
    """`text` excludes markup, bullet and `number`. `heading_level` is 0 for a non-heading."""

    text: str
    indent: int = 0
    heading_level: int = 0
    is_bulleted: bool = False
    number: int | None = None
    follows_blank: bool = False

    @property
    def is_list_item(self) -> bool:
        return self.is_bulleted or self.number is not None

    @property
    def is_terminated(self) -> bool:
        return bool(self.heading_level or SENTENCE_END.search(self.text))

    @property
    def is_soft_wrapped(self) -> bool:
        """Whether the line probably ends because it reached the wrap width."""
        return len(self.text) >= MIN_WRAPPED_LENGTH and not self.is_terminated


def parse_lines(text: str) -> list[Line]:
    lines: list[Line] = []
    follows_blank, max_number = True, 0
    for raw_line in text.expandtabs(4).splitlines():
        content = normalize_text(raw_line).lstrip("> ")
        if TABLE_DELIMITER.fullmatch(content):
            del lines[len(lines) - (not follows_blank) :]  # Drop the table's header row.
        elif HORIZONTAL_RULE.fullmatch(content):
            if (
                not follows_blank
                and content[0] in "=-"
                and lines[-1].follows_blank
                and not lines[-1].is_list_item
            ):
                lines[-1].heading_level = 1 if content[0] == "=" else 2
            follows_blank = True
        elif (line := _parse_line(content)).is_list_item or any(map(str.isalnum, line.text)):
            if (
                not follows_blank
                and lines[-1].is_soft_wrapped
                and (line.number or 0) > max_number + 1
            ):
                # Not an item number, but the wrapped end of "... heat the oven to 350."
                line = Line(_strip_markdown(content))
            max_number = max(max_number, line.number or 0)
            line.indent = len(raw_line) - len(raw_line.lstrip())
            line.follows_blank, follows_blank = follows_blank, False
            lines.append(line)
        else:
            follows_blank = True
    return lines


def _parse_line(content: str) -> Line:
    line = Line(content)
    if content.startswith("|"):
        line.text, line.is_bulleted = normalize_text(content.replace("|", " ")), True
    elif heading := ATX_HEADING.fullmatch(content):
        line.text, line.heading_level = heading[2].rstrip("# "), len(heading[1])
    elif bullet := BULLET.match(content):
        line.text, line.is_bulleted = content[bullet.end() :], True
    elif EMPHASIZED_LINE.fullmatch(content):
        line.heading_level = EMPHASIS_HEADING_LEVEL
    line.text = _strip_markdown(line.text)
    if number := ITEM_NUMBER.match(line.text):
        digits = number[1] or number[2]
        line.text, line.number = line.text[number.end() :], int(digits) if digits.isdecimal() else 0
    return line


def _strip_markdown(text: str) -> str:
    """Remove emphasis, images, HTML tags and link targets from the single line `text`."""
    tokens = MARKDOWN_PARSER.parseInline(text)[0].children or []
    text_tokens = (token for token in tokens if token.type in ("text", "code_inline"))
    return "".join(token.content for token in text_tokens).strip()


def _is_subheading(line: Line) -> bool:
    if line.number is not None:
        return False
    is_short = len(line.text.split()) <= 6 and not re.search(r"[\d.,]", line.text)
    return (
        bool(line.heading_level)
        or line.text.endswith(":")
        or (is_short and not line.is_list_item and _starts_with_purpose(line))
    )


def _starts_with_purpose(line: Line) -> bool:
    return bool(re.match(r"(For|FOR|for the|To serve|TO SERVE|To make|To finish)\b", line.text))


def group_ingredients(lines: Sequence[Line]) -> list[str]:
    """Return one string per ingredient. Wrapped lines are joined; subheadings and remarks go."""
    items: list[Line] = []
    has_list, is_open = any(line.is_list_item for line in lines), False
    for line, following in pairwise([*lines, Line("")]):
        is_plain_label = line.follows_blank and not line.is_list_item and following.is_list_item
        if (
            is_open
            and not (line.is_list_item or line.follows_blank or line.heading_level)
            and _continues_ingredient(items[-1], line, has_list)
        ):
            items[-1].text += f" {line.text}"
        elif is_open := not (
            _is_subheading(line) or (is_plain_label and not line.text[0].isnumeric())
        ):
            items.append(replace(line))
    return [
        item.text
        for item in items
        if not is_ingredient_remark(item.text, item.is_list_item, has_list)
    ]


def _continues_ingredient(item: Line, line: Line, has_list: bool) -> bool:
    if line.indent > item.indent or item.text.count("(") > item.text.count(")"):
        return True
    if line.text[0].isnumeric() or _is_subheading(line):
        return False
    if has_list and not item.is_list_item and item.follows_blank and not item.text[0].isnumeric():
        return item.is_soft_wrapped or (line.text[0].islower() and line.is_terminated)  # A remark.
    return line.text[0].islower() and (item.is_list_item or len(item.text) >= MIN_WRAPPED_LENGTH)


def group_steps(lines: Sequence[Line]) -> list[str]:
    """Return one string per step. A subheading that isn't just a label prefixes the next step."""
    lines = _remove_remarks(_parse_bare_numbers(lines))
    in_paragraphs = any(line.follows_blank for line in lines[1:]) and any(
        _is_wrapped(previous.text, previous, line) for previous, line in pairwise(lines)
    )
    items: list[str] = []
    numbers: list[int | None] = []
    item_start: Line | None = None
    prefix = ""
    for previous, line, following in zip(
        [Line(""), *lines], lines, [*lines[1:], None], strict=False
    ):
        is_wrapped = item_start and not line.is_list_item and _is_wrapped(items[-1], previous, line)
        if is_wrapped or (item_start and _continues_step(item_start, items[-1], line)):
            items[-1] += f" {line.text}"
        elif (
            following
            and not line.is_list_item
            and _is_subheading(line)
            and _has_body(line, following)
        ):
            prefix += "" if _is_label(line) else f"{line.text.rstrip(':.')}: "
            item_start = None
        elif item_start and in_paragraphs and not (line.is_list_item or line.follows_blank):
            items[-1] += f" {line.text}"
        else:
            items.append(prefix + line.text)
            numbers.append(line.number)
            item_start, prefix = line, ""
    return [
        step
        for item, number in zip(items, numbers, strict=True)
        for step in _split_inline_steps(item, number or 1)
    ]


def _remove_remarks(lines: Sequence[Line]) -> list[Line]:
    """Remove credits, and the paragraphs before and after a list that are no instructions."""
    item_indices = [index for index, line in enumerate(lines) if line.is_list_item]
    # The paragraphs under a heading like "Step 1" are its text.
    is_list = bool(item_indices) and all(
        lines[index].text and not lines[index].heading_level for index in item_indices
    )
    starts = [
        index
        for index, line in enumerate(lines)
        if not index or line.follows_blank or line.is_list_item or is_credit(line.text)
    ]
    kept_lines: list[Line] = []
    for start, end in pairwise([*starts, len(lines)]):
        first = lines[start]
        is_outside = is_list and not item_indices[0] <= start <= item_indices[-1]
        is_paragraph = is_outside and first.indent <= lines[item_indices[-1]].indent
        is_introduced = _is_subheading(first) or (start and _is_subheading(lines[start - 1]))
        if is_credit(first.text):
            kept_lines += dropwhile(lambda line: line.text[:1].islower(), lines[start + 1 : end])
        elif (
            not is_paragraph
            or is_introduced
            or any(is_instruction(line.text) for line in lines[start:end])
        ):
            kept_lines += lines[start:end]
    return kept_lines


def _parse_bare_numbers(lines: Sequence[Line]) -> list[Line]:
    """Parse consecutive step numbers without a period. Among ingredients they'd be quantities."""
    expected_number, parsed_lines = 1, []
    for line in lines:
        number = None if line.is_list_item else BARE_NUMBER.match(line.text)
        if number and re.match(rf"{expected_number}\b", line.text):
            parsed_lines.append(
                Line(line.text[number.end() :], line.indent, number=expected_number)
            )
            expected_number += 1
        else:
            parsed_lines.append(line)
    return parsed_lines


def _continues_step(item_start: Line, item: str, line: Line) -> bool:
    """Return whether `line` belongs to the list item that begins at `item_start`."""
    if not item_start.is_list_item or line.heading_level or line.number is not None:
        return False
    if line.is_bulleted:
        return item_start.number is not None and (
            line.indent > item_start.indent or item.endswith(":")
        )
    if line.indent > item_start.indent or not item.strip():
        return True
    return not _is_subheading(line) and (bool(item_start.heading_level) or not line.follows_blank)


def _is_wrapped(item: str, previous: Line, line: Line) -> bool:
    if line.follows_blank or line.heading_level or previous.is_terminated:
        return False
    changes_case = item[:1].isupper() and line.text[:1].islower()
    fills_line = previous.is_soft_wrapped and (not line.text[:1].isupper() or line.is_terminated)
    return changes_case or fills_line or previous.text.endswith(",")


def _has_body(heading: Line, following: Line) -> bool:
    """Return whether `following` is content under `heading`. An empty heading is a step itself."""
    return following.is_list_item or not 0 < following.heading_level <= heading.heading_level


def _is_label(line: Line) -> bool:
    word_count = len(line.text.split())
    return (
        word_count == 1
        or (word_count == 2 and bool(line.heading_level))
        or (word_count <= 6 and _starts_with_purpose(line) and "," not in line.text)
    )


def _split_inline_steps(step: str, number: int) -> Iterator[str]:
    """Split "Boil. 2. Peel.3. Slice.", whose own `number` was already removed."""
    for next_number in count(number + 1):
        match = re.search(_format_inline_number(next_number), step)
        # Without punctuation before it, a number ends a sentence unless the sequence continues.
        is_sequence = next_number > number + 1 or re.search(_format_loose_number(number + 2), step)
        if not match and is_sequence:
            match = re.search(_format_loose_number(next_number), step)
        if not match:
            break
        yield step[: match.start()]
        step = step[match.end() :]
    yield step


def _format_inline_number(number: int) -> str:
    """Return the pattern of a step `number` after a sentence, or attached to its last word."""
    marker = rf"(?:(?i:step) ?{number}(?!\d) ?[.:)-]?|{number}(?:\.\)?|\)))"
    return rf"(?<=[.!])(?: {marker} |,? ?\(?{marker} ?(?=[A-Z]))|(?<=[a-z]{{2}}){marker} ?(?=[A-Z])"


def _format_loose_number(number: int) -> str:
    return rf"[,;]? (?:(?i:step) )?{number}[.):] (?=[A-Z])"

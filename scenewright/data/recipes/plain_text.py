"""Parse plain-text and Markdown recipes: find the title and the sections."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from scenewright.core.errors import InputError
from scenewright.data.recipes.ingredients import extract_ingredient_name
from scenewright.data.recipes.lines import Line, group_ingredients, group_steps, parse_lines
from scenewright.data.recipes.prose import has_cooking_verb, is_instruction
from scenewright.data.recipes.validation import MAX_CHARACTERS, MAX_ITEMS, create_recipe
from scenewright.structures.text import Recipe

PREAMBLE, INGREDIENTS, STEPS, NOTES = "preamble", "ingredients", "steps", "notes"
HEADING_NAMES = {
    INGREDIENTS: r"(\w+ )?ingredients?( list| needed| required)?|list of ingredients|shopping list"
    r"|(what |things )?you('ll| will)? need",
    STEPS: r"((cooking|baking|preparation|recipe|step.by.step) )?"
    r"(instructions?|directions?|method|steps|procedure|process)( to follow)?|preparation"
    r"|step.by.step|how to( (make|cook|prepare|do)\b[^.:]{0,60})?|what (to|you) do"
    r"|to (make|cook|prepare)|(make|cook) it",
    NOTES: r"((recipe|cook's|chef's|baker's|my|top|pro|final|additional) )?(notes?|tips?)"
    r"( (and|&) \w+)?|nutrition(al)?( \w+)?|(special )?equipment|tools|utensils|variations?"
    r"|substitutions?|storage|sources?|credits?|comments|reviews|tags|faqs?"
    r"|about( me| the author| this recipe)?|acknowledge?ments?|attributions?|thanks|references?"
    r"|authors?|contributors?|licen[cs]e|copyright|footnotes|links|see also|further reading"
    r"|(related|similar|more)( recipes)?|history|background|troubleshooting|leftovers"
    r"|to (store|freeze|reheat)|(storing|freezing|reheating)( (and|&) \w+)?|make.ahead",
}
# A heading may have symbols, a qualifier ("for the sauce") and trailing content (`rest`).
HEADING_PATTERNS = {
    section: re.compile(
        rf"\W*(?:the )?(?:{names})(?: for [^.:]{{1,50}}| ?\([^)]*\))?"
        r"(?:\s*(?::|\s[\u2013\u2014-])\s*(?P<rest>.*)|\W*)",
        re.IGNORECASE,
    )
    for section, names in HEADING_NAMES.items()
}
METADATA_LINE = re.compile(
    r"(serves|servings?|makes|yields?|calories|(prep\w*|cook\w*|bak\w+|total|active)( time:?|:))"
    r"\W*(about )?\d+.{0,60}",
    re.IGNORECASE,
)
SERVING_HEADING = re.compile(r"(to )?(assembl[ey]|serve|serving|finish(ing)?)\W*", re.IGNORECASE)
FRONT_MATTER = re.compile(r"\s*---\n(\w+:.*?)\n---\n", re.DOTALL)
HTML_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
MAX_TEXT_LINES = 5000
MAX_LINE_CHARACTERS = 20_000
MAX_PHRASE_WORDS = 10
MAX_LABEL_WORDS = 4


def validate_text_size(text: str) -> None:
    raw_lines = text.splitlines()
    if len(raw_lines) > MAX_TEXT_LINES or len(text) > 2 * MAX_ITEMS * MAX_CHARACTERS:
        raise InputError(f"is too long for {MAX_ITEMS} ingredients and {MAX_ITEMS} steps")
    if max(map(len, raw_lines), default=0) > MAX_LINE_CHARACTERS:
        raise InputError(f"has a line of more than {MAX_LINE_CHARACTERS:,} characters")


def split_document(text: str) -> Iterator[tuple[str, list[Line]]]:
    """Yield the title from the front matter (or "") and the lines of each recipe in `text`."""
    validate_text_size(text)
    title = ""
    if front_matter := FRONT_MATTER.match(text):
        title_match = re.search(r"^title:(.*)", front_matter[1], re.MULTILINE | re.IGNORECASE)
        title = title_match[1].strip().strip("\"'") if title_match else ""
        text = text[front_matter.end() :]
    lines = parse_lines(HTML_COMMENT.sub("", text))
    starts = [
        index
        for index, line in enumerate(lines)
        if line.heading_level == 1 and not _match_heading(line)
    ]
    parts = [lines[start:end] for start, end in pairwise([0, *starts[1:], len(lines)])]
    is_complete = all(map(_has_required_headings, parts))
    for part in parts if is_complete else [lines]:
        yield title, part


def parse_text_recipe(recipe_id: str, title: str, lines: list[Line]) -> Recipe:
    sections = _split_sections(lines)
    preamble, ingredients, steps = sections[PREAMBLE], sections[INGREDIENTS], sections[STEPS]
    if preamble and _is_title(preamble[0], has_ingredient_heading=bool(ingredients)):
        title = title or re.sub(r"(?i)^(title|recipe|name)\s*:", "", preamble[0].text).rstrip(":")
        preamble = preamble[1:]
    if not ingredients:
        start = next(
            (index for index, line in enumerate(preamble) if _starts_list(line)), len(preamble)
        )
        ingredients = preamble[start:]
    if not steps:
        start = _find_first_step(ingredients)
        ingredients, steps = ingredients[:start], ingredients[start:]
    return create_recipe(recipe_id, title, group_ingredients(ingredients), group_steps(steps))


def _has_required_headings(lines: list[Line]) -> bool:
    return {INGREDIENTS, STEPS} <= {heading[0] for heading in map(_match_heading, lines) if heading}


def _match_heading(line: Line) -> tuple[str, str] | None:
    """If `line` matches a heading, return its section and the remaining text of the line."""
    for section, pattern in HEADING_PATTERNS.items():
        match = pattern.fullmatch(line.text.replace("\u2019", "'"))
        if match and (line.heading_level or not line.is_list_item):
            return section, line.text[match.start("rest") :] if match["rest"] else ""
    return None


def _split_sections(lines: list[Line]) -> dict[str, list[Line]]:
    sections: dict[str, list[Line]] = {name: [] for name in (PREAMBLE, *HEADING_NAMES)}
    current_section = previous_section = PREAMBLE
    in_inline_note, section_level, resume_index = False, 0, 0
    for index, (previous, line) in enumerate(pairwise([Line(""), *lines])):
        if index < resume_index or _is_metadata(line, current_section):
            continue
        heading = _match_heading(line)
        if heading and not _is_false_heading(line, *heading, current_section, line is lines[0]):
            section_level = line.heading_level or (section_level if heading[1] else 0)
            previous_section = previous_section if current_section == NOTES else current_section
            current_section, rest = heading
            # "Tip: ..." is a single note, whereas "Tips" starts a section.
            in_inline_note = current_section == NOTES and bool(rest) and not line.heading_level
            sections[current_section] += _parse_inline_items(current_section, rest)
            continue
        has_note_ended = in_inline_note and (
            line.follows_blank or line.is_list_item or not previous.is_soft_wrapped
        )
        if current_section == NOTES and (
            has_note_ended or _resumes_steps(line, sections[previous_section], previous_section)
        ):
            current_section = previous_section
        elif (
            current_section in (STEPS, NOTES)
            and (current_section, previous_section) != (NOTES, PREAMBLE)
            and _is_part_heading(line, section_level, current_section)
            and (body := _get_part_body(lines, index))
        ):
            ingredient_count = _count_leading_ingredients(body)
            sections[INGREDIENTS] += body[:ingredient_count]
            resume_index = index + 1 + ingredient_count
            if current_section == STEPS:
                previous_section = STEPS
            has_steps = _has_steps(line, body[ingredient_count:], current_section)
            current_section, in_inline_note = STEPS if has_steps else NOTES, False
        sections[current_section].append(line)
    return sections


def _is_part_heading(line: Line, section_level: int, section: str) -> bool:
    """Return whether `line`, such as "Icing", ends the section under a heading of `section_level`.

    Without markup, only a label after notes does: among steps it can't be told from a step.
    """
    if line.is_list_item:
        return False
    if line.heading_level:
        return line.heading_level <= section_level or (section == NOTES and not section_level)
    is_label = len(line.text.split()) <= MAX_LABEL_WORDS and not line.text.endswith((".", "!", "?"))
    return section == NOTES and not section_level and line.follows_blank and is_label


def _get_part_body(lines: list[Line], heading_index: int) -> list[Line]:
    """Return the lines under the heading at `heading_index`, up to the next one of its level."""
    level = lines[heading_index].heading_level
    following_lines = lines[heading_index + 1 : heading_index + 1 + 2 * MAX_ITEMS]
    return list(
        takewhile(
            lambda line: not (0 < line.heading_level <= level or _match_heading(line)),
            following_lines,
        )
    )


def _count_leading_ingredients(body: list[Line]) -> int:
    """Return the length of the list of ingredients that `body` starts with, if it has one."""
    items = list(
        takewhile(
            lambda line: _starts_list(line) and line.number is None and not line.is_terminated, body
        )
    )
    has_quantity = any(item.text[:1].isnumeric() for item in items)
    is_list = has_quantity and not any(is_instruction(item.text) for item in items)
    return len(items) if is_list else 0


def _has_steps(heading: Line, body: list[Line], section: str) -> bool:
    """Steps continue at any sign of cooking. After notes, they resume only with an instruction."""
    if any(line.number is not None for line in body):
        return True
    if section == STEPS:
        return any(has_cooking_verb(line.text) for line in (heading, *body))
    return any(is_instruction(line.text) for line in body[:1])


def _is_metadata(line: Line, current_section: str) -> bool:
    """Return whether `line` states a yield or a time. Among the steps, only yields qualify."""
    if line.number is not None or not METADATA_LINE.fullmatch(line.text):
        return False
    is_yield = line.text.startswith(("Serv", "Makes", "Yield")) and len(line.text.split()) <= 4
    return current_section != STEPS or is_yield


def _is_false_heading(
    line: Line, section: str, rest: str, current_section: str, is_first: bool
) -> bool:
    """Detect a step ("Process."), a title ("How to make tea") or metadata ("Method: Grill")."""
    if current_section == STEPS:
        return not (line.heading_level or rest) and line.text.endswith(".")
    is_title = is_first and line.text.lower().startswith("how to")
    is_metadata = 0 < len(rest.split()) <= 2
    return (current_section, section) == (PREAMBLE, STEPS) and (is_title or is_metadata)


def _resumes_steps(line: Line, interrupted: list[Line], section: str) -> bool:
    """Return whether `line` continues the `interrupted` steps after a section of notes."""
    numbers = [step.number for step in interrupted if step.number is not None]
    is_next_number = bool(numbers) and line.number == numbers[-1] + 1 and line.indent == 0
    return section == STEPS and (is_next_number or bool(SERVING_HEADING.fullmatch(line.text)))


def _parse_inline_items(section: str, text: str) -> list[Line]:
    """Parse the `text` after a heading. Commas separate ingredients, except in "eggs, beaten"."""
    if section != INGREDIENTS:
        return parse_lines(text)
    items: list[str] = []
    for piece in filter(None, re.split(r"\s*(?:;|,(?!\d))(?![^()]*\))\s*", text.rstrip("."))):
        if items and not extract_ingredient_name(piece):
            items[-1] += f", {piece}"
        else:
            items.append(piece.removeprefix("and "))
    return [Line(item, follows_blank=True) for item in items if not METADATA_LINE.fullmatch(item)]


def _is_title(line: Line, has_ingredient_heading: bool) -> bool:
    if line.heading_level:
        return True
    is_prose = len(line.text.split()) > MAX_PHRASE_WORDS and line.text.endswith((".", "!"))
    return not (line.is_list_item or is_prose) and (
        has_ingredient_heading or not _starts_list(line)
    )


def _starts_list(line: Line) -> bool:
    return line.is_bulleted or bool(
        re.match(r"[\d\u00bc-\u00be\u2150-\u215e]+(?!\d|-[a-zA-Z])", line.text)
    )


def _find_first_step(lines: list[Line]) -> int:
    """Return the index of the first step in `lines`, for a recipe without a steps heading."""
    for index, (previous, line) in enumerate(pairwise(lines), 1):
        if line.number is not None:
            is_step = previous.number is None or line.number <= previous.number
            is_step = is_step and not (lines[0].number is not None and line.number > 1)
        else:
            is_sentence = (
                line.text.endswith((".", "!")) or len(line.text.split()) > MAX_PHRASE_WORDS
            )
            is_quantity = line.text[:1].isnumeric()
            is_step = (
                is_sentence
                and not is_quantity
                and (line.follows_blank or not (line.is_list_item or line.indent))
            )
        if is_step:
            follows_heading = previous.heading_level or previous.text.endswith(":")
            return index - 1 if index > 1 and follows_heading else index
    return len(lines)

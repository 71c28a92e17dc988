"""Extract JSON-LD scripts from HTML, and decode JSON as people and site templates write it."""

import html
import json
import re
from html.parser import HTMLParser
from typing import Any

import json5

SCRIPT_WRAPPER = re.compile(r"(//|/\*)?\s{0,8}(<!\[CDATA\[|\]\]>|<!--|-->)(\s{0,8}\*/)?")
SCRIPT_PREFIX = re.compile(r"^[^\[{/]+")
DOCUMENT_SEPARATOR = re.compile(r"(?:[\s,;]|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
MAX_JSON5_CHARACTERS = 200_000  # json5 parses about 100,000 characters per second.


class _ScriptParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.scripts: list[str] = []
        self._in_script = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._in_script = tag == "script" and "ld+json" in (dict(attrs).get("type") or "").lower()
        if self._in_script:
            self.scripts.append("")

    def handle_endtag(self, tag: str) -> None:
        self._in_script = False

    def handle_data(self, data: str) -> None:
        if self._in_script:
            self.scripts[-1] += data


def extract_scripts(page: str) -> list[str]:
    """Return the JSON-LD scripts of the HTML `page`, without CDATA or comment wrappers."""
    parser = _ScriptParser()
    if "ld+json" in page.lower():
        parser.feed(page)
    scripts = (SCRIPT_PREFIX.sub("", SCRIPT_WRAPPER.sub("", script)) for script in parser.scripts)
    # Some templates escape the whole script, quotes included.
    return [script if '"' in script else html.unescape(script) for script in scripts]


def decode_documents(text: str, total_length: int = 0) -> list[Any]:
    """Decode the consecutive JSON values in `text`, or raise ValueError.

    JSON5 is accepted too: trailing commas, comments, single quotes and unquoted keys. That
    is too slow if `text`, or the `total_length` of a page's scripts, is very long.
    """
    documents: list[Any] = []
    decoder, end = json.JSONDecoder(strict=False), 0
    while (start := _skip_separator(text, end)) < len(text):
        try:
            document, end = decoder.raw_decode(text, start)
        except ValueError:
            if documents and text.find("{", start) < 0:  # Such as a surplus closing brace.
                break
            if max(len(text), total_length) > MAX_JSON5_CHARACTERS:
                raise
            document, error, end = json5.parse(
                text, start=start, strict=False, consume_trailing=False
            )
            if error:
                raise
        documents.append(document)
    return documents


def _skip_separator(text: str, start: int) -> int:
    separator = DOCUMENT_SEPARATOR.match(text, start)
    assert separator  # The pattern matches an empty string.
    return separator.end()

"""Find the schema.org recipes in JSON-LD documents, and extract their text."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

from scenewright.core.errors import InputError
from scenewright.data.recipes.lines import group_steps, parse_lines
from scenewright.data.recipes.plain_text import MAX_LABEL_WORDS, validate_text_size
from scenewright.data.recipes.prose import is_instruction
from scenewright.data.recipes.validation import InvalidRecipeError, Violation

Node = Mapping[str, Any]
RECIPE_KEY = re.compile("recipe(Ingredient|Instruction)s?", re.IGNORECASE)
# Keys are compared in lowercase and singular, since sites misspell them.
LIST_KEYS = ("itemlistelement", "item", "@list", "step", "recipeinstruction", "instruction")
TEXT_KEYS = ("text", "@value", "description")
METADATA_KEY = re.compile(
    r"@.*|name|headline|position|url|image|video|thumbnail\w*|\w*media|tool|supply|\w*time\w*"
    r"|numberofitem|itemlistorder|identifier|id|type|(next|previous)item|author|inlanguage"
)
HTML_TAG = re.compile(r"</?([a-z][a-z0-9]*)(?:\s[^<>]*)?/?>", re.IGNORECASE)
BLOCK_TAGS = ("p", "br", "li", "div", "ol", "ul", "tr", "h1", "h2", "h3", "h4", "h5", "h6")
# Removing a list's tags leaves "Boil it.Peel it.", and joining it leaves "Boil it.,Peel it."
LOST_LINE_BREAK = re.compile(r"(?<=[a-z)][.!]),?(?=[A-Z][a-z])")
MAX_VISITED_VALUES = 10_000  # Per recipe. References can multiply a small file exponentially.


class RecipeFields(NamedTuple):
    """A recipe's text, before validation."""

    title: str
    ingredients: list[str]
    steps: list[str]


def read_recipe_fields(documents: list[Any], is_page: bool) -> list[RecipeFields]:
    """Return the distinct recipes in `documents`. `is_page` is whether they are a page's."""
    nodes = list(_walk_nodes(documents))
    nodes_by_id = {str(node["@id"]): node for node in nodes if "@id" in node and len(node) > 1}
    recipes = [_TextExtractor(nodes_by_id).read_recipe(node) for node in filter(_is_recipe, nodes)]
    return _remove_duplicates(recipes, is_page)


def _remove_duplicates(recipes: list[RecipeFields], is_page: bool) -> list[RecipeFields]:
    """Keep the most complete of the recipes that agree in every field that they both have.

    A page's theme and plugins each describe its recipe, in their own wording, so there two of the
    three fields suffice. A file may hold variants of one recipe.
    """
    signatures = [
        [(name, key) for name, value in recipe._asdict().items() if (key := _to_match_key(value))]
        for recipe in recipes
    ]
    kept_indices, seen = [], set[tuple[tuple[str, str], ...]]()
    for index in sorted(range(len(recipes)), key=lambda index: -len(signatures[index])):
        signature = signatures[index]
        match_count = min(len(signature), 2) if is_page else len(signature)
        if seen.isdisjoint(combinations(signature, match_count)):
            kept_indices.append(index)
            seen.update(subset for size in range(4) for subset in combinations(signature, size))
    return [recipes[index] for index in sorted(kept_indices)]


def _to_match_key(texts: Iterable[str]) -> str:
    return re.sub(r"\W+", "", "".join(texts).casefold())


def _walk_nodes(document: Any) -> Iterator[Node]:
    """Yield every JSON object in `document`, depth first."""
    if isinstance(document, dict):
        yield document
        document = list(document.values())
    for child in document if isinstance(document, list) else ():
        yield from _walk_nodes(child)


def _is_recipe(node: Node) -> bool:
    """The type isn't sufficient: links to related recipes have it, but have no content."""
    has_content = any(map(RECIPE_KEY.fullmatch, node)) and not _has_type(node, "HowToSection")
    return has_content or (_has_type(node, "Recipe") and "ingredients" in node)


def _has_type(node: Any, type_name: str) -> bool:
    declared = node.get("@type") if isinstance(node, dict) else None
    names = declared if isinstance(declared, list) else [declared]
    return any(re.split("[/:]", str(name))[-1].lower() == type_name.lower() for name in names)


def _normalize_keys(node: Node) -> dict[str, Any]:
    """Return the non-empty values of `node`, under lowercase and singular keys."""
    return {key.lower().removesuffix("s"): value for key, value in node.items() if value}


class _TextExtractor:
    """Flattens the values of one recipe into texts, resolving `@id` references in `nodes_by_id`."""

    def __init__(self, nodes_by_id: Mapping[str, Node]) -> None:
        self._nodes_by_id, self._visit_count = nodes_by_id, 0

    def read_recipe(self, node: Node) -> RecipeFields:
        fields = _normalize_keys(node)
        title = next(self._extract_texts(fields.get("name") or fields.get("headline")), "")
        texts = self._extract_texts(fields.get("recipeingredient") or fields.get("ingredient"))
        ingredients = [line for text in texts for line in text.split("\n")]
        steps = list(self._extract_texts(fields.get("recipeinstruction")))
        if len(steps) == 1:
            text = LOST_LINE_BREAK.sub("\n", steps[0])
            return RecipeFields(title, ingredients, _split_steps(text))
        return RecipeFields(title, ingredients, [*_split_numbered_steps(steps)])

    def _extract_texts(self, value: Any) -> Iterator[str]:
        self._visit_count += 1 + (len(value) // 100 if isinstance(value, str) else 0)
        if self._visit_count > MAX_VISITED_VALUES:
            raise InputError("has a recipe that is too large, or that refers to itself")
        if isinstance(value, list):
            if all(isinstance(v, dict) and str(v.get("position")).isdecimal() for v in value):
                value = sorted(value, key=lambda item: float(item["position"]))
            for item in value:
                yield from self._extract_texts(item)
        elif isinstance(value, dict):
            is_reference = "@id" in value and value.keys() <= {"@id", "@type"}
            node = self._nodes_by_id.get(str(value["@id"]), value) if is_reference else value
            yield from self._extract_node_texts(node)
        elif value is not None:
            yield _strip_html(str(value))

    def _extract_node_texts(self, node: Node) -> Iterator[str]:
        if _has_type(node, "PropertyValue"):
            parts = (node.get(key) for key in ("value", "unitText", "name"))
            yield " ".join(text for part in parts for text in self._extract_texts(part))
        elif not _has_type(node, "HowToTip"):
            yield from self._extract_texts(_select_content(node))


def _select_content(node: Node) -> Any:
    """Return the value with the steps, ingredients or text of `node`, or None for a heading."""
    fields, is_section = _normalize_keys(node), _has_type(node, "HowToSection")
    children = next(filter(None, map(fields.get, LIST_KEYS)), None)
    text = next(filter(None, map(fields.get, TEXT_KEYS)), None)
    other_values = [value for key, value in fields.items() if not METADATA_KEY.fullmatch(key)]
    other_lists = [value for value in other_values if isinstance(value, list | dict)]
    child_nodes = children if isinstance(children, list) else [children]
    has_steps = any(_has_type(child, "HowToStep") for child in child_nodes)
    if "text" in fields and _has_type(node, "HowToStep") and not has_steps:
        return text
    if is_section:
        name = str(fields.get("name", ""))
        is_step = name.endswith(".") or (
            is_instruction(name) and len(name.split()) > MAX_LABEL_WORDS
        )
        return children or other_lists or other_values or (name if is_step else None)
    content = children or text or other_lists or fields.get("name")
    if not content and {"name", *LIST_KEYS, *TEXT_KEYS}.isdisjoint(
        key.lower().removesuffix("s") for key in node
    ):
        raise InvalidRecipeError(Violation.ITEM_WITHOUT_TEXT)
    return content


def _split_steps(text: str) -> list[str]:
    validate_text_size(text)
    return group_steps(parse_lines(text))


def _split_numbered_steps(steps: Iterable[str]) -> Iterator[str]:
    """Split the items that hold a numbered list, such as the whole text of a section."""
    for step in steps:
        is_numbered = re.match(r"\s*(step ?\d|\d{1,2}[.)](?!\d))", step, re.IGNORECASE)
        yield from _split_steps(step) if is_numbered else [step]


def _strip_html(text: str) -> str:
    """Replace block tags by newlines and remove other tags. Sites often escape `text` twice."""
    stripped = HTML_TAG.sub(
        lambda tag: "\n" if tag[1].lower() in BLOCK_TAGS else "", html.unescape(text)
    )
    return html.unescape(stripped)

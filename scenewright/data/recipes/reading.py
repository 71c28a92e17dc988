"""Read users' recipe files: Recipe1M's JSON, schema.org's JSON-LD, HTML, text and Markdown."""

import re
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from scenewright.core.errors import InputError
from scenewright.data.recipes import schema_org
from scenewright.data.recipes.json_ld import decode_documents, extract_scripts
from scenewright.data.recipes.layer1 import parse_layer1_entry
from scenewright.data.recipes.plain_text import parse_text_recipe, split_document
from scenewright.data.recipes.validation import InvalidRecipeError, Violation, create_recipe
from scenewright.storage.images import is_image_file
from scenewright.storage.text_files import list_files, print_note, read_text, validate_file_size
from scenewright.structures.text import Recipe

JSON_SUFFIXES = (".json", ".jsonld")
HTML_SUFFIXES = (".html", ".htm")
TEXT_SUFFIXES = ("", ".txt", ".md", ".markdown")
MAX_MEGABYTES = 20
HINTS = {
    Violation.NO_INGREDIENTS: "List them, in text under a heading such as 'Ingredients'.",
    Violation.NO_STEPS: "List them, in text under a heading such as 'Steps'.",
    Violation.TOO_MANY_INGREDIENTS: "Divide it into shorter recipes.",
    Violation.TOO_MANY_STEPS: "Divide it into shorter recipes.",
}
RecipeParser = Callable[[str], Recipe]  # Parses one recipe of a file, given its id.


def read_recipes(path: Path) -> list[Recipe]:
    """Read the recipes of the file `path`, or of every file in the directory `path`.

    An id is the file's stem, with -1, -2 and so on if the file contains several recipes. Ids that
    collide, ignoring case, get a further suffix.
    """
    recipes: dict[str, Recipe] = {}
    for file in list_files(path):
        # Browsers save a page's images and scripts in NAME_files.
        is_page_asset = any(name.endswith("_files") for name in file.relative_to(path).parts[:-1])
        if file != path and (is_image_file(file) or is_page_asset):
            continue
        for recipe in _read_file(file):
            candidates = (f"{recipe.id}-{n}" if n > 1 else recipe.id for n in count(1))
            recipe_id = next(name for name in candidates if name.casefold() not in recipes)
            recipes[recipe_id.casefold()] = replace(recipe, id=recipe_id)
    return list(recipes.values())


def _read_file(path: Path) -> list[Recipe]:
    suffix = path.suffix.lower()
    if path.is_file() and suffix not in JSON_SUFFIXES + HTML_SUFFIXES + TEXT_SUFFIXES:
        raise InputError(f"{path}: recipes are read from .txt, .md, .json and .html files only.")
    validate_file_size(path, MAX_MEGABYTES)
    content, location, recipes = read_text(path), str(path), []
    try:
        parsers = _create_parsers(content, path)
        for number, parse in enumerate(parsers, 1):
            if len(parsers) > 1:
                location = f"Recipe {number} of {path}"
            recipes.append(parse(f"{path.stem}-{number}" if len(parsers) > 1 else path.stem))
    except RecursionError as error:
        raise InputError(f"{location} is nested too deeply, or refers to itself.") from error
    except InvalidRecipeError as error:
        hint = HINTS.get(error.violation, "")
        raise InputError(f"{location} {error}. {hint}".rstrip()) from error
    except InputError as error:
        raise InputError(f"{location} {error}.") from error
    return recipes


def _create_parsers(content: str, path: Path) -> list[RecipeParser]:
    """Return a parser per recipe in `content`. Error messages omit their subject, the file."""
    suffix = path.suffix.lower()
    is_html = re.match(r"\s*<(!doctype|html|head|script)", content, re.IGNORECASE)
    if is_html or suffix in HTML_SUFFIXES:
        return _create_page_parsers(content, path)
    if re.match(r'\s*(\[\s*)?\{\s*"', content) or suffix in JSON_SUFFIXES:
        try:
            documents = decode_documents(content)
        except ValueError as error:
            raise InputError(f"isn't valid JSON: {error}") from error
        return _create_json_ld_parsers(documents, False) or _create_layer1_parsers(documents)
    return [
        partial(parse_text_recipe, title=title, lines=lines)
        for title, lines in split_document(content)
    ]


def _create_page_parsers(page: str, path: Path) -> list[RecipeParser]:
    documents, errors, scripts = [], [], extract_scripts(page)
    total_length = sum(map(len, scripts))
    for script in scripts:
        try:
            documents += decode_documents(script, total_length)
        except ValueError as error:
            if schema_org.RECIPE_KEY.search(script):
                errors.append(str(error))
    parsers = _create_json_ld_parsers(documents, True)
    if not parsers:
        cause = f" (its JSON-LD is invalid: {errors[0]})" if errors else ""
        raise InputError(
            f"has no readable schema.org Recipe{cause}. Copy the recipe into a text file"
        )
    if errors:
        print_note(f"{path}: skipped {len(errors)} x recipe with invalid JSON-LD: {errors[0]}")
    return parsers


def _create_json_ld_parsers(documents: list[Any], is_page: bool) -> list[RecipeParser]:
    return [
        partial(_create_from_fields, fields=fields)
        for fields in schema_org.read_recipe_fields(documents, is_page)
    ]


def _create_from_fields(recipe_id: str, fields: schema_org.RecipeFields) -> Recipe:
    return create_recipe(recipe_id, *fields)


def _create_layer1_parsers(documents: list[Any]) -> list[RecipeParser]:
    lists = (document if isinstance(document, list) else [document] for document in documents)
    entries = [entry for entries in lists for entry in entries]
    recipe_keys = {"ingredients", "instructions", "steps"}
    if not any(isinstance(entry, dict) and recipe_keys & entry.keys() for entry in entries):
        raise InputError(
            "contains no recipe. Expected the keys 'ingredients' and 'instructions', "
            "or schema.org's 'recipeIngredient' and 'recipeInstructions'"
        )
    return [partial(parse_layer1_entry, fields=entry) for entry in entries]

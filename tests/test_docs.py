"""The references match the code, and the links between pages resolve."""

import ast
import re
from itertools import product
from pathlib import Path

import pytest

import scenewright
from scenewright.core.config import flatten_mapping, read_yaml
from scenewright.core.migration import FREE_SECTIONS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
CODE_SPAN = re.compile(r"`([^`]+)`")


def read_prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def read_table_entries(page_name):
    """Yield (heading, entry) for each code span in the first column of the page's tables."""
    heading = ""
    for line in read_prose(ROOT / "docs" / page_name).splitlines():
        if line.startswith("#"):
            heading = line.lstrip("# ")
        elif line.startswith("|"):
            yield from product([heading], CODE_SPAN.findall(line.split("|")[1]))


def list_anchors(path):
    """Return the anchors that GitHub derives from the page's headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(path), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def parse_definitions(path):
    """Return the module's top-level statements, without importing it or torch."""
    return ast.parse((ROOT / "scenewright" / path).read_text("utf-8")).body


def list_parameter_names(function):
    arguments = function.args
    variadic = [f"*{arguments.vararg.arg}"] if arguments.vararg else ["*"]
    names = [argument.arg for argument in arguments.args if argument.arg != "self"]
    if arguments.vararg or arguments.kwonlyargs:
        names += variadic + [argument.arg for argument in arguments.kwonlyargs]
    return names


def collect_signatures(definitions):
    """Map each public function to its parameter names, and each class or property to []."""
    return {
        node.name: list_parameter_names(node) if isinstance(node, ast.FunctionDef) else []
        for node in definitions
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
    }


def read_documented_signatures(section):
    signatures = {}
    for heading, entry in read_table_entries("api.md"):
        if heading == section:
            name, *parameters = re.findall(r"[\w*]+", re.sub(r"=[^,)]+", "", entry))
            signatures[name] = parameters
    return signatures


def test_params_reference_lists_each_key_of_params_yaml_once():
    params = read_yaml(ROOT / "params.yaml")
    expected = flatten_mapping(params | dict.fromkeys(params.keys() & FREE_SECTIONS))
    documented = [
        prefix + key
        for heading, key in read_table_entries("params.md")
        for prefix in [f"{section}." for section in CODE_SPAN.findall(heading)] or [""]
    ]
    assert sorted(documented) == sorted(expected)


def test_api_reference_matches_the_package_exports():
    expected = collect_signatures(parse_definitions("__init__.py"))
    for name, module in scenewright._EXPORTS.items():
        definitions = parse_definitions(f"{module.replace('.', '/')}.py")
        expected[name] = collect_signatures(definitions)[name]
    assert read_documented_signatures("The package") == expected


def test_api_reference_matches_the_workspace_methods():
    expected = {}
    for path, class_name in ("experiment.py", "Experiment"), ("api.py", "Workspace"):
        (node,) = [n for n in parse_definitions(path) if getattr(n, "name", "") == class_name]
        expected |= collect_signatures(node.body)
    assert read_documented_signatures("Workspace") == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []

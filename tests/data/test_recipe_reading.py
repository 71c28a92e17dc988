import json
import time
from pathlib import Path

import pytest

from scenewright.core.errors import InputError
from scenewright.data.recipes.ingredients import extract_ingredient_name, truncate_recipe
from scenewright.data.recipes.reading import read_recipes
from scenewright.data.recipes.table import CHUNK_SIZE, read_recipe_table, write_recipes
from scenewright.data.recipes.validation import MAX_CHARACTERS
from scenewright.structures.text import Recipe

TITLE = "Eggs & peas"
INGREDIENTS = ("2 large eggs, beaten", "1.5 cups peas", "salt")
STEPS = (
    "Boil the peas in plenty of water until they are bright green and tender. Drain them.",
    "Fry the eggs.",
    "Season with salt.",
)
EGGS = Recipe("eggs", TITLE, INGREDIENTS, STEPS)
A, B, C = INGREDIENTS
X, Y, Z = STEPS
WRAPPED = X.replace(" green", "\ngreen")
THREE_LINES, TWO_PARAGRAPHS = WRAPPED.replace(". ", ".\n"), X.replace(". ", ".\n\n")
BODY = f"Ingredients\n{A}\n{B}\n{C}\nSteps\n{X}\n{Y}\n{Z}\n"
MARKDOWN = f"# {TITLE}\n## Ingredients\n- {A}\n- {B}\n- {C}\n\n## Steps\n1. {X}\n2. {Y}\n3. {Z}\n"
NODE = {
    "@type": "Recipe",
    "name": TITLE,
    "recipeIngredient": INGREDIENTS,
    "recipeInstructions": STEPS,
}
ENTRY = {
    "id": "0a1b",
    "title": TITLE,
    "ingredients": [{"text": line} for line in INGREDIENTS],
    "instructions": [{"text": line} for line in STEPS],
}


def write_and_read(tmp_path, name, content):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recipes(tmp_path / name)


def make_step(text):
    return {"@type": "HowToStep", "name": "A step", "text": text}


TEXTS = {
    "bare": f"{TITLE}\n{BODY}",
    "windows": f"\ufeff{TITLE}\n\n{BODY}".replace("\n", "\r\n"),
    "double spaced": f"{TITLE}\n{BODY}".replace("\n", "\n\n"),
    "markdown": f"# {TITLE}\n\n![](a.jpg)\nA quick supper.\nPreparation: 10 min\n"
    "Method: Stovetop\nCuisine: Home\n\n"
    f"## 🥚 Ingredients (serves 2)\n\n- [ ] **2** large [eggs](e.md), beaten\n* {B}\n+ {C}\n\n"
    f"## Method\n\n1. {WRAPPED}\n1. {Y}\n1. {Z}\n\n"
    "## Notes\n\n1. Keeps a day.\n\n## Nutrition\nFat",
    "setext": f"{TITLE}\n====\n\nWhat you'll need\n---\n• {A}\n• {B}\n• {C}\n\n"
    f"How to make it\n---\n1) {X}\n2) {Y}\n3) {Z}\n",
    "front matter": f'---\ntitle: "{TITLE}"\ntags: [quick]\n---\n<!-- Steps -->\n{BODY}',
    "uppercase": f"Title: {TITLE}\nINGREDIENTS:\n\t{A}\n\t{B}\n\t{C}\nDIRECTIONS:\n"
    f"Step 1: {X}\nStep 2: {Y}\nStep 3 - {Z}\nServes 2",
    "sub-headings": f"**{TITLE}**\n\n**Ingredients**\n### Eggs\n- {A}\n\nFor the peas:\n- {B}\n\n"
    f"Seasoning\n- {C}\n\n**Instructions:**\n### Peas\n1. {X}\n\nFor the eggs:\n1. {Y}\n2. {Z}",
    "parts": f"# {TITLE}\nIngredients for the eggs\n{A}\nMethod\n{X}\n"
    f"Ingredients for the rest\n{B}\n{C}\nMethod\n{Y}\n{Z}",
    "step headings": f"# {TITLE}\n## Ingredients\n{A}\n{B}\n{C}\n## Directions\n### Step 1\n\n"
    f"{TWO_PARAGRAPHS}\n\n### Step 2\n{Y}\n\n### Step 3: {Z}",
    "bare numbers": f"{TITLE}\nIngredients\n{A}\n{B}\n{C}\nMethod\n1 {X}\n2\n{Y}\n3 - {Z}",
    "paragraphs": f"{TITLE}\n\nIngredients\n2 large eggs,\n  beaten\n{B}\n{C}\n\nPreparation\n\n"
    f"{THREE_LINES}\n\n{Y}\n\n{Z}\n",
    "inline": f"{TITLE}\nIngredients: {A}, {B}; {C}\nSteps: 1. {X} 2. {Y} 3. {Z}",
    "a tip among steps": f"{TITLE}\nYou will need:\n{A}\n{B}\n{C}\nSteps\n"
    f"{X}\nTip: be quick.\n{Y}\n{Z}",
    "notes among steps": f"{TITLE}\nIngredients\n{A}\n{B}\n{C}\nSteps\n1. {X}\nNotes\nHot!\n"
    f"2. {Y}\n\nNotes\nAgain.\n\nTo serve\n{Z}",
    "table": f"# {TITLE}\n## Ingredients\n| Amount | Food |\n|--|--|\n| 2 | large eggs, beaten |\n"
    f"| 1.5 cups | peas |\n| | salt |\n## Steps\n- {X}\n- {Y}\n- {Z}",
    "no headings": f"{TITLE}\n\n- {A}\n- {B}\n- {C}\n\n1. {X}\n2. {Y}\n3. {Z}",
    "no markup": f"{TITLE}\n\n{A}\n{B}\n{C}\n\n{X}\n{Y}\n{Z}",
    "an unknown heading": f"# {TITLE}\n## Ingredients\n1. {A}\n2. {B}\n3. {C}\n## Go on\n"
    f"1. {X}\n2. {Y}\n3. {Z}",
    "credits": f"{MARKDOWN}\nAdapted from a cookbook.\n\n## Acknowledgements\n\n* The club",
    "attached credit": f"{TITLE}\n{BODY}Recipe courtesy of Ana\nhttps://example.org/eggs",
    "closing remark": f"{MARKDOWN}\nMy children love it.\n\n## Why it works\n\nEggs are rich.",
    "remark among ingredients": MARKDOWN.replace(
        "## Steps", "Some cafes offer these with bacon, which this\nversion lacks.\n\n## Steps"
    ),
    "unmarked remark": f"{TITLE}\n{BODY}".replace("Steps", "Frozen peas are fine too.\nSteps"),
    "part after notes": f"# {TITLE}\n## Ingredients\n- {A}\n- {B}\n- {C}\n## Method\n1. {X}\n"
    f"## Notes\nIt keeps.\n### Tins\n1. Any.\n## Eggs\n1. {Y}\n2. {Z}",
    "plain part after notes": f"{TITLE}\nIngredients\n{A}\n{B}\n{C}\nSteps\n{X}\n\nNotes\n"
    f"It keeps.\n\nFor the eggs:\n{Y}\n{Z}",
    "part with ingredients": f"# {TITLE}\n## Ingredients\n- {A}\n## Method\n1. {X}\n## Notes\n"
    f"It keeps.\n## Topping\n- {B}\n- {C}\n\n1. {Y}\n2. {Z}",
    "steps first": f"{TITLE}\nSteps\n{X}\n{Y}\n{Z}\nIngredients\n{A}\n{B}\n{C}",
}
SECTIONS = [
    {"@type": "HowToSection", "name": "Peas", "itemListElement": [make_step(X)]},
    {"@type": "HowToSection", "name": "Eggs", "itemListElement": [make_step(Y), {"name": Z}]},
]
DOCUMENTS = {
    "layer 1": ENTRY,
    "layer 1 array": [ENTRY],
    "plain lists": {"title": TITLE, "ingredients": INGREDIENTS, "steps": STEPS},
    "node": NODE,
    "graph": {"@graph": [{"@type": "WebPage", "name": "x"}, NODE | {"@type": ["Recipe", "News"]}]},
    "sections": NODE | {"recipeInstructions": SECTIONS},
    "positions": NODE
    | {"recipeInstructions": [make_step(STEPS[n]) | {"position": n + 1} for n in (2, 0, 1)]},
    "references": [
        NODE | {"recipeInstructions": [{"@id": f"#{n}"} for n in range(3)]},
        *(make_step(text) | {"@id": f"#{n}"} for n, text in enumerate(STEPS)),
    ],
    "one string": NODE | {"recipeInstructions": "\n".join(STEPS)},
    "one numbered string": NODE | {"recipeInstructions": f"1. {X} 2. {Y} 3. {Z}"},
    "glued numbers": NODE | {"recipeInstructions": f"1. {X}2. {Y}3.{Z}"},
    "glued step labels": NODE | {"recipeInstructions": [f"Step 1{X}Step 2{Y}Step 3{Z}"]},
    "glued sentences": NODE | {"recipeInstructions": f"{X}{Y},{Z}"},
    "numbered sections": NODE | {"recipeInstructions": [f"1. {X}", f"2. {Y} 3. {Z}"]},
    "misspelled sections": NODE
    | {
        "recipeInstructions": [
            {"@type": "HowToSection", "name": "Peas", "itemListElements": [make_step(X)]},
            {"@type": "HowToSection", "name": "Only a heading"},
            {"@type": "HowToSection", "name": "Eggs", "hasPart": [make_step(Y), make_step(Z)]},
        ]
    },
    "duplicates": [
        {"@type": "Recipe", "name": TITLE, "recipeIngredient": [A, B, C]},
        NODE | {"url": "x"},
        NODE,
    ],
    "json5": f"// Eggs\n{json.dumps(NODE)[:-2]},],}}".replace('"name"', "name"),
    "html": NODE
    | {
        "name": "Eggs &amp;amp; peas",
        "recipeIngredient": ["<b>2</b>&nbsp;large eggs, beaten", B, "", C],
        "recipeInstructions": f"<ol><li>{X}</li><li>{Y}</li>&lt;li&gt;{Z}</li></ol>",
    },
}


@pytest.mark.parametrize("variant", TEXTS)
def test_text_variants_parse_to_the_same_recipe(tmp_path, variant):
    assert write_and_read(tmp_path, "eggs.md", TEXTS[variant]) == [EGGS]


@pytest.mark.parametrize("variant", DOCUMENTS)
def test_json_variants_parse_to_the_same_recipe(tmp_path, variant):
    assert write_and_read(tmp_path, "eggs.json", DOCUMENTS[variant]) == [EGGS]


def test_duplicate_json_ld_scripts_yield_one_recipe(tmp_path):
    scripts = ("{broken", json.dumps(NODE), f"//<![CDATA[\n{json.dumps([NODE])}\n//]]>")
    page = "".join(f"<script type='application/ld+json'>{script}</script>" for script in scripts)
    assert write_and_read(tmp_path, "eggs.HTML", f"<p>Hello<script>x = {{}}</script>{page}") == [
        EGGS
    ]


def test_a_page_describes_one_recipe_twice_and_a_file_holds_variants(tmp_path):
    nodes = [NODE, NODE | {"recipeIngredient": ["eggs", "peas"]}]
    page = f"<script type='application/ld+json'>{json.dumps(nodes)[:-1]},];</script>"
    assert write_and_read(tmp_path, "eggs.html", page) == [EGGS]
    assert len(write_and_read(tmp_path, "eggs.json", nodes)) == 2


def test_exponential_references_are_refused(tmp_path):
    nodes = [{"@id": n, "item": [{"@id": n + 1}] * 2} for n in range(60)]
    document = [NODE | {"recipeInstructions": {"@id": 0}}, *nodes, {"@id": 60, "text": "Stir."}]
    with pytest.raises(InputError, match="too large"):
        write_and_read(tmp_path, "a.json", document)


def test_a_title_is_optional(tmp_path):
    assert write_and_read(tmp_path, "eggs.txt", BODY) == [Recipe("eggs", "", INGREDIENTS, STEPS)]


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("boil the eggs\npeel them", ("boil the eggs", "peel them")),
        ("1. Mix:\n   - flour\n   - milk\n2. Bake.", ("Mix: flour milk", "Bake.")),
        ("### Boil the eggs\nTen minutes.\n### Serve", ("Boil the eggs: Ten minutes.", "Serve")),
        ("For 10 minutes, boil\nTo serve, peel", ("For 10 minutes, boil", "To serve, peel")),
        (
            "Cook: 10 minutes in water.\nBake 20 minutes",
            ("Cook: 10 minutes in water.", "Bake 20 minutes"),
        ),
        ("boil\ntip: be quick\npeel", ("boil", "peel")),
        (f"{X} (Or wait.)\n{Y}", (f"{X} (Or wait.)", Y)),
        (f"1. {X} Heat to\n350. Wait.\n2. {Y}", (f"{X} Heat to 350. Wait.", Y)),
        ("### Boil\n### Peel\n### Serve", ("Boil", "Peel", "Serve")),
        (
            "1. Heat to <100 C.\n2. Process\n3. Add 2 * 3 g.",
            ("Heat to <100 C.", "Process", "Add 2 * 3 g."),
        ),
        ("1. Boil.\n\nOnce cool, peel.", ("Boil.", "Once cool, peel.")),
        ("1. Cut into 2. Serve.", ("Cut into 2. Serve.",)),
        ("1. Boil 2. Peel 3. Serve", ("Boil", "Peel", "Serve")),
        ("Boil.\nProcess.\nServe.", ("Boil.", "Process.", "Serve.")),
    ],
)
def test_no_step_is_lost(tmp_path, text, steps):
    assert (
        write_and_read(tmp_path, "a.txt", f"Ingredients\n2 eggs\nSteps\n{text}")[0].steps == steps
    )


def test_a_long_step_is_split_at_sentences_and_keeps_every_word(tmp_path):
    long_step = " ".join(f"Stir it for the {n}th time." for n in range(150))
    steps = write_and_read(
        tmp_path, "a.json", NODE | {"recipeInstructions": [long_step, "word " * 600]}
    )[0].steps
    assert max(map(len, steps)) <= MAX_CHARACTERS
    assert " ".join(steps) == f"{long_step} {'word ' * 600}".strip()
    assert all(text.endswith("time.") for text in steps if text.startswith("Stir"))


def test_ids_derive_from_file_names_and_are_unique(tmp_path):
    (tmp_path / "eggs_files").mkdir()
    for ignored_name in ("eggs.jpg", ".DS_Store", "eggs_files/site.js"):
        (tmp_path / ignored_name).write_bytes(b"\0")
    write_and_read(tmp_path, "Eggs.txt", BODY)
    write_and_read(tmp_path, "eggs.json", ENTRY)
    write_and_read(tmp_path, "many.json", [ENTRY, ENTRY])
    write_and_read(tmp_path, "two.md", f"# One\n{BODY}# Two\n{BODY}")
    recipes = read_recipes(tmp_path)
    assert [recipe.id for recipe in recipes] == [
        "Eggs",
        "eggs-2",
        "many-1",
        "many-2",
        "two-1",
        "two-2",
    ]
    assert [recipe.title for recipe in recipes[-2:]] == ["One", "Two"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "a.txt has no ingredients. List them"),
        ("a.txt", "Ingredients\n2 eggs\n", "has no steps"),
        ("a.txt", "Eggs\nSteps\nBoil them.", "has no ingredients"),
        ("a.txt", BODY + "Stir.\n" * 98, "more than 100 steps. Divide it"),
        ("a.txt", BODY.replace("salt\n", "salt\n" * 99), "more than 100 ingredients"),
        ("a.txt", BODY + "Stir.\n" * 10**6, "too long"),
        ("a.txt", "Crème".encode("cp1252"), "Save it as UTF-8"),
        ("a.docx", "PK", "files only"),
        ("a.json", '{"title": ', "isn't valid JSON"),
        ("a.json", "[" * 10**5, "nested too deeply"),
        ("a.json", {"@type": "Article"}, "contains no recipe"),
        ("a.json", [ENTRY, ENTRY | {"instructions": []}], "Recipe 2 of .*a.json has no steps"),
        ("a.json", [ENTRY, 7], "Recipe 2 of .* isn't in Recipe1M's form"),
        ("a.json", NODE | {"recipeInstructions": [X, {"@id": "#lost"}]}, "without a text"),
        ("a.html", "<p>Boil an egg.</p>", "no readable schema.org Recipe"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_files_raise_an_error_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        write_and_read(tmp_path, name, content)


@pytest.mark.parametrize("filler", ["a", " ", "*", "[", "(", "<", "|", "-", "1. ", "a, ", "<!--"])
def test_maximum_length_lines_parse_quickly(tmp_path, filler):
    start, line = time.process_time(), f"x{filler * (19_000 // len(filler))}x"
    with pytest.raises(InputError, match=r"has no steps|has more than 100 ingredients"):
        write_and_read(tmp_path, "a.txt", f"{line}\nIngredients: {line}\n")
    assert time.process_time() - start < 3


@pytest.mark.parametrize("dataset", ["dishes-demo", "recipe1m"])
def test_the_example_recipes_parse(dataset):
    recipes = read_recipes(Path(__file__).parents[2] / "flows" / "presets" / dataset)
    assert len(recipes) == 4
    assert all(recipe.title and len(recipe.steps) > 2 for recipe in recipes)


def test_recipe_table_round_trips_across_chunks(tmp_path):
    for recipes in ([], [Recipe(str(n), "", INGREDIENTS, STEPS) for n in range(CHUNK_SIZE + 1)]):
        write_recipes(tmp_path / "recipes.parquet", iter(recipes))
        assert read_recipe_table(tmp_path / "recipes.parquet") == recipes


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("2 large eggs, beaten", "egg"),
        ("1½ cups (350 ml) whole milk", "milk"),
        ("200g ripe Tomatoes", "tomato"),
        ("2 to 3 cloves of garlic, minced", "garlic"),
        ("1/4 - 1/2 cup vegetable oil", "vegetable oil"),
        ("4 whole cloves", "clove"),
        ("3 boneless, skinless chicken thighs", "chicken thigh"),
        ("1/4 cup plus 1 tbsp extra-virgin olive oil, for frying", "olive oil"),
        ("Juice of 2 limes", "lime juice"),
        ("1 cup chicken or beef stock", "chicken stock"),
        ("butter or olive oil", "butter"),
        ("Salt and freshly ground pepper to taste", "salt and pepper"),
        ("3 dried bay leaves", "bay leaf"),
        ("1 jalapeño, seeded", "jalapeno"),
        ("a pinch of cream of tartar", "cream of tartar"),
        ("1 bunch asparagus", "asparagus"),
        ("Special equipment: a sieve", ""),
    ],
)
def test_ingredient_name_excludes_quantities_and_modifiers(line, name):
    assert extract_ingredient_name(line) == name


def test_truncation_drops_ingredients_that_only_later_steps_mention():
    ingredients = ("2 tbsp olive oil", "4 potatoes", "50 g cheddar cheese", "1 tsp salt")
    steps = ("Heat the oven.", "Rub a potato with oil.", "Bake it.", "Top with cheddar.")
    recipe = Recipe("a", "Potatoes", ingredients, steps)
    assert truncate_recipe(recipe, 1) == Recipe("a", "Potatoes", ingredients[3:], steps[:1])
    assert truncate_recipe(recipe, 3).ingredients == (*ingredients[:2], ingredients[3])
    assert truncate_recipe(recipe, 4) == recipe
    assert (
        truncate_recipe(Recipe("a", "", ingredients[:3], steps), 1).ingredients == ingredients[:2]
    )
    with pytest.raises(InputError, match="no step 5"):
        truncate_recipe(recipe, 5)

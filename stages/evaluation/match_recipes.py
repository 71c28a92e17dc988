"""Store text embeddings of the most frequent ingredients in the validation recipes."""

import torch

from scenewright.core.context import StageContext
from scenewright.data.recipes.table import read_recipe_table
from scenewright.models.cookgan.evaluate import find_common_ingredients
from scenewright.storage.records import write_table
from scenewright.storage.tensors import write_tensors

from .image_scoring import load_text_scorer


def run(context: StageContext) -> None:
    scorer = load_text_scorer(context)
    assert scorer
    names, labels = find_common_ingredients(
        read_recipe_table(context.get_input_path("recipes.parquet"))
    )
    embeddings = (
        scorer.encode_texts([f"a dish with {name}" for name in names]) if names else torch.empty(0)
    )
    output_directory = context.get_output_path("matched/recipes")
    write_tensors(output_directory, ingredients=embeddings, held=labels)
    write_table(output_directory / "ingredients.parquet", {"name": names})

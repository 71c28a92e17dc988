"""Train CookGAN's generator on recipe features from the frozen recipe matcher."""

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.models.cookgan.config import CookConfig
from scenewright.models.cookgan.embeddings import RecipeEmbeddings
from scenewright.models.cookgan.matcher import (
    RecipeDataset,
    RecipeMatcher,
    RecipeMatcherModelConfig,
)
from scenewright.models.cookgan.model import CookGenerator, CookModelConfig
from scenewright.models.cookgan.train import CookTrainingModule
from scenewright.storage.models import load_model
from scenewright.training.batches import ExamplePartition

from ..training import train_model


def run(context: StageContext) -> None:
    config = context.get_param("cook", CookConfig)
    split = Split(context.get_input_path("dataset"), "train")
    matcher = load_model(
        context.get_input_path("recipe_matcher"), RecipeMatcher, RecipeMatcherModelConfig
    ).cpu()
    matcher_config = matcher.model_config
    model_config = CookModelConfig(
        config,
        matcher_config.text_model,
        matcher_config.text_dim,
        matcher_config.config.width,
        split.summary.image_size,
    )
    train_dataset = RecipeDataset(
        split, RecipeEmbeddings(context.get_input_path("vectors")), split.images
    )
    train_model(
        context,
        "cook",
        lambda: CookTrainingModule(CookGenerator(model_config), matcher),
        model_config,
        config,
        train_dataset,
        partition=ExamplePartition.from_scenes(train_dataset, split, train_dataset.scene_indices),
    )

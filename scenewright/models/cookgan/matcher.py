"""The joint embedding of recipes and images (Salvador et al. 2017), and its pretraining.

Departure: the text encoder and the image backbone are frozen, and only the layers above them train.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from msgspec import Struct, field
from torch import Tensor, nn

from scenewright.core.batching import Indices
from scenewright.data.split import Split, read_class_indices
from scenewright.models.cookgan.config import RecipeMatcherConfig
from scenewright.models.cookgan.embeddings import (
    EncodedLines,
    EncodedRecipes,
    PackedRecipes,
    RecipeEmbeddings,
)
from scenewright.models.stackgan.matcher import RegionEncoder, compute_contrastive_loss
from scenewright.nn.distributed import gather_across_ranks
from scenewright.nn.recurrent import GRU
from scenewright.storage.shards import Shards
from scenewright.training.augmentation import find_flippable_scenes
from scenewright.training.module import LossDict, TrainingModule


class RecipeMatcherModelConfig(Struct, frozen=True):
    config: RecipeMatcherConfig
    region_dim: int = field(name="region_width")
    text_model: str
    text_dim: int = field(name="text_width")


class RecipeFeatures(NamedTuple):
    """A recipe's unit `embedding` (B, C), and the features of its ingredients and steps."""

    embedding: Tensor
    ingredients: EncodedLines
    steps: EncodedLines


class RecipeEncoder(nn.Module):
    """Max-pools the ingredients, which are unordered, and runs a GRU over the steps."""

    renamed_attributes: ClassVar = {
        "parts": "section_projections",
        "sequence": "step_gru",
        "summary": "output_projection",
    }

    def __init__(self, text_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.section_projections = nn.ModuleList(
            nn.Sequential(nn.Linear(text_dim, hidden_dim), nn.SiLU())
            for _ in EncodedRecipes._fields
        )
        self.step_gru = GRU(hidden_dim, hidden_dim)
        self.output_projection = nn.Linear(3 * hidden_dim, hidden_dim)

    def forward(self, recipes: EncodedRecipes) -> RecipeFeatures:
        title, ingredients, steps = (
            lines._replace(embeddings=projection(lines.embeddings))
            for projection, lines in zip(self.section_projections, recipes, strict=True)
        )
        title_features = title.embeddings[:, 0] * title.valid_mask
        is_padding = ~ingredients.valid_mask[..., None]
        ingredient_features = ingredients.embeddings.masked_fill(is_padding, -torch.inf).amax(1)
        last_step_index = steps.valid_mask.sum(1)[:, None, None] - 1
        hidden_states, _ = self.step_gru(steps.embeddings.float())
        step_features = hidden_states.take_along_dim(last_step_index, 1)[:, 0]
        features = torch.cat([title_features, ingredient_features, step_features], 1)
        embedding = F.normalize(self.output_projection(features).float(), dim=1)
        return RecipeFeatures(embedding, ingredients, steps)


class RecipeMatcher(nn.Module):
    renamed_attributes: ClassVar = {"look": "image_encoder", "recipe": "recipe_encoder"}

    def __init__(self, model_config: RecipeMatcherModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        config = self.config = model_config.config
        self.dropout = nn.Dropout(config.dropout)
        self.image_encoder = RegionEncoder(model_config.region_dim, config.width, config.dropout)
        self.recipe_encoder = RecipeEncoder(model_config.text_dim, config.width)

    def forward(self, regions: Tensor, recipes: EncodedRecipes, class_ids: Tensor) -> Tensor:
        """The contrastive loss between the images' `regions` (B, R, C) and their `recipes`."""
        title, ingredients, steps = (
            lines._replace(embeddings=self.dropout(lines.embeddings)) for lines in recipes
        )
        if self.training:  # A recipe may have no title at inference.
            keep_mask = torch.rand_like(title.valid_mask.float()) >= self.config.title_dropout
            title = title._replace(valid_mask=title.valid_mask & keep_mask)
        recipe_features = self.recipe_encoder(EncodedRecipes(title, ingredients, steps))
        image_embeddings = gather_across_ranks(self.image_encoder(regions).embedding)
        return compute_contrastive_loss(image_embeddings @ recipe_features.embedding.T, class_ids)


class RecipeBatch(NamedTuple):
    """`images` holds uint8 pixels or region features. A recipe's images share a class id."""

    images: Tensor
    recipes: PackedRecipes
    class_ids: Tensor
    flippable_mask: Tensor


class RecipeDataset:
    """Each recipe with its entry of `images`, which stores pixels or region features."""

    def __init__(self, split: Split, recipe_embeddings: RecipeEmbeddings, images: Shards) -> None:
        self.recipe_embeddings, self.images = recipe_embeddings, images
        self.image_indices, self.class_ids = split.image_indices, read_class_indices(split)
        self.scene_indices = np.flatnonzero(self.image_indices >= 0)
        self.flippable_mask = find_flippable_scenes(split)

    def __len__(self) -> int:
        return len(self.scene_indices)

    def __getitem__(self, indices: Indices) -> RecipeBatch:
        scene_indices = self.scene_indices[indices]
        return RecipeBatch(
            torch.from_numpy(self.images[self.image_indices[scene_indices]]),
            self.recipe_embeddings[scene_indices],
            torch.from_numpy(self.class_ids[scene_indices]),
            torch.from_numpy(self.flippable_mask[scene_indices]),
        )

    def pad_batch(self, batch: RecipeBatch) -> RecipeBatch:
        stored = self.recipe_embeddings
        recipes = batch.recipes.pad_lines(stored.max_ingredient_count, stored.max_step_count)
        return batch._replace(recipes=recipes)


class RecipeMatcherTrainingModule(TrainingModule):
    model: RecipeMatcher

    def __init__(self, model: RecipeMatcher) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: RecipeBatch) -> LossDict:
        return {"recipes": self.model(batch.images, batch.recipes.unpack(), batch.class_ids)}

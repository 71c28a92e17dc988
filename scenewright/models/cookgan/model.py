"""The generator of CookGAN (Zhu and Ngo 2020, section 3).

Departures. A frozen copy of the recipe matcher's encoder encodes the ingredients and steps. All
positions share one GRU. The steps are not truncated.
"""

from functools import partial
from typing import ClassVar

import torch
from msgspec import Struct, field
from torch import Tensor, nn

from scenewright.models.cookgan.config import CookConfig
from scenewright.models.cookgan.embeddings import EncodedLines, EncodedRecipes
from scenewright.models.cookgan.matcher import RecipeEncoder, RecipeFeatures
from scenewright.models.stackgan.model import GeneratorOutput, Refiner, StackedGenerator


class CookModelConfig(Struct, frozen=True):
    config: CookConfig
    text_model: str
    text_dim: int = field(name="text_width")
    matcher_dim: int = field(name="matcher_width")
    image_size: int = field(name="size")


class CookingSimulator(Refiner):
    """Attention from ingredients to positions, then a GRU over the steps at each position."""

    renamed_attributes: ClassVar = {
        "view": "image_projection",
        "ingredient": "ingredient_projection",
        "from_step": "input_gates",
        "from_state": "hidden_gates",
    }

    def __init__(self, recipe_dim: int, hidden_dim: int, in_channels: int) -> None:
        super().__init__()
        self.context_channels = 2 * hidden_dim
        self.image_projection = nn.Linear(in_channels, hidden_dim)
        self.ingredient_projection = nn.Linear(recipe_dim, hidden_dim)
        # Unlike nn.GRU, this projects each step once for all positions.
        self.input_gates = nn.Linear(recipe_dim, 3 * hidden_dim)
        self.hidden_gates = nn.Linear(hidden_dim, 3 * hidden_dim)

    def forward(
        self, features: Tensor, condition: Tensor, recipe: RecipeFeatures
    ) -> tuple[list[Tensor], Tensor]:
        spatial_shape = features.shape[2:]
        keys = self.image_projection(features.flatten(2).mT)  # (B, H * W, C)
        ingredients = self.ingredient_projection(recipe.ingredients.embeddings)  # (B, T, C)
        weights = (ingredients @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1)  # (B, T, H * W)
        weights = weights * recipe.ingredients.valid_mask[..., None]
        # Uniform attention has weight 1 at any resolution, and tanh gives a GRU state's range.
        initial_state = (weights.mT @ (ingredients * spatial_shape.numel())).tanh()
        final_state = self.run_gru(initial_state, recipe.steps)
        contexts = [
            state.unflatten(1, spatial_shape).permute(0, 3, 1, 2)
            for state in (initial_state, final_state)
        ]
        return contexts, weights.unflatten(2, spatial_shape)

    def run_gru(self, state: Tensor, steps: EncodedLines) -> Tensor:
        """Run the GRU (Cho et al. 2014) over `steps`, from `state` (B, H * W, C).

        With `steps.batch_sizes`, a recipe leaves the batch after its last step, to save time.
        """
        order = steps.valid_mask.sum(1).argsort(descending=True, stable=True)
        input_resets, input_updates, input_news = self.input_gates(steps.embeddings).chunk(3, -1)
        # An update gate of 1 preserves the state over padding, at no cost per position.
        input_updates = input_updates.masked_fill(~steps.valid_mask[..., None], torch.inf)
        input_gates = torch.stack([input_resets, input_updates, input_news], 2)  # (B, T, 3, C)
        state, input_gates = state.index_select(0, order), input_gates.index_select(0, order)
        batch_sizes = steps.batch_sizes or [len(state)] * input_gates.shape[1]
        final_states = []
        for step_gates, batch_size in zip(input_gates.unbind(1), batch_sizes, strict=True):
            if batch_size < len(state):
                state, final_state = state.split([batch_size, len(state) - batch_size])
                final_states.append(final_state)
            input_reset, input_update, input_new = step_gates[:batch_size].chunk(3, 1)
            hidden_reset, hidden_update, hidden_new = self.hidden_gates(state).chunk(3, -1)
            reset_gate = (input_reset + hidden_reset).sigmoid()
            candidate = torch.addcmul(input_new, reset_gate, hidden_new).tanh()
            state = candidate.lerp(state, (input_update + hidden_update).sigmoid())
        return torch.cat([state, *reversed(final_states)]).index_select(0, order.argsort())


class CookGenerator(nn.Module):
    renamed_attributes: ClassVar = {"recipe": "recipe_encoder"}

    def __init__(self, model_config: CookModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        config = self.config = model_config.config
        text_dim, matcher_dim = model_config.text_dim, model_config.matcher_dim
        build_simulator = partial(CookingSimulator, matcher_dim, config.simulator_width)
        build_refiner = build_simulator if config.simulator else None
        self.recipe_encoder = RecipeEncoder(text_dim, matcher_dim).requires_grad_(False)
        self.stack = StackedGenerator(config, model_config.image_size, matcher_dim, build_refiner)

    def encode_text(self, recipes: EncodedRecipes) -> tuple[Tensor, RecipeFeatures]:
        """The recipe embedding that conditions `stack`, and the input of its simulators."""
        features = self.recipe_encoder(recipes)
        return features.embedding, features

    def forward(self, recipes: EncodedRecipes, noise: Tensor) -> GeneratorOutput:
        output: GeneratorOutput = self.stack(*self.encode_text(recipes), noise)
        return output

import numpy as np
import pytest
import torch
from toys import TEXT_WIDTH, has_gradient, load_preset, make_pixels, overfit_batch, replace_fields

from scenewright.models.cookgan.embeddings import (
    EncodedRecipes,
    PackedRecipes,
    RecipeEmbeddings,
    encode_recipes,
    write_recipe_embeddings,
)
from scenewright.models.cookgan.matcher import (
    RecipeBatch,
    RecipeMatcher,
    RecipeMatcherModelConfig,
    RecipeMatcherTrainingModule,
)
from scenewright.models.cookgan.model import CookGenerator, CookingSimulator, CookModelConfig
from scenewright.models.cookgan.train import CookTrainingModule
from scenewright.structures.text import Recipe

PARAMS = load_preset("dishes-demo")
LINE_EMBEDDINGS = torch.randn(40, TEXT_WIDTH, generator=torch.Generator().manual_seed(0))


def build_generator(**overrides):
    config = replace_fields(
        PARAMS.cook, widths=(16, 8, 8, 8), initial_features="noise", **overrides
    )
    model_config = CookModelConfig(config, "unused", TEXT_WIDTH, PARAMS.recipe_matcher.width, 32)
    return CookGenerator(model_config).eval()


def build_matcher():
    config = PARAMS.recipe_matcher
    config = replace_fields(
        config, regions=replace_fields(config.regions, size=32), title_dropout=0.0
    )
    return RecipeMatcher(RecipeMatcherModelConfig(config, 128, "unused", TEXT_WIDTH))


def pack_recipes(*recipes):
    """Each recipe is (title, ingredients, steps), as lists of indices into `LINE_EMBEDDINGS`."""
    sections = map(list, zip(*recipes, strict=True))
    line_indices = dict(zip(EncodedRecipes._fields, sections, strict=True))
    return PackedRecipes.from_indices(line_indices, LINE_EMBEDDINGS)


def make_batch(images, *recipes):
    class_ids, flippable_mask = torch.arange(len(images)), torch.ones(len(images), dtype=torch.bool)
    return RecipeBatch(images, pack_recipes(*recipes), class_ids, flippable_mask)


def generate_with_fixed_noise(model, *recipes):
    noise = torch.randn(model.stack.noise_size, generator=torch.Generator().manual_seed(1))
    return model(pack_recipes(*recipes).unpack(), noise.expand(len(recipes), -1))


@pytest.mark.parametrize("is_padded", [False, True])
def test_simulator_matches_torch_gru_at_every_position_for_any_step_count(is_padded):
    hidden_dim = PARAMS.cook.simulator_width
    simulator = CookingSimulator(TEXT_WIDTH, hidden_dim, 8)
    gru = torch.nn.GRU(TEXT_WIDTH, hidden_dim)
    gru.weight_ih_l0, gru.bias_ih_l0 = simulator.input_gates.parameters()
    gru.weight_hh_l0, gru.bias_hh_l0 = simulator.hidden_gates.parameters()
    step_sequences = [[1, 2], list(range(25)), [3], [4, 5]]
    initial_state = torch.randn(len(step_sequences), 6, hidden_dim).tanh()
    recipes = pack_recipes(*(([], [0], steps) for steps in step_sequences))
    recipes = recipes.pad_lines(1, 27) if is_padded else recipes
    final_state = simulator.run_gru(initial_state, recipes.unpack().steps)
    for index, steps in enumerate(step_sequences):
        inputs = LINE_EMBEDDINGS[steps, None].expand(-1, 6, -1)
        _, expected = gru(inputs, initial_state[index][None])
        torch.testing.assert_close(final_state[index], expected[0])


def test_image_is_invariant_to_recipe_padding():
    model = build_generator()
    short_recipe, long_recipe = ([], [1, 2], [3]), ([0], [4, 5, 6, 7], [8, 9, 10])
    for parameter in model.parameters():  # Zero-initialized modulation would ignore the recipe.
        parameter.data += 0.1 * torch.randn_like(parameter)
    unpadded = generate_with_fixed_noise(model, short_recipe)
    padded = generate_with_fixed_noise(model, short_recipe, long_recipe)
    torch.testing.assert_close(unpadded.images[-1], padded.images[-1][:1], atol=1e-4, rtol=0)
    attention_totals = padded.attention_maps[-1].sum((2, 3))[0]
    torch.testing.assert_close(attention_totals, torch.tensor([1.0, 1, 0, 0]))


@pytest.mark.parametrize("simulator", [True, False])
def test_simulator_conditions_later_stages_on_ingredients_and_step_order(simulator):
    # The modulation is initialized to zero, so the recipe enters only through the simulator.
    recipes = ([], [1], [2, 3]), ([], [1], [3, 2]), ([], [1, 4], [2, 3])
    model = build_generator(simulator=simulator)
    first_stage, _, last_stage = generate_with_fixed_noise(model, *recipes).images
    for index in (1, 2):
        assert torch.allclose(first_stage[0], first_stage[index], atol=1e-6)
        assert torch.allclose(last_stage[0], last_stage[index], atol=1e-6) != simulator


def test_matcher_distinguishes_titles_ingredients_and_step_order():
    recipes = ([], [1], [2, 3]), ([], [1], [3, 2]), ([], [1, 4], [2, 3]), ([5], [1], [2, 3])
    batch = make_batch(torch.randn(4, 4, 128), *recipes)
    module = overfit_batch(RecipeMatcherTrainingModule(build_matcher()), batch, 60).train()
    assert module(batch)["recipes"] < 0.1


def test_generator_copies_the_matcher_encoder_and_receives_the_matching_gradient():
    model, matcher = build_generator(reconstruction_fraction=0.0), build_matcher()
    module = CookTrainingModule(model, matcher).train()
    batch = make_batch(make_pixels(2, 32), ([], [1], [2]), ([3], [4, 5], [6, 7]))
    losses, recipes = module(batch), batch.recipes.unpack()
    assert has_gradient(module, losses["matching"]) == {"model"}
    torch.testing.assert_close(model.encode_text(recipes)[1], matcher.recipe_encoder(recipes))


def test_stored_embeddings_match_direct_encoding(tmp_path):
    recipes = [
        Recipe("a", "Toast", ("2 slices of bread", "salt"), ("Toast the bread.",)),
        Recipe("b", "", ("salt",), ("Boil a large pot of water until it bubbles.", "Serve.")),
    ]
    write_recipe_embeddings(tmp_path, recipes, PARAMS.text.model)
    stored = RecipeEmbeddings(tmp_path)[np.array([1, 0])].unpack()
    expected = encode_recipes(recipes[::-1], PARAMS.text.model)
    torch.testing.assert_close(stored, expected, atol=0.15, rtol=0)
    assert stored.title.valid_mask.tolist() == [[False], [True]]

"""With several ranks, a loss with in-batch negatives equals that of the global batch."""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from toys import TEXT_WIDTH, load_preset, make_text_features, replace_fields

from scenewright.models.cookgan.embeddings import PackedRecipes
from scenewright.models.cookgan.matcher import RecipeMatcher, RecipeMatcherModelConfig
from scenewright.models.mirrorgan.damsm import Damsm, DamsmModelConfig, compute_damsm_loss
from scenewright.models.tmgan.model import Editor, EditorModelConfig
from scenewright.models.tmgan.train import EditorTrainingModule, ImageFeatures
from scenewright.nn.text_encoder import TextEncoderOutput

RANK_COUNT, REGION_DIM, IMAGE_SIZE = 2, 6, 16


def compute_losses_and_gradients(params, samples):
    """`samples` is a slice of one global batch of 4. Batch norms use their running statistics."""
    torch.manual_seed(0)
    regions, images = torch.randn(4, 3, REGION_DIM), torch.randn(4, 3, IMAGE_SIZE, IMAGE_SIZE)
    class_ids, token_counts = torch.tensor([0, 1, 2, 0])[samples], [2, 3, 5, 4]
    sentence, words, attention_mask = (part[samples] for part in make_text_features(token_counts))
    token_count = max(token_counts[samples])  # Each rank has its own padding.
    text = TextEncoderOutput(sentence, words[:, :token_count], attention_mask[:, :token_count])
    lines = [[0], [1], [2, 3], [4, 5]][samples]
    line_indices = {"title": [[]] * len(lines), "ingredients": lines, "steps": lines}
    recipes = PackedRecipes.from_indices(line_indices, torch.randn(6, TEXT_WIDTH)).unpack()

    damsm = Damsm(DamsmModelConfig(params.matcher, params.regions, REGION_DIM, "", TEXT_WIDTH))
    matcher_config = RecipeMatcherModelConfig(params.recipe_matcher, REGION_DIM, "", TEXT_WIDTH)
    editor_config = replace_fields(params.editor, all_pairs=True)
    editor = Editor(EditorModelConfig(editor_config, "", TEXT_WIDTH, IMAGE_SIZE, ()))
    matcher, discriminator = RecipeMatcher(matcher_config), editor.word_discriminator
    models = torch.nn.ModuleList([damsm, matcher, discriminator]).eval()
    losses = compute_damsm_loss(damsm, regions[samples], text, class_ids)
    losses["recipes"] = matcher(regions[samples], recipes, class_ids)
    losses["editor"] = EditorTrainingModule(editor)._compute_word_discriminator_loss(
        ImageFeatures(images[samples], []), discriminator.predict_classifiers(text), class_ids, None
    )
    sum(losses.values()).backward()
    gradients = {name: weight.grad for name, weight in models.named_parameters()}
    return {name: tensor.detach() for name, tensor in (losses | gradients).items()}


def compare_in_rank(rank, store_path, params, expected):
    dist.init_process_group(
        "gloo", f"file://{store_path}", timedelta(seconds=60), RANK_COUNT, rank=rank
    )
    results = compute_losses_and_gradients(params, slice(2 * rank, 2 * rank + 2))
    for tensor in results.values():
        dist.all_reduce(tensor.div_(RANK_COUNT))  # DDP's average.
    torch.testing.assert_close(results, expected, atol=1e-4, rtol=1e-3)
    dist.destroy_process_group()


@pytest.mark.skipif(torch.cuda.is_available(), reason="autograd's CUDA threads don't survive fork")
def test_two_ranks_give_the_losses_and_gradients_of_one_process(tmp_path):
    params = load_preset("tiny")
    expected = compute_losses_and_gradients(params, slice(None))
    torch.multiprocessing.start_processes(
        compare_in_rank, (tmp_path / "store", params, expected), RANK_COUNT, start_method="fork"
    )

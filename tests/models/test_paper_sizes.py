"""MirrorGAN++ and CookGAN run a forward and a backward pass at the papers' sizes, at 256 px."""

import pytest
from model_cases import CASE_BUILDERS
from synthetic_data import DataSizes, SyntheticData, use_random_backbones
from toys import TEXT_WIDTH, load_preset

SIZES = DataSizes(
    scene_count=2,
    vocabulary_size=20,
    text_dim=TEXT_WIDTH,
    word_counts=(2, 3, 4),
    recipe_line_counts=(1, 2, 2),
)


@pytest.mark.parametrize(
    ("preset", "name", "backbone_pass_count", "loss_names"),
    [
        ("cub", "mirror", 1, {"kl", "redescription", "matching"}),
        ("recipe1m", "cook", 0, {"kl", "critic_3"}),
    ],
)
def test_step_gives_finite_gradients(preset, name, backbone_pass_count, loss_names, tmp_path):
    params = load_preset(preset, **{"dataset.path": "unused"})
    case, backbone_passes = CASE_BUILDERS[name](SyntheticData(params, SIZES, tmp_path)), []
    with use_random_backbones():
        module = case.build_module().train()
    module.backbone.register_forward_hook(lambda *_: backbone_passes.append(None))
    losses = module(case.sample_batch(0, batch_size=2))
    sum(losses.values()).backward()
    assert len(backbone_passes) == backbone_pass_count
    assert losses.keys() >= loss_names
    assert all(parameter.grad.isfinite().all() for parameter in module.model.stack.parameters())
    assert (module.model.stack.image_size, len(module.model.stack.refiners)) == (256, 2)

"""Each optimized layer matches its reference implementation."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from toys import load_preset

from scenewright.core.config import BackboneConfig
from scenewright.core.device import autocast
from scenewright.core.revisions import pin_revisions
from scenewright.nn import backbones
from scenewright.nn.inference import get_sampling_batch_size, optimize_for_inference
from scenewright.nn.layers import (
    LEAKY_RELU_SLOPE,
    STYLE_DIM,
    FusedModulatedBatchNorm,
    ModulatedConvBlock,
    UpsampleConv2d,
)
from scenewright.nn.recurrent import BidirectionalGRU
from scenewright.storage.models import load_model, save_model


def test_upsample_conv_matches_upsampling_concatenation_and_convolution():
    layer = UpsampleConv2d(7, 3, 3, padding=1)
    features, skip_features = torch.randn(2, 5, 4, 4), torch.randn(2, 2, 8, 8)
    concatenated = torch.cat([F.interpolate(features, scale_factor=2), skip_features], 1)
    expected = nn.Conv2d.forward(layer, concatenated)
    assert torch.allclose(layer(features, skip_features), expected, atol=1e-5)


def test_fused_batch_norm_matches_reference_output_gradients_and_running_variance():
    shapes = (3, 4, 5, 5), (3, 4, 1, 1), (3, 4, 1, 1)
    inputs = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]
    features, gain, bias = inputs
    fused_norm, reference_norm = (nn.BatchNorm2d(4, affine=False).double() for _ in range(2))
    actual = FusedModulatedBatchNorm.apply(features, gain, bias, fused_norm)
    expected = F.leaky_relu(reference_norm(features) * gain + bias, LEAKY_RELU_SLOPE)
    grad_output = torch.randn_like(expected)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, grad_output),
        torch.autograd.grad(expected, inputs, grad_output),
    )
    torch.testing.assert_close(fused_norm.running_var, reference_norm.running_var)


def test_bidirectional_gru_loads_and_matches_torch_gru_on_a_packed_sequence(tmp_path):
    reference, config = nn.GRU(3, 4, batch_first=True, bidirectional=True), load_preset("tiny").text
    save_model(tmp_path, reference, config)
    layer = load_model(tmp_path, lambda _: BidirectionalGRU(3, 4), type(config)).cpu()
    inputs, lengths = torch.randn(3, 5, 3), torch.tensor([2, 5, 1])
    packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
    expected_outputs, expected_states = reference(packed)
    outputs, final_states = layer(inputs, lengths)
    outputs = outputs * (torch.arange(5) < lengths[:, None])[..., None]
    torch.testing.assert_close(outputs, pad_packed_sequence(expected_outputs, batch_first=True)[0])
    torch.testing.assert_close(final_states, torch.cat([*expected_states], 1))


@pytest.mark.parametrize(("device", "expected"), [("cpu", [16, 1, 1]), ("cuda", [256, 64, 4])])
def test_sampling_batch_size_falls_with_the_image_size(device, expected):
    batch_sizes = [get_sampling_batch_size(torch.device(device), size) for size in (32, 256, 1024)]
    assert batch_sizes == expected


def test_optimize_for_inference_preserves_output():
    block = ModulatedConvBlock(4, 6, UpsampleConv2d)
    inputs = torch.randn(2, 4, 3, 3) + 1, torch.randn(2, STYLE_DIM)
    block(*inputs)
    optimized = optimize_for_inference(deepcopy(block.eval()))
    assert isinstance(optimized.norm, nn.Identity)
    with autocast(torch.device("cpu")):
        uncached_output, cached_output = optimized(*inputs), optimized(*inputs)
    assert torch.equal(uncached_output, cached_output)
    assert torch.allclose(uncached_output.float(), block(*inputs), atol=0.05)


@pytest.mark.parametrize(
    "model",
    [
        load_preset("tiny").judge.model,
        load_preset("tiny").teacher.regions.model,
        pin_revisions("timm/efficientnet_lite0.ra_in1k"),
    ],
)
def test_batch_norm_fusion_preserves_backbone_features(model, monkeypatch):
    config, images = BackboneConfig(model=model, size=75, stages=(3,)), torch.rand(2, 3, 32, 32)
    fused = backbones.Backbone(config)
    monkeypatch.setattr(backbones, "fuse_batch_norms", lambda _: None)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in fused.modules())
    assert torch.allclose(*fused(images), *backbones.Backbone(config)(images), atol=1e-3)

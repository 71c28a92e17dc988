"""Tests that need a CUDA device."""

import sys
import warnings
from copy import deepcopy

import pytest
import torch
from model_cases import CASE_BUILDERS
from workspaces import CHECKOUT, run_command

from scenewright.nn.recurrent import GRU, LSTM

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def run_layer(layer, inputs):
    state = inputs.new_zeros(1, len(inputs), layer.hidden_size)
    return layer(inputs, (state, state) if isinstance(layer, LSTM) else state)[0]


def run_benchmark(*arguments):
    return run_command(sys.executable, CHECKOUT / "benchmarks" / "gpu.py", *arguments).stdout


@pytest.mark.parametrize("layer_type", [GRU, LSTM])
def test_recurrent_layers_keep_gradients_below_the_range_of_fp16(layer_type):
    layer, inputs = layer_type(8, 8).cuda(), torch.randn(3, 2, 8, device="cuda").bfloat16()
    (expected,) = torch.autograd.grad(run_layer(layer, inputs.float()).sum(), layer.weight_ih_l0)
    with torch.autocast("cuda", torch.bfloat16):
        loss = 1e-9 * run_layer(layer, inputs).float().sum()
    (gradient,) = torch.autograd.grad(loss, layer.weight_ih_l0)
    torch.testing.assert_close(1e9 * gradient, expected, rtol=0.01, atol=0.01)


def test_copied_recurrent_layer_keeps_its_weights_in_one_buffer():
    with warnings.catch_warnings(action="error"):
        run_layer(deepcopy(GRU(8, 8).cuda()), torch.randn(3, 2, 8, device="cuda"))


def test_every_step_matches_the_cpu_and_is_asynchronous():
    output = run_benchmark("--run", "losses,sync")
    for name in CASE_BUILDERS:
        assert f"{name}, losses: fp32" in output
        assert f"{name}, sync: none" in output


def test_training_resumes():
    names = "boxes", "layout", "stylist"
    output = run_benchmark("--run", "resume", *names)
    for name in names:
        assert f"{name}, resume: resumed" in output

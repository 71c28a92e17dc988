"""Time sampling and a training step at the papers' sizes on a CPU, against fp32 eager PyTorch.

    python benchmarks/models.py [--without-bf16] [sampling] [training] [MODEL]...

The baseline runs the same modules, with random weights, in the same process. It upsamples and then
convolves, fuses no batch norm, uses the channels-first memory format, and keeps no EMA.
"""

import os
import sys
from contextlib import contextmanager
from copy import deepcopy
from itertools import cycle
from timeit import timeit
from unittest.mock import patch

if WITHOUT_BF16 := "--without-bf16" in sys.argv:
    os.environ.update(ONEDNN_MAX_CPU_ISA="AVX2", ATEN_CPU_CAPABILITY="avx2")

import torch
import torch.nn.functional as F
from paper_sizes import IMAGE_GENERATORS, build_case, use_random_backbones
from torch import nn

from scenewright.core.device import autocast, move_to_device
from scenewright.nn import backbones
from scenewright.nn.inference import get_sampling_batch_size, optimize_for_inference
from scenewright.nn.layers import LEAKY_RELU_SLOPE, FusedModulatedBatchNorm, UpsampleConv2d
from scenewright.storage.tensors import to_pixels
from scenewright.training.state import TrainingState

CPU = torch.device("cpu")
BASELINE_BATCH_SIZE = 16  # Of sampling, as in the papers' code.
SMALL_BATCH_SIZE = 4
# Per device type: warm-up rounds, timed rounds, and steps per round. A CUDA graph is recorded in
# the second call, and consecutive steps let the host run ahead of the device.
WARMUP_COUNTS, REPEAT_COUNTS = {"cpu": 1, "cuda": 3}, {"cpu": 3, "cuda": 3}
STEP_COUNTS = {"cpu": 1, "cuda": 3}


def upsample_and_convolve(self, features, *skip_features):
    """The baseline of `UpsampleConv2d.forward`."""
    features = F.interpolate(features, scale_factor=2)
    if skip_features:
        features = torch.cat([features, *skip_features], 1)
    return nn.Conv2d.forward(self, features)


def normalize_and_modulate(features, gain, bias, norm):
    """The baseline of `FusedModulatedBatchNorm.apply`."""
    return F.leaky_relu(norm(features) * gain + bias, LEAKY_RELU_SLOPE, inplace=True)


def to_channels_first(module):
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, args: tuple(arg.contiguous() for arg in args))
    return module.to(memory_format=torch.contiguous_format)


def disable_bf16():
    return patch("scenewright.core.device.has_bf16", lambda device: False)


@contextmanager
def disable_optimizations():
    with (
        patch.object(UpsampleConv2d, "forward", upsample_and_convolve),
        patch.object(FusedModulatedBatchNorm, "apply", normalize_and_modulate),
        patch.object(backbones, "fuse_batch_norms", lambda network: None),
        disable_bf16(),
    ):
        yield


def measure_min_seconds(*functions, device=CPU) -> list[float]:
    """Return each function's minimum time after the warm-up calls.

    The calls are interleaved, so that a drift in the machine's speed affects all functions alike.
    """

    def time_call(function):
        return timeit(lambda: (function(), torch.get_device_module(device).synchronize()), number=1)

    warmup_count, repeat_count = WARMUP_COUNTS[device.type], REPEAT_COUNTS[device.type]
    rounds = [list(map(time_call, functions)) for _ in range(warmup_count + repeat_count)]
    return [min(durations) for durations in zip(*rounds[warmup_count:], strict=True)]


def build_module(case, device):
    """Every call gives the same initial weights."""
    torch.manual_seed(0)
    with use_random_backbones():
        return case.build_module().to(device).train()


def load_batch(case, seed, batch_size, device, is_padded=False):
    batch = move_to_device(case.sample_batch(seed, batch_size), device)
    return case.dataset.pad_batch(batch) if is_padded else batch


def compile_with_cuda_graphs(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False, mode="reduce-overhead")


@torch.no_grad()
def time_sampling(case, device=CPU, use_compile=False) -> str:
    """Time one image, from a batch on `device` to uint8 pixels on the host."""
    module = build_module(case, device)
    model = module.model
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1  # One batch sets the running statistics.
    images, _ = module.sample_images(model, load_batch(case, 0, SMALL_BATCH_SIZE, device))
    baseline_model = to_channels_first(deepcopy(model.eval().requires_grad_(False)))
    optimize_for_inference(model)

    def build_sampler(model, batch_size, use_compile=False):
        """The sampler generates whole batches, with at least BASELINE_BATCH_SIZE images in all."""
        batch = load_batch(case, 0, batch_size, device, is_padded=use_compile)
        sample = module.sample_images
        sample = compile_with_cuda_graphs(sample) if use_compile else sample

        def generate_pixels():
            with autocast(device):
                batch_count = max(BASELINE_BATCH_SIZE // batch_size, 1)
                return [to_pixels(sample(model, batch)[0]) for _ in range(batch_count)]

        return generate_pixels

    baseline = disable_optimizations()(build_sampler(baseline_model, BASELINE_BATCH_SIZE))
    torch.manual_seed(0)
    (expected_pixels,) = baseline()
    torch.manual_seed(0)
    (pixels,) = build_sampler(model, BASELINE_BATCH_SIZE)()
    pixel_error = abs(pixels.astype(int) - expected_pixels).mean()

    batch_size = get_sampling_batch_size(device, images.shape[-1])
    unbatched = disable_optimizations()(build_sampler(baseline_model, 1))
    seconds, *baseline_seconds = measure_min_seconds(
        build_sampler(model, batch_size, use_compile), baseline, unbatched, device=device
    )
    batched_speedup, unbatched_speedup = (
        format_speedup(seconds / max(batch_size, BASELINE_BATCH_SIZE), total / BASELINE_BATCH_SIZE)
        for total in baseline_seconds
    )
    return (
        f"{batched_speedup}, batch size {batch_size}; unbatched {unbatched_speedup}; "
        f"mean pixel error {pixel_error:.2f} of 255"
    )


def time_training_step(case, batch_size, device=CPU, is_padded=False, use_compile=False) -> str:
    """Time steps on different batches that are already on `device`. The baseline pads none."""
    step_count = STEP_COUNTS[device.type]

    def build_steps(module, step_optimizers, is_padded=False):
        seeds = range(step_count)
        batches = cycle([load_batch(case, seed, batch_size, device, is_padded) for seed in seeds])

        def run_steps():
            for _ in range(step_count):
                torch.compiler.cudagraph_mark_step_begin()
                with autocast(device):
                    loss = sum(module(next(batches)).values())
                loss.backward()
                step_optimizers()
            assert loss.isfinite(), f"The loss is {float(loss)}"

        return run_steps

    with disable_optimizations():
        baseline = to_channels_first(build_module(case, device))
    weights = [weight for weight in baseline.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, case.config.lr, case.config.betas)
    baseline_steps = build_steps(baseline, lambda: (optimizer.step(), optimizer.zero_grad()))

    module = build_module(case, device)
    module.cast_frozen_networks()
    state = TrainingState(module, case.config)
    module = compile_with_cuda_graphs(module) if use_compile else module
    steps = build_steps(module, state.step_optimizers, is_padded)
    durations = measure_min_seconds(steps, disable_optimizations()(baseline_steps), device=device)
    speedup = format_speedup(*(seconds / step_count for seconds in durations))
    return f"{speedup}, batch size {batch_size}"


def format_speedup(seconds: float, baseline_seconds: float) -> str:
    speedup = baseline_seconds / seconds
    return f"{1000 * seconds:.3f} ms against {1000 * baseline_seconds:.3f}: x{speedup:.2f}"


def main(arguments: list[str]) -> None:
    if WITHOUT_BF16:
        disable_bf16().start()
    names = [name for name in IMAGE_GENERATORS if name in arguments] or IMAGE_GENERATORS
    for name in names:
        case = build_case(name)
        if "sampling" in arguments or "training" not in arguments:
            print(f"sampling, {name}: {time_sampling(case)}", flush=True)
        if "training" in arguments or "sampling" not in arguments:
            # TMGAN's batch size of 64 needs a GPU's memory.
            is_small = WITHOUT_BF16 or name == "editor"
            batch_size = SMALL_BATCH_SIZE if is_small else case.config.batch_size
            print(f"training, {name}: {time_training_step(case, batch_size)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

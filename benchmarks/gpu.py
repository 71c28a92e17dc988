"""Check the twelve trained models on CUDA against the CPU, and time them against fp32 eager.

    python benchmarks/gpu.py [--run TASK,...] [--scale paper|small|demo] [MODEL | evaluation]...

It needs no network, DVC or Prefect: all weights are random, the backbones' too, and the real
dataset classes read synthetic splits. It continues after a failure, and then exits with status 1.
"""

import argparse
import gc
import sys
import time
import traceback
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import models
import numpy as np
import torch
import torch.nn.functional as F
from auxiliary_models import SAMPLER_BUILDERS
from models import CPU, SMALL_BATCH_SIZE, build_module, load_batch
from msgspec.structs import replace
from paper_sizes import IMAGE_GENERATORS, PRESETS, build_case, load_data, use_random_backbones
from torch import nn
from torch.overrides import TorchFunctionMode

from scenewright.core.device import autocast
from scenewright.evaluation.config import FeatureExtractorConfig
from scenewright.evaluation.feature_extractors import load_network
from scenewright.training.state import TrainingState
from scenewright.training.trainer import TrainerOptions, fit

CUDA = torch.device("cuda")
FP32_TOLERANCE, BF16_TOLERANCE = 0.01, 0.05  # cuDNN's fp32 convolutions use TF32 by default.
LOSS_FLOOR = 0.1  # A smaller loss is compared relative to this value.
RESUME_STEPS, WARMUP_STEPS, TIMED_STEPS = 4, 10, 20
EVALUATION_NETWORKS = {"inception_v3.tv_in1k": 299, "vit_small_patch14_dinov2.lvd142m": 224}


class CpuRandomness(TorchFunctionMode):
    """Takes random numbers from the CPU's generator, so that two devices get the same ones."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.rand, torch.randn, torch.randint, torch.randperm):
            device = kwargs.pop("device", CPU)
            return function(*args, **kwargs).to(device)
        if function in (torch.rand_like, torch.randn_like, torch.Tensor.uniform_, F.dropout):
            tensor, *rest = args
            return function(tensor.cpu().float().contiguous(), *rest, **kwargs).to(tensor)
        return function(*args, **kwargs)


def flatten_tensors(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).cpu()


def compute_relative_error(actual, expected):
    return float((actual.cpu() - expected.cpu()).norm() / expected.norm())


def compute_losses(case, device, bf16):
    """Return the named losses of a new model, and the flattened gradient of their sum."""
    module, batch = build_module(case, device), load_batch(case, 0, SMALL_BATCH_SIZE, device)
    with CpuRandomness(), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        losses = module(batch)
    sum(losses.values()).backward()
    gradients = [weight.grad for weight in module.model.parameters() if weight.grad is not None]
    return {name: loss.item() for name, loss in losses.items()}, flatten_tensors(gradients)


def check_losses(case):
    """Compare losses and gradients on CUDA, in fp32 and in bf16, with the CPU's in fp32."""
    expected, expected_gradient = compute_losses(case, CPU, bf16=False)
    results = []
    for precision, tolerance in ("fp32", FP32_TOLERANCE), ("bf16", BF16_TOLERANCE):
        losses, gradient = compute_losses(case, CUDA, bf16=precision == "bf16")
        errors = [
            abs(losses[loss_name] - expected_loss) / max(abs(expected_loss), LOSS_FLOOR)
            for loss_name, expected_loss in expected.items()
        ]
        assert np.max(errors) < tolerance, f"{precision}: {losses}, but {expected} on the CPU"
        gradient_error = compute_relative_error(gradient, expected_gradient)
        results.append(f"{precision} losses {max(errors):.1e}, gradient {gradient_error:.1e}")
    return "; ".join(results)


@contextmanager
def forbid_synchronization():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def check_synchronization(case):
    """Run a step on an unpadded and on a padded batch, while synchronizing raises an error."""
    module, batch = build_module(case, CUDA), load_batch(case, 0, SMALL_BATCH_SIZE, CUDA)
    state = TrainingState(module, case.config)

    def run_step(batch):
        with autocast(CUDA):
            loss = sum(module(batch).values())
        loss.backward()
        state.step_optimizers()

    run_step(batch)  # Allocates the optimizers' state.
    with forbid_synchronization():
        run_step(batch)
        run_step(case.dataset.pad_batch(batch))
    return "none"


def train_model(case, options, before_step, **config_changes):
    """Run the training loop on a new model, and return its flattened final weights."""
    module = build_module(case, CPU)
    module.register_forward_pre_hook(lambda *_: before_step())
    fit(module, case.dataset, replace(case.config, **config_changes), options)
    return flatten_tensors(module.model.parameters())


def check_resume(case):
    """Interrupt a run halfway and resume it. Errors are relative to the change from training."""
    step_counts = []

    def run_training(directory, step_limit=None):
        def count_step():
            if step_counts[-1] == step_limit:
                raise KeyboardInterrupt
            step_counts[-1] += 1

        step_counts.append(0)
        options = TrainerOptions(0, Path(directory, "checkpoint.safetensors"))
        return train_model(
            case, options, count_step, steps=RESUME_STEPS, batch_size=SMALL_BATCH_SIZE
        )

    with TemporaryDirectory() as root:
        direct, repeated = (run_training(Path(root, name)) for name in ("direct", "repeated"))
        with suppress(KeyboardInterrupt):
            run_training(Path(root, "resumed"), step_limit=RESUME_STEPS // 2)
        resumed = run_training(Path(root, "resumed"))
    assert step_counts[2:] == [RESUME_STEPS // 2] * 2, f"The four runs took {step_counts} steps"
    initial = flatten_tensors(build_module(case, CPU).model.parameters())
    resume_error, repeat_error = (
        compute_relative_error(weights - initial, direct - initial)
        for weights in (resumed, repeated)
    )
    result = f"resumed run {resume_error:.1e} from a direct one, repeated run {repeat_error:.1e}"
    assert resume_error <= max(3 * repeat_error, FP32_TOLERANCE), result
    return result


def time_loop(case):
    """Time the median step of the training loop, with its loader and transfers."""
    start_events = []

    def record_event():
        start_events.append(torch.cuda.Event(enable_timing=True))
        start_events[-1].record()

    with TemporaryDirectory() as directory:
        checkpoint_path = Path(directory, "checkpoint.safetensors")
        options = TrainerOptions(0, checkpoint_path, checkpoint_seconds=float("inf"))
        train_model(case, options, record_event, steps=WARMUP_STEPS + TIMED_STEPS + 1)
    torch.cuda.synchronize()
    durations = [start.elapsed_time(end) for start, end in pairwise(start_events[WARMUP_STEPS:])]
    return f"{np.median(durations):.1f} ms, batch size {case.config.batch_size}"


@torch.no_grad()
def check_evaluation_networks():
    """Compare the features of EVALUATION_NETWORKS on CUDA with those on the CPU in fp32."""
    images = list(np.random.default_rng(0).integers(256, size=(4, 64, 64, 3), dtype="B"))
    results = []
    for model, size in EVALUATION_NETWORKS.items():
        with use_random_backbones():
            network = load_network(FeatureExtractorConfig(model=f"timm/{model}", size=size))
        with models.disable_bf16():
            expected = network(images)
        error = compute_relative_error(network.to(CUDA)(images), expected)
        results.append(f"{model} {error:.1e}")
        assert error < BF16_TOLERANCE, results[-1]
    return ", ".join(results)


@torch.no_grad()
def time_auxiliary_sampling(name, scale):
    build_sampler, count = SAMPLER_BUILDERS[name]
    model = build_module(build_case(name, scale), CUDA).model.eval()
    sampler = build_sampler(model, load_data(PRESETS[scale][name], scale).params, count)
    (seconds,) = models.measure_min_seconds(sampler, device=CUDA)
    return f"{1000 * seconds / count:.3f} ms"


def time_step(case, **options):
    return models.time_training_step(case, case.config.batch_size, CUDA, **options)


# The compiled tasks come last, since compiling takes longer than all the others together.
TASKS = {
    "losses": check_losses,
    "sync": check_synchronization,
    "step": partial(time_step, is_padded=True),
    "unpadded-step": time_step,
    "sampling": partial(models.time_sampling, device=CUDA),
    "loop": time_loop,
    "resume": check_resume,
    "compiled-step": partial(time_step, is_padded=True, use_compile=True),
    "compiled-sampling": partial(models.time_sampling, device=CUDA, use_compile=True),
}


def find_function(task, name, scale):
    """Return the function that runs `task` for `name`, or None if the task doesn't apply."""
    if name == "evaluation":
        return check_evaluation_networks if task == "losses" else None
    if task == "sampling" and name in SAMPLER_BUILDERS:
        return partial(time_auxiliary_sampling, name, scale)
    if task.endswith("sampling") and name not in IMAGE_GENERATORS:
        return None
    return lambda: TASKS[task](build_case(name, scale))


def get_autocast_rnn_dtype():
    with torch.autocast(CUDA.type, torch.bfloat16):
        return nn.LSTM(8, 8).to(CUDA)(torch.randn(3, 2, 8, device=CUDA))[0].dtype


def run_and_report(label, function):
    """Print the function's result or its traceback, and return whether it succeeded."""
    start_time, has_passed = time.perf_counter(), True
    try:
        torch.cuda.reset_peak_memory_stats()
        result = function()
        gigabytes = torch.cuda.max_memory_allocated() / 1e9
        result += f" [{time.perf_counter() - start_time:.0f} s, {gigabytes:.1f} GB]"
    except Exception:
        result, has_passed = f"FAILED\n{traceback.format_exc()}", False
    print(f"{label}: {result}", flush=True)
    gc.collect()
    return has_passed


def main():
    all_names = [*PRESETS["paper"], "evaluation"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(all_names))
    parser.add_argument("--run", default=",".join(TASKS), help="default: %(default)s")
    parser.add_argument("--scale", choices=PRESETS, default="paper")
    arguments = parser.parse_intermixed_args()
    tasks, names = arguments.run.split(","), arguments.names or all_names
    if unknown := sorted({*tasks} - {*TASKS} | {*names} - {*all_names}):
        parser.error(f"unknown tasks or models: {', '.join(unknown)}")
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. benchmarks/models.py times the CPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"Under bf16 autocast, nn.LSTM computes in {get_autocast_rnn_dtype()}", flush=True)
    results = [
        run_and_report(f"{name}, {task}", function)
        for task in tasks
        for name in names
        if (function := find_function(task, name, arguments.scale))
    ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

"""Selection of the device and the floating-point precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from scenewright.core.errors import InputError

BatchT = TypeVar("BatchT")
_selected_device: ContextVar[torch.device | None] = ContextVar("device", default=None)


def parse_device(name: str | torch.device) -> torch.device:
    """Return the device `name`, or raise InputError if this machine lacks it."""
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError, ImportError) as error:  # The type depends on the backend.
        cause = re.split(r"\.\s|\n", str(error))[0]
        raise InputError(f"Can't use the device '{name}' ({cause}). Try 'cpu'.") from error


@contextmanager
def use_default_device(device: torch.device) -> Iterator[None]:
    """Make `get_default_device` return `device` in this thread."""
    token = _selected_device.set(device)
    try:
        yield
    finally:
        _selected_device.reset(token)


def get_default_device() -> torch.device:
    """Return the device of `use_default_device`, or the first available of CUDA, MPS and CPU."""
    if selected_device := _selected_device.get():
        return selected_device
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if device.type == "cuda":
        validate_cuda_devices()
    return device


def validate_cuda_devices(expected_count: int = 1) -> None:
    """Raise InputError unless torch finds `expected_count` GPUs and has kernels for them.

    Launches no kernel, since a CUDA context would occupy memory on other processes' GPUs.
    """
    if cause := _find_cuda_error(expected_count):
        raise InputError(
            f"torch {torch.__version__} can't use the GPU: {cause}. Install a torch build that "
            'matches the GPU and its driver, or set CUDA_VISIBLE_DEVICES="" to run on the CPU.'
        )


def _find_cuda_error(expected_count: int) -> str | None:
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # A build without CUDA raises the first.
        return " ".join(str(error).split()).partition(". Please ")[0].rstrip(".")
    if (device_count := torch.cuda.device_count()) < expected_count:
        return f"CUDA finds {device_count} devices instead of {expected_count}"
    architectures = " ".join(torch.cuda.get_arch_list())
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", architectures)  # Empty for a ROCm build.
    for index in range(expected_count):
        major, minor = torch.cuda.get_device_capability(index)
        # Machine code (sm) runs within its major version, and PTX (compute) on any later one too.
        if targets and not any(
            (int(target_major), int(target_minor)) <= (major, minor)
            and (code_type == "compute" or int(target_major) == major)
            for code_type, target_major, target_minor in targets
        ):
            return (
                f"{torch.cuda.get_device_name(index)} has compute capability {major}.{minor}, "
                f"and this build has kernels for {architectures}"
            )
    return None


def has_bf16(device: torch.device) -> bool:
    """Whether `device` supports bf16 natively. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device) -> torch.autocast:
    """Return a context that computes in bf16 if `device` supports it, and otherwise in fp32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def cast_frozen_layers(module: nn.Module) -> None:
    """Cast the frozen CPU layers of `module` to bf16 once, instead of in every forward pass.

    They then run only under `autocast`. GPU layers are unchanged, since their casts are cheap.
    """
    for layer in module.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear | nn.RNNBase | nn.LSTMCell):
            weight = next(layer.parameters())
            if weight.is_cpu and has_bf16(weight.device) and not weight.requires_grad:
                layer.to(torch.bfloat16)


def get_module_device(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def move_to_device(batch: BatchT, device: torch.device) -> BatchT:
    """Move the tensors in `batch`, which may nest tuples, lists and dicts."""
    return cast(BatchT, tree_map_only(Tensor, lambda tensor: tensor.to(device), batch))

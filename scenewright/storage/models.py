"""A self-contained model directory: the weights, and the config that builds the network."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import torch
from msgspec import Struct
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from scenewright.core.device import get_default_device
from scenewright.core.errors import InputError
from scenewright.storage.model_config import (
    AUXILIARY_WEIGHTS_FILE,
    WEIGHTS_FILE,
    read_model_config,
    write_model_config,
)

ConfigT = TypeVar("ConfigT", bound=Struct)
ModelT = TypeVar("ModelT", bound=nn.Module)


def save_model(directory: Path, model: nn.Module, model_config: Struct) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    write_model_config(directory, model_config)
    _write_weights(directory / WEIGHTS_FILE, model)


def save_auxiliary_networks(directory: Path, networks: Mapping[str, nn.Module]) -> None:
    """Save any `networks` that only fine-tuning reads, such as a discriminator."""
    if networks:
        _write_weights(directory / AUXILIARY_WEIGHTS_FILE, nn.ModuleDict(networks))


def _write_weights(path: Path, network: nn.Module) -> None:
    # `save_file` ignores the umask, so a colleague couldn't read its file.
    path.write_bytes(save({name: t.cpu().contiguous() for name, t in network.state_dict().items()}))


def load_model(
    directory: Path, build_model: Callable[[ConfigT], ModelT], config_type: type[ConfigT]
) -> ModelT:
    """Build and load the model in `directory`, frozen, in eval mode and on the default device."""
    with torch.random.fork_rng(devices=[]):  # Initialization must not advance the caller's RNG.
        model = build_model(read_model_config(directory, config_type))
    model.load_state_dict(read_weights(directory, model))
    return model.requires_grad_(False).eval().to(get_default_device())


def read_weights(directory: Path, model: nn.Module) -> dict[str, Tensor]:
    """Return the weights in `directory`, under the names that they have in `model`."""
    return _migrate_weights(model, _read_tensors(directory / WEIGHTS_FILE))


def read_auxiliary_weights(directory: Path) -> dict[str, Tensor]:
    path = directory / AUXILIARY_WEIGHTS_FILE
    return _read_tensors(path) if path.exists() else {}


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(
            f"{path} is damaged ({error}). `scenewright run` in its workspace restores it."
        ) from error


def _migrate_weights(model: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Apply each submodule's `renamed_attributes`, which maps released names to current ones."""
    migrated = {}
    for key, tensor in weights.items():
        owner: object = model
        names = []
        for name in key.split("."):
            names.append(getattr(owner, "renamed_attributes", {}).get(name, name))
            owner = getattr(owner, names[-1], None)
        migrated[".".join(names)] = tensor
    return migrated

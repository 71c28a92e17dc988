"""Initialize a training module from a stored model, whose classes and words may differ."""

from collections.abc import Hashable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec import Struct
from torch import Tensor, nn

from scenewright.core.errors import InputError
from scenewright.nn.layers import ModulatedConvBlock
from scenewright.storage.initial_models import describe_architecture_changes
from scenewright.storage.model_config import read_model_config
from scenewright.storage.models import read_auxiliary_weights, read_weights
from scenewright.training.config import NamedAxes
from scenewright.training.module import TrainingModule


def initialize_from_model(
    module: TrainingModule, model_config: Struct, directory: Path, key: str
) -> list[str]:
    """Load the model in `directory`, which the param `key` names. Return notes for the user.

    An auxiliary network that `directory` lacks, or has in another shape, keeps its random weights.
    If most classes are new, so do `module.class_specific_networks`, and the model's modulated
    convolutions shrink to their initial scale.
    """
    source_config = _read_source_config(directory, type(model_config), key)
    documents = msgspec.to_builtins(source_config), msgspec.to_builtins(model_config)
    if changes := describe_architecture_changes(key, *documents):
        raise InputError(f"{key} has another architecture. To use it, add {changes}.")
    source_axes, target_axes = map(_get_named_axes, (source_config, model_config))

    weights = {f"model.{name}": t for name, t in read_weights(directory, module.model).items()}
    weights |= read_auxiliary_weights(directory)
    _match_entries(weights, source_axes, target_axes)
    if mismatch := _load_network(module.model, "model.", weights):
        raise InputError(
            f"{key} doesn't fit this model: {mismatch}. Use the params that its "
            f"{directory / 'model.json'} states, including the dataset's sizes."
        )
    new_count, name_count = _count_new_names(source_axes, target_axes)
    matches = f"; {new_count} of {name_count} embeddings are new" if name_count else ""
    notes = [f"initialized from {directory}{matches}."]
    networks = module.get_auxiliary_networks()
    if 2 * new_count > name_count:
        _reset_weight_scales(module.model)
        if names := [name for name in module.class_specific_networks if name in networks]:
            notes.append(f"most classes are new, so these start untrained: {', '.join(names)}.")
            networks = {name: network for name, network in networks.items() if name not in names}
    if not target_axes and documents[0].get("categories") != documents[1].get("categories"):
        notes.append("its categories differ, and a plugin's weights aren't matched by name.")
    if names := [
        name for name, network in networks.items() if _load_network(network, f"{name}.", weights)
    ]:
        notes.append(f"it has no matching weights for {', '.join(names)}, which start untrained.")
    return notes


def _read_source_config(directory: Path, config_type: type[Struct], key: str) -> Struct:
    try:
        return read_model_config(directory, config_type)
    except InputError as error:
        if isinstance(error.__cause__, msgspec.ValidationError):
            raise InputError(
                f"{key} is {directory}, which holds another type of model ({error.__cause__}). "
                "Name its workspace instead."
            ) from error
        raise


def _get_named_axes(model_config: Any) -> NamedAxes:
    return model_config.get_named_axes() if hasattr(model_config, "get_named_axes") else {}


def _normalize_name(name: Hashable) -> Hashable:
    if isinstance(name, tuple):
        return tuple(map(_normalize_name, name))
    return name.casefold().replace("_", " ") if isinstance(name, str) else name


def _find_source_indices(source: Sequence[Hashable], target: Sequence[Hashable]) -> list[int]:
    """Return the index in `source` of each name of `target`, or len(`source`) for a new one."""
    exact = {name: index for index, name in enumerate(source)}
    normalized = {_normalize_name(name): index for name, index in exact.items()}
    return [exact.get(name, normalized.get(_normalize_name(name), len(source))) for name in target]


def _match_entries(
    weights: dict[str, Tensor], source_axes: NamedAxes, target_axes: NamedAxes
) -> None:
    """Reorder each named axis of `weights` in place. A new name gets the mean of all entries.

    A new class thus starts as an average class, and a new word's logit as the mean logit. Random
    entries would have another scale than trained ones.
    """
    for pattern, (dim, target_names) in target_axes.items():
        indices = torch.tensor(_find_source_indices(source_axes[pattern][1], target_names))
        for name in [name for name in weights if fnmatchcase(name, pattern)]:
            entries = weights[name].float()
            extended = torch.cat([entries, entries.mean(dim, keepdim=True)], dim)
            weights[name] = extended.index_select(dim, indices)


def _count_new_names(source_axes: NamedAxes, target_axes: NamedAxes) -> tuple[int, int]:
    """Count the new names and all names of the first named axis: the classes or the words."""
    for pattern, (_, target_names) in target_axes.items():
        source_names = source_axes[pattern][1]
        new_count = _find_source_indices(source_names, target_names).count(len(source_names))
        return new_count, len(target_names)
    return 0, 0


def _reset_weight_scales(model: nn.Module) -> None:
    for block in model.modules():
        if isinstance(block, ModulatedConvBlock):
            block.reset_weight_scale()


def _load_network(network: nn.Module, prefix: str, weights: Mapping[str, Tensor]) -> str | None:
    """Load the `weights` under `prefix`, or load nothing and return the first mismatch."""
    source = {key.removeprefix(prefix): t for key, t in weights.items() if key.startswith(prefix)}
    target = network.state_dict()
    for name in target | source:
        stored, expected = (
            tuple(tensors[name].shape) if name in tensors else "absent"
            for tensors in (source, target)
        )
        if stored != expected:
            return f"{name} is {stored} there and {expected} here"
    network.load_state_dict(source)
    return None

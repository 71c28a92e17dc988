"""The steps that all training stages share: seed, build, initialize, fit and save."""

import os
from collections.abc import Callable
from typing import Any

import torch
from msgspec import Struct

from scenewright.core.config import flatten_mapping
from scenewright.core.context import StageContext
from scenewright.core.seeds import derive_seed
from scenewright.storage.initial_models import find_initial_model, get_model_name
from scenewright.storage.models import save_auxiliary_networks, save_model
from scenewright.storage.records import write_loss_curves
from scenewright.training.batches import ExamplePartition
from scenewright.training.checkpoints import CHECKPOINT_FILE
from scenewright.training.config import TrainingConfig
from scenewright.training.fine_tuning import initialize_from_model
from scenewright.training.history import subsample_history
from scenewright.training.module import BatchDataset, TrainingModule
from scenewright.training.step import compile_with_cuda_graphs
from scenewright.training.trainer import TrainerOptions, fit

CHECKPOINT_SECONDS = 20


def train_model(
    context: StageContext,
    model_name: str,
    build_module: Callable[[], TrainingModule],
    model_config: Struct,
    training_config: TrainingConfig,
    dataset: BatchDataset,
    validate: Callable[[Any], float] | None = None,
    partition: ExamplePartition | None = None,
) -> None:
    """Train on `dataset`, and write the outputs models/`model_name` and losses/`model_name`.csv.

    `model_name` is hashed into the seed. `build_module` is called after seeding, so the initial
    weights are reproducible.
    """
    seed = derive_seed(context.get_param("seed", int), model_name)
    torch.manual_seed(seed)
    module = build_module()
    if training_config.init_from:
        (key,) = filter(get_model_name, flatten_mapping(context.params))
        source = find_initial_model(context.root, key, training_config.init_from)
        for note in initialize_from_model(module, model_config, source, key):
            print(f"Note: {key}: {note}", flush=True)
    options = TrainerOptions(
        seed,
        context.scratch / CHECKPOINT_FILE,
        context.processes,
        float(os.environ.get("SCENEWRIGHT_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS)),
        tuple(scratch / CHECKPOINT_FILE for scratch in context.related_scratches),
        compile_with_cuda_graphs if context.compile_steps else None,
        context.create_monitor,
    )
    history = fit(module, dataset, training_config, options, validate, partition)
    model_directory = context.get_output_path(f"models/{model_name}")
    save_model(model_directory, module.model, model_config)
    save_auxiliary_networks(model_directory, module.get_auxiliary_networks())
    write_loss_curves(
        context.get_output_path(f"losses/{model_name}.csv"), subsample_history(history)
    )

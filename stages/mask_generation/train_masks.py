"""Train the mask generator."""

import torch

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.models.mask_generator.config import MaskConfig
from scenewright.models.mask_generator.model import MaskGenerator, MaskModelConfig
from scenewright.models.mask_generator.train import (
    ConcatMaskDataset,
    MaskDataset,
    MaskTrainingModule,
    find_unmasked_categories,
)
from scenewright.storage.models import save_model
from scenewright.storage.records import write_loss_curves
from scenewright.training.module import BatchDataset

from ..corrections import prepare_corrections
from ..training import train_model


def run(context: StageContext) -> None:
    config = context.get_param("masks", MaskConfig)
    split = Split(context.get_input_path("dataset"), "train")
    model_config = MaskModelConfig(
        config, split.summary.categories, split.summary.mask_size, find_unmasked_categories(split)
    )
    dataset = MaskDataset(split, config.max_objects)
    if not len(dataset):  # Every category keeps its box, so the weights are never used.
        torch.manual_seed(0)
        model = MaskGenerator(model_config)
        save_model(context.get_output_path("models/masks"), model, model_config)
        write_loss_curves(context.get_output_path("losses/masks.csv"), [])
        return
    train_dataset: BatchDataset = dataset
    if (corrections := prepare_corrections(context)) and len(corrections.split.masks):
        corrected = MaskDataset(corrections.split, config.max_objects)
        corrected.scene_indices = corrections.repeat_indices(corrected.scene_indices)
        train_dataset = ConcatMaskDataset(dataset, corrected)
    train_model(
        context,
        "masks",
        lambda: MaskTrainingModule(MaskGenerator(model_config)),
        model_config,
        config,
        train_dataset,
    )

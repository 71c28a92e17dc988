"""DAMSM as an evaluator. Its scores are biased toward the generator that trained against it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from scenewright.core.batching import iterate_batches
from scenewright.core.device import get_default_device
from scenewright.evaluation.metrics import Metric
from scenewright.models.mirrorgan.damsm import Damsm, DamsmModelConfig
from scenewright.nn.backbones import Backbone, encode_regions
from scenewright.nn.inference import get_inference_batch_size
from scenewright.nn.text_encoder import load_text_encoder
from scenewright.storage.images import Pixels
from scenewright.storage.models import load_model

CPU_BATCH_SIZE = 32

METRICS = {
    "matcher_r_precision": Metric(
        "R-precision by the training matcher",
        "R-precision by DAMSM, which is biased toward the generator that trained against it.",
        "higher",
        minimum=0,
        maximum=1,
        order=21,
    ),
}


class DamsmScorer:
    """Unit embeddings of images and texts, with the interface of `SiglipScorer`."""

    name = "the matcher that trained the mirror"

    def __init__(self, model_directory: Path) -> None:
        self.model = load_model(model_directory, Damsm, DamsmModelConfig)
        device = get_default_device()
        self.backbone = Backbone(self.model.model_config.backbone).to(device)
        self.batch_size = get_inference_batch_size(device, CPU_BATCH_SIZE, self.backbone.image_size)

    def encode_images(self, images: Iterable[Pixels]) -> Tensor:
        embeddings = [
            self.model.image_encoder(encode_regions(self.backbone, np.stack(batch))).embedding
            for batch in iterate_batches(images, self.batch_size)
        ]
        return torch.cat(embeddings).cpu()

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        encoder = load_text_encoder(self.model.model_config.text_model)
        embeddings = [
            self.model.encode_text(encoder(batch)).embedding
            for batch in iterate_batches(texts, self.batch_size)
        ]
        return torch.cat(embeddings).cpu()

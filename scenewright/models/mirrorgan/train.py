"""MirrorGAN++'s dataset, and the redescription and DAMSM losses that it adds to StackGAN's."""

from typing import NamedTuple

import torch
from torch import Tensor

from scenewright.core.batching import Indices
from scenewright.data.split import Split, read_class_indices
from scenewright.models.mirrorgan.damsm import Damsm, compute_damsm_loss
from scenewright.models.mirrorgan.model import MirrorGenerator
from scenewright.models.stackgan.train import StackTrainingModule
from scenewright.models.updown.model import Captioner, CaptionerModelConfig
from scenewright.models.updown.train import (
    CaptionBatch,
    compute_caption_loss,
    pad_token_ids,
    tokenize_captions,
)
from scenewright.nn.backbones import to_region_features
from scenewright.nn.padding import PADDING_ID, find_valid_indices
from scenewright.nn.text_encoder import CaptionEmbeddings, TextEncoderOutput
from scenewright.storage.tensors import normalize_pixels
from scenewright.training.augmentation import find_flippable_scenes
from scenewright.training.module import LossDict


class MirrorBatch(NamedTuple):
    """uint8 `pixels` (B, S, S, 3), and their captions as `text` and as the teacher's `token_ids`.

    `valid_indices` are those of `token_ids` (see `scenewright.nn.padding`).
    """

    pixels: Tensor
    text: TextEncoderOutput
    token_ids: Tensor
    class_ids: Tensor
    flippable_mask: Tensor
    valid_indices: Tensor | None = None


class MirrorDataset:
    """Each caption with its image."""

    def __init__(
        self, split: Split, text_embeddings: CaptionEmbeddings, teacher_config: CaptionerModelConfig
    ) -> None:
        self.split, self.text_embeddings = split, text_embeddings
        self.teacher_config = teacher_config
        self.caption_indices = split.find_captions_with_images()
        self.class_ids = read_class_indices(split)
        self.flippable_mask = find_flippable_scenes(split)

    def __len__(self) -> int:
        return len(self.caption_indices)

    def __getitem__(self, indices: Indices) -> MirrorBatch:
        caption_indices = self.caption_indices[indices]
        scene_indices = self.split.caption_scene_indices[caption_indices]
        captions = [self.split.captions[index] for index in caption_indices]
        token_ids = tokenize_captions(captions, self.teacher_config)
        return MirrorBatch(
            torch.from_numpy(self.split.images[self.split.image_indices[scene_indices]]),
            self.text_embeddings[caption_indices],
            token_ids,
            torch.from_numpy(self.class_ids[scene_indices]),
            torch.from_numpy(self.flippable_mask[scene_indices]),
            find_valid_indices(token_ids != PADDING_ID),
        )

    def pad_batch(self, batch: MirrorBatch) -> MirrorBatch:
        return batch._replace(
            text=batch.text.pad_tokens(self.text_embeddings.max_token_count),
            token_ids=pad_token_ids(batch.token_ids, self.teacher_config),
            valid_indices=None,
        )


class MirrorTrainingModule(StackTrainingModule):
    """The teacher captioner and DAMSM share one forward pass of the backbone."""

    model: MirrorGenerator

    def __init__(self, model: MirrorGenerator, captioner: Captioner, damsm: Damsm) -> None:
        super().__init__(model.stack, captioner.model_config.backbone, captioner, damsm)
        self.model = model
        model.caption_encoder.load_state_dict(damsm.caption_encoder.state_dict())

    def forward(self, batch: MirrorBatch) -> LossDict:
        config, (captioner, damsm) = self.model.config, self.teachers
        text = batch.text.to_float()
        has_teacher_loss = bool(config.redescription_weight or config.matching_weight)
        losses, fake_features = self.compute_shared_losses(
            self.model.stack,
            self.prepare_images(batch.pixels, batch.flippable_mask),
            *self.model.encode_text(text),
            return_features=has_teacher_loss,
        )
        if not has_teacher_loss:
            return losses
        regions = to_region_features(fake_features[-1])
        if config.redescription_weight:
            captions = CaptionBatch(regions, batch.token_ids, valid_indices=batch.valid_indices)
            redescription = compute_caption_loss(captioner, captions)
            losses["redescription"] = config.redescription_weight * redescription
        if config.matching_weight:
            matching = compute_damsm_loss(damsm, regions, text, batch.class_ids)
            losses["matching"] = config.matching_weight * (matching["words"] + matching["sentence"])
        return losses

    def sample_images(self, model: MirrorGenerator, batch: MirrorBatch) -> tuple[Tensor, Tensor]:
        output = model(batch.text.to_float(), model.stack.sample_noise(len(batch.pixels)))
        return output.images[-1], normalize_pixels(batch.pixels)

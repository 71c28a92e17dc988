"""The box generator's losses and training module."""

import torch
import torch.nn.functional as F

from scenewright.core.device import get_module_device
from scenewright.models.box_generator.dataset import BoxBatch, compute_step_mask
from scenewright.models.box_generator.model import BoxGenerator
from scenewright.nn.padding import PADDING_ID, select_positions
from scenewright.training.module import LossDict, TrainingModule


def compute_negative_log_likelihoods(
    model: BoxGenerator, batch: BoxBatch, conditioned_fraction: float = 0
) -> LossDict:
    """Return the NLL in nats per label (end token included), per box and per scene's counts.

    The first `conditioned_fraction` of `batch` is conditioned on the remaining object counts.
    """
    device = get_module_device(model)
    labels, xywh, valid_mask = batch.objects.to(device)
    labels = labels.where(valid_mask, model.end_token_id)
    context, state = model.encode_sentence(batch.sentence_embeddings.to(device).float())
    previous_labels = F.pad(labels, (1, 0), value=model.end_token_id)
    category_ids = torch.arange(model.category_count, device=device)
    cumulative_counts = (previous_labels[..., None] == category_ids).cumsum(1)
    counts = cumulative_counts[:, -1]
    count_log_probs = model.predict_count_log_probs(context).gather(-1, counts[..., None])
    count_nll = -count_log_probs.sum() / len(counts)

    remaining_counts = counts[:, None] - cumulative_counts
    remaining_counts[round(conditioned_fraction * len(remaining_counts)) :].zero_()
    previous_xywh = F.pad(xywh, (0, 0, 1, 0))
    hidden, _ = model.decode_steps(context, previous_labels, previous_xywh, state, remaining_counts)

    step_indices = None if batch.step_indices is None else batch.step_indices.to(device)
    hidden, is_step, labels, xywh = (
        select_positions(sequences, step_indices)
        for sequences in (
            hidden,
            compute_step_mask(valid_mask),
            F.pad(labels, (0, 1), value=model.end_token_id),
            F.pad(xywh, (0, 0, 0, 1)),
        )
    )
    label_logits, targets = model.label_head(hidden).float(), labels.where(is_step, PADDING_ID)
    label_nll = F.cross_entropy(label_logits, targets, ignore_index=PADDING_ID)

    xy, wh = xywh.chunk(2, -1)
    corner_log_probs = model.predict_corner(hidden, labels).compute_log_prob(xy)
    size_log_probs = model.predict_size(hidden, labels, xy).compute_log_prob(wh)
    is_object = labels != model.end_token_id
    box_log_probs = (corner_log_probs + size_log_probs).where(is_object, 0)
    box_nll = -box_log_probs.sum() / is_object.sum().clamp(min=1)
    return {"label": label_nll, "box": box_nll, "count": count_nll}


def compute_box_losses(model: BoxGenerator, batch: BoxBatch) -> LossDict:
    """Return the weighted negative log likelihoods of Hong et al. (2018), section 4.1."""
    config = model.config
    losses = compute_negative_log_likelihoods(model, batch, config.plan_conditioning_probability)
    weights = {"label": config.label_weight, "box": config.box_weight, "count": config.count_weight}
    return {name: weights[name] * loss for name, loss in losses.items()}


@torch.no_grad()
def compute_validation_loss(model: BoxGenerator, batch: BoxBatch) -> float:
    return float(sum(compute_box_losses(model, batch).values()))


class BoxTrainingModule(TrainingModule):
    model: BoxGenerator

    def __init__(self, model: BoxGenerator) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: BoxBatch) -> LossDict:
        return compute_box_losses(self.model, batch)

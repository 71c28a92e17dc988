"""Generate instance masks for the boxes of layouts."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from msgspec.structs import replace
from torch import Tensor

from scenewright.core.batching import iterate_batches
from scenewright.core.device import get_module_device
from scenewright.models.mask_generator.model import MaskGenerator
from scenewright.nn.inference import get_inference_batch_size, sample_noise
from scenewright.structures.instances import Instances
from scenewright.structures.layout import Layout
from scenewright.structures.masks import encode_pasted_masks

CPU_BATCH_SIZE = 16


def generate_masks(model: MaskGenerator, layouts: Iterable[Layout], seed: int) -> Iterator[Layout]:
    """Yield each layout with masks, except for `unmasked_categories`. Existing masks are kept."""
    unmasked = model.model_config.unmasked_categories
    batch_size = get_inference_batch_size(get_module_device(model), CPU_BATCH_SIZE)
    for batch in iterate_batches(layouts, batch_size):
        inputs = [
            replace(
                layout, things=tuple(obj for obj in layout.things if obj.category not in unmasked)
            )
            for layout in batch
        ]
        for layout, masks in zip(batch, _sample_box_masks(model, inputs, seed), strict=True):
            objects, remaining_masks = [], list(masks)
            for layout_object in layout.things:
                mask = None if layout_object.category in unmasked else remaining_masks.pop(0)
                if not (mask_rle := layout_object.mask_rle) and mask is not None:
                    xywh = mask.new_tensor([layout_object.xywh])
                    (mask_rle,) = encode_pasted_masks(mask[None], xywh, layout.height, layout.width)
                objects.append(replace(layout_object, mask_rle=mask_rle))
            yield replace(layout, things=tuple(objects))


@torch.no_grad()
def _sample_box_masks(model: MaskGenerator, layouts: Sequence[Layout], seed: int) -> list[Tensor]:
    """One tensor (N, M, M) of mask probabilities per layout, in the frame of each box."""
    object_counts = [len(layout.things) for layout in layouts]
    if all(layout_object.mask_rle for layout in layouts for layout_object in layout.things):
        return [torch.empty(count, 0, 0) for count in object_counts]
    device = get_module_device(model)
    noise = [
        sample_noise([layout], seed, f"mask {index}", model.config.noise_dim)
        for layout in layouts
        for index in range(len(layout.things))
    ]
    instances = Instances.from_layouts(layouts, model.model_config.categories).to(device)
    logits = model(instances, torch.cat(noise).to(device))
    return list(logits.sigmoid().cpu().split(object_counts))

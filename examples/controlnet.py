"""A synthesizer that renders Scenewright's masks through a diffusers ControlNet.

It needs `pip install diffusers`, and COCO's palette: panoptic_coco_categories.json from
github.com/cocodataset/panopticapi. Copy both files into a workspace with COCO's categories, then:

    scenewright run --set synthesizers.controlnet.class=controlnet:ControlNetSynthesizer \\
        --set synthesizers.controlnet.config.palette=panoptic_coco_categories.json

It is tested with a tiny pipeline of random weights only, never with the default models.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from diffusers import ControlNetModel, StableDiffusionControlNetPipeline
from PIL import Image

from scenewright.core.seeds import derive_seed
from scenewright.structures.layout import Layout
from scenewright.structures.rle import decode_mask


class ControlNetSynthesizer:
    """`palette` is a JSON list of categories, each with a `name` and an RGB `color`."""

    def __init__(
        self,
        palette: str,
        base_model: str = "stable-diffusion-v1-5/stable-diffusion-v1-5",
        controlnet: str = "lllyasviel/control_v11p_sd15_seg",
        image_size: int = 512,
        step_count: int = 20,
    ) -> None:
        categories = json.loads((Path(__file__).parent / palette).read_bytes())
        self.colors = {category["name"]: category["color"] for category in categories}
        self.base_model, self.controlnet = base_model, controlnet
        self.image_size, self.step_count = image_size, step_count

    def generate_images(self, layouts: Sequence[Layout], seed: int) -> Iterator[Image.Image]:
        device, dtype = (
            ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
        )
        pipeline = StableDiffusionControlNetPipeline.from_pretrained(
            self.base_model, controlnet=ControlNetModel.from_pretrained(self.controlnet)
        ).to(device, dtype)
        pipeline.set_progress_bar_config(disable=True)
        for layout in layouts:
            yield pipeline(
                layout.caption,
                self.render_segmentation(layout),
                num_inference_steps=self.step_count,
                generator=torch.Generator().manual_seed(derive_seed(seed, layout.id)),
            ).images[0]

    def render_segmentation(self, layout: Layout) -> Image.Image:
        """Each object's mask, or else its box, in its category's color, back to front, on black."""
        pixels = np.zeros((layout.height, layout.width, 3), np.uint8)
        for instance in layout.things:
            if instance.mask_rle:
                mask = decode_mask(instance.mask_rle, layout.height, layout.width)
                pixels[mask.astype(bool)] = self.colors[instance.label]
            else:
                x, y, w, h = map(round, layout.get_pixel_box(instance))
                pixels[y : y + h, x : x + w] = self.colors[instance.label]
        return Image.fromarray(pixels).resize((self.image_size,) * 2, Image.Resampling.NEAREST)

"""Encode every dataset image as the region features that the captioner attends to."""

from tqdm import tqdm

from scenewright.core.config import BackboneConfig
from scenewright.core.context import StageContext
from scenewright.core.device import get_default_device
from scenewright.data.split import Split
from scenewright.nn.backbones import REGION_BATCH_SIZE, Backbone, encode_regions
from scenewright.nn.inference import get_inference_batch_size
from scenewright.storage.shards import write_shards


def run(context: StageContext) -> None:
    device = get_default_device()
    backbone = Backbone(context.get_param("regions", BackboneConfig)).to(device)
    batch_size = get_inference_batch_size(device, REGION_BATCH_SIZE, backbone.image_size)
    for split_name in ("train", "val"):
        images = Split(context.get_input_path("dataset"), split_name).images
        batches = tqdm(
            images.iterate_batches(batch_size),
            split_name,
            -(-len(images) // batch_size),
            mininterval=1,
        )
        regions = (encode_regions(backbone, batch).cpu().numpy() for batch in batches)
        write_shards(context.get_output_path("regions") / split_name, regions)

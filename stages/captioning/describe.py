"""Caption a source's images, and find each one's nearest training image in feature space."""

import pyarrow as pa

from scenewright.core.context import StageContext
from scenewright.core.device import get_default_device
from scenewright.evaluation.neighbors import NearestNeighborIndex
from scenewright.models.updown.config import BeamSearchConfig
from scenewright.models.updown.model import Captioner, CaptionerModelConfig, select_largest_boxes
from scenewright.models.updown.sample import generate_captions
from scenewright.nn.backbones import REGION_BATCH_SIZE, Backbone, encode_regions
from scenewright.nn.inference import get_inference_batch_size
from scenewright.storage.image_sets import ImageSet
from scenewright.storage.models import load_model
from scenewright.storage.records import write_table
from scenewright.storage.shards import Shards

SCHEMA = pa.schema(
    {"caption": pa.string(), "nearest_photo": pa.int64(), "nearest_distance": pa.float64()}
)


def run(context: StageContext) -> None:
    image_set = ImageSet(context.get_input_path("pictures").parent)
    output_path = context.get_output_path("captions.parquet")
    images = image_set.images
    if not images:
        write_table(output_path, SCHEMA.empty_table())
        return
    model = load_model(context.get_input_path("models/captioner"), Captioner, CaptionerModelConfig)
    device = get_default_device()
    backbone = Backbone(model.model_config.backbone).to(device)
    batch_size = get_inference_batch_size(device, REGION_BATCH_SIZE, backbone.image_size)
    beam_count = context.get_param("describing", BeamSearchConfig).beams
    neighbor_index = NearestNeighborIndex(Shards(context.get_input_path("regions") / "train"))
    boxes = select_largest_boxes(image_set.layouts, model.model_config.config.boxes)
    captions = []
    nearest_indices = []
    nearest_distances = []
    for batch, xywh in zip(
        images.iterate_batches(batch_size), boxes.split(batch_size), strict=True
    ):
        regions = encode_regions(backbone, batch)
        captions += generate_captions(model, regions, beam_count, xywh)
        indices, distances = neighbor_index.find_nearest(regions)
        nearest_indices += indices
        nearest_distances += distances
    write_table(
        output_path, pa.table([captions, nearest_indices, nearest_distances], schema=SCHEMA)
    )

"""Score the box generator on the validation split, with guidance and without."""

from functools import partial

from msgspec.structs import replace

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.evaluation.scores import Scores, write_scores
from scenewright.models.box_generator.config import SamplingConfig
from scenewright.models.box_generator.dataset import BoxDataset
from scenewright.models.box_generator.evaluate import (
    compute_likelihood_scores,
    compute_sampling_scores,
)
from scenewright.models.box_generator.sample import BoxSampler
from scenewright.nn.text_encoder import CaptionEmbeddings
from scenewright.storage.layouts import read_layouts


def run(context: StageContext) -> None:
    sampler = BoxSampler.load(context.get_input_path("models/boxes"))
    model_config = sampler.model.model_config
    config = replace(context.get_param("sampling", SamplingConfig), open_vocabulary=False)
    targets = read_layouts(context.get_input_path("true_boxes/boxes.parquet"))
    scores: Scores = {"boxes": {}}
    guidance_by_group = {"boxes": True, "unguided_boxes": False}
    if not (config.guided or model_config.config.count_weight):
        # Guidance reads the count head, which count_weight=0 leaves untrained.
        del guidance_by_group["boxes"]
    for group, guided in guidance_by_group.items():
        sample_layouts = partial(
            sampler, config=replace(config, guided=guided), seed=context.get_param("seed", int)
        )
        scores[group] = compute_sampling_scores(sample_layouts, targets, model_config.categories)
    split = Split(context.get_input_path("dataset"), "val")
    embeddings = CaptionEmbeddings(context.get_input_path("text") / "val")
    dataset = BoxDataset(split, embeddings, model_config.config.max_objects)
    scores["boxes"] |= compute_likelihood_scores(sampler.model, dataset)
    write_scores(context.get_output_path("boxes.json"), scores)

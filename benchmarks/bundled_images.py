"""Score the images of any models on a workspace's validation split, as its stages would.

    python benchmarks/bundled_images.py WORKSPACE CACHE_DIRECTORY MODELS...

WORKSPACE needs only its `dataset` stage. MODELS are values of `-C`, or `real` for the validation
images. KID, FID and R-precision are from text alone, and object accuracy is from true boxes.
"""

import argparse
from pathlib import Path

import msgspec
import numpy as np
from bundled import print_scores
from joblib import Memory

import scenewright
from scenewright.core.config import read_yaml
from scenewright.data.samples import build_ground_truth_layouts, select_scenes
from scenewright.data.split import Split
from scenewright.evaluation import objects
from scenewright.evaluation.config import FeatureExtractorConfig, LinearProbeConfig
from scenewright.evaluation.feature_extractors import (
    ImageFeatureExtractor,
    SiglipScorer,
    load_feature_extractors,
)
from scenewright.evaluation.retrieval import EncodedCaptions, compute_caption_agreement


def read_scenes(root, split_name, count):
    split = Split(root / "data/dataset", split_name)
    scenes = select_scenes(split, count)
    layouts = build_ground_truth_layouts(split, scenes, with_masks=False)
    return layouts, split.images[split.image_indices[scenes]]


def extract_features(section, images):
    config = msgspec.convert(section, FeatureExtractorConfig)
    return ImageFeatureExtractor(config).extract_features(images)


def encode_captions(model, root, layouts):
    split = Split(root / "data/dataset", "val")
    return EncodedCaptions.from_layouts(layouts, split, SiglipScorer(model))


def generate_images(source, layouts):
    """Return the images from the captions of `layouts` alone, and those from their boxes."""
    models = scenewright.load(source)
    from_text = models.stream([layout.caption for layout in layouts])
    from_boxes = models.draw(layouts)
    return [np.stack([sample.picture for sample in stream]) for stream in (from_text, from_boxes)]


def main(root, memory, sources):
    params = read_yaml(root / "params.yaml")
    layouts, real_images = read_scenes(root, "val", params["validation"]["samples"])
    probe_config = msgspec.convert(params["object_judge"], LinearProbeConfig)
    probe = objects.fit_linear_probe(
        ImageFeatureExtractor(probe_config),
        *read_scenes(root, "train", probe_config.crops),
        probe_config.crops,
    )
    sections = ("judge", "second_judge")
    extractors = load_feature_extractors(
        *(msgspec.convert(params[section], FeatureExtractorConfig) for section in sections)
    )
    text_model = params["text_judge"]["model"]
    for source in sources:
        print(f"== {source}", flush=True)
        from_text = from_boxes = real_images
        if source != "real":
            from_text, from_boxes = generate_images(source, layouts)
            for key, extractor in extractors.items():
                real_features = memory.cache(extract_features)(params[key], real_images)
                features = extractor.extract_features(from_text)
                print_scores(extractor.compute_scores(features, real_features))
        crop_features = objects.extract_crop_features(probe.extractor, layouts, from_boxes)
        print_scores(objects.compute_object_accuracy(probe, layouts, crop_features))
        captions = memory.cache(encode_captions)(text_model, root, layouts)
        embeddings = SiglipScorer(text_model).encode_images(from_text)
        print_scores(compute_caption_agreement(embeddings, captions, text_model))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("cache_directory", type=Path, help="For the real images' features.")
    parser.add_argument("sources", nargs="+", metavar="MODELS")
    options = parser.parse_args()
    main(options.workspace, Memory(options.cache_directory, verbose=0), options.sources)

"""Sampling from the trained models that generate no image. They sample in fp32 eager PyTorch.

Each function takes a model, its preset's params and a sample count, and returns the call to time.
"""

import torch

from scenewright.core.device import get_module_device
from scenewright.models.box_generator.sample import sample_unguided
from scenewright.models.mask_generator.sample import generate_masks
from scenewright.models.semstyle.config import PLAIN_STYLE
from scenewright.models.semstyle.sample import generate_sentence, generate_terms
from scenewright.models.updown.sample import generate_captions
from scenewright.structures.layout import Layout, LayoutObject
from scenewright.structures.text import Term

OBJECT_COUNT, TERM_COUNT = 7, 4


def sample_features(model, *shape):
    return torch.randn(shape, device=get_module_device(model))


def make_layouts(params, count, objects=()):
    size = params.dataset.size
    return [Layout(str(index), "", size, size, objects) for index in range(count)]


def build_box_sampler(model, params, count):
    prompts = make_layouts(params, count)
    embeddings = sample_features(model, count, model.model_config.text_dim)
    return lambda: list(sample_unguided(model, prompts, embeddings, params.sampling, 0))


def build_mask_sampler(model, params, count):
    layout_object = LayoutObject(model.model_config.categories[0], (0.2, 0.2, 0.4, 0.4))
    layouts = make_layouts(params, count, (layout_object,) * OBJECT_COUNT)
    return lambda: list(generate_masks(model, layouts, 0))


def build_caption_sampler(model, params, count):
    config = model.model_config
    regions = sample_features(model, count, config.region_count, config.region_dim)
    return lambda: generate_captions(model, regions, params.describing.beams)


def build_term_sampler(model, params, count):
    features = sample_features(model, count, model.model_config.feature_dim)
    return lambda: [generate_terms(model, image_features) for image_features in features]


def build_sentence_sampler(model, params, count):
    terms = [Term("dog", "noun", "dog")] * TERM_COUNT
    return lambda: [
        generate_sentence(model, terms, PLAIN_STYLE, params.styling, seed) for seed in range(count)
    ]


# With each model's sample count. SemStyle decodes one image at a time.
SAMPLER_BUILDERS = {
    "boxes": (build_box_sampler, 256),
    "masks": (build_mask_sampler, 64),
    "captioner": (build_caption_sampler, 64),
    "terms": (build_term_sampler, 4),
    "stylist": (build_sentence_sampler, 4),
}

"""Random training data in the pipeline's stored formats, and random backbones. Needs no network."""

from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import timm
import torch
import torch.nn.functional as F

from scenewright.data.prepare import write_split
from scenewright.data.scene import Instance, Scene
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary
from scenewright.models.cookgan.embeddings import RecipeEmbeddings, write_recipe_embeddings
from scenewright.nn import backbones, text_encoder
from scenewright.nn.text_encoder import CaptionEmbeddings, TextEncoderOutput, encode_captions
from scenewright.storage.records import write_json
from scenewright.storage.shards import Shards, write_shards
from scenewright.structures.text import Recipe


class DataSizes(NamedTuple):
    """Each `*_counts` is the minimum, the approximate mean and the maximum.

    The defaults resemble COCO, Recipe1M and BERT.
    """

    scene_count: int = 256
    captions_per_scene: int = 5
    category_count: int = 80
    vocabulary_size: int = 10_000
    text_dim: int = 768
    word_counts: tuple[int, int, int] = (8, 11, 30)
    object_counts: tuple[int, int, int] = (1, 7, 30)
    recipe_line_counts: tuple[int, int, int] = (3, 10, 20)


def _create_random_network(model, size, options):
    name = model.partition("@")[0].removeprefix("timm/")
    if timm.get_pretrained_cfg(name).fixed_input_size:
        options = options | {"img_size": size}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return timm.create_model(name, **options)


def use_random_backbones():
    """Within this context, `timm/NAME@REVISION` is that architecture, initialized by seed 0."""
    return patch.object(backbones, "_load_network", _create_random_network)


class SyntheticData:
    """The inputs of every training stage for `params`. Each is written when it is first used."""

    def __init__(self, params, sizes, directory):
        self.params, self.sizes, self.directory = params, sizes, directory
        self.categories = tuple(f"category{index}" for index in range(sizes.category_count))
        self.words = [f"word{index}" for index in range(sizes.vocabulary_size)]
        self._rng = np.random.default_rng(0)

    @cached_property
    def split(self):
        directory, config = self.directory / "dataset", self.params.dataset
        scenes = map(self._sample_scene, range(self.sizes.scene_count))
        write_split(directory / "train", scenes, self.categories)
        summary = DatasetSummary(self.categories, config.size, config.mask_size, {}, {})
        write_json(directory / "dataset.json", summary)
        return Split(directory, "train")

    def load_caption_embeddings(self, load_words=False):
        if not (directory := self.directory / "text").exists():
            with self._use_random_text_encoder():
                encode_captions(directory, self.split.captions, self.params.text)
        return CaptionEmbeddings(directory, load_words)

    @cached_property
    def recipe_embeddings(self):
        recipes = [
            Recipe(scene_id, self._sample_sentence(), self._sample_lines(), self._sample_lines())
            for scene_id in self.split.ids
        ]
        with self._use_random_text_encoder():
            write_recipe_embeddings(self.directory / "recipes", recipes, "unused")
        return RecipeEmbeddings(self.directory / "recipes")

    def load_regions(self, name, backbone_config):
        """Random region features with the shape that `backbone_config` gives."""
        if not (directory := self.directory / "regions" / name).exists():
            with use_random_backbones():
                backbone = backbones.Backbone(backbone_config)
            (feature_map,) = backbone(torch.zeros(1, 3, backbone.image_size, backbone.image_size))[
                -1
            ]
            shape = self.sizes.scene_count, feature_map[0].numel(), len(feature_map)
            regions = torch.randn(shape, generator=torch.Generator().manual_seed(0))
            write_shards(directory, [regions.half().numpy()])
        return Shards(directory)

    def _sample_count(self, minimum, mean, maximum):
        """A geometric distribution, since a long tail determines the cost of padding."""
        return min(minimum - 1 + self._rng.geometric(1 / (mean - minimum + 1)), maximum)

    def _sample_sentence(self):
        word_count = self._sample_count(*self.sizes.word_counts)
        word_ids = self._rng.integers(len(self.words), size=word_count)
        return " ".join(self.words[word_id] for word_id in word_ids)

    def _sample_lines(self):
        line_count = self._sample_count(*self.sizes.recipe_line_counts)
        return tuple(self._sample_sentence() for _ in range(line_count))

    def _sample_scene(self, index):
        rng, config = self._rng, self.params.dataset
        instances = [
            Instance(
                self.categories[rng.integers(len(self.categories))],
                tuple(rng.uniform(0.05, 0.5, 4)),
                False,
                255 * rng.integers(2, size=(config.mask_size, config.mask_size), dtype=np.uint8),
            )
            for _ in range(self._sample_count(*self.sizes.object_counts))
        ]
        captions = [self._sample_sentence() for _ in range(self.sizes.captions_per_scene)]
        image = rng.integers(256, size=(config.size, config.size, 3), dtype=np.uint8)
        return Scene(str(index), captions, image, instances)

    @contextmanager
    def _use_random_text_encoder(self):
        generator = torch.Generator().manual_seed(0)

        def encode_sentences(sentences):
            lengths = torch.tensor([len(sentence.split()) for sentence in sentences])
            attention_mask = torch.arange(lengths.max()) < lengths[:, None]
            words = torch.randn(*attention_mask.shape, self.sizes.text_dim, generator=generator)
            words *= attention_mask[..., None]
            sentence = F.layer_norm(words.sum(1), words.shape[-1:])
            return TextEncoderOutput(sentence, words, attention_mask)

        with patch.object(text_encoder, "load_text_encoder", lambda model: encode_sentences):
            yield

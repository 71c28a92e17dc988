from random import Random

import numpy as np
import pytest
import torch
from toys import load_preset, replace_fields

from scenewright.data.datasets.scenes_demo import CATEGORIES, sample_caption, sample_scene
from scenewright.data.prepare import write_split
from scenewright.data.scene import Instance, Scene
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary
from scenewright.models.box_generator.box_pairs import collect_box_pairs
from scenewright.models.box_generator.dataset import BoxDataset
from scenewright.models.box_generator.model import BoxGenerator, BoxModelConfig
from scenewright.models.box_generator.parser.lexicon_learning import learn_lexicon
from scenewright.models.box_generator.sample import BoxSampler
from scenewright.models.box_generator.train import compute_box_losses
from scenewright.nn.text_encoder import CaptionEmbeddings, encode_captions
from scenewright.storage.records import write_json


@pytest.fixture(scope="session")
def params():
    return load_preset("scenes-demo")


@pytest.fixture(scope="session")
def make_split(tmp_path_factory):
    def write_and_open_split(scenes, categories):
        directory = tmp_path_factory.mktemp("dataset")
        write_split(directory / "train", scenes, categories)
        write_json(directory / "dataset.json", DatasetSummary(tuple(categories), 64, 16, {}, {}))
        return Split(directory, "train")

    return write_and_open_split


@pytest.fixture(scope="session")
def demo_split(make_split):
    """A split with the captions and boxes of scenes-demo, and no images."""
    rng, scenes = Random(0), []
    for index in range(600):
        plan = sample_scene(rng)
        instances = [
            Instance(icon.category, (icon.x, icon.y, icon.size, icon.size), False, None)
            for icon in plan.icons
        ]
        captions = [sample_caption(plan, rng) for _ in range(3)]
        scenes.append(Scene(str(index), captions, None, instances))
    return make_split(scenes, list(CATEGORIES))


@pytest.fixture(scope="session")
def dataset(demo_split, params, tmp_path_factory):
    directory = tmp_path_factory.mktemp("text")
    encode_captions(
        directory, demo_split.captions[::3], replace_fields(params.text, keep_words=False)
    )
    return BoxDataset(demo_split, CaptionEmbeddings(directory), params.boxes.max_objects)


@pytest.fixture(scope="session")
def sampler(demo_split, dataset, params):
    """A briefly trained model: guidance must satisfy the prompt even when the model is poor."""
    torch.manual_seed(0)
    config = replace_fields(params.boxes, width=48, mixture_components=4)
    model = BoxGenerator(
        BoxModelConfig(
            config, tuple(CATEGORIES), params.text.model, dataset.embeddings.embedding_dim, 64
        )
    )
    optimizer, rng = torch.optim.Adam(model.parameters(), 4e-3), np.random.default_rng(0)
    for _ in range(300):
        optimizer.zero_grad()
        batch = dataset[rng.integers(len(dataset), size=48)]
        sum(compute_box_losses(model, batch).values()).backward()
        optimizer.step()
    lexicon = learn_lexicon([demo_split], params.text.model)
    return BoxSampler(model.eval(), lexicon, collect_box_pairs([demo_split], lexicon))

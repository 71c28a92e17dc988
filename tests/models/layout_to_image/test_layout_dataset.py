import numpy as np
import pytest
import torch
from toys import load_preset, replace_fields

from scenewright.data.prepare import write_split
from scenewright.data.scene import Instance, Scene
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary
from scenewright.models.layout_to_image.train import LayoutDataset
from scenewright.storage.records import write_json

BOX_PIXELS = np.s_[8:24, 0:16]


def make_bar_scene(bar_width, captions):
    """A white bar at the left edge of a box that is the same in every scene."""
    mask, image = np.zeros((16, 16), np.uint8), np.zeros((32, 32, 3), np.uint8)
    mask[:, :bar_width] = 255
    image[BOX_PIXELS] = mask[..., None]
    instance = Instance("bar", (0, 0.25, 0.5, 0.5), False, mask)
    return Scene(str(bar_width), captions, image, [instance])


@pytest.fixture
def load_batch(tmp_path):
    """Load a whole dataset of three bars. Caption indices substitute for text embeddings."""

    def load_batch(captions=(["a bar"],) * 3, **overrides):
        write_split(tmp_path / "train", map(make_bar_scene, (4, 10, 14), captions), ["bar"])
        write_json(tmp_path / "dataset.json", DatasetSummary(("bar",), 32, 16, {}, {}))
        config = replace_fields(load_preset("tiny").layout, **overrides)
        caption_indices = torch.arange(sum(map(len, captions)))
        dataset = LayoutDataset(Split(tmp_path, "train"), caption_indices, config)
        batch = dataset[np.arange(len(dataset))]
        images, _, semantic_map = batch.rasterize()
        return images, semantic_map, batch.text

    return load_batch


def test_flip_mirrors_the_image_and_its_layout_together(load_batch):
    images, semantic_map, caption_indices = load_batch(flip=True)
    assert caption_indices.tolist() == [0, 1, 2] * 2
    assert torch.equal(images[3:], images[:3].flip(-1))
    assert torch.equal(semantic_map.visibility[:, 1] > 0, images[:, 0] > 0)


@pytest.mark.parametrize(
    "caption", ["a bar on the Left.", "the rightmost bar", "a left-hand bar", "it turns clockwise"]
)
def test_image_is_not_mirrored_if_any_of_its_captions_names_a_direction(load_batch, caption):
    captions = (["a bar", caption], ["a bright upright bar"], ["leftovers"])
    images, semantic_map, _ = load_batch(captions, flip=True)
    assert torch.equal(images[4:6], images[:2])
    assert torch.equal(images[6:], images[2:4].flip(-1))
    assert torch.equal(semantic_map.visibility[:, 1] > 0, images[:, 0] > 0)


def test_mean_mask_augmentation_repeats_each_image_with_the_category_mean_mask(load_batch):
    images, semantic_map, _ = load_batch(mean_mask_augmentation=True)
    assert torch.equal(images, load_batch()[0].repeat(2, 1, 1, 1))
    assert semantic_map.visibility[:, 1, 16].sum(1).tolist() == [4, 10, 14, 10, 10, 10]

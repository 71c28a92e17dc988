"""Only images whose captions name no horizontal direction are mirrored."""

import numpy as np
import torch

from scenewright.data.prepare import write_split
from scenewright.data.scene import Instance, Scene
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary
from scenewright.models.tmgan.dataset import EditorDataset
from scenewright.storage.records import write_json


def test_image_is_flippable_unless_a_caption_names_a_direction(tmp_path):
    image = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    instances = [Instance("bird", (0, 0, 0.5, 0.5), False, None)]
    scenes = [
        Scene("directional", ["a bird", "a bird that faces left"], image, instances),
        Scene("neutral", ["a bright bird"], image, instances),
    ]
    write_split(tmp_path / "train", scenes, ["bird"])
    write_json(tmp_path / "dataset.json", DatasetSummary(("bird",), 16, 16, {}, {}))
    split = Split(tmp_path, "train")
    dataset = EditorDataset(split, torch.arange(3), with_foreground_masks=False)
    assert dataset[np.arange(3)].flippable_mask.tolist() == [False, False, True]

import numpy as np
from PIL import Image

from scenewright.core.config import read_yaml
from scenewright.storage.export import save_samples
from scenewright.structures.layout import Layout, LayoutObject, Sample


def test_open_vocabulary_labels_follow_the_categories(tmp_path):
    fox = LayoutObject("fox", (0, 0, 1, 1), proxy_categories=("dog",))
    samples = [Sample(Layout("a", "a fox", 8, 8, (fox,)))]
    save_samples(samples, ["cat", "dog"], tmp_path, ["yolo", "label-maps"])
    assert read_yaml(tmp_path / "yolo/data.yaml")["names"] == {0: "cat", 1: "dog", 2: "fox"}
    assert (tmp_path / "yolo/labels/a.txt").read_text().startswith("2 0.5")
    classes = (tmp_path / "label-maps/classes.txt").read_text().split()
    assert classes[np.array(Image.open(tmp_path / "label-maps/a.png"))[0, 0]] == "fox"

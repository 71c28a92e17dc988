from io import BytesIO
from random import Random

import pytest
from dataset_formats import Example
from PIL import Image


@pytest.fixture(scope="session")
def splits():
    """Images of 80 x 60 px with boxes of three classes. An image's red value is its index."""
    random, examples = Random(0), []
    for index in range(16):
        Image.new("RGB", (80, 60), (index, 0, 0)).save(buffer := BytesIO(), "PNG")
        objects = [
            (random.randrange(3), [random.randint(20, 50), random.randint(0, 30), 30 - n, 20 + n])
            for n in range(1 + index % 3)
        ]
        objects += [(0, [0, 0, 9, 9])] * (index == 0)
        examples.append(Example(f"image {index}.png", buffer.getvalue(), (80, 60), objects))
    return {"train": examples[:12], "val": examples[12:]}

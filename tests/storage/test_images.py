"""Pixel types, the files that `score` reads from a directory, and label maps."""

import numpy as np
import pytest
from PIL import Image

from scenewright.core.errors import InputError
from scenewright.evaluation.directories import ImageDirectory
from scenewright.storage.export import save_samples
from scenewright.storage.images import read_rgb_image
from scenewright.structures.layout import Layout, LayoutObject, Sample

GRADIENT = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [
        (".tiff", "f4", 1),
        (".tiff", "f4", 255),
        (".tiff", "i4", 65535),
        (".tiff", ">u2", 65535),
        (".pgm", "u2", 65535),
        (".png", "u2", 65535),
        (".png", "u2", 255),
    ],
)
def test_deep_pixels_are_read_like_their_8_bit_version(tmp_path, suffix, dtype, white):
    path = tmp_path / f"a{suffix}"
    Image.fromarray((GRADIENT * float(white) / 255).astype(dtype)).save(path)
    assert np.array_equal(np.asarray(read_rgb_image(path))[..., 0], GRADIENT)


@pytest.mark.parametrize(
    "values", [np.float32([[-1, 1]]), np.float32([[0, np.nan]]), np.uint16([[0, 4095]])]
)
def test_pixels_of_an_unknown_range_are_refused(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "a.tiff")
    with pytest.raises(InputError, match=r"a\.tiff.* range from .* 8 bits"):
        read_rgb_image(tmp_path / "a.tiff")


def test_every_file_of_a_directory_is_read_or_counted(tmp_path):
    for name in ("a.pgm", "b.tga", "truncated.bmp"):
        Image.fromarray(GRADIENT).save(tmp_path / name)
    (tmp_path / "truncated.bmp").write_bytes((tmp_path / "truncated.bmp").read_bytes()[:-99])
    for name in ("a.txt", "c.npy", "broken.png"):
        (tmp_path / name).write_text("x")
    (tmp_path / "loop").symlink_to(tmp_path)
    images = ImageDirectory(tmp_path)
    assert len(list(images.read_images(0))) == 2
    unsupported, unreadable = images.describe_skipped_files()
    assert unsupported.startswith("skipped 1 x file of no supported image type (.npy)")
    assert unreadable.startswith("skipped 2 x unreadable image")


@pytest.mark.parametrize("category_count", [3, 300])
def test_label_files_of_samples_are_written_and_never_scored(tmp_path, category_count):
    categories = [f"class {index}" for index in range(category_count)]
    instances = (LayoutObject(categories[-1], (0.25, 0.5, 0.5, 0.5)),)
    samples = [Sample(Layout(name, "", 8, 8, instances), Image.new("RGB", (8, 8))) for name in "ab"]
    save_samples(samples, categories, tmp_path, ["yolo", "label-maps"])
    label_map = np.asarray(Image.open(tmp_path / "label-maps/a.png"))
    assert (label_map[4:, 2:6] == category_count).all()
    assert np.count_nonzero(label_map) == 16
    label = [*map(float, (tmp_path / "yolo/labels/a.txt").read_text().split())]
    assert label == [category_count - 1, 0.5, 0.75, 0.5, 0.5]
    assert (tmp_path / "yolo/images/a.png").exists()
    assert list(ImageDirectory(tmp_path).sizes) == [tmp_path / "a.png", tmp_path / "b.png"]

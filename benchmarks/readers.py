"""Measure the CPU time and peak memory of each dataset reader, on 10,000 and 100,000 images.

    python benchmarks/readers.py DIR [--sizes N N] [FORMAT]...

Each image is a distinct JPEG of 64 x 48 px with seven boxes, as in COCO on average, so that the
annotations and not the decoding dominate. Each measurement is one process, which detects the
format and runs the stage `dataset` at 64 px. The time of its imports is subtracted.
"""

import argparse
import multiprocessing
import shutil
import sys
from io import BytesIO
from pathlib import Path
from random import Random

from PIL import Image
from processes import ResourceUsage, measure_command

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import dataset_formats

WRITERS = {
    "coco": dataset_formats.write_coco,
    "karpathy": dataset_formats.write_karpathy,
    "yolo": dataset_formats.write_yolo,
    "voc": dataset_formats.write_voc,
    "imagefolder": dataset_formats.write_imagefolder,
    "parquet": dataset_formats.write_parquet,
}
CLASSES = [f"class{index}" for index in range(20)]
BOX_COUNT = 7
PREPARE_SCRIPT = """
import sys
from pathlib import Path
from scenewright.core.context import StageContext
from scenewright.data.discovery import detect_format
from scenewright.flows.composition import read_template_params
from scenewright.stages.data_preparation import dataset

config = read_template_params()["dataset"]
for root in map(Path, sys.argv[1:]):
    config |= {"name": detect_format(root / "source").format_name, "path": "source"}
    outputs = ("data/dataset",)
    values, scratch = {"dataset": config}, root / "tmp"
    dataset.run(StageContext("dataset", root, values, (), outputs, root, scratch, 1))
"""


def build_splits(image_count: int) -> dict[str, list[dataset_formats.Example]]:
    random, examples = Random(0), []
    Image.radial_gradient("L").resize((64, 48)).convert("RGB").save(buffer := BytesIO(), "JPEG")
    for index in range(image_count):
        objects = [
            (random.randrange(len(CLASSES)), [random.randrange(40), random.randrange(24), 20, 20])
            for _ in range(BOX_COUNT)
        ]
        content = buffer.getvalue() + str(index).encode()  # Decoders ignore trailing bytes.
        examples.append(dataset_formats.Example(f"{index}.jpg", content, (64, 48), objects))
    return {"train": examples[image_count // 10 :], "val": examples[: image_count // 10]}


def measure_reader(format_name: str, image_count: int, root: Path) -> ResourceUsage:
    # A child's peak memory starts at its parent's, so another process holds the examples.
    writer = multiprocessing.Process(target=write_dataset, args=(format_name, image_count, root))
    writer.start()
    writer.join()
    usage = measure_command(sys.executable, "-c", PREPARE_SCRIPT, root)
    shutil.rmtree(root)
    return usage


def write_dataset(format_name: str, image_count: int, root: Path) -> None:
    WRITERS[format_name](root / "source", build_splits(image_count), CLASSES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("formats", nargs="*", default=list(WRITERS))
    parser.add_argument("--sizes", type=int, nargs=2, default=(10_000, 100_000))
    arguments = parser.parse_intermixed_args()
    imports = measure_command(sys.executable, "-c", PREPARE_SCRIPT)
    print(f"imports: {imports.cpu_seconds:.1f} s, {imports.peak_gigabytes:.2f} GB")
    for name in arguments.formats:
        small, large = (
            measure_reader(name, size, arguments.directory.resolve() / f"{name}-{size}")
            for size in arguments.sizes
        )
        seconds = [usage.cpu_seconds - imports.cpu_seconds for usage in (small, large)]
        print(
            f"{name:12}{seconds[0]:7.1f} s{seconds[1]:7.1f} s (x {seconds[1] / seconds[0]:.1f})"
            f"{small.peak_gigabytes:6.2f} GB{large.peak_gigabytes:6.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()

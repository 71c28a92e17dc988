"""Render the README's strip and the sheet of single objects, from the bundled models' first seeds.

python docs/images/render_bundled.py OUTPUT_DIRECTORY [MODELS]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import scenewright
from scenewright.storage.visualization import render_contact_sheet, render_grid

EXAMPLE_PROMPTS_PATH = Path(__file__).parents[2] / "flows/presets/coco.txt"
STRIP_PROMPT_COUNT = 4
OBJECT_PROMPTS = [
    *("a zebra", "a giraffe", "a bus", "a pizza"),
    *("an elephant", "a train", "an airplane", "a clock"),
]
SAMPLES_PER_OBJECT = 6


def render_strip(models):
    prompts = EXAMPLE_PROMPTS_PATH.read_text("utf-8").splitlines()
    samples = models.generate(prompts[:STRIP_PROMPT_COUNT])
    pairs = zip(samples, models.describe(samples), strict=True)
    described = [replace(sample, description=description) for sample, description in pairs]
    return render_contact_sheet(described, column_count=2, panel_size=128)


def render_object_sheet(models):
    """One column per prompt."""
    samples = models.generate(OBJECT_PROMPTS, samples=SAMPLES_PER_OBJECT)
    images = [sample.picture for sample in samples]
    rows = [images[row::SAMPLES_PER_OBJECT] for row in range(SAMPLES_PER_OBJECT)]
    return render_grid(rows, column_count=1, panel_size=96)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("models", nargs="?", default="bundled", help="What -C takes.")
    options = parser.parse_args()
    workspace = scenewright.load(options.models)
    render_strip(workspace).save(options.output_directory / "bundled.png")
    render_object_sheet(workspace).save(options.output_directory / "bundled-objects.png")

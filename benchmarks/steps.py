"""Compare every model's loader and CPU step with those of commit 331ce36, side by side.

    python benchmarks/steps.py loaders|steps RELEASED [--scale paper|small|demo] [MODEL]...

RELEASED is a checkout of that commit. Both versions read the same synthetic splits at the same
indices, in alternation, and the figures are CPU time. A step includes loading its batch, since work
has moved from the loaders into the modules. `loaders` defaults to the paper presets, and `steps`
to the small ones.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from paper_sizes import IMAGE_GENERATORS, PRESETS, build_case, load_data
from step_timing import measure_batch

from scenewright.core.device import autocast
from scenewright.training.state import TrainingState

CPU = torch.device("cpu")
WARMUP_COUNT = 2


class ReleasedProcess:
    """Runs released_steps.py on the checkout in `directory`."""

    def __init__(self, directory):
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("released_steps.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(directory.resolve())},
        )

    def send_request(self, request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("released_steps.py failed."))


def build_step(case):
    torch.manual_seed(0)
    module = case.build_module().train()
    module.cast_frozen_networks()
    state = TrainingState(module, case.config)

    def run_step(batch):
        with autocast(CPU):
            loss = sum(module(batch).values())
        loss.backward()
        state.step_optimizers()

    return run_step


def compute_compact_bytes(name, data):
    """The mean size of an example's uint8 image and masks, and its unpadded fp16 embeddings.

    Region features count as embeddings. The stylist has none of these.
    """
    split, params, embedding_bytes = data.split, data.params, 2 * data.sizes.text_dim
    object_counts = np.bincount(split.object_scene_indices)
    byte_count = split.images[0].nbytes if name in IMAGE_GENERATORS else 0
    if name in ("masks", "layout"):
        max_objects = getattr(params, name).max_objects
        byte_count += object_counts.clip(max=max_objects).mean() * split.masks[0].nbytes
    if name in ("boxes", "layout", "matcher", "mirror", "editor"):
        byte_count += embedding_bytes
    if name in ("matcher", "mirror", "editor") or (
        name == "layout" and params.layout.word_attention
    ):
        byte_count += embedding_bytes * np.mean(
            [len(caption.split()) for caption in split.captions]
        )
    if name in ("recipe_matcher", "cook"):
        recipes = data.recipe_embeddings[np.arange(len(split.ids))]
        byte_count += recipes.line_embeddings.nbytes / len(split.ids)
    if name in ("captioner", "teacher", "matcher", "recipe_matcher"):
        byte_count += data.load_regions({"matcher": "teacher"}.get(name, name), None)[0].nbytes
    if name == "terms":
        byte_count += 2 * data.load_regions("captioner", None)[0][0].nbytes  # Mean and maximum.
    return byte_count


def compare_model(name, released, scale, is_training, repeat_count):
    case, preset = build_case(name, scale), PRESETS[scale][name]
    data, batch_size = load_data(preset, scale), case.config.batch_size
    run_step = build_step(case) if is_training else None
    released_length = released.send_request(
        {
            "name": name,
            "preset": preset,
            "directory": str(data.directory),
            "words": data.words,
            "is_training": is_training,
        }
    )
    rng, rounds = np.random.default_rng(0), []
    for _ in range(WARMUP_COUNT + repeat_count):
        indices = rng.permutation(min(len(case.dataset), released_length))[:batch_size]
        before = released.send_request(indices.tolist())
        rounds.append([before, measure_batch(case.dataset, indices, run_step)])
    seconds, byte_counts = np.array(rounds[WARMUP_COUNT:]).T  # Each is (version, round).
    if is_training:
        before, after = 1000 * np.median(seconds, 1)
        return f"{before:.1f} -> {after:.1f} ms, x{np.median(seconds[0] / seconds[1]):.2f}"
    rates, megabytes = batch_size / seconds.mean(1), byte_counts.mean(1) / 1e6
    result = "{:,.0f} -> {:,.0f} examples/s, {:.2f} -> {:.2f} MB".format(*rates, *megabytes)
    if compact_megabytes := batch_size * compute_compact_bytes(name, data) / 1e6:
        result += ", {:.2f} -> {:.2f} times compact".format(*megabytes / compact_megabytes)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("benchmark", choices=["loaders", "steps"])
    parser.add_argument("released", type=Path)
    parser.add_argument("names", nargs="*", metavar="MODEL")
    parser.add_argument("--scale", choices=PRESETS)
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_intermixed_args()
    is_training = arguments.benchmark == "steps"
    scale = arguments.scale or ("small" if is_training else "paper")
    if unknown := sorted({*arguments.names} - {*PRESETS[scale]}):
        parser.error(f"unknown models: {', '.join(unknown)}")
    torch.set_num_threads(1)
    released = ReleasedProcess(arguments.released)
    with released.process:
        for name in arguments.names or PRESETS[scale]:
            result = compare_model(name, released, scale, is_training, arguments.repeats)
            print(f"{name}, {PRESETS[scale][name]}: {result}", flush=True)


if __name__ == "__main__":
    main()

"""Measure the counting and spatial accuracy, realism and speed of a workspace's box generator.

    python benchmarks/layouts.py WORKSPACE [--nsr spatial.json] [--held-out] [--show]

Counting prompts are half templates and half real captions, both from the validation split. Spatial
prompts come from a file of NSR-1K. Those whose id is a multiple of three are the held-out part.
"""

import argparse
import json
import re
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

import scenewright
from scenewright.core.config import read_yaml
from scenewright.data.samples import build_ground_truth_layouts
from scenewright.data.split import Split
from scenewright.models.box_generator import probes
from scenewright.models.box_generator.config import SamplingConfig
from scenewright.models.box_generator.evaluate import compute_realism_scores
from scenewright.models.box_generator.sample import BoxSampler

# A fixed list, independent of the learned lexicon, so that captions with "two men" are scored too.
COCO_SYNONYMS = {
    "person": "man men woman women boy boys girl girls child children kid kids guy guys",
    "airplane": "plane planes",
    "dining table": "table tables",
}
IRREGULAR_PLURAL_SUFFIXES = ("en", "ple", "ses", "mice")
NSR_TYPE_WEIGHTS = {"template": 0.7, "natural": 0.3}


def print_scores(title, scores):
    summaries = (f"{name} {score.value:.1%} of {score.samples}" for name, score in scores.items())
    print(f"{title}: {', '.join(summaries)}")


def print_failures(prompt_probes, layouts, is_correct):
    for probe, layout in zip(prompt_probes, layouts, strict=True):
        if not is_correct(probe, layout):
            print("  ", probe, [instance.label for instance in layout.things])


def generate_layouts(workspace, prompts, seed=None):
    return [sample.layout for sample in workspace.generate(prompts, until="boxes", seed=seed)]


def read_validation_layouts(root):
    """Return one ground-truth layout per caption."""
    split = Split(root / "data/dataset", "val")
    scene_indices = sorted(set(split.caption_scene_indices.tolist()))
    layouts = build_ground_truth_layouts(split, scene_indices, with_masks=False)
    return [
        replace(layout, id=f"{layout.id}-{caption_index}", caption=caption)
        for scene_index, layout in zip(scene_indices, layouts, strict=True)
        for caption_index, caption in enumerate(split.get_captions(scene_index))
    ]


def compute_lenient_precision(counting_probes, layouts, noun_to_category):
    """A box is also correct if the prompt mentions its category without a count."""
    correct_count = box_count = 0
    for probe, layout in zip(counting_probes, layouts, strict=True):
        mentioned_categories = {
            category
            for noun, category in noun_to_category.items()
            if re.search(rf"\b{noun}\b", probe.prompt.lower())
        }
        for category, count in probes.count_labels(layout).items():
            expected_count = probe.counts.get(category, count * (category in mentioned_categories))
            correct_count += min(count, expected_count)
            box_count += count
    return correct_count / box_count


def report_counting_scores(workspace, real_layouts, show_failures):
    categories = workspace.categories
    noun_to_category = {
        noun: category for category in categories for noun in (category, probes.pluralize(category))
    } | {
        noun: category
        for category in categories
        for noun in COCO_SYNONYMS.get(category, "").split()
    }
    plural_to_category = {
        noun: category
        for noun, category in noun_to_category.items()
        if noun == probes.pluralize(noun) or noun.endswith(IRREGULAR_PLURAL_SUFFIXES)
    }
    caption_probes = list(probes.extract_counting_probes(real_layouts, plural_to_category))
    template_probes = list(probes.build_counting_probes(real_layouts[::5]))[: len(caption_probes)]
    counting_probes = template_probes + caption_probes
    layouts = generate_layouts(workspace, [probe.prompt for probe in counting_probes])
    subsets = {
        "templates": slice(len(template_probes)),
        "captions": slice(len(template_probes), None),
        "both": slice(None),
    }
    for title, subset in subsets.items():
        print_scores(
            title, probes.compute_counting_scores(counting_probes[subset], layouts[subset])
        )
    precision = compute_lenient_precision(counting_probes, layouts, noun_to_category)
    print(f"both: precision including mentioned categories {precision:.1%}")
    if show_failures:
        print_failures(counting_probes, layouts, probes.has_expected_counts)


def report_spatial_scores(workspace, nsr_path, held_out, show_failures):
    rows = [row for row in json.loads(nsr_path.read_text()) if (row["id"] % 3 == 0) == held_out]
    weighted_accuracy = 0
    for prompt_type, weight in NSR_TYPE_WEIGHTS.items():
        spatial_probes = [
            probes.SpatialProbe(row["prompt"], row["obj1"][0], row["relation"], row["obj2"][0])
            for row in rows
            if row["type"] == prompt_type
        ]
        layouts = generate_layouts(workspace, [probe.prompt for probe in spatial_probes])
        scores = probes.compute_spatial_scores(spatial_probes, layouts)
        print_scores(f"NSR {prompt_type}", scores)
        weighted_accuracy += weight * scores["spatial_accuracy"].value
        if show_failures:
            print_failures(spatial_probes, layouts, probes.has_expected_relation)
    print(f"NSR, {NSR_TYPE_WEIGHTS['template']:.0%} templates: {weighted_accuracy:.1%}")


def report_realism_scores(root, real_layouts):
    sampler, params = BoxSampler.load(root / "data/models/boxes"), read_yaml(root / "params.yaml")
    prompts = [replace(layout, things=()) for layout in real_layouts]
    for title, guided in ("guided", True), ("unguided", False):
        config = msgspec.convert(params["sampling"] | {"guided": guided}, SamplingConfig)
        scores = compute_realism_scores(list(sampler(prompts, config, seed=0)), real_layouts)
        summaries = (
            f"{name} {score.value:.3f}" for name, score in scores.items() if "matched" in name
        )
        print(f"{title}: {', '.join(summaries)}")


def report_speed_and_diversity(workspace, captions):
    generate_layouts(workspace, captions[-64:])  # Warm-up.
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    layouts = generate_layouts(workspace, captions, seed=1)
    wall_rate = len(layouts) / (time.perf_counter() - start_time)
    cpu_rate = len(layouts) / (time.process_time() - start_cpu_time)
    print(f"layouts per second: {wall_rate:.0f} ({cpu_rate:.0f} per CPU second)")
    pairs = zip(layouts, generate_layouts(workspace, captions[:200], seed=2), strict=False)
    is_different = [first.things != second.things for first, second in pairs if first.things]
    print(f"differ between two seeds: {sum(is_different)} of {len(is_different)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--nsr", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--show", action="store_true", help="list the prompts that fail")
    options = parser.parse_args()
    workspace = scenewright.load(options.workspace)
    real_layouts = read_validation_layouts(options.workspace)
    report_counting_scores(workspace, real_layouts, options.show)
    if options.nsr:
        report_spatial_scores(workspace, options.nsr, options.held_out, options.show)
    report_realism_scores(options.workspace, real_layouts[::5][:1000])
    report_speed_and_diversity(workspace, [layout.caption for layout in real_layouts[::5][:1000]])


if __name__ == "__main__":
    main()

"""Prepare and encode the additional captions and boxes that train only the box generator."""

from collections import Counter

from scenewright.core.batching import select_evenly_spaced
from scenewright.core.config import TextConfig
from scenewright.core.context import StageContext
from scenewright.core.errors import InputError
from scenewright.data.datasets.coco import read_layout_split
from scenewright.data.datasets.record_reader import RecordReader
from scenewright.data.holdout import filter_extra_scenes
from scenewright.data.prepare import write_split
from scenewright.data.sources import translate_read_errors
from scenewright.data.split import Split
from scenewright.data.summary import DatasetSummary, read_summary
from scenewright.models.box_generator.config import ExtraLayoutsConfig
from scenewright.nn.text_encoder import encode_captions
from scenewright.storage.paths import resolve_input_path
from scenewright.storage.records import write_json


def run(context: StageContext) -> None:
    config = context.get_param("extra_layouts", ExtraLayoutsConfig)
    dataset_directory = context.get_input_path("dataset")
    output_directory = context.get_output_path("extra_layouts")
    main_summary = read_summary(dataset_directory)
    summary = DatasetSummary(main_summary.categories, main_summary.image_size, 0, {}, {})
    output_directory.mkdir()
    if not config.path:
        write_json(output_directory / "dataset.json", summary)
        return

    source = resolve_input_path(context.root, config.path)
    dropped_counts = Counter[str]()
    try:
        with translate_read_errors(source):
            index = read_layout_split(source, config.split)
    except InputError as error:
        raise InputError(f"extra_layouts.path and extra_layouts.split: {error}") from error
    reader = RecordReader(index, index.categories, main_summary.image_size, mask_size=0)
    summary.generated_captions = ("train",) if reader.generates_captions else ()
    scenes = filter_extra_scenes(
        reader, Split(dataset_directory, "train"), Split(dataset_directory, "val"), dropped_counts
    )
    counts = summary.counts["train"] = write_split(
        output_directory / "train", scenes, main_summary.categories
    )
    if not counts["captions"] or not counts["objects"]:
        raise InputError(
            f"{source} adds no captioned scene with a box of the dataset's categories. "
            "Change extra_layouts.path, or set it to null."
        )
    for reason, count in (+dropped_counts).items():
        print(f"Note: left out {count} {reason}.")
    for problem_type, location in reader.problems:
        summary.problems.setdefault(problem_type, []).append(location)
    write_json(output_directory / "dataset.json", summary)

    captions = Split(output_directory, "train").captions
    selected_captions = [
        captions[index] for index in select_evenly_spaced(len(captions), config.captions)
    ]
    encode_captions(
        output_directory / "text",
        selected_captions,
        TextConfig(model=context.get_param("text.model", str), keep_words=False),
    )

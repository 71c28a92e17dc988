"""Corrections as training data: their weight, their words, and what must not reach training."""

import json
from collections import Counter

import numpy as np
import pytest
from annotation.client import CAT, CATEGORIES, DOG, IMAGE_SIZE, edit_json
from msgspec.structs import replace
from toys import load_preset

from scenewright.annotation.training_data import collect_corrected_layouts
from scenewright.data.corrected_layouts import CorrectedLayout
from scenewright.data.correction_split import prepare_correction_split
from scenewright.data.prepare import write_split
from scenewright.data.scene import Instance, Scene
from scenewright.data.summary import DatasetSummary
from scenewright.flows.dag import Stage
from scenewright.flows.versions import CORRECTIONS_FILE, compute_fingerprints
from scenewright.models.box_generator.parser.corrected_terms import add_corrected_terms
from scenewright.models.box_generator.parser.lexicon import Lexicon
from scenewright.models.box_generator.parser.schema import format_unknown_category
from scenewright.models.mask_generator.train import ConcatMaskDataset, MaskDataset
from scenewright.storage.records import write_json
from scenewright.structures.layout import Layout


def make_layout(sample_id, caption, *instances, unknown=()):
    unmet = tuple(map(format_unknown_category, unknown))
    return Layout(sample_id, caption, IMAGE_SIZE, IMAGE_SIZE, instances, unmet)


def test_validation_samples_are_left_out_and_the_rest_is_weighted(tmp_path):
    instances = [Instance("dog", (0, 0, 1, 1), False, None)]
    for split in ("train", "val"):
        scene = Scene(f"{split}/1", [f"A {split} caption."], instances=instances)
        write_split(tmp_path / split, [scene], CATEGORIES)
    write_json(tmp_path / "dataset.json", DatasetSummary(CATEGORIES, IMAGE_SIZE, 16, {}, {}))
    layouts = [
        make_layout("kept", "a dog and a cat", DOG, replace(CAT, mask_rle=None)),
        make_layout("same-caption", "a VAL caption", DOG),
        make_layout("val/1", "reworded", DOG),
        make_layout("val/1//2", "repeated", DOG),
        make_layout("stale", "a yak", replace(DOG, label="yak")),
        make_layout("emptied", "nothing"),
    ]
    drop_counts = Counter()
    prepared = prepare_correction_split(
        [*map(CorrectedLayout, layouts)], 2.5, tmp_path, tmp_path / "corrections", drop_counts
    )
    assert prepared.split.ids == [item.layout.id for item in prepared.corrections]
    assert prepared.split.ids == ["kept", "emptied"]
    assert sorted((+drop_counts).values()) == [1, 3]
    assert prepared.repeat_indices(np.arange(2)).tolist() == [0, 0, 0, 1, 1]
    (ring,) = prepared.split.masks
    assert (ring[8, 8], ring[8, 3], ring[0, 0]) == (0, 255, 0)
    dataset = ConcatMaskDataset(MaskDataset(prepared.split, 4), MaskDataset(prepared.split, 4))
    assert len(dataset) == 2
    for indices in ([0], [1], [1, 0]):
        assert dataset[np.array(indices)].masks.shape == (len(indices), 16, 16)


def test_an_import_changes_the_input_of_training_only_with_a_weight(client):
    def compute_input(weight):
        (client.root / "params.yaml").write_text(f"corrections: {{weight: {weight}}}")
        stage = Stage("t", ("scenewright stage t",), ".", (CORRECTIONS_FILE,), (), (), (), None)
        return compute_fingerprints(client.root, [stage])[CORRECTIONS_FILE]

    (client.root / "dvc.yaml").write_text("stages: {}")
    empty_input = compute_input(0)
    client.import_files(client.export_samples("coco"), "--accept-unchanged")
    assert compute_input(0) == empty_input
    weighted_input = compute_input(1)
    assert json.loads(weighted_input).keys() == {"pets", "Lone #2", "pair"}
    (client.root / "data/prompts/more.txt").write_text("an uncorrected prompt")
    assert compute_input(1) == weighted_input
    client.run_command("withdraw", "pets")
    assert json.loads(compute_input(1)).keys() == {"Lone #2", "pair"}


def test_typed_and_unmatched_words_become_terms(client):
    layouts = [
        make_layout("typed", "two spotted beagles", replace(CAT, words="")),
        make_layout("added", "a tabby with a violin", unknown=["a tabby", "a violin"]),
        make_layout("relabeled", "a plushie", replace(DOG, words="a plushie")),
        make_layout("remark", "a dog in a costume", replace(DOG, words="a dog")),
        make_layout("parsed", "a dog's portrait", replace(DOG, words="a dog's portrait")),
    ]
    edits = {
        "typed": {"label": "dog", "description": "two spotted beagles"},
        "added": {"label": "cat"},
        "relabeled": {"label": "teddy bear"},
        "remark": {"label": "tree", "description": "looks better"},
    }

    def edit_document(document):
        sample_id, shapes = document["sample_id"], document["shapes"]
        if sample_id == "relabeled":
            shapes[-1] |= edits[sample_id]
        elif sample_id in edits:
            shapes.append(
                {"shape_type": "rectangle", "points": [[0, 0], [9, 9]], **edits[sample_id]}
            )

    export_directory = client.write_run_outputs(layouts).export_samples("labelme")
    for path in export_directory.glob("images/*.json"):
        edit_json(path, edit_document)
    client.import_files(export_directory, "--accept-unchanged")
    terms = {name: name for name in CATEGORIES}
    lexicon = Lexicon(load_preset("tiny").text.model, terms, (), (), (), (), (), {})
    corrections = collect_corrected_layouts(client.root).values()
    extended = add_corrected_terms(lexicon, corrections, CATEGORIES)
    assert extended.terms == terms | {"beagle": "dog", "tabby": "cat", "plushie": "teddy bear"}


@pytest.mark.parametrize(
    ("named_objects", "expected"),
    [
        ([("a toy dog", "cat")], {"toy dog": "cat"}),
        ([("a dog", "cat")], {}),
        ([("a pet", "cat"), ("the pet", "dog")], {}),
        ([("a pair of puppies in a box", "dog"), ("another one", "cat")], {"puppy": "dog"}),
    ],
)
def test_a_category_name_and_a_tie_are_never_relearned(named_objects, expected):
    terms = {"dog": "dog", "cat": "cat"}
    lexicon = Lexicon("", terms, (), (), (), (), (), {})
    correction = CorrectedLayout(make_layout("a", ""), tuple(named_objects))
    assert add_corrected_terms(lexicon, [correction], terms).terms == terms | expected

from collections import Counter
from itertools import product

import numpy as np
import pytest
from toys import replace_fields

from scenewright.models.box_generator.box_pairs import BOX_PAIRS_FILE_NAME, collect_box_pairs
from scenewright.models.box_generator.evaluate import compute_duplicate_fraction
from scenewright.models.box_generator.parser.lexicon import LEXICON_FILE_NAME
from scenewright.models.box_generator.parser.schema import (
    Comparison,
    CountRange,
    CountRule,
    ObjectRequest,
    ParsedPrompt,
)
from scenewright.models.box_generator.planning import plan_layout
from scenewright.models.box_generator.probes import (
    RELATION_PHRASES,
    SpatialProbe,
    count_labels,
    has_expected_relation,
)
from scenewright.models.box_generator.sample import BoxSampler
from scenewright.storage.layouts import read_layouts, write_layouts
from scenewright.storage.models import save_model
from scenewright.storage.records import write_json
from scenewright.structures.layout import Layout


@pytest.fixture
def sample_layouts(sampler, params):
    def sample_captions(*captions, repeats=1, seed=0, sampler=sampler, **overrides):
        prompts = [
            Layout(f"{text}{index}", text, 64, 64) for text in captions for index in range(repeats)
        ]
        return list(sampler(prompts, replace_fields(params.sampling, **overrides), seed))

    return sample_captions


def test_counts_above_the_training_range_are_satisfied_without_duplicates(sample_layouts):
    layouts = sample_layouts("five red apples and a pair of blue birds at night", repeats=10)
    assert all(
        count_labels(layout) == {"apple": 5, "bird": 2} and not layout.unmet for layout in layouts
    )
    assert compute_duplicate_fraction(layouts).value == 0
    boxes = np.array([obj.xywh for layout in layouts for obj in layout.things])
    assert boxes.min() >= 0
    assert (boxes[:, :2] + boxes[:, 2:]).max() <= 1 + 1e-6


@pytest.mark.parametrize(("relation", "phrase"), [*RELATION_PHRASES.items(), ("next to", "beside")])
def test_relations_are_satisfied(sample_layouts, relation, phrase):
    probe = SpatialProbe(f"a cat {phrase} a house", "cat", relation, "house")
    assert all(
        has_expected_relation(probe, layout) for layout in sample_layouts(probe.prompt, repeats=20)
    )


def test_chained_relations_hold_within_one_category(sample_layouts):
    for layout in sample_layouts(
        "a red car left of a blue car that is left of a green car", repeats=10
    ):
        left_to_right = sorted(layout.things, key=lambda obj: obj.xywh[0] + obj.xywh[2] / 2)
        assert [obj.words for obj in left_to_right] == ["a red car", "a blue car", "a green car"]


def test_comparison_overrides_vague_count(sample_layouts):
    for layout in sample_layouts(
        "two cars and several boats, with more cars than boats", repeats=5
    ):
        assert (count_labels(layout), layout.unmet) == ({"car": 2, "boat": 1}, ())


def test_demo_captions_give_ground_truth_counts_and_no_unmet_requests(sample_layouts, demo_split):
    for scene_index, layout in enumerate(sample_layouts(*demo_split.captions[:300:3])):
        labels = demo_split.labels[demo_split.object_scene_indices == scene_index]
        expected = [demo_split.summary.categories[label] for label in labels]
        assert (count_labels(layout), layout.unmet) == (Counter(expected), ()), layout.caption


@pytest.mark.parametrize(
    ("caption", "message", "object_count"),
    [
        ("a cat and a guitar", 'no category for "a guitar"', 1),
        ("forty stars", "at most 8", 8),
        ("six stars and six hearts", "at most 8", 8),
        ("a cat left of a dog, and the dog left of the cat", "doesn't show", 2),
        ("three cats, two dogs, and more dogs than cats", "can't hold", 5),
        ("more cats than dogs, and more dogs than cats", "can't hold", None),
        ("一只狗在猫的左边", "only English", 0),
        ("no cats", "asks for nothing", 0),
    ],
)
def test_unsatisfiable_requests_are_reported(sample_layouts, caption, message, object_count):
    (layout,) = sample_layouts(caption)
    assert message in layout.unmet[0]
    assert object_count in {len(layout.things), None}


@pytest.mark.parametrize("guided", [True, False])
def test_layout_depends_on_seed_and_not_on_batch(sample_layouts, guided):
    caption = "two stars above a boat at sunset"
    (unbatched,) = sample_layouts(caption, guided=guided)
    batched = sample_layouts(
        "a dog under a tree", caption, "seven apples in the snow", guided=guided
    )[1]
    assert count_labels(unbatched) == count_labels(batched)
    boxes = [[obj.xywh for obj in layout.things] for layout in (unbatched, batched)]
    np.testing.assert_allclose(*boxes, atol=1e-4)
    assert (
        sample_layouts(caption, guided=guided)
        == [unbatched]
        != sample_layouts(caption, guided=guided, seed=1)
    )


def test_model_directory_is_self_contained(sample_layouts, sampler, demo_split, tmp_path):
    save_model(tmp_path, sampler.model, sampler.model.model_config)
    write_json(tmp_path / LEXICON_FILE_NAME, sampler.tagger.lexicon)
    collect_box_pairs([demo_split], sampler.tagger.lexicon).save(tmp_path)
    loaded = sample_layouts("a puppy beside a lorry", sampler=BoxSampler.load(tmp_path))
    assert loaded == sample_layouts("a puppy beside a lorry")
    assert count_labels(loaded[0]) == {"dog": 1, "truck": 1}

    (tmp_path / BOX_PAIRS_FILE_NAME).unlink()  # As in release 0.1.0.
    (layout,) = sample_layouts("a big dog on a small truck", sampler=BoxSampler.load(tmp_path))
    assert ([obj.label for obj in layout.things], layout.unmet) == (["truck", "dog"], ())


def test_size_chain_holds_on_the_boxes(sample_layouts):
    caption = "a star bigger than a house and smaller than a cat, which is smaller than an apple"
    for layout in sample_layouts(caption, repeats=10):
        by_area = sorted(layout.things, key=lambda obj: obj.xywh[2] * obj.xywh[3])
        assert [obj.label for obj in by_area] == ["house", "star", "cat", "apple"]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("on", ["car", "cat"]),
        ("in", ["car", "cat"]),
        ("holding", ["cat", "car"]),
        ("behind", ["cat", "car"]),
    ],
)
def test_relations_set_the_depth_order(sample_layouts, phrase, expected):
    for layout in sample_layouts(f"a cat {phrase} a car", repeats=10):
        assert [obj.label for obj in layout.things] == expected


def test_negated_relation_never_holds(sample_layouts):
    probe = SpatialProbe("a dog, never under a tree", "dog", "bottom", "tree")
    for layout in sample_layouts(probe.prompt, repeats=20):
        assert count_labels(layout) == {"dog": 1, "tree": 1}
        assert not has_expected_relation(probe, layout)


def test_open_vocabulary_boxes_keep_their_names_and_proxies_when_stored(sample_layouts, tmp_path):
    layouts = sample_layouts("two foxes left of a house in a meadow", open_vocabulary=True)
    assert (count_labels(layouts[0]), layouts[0].unmet) == ({"fox": 2, "house": 1}, ())
    for obj in layouts[0].things:
        assert obj.category in ({"dog", "cat"} if obj.label == "fox" else {"house"})
    write_layouts(tmp_path / "boxes.parquet", layouts)
    assert read_layouts(tmp_path / "boxes.parquet") == layouts


def test_comparisons_in_a_cycle_give_counts_and_a_message(params):
    requests = tuple(ObjectRequest(name, CountRange(2, 99, strict=False), name) for name in "abc")
    rules = [
        CountRule(sign, factor, offset)
        for sign, factor, offset in product((-1, 0, 1), (1, 2), (0, 1))
    ]
    count_probs, rng = np.full((3, 21), 1 / 21), np.random.default_rng(0)
    for first_rule, second_rule in product(rules, repeat=2):
        comparisons = Comparison(first_rule, 0, 1, ""), Comparison(second_rule, 1, 0, "")
        prompt = ParsedPrompt(requests, (), comparisons, frozenset(), (), False)
        plan = plan_layout(prompt, count_probs, "abc", params.sampling, rng)
        first, second, _ = (group.size for group in plan.groups)
        assert plan.unmet or (first_rule.holds(first, second) and second_rule.holds(second, first))


def test_equipment_yields_to_requested_objects_at_the_limit(params):
    count_probs, rng = np.full((2, 9), 1 / 9), np.random.default_rng(0)
    for count, expected in (3, [3, 3]), (6, [6, 2]):
        skaters = ObjectRequest("person", CountRange.from_count(count), "", equipment="board")
        prompt = ParsedPrompt((skaters,), (), (), frozenset(), (), False)
        plan = plan_layout(prompt, count_probs, ("person", "board"), params.sampling, rng)
        assert [group.size for group in plan.groups] == expected


def test_only_likely_and_not_excluded_categories_are_implied(params):
    presence_probs = np.array([1, 0.9, 0.8, 0.3])
    categories, count_probs = ("person", "board", "wave", "gull"), np.zeros((4, 9))
    count_probs[:, 0], count_probs[:, 1] = 1 - presence_probs, presence_probs
    man = ObjectRequest("person", CountRange.from_count(1), "a man")

    def plan_objects(allows_implied_objects):
        prompt = ParsedPrompt((man,), (), (), frozenset({"wave"}), (), allows_implied_objects)
        groups = plan_layout(
            prompt, count_probs, categories, params.sampling, np.random.default_rng(0)
        ).groups
        return [(categories[group.label], group.text) for group in groups]

    assert plan_objects(allows_implied_objects=True) == [("person", "a man"), ("board", "")]
    assert plan_objects(allows_implied_objects=False) == [("person", "a man")]


def test_saved_weights_have_the_permissions_of_other_files(sampler, tmp_path):
    save_model(tmp_path, sampler.model, sampler.model.model_config)
    (tmp_path / "other").touch()
    assert (tmp_path / "weights.safetensors").stat().st_mode == (tmp_path / "other").stat().st_mode

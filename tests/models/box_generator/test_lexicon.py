import pytest

from scenewright.data.scene import Instance, Scene
from scenewright.models.box_generator.parser.lexicon_learning import learn_lexicon

# Each scene's labels and captions. None of these categories is in COCO.
CORPUS = (
    (["violin"], ["a violin in a hall", "a fiddle in a hall", "a violin with a bow"]),
    (["tractor"], ["a tractor with a driver", "a tractor in a field", "a tractor wheel"]),
    (["lion"], ["a lion in a field", "two lions", "a lion with a mane"]),
    (["seal"], ["a seal on the shore", "a sea lion on the shore", "a seal"]),
    ([], ["a tractor factory", "a hall", "a field"]),
)
UNIT_BOX = (0, 0, 1, 1)


def make_scenes(entries):
    return [
        Scene(
            str(index), captions, None, [Instance(label, UNIT_BOX, False, None) for label in labels]
        )
        for index, (labels, captions) in enumerate(entries)
    ]


@pytest.fixture(scope="module")
def lexicon(make_split, params):
    split = make_split(make_scenes(CORPUS * 25), ["violin", "tractor", "lion", "seal"])
    return learn_lexicon([split], params.text.model)


def test_substitutes_are_synonyms_and_co_occurring_words_are_not(lexicon):
    assert lexicon.terms["fiddle"] == "violin"
    assert lexicon.terms.keys().isdisjoint({"bow", "driver", "mane", "hall", "shore"})


def test_compound_keeps_category_only_if_its_scenes_contain_it(lexicon):
    assert lexicon.terms["sea lion"] != "lion"
    assert "tractor wheel" in lexicon.compounds
    assert "tractor factory" not in lexicon.compounds


def test_boxes_decide_the_label_of_two_adjacent_category_names(make_split, params):
    entries = [(["oven"], "an oven")] * 60 + [(["microwave"], "a microwave oven")] * 7
    entries += [(["microwave", "oven"], "a microwave oven")] * 3
    scenes = make_scenes((labels, [caption]) for labels, caption in entries)
    learned = learn_lexicon([make_split(scenes, ["oven", "microwave"])], params.text.model)
    assert learned.terms["microwave oven"] == "microwave"


def test_equipment_is_the_category_that_an_agent_noun_is_named_after(make_split, params):
    entries = [(["person"], ["a person", "a man"]), (["person", "kite"], ["a person", "a tourist"])]
    entries += [(["person", "surfboard"], ["a person", "a surfer"])]
    split = make_split(make_scenes(entries * 25), ["person", "surfboard", "kite"])
    assert learn_lexicon([split], params.text.model).equipment == {"surfer": "surfboard"}


def test_categories_may_share_a_term(make_split, params):
    entries = [(["Violin"], ["a violin", "a fiddle"]), (["violins"], ["two violins"])]
    split = make_split(make_scenes(entries * 25), ["Violin", "violins"])
    assert learn_lexicon([split], params.text.model).terms["violin"] in {"Violin", "violins"}


def test_setting_words_are_learned(lexicon):
    assert set(lexicon.setting_words) == {"hall", "field", "shore"}

"""One sentence per construction, parsed with a fixed lexicon."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright.models.box_generator.parser.lexicon import Lexicon
from scenewright.models.box_generator.parser.parse import parse_prompts
from scenewright.models.box_generator.parser.tagging import LexiconTagger
from scenewright.text import words as english

NAMES = "dog,cat,bird,bus,bed,person,horse,orange,train,pizza,skis,hot dog,bear,teddy bear,knife"
NAMES += ",giraffe,clock,skateboard,sports ball"
TERMS = {name: name for name in NAMES.split(",")} | {"man": "person", "woman": "person"}
TERMS |= {"skater": "person", "baby": "person", "ball": "sports ball"}


@pytest.fixture(scope="module")
def parse(params):
    lexicon = Lexicon(
        text_model=params.text.model,
        terms=TERMS | {"flower bed": ""},
        ambiguous_terms=(),
        transparent_heads=("slice",),
        compounds=(),
        setting_words=("park",),
        false_plurals=(),
        word_counts=dict.fromkeys(
            [*" ".join(TERMS).split(), "slice", "pair", "lot", "number"], 100
        ),
        equipment={"skater": "skateboard"},
    )
    tagger = LexiconTagger(lexicon)
    return lambda sentence, **options: next(parse_prompts([sentence], tagger, **options))


def split_table(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.strip().splitlines()]


def format_request(request):
    low, high, strict = request.count_range
    count = "some" if not strict else low if low == high else f"{low}-{high if high < 99 else ''}"
    return f"{count} {request.label}"


def format_relation(relation, requests):
    subject, *objects = (requests[index].label for index in (relation.subject, *relation.objects))
    return " ".join([subject, "not " * relation.negated + relation.type, *objects])


COUNTS = """
There are two dogs in the photo.                  | 2 dog
3 CATS, 2 buses & 1 bird                          | 3 cat, 2 bus, 1 bird
three knives and two knifes                       | 3 knife, 2 knife
a pair of dogs and a pair of skis                 | 2 dog, 1 skis
half a dozen oranges and twenty-one birds         | 6 orange, 21 bird
a couple of buses                                 | 2 bus
a couple on a bed                                 | 2 person, 1 bed
several birds and lots of people                  | some bird, some person
at least three cats and no more than two dogs     | 3- cat, 1-2 dog
two or three horses                               | 2-3 horse
a group of five people                            | 5 person
two slices of pizza and three pizza slices        | 2 pizza, 3 pizza
two black and white cats                          | 2 cat
two snow covered buses                            | 2 bus
a two story bus                                   | 1 bus
two men and a woman                               | 2 person, 1 person
two people, a man and a woman                     | 1 person, 1 person
Two dogs play while one dog sleeps.               | 2 dog
a dog sits and the dog barks                      | 1 dog
a black cat and two white ones                    | 1 cat, 2 cat
three men, each holding a pizza                   | 3 person, 3 pizza
cats and dogs, two of each                        | 2 cat, 2 dog
a hot dog and a teddy bear                        | 1 hot dog, 1 teddy bear
an orange and white cat and an orange             | 1 cat, 1 orange
a cat that is orange                              | 1 cat
a dog at a train station                          | 1 dog
a dog bed in a flower bed                         | 1 bed
a woman trains a dog                              | 1 person, 1 dog
a man skis down a hill                            | 1 person
a dog but no cats or birds                        | 1 dog
a bed without a cat                               | 1 bed
a horse-drawn bus and a stallion                  | 1 bus, 1 horse
a dog beside sports ball                          | 1 dog, 1 sports ball
three men, each with a dog and two birds          | 3 person, 3 dog, 6 bird
two beds with a cat on each                       | 2 bed, 2 cat
a man and a woman, each on a horse                | 1 person, 1 person, 2 horse
one pizza for each of the three women             | 3 pizza, 3 person
two dogs pass each other near a bus               | 2 dog, 1 bus
two rows of three oranges                         | 6 orange
two cats on a bed and three more                  | 2 cat, 1 bed, 3 cat
a dog sleeps while two others play                | 1 dog, 2 dog
two horses: one drinks while another watches      | 2 horse
four birds, two of them on a bed                  | 2 bird, 2 bird, 1 bed
a clock, its hands at three o'clock               | 1 clock
a cat on a bed; the animal is asleep              | 1 cat, 1 bed
three animals: a cat, a dog and a horse           | 1 cat, 1 dog, 1 horse
a dog instead of a cat                            | 1 dog
a bed, but the cat is missing                     | 1 bed
replace the bus with a train                      | 1 train
cats x5, 2x dog, birds: 3, horses (4)             | 5 cat, 2 dog, 3 bird, 4 horse
a father with his three sons                      | 1 person, 3 person
a giraffe and its baby                            | 1 giraffe, 1 giraffe
a dog and a baby                                  | 1 dog, 1 person
a beagle, a pit bull and two ducklings            | 1 dog, 1 dog, 2 bird
three labradors and a bear sow                    | 3 dog, 1 bear
a dog with a litter of six                        | 1 dog, 6 dog
a filly trots past an elderly couple              | 1 horse, 2 person
three plates, each with an orange                 | 3 orange
two buses, a clock fixed to the roof of each      | 2 bus, 2 clock
a woman with a dog, and a man with another        | 1 person, 1 dog, 1 person, 1 dog
a horse drinks as another keeps watch             | 1 horse, 1 horse
three birds that are all on a bed                 | 3 bird, 1 bed
the park is deserted except for two dogs          | 2 dog
a sports ball, and a dog left of the ball         | 1 sports ball, 1 dog
two cats sleep; a third watches from a bed        | 2 cat, 1 cat, 1 bed
a mare and her foal graze with twin ponies        | 1 horse, 1 horse, 2 horse
Grandma and grandpa with their four grandchildren | 1 person, 1 person, 4 person
anything but a cat: draw a dog                    | 1 dog
a dog and no sign of a cat                        | 1 dog
a man who isn't holding a pizza                   | 1 person
A bed. Negative prompt: cat, dog                  | 1 bed
two men with their dogs, one each                 | 2 person, 2 dog
two beds, with a cat lying on each one            | 2 bed, 2 cat
two men, each with a cat in one hand and a bird   | 2 person, 2 cat, 2 bird
a cat bigger than a dog, a dog bigger than a bus  | 1 cat, 1 dog, 1 bus
two men, each with a dog, and one cat             | 2 person, 2 dog, 1 cat
all three men are holding a pizza                 | 3 person, 3 pizza
not only a cat but also a bird                    | 1 cat, 1 bird
a giraffe family: two adults and one baby         | 2 giraffe, 1 giraffe
a bird perched on each of four beds               | 4 bird, 4 bed
no animals other than a giraffe                   | 1 giraffe
two foals follow their mother, a brown horse      | 2 horse, 1 horse
"""
RELATIONS = """
a dog to the left of a cat                        | dog left cat
The bus is on the right-hand side of the horse.   | bus right horse
a cat to the dog's left                           | cat left dog
Above the bed, a bird.                            | bird above bed
A bed. A dog lies under it.                       | dog under bed
a bed with a cat on top of it                     | cat on bed
a horse with a bird on its back                   | bird on horse
a bus, and to its right a dog                     | dog right bus
a cat sitting on a bed right next to a dog        | cat on bed, cat beside dog
a cat on a rug next to a dog                      | cat beside dog
a cat and a dog on a bed                          | cat on bed, dog on bed
a cat on a bed and a dog under a bus              | cat on bed, dog under bus
a cat on the floor and a dog                      |
a cat above a dog and to the left of a bird       | cat above dog, cat left bird
a cat left of a dog that is left of a bird        | cat left dog, dog left bird
a dog between a cat and a horse                   | dog between cat horse
a cat and a dog next to each other                | cat beside dog
a woman riding a horse                            | person on horse
a horse ridden by a woman                         | person on horse
a man holding a pizza in his left hand            | person holding pizza
a dog on the left and a bird in the top right     | dog left, bird right, bird above
a dog that is not on the bed                      | dog not on bed
a dog, never under a bus                          | dog not under bus
a cat smaller than a dog and taller than a bus    | dog larger cat, cat taller bus
a big cat and a small dog                         | cat larger dog
a huge cat                                        | cat large
a cat not as big as a bird                        | bird larger cat
a cat, a dog and a bus; the dog is the largest    | dog larger cat, dog larger bus
a bus, a dog and a cat, from smallest to largest  | dog larger bus, cat larger dog
a cat and a dog among five birds                  | cat between bird, dog between bird
a bus in the middle of a cat and a dog            | bus between cat dog
a cat in the middle of a bed                      | cat inside bed
two horses with a man between them                | person between horse
from right to left: a cat, a dog and a bus        | cat right dog, dog right bus
cat left, dog right                               | cat left, dog right, cat left dog
a cat on the left side of the room                | cat left
a cat and a dog, both under a bus                 | cat under bus, dog under bus
a cat and a dog are both bigger than a bus        | cat larger bus, dog larger bus
A cat is near a dog; both are on a bed.           | cat near dog, cat on bed, dog on bed
Above a cat and a dog flies a bird.               | bird above cat, bird above dog
a bus, to the right of which is a dog             | dog right bus
Compared to the horse, the cat is huge.           | cat larger horse
a cat, a dog and a bus; the cat is between the other two | cat between dog bus
The thing on the bed is a cat.                    | cat on bed
Left of the bus, a cat; right of it, a dog.       | cat left bus, dog right bus
a bus near a cat, with the cat being the larger   | bus near cat, cat larger bus
A cat is left of a bus, and so is a dog.          | cat left bus, dog left bus
a cat (left of a bus)                             | cat left bus
a bus, and a dog to the right of that bus         | dog right bus
a bed, with a cat and a dog under the bed         | cat under bed, dog under bed
From the left: a cat, a dog, and last a bus       | cat left dog, dog left bus
cat left / dog right                              | cat left, dog right, cat left dog
a cat and a dog - the cat is the larger           | cat larger dog
a cat and a dog, all the same size                | cat larger dog
a bed on which a cat sits                         | cat on bed
Above the horse soars a bird.                     | bird above horse
A cat and a bus. It is a big cat and a small bus. | cat larger bus
the smallest of a cat, a dog and a bus is the bus | cat larger bus, dog larger bus
What sits between the cat and the dog is a bird.  | bird between cat dog
"""
COMPARISONS = """
more cats than dogs                                            | cat 1 1 0 dog
three cats and fewer dogs                                      | dog -1 1 0 cat
twice as many birds as cats                                    | bird 0 2 0 cat
two more buses than trains                                     | bus 0 1 2 train
an equal number of cats and dogs                               | cat 0 1 0 dog
two cats and some dogs, the number of cats exceeds that of dogs | cat 1 1 0 dog
two cats, outnumbered by birds                                 | cat -1 1 0 bird
"""


@pytest.mark.parametrize(("sentence", "expected"), split_table(COUNTS))
def test_objects_and_counts(parse, sentence, expected):
    assert ", ".join(map(format_request, parse(sentence).requests)) == expected


@pytest.mark.parametrize(("sentence", "expected"), split_table(RELATIONS))
def test_relations(parse, sentence, expected):
    prompt = parse(sentence)
    actual = [format_relation(relation, prompt.requests) for relation in prompt.relations]
    assert ", ".join(actual) == expected


@pytest.mark.parametrize(("sentence", "expected"), split_table(COMPARISONS))
def test_comparisons(parse, sentence, expected):
    prompt = parse(sentence)
    ((rule, first, second, _),) = prompt.comparisons
    assert len(prompt.requests) == 2
    actual = prompt.requests[first].label, *rule, prompt.requests[second].label
    assert " ".join(map(str, actual)) == expected


def test_a_rare_noun_does_not_take_the_category_of_its_prefix(parse):
    assert parse("a horseradish and a dogmobile").requests == ()


def test_unknown_objects_are_reported_and_settings_are_not(parse):
    warnings = parse("A Unicorn next to a dog in a park on a sunny day").warnings
    assert warnings == ('The model has no category for "A Unicorn".',)


@pytest.mark.parametrize(("sentence", "_"), split_table(RELATIONS))
def test_parsed_relations_are_not_reported(parse, sentence, _):
    assert not [warning for warning in parse(sentence).warnings if "no category" not in warning]


@pytest.mark.parametrize(
    ("sentence", "unparsed_text"),
    [
        ("a bus to the east of a cat", "the east"),
        ("a dog beyond a horse", "beyond"),
        ("a bed parallel to a bus", "parallel"),
        ("five birds in a circle", "a circle"),
        ("a dog unless there is a cat", "unless"),
        ("two dogs minus one", "minus"),
        ("a dog to the left of the park", "to the left of"),
        ("a bus obscures a train", "obscures"),
        ("a cat at the edge", "the edge"),
        ("an even number of birds", "even number"),
        ("a dog north of a cat", "north"),
        ("a score of birds", "a score"),
        ("a dog to the lfet of a cat", "lfet"),
        ("five birds, but two are missing", "missing"),
        ("two horses, three of which are white", "three"),
        ("three cats, and one dog fewer than that", "fewer than"),
        ("cat dog horse", "cat dog horse"),
        ("a dog > a cat", ">"),
        ("a dog and a cat 在左边", "在左边"),
    ],
)
def test_unconsumed_words_about_the_layout_are_reported(parse, sentence, unparsed_text):
    (warning,) = parse(sentence).warnings
    assert unparsed_text in warning.split('"')[1]


def test_open_vocabulary_names_objects_and_skips_settings(parse):
    prompt = parse("two wolves and their cubs left of a swan in a meadow", open_vocabulary=True)
    assert [request.label for request in prompt.requests][::2] == ["wolf", "swan"]
    assert (len(prompt.requests), prompt.warnings) == (3, ())
    assert prompt.requests[2].proxy_categories == ("bird",)
    (beagle,) = parse("a beagle", open_vocabulary=True).requests
    assert (beagle.label, beagle.proxy_categories) == ("dog", ())


@pytest.mark.parametrize("sentence", ["four skaters", "four men skating"])
def test_people_imply_their_equipment(parse, sentence):
    assert parse(sentence).requests[0].equipment == "skateboard"


def test_negation_contradicts_only_the_requests_that_it_covers(parse):
    warnings = parse("two dogs and no dogs").warnings
    assert warnings == ('"two dogs" is both asked for and ruled out.',)
    assert not parse("a man and no women").warnings
    assert not parse("a black dog and no white dogs").warnings


def test_implied_objects_require_more_than_objects_and_relations(parse):
    assert parse("a man surfing").allows_implied_objects
    assert not parse("a photo of two dogs to the left of a cat").allows_implied_objects
    assert not parse("a beagle on a bed").allows_implied_objects
    assert "train" in parse("a train station").excluded_categories


def test_random_word_sequences_parse_to_valid_indices(parse):
    vocabulary = [*sorted(english.FUNCTION_WORDS), *TERMS, *sorted(english.CARDINALS)]
    vocabulary += ["dogs", "more", "left", "top", "pair", "ones", "other", "number"] * 5
    vocabulary += ["²", "1,000", "2.5", "each", "x", "bigger", "than", "missing", "between"] * 5

    @given(st.lists(st.sampled_from(vocabulary), max_size=14))
    def check_indices(words):
        prompt = parse(" ".join(words))
        for relation in prompt.relations:
            assert max((relation.subject, *relation.objects)) < len(prompt.requests)

    check_indices()

"""Write sentences from the labels, counts and positions of boxes, for data without captions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from random import Random

from scenewright.core.seeds import derive_seed
from scenewright.data.scene import Instance
from scenewright.text.phrases import format_count, pluralize

MAX_NAMED_CATEGORIES = 4
MAX_STATED_COUNT = 12
# Training doesn't mirror an image whose caption says left or right, so most scenes say neither.
HORIZONTAL_PROBABILITY = 0.3
LARGE_AREA, SMALL_AREA = 0.35, 0.02
EMPTY_CAPTION = "an empty scene"
TEMPLATES = (
    *("{}", "{}", "{}", "a photo of {}", "a picture of {}", "an image with {}"),
    *("a scene with {}", "{} in the picture", "there {verb} {}", "there {verb} {} in the image"),
)
VERTICAL_POSITIONS = ("at the top", "in the middle", "at the bottom")
POSITIONS = (
    ("in the top left", "at the top", "in the top right"),
    ("on the left", "in the center", "on the right"),
    ("in the bottom left", "at the bottom", "in the bottom right"),
)
EXAMPLE_PROMPTS = (
    ("{}", 1),
    ("{}", 2),
    ("a photo of {}", 3),
    ("{} and {}", 1, 2),
    ("{} to the left of {}", 1, 1),
    ("{} above {}", 1, 1),
    ("{} with {}", 2, 1),
    ("{}", 4),
)


def generate_captions(
    scene_id: str, instances: Sequence[Instance], phrases: Mapping[str, str]
) -> list[str]:
    """Return up to four true sentences, seeded by `scene_id`. The first states the counts.

    `phrases` maps each label to its noun phrase.
    """
    if not instances:
        return [EMPTY_CAPTION]
    random = Random(derive_seed("captions", scene_id))
    instances = sorted(instances, key=lambda instance: -instance.xywh[2] * instance.xywh[3])
    counts = Counter(instance.label for instance in instances)
    crowd_labels = {instance.label for instance in instances if instance.is_crowd}
    labels = list(counts)[:MAX_NAMED_CATEGORIES]
    is_horizontal = random.random() < HORIZONTAL_PROBABILITY

    def describe_count(label: str) -> str:
        phrase, count = phrases[label], counts[label]
        if label in crowd_labels or count > MAX_STATED_COUNT:
            return f"{random.choice(('many', 'a group of'))} {pluralize(phrase)}"
        alternative = f"one {phrase}" if count == 1 else f"{count} {pluralize(phrase)}"
        return alternative if random.random() < 0.25 else format_count(phrase, count)

    def describe_counts(selected_labels: Sequence[str]) -> str:
        *others, last = map(describe_count, selected_labels)
        conjunction = random.choice(("and", "and", "with")) if len(others) == 1 else "and"
        text = f"{', '.join(others)} {conjunction} {last}" if others else last
        verb = "is" if counts[selected_labels[0]] == 1 else "are"
        return random.choice(TEMPLATES).format(text, verb=verb)

    captions = [describe_counts(labels), describe_counts(random.sample(labels, len(labels)))]
    # A position or a relation is unambiguous only for the one object of its category.
    unique = [i for i in instances if counts[i.label] == 1 and not i.is_crowd][
        :MAX_NAMED_CATEGORIES
    ]
    if unique:
        subject = random.choice(unique)
        others = [describe_count(label) for label in labels[:3] if label != subject.label]
        position = _describe_position(subject, phrases[subject.label], is_horizontal)
        captions.append(" and ".join([position, *others]))
    if len(unique) > 1:
        subject, reference = random.sample(unique, 2)
        relation = _describe_relation(subject, reference, is_horizontal, random)
        nouns = (format_count(phrases[instance.label], 1) for instance in (subject, reference))
        captions.append(f" {relation} ".join(nouns))
    else:
        captions.append(describe_counts([random.choice(labels)]))
    return list(dict.fromkeys(captions))


def generate_example_prompts(phrases: Sequence[str]) -> list[str]:
    """Return counting and spatial prompts that name the first of `phrases` in turn."""
    nouns = cycle(phrases)
    return [
        template.format(*(format_count(next(nouns), count) for count in counts))
        for template, *counts in EXAMPLE_PROMPTS
        if len(counts) <= len(phrases)
    ]


def _compute_center(instance: Instance) -> tuple[float, float]:
    x, y, w, h = instance.xywh
    return x + w / 2, y + h / 2


def _describe_position(instance: Instance, phrase: str, is_horizontal: bool) -> str:
    column, row = (min(int(3 * value), 2) for value in _compute_center(instance))
    area = instance.xywh[2] * instance.xywh[3]
    adjective = "large " if area > LARGE_AREA else "small " if area < SMALL_AREA else ""
    position = POSITIONS[row][column] if is_horizontal else VERTICAL_POSITIONS[row]
    return f"{format_count(adjective + phrase, 1)} {position}"


def _describe_relation(
    subject: Instance, reference: Instance, is_horizontal: bool, random: Random
) -> str:
    (x, y), (reference_x, reference_y) = _compute_center(subject), _compute_center(reference)
    if abs(y - reference_y) >= abs(x - reference_x):
        return random.choice(("below", "under") if y > reference_y else ("above", "over"))
    if is_horizontal:
        return f"to the {'right' if x > reference_x else 'left'} of"
    return random.choice(("next to", "beside"))

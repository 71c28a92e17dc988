"""A synthetic dataset of icons on a background, written in COCO's format and read by its reader.

The icons are Font Awesome Free 6, by Fonticons, Inc. (CC BY 4.0).
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import combinations
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from scenewright.data.datasets import coco
from scenewright.structures.rle import Mask, encode_mask

Rgb = tuple[int, int, int]


class Category(NamedTuple):
    """`code_point` is the category's glyph in the Font Awesome font."""

    code_point: int
    plural: str
    synonyms: tuple[str, ...] = ()


class Background(NamedTuple):
    sky: Rgb
    ground: Rgb
    phrases: tuple[str, ...]


CATEGORIES = {
    "car": Category(0xF5E4, "cars"),
    "truck": Category(0xF0D1, "trucks", ("lorry",)),
    "airplane": Category(0xF072, "airplanes", ("plane", "jet")),
    "boat": Category(0xE445, "boats", ("sailboat",)),
    "rocket": Category(0xF135, "rockets"),
    "house": Category(0xF015, "houses", ("cottage",)),
    "tree": Category(0xF1BB, "trees", ("pine",)),
    "cat": Category(0xF6BE, "cats", ("kitten",)),
    "dog": Category(0xF6D3, "dogs", ("puppy",)),
    "horse": Category(0xF6F0, "horses", ("pony",)),
    "fish": Category(0xF578, "fish"),
    "bird": Category(0xF4BA, "birds", ("dove",)),
    "apple": Category(0xF5D1, "apples"),
    "umbrella": Category(0xF0E9, "umbrellas"),
    "star": Category(0xF005, "stars"),
    "heart": Category(0xF004, "hearts"),
}
COLORS: dict[str, Rgb] = {
    "red": (220, 40, 40),
    "orange": (245, 130, 20),
    "yellow": (250, 215, 20),
    "green": (20, 140, 50),
    "blue": (35, 90, 230),
    "purple": (150, 60, 200),
}
BACKGROUNDS = {
    "meadow": Background((190, 225, 250), (165, 215, 130), ("in a meadow", "on the grass")),
    "beach": Background((150, 225, 230), (240, 225, 175), ("on the beach", "at the seaside")),
    "snow": Background((200, 205, 215), (250, 250, 255), ("in the snow", "on a snowy day")),
    "night": Background((12, 14, 40), (40, 44, 62), ("at night", "in the dark")),
    "sunset": Background((255, 195, 190), (110, 80, 75), ("at sunset", "at dusk")),
}
# The object count of each category in a scene. Repeated entries are more probable.
OBJECT_COUNTS = ((1,), (2,), (3,), (1, 1), (1, 1), (1, 1), (1, 1), (2, 1), (2, 1))
SIZE_RANGES = {1: (0.45, 0.75), 2: (0.36, 0.48), 3: (0.32, 0.42)}  # By total object count.

COUNT_PHRASES = {2: ("two", "two", "a pair of"), 3: ("three",)}
RELATION_PHRASES = {
    "left": ("to the left of", "left of", "next to"),
    "right": ("to the right of", "right of", "beside"),
    "above": ("above", "over"),
    "below": ("below", "under"),
}
CAPTION_TEMPLATES = (
    "{objects} {background}",
    "{objects} {background}",
    "{background}, {objects}",
    "a picture of {objects} {background}",
    "we see {objects} {background}",
)
SYNONYM_PROBABILITY = 0.2
RELATION_PROBABILITY = 0.7
# Users' prompts may omit colors and backgrounds, so some training captions do too.
COLOR_PROBABILITY = 0.93
BACKGROUND_PROBABILITY = 0.93
CAPTIONS_PER_SCENE = 3

IMAGE_SIZE = 128
HORIZON_FRACTION = 0.6
GLYPH_SIZE = 256


@dataclass(frozen=True)
class Icon:
    """An object in a square. Its top left corner (`x`, `y`) and its `size` are normalized."""

    category: str
    color: str
    x: float
    y: float
    size: float

    def overlaps(self, other: "Icon") -> bool:
        return all(
            start < other_start + other.size and other_start < start + self.size
            for start, other_start in ((self.x, other.x), (self.y, other.y))
        )


@dataclass(frozen=True)
class ScenePlan:
    """The content of a scene. The icons of a group share a category and a color."""

    background: str
    groups: tuple[tuple[Icon, ...], ...]

    @property
    def icons(self) -> list[Icon]:
        return [icon for group in self.groups for icon in group]


read_index = coco.read_index


def write_dataset(root: Path, split_sizes: Mapping[str, int]) -> None:
    for split, scene_count in split_sizes.items():
        write_coco_split(root, split, scene_count)


def write_coco_split(root: Path, split: str, scene_count: int) -> None:
    """Write `scene_count` scenes. They are seeded by `split`: like real data, not by the run."""
    (root / split).mkdir(parents=True)
    (root / "annotations").mkdir(exist_ok=True)
    category_ids = {name: category_id for category_id, name in enumerate(CATEGORIES, 1)}
    images: list[dict[str, Any]] = []
    captions: list[dict[str, Any]] = []
    instances: list[dict[str, Any]] = []
    for index in range(scene_count):
        random = Random(f"{split} {index}")
        plan = sample_scene(random)
        image, masks = render_scene(plan)
        name = f"{index:06}.jpg"
        image.save(root / split / name, quality=95, subsampling=0)
        images.append({"id": index, "file_name": name, "width": IMAGE_SIZE, "height": IMAGE_SIZE})
        for _ in range(CAPTIONS_PER_SCENE):
            captions.append({"image_id": index, "caption": sample_caption(plan, random)})
        for icon, mask in zip(plan.icons, masks, strict=True):
            columns, rows = (np.flatnonzero(mask.any(axis)).tolist() for axis in (0, 1))
            left, top = columns[0], rows[0]
            instances.append(
                {
                    "image_id": index,
                    "category_id": category_ids[icon.category],
                    "bbox": [left, top, columns[-1] + 1 - left, rows[-1] + 1 - top],
                    "segmentation": {"size": mask.shape, "counts": encode_mask(mask)},
                }
            )
    categories = [{"id": category_id, "name": name} for name, category_id in category_ids.items()]
    for name, annotations in (("instances", instances), ("captions", captions)):
        document = {"images": images, "categories": categories, "annotations": annotations}
        (root / "annotations" / f"{name}_{split}.json").write_text(json.dumps(document))


def sample_scene(random: Random) -> ScenePlan:
    """Sample categories, colors and a background, then resample positions until none overlap."""
    counts = random.choice(OBJECT_COUNTS)
    categories = random.sample(list(CATEGORIES), len(counts))
    colors = random.choices(list(COLORS), k=len(counts))
    background = random.choice(list(BACKGROUNDS))

    def sample_icon(category: str, color: str) -> Icon:
        size = random.uniform(*SIZE_RANGES[sum(counts)])
        x, y = (random.uniform(0.01, 0.99 - size) for _ in "xy")
        return Icon(category, color, x, y, size)

    while True:
        groups = tuple(
            tuple(sample_icon(category, color) for _ in range(count))
            for category, color, count in zip(categories, colors, counts, strict=True)
        )
        plan = ScenePlan(background, groups)
        if not any(second.overlaps(first) for first, second in combinations(plan.icons, 2)):
            return plan


def sample_caption(plan: ScenePlan, random: Random) -> str:
    """Describe the counts, colors, spatial relation and background of `plan`."""
    groups = random.sample(plan.groups, len(plan.groups))
    connective = random.choice(("and", "and", "with"))
    if len(plan.icons) == len(groups) == 2 and random.random() < RELATION_PROBABILITY:
        connective = random.choice(RELATION_PHRASES[_compute_relation(groups[0][0], groups[1][0])])
    objects = f" {connective} ".join(_sample_noun_phrase(group, random) for group in groups)
    if random.random() > BACKGROUND_PROBABILITY:
        return objects
    background = random.choice(BACKGROUNDS[plan.background].phrases)
    return random.choice(CAPTION_TEMPLATES).format(objects=objects, background=background)


def _sample_noun_phrase(group: tuple[Icon, ...], random: Random) -> str:
    icon, category = group[0], CATEGORIES[group[0].category]
    color = f"{icon.color} " if random.random() < COLOR_PROBABILITY else ""
    if len(group) > 1:
        return f"{random.choice(COUNT_PHRASES[len(group)])} {color}{category.plural}"
    use_synonym = category.synonyms and random.random() < SYNONYM_PROBABILITY
    phrase = color + (random.choice(category.synonyms) if use_synonym else icon.category)
    article = "an" if phrase[0] in "aeiou" else "a"
    return f"{random.choice((article, article, article, 'one'))} {phrase}"


def _compute_relation(subject: Icon, reference: Icon) -> str:
    """Return the dominant direction from the center of `reference` to the center of `subject`."""
    center_offset = (subject.size - reference.size) / 2
    dx, dy = subject.x - reference.x + center_offset, subject.y - reference.y + center_offset
    if abs(dx) > abs(dy):
        return "right" if dx > 0 else "left"
    return "below" if dy > 0 else "above"


def render_scene(plan: ScenePlan) -> tuple[Image.Image, list[Mask]]:
    """Return the image, and a mask for each of `plan.icons`."""
    background = BACKGROUNDS[plan.background]
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), background.sky)
    horizon_y = round(HORIZON_FRACTION * IMAGE_SIZE)
    image.paste(background.ground, (0, horizon_y, IMAGE_SIZE, IMAGE_SIZE))
    masks = []
    for icon in plan.icons:
        size = round(icon.size * IMAGE_SIZE)
        glyph = _resize_glyph(icon.category, size)
        left = round(icon.x * IMAGE_SIZE + (size - glyph.width) / 2)
        top = round(icon.y * IMAGE_SIZE + (size - glyph.height) / 2)
        alpha = Image.new("L", image.size)
        alpha.paste(glyph, (left, top))
        image.paste(COLORS[icon.color], mask=alpha)
        masks.append(np.asarray(alpha) > 127)
    return image, masks


@cache
def _resize_glyph(category: str, size: int) -> Image.Image:
    return ImageOps.contain(_render_glyph(category), (size, size), Image.Resampling.LANCZOS)


@cache
def _render_glyph(category: str) -> Image.Image:
    font_path = files("fontawesomefree") / "static/fontawesomefree/webfonts/fa-solid-900.ttf"
    canvas = Image.new("L", (2 * GLYPH_SIZE,) * 2)
    ImageDraw.Draw(canvas).text(
        (GLYPH_SIZE, GLYPH_SIZE),
        chr(CATEGORIES[category].code_point),
        fill=255,
        font=ImageFont.truetype(str(font_path), GLYPH_SIZE),
        anchor="mm",
    )
    return canvas.crop(canvas.getbbox())

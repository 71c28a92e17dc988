"""Relations that follow from the whole prompt: from size adjectives, regions and superlatives."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.schema import (
    REGION_TYPES,
    SIZE_TYPES,
    ObjectRequest,
    Relation,
    RelationType,
)
from scenewright.models.box_generator.parser.sizes import parse_size_adjective

# The regions along each axis. Each lies in the first one's direction from the following ones.
AXES: tuple[tuple[RelationType, ...], ...] = (
    ("left", "middle", "right"),
    ("above", "middle", "below"),
)


class SizeMention(NamedTuple):
    """A plain size adjective of a request. `dimension` and `rank` are as in `SizeAdjective`."""

    request_index: int
    dimension: RelationType
    rank: int


def derive_size_relations(
    mentions: Mentions, predicates: Sequence[SizeMention], relations: Sequence[Relation]
) -> Iterator[Relation]:
    """Yield what the size adjectives state, apart from the explicit comparisons in `relations`.

    Adjectives of different ranks compare their objects: "a big cat and a small dog". One alone
    compares its object with others of that category.
    """
    sizes, requests = list(predicates), mentions.requests
    explicit_pairs = [
        {item.subject, *item.objects} for item in relations if item.type in SIZE_TYPES
    ]
    for phrase, index in mentions.request_indices.items():
        for token in phrase.body:
            size = parse_size_adjective(token.text)
            if not size or phrase.noun.startswith(f"{token.text} "):  # "Giant panda".
                continue
            if size.degree == "positive":
                sizes.append(SizeMention(index, size.dimension, size.rank))
                continue
            others = [other for other in range(len(requests)) if other != index]
            if size.degree == "comparative":
                others = [other for other in others if other < index][-1:] or others[:1]
            for other in others:
                explicit_pairs.append({index, other})
                subject, reference = (index, other) if size.rank > 0 else (other, index)
                yield Relation(size.dimension, subject, (reference,), requests[index].text)
    sentence = mentions.sentence
    for index in range(len(sentence.chunks)):
        cue, text = sentence.get_cue(index - 1), sentence.get_text(index).lower()
        is_foil = (
            text in {"next to", "beside"} and cue and cue.size_rank is not None
        )  # "Is tiny next to".
        if (is_foil or text in {"compared", "relative", "comparison"}) and len(sizes) == 1:
            sentence.consumed_indices |= {index, index + 1}
            others = [other for other in range(len(requests)) if other != sizes[0].request_index]
            sizes += [SizeMention(other, sizes[0].dimension, 0) for other in others]

    compared_pairs = list(explicit_pairs)
    for first, second in permutations(sizes, 2):
        pair = {first.request_index, second.request_index}
        is_contrast = first.dimension == second.dimension and first.rank > second.rank
        if (
            is_contrast
            and first.rank * second.rank <= 0
            and len(pair) == 2
            and pair not in explicit_pairs
        ):
            compared_pairs.append(pair)
            text = " and ".join(requests[index].text for index in sorted(pair))
            yield Relation(first.dimension, first.request_index, (second.request_index,), text)
    for index, _, rank in sizes:
        # "A little girl" is young, and may fill the image.
        is_age = (
            rank == -1
            and mentions.tagger.taxonomy.get_label_type(requests[index].label) == "person"
        )
        if rank and not is_age and not any(index in pair for pair in compared_pairs):
            yield Relation("large" if rank > 0 else "small", index, (), requests[index].text)


def derive_region_relations(
    requests: Sequence[ObjectRequest], relations: Sequence[Relation]
) -> Iterator[Relation]:
    """Yield the directions between regions: "cat left, dog right" puts one left of the other."""
    regions: dict[int, list[Relation]] = {}
    for relation in relations:
        if relation.type in REGION_TYPES and not (relation.objects or relation.negated):
            regions.setdefault(relation.subject, []).append(relation)
    single_regions = [items[0] for items in regions.values() if len(items) == 1]
    placed = {index for item in relations for index in (item.subject, *item.objects)}
    others = tuple(index for index in range(len(requests)) if index not in placed)
    for region in single_regions:
        if region.type == "middle" and len(others) > 1:
            yield region._replace(type="between", objects=others)
    for first, second in permutations(single_regions, 2):
        for axis in AXES:
            if first.type in axis and second.type in axis[axis.index(first.type) + 1 :]:
                text = f"{first.text} and {second.text}"
                yield Relation(axis[0], first.subject, (second.subject,), text)

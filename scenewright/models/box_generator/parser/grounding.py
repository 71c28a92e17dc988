"""Turn a cue and its arguments into relations. A cue's meaning can depend on those arguments."""

from collections.abc import Iterator

from scenewright.models.box_generator.parser.counts import RequestIndices
from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.schema import (
    REGION_TYPES,
    SIZE_TYPES,
    Relation,
    RelationType,
)
from scenewright.text import wordnet


def ground_cue(
    mentions: Mentions,
    cue_index: int,
    subjects: RequestIndices,
    objects: RequestIndices,
    is_negated: bool,
) -> Iterator[Relation]:
    """Yield the relations that the cue at `cue_index` states. `objects` may be empty."""
    cue, requests = mentions.sentence.get_cue(cue_index), mentions.requests
    assert cue
    names = (" and ".join(requests[i].text for i in indices) for indices in (subjects, objects))
    text = f" {'not ' * is_negated}{cue.text}".join(names).strip()
    others = tuple(index for index in range(len(requests)) if index not in subjects)
    relation_type = cue.types[0]
    if not objects and relation_type in SIZE_TYPES | {"nearer"}:
        if not others and len(subjects) > 1:  # "A cup and a bowl, which is larger".
            subjects, others = subjects[-1:], subjects[:-1]
        is_comparative = relation_type in SIZE_TYPES and "est " not in cue.text
        earlier = tuple(index for index in others if index < min(subjects, default=0))
        objects = earlier[-1:] if is_comparative and earlier else others
    elif not objects and relation_type == "middle" and len(subjects) > 2:
        subjects, objects = (
            subjects[-1:],
            subjects[:-1],
        )  # "A fork, a knife, and a pie in the middle".
    elif not objects:
        regions: list[RelationType] = ["above" if name == "on" else name for name in cue.types]
        for region in regions if REGION_TYPES.issuperset(regions) else ():
            yield from (Relation(region, subject, (), text, is_negated) for subject in subjects)
        return

    is_inverse, ratio = cue.is_inverse, cue.ratio
    if is_negated and relation_type in SIZE_TYPES:  # "Not as big as" is "smaller than".
        is_inverse, ratio, is_negated = not is_inverse, 0, False
    if relation_type == "between" and set(subjects) < set(objects):
        mentions.sentence.consumed_indices.add(cue_index)  # "Among A, B and C, B is the largest".
        return
    if set(objects) < set(subjects):  # "A bus and a dog left of the bus".
        subjects = tuple(index for index in subjects if index not in objects)
    objects = tuple(index for index in objects if index not in subjects)
    if is_inverse:
        subjects, objects = objects, subjects
    relation_type = _specialize_type(mentions, relation_type, subjects, objects)
    if relation_type == "between" and subjects and _count_max_boxes(mentions, objects) == 1:
        mentions.warnings.append(f'"{text}" has an object on only one side.')
    if relation_type in {"between", "surrounded"} and len(objects) == 1:
        count_range = requests[objects[0]].count_range  # "Among sheep" needs two.
        mentions.set_count_range(
            objects[0], count_range._replace(low=max(count_range.low, min(2, count_range.high)))
        )
    for subject in subjects if objects else ():
        if relation_type in {"between", "surrounded"}:
            yield Relation(relation_type, subject, objects, text, is_negated)
            continue
        for index, reference in enumerate(objects):
            # One object can't rest on two, so it is only above the others.
            pair_type = "above" if relation_type == "on" and index else relation_type
            yield Relation(pair_type, subject, (reference,), text, is_negated, ratio)


def _count_max_boxes(mentions: Mentions, indices: RequestIndices) -> int:
    return sum(mentions.requests[index].count_range.high for index in indices)


def _specialize_type(
    mentions: Mentions,
    relation_type: RelationType,
    subjects: RequestIndices,
    objects: RequestIndices,
) -> RelationType:
    if not (subjects and objects):
        return relation_type
    has_many_objects = _count_max_boxes(mentions, objects) > 1
    if relation_type == "middle":
        return "between" if has_many_objects else "inside"
    if relation_type == "surrounded" and not has_many_objects:
        return "near"
    phrase = mentions.first_mentions[objects[0]]
    if mentions.tagger.taxonomy.get_label_type(mentions.requests[subjects[0]].label) == "person":
        is_worn = relation_type == "in" and wordnet.has_hypernym(phrase.noun, "clothing")
        is_used = relation_type == "on" and wordnet.has_hypernym(phrase.noun, "electronics")
        if is_worn or (is_used and not phrase.has_article):  # "In a tie", "on her phone".
            return "holding"
    return relation_type

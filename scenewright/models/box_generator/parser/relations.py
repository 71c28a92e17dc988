"""Attach each relation cue to the object requests that are its arguments."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from scenewright.models.box_generator.parser.arguments import (
    OBJECT_PRONOUNS,
    SUPPORT_TYPES,
    is_after_on_phrase,
    is_clause_start,
    is_request,
    is_trailing_cue,
    scan_cue_objects,
    scan_phrase_list,
)
from scenewright.models.box_generator.parser.arrangement import (
    SizeMention,
    derive_region_relations,
    derive_size_relations,
)
from scenewright.models.box_generator.parser.counts import RequestIndices, get_request_indices
from scenewright.models.box_generator.parser.cues import ExclusionCue, RelationCue
from scenewright.models.box_generator.parser.grounding import ground_cue
from scenewright.models.box_generator.parser.labeling import is_scene_phrase
from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.phrases import (
    FLOATING_QUANTIFIERS,
    IMAGE_NOUNS,
    NEGATIONS,
    PLACING_VERBS,
    NounPhrase,
)
from scenewright.models.box_generator.parser.schema import (
    REGION_TYPES,
    SIZE_TYPES,
    Relation,
    RelationType,
)
from scenewright.models.box_generator.parser.tagging import Token
from scenewright.text import words as english

PLACEHOLDER_NOUNS = english.to_word_set("thing object item space gap spot")
OPPOSITE_TYPES = (
    {"left", "right"}, {"above", "below"}, {"above", "under"}, {"on", "under"}, {"on", "below"}
)  # fmt: skip
POSSESSION_WORDS = english.to_word_set("with has have having")
# These can't be meant of a setting, as "above a field" can, so they must attach to requests.
EXACT_TYPES: frozenset[RelationType] = SIZE_TYPES | {"left", "right"}
# Their object can be left out: "a boat, with a bird above".
ADVERBIAL_CUES = english.to_word_set("above below underneath beneath behind between")


def extract_relations(mentions: Mentions) -> tuple[Relation, ...]:
    extractor = _RelationExtractor(mentions)
    relations = extractor.relations
    derived_relations = [
        *derive_size_relations(mentions, extractor.size_mentions, relations),
        *derive_region_relations(mentions.requests, relations),
    ]
    return tuple(dict.fromkeys(relations + derived_relations))


@dataclass
class _ClauseState:
    """The requests of the current clause that a cue can attach to.

    `topic` is the default subject of the next cue, and `last_cue_subject` that of the previous
    one. `possessor` is the antecedent of "it" in "a table with a vase on it". `fronted_cues`
    precede their subject, as in "left of the car is a dog": each is a chunk index with objects.
    """

    subject: RequestIndices = ()
    topic: RequestIndices = ()
    last_phrase: RequestIndices = ()
    last_cue_subject: RequestIndices = ()
    possessor: RequestIndices = ()
    has_started: bool = False
    awaits_relative_verb: bool = False
    fronted_cues: list[tuple[int, RequestIndices]] = field(default_factory=list)


class _RelationExtractor:
    """Collects `relations` in one pass. A `_consume_` method returns the next chunk's index."""

    def __init__(self, mentions: Mentions) -> None:
        self.relations: list[Relation] = []
        self.size_mentions: list[SizeMention] = []
        self._mentions, self._sentence = mentions, mentions.sentence
        self._get_word, self._get_cue = self._sentence.get_word, self._sentence.get_cue
        self._clause = _ClauseState()
        self._previous_subject: RequestIndices = ()
        self._longest_list: RequestIndices = ()
        self._negation_index: int | None = None
        ordering_indices, index = [], 0
        while chunk := self._sentence.get_chunk(index):
            if isinstance(chunk, NounPhrase):
                index = self._consume_phrases(index)
            elif isinstance(chunk, Token):
                index = self._consume_token(index, chunk)
            elif isinstance(chunk, RelationCue) and chunk.form != "ordering":
                index = self._consume_cue(index, chunk)
            else:
                if isinstance(chunk, RelationCue):
                    ordering_indices.append(index)
                elif isinstance(chunk, ExclusionCue) and chunk.is_prefix:
                    self._negation_index = index  # "Rather than on the right".
                    self._clause.topic = self._clause.last_cue_subject or self._clause.topic
                index += 1
        self._negation_index = None
        for index in ordering_indices:
            self._add_order(index)

    def _consume_token(self, index: int, token: Token) -> int:
        clause = self._clause
        is_finite_verb = token.text in english.AUXILIARIES or token.tag in {"VBZ", "VBP"}
        if token.text in NEGATIONS:
            self._negation_index = index
        elif token.text == "so":
            self._start_clause()
            self._repeat_relations(index)
        elif token.text in english.CLAUSE_BOUNDARIES:
            if not is_trailing_cue(self._mentions, index + 1):
                self._start_clause()
        elif token.text in {"it", "they", "he", "she"} and not clause.has_started:
            clause.subject = clause.topic = self._previous_subject
            clause.has_started = True
        elif token.text in english.RELATIVES and clause.last_phrase:
            clause.awaits_relative_verb = True
            is_singular = self._get_word(index + 1) in {"is", "was"}
            clause.topic = clause.last_phrase[-1:] if is_singular else clause.last_phrase
        elif token.text in {"and", "but", ","} and clause.has_started:
            if self._sentence.get_phrase(index + 1):
                _, end = scan_phrase_list(self._mentions, index + 1, is_greedy=True)
                is_reference = self._sentence.chunks[index + 1] not in self._mentions.first_mentions
                if self._sentence.is_predicate(end) and (is_reference or not clause.possessor):
                    self._start_clause()
            elif self._get_word(index + 1) not in english.RELATIVES:
                clause.topic = clause.last_cue_subject or clause.subject
        elif is_finite_verb and clause.awaits_relative_verb:
            clause.awaits_relative_verb = False
        elif is_finite_verb and token.text != "being":
            clause.topic = clause.subject or clause.topic
        if token.text in POSSESSION_WORDS:
            clause.possessor = clause.topic
        return index + 1

    def _consume_phrases(self, index: int) -> int:
        clause = self._clause
        is_absolute = (self._get_word(index - 2), self._get_word(index - 1)) == (",", "with")
        is_greedy = is_absolute or not clause.has_started
        phrases, end = scan_phrase_list(self._mentions, index, is_greedy)
        requests = get_request_indices(self._mentions, phrases)
        if not requests and phrases[0].head.text in FLOATING_QUANTIFIERS:
            if clause.has_started:
                return end
            requests = self._resolve_floating_quantifier(index)
        if not requests and not clause.has_started and phrases[0].head.stem in PLACEHOLDER_NOUNS:
            return end  # The subject is named later: "the thing on the bed is a cat".
        clause.last_phrase = requests
        self._longest_list = max(self._longest_list, requests, key=len)
        for cue_index, objects in clause.fronted_cues:
            cue = self._get_cue(cue_index)
            is_superlative = cue and cue.types[0] in SIZE_TYPES and not objects
            self._add_relations(cue_index, requests[:1] if is_superlative else requests, objects)
        if clause.fronted_cues or not clause.subject:
            clause.subject = requests
        if requests:
            clause.topic, clause.last_cue_subject = requests, ()
        clause.has_started, clause.fronted_cues = True, []
        if self._get_word(index - 1) not in PLACING_VERBS:
            self._negation_index = None
        return end

    def _repeat_relations(self, index: int) -> None:
        """Give the sheep of "and so is a sheep" the relations of the previous subject."""
        subject = self._mentions.get_request_index(index + 2)
        if subject is None or self._get_word(index + 1) not in english.AUXILIARIES:
            return
        previous = self._previous_subject
        for relation in self.relations.copy():
            if relation.subject in previous:
                self.relations.append(relation._replace(subject=subject))
            elif relation.type in SIZE_TYPES and relation.objects == previous:
                self.relations.append(relation._replace(objects=(subject,)))

    def _resolve_floating_quantifier(self, index: int) -> RequestIndices:
        """Return the earlier requests that a "both" or an "all" at `index` stands for."""
        requests = self._mentions.requests
        if sum(requests[subject].count_range.low for subject in self._previous_subject) > 1:
            return self._previous_subject
        earlier = get_request_indices(self._mentions, self._sentence.chunks[:index])
        return earlier[-2:] if self._sentence.get_text(index).lower() == "both" else earlier

    def _consume_cue(self, index: int, cue: RelationCue) -> int:
        if is_clause_start(self._mentions, index, cue):
            self._start_clause()
        if self._get_cue(index + 1) and cue.form == "transitive":
            self._sentence.consumed_indices.add(index)  # "Riding on top of".
            return index + 1
        clause, relation_type = self._clause, cue.types[0]
        phrases, end = scan_cue_objects(self._mentions, index, cue, clause.has_started)
        is_stacked = relation_type == "on" and is_after_on_phrase(self._mentions, index)
        subjects = clause.last_phrase if is_stacked and clause.last_phrase else clause.topic
        if relation_type == "between" and cue.is_inverse:  # "With a cat and a dog on either side".
            conjuncts = self._sentence.list_conjuncts(index - 1)
            subjects = get_request_indices(self._mentions, conjuncts) or subjects
        objects = get_request_indices(self._mentions, phrases)
        previous = self._sentence.get_phrase(index - 1)
        is_of_scenery = (
            previous
            and not is_request(self._mentions, index - 1)
            and self._get_word(index - 2) == "with"
        )
        if is_of_scenery and not phrases and cue.form != "reciprocal":
            self._mark_consumed(index)  # "With mountains in the background".
        elif cue.form == "reciprocal":
            self._add_chain(index, max(subjects, clause.subject, key=len))
        elif objects:
            self._attach_cue(index, subjects, objects)
        elif self._is_anaphoric(index, cue, phrases):
            subjects, antecedents = self._resolve_anaphor(subjects, relation_type)
            if antecedents or (cue.form == "intransitive" and not cue.is_inverse):
                self._attach_cue(index, subjects, antecedents)
                self._sentence.consumed_indices.update(range(index + 1, end))
        elif cue.form == "intransitive" or _is_canvas_region(cue, phrases):
            self._attach_cue(index, subjects, ())
        is_setting = phrases and not (objects and subjects) and relation_type not in EXACT_TYPES
        if objects:  # A fronted cue is consumed when it gets its subject.
            is_setting = is_setting and clause.has_started
        elif phrases and phrases[0] in self._mentions.subset_phrases:
            is_setting = False
        if is_setting or (not phrases and relation_type in SUPPORT_TYPES | {"near", "surrounded"}):
            self._mark_consumed(index)
        clause.last_cue_subject, clause.last_phrase, self._negation_index = subjects, objects, None
        clause.awaits_relative_verb &= not objects
        if objects and clause.has_started and (relation_type not in SUPPORT_TYPES or not subjects):
            clause.topic, clause.subject = objects, clause.subject or objects
        return end

    def _start_clause(self) -> None:
        self._previous_subject = self._clause.subject or self._previous_subject
        self._clause = _ClauseState(fronted_cues=self._clause.fronted_cues)

    def _is_anaphoric(self, index: int, cue: RelationCue, phrases: list[NounPhrase]) -> bool:
        """Match "on it", "on its back", "to its left", "between the two" and "a hat on top"."""
        has_possessor = bool(self._clause.possessor)
        if phrases:
            head, is_possessed = phrases[0].head, phrases[0].has_determiner(english.POSSESSIVES)
            is_pronoun = head.text in {"her", "both", "other", "others"} or english.is_number(
                head.text
            )
            is_definite = head.text == "her" or phrases[0].is_definite
            return (is_pronoun and is_definite) or (is_possessed and has_possessor)
        has_possessive = not english.POSSESSIVES.isdisjoint(cue.text.split())
        if has_possessive or self._get_word(index + 1) in OBJECT_PRONOUNS:
            return True
        if cue.form == "intransitive":
            is_relative = cue.text.startswith(("to ", "on one ", "on the other "))
            return is_relative or cue.types[0] in {"on", "between"}
        is_adverb = cue.text.split()[-1] in ADVERBIAL_CUES
        return is_adverb or (has_possessor and cue.types[0] not in {"holding", "in", "near"})

    def _resolve_anaphor(
        self, subjects: RequestIndices, relation_type: RelationType
    ) -> tuple[RequestIndices, RequestIndices]:
        """Return the subjects of a cue whose object is a pronoun, and the pronoun's antecedents."""
        clause = self._clause
        for last in self.relations[-1:]:  # "A cat left of a dog, and a bird right of it".
            is_opposite = {last.type, relation_type} in OPPOSITE_TYPES
            if is_opposite and last.objects and not {last.subject, *last.objects} & {*subjects}:
                return subjects, last.objects
        if clause.possessor and clause.possessor != subjects:
            return subjects, clause.possessor
        earlier_requests = tuple(range(min(subjects, default=len(self._mentions.requests))))
        last_objects = clause.last_phrase if clause.last_cue_subject == subjects else ()
        for candidates in clause.subject, last_objects, self._previous_subject:
            if antecedents := tuple(index for index in candidates if index not in subjects):
                is_single = self._mentions.requests[antecedents[0]].count_range.high == 1
                if relation_type == "between" and len(antecedents) == 1 and is_single:
                    return subjects, earlier_requests[-2:] or antecedents
                return subjects, antecedents
        if not earlier_requests and len(subjects) > 1:  # "A boat, and a bird above it".
            return subjects[-1:], subjects[:-1]
        return subjects, earlier_requests[-1:]

    def _attach_cue(self, index: int, subjects: RequestIndices, objects: RequestIndices) -> None:
        if self._clause.has_started:
            self._add_relations(index, subjects, objects)
        else:
            self._clause.fronted_cues.append((index, objects))

    def _mark_consumed(self, cue_index: int) -> None:
        self._sentence.consumed_indices.add(cue_index)
        if self._negation_index is not None:
            self._sentence.consumed_indices.add(self._negation_index)

    def _add_relations(self, index: int, subjects: RequestIndices, objects: RequestIndices) -> None:
        cue, is_negated = self._get_cue(index), self._negation_index is not None
        assert cue
        if cue.size_rank is not None:
            rank = -cue.size_rank if is_negated else cue.size_rank
            self.size_mentions += [SizeMention(subject, cue.types[0], rank) for subject in subjects]
            is_understood = bool(subjects)
        else:
            relations = list(ground_cue(self._mentions, index, subjects, objects, is_negated))
            self.relations += relations
            is_understood = bool(relations)
        if is_understood:
            self._mark_consumed(index)

    def _add_chain(self, index: int, members: RequestIndices) -> None:
        """Relate each of `members` to the next. A single request is related to itself."""
        cue, requests = self._get_cue(index), self._mentions.requests
        assert cue
        for first, second in list(pairwise(members)) or zip(members, members, strict=True):
            names = dict.fromkeys(requests[member].text for member in (first, second))
            text = f"{' and '.join(names)} {cue.text}".strip()
            first, second = (second, first) if cue.is_inverse else (first, second)
            is_negated = self._negation_index is not None
            relation_type = cue.types[0]
            if "row" in cue.text.split() and first != second:
                relation_type = "left"
            self.relations.append(
                Relation(relation_type, first, (second,), text, is_negated, cue.ratio)
            )
            self._mark_consumed(index)

    def _add_order(self, index: int) -> None:
        """Order the longest list of the prompt, or else all its requests."""
        members = self._longest_list
        if len(members) < 2:
            members = tuple(range(len(self._mentions.requests)))
        if len(members) > 1:
            self._add_chain(index, members)


def _is_canvas_region(cue: RelationCue, objects: list[NounPhrase]) -> bool:
    """Match "at the top of the picture" and "on the left side of the room"."""
    if not objects or not cue.text.endswith(" of "):
        return False
    is_part = re.search("(side|half|corner) of", cue.text) and is_scene_phrase(objects[0])
    is_of_canvas = is_part or objects[0].head.stem in IMAGE_NOUNS
    return bool(is_of_canvas) and set(cue.types) <= REGION_TYPES | {"on"}

"""The parser's entry point: tagging, chunking, coreference resolution and relation extraction."""

from collections.abc import Iterator, Sequence

from scenewright.models.box_generator.parser.chunking import chunk_tokens
from scenewright.models.box_generator.parser.coreference import resolve_mentions
from scenewright.models.box_generator.parser.counts import distribute_counts, extract_comparisons
from scenewright.models.box_generator.parser.coverage import (
    describe_unparsed_chunks,
    is_foreign_text,
)
from scenewright.models.box_generator.parser.cues import RelationCue
from scenewright.models.box_generator.parser.labeling import (
    ABSTRACT_NOUNS,
    MEDIUM_NOUNS,
    assign_contextual_labels,
)
from scenewright.models.box_generator.parser.mentions import Mentions
from scenewright.models.box_generator.parser.phrases import (
    ADDITIVE_MODIFIERS,
    NEUTRAL_VERB,
    PRO_FORMS,
    Chunk,
    NounPhrase,
    Sentence,
)
from scenewright.models.box_generator.parser.relations import extract_relations
from scenewright.models.box_generator.parser.schema import ParsedPrompt
from scenewright.models.box_generator.parser.tagging import LexiconTagger, Token
from scenewright.text import words as english

EXCLUSIVE_WORDS = english.to_word_set("only nothing alone empty")
FOREIGN_PROMPT = ParsedPrompt(
    (), (), (), frozenset(), ("The prompt wasn't understood: only English is parsed.",), False
)


def parse_prompts(
    prompts: Sequence[str], tagger: LexiconTagger, open_vocabulary: bool = False
) -> Iterator[ParsedPrompt]:
    """With `open_vocabulary`, an object outside the categories is a request and not a warning."""
    for prompt, tokens in zip(prompts, tagger.tag_sentences(prompts), strict=True):
        sentence = Sentence(prompt, chunk_tokens(tokens, tagger, open_vocabulary))
        assign_contextual_labels(sentence, tagger, open_vocabulary)
        mentions = resolve_mentions(sentence, tagger)
        is_counted = any(phrase.count_range for phrase in mentions.first_mentions)
        if not is_counted and is_foreign_text(mentions, tokens):
            yield FOREIGN_PROMPT
            continue
        distribute_counts(mentions)
        comparisons = (*mentions.comparisons, *extract_comparisons(mentions))
        relations = extract_relations(mentions)
        warnings = [
            *describe_unparsed_chunks(mentions),
            *_describe_contradictions(mentions),
            *mentions.warnings,
        ]
        is_exclusive = any(token.text in EXCLUSIVE_WORDS for token in tokens)
        has_open_labels = any(request.proxy_categories for request in mentions.requests)
        can_imply_objects = any(_can_imply_objects(chunk, mentions) for chunk in sentence.chunks)
        yield ParsedPrompt(
            requests=tuple(mentions.requests),
            relations=relations,
            comparisons=comparisons,
            excluded_categories=frozenset(_find_excluded_categories(mentions)),
            warnings=tuple(dict.fromkeys(warnings)),
            # The network would predict a cow for the lion that already has its box.
            allows_implied_objects=can_imply_objects and not is_exclusive and not has_open_labels,
        )


def _find_excluded_categories(mentions: Mentions) -> Iterator[str]:
    """Yield the categories that are ruled out, or named without a request ("train station")."""
    for _, phrase in mentions.sentence.enumerate_phrases():
        tokens = phrase.body[:-1] if phrase.head.label == phrase.label else phrase.body
        yield from (token.label for token in tokens if token.label)
        yield from phrase.proxy_categories
        if phrase.label and phrase not in mentions.request_indices and not phrase.proxy_categories:
            yield phrase.label
        if phrase.label and (category := mentions.tagger.taxonomy.find_category(phrase.noun)):
            yield category  # A cow's newborn implies no person.
    taxonomy = mentions.tagger.taxonomy
    for phrase in mentions.excluded_phrases:  # "No furniture".
        yield from (name for name in taxonomy.concepts if taxonomy.is_hypernym(phrase.noun, name))


def _describe_contradictions(mentions: Mentions) -> Iterator[str]:
    """Yield a warning per negated request: "no dogs" negates a puppy, "no black dogs" does not."""
    for excluded_phrase in mentions.excluded_phrases:
        excluded_stems = {token.stem for token in excluded_phrase.body}
        if excluded_stems & ADDITIVE_MODIFIERS or excluded_phrase.has_numeral:
            continue
        for phrase in mentions.request_indices:
            stems = {phrase.label, *(token.stem for token in phrase.body)}
            if phrase.label == excluded_phrase.label and excluded_stems <= stems:
                text = mentions.sentence.get_source_text(phrase)
                yield f'"{text}" is both asked for and ruled out.'


def _can_imply_objects(chunk: Chunk, mentions: Mentions) -> bool:
    """Whether `chunk` is a verb or a setting."""
    if isinstance(chunk, NounPhrase):
        is_abstract = not chunk.body or chunk.head.stem in ABSTRACT_NOUNS | MEDIUM_NOUNS | PRO_FORMS
        return not (chunk.label or is_abstract or chunk in mentions.excluded_phrases)
    if not isinstance(chunk, Token) or chunk.text in english.FUNCTION_WORDS:
        return isinstance(chunk, RelationCue) and chunk.text.split()[0].endswith("ing")
    return not NEUTRAL_VERB.fullmatch(chunk.text) and chunk.tag.startswith(("VB", "NN"))

"""Tokenize sentences, tag each token's part of speech, and look up the categories of nouns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache

import numpy as np
from torch import Tensor

from scenewright.models.box_generator.parser.lexicon import (
    MIN_FREQUENT_COUNT,
    Lexicon,
    embed_terms,
    segment_terms,
)
from scenewright.models.box_generator.parser.taxonomy import TANGIBLE_TYPES, CategoryTaxonomy
from scenewright.text import wordnet
from scenewright.text import words as english
from scenewright.text.english import tag_parts_of_speech

MIN_EMBEDDING_SIMILARITY, MAX_SUFFIX_LENGTH = 0.7, 4
MIN_SPELLING_SIMILARITY, MIN_TYPO_LENGTH = 0.85, 6
MAX_PROXY_COUNT, MAX_PROXY_SIMILARITY_GAP = 3, 0.06
TAXONOMY_WEIGHT = 0.7
CACHE_SIZE = 4096
# Words that neither WordNet nor FUNCTION_WORDS has.
OTHER_FUNCTION_WORDS = english.to_word_set(
    "something anything everything everyone everybody else what whom how himself herself myself "
    "theirs hers ours yours would could shall might may until since whether whenever o'clock "
    "n't unless if either than x"
)


@dataclass(frozen=True)
class Token:
    """A word or a multiword term, with its Penn Treebank `tag` and its category `label`.

    `start` and `end` are character offsets into the sentence.
    """

    text: str
    stem: str
    tag: str
    label: str | None
    start: int
    end: int

    @property
    def is_plural(self) -> bool:
        if self.label is None and self.tag in {"NNS", "NNPS"}:
            return True
        return self.stem.rpartition(" ")[2] != self.text.rpartition(" ")[2]

    @property
    def is_verb(self) -> bool:
        return not self.label and (self.tag.startswith("VB") or english.is_participle(self.text))


class LexiconTagger:
    """Tags sentences with the categories of `lexicon`, and caches its lookups."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.ambiguous_terms = set(lexicon.ambiguous_terms)
        self.setting_words = set(lexicon.setting_words)
        self._term_words = {word for term in lexicon.terms for word in term.split()}
        self._transparent_terms = {*lexicon.transparent_heads, *lexicon.compounds}
        self.find_similar_category = lru_cache(CACHE_SIZE)(self._find_similar_category)
        self.find_proxy_categories = lru_cache(CACHE_SIZE)(self._find_proxy_categories)
        self._noun_embeddings: dict[str, Tensor] = {}
        self._get_stem = lru_cache(CACHE_SIZE)(self._singularize)

    @cached_property
    def taxonomy(self) -> CategoryTaxonomy:
        return CategoryTaxonomy(self.lexicon.terms)

    def tag_sentences(self, sentences: Sequence[str]) -> list[list[Token]]:
        sentences = list(map(_normalize_separators, sentences))
        word_lists = [
            _replace_demonstratives(_expand_copulas(english.split_words(sentence)))
            for sentence in sentences
        ]
        token_lists = list(
            map(self._create_tokens, sentences, word_lists, tag_parts_of_speech(word_lists))
        )
        # One batch for the nouns that may be looked up is far faster than one pass for each.
        rare_nouns = sorted(
            {
                token.stem
                for tokens in token_lists
                for token in tokens
                if token.tag.startswith("NN") and self._is_rare(token.stem)
            }
        )
        embeddings = embed_terms(self.lexicon.text_model, rare_nouns) if rare_nouns else ()
        self._noun_embeddings = dict(zip(rare_nouns, embeddings, strict=True))
        return token_lists

    def is_transparent_compound(self, modifier: Token, head: Token) -> bool:
        """Whether `modifier` still denotes its object: in "pizza slice", not "train station"."""
        return not self._transparent_terms.isdisjoint({head.stem, f"{modifier.stem} {head.stem}"})

    def is_foreign(self, token: Token) -> bool:
        """Whether `token` is a symbol, a misspelling or a word of another language."""
        word = token.text
        if not word[0].isalnum():
            return word not in english.FUNCTION_WORDS
        is_frequent = self.lexicon.word_counts.get(word, 0) >= MIN_FREQUENT_COUNT
        if token.label or not word.isalpha() or is_frequent:
            return False
        is_function_word = word in english.FUNCTION_WORDS or word in OTHER_FUNCTION_WORDS
        return not (is_function_word or wordnet.is_english_word(word))

    def _create_tokens(self, sentence: str, words: list[str], pos_tags: list[str]) -> list[Token]:
        spans = [match.span() for match in english.WORD_PATTERN.finditer(sentence)]
        stems = [self._get_stem(word) for word in words]
        return [
            Token(
                text=" ".join(words[start:end]),
                stem=stem,
                tag=_correct_tag(words, end - 1, pos_tags[end - 1], stem),
                label=self.lexicon.terms.get(stem) or None,
                start=spans[start][0],
                end=spans[end - 1][1],
            )
            for start, end, stem in segment_terms(stems, self.lexicon.terms)
        ]

    def _is_rare(self, word: str) -> bool:
        is_frequent = self.lexicon.word_counts.get(word, 0) >= MIN_FREQUENT_COUNT
        return not is_frequent and word not in self.lexicon.terms

    def _embed_noun(self, noun: str) -> Tensor:
        embedding = self._noun_embeddings.get(noun)
        return embed_terms(self.lexicon.text_model, [noun])[0] if embedding is None else embedding

    def _singularize(self, word: str) -> str:
        """Prefer the captions' singular for the lexicon's terms, and WordNet's for other nouns."""
        stem = english.singularize(word, self.lexicon.word_counts)
        if stem in self._term_words or word in english.FUNCTION_WORDS:
            return stem
        noun = wordnet.singularize_noun(word)
        return noun if noun != word or wordnet.get_noun_type(word) in TANGIBLE_TYPES else stem

    def _find_similar_category(self, word: str) -> str | None:
        """Return the category of a term near the rare noun `word`, by embedding or by spelling."""
        terms, word_count = self.lexicon.terms, self.lexicon.word_counts.get(word, 0)
        if not self._is_rare(word):
            return None
        similarities = self._term_embeddings @ self._embed_noun(word)
        nearest = list(terms)[int(similarities.argmax())]
        # The encoder finds a "lamb" in a "lamborghini".
        is_word_piece = word.startswith(nearest) and len(word) > len(nearest) + MAX_SUFFIX_LENGTH
        if similarities.max() >= MIN_EMBEDDING_SIMILARITY and not is_word_piece:
            return terms[nearest] or None
        if word_count or len(word) < MIN_TYPO_LENGTH or wordnet.is_english_word(word):
            return None
        candidates = [
            term for term in terms if term[0] == word[0] and abs(len(term) - len(word)) < 2
        ]
        matches = get_close_matches(word, candidates, 1, MIN_SPELLING_SIMILARITY)
        return terms[matches[0]] if matches else None

    def _find_proxy_categories(self, noun: str) -> tuple[str, ...]:
        """Return the categories nearest to `noun`, by embedding plus WordNet similarity."""
        if category := self.lexicon.terms.get(noun) or self.taxonomy.find_category(noun, True):
            return (category,)
        concepts = self.taxonomy.concepts
        scores = (self._category_embeddings @ self._embed_noun(noun)).numpy()
        types = wordnet.load_wordnet().types
        if senses := [item for item in wordnet.get_senses(noun) if types[item] in TANGIBLE_TYPES]:
            similarities = [
                max(wordnet.compute_similarity(sense, items[0]) for sense in senses)
                if items
                else np.nan
                for items in concepts.values()
            ]
            # A category that WordNet lacks gets the median.
            scores += TAXONOMY_WEIGHT * np.nan_to_num(
                similarities, nan=np.nanmedian([0, *similarities])
            )
        return tuple(
            list(concepts)[index]
            for index in np.argsort(-scores, kind="stable")[:MAX_PROXY_COUNT]
            if scores[index] >= scores.max() - MAX_PROXY_SIMILARITY_GAP
        )

    @cached_property
    def _term_embeddings(self) -> Tensor:
        return embed_terms(self.lexicon.text_model, list(self.lexicon.terms))

    @cached_property
    def _category_embeddings(self) -> Tensor:
        return embed_terms(self.lexicon.text_model, list(self.taxonomy.concepts))


def _normalize_separators(sentence: str) -> str:
    """Replace dashes, slashes and bars between phrases with punctuation of the same length."""
    return re.sub(r"(?<= )[/|](?= )", ";", re.sub(r"(?<= )[-\u2013](?= )|\u2014", ":", sentence))


def _replace_demonstratives(words: list[str]) -> list[str]:
    """Replace the "that" of "near that bicycle" with "the". Elsewhere it may start a clause."""
    return [
        "the"
        if word == "that"
        and previous in english.PREPOSITIONS
        and following not in english.FUNCTION_WORDS
        else word
        for previous, word, following in zip(["", *words], words, [*words[1:], "."], strict=False)
    ]


def _expand_copulas(words: list[str]) -> list[str]:
    """Replace the "'s" of "that's" with "is". After a noun, it is a possessive."""
    hosts = english.PRONOUNS | english.RELATIVES | {"there", "here"}
    return [
        "is" if word == "'s" and previous in hosts else word
        for previous, word in zip(["", *words], words, strict=False)
    ]


def _correct_tag(words: Sequence[str], index: int, tag: str, stem: str) -> str:
    """Tag a known noun as one if it is alone between an article or numeral and a function word.

    The tagger was trained on prose, and takes the "tabby" of "a tabby" for an adjective.
    """
    if tag.startswith("NN") or not index or wordnet.get_noun_type(stem) not in TANGIBLE_TYPES:
        return tag
    previous, word, following = words[index - 1], words[index], words[index + 1 : index + 2]
    is_plural = word != stem
    is_counted = english.is_number(previous) and previous != "one" and is_plural
    is_last = all(item in english.FUNCTION_WORDS or item.endswith("ing") for item in following)
    is_alone = previous in english.ARTICLES | english.POSSESSIVES - {"'s"} and is_last
    is_modifier = following and following[0] in english.CONJUNCTIONS
    is_person = wordnet.get_noun_type(stem) == "person"
    if word in english.COLORS or (is_modifier and is_person and previous in english.ARTICLES):
        return tag
    if is_person and tag in {"VBD", "VBN"} and not word.endswith("ed"):  # "Grandma and grandpa".
        return "NN"
    return "NNS" if is_counted else "NN" if is_alone else tag

"""Extend a lexicon with the words that annotators gave a box.

Captions need many occurrences of a word to establish its category. One correction suffices.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from scenewright.data.corrected_layouts import CorrectedLayout
from scenewright.models.box_generator.parser.lexicon import (
    MIN_FREQUENT_COUNT,
    Lexicon,
    embed_terms,
    segment_terms,
)
from scenewright.text import words as english
from scenewright.text.english import load_spacy_pipeline


def add_corrected_terms(
    lexicon: Lexicon, corrections: Iterable[CorrectedLayout], categories: Iterable[str]
) -> Lexicon:
    """Map each new term to the category that most `corrections` give it. A tie adds nothing."""
    word_counts = dict(lexicon.word_counts)
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for correction in corrections:
        for phrase, label in (*correction.named_objects, *_match_phrases(correction, lexicon)):
            if words := _extract_noun_phrase(phrase):
                word_counts.setdefault(_lemmatize_noun(words[-1]), 1)
                stems = [english.singularize(word, word_counts) for word in words]
                votes[_select_term(stems, label, lexicon)][label] += 1
    category_names = {" ".join(_singularize_words(name, lexicon)) for name in categories}
    terms = {}
    for term, label_counts in votes.items():
        (label, count), *others = label_counts.most_common(2)
        if term not in category_names and not (others and others[0][1] == count):
            terms[term] = label
    return replace(
        lexicon,
        terms=lexicon.terms | terms,
        setting_words=tuple(word for word in lexicon.setting_words if word not in terms),
        word_counts=word_counts,
    )


def _match_phrases(correction: CorrectedLayout, lexicon: Lexicon) -> Iterator[tuple[str, str]]:
    """Pair the unknown phrases one-to-one with the added labels that the prompt doesn't name."""
    caption_stems = _singularize_words(correction.layout.caption, lexicon)
    named_labels = {
        lexicon.terms.get(term) for _, _, term in segment_terms(caption_stems, lexicon.terms)
    }
    labels = [label for label in correction.added_labels if label not in named_labels]
    phrases = [
        " ".join(words)
        for words in map(_extract_noun_phrase, correction.unmatched_phrases)
        if words and not lexicon.terms.get(_find_head_term(" ".join(words), lexicon))
    ]
    if not (labels and phrases):
        return
    embeddings = embed_terms(lexicon.text_model, [*phrases, *labels])
    similarities = embeddings[: len(phrases)] @ embeddings[len(phrases) :].T
    for _ in range(min(similarities.shape)):
        phrase_index, label_index = divmod(int(similarities.argmax()), len(labels))
        yield phrases[phrase_index], labels[label_index]
        similarities[phrase_index] = similarities[:, label_index] = -2  # Below any cosine.


def _extract_noun_phrase(phrase: str) -> list[str]:
    """Return the modifiers and the noun: "big beagles" of "a pair of big beagles with spots"."""

    def is_function_word(word: str) -> bool:
        return word in english.FUNCTION_WORDS or english.is_number(word)

    words = english.split_words(phrase)
    if "of" in words:
        words = words[words.index("of") + 1 :]
    words = [word for word in words if word not in english.COLORS | {"and", ","}]
    return list(
        takewhile(lambda word: not is_function_word(word), dropwhile(is_function_word, words))
    )


def _select_term(stems: list[str], label: str, lexicon: Lexicon) -> str:
    """Return the noun, with its last modifier if the noun alone already has another meaning."""
    *_, (_, _, head) = segment_terms(stems, lexicon.terms)
    is_frequent = lexicon.word_counts.get(head, 0) >= MIN_FREQUENT_COUNT
    has_other_meaning = lexicon.terms[head] != label if head in lexicon.terms else is_frequent
    return " ".join(stems[-2:]) if has_other_meaning and " " not in head else head


def _find_head_term(phrase: str, lexicon: Lexicon) -> str:
    *_, (_, _, head) = segment_terms(_singularize_words(phrase, lexicon), lexicon.terms)
    return head


def _singularize_words(text: str, lexicon: Lexicon) -> list[str]:
    return [english.singularize(word, lexicon.word_counts) for word in english.split_words(text)]


def _lemmatize_noun(word: str) -> str:
    """Return the singular of `word`, which `singularize` finds only among counted words."""
    token = load_spacy_pipeline("parser", "senter", "ner")(f"the {word}")[-1]
    return token.lemma_.lower() if token.tag_ == "NNS" else word

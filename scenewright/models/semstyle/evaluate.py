"""Metrics of styled captions: style strength, term preservation, and agreement with references."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from nltk.lm import Vocabulary, WittenBellInterpolated
from nltk.lm.preprocessing import pad_both_ends, padded_everygram_pipeline
from nltk.util import ngrams
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from scenewright.evaluation.intervals import (
    estimate_clustered_mean,
    estimate_clustered_proportion,
    estimate_mean,
    estimate_proportion,
)
from scenewright.evaluation.metrics import Metric
from scenewright.evaluation.scores import Score
from scenewright.models.semstyle.sentences import Sentence
from scenewright.structures.text import Term
from scenewright.text.tokenization import tokenize

NGRAM_ORDER = 3
TAGGER_NAME = "spaCy's tagger"
FIRST_PERSON_PRONOUNS = frozenset({"i", "me", "my", "mine", "myself", "we", "us", "our", "ours"})

METRICS = {
    "classed_as_(.+)": Metric(
        "Classed as {}",
        "Fraction of captions that a classifier assigns to the style.",
        minimum=0,
        maximum=1,
    ),
    "bits_under_(.+)": Metric(
        "Bits under {}", "Bits per word under a trigram model of the style's corpus.", minimum=0
    ),
    "term_precision": Metric(
        "Term precision",
        "Fraction of predicted terms that occur in any reference.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "term_recall": Metric(
        "Term recall",
        "Fraction of reference terms that are predicted.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "best_term_recall": Metric(
        "Best term recall",
        "Term recall against the best-matching reference.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "terms_kept": Metric(
        "Terms kept",
        "Fraction of input terms that occur in the caption.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "new_nouns_kept": Metric(
        "New nouns kept",
        "Terms kept, among nouns outside the style's corpus.",
        "higher",
        minimum=0,
        maximum=1,
    ),
    "past_tense": Metric(
        "Past tense", "Fraction of captions with a past-tense verb.", minimum=0, maximum=1
    ),
    "first_person": Metric(
        "First person", "Fraction of captions with a first-person pronoun.", minimum=0, maximum=1
    ),
    # The largest of many frequencies is biased upward in a small sample.
    "commonest_opening": Metric(
        "Commonest opening",
        "Fraction of captions that start with the most frequent two words.",
        "lower",
        minimum=0,
        maximum=1,
        max_count_ratio=1,
    ),
    "unknown_marks": Metric(
        "Unknown marks",
        "Fraction of captions that contain `<unknown>`.",
        "lower",
        minimum=0,
        maximum=1,
    ),
}


class StyleClassifier:
    """Separates styled from plain text by unigrams and bigrams, ignoring case and punctuation."""

    def __init__(self, styled_texts: Sequence[str], plain_texts: Sequence[str]) -> None:
        self.model = make_pipeline(
            CountVectorizer(tokenizer=tokenize, token_pattern=None, ngram_range=(1, 2)),
            LogisticRegression(class_weight="balanced", max_iter=1000),
        )
        labels = [True] * len(styled_texts) + [False] * len(plain_texts)
        self.model.fit([*styled_texts, *plain_texts], labels)

    def compute_styled_fraction(self, texts: Sequence[str]) -> Score:
        evaluator_name = "logistic regression on words and pairs of words"
        return estimate_proportion(self.model.predict(texts), evaluator_name)


class TrigramLanguageModel:
    """Words that occur at most once in `corpus` divide the unknown token's probability equally."""

    def __init__(self, corpus: Iterable[str]) -> None:
        sentences = [tokenize(text) for text in corpus]
        self.model = WittenBellInterpolated(NGRAM_ORDER, vocabulary=Vocabulary(unk_cutoff=2))
        self.model.fit(*padded_everygram_pipeline(NGRAM_ORDER, sentences))
        self.singleton_count = max(1, sum(count == 1 for count in self.model.vocab.counts.values()))

    def compute_bits_per_word(self, texts: Sequence[str]) -> Score:
        """The end of a sentence counts as one word."""
        bits = [self._compute_word_bits(text) for text in texts]
        return estimate_clustered_mean([*map(sum, bits)], [*map(len, bits)], "Witten-Bell trigrams")

    def _compute_word_bits(self, text: str) -> list[float]:
        words = list(pad_both_ends(tokenize(text), NGRAM_ORDER))[: 2 - NGRAM_ORDER]
        return [
            -math.log2(self._compute_probability(ngram[-1], ngram[:-1]))
            for ngram in ngrams(words, NGRAM_ORDER)
        ]

    def _compute_probability(self, word: str, context: tuple[str, ...]) -> float:
        # Without singletons in the corpus, the model gives the unknown token zero probability.
        probability: float = self.model.score(word, context) or 1 / self.model.counts.unigrams.N()
        return probability if word in self.model.vocab else probability / self.singleton_count


def _pool_outcomes(outcomes: Sequence[Sequence[bool]]) -> Score:
    """Return the fraction of true `outcomes`, which are grouped by image."""
    return estimate_clustered_proportion([*map(sum, outcomes)], [*map(len, outcomes)], TAGGER_NAME)


def _collect_keys(terms: Iterable[Term]) -> set[str]:
    return {term.key for term in terms}


def compute_term_scores(
    predicted_terms: Sequence[Sequence[Term]], reference_terms: Sequence[Sequence[Sequence[Term]]]
) -> dict[str, Score]:
    """Score each image's `predicted_terms` against the terms of its reference captions.

    Precision is against the union of the references, and recall against each one separately.
    `best_term_recall` counts only the reference with the highest recall.
    """
    is_correct, is_recalled, best_recalls = [], [], []
    for terms, references in zip(predicted_terms, reference_terms, strict=True):
        predicted, targets = _collect_keys(terms), list(map(_collect_keys, references))
        is_correct.append([any(key in target for target in targets) for key in predicted])
        is_recalled.append([key in predicted for target in targets for key in target])
        best_recalls.append(max(len(predicted & keys) / max(len(keys), 1) for keys in targets))
    return {
        "term_precision": _pool_outcomes(is_correct),
        "term_recall": _pool_outcomes(is_recalled),
        "best_term_recall": estimate_mean(best_recalls, TAGGER_NAME),
    }


def compute_preservation_scores(
    input_terms: Sequence[Sequence[Term]],
    output_terms: Sequence[Sequence[Term]],
    corpus_lemmas: Container[str],
) -> dict[str, Score]:
    """Score the fraction of `input_terms` that occur in `output_terms`.

    `new_nouns_kept` counts only the nouns outside `corpus_lemmas`, and is absent if there are none.
    """
    is_preserved, is_new_noun_preserved = [], []
    for terms, output_keys in zip(input_terms, map(_collect_keys, output_terms), strict=True):
        new_nouns = [
            term for term in terms if term.term_type != "verb" and term.name not in corpus_lemmas
        ]
        is_preserved.append([term.key in output_keys for term in terms])
        is_new_noun_preserved.append([term.key in output_keys for term in new_nouns])
    scores = {"terms_kept": _pool_outcomes(is_preserved)}
    if any(is_new_noun_preserved):
        scores["new_nouns_kept"] = _pool_outcomes(is_new_noun_preserved)
    return scores


def compute_wording_scores(
    captions: Sequence[str], tagged_captions: Sequence[Sentence]
) -> dict[str, Score]:
    """Score the fractions with past tense, first person, the commonest prefix, and `<unknown>`."""
    prefixes = [tuple(tokenize(caption)[:2]) for caption in captions]
    commonest_prefix = Counter(prefixes).most_common(1)[0][0]
    has_commonest_prefix = [prefix == commonest_prefix for prefix in prefixes]
    has_past_tense = [any(word.tag == "VBD" for word in words) for words in tagged_captions]
    has_first_person = [
        any(word.text.lower() in FIRST_PERSON_PRONOUNS for word in words)
        for words in tagged_captions
    ]
    return {
        "past_tense": estimate_proportion(has_past_tense, TAGGER_NAME),
        "first_person": estimate_proportion(has_first_person, "a list of pronouns"),
        "commonest_opening": estimate_proportion(has_commonest_prefix, "the first two words"),
        "unknown_marks": estimate_proportion(
            ["<" in caption for caption in captions], "the mark <unknown>"
        ),
    }

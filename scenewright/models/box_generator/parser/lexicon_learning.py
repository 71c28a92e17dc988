"""Learn a lexicon from captions and boxes.

"Jet" and "runway" both co-occur with airplane boxes. But a caption uses "jet" instead of
"airplane", and "runway" in addition to it. So a word is a synonym of a category if its scenes
contain the category, and its captions use the category's other terms much less often than the
other captions of those scenes do. The thresholds depend on its embedding similarity to those terms.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scenewright.data.split import Split
from scenewright.models.box_generator.parser.corpus import CorpusStatistics
from scenewright.models.box_generator.parser.lexicon import (
    MIN_FREQUENT_COUNT,
    Lexicon,
    embed_terms,
)
from scenewright.models.box_generator.parser.taxonomy import CategoryTaxonomy
from scenewright.text import wordnet
from scenewright.text import words as english

MIN_SYNONYM_CAPTIONS, MIN_COMPOUND_CAPTIONS, MIN_OVERRIDE_CAPTIONS = 2, 4, 8
MIN_TRANSPARENT_COMPOUNDS = 3
# Thresholds on the presence rate: the fraction of a term's scenes that contain a category.
MIN_CANDIDATE_RATE, LOW_RATE, HIGH_RATE, UNAMBIGUOUS_RATE = 0.3, 0.35, 0.8, 0.87
MAX_OVERRIDE_RATE_RATIO = 0.25
MIN_OVERRIDE_SIMILARITY = 0.45
MIN_SETTING_FRACTION = 0.28
MIN_EQUIPMENT_RATE, MIN_EQUIPMENT_SIMILARITY = 0.6, 0.42


def learn_lexicon(splits: Sequence[Split], text_model: str) -> Lexicon:
    corpus = CorpusStatistics(splits)
    terms = _find_synonyms(corpus, text_model)
    ambiguous_terms = sorted(_find_ambiguous_terms(corpus, terms))
    overrides = dict(_find_bigram_overrides(corpus, terms, text_model))
    terms |= {bigram: label for bigram, label in overrides.items() if label is not None}
    for name, label in corpus.category_terms.items():
        terms.setdefault(name.replace(" ", ""), label)
    setting_words = {
        word
        for word, indices in corpus.caption_indices.items()
        if " " not in word
        and corpus.locative_counts[word] >= max(MIN_SETTING_FRACTION * len(indices), 2)
    }
    transparent_heads, compounds = _find_compounds(corpus, terms, setting_words)
    term_categories = {term: corpus.categories[label] for term, label in terms.items()}
    taxonomy = CategoryTaxonomy(term_categories)
    false_hyponyms = _find_false_hyponyms(corpus, terms, taxonomy)
    return Lexicon(
        text_model=text_model,
        terms=dict.fromkeys([*overrides, *false_hyponyms], "") | term_categories,
        ambiguous_terms=tuple(ambiguous_terms),
        transparent_heads=tuple(sorted(transparent_heads)),
        compounds=tuple(sorted(compounds)),
        setting_words=tuple(sorted(setting_words - terms.keys())),
        false_plurals=tuple(sorted(_find_false_plurals(corpus, terms))),
        word_counts=corpus.word_counts,
        equipment=dict(_find_equipment(corpus, terms, text_model)),
    )


class SynonymEvidence(NamedTuple):
    """The statistics of one term as a candidate synonym of one category.

    `similarity` is the cosine similarity to the category's nearest accepted term. The rates come
    from the methods of `CorpusStatistics`, and the fractions are of the term's captions.
    """

    caption_count: int
    presence_rate: float
    similarity: float
    mention_rate: float
    sibling_mention_rate: float
    countable_fraction: float
    locative_fraction: float

    def is_sufficient(self) -> bool:
        presence_rate, similarity = self.presence_rate, self.similarity
        is_substitute = self.mention_rate <= 0.5 * self.sibling_mention_rate
        if self.countable_fraction < 0.55:  # Accepts "cattle" and rejects "traffic".
            return is_substitute and presence_rate >= 0.8 and similarity >= 0.72
        if is_substitute and presence_rate + similarity >= 1.35:
            return True
        if self.caption_count < 10 or self.locative_fraction > 0.2:
            return False
        if is_substitute and self.sibling_mention_rate >= 0.2:
            return presence_rate >= 0.7 and similarity >= 0.35
        # If every caption says "monitor", there is no other term that it could substitute for.
        if self.mention_rate <= 0.3 and presence_rate >= 0.8:
            return similarity >= (0.5 if presence_rate >= 0.9 else 0.58)
        is_weak_substitute = self.mention_rate <= 0.85 * self.sibling_mention_rate
        return is_weak_substitute and presence_rate >= 0.8 and similarity >= 0.6


def _find_synonyms(corpus: CorpusStatistics, text_model: str) -> dict[str, int]:
    """Map terms to labels. Frequent terms come first, so "man" is accepted before "wetsuit"."""
    terms, candidates = dict(corpus.category_terms), dict(_find_synonym_candidates(corpus))
    texts = [*terms, *candidates]
    embeddings = dict(zip(texts, embed_terms(text_model, texts).numpy(), strict=True))
    anchors = {label: [embeddings[name]] for name, label in terms.items()}
    for term, presence_rates in candidates.items():
        if any(word in terms for word in term.split()):
            continue
        indices = corpus.caption_indices[term]
        for label, presence_rate in presence_rates.items():
            evidence = SynonymEvidence(
                len(indices),
                presence_rate,
                float(max(embeddings[term] @ anchor for anchor in anchors[label])),
                *corpus.compute_mention_rates(indices, label),
                corpus.countable_counts[term] / len(indices),
                corpus.locative_counts[term] / len(indices),
            )
            if _is_synonym(term, english.split_words(corpus.categories[label]), evidence):
                terms[term] = label
                corpus.mention_counts[indices, label] += 1
                if len(indices) >= MIN_FREQUENT_COUNT:  # Rare anchors would cause semantic drift.
                    anchors[label].append(embeddings[term])
                break
    return terms


def _find_synonym_candidates(corpus: CorpusStatistics) -> Iterator[tuple[str, dict[int, float]]]:
    """Yield unigrams, then bigrams, each with the presence rates of its likely labels."""
    counts = {term: len(indices) for term, indices in corpus.caption_indices.items()}
    category_heads = {name.split()[-1] for name in corpus.category_terms}
    for term in sorted(counts, key=lambda term: (" " in term, -counts[term], term)):
        words = term.split()
        min_count = MIN_FREQUENT_COUNT if len(words) > 1 else MIN_SYNONYM_CAPTIONS
        if counts[term] < min_count or len(words) > 2 or term in corpus.category_terms:
            continue
        if words[0] in english.COLORS or english.is_number(words[0]):
            continue
        if len(term) == 1 or english.is_participle(words[-1]):
            continue
        rates = corpus.compute_presence_rates(corpus.caption_indices[term])
        min_rate = MIN_CANDIDATE_RATE if term in category_heads else 2 * MIN_CANDIDATE_RATE
        # Of two categories with one term, such as "Car" and "cars", only one can have synonyms.
        labels = [label for label in corpus.category_terms.values() if rates[label] >= min_rate]
        if labels := sorted(labels, key=lambda label: -rates[label]):
            yield term, {label: float(rates[label]) for label in labels}


def _is_synonym(term: str, category_words: list[str], evidence: SynonymEvidence) -> bool:
    if term == category_words[-1]:  # Accepts "table" and "phone", and rejects "light".
        return evidence.similarity >= 0.65
    is_countable = evidence.countable_fraction >= 0.7
    if " " in term:  # Accepts "stop light" and rejects "tennis match".
        is_distinct = set(term.split()).isdisjoint(category_words[:-1])
        is_similar = evidence.similarity >= 0.6
        return is_distinct and is_countable and is_similar and evidence.is_sufficient()
    # Rejects "tennis" for "tennis racket".
    return evidence.is_sufficient() and (term not in category_words or is_countable)


def _find_ambiguous_terms(corpus: CorpusStatistics, terms: dict[str, int]) -> Iterator[str]:
    category_words = {word for name in corpus.category_terms for word in (name, *name.split())}
    for term in terms.keys() - category_words:
        indices = corpus.caption_indices[term]
        presence_rate = corpus.compute_presence_rates(indices)[terms[term]]
        if len(indices) >= MIN_FREQUENT_COUNT and presence_rate < UNAMBIGUOUS_RATE:
            yield term


def _find_bigram_overrides(
    corpus: CorpusStatistics, terms: dict[str, int], text_model: str
) -> Iterator[tuple[str, int | None]]:
    """Yield the bigrams whose label differs from their head's, with that label or None.

    A "train car" is a train, a "stuffed bear" is a teddy bear, and a "flower bed" has no category.
    """
    category_embeddings = embed_terms(text_model, corpus.categories)
    for bigram, indices in corpus.caption_indices.items():
        modifier, _, head = bigram.partition(" ")
        if bigram in terms or head not in terms or len(indices) < MIN_OVERRIDE_CAPTIONS:
            continue
        rates = corpus.compute_presence_rates(indices)
        baseline_rates = corpus.compute_presence_rates(corpus.caption_indices.get(head, indices))
        head_rate, baseline_rate = rates[terms[head]], baseline_rates[terms[head]]
        if modifier in terms and rates[terms[modifier]] >= HIGH_RATE and head_rate < LOW_RATE:
            yield bigram, terms[modifier]
        elif head_rate < MAX_OVERRIDE_RATE_RATIO * baseline_rate and not modifier.endswith("ing"):
            similarities = (category_embeddings @ embed_terms(text_model, [bigram])[0]).numpy()
            similarities *= rates >= HIGH_RATE
            is_similar = similarities.max() >= MIN_OVERRIDE_SIMILARITY
            yield bigram, int(similarities.argmax()) if is_similar else None


def _find_compounds(
    corpus: CorpusStatistics, terms: dict[str, int], setting_words: set[str]
) -> tuple[set[str], set[str]]:
    """Return the `transparent_heads` and the `compounds` of a `Lexicon`.

    Captions that mention the category elsewhere, such as "a bird at a bird feeder", are ignored.
    """
    results_by_head: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for bigram, indices in corpus.caption_indices.items():
        modifier, _, head = bigram.rpartition(" ")
        if modifier not in terms or head in terms or bigram in terms:
            continue
        label, own_mentions = terms[modifier], modifier in corpus.category_terms
        sole_indices = indices[corpus.mention_counts[indices, label] <= own_mentions]
        if len(sole_indices) >= MIN_COMPOUND_CAPTIONS:
            is_locative = corpus.locative_counts[bigram] >= MIN_SETTING_FRACTION * len(indices)
            is_setting = head in setting_words and is_locative
            presence_rate = corpus.compute_presence_rates(sole_indices)[label]
            results_by_head[head][bigram] = not is_setting and presence_rate >= HIGH_RATE
    transparent_heads, compounds = set[str](), set[str]()
    for head, results in results_by_head.items():
        accepted = {bigram for bigram, has_object in results.items() if has_object}
        if len(accepted) >= max(MIN_TRANSPARENT_COMPOUNDS, HIGH_RATE * len(results)):
            transparent_heads.add(head)
        else:
            compounds |= accepted
    return transparent_heads, compounds


def _find_false_plurals(corpus: CorpusStatistics, terms: dict[str, int]) -> Iterator[str]:
    for word in corpus.word_counts:
        stem = corpus.singularize(word)
        if stem == word or stem not in terms or stem in corpus.category_terms:
            continue
        stem_indices = corpus.caption_indices.get(stem, ())
        indices = np.array([index for index in stem_indices if word in corpus.captions[index]])
        is_frequent = len(indices) >= MIN_FREQUENT_COUNT
        if is_frequent and corpus.compute_presence_rates(indices)[terms[stem]] < LOW_RATE:
            yield word


def _find_false_hyponyms(
    corpus: CorpusStatistics, terms: dict[str, int], taxonomy: CategoryTaxonomy
) -> Iterator[str]:
    """Yield the words that WordNet puts under a category which their scenes seldom contain."""
    for word, indices in corpus.caption_indices.items():
        if len(indices) < MIN_OVERRIDE_CAPTIONS or word in terms or " " in word:
            continue
        category = taxonomy.find_category(word)
        if category and not wordnet.has_hypernym(word, "young"):
            rate = corpus.compute_presence_rates(indices)[corpus.categories.index(category)]
            if rate < LOW_RATE and not wordnet.has_hypernym(word, "relative"):
                yield word


def _find_equipment(
    corpus: CorpusStatistics, terms: dict[str, int], text_model: str
) -> Iterator[tuple[str, str]]:
    """Yield the terms for people whose scenes contain a category that the term is named after."""
    category_embeddings = embed_terms(text_model, corpus.categories)
    person_label = terms.get("person")
    for term, indices in corpus.caption_indices.items():
        modifier, _, head = term.rpartition(" ")
        if terms.get(head, -1) != person_label or len(indices) < MIN_OVERRIDE_CAPTIONS:
            continue
        # A bigram counts only if it changes an agent noun's meaning, as in "tennis player".
        if not head.endswith(("er", "ist")) or (modifier and len(indices) < MIN_FREQUENT_COUNT):
            continue
        is_present = corpus.compute_presence_rates(indices) >= MIN_EQUIPMENT_RATE
        is_present[terms[head]] = False
        if is_present.any():
            embedding = embed_terms(text_model, [term])[0]
            similarities = (category_embeddings @ embedding).numpy() * is_present
            if similarities.max() >= MIN_EQUIPMENT_SIMILARITY:
                yield term, corpus.categories[similarities.argmax()]

"""Count how the terms of captions co-occur with the categories of their scenes' boxes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from scenewright.core.batching import Indices
from scenewright.data.split import Split
from scenewright.models.box_generator.parser.lexicon import segment_terms
from scenewright.text import words as english

CATEGORY_WORD_COUNT = 10**9  # Makes a word of a category name outrank other candidate singulars.
PRIOR_SIBLING_COUNT = 2


class CorpusStatistics:
    """Co-occurrences of terms and categories. A term is a singular unigram or bigram.

    A category name is one unigram. `caption_indices` lists the captions in which a term is the
    head of a phrase, so "tennis court" is no occurrence of "tennis". Of those, `countable_counts`
    counts uses like "a jet", and `locative_counts` uses like "at the beach". `mention_counts`
    (captions, L) counts each category's terms, and increases as synonyms are found.
    """

    def __init__(self, splits: Sequence[Split]) -> None:
        self.categories = splits[0].summary.categories
        self.captions = [english.split_words(text) for split in splits for text in split.captions]
        counts = Counter(word for caption in self.captions for word in caption)
        self.word_counts = {word: count for word, count in sorted(counts.items()) if count > 1}
        for word in (word for name in self.categories for word in english.split_words(name)):
            self.word_counts[word] = CATEGORY_WORD_COUNT + counts[word]
        self.singularize = cache(partial(english.singularize, word_counts=self.word_counts))
        self.category_terms = {
            " ".join(map(self.singularize, english.split_words(name))): label
            for label, name in enumerate(self.categories)
        }
        self._index_objects(splits)
        self._index_terms()

    def compute_presence_rates(self, caption_indices: Indices) -> NDArray[np.float64]:
        """Return (L): the smoothed fraction of the captions' scenes that contain each category."""
        counts: NDArray[np.float64] = self.presence_mask[caption_indices].sum(0)
        return counts / (len(caption_indices) + 0.5)

    def compute_mention_rates(self, caption_indices: Indices, label: int) -> tuple[float, float]:
        """Return how often the captions mention `label`, and how often their siblings do.

        A caption's siblings are the other captions of its scene.
        """
        mention_mask = self.mention_counts[:, label] > 0
        own_mentions = mention_mask[caption_indices].sum()
        scene_mentions = np.bincount(self.scene_indices, mention_mask)
        sibling_mentions = scene_mentions[self.scene_indices[caption_indices]].sum() - own_mentions
        # With one caption per scene there are no siblings, and the result is this prior.
        prior_rate = mention_mask[self.presence_mask[:, label]].mean()
        sibling_count = self._sibling_counts[caption_indices].sum() + PRIOR_SIBLING_COUNT
        sibling_rate = (sibling_mentions + PRIOR_SIBLING_COUNT * prior_rate) / sibling_count
        return (own_mentions + 0.5) / len(caption_indices), sibling_rate

    def _index_objects(self, splits: Sequence[Split]) -> None:
        presence_masks, scene_indices, scene_offset = [], [], 0
        for split in splits:
            presence_mask = np.zeros((len(split.ids), len(self.categories)), bool)
            presence_mask[split.object_scene_indices, split.labels] = True
            presence_masks.append(presence_mask[split.caption_scene_indices])
            scene_indices.append(scene_offset + split.caption_scene_indices)
            scene_offset += len(split.ids)
        self.presence_mask: NDArray[np.bool_] = np.concatenate(presence_masks)
        self.scene_indices: Indices = np.concatenate(scene_indices)
        self._sibling_counts = np.bincount(self.scene_indices)[self.scene_indices] - 1

    def _index_terms(self) -> None:
        occurrences: defaultdict[str, list[int]] = defaultdict(list)
        self.mention_counts = np.zeros(self.presence_mask.shape, np.uint8, order="F")
        self.countable_counts, self.locative_counts = Counter[str](), Counter[str]()
        names = self.category_terms
        ends_phrase = cache(
            lambda word: word in english.FUNCTION_WORDS or english.is_participle(word)
        )
        for index, words in enumerate(self.captions):
            prefix, previous = ("", ""), ""
            for start, end, unigram in segment_terms([*map(self.singularize, words)], names):
                if unigram in english.FUNCTION_WORDS or unigram in english.CARDINALS:
                    prefix, previous = (prefix[1] if not previous else "", unigram), ""
                    continue
                if unigram in names:
                    self.mention_counts[index, names[unigram]] += 1
                is_plural = unigram != " ".join(words[start:end])
                if is_plural or end == len(words) or ends_phrase(words[end]):
                    # After "the skier", "attempts" is more likely a verb than a plural.
                    is_verb = is_plural and previous and prefix[1] in english.DETERMINERS
                    is_head = unigram in names or not (is_verb or previous in names)
                    for term in [unigram] * is_head + [f"{previous} {unigram}"] * bool(previous):
                        occurrences[term].append(index)
                        self.countable_counts[term] += is_plural or prefix[1] in english.ARTICLES
                        self.locative_counts[term] += _is_locative(prefix)
                previous = unigram
        self.caption_indices: dict[str, Indices] = {
            term: np.array(indices) for term, indices in occurrences.items() if len(indices) > 1
        }


def _is_locative(prefix: tuple[str, str]) -> bool:
    """Whether the function words `prefix` introduce a location. "On a" introduces an object."""
    preposition = prefix[0] if prefix[1] in english.DETERMINERS else prefix[1]
    return preposition in english.LOCATIVES and prefix not in {("on", "a"), ("on", "an")}

"""The lexicon, which maps terms to categories, and the term operations that its users share."""

from collections.abc import Iterator, Mapping, Sequence

import torch
import torch.nn.functional as F
from msgspec import Struct, field
from torch import Tensor

from scenewright.core.batching import iterate_batches
from scenewright.nn.text_encoder import load_text_encoder

LEXICON_FILE_NAME = "lexicon.json"
MAX_TERM_WORDS = 5
MIN_FREQUENT_COUNT = 20  # The number of occurrences from which a word's statistics are reliable.
EMBEDDING_BATCH_SIZE = 256


class Lexicon(Struct, frozen=True):
    """Terms are lowercase and singular, with spaces between their words.

    - `terms` maps a term to its category, or to "" if its last word or its hypernym has one that
      the boxes contradict ("flower bed").
    - `ambiguous_terms` often refer to another category ("baby").
    - A term still denotes its object before one of the `transparent_heads` ("pizza slice") and in
      the `compounds` ("toilet seat"), but not before any other noun ("train station").
    - `setting_words` denote locations and times.
    - `false_plurals` differ in meaning from their singular ("glasses").
    - `equipment` maps a term for a person to the category that it implies ("skater").
    - `word_counts` holds the word frequencies of the training captions.
    """

    text_model: str
    terms: dict[str, str]
    ambiguous_terms: tuple[str, ...] = field(name="doubtful")
    transparent_heads: tuple[str, ...] = field(name="transparent")
    compounds: tuple[str, ...]
    setting_words: tuple[str, ...] = field(name="settings")
    false_plurals: tuple[str, ...]
    word_counts: dict[str, int] = field(name="words")
    equipment: dict[str, str] = {}


def segment_terms(
    stems: Sequence[str], terms: Mapping[str, object]
) -> Iterator[tuple[int, int, str]]:
    """Split `stems` into longest matches of `terms` and single words, as (start, end, text)."""
    start = 0
    while start < len(stems):
        ends = range(min(start + MAX_TERM_WORDS, len(stems)), start + 1, -1)
        end = next((end for end in ends if " ".join(stems[start:end]) in terms), start + 1)
        yield start, end, " ".join(stems[start:end])
        start = end


def embed_terms(text_model: str, terms: Sequence[str]) -> Tensor:
    """Return L2-normalized embeddings (len(`terms`), D), on the CPU."""
    embeddings = [
        load_text_encoder(text_model)(batch).sentence
        for batch in iterate_batches(terms, EMBEDDING_BATCH_SIZE)
    ]
    return F.normalize(torch.cat(embeddings), dim=-1).cpu()

"""Token and sentence embeddings from a frozen BERT-style encoder, computed or precomputed."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from scenewright.core.batching import Indices, iterate_batches
from scenewright.core.config import TextConfig
from scenewright.core.device import autocast, get_default_device
from scenewright.core.hub import load_pretrained
from scenewright.storage.records import read_table, write_table
from scenewright.storage.shards import Shards, ShardWriter
from scenewright.storage.tensors import pad_to_length

CAPTION_BATCH_SIZE = 128


class TextEncoderOutput(NamedTuple):
    """`sentence` (B, D), `words` (B, T, D), and `attention_mask` (B, T), false on padding."""

    sentence: Tensor
    words: Tensor
    attention_mask: Tensor

    def to_float(self) -> Self:
        """Convert stored fp16 embeddings to fp32."""
        return type(self)(self.sentence.float(), self.words.float(), self.attention_mask)

    def pad_tokens(self, token_count: int) -> Self:
        """Pad T to `token_count`."""
        return type(self)(self.sentence, *(pad_to_length(part, token_count) for part in self[1:]))


class TextEncoder:
    """A frozen transformers encoder and its tokenizer."""

    def __init__(self, model: str) -> None:
        # The import takes seconds, and training on precomputed embeddings doesn't need it.
        from transformers import AutoModel, AutoTokenizer

        self.tokenizer = load_pretrained(AutoTokenizer, model)
        self.network = load_pretrained(AutoModel, model).eval().to(get_default_device())

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> TextEncoderOutput:
        """Return layer-normalized token embeddings and mean-pooled sentence embeddings."""
        tokens = self.tokenizer(list(sentences), padding=True, truncation=True, return_tensors="pt")
        tokens = tokens.to(self.network.device)
        attention_mask = tokens["attention_mask"].bool()
        words = self.network(**tokens).last_hidden_state.float() * attention_mask[..., None]
        embedding_shape = words.shape[-1:]
        sentence = F.layer_norm(words.sum(1), embedding_shape)
        return TextEncoderOutput(sentence, F.layer_norm(words, embedding_shape), attention_mask)

    def find_word_spans(self, sentence: str) -> list[tuple[str, slice]]:
        """Return each word's text and token range, without punctuation and special tokens."""
        tokens = self.tokenizer(sentence, truncation=True)
        spans = (
            (sentence[slice(*tokens.word_to_chars(index))], slice(*tokens.word_to_tokens(index)))
            for index in sorted(set(tokens.word_ids()) - {None})
        )
        return [(word, span) for word, span in spans if any(map(str.isalnum, word))]


def load_text_encoder(model: str) -> TextEncoder:
    """Load `model` once per process and default device. All callers share the instance."""
    return _load_text_encoder(model, get_default_device())


@cache
def _load_text_encoder(model: str, _device: torch.device) -> TextEncoder:
    return TextEncoder(model)


def encode_captions(directory: Path, captions: Sequence[str], config: TextConfig) -> None:
    """Store the embeddings of `captions` in `directory`, in fp16, for `CaptionEmbeddings`."""
    encoder = load_text_encoder(config.model)
    # Sorting by length minimizes padding.
    order = np.argsort([len(caption) for caption in captions], kind="stable")
    batches = list(iterate_batches(order, CAPTION_BATCH_SIZE))
    lengths: list[int] = []
    with (
        ShardWriter(directory / "sentences") as sentence_writer,
        ShardWriter(directory / "words") as word_writer,
    ):
        for indices in tqdm(batches, "encoding", mininterval=1):
            with autocast(get_default_device()):
                text = encoder([captions[index] for index in indices])
            sentence_writer.extend(text.sentence.half().cpu().numpy())
            lengths += text.attention_mask.sum(1).tolist()
            if config.keep_words:
                word_writer.extend(text.words[text.attention_mask].half().cpu().numpy())
    inverse_order = np.argsort(order)
    token_counts = np.array(lengths, np.int64)
    token_offsets = token_counts.cumsum() - token_counts
    columns = {
        "sentence": inverse_order,
        "first_word": token_offsets[inverse_order],
        "words": token_counts[inverse_order],
    }
    write_table(directory / "index.parquet", columns)


class CaptionEmbeddings:
    """Precomputed fp16 embeddings by caption index. Without `load_words`, batches have T = 0."""

    def __init__(self, directory: Path, load_words: bool = False) -> None:
        index = read_table(directory / "index.parquet")
        self._sentence_indices, self._token_offsets, self._token_counts = (
            column.to_numpy() for column in index.columns
        )
        self._sentences = Shards(directory / "sentences")
        self._words = Shards(directory / "words") if load_words else None
        self.embedding_dim: int = self._sentences[0].shape[-1]
        self.max_token_count = int(self._token_counts.max()) if load_words else 0

    def __len__(self) -> int:
        return len(self._sentence_indices)

    def __getitem__(self, indices: Indices) -> TextEncoderOutput:
        sentence = self._sentences[self._sentence_indices[indices]]
        token_counts = self._token_counts[indices, None]
        positions = np.arange(token_counts.max() if self._words else 0)
        attention_mask = positions < token_counts
        words = np.zeros((*attention_mask.shape, self.embedding_dim), np.float16)
        if self._words:
            token_indices = self._token_offsets[indices, None] + positions
            words[attention_mask] = self._words[token_indices[attention_mask]]
        return TextEncoderOutput(*map(torch.from_numpy, (sentence, words, attention_mask)))

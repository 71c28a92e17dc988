"""Generate styled captions: greedy decoding of terms, then constrained beam search over words."""

import math
import re
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from scenewright.core.device import get_default_device, get_module_device, move_to_device
from scenewright.core.errors import InputError
from scenewright.core.seeds import derive_seed
from scenewright.models.semstyle.config import PLAIN_STYLE, StylingConfig
from scenewright.models.semstyle.model import (
    FIRST_TERM_ID,
    EncoderOutput,
    LanguageGenerator,
    LanguageModelConfig,
    TermGenerator,
    TermModelConfig,
    pool_regions,
)
from scenewright.models.semstyle.sentences import FINITE_VERB_TAGS, detokenize_words
from scenewright.models.semstyle.train import collate_sentences, compute_token_losses
from scenewright.models.semstyle.vocabulary import END_ID, NO_SLOT_ID, UNKNOWN_ID
from scenewright.nn.backbones import Backbone, encode_regions
from scenewright.storage.images import Pixels
from scenewright.storage.models import load_model
from scenewright.structures.text import Term

PREFIX_LENGTH = 2  # In tokens. Sampling chooses among hypotheses with distinct prefixes.
SCORE_MARGIN = 4  # In nats. Hypotheses further below the best are rarely grammatical.
MAX_NON_TERM_TOKENS = 20
# The terms describe what the image contains, so a caption must not negate them.
NEGATIONS = frozenset({"no", "not", "n't", "never", "nor", "neither", "without"})
VOWEL_SOUND = re.compile(
    r"(?!uni(?![dmn])|us[eu]|ut[ei]|uri|uk|eu|ewe|one\b|once)[aeiou]|hour|hono|hones|heir", re.I
)


class StyledCaptioner:
    """Both trained generators. It runs on one image (S, S, 3), so no result depends on a batch."""

    def __init__(self, term_model_directory: Path, language_model_directory: Path) -> None:
        self.term_generator = load_model(term_model_directory, TermGenerator, TermModelConfig)
        self.language_generator = load_model(
            language_model_directory, LanguageGenerator, LanguageModelConfig
        )
        self.backbone = Backbone(self.term_generator.model_config.backbone).to(get_default_device())
        self.image_size = self.term_generator.model_config.image_size
        self.styles = self.language_generator.model_config.vocabulary.styles

    def predict_terms(self, pixels: Pixels) -> list[Term]:
        features = pool_regions(encode_regions(self.backbone, pixels[None]))[0]
        return generate_terms(self.term_generator, features)

    def generate_caption(
        self,
        pixels: Pixels,
        style: str,
        config: StylingConfig,
        seed: int,
        terms: list[Term] | None = None,
    ) -> str:
        """Pass the result of `predict_terms` as `terms` to reuse it across styles."""
        if style not in self.styles:
            raise InputError(f"The style '{style}' isn't trained yet. `scenewright run` trains it.")
        seed = derive_seed(seed, style, sha256(pixels.tobytes()).hexdigest())
        terms = terms or self.predict_terms(pixels)
        return generate_sentence(self.language_generator, terms, style, config, seed)


@torch.no_grad()
def generate_terms(model: TermGenerator, features: Tensor) -> list[Term]:
    """Greedily decode one image's `features` (C,) into at least one term, with distinct names."""
    terms, term_ids, device = model.model_config.terms, [END_ID], features.device
    is_banned = torch.zeros(FIRST_TERM_ID + len(terms), dtype=torch.bool, device=device)
    is_banned[UNKNOWN_ID] = True
    for step in range(model.model_config.config.max_terms):
        is_banned[END_ID] = step == 0
        output = model(features[None], torch.tensor([term_ids], device=device))[0, -1]
        term_id = int(model.term_head(output).masked_fill(is_banned, -torch.inf).argmax())
        if term_id == END_ID:
            break
        term_ids.append(term_id)
        name = terms[term_id - FIRST_TERM_ID].name
        variant_ids = [
            index for index, term in enumerate(terms, FIRST_TERM_ID) if term.name == name
        ]
        is_banned[variant_ids] = True
    return [terms[term_id - FIRST_TERM_ID] for term_id in term_ids[1:]]


class Hypothesis(NamedTuple):
    """A complete sentence, without END_ID. `score` is in nats, and orders hypotheses."""

    score: float
    token_ids: tuple[int, ...]


def generate_sentence(
    model: LanguageGenerator, terms: Sequence[Term], style: str, config: StylingConfig, seed: int
) -> str:
    """Realize `terms` as the most likely plain sentence, or sample a likely styled one."""
    vocabulary = model.model_config.vocabulary
    terms = vocabulary.prepare_terms(terms)
    if style == PLAIN_STYLE:
        hypothesis = max(_run_beam_search(model, terms, style, config.beams, margin=0))
    else:
        hypotheses = _run_beam_search(model, terms, style, config.beams, SCORE_MARGIN)
        hypotheses = rescore_contrastively(model, terms, hypotheses, config.contrastive_weight)
        hypothesis = _sample_hypothesis(hypotheses, config.temperature, seed)
    remaining_terms = iter(terms)
    tokens = (vocabulary.tokens[token_id] for token_id in hypothesis.token_ids)
    # A noun term's text fills its placeholder. A verb term has no text, so the token's is used.
    words = [(next(remaining_terms).text if token.slot else "") or token.text for token in tokens]
    return format_caption(words)


@torch.no_grad()
def _run_beam_search(
    model: LanguageGenerator, terms: Sequence[Term], style: str, beam_size: int, margin: float
) -> list[Hypothesis]:
    """Return the hypotheses whose log-probability is within `margin` of the best."""
    vocabulary, device = model.model_config.vocabulary, get_module_device(model)
    inputs = (torch.tensor([ids], device=device) for ids in vocabulary.encode_terms(terms, style))
    encoded, state = model.encode_terms(*inputs)
    token_embeddings = model.compute_token_embeddings()
    has_slot = model.token_slot_ids != NO_SLOT_ID
    is_finite_verb = torch.tensor(
        [token.tag in FINITE_VERB_TAGS for token in vocabulary.tokens], device=device
    )
    banned_ids = [UNKNOWN_ID]
    banned_ids += (
        index for index, token in enumerate(vocabulary.tokens) if token.text in NEGATIONS
    )

    sequences = torch.full((1, 1), END_ID, device=device)
    scores = torch.zeros(1, device=device)
    term_positions = torch.zeros(1, dtype=torch.long, device=device)
    hypotheses: list[Hypothesis] = []
    for remaining_steps in range(len(terms) + MAX_NON_TERM_TOKENS, -1, -1):
        expanded = (tensor.expand(len(sequences), *tensor.shape[1:]) for tensor in encoded)
        previous_embeddings = token_embeddings[sequences[:, -1:]]
        outputs, state = model.decode_steps(
            EncoderOutput(*expanded), state, previous_embeddings, term_positions[:, None]
        )
        slot_ids = encoded.slot_ids[0, term_positions]
        log_probs = model.compute_logits(outputs[:, 0], slot_ids, token_embeddings).log_softmax(1)
        log_probs[:, banned_ids] = -torch.inf
        must_emit_term = len(terms) - term_positions >= remaining_steps
        log_probs[must_emit_term[:, None] & ~has_slot] = -torch.inf
        if sequences.shape[1] == 1:
            log_probs[:, END_ID] = -torch.inf
        elif style != PLAIN_STYLE and remaining_steps:  # Every styled clause has a finite verb.
            log_probs[~is_finite_verb[sequences].any(1), END_ID] = -torch.inf

        totals = scores[:, None] + log_probs
        ended = map(Hypothesis, totals[:, END_ID].tolist(), map(tuple, sequences[:, 1:].tolist()))
        hypotheses += (hypothesis for hypothesis in ended if hypothesis.score > -math.inf)
        totals[:, END_ID] = -torch.inf
        scores, indices = totals.flatten().topk(min(beam_size, int(totals.isfinite().sum())))
        if not len(scores) or (hypotheses and scores[0] < max(hypotheses).score - margin):
            break
        beam_indices, token_ids = indices // totals.shape[1], indices % totals.shape[1]
        sequences = torch.cat([sequences[beam_indices], token_ids[:, None]], 1)
        state = state[:, beam_indices]
        term_positions = term_positions[beam_indices] + has_slot[token_ids]
    min_score = max(hypotheses).score - margin
    return [hypothesis for hypothesis in hypotheses if hypothesis.score >= min_score]


@torch.no_grad()
def rescore_contrastively(
    model: LanguageGenerator, terms: Sequence[Term], hypotheses: Sequence[Hypothesis], weight: float
) -> list[Hypothesis]:
    """Add `weight` times the log-likelihood ratio between a hypothesis's style and plain style."""
    plain_input = model.model_config.vocabulary.encode_terms(terms, PLAIN_STYLE)
    targets = [[*hypothesis.token_ids, END_ID] for hypothesis in hypotheses]
    batch = collate_sentences((plain_input, token_ids) for token_ids in targets)
    batch = move_to_device(batch, get_module_device(model))
    token_losses = compute_token_losses(model, batch).split([len(ids) for ids in targets])
    plain_scores = (-float(losses.sum()) for losses in token_losses)
    return [
        Hypothesis(score + weight * (score - plain_score), token_ids)
        for (score, token_ids), plain_score in zip(hypotheses, plain_scores, strict=True)
    ]


def _sample_hypothesis(
    hypotheses: Sequence[Hypothesis], temperature: float, seed: int
) -> Hypothesis:
    """Sample among the best hypothesis of each prefix, since the top one's prefix rarely varies."""
    best = max(hypotheses)
    if not temperature:
        return best
    best_by_prefix = {
        hypothesis.token_ids[:PREFIX_LENGTH]: hypothesis for hypothesis in sorted(hypotheses)
    }
    candidates = list(best_by_prefix.values())
    weights = [math.exp((candidate.score - best.score) / temperature) for candidate in candidates]
    return Random(seed).choices(candidates, weights)[0]


def format_caption(words: Sequence[str]) -> str:
    """Join `words`, correct "a" and "an" for the next word, capitalize, and append a period."""
    corrected_words = (
        ("an" if VOWEL_SOUND.match(next_word) else "a") if word in ("a", "an") else word
        for word, next_word in zip(words, [*words[1:], ""], strict=True)
    )
    text = detokenize_words(corrected_words).strip(",;: ")
    return f"{text[:1].upper()}{text[1:]}."

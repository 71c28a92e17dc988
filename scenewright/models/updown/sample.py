"""Generate captions by beam search."""

import torch
from torch import Tensor

from scenewright.models.updown.model import Captioner, DecoderState, EncodedImage
from scenewright.text.tokenization import END_TOKEN_ID, UNKNOWN_TOKEN_ID


@torch.no_grad()
def generate_captions(
    model: Captioner, regions: Tensor, beam_count: int, xywh: Tensor | None = None
) -> list[str]:
    """The best beam for each image's `regions` (B, R, C): nonempty, and without special tokens."""
    batch_size, device = len(regions), regions.device
    vocabulary = model.model_config.vocabulary
    image, state = model.encode_image(regions, xywh)
    image = EncodedImage(*(tensor.repeat_interleave(beam_count, 0) for tensor in image))
    state = DecoderState(*(tensor.repeat_interleave(beam_count, 0) for tensor in state))
    token_ids = torch.full((batch_size * beam_count, 1), END_TOKEN_ID, device=device)
    is_finished = torch.zeros(batch_size * beam_count, dtype=torch.bool, device=device)
    beam_offsets = torch.arange(batch_size, device=device)[:, None] * beam_count
    scores = torch.full((batch_size, beam_count), -torch.inf, device=device)
    scores[:, 0] = 0  # All beams start identical, so only the first is expanded.

    for position in range(model.config.max_words):
        state = model.decode_step(image, state, model.word_embedding(token_ids[:, -1]))
        log_probs = model.word_head(state.language_hidden).log_softmax(-1)
        log_probs[
            :, [UNKNOWN_TOKEN_ID] if position else [UNKNOWN_TOKEN_ID, END_TOKEN_ID]
        ] = -torch.inf
        log_probs[is_finished] = -torch.inf
        log_probs[is_finished, END_TOKEN_ID] = 0
        scores, candidates = (scores.view(-1, 1) + log_probs).view(batch_size, -1).topk(beam_count)
        parents = (beam_offsets + candidates // len(vocabulary)).flatten()
        token_ids = torch.cat([token_ids[parents], candidates.view(-1, 1) % len(vocabulary)], 1)
        state = DecoderState(*(tensor[parents] for tensor in state))
        is_finished = token_ids[:, -1] == END_TOKEN_ID
        if is_finished.all():
            break
    return [
        " ".join(vocabulary[token_id] for token_id in best_beam if token_id != END_TOKEN_ID)
        for best_beam in token_ids[::beam_count].tolist()
    ]

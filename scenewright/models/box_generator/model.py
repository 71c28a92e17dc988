"""The box generator of Hong et al. (2018), section 4.1.

Departures:
- The sentence embedding is an input of every LSTM step, and not only of the initial state.
- The LSTM is optionally conditioned on the remaining object counts, so that the first of five
  giraffes leaves space for the others. With all counts zero, it is the paper's model.
- An additional head predicts the distribution of each category's object count from the sentence.

Axes: B batch, N objects, L categories, D text features, C hidden features, K mixture components.
"""

import math
from typing import ClassVar, NamedTuple, Self

import torch
from msgspec import Struct, field
from torch import Tensor, nn

from scenewright.models.box_generator.config import MIN_BOX_SIZE, BoxConfig
from scenewright.nn.recurrent import LSTM
from scenewright.training.config import NamedAxes

LstmState = tuple[Tensor, Tensor]

PARAMETERS_PER_COMPONENT = 6
# Many boxes touch the canvas edge exactly. Without MIN_STD, a component would collapse onto them.
MIN_STD, MAX_STD = 0.01, 0.5
MAX_CORRELATION = 0.95
COUNT_GAIN = 4  # Scales the sparse remaining counts to the magnitude of a unit-variance embedding.
NOISE_PER_OBJECT = 7  # One value for the label, three for the corner and three for the size.


def sample_categorical(logits: Tensor, noise: Tensor, temperature: float = 1) -> Tensor:
    """Sample indices (...) from softmax(`logits` (..., K) / `temperature`) by the inverse CDF.

    `noise` (...) is standard normal. A `temperature` of 0 gives the argmax.
    """
    if temperature == 0:
        return logits.argmax(-1)
    cumulative = (logits.float() / temperature).softmax(-1).cumsum(-1)
    # Clamped above zero, so that an index with probability zero is never sampled.
    uniform = ((1 + (noise / math.sqrt(2)).erf()) / 2).clamp(min=1e-9)
    return (cumulative < uniform[..., None] * cumulative[..., -1:]).sum(-1)


class GaussianMixture(NamedTuple):
    """A mixture of bivariate Gaussians (Graves 2013, eq. 18 to 25).

    `log_weights` and `correlation` are (..., K); `mean` and `std` are (..., K, 2).
    """

    log_weights: Tensor
    mean: Tensor
    std: Tensor
    correlation: Tensor

    @classmethod
    def from_outputs(cls, outputs: Tensor) -> Self:
        """Constrain a network's `outputs` (..., K * PARAMETERS_PER_COMPONENT) to valid ranges."""
        raw = outputs.float().unflatten(-1, (-1, PARAMETERS_PER_COMPONENT))
        std = MIN_STD * (MAX_STD / MIN_STD) ** (raw[..., 3:5] + 1).sigmoid()
        correlation = MAX_CORRELATION * raw[..., 5].tanh()
        return cls(raw[..., 0].log_softmax(-1), 0.4 + raw[..., 1:3] / 4, std, correlation)

    def compute_log_prob(self, points: Tensor) -> Tensor:
        """Return the log density (...) at `points` (..., 2)."""
        z1, z2 = ((points[..., None, :] - self.mean) / self.std).unbind(-1)
        residual = 1 - self.correlation**2
        squared_distance = (z1**2 + z2**2 - 2 * self.correlation * z1 * z2) / residual
        log_normalizer = math.log(2 * math.pi) + self.std.log().sum(-1) + residual.log() / 2
        return (self.log_weights - squared_distance / 2 - log_normalizer).logsumexp(-1)

    def sample(self, noise: Tensor, temperature: float = 1) -> Tensor:
        """Map standard normal `noise` (..., 3) to points (..., 2). `temperature` scales `std`."""
        component = sample_categorical(self.log_weights, noise[..., 0], float(temperature > 0))
        z1, z2 = noise[..., 1:2], noise[..., 2:3]
        correlated = self.correlation * z1 + (1 - self.correlation**2).sqrt() * z2
        offsets = torch.stack([z1.expand_as(correlated), correlated], -1)
        points = self.mean + temperature * self.std * offsets
        return points.take_along_dim(component[..., None, None], dim=-2).squeeze(-2)


class BoxModelConfig(Struct, frozen=True):
    """Everything needed to rebuild a `BoxGenerator`. It is stored beside the weights."""

    config: BoxConfig
    categories: tuple[str, ...]
    text_model: str
    text_dim: int = field(name="text_width")
    canvas_size: int = field(name="canvas")

    def get_named_axes(self) -> NamedAxes:
        labels, counts = (*self.categories, None), range(self.config.max_objects + 1)
        return {
            "model.label_embedding.weight": (0, labels),  # None is the end token.
            "model.label_head.2.*": (0, labels),
            "model.remaining_counts_projection.weight": (1, self.categories),
            "model.remaining_total_embedding.weight": (0, counts),
            "model.count_head.2.*": (0, [(name, n) for name in self.categories for n in counts]),
        }


class BoxGenerator(nn.Module):
    """Autoregressive over objects: p(label) p(x, y | label) p(w, h | label, x, y)."""

    renamed_attributes: ClassVar = {
        "read_sentence": "sentence_projection",
        "read_label": "label_embedding",
        "read_box": "box_projection",
        "read_corner": "corner_projection",
        "extent_head": "size_head",
        "read_remaining": "remaining_counts_projection",
        "read_total": "remaining_total_embedding",
    }

    def __init__(self, model_config: BoxModelConfig) -> None:
        super().__init__()
        self.model_config = model_config
        config = self.config = model_config.config
        self.category_count = category_count = len(model_config.categories)
        self.end_token_id = category_count  # Also the start token.
        hidden_dim = config.width
        mixture_dim = config.mixture_components * PARAMETERS_PER_COMPONENT
        count_bins = config.max_objects + 1

        self.dropout = nn.Dropout(config.dropout)
        self.sentence_projection = _build_mlp(model_config.text_dim, 2 * hidden_dim, 2 * hidden_dim)
        self.label_embedding = nn.Embedding(category_count + 1, hidden_dim)
        self.box_projection = nn.Linear(4, hidden_dim)
        self.corner_projection = nn.Linear(2, hidden_dim)
        self.lstm = LSTM(2 * hidden_dim, hidden_dim)
        self.label_head = _build_mlp(hidden_dim, hidden_dim, category_count + 1)
        self.corner_head = _build_mlp(2 * hidden_dim, hidden_dim, mixture_dim)
        self.size_head = _build_mlp(2 * hidden_dim, hidden_dim, mixture_dim)
        self.remaining_counts_projection = nn.Linear(category_count, hidden_dim, bias=False)
        self.remaining_total_embedding = nn.Embedding(count_bins, hidden_dim, padding_idx=0)
        # Zero-initialized, so that a total that never occurs in training has no effect.
        nn.init.zeros_(self.remaining_total_embedding.weight)
        self.count_head = _build_mlp(hidden_dim, hidden_dim, category_count * count_bins)

    def encode_sentence(self, sentence_embeddings: Tensor) -> tuple[Tensor, LstmState]:
        """Map `sentence_embeddings` (B, D) to the context (B, C) and the initial LSTM state."""
        context, cell = self.sentence_projection(self.dropout(sentence_embeddings)).chunk(2, -1)
        return context, (cell.tanh()[None], cell[None].contiguous())

    def decode_steps(
        self,
        context: Tensor,
        labels: Tensor,
        xywh: Tensor,
        state: LstmState,
        remaining_counts: Tensor | None = None,
    ) -> tuple[Tensor, LstmState]:
        """Run the LSTM on the previous `labels` (B, N) and `xywh` (B, N, 4), giving (B, N, C).

        `remaining_counts` (B, N, L) counts the objects not yet generated. Zeros equal None.
        """
        previous = self.label_embedding(labels) + self.box_projection(_normalize_coordinates(xywh))
        if remaining_counts is not None:
            log_counts = COUNT_GAIN * remaining_counts.float().log1p()
            previous = (
                previous
                + self.remaining_counts_projection(log_counts)
                + self.remaining_total_embedding(remaining_counts.sum(-1))
            )
        inputs = torch.cat([previous, context[:, None].expand_as(previous)], -1)
        hidden, state = self.lstm(inputs, state)
        return self.dropout(hidden), state

    def predict_count_log_probs(self, context: Tensor) -> Tensor:
        """Map `context` (B, C) to log p(count | sentence, category), (B, L, max_objects + 1)."""
        logits: Tensor = self.count_head(context).float().unflatten(-1, (self.category_count, -1))
        # A power-law prior, so that training need not first learn that most counts are zero.
        counts = torch.arange(logits.shape[-1], dtype=logits.dtype, device=logits.device)
        return (logits - 3 * counts.log1p()).log_softmax(-1)

    def predict_corner(self, hidden: Tensor, labels: Tensor) -> GaussianMixture:
        """Return p(x, y | `hidden`, `labels`), the distribution of the top-left corner."""
        inputs = torch.cat([hidden, self.label_embedding(labels)], -1)
        return GaussianMixture.from_outputs(self.corner_head(inputs))

    def predict_size(self, hidden: Tensor, labels: Tensor, xy: Tensor) -> GaussianMixture:
        """Return p(w, h | `hidden`, `labels`, `xy`)."""
        features = self.label_embedding(labels) + self.corner_projection(_normalize_coordinates(xy))
        return GaussianMixture.from_outputs(self.size_head(torch.cat([hidden, features], -1)))

    def sample_boxes(
        self, hidden: Tensor, labels: Tensor, noise: Tensor, temperature: float
    ) -> Tensor:
        """Map standard normal `noise` (B, N, 6) to boxes (B, N, 4), clamped to the canvas."""
        xy = self.predict_corner(hidden, labels).sample(noise[..., :3], temperature)
        xy = xy.clamp(0, 1 - MIN_BOX_SIZE)
        wh = self.predict_size(hidden, labels, xy).sample(noise[..., 3:], temperature)
        return torch.cat([xy, wh.clamp(min=MIN_BOX_SIZE).minimum(1 - xy)], -1)


def _build_mlp(input_dim: int, hidden_dim: int, output_dim: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_dim, hidden_dim), nn.SiLU(), nn.Linear(hidden_dim, output_dim)
    )


def _normalize_coordinates(coordinates: Tensor) -> Tensor:
    """Map [0, 1] to [-2, 2]."""
    return 4 * coordinates - 2

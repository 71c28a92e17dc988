"""Sample boxes for prompts, with or without guidance by the parsed prompt.

In guided sampling, a plan fixes the labels, and the model samples their order and every box.
Related boxes then get the relative geometry of true pairs. Whole layouts are rejection-sampled
until one satisfies the relations. If all are rejected, the best one is repaired.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from numpy.typing import NDArray
from torch import Tensor

from scenewright.core.batching import iterate_batches
from scenewright.core.seeds import derive_seed
from scenewright.models.box_generator.box_pairs import BoxPairs
from scenewright.models.box_generator.config import SamplingConfig
from scenewright.models.box_generator.constraints import LayoutConstraints
from scenewright.models.box_generator.depth import sort_back_to_front
from scenewright.models.box_generator.model import (
    NOISE_PER_OBJECT,
    BoxGenerator,
    BoxModelConfig,
    sample_categorical,
)
from scenewright.models.box_generator.parser.lexicon import LEXICON_FILE_NAME, Lexicon
from scenewright.models.box_generator.parser.parse import parse_prompts
from scenewright.models.box_generator.parser.schema import ParsedPrompt
from scenewright.models.box_generator.parser.tagging import LexiconTagger
from scenewright.models.box_generator.placement import (
    CENTERING_FRACTION,
    Attachment,
    PairPrior,
    attach_boxes,
    center_boxes,
    plan_attachments,
)
from scenewright.models.box_generator.planning import LayoutPlan, plan_layout
from scenewright.models.box_generator.repair import repair_boxes
from scenewright.nn.inference import sample_noise
from scenewright.nn.text_encoder import load_text_encoder
from scenewright.storage.models import load_model
from scenewright.storage.records import read_json
from scenewright.structures.boxes import FloatArray, compute_box_area
from scenewright.structures.layout import Layout, LayoutObject

SAMPLING_BATCH_SIZE, ENCODING_BATCH_SIZE = 256, 32
CANDIDATES_PER_ROUND = (1, 4, 16)  # For each layout that still violates a constraint.
PLACEMENTS_PER_ROUND = 32  # Of related boxes, divided among a round's candidates.


class BoxSampler:
    """A box generator with the lexicon that parses its prompts, and true pairs of boxes."""

    def __init__(
        self, model: BoxGenerator, lexicon: Lexicon, pairs: BoxPairs | None = None
    ) -> None:
        self.model, self.tagger = model, LexiconTagger(lexicon)
        self.prior = PairPrior(pairs or BoxPairs.create_empty(), model.category_count)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        lexicon = read_json(model_directory / LEXICON_FILE_NAME, Lexicon)
        model = load_model(model_directory, BoxGenerator, BoxModelConfig)
        return cls(model, lexicon, BoxPairs.load(model_directory))

    def __call__(
        self, prompts: Iterable[Layout], config: SamplingConfig, seed: int
    ) -> Iterator[Layout]:
        """Yield each of `prompts` with sampled objects, from back to front."""
        for batch in iterate_batches(prompts, SAMPLING_BATCH_SIZE):
            captions = [prompt.caption for prompt in batch]
            embeddings = self._encode_captions(captions)
            if config.guided or config.open_vocabulary:
                parsed = list(parse_prompts(captions, self.tagger, config.open_vocabulary))
                yield from sample_guided(
                    self.model, self.prior, batch, embeddings, parsed, config, seed
                )
            else:
                yield from sample_unguided(self.model, batch, embeddings, config, seed)

    def _encode_captions(self, captions: Sequence[str]) -> Tensor:
        """Return embeddings (B, D). `captions` are batched by length, to minimize padding."""
        encoder = load_text_encoder(self.model.model_config.text_model)
        order = torch.tensor([len(caption) for caption in captions]).argsort(stable=True)
        embeddings = [
            encoder([captions[index] for index in indices]).sentence
            for indices in order.split(ENCODING_BATCH_SIZE)
        ]
        return torch.cat(embeddings)[order.argsort()]


@torch.no_grad()
def sample_unguided(
    model: BoxGenerator,
    prompts: Sequence[Layout],
    embeddings: Tensor,
    config: SamplingConfig,
    seed: int,
) -> Iterator[Layout]:
    """Sample objects until the end token, as Hong et al. (2018) do, from `embeddings` (B, D)."""
    max_objects = model.config.max_objects
    noise = sample_noise(prompts, seed, "boxes", max_objects, NOISE_PER_OBJECT).to(embeddings)
    context, state = model.encode_sentence(embeddings)
    labels = torch.full((len(prompts), 1), model.end_token_id, device=embeddings.device)
    xywh = embeddings.new_zeros(len(prompts), 1, 4)
    active_mask = torch.ones_like(labels, dtype=torch.bool)
    objects_per_prompt: list[list[LayoutObject]] = [[] for _ in prompts]
    for step_noise in noise.split(1, dim=1):
        hidden, state = model.decode_steps(context, labels, xywh, state)
        logits = model.label_head(hidden)
        labels = sample_categorical(logits, step_noise[..., 0], config.label_temperature)
        active_mask &= labels != model.end_token_id
        if not active_mask.any():
            break
        xywh = model.sample_boxes(hidden, labels, step_noise[..., 1:], config.box_temperature)
        for index in active_mask[:, 0].nonzero()[:, 0].tolist():
            category = model.model_config.categories[int(labels[index])]
            objects_per_prompt[index].append(LayoutObject(category, tuple(xywh[index, 0].tolist())))
    for prompt, objects in zip(prompts, objects_per_prompt, strict=True):
        objects.sort(key=lambda obj: -obj.xywh[2] * obj.xywh[3])
        yield replace(prompt, things=tuple(objects))


class SamplingTask(NamedTuple):
    """The guided sampling state of one prompt."""

    plan: LayoutPlan
    constraints: LayoutConstraints
    attachments: list[Attachment]
    rng: np.random.Generator


@torch.no_grad()
def sample_guided(
    model: BoxGenerator,
    prior: PairPrior,
    prompts: Sequence[Layout],
    embeddings: Tensor,
    parsed_prompts: Sequence[ParsedPrompt],
    config: SamplingConfig,
    seed: int,
) -> Iterator[Layout]:
    """Sample layouts that satisfy `parsed_prompts`, from `embeddings` (B, D)."""
    categories = model.model_config.categories
    context, _ = model.encode_sentence(embeddings)
    batch_count_probs = model.predict_count_log_probs(context).exp().cpu().double().numpy()
    tasks = []
    for prompt, parsed, count_probs in zip(prompts, parsed_prompts, batch_count_probs, strict=True):
        rng = np.random.default_rng(derive_seed(seed, "boxes", prompt.id))
        plan = plan_layout(parsed, count_probs, categories, config, rng, prior.has_pairs)
        constraints = LayoutConstraints(plan, config.max_overlap, prior.median_sizes)
        tasks.append(SamplingTask(plan, constraints, plan_attachments(constraints, prior), rng))

    solutions = _solve_tasks(model, prior, embeddings, tasks, config)
    for prompt, task, boxes in zip(prompts, tasks, solutions, strict=True):
        order = sort_back_to_front(boxes, task.constraints)
        groups = (task.plan.groups[index] for index in task.constraints.group_indices[order])
        objects = tuple(
            LayoutObject(
                group.name or categories[group.label],
                tuple(box),
                words=group.text,
                proxy_categories=group.proxy_categories,
            )
            for group, box in zip(groups, boxes[order].tolist(), strict=True)
        )
        unmet = task.plan.unmet + task.constraints.describe_violations(boxes)
        if not objects and not unmet:
            unmet = ["The prompt asks for nothing that the model has a category for."]
        yield replace(prompt, things=objects, unmet=tuple(unmet))


def _solve_tasks(
    model: BoxGenerator,
    prior: PairPrior,
    embeddings: Tensor,
    tasks: Sequence[SamplingTask],
    config: SamplingConfig,
) -> list[FloatArray]:
    """Return each task's boxes (N, 4), by rejection sampling and then repair."""
    best_boxes = [np.zeros((0, 4)) for _ in tasks]
    best_violations = {
        index: np.inf for index, task in enumerate(tasks) if len(task.constraints.labels)
    }
    for candidate_count in CANDIDATES_PER_ROUND:
        unsolved_indices = [index for index, violation in best_violations.items() if violation > 0]
        if not unsolved_indices:
            break
        unsolved_tasks = [tasks[index] for index in unsolved_indices]
        candidates_per_task = _sample_candidates(
            model, embeddings[unsolved_indices], unsolved_tasks, candidate_count, config
        )
        for index, candidates in zip(unsolved_indices, candidates_per_task, strict=True):
            task = tasks[index]
            if task.attachments:
                candidates = np.tile(candidates, (PLACEMENTS_PER_ROUND // candidate_count, 1, 1))
                candidates = attach_boxes(candidates, task.attachments, task.rng)
            candidates = center_boxes(candidates, CENTERING_FRACTION * prior.has_pairs)
            violations = task.constraints.compute_violations(candidates).sum(1)
            if violations.min() < best_violations[index]:
                best_boxes[index] = candidates[violations.argmin()]
                best_violations[index] = violations.min()
    for index, violation in best_violations.items():
        if violation > 0:
            task = tasks[index]
            best_boxes[index] = repair_boxes(best_boxes[index], task.constraints, task.rng)
    return best_boxes


def _sample_candidates(
    model: BoxGenerator,
    embeddings: Tensor,
    tasks: Sequence[SamplingTask],
    candidate_count: int,
    config: SamplingConfig,
) -> Iterator[FloatArray]:
    """Yield (`candidate_count`, N, 4) for each task, in the order of its constraints' labels."""
    scene_counts = np.stack([task.plan.scene_counts for task in tasks])
    lengths = scene_counts.sum(1)
    noise = np.zeros((len(tasks), candidate_count, lengths.max(), NOISE_PER_OBJECT), np.float32)
    for task, length, task_noise in zip(tasks, lengths, noise, strict=True):
        task_noise[:, :length] = task.rng.normal(size=(candidate_count, length, NOISE_PER_OBJECT))
    labels, xywh = _sample_with_counts(
        model,
        embeddings.repeat_interleave(candidate_count, 0),
        torch.from_numpy(scene_counts).repeat_interleave(candidate_count, 0).to(embeddings.device),
        torch.from_numpy(noise).flatten(0, 1).to(embeddings),
        config.box_temperature,
    )
    labels_per_task = labels.cpu().numpy().reshape(noise.shape[:3])
    boxes_per_task = xywh.cpu().double().numpy().reshape(*noise.shape[:3], 4)
    return map(_select_visible_boxes, tasks, labels_per_task, boxes_per_task)


def _sample_with_counts(
    model: BoxGenerator,
    embeddings: Tensor,
    remaining_counts: Tensor,
    noise: Tensor,
    temperature: float,
) -> tuple[Tensor, Tensor]:
    """Sample labels (B, N) and boxes (B, N, 4), decrementing `remaining_counts` (B, L) to zero."""
    context, state = model.encode_sentence(embeddings)
    labels = remaining_counts.new_full((len(noise), noise.shape[1] + 1), model.end_token_id)
    xywh = noise.new_zeros(*labels.shape, 4)
    indices = torch.arange(len(noise), device=noise.device)
    for step in range(noise.shape[1]):
        active_mask = remaining_counts[indices].any(-1)
        indices, state = indices[active_mask], (state[0][:, active_mask], state[1][:, active_mask])
        counts, step_noise = remaining_counts[indices, None], noise[indices, step, None]
        previous = labels[indices, step, None], xywh[indices, step, None]
        hidden, state = model.decode_steps(context[indices], *previous, state, counts)
        logits = model.label_head(hidden)[..., :-1].masked_fill(counts == 0, -torch.inf)
        next_labels = sample_categorical(logits, step_noise[..., 0])
        next_xywh = model.sample_boxes(hidden, next_labels, step_noise[..., 1:], temperature)
        labels[indices, step + 1], xywh[indices, step + 1] = next_labels[:, 0], next_xywh[:, 0]
        remaining_counts[indices] -= F.one_hot(next_labels[:, 0], model.category_count)
    return labels[:, 1:], xywh[:, 1:]


def _select_visible_boxes(
    task: SamplingTask, labels: NDArray[np.int64], boxes: FloatArray
) -> FloatArray:
    """Keep the largest `boxes` of each category, as many as the groups of `task.plan` have."""
    visible_labels, scene_counts = task.constraints.labels, task.plan.scene_counts
    order = np.lexsort((-compute_box_area(boxes), labels))
    # Groups of one category get its boxes in random order. The relations then select a candidate.
    sort_keys = visible_labels + task.rng.random((len(boxes), len(visible_labels)))
    ranks = sort_keys.argsort(1).argsort(1)
    hidden_counts = scene_counts - np.bincount(visible_labels, minlength=len(scene_counts))
    ranks += (hidden_counts.cumsum() - hidden_counts)[visible_labels]
    return np.take_along_axis(boxes, np.take_along_axis(order, ranks, 1)[..., None], 1)

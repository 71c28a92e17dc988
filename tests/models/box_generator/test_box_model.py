import numpy as np
import pytest
import torch
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal
from toys import CATEGORIES, TEXT_WIDTH, make_instances, overfit_batch, replace_fields

from scenewright.models.box_generator.dataset import BoxBatch, ConcatBoxDataset
from scenewright.models.box_generator.model import (
    PARAMETERS_PER_COMPONENT,
    BoxGenerator,
    BoxModelConfig,
    GaussianMixture,
    sample_categorical,
)
from scenewright.models.box_generator.sample import sample_unguided
from scenewright.models.box_generator.train import (
    BoxTrainingModule,
    compute_negative_log_likelihoods,
)
from scenewright.structures.instances import Instances
from scenewright.structures.layout import Layout


@pytest.fixture
def model(params):
    config = replace_fields(params.boxes, width=48, mixture_components=2)
    return BoxGenerator(BoxModelConfig(config, CATEGORIES, "", TEXT_WIDTH, 64))


def make_batch(counts):
    return BoxBatch(torch.randn(len(counts), TEXT_WIDTH), make_instances(counts))


def build_reference_distribution(mixture):
    (std_x, std_y), correlation = mixture.std.unbind(-1), mixture.correlation
    covariance = torch.stack(
        [std_x * std_x, std_x * std_y * correlation, std_x * std_y * correlation, std_y * std_y], -1
    )
    components = MultivariateNormal(mixture.mean, covariance.unflatten(-1, (2, 2)))
    return MixtureSameFamily(Categorical(logits=mixture.log_weights), components)


def test_mixture_log_prob_matches_torch_distributions():
    mixture, points = (
        GaussianMixture.from_outputs(torch.randn(50, 4 * PARAMETERS_PER_COMPONENT)),
        torch.rand(50, 2),
    )
    assert torch.allclose(
        mixture.compute_log_prob(points),
        build_reference_distribution(mixture).log_prob(points),
        atol=1e-3,
    )


def test_mixture_samples_match_reference_mean_and_covariance():
    outputs = torch.randn(3 * PARAMETERS_PER_COMPONENT)
    samples = GaussianMixture.from_outputs(outputs.expand(50_000, -1)).sample(
        torch.randn(50_000, 3)
    )
    expected = build_reference_distribution(GaussianMixture.from_outputs(outputs)).sample((50_000,))
    assert torch.allclose(samples.mean(0), expected.mean(0), atol=0.01)
    assert torch.allclose(samples.T.cov(), expected.T.cov(), atol=0.005)


def test_zero_probability_index_is_never_sampled():
    logits = torch.tensor([-torch.inf, 0, 0, -torch.inf]).expand(2, -1)
    assert sample_categorical(logits, torch.tensor([-9.0, 9.0])).tolist() == [1, 2]


def test_model_overfits_one_batch(model, params):
    embeddings, (labels, xywh, valid_mask), _ = batch = make_batch([2, 1, 3, 2])
    model.config = replace_fields(model.config, plan_conditioning_probability=0)
    overfit_batch(BoxTrainingModule(model), batch, steps=400)
    prompts = [Layout(str(index), "", 64, 64) for index in range(4)]
    greedy_config = replace_fields(params.sampling, label_temperature=0, box_temperature=0)
    layouts = sample_unguided(model, prompts, embeddings, greedy_config, 0)
    predicted = [obj for layout in layouts for obj in layout.things]
    order = (xywh[..., 2:].prod(-1) * valid_mask).argsort(1, descending=True)  # Back to front.
    labels, xywh = labels.gather(1, order), xywh.take_along_dim(order[..., None], 1)
    assert [obj.label for obj in predicted] == [CATEGORIES[label] for label in labels[valid_mask]]
    assert torch.allclose(
        torch.tensor([obj.xywh for obj in predicted]), xywh[valid_mask], atol=0.05
    )
    counts = model.predict_count_log_probs(model.encode_sentence(embeddings)[0]).argmax(-1)
    assert counts.sum(1).tolist() == [2, 1, 3, 2]


@pytest.mark.parametrize("conditioned_fraction", [0, 1])
def test_losses_are_invariant_to_padding(model, conditioned_fraction):
    embeddings, all_objects, _ = make_batch([2, 1, 5])
    trimmed = Instances(*(tensor[:2, :2] for tensor in all_objects))
    padded = Instances(*(tensor[:2] for tensor in all_objects))
    losses = [
        compute_negative_log_likelihoods(
            model, BoxBatch(embeddings[:2], instances), conditioned_fraction
        )
        for instances in (trimmed, padded)
    ]
    torch.testing.assert_close(*losses)


def test_concat_dataset_preserves_index_order(dataset):
    indices = np.array([5, 1, 7, 2])
    actual = ConcatBoxDataset([dataset, dataset])[indices + len(dataset) * np.array([1, 0, 1, 0])]
    expected = dataset[indices]
    assert torch.equal(actual.sentence_embeddings, expected.sentence_embeddings)
    assert torch.equal(actual.objects.valid_mask, expected.objects.valid_mask)
    assert torch.equal(
        *(batch.objects.xywh[batch.objects.valid_mask] for batch in (actual, expected))
    )

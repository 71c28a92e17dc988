"""Each metric against its reference package."""

from random import Random

import pytest
import torch
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from sklearn.metrics.pairwise import paired_cosine_distances, pairwise_distances
from sklearn.neighbors import NearestNeighbors
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_isc import isc_features_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric
from transformers import SiglipConfig, SiglipImageProcessor, SiglipModel

from scenewright.data.datasets.scenes_demo import sample_caption, sample_scene
from scenewright.evaluation import distributions, diversity
from scenewright.evaluation.feature_extractors import SiglipScorer
from scenewright.evaluation.language import compute_caption_scores
from scenewright.evaluation.retrieval import EncodedCaptions, compute_caption_agreement


@pytest.fixture
def features():
    return torch.rand(90, 16).double() ** 2, torch.rand(90, 16).double() @ torch.rand(
        16, 16
    ).double() / 4


def test_kid(features, monkeypatch):
    monkeypatch.setattr(distributions, "KERNEL_BLOCK_SIZE", 32)
    reference = kid_features_to_metric(*features, kid_subsets=1, kid_subset_size=90, verbose=False)
    assert distributions.compute_kid(*features).value == pytest.approx(
        reference["kernel_inception_distance_mean"]
    )


@pytest.mark.parametrize("count", [90, 10])
def test_fid(features, count):
    generated, real = (tensor[:count] for tensor in features)
    reference = fid_statistics_to_metric(*map(fid_features_to_statistics, (generated, real)), False)
    expected = reference["frechet_inception_distance"]
    assert distributions.compute_fid(generated, real).value == pytest.approx(expected, rel=1e-5)


def test_inception_score():
    logits = 3 * torch.randn(50, 10)
    expected = isc_features_to_metric(logits, splits=1)["inception_score_mean"]
    assert distributions.compute_inception_score(logits).value == pytest.approx(expected)


def test_precision_and_recall_follow_their_definition():
    def compute_coverage(queries, centers):
        index = NearestNeighbors(n_neighbors=3).fit(centers)
        radii = index.kneighbors()[0][:, -1]
        return (pairwise_distances(queries, centers) <= radii).any(1).mean()

    real, collapsed = torch.randn(120, 4), 0.3 * torch.randn(80, 4)
    scores = diversity.compute_precision_recall(collapsed, real, "")
    precision, recall = scores["precision"], scores["recall"]
    assert precision.value == pytest.approx(compute_coverage(collapsed, real))
    assert recall.value == pytest.approx(compute_coverage(real, collapsed))
    assert recall.high < 0.5 < precision.low
    assert (precision.samples, recall.samples) == (80, 120)
    assert diversity.compute_precision_recall(collapsed[:3], real, "") == {}


def test_diversity_is_the_mean_cosine_distance_of_pairs(features):
    expected = paired_cosine_distances(*features).mean()
    assert diversity.compute_diversity(*features, "").value == pytest.approx(expected)
    assert diversity.compute_diversity(features[0], features[0], "").value == pytest.approx(0)


def test_siglip_score_is_the_cosine_behind_the_models_logits():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes["num_attention_heads"] = 1
    config = SiglipConfig(text_config=sizes, vision_config=sizes | {"image_size": 32})
    token_ids, images = torch.randint(100, (5, 64)), torch.randint(256, (5, 32, 32, 3)).byte()
    scorer = SiglipScorer.__new__(SiglipScorer)  # A random network, without the hub's tokenizer.
    scorer.network, scorer.device = SiglipModel(config).eval(), torch.device("cpu")
    scorer.tokenizer = lambda *_, **__: {"input_ids": token_ids}
    captions = EncodedCaptions(scorer.encode_texts(["text"] * 5), torch.arange(5))
    scores = compute_caption_agreement(scorer.encode_images(images.numpy()), captions, "")

    processor = SiglipImageProcessor(size={"height": 32, "width": 32})
    inputs = processor(list(images.numpy()), return_tensors="pt")
    with torch.no_grad():
        logits = scorer.network(token_ids, **inputs).logits_per_image.diagonal()
        cosines = (logits - scorer.network.logit_bias) / scorer.network.logit_scale.exp()
    assert scores["siglip_score"].value == pytest.approx(float(cosines.mean()), abs=1e-5)


def test_bleu_and_cider():
    rng = Random(0)
    scenes = [sample_scene(rng) for _ in range(40)]
    captions, *reference_sets = (
        [sample_caption(scene, rng).replace(",", "") for scene in scenes] for _ in range(4)
    )
    references = [list(texts) for texts in zip(*reference_sets, strict=True)]
    tables = dict(enumerate(references)), {index: [text] for index, text in enumerate(captions)}
    scores, bleu = compute_caption_scores(captions, references), Bleu(4).compute_score(*tables)[0]
    assert (scores["bleu1"].value, scores["bleu4"].value) == pytest.approx((bleu[0], bleu[3]))
    assert scores["cider"].value == pytest.approx(Cider().compute_score(*tables)[0])


def test_meteor_matches_stems_but_not_synonyms():
    def compute_meteor(caption):
        return compute_caption_scores([caption], [["two dogs running"]])["meteor_nltk"].value

    assert (
        compute_meteor("two dog runs")
        == compute_meteor("two dogs running")
        > compute_meteor("two hounds running")
    )

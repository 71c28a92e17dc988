"""The pretrained networks that embed images and texts for evaluation. None is used in training."""

import pickle
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torch import Tensor, nn
from tqdm import tqdm

from scenewright.core.batching import iterate_batches
from scenewright.core.device import autocast, get_default_device, get_module_device, has_bf16
from scenewright.core.errors import InputError
from scenewright.core.hub import load_pretrained, translate_load_errors
from scenewright.evaluation.config import STANDARD_INCEPTION, FeatureExtractorConfig
from scenewright.evaluation.distributions import compute_fid, compute_inception_score, compute_kid
from scenewright.evaluation.diversity import compute_precision_recall
from scenewright.evaluation.intervals import compute_t_interval
from scenewright.evaluation.scores import Score
from scenewright.nn.backbones import PretrainedNetwork
from scenewright.nn.fusion import fuse_batch_norms
from scenewright.nn.inference import get_inference_batch_size
from scenewright.storage.images import Pixels
from scenewright.storage.tensors import normalize_pixels

PIXELS_PER_BATCH = 8 * 299**2
SIGLIP_IMAGE_BATCH_SIZE = 8
SIGLIP_TEXT_BATCH_SIZE = 32
# Fewer samples than Inception has features leave the covariance singular (Heusel et al. 2017).
MIN_FID_SAMPLES = 2048
# Published IS is a mean over 10 splits. Each needs about one sample per ImageNet class.
IS_SPLIT_COUNT, IS_SPLIT_SAMPLES = 10, 1000


def _stack_by_shape(images: Sequence[Pixels]) -> list[Pixels]:
    """Stack each run of consecutive `images` that have the same shape."""
    return [np.stack(list(group)) for _, group in groupby(images, np.shape)]


class FullPrecision(nn.Module):
    """Runs `layer` in fp32, also under autocast."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, feature_maps: Tensor) -> Tensor:
        with torch.autocast(feature_maps.device.type, enabled=False):
            output: Tensor = self.layer(feature_maps.float())
        return output


def _disable_stem_autocast(network: nn.Module) -> None:
    """In bf16, an Inception's first five layers alone lower KID by about 2%."""
    for name, layer in list(network.named_children()):
        if name.startswith("Conv2d_"):
            setattr(network, name, FullPrecision(layer))


class TimmNetwork(PretrainedNetwork):
    """Maps RGB images of any size to the pooled features of a timm model."""

    def __init__(self, model: str, image_size: int) -> None:
        super().__init__(model, image_size)
        _disable_stem_autocast(self.network)

    def forward(self, images: Sequence[Pixels]) -> Tensor:
        device = get_module_device(self)
        batches = (torch.from_numpy(batch).to(device) for batch in _stack_by_shape(images))
        inputs = torch.cat([self.preprocess(normalize_pixels(batch)) for batch in batches])
        with autocast(device):
            feature_maps = self.network.forward_features(inputs)
        features: Tensor = self.network.forward_head(feature_maps.float(), pre_logits=True)
        return features

    def compute_logits(self, features: Tensor) -> Tensor | None:
        """Return None if the network has no classifier."""
        return self.network.get_classifier()(features) if self.network.num_classes else None


class StandardInception(nn.Module):
    """torch-fidelity's port of TensorFlow's 2015 Inception, including its resizing."""

    def __init__(self, model: str) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        super().__init__()
        weights_path = None if model == STANDARD_INCEPTION else model
        try:
            with translate_load_errors(model):
                if weights_path:  # torch-fidelity would execute any code in the pickle.
                    torch.load(weights_path, weights_only=True)
                self.network = FeatureExtractorInceptionV3("inception", ["2048"], weights_path)
        except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, TypeError) as error:
            raise InputError(f"{model} doesn't hold the standard Inception's weights.") from error
        fuse_batch_norms(self.network)
        _disable_stem_autocast(self.network)
        self.network.to(memory_format=torch.channels_last)

    def forward(self, images: Sequence[Pixels]) -> Tensor:
        device = get_module_device(self)
        batches = (torch.from_numpy(batch).permute(0, 3, 1, 2) for batch in _stack_by_shape(images))
        with autocast(device):
            return torch.cat([self.network(batch.to(device))[0] for batch in batches])

    def compute_logits(self, features: Tensor) -> Tensor:
        """Omit the bias, as the original Inception Score does."""
        weight: Tensor = self.network.fc.weight
        return features @ weight.T


def load_network(config: FeatureExtractorConfig) -> TimmNetwork | StandardInception:
    if config.is_standard:
        return StandardInception(config.model)
    return TimmNetwork(config.model, config.size)


def compute_distance_scores(generated: Tensor, real: Tensor, protocol: str) -> dict[str, Score]:
    """KID and FID of two sets of features. Below `MIN_FID_SAMPLES`, a note on KID replaces FID."""
    count = len(generated)
    kid = compute_t_interval(*compute_kid(generated, real), count, protocol)
    if (min_count := min(count, len(real))) >= MIN_FID_SAMPLES:
        fid = compute_t_interval(*compute_fid(generated, real), count, protocol)
        return {"kid": kid, "fid": fid}
    note = (
        f"FID is left out: on {min_count} samples it would be mostly bias, "
        f"and it needs {MIN_FID_SAMPLES}."
    )
    return {"kid": replace(kid, note=note)}


class ImageFeatureExtractor:
    """Computes image features, and from them scores whose keys start with `key_prefix`."""

    def __init__(self, config: FeatureExtractorConfig, key_prefix: str = "") -> None:
        self.config, self.key_prefix, self.device = config, key_prefix, get_default_device()
        self.network = load_network(config).to(self.device)

    @torch.no_grad()
    def extract_features(self, images: Iterable[Pixels]) -> Tensor:
        """N images (H, W, 3) of any sizes -> pooled features (N, C)."""
        progress = tqdm(images, "extracting features", unit=" images", mininterval=1, leave=False)
        cpu_batch_size = max(PIXELS_PER_BATCH // self.config.size**2, 1)
        batch_size = get_inference_batch_size(self.device, cpu_batch_size, self.config.size)
        batches = iterate_batches(progress, batch_size)
        return torch.cat([self.network(batch).cpu() for batch in batches])

    @torch.no_grad()
    def compute_scores(
        self, generated: Tensor, real: Tensor, reference_description: str = "photos"
    ) -> dict[str, Score]:
        """KID, FID, precision, recall and IS of the features `generated`."""
        count = len(generated)
        protocol = f"{self.config.name}, against {len(real)} {reference_description}"
        scores = compute_distance_scores(generated, real, protocol)
        scores |= compute_precision_recall(generated, real, protocol)
        if (logits := self.network.compute_logits(generated.to(self.device))) is not None:
            split_count, protocol = 1, self.config.name
            if count >= IS_SPLIT_COUNT * IS_SPLIT_SAMPLES:
                split_count, protocol = IS_SPLIT_COUNT, f"{protocol}, over {IS_SPLIT_COUNT} splits"
            estimate = compute_inception_score(logits.cpu(), split_count)
            scores["is"] = compute_t_interval(*estimate, count, protocol)
        return {self.key_prefix + key: score for key, score in scores.items()}


def load_feature_extractors(
    first: FeatureExtractorConfig, second: FeatureExtractorConfig | None
) -> dict[str, ImageFeatureExtractor]:
    """Return the extractors by their section names in params.yaml."""
    extractors = {"judge": ImageFeatureExtractor(first)}
    if second:
        extractors["second_judge"] = ImageFeatureExtractor(second, "second_")
    return extractors


class SiglipScorer:
    """Embeds images and texts in the joint space of a SigLIP model (Zhai et al. 2023)."""

    def __init__(self, model: str) -> None:
        from transformers import AutoModel, AutoTokenizer  # Slow, and not needed for KID.

        self.name, self.device = model.partition("@")[0], get_default_device()
        dtype = torch.bfloat16 if has_bf16(self.device) else torch.float32
        self.tokenizer = load_pretrained(AutoTokenizer, model)
        self.network = load_pretrained(AutoModel, model, dtype=dtype).eval().to(self.device)

    @torch.no_grad()
    def encode_images(self, images: Iterable[Pixels]) -> Tensor:
        """N images (S, S, 3) -> unit-norm embeddings (N, C)."""
        image_size, embeddings = self.network.config.vision_config.image_size, []
        progress = tqdm(images, "encoding images", unit=" images", mininterval=1)
        batch_size = get_inference_batch_size(self.device, SIGLIP_IMAGE_BATCH_SIZE, image_size)
        for batch in iterate_batches(progress, batch_size):
            inputs = normalize_pixels(torch.from_numpy(np.stack(batch)).to(self.device))
            inputs = F.interpolate(inputs, image_size, mode="bicubic", antialias=True).clamp(-1, 1)
            output = self.network.vision_model(inputs.to(self.network.dtype))
            embeddings.append(output.pooler_output)
        return F.normalize(torch.cat(embeddings).float().cpu(), dim=1)

    @torch.no_grad()
    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        """N texts -> unit-norm embeddings (N, C). SigLIP was trained with maximum padding."""
        length, embeddings = self.network.config.text_config.max_position_embeddings, []
        batch_size = get_inference_batch_size(self.device, SIGLIP_TEXT_BATCH_SIZE)
        for batch in iterate_batches(texts, batch_size):
            tokens = self.tokenizer(
                batch, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
            )
            output = self.network.text_model(tokens["input_ids"].to(self.device))
            embeddings.append(output.pooler_output)
        return F.normalize(torch.cat(embeddings).float().cpu(), dim=1)

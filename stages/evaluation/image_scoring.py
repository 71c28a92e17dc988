"""Loads the evaluators that params.yaml configures, and applies them to sets of images."""

from collections.abc import Iterable, Sequence

from scenewright.core.context import StageContext
from scenewright.core.errors import InputError
from scenewright.evaluation.config import FeatureExtractorConfig, TextScorerConfig
from scenewright.evaluation.diversity import compute_diversity
from scenewright.evaluation.feature_extractors import (
    ImageFeatureExtractor,
    SiglipScorer,
    load_feature_extractors,
)
from scenewright.evaluation.reference import Reference, describe_reference
from scenewright.evaluation.retrieval import EncodedCaptions, compute_caption_agreement
from scenewright.evaluation.scores import Score, Scores, record_resolution, write_scores
from scenewright.storage.image_sets import ImageSet
from scenewright.storage.images import Pixels
from scenewright.storage.shards import Shards
from scenewright.storage.tensors import read_tensors


def load_extractors(context: StageContext) -> dict[str, ImageFeatureExtractor]:
    second: FeatureExtractorConfig | None = context.get_param(
        "second_judge",
        FeatureExtractorConfig | None,  # type: ignore[arg-type]
    )
    return load_feature_extractors(context.get_param("judge", FeatureExtractorConfig), second)


def load_text_scorer(context: StageContext) -> SiglipScorer | None:
    model = context.get_param("text_judge", TextScorerConfig).model
    return SiglipScorer(model) if model else None


def get_original_splits(context: StageContext) -> list[str]:
    return context.get_param("dataset.originals", list[str])


class ImageQualityScorer:
    """Scores image features against those of `reference`, or else those of `evaluate_photos`."""

    def __init__(self, context: StageContext, reference: Reference | None = None) -> None:
        if not (reference or (context.get_input_path("judged") / "judge").exists()):
            raise InputError("The validation split has no captioned image to score against.")
        self.extractors = load_extractors(context)
        self.dataset_name = context.get_param("dataset.name", str)
        if reference:
            self.real_features = [
                extractor.extract_features(reference.images)
                for extractor in self.extractors.values()
            ]
            self.description = reference.description
        else:
            self.real_features = read_tensors(context.get_input_path("judged"), *self.extractors)
            self.description = describe_reference("val", get_original_splits(context))

    def __call__(
        self, images: Iterable[Pixels], resampled: Shards | None = None
    ) -> dict[str, Score]:
        """`images` is iterated once per feature extractor. See `ImageSet.resampled`."""
        scores: dict[str, Score] = {}
        for extractor, real_features in zip(
            self.extractors.values(), self.real_features, strict=True
        ):
            features = extractor.extract_features(images)
            scores |= extractor.compute_scores(features, real_features, self.description)
            if resampled and "diversity" not in scores:
                scores["diversity"] = compute_diversity(
                    features[: len(resampled)],
                    extractor.extract_features(resampled),
                    extractor.config.name,
                )
        if self.dataset_name == "cub" and "is" in scores:
            # Published IS on CUB uses an Inception that was fine-tuned on birds.
            scores["imagenet_is"] = scores.pop("is")
        return scores


def score_image_sets(context: StageContext, image_sets: Sequence[ImageSet]) -> Scores:
    """The quality and diversity of each image set, and its agreement with its captions."""
    score_quality = ImageQualityScorer(context)
    scores = {
        image_set.manifest.row: score_quality(image_set.images, image_set.resampled)
        for image_set in image_sets
    }
    if scorer := load_text_scorer(context):
        captions = EncodedCaptions.read(context.get_input_path("matched/captions"))
        for image_set in image_sets:
            embeddings = scorer.encode_images(image_set.images)
            agreement = compute_caption_agreement(embeddings, captions, scorer.name)
            scores[image_set.manifest.row] |= agreement
    return scores


def write_image_scores(context: StageContext, file_name: str, scores: Scores) -> None:
    write_scores(
        context.get_output_path(file_name),
        record_resolution(scores, context.get_param("dataset.size", int)),
    )

"""Score CookGAN's images for quality, retrieval and ingredient recognition."""

from scenewright.core.context import StageContext
from scenewright.evaluation.recognition import recognize_dishes
from scenewright.evaluation.retrieval import (
    POOL_SIZE,
    EncodedCaptions,
    compute_caption_agreement,
    compute_retrieval_scores,
)
from scenewright.models.cookgan.evaluate import compute_recipe_scores
from scenewright.storage.image_sets import ImageSet
from scenewright.storage.records import read_table, write_json
from scenewright.storage.tensors import read_tensors

from .image_scoring import ImageQualityScorer, load_text_scorer, write_image_scores


def run(context: StageContext) -> None:
    image_set = ImageSet(context.get_input_path("cook/pictures").parent)
    quality_scores = ImageQualityScorer(context)(image_set.images, image_set.resampled)
    scorer = load_text_scorer(context)
    assert scorer
    generated_embeddings = scorer.encode_images(image_set.images)
    titles = EncodedCaptions.read(context.get_input_path("matched/captions"))
    (real_embeddings,) = read_tensors(context.get_input_path("matched/captions"), "photos")
    ingredients, ingredient_labels = read_tensors(
        context.get_input_path("matched/recipes"), "ingredients", "held"
    )
    scores = {
        "cook": quality_scores
        | compute_caption_agreement(generated_embeddings, titles, scorer.name)
        | compute_recipe_scores(
            generated_embeddings, titles.embeddings, ingredients, ingredient_labels, scorer.name
        )
        | compute_retrieval_scores(generated_embeddings, real_embeddings, "photo", scorer.name),
        "real": compute_recipe_scores(
            real_embeddings, titles.embeddings, ingredients, ingredient_labels, scorer.name
        ),
    }
    write_image_scores(context, "cook.json", scores)

    names = read_table(context.get_input_path("matched/recipes") / "ingredients.parquet")["name"]
    recognitions = recognize_dishes(
        generated_embeddings[:POOL_SIZE].numpy(),
        titles.embeddings[:POOL_SIZE].numpy(),
        real_embeddings[:POOL_SIZE].numpy(),
        dict(zip(names.to_pylist(), ingredients.numpy(), strict=True)),
        ingredient_labels.numpy(),
    )
    write_json(context.get_output_path("dishes.json"), recognitions)

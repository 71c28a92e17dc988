"""Store embeddings of the validation captions and images, and score their agreement."""

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.evaluation.retrieval import EncodedCaptions, compute_caption_agreement
from scenewright.evaluation.scores import Scores
from scenewright.storage.layouts import read_layouts
from scenewright.storage.shards import Shards, write_shards
from scenewright.storage.tensors import write_tensors

from .image_scoring import load_text_scorer, write_image_scores


def run(context: StageContext) -> None:
    real_images = Shards(context.get_input_path("pictures"))
    output_directory = context.get_output_path("matched/captions")
    scores: Scores = {}
    if real_images and (scorer := load_text_scorer(context)):
        layouts = read_layouts(context.get_input_path("prompts.parquet"))
        captions = EncodedCaptions.from_layouts(
            layouts, Split(context.get_input_path("dataset"), "val"), scorer
        )
        captions.write(output_directory)
        embeddings = scorer.encode_images(real_images)
        write_tensors(output_directory, photos=embeddings)
        scores["real"] = compute_caption_agreement(embeddings, captions, scorer.name)
    else:
        write_shards(output_directory, [])
    write_image_scores(context, "matches.json", scores)

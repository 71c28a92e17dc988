"""Train the layout-conditioned image generator."""

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.models.layout_to_image.config import LayoutConfig
from scenewright.models.layout_to_image.model import LayoutModelConfig, LayoutToImageGenerator
from scenewright.models.layout_to_image.train import LayoutDataset, LayoutTrainingModule
from scenewright.nn.text_encoder import CaptionEmbeddings
from scenewright.training.batches import ExamplePartition

from ..training import train_model


def run(context: StageContext) -> None:
    config = context.get_param("layout", LayoutConfig)
    split = Split(context.get_input_path("dataset"), "train")
    embeddings = CaptionEmbeddings(
        context.get_input_path("text") / "train", load_words=config.word_attention
    )
    summary = split.summary
    text_model = context.get_param("text.model", str)
    model_config = LayoutModelConfig(
        config, summary.categories, text_model, embeddings.embedding_dim, summary.image_size
    )
    train_dataset = LayoutDataset(split, embeddings, config)
    scene_indices = split.caption_scene_indices[train_dataset.caption_indices]
    train_model(
        context,
        "layout",
        lambda: LayoutTrainingModule(LayoutToImageGenerator(model_config)),
        model_config,
        config,
        train_dataset,
        partition=ExamplePartition.from_scenes(train_dataset, split, scene_indices),
    )

"""Train TMGAN, which edits an image to match a caption."""

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.models.tmgan.config import EditorConfig
from scenewright.models.tmgan.dataset import EditorDataset
from scenewright.models.tmgan.model import Editor, EditorModelConfig, load_backbone
from scenewright.models.tmgan.train import EditorTrainingModule
from scenewright.nn.text_encoder import CaptionEmbeddings
from scenewright.training.batches import ExamplePartition

from ..training import train_model


def run(context: StageContext) -> None:
    config = context.get_param("editor", EditorConfig)
    split = Split(context.get_input_path("dataset"), "train")
    embeddings = CaptionEmbeddings(context.get_input_path("text") / "train", load_words=True)
    train_dataset = EditorDataset(
        split, embeddings, bool(config.mask_coverage_weight or config.repaint_weight)
    )
    if unboxed_count := int((~train_dataset.has_box).sum()):
        print(
            f"{unboxed_count} of {len(train_dataset.has_box)} photos have no box. "
            "editor.outside_weight skips them, and their object is assumed to be near the center."
        )
    channels = tuple(backbone.channels) if (backbone := load_backbone(config)) else ()
    text_model = context.get_param("text.model", str)
    model_config = EditorModelConfig(
        config, text_model, embeddings.embedding_dim, split.summary.image_size, channels
    )
    scene_indices = split.caption_scene_indices[train_dataset.caption_indices]
    train_model(
        context,
        "editor",
        lambda: EditorTrainingModule(Editor(model_config)),
        model_config,
        config,
        train_dataset,
        partition=ExamplePartition.from_scenes(train_dataset, split, scene_indices),
    )

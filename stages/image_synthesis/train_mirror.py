"""Train MirrorGAN++'s generator against the frozen teacher captioner and DAMSM."""

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.models.mirrorgan.config import MirrorConfig
from scenewright.models.mirrorgan.damsm import Damsm, DamsmModelConfig
from scenewright.models.mirrorgan.model import MirrorGenerator, MirrorModelConfig
from scenewright.models.mirrorgan.train import MirrorDataset, MirrorTrainingModule
from scenewright.models.updown.model import Captioner, CaptionerModelConfig
from scenewright.nn.text_encoder import CaptionEmbeddings
from scenewright.storage.models import load_model
from scenewright.training.batches import ExamplePartition

from ..training import train_model


def run(context: StageContext) -> None:
    config = context.get_param("mirror", MirrorConfig)
    split = Split(context.get_input_path("dataset"), "train")
    embeddings = CaptionEmbeddings(context.get_input_path("text") / "train", load_words=True)
    teacher = load_model(
        context.get_input_path("models/teacher"), Captioner, CaptionerModelConfig
    ).cpu()
    matcher = load_model(context.get_input_path("models/matcher"), Damsm, DamsmModelConfig).cpu()
    text_model = context.get_param("text.model", str)
    image_size = split.summary.image_size
    model_config = MirrorModelConfig(
        config, text_model, embeddings.embedding_dim, matcher.model_config.config.width, image_size
    )
    train_dataset = MirrorDataset(split, embeddings, teacher.model_config)
    scene_indices = split.caption_scene_indices[train_dataset.caption_indices]
    train_model(
        context,
        "mirror",
        lambda: MirrorTrainingModule(MirrorGenerator(model_config), teacher, matcher),
        model_config,
        config,
        train_dataset,
        partition=ExamplePartition.from_scenes(train_dataset, split, scene_indices),
    )

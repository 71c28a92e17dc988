"""Score the mask generator on the ground-truth boxes of the validation split."""

from scenewright.core.context import StageContext
from scenewright.data.split import Split
from scenewright.evaluation.config import ValidationConfig
from scenewright.evaluation.scores import write_scores
from scenewright.models.mask_generator.evaluate import compute_mask_scores
from scenewright.models.mask_generator.model import MaskGenerator, MaskModelConfig
from scenewright.storage.models import load_model


def run(context: StageContext) -> None:
    model = load_model(context.get_input_path("models/masks"), MaskGenerator, MaskModelConfig)
    train, val = (Split(context.get_input_path("dataset"), name) for name in ("train", "val"))
    scene_count = context.get_param("validation", ValidationConfig).samples
    scores = compute_mask_scores(model, train, val, scene_count, context.get_param("seed", int))
    write_scores(context.get_output_path("masks.json"), {"masks": scores} if scores else {})

"""The auxiliary matching loss that CookGAN adds to StackGAN's losses."""

from torch import Tensor

from scenewright.models.cookgan.matcher import RecipeBatch, RecipeMatcher
from scenewright.models.cookgan.model import CookGenerator
from scenewright.models.stackgan.train import StackTrainingModule
from scenewright.nn.backbones import to_region_features
from scenewright.storage.tensors import normalize_pixels
from scenewright.training.module import LossDict


class CookTrainingModule(StackTrainingModule):
    model: CookGenerator

    def __init__(self, model: CookGenerator, matcher: RecipeMatcher) -> None:
        super().__init__(model.stack, matcher.config.regions, matcher)
        self.model = model
        model.recipe_encoder.load_state_dict(matcher.recipe_encoder.state_dict())

    def forward(self, batch: RecipeBatch) -> LossDict:
        (matcher,), recipes = self.teachers, batch.recipes.unpack()
        images = self.prepare_images(batch.images, batch.flippable_mask)
        weight = self.config.matching_weight
        losses, fake_features = self.compute_shared_losses(
            self.model.stack, images, *self.model.encode_text(recipes), return_features=weight > 0
        )
        if weight:
            regions = to_region_features(fake_features[-1])
            losses["matching"] = weight * matcher(regions, recipes, batch.class_ids)
        return losses

    def sample_images(self, model: CookGenerator, batch: RecipeBatch) -> tuple[Tensor, Tensor]:
        output = model(batch.recipes.unpack(), model.stack.sample_noise(len(batch.images)))
        return output.images[-1], normalize_pixels(batch.images)

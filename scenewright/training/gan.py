"""The training module, losses and discriminator layers that the GANs share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from scenewright.training.config import GanLoss
from scenewright.training.module import TrainingModule


class GanModule(TrainingModule):
    """A training module that holds a discriminator beside its generator, `model`.

    One `forward` returns the losses of both: the discriminator's on detached fake images, and the
    generator's through `call_frozen(discriminator)`. A pretrained backbone therefore processes
    each real and fake image once per step instead of twice.
    """

    @property
    def constructor_args(self) -> tuple[Any, ...]:
        """The arguments of `__init__`, from which unpickling rebuilds the module."""
        return (self.model,)

    def __reduce__(self) -> tuple[Any, ...]:
        # Spectral norm can't be pickled, so a spawned process builds its own copy.
        return type(self), self.constructor_args, self.state_dict()

    def __setstate__(self, state_dict: dict[str, Tensor]) -> None:
        self.load_state_dict(state_dict)


def call_frozen(module: nn.Module, *inputs: Any) -> Any:
    """Call `module` so that gradients reach `inputs` but not its parameters."""
    parameters = {name: parameter.detach() for name, parameter in module.named_parameters()}
    return torch.func.functional_call(module, parameters, inputs, tie_weights=False)


class DiscriminatorOutput(NamedTuple):
    """Patch logits per scale, and image logits (B,) for the matching and a mismatched text."""

    patches: list[Tensor]
    matched: Tensor
    mismatched: Tensor

    @classmethod
    def from_features(
        cls, patches: list[Tensor], image_features: Tensor, text_features: Tensor
    ) -> Self:
        """Project `image_features` (B, C) on `text_features` (B, C), unshifted and rolled by 1."""
        matched, mismatched = (
            (image_features * text).sum(1) for text in (text_features, text_features.roll(1, 0))
        )
        return cls(patches, matched, mismatched)


def build_discriminator_block(
    in_channels: int, out_channels: int, stride: int = 2
) -> nn.Sequential:
    """A 3x3 convolution with spectral normalization (Miyato et al. 2018), and a leaky ReLU."""
    convolution = spectral_norm(nn.Conv2d(in_channels, out_channels, 3, stride, 1))
    return nn.Sequential(convolution, nn.LeakyReLU(0.2))


def compute_discriminator_loss(
    logits: Sequence[Tensor], is_real: bool, gan_loss: GanLoss, weights: Tensor | float = 1
) -> Tensor:
    """The hinge loss (Lim and Ye 2017) or the original GAN's logistic loss, summed over heads.

    `weights` multiply each head's elementwise losses, before their mean is taken.
    """
    margins = [head.float() if is_real else -head.float() for head in logits]
    if gan_loss == "hinge":
        return _sum_means([weights * F.relu(1 - margin) for margin in margins])
    return _sum_means([weights * F.softplus(-margin) for margin in margins])


def compute_matching_aware_loss(
    real: DiscriminatorOutput, fake: DiscriminatorOutput, gan_loss: GanLoss
) -> Tensor:
    """Only a real image with its matching text is a positive example (Reed et al. 2016)."""
    negative_loss = compute_discriminator_loss([real.mismatched, fake.matched], False, gan_loss)
    return compute_discriminator_loss([real.matched], True, gan_loss) + negative_loss / 2


def compute_generator_loss(
    logits: Sequence[Tensor], gan_loss: GanLoss, weights: Tensor | float = 1
) -> Tensor:
    """The non-saturating generator loss that corresponds to `compute_discriminator_loss`."""
    if gan_loss == "hinge":
        return _sum_means([weights * -head.float() for head in logits])
    return _sum_means([weights * F.softplus(-head.float()) for head in logits])


def _sum_means(losses: Sequence[Tensor]) -> Tensor:
    return torch.stack([loss.mean() for loss in losses]).sum()

"""Text to boxes, boxes to masks, masks to an image, and the image back to text.

Tensor shapes in docstrings use one legend:

    B  samples in a batch        N  objects in a scene       T  tokens in a sentence
    S  image size                M  size of a box's mask     R  regions of an image
    C  feature channels          D  text embedding size      K  mixture components or beams
    L  categories                V  words in a vocabulary

Boxes named `xywh` are (left, top, width, height) as fractions of the canvas.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from os import PathLike

    import torch

    from scenewright.api import Workspace
    from scenewright.evaluation.scores import Score
    from scenewright.storage.image_inputs import ImageInputs

# Further public names, by the module that defines them. Each is imported when it is first accessed.
_EXPORTS = {
    "Layout": "structures.layout",
    "LayoutObject": "structures.layout",
    "TrainingModule": "training.module",
    "TrainingSplit": "data.training_split",
    "decode_mask": "structures.rle",
    "derive_seed": "core.seeds",
    "to_tensor": "storage.image_inputs",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":  # Not a literal: every stage's fingerprint covers this module.
        return import_module("importlib.metadata").version(__name__)
    if name not in _EXPORTS:
        raise AttributeError(f"module 'scenewright' has no attribute '{name}'")
    return getattr(import_module(f"scenewright.{_EXPORTS[name]}"), name)


def load(
    directory: str | PathLike[str] | None = None,
    *,
    device: str | torch.device | None = None,
    trust_remote_code: bool = False,
) -> Workspace:
    """Open trained models. Each is read when first needed.

    `directory` is a workspace, an export, a Hugging Face repository `owner/name[@revision]`, or
    "bundled". The default is the current workspace, and outside one the bundled models. The
    default `device` is the first available of CUDA, MPS and the CPU. An export's plugins run only
    with `trust_remote_code`.
    """
    from scenewright.api import Workspace

    return Workspace(directory, device=device, trust_remote_code=trust_remote_code)


def score(
    fake: ImageInputs,
    real: ImageInputs,
    *,
    judge: str | None = None,
    dinov2: bool = False,
    size: int | None = None,
) -> dict[str, Score]:
    """KID, FID and IS of the images `fake` against `real`: directories, or images in memory.

    `judge` is a timm model, "fid-inception", or a .pth file of that network's weights. `dinov2`
    adds a second feature extractor. All images are first resized to `size` x `size` pixels: by
    default to the lower of the two resolutions. `size=0` keeps each image's own resolution.
    """
    from scenewright.evaluation.directories import score_directories
    from scenewright.storage.image_inputs import open_image_directory

    with (
        open_image_directory(fake, "fake") as generated_directory,
        open_image_directory(real, "real") as real_directory,
    ):
        return score_directories(generated_directory, real_directory, judge, dinov2, size)

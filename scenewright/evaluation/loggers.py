"""Lightning's loggers by name, with one way to log an image through any of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from lightning_fabric.loggers.logger import Logger
from lightning_fabric.loggers.tensorboard import TensorBoardLogger

from scenewright.storage.images import Pixels


class RunLogger(NamedTuple):
    """`log_image` takes a tag, uint8 pixels (H, W, 3) and a step. `finalize` takes a status."""

    logger: Logger
    log_image: Callable[[str, Pixels, int], Any]
    finalize: Callable[[str], Any]


def create_logger(name: str, directory: Path, project: str, first_step: int) -> RunLogger:
    """Open the run that `directory`, STAGE/RUN, identifies. It logs from `first_step` on."""
    run_name = f"{directory.parent.name}/{directory.name}"
    if name == "wandb":
        return _create_wandb_logger(directory, project, run_name)
    if name == "mlflow":
        return _create_mlflow_logger(project, run_name)
    # `purge_step` hides what a killed run logged after its last checkpoint.
    logger = TensorBoardLogger(directory, "", "", default_hp_metric=False, purge_step=first_step)
    return RunLogger(
        logger,
        lambda tag, pixels, step: logger.experiment.add_image(tag, pixels, step, dataformats="HWC"),
        logger.finalize,
    )


def _create_wandb_logger(directory: Path, project: str, run_name: str) -> RunLogger:
    from pytorch_lightning.loggers import WandbLogger

    logger = WandbLogger(run_name, directory, project=project)
    return RunLogger(
        logger,
        lambda tag, pixels, step: logger.log_image(tag, [pixels], step),
        # Lightning leaves the upload to an exit handler, which a stage's worker doesn't run.
        lambda status: logger.experiment.finish(exit_code=int(status != "success")),
    )


def _create_mlflow_logger(project: str, run_name: str) -> RunLogger:
    from pytorch_lightning.loggers import MLFlowLogger

    logger = MLFlowLogger(project, run_name)
    return RunLogger(
        logger,
        lambda tag, pixels, step: logger.experiment.log_image(
            logger.run_id, pixels, f"{tag}/{step:08}.png"
        ),
        logger.finalize,
    )

"""Training params that every model's section of params.yaml shares."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal

from scenewright.core.config import Config, Fraction, NonNegativeFloat, PositiveInt

GanLoss = Literal["hinge", "logistic"]
# What a model config's `get_named_axes` returns: (dim, names) for each tensor axis whose entries
# depend on the dataset, by a glob pattern over the training module's state keys.
NamedAxes = Mapping[str, tuple[int, Sequence[Hashable]]]


class TrainingConfig(Config, frozen=True, kw_only=True):
    """The step count, batch size, optimizer settings, EMA decay and initial weights."""

    steps: PositiveInt
    batch_size: PositiveInt
    lr: NonNegativeFloat
    betas: tuple[Fraction, Fraction]
    weight_decay: NonNegativeFloat
    lr_decay_fraction: Fraction
    ema_decay: Fraction
    muon_lr_scale: NonNegativeFloat
    init_from: str | None = None  # The default serves the models that were stored without it.

    @property
    def decay_start_step(self) -> int:
        """The number of initial steps whose learning rate doesn't depend on `steps`."""
        return self.steps - round(self.steps * self.lr_decay_fraction)

    @property
    def shared_step_count(self) -> int:
        """The last step after which the training state equals that of every longer run.

        The final step never qualifies, since it adds a point to the loss history.
        """
        return min(self.decay_start_step, self.steps - 1)

    def compute_lr(self, step: int) -> float:
        """Return `lr`, decayed linearly to 0 over the last `lr_decay_fraction` of `steps`."""
        if step < self.decay_start_step:
            return self.lr
        return self.lr * min(1, (1 - step / self.steps) / self.lr_decay_fraction)

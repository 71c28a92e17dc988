"""The loss history of a training run, and the steps at which it gets a point.

The intervals grow with the step number and are independent of `steps`, so an extended run has the
history, and selects the weights, of a direct one.
"""

import math
from collections import Counter

import torch
from torch import Tensor

from scenewright.core.errors import InputError

LOG_INTERVALS = (1, 5, 10, 50, 100)
# Each is a multiple of the log interval at the steps where it applies.
VALIDATION_INTERVALS = (50, *(digit * 10**power for power in range(2, 7) for digit in (1, 2, 5)))
MAX_STORED_POINTS = 400

LossHistory = list[dict[str, float]]


def is_due(step: int, intervals: tuple[int, ...], min_interval_count: int = 10) -> bool:
    """Whether `step` is a multiple of the longest interval that fits `min_interval_count` times."""
    fitting = (interval for interval in intervals if interval * min_interval_count <= step)
    return step % max(fitting, default=intervals[0]) == 0


def is_log_step(step: int) -> bool:
    return is_due(step, LOG_INTERVALS, 20)


def is_validation_step(step: int) -> bool:
    return is_due(step, VALIDATION_INTERVALS)


def subsample_history(history: LossHistory) -> LossHistory:
    """Return about MAX_STORED_POINTS points at most, with the last and all validated ones."""
    stride = math.ceil(len(history) / MAX_STORED_POINTS)
    return [
        point
        for count, point in enumerate(history, 1)
        if count % stride == 0 or count == len(history) or "validation" in point
    ]


class LossBuffer:
    """Each step's losses since the history's last point. They stay on the device until read."""

    def __init__(self, lr: float) -> None:
        self._lr = lr
        self.host_losses: LossHistory = []
        self._device_losses: list[tuple[int, list[str], Tensor]] = []

    def append(self, step: int, names: list[str], values: Tensor) -> None:
        self._device_losses.append((step, names, values.detach()))

    def copy_to_host(self) -> None:
        """Wait for the device, and raise InputError for the first loss that is non-finite."""
        if not self._device_losses:
            return
        values = iter(torch.cat([values for *_, values in self._device_losses]).tolist())
        for step, names, _ in self._device_losses:
            self.host_losses.append({name: next(values) for name in names})
            for name, value in self.host_losses[-1].items():
                if not math.isfinite(value):
                    raise InputError(
                        f"Training diverged: the loss '{name}' is non-finite ({value}) at "
                        f"step {step}. Lower this model's lr, now {self._lr}."
                    )
        self._device_losses.clear()

    def pop_means(self) -> dict[str, float]:
        """Return each loss's mean over the buffered steps, and empty the buffer."""
        self.copy_to_host()
        totals: Counter[str] = Counter()
        for losses in self.host_losses:
            totals.update(losses)
        step_count, self.host_losses = len(self.host_losses), []
        return {name: total / step_count for name, total in totals.items()}

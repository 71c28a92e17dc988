"""Environment variables: those that libraries read on import, and the flags of training."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

from scenewright.core.errors import InputError, create_unknown_name_error

COMPILE_VARIABLE, LOGGER_VARIABLE = "SCENEWRIGHT_COMPILE", "SCENEWRIGHT_LOGGER"
# The modules that each logger needs. The extra of its name installs them.
LOGGER_MODULES = {
    "tensorboard": (),
    "wandb": ("pytorch_lightning", "wandb"),
    "mlflow": ("pytorch_lightning", "mlflow"),
    "none": (),
}

DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # By default, idle OpenMP threads spin for milliseconds. Under CPU contention they starve the
    # threads that they are waiting for, and a stage runs ten times slower.
    "GOMP_SPINCOUNT": "3000",
    # glibc returns large freed blocks to the kernel, and training page-faults them in again at
    # every step. These thresholds keep them in the heap.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


@dataclass(frozen=True)
class TrainingFlags:
    """How training stages execute. They are no stage's input, so changing them reruns nothing."""

    compile_steps: bool
    logger_names: tuple[str, ...]

    @classmethod
    def from_environment(cls) -> Self:
        """Raises InputError for a logger that is unknown, not installed or not configured."""
        text = os.environ.get(LOGGER_VARIABLE, "").lower().replace(",", " ")
        names = dict.fromkeys(text.split() or ["tensorboard"])
        for name in names:
            if name not in LOGGER_MODULES:
                raise create_unknown_name_error("logger", name, LOGGER_MODULES)
            if missing := [module for module in LOGGER_MODULES[name] if not find_spec(module)]:
                raise InputError(
                    f"The logger {name} needs {' and '.join(missing)}: install the extra named "
                    f"{name}."
                )
        if "mlflow" in names and not os.environ.get("MLFLOW_TRACKING_URI"):
            raise InputError(
                "The logger mlflow needs MLFLOW_TRACKING_URI. Set it to your server's address, or "
                "to a database such as sqlite:///mlflow.db."
            )
        compile_text = os.environ.get(COMPILE_VARIABLE, "").strip().lower()
        return cls(
            compile_text in ("1", "true", "yes", "on"),
            tuple(name for name in names if name != "none"),
        )


def export_training_flags(compile_steps: bool | None, logger_names: str | None) -> None:
    """Set the variables of the flags that were given, and validate the result."""
    if compile_steps is not None:
        os.environ[COMPILE_VARIABLE] = str(int(compile_steps))
    if logger_names is not None:
        os.environ[LOGGER_VARIABLE] = logger_names
    TrainingFlags.from_environment()


def set_environment_defaults() -> None:
    """Set each variable of `DEFAULTS` that is unset, for this process and its children."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)


def get_no_proxy_variables() -> dict[str, str]:
    """The user's proxy exceptions plus loopback, under both names that libraries read."""
    names = ("no_proxy", "NO_PROXY")
    values = [*(os.environ.get(name, "") for name in names), "127.0.0.1,localhost"]
    hosts = dict.fromkeys(host.strip() for value in values for host in value.split(",") if host)
    # urllib recognizes the wildcard only as the whole value.
    return dict.fromkeys(names, "*" if "*" in hosts else ",".join(hosts))

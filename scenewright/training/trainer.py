"""The resumable training loop, for one or several devices."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from lightning_fabric import Fabric
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.strategies.ddp import DDPStrategy
from msgspec import Struct
from torch import distributed, nn
from tqdm import tqdm

from scenewright.core.device import get_default_device
from scenewright.core.errors import InputError
from scenewright.training.batches import ExamplePartition, iterate_batch_indices, load_batches
from scenewright.training.checkpoints import find_shared_checkpoint, get_decay_checkpoint_path
from scenewright.training.config import TrainingConfig
from scenewright.training.history import LossHistory, is_log_step, is_validation_step
from scenewright.training.interruption import StopRequest
from scenewright.training.module import BatchDataset, TrainingModule
from scenewright.training.state import TrainingState
from scenewright.training.step import Compiler, StepRunner

PROGRESS_FORMAT = "step {n}/{total}, {remaining} left{postfix}"

ValidationFunction = Callable[[nn.Module], float]


class Monitor(Protocol):
    """Observes a run from rank 0, and changes nothing in its state."""

    def log_point(self) -> None:
        """Called after the state's history has gained a point."""

    def close(self) -> None: ...


class TrainerOptions(Struct, frozen=True):
    """How a run executes. `checkpoint_path` must be unique to all of the run's inputs.

    `checkpoint_seconds` is the minimum interval between periodic checkpoints.
    `related_checkpoint_paths` are the `checkpoint_path`s of runs that differ only in `steps`.
    """

    seed: int
    checkpoint_path: Path
    process_count: int = 1
    checkpoint_seconds: float = 0
    related_checkpoint_paths: tuple[Path, ...] = ()
    compiler: Compiler | None = None
    create_monitor: Callable[[TrainingState, BatchDataset, ExamplePartition], Monitor] | None = None


class _TrainingData(NamedTuple):
    dataset: BatchDataset
    partition: ExamplePartition
    validate: ValidationFunction | None


def fit(
    module: TrainingModule,
    dataset: BatchDataset,
    config: TrainingConfig,
    options: TrainerOptions,
    validate: ValidationFunction | None = None,
    partition: ExamplePartition | None = None,
) -> LossHistory:
    """Train `module.model` in place on `partition.train`, and return the loss history.

    The model ends with its EMA weights: from the step with the lowest `validate` loss, or from the
    last step if `validate` is None. On SIGINT or SIGTERM, `fit` finishes the current step, saves
    the checkpoint and raises KeyboardInterrupt.
    """
    if config.batch_size % options.process_count:
        raise InputError(
            f"batch_size={config.batch_size} can't be split among {options.process_count} devices. "
            f"Set it to a multiple of {options.process_count}."
        )
    fabric = Fabric(
        accelerator=get_default_device().type,
        devices=options.process_count,
        strategy=DDPStrategy(start_method="spawn") if options.process_count > 1 else "auto",
        plugins=LightningEnvironment(),  # A single node, even inside a SLURM or MPI job.
    )
    data = _TrainingData(dataset, partition or ExamplePartition.from_dataset(dataset), validate)
    stop_request = StopRequest()
    with stop_request.handle_signals():
        fabric.launch(_run_rank, module, data, config, options, stop_request)  # type: ignore[arg-type]
    if stop_request.is_set():
        raise KeyboardInterrupt

    # Spawned processes train copies of `module`, so the result is read from the last checkpoint.
    state = TrainingState(module, config)
    state.load_checkpoint(options.checkpoint_path)
    module.model.load_state_dict(state.best_weights or state.ema_model.state_dict())
    module.eval()
    return state.history


def _run_rank(
    fabric: Fabric,
    module: TrainingModule,
    data: _TrainingData,
    config: TrainingConfig,
    options: TrainerOptions,
    stop_request: StopRequest,
) -> None:
    """Run the training loop in one process."""
    stop_request.install_handlers()  # A spawned process inherits none.
    module.to(fabric.device)
    runner = StepRunner(module, config, data.dataset, options.seed, options.compiler)
    state = runner.state
    if message := _restore_state(state, options):
        fabric.print(message, flush=True)
    cpu_group: Any = distributed.new_group(backend="gloo") if fabric.world_size > 1 else None

    examples, steps = data.partition.train, range(state.step, config.steps)
    batch_indices = (
        examples[indices[fabric.global_rank :: fabric.world_size]]
        for indices in iterate_batch_indices(len(examples), config.batch_size, options.seed, steps)
    )
    batches = load_batches(
        data.dataset, batch_indices, fabric.device, stop_request.install_handlers
    )
    progress = tqdm(
        batches,
        total=config.steps,
        initial=state.step,
        mininterval=1,
        bar_format=PROGRESS_FORMAT,
        disable=not fabric.is_global_zero,
    )
    with ExitStack() as stack:
        monitor = None
        if fabric.is_global_zero and options.create_monitor:
            monitor = options.create_monitor(state, data.dataset, data.partition)
            stack.enter_context(closing(monitor))
        stack.enter_context(stop_request.defer_signals())
        last_save_time = time.monotonic()
        for batch in progress:
            if fabric.is_global_zero and state.step == config.shared_step_count:
                state.save_checkpoint(get_decay_checkpoint_path(options.checkpoint_path))
            runner.run_step(batch)
            is_last_step = state.step == config.steps
            if is_log_step(state.step) or is_last_step:
                progress.set_postfix(_update_history(state, data.validate), refresh=False)
                if monitor:
                    monitor.log_point()
            should_stop = stop_request.is_set_on_any_rank(cpu_group)
            is_save_due = time.monotonic() - last_save_time >= options.checkpoint_seconds
            if fabric.is_global_zero and (should_stop or is_save_due or is_last_step):
                state.save_checkpoint(options.checkpoint_path)
                last_save_time = time.monotonic()
            if should_stop:
                break
        fabric.barrier()  # Signals stay deferred until rank 0 has saved.


def _restore_state(state: TrainingState, options: TrainerOptions) -> str | None:
    """Load this run's checkpoint, or else a related run's. Return a message that says which."""
    if options.checkpoint_path.exists():
        state.load_checkpoint(options.checkpoint_path)
        return f"Resuming from step {state.step}."
    max_step = state.config.shared_step_count
    if path := find_shared_checkpoint(options.related_checkpoint_paths, max_step):
        state.load_checkpoint(path)
        return f"Note: continuing from step {state.step} of a run that differs only in steps."
    return None


def _update_history(state: TrainingState, validate: ValidationFunction | None) -> dict[str, float]:
    """Append a point to the history, and track the best EMA. Return the mean training losses."""
    means = state.loss_buffer.pop_means()
    point = {"step": state.step, **means}
    if validate and (state.step == state.config.steps or is_validation_step(state.step)):
        point["validation"] = validate(state.ema_model)
        previous_losses = (previous.get("validation", math.inf) for previous in state.history)
        if point["validation"] < min(previous_losses, default=math.inf):
            state.update_best_weights()
    state.history.append(point)
    return means

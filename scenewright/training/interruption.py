"""Stop a training run at the end of a step, so that its checkpoint can be saved."""

import multiprocessing
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed


class StopRequest:
    """Defers SIGINT and SIGTERM to the end of a step, in every process of a training run.

    The flags are in shared memory, so a signal to the launcher, a rank or a loader reaches all
    ranks. Outside `defer_signals` no progress is unsaved, and a signal raises KeyboardInterrupt.
    """

    def __init__(self) -> None:
        self._requested = multiprocessing.RawValue("b", False)
        self._deferred = multiprocessing.RawValue("b", False)

    def is_set(self) -> bool:
        return bool(self._requested.value)

    def is_set_on_any_rank(self, cpu_group: distributed.ProcessGroup | None) -> bool:
        """Ranks read the flag at different times, and must all stop after the same step.

        `cpu_group` is a Gloo group, which doesn't wait for a GPU, or None in a single process.
        """
        if cpu_group is None:
            return self.is_set()
        request_count = torch.tensor(int(self.is_set()))
        distributed.all_reduce(request_count, group=cpu_group)
        return bool(request_count)

    def install_handlers(self, _worker_id: int = 0) -> dict[signal.Signals, Any]:
        """Return the handlers that were replaced. This is also a DataLoader's `worker_init_fn`."""
        if threading.current_thread() is not threading.main_thread():
            return {}  # Python lets only the main thread set a handler.
        return {
            signal_number: signal.signal(signal_number, self._handle_signal)
            for signal_number in (signal.SIGINT, signal.SIGTERM)
            if signal.getsignal(signal_number) not in (signal.SIG_IGN, None)
        }

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        previous_handlers = self.install_handlers()
        try:
            yield
        finally:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        self._deferred.value = True
        try:
            yield
        finally:
            self._deferred.value = False

    def _handle_signal(self, *_: object) -> None:
        self._requested.value = True
        if not self._deferred.value:
            raise KeyboardInterrupt

"""Report a run's progress on standard error."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from .dag import Outcome

STYLES = {"ran": "green", "restored": "cyan", "failed": "bold red", "skipped": "yellow"}
TAIL_BYTES = 2**16
PRINT_INTERVAL_SECONDS = 30


def read_log_tail(path: Path) -> list[str]:
    """The last lines of the log at `path`, with only the final state of each progress bar."""
    if not path.exists():
        return []
    with path.open("rb") as log:
        log.seek(max(0, path.stat().st_size - TAIL_BYTES))
        text = log.read().decode(errors="replace")
    return [line for line in re.sub(r"(?m)^.*\r", "", text).split("\n") if line.strip()]


class _RunningStage(NamedTuple):
    start_time: float
    log_path: Path


class Display:
    """Prints one line per finished stage, above the progress bars of the running stages."""

    def __init__(self) -> None:
        self.console = Console(stderr=True, soft_wrap=True)
        self._running: dict[str, _RunningStage] = {}

    @contextmanager
    def show_progress(self) -> Iterator[None]:
        if self.console.is_terminal:
            with Live(get_renderable=self._render_progress, console=self.console, transient=True):
                yield
            return
        done = threading.Event()
        threading.Thread(target=self._print_periodically, args=(done,), daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def start_stage(self, stage: str, log_path: Path) -> None:
        log_path.unlink(missing_ok=True)
        self._running[stage] = _RunningStage(time.monotonic(), log_path)

    def finish_stage(self, stage: str, outcome: Outcome) -> None:
        running = self._running.pop(stage, None)
        if outcome == "unchanged":
            return
        duration = Text(
            f"  {time.monotonic() - running.start_time:.1f} s" if running else "", "dim"
        )
        self.console.print(Text.assemble((f"{outcome:>8}  ", STYLES[outcome]), stage, duration))
        for line in read_log_tail(running.log_path) if running else ():
            if line.startswith("Note: "):
                self.console.print(Text(f"{'':10}{line}", "yellow"))

    def _render_progress(self) -> Group:
        lines = []
        for stage, running in list(self._running.items()):
            progress = (read_log_tail(running.log_path) or [""])[-1]
            lines.append(Text(f" running  {stage}  {progress}", no_wrap=True, overflow="ellipsis"))
        return Group(*lines)

    def _print_periodically(self, done: threading.Event) -> None:
        while not done.wait(PRINT_INTERVAL_SECONDS):
            self.console.print(self._render_progress())

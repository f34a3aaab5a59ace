"""How far a scan has come: a bar on a terminal, and a log line now and then elsewhere."""

import sys
import time

import structlog
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from blizzard.actors.runtime.diagnostics import configure_logging

_LOG_EVERY_SECONDS = 10.0

log = structlog.get_logger()


class ScanProgress:
    def __init__(self, title: str, count: int, estimate: int) -> None:
        self._title = title
        self._estimate = estimate
        self._log_at = time.monotonic() + _LOG_EVERY_SECONDS
        self._bar: Progress | None = None
        if sys.stderr.isatty():
            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            console = Console(stderr=True)
            self._bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
            self._task = self._bar.add_task(title, completed=count, total=None)
            self._bar.start()
            # Log lines now go through the bar's stand-in for standard error, and so above it.
            configure_logging("decoder")

    def show(self, count: int) -> None:
        # DynamoDB counts a table's items only every six hours.
        total = self._estimate if count < self._estimate else None
        if self._bar:
            self._bar.update(self._task, completed=count, total=total or count)
        elif time.monotonic() >= self._log_at:
            log.info(f"{self._title} is under way", items=count, of_about=total)
            self._log_at = time.monotonic() + _LOG_EVERY_SECONDS

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
            configure_logging("decoder")

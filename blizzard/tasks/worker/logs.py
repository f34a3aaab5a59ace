"""Log lines that name a task and a call."""

import logging
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
import structlog
from msgspec import Struct
from structlog.typing import FilteringBoundLogger

from blizzard.tasks.running import running
from blizzard.tasks.worker.held import Held

log: FilteringBoundLogger = structlog.get_logger()

# They log each call's start and end, of which the worker has its own account.
_REPEATING_LOGGERS = ("django.tasks", "django_tasks")


class _Done(Struct, gc=False):
    task: str
    call: str
    attempts: int
    seconds: float
    timestamp: str
    event: str = "done"
    actor: str = "worker"
    level: str = "info"


_encode_lines = msgspec.json.Encoder().encode_lines


def done(calls: Iterable[Held]) -> None:
    if sys.stderr.isatty():
        for each in calls:
            about(each).info("done", seconds=round(each.seconds, 6))
        return
    # The same lines as structlog's, which would take longer than a short task does.
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    lines = [
        _Done(each.task, each.job.id, each.job.attempts, int(each.seconds * 1e6) / 1e6, now)
        for each in calls
    ]
    sys.stderr.write(_encode_lines(lines).decode())


def about(call: Held) -> FilteringBoundLogger:
    return log.bind(task=call.task, call=call.job.id, attempts=call.job.attempts)


def name_calls_in_records() -> None:
    """Have what tasks log join the worker's lines, unless the app has set up logging itself."""
    logging.basicConfig(level=logging.INFO, handlers=[_Handler(log.bind())])


class _Handler(logging.Handler):
    def __init__(self, destination: FilteringBoundLogger) -> None:
        super().__init__()
        self._destination = destination

    def emit(self, record: logging.LogRecord) -> None:
        if record.name in _REPEATING_LOGGERS:
            return
        fields: dict[str, object] = {"logger": record.name}
        if (call := running.get(None)) is not None:
            fields |= {"task": call.task, "call": call.id}
        if record.exc_info:
            fields["exc_info"] = record.exc_info
        level = max(logging.DEBUG, min(logging.CRITICAL, record.levelno // 10 * 10))
        try:
            self._destination.log(level, record.getMessage(), **fields)
        except Exception:
            self.handleError(record)

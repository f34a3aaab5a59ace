"""In a child: one job, from its bytes to its result or error."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from blizzard import BlizzardError, MessageFailed, MessageTooLarge
from blizzard.tasks import formats
from blizzard.tasks.app import App
from blizzard.tasks.conversion import with_inputs
from blizzard.tasks.definition import Definition
from blizzard.tasks.failures import describe
from blizzard.tasks.running import Running, running
from blizzard.tasks.worker.inputs import Inputs
from blizzard.tasks.worker.pipes import (
    DONE,
    FAILED,
    FAILED_FOR_GOOD,
    PROGRESS,
    STARTED,
    Job,
)
from blizzard.wire.limits import ERROR_LENGTH_MAX, MESSAGE_BYTES_MAX

Send = Callable[[int, int, float, bytes], None]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# A coroutine is cancelled at its timeout, and has this long to clean up.
_GRACE_SECONDS = 1.0


class UnknownTask(Exception):
    pass


class Execution:
    """Each job that it is given ends with exactly one note."""

    def __init__(self, app: App, send: Send, inputs: Inputs) -> None:
        self._inputs = inputs
        self._app = app
        self._send = send

    def look_up(self, job: Job) -> tuple[Definition, formats.Request] | None:
        try:
            request = formats.read_request(job.body)
            if (definition := self._app._find(request.task)) is None:
                raise UnknownTask(
                    f"the worker's app has no task {request.task!r:.300}; have the app's module "
                    "import it, or give each app queues of its own"
                )
        except Exception as error:
            # A worker with newer code may know better, if it is a call at all.
            kind = FAILED if formats.task_of(job.body) else FAILED_FOR_GOOD
            self._fail(job, kind, error.with_traceback(None))
            return None
        return definition, request

    def run(self, job: Job, definition: Definition, request: formats.Request) -> None:
        began = time.monotonic()
        if (arguments := self._arguments(job, definition, request)) is not None:
            self._begin(job, definition)
            try:
                value = definition.function(*arguments[0], **arguments[1])
            except BaseException as error:
                self._raised(job, definition, error, began)
            else:
                self._returned(job, definition, value, began)

    async def run_async(self, job: Job, definition: Definition, request: formats.Request) -> None:
        began = time.monotonic()
        if request.inputs:
            arguments = await asyncio.to_thread(self._arguments, job, definition, request)
        else:
            arguments = self._arguments(job, definition, request)
        if arguments is None:
            return
        self._begin(job, definition)
        limit = asyncio.timeout(definition.policy.timeout)
        try:
            async with limit:
                value = await definition.function(*arguments[0], **arguments[1])
        except BaseException as error:
            if limit.expired() and isinstance(error, TimeoutError):
                error.args = (f"it ran for longer than {definition.policy.timeout:g} s",)
                self._fail(job, FAILED, error, time.monotonic() - began)
            else:
                self._raised(job, definition, error, began)
        else:
            self._returned(job, definition, value, began)

    def _arguments(
        self, job: Job, definition: Definition, request: formats.Request
    ) -> Arguments | None:
        try:
            data = (
                with_inputs(request, self._inputs.of(request)) if request.inputs else request.args
            )
            return definition.conversion.arguments(data)
        except Exception as error:
            kind = FAILED_FOR_GOOD if isinstance(error, MessageFailed) else FAILED
            self._fail(job, kind, error.with_traceback(None))
            return None

    def _begin(self, job: Job, definition: Definition) -> None:
        running.set(
            Running(job.id, definition.name, job.attempts, job.headers, job.number, self._report)
        )
        if (timeout := definition.policy.timeout) is not None:
            grace = _GRACE_SECONDS if definition.is_async else 0.0
            self._send(STARTED, job.number, time.monotonic() + timeout + grace, b"")

    def _report(self, number: int, progress: str) -> None:
        text = progress[:ERROR_LENGTH_MAX].encode(errors="backslashreplace")
        self._send(PROGRESS, number, 0.0, text)

    def _returned(self, job: Job, definition: Definition, value: object, began: float) -> None:
        try:
            result = definition.conversion.result(value)
            if len(result) > MESSAGE_BYTES_MAX:
                raise MessageTooLarge(
                    f"the result of {definition.name} is {len(result)} bytes as JSON but the "
                    "limit is 16 MiB; store the data elsewhere and return a reference to it"
                )
        except BlizzardError as error:
            # The work is done, and to repeat it would end the same way.
            self._fail(job, FAILED_FOR_GOOD, error.with_traceback(None), time.monotonic() - began)
        else:
            self._send(DONE, job.number, time.monotonic() - began, result)

    def _raised(self, job: Job, definition: Definition, error: BaseException, began: float) -> None:
        kind = FAILED if isinstance(error, definition.policy.retry_on) else FAILED_FOR_GOOD
        # The traceback starts in the task, and not here.
        frames = error.__traceback__
        error.with_traceback(frames and (frames.tb_next or frames))  # It may refuse assignments.
        self._fail(job, kind, error, time.monotonic() - began)

    def _fail(self, job: Job, kind: int, error: BaseException, seconds: float = 0.0) -> None:
        self._send(kind, job.number, seconds, describe(error).encode())

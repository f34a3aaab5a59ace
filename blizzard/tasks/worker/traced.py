"""In a child whose app traces with OpenTelemetry: a span around each job."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from blizzard.tasks import formats
from blizzard.tasks.app import App
from blizzard.tasks.definition import Definition
from blizzard.tasks.worker.execution import Execution, Send
from blizzard.tasks.worker.inputs import Inputs
from blizzard.tasks.worker.pipes import Job

if TYPE_CHECKING:
    from blizzard.actors.client.api.spans import Tracer


class TracedExecution(Execution):
    def __init__(self, app: App, send: Send, inputs: Inputs, tracer: "Tracer") -> None:
        super().__init__(app, send, inputs)
        self._tracer = tracer
        self._errors: dict[int, BaseException | None] = {}
        """For each job that has a span."""

    def run(self, job: Job, definition: Definition, request: formats.Request) -> None:
        with self._span(job, definition):
            super().run(job, definition, request)

    async def run_async(self, job: Job, definition: Definition, request: formats.Request) -> None:
        with self._span(job, definition):
            await super().run_async(job, definition, request)

    @contextmanager
    def _span(self, job: Job, definition: Definition) -> Iterator[None]:
        span = self._tracer.processing(
            job.queue, job.id, job.attempts, job.headers, definition.name
        )
        self._errors[job.number] = None
        try:
            yield
        finally:
            span.end(self._errors.pop(job.number))

    def _fail(self, job: Job, kind: int, error: BaseException, seconds: float = 0.0) -> None:
        if job.number in self._errors:
            self._errors[job.number] = error
        super()._fail(job, kind, error, seconds)

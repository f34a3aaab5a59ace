"""A worker's child: it imports the app, and runs the jobs that it gets tickets for."""

import asyncio
import fcntl
import gc
import json
import os
import select
import signal
import sys
import threading
import traceback
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cached_property

from blizzard.actors.client.api.tracing import active_tracer
from blizzard.actors.runtime.diagnostics import configure_logging
from blizzard.tasks.worker import logs, pipes
from blizzard.tasks.worker.execution import Execution
from blizzard.tasks.worker.inputs import Inputs
from blizzard.tasks.worker.loading import load
from blizzard.tasks.worker.pipes import LENGTH, NOTE, READY, TICKET, Job, Launch
from blizzard.tasks.worker.traced import TracedExecution

_CLEAN_EXITS = (b"SystemExit", b"SystemExit: 0")


class WorkerEnded(Exception):
    """It has no more jobs for this process."""


class Line:
    """The child's ends of the pipes."""

    def __init__(self, jobs: int, tickets: int, notes: int) -> None:
        self.tickets = tickets
        self._jobs = open(jobs, "rb")  # noqa: SIM115
        self._notes = notes
        self.unclaimed: deque[Job] = deque()
        self._sending = threading.RLock()
        self._is_fork = False
        os.register_at_fork(after_in_child=self._on_fork)

    def claim(self) -> Job | None:
        """The next job, if there is a ticket for one."""
        try:
            ticket = os.read(self.tickets, TICKET.size)
        except BlockingIOError:
            return None
        if not ticket:
            raise WorkerEnded
        [number] = TICKET.unpack(ticket)
        while True:
            # Those that are passed over were taken back.
            while self.unclaimed:
                if (job := self.unclaimed.popleft()).number == number:
                    return job
            [length] = LENGTH.unpack(self._jobs.read(LENGTH.size))
            self.unclaimed.extend(pipes.decode_jobs(self._jobs.read(length)))

    def send(self, kind: int, number: int, seconds: float, data: bytes) -> None:
        if self._is_fork:
            if kind == pipes.PROGRESS:
                return
            # A task's own fork has come back out of the task, and must take no jobs.
            os._exit(0 if kind == pipes.DONE or data.partition(b"\n")[0] in _CLEAN_EXITS else 1)
        note = NOTE.pack(kind, number, seconds, len(data)) + data
        with self._sending:
            while note := note[os.write(self._notes, note) :]:
                pass

    def _on_fork(self) -> None:
        self._is_fork = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class OneAtATime:
    """Functions run on the main thread, and coroutines on a loop that is kept between calls."""

    def __init__(self, line: Line, execution: Execution) -> None:
        self._line = line
        self._execution = execution

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def serve(self) -> None:
        line, execution = self._line, self._execution
        tickets = select.poll()
        tickets.register(line.tickets, select.POLLIN)
        while True:
            if (job := line.claim()) is None:
                tickets.poll()
            elif (found := execution.look_up(job)) is None:
                continue
            elif found[0].is_async:
                self._loop.run_until_complete(execution.run_async(job, *found))
            else:
                # In a context of its own, so that what one call sets is not there for the next.
                copy_context().run(execution.run, job, *found)


async def serve_many(line: Line, execution: Execution, concurrency: int) -> None:
    """Coroutines run on the main thread's loop, and functions on threads."""
    loop, free = asyncio.get_running_loop(), asyncio.Semaphore(concurrency)
    threads = ThreadPoolExecutor(concurrency, "task")
    running: set[asyncio.Future[None]] = set()

    def on_ended(run: asyncio.Future[None]) -> None:
        running.discard(run)
        free.release()
        if run.cancelled() or run.exception() is not None:
            # Its job would stay unanswered for ever, where a death is noticed.
            traceback.print_exception(None if run.cancelled() else run.exception())
            os._exit(1)

    while True:
        await free.acquire()
        while (job := line.claim()) is None:
            await _readable(line.tickets)
        if (found := execution.look_up(job)) is None:
            free.release()
            continue
        run: asyncio.Future[None]
        if found[0].is_async:
            run = asyncio.create_task(execution.run_async(job, *found))
            # It starts before the next is claimed, so one that blocks the loop holds no others.
            await asyncio.sleep(0)
        else:
            run = loop.run_in_executor(threads, copy_context().run, execution.run, job, *found)
        running.add(run)
        run.add_done_callback(on_ended)


async def _readable(descriptor: int) -> None:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(descriptor)


def _die_with_worker(lifeline: int) -> None:
    """Or a call would run on here while another worker has it.

    When the pipe's other end closes, Linux sends this group SIGIO, which ends it even inside C.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    # What the imports made stays to the end, so no collection need walk it, or has yet.
    gc.freeze()
    gc.enable()
    launch, descriptors = Launch(*json.loads(sys.argv[1])), list(map(int, sys.argv[2:]))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    _die_with_worker(descriptors.pop())
    # A service manager may signal every process at once, and the worker decides when this ends.
    signal.signal(signal.SIGTERM, lambda *_: None)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    configure_logging("worker")
    line, app = Line(*descriptors), load(launch.app, launch.address, launch.key_file)
    logs.name_calls_in_records()
    parts = app, line.send, Inputs(app._link, line.unclaimed.copy)
    tracer = active_tracer()
    execution = Execution(*parts) if tracer is None else TracedExecution(*parts, tracer)
    line.send(READY, 0, 0.0, b"")
    with suppress(WorkerEnded):
        if launch.concurrency == 1:
            OneAtATime(line, execution).serve()
        else:
            asyncio.run(serve_many(line, execution, launch.concurrency))

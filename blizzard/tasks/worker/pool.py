"""Takes calls from the queues as its runners have room, and deals them out."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog

from blizzard import AsyncClient, AsyncMessage, InvalidArgument, QueueNotFound, QueueStats
from blizzard.actors.client.api.consuming.pacing import is_drained
from blizzard.tasks import formats, periodic, policy
from blizzard.tasks.app import App
from blizzard.tasks.worker.held import Held
from blizzard.tasks.worker.pace import PATIENCE_SECONDS, Pace
from blizzard.tasks.worker.pipes import Job, Launch
from blizzard.tasks.worker.runner import Runner
from blizzard.tasks.worker.settling import RETRY_SECONDS, Settler
from blizzard.wire import limits
from blizzard.wire.errors import HOLDER_DIED, OUTAGES
from blizzard.wire.settings import check_queue_name

# After this long without an answer it says so, and tries again.
_TIMEOUT_SECONDS = 5.0
_WAIT_SECONDS = 5.0
_CHECK_SECONDS = 0.02
_LINGER_SECONDS = 0.001
_COUNT_SECONDS = 0.25

log = structlog.get_logger()


class Pool:
    def __init__(self, app: App, launch: Launch, queues: Sequence[str], processes: int) -> None:
        self._app = app
        self._launch = launch
        self._processes = processes
        definitions = app._definitions.values()
        named = queues or [*(each.queue for each in definitions), *app._link.declared]
        self._queues = deque(dict.fromkeys(map(check_queue_name, named)))
        if not self._queues:
            raise InvalidArgument(
                f"{launch.app} has no tasks; have its module import the modules that define them"
            )
        if len(self._queues) > limits.LEASE_QUEUES_MAX:
            raise InvalidArgument(
                f"a worker serves at most {limits.LEASE_QUEUES_MAX} queues, not "
                f"{len(self._queues)}; share them out between several with --queue"
            )
        for definition in definitions:
            _ = definition.conversion  # An annotation that cannot work is found now.
        self._client = AsyncClient(app._link.address, _TIMEOUT_SECONDS, app._link.key_file)
        self._pace = Pace(launch.concurrency)
        self._runners: list[Runner] = []
        self._changed = asyncio.Event()
        self._is_stopping = False
        self._feeding: asyncio.Task[None] | None = None
        self._counted_at = 0.0
        self.on_stats: Callable[[list[QueueStats]], None] | None = None

    async def run(self, until_idle: bool = False, quiet: bool = False) -> None:
        """Until it is stopped, or meets an error that waiting cannot cure."""
        try:
            async with asyncio.TaskGroup() as tasks:
                self._settler = Settler(self._client, tasks, self._changed.set)
                self._settler.is_quiet = quiet
                self._runners = [
                    Runner(self._launch, self._pace, self._settler, self._changed.set)
                    for _ in range(self._processes)
                ]
                running = [tasks.create_task(runner.run()) for runner in self._runners]
                self._feeding = feeding = asyncio.create_task(self._feed(until_idle))
                feeding.add_done_callback(lambda _: self.stop())
                while (await asyncio.wait(running, timeout=_CHECK_SECONDS))[1]:
                    now = time.monotonic()
                    for runner in self._runners:
                        runner.check(now)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._is_stopping = True
            if self._feeding is not None:
                self._feeding.cancel()
            with suppress(*OUTAGES):
                await self._client.close()
        if not feeding.cancelled():
            feeding.result()

    def interrupt(self) -> None:
        """The first call lets the running tasks finish, and the second kills them."""
        if self._is_stopping:
            for runner in self._runners:
                runner.abort()
        self.stop()

    def stop(self) -> None:
        if self._is_stopping or self._feeding is None:
            return
        self._is_stopping = self._settler.is_giving_up = True
        self._feeding.cancel()
        for runner in self._runners:
            runner.stop()
        if not all(runner.is_idle for runner in self._runners):
            log.info("stopping once the running tasks end; another signal kills them")

    async def _stats(self) -> list[QueueStats]:
        stats = [await self._client.queue(name).stats() for name in sorted(self._queues)]
        self._counted_at = time.monotonic()
        if self.on_stats is not None:
            self.on_stats(stats)
        return stats

    async def _feed(self, until_idle: bool) -> None:
        is_set_up = False
        while True:
            try:
                if not is_set_up:
                    await self._set_up()
                    is_set_up = True
                return await self._take_and_deal(until_idle)
            except QueueNotFound as error:
                log.warning("making a deleted queue again", reason=str(error))
                is_set_up = False
            except OUTAGES as error:
                log.warning("waiting for the cluster", reason=str(error))
            await asyncio.sleep(RETRY_SECONDS)

    async def _set_up(self) -> None:
        link, definitions = self._app._link, self._app._definitions.values()
        scheduled = [each.queue for each in definitions if each.period is not None]
        for name in dict.fromkeys([*self._queues, *scheduled]):
            await self._client.create_queue(name, if_exists="keep", **link.settings_for(name))
            if declared := link.declared.get(name):
                await self._client.create_queue(name, if_exists="update", **declared)
        await periodic.synchronise(self._client, self._launch.app, definitions, self._queues)
        while not all(runner.has_started for runner in self._runners):
            await self._change()
        log.info(
            "ready",
            pid=os.getpid(),
            queues=sorted(self._queues),
            tasks=sorted(self._app._definitions),
            processes=self._processes,
            concurrency=self._launch.concurrency,
        )

    async def _take_and_deal(self, until_idle: bool) -> None:
        taken = 0
        while True:
            if self.on_stats is not None and time.monotonic() > self._counted_at + _COUNT_SECONDS:
                await self._stats()
            now, ahead = time.monotonic(), self._pace.ahead
            free = sum(runner.room(0, now) for runner in self._runners)
            rooms = [runner.room(ahead, now) for runner in self._runners]
            if self._settler.is_behind or not (free or max(rooms) > ahead // 2):
                await self._change()
                continue
            # More than can start at once is asked for only while the queues keep giving.
            count = min(sum(rooms), max(1, free + 2 * taken))
            wait = PATIENCE_SECONDS if count > free or until_idle else _WAIT_SECONDS
            messages = await self._client.dequeue_many(list(self._queues), count, wait)
            if taken := len(messages):
                # Its queue goes to the back, so that a busy one starves no other.
                self._queues.rotate(-1 - self._queues.index(messages[0].queue))
                self._deal(self._admit(messages))
                if taken < count and self._pace.seconds < _LINGER_SECONDS / 2:
                    # They are about to end, and their ack can share a turn with the next request.
                    timer = asyncio.get_running_loop().call_later(
                        _LINGER_SECONDS, self._changed.set
                    )
                    await self._change()
                    timer.cancel()
            elif until_idle and await self._is_idle():
                return

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _is_idle(self) -> bool:
        if self._settler.unsettled or not all(runner.is_idle for runner in self._runners):
            return False
        first = await self._stats()
        if not all(map(is_drained, first)):
            return False
        # Another worker's task may have added to one queue while the next was being read.
        return [each["enqueued"] for each in first] == [
            each["enqueued"] for each in await self._stats()
        ]

    def _admit(self, messages: Sequence[AsyncMessage]) -> list[Held]:
        calls, size, queue = [], 1, messages[0].queue
        name, rules = "", policy.DEFAULT
        for message in messages:
            body, attempts = message.body, message.attempts
            size += len(body)
            if (task := formats.task_of(body)) != name:
                name, rules = task, self._policy_of(task)
            job = Job(0, message.id, queue, attempts, body, message.headers)
            call = Held(message, job, name, rules)
            if attempts > 1 and message.error == HOLDER_DIED:
                self._pace.take_care()
            if attempts <= rules.max_attempts:
                calls.append(call)
            else:
                self._settler.fail(call, _out_of_attempts(message.error))
        self._pace.body_bytes = size / len(messages)
        return calls

    def _policy_of(self, task: str) -> policy.Policy:
        try:
            definition = self._app._find(task)
        except Exception:
            return policy.DEFAULT  # The child meets the same error, and reports it.
        rules = policy.DEFAULT if definition is None else definition.policy
        if rules.max_attempts == 1:
            self._pace.take_care()
        return rules

    def _deal(self, calls: list[Held]) -> None:
        """Evenly: first to where they can start at once, and then to where they will wait."""
        now = time.monotonic()
        shares = dict.fromkeys(self._runners, 0)
        left = len(calls)
        for ahead in (0, self._pace.ahead):
            rooms = {runner: runner.room(ahead, now) - share for runner, share in shares.items()}
            for done, runner in enumerate(sorted(rooms, key=rooms.__getitem__)):
                share = min(rooms[runner], left // (len(rooms) - done))
                shares[runner] += share
                left -= share
        start = 0
        for runner, share in shares.items():
            if share:
                runner.give(calls[start : start + share])
                start += share
        self._settler.release(calls[start:])


def _out_of_attempts(error: str | None) -> str:
    if error == HOLDER_DIED:
        return "WorkerDied: the worker that held it in its last attempt died, or was cut off"
    return error or "it has had all of its attempts"

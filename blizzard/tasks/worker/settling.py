"""Telling the cluster how calls ended, through any outage."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import structlog

from blizzard import (
    AsyncClient,
    BlizzardError,
    LeaseLost,
    OutcomeUnknown,
    QueueFull,
    Unreachable,
)
from blizzard.actors.client.api import handles
from blizzard.actors.client.api.message import mark_settled
from blizzard.tasks.failures import shortened
from blizzard.tasks.worker import logs
from blizzard.tasks.worker.held import Held
from blizzard.wire.errors import OUTAGES
from blizzard.wire.values import Verdict

Settle = Callable[[], Awaitable[object]]

RETRY_SECONDS = 0.2
_ACKS_UNDER_WAY_MAX = 2
_ACK_CALLS_MAX = 4000
_ACK_BYTES_MAX = 4 << 20
_BEHIND_CALLS_MAX = 10_000
_BEHIND_BYTES_MAX = 64 << 20
_REPORT_SECONDS = 0.1

log = structlog.get_logger()


class Settler:
    def __init__(
        self, client: AsyncClient, tasks: asyncio.TaskGroup, on_change: Callable[[], None]
    ) -> None:
        self._client = client
        self._tasks = tasks
        self._on_change = on_change
        self.is_quiet = False
        self.is_giving_up = False
        """The worker is stopping, and does not wait out an outage."""
        self.unsettled = 0
        self._unsettled_bytes = 0
        self._unacked: list[Held] = []
        self._acks_under_way = 0
        self._progress: dict[Held, str | None] = {}

    @property
    def is_behind(self) -> bool:
        return self.unsettled > _BEHIND_CALLS_MAX or self._unsettled_bytes > _BEHIND_BYTES_MAX

    def ack(self, calls: Sequence[Held]) -> None:
        self._unacked += calls
        self.unsettled += len(calls)
        self._unsettled_bytes += _size_of(calls)
        if calls and self._acks_under_way < _ACKS_UNDER_WAY_MAX:
            self._acks_under_way += 1
            self._tasks.create_task(self._ack_all())

    def fail(self, call: Held, description: str, may_retry: bool = True) -> None:
        summary, _, traceback = description.partition("\n\nTraceback")
        fields = {"error": summary} | ({"exception": f"Traceback{traceback}"} if traceback else {})
        attempts, error = call.job.attempts, shortened(description)
        if may_retry and attempts < call.policy.max_attempts:
            delay = call.policy.backoff.retry_delay(attempts)
            logs.about(call).warning("failed", retry_in=delay, **fields)
            self._settle(call, partial(call.message.nack, delay, error))
        else:
            logs.about(call).error("failed for good", **fields)
            self._settle(call, partial(call.message.reject, error))

    def release(self, calls: Sequence[Held]) -> None:
        if calls:
            self.unsettled += len(calls)
            self._tasks.create_task(self._release(calls))

    def report(self, call: Held, progress: str) -> None:
        if call not in self._progress:
            self._tasks.create_task(self._report(call))
        self._progress[call] = progress

    async def _report(self, call: Held) -> None:
        """Only the latest matters, so a task may report as often as it likes."""
        while (progress := self._progress[call]) is not None:
            self._progress[call] = None
            with suppress(BlizzardError):
                await call.message.report(progress)
            await asyncio.sleep(_REPORT_SECONDS)
        del self._progress[call]

    async def _ack_all(self) -> None:
        while self._unacked:
            calls = self._next_to_ack()
            await self._ack(calls)
            self.unsettled -= len(calls)
            self._unsettled_bytes -= _size_of(calls)
            self._on_change()
        self._acks_under_way -= 1

    def _next_to_ack(self) -> list[Held]:
        calls = self._unacked[:_ACK_CALLS_MAX]
        while len(calls) > 1 and _size_of(calls) > _ACK_BYTES_MAX:
            del calls[len(calls) // 2 :]
        del self._unacked[: len(calls)]
        return calls

    async def _ack(self, calls: list[Held]) -> None:
        messages, results = [call.message for call in calls], [call.result for call in calls]
        ack = partial(self._client.queue(messages[0].queue).ack_many, messages, results=results)
        if await self._together(calls, ack, self._ack_alone) and not self.is_quiet:
            logs.done(calls)

    async def _release(self, calls: Sequence[Held]) -> None:
        operations, messages = handles.operations_of(self._client), [call.message for call in calls]

        async def release() -> None:
            await operations.awaited(handles.settle(operations, messages, Verdict.RELEASE))
            mark_settled(messages)

        await self._together(calls, release, lambda call: call.message.release())
        self.unsettled -= len(calls)
        self._on_change()

    async def _together(
        self, calls: Sequence[Held], settle: Settle, alone: Callable[[Held], Awaitable[object]]
    ) -> bool:
        """Whether one write settled them all."""
        may_have_worked = False
        while True:
            try:
                await settle()
                return True
            except (Unreachable, OutcomeUnknown) as error:
                if self.is_giving_up:
                    for call in calls:
                        logs.about(call).warning("left unsettled", reason=str(error))
                    return False
                log.warning("waiting for the cluster", calls=len(calls), reason=str(error))
                may_have_worked |= isinstance(error, OutcomeUnknown)
                await asyncio.sleep(RETRY_SECONDS)
            except BlizzardError:
                # It was all or none, and one that is lost or stuck must not hold up the others.
                for call in calls:
                    self._settle(call, partial(alone, call), may_have_worked)
                return False

    async def _ack_alone(self, call: Held) -> None:
        await call.message.ack(result=call.result)
        if not self.is_quiet:
            logs.done([call])

    def _settle(self, call: Held, settle: Settle, may_have_worked: bool = False) -> None:
        self.unsettled += 1
        self._unsettled_bytes += len(call.result)
        self._tasks.create_task(self._insist(call, settle, may_have_worked))

    async def _insist(self, call: Held, settle: Settle, may_have_worked: bool) -> None:
        """A message that is left unsettled would stay held for as long as this worker lives."""
        has_warned = False
        while True:
            try:
                await settle()
                break
            except LeaseLost as error:
                event = "settled or lease lost" if may_have_worked else "lease lost"
                logs.about(call).warning(event, reason=str(error))
                break
            except (*OUTAGES, QueueFull) as error:
                if self.is_giving_up:
                    logs.about(call).warning("left unsettled", reason=str(error))
                    break
                if not has_warned:
                    logs.about(call).warning("waiting for the cluster", reason=str(error))
                has_warned = True
                may_have_worked |= isinstance(error, OutcomeUnknown)
                await asyncio.sleep(RETRY_SECONDS)
        self.unsettled -= 1
        self._unsettled_bytes -= len(call.result)
        self._on_change()


def _size_of(calls: Sequence[Held]) -> int:
    return sum([len(call.result) for call in calls])

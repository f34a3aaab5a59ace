"""One place in a worker's pool: the calls that its child has, and a new child when that dies."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import structlog

from blizzard import CannotStart
from blizzard.tasks.worker import logs
from blizzard.tasks.worker.held import Held
from blizzard.tasks.worker.pace import PATIENCE_SECONDS, Pace
from blizzard.tasks.worker.pipes import DONE, FAILED, PROGRESS, READY, STARTED, Launch
from blizzard.tasks.worker.process import Process
from blizzard.tasks.worker.settling import Settler

_NAP_SECONDS = 0.002
_RESTART_SECONDS = 1.0
_EXIT_SECONDS = 5.0

log = structlog.get_logger()


class Runner:
    def __init__(
        self, launch: Launch, pace: Pace, settler: Settler, on_change: Callable[[], None]
    ) -> None:
        self._launch = launch
        self._concurrency = launch.concurrency
        self._pace = pace
        self._settler = settler
        self._on_change = on_change
        self._process: Process | None = None
        self._is_ready = False
        self._is_stopping = False
        self._is_aborted = False
        self.has_started = False
        self._calls: dict[int, Held] = {}
        """Those that the child was sent and has not ended, in the order sent."""
        self._next_number = 1
        self._heard_at = 0.0
        self._deadlines: dict[int, float] = {}
        self._overdue: list[int] = []
        self._suspects: list[list[Held]] = []
        """Groups to run with nothing beside them, to find the call that killed a child."""
        self._is_trying_suspects = False
        self._pause = PATIENCE_SECONDS
        self._paused_until = 0.0

    @property
    def is_idle(self) -> bool:
        return not (self._calls or self._suspects)

    def room(self, ahead: int, now: float) -> int:
        """How many more calls it can be given, if `ahead` may wait for their turn."""
        if not self._is_ready or self._is_trying_suspects or now < self._paused_until:
            return 0
        if self._calls and now - self._heard_at > PATIENCE_SECONDS:
            ahead = 0
        return max(0, self._concurrency + ahead - len(self._calls))

    def give(self, calls: Sequence[Held]) -> None:
        assert self._process is not None
        now = time.monotonic()
        if not self._calls:
            self._heard_at = now
        for number, call in enumerate(calls, self._next_number):
            call.job.number, call.sent_at = number, now
            self._calls[number] = call
        self._next_number += len(calls)
        sent = self._process.send([call.job for call in calls])
        self._hand_back([call.job.number for call in calls[sent:]])

    def check(self, now: float) -> None:
        """Stop what is past its timeout, and hand back what is kept waiting."""
        if self._paused_until and now >= self._paused_until:
            self._paused_until = 0.0
            self._on_change()
        if self._process is None or not self._is_ready or not self._calls:
            return
        self._read()
        self._overdue = [number for number, at in self._deadlines.items() if at <= now]
        if self._overdue:
            self._is_ready = False
            self._process.kill()
        elif self._is_stalled(self._process.count_unstarted(), now):
            self._hand_back(self._process.take_back())
            self._pace.on_stall()
            # It may seem to have room, as when a coroutine blocks the loop, so ask it ever less.
            self._pause *= 2
            self._paused_until = now + self._pause

    def stop(self) -> None:
        """Let the running calls end, and start no others."""
        self._is_stopping = True
        for group in self._suspects:
            self._settler.release(group)
        self._suspects = []
        if self._process is not None:
            self._hand_back(self._process.take_back())
            if self._is_ready:
                self._advance()
            else:
                self._process.kill()

    def abort(self) -> None:
        self._is_aborted = True
        self.stop()
        if self._process is not None:
            self._process.kill()

    async def run(self) -> None:
        """Until it has stopped."""
        while not self._is_stopping:
            try:
                self._process = process = Process(self._launch, self._read)
            except OSError as error:
                end, was_ready = f"could not be started: {error}", False
            else:
                end, was_ready = await self._see_out(process)
            if not was_ready and not self._is_stopping:
                if not self.has_started:
                    raise CannotStart(f"a worker's process {end} before it was ready")
                log.error("a process could not start", reason=f"it {end}")
                await asyncio.sleep(_RESTART_SECONDS)

    async def _see_out(self, process: Process) -> tuple[str, bool]:
        try:
            end = await process.ended()
            self._read()
            was_ready, self._is_ready = self._is_ready or bool(self._overdue), False
            self._hand_back(process.take_back())
            if self._calls:
                process.kill()  # What its tasks had started goes with it.
            if was_ready and not self._overdue and not self._is_stopping:
                log.warning("replacing a process", pid=process.pid, reason=f"it {end}")
            self._account_for_death(end)
        finally:
            self._process = None
            process.close()
        return end, was_ready

    def _account_for_death(self, end: str) -> None:
        overdue = [self._calls.pop(number) for number in self._overdue if number in self._calls]
        for call in overdue:
            self._settler.fail(
                call, f"TimeoutError: it ran for longer than {call.policy.timeout:g} s"
            )
        running = list(self._calls.values())
        if self._overdue or self._is_aborted or (self._is_stopping and len(running) > 1):
            for call in running:
                logs.about(call).warning("interrupted, at no cost in attempts")
            self._settler.release(running)
        elif len(running) == 1:
            self._settler.fail(running[0], f"ProcessDied: the process that ran it {end}")
        elif running:
            for call in running:
                logs.about(call).warning("interrupted, at no cost in attempts")
            half = len(running) // 2
            self._suspects += running[half:], running[:half]
        self._calls, self._deadlines, self._overdue = {}, {}, []
        self._on_change()

    def _read(self) -> None:
        assert self._process is not None
        calls, deadlines = self._calls, self._deadlines
        done, ended, total = [], 0, 0.0
        for kind, number, seconds, data in self._process.read():
            if kind >= STARTED:
                self._on_news(kind, number, seconds, data)
                continue
            call = calls.pop(number)
            call.seconds = seconds
            ended += 1
            total += seconds
            if deadlines:
                deadlines.pop(number, None)
            if kind == DONE:
                call.result = data
                done.append(call)
            else:
                self._settler.fail(call, data.decode(), may_retry=kind == FAILED)
        if ended:
            self._settler.ack(done)
            self._pace.on_ended(ended, total)
            self._heard_at, self._pause, self._paused_until = time.monotonic(), PATIENCE_SECONDS, 0
            self._advance()
            if len(calls) > self._concurrency and self._pace.ahead > 16 * self._concurrency:
                self._process.nap(_NAP_SECONDS)

    def _on_news(self, kind: int, number: int, seconds: float, data: bytes) -> None:
        if kind == READY:
            self._is_ready = self.has_started = True
            self._paused_until = 0.0
            self._advance()
        elif (call := self._calls.get(number)) is None:
            return  # A thread that its task left behind is still reporting.
        elif kind == PROGRESS:
            self._settler.report(call, data.decode())
        else:
            self._deadlines[number] = seconds

    def _advance(self) -> None:
        if not self._calls and self._process is not None and self._is_ready:
            self._is_trying_suspects = bool(self._suspects)
            if self._suspects:
                self.give(self._suspects.pop())
            elif self._is_stopping:
                self._process.dismiss()
                # A thread that a task left behind can keep it from exiting.
                asyncio.get_running_loop().call_later(_EXIT_SECONDS, self._process.kill)
        self._on_change()

    def _is_stalled(self, unstarted: int, now: float) -> bool:
        """With nothing running it is only slow to wake, and what it has would fare no better."""
        if not 0 < unstarted < len(self._calls) or self._is_trying_suspects:
            return False
        next_to_start = next(islice(reversed(self._calls.values()), unstarted - 1, None))
        return now - next_to_start.sent_at > PATIENCE_SECONDS

    def _hand_back(self, numbers: Iterable[int]) -> None:
        self._settler.release([self._calls.pop(number) for number in numbers])

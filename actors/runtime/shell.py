"""Runs a master's or a node's logic on tornado, with worker threads for what is slow."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from time import monotonic, sleep

import structlog
from tornado.ioloop import IOLoop
from tornado.platform.asyncio import AsyncIOLoop

from blizzard.actors.runtime.contract import Actor, Effect, Finished, Offload, Stop
from blizzard.actors.runtime.net.network import Network
from blizzard.actors.runtime.runner import Runner

# Going back to tornado costs a third of a small turn, so a busy server does that only this often.
_STAY_SECONDS = 0.02
# One each for a checkpoint, a call to etcd and a read of the archive.
_WORKERS = 3


class Shell:
    """Any thread may call `stop`; the rest belongs to the one that runs it."""

    _runner: Runner
    _spacing: Callable[[], float]

    def __init__(self) -> None:
        self._ioloop = AsyncIOLoop(make_current=False)
        # Timers go straight to asyncio, since tornado's own follow the wall clock.
        self.loop: asyncio.AbstractEventLoop = self._ioloop.asyncio_loop
        self.network = Network(structlog.get_logger().warning)
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="blizzard-offload")
        self._is_stopping = self._turn_scheduled = False
        self._timer_due = float("inf")
        self._timer: asyncio.TimerHandle | None = None
        self._failure: BaseException | None = None

    def run(self, actor: Actor, spacing: Callable[[], float] = float) -> None:
        """Until `stop`, or until the actor raises: its memory may then be ahead of its disk.

        `spacing` gives the least time from the start of one turn to the start of the next.
        """
        self._spacing = spacing
        self._runner = Runner(actor, self.network, self._perform)
        self._ioloop.add_handler(self.network.fileno(), self._turn, IOLoop.READ)
        self._schedule_turn()
        try:
            self._ioloop.start()
        finally:
            self._ioloop.remove_handler(self.network.fileno())
        if self._failure is not None:
            raise self._failure

    def stop(self) -> None:
        self._is_stopping = True
        self.loop.call_soon_threadsafe(self.loop.stop)

    def close(self) -> None:
        self._workers.shutdown()
        self.network.close()
        self._ioloop.close()

    def _schedule_turn(self) -> None:
        if not self._turn_scheduled:
            self._turn_scheduled = True
            self.loop.call_soon(self._on_scheduled)

    def _on_scheduled(self) -> None:
        self._turn_scheduled = False
        self._turn()

    def _turn(self, *_: object) -> None:
        if self._is_stopping:
            return
        try:
            if self._take_turns():
                self._schedule_turn()
            if self._runner.tick_due < self._timer_due:
                self._set_timer()
        except Exception as error:
            self._fail(error)

    def _take_turns(self) -> bool:
        """For as long as input keeps coming, within a limit. Returns whether more is waiting."""
        runner, wait, spacing = self._runner, self.network.wait, self._spacing
        leave_at = monotonic() + _STAY_SECONDS
        wait(0)
        while True:
            has_more = runner.turn()
            if seconds := spacing():
                sleep(max(0.0, runner.last_turn + seconds - monotonic()))
            now = monotonic()
            if now >= leave_at or self._is_stopping:
                return has_more
            if has_more:
                wait(0)
            elif not wait(min(runner.tick_due, leave_at) - now):
                return False

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_due = self._runner.tick_due
        self._timer = self.loop.call_at(self._timer_due, self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._timer_due = None, float("inf")
        self._turn()

    def _perform(self, effect: Effect) -> None:
        if isinstance(effect, Stop):
            self.stop()
        elif isinstance(effect, Offload):
            future = self._workers.submit(effect.work)
            future.add_done_callback(partial(self._on_offloaded, effect.name))

    def _on_offloaded(self, name: str, future: Future[object]) -> None:
        error = future.exception()
        if error is None or isinstance(error, OSError):
            self._runner.posted.append(Finished(name, error, None if error else future.result()))
            self.network.wake()
        else:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = error
        self.stop()

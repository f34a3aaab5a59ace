"""Runs an actor's logic on tornado, with the real clock and real sockets."""

import asyncio
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from tornado.platform.asyncio import AsyncIOLoop

from blizzard.actors.runtime.contract import (
    Actor,
    Effect,
    Event,
    Finished,
    Hangup,
    Notify,
    Offload,
    Publish,
    Send,
    Stop,
    Subscribe,
    Tick,
)
from blizzard.actors.runtime.net.network import Network
from blizzard.actors.runtime.turn import run_turn


class Shell:
    """Any thread may call `post`, `wake` and `stop`; the rest belongs to the one that runs it."""

    _actor: Actor

    def __init__(self) -> None:
        self._ioloop = AsyncIOLoop(make_current=False)
        # Timers go straight to asyncio, since tornado's own follow the wall clock.
        self.loop: asyncio.AbstractEventLoop = self._ioloop.asyncio_loop
        self.network = Network(self._ioloop, self._turn)
        self._workers = ThreadPoolExecutor(2, thread_name_prefix="blizzard-offload")
        self._posted: deque[Event] = deque()
        self._woken = self._turn_scheduled = False
        self._last_tick = self._tick_due = float("-inf")
        self._timer_due = float("inf")
        self._timer: asyncio.TimerHandle | None = None
        self._failure: BaseException | None = None

    def run(self, actor: Actor) -> None:
        """Until `stop`, or until the actor raises: its memory may then be ahead of its disk."""
        self._actor = actor
        self._schedule_turn()
        self._ioloop.start()
        if self._failure is not None:
            raise self._failure

    def post(self, event: Event, wake: bool = True) -> None:
        self._posted.append(event)
        if wake:
            self.wake()

    def wake(self) -> None:
        if self._posted and not self._woken:
            self._woken = True
            self.loop.call_soon_threadsafe(self._turn)

    def stop(self) -> None:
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

    def _turn(self) -> None:
        if self._failure is not None:
            return
        try:
            now = time.monotonic()
            events = self.network.receive()
            if self._posted or self._woken:
                self._woken = False
                events += [self._posted.popleft() for _ in range(len(self._posted))]
            # After the input, so that nobody is judged silent while their message waits unread.
            if now >= self._tick_due:
                self._last_tick = now
                events.append(Tick())
            if events:
                run_turn(self._actor, events, now, self._perform)
                self._tick_due = self._last_tick + self._actor.tick_interval()
            if self._tick_due < self._timer_due:
                self._set_timer()
            if self.network.has_input():
                self._schedule_turn()
        except Exception as error:
            self._fail(error)

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_due = self._tick_due
        self._timer = self.loop.call_at(self._tick_due, self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._timer_due = None, float("inf")
        self._turn()

    def _perform(self, effect: Effect) -> None:
        match effect:
            case Send():
                self.network.send(effect)
            case Notify():
                effect.callback()
            case Publish():
                self.network.publish(effect)
            case Subscribe():
                self.network.subscribe(effect.address, effect.topic)
            case Hangup():
                self.network.hang_up(effect.address)
            case Stop():
                self.stop()
            case Offload():
                future = self._workers.submit(effect.work)
                future.add_done_callback(partial(self._on_offloaded, effect.name))

    def _on_offloaded(self, name: str, future: Future[object]) -> None:
        error = future.exception()
        if error is None or isinstance(error, OSError):
            self.post(Finished(name, error, None if error else future.result()))
        else:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = error
        self.stop()

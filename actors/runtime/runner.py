"""An actor's logic joined to real sockets and the real clock. Its owner says when turns happen."""

import time
from collections import deque
from collections.abc import Callable

from blizzard.actors.runtime.contract import (
    Actor,
    Effect,
    Event,
    Hangup,
    Notify,
    Publish,
    Send,
    Subscribe,
    Tick,
)
from blizzard.actors.runtime.net.network import Network
from blizzard.actors.runtime.turn import run_turn


class Runner:
    """Any thread may append to `posted`. The rest is for one thread at a time."""

    def __init__(
        self,
        actor: Actor,
        network: Network,
        on_other: Callable[[Effect], None] | None = None,
    ) -> None:
        self._actor = actor
        self._network = network
        self._on_other = on_other
        self.posted: deque[Event] = deque()
        self._last_tick = self.last_turn = self.tick_due = float("-inf")

    def turn(self) -> bool:
        """Handle what is posted, and what `Network.wait` found. Returns whether more is waiting."""
        network, posted, now = self._network, self.posted, time.monotonic()
        is_tick = now >= self.tick_due
        if is_tick:
            network.tend(now)
            # Nobody may be judged silent while their message waits unread.
            network.wait(0)
        events = network.receive()
        for _ in range(len(posted)):
            events.append(posted.popleft())
        if is_tick:
            self._last_tick = now
            events.append(Tick(time.time()))
        if events:
            self.last_turn = now
            run_turn(self._actor, events, now, self._perform)
            self.tick_due = self._last_tick + self._actor.tick_interval()
        return network.has_input() or bool(posted)

    def _perform(self, effect: Effect) -> None:
        if type(effect) is Send:
            self._network.send(effect)
        elif type(effect) is Notify:
            effect.callback()
        elif type(effect) is Publish:
            self._network.publish(effect)
        elif type(effect) is Subscribe:
            self._network.subscribe(effect.address, effect.topic)
        elif type(effect) is Hangup:
            self._network.hang_up(effect.address)
        elif self._on_other is not None:
            self._on_other(effect)

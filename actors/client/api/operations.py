"""Everything that a client can ask of a cluster: the internal layer under the public API.

`Client`, `AsyncClient`, the gateway and the command line are built on it. Each operation
is submitted at once and returns its call, for `result` or `awaited` to wait on. Only a `Take` or
`Look` is submitted by what waits for it, so that leased messages are never without an owner.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, Literal

from blizzard.actors.client.bridge.connection import Connection
from blizzard.actors.client.bridge.waiting import when_done
from blizzard.actors.client.core.calls import (
    Ask,
    Call,
    Delivery,
    Draft,
    Look,
    Publish,
    Take,
    Wait,
    Write,
)
from blizzard.wire import commands, messages
from blizzard.wire.frames import check_in_bounds
from blizzard.wire.values import Place, Settlement
from blizzard.wire.versions import BROWSING, RESULTS, SCHEDULES, TOPICS, Feature


class Operations:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # Once the program drops the client, its queues and its messages, the leases are returned.
        weakref.finalize(self, connection.close).atexit = False

    def result(self, call: Call) -> Any:
        self.connection.wait(call)
        return call.result()

    async def awaited(self, call: Call) -> Any:
        await when_done(call)
        return call.result()

    async def delivered(self, take: Take) -> list[Delivery]:
        """Submits it too. If the task is cancelled, whatever was leased goes back."""
        try:
            deliveries: list[Delivery] = await self.awaited(self.connection.submit(take))
        except BaseException:
            self.connection.abandon(take)
            raise
        return deliveries

    def wait_out(self, call: Wait) -> None:
        """Submits it too. If the caller is interrupted, the wait is given up."""
        try:
            self.connection.wait(self.connection.submit(call))
        finally:
            if not call.done():
                self.connection.abandon(call)

    async def await_out(self, call: Wait) -> None:
        try:
            await when_done(self.connection.submit(call))
        finally:
            if not call.done():
                self.connection.abandon(call)

    def write(
        self, drafts: tuple[Draft, ...] = (), settlements: tuple[Settlement, ...] = ()
    ) -> Write:
        """Enqueue and settle in one atomic step."""
        return self.connection.submit(Write(drafts, settlements))

    def publish(self, drafts: tuple[Draft, ...], settlements: tuple[Settlement, ...] = ()) -> Write:
        """Like `write`, where any draft is for a topic."""
        return self.connection.submit(Publish(drafts, settlements))

    def command(self, command: commands.Command) -> Write:
        check_in_bounds(messages.Commit(0, 0, 0, 0, command=command))
        return self.connection.submit(Write(command=command))

    def sweep(
        self, kind: type[commands.Abandon | commands.Purge | commands.Redrive], queue: str
    ) -> Iterator[Write]:
        """The steps of a command over a whole queue. The caller waits for each in turn."""
        bounds: list[Any] | None = []
        while bounds is not None:
            step = self.command(kind(queue, *bounds))
            yield step
            bounds = step.result()["next"]

    def peek(
        self,
        queue: str,
        count: int,
        after: Place | None = None,
        only: Literal["", "leased", "dead"] = "",
    ) -> Look:
        """A page may be short. Only an empty one is the end."""
        needs = BROWSING if after or only else None
        return _look(lambda request: messages.Peek(request, queue, count, after, only), needs)

    def read(self, message: Place) -> Look:
        return _look(lambda request: messages.Read(request, message), BROWSING)

    def report(self, lease: int, position: int, progress: str) -> Ask:
        return self._ask(lambda id: messages.Report(id, lease, position, progress), RESULTS)

    def clients(self, after: int = 0) -> Ask:
        """One page."""
        return self._ask(lambda request: messages.ListClients(request, after), BROWSING)

    def reopen(self, lease: int, position: int) -> Look:
        return _look(lambda request: messages.Reopen(request, lease, position))

    def replay(self, queue: str, token: str) -> Look:
        return _look(lambda request: messages.Replay(request, queue, token))

    def status(
        self,
        part: messages.StatusPart = messages.StatusPart.CLUSTER,
        prefix: str = "",
        after: str = "",
        count: int = 0,
    ) -> Ask:
        """One page, by default with no queues. `Listing` gathers them all."""
        return self._ask(lambda request: messages.GetStatus(request, part, prefix, after, count))

    def stats(self, queue: str, in_full: bool = False) -> Ask:
        return self._ask(lambda request: messages.GetStats(request, queue, in_full))

    def track(self, message: Place | None, queue: str = "", dedup_id: str = "") -> Ask:
        return self._ask(lambda request: messages.Track(request, message, queue, dedup_id))

    def schedules(self, after: str) -> Ask:
        """One page."""
        return self._ask(lambda request: messages.ListSchedules(request, after), SCHEDULES)

    def topic_stats(self, topic: str, in_full: bool = False) -> Ask:
        return self._ask(lambda request: messages.GetTopic(request, topic, in_full), TOPICS)

    def topics(self, prefix: str = "", after: str = "", names_only: bool = False) -> Ask:
        """One page."""
        return self._ask(lambda id: messages.ListTopics(id, prefix, after, names_only), TOPICS)

    def subscription(self, topic: str, queue: str) -> Ask:
        return self._ask(lambda request: messages.GetSubscription(request, topic, queue), TOPICS)

    def subscriptions(
        self, topic: str = "", after: tuple[str, str] = ("", ""), in_full: bool = False
    ) -> Ask:
        """One page, of one topic's or of all."""
        return self._ask(lambda id: messages.ListSubscriptions(id, topic, after, in_full), TOPICS)

    def read_replay(self, topic: str, queue: str) -> Look:
        """It leases nothing, so it is submitted at once."""
        return self.connection.submit(_look(lambda id: messages.ReadReplay(id, topic, queue)))

    def _ask(self, build: Callable[[int], messages.Request], needs: Feature | None = None) -> Ask:
        check_in_bounds(build(0))
        return self.connection.submit(Ask(build, needs))


def _look(build: Callable[[int], messages.Request], needs: Feature | None = None) -> Look:
    check_in_bounds(build(0))
    return Look(build, needs)

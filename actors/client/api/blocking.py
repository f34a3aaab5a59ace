"""The client for ordinary, blocking programs."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any, Self, Unpack

from blizzard.actors.client.api.consuming.pacing import (
    Flag,
    Pacing,
    is_drained,
    join_pauses,
)
from blizzard.actors.client.api.consuming.prefetch import Prefetched
from blizzard.actors.client.api.handles import (
    BaseClient,
    BaseQueue,
    Then,
    ack_unconfirmed,
    as_tracking,
    count_swept,
    nack_for,
    name_of,
    report,
    settle,
    take,
)
from blizzard.actors.client.api.listing import Listing, pages_of_topics
from blizzard.actors.client.api.message import BaseMessage, mark_settled, messages_in
from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.api.results import Results, Waiting
from blizzard.actors.client.api.schedules import as_schedule, pages_of_schedules
from blizzard.actors.client.api.stream import Stream
from blizzard.actors.client.api.topics import Topic
from blizzard.actors.client.api.tracing import active_tracer
from blizzard.actors.client.api.unconfirmed import UnconfirmedAcks
from blizzard.actors.client.api.values.arguments import Body, as_seconds
from blizzard.actors.client.api.values.item import Headers, Sendable, with_options
from blizzard.actors.client.api.values.shapes import (
    IfExists,
    QueueSettings,
    QueueStats,
    ScheduleInfo,
    TopicSettings,
)
from blizzard.actors.client.api.values.tracking import Tracking
from blizzard.actors.client.core.calls import Take
from blizzard.wire import commands
from blizzard.wire.errors import BlizzardError, MessageFailed, MessageNotFound, OutcomeUnknown
from blizzard.wire.ids import parse_message_id, parse_receipt
from blizzard.wire.messages import StatusPart
from blizzard.wire.values import Verdict


class Client(BaseClient):
    """A connection to a cluster. It is thread-safe, and usable after a fork.

    `address` defaults to `$BLIZZARD_MASTER`, else `tcp://127.0.0.1:7700`. A call keeps trying,
    through restarts of the master and the nodes, for `timeout` seconds, or with None for as long as
    it takes. `key_file` is the path of a key file, for a cluster that has keys, and defaults to
    `$BLIZZARD_KEY_FILE`.
    """

    def create_queue(
        self, name: str, *, if_exists: IfExists = "check", **settings: Unpack[QueueSettings]
    ) -> "Queue":
        """Create the queue unless it exists.

        Where a given setting differs from an existing queue's, "check" raises `QueueConflict`,
        "keep" leaves the queue's, and "update" applies the given one.
        """
        for step in self._create_queue(name, if_exists, settings):
            self._operations.connection.wait(step)
        return Queue(self, name)

    def queue(self, name: str) -> "Queue":
        """A handle. If there is no such queue, using it raises `QueueNotFound`."""
        return Queue(self, name)

    def dequeue(
        self, queues: Sequence["Queue | str"], wait: float = 0, lease: float | None = None
    ) -> "Message | None":
        """A message from the first of `queues` that has one, or None after `wait` seconds."""
        messages = receive(self._operations, take(queues, 1, wait, lease))
        return messages[0] if messages else None

    def dequeue_many(
        self, queues: Sequence["Queue | str"], n: int, wait: float = 0, lease: float | None = None
    ) -> list["Message"]:
        """Up to `n` messages from the first of `queues` that has any."""
        return receive(self._operations, take(queues, n, wait, lease))

    def read(self, id: str) -> "Message":
        """An unfinished or dead message, as `peek` gives it. Raises `MessageNotFound`."""
        return (receive(self._operations, self._operations.read(parse_message_id(id))))[0]

    def result(self, id: str, wait: float = 0) -> bytes | None:
        """What the message's ack gave, or None if it is unfinished after `wait` seconds.

        Raises `MessageFailed` if it is dead, expired or was cancelled.
        """
        waiting = Waiting([id], wait)
        self._operations.wait_out(waiting.call)
        return waiting.result()

    def results(
        self, ids: Iterable[str], wait: float = 0
    ) -> dict[str, bytes | MessageFailed | MessageNotFound]:
        """By id, what `result` gives or raises for those that have ended, as soon as there is one.

        It stops after about 4 MiB of results, so ask again for the ids that it leaves out.
        """
        waiting = Waiting(ids, wait)
        self._operations.wait_out(waiting.call)
        return waiting.results()

    def finished(self, ids: Iterable[str], wait: float = 0) -> list[str]:
        """Those of the ids that have ended or are dead, as soon as there is one."""
        waiting = Waiting(ids, wait, with_fates=False)
        self._operations.wait_out(waiting.call)
        return waiting.finished()

    def message(self, receipt: str) -> "Message":
        """The held message that a receipt names. Raises `LeaseLost` if it is no longer held."""
        return receive(self._operations, self._operations.reopen(*parse_receipt(receipt)))[0]

    def track(self, id: str) -> Tracking:
        """Where a message is, or what became of it. Raises `MessageNotFound`."""
        return as_tracking(self._operations.result(self._operations.track(parse_message_id(id))))

    def cancel(self, id: str) -> bool:
        """Withdraw a waiting message. Returns False if it is held, or has already ended."""
        return bool(
            self._operations.result(self._operations.command(commands.Cancel(parse_message_id(id))))
        )

    def revoke(self, id: str) -> bool:
        """Take a message back from its holder. Returns False if nobody holds it."""
        return bool(
            self._operations.result(self._operations.command(commands.Revoke(parse_message_id(id))))
        )

    def status(self) -> dict[str, Any]:
        """What `blizzard status --json` prints."""
        return Listing(self._operations, StatusPart.CLUSTER).result()

    def queues(self, prefix: str = "") -> list[str]:
        """The names of the queues that start with `prefix`, in order."""
        return list(Listing(self._operations, StatusPart.NAMES, prefix).result()["queues"])

    def create_topic(
        self, name: str, *, if_exists: IfExists = "check", **settings: Unpack[TopicSettings]
    ) -> Topic:
        """Like `create_queue`. Topics have names of their own."""
        for step in self._create_topic(name, if_exists, settings):
            self._operations.connection.wait(step)
        return Topic(self, name)

    def topic(self, name: str) -> Topic:
        """A handle. If there is no such topic, using it raises `TopicNotFound`."""
        return Topic(self, name)

    def topics(self, prefix: str = "") -> list[str]:
        """The names of the topics that start with `prefix`, in order."""
        found: list[str] = []
        for page in pages_of_topics(self._operations, found, prefix, names_only=True):
            self._operations.result(page)
        return found

    def schedule(
        self,
        name: str,
        queue: "Queue | str",
        body: Body,
        *,
        cron: str | None = None,
        every: float | None = None,
        timezone: str = "UTC",
        overlap: bool = False,
        catch_up: int = 1,
    ) -> None:
        """Have the master enqueue `body` at the times of `cron`, or `every` so many seconds.

        It replaces any schedule of that name. Without `overlap`, a run is skipped while the last is
        unfinished. After downtime, the latest `catch_up` missed runs are made.
        """
        schedule = as_schedule(name, name_of(queue), body, cron, every, timezone, overlap, catch_up)
        self._operations.result(self._operations.command(commands.SetSchedule(schedule)))

    def schedules(self) -> list[ScheduleInfo]:
        """The schedules, in order of name."""
        found: list[ScheduleInfo] = []
        for page in pages_of_schedules(self._operations, found):
            self._operations.result(page)
        return found

    def unschedule(self, name: str) -> bool:
        """Delete a schedule. Returns False if there was none. Its messages stay."""
        return bool(self._operations.result(self._unschedule(name)))

    def close(self) -> None:
        """Finish the writes under way, and hand back any messages still held."""
        call = self._operations.connection.close()
        if call is not None:
            # A finaliser on the I/O thread cannot wait, and the close goes on without it.
            with suppress(OutcomeUnknown):
                self._operations.connection.wait(call)
            if call.done():
                call.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Queue(BaseQueue):
    """A handle on one queue, from `Client.create_queue` or `Client.queue`."""

    def enqueue(
        self,
        body: Sendable,
        key: str | None = None,
        delay: float | None = None,
        ttl: float | None = None,
        dedup_id: str | None = None,
        headers: Headers | None = None,
        *,
        priority: int = 0,
        tenant: str | None = None,
        after: Iterable[str] | None = None,
    ) -> str:
        """Add a message, and return its id once every copy is synced. `Item` has the options."""
        message = with_options(body, key, delay, ttl, dedup_id, headers, priority, tenant, after)
        if (tracer := active_tracer()) is not None:
            with tracer.sending(self.name) as span:
                write = self._enqueue(span.carry(message))
                return span.sent_one(self._operations.result(write))
        ids: list[str] = self._operations.result(self._enqueue(message))
        return ids[0]

    def enqueue_many(self, bodies: Iterable[Sendable]) -> list[str]:
        """Add messages in order. A failure commits only a prefix, whose ids are in `error.ids`."""
        return Stream(self._operations.connection, self.name).send(bodies)

    def dequeue(self, wait: float = 0, lease: float | None = None) -> "Message | None":
        """The next message, or None after `wait` seconds.

        It is held while this client lives or, with `lease`, for that many seconds come what may.
        """
        messages = self.dequeue_many(1, wait, lease)
        return messages[0] if messages else None

    def dequeue_many(self, n: int, wait: float = 0, lease: float | None = None) -> list["Message"]:
        """Up to `n` messages in order, as soon as there is one."""
        return receive(self._operations, take([self], n, wait, lease))

    def consume(
        self,
        stop: Flag | None = None,
        idle: float | None = None,
        prefetch: int = 0,
        *,
        confirm: bool = True,
    ) -> Generator["Message", None, None]:
        """Messages until `stop` is set, or until `idle` seconds pass without one.

        With `confirm=False` their acks return at once, and one that fails is only logged.
        """
        return self._consume(Pacing(stop, idle, prefetch), confirm)

    def ack_many(
        self, messages: Iterable["Message"], then: Then = (), *, results: Results | None = None
    ) -> list[str]:
        """Acknowledge the messages and enqueue the `(queue, body)` pairs: all of it, or none.

        `results` has a body or None for each message. Returns the ids of `then`.
        """
        return _settle(self._operations, list(messages), Verdict.ACK, then=then, results=results)

    def peek(self, n: int = 10, *, after: str | None = None) -> list["Message"]:
        """The oldest unfinished messages, or those `after` an id. They cannot be settled."""
        return receive(self._operations, self._peek(n, after))

    def track(self, dedup_id: str) -> Tracking:
        """Like `Client.track`, for the last message that was added with this `dedup_id`."""
        return as_tracking(self._operations.result(self._track(dedup_id)))

    def stats(self) -> QueueStats:
        """The queue's counts and settings: its entry in `Client.status`."""
        stats: QueueStats = self._operations.result(self._operations.stats(self.name))
        return stats

    def join(self, timeout: float | None = None) -> bool:
        """Wait until nothing is ready, leased or delayed. Returns False if the time ran out."""
        for pause in join_pauses(timeout):
            time.sleep(pause)
            if is_drained(self.stats()):
                return True
        return False

    def configure(self, **settings: Unpack[QueueSettings]) -> None:
        """Change settings. They apply to the waiting messages too."""
        self._operations.result(self._configure(settings))

    def pause(self) -> None:
        """Hand nothing out until `resume`. Enqueues and acknowledgements go on."""
        self._operations.result(self._operations.command(commands.Pause(self.name, paused=True)))

    def resume(self) -> None:
        self._operations.result(self._operations.command(commands.Pause(self.name, paused=False)))

    def redrive(self, *, ids: Iterable[str] | None = None) -> int:
        """Move the unheld dead letters, or just those `ids`, to the tail. Returns how many."""
        if ids is None:
            return self._sweep(commands.Redrive)
        return sum([self._operations.result(step) for step in self._redrive_some(ids)])

    def purge(self) -> int:
        """Cancel every message, held ones too, and return how many. Dead letters stay."""
        return self._sweep(commands.Purge)

    def delete(self) -> None:
        """Delete the queue, its dead queue, and all of their messages and history."""
        self._operations.result(self._operations.command(commands.DeleteQueue(self.name)))

    def _sweep(self, kind: type[commands.Purge | commands.Redrive]) -> int:
        steps = self._operations.sweep(kind, self.name)
        return sum([count_swept(self._operations.result(step)) for step in steps])

    def _consume(self, pacing: Pacing, confirm: bool) -> Generator["Message", None, None]:
        operations, connection = self._operations, self._operations.connection
        held: Prefetched[Message] = Prefetched()
        acks = None if confirm else UnconfirmedAcks(connection)
        connection.begin_consuming(held)
        try:
            pacing.begin()
            is_last_look = False
            while not pacing.stopped:
                if held.messages and (message := held.pop()) is not None:
                    yield message
                    if not held.messages:
                        pacing.restart()
                        is_last_look = False
                    continue
                for ack in acks.to_wait_for(is_last_look) if acks else ():
                    connection.wait(ack)
                call = Take((self.name,), pacing.count, pacing.wait)
                held.messages.extend(receive(operations, call, pacing, acks))
                if not held.messages and not pacing.wait:
                    # An ack that is still under way may free a message that waits behind its key.
                    if acks is None or is_last_look:
                        return
                    is_last_look = True
        finally:
            with suppress(BlizzardError):
                release = connection.end_consuming(held)
                for ack in acks.to_wait_for(all_of_them=True) if acks else ():
                    connection.wait(ack)
                if release:
                    operations.result(release)


class Message(BaseMessage):
    """A held message. As a context manager it acks, or on an exception nacks and re-raises."""

    def ack(self, then: Then = (), *, result: Body | None = None) -> list[str] | None:
        """Finish the message, and in the same atomic step enqueue the `(queue, body)` pairs.

        `Client.result` gives the `result`. Returns the ids of `then`, or None if it is unconfirmed.
        Raises `LeaseLost` if it is no longer held, as the other ways of settling it do.
        """
        if ack_unconfirmed(self, then, result):
            return None
        results = None if result is None else [result]
        return _settle(self._operations, [self], Verdict.ACK, None, None, then, results)

    def report(self, progress: str) -> None:
        """Say how the work is going. `track` shows it for as long as this lease lasts."""
        self._operations.result(report(self, progress))

    def nack(self, delay: float | None = None, error: object = None) -> None:
        """Count this attempt as failed. It is retried after `delay`, or the queue's backoff."""
        seconds = None if delay is None else as_seconds("delay", delay)
        _settle(self._operations, [self], Verdict.NACK, seconds, error)

    def release(self, delay: float | None = None) -> None:
        """Return the message to its place, at once or after `delay`, at no cost in attempts."""
        seconds = None if delay is None else as_seconds("delay", delay)
        _settle(self._operations, [self], Verdict.RELEASE, seconds)

    def reject(self, reason: object) -> None:
        """Move the message to the dead queue now."""
        _settle(self._operations, [self], Verdict.REJECT, text=reason)

    def extend(self, seconds: float) -> None:
        """Make the lease on this message end `seconds` from now."""
        self._operations.result(
            settle(self._operations, [self], Verdict.EXTEND, as_seconds("seconds", seconds))
        )

    def __enter__(self) -> Self:
        self._enter()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._span is not None:
            self._end_span(error)
        if not self._is_left_to_block:
            return
        if error is None:
            self.ack()
        else:
            with suppress(BlizzardError):
                self._operations.result(nack_for(self._operations, self, error))
                self._settled = True


def _settle(
    operations: Operations,
    messages: list[Message],
    verdict: Verdict,
    seconds: float | None = None,
    text: object = None,
    then: Then = (),
    results: Results | None = None,
) -> list[str]:
    write = settle(operations, messages, verdict, seconds, text, then, results)
    ids: list[str] = operations.result(write)
    mark_settled(messages)
    return ids


def receive(
    operations: Operations,
    call: Take,
    pacing: Pacing | None = None,
    acks: UnconfirmedAcks | None = None,
) -> list[Message]:
    """Callers make no call before the messages have an owner: Ctrl-C can strike at any call."""
    try:
        operations.connection.submit(call)
        if operations.connection.wait(call, stop=None if pacing is None else pacing.is_stopped):
            return messages_in(call.result(), Message, operations, acks)
        operations.connection.abandon(call)
    except BaseException:
        operations.connection.abandon(call)
        raise
    return []

"""The client for ordinary, blocking programs."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from blizzard.actors.client.arguments import as_seconds
from blizzard.actors.client.calls import Call, Take
from blizzard.actors.client.handles import BaseClient, BaseQueue, Then, as_tracking, count_swept
from blizzard.actors.client.item import Headers, Sendable, with_options
from blizzard.actors.client.message import BaseMessage, mark_settled
from blizzard.actors.client.pacing import STOP_CHECK_SECONDS, Flag, Pacing, is_drained, join_pauses
from blizzard.actors.client.prefetch import Prefetched
from blizzard.actors.client.stream import Stream
from blizzard.actors.client.tracking import Tracking
from blizzard.wire import commands
from blizzard.wire.errors import BlizzardError
from blizzard.wire.ids import parse_message_id
from blizzard.wire.values import Verdict


class Client(BaseClient):
    """A connection to a cluster. It is thread-safe, and usable after a fork.

    `address` defaults to `$BLIZZARD_MASTER`, else `tcp://127.0.0.1:7700`. A call keeps trying,
    through restarts of the master and the nodes, for `timeout` seconds. `key_file` is the path of a
    key file, for a cluster that has keys, and defaults to `$BLIZZARD_KEY_FILE`.
    """

    def create_queue(self, name: str, **settings: Any) -> "Queue":
        """Create the queue unless it exists. Raises `QueueConflict` if a given setting differs."""
        _result(self._create_queue(name, settings))
        return Queue(self, name)

    def queue(self, name: str) -> "Queue":
        """A handle. If there is no such queue, using it raises `QueueNotFound`."""
        return Queue(self, name)

    def dequeue(
        self, queues: Sequence["Queue | str"], wait: float = 0, lease: float | None = None
    ) -> "Message | None":
        """A message from the first of `queues` that has one, or None after `wait` seconds."""
        return next(iter(_receive(self, self._take(queues, 1, wait, lease))), None)

    def message(self, receipt: str) -> "Message":
        """The held message that a receipt names. Raises `LeaseLost` if it is no longer held."""
        return _receive(self, self._reopen(receipt))[0]

    def track(self, id: str) -> Tracking:
        """Where a message is, or what became of it. Raises `MessageNotFound`."""
        return as_tracking(_result(self._track(id)))

    def cancel(self, id: str) -> bool:
        """Withdraw a waiting message. Returns False if it is held, or has already ended."""
        return bool(_result(self._command(commands.Cancel(parse_message_id(id)))))

    def revoke(self, id: str) -> bool:
        """Take a message back from its holder. Returns False if nobody holds it."""
        return bool(_result(self._command(commands.Revoke(parse_message_id(id)))))

    def status(self) -> dict[str, Any]:
        """What `blizzard status --json` prints."""
        status: dict[str, Any] = _result(self._status())
        return status

    def close(self) -> None:
        """Finish the writes under way, and hand back any messages still held."""
        call = self._thread.close()
        if call is not None and self._thread.may_wait():
            _result(call)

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
    ) -> str:
        """Add a message, and return its id once every copy is synced. `Item` has the options."""
        message = with_options(body, key, delay, ttl, dedup_id, headers)
        ids: list[str] = _result(self._enqueue(message))
        return ids[0]

    def enqueue_many(self, bodies: Iterable[Sendable]) -> list[str]:
        """Add messages in order. A failure commits only a prefix, whose ids are in `error.ids`."""
        stream = Stream(self._client._thread, self.name)
        try:
            for write in stream.extend(bodies):
                write.future.wait()
        except Exception as error:
            if isinstance(error, BlizzardError):
                error.ids = stream.ids
            _drain(stream)
            raise
        _drain(stream)
        return stream.ids

    def dequeue(self, wait: float = 0, lease: float | None = None) -> "Message | None":
        """The oldest message, or None after `wait` seconds.

        It is held while this client lives or, with `lease`, for that many seconds come what may.
        """
        return next(iter(self.dequeue_many(1, wait, lease)), None)

    def dequeue_many(self, n: int, wait: float = 0, lease: float | None = None) -> list["Message"]:
        """Up to `n` messages in order, as soon as there is one."""
        return _receive(self._client, self._client._take([self], n, wait, lease))

    def consume(
        self, stop: Flag | None = None, idle: float | None = None, prefetch: int = 0
    ) -> Generator["Message", None, None]:
        """Messages until `stop` is set, or until `idle` seconds pass without one."""
        return self._consume(Pacing(stop, idle, prefetch))

    def ack_many(self, messages: Iterable["Message"], then: Then = ()) -> None:
        """Acknowledge the messages and enqueue the `(queue, body)` pairs: all of it, or none."""
        _settle(self._client, list(messages), Verdict.ACK, then=then)

    def peek(self, n: int = 10) -> list["Message"]:
        """The oldest unfinished messages, held or not. They can be read but not settled."""
        return _receive(self._client, self._peek(n))

    def track(self, dedup_id: str) -> Tracking:
        """Like `Client.track`, for the last message that was added with this `dedup_id`."""
        return as_tracking(_result(self._track(dedup_id)))

    def stats(self) -> dict[str, Any]:
        """The queue's counts and settings: its entry in `Client.status`."""
        stats: dict[str, Any] = _result(self._stats())
        return stats

    def join(self, timeout: float | None = None) -> bool:
        """Wait until nothing is ready, leased or delayed. Returns False if the time ran out."""
        for pause in join_pauses(timeout):
            time.sleep(pause)
            if is_drained(self.stats()):
                return True
        return False

    def configure(self, **settings: Any) -> None:
        """Change settings. They apply to the waiting messages too."""
        _result(self._configure(settings))

    def pause(self) -> None:
        """Hand nothing out until `resume`. Enqueues and acknowledgements go on."""
        _result(self._client._command(commands.Pause(self.name, paused=True)))

    def resume(self) -> None:
        _result(self._client._command(commands.Pause(self.name, paused=False)))

    def redrive(self) -> int:
        """Move the dead letters that nobody holds back to the tail, and return how many."""
        return sum(count_swept(_result(step)) for step in self._sweep(commands.Redrive))

    def purge(self) -> int:
        """Cancel every message, held ones too, and return how many. Dead letters stay."""
        return sum(count_swept(_result(step)) for step in self._sweep(commands.Purge))

    def delete(self) -> None:
        """Delete the queue, its dead queue, and all of their messages and history."""
        _result(self._client._command(commands.DeleteQueue(self.name)))

    def _consume(self, pacing: Pacing) -> Generator["Message", None, None]:
        held: Prefetched[Message] = Prefetched()
        self._client._thread.begin_consuming(held)
        try:
            pacing.restart()
            while not pacing.stopped:
                if held.messages and (message := held.pop()) is not None:
                    yield message
                    pacing.restart()
                    continue
                take = self._client._take([self], pacing.count, pacing.wait)
                held.messages.extend(_receive(self._client, take, pacing))
                if not held.messages and not pacing.wait:
                    return
        finally:
            with suppress(BlizzardError):
                if release := self._client._thread.end_consuming(held):
                    _result(release)


class Message(BaseMessage):
    """A held message. As a context manager it acks, or on an exception nacks and re-raises."""

    def ack(self, then: Then = ()) -> None:
        """Finish the message, and in the same atomic step enqueue the `(queue, body)` pairs.

        Raises `LeaseLost` if it is no longer held, as the other ways of settling it do.
        """
        _settle(self._client, [self], Verdict.ACK, then=then)

    def nack(self, delay: float | None = None, error: object = None) -> None:
        """Count this attempt as failed. It is retried after `delay`, or the queue's backoff."""
        seconds = None if delay is None else as_seconds("delay", delay)
        _settle(self._client, [self], Verdict.NACK, seconds, error)

    def release(self) -> None:
        """Return the message to its place, at no cost in attempts."""
        _settle(self._client, [self], Verdict.RELEASE)

    def reject(self, reason: object) -> None:
        """Move the message to the dead queue now."""
        _settle(self._client, [self], Verdict.REJECT, text=reason)

    def extend(self, seconds: float) -> None:
        """Make the lease on this message end `seconds` from now."""
        _result(self._client._settle([self], Verdict.EXTEND, as_seconds("seconds", seconds)))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._settled:
            return
        if error is None:
            self.ack()
        else:
            with suppress(BlizzardError):
                _result(self._client._blame(self, error))
                self._settled = True


def _result(call: Call) -> Any:
    return call.future.result()


def _drain(stream: Stream) -> None:
    for write in stream.make_room(0):
        write.future.wait()


def _settle(
    client: BaseClient,
    messages: list[Message],
    verdict: Verdict,
    seconds: float | None = None,
    text: object = None,
    then: Then = (),
) -> None:
    _result(client._settle(messages, verdict, seconds, text, then))
    mark_settled(messages)


def _receive(client: BaseClient, take: Take, pacing: Pacing | None = None) -> list[Message]:
    try:
        while pacing is None or not pacing.stopped:
            if pacing is None or take.future.wait(STOP_CHECK_SECONDS):
                return client._messages(Message, _result(take))
    except BaseException:
        client._thread.abandon(take)
        raise
    client._thread.abandon(take)
    return []

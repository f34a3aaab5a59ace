"""The client for ordinary, blocking programs."""

from collections import deque
from collections.abc import Generator, Iterable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from blizzard.actors.client.arguments import Body
from blizzard.actors.client.calls import Take
from blizzard.actors.client.handles import BaseClient, BaseMessage, BaseQueue, mark_settled
from blizzard.actors.client.pacing import STOP_CHECK_SECONDS, Flag, Pacing
from blizzard.actors.client.stream import Stream
from blizzard.wire.errors import BlizzardError
from blizzard.wire.values import Verdict


class Client(BaseClient):
    """A connection to a cluster. It is thread-safe, and usable after a fork.

    `address` defaults to `$BLIZZARD_MASTER`, else `tcp://127.0.0.1:7700`. A call keeps trying,
    through restarts of the master and the nodes, for `timeout` seconds.
    """

    def create_queue(self, name: str, **settings: Any) -> "Queue":
        """Create the queue unless it exists. Raises `QueueConflict` if a given setting differs."""
        self._create_queue(name, settings).future.result()
        return Queue(self, name)

    def queue(self, name: str) -> "Queue":
        """A handle. If there is no such queue, using it raises `QueueNotFound`."""
        return Queue(self, name)

    def status(self) -> dict[str, Any]:
        """What `blizzard status --json` prints."""
        status: dict[str, Any] = self._status().future.result()
        return status

    def close(self) -> None:
        """Finish the writes under way, and hand back any messages still held."""
        call = self._thread.close()
        if call is not None:
            call.future.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Queue(BaseQueue):
    def enqueue(self, body: Body) -> str:
        """Add a message, and return its id once every copy is synced."""
        ids: list[str] = self._enqueue(body).future.result()
        return ids[0]

    def enqueue_many(self, bodies: Iterable[Body]) -> list[str]:
        """Add messages in order. A failure commits only a prefix, whose ids are in `error.ids`."""
        stream = Stream(self._client._thread, self.name)
        try:
            for write in stream.extend(bodies):
                write.future.exception()
        except Exception as error:
            if isinstance(error, BlizzardError):
                error.ids = stream.ids
            _drain(stream)
            raise
        _drain(stream)
        return stream.ids

    def dequeue(self, wait: float = 0) -> "Message | None":
        """The oldest message, or None after `wait` seconds. It is held while this client lives."""
        return next(iter(self.dequeue_many(1, wait)), None)

    def dequeue_many(self, n: int, wait: float = 0) -> list["Message"]:
        """Up to `n` messages in order, as soon as there is one."""
        return _receive(self._client, self._client._take((self.name,), n, wait))

    def consume(
        self, stop: Flag | None = None, idle: float | None = None, prefetch: int = 0
    ) -> Generator["Message", None, None]:
        """Messages until `stop` is set, or until `idle` seconds pass without one."""
        return self._consume(Pacing(stop, idle, prefetch))

    def ack_many(self, messages: Iterable["Message"]) -> None:
        """Acknowledge all of the messages, or none."""
        _settle(self._client, list(messages), Verdict.ACK)

    def configure(self, **settings: Any) -> None:
        """Change settings. A new `tolerate` applies to the waiting messages too."""
        self._configure(settings).future.result()

    def _consume(self, pacing: Pacing) -> Generator["Message", None, None]:
        held: deque[Message] = deque()
        try:
            pacing.restart()
            while not pacing.stopped:
                if held:
                    yield held.popleft()
                    pacing.restart()
                    continue
                take = self._client._take((self.name,), pacing.count, pacing.wait)
                held.extend(_receive(self._client, take, pacing))
                if not held and not pacing.wait:
                    return
        finally:
            if held:
                # If this fails, they go back when the client ends.
                with suppress(BlizzardError):
                    release = self._client._settle(held, Verdict.RELEASE)
                    if self._client._thread.may_wait():
                        release.future.result()


class Message(BaseMessage):
    """A held message. As a context manager it acks, or on an exception nacks and re-raises."""

    __slots__ = ()

    def ack(self) -> None:
        """Finish the message for good. Raises `LeaseLost` if it is no longer held."""
        _settle(self._client, [self], Verdict.ACK)

    def nack(self) -> None:
        """Count this attempt as failed, and return the message to its place."""
        _settle(self._client, [self], Verdict.NACK)

    def release(self) -> None:
        """Return the message to its place, at no cost in attempts."""
        _settle(self._client, [self], Verdict.RELEASE)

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
            # The handler's own error is the one that its caller needs to see.
            with suppress(BlizzardError):
                self.nack()


def _drain(stream: Stream) -> None:
    for write in stream.make_room(0):
        write.future.exception()


def _settle(client: BaseClient, messages: list[Message], verdict: Verdict) -> None:
    client._settle(messages, verdict).future.result()
    mark_settled(messages)


def _receive(client: BaseClient, take: Take, pacing: Pacing | None = None) -> list[Message]:
    try:
        while pacing is None or not pacing.stopped:
            with suppress(TimeoutError):
                patience = None if pacing is None else STOP_CHECK_SECONDS
                return client._messages(Message, take.future.result(patience))
    except BaseException:
        client._thread.abandon(take)
        raise
    client._thread.abandon(take)
    return []

"""A real client that writes each call and its outcome into a history."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from blizzard import BlizzardError, Client, Item, LeaseLost, Message, MessageFailed, NotDone, Topic
from blizzard.actors.client.api.handles import operations_of, settle
from blizzard.wire.batch import Options
from blizzard.wire.ids import parse_message_id
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Verdict
from tests.harness.colours import COLOURS
from tests.harness.history.calls import (
    Heard,
    History,
    Look,
    Order,
    Outcome,
    Receipt,
    Sent,
    Take,
    Via,
    Wait,
    Write,
)

LABEL_BYTES = 24

Held = list[tuple[Message, Receipt]]
Then = Sequence[tuple[str, bytes]]
"""Each body with its queue, or `topic:NAME`."""


def fingerprint(queue: str, body: bytes) -> Sent:
    """A long run's bodies would not fit in memory. A changed byte still makes another message."""
    return Sent(queue, _digest(body))


def _digest(body: bytes) -> bytes:
    return body and body[:LABEL_BYTES] + xxhash.xxh3_64_digest(body)


def outcome_of(error: BlizzardError | None) -> Outcome:
    if error is None:
        return Outcome.DONE
    return Outcome.NOT_DONE if isinstance(error, NotDone) else Outcome.UNKNOWN


class Recorder:
    """For one thread at a time, since the checker takes a client's calls to be in order."""

    def __init__(
        self, address: str, history: History, name: str, timeout: float, key: Path | None
    ) -> None:
        self.name = name
        self._history = history
        self._client = Client(address, timeout, key_file=key)
        self._numbers = itertools.count()
        self.ids: list[str] = []
        """Of its latest enqueue, as far as that was confirmed."""

    def new_body(self, filling: bytes) -> bytes:
        """One that no other message has."""
        return f"{self.name} {next(self._numbers)}".ljust(LABEL_BYTES).encode() + filling

    def enqueue(self, queue: str, bodies: list[bytes], priority: int = 0, tenant: str = "") -> None:
        is_ranked = priority or tenant
        items = [Item(body, priority=priority, tenant=tenant or None) for body in bodies]
        rank = Options(priority=priority, tenant=tenant)
        options = {fingerprint(queue, body): rank for body in bodies if is_ranked}
        send = partial(self._client.queue(queue).enqueue_many, items if is_ranked else bodies)
        self._send(send, [fingerprint(queue, body) for body in bodies], options)

    def enqueue_with(self, queue: str, body: bytes, **options: Any) -> None:
        """`after` is a list of ids."""
        sent, item = fingerprint(queue, body), Item(body, **options)
        options["after"] = tuple(map(parse_message_id, options.get("after", ())))
        send = partial(self._client.queue(queue).enqueue_many, [item])
        self._send(send, [sent], {sent: Options(**options)})

    def publish(self, destination: str, bodies: list[bytes], dedup_id: str = "") -> None:
        sent = [fingerprint(destination, body) for body in bodies]
        items = [self._coloured(destination, body, dedup_id) for body in bodies]
        options = dict.fromkeys(sent if dedup_id else (), Options(dedup_id=dedup_id))
        topic = self._client.topic(topic_in(destination))
        self._send(partial(topic.publish_many, items), sent, options)

    def _coloured(self, destination: str, body: bytes, dedup_id: str = "") -> Item:
        colour = COLOURS[body[-1] % len(COLOURS)]
        self._history.topics[destination].colours[fingerprint(destination, body).body] = colour
        return Item(body, headers={"c": colour}, dedup_id=dedup_id or None)

    def _as_pairs(self, then: Then) -> list[tuple[Topic | str, Item | bytes]]:
        return [
            (self._client.topic(topic), self._coloured(name, body))
            if (topic := topic_in(name))
            else (name, body)
            for name, body in then
        ]

    def _send(
        self, send: Callable[[], list[str]], sent: list[Sent], options: dict[Sent, Options]
    ) -> None:
        start, error = time.monotonic(), None
        try:
            ids = send()
        except BlizzardError as failure:
            ids, error = list(failure.ids), failure
        end, self.ids = time.monotonic(), ids
        previous = None
        if ids:
            previous = Write(self.name, start, sent[: len(ids)], end=end, ids=ids, options=options)
            previous.outcome = Outcome.DONE
            self._history.writes.append(previous)
        # Any prefix of the rest may have been committed, so each is a write of its own.
        for message in sent[len(ids) :]:
            previous = Write(
                self.name, start, [message], follows=previous, end=end, options=options
            )
            previous.outcome = outcome_of(error)
            self._history.writes.append(previous)

    def take(self, queue: str, count: int, wait: float) -> Held:
        take = Take(self.name, time.monotonic())
        messages = self._client.queue(queue).dequeue_many(count, wait)
        return self._note(take, messages)

    def consume(self, queue: str, prefetch: int, stop: threading.Event) -> Iterator[Held]:
        """One message at a time, for `ack_unconfirmed`. It ends when the queue stays empty."""
        # Any message may have been taken ahead, as early as this.
        start = time.monotonic()
        loop = self._client.queue(queue).consume(stop, 0.2, prefetch, confirm=False)
        with closing(loop):
            for message in loop:
                yield self._note(Take(self.name, start), [message])

    def ack_unconfirmed(self, held: Held, then: Then) -> None:
        ((message, receipt),) = held
        sent = [fingerprint(*pair) for pair in then]
        # Nobody is told how it ends, so it stays unknown.
        self._history.writes.append(
            Write(self.name, time.monotonic(), sent, [(receipt, Verdict.ACK)])
        )
        message.ack(self._as_pairs(then))

    def settle(
        self, held: Held, verdict: Verdict, then: Then = (), results: list[bytes] | None = None
    ) -> bool:
        """Returns whether the messages are certainly no longer held."""
        sent = [fingerprint(*pair) for pair in then]
        write = Write(self.name, time.monotonic(), sent, [(each, verdict) for _, each in held])
        for (_, receipt), result in zip(held, results or (), strict=False):
            write.results[receipt] = _digest(result)
        self._history.writes.append(write)
        error = None
        try:
            operations = operations_of(self._client)
            messages = [message for message, _ in held]
            write.ids = operations.result(
                settle(operations, messages, verdict, then=self._as_pairs(then), results=results)
            )
        except BlizzardError as failure:
            error = failure
        write.end, write.outcome = time.monotonic(), outcome_of(error)
        return error is None or isinstance(error, LeaseLost)

    def wait(self, ids: list[str], seconds: float) -> dict[str, Heard]:
        start, heard = time.monotonic(), {}
        for id, ending in self._client.results(ids, seconds).items():
            if isinstance(ending, bytes):
                heard[id] = Heard("done", _digest(ending))
            else:
                heard[id] = Heard(
                    ending.state if isinstance(ending, MessageFailed) else "forgotten"
                )
        self._history.waits.append(Wait(self.name, start, time.monotonic(), ids, seconds, heard))
        return heard

    def peek(self, queue: str, after: str | None) -> list[Receipt]:
        start = time.monotonic()
        shown = list(map(_receipt, self._client.queue(queue).peek(5, after=after)))
        self._history.looks.append(Look(start, time.monotonic(), after, queue, shown))
        return shown

    def redrive(self, queue: str, ids: list[str]) -> None:
        order = Order("redrive", time.monotonic(), ids, queue=queue)
        self._history.orders.append(order)
        error = None
        try:
            order.is_exact = self._client.queue(queue).redrive(ids=ids) == len(ids)
        except BlizzardError as failure:
            error = failure
        order.end, order.outcome = time.monotonic(), outcome_of(error)

    def close(self) -> None:
        self._client.close()

    def _note(self, take: Take, messages: list[Message]) -> Held:
        take.end, take.receipts = time.monotonic(), list(map(_receipt, messages))
        self._history.takes.append(take)
        return list(zip(messages, take.receipts, strict=True))


def _receipt(message: Message) -> Receipt:
    span, index = message._delivery.span, message._index
    published = span.published
    via = published and Via(message.topic, published.position + index, published.time_ms / 1000)
    # No queue here has a `dead_queue`, so a message moves only to its twin and back.
    home = message.queue.removesuffix(DEAD_SUFFIX)
    has_moved = (message.queue, span.position) != (home, span.first_id[1])
    sent, moved_to = fingerprint(home, message.body), message.queue if has_moved else ""
    return Receipt(sent, message.id, span.position + index, span.attempts, moved_to, via)

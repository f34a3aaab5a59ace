"""A real client that writes each call and its outcome into a history."""

import time
from pathlib import Path

import xxhash

from blizzard import BlizzardError, Client, LeaseLost, Message, NotDone
from blizzard.actors.client.api.handles import operations_of, settle
from blizzard.wire.values import Verdict
from tests.harness.history.calls import History, Outcome, Receipt, Sent, Take, Write

LABEL_BYTES = 24

Held = list[tuple[Message, Receipt]]


def fingerprint(queue: str, body: bytes) -> Sent:
    """A long run's bodies would not fit in memory. A changed byte still makes another message."""
    return Sent(queue, body[:LABEL_BYTES] + xxhash.xxh3_64_digest(body))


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

    def enqueue(self, queue: str, bodies: list[bytes]) -> None:
        start, error = time.monotonic(), None
        try:
            ids = self._client.queue(queue).enqueue_many(bodies)
        except BlizzardError as failure:
            ids, error = list(failure.ids), failure
        end, sent = time.monotonic(), [fingerprint(queue, body) for body in bodies]
        previous = None
        if ids:
            previous = Write(self.name, start, sent[: len(ids)], end=end, ids=ids)
            previous.outcome = Outcome.DONE
            self._history.writes.append(previous)
        # Any prefix of the rest may have been committed, so each is a write of its own.
        for message in sent[len(ids) :]:
            previous = Write(self.name, start, [message], follows=previous, end=end)
            previous.outcome = outcome_of(error)
            self._history.writes.append(previous)

    def take(self, queue: str, count: int, wait: float) -> Held:
        take = Take(self.name, time.monotonic())
        messages = self._client.queue(queue).dequeue_many(count, wait)
        take.end = time.monotonic()
        for message in messages:
            position = message._delivery.span.position + message._index
            take.receipts.append(Receipt(fingerprint(queue, message.body), message.id, position))
        self._history.takes.append(take)
        return list(zip(messages, take.receipts, strict=True))

    def settle(self, held: Held, verdict: Verdict) -> bool:
        """Returns whether the messages are certainly no longer held."""
        write = Write(self.name, time.monotonic(), settlements=[(r, verdict) for _, r in held])
        self._history.writes.append(write)
        error = None
        try:
            operations = operations_of(self._client)
            operations.result(settle(operations, [message for message, _ in held], verdict))
        except BlizzardError as failure:
            error = failure
        write.end, write.outcome = time.monotonic(), outcome_of(error)
        return error is None or isinstance(error, LeaseLost)

    def close(self) -> None:
        self._client.close()

"""A Blizzard queue as a source. It waits while the queue is missing or the cluster is away."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import NamedTuple, TypeVar

import structlog

from blizzard.actors.client.api.blocking import Client, Message
from blizzard.actors.client.api.consuming.pacing import is_drained
from blizzard.actors.client.api.topics import Topic
from blizzard.actors.client.api.values.item import Item
from blizzard.actors.client.api.values.shapes import QueueStats
from blizzard.actors.decoder.retry import POLL_SECONDS, Stopped, keep_trying
from blizzard.actors.decoder.sources.source import Reject
from blizzard.wire import limits
from blizzard.wire.errors import (
    BlizzardError,
    LeaseLost,
    MessageNotFound,
    MessageTooLarge,
    QueueFull,
)

_T = TypeVar("_T")

Outgoing = list[tuple[Topic | str, Item]]

_BATCH_MESSAGES_MAX = 2_000
# Half of what an ack can carry, which also keeps it within its number of batches.
_THEN_BYTES_MAX = limits.THEN_BYTES_MAX // 2
# Longer than the master takes to reclaim a dead client's leases.
_SILENT_HOLDER_SECONDS = 20.0
# A single ack does not show that another consumer is alive: it may have been killed just after.
_ACKS_THAT_SHOW_LIFE = 2
_PEEK_MESSAGES = 100

log = structlog.get_logger()


class _Finished(NamedTuple):
    message: Message
    then: Outgoing
    size: int


class QueueSource:
    """Holds each message until it is committed.

    `take_rows` gives the rows of the message just decoded, to be enqueued by its ack.
    """

    def __init__(
        self, client: Client, queue_name: str, stop: Event, take_rows: Callable[[], Outgoing] = list
    ) -> None:
        self.name = f"queue {queue_name}"
        self._client = client
        self._queue = client.queue(queue_name)
        self._stop = stop
        self._take_rows = take_rows
        self._held: dict[Message, None] = {}
        self._finished: list[_Finished] = []
        self._rejected: list[tuple[Message, str]] = []
        self._may_overtake = True

    def read(self, wait: float) -> Sequence[Message]:
        if self._may_overtake:
            if self._held:
                return []
            self._wait_for_earlier_messages()
            self._may_overtake = False
        messages = self._with_retries(lambda: self._queue.dequeue_many(_BATCH_MESSAGES_MAX, wait))
        self._held |= dict.fromkeys(messages)
        return messages

    def finish(self, message: Message, rejects: Sequence[Reject]) -> None:
        then = self._take_rows()
        if rejects and rejects[0].body is message.body:
            self._rejected.append((message, rejects[0].reason))
            return
        # The bad records go on alone, so that a redrive does not repeat their good neighbours.
        for body, reason in rejects:
            headers = {"error": reason[: limits.ERROR_LENGTH_MAX], "message": message.id}
            then.append((f"{self._queue.name}.dead", Item(body, message.key, headers=headers)))
        size = sum(len(item.body) for _, item in then) + limits.KIB * len(rejects) if then else 0
        if _fits_one_ack(len(then), size):
            self._finished.append(_Finished(message, then, size))
        else:
            reason = f"its {len(then)} rows and rejects are too much for one atomic step; split it"
            log.warning("message rejected", message=message.id, reason=reason)
            self._rejected.append((message, reason))

    def commit(self) -> None:
        finished, rejected, self._finished, self._rejected = self._finished, self._rejected, [], []
        for message, reason in rejected:
            with suppress(LeaseLost):
                self._with_retries(partial(message.reject, reason))
            del self._held[message]
        for group in _acks(finished):
            if not (self._may_overtake or self._ack(group)):
                log.warning("lease lost; unacknowledged records will be read again")
                self._may_overtake = True
        for message, _, _ in finished:
            if message in self._held:
                # Acknowledging later messages now would put them before the lost ones.
                with suppress(LeaseLost):
                    self._with_retries(message.release)
                del self._held[message]

    def is_drained(self) -> bool:
        return is_drained(self._stats())

    def lag(self) -> dict[str, float]:
        try:
            stats = self._queue.stats()
        except BlizzardError:
            return {}
        unfinished = stats["ready"] + stats["leased"]
        return {"lag_messages": unfinished, "lag_seconds": stats["oldest_age"] or 0}

    def close(self) -> None:
        # Release what is held, or closing the client would count an attempt against each message.
        with suppress(BlizzardError):
            for message in self._held:
                with suppress(LeaseLost):
                    message.release()

    def _ack(self, group: Sequence[_Finished]) -> bool:
        """Acknowledge in order, and say whether every lease was still held."""
        messages = [each.message for each in group]
        then = [outgoing for each in group for outgoing in each.then]

        def try_all() -> bool:
            try:
                self._queue.ack_many(messages, then)
            except (QueueFull, MessageTooLarge):
                if len(group) == 1:
                    raise
                return False
            return True

        try:
            is_acked = self._with_retries(try_all)
        except LeaseLost:
            return False
        except MessageTooLarge as error:
            # One message's rows, times a topic's subscribers, are too many for one step.
            log.warning("message rejected", message=messages[0].id, reason=str(error))
            with suppress(LeaseLost):
                self._with_retries(partial(messages[0].reject, str(error)))
            is_acked = True
        if not is_acked:
            # The group's rows may be too many even for an empty queue, so waiting would not do.
            half = len(group) // 2
            return self._ack(group[:half]) and self._ack(group[half:])
        for message in messages:
            del self._held[message]
        return True

    def _wait_for_earlier_messages(self) -> None:
        """Let a killed decoder's messages return first, as arrival breaks ties between changes.

        A consumer that is seen to finish messages is alive, and shares the queue instead.
        """
        deadline = time.monotonic() + _SILENT_HOLDER_SECONDS
        done_counts: set[int] = set()
        while not self._stop.is_set():
            stats = self._stats()
            is_held = stats["leased"] and time.monotonic() < deadline
            if not (is_held or (stats["delayed"] and self._with_retries(self._is_backing_off))):
                return
            if not done_counts:
                log.info("waiting for messages that another consumer took", queue=self._queue.name)
            done_counts.add(stats["done"])
            if len(done_counts) > _ACKS_THAT_SHOW_LIFE:
                log.info("sharing the queue with another consumer", queue=self._queue.name)
                return
            self._stop.wait(POLL_SECONDS / 5)
        raise Stopped

    def _is_backing_off(self) -> bool:
        """Whether the oldest failed message, whose backoff is the longest, is still delayed."""
        for message in self._queue.peek(_PEEK_MESSAGES):
            if message.error:
                with suppress(MessageNotFound):
                    return self._client.track(message.id).state == "delayed"
        return False

    def _stats(self) -> QueueStats:
        return self._with_retries(self._queue.stats)

    def _with_retries(self, call: Callable[[], _T]) -> _T:
        return keep_trying(call, self._stop, "the queue")


def _fits_one_ack(count: int, size: int) -> bool:
    return count <= limits.THEN_MESSAGES_MAX and size <= _THEN_BYTES_MAX


def _acks(finished: Sequence[_Finished]) -> Iterator[list[_Finished]]:
    group: list[_Finished] = []
    count = size = 0
    for each in finished:
        fits = _fits_one_ack(count + len(each.then), size + each.size)
        if not fits or len(group) == limits.SETTLEMENTS_MAX:
            yield group
            group, count, size = [], 0, 0
        group.append(each)
        count += len(each.then)
        size += each.size
    if group:
        yield group

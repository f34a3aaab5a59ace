"""A message as a program sees it, and the settlements that ack or nack such messages."""

import os
from collections.abc import Iterable
from itertools import repeat
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.api.tracing import active_tracer
from blizzard.actors.client.api.unconfirmed import UnconfirmedAcks
from blizzard.actors.client.core.calls import Delivery
from blizzard.wire import ids, limits
from blizzard.wire.batch import NO_OPTIONS, Options
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Settlement, Verdict

if TYPE_CHECKING:
    from blizzard.actors.client.api.spans import Processing


class BaseMessage(Struct, eq=False, gc=False):
    """Thousands are made at a time, so it is a struct: built in C, and not tracked by the GC."""

    body: bytes
    _operations: Operations
    _delivery: Delivery
    _index: int
    _unconfirmed: UnconfirmedAcks | None = None
    _settled: bool = False
    _entered_in: int = 0
    _span: "Processing | None" = None

    @property
    def id(self) -> str:
        queue, position = self._delivery.span.first_id
        return ids.message_id(queue, position + self._index)

    @property
    def queue(self) -> str:
        """The name of the queue that it came from."""
        return self._delivery.queue

    @property
    def key(self) -> str | None:
        return self._options.key or None

    @property
    def priority(self) -> int:
        return self._options.priority

    @property
    def tenant(self) -> str | None:
        return self._options.tenant or None

    @property
    def headers(self) -> dict[str, str | bytes]:
        return dict(self._options.headers or {})

    @property
    def topic(self) -> str | None:
        """The name of the topic that it came through."""
        return topic_in(self._delivery.batch.queue)

    @property
    def published_id(self) -> str | None:
        """The id that `publish` returned, which is the same in every queue."""
        if (published := self._delivery.span.published) is None:
            return None
        return ids.message_id(published.topic, published.position + self._index)

    @property
    def attempts(self) -> int:
        """How many times it has been delivered: 1 the first time."""
        return self._delivery.span.attempts

    @property
    def error(self) -> str | None:
        """Why its last attempt failed."""
        return self._delivery.span.error or None

    @property
    def receipt(self) -> str:
        """Lets any process settle this delivery, through `client.message(receipt)`."""
        return ids.receipt(self._delivery.lease, self._delivery.span.position + self._index)

    @property
    def _options(self) -> Options:
        options = self._delivery.batch.options
        return (options and options[self._delivery.span.offset + self._index]) or NO_OPTIONS

    @property
    def _is_left_to_block(self) -> bool:
        """Whether the end of `with` settles it. A child forked in the block gets there too."""
        return not self._settled and self._entered_in in (0, os.getpid())

    def _enter(self) -> None:
        self._entered_in = os.getpid()
        if (tracer := active_tracer()) is not None and self._span is None:
            self._span = tracer.processing(self.queue, self.id, self.attempts, self.headers)

    def _end_span(self, error: BaseException | None) -> None:
        span, self._span = self._span, None
        if span is not None and self._entered_in == os.getpid():
            span.end(error)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} of {self.queue}: {self.body[:40]!r}>"


M = TypeVar("M", bound=BaseMessage)


def messages_in(
    deliveries: list[Delivery],
    kind: type[M],
    operations: Operations,
    unconfirmed: UnconfirmedAcks | None = None,
) -> list[M]:
    made: list[M] = []
    for delivery in deliveries:
        span, bodies = delivery.span, delivery.batch.bodies
        if span.count == 1:
            made.append(kind(bodies[span.offset], operations, delivery, 0, unconfirmed))
        else:
            some, indexes = bodies[span.offset : span.offset + span.count], range(span.count)
            made += map(
                kind, some, repeat(operations), repeat(delivery), indexes, repeat(unconfirmed)
            )
    return made


def settlements_for(
    messages: Iterable[BaseMessage], verdict: Verdict, seconds: float | None, text: str
) -> tuple[Settlement, ...]:
    ranges: list[list[int]] = []
    last = [-1, 0, 0]
    for message in messages:
        if not isinstance(message, BaseMessage):
            raise InvalidArgument(f"expected messages from dequeue, not {message!r:.80}")
        delivery = message._delivery
        position = delivery.span.position + message._index
        if delivery.lease == last[0] and position == last[1] + last[2]:
            last[2] += 1
        else:
            last = [delivery.lease, position, 1]
            ranges.append(last)
    if len(ranges) > limits.SETTLEMENTS_MAX:
        raise InvalidArgument(
            f"one call settles at most {limits.SETTLEMENTS_MAX} separate runs of messages, "
            f"not {len(ranges)}; make several calls"
        )
    if any(lease == 0 for lease, _, _ in ranges):
        raise InvalidArgument("a message from peek is not held; dequeue it to settle it")
    return tuple(
        Settlement(lease, at, count, verdict, seconds, text) for lease, at, count in ranges
    )


def mark_settled(messages: Iterable[BaseMessage]) -> None:
    for message in messages:
        message._settled = True

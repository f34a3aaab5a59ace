"""What the blocking and the asyncio faces share: all but the waiting."""

import os
import weakref
from collections.abc import Iterable, Mapping
from typing import TypeVar

from blizzard.actors.client.arguments import Body, as_bytes, as_count, as_seconds
from blizzard.actors.client.calls import Ask, Delivery, Draft, Take, Write
from blizzard.actors.client.thread import ClientThread
from blizzard.wire import limits
from blizzard.wire.address import DEFAULT_MASTER, parse_addresses
from blizzard.wire.commands import Command, Configure, CreateQueue
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.messages import GetStatus
from blizzard.wire.settings import Settings, check_queue_name
from blizzard.wire.values import Settlement, Verdict, message_id

M = TypeVar("M", bound="BaseMessage")


class BaseClient:
    def __init__(self, address: str | None = None, timeout: float = 30) -> None:
        masters = parse_addresses(address or os.environ.get("BLIZZARD_MASTER") or DEFAULT_MASTER)
        self._thread = ClientThread(masters, as_seconds("timeout", timeout, positive=True))
        # A client that is dropped, or still open at exit, hands back what it holds.
        self._finalizer = weakref.finalize(self, self._thread.close)

    def _create_queue(self, name: str, settings: Mapping[str, object]) -> Write:
        return self._command(CreateQueue(check_queue_name(name), _checked(settings)))

    def _command(self, command: Command) -> Write:
        return self._thread.submit(Write(command=command))

    def _status(self) -> Ask:
        return self._thread.submit(Ask(GetStatus))

    def _take(self, queues: tuple[str, ...], count: int, wait: float) -> Take:
        return self._thread.submit(Take(queues, as_count("n", count), as_seconds("wait", wait)))

    def _settle(self, messages: Iterable["BaseMessage"], verdict: Verdict) -> Write:
        ranges: list[list[int]] = []
        last = [0, 0, 0]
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
        settlements = tuple(Settlement(lease, at, count, verdict) for lease, at, count in ranges)
        return self._thread.submit(Write(settlements=settlements))

    def _messages(self, kind: type[M], deliveries: list[Delivery]) -> list[M]:
        messages: list[M] = []
        for delivery in deliveries:
            span = delivery.span
            bodies = delivery.batch.bodies[span.offset : span.offset + span.count]
            messages += [kind(self, delivery, index, body) for index, body in enumerate(bodies)]
        return messages


class BaseQueue:
    def __init__(self, client: BaseClient, name: str) -> None:
        self._client = client
        self.name = check_queue_name(name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _configure(self, settings: Mapping[str, object]) -> Write:
        return self._client._command(Configure(self.name, _checked(settings)))

    def _enqueue(self, body: Body) -> Write:
        data = as_bytes(body)
        return self._client._thread.submit(Write((Draft(self.name, [data], len(data)),)))


class BaseMessage:
    __slots__ = ("_client", "_delivery", "_index", "_settled", "body")

    def __init__(self, client: BaseClient, delivery: Delivery, index: int, body: bytes) -> None:
        self._client = client
        self._delivery = delivery
        self._index = index
        self._settled = False
        self.body = body

    @property
    def id(self) -> str:
        span = self._delivery.span
        return message_id(span.batch, span.offset + self._index)

    @property
    def attempts(self) -> int:
        """How many times it has been delivered: 1 the first time."""
        return self._delivery.span.attempts

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} of {self._delivery.queue}: {self.body[:40]!r}>"


def _checked(settings: Mapping[str, object]) -> dict[str, object]:
    checked = Settings().changed(settings)
    return {name: getattr(checked, name) for name in settings}


def mark_settled(messages: Iterable[BaseMessage]) -> None:
    for message in messages:
        message._settled = True

"""What the blocking and the asyncio faces share: all but the waiting."""

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, TypeVar

from blizzard.actors.client.arguments import as_count, as_key, as_label, as_seconds
from blizzard.actors.client.calls import Ask, Delivery, Draft, Look, Take, Write
from blizzard.actors.client.item import Sendable, unpack
from blizzard.actors.client.message import BaseMessage, settlements_for
from blizzard.actors.client.thread import ClientThread
from blizzard.actors.client.tracking import Tracking
from blizzard.actors.runtime.masters import master_or_default
from blizzard.wire import commands, limits, messages
from blizzard.wire.address import parse_addresses
from blizzard.wire.errors import InvalidArgument, MessageTooLarge
from blizzard.wire.ids import parse_message_id, parse_receipt
from blizzard.wire.settings import Settings, check_queue_name
from blizzard.wire.values import Verdict

M = TypeVar("M", bound=BaseMessage)

Then = Iterable[tuple["BaseQueue | str", Sendable]]


class BaseClient:
    _is_async = False

    def __init__(
        self,
        address: str | None = None,
        timeout: float = 30,
        key_file: str | os.PathLike[str] | None = None,
    ) -> None:
        masters = parse_addresses(master_or_default(address))
        self._thread = ClientThread(
            masters, as_seconds("timeout", timeout, positive=True), as_key(key_file), self._is_async
        )
        # A client that is dropped hands back what it holds.
        weakref.finalize(self, self._thread.close).atexit = False

    def _create_queue(self, name: str, settings: Mapping[str, object]) -> Write:
        return self._command(commands.CreateQueue(check_queue_name(name), _checked(settings)))

    def _command(self, command: commands.Command) -> Write:
        return self._thread.submit(Write(command=command))

    def _sweep(
        self, kind: type[commands.Abandon | commands.Purge | commands.Redrive], queue: str
    ) -> Iterator[Write]:
        """The steps of a command over a whole queue. The caller waits for each in turn."""
        bounds: list[Any] | None = []
        while bounds is not None:
            step = self._command(kind(queue, *bounds))
            yield step
            bounds = step.future.result()["next"]

    def _status(self) -> Ask:
        return self._thread.submit(Ask(messages.GetStatus))

    def _track(self, id: str) -> Ask:
        place = parse_message_id(id)
        return self._thread.submit(Ask(lambda request: messages.Track(request, place)))

    def _reopen(self, receipt: str) -> Look:
        held = parse_receipt(receipt)
        return self._thread.submit(Look(lambda request: messages.Reopen(request, *held)))

    def _take(
        self,
        queues: Sequence["BaseQueue | str"],
        count: int,
        wait: float,
        lease: float | None = None,
    ) -> Take:
        if not isinstance(queues, list | tuple) or not 1 <= len(queues) <= limits.LEASE_QUEUES_MAX:
            raise InvalidArgument(
                f"dequeue takes a list of 1 to {limits.LEASE_QUEUES_MAX} queues, urgent first"
            )
        term = 0.0 if lease is None else as_seconds("lease", lease, positive=True)
        names = tuple(map(_name_of, queues))
        return self._thread.submit(
            Take(names, as_count("n", count), as_seconds("wait", wait), term)
        )

    def _settle(
        self,
        held: Iterable[BaseMessage],
        verdict: Verdict,
        seconds: float | None = None,
        text: object = None,
        then: Then = (),
    ) -> Write:
        settlements = settlements_for(held, verdict, seconds, _as_error_text(text))
        return self._thread.submit(Write(_drafts(then), settlements))

    def _blame(self, message: BaseMessage, error: BaseException) -> Write:
        """The nack that ends a `with` block. The program sees its own error, never this one's."""
        return self._thread.insist(self._settle([message], Verdict.NACK, text=error))

    def _messages(self, kind: type[M], deliveries: list[Delivery]) -> list[M]:
        made: list[M] = []
        for delivery in deliveries:
            span = delivery.span
            bodies = delivery.batch.bodies[span.offset : span.offset + span.count]
            made += map(kind, bodies, repeat(self), repeat(delivery), range(span.count))
        return made


class BaseQueue:
    def __init__(self, client: BaseClient, name: str) -> None:
        self._client = client
        self.name = check_queue_name(name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _sweep(self, kind: type[commands.Purge | commands.Redrive]) -> Iterator[Write]:
        return self._client._sweep(kind, self.name)

    def _enqueue(self, message: Sendable) -> Write:
        return self._client._thread.submit(Write((Draft.of(self.name, *unpack(message)),)))

    def _configure(self, settings: Mapping[str, object]) -> Write:
        return self._client._command(commands.Configure(self.name, _checked(settings)))

    def _stats(self) -> Ask:
        return self._client._thread.submit(
            Ask(lambda request: messages.GetStats(request, self.name))
        )

    def _peek(self, count: int) -> Look:
        count = as_count("n", count)
        return self._client._thread.submit(
            Look(lambda request: messages.Peek(request, self.name, count))
        )

    def _track(self, dedup_id: str) -> Ask:
        name = as_label("dedup_id", dedup_id)
        return self._client._thread.submit(
            Ask(lambda request: messages.Track(request, None, self.name, name))
        )


def as_tracking(report: Mapping[str, Any]) -> Tracking:
    """A newer master may say more than this client knows of."""
    return Tracking(**{name: report[name] for name in Tracking.__annotations__ if name in report})


def count_swept(answer: Mapping[str, Any]) -> int:
    return sum(count for _, _, count in answer["messages"])


def _name_of(queue: BaseQueue | str) -> str:
    return queue.name if isinstance(queue, BaseQueue) else check_queue_name(queue)


def _checked(settings: Mapping[str, object]) -> dict[str, object]:
    checked = Settings().changed(settings)
    return {name: getattr(checked, name) for name in settings}


def _as_error_text(error: object) -> str:
    text = "" if error is None else str(error)
    if isinstance(error, BaseException):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text.encode(errors="backslashreplace").decode()[: limits.ERROR_LENGTH_MAX]


def _drafts(then: Then) -> tuple[Draft, ...]:
    drafts: list[Draft] = []
    latest: dict[str, Draft] = {}
    size = 0
    for count, pair in enumerate(then, start=1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidArgument(f"then is a list of (queue, body) pairs, but has {pair!r:.80}")
        name, message = _name_of(pair[0]), unpack(pair[1])
        size += message[2]
        if name not in latest or not latest[name].add(*message):
            latest[name] = Draft.of(name, *message, sealed=False)
            drafts.append(latest[name])
        if (
            count > limits.THEN_MESSAGES_MAX
            or size > limits.THEN_BYTES_MAX
            or len(drafts) > limits.COMMIT_BATCHES_MAX
        ):
            raise MessageTooLarge(
                f"then takes at most {limits.THEN_MESSAGES_MAX} messages and "
                f"{limits.THEN_BYTES_MAX} bytes, in {limits.COMMIT_BATCHES_MAX} batches; "
                "settle fewer messages at a time"
            )
    return tuple(drafts)

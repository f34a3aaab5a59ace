"""What the blocking and the asyncio clients share: everything but how they wait."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args

from blizzard.actors.client.api.message import BaseMessage, settlements_for
from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.api.replay import replay_steps
from blizzard.actors.client.api.results import Results, with_results
from blizzard.actors.client.api.schedules import as_schedule_name
from blizzard.actors.client.api.tracing import active_tracer
from blizzard.actors.client.api.values.arguments import (
    Body,
    as_count,
    as_ids,
    as_key,
    as_label,
    as_seconds,
    as_time,
)
from blizzard.actors.client.api.values.item import Sendable, unpack
from blizzard.actors.client.api.values.shapes import IfExists, SubscriptionInfo
from blizzard.actors.client.api.values.tracking import Tracking
from blizzard.actors.client.bridge.connection import Connection
from blizzard.actors.client.core.calls import Ask, Call, Draft, Look, Take, Write, write_for
from blizzard.actors.runtime.masters import master_or_default
from blizzard.wire import commands, limits
from blizzard.wire.address import parse_addresses
from blizzard.wire.errors import (
    InvalidArgument,
    MessageTooLarge,
    NotDone,
    OutcomeUnknown,
    QueueConflict,
    QueueNotFound,
    TopicNotFound,
)
from blizzard.wire.ids import parse_message_id
from blizzard.wire.settings import Settings, check_queue_name
from blizzard.wire.topics import (
    DEFAULT_SETTINGS,
    as_policy,
    changed_settings,
    check_topic_name,
    destination_of,
    read_policy,
)
from blizzard.wire.values import Settlement, Verdict

Then = Iterable[tuple["BaseQueue | BaseTopic | str", Sendable]]


class BaseClient:
    _is_async = False

    def __init__(
        self,
        address: str | None = None,
        timeout: float | None = 30,
        key_file: str | os.PathLike[str] | None = None,
    ) -> None:
        masters = parse_addresses(master_or_default(address))
        timeout = as_seconds("timeout", math.inf if timeout is None else timeout, positive=True)
        connection = Connection(masters, timeout, as_key(key_file), self._is_async)
        self._operations = Operations(connection)

    def _create_queue(
        self, name: str, if_exists: IfExists, settings: Mapping[str, object]
    ) -> Iterator[Write]:
        name, checked = check_queue_name(name), _checked(settings)
        create = commands.CreateQueue(name, checked)
        return self._create(if_exists, create, commands.Configure(name, checked))

    def _create_topic(
        self, name: str, if_exists: IfExists, settings: Mapping[str, object]
    ) -> Iterator[Write]:
        name, checked = check_topic_name(name), _for_topic(settings)
        create = commands.CreateTopic(name, checked)
        return self._create(if_exists, create, commands.ConfigureTopic(name, checked))

    def _create(
        self, if_exists: IfExists, create: commands.Command, configure: commands.Command
    ) -> Iterator[Write]:
        """The steps, for the caller to wait for in turn."""
        if if_exists not in get_args(IfExists):
            raise InvalidArgument(
                f'if_exists is "check", "keep" or "update", not {if_exists!r:.80}'
            )
        while True:
            yield (step := self._operations.command(create))
            if if_exists == "check" or not isinstance(step.exception(), QueueConflict):
                break
            if if_exists == "keep":
                return
            yield (step := self._operations.command(configure))
            # Another client may have deleted it between the two.
            if not isinstance(step.exception(), QueueNotFound | TopicNotFound):
                break
        step.result()

    def _unschedule(self, name: str) -> Write:
        return self._operations.command(commands.Unschedule(as_schedule_name(name)))


class BaseQueue:
    def __init__(self, client: BaseClient, name: str) -> None:
        self._client = client
        self._operations = operations_of(client)
        self.name = check_queue_name(name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _enqueue(self, message: Sendable) -> Write:
        return self._operations.write((Draft.of(self.name, *unpack(message)),))

    def _configure(self, settings: Mapping[str, object]) -> Write:
        return self._operations.command(commands.Configure(self.name, _checked(settings)))

    def _peek(self, count: int, after: str | None) -> Look:
        place = None if after is None else parse_message_id(after)
        return self._operations.peek(self.name, as_count("n", count), place)

    def _redrive_some(self, ids: Iterable[str]) -> Iterator[Write]:
        """The steps, for the caller to wait for in turn."""
        places = list(dict.fromkeys(map(parse_message_id, as_ids("ids", ids, None))))
        for start in range(0, len(places), limits.REDRIVE_IDS_MAX):
            some = tuple(places[start : start + limits.REDRIVE_IDS_MAX])
            yield self._operations.command(commands.RedriveSome(self.name, some))

    def _track(self, dedup_id: str) -> Ask:
        return self._operations.track(None, self.name, as_label("dedup_id", dedup_id))


class BaseTopic:
    def __init__(self, client: BaseClient, name: str) -> None:
        self._operations = operations_of(client)
        self.name = check_topic_name(name)
        self._destination = destination_of(self.name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _publish(self, message: Sendable) -> Write:
        return self._operations.publish((Draft.of(self._destination, *unpack(message)),))

    def _subscribe(
        self,
        queue: BaseQueue | str,
        where: Mapping[str, Any] | None,
        scope: str,
        since: float | None,
        fallback: BaseQueue | str | None,
    ) -> Iterator[Call]:
        """The steps, for the caller to wait for in turn."""
        command = commands.Subscribe(
            self.name,
            name_of(queue),
            as_policy(where, scope),
            str.__str__(scope),
            "" if fallback is None else name_of(fallback),
            since=None if since is None else as_time("since", since),
            updates=True,
        )
        yield (subscribed := self._operations.command(command))
        subscribed.result()
        try:
            yield from replay_steps(self._operations, self.name, command.queue)
        except NotDone as error:
            raise OutcomeUnknown(
                f"{command.queue!r} was subscribed, but may not be live yet: {error}. "
                "Subscribe again to finish"
            ) from None

    def _unsubscribe(self, queue: BaseQueue | str) -> Write:
        return self._operations.command(commands.Unsubscribe(self.name, name_of(queue)))

    def _subscriptions(self, found: list[SubscriptionInfo]) -> Iterator[Ask]:
        """The caller waits for each page in turn, and `found` gets what is on it."""
        after: Any = "", ""
        while after is not None:
            yield (page := self._operations.subscriptions(self.name, tuple(after)))
            found += (
                each | {"where": read_policy(each["where"])}
                for each in page.result()["subscriptions"]
            )
            after = page.result()["next"]

    def _configure(self, settings: Mapping[str, object]) -> Write:
        return self._operations.command(commands.ConfigureTopic(self.name, _for_topic(settings)))


def operations_of(client: BaseClient) -> Operations:
    """For Blizzard's own programs, which need more than the public calls offer."""
    return client._operations


def take(
    queues: Sequence[BaseQueue | str],
    count: int,
    wait: float,
    lease: float | None = None,
    key_runs: bool = False,
) -> Take:
    if not isinstance(queues, list | tuple) or not 1 <= len(queues) <= limits.LEASE_QUEUES_MAX:
        raise InvalidArgument(
            f"dequeue takes a list of 1 to {limits.LEASE_QUEUES_MAX} queues, urgent first"
        )
    term = 0.0 if lease is None else as_seconds("lease", lease, positive=True)
    names = tuple(map(name_of, queues))
    return Take(names, as_count("n", count), as_seconds("wait", wait), term, key_runs)


def settle(
    operations: Operations,
    held: Sequence[BaseMessage],
    verdict: Verdict,
    seconds: float | None = None,
    text: object = None,
    then: Then = (),
    results: Results | None = None,
) -> Write:
    settlements = settlements_for(held, verdict, seconds, _as_error_text(text))
    drafts = _drafts(then)
    if results is not None:
        settlements, drafts = with_results(held, results, settlements, drafts)
    if drafts:
        return operations.connection.submit(write_for(drafts, settlements))
    return operations.write((), settlements)


def ack_unconfirmed(message: BaseMessage, then: Then, result: Body | None) -> bool:
    """Returns False, having done nothing, if the message's ack is one to wait for."""
    if message._unconfirmed is None or message._settled:
        return False
    delivery = message._delivery
    position = delivery.span.position + message._index
    if result is None:
        message._unconfirmed.add(delivery.lease, position, _drafts(then) if then else ())
    else:
        ack = Settlement(delivery.lease, position, 1)
        (ack,), drafts = with_results([message], [result], (ack,), _drafts(then))
        message._unconfirmed.submit(ack, drafts)
    message._settled = True
    return True


def report(message: BaseMessage, progress: str) -> Ask:
    if not isinstance(progress, str) or len(progress) > limits.PROGRESS_LENGTH_MAX:
        raise InvalidArgument(
            f"progress is a str of up to {limits.PROGRESS_LENGTH_MAX} characters, "
            f"not {progress!r:.80}"
        )
    (held,) = settlements_for([message], Verdict.EXTEND, None, "")
    text = progress.encode(errors="replace").decode()
    return message._operations.report(held.lease, held.position, text)


def nack_for(operations: Operations, message: BaseMessage, error: BaseException) -> Write:
    """The nack that ends a `with` block. If it fails, the program still sees its own error."""
    return operations.connection.insist(settle(operations, [message], Verdict.NACK, text=error))


def as_tracking(answer: Mapping[str, Any]) -> Tracking:
    """Drops unknown fields, which a newer master may send."""
    return Tracking(**{name: answer[name] for name in Tracking.__annotations__ if name in answer})


def count_swept(answer: Mapping[str, Any]) -> int:
    return sum(count for _, _, count in answer["messages"])


def name_of(queue: BaseQueue | str) -> str:
    return queue.name if isinstance(queue, BaseQueue) else check_queue_name(queue)


def _checked(settings: Mapping[str, object]) -> dict[str, object]:
    checked = Settings().changed(settings)
    return {name: getattr(checked, name) for name in settings}


def _for_topic(settings: Mapping[str, object]) -> dict[str, object]:
    checked = changed_settings(DEFAULT_SETTINGS, settings)
    return {name: getattr(checked, name) for name in settings}


def _as_error_text(error: object) -> str:
    text = "" if error is None else str(error)
    if isinstance(error, BaseException):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text.encode(errors="backslashreplace").decode()[: limits.LONG_ERROR_LENGTH_MAX]


def _drafts(then: Then) -> tuple[Draft, ...]:
    drafts: list[Draft] = []
    latest: dict[str, Draft] = {}
    size = 0
    carrier = tracer.carrier() if then and (tracer := active_tracer()) else None
    for count, pair in enumerate(then, start=1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidArgument(f"then is a list of (queue, body) pairs, but has {pair!r:.80}")
        name = pair[0]._destination if isinstance(pair[0], BaseTopic) else name_of(pair[0])
        message = unpack(pair[1])
        size += message[2]
        if carrier is not None:
            message = carrier.unpack(pair[1])
        if name not in latest or not latest[name].add(*message):
            latest[name] = Draft.of(name, *message)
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

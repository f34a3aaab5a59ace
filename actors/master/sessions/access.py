"""What each key may ask of the master. A request or command with no rule here is refused."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from blizzard.actors.master.state import lookup
from blizzard.actors.master.state.search import Finding
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Topic
from blizzard.wire import commands, messages
from blizzard.wire.errors import NotAllowed
from blizzard.wire.permits import Permit, Role
from blizzard.wire.results import queue_with_results
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Entry, Place

Queue = str | int
"""A name that the sender gave, or the id of a queue that it reached some other way."""


class Right(NamedTuple):
    """To a topic. Either of the two is enough to "use" it."""

    verb: Literal["publish to", "subscribe to", "use"]
    topic: str


Rule = Callable[[State, Any], Iterable[Queue | Right]] | None
"""Finds the queues and topics that a client's key must cover. None means administrators only."""

_LISTS = (messages.StatusPart.COUNTS, messages.StatusPart.NAMES)


def _nothing(_state: State, _request: object) -> Iterable[Queue]:
    return ()


def _named(_state: State, request: Any) -> Iterable[Queue]:
    return (request.queue,)


def _of_lease(state: State, lease: int) -> Iterator[Queue]:
    if (lease_row := state.leases.get(lease)) is not None:
        yield lease_row.queue


def _of_message(state: State, place: Place) -> Iterator[Queue]:
    yield place[0]
    if isinstance(found := lookup.find(state, lookup.Lead(place)), lookup.Live | lookup.Ended):
        yield found.queue


def _of_tracked(_state: State, track: messages.Track) -> Iterable[Queue]:
    """Where the search begins. `check_queue` judges where it ends."""
    return (track.queue if track.message is None else track.message[0],)


def _of_peek(state: State, peek: messages.Peek) -> Iterator[Queue]:
    yield peek.queue
    queue = state.named.get(peek.queue)
    if peek.only == "dead" and queue is not None and queue.row.dead:
        yield state.dead_queue_of(queue.row).row.id


def _of_batch(state: State, locate: messages.Locate) -> Iterable[Queue]:
    return _owners(state, locate.batch)[:1]


def _to_write(destination: str) -> Queue | Right:
    topic = topic_in(destination)
    if topic is None:
        return queue_with_results(destination) or destination
    return Right("publish to", topic)


def _of_topic(_state: State, request: Any) -> Iterable[Right]:
    return (Right("use", request.topic),)


def _of_subscription(_state: State, request: Any) -> Iterator[Queue | Right]:
    yield Right("subscribe to", request.topic)
    yield request.queue
    if fallback := getattr(request, "fallback", ""):
        yield fallback


def _of_subscriptions(_state: State, request: messages.ListSubscriptions) -> Iterable[Right]:
    return (Right("use", request.topic),) if request.topic else ()


def _of_creation(_state: State, create: commands.CreateQueue) -> Iterator[Queue]:
    yield create.queue
    # The key must cover `dead_queue` too, or dead letters would be a way to write to any queue.
    if isinstance(dead_queue := create.settings.get("dead_queue"), str):
        yield dead_queue


def _of_schedule(state: State, name: str) -> Iterator[Queue]:
    """By id, so that a refusal does not name the queue."""
    if (schedule := state.schedules.by_name.get(name)) is not None:
        queue = state.named.get(schedule.queue)
        yield schedule.queue if queue is None else queue.row.id


def _of_scheduling(state: State, command: commands.SetSchedule) -> Iterator[Queue]:
    yield command.schedule.queue
    yield from _of_schedule(state, command.schedule.name)


RULES: dict[type, Rule] = {
    messages.Hello: _nothing,
    messages.Ping: _nothing,
    # `check_commit` judges its content later, in sequence, so a refusal is logged like any outcome.
    messages.Commit: _nothing,
    messages.InlineCommit: _nothing,
    messages.AckEach: _nothing,
    messages.Reserve: lambda _, reserve: (_to_write(reserve.queue),),
    messages.Replay: _named,
    messages.Peek: _of_peek,
    messages.GetStats: _named,
    messages.Lease: lambda _, lease: lease.queues,
    messages.Reopen: lambda state, reopen: _of_lease(state, reopen.lease),
    messages.Track: _of_tracked,
    messages.Read: lambda state, read: _of_message(state, read.message),
    messages.Report: lambda state, report: _of_lease(state, report.lease),
    # `check_finding` judges each message where it is found.
    messages.Await: lambda _, request: {queue for queue, _, _ in request.ids},
    messages.ListClients: None,
    messages.Locate: _of_batch,
    # `Listings` shows a client only its own queues. `check` keeps the rest of the status from it.
    messages.GetStatus: _nothing,
    commands.CreateQueue: _of_creation,
    commands.Cancel: lambda state, cancel: _of_message(state, cancel.message),
    commands.Revoke: lambda state, revoke: _of_message(state, revoke.message),
    commands.Settle: _named,
    commands.SetSchedule: _of_scheduling,
    commands.Unschedule: lambda state, command: _of_schedule(state, command.name),
    # It lists only those whose queues the key covers.
    messages.ListSchedules: _nothing,
    messages.GetRoutes: lambda _, request: (Right("publish to", request.topic),),
    messages.GetTopic: _of_topic,
    # These list only the key's own topics, and the subscriptions of its own queues.
    messages.ListTopics: _nothing,
    messages.ListSubscriptions: _of_subscriptions,
    messages.GetSubscription: _of_subscription,
    messages.ReadReplay: _of_subscription,
    commands.CreateTopic: _of_topic,
    commands.Subscribe: _of_subscription,
    commands.ConfigureSubscription: _of_subscription,
    commands.Unsubscribe: _of_subscription,
    commands.StartReplay: _of_subscription,
    commands.AdvanceReplay: _of_subscription,
    messages.BeginBackup: None,
    messages.HoldBackup: None,
    messages.ReadBackup: None,
    messages.ReadSheets: None,
    messages.LocateHeld: None,
    commands.ConfigureTopic: None,
    commands.DeleteTopic: None,
    commands.Configure: None,
    commands.StartMove: None,
    commands.StopMove: None,
    commands.Pause: None,
    commands.DeleteQueue: None,
    commands.Retire: None,
    commands.Abandon: None,
    commands.Purge: None,
    commands.Redrive: None,
    commands.RedriveSome: None,
}


def check(state: State, permit: Permit, asked: messages.Request | commands.Command) -> None:
    """Raises `NotAllowed`."""
    if permit.role is not Role.CLIENT:
        return
    rule = RULES.get(type(asked))
    if rule is None or (type(asked) is messages.GetStatus and asked.part not in _LISTS):
        raise NotAllowed(
            f"{type(asked).__name__} needs an administrator's key, and {permit.name!r} is a "
            "client's; use admin.key"
        )
    if type(asked) is not messages.Locate or not _may_read_topic(state, permit, asked.batch):
        _require(state, permit, rule(state, asked))


def check_commit(
    state: State, permit: Permit, commit: messages.Commit, entries: tuple[Entry, ...]
) -> None:
    if permit.role is not Role.CLIENT:
        return
    if commit.command is not None:
        check(state, permit, commit.command)
    _require(state, permit, (_to_write(entry.queue) for entry in entries))
    for lease in dict.fromkeys(each.lease for each in commit.settlements):
        _require(state, permit, _of_lease(state, lease))


def check_queue(state: State, permit: Permit | None, queue: int) -> None:
    if permit is not None and permit.role is Role.CLIENT:
        _require(state, permit, (queue,))


def check_finding(state: State, permit: Permit | None, found: Finding, reads_result: bool) -> None:
    """A key may learn how its queues' messages ended, even in a dead queue that it cannot read."""
    if permit is None or permit.role is not Role.CLIENT:
        return
    home = found.stretch.first_id[0]
    _require(state, permit, (home,))
    needs_more = home not in state.root.queue_rows or (
        reads_result and found.fate is not None and found.fate.state == "done"
    )
    if needs_more and found.queue and not permit.may_use(found.queue):
        raise permit.refusal("that message's queue")


def is_shared_with(state: State, batch: int, queues: Iterable[str]) -> bool | None:
    """Whether it is a topic's batch, and any of the queues a receiver. None if it is gone."""
    if not (owners := _owners(state, batch)):
        return None
    first = state.queues.get(owners[0])
    if first is not None and not isinstance(first, Topic):
        return False
    rows = state.root.queue_rows
    names = {rows[number].name for number in owners[1:] if number in rows}
    return not names.union(first.receivers if first else ()).isdisjoint(queues)


def _may_read_topic(state: State, permit: Permit, batch: int) -> bool:
    owners = _owners(state, batch)
    first = state.queues.get(owners[0]) if owners else None
    if isinstance(first, Topic) and first.name in permit.subscribe:
        return True
    return bool(is_shared_with(state, batch, permit.queues))


def _owners(state: State, batch: int) -> list[int]:
    """The queue or topic that it was written for, then those that its messages have moved to."""
    if (landing := state.catalog.landing.get(batch)) is not None:
        return landing.queues
    if (batch_row := state.catalog.batches.get(batch)) is None:
        return []
    placement_group = state.catalog.placement_groups[batch_row.placement_group]
    return [placement_group.queue, *placement_group.sharers]


def _require(state: State, permit: Permit, queues: Iterable[Queue | Right]) -> None:
    for queue in queues:
        if isinstance(queue, str):
            if not permit.may_use(queue):
                raise permit.refusal(f"the queue {queue!r}")
        elif isinstance(queue, Right):
            as_publisher = queue.verb != "subscribe to" and queue.topic in permit.publish
            as_subscriber = queue.verb != "publish to" and queue.topic in permit.subscribe
            if not (as_publisher or as_subscriber):
                raise permit.refusal(f"the topic {queue.topic!r}", queue.verb)
        elif (queue_row := state.root.queue_rows.get(queue)) and not permit.may_use(queue_row.name):
            # The error leaves out the queue's name, which the sender has no right to learn.
            raise permit.refusal("that message's queue")

"""What each key may ask of the master. A request or command with no rule here is refused."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from blizzard.actors.master.state import lookup
from blizzard.actors.master.state.tables import State
from blizzard.wire import commands, messages
from blizzard.wire.errors import NotAllowed
from blizzard.wire.permits import Permit, Role
from blizzard.wire.values import Entry, Place

Queue = str | int
"""A name that the sender gave, or the id of a queue that it reached some other way."""

Rule = Callable[[State, Any], Iterable[Queue]] | None
"""Finds the queues that a client's key must cover. None means administrators only."""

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


def _of_batch(state: State, locate: messages.Locate) -> Iterator[Queue]:
    if (landing := state.catalog.landing.get(locate.batch)) is not None:
        yield landing.queues[0]
    elif (batch_row := state.catalog.batches.get(locate.batch)) is not None:
        yield state.catalog.placement_groups[batch_row.placement_group].queue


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
    messages.Reserve: _named,
    messages.Replay: _named,
    messages.Peek: _named,
    messages.GetStats: _named,
    messages.Lease: lambda _, lease: lease.queues,
    messages.Reopen: lambda state, reopen: _of_lease(state, reopen.lease),
    messages.Track: _of_tracked,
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
    commands.Configure: None,
    commands.StartMove: None,
    commands.StopMove: None,
    commands.Pause: None,
    commands.DeleteQueue: None,
    commands.Retire: None,
    commands.Abandon: None,
    commands.Purge: None,
    commands.Redrive: None,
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
    _require(state, permit, rule(state, asked))


def check_commit(
    state: State, permit: Permit, commit: messages.Commit, entries: tuple[Entry, ...]
) -> None:
    if permit.role is not Role.CLIENT:
        return
    if commit.command is not None:
        check(state, permit, commit.command)
    _require(state, permit, (entry.queue for entry in entries))
    for lease in dict.fromkeys(each.lease for each in commit.settlements):
        _require(state, permit, _of_lease(state, lease))


def check_queue(state: State, permit: Permit | None, queue: int) -> None:
    if permit is not None and permit.role is Role.CLIENT:
        _require(state, permit, (queue,))


def _require(state: State, permit: Permit, queues: Iterable[Queue]) -> None:
    for queue in queues:
        if isinstance(queue, str):
            if not permit.may_use(queue):
                raise permit.refusal(f"the queue {queue!r}")
        elif (queue_row := state.root.queue_rows.get(queue)) and not permit.may_use(queue_row.name):
            # The error leaves out the queue's name, which the sender has no right to learn.
            raise permit.refusal("that message's queue")

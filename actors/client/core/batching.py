"""Turning the calls that are waiting into commits. Neighbours of one kind share a commit."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from blizzard.actors.client.core.calls import Acks, Draft, ResultDraft, Write, fits_batch
from blizzard.actors.client.core.gate import Gate, fit_to_first_version, has_dependants
from blizzard.actors.client.core.storing import OutgoingBatch
from blizzard.wire import limits
from blizzard.wire.batch import Batch, Inline
from blizzard.wire.ids import message_ids
from blizzard.wire.values import Outcome, Routing, Settlement, Verdict

# Calls that share a commit share the last one's deadline, so they must not be far apart.
_DEADLINE_SPREAD_SECONDS = 0.25
_INLINE_BYTES_MAX = limits.INLINE_BYTES_MAX
_SHARED_ACKS_MAX = 500


@dataclass(slots=True, eq=False)
class OutgoingCommit:
    """The calls of one commit. `request` is set while the commit may be with the master."""

    calls: list[Write]
    drafts: tuple[Draft, ...]
    settlements: tuple[Settlement, ...]
    serial: int
    size: int
    acks_each: bool = False
    inline: tuple[Inline, ...] = ()
    batches: list[OutgoingBatch] = field(default_factory=list)
    """Its messages are in one of these two."""
    sequence: int = 0
    request: int = 0
    round: int = 0
    fits_first_version: bool = False
    """True only once that has been checked."""
    gate: Gate | None = None
    routings: list[Routing | None] | None = None
    """One for each draft, if any is for a topic."""

    @property
    def is_small(self) -> bool:
        count = 0
        for draft in self.drafts:
            count += len(draft.bodies)
        if self.settlements and type(self.drafts[-1]) is ResultDraft:
            return False
        return self.size <= _INLINE_BYTES_MAX and count <= limits.INLINE_MESSAGES_MAX

    @property
    def is_stored(self) -> bool:
        return not self.batches or all(outgoing.entry is not None for outgoing in self.batches)

    def go_inline(self) -> None:
        self.inline = tuple(
            [
                Inline(draft.queue, serial, draft.bodies, draft.options)  # type: ignore[arg-type]
                for serial, draft in enumerate(self.drafts, self.serial)
            ]
        )

    def go_by_nodes(self, session: int, wall: float) -> None:
        self.inline = ()
        self.batches = [
            OutgoingBatch(
                Batch(draft.queue, session, serial, wall, draft.bodies, draft.options), draft.size
            )
            for serial, draft in enumerate(self.drafts, self.serial)
        ]

    def results(self, outcome: Outcome) -> list[Any]:
        """What each call gets. None for an ack that shared the commit, and whose lease was lost."""
        first = self.calls[0]
        if first.command is not None or type(first) is Acks:
            return [outcome.answer]
        if self.acks_each:
            lost = {
                (lease, position)
                for lease, start, count in outcome.answer
                for position in range(start, start + count)
            }
            return [None if _acked_by(call) in lost else [] for call in self.calls]
        ids: list[str] = []
        for each in outcome.ids:
            ids += message_ids(*each)
        if len(self.calls) == 1:
            return [ids]
        results, start = [], 0
        for call in self.calls:
            end = start + len(call.drafts[0].bodies)
            results.append(ids[start:end])
            start = end
        return results


def take_commit(
    waiting: deque[Write],
    serial: int,
    is_upgraded: bool,
    count_max: int = limits.BATCH_MESSAGES_MAX,
) -> OutgoingCommit:
    """Make a commit of the first waiting call and those behind it that can share one."""
    first, size = waiting.popleft(), 0
    for draft in first.drafts:
        draft.seal()
        size += draft.size
    commit = OutgoingCommit([first], first.drafts, first.settlements, serial, size)
    commit.acks_each = type(first) is Acks
    if not is_upgraded:
        commit.fits_first_version = fit_to_first_version(first)
        commit.settlements = first.settlements
    # A call that may be refused shares no commit, so that it fails alone.
    if waiting and _is_plain_enqueue(first) and (is_upgraded or commit.fits_first_version):
        commit.calls += _take_enqueues(waiting, first, is_upgraded, count_max)
        merged = _merge([call.drafts[0] for call in commit.calls])
        commit.drafts, commit.size = (merged,), merged.size
    elif waiting and is_upgraded and _is_single_ack(first):
        commit.calls += _take_acks(waiting, first)
        if len(commit.calls) > 1:
            commit.acks_each = True
            plain = [call for call in commit.calls if not call.settlements[0].results]
            commit.settlements = acks_for(sorted(map(_acked_by, plain)))
            if len(plain) < len(commit.calls):
                acks = (call.settlements[0] for call in commit.calls)
                commit.settlements += tuple(ack for ack in acks if ack.results)
    return commit


def acks_for(messages: Iterable[tuple[int, int]]) -> tuple[Settlement, ...]:
    """From leases and positions. Neighbours share a settlement."""
    ranges: list[list[int]] = []
    last = [-1, 0, 0]
    for lease, position in messages:
        if lease == last[0] and position == last[1] + last[2]:
            last[2] += 1
        else:
            last = [lease, position, 1]
            ranges.append(last)
    return tuple([Settlement(lease, position, count) for lease, position, count in ranges])


def could_grow(waiting: deque[Write]) -> bool:
    """Whether the first waiting call could share its commit with many calls yet to come."""
    first = waiting[0]
    if len(first.drafts) != 1 or first.settlements:
        return _is_single_ack(first) and len(waiting) < _SHARED_ACKS_MAX
    if first.chain is not None:
        return len(waiting) == 1 and first.drafts[0].size_so_far() < limits.BATCH_BYTES_TARGET // 8
    return first.drafts[0].size * len(waiting) < limits.BATCH_BYTES_TARGET // 4


def _take_enqueues(
    waiting: deque[Write], first: Write, is_upgraded: bool, count_max: int
) -> list[Write]:
    head = first.drafts[0]
    count, size, has_options = len(head.bodies), head.size, head.options is not None
    companions = []
    while waiting and _is_plain_enqueue(waiting[0]):
        draft = waiting[0].drafts[0]
        count, size = count + len(draft.bodies), size + draft.size
        has_options |= draft.options is not None
        if (
            draft.queue != head.queue
            or count > count_max
            or not fits_batch(count, size, has_options)
            or waiting[0].deadline - first.deadline > _DEADLINE_SPREAD_SECONDS
            or not (is_upgraded or fit_to_first_version(waiting[0]))
        ):
            break
        companions.append(waiting.popleft())
    return companions


def _take_acks(waiting: deque[Write], first: Write) -> list[Write]:
    # A second ack of one message must come after the first, and fail.
    acked, companions = {_acked_by(first)}, []
    while (
        waiting
        and len(acked) < _SHARED_ACKS_MAX
        and _is_single_ack(waiting[0])
        and _acked_by(waiting[0]) not in acked
        and waiting[0].deadline - first.deadline <= _DEADLINE_SPREAD_SECONDS
    ):
        acked.add(_acked_by(waiting[0]))
        companions.append(waiting.popleft())
    return companions


def _merge(drafts: list[Draft]) -> Draft:
    bodies = [body for draft in drafts for body in draft.bodies]
    options = None
    if any(draft.options for draft in drafts):
        options = [each for draft in drafts for each in draft.options or [None] * len(draft.bodies)]
    return Draft(drafts[0].queue, bodies, sum(draft.size for draft in drafts), options)


def _is_plain_enqueue(call: Write) -> bool:
    if len(call.drafts) != 1 or call.settlements or call.chain is not None:
        return False
    # An unknown id in `after` fails its whole commit.
    return call.drafts[0].options is None or not has_dependants(call.drafts[0])


def _is_single_ack(call: Write) -> bool:
    if type(call) is not Write or call.drafts or len(call.settlements) != 1:
        return False
    return call.settlements[0].count == 1 and call.settlements[0].verdict == Verdict.ACK


def _acked_by(call: Write) -> tuple[int, int]:
    return call.settlements[0].lease, call.settlements[0].position

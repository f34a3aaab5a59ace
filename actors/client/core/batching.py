"""Turning the calls that are waiting into commits. Neighbouring enqueues share a batch."""

from collections import deque
from dataclasses import dataclass

from blizzard.actors.client.core.calls import Draft, Write, fits_batch
from blizzard.actors.client.core.storing import OutgoingBatch
from blizzard.wire.batch import Batch
from blizzard.wire.ids import message_ids
from blizzard.wire.values import IdRange

# Calls that share a commit share the last one's deadline, so they must not be far apart.
_DEADLINE_SPREAD_SECONDS = 0.25


@dataclass(slots=True, eq=False)
class OutgoingCommit:
    """The calls of one commit. `request` is set while the commit may be with the master."""

    calls: list[Write]
    batches: list[OutgoingBatch]
    size: int
    sequence: int = 0
    request: int = 0

    @property
    def is_stored(self) -> bool:
        return all(outgoing.entry is not None for outgoing in self.batches)

    def results(self, ranges: tuple[IdRange, ...]) -> list[list[str]]:
        """The message ids that each call gets."""
        ids: list[str] = []
        for each in ranges:
            ids += message_ids(*each)
        if len(self.calls) == 1:
            return [ids]
        results, start = [], 0
        for call in self.calls:
            end = start + len(call.drafts[0].bodies)
            results.append(ids[start:end])
            start = end
        return results


def take_commit(waiting: deque[Write], session: int, serial: int, wall: float) -> OutgoingCommit:
    """Make a commit of the first waiting call and the enqueues that can share its batch."""
    first = waiting.popleft()
    calls = [first]
    for draft in first.drafts:
        draft.seal()
    drafts = list(first.drafts)
    if waiting and _is_plain_enqueue(first):
        calls += _take_companions(waiting, first)
        drafts = [_merge([call.drafts[0] for call in calls])]
    batches = [
        OutgoingBatch(
            Batch(draft.queue, session, number, wall, draft.bodies, draft.options), draft.size
        )
        for number, draft in enumerate(drafts, start=serial)
    ]
    return OutgoingCommit(calls, batches, sum(draft.size for draft in drafts))


def _take_companions(waiting: deque[Write], first: Write) -> list[Write]:
    head = first.drafts[0]
    count, size, has_options = len(head.bodies), head.size, head.options is not None
    companions = []
    while waiting and _is_plain_enqueue(waiting[0]):
        draft = waiting[0].drafts[0]
        count, size = count + len(draft.bodies), size + draft.size
        has_options |= draft.options is not None
        if (
            draft.queue != head.queue
            or not fits_batch(count, size, has_options)
            or waiting[0].deadline - first.deadline > _DEADLINE_SPREAD_SECONDS
        ):
            break
        companions.append(waiting.popleft())
    return companions


def _merge(drafts: list[Draft]) -> Draft:
    bodies = [body for draft in drafts for body in draft.bodies]
    options = None
    if any(draft.options for draft in drafts):
        options = [each for draft in drafts for each in draft.options or [None] * len(draft.bodies)]
    return Draft(drafts[0].queue, bodies, sum(draft.size for draft in drafts), options)


def _is_plain_enqueue(call: Write) -> bool:
    return len(call.drafts) == 1 and not call.settlements and call.chain is None

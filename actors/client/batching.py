"""Turning the calls that are waiting into commits. Neighbouring enqueues share a batch."""

from collections import deque
from dataclasses import dataclass

from blizzard.actors.client.calls import Write, fits_batch
from blizzard.actors.client.storing import Parcel
from blizzard.wire.batch import Batch
from blizzard.wire.values import message_ids

# Calls that share a commit share the last one's deadline, so they must not be far apart.
_DEADLINE_SPREAD_SECONDS = 0.25


@dataclass(slots=True, eq=False)
class Bundle:
    """The calls of one commit. `request` is set while the commit may be with the master."""

    calls: list[Write]
    parcels: list[Parcel]
    size: int
    sequence: int = 0
    request: int = 0

    @property
    def is_stored(self) -> bool:
        return all(parcel.entry is not None for parcel in self.parcels)

    def results(self, batches: tuple[int, ...]) -> list[list[str]]:
        """The message ids that each call gets."""
        ids: list[str] = []
        for batch, parcel in zip(batches, self.parcels, strict=False):
            ids += message_ids(batch, 0, len(parcel.batch.bodies))
        if len(self.calls) == 1:
            return [ids]
        results, start = [], 0
        for call in self.calls:
            end = start + len(call.drafts[0].bodies)
            results.append(ids[start:end])
            start = end
        return results


def take_bundle(waiting: deque[Write], session: int, serial: int, wall: float) -> Bundle:
    """Bundle the first waiting call with those that can share its fate."""
    first = waiting.popleft()
    calls = [first]
    for draft in first.drafts:
        draft.seal()
    size = sum(draft.size for draft in first.drafts)
    contents = [(draft.queue, draft.bodies) for draft in first.drafts]
    if waiting and _is_plain_enqueue(first):
        queue, bodies = first.drafts[0].queue, list(first.drafts[0].bodies)
        while waiting and _is_plain_enqueue(waiting[0]):
            draft = waiting[0].drafts[0]
            if (
                draft.queue != queue
                or not fits_batch(len(bodies) + len(draft.bodies), size + draft.size)
                or waiting[0].deadline - first.deadline > _DEADLINE_SPREAD_SECONDS
            ):
                break
            calls.append(waiting.popleft())
            bodies += draft.bodies
            size += draft.size
        contents = [(queue, bodies)]
    parcels = [
        Parcel(Batch(queue, session, serial + number, wall, bodies), size // len(contents))
        for number, (queue, bodies) in enumerate(contents)
    ]
    return Bundle(calls, parcels, size)


def _is_plain_enqueue(call: Write) -> bool:
    return len(call.drafts) == 1 and not call.settlements and call.chain is None

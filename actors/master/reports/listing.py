"""Answers to `GetStatus`, built over as many turns as their queues need."""

from collections.abc import Iterator
from typing import Any

import msgspec

from blizzard.actors.master.reports.stats import Stats
from blizzard.actors.master.reports.status import Status
from blizzard.actors.master.state.queues.queue_index import next_name
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire.limits import PAGE_QUEUES_MAX
from blizzard.wire.messages import Answer, GetStatus, StatusPart
from blizzard.wire.permits import Permit, Role

# A step is the work of looking at one name. A turn's steps take a millisecond or two.
_STEPS_A_TURN = 500
_STEPS_FOR_COUNTS = 20
_STEPS_FOR_CLUSTER = 100
# Beyond this a request is dropped, and its client asks again.
_WAITING_MAX = 4096

_encode = msgspec.msgpack.Encoder().encode


class Listings:
    def __init__(self, state: State, stats: Stats, status: Status, outbox: Outbox) -> None:
        self._state = state
        self._stats = stats
        self._status = status
        self._outbox = outbox
        self.waiting: dict[tuple[bytes, int], Iterator[int]] = {}
        """The oldest first. Each yields the steps that it has just taken."""

    def on_request(self, peer: bytes, permit: Permit | None, request: GetStatus) -> None:
        if len(self.waiting) < _WAITING_MAX:
            self.waiting.setdefault((peer, request.request), self._build(peer, permit, request))

    def step(self) -> None:
        steps = 0
        while self.waiting and steps < _STEPS_A_TURN:
            key = next(iter(self.waiting))
            if taken := next(self.waiting[key], 0):
                steps += taken
            else:
                del self.waiting[key]
                steps += 1

    def _build(self, peer: bytes, permit: Permit | None, request: GetStatus) -> Iterator[int]:
        part, named = request.part, self._state.named
        is_client = permit is not None and permit.role is Role.CLIENT
        names = sorted(permit.queues) if permit and is_client else self._state.queue_index.names
        count = 0 if part is StatusPart.WHOLE else min(request.count, PAGE_QUEUES_MAX)
        queues: list[object] = []
        after = request.after
        # Queues come and go between turns, so the place is kept by name.
        while (name := next_name(names, request.prefix, after)) is not None:
            if part is not StatusPart.WHOLE and len(queues) == count:
                break
            after = name
            if name not in named or not named[name].row.dead:
                yield 1
            elif part is StatusPart.NAMES:
                queues.append(name)
                yield 1
            else:
                # Encoded now, or the last turn would have them all to do.
                queues.append(msgspec.Raw(_encode(self._stats.of(named[name]))))
                yield _STEPS_FOR_COUNTS
        has_cluster = part in (StatusPart.WHOLE, StatusPart.CLUSTER)
        answer: dict[str, Any] = self._status.cluster() if has_cluster else {}
        answer["queues"] = queues
        if part is StatusPart.CLUSTER and self._state.topics.named:
            answer["has_topics"] = True
        if part is not StatusPart.WHOLE:
            answer["next"] = None if name is None else after
        self._outbox.send(peer, Answer(request.request, answer))
        if has_cluster:
            yield _STEPS_FOR_CLUSTER

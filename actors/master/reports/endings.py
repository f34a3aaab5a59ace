"""Requests that wait for messages to end. They are kept only in memory, and clients repeat them."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any

from msgspec.structs import replace

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.leasing.grants import Grants
from blizzard.actors.master.sessions.access import check_finding
from blizzard.actors.master.state.archive_reads import ArchiveReads
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.history import size_of_results
from blizzard.actors.master.state.search import Finding, Search, Stretch
from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.quota import ClientId, Quota
from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument, NotAllowed
from blizzard.wire.ids import message_id
from blizzard.wire.messages import Await, Ended, Refused, Reply
from blizzard.wire.permits import Permit
from blizzard.wire.values import Fate

# A client repeats its request every two seconds, so one that has not is no longer waiting.
_UNREPEATED_SECONDS_MAX = 7.0
# Neighbouring positions are watched together. When any of them leaves, all are looked at again.
_BLOCK = 16
_REPLY_BYTES_TARGET = 4 * limits.MIB
_IDS_FOR_A_REQUEST = 16
_STEPS_AN_ANSWER = 4
_STALE_DEADLINES_MAX = 1000

_Watches = dict[tuple["_Waiter", Stretch], None]


@dataclass(slots=True, eq=False)
class _Waiter:
    peer: bytes
    permit: Permit | None
    request: Await
    search: Search
    client: ClientId
    size: int
    deadline: float
    is_over: bool
    """Its time is up, so it is answered as soon as its search is done."""
    is_reading: bool = False
    watches: dict[Stretch, _Watches] = field(default_factory=dict)
    fates: list[Fate] = field(default_factory=list)
    batches: dict[int, dict[str, str]] = field(default_factory=dict)
    reply_bytes: int = 0


class Endings:
    def __init__(
        self, journal: Journal, grants: Grants, reads: ArchiveReads, outbox: Outbox, budget: Budget
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._grants = grants
        self._reads = reads
        self._outbox = outbox
        self._budget = budget
        self._quota = Quota(limits.CLIENT_AWAITED_IDS_MAX)
        self._waiters: dict[tuple[bytes, int], _Waiter] = {}
        self.deadlines: list[tuple[float, int, tuple[bytes, int]]] = []
        """A heap, which may still list waiters that have left or been given longer."""
        self._serials = count()
        self.watched: dict[tuple[int, int], _Watches] = {}
        """By queue and block of positions, where unfinished messages now lie."""
        self._stirred: deque[_Watches] = deque()
        self._searching: OrderedDict[_Waiter, None] = OrderedDict()
        self.busy = False

    def on_await(self, peer: bytes, permit: Permit | None, request: Await, now: float) -> None:
        key, deadline = (peer, request.request), now + min(request.wait, _UNREPEATED_SECONDS_MAX)
        if (waiter := self._waiters.get(key)) is not None:
            waiter.deadline = max(waiter.deadline, deadline)
            return
        ids = sum(length for _, _, length in request.ids)
        if ids > limits.IDS_MAX:
            raise InvalidArgument(f"one request waits for at most {limits.IDS_MAX} ids")
        client, size = peer if permit is None else permit.tag, ids + _IDS_FOR_A_REQUEST
        if not self._quota.take(client, size):
            raise NotAllowed(
                f"this client or its key waits for {limits.CLIENT_AWAITED_IDS_MAX} ids, which is "
                "the limit; wait for fewer at a time"
            )
        search = Search(self._state, request.ids)
        waiter = _Waiter(peer, permit, request, search, client, size, deadline, not request.wait)
        self._waiters[key] = waiter
        if request.wait:
            heappush(self.deadlines, (deadline, next(self._serials), key))
        self._search_soon(waiter)

    def on_removals(self, removals: list[tuple[int, int, int]]) -> None:
        """However a message ends or dies, it leaves its place."""
        watched = self.watched
        for queue, position, length in removals:
            for block in range(position // _BLOCK, (position + length - 1) // _BLOCK + 1):
                if (watches := watched.pop((queue, block), None)) is not None:
                    self._stirred.append(watches)
                    self.busy = True

    def on_tick(self, now: float) -> None:
        deadlines = self.deadlines
        if len(deadlines) > 2 * len(self._waiters) + _STALE_DEADLINES_MAX:
            deadlines[:] = [each for each in deadlines if each[2] in self._waiters]
            heapify(deadlines)
        for _ in range(self._budget.empty_answers):
            if not deadlines or deadlines[0][0] > now:
                return
            _, serial, key = heappop(deadlines)
            if (waiter := self._waiters.get(key)) is None:
                continue
            if waiter.deadline > now:
                heappush(deadlines, (waiter.deadline, serial, key))
            else:
                waiter.is_over = True
                self._search_soon(waiter)
        self.busy = True

    def step(self) -> None:
        budget, stirred, searching = self._budget, self._stirred, self._searching
        # Half is left for the searches, so that answers leave while more waiters are stirred.
        left = 1 + budget.waits // 2
        while stirred and left:
            left -= 1
            if not stirred[0]:
                stirred.popleft()
                continue
            waiter, stretch = stirred[0].popitem()[0]
            del waiter.watches[stretch]
            waiter.search.pending.append((stretch, None))
            self._search_soon(waiter)
        while searching and budget.waits > 0:
            waiter = searching.popitem(last=False)[0]
            try:
                self._search(waiter)
            except NotAllowed as error:
                self._answer(waiter, Refused(waiter.request.request, "NotAllowed", str(error)))
        self.busy = bool(stirred or searching)

    def _search_soon(self, waiter: _Waiter) -> None:
        if not waiter.is_reading:
            self._searching[waiter] = None
            self.busy = True

    def _search(self, waiter: _Waiter) -> None:
        search, budget = waiter.search, self._budget
        budget.waits -= 1
        while search.pending and waiter.reply_bytes < _REPLY_BYTES_TARGET:
            if (finding := search.step()) is not None:
                self._note(waiter, finding)
            budget.waits -= 1
            if budget.waits <= 0 and search.pending:
                self._searching[waiter] = None
                return
        if not waiter.request.with_fates:
            # Whatever the archive says, they have ended.
            for stretch in search.archived:
                fate = Fate(stretch.first_id, stretch.length, "forgotten")
                self._note(waiter, Finding(stretch, "", fate))
        elif search.archived and waiter.reply_bytes < _REPLY_BYTES_TARGET:
            waiter.is_reading = True
            work = search.read_archive(self._journal.storage.archive_reader())
            self._reads.add(work, partial(self._on_read, waiter))
            return
        if waiter.fates or waiter.is_over:
            self._answer(waiter, Ended(waiter.request.request, tuple(waiter.fates), waiter.batches))

    def _on_read(self, waiter: _Waiter, rows: Any) -> None:
        waiter.search.on_read(rows)
        waiter.is_reading = False
        self._search_soon(waiter)

    def _note(self, waiter: _Waiter, finding: Finding) -> None:
        with_fates, fate = waiter.request.with_fates, finding.fate
        check_finding(self._state, waiter.permit, finding, reads_result=with_fates)
        if fate is None:
            if not (waiter.fates or waiter.is_over):
                self._watch(waiter, finding.stretch)
        elif not with_fates:
            text = fate.text if fate.state == "unknown" else ""
            waiter.fates.append(replace(fate, text=text, results=()))
        elif tuple in set(map(type, fate.results)):
            self._note_stored(waiter, fate)
        else:
            waiter.fates.append(fate)
            waiter.reply_bytes += len(fate.text) + size_of_results(fate.results)

    def _note_stored(self, waiter: _Waiter, fate: Fate) -> None:
        queue, first = fate.first_id
        for position, result in enumerate(fate.results, first):
            one = Fate((queue, position), 1, "done", "", (result,))
            if isinstance(result, tuple) and result[0] not in waiter.batches:
                if (batch_row := self._state.catalog.batches.get(result[0])) is None:
                    text = f"the result of message {message_id(queue, position)} is no longer kept"
                    one = Fate((queue, position), 1, "forgotten", text)
                elif waiter.reply_bytes >= _REPLY_BYTES_TARGET:
                    break
                else:
                    waiter.batches[result[0]] = self._grants.addresses_of(batch_row)
                    waiter.reply_bytes += batch_row.size
            waiter.fates.append(one)
        self._budget.waits -= fate.count // _BLOCK

    def _watch(self, waiter: _Waiter, stretch: Stretch) -> None:
        (queue, start), skipped = stretch.lead.place, 0
        while skipped < stretch.length:
            block, offset = divmod(start + skipped, _BLOCK)
            part = stretch.part(skipped, min(_BLOCK - offset, stretch.length - skipped))
            if part not in waiter.watches:
                watches = waiter.watches[part] = self.watched.setdefault((queue, block), {})
                watches[waiter, part] = None
            skipped += part.length
        self._budget.waits -= stretch.length // _BLOCK

    def _answer(self, waiter: _Waiter, reply: Reply) -> None:
        self._outbox.send(waiter.peer, reply)
        del self._waiters[waiter.peer, waiter.request.request]
        self._quota.give_back(waiter.client, waiter.size)
        for stretch, watches in waiter.watches.items():
            del watches[waiter, stretch]
            key = stretch.lead.place[0], stretch.lead.place[1] // _BLOCK
            if not watches and self.watched.get(key) is watches:
                del self.watched[key]
        self._budget.waits -= _STEPS_AN_ANSWER + len(waiter.watches) // _BLOCK

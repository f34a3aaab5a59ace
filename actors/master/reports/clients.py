"""The connected clients, with what each holds and waits for, a page at a time."""

from collections import Counter
from heapq import nsmallest
from itertools import islice
from typing import Any

from blizzard.actors.master.leasing.waiters import Waiters
from blizzard.actors.master.sessions.presence import Sessions
from blizzard.actors.master.state.tables import State

_CLIENTS_A_PAGE = 200
# A page ends after this many leases and dequeues, and no client's are counted beyond it.
_ROWS_A_PAGE = 10_000


def page_of_clients(
    state: State, sessions: Sessions, waiters: Waiters, after: int, now: float
) -> dict[str, Any]:
    rows, looked_at = state.root.queue_rows, 0
    clients: list[dict[str, Any]] = []
    following = nsmallest(_CLIENTS_A_PAGE + 1, filter(after.__lt__, state.root.sessions))
    for index, session in enumerate(following):
        if index == _CLIENTS_A_PAGE or looked_at >= _ROWS_A_PAGE:
            return {"clients": clients, "next": following[index - 1]}
        held: Counter[str] = Counter()
        for lease in islice(state.leases_of[session], _ROWS_A_PAGE):
            lease_row = state.leases[lease]
            held[rows[lease_row.queue].name] += lease_row.held
        awaited = {queue for waiter in waiters.of_session(session) for queue in waiter.queues}
        looked_at += len(state.leases_of[session]) + waiters.count_of_session(session)
        if held or awaited or sessions.was_just_heard(session, now):
            names = sorted(rows[queue].name for queue in awaited if queue in rows)
            holder, release = state.root.sessions[session].name, sessions.releases.of(session)
            clients.append(
                {"holder": holder, "release": release, "held": dict(held), "waiting_on": names}
            )
    return {"clients": clients, "next": None}

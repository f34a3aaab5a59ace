"""Which key owns each session, and how many sessions and lease slots each client may have.

A session's id is no secret: its batches carry it. So its top bits are its key's tag, which ties it
to that key across restarts and failovers, with nothing about keys in the log.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from blizzard.actors.runtime.quota import ClientId, Quota
from blizzard.wire.errors import NotAllowed
from blizzard.wire.limits import CLIENT_LEASE_SLOTS_MAX, CLIENT_SESSIONS_MAX
from blizzard.wire.permits import TAG_BITS, Permit

_SESSION_BITS = 61
_UNTAGGED_BITS = _SESSION_BITS - TAG_BITS


@dataclass(slots=True)
class Allowance:
    client: ClientId
    permit: Permit | None
    slots: int = 0


def _tag_of(session: int) -> int:
    return (session - 1) >> _UNTAGGED_BITS


class Allowances:
    def __init__(self, sessions: Iterable[int], random: Random) -> None:
        self._random = random
        self.of: dict[int, Allowance] = {}
        """For each session that was heard from since the start."""
        self._sessions = Quota(CLIENT_SESSIONS_MAX)
        self._slots = Quota(CLIENT_LEASE_SLOTS_MAX)
        for session in sessions:
            self._sessions.add(_tag_of(session))

    def new_session(self, permit: Permit | None) -> int:
        # Random, so that another cluster's session, or a lost history's, is never taken for ours.
        if permit is None:
            return 1 + self._random.getrandbits(_SESSION_BITS)
        if not self._sessions.has_room(permit.tag):
            raise NotAllowed(
                f"the key {permit.name!r} has {CLIENT_SESSIONS_MAX} sessions, which is the limit; "
                "close some clients, or wait five minutes for those of killed ones to end"
            )
        return 1 + (permit.tag << _UNTAGGED_BITS | self._random.getrandbits(_UNTAGGED_BITS))

    def on_opened(self, session: int) -> None:
        self._sessions.add(_tag_of(session))

    def on_closed(self, session: int) -> None:
        self._sessions.give_back(_tag_of(session))
        if (allowance := self.of.pop(session, None)) is not None:
            self._slots.give_back(allowance.client, allowance.slots)

    def admit(self, session: int, peer: bytes, permit: Permit | None) -> None:
        """Raises `NotAllowed` if the session is another key's."""
        if permit is not None and permit.tag != _tag_of(session):
            raise NotAllowed(f"the session was not opened with the key {permit.name!r}")
        if (allowance := self.of.get(session)) is None:
            self.of[session] = Allowance(peer if permit is None else permit.tag, permit)
        else:
            allowance.permit = permit

    def claim_slots(self, session: int, count: int) -> int:
        """How many of its first `count` lease slots the session may use. Each holds one request."""
        allowance = self.of[session]
        if count > allowance.slots and self._slots.take(allowance.client, count - allowance.slots):
            allowance.slots = count
        return min(count, allowance.slots)

    def require_slot(self, session: int, slot: int) -> None:
        if self.claim_slots(session, slot + 1) <= slot:
            raise NotAllowed(
                f"clients with this key have had {CLIENT_LEASE_SLOTS_MAX} dequeues at once, which "
                "is the limit; close some, or give them other keys"
            )

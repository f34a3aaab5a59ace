"""Whether each client still lives, and what happens to its leases when it does not.

A client can be too busy to speak, if one call holds Python's GIL. So silence is not death: a quiet
holder's connection is probed, and ZeroMQ's own thread keeps that alive.
"""

from dataclasses import dataclass

import structlog

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.leasing.waiters import Waiters
from blizzard.actors.master.sessions.allowances import Allowances
from blizzard.actors.master.sessions.departures import Departures
from blizzard.actors.master.sessions.releases import Releases
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import (
    Cause,
    SessionMoved,
    SessionOpened,
)
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire.errors import NotAllowed
from blizzard.wire.limits import CONNECTION_SESSIONS_MAX
from blizzard.wire.messages import Denied, Hello, Opened, Probe
from blizzard.wire.permits import Permit

_SWEEP_SECONDS = 0.25
_QUIET_SECONDS = 1.25
_GRACE_SECONDS = 2.0
SILENCE_SECONDS_MAX = 300.0

logger = structlog.get_logger()


@dataclass(slots=True)
class _Presence:
    heard: float
    probed: float = float("-inf")
    bounced: float = float("-inf")
    gone_since: float | None = None


class Sessions:
    def __init__(
        self,
        journal: Journal,
        waiters: Waiters,
        outbox: Outbox,
        allowances: Allowances,
        budget: Budget,
        now: float,
    ) -> None:
        self._budget = budget
        self.departures = Departures(journal, allowances, budget)
        self.releases = Releases(journal.state)
        self._journal = journal
        self._state = journal.state
        self._sessions = journal.state.root.sessions
        self._waiters = waiters
        self._outbox = outbox
        self._allowances = allowances
        self._presence = {session: _Presence(now) for session in self._sessions}
        # A repeated Hello opens a second session, so one connection can have several.
        self._by_peer: dict[bytes, dict[int, None]] = {}
        for session in self._sessions:
            self._link(session)
        self._next_sweep = now
        self.unswept: list[int] = []
        self._paused = 0.0
        """How long the master has been away in all. Times here leave that out."""

    def on_hello(self, peer: bytes, permit: Permit | None, hello: Hello, now: float) -> None:
        try:
            session = self._new_session(peer, permit)
        except NotAllowed as error:
            self._outbox.send(peer, Denied(str(error)))
            return
        self._allowances.on_opened(session)
        self._journal.record(SessionOpened(session, hello.name, peer))
        self._presence[session] = _Presence(now - self._paused)
        self._link(session)
        self._outbox.send(peer, Opened(hello.request, session, self._state.root.version))

    def hear(self, peer: bytes, permit: Permit | None, session: int, now: float) -> bool:
        """Note a sign of life. Returns False if there is no such session."""
        presence = self._presence.get(session)
        if presence is None:
            return False
        self._allowances.admit(session, peer, permit)
        presence.heard, presence.gone_since = now - self._paused, None
        if self._sessions[session].peer != peer:
            self._unlink(session)
            self._journal.record(SessionMoved(session, peer))
            self._link(session)
        return True

    def on_undeliverable(self, peer: bytes, now: float) -> None:
        now -= self._paused
        for session in self._by_peer.get(peer, ()):
            self._waiters.remove_session(session)
            self.releases.forget(session)
            presence = self._presence[session]
            presence.bounced = now
            if presence.gone_since is None:
                presence.gone_since = now

    def close(self, session: int, cause: Cause) -> None:
        """It is gone for its client at once, and for the log when its leases have ended."""
        self._waiters.forget_session(session)
        self._unlink(session)
        del self._presence[session]
        self.releases.forget(session)
        self.departures.begin(session, cause, closes_session=True)

    def on_tick(self, now: float) -> None:
        now -= self._paused
        if not self.unswept and now >= self._next_sweep:
            self._next_sweep, self.unswept = now + _SWEEP_SECONDS, list(reversed(self._presence))
        for _ in range(min(len(self.unswept), self._budget.chores)):
            if (presence := self._presence.get(session := self.unswept.pop())) is None:
                continue
            if now - presence.heard > SILENCE_SECONDS_MAX:
                self.close(session, Cause.DIED)
            elif now - presence.heard > _QUIET_SECONDS:
                self._check_on(session, presence, now)

    def was_just_heard(self, session: int, now: float) -> bool:
        presence = self._presence.get(session)
        silence_max = _QUIET_SECONDS + _GRACE_SECONDS
        return presence is not None and now - self._paused - presence.heard <= silence_max

    def excuse_pause(self, seconds: float) -> None:
        self._paused += seconds

    def _new_session(self, peer: bytes, permit: Permit | None) -> int:
        if len(self._by_peer.get(peer, ())) >= CONNECTION_SESSIONS_MAX:
            raise NotAllowed(
                f"the connection has {CONNECTION_SESSIONS_MAX} sessions, which is the limit; "
                "use one of them"
            )
        while (session := self._allowances.new_session(permit)) in self._sessions:
            pass
        return session

    def _link(self, session: int) -> None:
        self._by_peer.setdefault(self._sessions[session].peer, {})[session] = None

    def _unlink(self, session: int) -> None:
        peer = self._sessions[session].peer
        del self._by_peer[peer][session]
        if not self._by_peer[peer]:
            del self._by_peer[peer]

    def _check_on(self, session: int, presence: _Presence, now: float) -> None:
        if not self._state.leases_of[session] and not self._waiters.count_of_session(session):
            return
        if presence.bounced < presence.probed:
            # The last probe went through, so ZeroMQ has reconnected by itself.
            presence.gone_since = None
        if presence.gone_since is not None and now - presence.gone_since > _GRACE_SECONDS:
            if session not in self.departures.under_way:
                name = self._sessions[session].name
                logger.warning("client gone; its messages return", client=name)
                self.departures.begin(session, Cause.DIED, closes_session=False)
        else:
            presence.probed = now
            self._outbox.send(self._sessions[session].peer, Probe())

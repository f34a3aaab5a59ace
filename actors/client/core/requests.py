"""The client's session with the master, and requests that are repeated until answered."""

from collections.abc import Callable
from dataclasses import dataclass

from blizzard.actors.runtime.contract import Outbox, Peer
from blizzard.actors.runtime.masters import Masters
from blizzard.wire.errors import Unreachable
from blizzard.wire.messages import (
    FindLeader,
    Hello,
    LeaderAt,
    Opened,
    Pong,
    Reply,
    Request,
    SessionGone,
)
from blizzard.wire.versions import FIRST_VERSION, Feature

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 2.0
_SEARCH_SECONDS = 0.2
_SILENT_SECONDS = 1.5
# Not sooner: to a master that is only busy, a client that hangs up looks dead.
_REDIAL_SECONDS = 4.0

Builder = Callable[[int, float], Request]
"""Makes a request from its id and the time. Called for each send, so that it is up to date."""

Handler = Callable[[Reply, float], None]


@dataclass(slots=True)
class _Pending:
    build: Builder
    on_reply: Handler
    due: float
    pause: float = _FIRST_PAUSE_SECONDS


class Requests:
    def __init__(self, masters: list[str], name: str, outbox: Outbox) -> None:
        self._masters = Masters(masters, outbox)
        self._name = name
        self._outbox = outbox
        self._pending: dict[int, _Pending] = {}
        self._last_request = self._hello = self._incarnation = 0
        self._unanswered_since: float | None = None
        self._redialled = self._searched = float("-inf")
        self._met_standby = False
        self.session = 0
        self._version = FIRST_VERSION
        self.last_pong = float("-inf")

    def supports(self, feature: Feature) -> bool:
        """Whether the cluster does, as far as this client has heard."""
        return self._version >= feature.since

    @property
    def awaits_answer(self) -> bool:
        return self._unanswered_since is not None

    @property
    def next_request(self) -> int:
        return self._last_request + 1

    @property
    def may_search(self) -> bool:
        return self._unanswered_since is not None and len(self._masters.all) > 1

    def new_id(self) -> int:
        self._last_request += 1
        return self._last_request

    def is_master(self, address: str) -> bool:
        return address in self._masters.all

    def depends_on(self, master: str, now: float) -> bool:
        return master == self._masters.current or self.is_silent(now)

    def is_silent(self, now: float) -> bool:
        since = self._unanswered_since
        return since is not None and now - since > _SILENT_SECONDS

    def unreachable(self, timeout: float) -> Unreachable:
        where = ", ".join(sorted(self._masters.all))
        if self._met_standby:
            return Unreachable(
                f"only standbys answered at {where} within {timeout:g} s; "
                "their logs say why none of them leads"
            )
        return Unreachable(
            f"no master answered at {where} within {timeout:g} s; "
            "start one with `blizzard up`, or check the address"
        )

    def ask(self, build: Builder, on_reply: Handler, now: float) -> int:
        """The request is repeated, and replies go to `on_reply`, until it is `done`."""
        request = self.new_id()
        self._pending[request] = _Pending(build, on_reply, now + _FIRST_PAUSE_SECONDS)
        self.send(build(request, now), now)
        return request

    def is_pending(self, request: int) -> bool:
        return request in self._pending

    def done(self, request: int) -> None:
        self._pending.pop(request, None)

    def repeat(self, request: int, now: float, after: float = 0.0) -> None:
        """Resend a request now, or in `after` seconds, instead of when its backoff ends."""
        pending = self._pending[request]
        pending.due = now + (after or pending.pause)
        if not after:
            self.send(pending.build(request, now), now)

    def send(self, request: Request, now: float) -> None:
        if self._unanswered_since is None:
            self._unanswered_since = now
        if self._searched == float("-inf"):
            self._search(self._masters.all[1:], now)
        self._outbox.send(self._masters.current, request)

    def has_session(self, now: float) -> bool:
        """If there is no session, this also asks the master for one."""
        if not self.session and not self.is_pending(self._hello):
            self._hello = self.ask(lambda id, _: Hello(id, self._name), self._on_opened, now)
        return bool(self.session)

    def on_reply(self, reply: Reply, now: float) -> bool:
        """Returns False if the reply ended the session."""
        self._unanswered_since, self._met_standby = None, False
        if isinstance(reply, SessionGone):
            if reply.session and reply.session == self.session:
                self.session = 0
                return False
        elif reply.request in self._pending:
            self._pending[reply.request].on_reply(reply, now)
        elif isinstance(reply, Pong):
            self._version, self.last_pong = max(self._version, reply.version), now
            # A restarted master has forgotten who was waiting.
            if self._incarnation not in (0, reply.incarnation):
                self._repeat_all(now)
            self._incarnation = reply.incarnation
        return True

    def on_leader_at(self, master: Peer, answer: LeaderAt, now: float) -> bool:
        """Returns whether this client has turned to another master."""
        if self._unanswered_since is None:
            return False
        if answer.is_sender:
            self._unanswered_since, self._met_standby = None, False
            if self._masters.turn_to(master):
                self._repeat_all(now)
                return True
        else:
            self._met_standby = True
            if self._masters.learn(answer.address) and master == self._masters.current:
                self._search([answer.address], now)
        return False

    def on_tick(self, now: float) -> None:
        silence = 0.0 if self._unanswered_since is None else now - self._unanswered_since
        if min(silence, now - self._redialled) > _REDIAL_SECONDS:
            self._redialled = now
            self._masters.redial()
            self._repeat_all(now)
        masters = self._masters
        if len(masters.all) > 1 and min(silence, now - self._searched) > _SEARCH_SECONDS:
            # The last leader is asked first: it may only be holding a dequeue that waits.
            self._search(masters.all if silence > 2 * _SEARCH_SECONDS else [masters.current], now)
        for request, pending in self._pending.items():
            if now >= pending.due:
                pending.pause = min(2 * pending.pause, _LONGEST_PAUSE_SECONDS)
                self.repeat(request, now)

    def excuse_silence(self, now: float) -> None:
        """This process was paused, so the master may not have been the silent one."""
        if self._unanswered_since is not None:
            self._unanswered_since = now

    def give_up_hello(self) -> None:
        self.done(self._hello)

    def _search(self, addresses: list[str], now: float) -> None:
        self._searched = now
        for address in addresses:
            self._outbox.send(address, FindLeader())

    def _repeat_all(self, now: float) -> None:
        for request, pending in self._pending.items():
            pending.pause = _FIRST_PAUSE_SECONDS
            self.repeat(request, now)

    def _on_opened(self, reply: Reply, now: float) -> None:
        if isinstance(reply, Opened):
            self.done(reply.request)
            self.session, self._version = reply.session, reply.version

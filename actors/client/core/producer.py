"""A client's writes: stored side by side, and committed in the order they were made."""

from collections import deque
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from blizzard.actors.client.core.batching import OutgoingCommit, could_grow, take_commit
from blizzard.actors.client.core.calls import Publish, Write
from blizzard.actors.client.core.gate import Gate, feature_needed
from blizzard.actors.client.core.requests import Requests
from blizzard.actors.client.core.reservations import Reservations
from blizzard.actors.client.core.routing import Router
from blizzard.actors.client.core.storing import Storing
from blizzard.actors.client.core.unplaced import Claims, Unplaced
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire import limits
from blizzard.wire.batch import Inline
from blizzard.wire.errors import (
    BlizzardError,
    NotDone,
    NotEnoughNodes,
    OutcomeUnknown,
    Unreachable,
    copy_of,
    error_from_code,
    lease_lost,
)
from blizzard.wire.messages import (
    AckEach,
    Commit,
    Decided,
    InlineCommit,
    Reply,
    RouteAgain,
    StoreAgain,
)
from blizzard.wire.values import Entry, Routing
from blizzard.wire.versions import SMALL_MESSAGES

_BYTES_IN_FLIGHT_MAX = 8 * limits.MIB
_COMMITS_IN_FLIGHT_MAX = limits.COMMITS_IN_FLIGHT_MAX // 2
# With this many commits just sent, small calls gather and share the next.
_COMMITS_BEFORE_GATHERING = 3
_GATHERING_SECONDS_MAX = 0.04
_NO_INLINE_SECONDS = 1.0

Part = TypeVar("Part", Entry, Inline)


class Producer:
    def __init__(
        self,
        requests: Requests,
        reservations: Reservations,
        storing: Storing,
        outbox: Outbox,
        timeout: float,
        wall_offset: float,
    ) -> None:
        self._requests = requests
        self._reservations = reservations
        self._storing = storing
        self._outbox = outbox
        self._timeout = timeout
        self._wall_offset = wall_offset
        self._waiting: deque[Write] = deque()
        self._in_flight: deque[OutgoingCommit] = deque()
        self._unplaced = Unplaced(reservations)
        self._router = Router(requests, self._route_again)
        self._skipped: list[int] = []
        """Sequence numbers that were given up, and that the master may still be waiting for."""
        self._bytes_in_flight = self._serial = self._last_sequence = self._round = 0
        self._last_sent = self._inline_from = float("-inf")

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._in_flight or self._unplaced.calls)

    def add(self, call: Write) -> None:
        if not (self._unplaced.calls and self._unplaced.keeps(call)):
            self._waiting.append(call)

    def advance(self, now: float) -> None:
        if self._unplaced.calls:
            self._waiting = self._unplaced.release(self._waiting, now)
        if not (self._waiting or self._in_flight) or not self._requests.has_session(now):
            return
        if self._waiting:
            self._launch(now)
        if self._skipped:
            self._close_gaps(now)
        in_order = not self._requests.is_silent(now)
        for commit in [commit for commit in self._in_flight if not commit.request]:
            try:
                chain = commit.calls[0].chain
                if chain is not None and chain.error is not None:
                    # A later write may have met the refusal first, and the caller needs its cause.
                    if isinstance(chain.error, NotDone):
                        raise copy_of(chain.error)
                    raise NotDone("the write before this one failed")
                if not self._requests.supports(SMALL_MESSAGES):
                    if not self._passes_gate(commit, now):
                        # Nor is it stored, or `recover` would bring back a refused message.
                        in_order = False
                        continue
                    self._leave_short_route(commit, now)
                for outgoing in commit.batches:
                    self._storing.advance(outgoing, now)
            except BlizzardError as error:
                if commit in self._in_flight:
                    self._fail(commit, error)
                continue
            # Not sent to a silent master, a write can fail as `NotDone`, not `OutcomeUnknown`.
            in_order = in_order and commit.is_stored
            if in_order:
                self._send(commit, now)
        if not in_order and any(self._set_aside(each, now) for each in list(self._in_flight)):
            self.advance(now)

    def on_tick(self, now: float) -> None:
        for commit in [each for each in self._in_flight if now >= each.calls[-1].deadline]:
            if commit in self._in_flight:
                self._fail(commit, self._why_late(commit, now))
        while self._waiting and now >= self._waiting[0].deadline:
            self._fail_call(self._waiting.popleft(), self._why_never_begun(None, now))
        for call, shortage in self._unplaced.take_overdue(now):
            self._fail_call(call, self._why_never_begun(shortage, now))
        self._router.on_tick(now, self.busy)

    def on_session_lost(self) -> None:
        """A commit is never sent again under a new session, where it could happen twice."""
        while (sent := next((each for each in self._in_flight if each.request), None)) is not None:
            self._fail(sent, OutcomeUnknown("the master forgot this client before it answered"))
        for commit in self._in_flight:
            commit.sequence = 0
            for outgoing in commit.batches:
                self._storing.forget(outgoing)
        self._last_sequence = self._round = 0
        self._skipped.clear()
        self._router.on_session_lost()

    def fail_all(self, error: NotDone) -> None:
        while self._in_flight:
            commit = self._in_flight[0]
            unknown = OutcomeUnknown(f"the write was sent but never confirmed: {error}")
            self._fail(commit, unknown if commit.request else error)
        while self._waiting:
            self._fail_call(self._waiting.popleft(), type(error)(*error.args))
        for call, _ in self._unplaced.take_overdue(float("inf")):
            self._fail_call(call, copy_of(error))

    def _set_aside(self, commit: OutgoingCommit, now: float) -> bool:
        """If it cannot be placed, take it out of the line, with all that must follow it."""
        shortages = {
            each.batch.queue: shortage
            for each in commit.batches
            if each.entry is None
            and each.current is None
            and (shortage := self._reservations.shortage(each.batch.queue, now)) is not None
        }
        if not shortages:
            return False
        leaving, claims = [commit], Claims()
        claims.add(commit.calls)
        for later in list(self._in_flight)[self._in_flight.index(commit) + 1 :]:
            if any(map(claims.hold_up, later.calls)):
                if later.request:
                    # The master would decide it as soon as this commit's number was skipped.
                    return False
                leaving.append(later)
                claims.add(later.calls)
        # One that has a number was refused under it, so no late copy can succeed.
        for each in leaving:
            self._give_up(each)
        calls = [call for each in leaving for call in each.calls]
        self._waiting = self._unplaced.set_aside([*calls, *self._waiting], shortages)
        return True

    def _close_gaps(self, now: float) -> None:
        """Once nothing comes before a skipped number, a resend tells the master the new floor."""
        first = self._in_flight[0] if self._in_flight else None
        if first is None or not first.sequence:
            self._skipped.clear()
        elif min(self._skipped) < first.sequence:
            self._skipped = [each for each in self._skipped if each > first.sequence]
            if first.request:
                self._requests.repeat(first.request, now)

    def _launch(self, now: float) -> None:
        waiting, in_flight = self._waiting, self._in_flight
        is_supported = self._requests.supports(SMALL_MESSAGES)
        is_gathering = bool(in_flight) and self._is_worth_gathering(now)
        while (
            waiting
            and len(in_flight) < _COMMITS_IN_FLIGHT_MAX
            and self._bytes_in_flight < _BYTES_IN_FLIGHT_MAX
            and not (is_gathering and could_grow(waiting))
        ):
            if type(waiting[0]) is not Publish or not is_supported:
                commit = take_commit(waiting, self._serial, is_supported)
            elif (routed := self._router.take_commit(waiting, self._serial, now)) is not None:
                commit = routed
            else:
                break
            if commit.drafts:
                self._serial += len(commit.drafts)
                if is_supported and now >= self._inline_from and commit.is_small:
                    commit.go_inline()
                else:
                    commit.go_by_nodes(self._requests.session, now + self._wall_offset)
            in_flight.append(commit)
            self._bytes_in_flight += commit.size

    def _is_worth_gathering(self, now: float) -> bool:
        return (
            len(self._in_flight) >= _COMMITS_BEFORE_GATHERING
            and now - self._last_sent < _GATHERING_SECONDS_MAX
        ) or any(not each.request and not each.is_stored for each in self._in_flight)

    def _passes_gate(self, commit: OutgoingCommit, now: float) -> bool:
        if commit.gate is None:
            if commit.fits_first_version or (feature := feature_needed(commit.calls)) is None:
                return True
            commit.gate = Gate(feature, self._requests, now)
        return commit.gate.is_open()

    def _leave_short_route(self, commit: OutgoingCommit, now: float) -> None:
        """For a commit that was made ready before the client met another, older cluster."""
        if commit.acks_each:
            raise lease_lost()
        if commit.inline:
            commit.go_by_nodes(self._requests.session, now + self._wall_offset)

    def _build(self, commit: OutgoingCommit, request: int, _now: float) -> Commit:
        head = request, self._requests.session, commit.sequence, self._in_flight[0].sequence
        needs, settlements = self._predecessor(commit), commit.settlements
        if commit.inline:
            inline = _routed(commit.inline, commit.routings) if commit.routings else commit.inline
            return InlineCommit(*head, needs, (), settlements, None, commit.round, inline)
        if commit.acks_each:
            return AckEach(*head, needs, (), settlements)
        entries = tuple([each.entry for each in commit.batches if each.entry is not None])
        if commit.routings:
            entries = _routed(entries, commit.routings)
        return Commit(*head, needs, entries, settlements, commit.calls[0].command)

    def _send(self, commit: OutgoingCommit, now: float) -> None:
        is_repeat = bool(commit.sequence)
        if not is_repeat:
            self._last_sequence = commit.sequence = self._last_sequence + 1
        commit.round, self._last_sent = self._round, now
        commit.request = self._requests.ask(
            partial(self._build, commit), partial(self._on_reply, commit), now
        )
        if is_repeat:
            # The master could not decide the later commits before this one, so resend them too.
            for later in self._in_flight:
                if later.request and later.sequence > commit.sequence:
                    self._requests.repeat(later.request, now)

    def _predecessor(self, commit: OutgoingCommit) -> int:
        """The sequence of the chain's previous write, if that is not yet known to be done."""
        chain, sequence = commit.calls[0].chain, 0
        if chain is not None:
            for other in self._in_flight:
                if other is commit:
                    break
                if other.calls[0].chain is chain:
                    sequence = other.sequence
        return sequence

    def _on_reply(self, commit: OutgoingCommit, reply: Reply, now: float) -> None:
        if isinstance(reply, StoreAgain) and commit.inline:
            self._on_inline_refused(commit, now)
        elif isinstance(reply, StoreAgain):
            self._requests.done(commit.request)
            commit.request = 0
            self._reservations.reset()
            for outgoing in commit.batches:
                self._storing.forget(outgoing)
        elif isinstance(reply, Decided):
            outcome = reply.outcome
            if not outcome.error:
                self._remove(commit)
                for call, result in zip(commit.calls, commit.results(outcome), strict=True):
                    if result is None and commit.acks_each:
                        call.fail(self._outbox, lease_lost())
                    else:
                        call.succeed(self._outbox, result)
            # A chain fails from its front, so that its first error tells which prefix committed.
            elif not self._predecessor(commit):
                commit.sequence = 0  # It was decided, and so leaves no gap.
                self._fail(commit, error_from_code(outcome.error, outcome.text))
        elif isinstance(reply, RouteAgain):
            self._router.on_stale(commit, now)

    def _route_again(self, now: float) -> None:
        """A commit keeps its sequence and its place. Whichever copy is up to date is decided."""
        for commit in self._in_flight:
            if self._router.route(commit, now) and commit.request:
                self._requests.repeat(commit.request, now)

    def _on_inline_refused(self, refused: OutgoingCommit, now: float) -> None:
        """The master has logged that neither it nor the later ones of its round will succeed."""
        self._round = max(self._round, refused.round + 1)
        self._inline_from = now + _NO_INLINE_SECONDS
        for commit in self._in_flight:
            is_void = commit.sequence >= refused.sequence and commit.round <= refused.round
            if commit.inline and (is_void or not commit.request):
                self._requests.done(commit.request)
                commit.request = 0
                commit.go_by_nodes(self._requests.session, now + self._wall_offset)

    def _why_late(self, commit: OutgoingCommit, now: float) -> BlizzardError:
        if commit.request:
            return OutcomeUnknown(
                f"the master did not confirm the write within {self._timeout:g} s; "
                "it happened once or not at all"
            )
        if not self._requests.session or self._requests.is_silent(now):
            return self._requests.unreachable(self._timeout)
        if commit.gate is not None and not self._requests.supports(commit.gate.feature):
            return commit.gate.feature.unavailable()
        for outgoing in commit.batches:
            if outgoing.entry is None:
                obstacle = self._reservations.obstacle(outgoing.batch.queue)
                if obstacle is not None:
                    return obstacle
                if outgoing.attempts:
                    return NotEnoughNodes(
                        f"no set of nodes stored the messages within {self._timeout:g} s; "
                        "see `blizzard status`"
                    )
        return self._requests.unreachable(self._timeout)

    def _why_never_begun(self, shortage: NotEnoughNodes | None, now: float) -> BlizzardError:
        if not self._requests.session or self._requests.is_silent(now):
            return self._requests.unreachable(self._timeout)
        return shortage or Unreachable(
            f"the writes before this one took all of its {self._timeout:g} s"
        )

    def _fail(self, commit: OutgoingCommit, error: BlizzardError) -> None:
        """Also fails the later writes of its chain, which could otherwise commit without it."""
        chain, doomed = commit.calls[0].chain, [commit]
        if chain is not None:
            doomed = [
                other
                for other in list(self._in_flight)[self._in_flight.index(commit) :]
                if other.calls[0].chain is chain
            ]
        for each in doomed:
            self._give_up(each)
            for call in each.calls:
                self._fail_call(call, type(error)(*error.args))

    def _fail_call(self, call: Write, error: BlizzardError) -> None:
        if call.chain is not None:
            call.chain.error = error
        call.fail(self._outbox, error)

    def _give_up(self, commit: OutgoingCommit) -> None:
        self._remove(commit)
        if commit.sequence:
            self._skipped.append(commit.sequence)

    def _remove(self, commit: OutgoingCommit) -> None:
        self._in_flight.remove(commit)
        self._bytes_in_flight -= commit.size
        self._requests.done(commit.request)
        for outgoing in commit.batches:
            self._storing.forget(outgoing)


def _routed(parts: tuple[Part, ...], routings: list[Routing | None]) -> tuple[Part, ...]:
    return tuple(replace(part, routing=each) for part, each in zip(parts, routings, strict=True))

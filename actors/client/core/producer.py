"""A client's writes: stored side by side, and committed strictly in the order they were made."""

from collections import deque

from blizzard.actors.client.core.batching import OutgoingCommit, take_commit
from blizzard.actors.client.core.calls import Write
from blizzard.actors.client.core.requests import Requests
from blizzard.actors.client.core.reservations import Reservations
from blizzard.actors.client.core.storing import Storing
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire import limits
from blizzard.wire.errors import (
    BlizzardError,
    NotDone,
    NotEnoughNodes,
    OutcomeUnknown,
    error_from_code,
)
from blizzard.wire.messages import Commit, Decided, Reply, StoreAgain

_BYTES_IN_FLIGHT_MAX = 8 * limits.MIB
_COMMITS_IN_FLIGHT_MAX = limits.COMMITS_IN_FLIGHT_MAX // 2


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
        self._bytes_in_flight = self._serial = self._last_sequence = 0

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._in_flight)

    def add(self, call: Write) -> None:
        self._waiting.append(call)

    def advance(self, now: float) -> None:
        if not self.busy or not self._requests.has_session(now):
            return
        self._launch(now)
        in_order = not self._requests.is_silent(now)
        for commit in [commit for commit in self._in_flight if not commit.request]:
            try:
                chain = commit.calls[0].chain
                if chain is not None and chain.error is not None:
                    # A later write may have met the refusal first, and the caller needs its cause.
                    if isinstance(chain.error, NotDone):
                        raise chain.error
                    raise NotDone("the write before this one failed")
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

    def on_tick(self, now: float) -> None:
        in_flight, count = self._in_flight, len(self._in_flight)
        while in_flight and now >= in_flight[0].calls[-1].deadline:
            self._fail(in_flight[0], self._why_late(in_flight[0], now))
        if 0 < len(in_flight) < count and in_flight[0].request:
            # The master is waiting for the commits just given up. A resend tells it the new floor.
            self._requests.repeat(in_flight[0].request, now)
        while self._waiting and now >= self._waiting[0].deadline:
            error: BlizzardError = self._requests.unreachable(self._timeout)
            if self._requests.session and not self._requests.is_silent(now):
                error = NotDone(f"the writes before this one took all of its {self._timeout:g} s")
            self._fail_call(self._waiting.popleft(), error)

    def on_session_lost(self) -> None:
        """A commit is never sent again under a new session, where it could happen twice."""
        while (sent := next((each for each in self._in_flight if each.request), None)) is not None:
            self._fail(sent, OutcomeUnknown("the master forgot this client before it answered"))
        for commit in self._in_flight:
            commit.sequence = 0
            for outgoing in commit.batches:
                self._storing.forget(outgoing)
        self._last_sequence = 0

    def fail_all(self, error: NotDone) -> None:
        while self._in_flight:
            commit = self._in_flight[0]
            unknown = OutcomeUnknown(f"the write was sent but never confirmed: {error}")
            self._fail(commit, unknown if commit.request else error)
        while self._waiting:
            self._fail_call(self._waiting.popleft(), type(error)(*error.args))

    def _launch(self, now: float) -> None:
        waiting = self._waiting
        # While a store is under way, small calls gather and share the next one.
        gathering = any(not each.request and not each.is_stored for each in self._in_flight)
        while (
            waiting
            and len(self._in_flight) < _COMMITS_IN_FLIGHT_MAX
            and self._bytes_in_flight < _BYTES_IN_FLIGHT_MAX
            and not (gathering and _could_grow(waiting))
        ):
            wall = now + self._wall_offset
            commit = take_commit(waiting, self._requests.session, self._serial, wall)
            self._serial += len(commit.batches)
            self._in_flight.append(commit)
            self._bytes_in_flight += commit.size

    def _send(self, commit: OutgoingCommit, now: float) -> None:
        is_repeat = bool(commit.sequence)
        if not is_repeat:
            self._last_sequence = commit.sequence = self._last_sequence + 1
        call = commit.calls[0]
        entries = tuple(outgoing.entry for outgoing in commit.batches if outgoing.entry is not None)

        def build(request: int, _now: float) -> Commit:
            head = request, self._requests.session, commit.sequence, self._in_flight[0].sequence
            return Commit(*head, self._predecessor(commit), entries, call.settlements, call.command)

        commit.request = self._requests.ask(
            build, lambda reply, now: self._on_reply(commit, reply), now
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

    def _on_reply(self, commit: OutgoingCommit, reply: Reply) -> None:
        if isinstance(reply, StoreAgain):
            self._requests.done(commit.request)
            commit.request = 0
            self._reservations.reset()
            for outgoing in commit.batches:
                self._storing.forget(outgoing)
        elif isinstance(reply, Decided):
            outcome = reply.outcome
            if not outcome.error:
                self._remove(commit)
                for call, ids in zip(commit.calls, commit.results(outcome.ids), strict=True):
                    call.succeed(self._outbox, ids if call.command is None else outcome.answer)
            # A chain fails from its front, so that its first error tells which prefix committed.
            elif not self._predecessor(commit):
                self._fail(commit, error_from_code(outcome.error, outcome.text))

    def _why_late(self, commit: OutgoingCommit, now: float) -> BlizzardError:
        if commit.request:
            return OutcomeUnknown(
                f"the master did not confirm the write within {self._timeout:g} s; "
                "it happened once or not at all"
            )
        if not self._requests.session or self._requests.is_silent(now):
            return self._requests.unreachable(self._timeout)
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
            self._remove(each)
            for call in each.calls:
                self._fail_call(call, type(error)(*error.args))

    def _fail_call(self, call: Write, error: BlizzardError) -> None:
        if call.chain is not None:
            call.chain.error = error
        call.fail(self._outbox, error)

    def _remove(self, commit: OutgoingCommit) -> None:
        self._in_flight.remove(commit)
        self._bytes_in_flight -= commit.size
        self._requests.done(commit.request)
        for outgoing in commit.batches:
            self._storing.forget(outgoing)


def _could_grow(waiting: deque[Write]) -> bool:
    """Whether the first waiting call is an enqueue whose batch is still far from full."""
    first = waiting[0]
    if len(first.drafts) != 1 or first.settlements:
        return False
    if first.chain is not None:
        return len(waiting) == 1 and first.drafts[0].size < limits.BATCH_BYTES_TARGET // 8
    return first.drafts[0].size * len(waiting) < limits.BATCH_BYTES_TARGET // 4

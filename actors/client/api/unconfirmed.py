"""The acks of a `consume(confirm=False)`, which no program waits for."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from blizzard.actors.client.bridge.connection import Connection, logger
from blizzard.actors.client.core.calls import Call, Draft, Write, write_for
from blizzard.wire.errors import LeaseLost, NotDone
from blizzard.wire.values import Settlement, Verdict

# How many calls may be unanswered before the loop takes more messages.
_CALLS_UNDER_WAY_MAX = 16


class UnconfirmedAcks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._calls: deque[Call] = deque()

    def add(self, lease: int, position: int, then: tuple[Draft, ...]) -> None:
        if then or not self._connection.ack_later(lease, position):
            self.submit(Settlement(lease, position, 1), then)

    def submit(self, ack: Settlement, drafts: tuple[Draft, ...]) -> None:
        """As a call of its own."""
        call = self._connection.submit(write_for(drafts, (ack,)))
        call.add_done_callback(partial(self._on_ended, ack.lease, ack.position))
        self._calls.append(call)
        self._connection.attend_soon()

    def to_wait_for(self, all_of_them: bool) -> Iterator[Call]:
        """Submits the acks so far, and yields the calls that the loop must wait for, in turn."""
        calls = self._calls
        if (latest := self._connection.flush_acks()) is not None and latest not in calls:
            calls.append(latest)
        while calls and (all_of_them or len(calls) > _CALLS_UNDER_WAY_MAX or calls[0].done()):
            if not (call := calls.popleft()).done():
                self._connection.attend_soon()
                yield call

    def _on_ended(self, lease: int, position: int, call: Call) -> None:
        if (error := call.exception()) is not None:
            logger.warning("an ack failed, and its message may be delivered again: %s", error)
            if not isinstance(error, LeaseLost):
                # Or the message would stay held for as long as this client lives.
                back = Settlement(lease, position, 1, Verdict.NACK, text=str(error)[:200])
                with suppress(NotDone):
                    nack = self._connection.submit(Write(settlements=(back,)), at_once=True)
                    self._connection.insist(nack)

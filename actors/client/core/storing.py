"""Getting one batch synced on its nodes, trying other nodes when some fail."""

from dataclasses import dataclass

from blizzard.actors.client.core.reservations import Reservations, Ticket
from blizzard.actors.client.core.suspects import Suspects
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire.batch import Batch, encode_batch
from blizzard.wire.errors import NotAllowed
from blizzard.wire.limits import MIB
from blizzard.wire.messages import Denied, Store, Stored
from blizzard.wire.values import Entry

# Longer than a node waits before it names a silent follower, so the right node gets the blame.
_TIMEOUT_SECONDS = 1.0
_TIMEOUT_SECONDS_MAX = 8.0
_SLOWEST_BYTES_A_SECOND = 10 * MIB
_RETRY_SECONDS = 0.05
# A denial is not final at once, since one node may merely have an old list of keys.
_DENIALS_MAX = 3


@dataclass(slots=True, eq=False)
class OutgoingBatch:
    """A batch on its way. `entry` is set once some attempt has stored it."""

    batch: Batch
    payload: int
    size: int = 0
    """The encoded size, once an attempt has been made. `payload` is only bodies and headers."""
    entry: Entry | None = None
    current: "_Attempt | None" = None
    attempts: int = 0
    not_before: float = float("-inf")
    denials: tuple[str, ...] = ()


@dataclass(slots=True)
class _Attempt:
    outgoing: OutgoingBatch
    ticket: Ticket
    size: int
    sent: float


class Storing:
    def __init__(self, reservations: Reservations, suspects: Suspects, outbox: Outbox) -> None:
        self._reservations = reservations
        self._suspects = suspects
        self._outbox = outbox
        # An attempt that was given up stays here: on a slow cluster it may still finish first.
        self._attempts: dict[int, _Attempt] = {}

    def advance(self, outgoing: OutgoingBatch, now: float) -> None:
        """Start an attempt to store the batch, if one is due. Raises the master's final refusal."""
        if outgoing.entry is not None or outgoing.current is not None or now < outgoing.not_before:
            return
        if len(outgoing.denials) >= _DENIALS_MAX:
            raise NotAllowed(outgoing.denials[-1])
        ticket = self._reservations.take(
            outgoing.batch.queue, outgoing.size or outgoing.payload, now
        )
        if ticket is not None:
            block = encode_batch(ticket.batch, outgoing.batch)
            outgoing.current = self._attempts[ticket.batch] = _Attempt(
                outgoing, ticket, len(block), now
            )
            outgoing.attempts, outgoing.size = outgoing.attempts + 1, len(block)
            store = Store(ticket.batch, ticket.nodes, ticket.stamp, ticket.voucher)
            self._outbox.send(ticket.address, store, block)

    def forget(self, outgoing: OutgoingBatch) -> None:
        """Give up the batch's ids: no further commit will name what was stored under them."""
        if outgoing.entry is not None:
            self._reservations.in_use.discard(outgoing.entry.batch)
        else:
            self._drop_attempts(outgoing)
        outgoing.entry = outgoing.current = None

    def on_stored(self, stored: Stored, now: float) -> None:
        attempt = self._attempts.get(stored.batch)
        if attempt is None:
            return
        outgoing, batch = attempt.outgoing, attempt.outgoing.batch
        if not stored.failed:
            del self._attempts[stored.batch]
            if outgoing.attempts > 1:
                self._drop_attempts(outgoing)
            count, nodes = len(batch.bodies), attempt.ticket.nodes
            outgoing.entry = Entry(
                batch.queue,
                stored.batch,
                count,
                attempt.size,
                nodes,
                outgoing.payload,
                batch.traits(),
            )
            outgoing.current = None
        elif outgoing.current is attempt:
            self._give_up(attempt, stored.failed, now)

    def on_denied(self, address: str, denied: Denied, now: float) -> None:
        for batch, attempt in self._attempts.items():
            is_meant = attempt.ticket.address == address and denied.batch in (0, batch)
            if is_meant and attempt.outgoing.current is attempt:
                attempt.outgoing.denials += (denied.text,)
                self._give_up(attempt, attempt.ticket.nodes[:1], now)

    def on_tick(self, now: float) -> None:
        for attempt in self._attempts.values():
            if attempt.outgoing.current is attempt:
                timeout = min(_TIMEOUT_SECONDS * attempt.outgoing.attempts, _TIMEOUT_SECONDS_MAX)
                timeout += attempt.size / _SLOWEST_BYTES_A_SECOND
                if self._suspects.is_overdue(attempt.ticket.address, attempt.sent, timeout, now):
                    self._give_up(attempt, attempt.ticket.nodes[:1], now)

    def _give_up(self, attempt: _Attempt, culprits: tuple[str, ...], now: float) -> None:
        self._suspects.accuse(culprits, now)
        self._reservations.distrust()
        outgoing = attempt.outgoing
        outgoing.current, outgoing.not_before = None, now + _RETRY_SECONDS * (outgoing.attempts - 1)

    def _drop_attempts(self, outgoing: OutgoingBatch) -> None:
        for batch in [batch for batch, each in self._attempts.items() if each.outgoing is outgoing]:
            del self._attempts[batch]
            self._reservations.in_use.discard(batch)

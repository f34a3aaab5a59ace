"""A history indexed by message, and what it proves about each lease."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from blizzard.wire.batch import Options
from blizzard.wire.values import Verdict
from tests.history.calls import NEVER, History, Order, Outcome, Receipt, Sent, Take, Write

# The master counts whole milliseconds.
ROUNDING_SECONDS = 0.002
WITHDRAWN = ("expired", "cancelled")
_NO_OPTIONS = Options()


class Violation(NamedTuple):
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


@dataclass(eq=False)
class Hold:
    """A delivery, with every attempt to settle or extend it that was not refused."""

    take: Take
    receipt: Receipt
    settlements: list[tuple[Write, Verdict]] = field(default_factory=list)
    extensions: list[Write] = field(default_factory=list)


def name(message: Sent) -> str:
    return f"{message.body[:24]!r} of {message.queue}"


class Facts:
    def __init__(self, history: History) -> None:
        self.history = history
        self.origins = {message: write for write in history.writes for message in write.messages}
        self.holds: dict[Sent, list[Hold]] = {}
        self.hold_of: dict[Receipt, Hold] = {}
        self.ids: dict[Sent, str] = {}
        for take in history.takes:
            for receipt in take.receipts:
                hold = self.hold_of[receipt] = Hold(take, receipt)
                self.holds.setdefault(receipt.message, []).append(hold)
                self.ids[receipt.message] = receipt.id
        for write in history.writes:
            self.ids.update(zip(write.messages, write.ids, strict=False))
            if write.outcome is not Outcome.NOT_DONE:
                for receipt, verdict in write.settlements:
                    if verdict is Verdict.EXTEND:
                        self.hold_of[receipt].extensions.append(write)
                    else:
                        self.hold_of[receipt].settlements.append((write, verdict))
        self.last_states = {each.id: each.state for each in history.sightings if each.is_last}
        self.effective = self._effective_writes()
        self._orders: dict[str, list[Order]] = defaultdict(list)
        for order in history.orders:
            for id in order.ids:
                self._orders[id].append(order)

    def options(self, message: Sent) -> Options:
        origin = self.origins.get(message)
        return _NO_OPTIONS if origin is None else origin.options.get(message, _NO_OPTIONS)

    def position(self, message: Sent) -> int | None:
        """Where it was first committed, if it was ever delivered from there."""
        receipts = (hold.receipt for hold in self.holds.get(message, ()))
        return next((each.position for each in receipts if not each.moved), None)

    def acks(self, message: Sent) -> list[Write]:
        return [
            write
            for hold in self.holds.get(message, ())
            for write, verdict in hold.settlements
            if verdict is Verdict.ACK
        ]

    def orders(self, kind: str, id: str) -> list[Order]:
        """Those that did, or may have, applied to the message."""
        return [order for order in self._orders.get(id, ()) if order.kind == kind]

    def was_withdrawn(self, message: Sent) -> bool:
        return self.last_states.get(self.ids.get(message, "")) in WITHDRAWN

    def may_never_come(self, message: Sent) -> bool:
        """Other rules ask whether a withdrawal had a cause, and whether a repeat had a first."""
        options = self.options(message)
        may_expire_untracked = bool(options.ttl) and message not in self.ids
        return self.was_withdrawn(message) or bool(options.dedup_id) or may_expire_untracked

    def is_clock_steady(self, until: float) -> bool:
        return until < self.history.clock_steady_until

    def valid_until(self, hold: Hold) -> float:
        """The lease was certainly valid from the end of its take until then."""
        first_settled = min((write.start for write, _ in hold.settlements), default=NEVER)
        if hold.take.start >= self.history.calm_from:
            return first_settled
        writes = [*(write for write, _ in hold.settlements), *hold.extensions]
        proven = max((write.start for write in writes if write in self.effective), default=-NEVER)
        if not hold.take.term:
            return proven
        revoked = (order.start for order in self.orders("revoke", hold.receipt.id))
        limits = (first_settled, self.history.clock_steady_until, *revoked)
        return max(proven, min(_earliest_deadline(hold), *limits))

    def _effective_writes(self) -> set[Write]:
        """Those confirmed, and those of unknown outcome that left a trace."""
        effective = {
            write
            for write in self.history.writes
            if write.outcome is Outcome.DONE or any(sent in self.holds for sent in write.messages)
        }
        for message in self.holds:
            # The queues ended empty, so some ack took the message away.
            if len(acks := self.acks(message)) == 1 and not self.was_withdrawn(message):
                effective.add(acks[0])
        return effective


def _earliest_deadline(hold: Hold) -> float:
    deadline = hold.take.start + hold.take.term
    for write in hold.extensions:
        asked = write.start + (write.seconds or 0)
        deadline = asked if write.outcome is Outcome.DONE else min(deadline, asked)
    return deadline - ROUNDING_SECONDS

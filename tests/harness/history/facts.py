"""A history indexed by message, and what it proves about each lease."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from blizzard.wire.batch import Options
from blizzard.wire.ids import message_id
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.values import Verdict
from tests.harness.history.calls import (
    NEVER,
    History,
    Order,
    Outcome,
    Receipt,
    Sent,
    Sighting,
    Take,
    Write,
)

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
        self._orders: dict[str, list[Order]] = defaultdict(list)
        self.orders_of_kind: dict[str, list[Order]] = defaultdict(list)
        """Leaves out those that were refused."""
        for order in history.orders:
            if order.outcome is not Outcome.NOT_DONE:
                self.orders_of_kind[order.kind].append(order)
            for id in order.ids:
                self._orders[id].append(order)
        retentions = (each.retention for each in history.settings.values() if each.retention)
        self.shortest_retention = min(retentions, default=NEVER)
        self.has_ranks = any(self.lane(message) != (0, "") for message in self.origins)
        self.last_positions = {
            take: {self.lane(each.message): each.position for each in take.receipts}
            for take in history.takes
        }
        """For each priority and tenant in a take."""
        self.replayed_into = {
            queue
            for topic in history.topics.values()
            for each in topic.subscriptions
            if each.since is not None
            for queue in (each.queue, each.fallback)
        }
        self.effective = self._effective_writes()

    def options(self, message: Sent) -> Options:
        origin = self.origins.get(message)
        return _NO_OPTIONS if origin is None else origin.options.get(message, _NO_OPTIONS)

    def inputs(self, message: Sent) -> list[str]:
        return [message_id(*each) for each in self.options(message).after]

    @cached_property
    def namesakes(self) -> dict[tuple[str, str], list[Sent]]:
        """By queue and dedup id."""
        groups = defaultdict(list)
        for write in self.history.writes:
            for message, options in write.options.items():
                if options.dedup_id and write.outcome is not Outcome.NOT_DONE:
                    groups[message.queue, options.dedup_id].append(message)
        return groups

    @cached_property
    def senders(self) -> dict[str, list[Sent]]:
        """An id may stand for any of the messages that share its dedup id."""
        senders: dict[str, list[Sent]] = defaultdict(list)
        for message, id in self.ids.items():
            dedup_id = self.options(message).dedup_id
            senders[id] += self.namesakes.get((message.queue, dedup_id), [message])
        return senders

    def holds_of(self, id: str) -> list[Hold]:
        messages = dict.fromkeys(self.senders[id])
        return [hold for message in messages for hold in self.holds.get(message, ())]

    def acks_of(self, id: str) -> list[tuple[Write, Receipt]]:
        return [
            (write, hold.receipt)
            for hold in self.holds_of(id)
            for write, verdict in hold.settlements
            if verdict is Verdict.ACK
        ]

    def is_letter(self, receipt: Receipt) -> bool | None:
        """Whether it is dead. None if it may have come to an ordinary queue by either way."""
        if receipt.queue.endswith(DEAD_SUFFIX):
            return True
        is_home = receipt.queue == receipt.message.queue and not self.orders_of_kind["move"]
        return None if receipt.moved and not is_home else False

    def may_have_failed(self, id: str) -> bool:
        """Unless it was acknowledged in its first place."""
        return not any(ack in self.effective and not of.moved for ack, of in self.acks_of(id))

    def ended_by(self, id: str) -> float:
        """By then a client had been told that it was acknowledged, cancelled or expired."""
        calls = *(ack for ack, _ in self.acks_of(id)), *self.orders("cancel", id), *self.purges(id)
        told = (each.end for each in calls if each.outcome is Outcome.DONE)
        seen = (each.end for each in self.sightings[id] if each.state in ("done", *WITHDRAWN))
        return min((*told, *seen), default=NEVER)

    @cached_property
    def sightings(self) -> dict[str, list[Sighting]]:
        by_id = defaultdict(list)
        for each in self.history.sightings:
            by_id[each.id].append(each)
        return by_id

    def may_be_sent_back(self, id: str, until: float) -> bool:
        """Whether a redrive or a move may have taken it anywhere by then."""
        redrives = self.orders_of_kind["redrive"]
        own = (each for each in redrives if each.outcome is Outcome.UNKNOWN or id in each.ids)
        return any(each.start < until for each in (*own, *self.orders_of_kind["move"]))

    def lane(self, message: Sent) -> tuple[int, str]:
        options = self.options(message)
        return options.priority, options.tenant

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
        state = self.last_states.get(self.ids.get(message, ""))
        return state in WITHDRAWN or (state is None and self.deleted_from(message.queue) < NEVER)

    def purges(self, id: str) -> list[Order]:
        purges = self.orders_of_kind["purge"]
        return [each for each in purges if each.outcome is Outcome.UNKNOWN or id in each.ids]

    def deleted_from(self, queue: str) -> float:
        """The earliest time at which the queue may have been deleted."""
        queue, deletes = queue.removesuffix(DEAD_SUFFIX), self.orders_of_kind["delete"]
        return min((each.start for each in deletes if each.queue == queue), default=NEVER)

    def may_vanish(self, message: Sent) -> bool:
        """Whether something could withdraw it though nobody knew its id."""
        is_mortal = self.options(message).ttl or self.shortest_retention < NEVER
        return bool(is_mortal or self.orders_of_kind["purge"])

    def may_never_come(self, message: Sent) -> bool:
        """Other rules ask whether a withdrawal had a cause, and whether a repeat had a first."""
        may_go_untracked = message not in self.ids and self.may_vanish(message)
        may_be_repeat = bool(self.options(message).dedup_id)
        return self.was_withdrawn(message) or may_be_repeat or may_go_untracked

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
        limits = first_settled, self.history.clock_steady_until, self._safe_until(hold.receipt)
        return max(proven, min(_earliest_deadline(hold), *limits))

    def _safe_until(self, receipt: Receipt) -> float:
        """Until then nothing can have taken the message from its holder."""
        origin = self.origins.get(receipt.message)
        outlived = (origin.start if origin else NEVER) + self.shortest_retention - ROUNDING_SECONDS
        orders = *self.orders("revoke", receipt.id), *self.purges(receipt.id)
        return min(outlived, self.deleted_from(receipt.queue), *(each.start for each in orders))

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

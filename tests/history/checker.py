"""Holds a history to the promises: kept, ordered, one holder, and no duplicates from retries."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from blizzard.wire.values import Verdict
from tests.history.calls import NEVER, History, Outcome, Receipt, Sent, Take, Write


class Violation(NamedTuple):
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


@dataclass(eq=False)
class _Hold:
    """A delivery, with every attempt to settle it that was not refused."""

    take: Take
    receipt: Receipt
    settlements: list[tuple[Write, Verdict]] = field(default_factory=list)


class _Facts:
    """A history, indexed by message."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.origins = {message: write for write in history.writes for message in write.messages}
        self.holds: dict[Sent, list[_Hold]] = {}
        self.hold_of: dict[Receipt, _Hold] = {}
        for take in history.takes:
            for receipt in take.receipts:
                hold = self.hold_of[receipt] = _Hold(take, receipt)
                self.holds.setdefault(receipt.message, []).append(hold)
        for write in history.writes:
            if write.outcome is not Outcome.NOT_DONE:
                for receipt, verdict in write.settlements:
                    self.hold_of[receipt].settlements.append((write, verdict))
        self.effective = self._effective_writes()

    def position(self, message: Sent) -> int:
        return self.holds[message][0].receipt.position

    def acks(self, message: Sent) -> list[Write]:
        return [
            write
            for hold in self.holds[message]
            for write, verdict in hold.settlements
            if verdict is Verdict.ACK
        ]

    def _effective_writes(self) -> set[Write]:
        """Those confirmed, and those of unknown outcome that left a trace."""
        effective = {
            write
            for write in self.history.writes
            if write.outcome is Outcome.DONE or any(sent in self.holds for sent in write.messages)
        }
        for message in self.holds:
            # The queues ended empty, so some ack took the message away.
            if len(acks := self.acks(message)) == 1:
                effective.add(acks[0])
        return effective


def check(history: History) -> list[Violation]:
    facts = _Facts(history)
    rules = (_kept, _not_invented, _single, _in_call_order, _in_place, _oldest_first, _one_holder)
    return [violation for rule in rules for violation in rule(facts)]


def _name(message: Sent) -> str:
    return f"{message.body[:24]!r} of {message.queue}"


def _kept(facts: _Facts) -> Iterator[Violation]:
    for write in facts.history.writes:
        if write not in facts.effective:
            continue
        for message in write.messages:
            if message not in facts.holds:
                yield Violation("lost", f"{write} took effect but {_name(message)} never came")
        before = write.follows
        if before is not None and before.messages and before not in facts.effective:
            yield Violation("gap", f"{write} took effect though {before}, which it needs, did not")
    for message in facts.holds:
        if not facts.acks(message):
            yield Violation("lost", f"{_name(message)} is gone but was never acknowledged")


def _not_invented(facts: _Facts) -> Iterator[Violation]:
    for message in facts.holds:
        origin = facts.origins.get(message)
        if origin is None:
            yield Violation("invented", f"{_name(message)} was delivered but never sent")
        elif origin.outcome is Outcome.NOT_DONE:
            yield Violation("invented", f"{_name(message)} was delivered despite {origin}")


def _single(facts: _Facts) -> Iterator[Violation]:
    """Messages and ids pair off."""
    pairs = [(receipt.message, receipt.id) for receipt in facts.hold_of]
    for write in facts.history.writes:
        if write.outcome is Outcome.DONE and len(write.ids) != len(write.messages):
            yield Violation("wrong id", f"{write} sent {len(write.messages)} and got {write.ids}")
        pairs += zip(write.messages, write.ids, strict=False)
    ids: dict[Sent, str] = {}
    owners: dict[str, Sent] = {}
    for message, id in dict.fromkeys(pairs):
        if ids.setdefault(message, id) != id:
            yield Violation("duplicate", f"{_name(message)} is both {ids[message]} and {id}")
        if owners.setdefault(id, message) != message:
            yield Violation("wrong id", f"{id} is both {_name(owners[id])} and {_name(message)}")


def _in_call_order(facts: _Facts) -> Iterator[Violation]:
    """A queue's order agrees with each client's order of calls, and with real time."""
    latest: dict[tuple[str, str], Sent] = {}
    queues: dict[str, list[Sent]] = defaultdict(list)
    for message, write in facts.origins.items():
        if message in facts.holds:
            queues[message.queue].append(message)
            previous = latest.get((write.client, message.queue))
            if previous is not None and facts.position(previous) >= facts.position(message):
                yield Violation("reordered", f"{_name(message)} overtook {_name(previous)}")
            latest[write.client, message.queue] = message
    for messages in queues.values():
        youngest = facts.origins[min(messages, key=facts.position)]
        for message in sorted(messages, key=facts.position):
            write = facts.origins[message]
            if write.outcome is Outcome.DONE and write.end < youngest.start:
                yield Violation("reordered", f"{youngest} overtook {write}, which had returned")
            if write.start > youngest.start:
                youngest = write


def _in_place(facts: _Facts) -> Iterator[Violation]:
    """A message has one place, which it keeps, and a take lists its messages by place."""
    occupants: dict[tuple[str, int], Sent] = {}
    for message, holds in facts.holds.items():
        places = sorted({hold.receipt.position for hold in holds})
        if len(places) > 1:
            yield Violation("duplicate", f"{_name(message)} was delivered from places {places}")
        other = occupants.setdefault((message.queue, places[0]), message)
        if other != message:
            yield Violation("reordered", f"{_name(message)} has the place of {_name(other)}")
    for take in facts.history.takes:
        if any(first.position >= second.position for first, second in pairwise(take.receipts)):
            yield Violation("reordered", f"{take} is not in queue order")


def _oldest_first(facts: _Facts) -> Iterator[Violation]:
    """In the calm, no take passes over a message that was certainly waiting."""
    calm_from = facts.history.calm_from
    takes: dict[str, list[Take]] = defaultdict(list)
    for take in sorted(facts.history.takes, key=lambda take: take.end):
        if take.receipts and take.start >= calm_from:
            takes[take.receipts[-1].message.queue].append(take)
    for message, origin in facts.origins.items():
        if message not in facts.holds:
            continue
        candidates, position = takes[message.queue], facts.position(message)
        for since, until in _waits(facts.holds[message], calm_from):
            first = bisect_left(candidates, max(since, origin.start), key=lambda take: take.end)
            last = bisect_left(candidates, until, key=lambda take: take.end)
            for take in candidates[first:last]:
                if take.start >= since and take.receipts[-1].position > position:
                    yield Violation("reordered", f"{take} passed over {_name(message)}")


def _waits(holds: list[_Hold], calm_from: float) -> Iterator[tuple[float, float]]:
    """Periods in which a message, once committed, was ready: each ends as its next take starts."""
    calm = sorted((hold for hold in holds if hold.take.start >= calm_from), key=_returned_at)
    since = calm_from
    for number, hold in enumerate(calm):
        if since < NEVER:
            yield since, min(later.take.start for later in calm[number:])
        # A nacked message may be backing off, so only a release is sure to make it ready.
        since = NEVER
        for write, verdict in hold.settlements:
            if verdict is Verdict.RELEASE and write.outcome is Outcome.DONE:
                since = write.end


def _returned_at(hold: _Hold) -> float:
    return hold.take.end


def _one_holder(facts: _Facts) -> Iterator[Violation]:
    for message, holds in facts.holds.items():
        acks = [write for write in facts.acks(message) if write in facts.effective]
        if len(acks) > 1:
            yield Violation("two holders", f"both {acks[0]} and {acks[1]} acked {_name(message)}")
        for hold in holds:
            settled = [pair for pair in hold.settlements if pair[0] in facts.effective]
            if len(settled) > 1:
                yield Violation("two holders", f"{hold.take} settled {_name(message)} twice")
            if any(verdict is Verdict.ACK for _, verdict in settled):
                for other in holds:
                    if other.take.start > hold.take.end:
                        text = f"{other.take} got {_name(message)} despite {settled[0][0]}"
                        yield Violation("returned", text)
            for other in holds:
                if other is not hold and _held_together(facts, hold, other):
                    text = f"{other.take} got {_name(message)} while {hold.take} held it"
                    yield Violation("two holders", text)


def _held_together(facts: _Facts, hold: _Hold, other: _Hold) -> bool:
    """Whether `other` was valid at some moment at which `hold` certainly was."""
    since, until = hold.take.end, _valid_until(facts, hold)
    # The other lease began at some moment of its take, and may have been lost at once.
    granted_within = since < other.take.start and other.take.end < until
    return granted_within or since <= other.take.end < min(until, _valid_until(facts, other))


def _valid_until(facts: _Facts, hold: _Hold) -> float:
    if hold.take.start >= facts.history.calm_from:
        return min((write.start for write, _ in hold.settlements), default=NEVER)
    proofs = (write.start for write, _ in hold.settlements if write in facts.effective)
    return max(proofs, default=-NEVER)

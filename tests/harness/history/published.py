"""What a history shows of each topic's messages, and of the copies that queues gave out."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

from msgspec import structs

from blizzard.wire.ids import parse_message_id
from blizzard.wire.topics import destination_of
from tests.harness.history.calls import NEVER, History, Outcome, Receipt, Sent, Write
from tests.harness.history.facts import Facts


@dataclass(eq=False)
class Published:
    """One message of a topic. Publishes that share a dedup id are all candidates for it."""

    candidates: dict[Sent, Write] = field(default_factory=dict)
    positions: set[int] = field(default_factory=set)
    """In the topic, as publishers and consumers were told. There should be one at most."""
    copies: dict[str, Receipt] = field(default_factory=dict)
    """By the queue that first had it."""
    is_certain: bool = False
    earliest: float = NEVER
    latest: float = NEVER
    """It was committed between these two, if at all."""
    stamp: float | None = None
    """Its time on the master's clock."""

    @property
    def position(self) -> int | None:
        return min(self.positions, default=None)

    @property
    def bodies(self) -> set[bytes]:
        """Those that it may have."""
        delivered = {each.message.body for each in self.copies.values()}
        return delivered or {each.body for each in self.candidates}

    def __str__(self) -> str:
        return (
            f"{min(self.bodies)[:32]!r} at {self.position} of {next(iter(self.candidates)).queue}"
        )


def source_of(receipt: Receipt) -> Sent:
    assert receipt.via is not None
    return Sent(destination_of(receipt.via.topic), receipt.message.body)


def as_enqueues(history: History) -> History:
    """With each publish turned into enqueues of the copies that came, for the rules of queues."""
    if not history.topics:
        return history
    copies: dict[Sent, dict[Sent, str]] = defaultdict(dict)
    for take in history.takes:
        for receipt in take.receipts:
            if receipt.via:
                copies[source_of(receipt)][receipt.message] = receipt.id
    writes: dict[Write, Write] = {}
    for write in history.writes:
        changed = writes[write] = replace(write, follows=writes.get(write.follows), made_as=write)
        if any(sent.queue in history.topics for sent in write.messages):
            _put_copies(changed, history, copies)
    return replace(history, writes=list(writes.values()))


def _put_copies(write: Write, history: History, copies: dict[Sent, dict[Sent, str]]) -> None:
    messages, ids, options = write.messages, write.ids, write.options
    write.messages, write.ids, write.options = [], [], {}
    for index, sent in enumerate(messages):
        if sent.queue in history.topics:
            write.messages += copies[sent]
            write.ids += copies[sent].values() if ids else ()
            if sent in options:
                # A dedup id counts in the topic, not in its queues.
                own = structs.replace(options[sent], dedup_id="")
                write.options |= dict.fromkeys(copies[sent], own)
        else:
            write.messages.append(sent)
            write.ids += ids[index : index + 1]
            write.options |= {sent: options[sent]} if sent in options else {}


def published_to(topic: str, facts: Facts) -> list[Published]:
    """In the topic's order. Those whose position nobody learnt come last."""
    effective = {write.made_as for write in facts.effective}
    for write in reversed(facts.history.writes):
        if write.made_as in effective and write.follows is not None:
            effective.add(write.follows.made_as)
    found: dict[object, Published] = defaultdict(Published)
    by_message: dict[Sent, Published] = {}
    for write in (each.made_as for each in facts.history.writes):
        for index, sent in enumerate(
            write.messages if write.outcome is not Outcome.NOT_DONE else ()
        ):
            if sent.queue == topic:
                dedup_id = sent in write.options and write.options[sent].dedup_id
                each = by_message[sent] = found[dedup_id or sent]
                each.candidates[sent] = write
                each.is_certain |= write in effective
                each.earliest = min(each.earliest, write.start)
                if write.ids:
                    each.positions.add(parse_message_id(write.ids[index])[1])
                    each.latest = min(each.latest, write.end)
    for receipt, hold in facts.hold_of.items():
        if receipt.via and (each := by_message.get(source_of(receipt))):
            each.copies.setdefault(receipt.message.queue, receipt)
            each.positions.add(receipt.via.position)
            each.latest, each.stamp = min(each.latest, hold.take.end), receipt.via.time
    placed = sorted((each for each in found.values() if each.positions), key=lambda of: of.position)
    for before, each in pairwise(placed):
        each.earliest = max(each.earliest, before.earliest)
    for after, each in pairwise(reversed(placed)):
        each.latest = min(each.latest, after.latest)
    return placed + [each for each in found.values() if not each.positions]

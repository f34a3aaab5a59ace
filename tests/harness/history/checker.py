"""Holds a history to the promises: kept, ordered, one holder, and no duplicates from retries."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from blizzard.wire.values import Verdict
from tests.harness.history import browsing, features, queues, ranking, results, topics
from tests.harness.history.calls import NEVER, History, Outcome, Sent, Take
from tests.harness.history.facts import Facts, Hold, Violation, name
from tests.harness.history.published import as_enqueues

__all__ = ["Violation", "check"]


def check(history: History) -> list[Violation]:
    facts = Facts(as_enqueues(history))
    rules = (_kept, _not_invented, _single, _in_call_order, _in_place, _oldest_first, _one_holder)
    rules += (*features.RULES, *queues.RULES, *ranking.RULES, *topics.RULES)
    rules += (*results.RULES, *browsing.RULES)
    return [each for rule in rules for each in rule(facts)]


def _kept(facts: Facts) -> Iterator[Violation]:
    for write in facts.history.writes:
        if write not in facts.effective:
            continue
        for message in write.messages:
            if message not in facts.holds and not facts.may_never_come(message):
                yield Violation("lost", f"{write} took effect but {name(message)} never came")
        before = write.follows
        if before is None or before in facts.effective or not before.messages:
            continue
        if before.outcome is Outcome.NOT_DONE or not all(
            map(facts.may_never_come, before.messages)
        ):
            yield Violation("gap", f"{write} took effect though {before}, which it needs, did not")
    for message in facts.holds:
        if not facts.acks(message) and not facts.was_withdrawn(message):
            yield Violation("lost", f"{name(message)} is gone but was never acknowledged")


def _not_invented(facts: Facts) -> Iterator[Violation]:
    for message in facts.holds:
        origin = facts.origins.get(message)
        if origin is None:
            yield Violation("invented", f"{name(message)} was delivered but never sent")
        elif origin.outcome is Outcome.NOT_DONE:
            yield Violation("invented", f"{name(message)} was delivered despite {origin}")


def _single(facts: Facts) -> Iterator[Violation]:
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
            yield Violation("duplicate", f"{name(message)} is both {ids[message]} and {id}")
        owner, dedup_id = owners.setdefault(id, message), facts.options(message).dedup_id
        is_repeat = dedup_id and dedup_id == facts.options(owner).dedup_id
        if owner != message and not (is_repeat and owner.queue == message.queue):
            yield Violation("wrong id", f"{id} is both {name(owners[id])} and {name(message)}")


def _in_call_order(facts: Facts) -> Iterator[Violation]:
    """A queue's order agrees with each client's order of calls, and with real time."""
    latest: dict[tuple[str, str], dict[str, Sent]] = defaultdict(dict)
    queues: dict[str, list[Sent]] = defaultdict(list)
    positions: dict[Sent, int] = {}
    for message, write in facts.origins.items():
        if (position := facts.position(message)) is not None:
            positions[message] = position
            queues[message.queue].append(message)
            via = facts.holds[message][0].receipt.via
            sent_to, others = via.topic if via else "", latest[write.client, message.queue]
            for place, previous in others.items():
                before = facts.origins[previous]
                is_bound = before is not write and before.start >= facts.history.placed_from
                if (place == sent_to or is_bound) and positions[previous] >= position:
                    yield Violation("reordered", f"{name(message)} overtook {name(previous)}")
            others[sent_to] = message
    for messages in queues.values():
        messages.sort(key=positions.__getitem__)
        youngest = facts.origins[messages[0]]
        for message in messages:
            write = facts.origins[message]
            if write.outcome is Outcome.DONE and write.end < youngest.start:
                yield Violation("reordered", f"{youngest} overtook {write}, which had returned")
            if write.start > youngest.start:
                youngest = write


def _in_place(facts: Facts) -> Iterator[Violation]:
    """A message keeps its place until it is moved."""
    occupants: dict[tuple[str, int], Sent] = {}
    for message, holds in facts.holds.items():
        places = sorted({hold.receipt.position for hold in holds if not hold.receipt.moved})
        if len(places) > 1:
            yield Violation("duplicate", f"{name(message)} was delivered from places {places}")
        for place in dict.fromkeys(hold.receipt.place for hold in holds):
            if (other := occupants.setdefault(place, message)) != message:
                yield Violation("reordered", f"{name(message)} has the place of {name(other)}")


def _oldest_first(facts: Facts) -> Iterator[Violation]:
    """In the calm, no take passes over a message that was certainly waiting."""
    calm_from = facts.history.calm_from
    takes: dict[str, list[Take]] = defaultdict(list)
    for take in sorted(facts.history.takes, key=lambda take: take.end):
        if take.receipts and take.start >= calm_from:
            takes[take.receipts[-1].queue].append(take)
    for message, origin in facts.origins.items():
        if message not in facts.holds or facts.options(message).key or facts.inputs(message):
            continue
        # Only dependants move in the calm, so its last place is the one that it waited in.
        queue, position = max(facts.holds[message], key=_returned_at).receipt.place
        candidates = takes[queue]
        for since, until in _waits(facts.holds[message], calm_from):
            first = bisect_left(candidates, max(since, origin.start), key=lambda take: take.end)
            last = bisect_left(candidates, until, key=lambda take: take.end)
            for take in candidates[first:last]:
                if take.start >= since and (kind := _overtaking(facts, take, message, position)):
                    yield Violation(kind, f"{take} passed over {name(message)}")


def _overtaking(facts: Facts, take: Take, waiting: Sent, position: int) -> str | None:
    """The violation, if the take has a message that should have waited for this one."""
    history, lane, origin = facts.history, facts.lane(waiting), facts.origins[waiting]
    queue, lifted = take.receipts[0].queue, history.limits[-1].end if history.limits else -NEVER
    has_window = queue in history.settings and history.settings[queue].window
    was_there = origin.outcome is Outcome.DONE and origin.end < take.start and not has_window
    was_there &= waiting.queue not in facts.replayed_into
    for other, last_position in facts.last_positions[take].items():
        is_later = last_position > position
        if other == lane and is_later:
            return "reordered"
        may_be_at_limit = other[1] != lane[1] and take.start < lifted
        if other[0] < lane[0] and (is_later or was_there) and not may_be_at_limit:
            return "outranked"
    return None


def _waits(holds: list[Hold], calm_from: float) -> Iterator[tuple[float, float]]:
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


def _returned_at(hold: Hold) -> float:
    return hold.take.end


def _one_holder(facts: Facts) -> Iterator[Violation]:
    for message, holds in facts.holds.items():
        acks = [write for write in facts.acks(message) if write in facts.effective]
        if len(acks) > 1:
            yield Violation("two holders", f"both {acks[0]} and {acks[1]} acked {name(message)}")
        for hold in holds:
            settled = [pair for pair in hold.settlements if pair[0] in facts.effective]
            if len(settled) > 1:
                yield Violation("two holders", f"{hold.take} settled {name(message)} twice")
            if any(verdict is Verdict.ACK for _, verdict in settled):
                for other in holds:
                    if other.take.start > hold.take.end:
                        text = f"{other.take} got {name(message)} despite {settled[0][0]}"
                        yield Violation("returned", text)
            for other in holds:
                if other is not hold and _held_together(facts, hold, other):
                    text = f"{other.take} got {name(message)} while {hold.take} held it"
                    yield Violation("two holders", text)


def _held_together(facts: Facts, hold: Hold, other: Hold) -> bool:
    """Whether `other` was valid at some moment at which `hold` certainly was."""
    since, until = hold.take.end, facts.valid_until(hold)
    # The other lease began at some moment of its take, and may have been lost at once.
    granted_within = since < other.take.start and other.take.end < until
    return granted_within or since <= other.take.end < min(until, facts.valid_until(other))

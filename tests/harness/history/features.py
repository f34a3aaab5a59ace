"""Holds a history to what keys, windows, times, retries, dedup ids and tracking promise."""

from collections import defaultdict
from collections.abc import Iterator

from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.values import Verdict
from tests.harness.history.calls import NEVER, Outcome, Sent, Sighting
from tests.harness.history.facts import ROUNDING_SECONDS, WITHDRAWN, Facts, Hold, Violation, name


def _in_turn(facts: Facts) -> Iterator[Violation]:
    """Nothing is handed out while its key's predecessor, or a window of others, is unfinished."""
    # For each queue and position, who was there and until when at least.
    stays: dict[str, dict[int, tuple[Sent, float]]] = defaultdict(dict)
    holds = [
        each
        for each in facts.hold_of.values()
        if each.receipt.message.queue in facts.history.settings
    ]
    for hold in holds:
        receipt, until = hold.receipt, max(hold.take.start, facts.valid_until(hold))
        _, known = stays[receipt.queue].get(receipt.position, (None, until))
        stays[receipt.queue][receipt.position] = receipt.message, max(known, until)
    for hold in holds:
        receipt = hold.receipt
        key, settings = (
            facts.options(receipt.message).key,
            facts.history.settings.get(receipt.queue),
        )
        window = settings and settings.window
        if not key and not window:
            continue
        ahead = [
            message
            for position, (message, until) in stays[receipt.queue].items()
            if position < receipt.position and until > hold.take.end
        ]
        got = f"{hold.take} got {name(receipt.message)}"
        if window and len(ahead) >= window:
            yield Violation("beyond window", f"{got} with {len(ahead)} unfinished before it")
        for message in ahead:
            if key and facts.options(message).key == key and not _leads_run(facts, message, hold):
                yield Violation("key overtaken", f"{got} before {name(message)} was finished")


def _leads_run(facts: Facts, message: Sent, hold: Hold) -> bool:
    """Whether it may have been leased with the held message. A revoke can come before the grant."""
    is_in_take = any(each.message == message for each in hold.take.receipts)
    return hold.take.key_runs and (is_in_take or bool(facts.orders("revoke", facts.ids[message])))


def _on_time(facts: Facts) -> Iterator[Violation]:
    for receipt, hold in facts.hold_of.items():
        origin, options = facts.origins.get(receipt.message), facts.options(receipt.message)
        if origin is None or not facts.is_clock_steady(hold.take.end):
            continue
        # A message that is moved leaves its delay and its ttl behind.
        if receipt.moved:
            continue
        if options.delay and hold.take.end < origin.start + options.delay - ROUNDING_SECONDS:
            yield Violation("early", f"{hold.take} got {name(receipt.message)} within its delay")
        is_mortal = options.ttl and origin.outcome is Outcome.DONE
        if is_mortal and hold.take.start > origin.end + options.ttl + ROUNDING_SECONDS:
            yield Violation("late", f"{hold.take} got {name(receipt.message)} after its ttl")


def _retried(facts: Facts) -> Iterator[Violation]:
    """A failure costs an attempt and a wait, and the last one ends the message's stay."""
    for receipt, hold in facts.hold_of.items():
        settings = facts.history.settings.get(receipt.queue)
        for write, verdict in hold.settlements if settings else ():
            if verdict not in (Verdict.NACK, Verdict.REJECT) or write not in facts.effective:
                continue
            assert settings is not None
            limit = settings.max_attempts
            is_last = verdict is Verdict.REJECT or (limit and receipt.attempts >= limit)
            first, longest = settings.backoff
            backoff = min(longest, first * 2 ** (receipt.attempts - 1))
            wait = backoff if write.seconds is None else write.seconds
            for later in _later_in_place(facts, hold):
                text = f"{later.take} got {name(receipt.message)} after {write}"
                if is_last:
                    yield Violation("not dead", f"{text}, its last failure")
                elif later.receipt.attempts <= receipt.attempts:
                    yield Violation("miscounted", f"{text}, which cost no attempt")
                elif later.take.end < write.start + wait - ROUNDING_SECONDS and (
                    facts.is_clock_steady(later.take.end)
                ):
                    yield Violation("no backoff", f"{text}, without waiting {wait:g} s")


def _released_on_time(facts: Facts) -> Iterator[Violation]:
    for receipt, hold in facts.hold_of.items():
        for write, verdict in hold.settlements:
            if verdict is Verdict.RELEASE and write.seconds and write in facts.effective:
                for later in _later_in_place(facts, hold):
                    is_early = later.take.end < write.start + write.seconds - ROUNDING_SECONDS
                    is_later = later.take.start > hold.take.end
                    if is_early and is_later and facts.is_clock_steady(later.take.end):
                        text = f"{later.take} got {name(receipt.message)} too soon after {write}"
                        yield Violation("early", text)


def _later_in_place(facts: Facts, failed: Hold) -> Iterator[Hold]:
    first = failed.receipt
    for hold in facts.holds[first.message]:
        is_later = hold.receipt.attempts > first.attempts or hold.take.start > failed.take.end
        if is_later and hold.receipt.place == first.place:
            yield hold


def _moved_with_cause(facts: Facts) -> Iterator[Violation]:
    for receipt, hold in facts.hold_of.items():
        if not receipt.moved:
            continue
        message = receipt.message
        settings = facts.history.settings.get(message.queue)
        chosen = settings and settings.dead_queue
        reach = {
            each + end for each in (message.queue, chosen) if each for end in ("", DEAD_SUFFIX)
        }
        moves = (order for order in facts.orders_of_kind["move"] if order.queue in reach)
        if any(order.start < hold.take.end for order in moves):
            continue
        was_redriven = any(
            order.start < hold.take.end
            and (order.outcome is Outcome.UNKNOWN or receipt.id in order.ids)
            for order in facts.orders_of_kind["redrive"]
        )
        limit = settings and settings.max_attempts
        verdicts = (verdict for each in facts.holds[message] for _, verdict in each.settlements)
        has_failed = bool(limit and receipt.attempts > limit) or Verdict.REJECT in verdicts
        has_failed |= any(map(facts.may_have_failed, facts.inputs(message)))
        if receipt.queue == message.queue:
            has_cause = was_redriven
        elif chosen:
            # There it may fail again and be redriven, which counts its attempts afresh.
            has_cause = receipt.queue in (chosen, chosen + DEAD_SUFFIX) and (
                has_failed or was_redriven
            )
        else:
            has_cause = receipt.queue in reach and has_failed
        if not has_cause:
            yield Violation("moved", f"{name(message)} had no reason to be at {receipt.place}")


def _deduplicated(facts: Facts) -> Iterator[Violation]:
    """The history must be shorter than each queue's `dedup_window`."""
    for (_, dedup_id), messages in facts.namesakes.items():
        ids = sorted({facts.ids[each] for each in messages if each in facts.ids})
        delivered = [each for each in messages if each in facts.holds]
        if len(ids) > 1 or len(delivered) > 1:
            text = f"{dedup_id} has the ids {ids}, and came as {list(map(name, delivered))}"
            yield Violation("not deduplicated", text)
        is_owed = any(facts.origins[each] in facts.effective for each in messages)
        may_expire = not ids and any(map(facts.may_vanish, messages))
        if is_owed and not (delivered or may_expire or any(map(facts.was_withdrawn, messages))):
            yield Violation("lost", f"no message with the dedup id {dedup_id} came")


def _obeyed(facts: Facts) -> Iterator[Violation]:
    for receipt, hold in facts.hold_of.items():
        for order in facts.orders("cancel", receipt.id):
            held_until = max(hold.take.start, facts.valid_until(hold))
            if order.outcome is Outcome.DONE and held_until > order.end:
                yield Violation("not cancelled", f"{hold.take} held {receipt.id} after {order}")
        for order in facts.orders("revoke", receipt.id):
            was_this_lease = order.outcome is Outcome.DONE and hold.take.end < order.start
            if was_this_lease and facts.valid_until(hold) > order.end:
                yield Violation("not revoked", f"{hold.take} held {receipt.id} after {order}")


def _tracked(facts: Facts) -> Iterator[Violation]:
    for seen in facts.history.sightings:
        if objection := objection_to(facts, seen):
            text = f"{seen.id} was {seen.state} at {seen.end:.4f}, but {objection}"
            yield Violation("mistracked", text)


def objection_to(facts: Facts, seen: Sighting) -> str | None:
    state, messages = seen.state, facts.senders[seen.id]
    acks = [write for message in messages for write in facts.acks(message)]
    cancels = *facts.orders("cancel", seen.id), *facts.purges(seen.id)
    holds = [hold for message in messages for hold in facts.holds.get(message, ())]
    came_again = any(hold.take.start > seen.end for hold in holds)
    if state is None:
        if not any(facts.deleted_from(each.queue) < seen.end for each in messages):
            return "it had been sent"
        ended_outside = any(
            verdict is Verdict.ACK and write.outcome is Outcome.DONE
            for hold in holds
            if facts.deleted_from(hold.receipt.queue) == NEVER
            for write, verdict in hold.settlements
        )
        return "it had left the deleted queue" if came_again or ended_outside else None
    if state != "done" and any(w.outcome is Outcome.DONE and w.end < seen.start for w in acks):
        return "it had been acknowledged"
    if state != "cancelled" and any(
        order.outcome is Outcome.DONE and order.end < seen.start for order in cancels
    ):
        return "it had been cancelled"
    if state != "leased" and any(
        hold.take.end < seen.start and seen.end < facts.valid_until(hold) for hold in holds
    ):
        return "it was held"
    if state not in ("done", *WITHDRAWN):
        return "the queues were empty" if seen.is_last else None
    if came_again:
        return "it came again"
    if state == "done":
        return None if any(ack.start < seen.end for ack in acks) else "nobody had acknowledged it"
    if any(ack in facts.effective for ack in acks):
        return "an ack of it took effect"
    if state == "cancelled":
        return None if any(each.start < seen.end for each in cancels) else "nobody had asked"
    lives = [
        (facts.origins[each].start, min(facts.options(each).ttl or NEVER, facts.shortest_retention))
        for each in messages
    ]
    now = seen.end + ROUNDING_SECONDS if facts.is_clock_steady(seen.end) else NEVER
    return None if any(start + ttl < now for start, ttl in lives) else "it had time left"


RULES = (
    _in_turn,
    _on_time,
    _retried,
    _released_on_time,
    _moved_with_cause,
    _deduplicated,
    _obeyed,
    _tracked,
)

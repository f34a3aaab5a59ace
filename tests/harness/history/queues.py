"""Holds a history to a queue's limits, and to what pause, purge and delete promise."""

from collections.abc import Iterator

from blizzard.wire.settings import DEAD_SUFFIX
from tests.harness.history.calls import Order, Outcome, Write
from tests.harness.history.facts import Facts, Violation, name


def _confirmed(facts: Facts, kind: str) -> list[Order]:
    return [order for order in facts.orders_of_kind[kind] if order.outcome is Outcome.DONE]


def _paused(facts: Facts) -> Iterator[Violation]:
    for pause in _confirmed(facts, "pause"):
        resumes = [each for each in facts.orders_of_kind["resume"] if each.queue == pause.queue]
        for take in facts.history.takes:
            if (
                take.receipts
                and take.receipts[0].queue == pause.queue
                and pause.end < take.start <= take.end < facts.history.limits_until
                and not any(each.may_fall_within(pause.start, take.end) for each in resumes)
            ):
                yield Violation("not paused", f"{take} got messages after {pause}")


def _purged(facts: Facts) -> Iterator[Violation]:
    for purge in _confirmed(facts, "purge"):
        for receipt, hold in facts.hold_of.items():
            origin = facts.origins.get(receipt.message)
            was_there = (
                receipt.queue == purge.queue
                and not receipt.moved
                and origin is not None
                and origin.outcome is Outcome.DONE
                and origin.end < purge.start
            )
            is_owed = receipt.id in purge.ids or (was_there and purge.is_whole)
            if is_owed and max(hold.take.start, facts.valid_until(hold)) > purge.end:
                yield Violation("not purged", f"{hold.take} held {receipt.id} after {purge}")


def _deleted(facts: Facts) -> Iterator[Violation]:
    for delete in _confirmed(facts, "delete"):
        names = delete.queue, delete.queue + DEAD_SUFFIX
        for receipt, hold in facts.hold_of.items():
            if (
                receipt.queue in names
                and max(hold.take.start, facts.valid_until(hold)) > delete.end
            ):
                yield Violation("not deleted", f"{hold.take} held {receipt.id} after {delete}")
        for message, write in facts.origins.items():
            if message.queue in names and write.start > delete.end and write in facts.effective:
                yield Violation("not deleted", f"{write} took effect after {delete}")


def _within_times(facts: Facts) -> Iterator[Violation]:
    history = facts.history
    for receipt, hold in facts.hold_of.items():
        settings, origin = history.settings.get(receipt.queue), facts.origins.get(receipt.message)
        if settings is None or origin is None or hold.take.end > history.limits_until:
            continue
        held_until = min(max(hold.take.start, facts.valid_until(hold)), history.limits_until)
        text = f"{hold.take} held {name(receipt.message)} at {held_until:.4f}"
        if settings.max_hold and held_until > hold.take.end + settings.max_hold + history.lateness:
            yield Violation("held too long", f"{text}, past max_hold")
        is_dated = settings.retention and not receipt.moved and origin.outcome is Outcome.DONE
        if is_dated and held_until > origin.end + settings.retention + history.lateness:
            yield Violation("kept too long", f"{text}, past retention")


def _within_bytes(facts: Facts) -> Iterator[Violation]:
    """A message counts for an equal share of its batch, so for no less than the smallest body."""
    smallest = min((len(message.body) for message in facts.origins), default=0)
    for queue, settings in facts.history.settings.items():
        stays = list(_stays(facts, queue)) if settings.max_bytes else []
        for write in dict.fromkeys(origin for origin, _ in stays):
            count = sum(
                origin is write or (origin.end < write.start and write.end < until)
                for origin, until in stays
            )
            if count * smallest > settings.max_bytes:
                yield Violation("overfull", f"{write} brought {queue} to {count} messages or more")


def _stays(facts: Facts, queue: str) -> Iterator[tuple[Write, float]]:
    """For the queue's messages, the confirmed write of each, and until when at least it stayed."""
    for message, holds in facts.holds.items():
        origin = facts.origins.get(message)
        starts = [hold.take.start for hold in holds if not hold.receipt.moved]
        if message.queue == queue and starts and origin and origin.outcome is Outcome.DONE:
            yield origin, max(starts)


RULES = (_paused, _purged, _deleted, _within_times, _within_bytes)

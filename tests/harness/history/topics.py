"""Holds a history to what topics promise: each subscription gets exactly its share, in order."""

from collections.abc import Iterator
from itertools import pairwise

from tests.harness.history.calls import NEVER, Subscription, TopicLife
from tests.harness.history.facts import ROUNDING_SECONDS, Facts, Violation
from tests.harness.history.published import Published, published_to


def _shared_out(facts: Facts) -> Iterator[Violation]:
    for name, topic in facts.history.topics.items():
        log = published_to(name, facts)
        yield from _in_one_sequence(log)
        receivers = {queue for each in topic.subscriptions for queue in (each.queue, each.fallback)}
        for each in log:
            if each.is_certain and each.earliest > topic.deleted.end:
                yield Violation("not deleted", f"{each} was published to a deleted topic")
            for queue in sorted(each.copies.keys() - receivers):
                yield Violation("unwanted", f"{queue} got {each} with no subscription")
        for subscription in topic.subscriptions:
            yield from _Share(facts, topic, subscription, log).violations()


def _in_one_sequence(log: list[Published]) -> Iterator[Violation]:
    for each in log:
        if len(each.positions) > 1 or (each.copies and len(each.bodies) > 1):
            kind = "not deduplicated" if len(each.candidates) > 1 else "duplicate"
            yield Violation(kind, f"{each} has the positions {sorted(each.positions)}")
        elif each.earliest > each.latest:
            yield Violation("reordered", f"the place of {each} contradicts when it was published")
    for before, each in pairwise(log):
        if each.positions & before.positions:
            yield Violation("wrong id", f"{each} has the id of {before}")


class _Share:
    """One subscription's. A message that raced with a change may fall on either side of it.

    But a subscription has one beginning and one end in the topic's order, so a message between two
    that came must come too. That is what judges the seam of a replay.
    """

    def __init__(
        self, facts: Facts, topic: TopicLife, subscription: Subscription, log: list[Published]
    ) -> None:
        self._facts, self._topic, self._subscription, self._log = facts, topic, subscription, log
        self._made, self._queue_deleted = subscription.filters[0][0], subscription.queue_deleted
        self._open_until = min(subscription.ended.start, topic.deleted.start)
        self._closed_from = min(subscription.ended.end, topic.deleted.end)
        self._queues = [*filter(None, [subscription.queue, subscription.fallback])]
        self._first_fallen_back = NEVER
        self._first, self._last = NEVER, -NEVER
        for each in filter(self._came, log):
            self._first, self._last = min(self._first, each.position), each.position
            if subscription.fallback in each.copies:
                self._first_fallen_back = min(self._first_fallen_back, each.position)

    def violations(self) -> Iterator[Violation]:
        queue = self._subscription.queue
        missed_min = missed_max = 0
        for each in self._log:
            objection = self._objection_to(each)
            if self._came(each):
                if objection := objection or self._objection_to_its_queue(each):
                    yield Violation("unwanted", f"{queue} got {each}, though {objection}")
                continue
            missed_max += not objection
            if not self._is_owed(each):
                continue
            is_after_delete = (
                each.earliest > self._queue_deleted.end
                or (each.position or 0) > self._first_fallen_back
            )
            if is_after_delete and not self._subscription.fallback:
                missed_min += 1
            elif is_after_delete or self._queue_deleted.start == NEVER:
                yield Violation("share lost", f"{queue} never got {each}")
        missed, fallback = self._subscription.missed, self._subscription.fallback
        if fallback or self._queue_deleted.start == NEVER:
            missed_max = 0
        if missed is not None and not missed_min <= missed <= missed_max:
            text = f"{queue} counts {missed} as missed, not {missed_min} to {missed_max}"
            yield Violation("miscounted", text)
        for name in self._queues:
            yield from self._in_order(name)

    def _came(self, each: Published) -> bool:
        return any(queue in each.copies for queue in self._queues)

    def _in_order(self, queue: str) -> Iterator[Violation]:
        places = [
            (place, each)
            for each in self._log
            if queue in each.copies
            and (place := self._facts.position(each.copies[queue].message)) is not None
        ]
        for (place, before), (next_place, each) in pairwise(places):
            if next_place <= place:
                yield Violation("reordered", f"{queue} has {each} ahead of {before}")

    def _objection_to(self, each: Published) -> str | None:
        since, made = self._subscription.since, self._made
        if not any(self._matches(each)):
            return "its filter leaves that out"
        if each.earliest > self._closed_from:
            return "the subscription had ended"
        if each.latest >= made.start:
            return None
        if since is None or (each.stamp is not None and each.stamp < since - ROUNDING_SECONDS):
            return "it is from before the subscription's start"
        is_outlived = each.latest + self._topic.retention + ROUNDING_SECONDS < made.start
        if is_outlived and self._facts.is_clock_steady(made.end):
            return "it had outlived the retention"
        return None

    def _objection_to_its_queue(self, each: Published) -> str | None:
        if self._subscription.fallback not in each.copies:
            return None
        if self._subscription.queue in each.copies:
            return "its fallback got that too"
        if max(each.latest, self._subscription.live_at) < self._queue_deleted.start:
            return "only by its fallback, while it was there itself"
        return None

    def _is_owed(self, each: Published) -> bool:
        if not each.is_certain or not all(self._matches(each)) or self._may_vanish(each):
            return False
        is_placed = each.position is not None
        is_after_start = (
            each.earliest > self._made.end
            or (is_placed and each.position > self._first)
            or self._is_replayed(each)
        )
        is_before_end = (
            (self._open_until == NEVER and self._subscription.live_at < NEVER)
            or max(each.latest, self._subscription.live_at) < self._open_until
            or (is_placed and each.position < self._last)
        )
        return is_after_start and is_before_end

    def _is_replayed(self, each: Published) -> bool:
        since, retention, made = self._subscription.since, self._topic.retention, self._made
        if since is None or made.end == NEVER or (each.stamp or 0) < since:
            return False
        is_young = each.earliest + retention - ROUNDING_SECONDS > made.end
        return retention == NEVER or (is_young and self._facts.is_clock_steady(made.end))

    def _may_vanish(self, each: Published) -> bool:
        """Whether it can have left its queue before anyone learnt its id there."""
        facts, queue = self._facts, self._subscription.queue
        settings = facts.history.settings.get(queue)
        is_purged = any(order.queue.startswith(queue) for order in facts.orders_of_kind["purge"])
        is_moved = any(order.queue.startswith(queue) for order in facts.orders_of_kind["move"])
        return bool(
            (settings and settings.retention)
            or is_purged
            or (is_moved and facts.orders_of_kind["purge"])
            or any(
                sent in of.options and of.options[sent].ttl for sent, of in each.candidates.items()
            )
        )

    def _matches(self, each: Published) -> list[bool]:
        """For each filter that may have judged it, and each body that it may have."""
        subscription = self._subscription
        start, end = max(each.earliest, self._made.start), max(each.latest, self._made.start)
        if subscription.since is not None and each.earliest <= self._made.end:
            end = max(end, subscription.live_at)
        replaced = [*(period.end for period, _ in subscription.filters[1:]), NEVER]
        return [
            colours is None or self._topic.colours[body] in colours
            for (period, colours), until in zip(subscription.filters, replaced, strict=True)
            if period.start <= end and start <= until
            for body in each.bodies
        ]


RULES = (_shared_out,)

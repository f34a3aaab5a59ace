"""The checker passes each share that a subscription may get, and faults any other."""

import pytest

from blizzard.wire.values import Verdict
from tests.harness.history.calls import (
    NEVER,
    Outcome,
    Period,
    Receipt,
    Sent,
    Subscription,
    Take,
    TopicLife,
    Via,
    Write,
)
from tests.history.test_checker import Script

LETTERS = "abcde"


class TopicScript(Script):
    """A letter is its own colour, and its place in the alphabet is its position and its time."""

    def __init__(self):
        super().__init__()
        colours = {letter.encode(): letter for letter in LETTERS}
        self.topic = self.history.topics["topic:t"] = TopicLife(NEVER, colours=colours)

    def period(self):
        return Period(next(self.clock), next(self.clock))

    def publish(self, letters, outcome=Outcome.DONE):
        for letter in letters:
            write = Write("p", next(self.clock), [Sent("topic:t", letter.encode())])
            write.end, write.outcome = next(self.clock), outcome
            write.ids = [f"9-{LETTERS.index(letter)}"] if outcome is Outcome.DONE else []
            self.history.writes.append(write)

    def subscribe(self, queue, colours=None, since=None, period=None):
        subscription = Subscription(queue, "", since, [(period or self.period(), colours)])
        subscription.live_at = next(self.clock)
        self.topic.subscriptions.append(subscription)
        return subscription

    def drain(self, queue, letters):
        receipts = [
            Receipt(Sent(queue, letter.encode()), f"{queue}{place}", place, via=Via("t", at, at))
            for place, letter in enumerate(letters)
            for at in [LETTERS.index(letter)]
        ]
        self.history.takes.append(Take("worker", next(self.clock), next(self.clock), receipts))
        self.settle(receipts, Verdict.ACK)


@pytest.mark.parametrize(
    ("colours", "since", "got", "violations"),
    [
        (None, None, "de", set()),
        (None, None, "cde", {"unwanted"}),
        (None, 0, "abcde", set()),
        (None, 0, "bcde", {"share lost"}),
        (None, 0, "abde", {"share lost"}),
        (None, 0, "abccde", {"duplicate", "two holders"}),
        (None, 0, "abdce", {"reordered"}),
        (None, 1, "bcde", set()),
        (None, 1, "abcde", {"unwanted"}),
        ("ae", 0, "ae", set()),
        ("ae", 0, "ade", {"unwanted"}),
    ],
)
def test_a_late_subscriber(colours, since, got, violations):
    script = TopicScript()
    script.publish("abc")
    script.subscribe("q", colours, since)
    script.publish("de")
    script.drain("q", got)
    assert script.found() == violations


@pytest.mark.parametrize(
    ("got", "violations"), [("abcd", set()), ("cd", set()), ("d", set()), ("acd", {"share lost"})]
)
def test_a_subscription_that_races_with_publishes_has_one_beginning(got, violations):
    script, period = TopicScript(), Period(-1)
    script.publish("abc")
    period.end = next(script.clock)
    script.subscribe("q", period=period)
    script.publish("d")
    script.drain("q", got)
    assert script.found() == violations


@pytest.mark.parametrize(
    ("shares", "violations"), [(("a", "a"), set()), (("", ""), set()), (("a", ""), {"share lost"})]
)
def test_a_publish_of_unknown_outcome_reaches_all_queues_or_none(shares, violations):
    script = TopicScript()
    script.subscribe("q"), script.subscribe("r")
    script.publish("a", Outcome.UNKNOWN)
    for queue, share in zip("qr", shares, strict=True):
        script.drain(queue, share)
    assert script.found() == violations


@pytest.mark.parametrize(
    ("got", "violations"), [("a", set()), ("", {"share lost"}), ("ab", {"unwanted"})]
)
def test_unsubscribing_divides_the_messages(got, violations):
    script = TopicScript()
    subscription = script.subscribe("q")
    script.publish("a")
    subscription.ended = script.period()
    script.publish("b")
    script.drain("q", got)
    assert script.found() == violations

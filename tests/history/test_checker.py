"""The checker passes sound histories, and names each fault planted in one."""

import itertools

import pytest

from blizzard.wire.batch import Options
from blizzard.wire.values import Verdict
from tests.harness.history.calls import (
    History,
    Limits,
    Outcome,
    Receipt,
    ScheduledRun,
    Scheduling,
    Sent,
    Take,
    Write,
)
from tests.harness.history.checker import check

DONE, NOT_DONE, UNKNOWN = Outcome


class Script:
    """Calls that follow one another. A message is a letter, and `a` belongs at the head."""

    def __init__(self):
        self.history = History()
        self.clock = itertools.count()

    def write(self, letters="", settlements=(), outcome=DONE, client="producer", follows=None):
        messages = [Sent("q", letter.encode()) for letter in letters]
        write = Write(client, next(self.clock), messages, list(settlements), follows)
        write.end, write.outcome = next(self.clock), outcome
        write.ids = list(letters) if outcome is DONE else []
        self.history.writes.append(write)
        return write

    def write_ranked(self, **ranks):
        """Each letter with its priority and tenant."""
        write = self.write("".join(ranks))
        for sent, (priority, tenant) in zip(write.messages, ranks.values(), strict=True):
            write.options[sent] = Options(priority=priority, tenant=tenant)

    def limit(self, **settings):
        self.history.limits.append(Limits("q", settings, next(self.clock), next(self.clock)))

    def take(self, letters):
        receipts = [Receipt(Sent("q", letter.encode()), letter, ord(letter)) for letter in letters]
        self.history.takes.append(Take("worker", next(self.clock), next(self.clock), receipts))
        return receipts

    def settle(self, receipts, verdict=Verdict.ACK, outcome=DONE, then=""):
        return self.write(then, [(receipt, verdict) for receipt in receipts], outcome, "worker")

    def consume(self, letters):
        receipts = self.take(letters)
        self.settle(receipts)
        return receipts

    def calm(self):
        self.history.calm_from = next(self.clock)

    def found(self):
        return {violation.kind for violation in check(self.history)}


@pytest.fixture
def script():
    return Script()


def test_doubt_and_redelivery_are_allowed(script):
    script.write("ab")
    script.write("c", outcome=UNKNOWN)
    script.write("d", outcome=UNKNOWN)
    script.write("e", outcome=NOT_DONE)
    script.write("f")
    expired = script.take("ab")
    script.settle(script.take("a"), outcome=UNKNOWN)
    script.settle(expired, outcome=NOT_DONE)
    script.calm()
    script.settle(script.take("b"), Verdict.RELEASE)
    script.settle(script.take("b"), Verdict.NACK)
    script.consume("d")
    script.consume("bf")
    assert script.found() == set()


def test_confirmed_message_that_never_comes(script):
    script.write("ab")
    script.consume("a")
    assert script.found() == {"lost"}


def test_message_that_goes_on_a_refused_ack(script):
    script.write("a")
    script.settle(script.take("a"), outcome=NOT_DONE)
    assert script.found() == {"lost"}


def test_half_of_an_unknown_write(script):
    script.write("ab", outcome=UNKNOWN)
    script.consume("b")
    assert script.found() == {"lost"}


def test_ack_without_its_enqueue(script):
    script.write("a")
    script.settle(script.take("a"), outcome=UNKNOWN, then="b")
    assert script.found() == {"lost"}


def test_half_of_an_unknown_ack(script):
    script.write("ab")
    script.settle(script.take("ab"), outcome=UNKNOWN)
    script.consume("b")
    assert "returned" in script.found()


def test_chain_with_a_hole(script):
    script.write("b", follows=script.write("a", outcome=UNKNOWN))
    script.consume("b")
    assert script.found() == {"gap"}


def test_message_that_nobody_sent(script):
    script.consume("a")
    assert script.found() == {"invented"}


def test_refused_message_that_comes(script):
    script.write("a", outcome=NOT_DONE)
    script.consume("a")
    assert script.found() == {"invented"}


def test_message_under_two_ids(script):
    script.write("a")
    script.consume("a")[0].id = "another"
    assert script.found() == {"duplicate"}


def test_message_in_two_places(script):
    script.write("a")
    script.settle(script.take("a"), Verdict.NACK)
    script.consume("a")[0].position += 1
    assert script.found() == {"duplicate"}


def test_id_of_two_messages(script):
    script.write("ab").ids = ["a", "a"]
    script.consume("ab")[1].id = "a"
    assert script.found() == {"wrong id"}


def test_unknown_write_that_commits_out_of_its_place(script):
    script.write("b", outcome=UNKNOWN)
    script.write("a")
    script.consume("ab")
    assert script.found() == {"reordered"}


@pytest.mark.parametrize(("outcome", "found"), [(DONE, {"reordered"}), (UNKNOWN, set())])
def test_order_between_clients_follows_confirmations(script, outcome, found):
    script.write("b", outcome=outcome)
    script.write("a", client="another")
    script.consume("ab")
    assert script.found() == found


def test_take_out_of_order(script):
    script.write("ab")
    script.consume("ba")
    assert script.found() == {"reordered"}


@pytest.mark.parametrize("released", [False, True])
def test_take_that_passes_over_a_waiting_message(script, released):
    script.calm()
    script.write("ab")
    if released:
        script.settle(script.take("a"), Verdict.RELEASE)
    script.consume("b")
    script.consume("a")
    assert script.found() == {"reordered"}


def test_acknowledged_message_that_returns(script):
    script.write("a")
    script.consume("a")
    script.take("a")
    assert script.found() == {"returned"}


def test_two_valid_leases(script):
    script.write("a")
    first = script.take("a")
    script.take("a")
    script.settle(first, Verdict.NACK)
    script.consume("a")
    assert script.found() == {"two holders"}


def test_lease_lost_for_no_reason(script):
    script.calm()
    script.write("a")
    script.take("a")
    script.consume("a")
    assert script.found() == {"two holders"}


def test_one_lease_settled_twice(script):
    script.write("a")
    receipts = script.take("a")
    script.settle(receipts, Verdict.RELEASE)
    script.settle(receipts)
    assert script.found() == {"two holders"}


@pytest.mark.parametrize(
    ("takes", "found"),
    [
        (["d", "ac", "b"], set()),
        (["dcab"], set()),
        (["a", "dcb"], {"outranked"}),
        (["adcb"], {"outranked"}),
        (["dabc"], {"out of turn"}),
        (["d", "b", "ac"], {"reordered"}),
    ],
)
def test_priorities_and_tenants(script, takes, found):
    script.write_ranked(a=(0, "t"), b=(0, "t"), c=(0, "u"), d=(1, "t"))
    script.calm()
    for letters in takes:
        script.consume(letters)
    assert script.found() == found


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({"concurrency": 3, "tenant_concurrency": 2, "rate": (3, 9), "tenant_rate": (2, 9)}, set()),
        ({"rate": (2, 3)}, set()),
        ({"concurrency": 2}, {"over concurrency"}),
        ({"tenant_concurrency": 1}, {"over concurrency"}),
        ({"rate": (2, 4)}, {"over rate"}),
        ({"tenant_rate": (1, 4)}, {"over rate"}),
    ],
)
def test_limits(script, settings, found):
    script.write_ranked(a=(0, "t"), b=(0, "u"), c=(0, "t"))
    script.limit(**settings)
    script.settle(script.take("ab") + script.take("c"))
    script.limit()
    assert script.found() == found


@pytest.mark.parametrize(
    ("runs", "found"),
    [
        ([(1, 1), (2, 2), (3, 3), (4, 4)], set()),
        ([(1, 1), (3, 4), (4, 4)], set()),
        ([(1, 1), (3, 3), (4, 4)], {"run dropped"}),
        ([(1, 1), (2, 2), (3, 3)], {"run dropped"}),
        ([(1, 1), (2, 2), (2, 3), (3, 3), (4, 4)], {"fired twice"}),
        ([(1, 1), (2, 2), (3, 2), (4, 4)], {"fired early"}),
    ],
)
def test_a_schedule_that_catches_up_two_runs(script, runs, found):
    made = [ScheduledRun(due, time, batch=time) for due, time in runs]
    script.history.schedule = Scheduling(1, 2, 0, False, until=4.5, runs=made)
    assert script.found() == found

"""Metadata, retention, replayed leases and long holds, across restarts of the master."""

import pytest

from blizzard.wire import commands, limits, messages
from blizzard.wire.errors import InvalidArgument, MessageNotFound, QueueConflict
from blizzard.wire.values import BRIEF_DEDUP_PREFIX, Settlement, SettleResult, Verdict
from tests.model.desk import Desk


def test_metadata_is_set_at_creation_changed_by_name_and_dropped_with_its_queue():
    desk = Desk()
    desk.command(commands.CreateQueue("m", {}, {"a": "1", "b": "2"}))
    desk.command(commands.CreateQueue("m", {}, {"a": "too late"}))
    desk.command(commands.Configure("m", {}, {"b": None, "c": "3"}, {"a": "1", "c": None}))
    with pytest.raises(QueueConflict):
        desk.command(commands.Configure("m", {"window": 1}, {"a": "4"}, {"c": None}))
    with pytest.raises(InvalidArgument, match="metadata"):
        desk.command(commands.Configure("m", {}, {"d": "x" * (limits.METADATA_BYTES_MAX - 1)}))
    for pause in (0, 15):
        # First from the log, then from a checkpoint.
        desk.wait(pause)
        desk.driver.restart()
        assert (desk.stats("m")["metadata"], desk.stats("m")["window"]) == (
            {"a": "1", "c": "3"},
            None,
        )
    desk.command(commands.DeleteQueue("m"))
    desk.wait(1)
    assert not desk.state.metadata


def test_a_shorter_retention_applies_to_messages_already_there():
    desk = Desk(retention=345_600)
    held, waiting = desk.enqueue(), desk.enqueue()
    desk.take()
    desk.skip(100)
    young = desk.enqueue()
    desk.wait(1)
    assert desk.track(waiting) == "ready"
    desk.command(commands.Configure("q", {"retention": 60}))
    desk.wait(1)
    assert [desk.track(each) for each in (held, waiting, young)] == ["expired", "expired", "ready"]
    desk.skip(60)
    assert desk.track(young) == "expired"
    assert not desk.state.leases and not desk.state.catalog.batches


def test_a_lease_is_replayed_for_five_minutes_and_keeps_its_first_time():
    desk = Desk()
    desk.enqueue(key="k")
    granted = desk.driver.lease(desk.session, "q", 10, 600.0, True, "token")

    def replay(token):
        return desk.driver.ask(desk.session, messages.Replay, "q", token)

    desk.skip(299)
    assert (replay("token").lease, replay("token").spans) == (granted.lease, granted.spans)
    assert not replay("another").spans
    desk.skip(1)
    assert not replay("token").spans
    desk.settle((granted.lease, 0), Verdict.RELEASE)
    assert not desk.state.tokens
    [again] = desk.driver.lease(desk.session, "q", 1, 0.0).spans
    assert again.first_leased_ms == granted.spans[0].first_leased_ms > 0


def test_an_extension_counts_from_now_and_its_limit_from_the_lease():
    desk = Desk()
    id = desk.enqueue()
    lease = desk.driver.lease(desk.session, "q", 1, 43_200.0).lease

    def extend(seconds):
        settlements = (Settlement(lease, 0, 1, Verdict.EXTEND, seconds),)
        return desk.command(commands.Settle("q", settlements, hold_max=43_200.0))

    desk.skip(43_000)
    assert extend(201.0) == [SettleResult.TOO_LONG]
    assert extend(200.0) == extend(10.0) == [SettleResult.SETTLED]
    desk.wait(9.5)
    assert desk.track(id) == "leased"
    desk.wait(0.5)
    assert desk.track(id) == "ready"
    assert extend(1.0) == [SettleResult.LOST]


def test_a_receipt_settles_nothing_in_another_queue():
    desk = Desk()
    id, held = desk.enqueue(), desk.take()
    desk.command(commands.CreateQueue("other", {}))
    desk.command(commands.Settle("other", (Settlement(*held, 1),), late=True))
    assert desk.track(id) == "leased"


def test_a_brief_dedup_id_repels_for_the_window_and_is_then_forgotten():
    desk = Desk()
    brief = BRIEF_DEDUP_PREFIX + "retry"
    first, _ = desk.enqueue(dedup_id=brief), desk.enqueue(dedup_id="lasting")
    desk.skip(299)
    assert desk.enqueue(dedup_id=brief) == first
    desk.skip(2)
    desk.skip(86_400)
    assert desk.track(None, "q", "lasting") == "ready"
    with pytest.raises(MessageNotFound):
        desk.track(None, "q", brief)

"""History leaves memory as fast as it is made, and is still found."""

from dataclasses import replace
from random import Random

import pytest

from blizzard.actors.master.timers import pruning
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire import commands
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.values import Traits, Verdict
from blizzard.wire.versions import FIRST_VERSION, VERSION
from tests.model.desk import Desk
from tests.model.driver import Driver

TUNING = Tuning(segment_bytes=2**16, page_rows=8, checkpoint_changes=200)


@pytest.fixture(autouse=True)
def small_sheets(monkeypatch):
    monkeypatch.setattr(pruning, "_SHEET_ROWS", 16)


def new_desk(version=VERSION, archive_bytes=2**30, **settings):
    tuning = replace(TUNING, archive_bytes=archive_bytes)
    return Desk(Driver(Random(0), version, tuning), **settings)


def finish(desk, count, queue="q", verdict=Verdict.ACK):
    """Every other message is cancelled, so that no two share a row. Returns their ids."""
    number, start = desk.state.named[queue].row.id, desk.state.named[queue].row.next_position
    for position in range(start, start + count, 2):
        pair = [Traits(1, dedup_id=f"id{each}") for each in (position, position + 1)]
        desk.enqueue_runs(pair, queue)
        desk.settle(desk.take(queue), verdict)
        desk.command(commands.Cancel((number, position + 1)))
    return [(number, position) for position in range(start, start + count)]


def in_memory(desk, queue="q"):
    history = desk.state.named[queue].history
    return len(list(history.rows.items(0))) + len(list(history.dedup_ids.in_order.items(0)))


def test_memory_keeps_up_though_no_time_passes_and_everything_is_still_tracked():
    desk = new_desk(dedup_window=0)
    ids = finish(desk, 600)
    assert in_memory(desk) < 80
    for _ in range(2):
        assert [desk.track(id) for id in ids[::7]] == (["done", "cancelled"] * 43)
        assert desk.track(None, "q", "id3") == "cancelled"
        assert desk.command(commands.Cancel(ids[0])) is False
        desk.driver.restart()


def test_the_archive_is_emptied_when_the_history_is_over():
    desk = new_desk(history=5, dedup_window=1)
    ids = finish(desk, 100)
    desk.wait(4.5)
    assert desk.track(ids[0]) == "done"
    desk.wait(1)
    with pytest.raises(MessageNotFound, match="raise that setting"):
        desk.track(ids[0])
    desk.driver.run_until(lambda: not desk.state.archive.size and not in_memory(desk))
    desk.wait(11)
    assert desk.driver.archived_keys() == []


def test_an_id_repels_only_within_its_window_and_is_tracked_while_its_message_waits():
    desk = new_desk(history=1, dedup_window=2)
    first = [desk.enqueue(dedup_id=f"id{number}") for number in range(40)]
    desk.skip(1.9)
    assert desk.enqueue(dedup_id="id7") == first[7]
    desk.wait(20)
    assert not in_memory(desk)
    again = desk.enqueue(dedup_id="id7")
    desk.command(commands.Cancel(again))
    assert [desk.track(None, "q", name) for name in ("id6", "id7")] == ["ready", "cancelled"]


def test_dead_letters_are_followed_through_the_archive_and_a_deleted_queue():
    desk = new_desk(history=1)
    desk.command(commands.CreateQueue("dead", {"history": 100}))
    desk.command(commands.Configure("q", {"dead_queue": "dead"}))
    letters = finish(desk, 200, verdict=Verdict.REJECT)[::2]
    for number in range(99):
        desk.settle(desk.take("dead"))
        desk.wait(1.5 * (number % 4 == 0))
    desk.command(commands.DeleteQueue("q"))
    desk.wait(10)
    assert desk.state.archive.sizes.keys() == {1, 3}
    assert [desk.track(id) for id in letters] == ["done"] * 99 + ["dead"]
    assert desk.command(commands.Cancel(letters[-1])) is True
    desk.driver.run_until(lambda: not (desk.state.archive.size or desk.state.forwarding), 250)


def test_the_cap_shortens_the_largest_history_and_says_so():
    desk = new_desk(archive_bytes=40 * 4096)
    desk.command(commands.CreateQueue("quiet", {}))
    spared = finish(desk, 40, "quiet")
    ids = finish(desk, 200)
    desk.wait(10)
    ids += finish(desk, 1200)
    desk.wait(3)
    assert desk.state.archive.size <= 40 * 4096
    assert [desk.stats(queue)["history_cut_to"] for queue in ("q", "quiet")] == [3, None]
    assert desk.track(spared[0]) == desk.track(ids[-2]) == "done"
    with pytest.raises(MessageNotFound, match="--max-history"):
        desk.track(ids[0])


def test_nothing_is_archived_before_an_upgrade_and_earlier_ids_still_count_after_it():
    desk = new_desk(FIRST_VERSION)
    ids = finish(desk, 100)
    desk.wait(2)
    assert not desk.state.archive.size
    desk.driver.version = VERSION
    desk.wait(5)
    assert desk.state.archive.size
    assert desk.enqueue(dedup_id="id4") == ids[4]
    assert desk.track(None, "q", "id4") == "done"
